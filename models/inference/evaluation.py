"""Score a finished run on a store's test recordings."""

import os
from pathlib import Path

import torch

from asdl.features.errors import AsdlError
from asdl.models.inference import clipwise
from asdl.models.networks.registry import find_device
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.runs.run import Run
from asdl.models.tasks.registry import task_in
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.task import Predicted, Tolerance
from asdl.pipeline.corpus.selection import snr_name
from asdl.pipeline.store.reader import Store, open_store


def predict_tests(
    run: Run, checkpoint: Checkpoint, store: Store, snr: str, device: torch.device
) -> list[Predicted]:
    """The checkpoint must be one for this store."""
    tests, learnt = store.labelled("test"), set(run.learnt_from)
    if not tests:
        raise AsdlError(f"{store.root} has no labelled test recordings. Add some to the manifest.")
    for name in tests:
        if store.audio_digest(name) in learnt:
            raise AsdlError(
                f"{store.root} tests on {name!r}, but {run.folder} learnt from the same audio. "
                "Keep each recording in one split, and train again."
            )
    clips = clipwise.clips_for(checkpoint, store, tests, [snr])
    return clipwise.predict_labelled(checkpoint.network(device), checkpoint, store, clips)


def evaluate(
    run: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] | None = None,
    mics: int | str | None = None,
    snr: str | float | None = None,
    tolerance: Tolerance = None,
    model: str | None = None,
    task: str | None = None,
    device: str | None = None,
) -> Scores:
    """Score a run on the test recordings of a store.

    Parameters
    ----------
    run : path
        A folder that `train` made.
    store : Store or path, optional
        By default the one that the run learnt from.
    mics : int or str, optional
        Another subset than the run's, for a model that suits any array.
    snr : str or float, optional
        "clean" or dB. By default the cleanest that the run trained on.
    tolerance : float or str, optional
        Of F1: in degrees, or in pixels as "89px". By default 2.
    model : str, optional
        Use a CoLoC run's weights as "max-ov2" or "max-ov3".
    task : {"speaker", "seld"}, optional
        Refuse a run of any other task.
    device : str, optional
        By default CUDA if there is any.

    Returns
    -------
    Scores

    Examples
    --------
    >>> scores = evaluate("runs/mine", tolerance=5)
    >>> scores["feature"], scores["tolerance_deg"], 0 <= scores["f1"] <= 1
    ('gcc-ref', 5.0, True)
    """
    saved = Run.open(Path(run))
    checkpoint = saved.trained(model)
    snr = snr_name(saved.spec.snrs[0] if snr is None else snr)
    if task not in (None, checkpoint.labelling.task):
        raise AsdlError(
            f"{saved.folder} is a run of the task {checkpoint.labelling.task}. Leave out --task."
        )
    opened = open_store(store) if store else saved.open_store()
    checkpoint = checkpoint.for_store(opened, None if mics is None else str(mics))
    recordings = predict_tests(saved, checkpoint, opened, snr, find_device(device))
    return (
        task_in(opened)
        .score(recordings, tolerance)
        .about(
            model=checkpoint.model_name, feature=checkpoint.feature, mics=checkpoint.mics, snr=snr
        )
    )
