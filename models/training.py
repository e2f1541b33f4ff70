"""A run from end to end: settle the choices, cross-validate if asked, fit, and score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asdl.features.errors import AsdlError
from asdl.features.registry import custom_kinds, feature_name
from asdl.models import inference, runs
from asdl.models.checkpoint import Checkpoint
from asdl.models.evaluation import labelled, test_outcomes
from asdl.models.fitting import Clock, Fitting, epoch_clips
from asdl.models.levels import decibel_channels
from asdl.models.loader import Clips, load
from asdl.models.network import Network
from asdl.models.pictures.run import loss_curve
from asdl.models.pictures.saving import save
from asdl.models.registry import find_device, find_model, model_name
from asdl.models.runs import Run, Spec
from asdl.models.tasks import task_in
from asdl.pipeline import files
from asdl.pipeline.progress import say
from asdl.pipeline.selection import CLEAN, parse_snrs
from asdl.pipeline.store.reader import Store, open_store
from asdl.pipeline.store.scaling import Scaler
from asdl.pipeline.tables import csv_text
from asdl.pipeline.text import counted
from asdl.pipeline.workers import allocated_cores


@dataclass(frozen=True)
class Options:
    """The options of `asdl-train`. None leaves the choice to us."""

    store: Path = Path("feats.zarr")
    feature: str | None = None
    mics: str | None = None
    snr: str | None = None
    model: str | None = None
    epochs: int | None = None
    rate: float | None = None
    crop: int | None = None
    folds: int = 0
    seed: int = 0
    tolerance: str | None = None
    device: str | None = None
    workers: int | None = None
    out: Path | None = None
    part: tuple[int, int] = (0, 1)
    overwrite: bool = False


def best_held(
    store: Store, snr: str, feature: str | None, mics: str | None, among: Sequence[str] = ()
) -> tuple[str, str]:
    """A feature and subset. What is not given is the best that the store has, or the usual."""
    if feature and mics:
        return feature, mics
    held = store.holdings(snr)

    def size(name: str) -> int:
        return len(store.subset(name))

    widest = sorted(among, key=lambda name: -max(map(size, held.get(name, [])), default=0))
    choices = widest or [*task_in(store).best_features, *held]
    fitting = (name for name in choices if name in held and (not mics or mics in held[name]))
    feature = feature or next(fitting, choices[0])
    return feature, mics or max(held.get(feature, [str(len(store.settings.mics))]), key=size)


def settle(options: Options, store: Store, device: torch.device) -> Spec:
    """What was left open becomes the store's best feature, largest subset and cleanest SNR."""
    snrs = parse_snrs(options.snr) if options.snr else store.snrs[:1] or [CLEAN]
    feature, mics = options.feature and feature_name(options.feature), options.mics
    name = model_name(options.model, device, store.settings.task)
    model = find_model(name)
    if feature and model.features and feature not in model.features:
        raise AsdlError(
            f"The model {name} cannot use {feature}. Give {' or '.join(model.features)}."
        )
    feature, mics = best_held(store, snrs[0], feature, mics, model.features)
    epochs = (options.epochs or model.epochs) if model.epochs else 0
    rate = options.rate or model.rate_for(feature)
    data = runs.data_digest(store, labelled(store, "train", "val"), feature, mics)
    crop, length = options.crop, task_in(store).clip_length
    if crop and not (epochs and 2 <= crop <= length):
        raise AsdlError(f"--crop is {crop}. Give 2 to {length} frames, for a model that learns.")
    return Spec(feature, mics, snrs, name, epochs, rate, options.folds, options.seed, data, crop)


def group_folds(store: Store, count: int, seed: int) -> list[list[str]]:
    """The train and val recordings in folds of similar duration, each group within one."""
    entries = [store.catalog.entries[name] for name in labelled(store, "train", "val")]
    lengths = Counter[str]()
    for n in np.random.default_rng(seed).permutation(len(entries)):
        lengths[entries[n].group] += entries[n].samples
    if not 2 <= count <= len(lengths):
        raise AsdlError(
            f"--folds is {count}, and {store.root} has {counted(len(lengths), 'group')} outside "
            "the test split. Give at least 2 folds, and no more than there are groups."
        )
    totals, fold_of = np.zeros(count), {}
    for group, length in lengths.most_common():
        fold_of[group] = totals.argmin()
        totals[fold_of[group]] += length
    return [[e.id for e in entries if fold_of[e.group] == fold] for fold in range(count)]


