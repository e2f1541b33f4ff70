"""What to predict with, a run or an estimator as it is, and its setup for bare audio."""

import os
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Self

from asdl.features import plugins
from asdl.features.errors import AsdlError
from asdl.features.mic_array import MicArray
from asdl.features.settings import Settings
from asdl.models.locating.estimator import Estimator
from asdl.models.locating.registry import ESTIMATORS
from asdl.models.locating.setup import Setup
from asdl.models.locating.tracks import MOST_AT_ONCE
from asdl.pipeline.corpus import coordinates
from asdl.pipeline.corpus.coordinates import Geometry

if TYPE_CHECKING:  # runs bring the store with them, and most need torch
    from asdl.models.runs.checkpoint import Checkpoint
    from asdl.models.runs.run import Run

FPS = 25  # of audio that has no manifest or run to say otherwise
_ALL_PAIRS_UP_TO = 16


@dataclass(frozen=True)
class Predictor:
    model: str
    estimator: Estimator
    trained: "Checkpoint | None" = None
    run: "Run | None" = None

    @classmethod
    def named(
        cls, run: str | os.PathLike[str] | None, model: str | None, device: str | None = None
    ) -> Self:
        if run is not None:
            from asdl.models.runs.run import Run

            opened = Run.open(Path(run))
            return cls.from_checkpoint(opened.trained(model), device, opened)
        name = plugins.spelling(model or "steered")
        if name not in ESTIMATORS:
            raise AsdlError(
                f"The model {model} is not ready-made. Give {' or '.join(ESTIMATORS)}; or train "
                "it, and give --run."
            )
        return cls(name, ESTIMATORS[name]())

    @classmethod
    def from_checkpoint(
        cls, checkpoint: "Checkpoint", device: str | None, run: "Run | None" = None
    ) -> Self:
        name = checkpoint.model_name
        if name in ESTIMATORS:
            return cls(name, ESTIMATORS[name](checkpoint.weights), checkpoint, run)
        from asdl.models.inference.trained import TrainedNetwork

        return cls(name, TrainedNetwork(checkpoint, device), checkpoint, run)

    @property
    def task(self) -> str:
        return self.trained.labelling.task if self.trained else "speaker"

    def check_talkers(self, talkers: int | None, purpose: str) -> None:
        """Refuse a model that does not find talkers, or not so many at once."""
        if self.run and self.task != "speaker":
            raise AsdlError(
                f"{purpose} is for the task speaker, and {self.run.folder} is for {self.task}. "
                "Give one of that task."
            )
        if talkers is None:
            return
        if not isinstance(talkers, Integral) or not 1 <= talkers <= MOST_AT_ONCE:
            raise AsdlError(f"talkers is {talkers}. Give a whole number from 1 to {MOST_AT_ONCE}.")
        if talkers > 1 and not self.estimator.finds_several:
            raise AsdlError(
                f"talkers is {talkers}, and the model {self.model} finds one at a time. "
                "Give 1, or use the model steered."
            )

    def array(
        self,
        table: str | os.PathLike[str] | None,
        units: str | None,
        line: str | None,
        circle: str | None,
        first_deg: float,
        name: str | os.PathLike[str] | None,
        body: str | None,
        overhead: bool,
    ) -> Geometry | None:
        """The array that the options describe. None stands for the run's own."""
        if (units and not table) or (first_deg and not circle):
            raise AsdlError("--units is for --geometry, and --first-azimuth for --circle.")
        if self.trained and not (table or line or circle or name or body or overhead):
            return None
        return coordinates.described(
            table, units, line, circle, first_deg, name, body, overhead, small_is_metres=True
        )

    def whole_array(self, settings: Settings) -> Setup:
        """For a model that suits any array."""
        settings.array.require_model(f"The model {self.model}")
        count = settings.array.channels
        if self.trained:
            feature = self.trained.feature
        else:
            feature = self.estimator.features_for(settings.array)[
                0 if count <= _ALL_PAIRS_UP_TO else -1
            ]
        return Setup(settings, tuple(range(count)), str(count), feature)

    def for_audio(
        self, array: MicArray | None, sample_rate: int | None, source: Path, fps: float = FPS
    ) -> Setup:
        """What is None is the run's."""
        if not self.trained:
            assert array and sample_rate
            settings = Settings.derive(array, sample_rate=sample_rate, fps=fps, sector_deg=360)
            return self.estimator.suited(self.whole_array(settings))
        own, learnt = self.trained.setup, self.trained.settings
        sample_rate = sample_rate or learnt.transform.sample_rate
        if array and array.ambisonic and learnt.array.ambisonic:  # in either order of channels
            learnt = replace(
                learnt, array=replace(learnt.array, fuma=array.fuma, overhead=array.overhead)
            )
            own, array = replace(own, settings=learnt), None
        if not array and sample_rate == learnt.transform.sample_rate:
            return own
        if not self.estimator.any_array:
            raise AsdlError(
                f"A run of {self.model} suits only the array that it learnt. Leave out the "
                "geometry; or leave out the run, for the shipped model."
                if array
                else f"{source} is at {sample_rate} Hz, and the run learnt at "
                f"{learnt.transform.sample_rate} Hz. Record at that rate, or train at this one."
            )
        settings = Settings.derive(
            array or learnt.array, sample_rate=sample_rate, fps=learnt.fps, sector_deg=360
        )
        if array:
            return self.estimator.suited(self.whole_array(settings))
        return replace(own, settings=settings)
