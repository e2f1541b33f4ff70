"""A run from end to end: cross-validate if asked, fit, and score."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from asdl.features.errors import AsdlError
from asdl.models.inference import outputs
from asdl.models.inference.evaluation import predict_tests
from asdl.models.networks.registry import find_device
from asdl.models.plots.history import loss_curve
from asdl.models.plots.saving import save
from asdl.models.runs import run as runs
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.runs.run import Run, Spec
from asdl.models.tasks.task import Predicted, Tolerance
from asdl.models.training.choices import group_folds, settle
from asdl.models.training.fit import Fit
from asdl.models.training.loop import Clock, Loop, epoch_clips
from asdl.models.training.start import Start, earlier_run, shipped
from asdl.pipeline.corpus.selection import comma_text
from asdl.pipeline.execution.threads import allocated_cores
from asdl.pipeline.io import files
from asdl.pipeline.io.tables import csv_text
from asdl.pipeline.messages import counted, log
from asdl.pipeline.store.reader import Store, open_store


@dataclass(frozen=True)
class Trained:
    """What `train` gives. It serves as the path of its folder too.

    Attributes
    ----------
    folder : pathlib.Path
        The run.
    scores : dict
        As in the run's scores.json: `Scores` under "val" and "cross_validation", a list of them
        under "folds", and one for each SNR under "test". Empty while other parts are unfinished.
    """

    folder: Path
    scores: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.folder)


def train(
    store: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = "feats.zarr",
    *,
    feature: str | None = None,
    mics: int | str | None = None,
    snr: str | float | Sequence[str | float] | None = None,
    model: str | None = None,
    start: str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    rate: float | None = None,
    crop: int | None = None,
    folds: int = 0,
    seed: int = 0,
    tolerance: Tolerance = None,
    device: str | None = None,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
    part: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> Trained:
    """Train a network from a store and score it, or continue a run that was stopped.

    Parameters
    ----------
    store : Store or path, or a sequence of them
        The model "steered" can learn from several. Scores are on the first.
    feature : str, optional
        By default the best that the store holds.
    mics : int or str, optional
        A subset, by count or name. By default the largest in the store.
    snr : str, float or a sequence of them, optional
        "clean" or dB. Several are trained on together. By default the cleanest.
    model : str, optional
        By default "paper" on CUDA and otherwise "small"; for seld, "coloc".
    start : path or "scratch", optional
        An earlier run, whose weights to start from. By default "steered" starts from the shipped
        weights, and other models from scratch.
    epochs : int, optional
    rate : float, optional
        The learning rate. It and the epochs are by default the model's own.
    crop : int, optional
        Show the network only this many label frames at once, so that steps are cheaper.
    folds : int
        First cross-validate by group, in this many folds.
    seed : int
    tolerance : float or str, optional
        Of F1: in degrees, or in pixels as "89px". By default 2.
    device : str, optional
        By default CUDA if there is any.
    workers : int, optional
        Loader processes. By default up to 8 on CUDA, and otherwise none.
    out : path, optional
        The run's folder. By default one in runs/ that is named after the settings.
    part : (int, int)
        Fit only share I of N of the folds, counting from 0.
    overwrite : bool
        Replace another run in that folder.

    Returns
    -------
    Trained

    Examples
    --------
    >>> run = train("feats.zarr", feature="gcc-ref", model="small", epochs=1, out="runs/short")
    >>> sorted(run.scores), 0 <= run.scores["test"]["clean"]["f1"] <= 1
    (['test', 'val'], True)
    """
    paths = [store] if isinstance(store, str | os.PathLike) else list(store)
    stores, chosen_device = [open_store(path) for path in paths], find_device(device)
    begin = earlier_run(start)
    if begin and (earlier := begin.checkpoint):
        model, feature = model or earlier.model_name, feature or earlier.feature
        crop = crop or earlier.crop
        if not earlier.model.any_array:
            mics = mics or earlier.mics
    spec = settle(
        stores,
        chosen_device,
        feature=feature,
        mics=None if mics is None else str(mics),
        snr=None if snr is None else comma_text(snr),
        model=model,
        epochs=epochs,
        rate=rate,
        crop=crop,
        folds=folds,
        seed=seed,
    )
    if start is None:
        begin = shipped(spec.model)
    if begin:
        begin.check_suits(spec, stores[0])
        spec = replace(spec, start=begin.digest)
    folder = Path(out) if out else spec.default_folder()
    if begin and begin.folder and begin.folder.resolve() == folder.resolve():
        raise AsdlError(f"{folder} is both --from and --out. Give --out a new folder.")
    scores = train_run(
        stores, spec, begin, folder, chosen_device, tolerance, workers, part, overwrite
    )
    return Trained(folder, scores)


def train_run(
    stores: Sequence[Store],
    spec: Spec,
    start: Start | None,
    folder: Path,
    device: torch.device,
    tolerance: Tolerance = None,
    workers: int | None = None,
    part: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns the scores, which are on the first store, if no other part is unfinished."""
    if overwrite and part[1] > 1:
        raise AsdlError("--overwrite would let parts delete each other's work. Run it alone.")
    store, folds = stores[0], []
    final = Fit(stores, spec, start, store.labelled("train"), store.labelled("val"))
    if spec.folds:
        known = store.labelled("train", "val")
        for fold in group_folds(store, spec.folds, spec.seed):
            rest = [name for name in known if name not in fold]
            folds.append(Fit(stores, spec, start, rest, fold))
    # Whatever would stop the scoring is to stop the run before it trains.
    outputs.clips_for(final.checkpoint, store, store.labelled("test"), spec.snrs)
    final.checkpoint.network(device)
    final.checkpoint.task.tolerance_deg(tolerance)
    run = Run(folder, spec, store.root, sorted(final.learnt))
    run.check_tests(store, store.labelled("test"))
    run = run.claim(overwrite=overwrite)
    if spec.epochs:
        clips = counted(len(final.training), "clip")
        log.info(f"Training on {device}, with {clips}, in {folder}: {spec.title}.")
    else:
        log.info(f"Scoring in {folder}: {spec.title}.")
    if workers is None:
        workers = min(8, allocated_cores() - 1) if device.type == "cuda" else 0
    fits = {folder / runs.FOLDS / str(n) / runs.CHECKPOINT: fit for n, fit in enumerate(folds, 1)}
    fits[folder / runs.CHECKPOINT] = final
    mine = list(fits)[part[0] :: part[1]]
    clock = Clock(
        spec.epochs * sum(epoch_clips(fits[p].checkpoint, fits[p].training) for p in mine)
    )
    loop = Loop(spec.epochs, spec.rate, spec.seed, device, workers, clock)
    if (folder / runs.SCORES).exists():
        log.info("That run has finished already; --overwrite would train it again.")
    for path in mine:
        if fits[path] is not final:
            log.info(f"Fold {path.parent.name} of {len(folds)}")
        elif folds:
            log.info("Final fit")
        fits[path].train(run, loop, path)
    if not all(fit.restore(run, path) == spec.epochs for path, fit in fits.items()):
        log.info("This part is done. The last one to finish will write the scores.")
        return {}
    return _score(run, final, folds, device, tolerance)


