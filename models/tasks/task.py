"""The questions that loading, training and inference ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.features.planes import Plane
from asdl.features.settings import Settings
from asdl.features.symmetry import Symmetry
from asdl.models.tasks.scores import Scores
from asdl.pipeline.corpus.labelling import Labelling
from asdl.pipeline.store.reader import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tolerance = str | float | None  # as the user gave it, if at all


@dataclass(frozen=True)
class Predicted:
    """A network's outputs for one recording, beside the labels as the store holds them."""

    group: str
    outputs: Floats
    labels: Floats


@dataclass(frozen=True)
class Task(ABC):
    settings: Settings
    labelling: Labelling

    name: ClassVar[str]
    clip_seconds: ClassVar[float]
    best_features: ClassVar[tuple[str, ...]]
    usual_model: ClassVar[str]
    usual_model_on_cuda: ClassVar[str]
    picture: ClassVar[str]  # the one of `asdl show` that draws labels and predictions
    # Given paths of predictions and of labels, scores what `predict` or another program wrote.
    score_files: ClassVar[Callable[..., Scores]]

    @classmethod
    def require(cls, labelling: Labelling, source: Path, purpose: str) -> None:
        """Refuse a store or run of another task, for something that only this task has."""
        if labelling.task != cls.name:
            raise AsdlError(
                f"{purpose} is for the task {cls.name}, and {source} is for {labelling.task}. "
                "Give one of that task."
            )

    @classmethod
    def of_store(cls, store: Store, purpose: str) -> Self:
        cls.require(store.labelling, store.root, purpose)
        return cls(store.settings, store.labelling)

    @property
    def clip_length(self) -> int:
        """In label frames."""
        return max(2, round(self.clip_seconds * self.settings.fps))

    def symmetries(self, planes: Sequence[Plane]) -> list[Symmetry]:
        """The rotations and reflections that training may apply to a clip."""
        return []

    def transformed(self, targets: Floats, symmetry: Symmetry) -> Floats:
        """A clip's targets under one of `symmetries`."""
        raise NotImplementedError

    def smoothed(self, outputs: Floats) -> Floats:
        """A clip's outputs, from a network that saw too little of it at once to be steady."""
        return outputs

    @abstractmethod
    def targets(self, labels: Floats) -> Doubles:
        """(frame, row, field). A network's output has the same form."""

    @abstractmethod
    def tolerance_deg(self, tolerance: Tolerance) -> float: ...

    @abstractmethod
    def score(self, recordings: Sequence[Predicted], tolerance: Tolerance = None) -> Scores: ...

    @abstractmethod
    def plot(self, recordings: Sequence[Predicted], title: str, tolerance: Tolerance) -> "Figure":
        """Predictions against labels."""
