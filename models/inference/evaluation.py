"""Score a finished run on a store's test recordings."""

import os

import numpy as np

from asdl.features.errors import AsdlError
from asdl.models.inference.corpora import for_store
from asdl.models.inference.predictor import Predictor
from asdl.models.locating.setup import Setup
from asdl.models.stored import StoredSound
from asdl.models.tasks.registry import task_in
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.task import Predicted, Tolerance
from asdl.pipeline.corpus.selection import CLEAN, snr_name
from asdl.pipeline.store.reader import Store, open_store


def predict_labelled(
    predictor: Predictor, setup: Setup, store: Store, name: str, snr: str
) -> Predicted:
    outputs = predictor.estimator.outputs(StoredSound.of(setup, store, name, snr))
    labels = store.labels(name, all_fields=True)
    assert labels is not None
    return Predicted(store.entry(name).group, np.concatenate(list(outputs)), labels)


def predict_tests(predictor: Predictor, setup: Setup, store: Store, snr: str) -> list[Predicted]:
    tests = store.labelled("test")
    if not tests:
        raise AsdlError(f"{store.root} has no labelled test recordings. Add some to the manifest.")
    if predictor.run:
        predictor.run.check_tests(store, tests)
    return [predict_labelled(predictor, setup, store, name, snr) for name in tests]


def store_and_snr(
    predictor: Predictor, store: str | os.PathLike[str] | None, snr: str | float | None
) -> tuple[Store, str]:
    """What is not given is the run's. With no run, it is feats.zarr and its cleanest SNR."""
    saved = predictor.run
    opened = saved.open_store() if saved and not store else open_store(store or "feats.zarr")
    snrs = saved.spec.snrs if saved else opened.snrs
    return opened, snr_name(next(iter(snrs), CLEAN) if snr is None else snr)


def evaluate(
    run: str | os.PathLike[str] | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    mics: int | str | None = None,
    snr: str | float | None = None,
    tolerance: Tolerance = None,
    model: str | None = None,
    task: str | None = None,
    device: str | None = None,
) -> Scores:
    """Score a run, or the shipped model, on the test recordings of a store.

    Parameters
    ----------
    run : path, optional
        A folder that `train` made. By default the shipped model, which needs `magphase` planes.
    store : Store or path, optional
        By default the one that the run learnt from.
    mics : int or str, optional
        Another subset than the run's, for a model that suits any array.
    snr : str or float, optional
        "clean", dB, or a noise with its dB, as in "fan:5". By default the cleanest that the run
        trained on.
    tolerance : float or str, optional
        Of F1: in degrees, or in pixels as "89px". By default 2.
    model : str, optional
        With no run, "steered" or "srp". With a CoLoC run, "max-ov2" or "max-ov3".
    task : {"speaker", "seld"}, optional
        Refuse a run of any other task.
    device : str, optional
        For a trained CRNN. By default CUDA if there is any.

    Returns
    -------
    Scores

    Examples
    --------
    >>> scores = evaluate("runs/mine", tolerance=5)
    >>> scores["feature"], scores["tolerance_deg"], 0 <= scores["f1"] <= 1
    ('gcc-ref', 5.0, True)
    """
    predictor = Predictor.named(run, model, device)
    opened, snr = store_and_snr(predictor, store, snr)
    setup = for_store(predictor, opened, snr, None if mics is None else str(mics))
    if task not in (None, predictor.task):
        raise AsdlError(f"{run or store} is of the task {predictor.task}. Leave out --task.")
    scores = task_in(opened).score(predict_tests(predictor, setup, opened, snr), tolerance)
    return scores.about(model=predictor.model, feature=setup.feature, mics=setup.mics, snr=snr)
