"""`asdl show`: settle what to draw, and gather its data from a store, a manifest or a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from asdl.features import geometry
from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.planes import Subset
from asdl.features.registry import planes_of
from asdl.features.settings import SELD, Settings
from asdl.models import inference
from asdl.models.checkpoint import Checkpoint
from asdl.models.network import Shape
from asdl.models.pictures import recording, rig, saving
from asdl.models.registry import find_device
from asdl.models.runs import Run
from asdl.models.srp import SRP, Srp
from asdl.models.training import best_held
from asdl.pipeline.corpus import open_corpus
from asdl.pipeline.labels import events, talker
from asdl.pipeline.progress import say
from asdl.pipeline.selection import find_subset, snr_name
from asdl.pipeline.store.reader import Store, open_store

_MOST_COLUMNS = 2000  # of time, in a picture


@dataclass(frozen=True)
class Options:
    """The options of `asdl show`."""

    pictures: Sequence[str] = ()
    out: Path = Path("pictures")
    store: Path | None = None
    manifest: Path | None = None
    run: Path | None = None
    recording: str | None = None
    feature: str | None = None
    mics: str | None = None
    snr: str | None = None
    start: float = 0.0
    seconds: float = 30.0


class _Scene:
    def __init__(self, options: Options) -> None:
        self.options, self.run = options, Run.open(options.run) if options.run else None

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        return self.run.trained() if self.run else None

    @cached_property
    def store(self) -> Store:
        if self.options.manifest:
            raise AsdlError("A manifest shows only array and beams. Give --store for the others.")
        path = self.options.store
        store = self.run.open_store() if self.run and not path else open_store(path or "feats.zarr")
        if self.checkpoint:
            self.checkpoint.check_store(store)
        return store

    @cached_property
    def layout(self) -> tuple[Settings, dict[str, Subset]]:
        if self.options.manifest:
            corpus = open_corpus(self.options.manifest)
            return corpus.settings, corpus.manifest.array.named_subsets
        return self.store.settings, self.store.catalog.subsets

    @cached_property
    def name(self) -> str:
        tests = (entry.id for entry in self.store.recordings if entry.split == "test")
        return self.options.recording or next(tests, self.store.recordings[0].id)

    @cached_property
    def snr(self) -> str:
        return snr_name(
            self.options.snr or (self.run.spec.snrs if self.run else self.store.snrs)[0]
        )

    @cached_property
    def frames(self) -> slice:
        """Of labels."""
        settings, options = self.store.settings, self.options
        total = settings.label_frames(self.store.entry(self.name).samples)
        first = options.start * settings.fps
        if not (first < total - 0.5 and options.seconds >= 0):
            raise AsdlError(
                f"{self.name!r} lasts {float(total / settings.fps):.1f} s. Lower --start."
            )
        return slice(
            round(first), min(total, round(first) + max(2, round(options.seconds * settings.fps)))
        )

    @property
    def span(self) -> recording.Span:
        fps = float(self.store.settings.fps)
        return self.frames.start / fps, self.frames.stop / fps

    def read(self, feature: str, mics: str, pool: int) -> Floats:
        stack = self.store.stack(self.name, feature=feature, mics=mics, snr=self.snr)
        each = self.store.settings.frames_per_label
        steps = (self.frames.stop - self.frames.start) * each // pool
        out = np.empty((stack.channels, steps, stack.width), np.float32)
        stack.read(self.frames.start * each, out, pool=pool)
        return out

    def predicted(self) -> Floats | None:
        if not (checkpoint := self.checkpoint):
            return None
        stack = self.store.stack(
            self.name, feature=checkpoint.feature, mics=checkpoint.mics, snr=self.snr
        )
        pieces = inference.from_stack(checkpoint.network(find_device("cpu")), checkpoint, stack)
        return np.concatenate(list(pieces))

    def features(self) -> Figure:
        feature, mics = self.options.feature, self.options.mics
        if self.run:
            feature, mics = feature or self.run.spec.feature, mics or self.run.spec.mics
        feature, mics = best_held(self.store, self.snr, feature, mics)
        each = self.store.settings.frames_per_label
        pool = 1 if (self.frames.stop - self.frames.start) * each <= _MOST_COLUMNS else each
        title = f"{self.name}: {feature}, microphones {mics}, SNR {self.snr}"
        return recording.planes(
            self.read(feature, mics, pool), self.store.planes(feature, mics), self.span, title
        )

    def map(self) -> Figure:
        self.store.require_speaker("The map")
        store, view_deg = self.store, self.store.settings.field_of_view_deg
        feature, mics = best_held(store, self.snr, None, self.options.mics, SRP.features)
        views = store.views(entry.id for entry in store.recordings if entry.split == "train")
        srp = Srp(Shape(store.settings, store.planes(feature, mics), views))
        power, _, _ = srp.scan(self.read(feature, mics, store.settings.frames_per_label))
        labels, marks = store.labels(self.name), {}
        true = None if labels is None else talker.azimuths_deg(labels[self.frames], views, view_deg)
        if self.checkpoint and (found := self.predicted()) is not None:
            found = found[self.frames]
            azimuth = geometry.azimuth_of(
                found[:, 0, 0], view_deg, self.checkpoint.views.axes_deg[0]
            )
            name = f"Prediction ({self.checkpoint.model_name}, {self.checkpoint.feature})"
            marks[name] = np.where(found[:, 0, 1] >= 0.5, azimuth, np.nan)
        title = f"{self.name}: microphones {mics}, SNR {self.snr}"
        return recording.srp_map(power, srp.steering.azimuths_deg, true, marks, self.span, title)

    def tracks(self) -> Figure:
        if self.store.settings.task != SELD:
            raise AsdlError(f"{self.store.root} is for one talker, and has no tracks. Show map.")
        labels, classes = self.store.labels(self.name), self.store.catalog.events.classes
        reference, predicted = (
            np.empty((0, 6)) if tracks is None else events.unstacked(tracks, classes)
            for tracks in (labels, self.predicted())
        )
        return recording.tracks(reference, predicted, self.span, f"{self.name}, SNR {self.snr}")

    def array(self) -> Figure:
        return rig.array(*self.layout)

    def beams(self) -> Figure:
        (settings, subsets), feature = self.layout, self.options.feature
        subset = find_subset(self.options.mics or len(settings.mics), subsets, settings)
        planes = planes_of(
            feature if feature and feature.lower().startswith("bf") else "bf3", subset, settings
        )
        return rig.beam_patterns(settings, subset, [plane.azimuth_deg or 0.0 for plane in planes])


def show(options: Options) -> None:
    """With no picture named, it draws those that it can, and says why not the others."""
    scene, out = _Scene(options), options.out
    names = list(options.pictures)
    if not names:
        settings, _ = scene.layout
        heard = (
            [] if options.manifest else ["features", "tracks" if settings.task == SELD else "map"]
        )
        names = heard + ["array", "beams"] * (not (heard and settings.ambisonic))
    if out.suffix and len(names) > 1:
        raise AsdlError(f"{out} can hold one picture. Name one of {', '.join(names)}, or a folder.")
    for name in names:
        try:
            figure = getattr(scene, name)()
        except AsdlError as error:
            if options.pictures or name == names[0]:
                raise
            say(f"No {name}: {error}")
            continue
        saving.save(figure, path := out if out.suffix else out / f"{name}.png")
        say(f"Wrote {path}")
