"""A run from end to end: cross-validate if asked, fit, and score."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from asdl.features.errors import AsdlError
from asdl.models.networks.registry import find_device, find_model
from asdl.models.runs import run as runs
from asdl.models.runs.networks import network_of
from asdl.models.runs.run import Run, Spec
from asdl.models.tasks.task import Tolerance
from asdl.models.training import extension
from asdl.models.training.choices import settle
from asdl.models.training.fit import Fit, plan_fits
from asdl.models.training.frames import check_frames
from asdl.models.training.loop import Clock, Loop, epoch_clips
from asdl.models.training.scoring import score_run
from asdl.models.training.start import Start, earlier_run, shipped
from asdl.models.training.tensorboard import wants_logs
from asdl.pipeline.corpus.selection import comma_text
from asdl.pipeline.execution.threads import allocated_cores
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
        under "folds", and one for each SNR under "test". With `keep_best`, "kept_epoch" too.
        Empty while other parts are unfinished.
    """

    folder: Path
    scores: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Options:
    """How a run is carried out, as `train` describes them. What it learns is in its `Spec`."""

    device: torch.device
    tolerance: Tolerance = None
    workers: int | None = None
    part: tuple[int, int] = (0, 1)
    overwrite: bool = False
    tensorboard: bool = False


def train(
    store: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    *,
    feature: str | None = None,
    mics: int | str | None = None,
    snr: str | float | Sequence[str | float] | None = None,
    model: str | None = None,
    start: str | os.PathLike[str] | None = None,
    extend: str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    keep_best: bool = False,
    patience: int | None = None,
    rate: float | None = None,
    crop: int | None = None,
    folds: int = 0,
    seed: int = 0,
    tolerance: Tolerance = None,
    device: str | None = None,
    workers: int | None = None,
    tensorboard: bool = False,
    out: str | os.PathLike[str] | None = None,
    part: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> Trained:
    """Train a network from a store and score it, or continue a run that was stopped.

    Parameters
    ----------
    store : Store or path, or a sequence of them, optional
        By default feats.zarr, or that of the run to extend. The model "steered" can learn from
        several. Scores are on the first.
    feature : str, optional
        By default the best that the store holds.
    mics : int or str, optional
        A subset, by count or name. By default the largest in the store.
    snr : str, float or a sequence of them, optional
        "clean", dB, or a noise with its dB, as in "fan:5". Several are trained on together. By
        default the cleanest.
    model : str, optional
        By default "paper" on CUDA and otherwise "small"; for seld, "coloc".
    start : path or "scratch", optional
        An earlier run, whose weights to start from. By default "steered" starts from the shipped
        weights, and other models from scratch.
    extend : path, optional
        A finished run to train further in its own folder, until it has `epochs` in all. The other
        choices are that run's.
    epochs : int, optional
    keep_best : bool
        Keep the weights of the epoch with the lowest loss on the val recordings, not the last.
    patience : int, optional
        Stop after this many epochs in a row with no lower loss on them. It implies `keep_best`.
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
    tensorboard : bool
        Also log each epoch for TensorBoard, in the run's folder. It needs that package.
    out : path, optional
        The run's folder. By default one in runs/ that is named after the settings.
    part : (int, int)
        Fit only share I of N of the folds, counting from 0.
    overwrite : bool
        Replace another run in that folder. With `extend`, only drop an unfinished extension.

    Returns
    -------
    Trained

    Examples
    --------
    >>> run = train("feats.zarr", feature="gcc-ref", model="small", epochs=1, out="runs/short")
    >>> sorted(run.scores), 0 <= run.scores["test"]["clean"]["f1"] <= 1
    (['test', 'val'], True)
    """
    choices: dict[str, Any] = {
        "feature": feature,
        "mics": None if mics is None else str(mics),
        "snr": None if snr is None else comma_text(snr),
        "model": model,
        "epochs": epochs,
        "rate": rate,
        "crop": crop,
        "folds": folds,
        "seed": seed,
        "keep_best": keep_best,
        "patience": patience,
    }
    finished = None if extend is None else Run.open(Path(extend))
    if store is None:
        stores = [finished.open_store() if finished else open_store("feats.zarr")]
    else:
        paths = [store] if isinstance(store, str | os.PathLike) else list(store)
        stores = [open_store(path) for path in paths]
    options = Options(find_device(device), tolerance, workers, part, overwrite, tensorboard)
    if finished:
        if start or out or part[1] > 1:
            raise AsdlError(
                f"--extend goes on from {finished.folder}, in that folder and in one piece. "
                "Leave out --from, --out and --part."
            )
        spec = extension.extended_spec(finished, stores, options.device, choices)
        return Trained(finished.folder, _extend_run(stores, spec, finished, options))
    spec, begin = new_spec(stores, options.device, start, **choices)
    folder = Path(out) if out else spec.default_folder()
    if begin and begin.folder and begin.folder.resolve() == folder.resolve():
        raise AsdlError(
            f"{folder} is both --from and --out. Give --out a new folder, or give --extend alone."
        )
    return Trained(folder, train_run(stores, spec, begin, folder, options))


def new_spec(
    stores: Sequence[Store],
    device: torch.device,
    start: str | os.PathLike[str] | None = None,
    **choices: Any,
) -> tuple[Spec, Start | None]:
    """With the weights that it starts from. `choices` are for `settle`."""
    begin = earlier_run(start)
    if begin and (earlier := begin.checkpoint):
        own = {"model": earlier.model_name, "feature": earlier.feature, "crop": earlier.crop}
        if not find_model(earlier.model_name).any_array:
            own["mics"] = earlier.mics
        choices = choices | {name: choices[name] or value for name, value in own.items()}
    spec = settle(stores, device, **choices)
    if start is None:
        begin = shipped(spec.model)
    if begin:
        begin.check_suits(spec, stores[0])
        spec = replace(spec, start=begin.digest)
    return spec, begin


def planned_run(
    stores: Sequence[Store], spec: Spec, start: Start | None, folder: Path, options: Options
) -> tuple[Run, dict[Path, Fit]]:
    """A run and its fits, once all that could refuse them has passed. Nothing is written."""
    fits = plan_fits(stores, spec, dict.fromkeys(spec.checkpoints, start))
    final = fits[Path(runs.CHECKPOINT)]
    run = Run(
        folder, spec, final.store.root, sorted(final.learnt), chosen_on=sorted(final.chosen_on)
    )
    _check_scoring(run, final, options)
    return run, fits


def train_run(
    stores: Sequence[Store], spec: Spec, start: Start | None, folder: Path, options: Options
) -> dict[str, Any]:
    """Returns the scores, which are on the first store, if no other part is unfinished."""
    if options.overwrite and options.part[1] > 1:
        raise AsdlError("--overwrite would let parts delete each other's work. Run it alone.")
    tensorboard = wants_logs(folder, asked=options.tensorboard, overwrite=options.overwrite)
    run, fits = planned_run(stores, spec, start, folder, options)
    run = run.claim(overwrite=options.overwrite)
    return _fit_and_score(run, fits, replace(options, tensorboard=tensorboard))


def _extend_run(
    stores: Sequence[Store], spec: Spec, finished: Run, options: Options
) -> dict[str, Any]:
    """A run that has its epochs already is only scored again, so the command can be repeated."""
    tensorboard = wants_logs(finished.folder, asked=options.tensorboard, overwrite=False)
    options = replace(options, tensorboard=tensorboard)
    fits = plan_fits(stores, spec, extension.starts_of(finished))
    _check_scoring(finished, fits[Path(runs.CHECKPOINT)], options)
    extension.make_way(finished, spec, overwrite=options.overwrite)
    if spec == finished.spec:
        return _fit_and_score(finished, fits, options)
    folder = finished.folder / runs.EXTENSION
    run = replace(finished, folder=folder, spec=spec, store=stores[0].root.resolve())
    run.write_settings()
    scores = _fit_and_score(run, fits, options)
    extension.adopt(finished, run)
    return scores


def _check_scoring(run: Run, final: Fit, options: Options) -> None:
    """Whatever would stop the scoring is to stop the run before it trains."""
    tests = final.store.labelled("test")
    final.clips_of(tests)
    network_of(final.checkpoint, options.device)
    check_frames(final.checkpoint, options.device)
    final.checkpoint.task.tolerance_deg(options.tolerance)
    run.check_tests(final.store, tests)


def _fit_and_score(run: Run, fits: Mapping[Path, Fit], options: Options) -> dict[str, Any]:
    spec, folder, (*folds, final) = run.spec, run.folder, fits.values()
    device, workers, part = options.device, options.workers, options.part
    if spec.epochs:
        clips = counted(len(final.training), "clip")
        log.info(f"Training on {device}, with {clips}, in {folder}: {spec.title}.")
    else:
        log.info(f"Scoring in {folder}: {spec.title}.")
    if workers is None:
        workers = min(8, allocated_cores() - 1) if device.type == "cuda" else 0
    mine = list(fits)[part[0] :: part[1]]
    clips_an_epoch = sum(epoch_clips(fits[p].checkpoint, fits[p].training) for p in mine)
    loop = Loop(spec, device, workers, Clock(spec.epochs * clips_an_epoch, bool(spec.patience)))
    if (folder / runs.SCORES).exists():
        again = "" if spec.extended_from else "; --overwrite would train it again"
        log.info(f"That run has finished already{again}.")
    for path in mine:
        if fits[path] is not final:
            log.info(f"Fold {path.parent.name} of {len(folds)}")
        elif folds:
            log.info("Final fit")
        fits[path].train(run, loop, folder / path, tensorboard=options.tensorboard)
    if not all(fit.restore(run, folder / path) for path, fit in fits.items()):
        log.info("This part is done. The last one to finish will write the scores.")
        return {}
    return score_run(run, final, folds, device, options.tolerance)
