"""Locating one talker, or several sounds with classes.

The loader, the training loop and inference are the same for both, and ask this what differs.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from matplotlib.figure import Figure

from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.features.planes import Plane
from asdl.features.settings import SELD, Settings
from asdl.features.symmetry import Symmetry, symmetries
from asdl.models import predictions, scoring
from asdl.models.pictures import recording, run
from asdl.models.seld import predictions as seld_predictions
from asdl.models.seld import scoring as seld_scoring
from asdl.pipeline.labels import events, talker
from asdl.pipeline.manifest import Events, Views
from asdl.pipeline.store.reader import Store

Outputs = Mapping[str, Iterable[Floats]]  # each recording's, a stretch at a time


@dataclass(frozen=True)
class Task(ABC):
    settings: Settings
    views: Views
    events: Events

    clip_seconds: ClassVar[float]
    best_features: ClassVar[tuple[str, ...]]
    predictions: ClassVar[Path]  # where they go by default

    @property
    def clip_length(self) -> int:
        """In label frames."""
        return max(2, round(self.clip_seconds * self.settings.fps))

    def turns(self, planes: Sequence[Plane]) -> list[Symmetry]:
        """Those that training may apply. If there are any, targets begin with x, y and z."""
        return []

    @abstractmethod
    def targets(self, labels: Floats) -> Doubles:
        """(frame, row, field). A network's output has the same form."""

    @abstractmethod
    def outcome(self, group: str, predicted: Floats, labels: Floats) -> Any:
        """One recording, ready to be scored."""

    @abstractmethod
    def tolerance_deg(self, text: str | None) -> float:
        """From what the user gave, if anything."""

    @abstractmethod
    def score(self, outcomes: Sequence[Any], tolerance: str | None = None) -> dict[str, Any]: ...

    @abstractmethod
    def picture(self, outcomes: Sequence[Any], title: str, tolerance: str | None) -> Figure: ...

    @abstractmethod
    def write(self, path: Path, outputs: Outputs, *, overwrite: bool) -> None: ...


class Speaker(Task):
    clip_seconds = 2
    best_features = ("gcc-ref", "salsa-lite", "salsa-ipd", "gcc", "bf15", "bf7", "bf3", "magphase")
    predictions = Path("predictions.csv")

    @property
    def _image(self) -> scoring.Image:
        return scoring.Image(self.settings.field_of_view_deg, self.views.width)

    def targets(self, labels: Floats) -> Doubles:
        """(frame, view, [position, active])"""
        return talker.targets(labels, self.views, self.settings.field_of_view_deg)

    def outcome(self, group: str, predicted: Floats, labels: Floats) -> scoring.Outcome:
        return scoring.Outcome.of(group, predicted, self.targets(labels), self._image)

    def tolerance_deg(self, text: str | None) -> float:
        return self._image.tolerance_deg(text)

    def score(self, outcomes: Sequence[Any], tolerance: str | None = None) -> dict[str, Any]:
        return scoring.score(outcomes, self.tolerance_deg(tolerance), self._image)

    def picture(self, outcomes: Sequence[Any], title: str, tolerance: str | None) -> Figure:
        return run.positions(outcomes, self.tolerance_deg(tolerance), title)

    def write(self, path: Path, outputs: Outputs, *, overwrite: bool) -> None:
        predictions.write_predictions(path, outputs, self.settings, self.views, overwrite=overwrite)


class Seld(Task):
    clip_seconds = 5
    best_features = ("foa-iv", "mic-gcc", "mic-salsa")
    predictions = Path("predictions")

    def turns(self, planes: Sequence[Plane]) -> list[Symmetry]:
        return symmetries(self.settings, planes)

    def targets(self, labels: Floats) -> Doubles:
        """(frame, track, [x, y, z, class]), up to the overlap limit."""
        return labels[:, : self.events.overlap, : events.ROW].astype(float)

    def outcome(self, group: str, predicted: Floats, labels: Floats) -> seld_scoring.Outcome:
        classes = self.events.classes
        return seld_scoring.Outcome(
            events.unstacked(labels, classes), events.unstacked(predicted, classes)
        )

    def tolerance_deg(self, text: str | None) -> float:
        if text:
            raise AsdlError(f"--tolerance is {text}, but seld is scored at 20°. Leave it out.")
        return seld_scoring.LIMIT_DEG

    def score(self, outcomes: Sequence[Any], tolerance: str | None = None) -> dict[str, Any]:
        self.tolerance_deg(tolerance)
        return seld_scoring.score(outcomes, self.events.classes)

    def picture(self, outcomes: Sequence[Any], title: str, tolerance: str | None) -> Figure:
        return recording.tracks(outcomes[0].reference, outcomes[0].predicted, (0, 30), title)

    def write(self, path: Path, outputs: Outputs, *, overwrite: bool) -> None:
        seld_predictions.write_predictions(path, outputs, self.events.classes, overwrite=overwrite)


def task_of(settings: Settings, views: Views, kinds: Events) -> Task:
    return (Seld if settings.task == SELD else Speaker)(settings, views, kinds)


def task_in(store: Store) -> Task:
    return task_of(store.settings, store.catalog.views, store.catalog.events)