class _Fit:
    """One network: its clips, its checkpoint and the recordings held out from it."""

    def __init__(self, store: Store, spec: Spec, learn: list[str], held_out: list[str]) -> None:
        self.store, model, settings = store, find_model(spec.model), store.settings
        if spec.epochs and not learn:
            raise AsdlError(
                f"{store.root} has no labelled train recordings. Add some to the manifest."
            )
        planes = store.planes(spec.feature, spec.mics)
        raw = Scaler.identity(len(planes), settings.width)
        self.clips = Clips(
            store,
            learn if spec.epochs else [],
            feature=spec.feature,
            mics=spec.mics,
            snrs=spec.snrs,
            scaler=None if spec.epochs else raw,
            time_pool=model.time_pool,
            decibel_channels=decibel_channels(planes) if spec.epochs else [],
        )
        subset, views, scaler = store.subset(spec.mics), store.views(learn), self.clips.scaler
        self.checkpoint = Checkpoint(
            spec.model,
            spec.feature,
            spec.mics,
            subset,
            settings,
            views,
            scaler,
            store.catalog.events,
            custom_kinds(planes),
            run=spec.digest,
            crop=spec.crop,
            decibel_channels=list(self.clips.decibel_channels),
        )
        self.held_out = inference.clips_for(self.checkpoint, store, held_out, spec.snrs)

    def restore(self, run: Run, path: Path) -> int:
        """Take up the saved checkpoint, if there is one. Returns the epochs done."""
        if path.exists():
            self.checkpoint = run.load(path)
            self.clips.decibel_channels = self.checkpoint.decibel_channels
            self.held_out.decibel_channels = self.checkpoint.decibel_channels
        return len(self.checkpoint.history)

    def train(self, run: Run, fitting: Fitting, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        done = self.restore(run, path)
        if 0 < done < fitting.epochs:
            say(f"Continuing from epoch {done} of {path}.")
        save = partial(run.save, self.checkpoint, path)
        if fitting.epochs:
            fitting.fit(self.checkpoint, self.clips, self._validate, save)
        elif not path.exists():
            save()
        files.sweep(path.parent)

    def outcomes(self, device: torch.device) -> list[Any]:
        network = self.checkpoint.network(device)
        return inference.outcomes(network, self.checkpoint, self.store, self.held_out)

    @torch.no_grad()
    def _validate(self, network: Network) -> dict[str, float | None]:
        clips, device = self.held_out, next(network.parameters()).device
        if not clips.clips:
            return {}
        network.eval()
        batches = [clips.clips[first : first + 8] for first in range(0, len(clips), 8)]
        losses = [network.loss(x, y).item() * len(x) for x, y in load(clips, batches, device, 0)]
        return {"val_loss": sum(losses) / len(clips)}


def train(options: Options) -> tuple[Path, dict[str, Any]]:
    """Make or continue a run. Returns its folder and its scores."""
    if options.overwrite and options.part[1] > 1:
        raise AsdlError("--overwrite would let parts delete each other's work. Run it alone.")
    store, device = open_store(options.store), find_device(options.device)
    spec = settle(options, store, device)
    final = _Fit(store, spec, labelled(store, "train"), labelled(store, "val"))
    known = labelled(store, "train", "val")
    folds = [
        _Fit(store, spec, [name for name in known if name not in fold], fold)
        for fold in (group_folds(store, spec.folds, spec.seed) if spec.folds else [])
    ]
    inference.clips_for(final.checkpoint, store, labelled(store, "test"), spec.snrs)  # fail early
    final.checkpoint.network(device)
    final.checkpoint.task.tolerance_deg(options.tolerance)
    learnt = sorted({store.audio_digest(name) for name in final.clips.targets})
    run = Run(options.out or spec.default_folder(), spec, store.root, learnt)
    run = run.claim(overwrite=options.overwrite)
    work = (
        f"Training on {device}, with {counted(len(final.clips), 'clip')},"
        if spec.epochs
        else "Scoring"
    )
    say(f"{work} in {run.folder}: {spec.title}.")
    workers = options.workers
    if workers is None:
        workers = min(8, allocated_cores() - 1) if device.type == "cuda" else 0
    paths = [run.folder / runs.FOLDS / str(n + 1) / runs.CHECKPOINT for n in range(len(folds))]
    fits = dict(zip([*paths, run.folder / runs.CHECKPOINT], [*folds, final], strict=True))
    mine = list(fits)[options.part[0] :: options.part[1]]
    clock = Clock(spec.epochs * sum(epoch_clips(fits[p].checkpoint, fits[p].clips) for p in mine))
    fitting = Fitting(spec.epochs, spec.rate, spec.seed, device, workers, clock)
    if (run.folder / runs.SCORES).exists():
        say("That run has finished already; --overwrite would train it again.")
    for path in mine:
        if folds:
            say("Final fit" if fits[path] is final else f"Fold {path.parent.name} of {len(folds)}")
        fits[path].train(run, fitting, path)
    if not all(fit.restore(run, path) == spec.epochs for path, fit in fits.items()):
        say("This part is done. The last one to finish will write the scores.")
        return run.folder, {}
    return run.folder, _score(run, final, folds, device, options.tolerance)


def _score(
    run: Run, final: _Fit, folds: list[_Fit], device: torch.device, tolerance: str | None
) -> dict[str, Any]:
    store, checkpoint, snrs = final.store, final.checkpoint, run.spec.snrs
    score = partial(checkpoint.task.score, tolerance=tolerance)
    scores: dict[str, Any] = {}
    if folds:
        found = [fold.outcomes(device) for fold in folds]
        scores["folds"] = [score(some) for some in found]
        scores["cross_validation"] = score([outcome for some in found for outcome in some])
    if shown := final.outcomes(device):
        scores["val"] = score(shown)
    if labelled(store, "test"):
        tested = {snr: test_outcomes(run, checkpoint, store, snr, device) for snr in snrs}
        scores["test"] = {snr: score(some) for snr, some in tested.items()}
        shown = tested[snrs[0]]
    _write_results(run, checkpoint, shown, scores, tolerance)
    return scores


def _write_results(
    run: Run,
    checkpoint: Checkpoint,
    shown: list[Any],
    scores: dict[str, Any],
    tolerance: str | None,
) -> None:
    run.check_still_ours()
    if history := checkpoint.history:
        table = csv_text([history[0], *(row.values() for row in history)])
        files.ensure(run.folder / runs.HISTORY, table.encode())
        save(loss_curve(history, run.spec.title), run.folder / runs.LOSS_PLOT)
    if shown:
        title = f"{'Test' if 'test' in scores else 'Validation'} recordings: {run.spec.title}"
        save(checkpoint.task.picture(shown, title, tolerance), run.folder / runs.POSITIONS_PLOT)
    about = {"model": run.spec.model, "feature": run.spec.feature, "mics": run.spec.mics}
    runs.write_json(run.folder / runs.SCORES, about | scores)
