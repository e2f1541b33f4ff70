"""The pictures of a store or a manifest, with any run's predictions."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from asdl.features import geometry
from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.planes import Subset
from asdl.features.registry import planes_of
from asdl.features.settings import Settings
from asdl.features.srp import steerable_features
from asdl.models.holdings import best_held
from asdl.models.inference.corpora import for_store
from asdl.models.inference.predictor import Predictor
from asdl.models.locating.setup import Setup
from asdl.models.locating.srp import Scanner
from asdl.models.plots import rig
from asdl.models.plots.planes import plot_planes
from asdl.models.runs.run import Run
from asdl.models.stored import StoredSound
from asdl.models.tasks.registry import task_in
from asdl.models.tasks.seld import plots as seld_plots
from asdl.models.tasks.seld.task import SeldTask
from asdl.models.tasks.speaker import plots as speaker_plots
from asdl.models.tasks.speaker.plots import LABEL_COLOUR, PREDICTION_COLOUR, Elevations
from asdl.models.tasks.speaker.task import SpeakerTask
from asdl.models.viewer.excerpt import announced
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.selection import find_subset, snr_name
from asdl.pipeline.store.reader import Store, open_store

_MOST_COLUMNS = 2000  # of time, in a picture


@dataclass(frozen=True)
class Scene:
    """The arguments of `show`, and a method for each picture."""

    given_store: str | os.PathLike[str] | None
    manifest: Path | None
    run: Run | None
    recording: str | None
    feature: str | None
    mics: str | None
    given_snr: str | float | None
    start: float
    seconds: float

    @cached_property
    def predictor(self) -> Predictor | None:
        return Predictor.from_checkpoint(self.run.trained(), "cpu") if self.run else None

    @cached_property
    def setup(self) -> Setup:
        assert self.predictor
        return for_store(self.predictor, self.store, self.snr)

    @cached_property
    def store(self) -> Store:
        if self.manifest:
            raise AsdlError("A manifest shows only array and beams. Give --store for the others.")
        if self.run and not self.given_store:
            return self.run.open_store()
        return open_store(self.given_store or "feats.zarr")

    @cached_property
    def layout(self) -> tuple[Settings, dict[str, Subset]]:
        if self.manifest:
            corpus = open_corpus(self.manifest)
            return corpus.settings, corpus.manifest.array.named_subsets
        return self.store.settings, self.store.catalog.subsets

    def usual_pictures(self) -> list[str]:
        if self.manifest:
            return ["beams"] if self.layout[0].array.ambisonic else ["array", "beams"]
        names = ["features", task_in(self.store).picture]
        return names if self.store.settings.array.ambisonic else [*names, "array", "beams"]

    @cached_property
    def name(self) -> str:
        tests = (entry.id for entry in self.store.recordings if entry.split == "test")
        return self.recording or next(tests, self.store.recordings[0].id)

    @cached_property
    def snr(self) -> str:
        if self.given_snr is not None:
            return snr_name(self.given_snr)
        return (self.run.spec.snrs if self.run else self.store.snrs)[0]

    @cached_property
    def frames(self) -> slice:
        """The label frames to draw."""
        fps = float(self.store.settings.fps)
        total = self.store.settings.label_frames(self.store.entry(self.name).samples)
        if self.start * fps >= total - 0.5:
            raise AsdlError(f"{self.name!r} lasts {total / fps:.1f} s. Lower --start.")
        first = round(self.start * fps)
        return slice(first, min(total, first + max(2, round(self.seconds * fps))))

    @cached_property
    def heading(self) -> str:
        settings = self.store.settings
        total = settings.label_frames(self.store.entry(self.name).samples)
        return announced(self.name, self.span, total / float(settings.fps))

    @property
    def span(self) -> tuple[float, float]:
        """In seconds."""
        fps = float(self.store.settings.fps)
        return self.frames.start / fps, self.frames.stop / fps

    def read(self, feature: str, mics: str, pool: int) -> Floats:
        setup = Setup(self.store.settings, self.store.subset(mics), mics, feature)
        sound = StoredSound.of(setup, self.store, self.name, self.snr)
        read = sound.plane_reader(self.store.planes(feature, mics), pool)
        return read(self.frames.start, self.frames.stop)

    def predicted(self) -> Floats | None:
        if not self.predictor:
            return None
        sound = StoredSound.of(self.setup, self.store, self.name, self.snr)
        return np.concatenate(list(self.predictor.estimator.outputs(sound)))

    def features(self) -> Figure:
        feature, mics = self.feature, self.mics
        if self.run:
            feature, mics = feature or self.run.spec.feature, mics or self.run.spec.mics
        feature, mics = best_held(self.store, self.snr, feature, mics)
        each = self.store.settings.frames_per_label
        pool = 1 if (self.frames.stop - self.frames.start) * each <= _MOST_COLUMNS else each
        title = f"{self.heading}: {feature}, microphones {mics}, SNR {self.snr}"
        return plot_planes(
            self.read(feature, mics, pool), self.store.planes(feature, mics), self.span, title
        )

    def map(self) -> Figure:
        store, view_deg = self.store, self.store.labelling.field_of_view_deg
        SpeakerTask.require(store.labelling, store.root, "The map")
        feature, mics = best_held(
            store, self.snr, None, self.mics, steerable_features(store.settings.array)
        )
        views = store.views(store.labelled("train"))
        labelling = replace(store.labelling, views=views)
        srp = Scanner(store.settings, store.planes(feature, mics), labelling.sector_deg)
        power, _, _ = srp.scan(self.read(feature, mics, store.settings.frames_per_label))
        time_s = np.linspace(*self.span, 2 * len(power) + 1)[1::2]
        true, marks, elevations = None, {}, []
        if (labels := store.labels(self.name, all_fields=True)) is not None:
            true = talker.azimuths_deg(labels[self.frames], views, view_deg)
            true_deg = talker.elevations_deg(labels[self.frames])
            elevations.append(Elevations(time_s, true_deg, LABEL_COLOUR))
        if self.predictor and (found := self.predicted()) is not None:
            position, confidence, *any_elevation = found[self.frames, 0].T
            axis_deg = self.setup.cameras.axes_deg[0]
            azimuth = geometry.azimuth_of(position, view_deg, axis_deg)
            name = f"Prediction ({self.predictor.model}, {self.setup.feature})"
            marks[name] = np.where(confidence >= 0.5, azimuth, np.nan)
            for elevation in any_elevation:
                detected_deg = np.where(confidence >= 0.5, elevation, np.nan)
                elevations.append(Elevations(time_s, detected_deg, PREDICTION_COLOUR))
        title = f"{self.heading}: microphones {mics}, SNR {self.snr}"
        return speaker_plots.direction_map(
            power, srp.steering.azimuths_deg, true, marks, self.span, title, "SRP-PHAT", elevations
        )

    def tracks(self) -> Figure:
        task = SeldTask.of_store(self.store, "The picture of tracks")
        labelled = task.listed(self.store.labels(self.name))
        predicted = task.listed(self.predicted())
        return seld_plots.tracks(labelled, predicted, self.span, f"{self.heading}, SNR {self.snr}")

    def array(self) -> Figure:
        return rig.array(*self.layout)

    def beams(self) -> Figure:
        settings, subsets = self.layout
        subset = find_subset(self.mics or settings.array.channels, subsets, settings)
        feature = self.feature if self.feature and self.feature.lower().startswith("bf") else "bf3"
        looks_deg = [plane.azimuth_deg or 0.0 for plane in planes_of(feature, subset, settings)]
        return rig.beam_patterns(settings, subset, looks_deg)