def _score(
    run: Run, final: Fit, folds: list[Fit], device: torch.device, tolerance: Tolerance
) -> dict[str, Any]:
    store, checkpoint, snrs = final.store, final.checkpoint, run.spec.snrs
    score = partial(checkpoint.task.score, tolerance=tolerance)
    scores: dict[str, Any] = {}
    if folds:
        by_fold = [fold.predict_held_out(device) for fold in folds]
        scores["folds"] = [score(recordings) for recordings in by_fold]
        scores["cross_validation"] = score([one for recordings in by_fold for one in recordings])
    if shown := final.predict_held_out(device):
        scores["val"] = score(shown)
    if store.labelled("test"):
        tested = {snr: predict_tests(run, checkpoint, store, snr, device) for snr in snrs}
        scores["test"] = {snr: score(recordings) for snr, recordings in tested.items()}
        shown = tested[snrs[0]]
    _write_results(run, checkpoint, shown, scores, tolerance)
    return scores


def _write_results(
    run: Run,
    checkpoint: Checkpoint,
    shown: list[Predicted],
    scores: dict[str, Any],
    tolerance: Tolerance,
) -> None:
    run.check_still_ours()
    if history := checkpoint.history:
        table = csv_text([history[0], *(row.values() for row in history)])
        files.ensure(run.folder / runs.HISTORY, table.encode())
        save(loss_curve(history, run.spec.title), run.folder / runs.LOSS_PLOT)
    if shown:
        title = f"{'Test' if 'test' in scores else 'Validation'} recordings: {run.spec.title}"
        save(checkpoint.task.plot(shown, title, tolerance), run.folder / runs.POSITIONS_PLOT)
    about = {"model": run.spec.model, "feature": run.spec.feature, "mics": run.spec.mics}
    runs.write_json(run.folder / runs.SCORES, about | scores)
