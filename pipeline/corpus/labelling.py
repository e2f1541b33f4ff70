"""What a corpus's labels mean: their task, and the cameras or classes that they refer to."""

from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from asdl.features import geometry
from asdl.features.arrays import Floats
from asdl.pipeline.io.yamlfile import Number, OneOrMore, Section

MAX_VIEWS, MAX_OVERLAP = 256, 16
_AIMING_MARGIN_DEG = 8  # cameras may point this far off the array's axis


class Views(Section):
    count: int = Field(default=1, ge=1, le=MAX_VIEWS)
    width: Annotated[Number, Field(gt=0)] | None = None
    offsets: Annotated[list[Number], OneOrMore] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.offsets is not None and len(self.offsets) != self.count:
            raise ValueError(
                f"there are {len(self.offsets)} offsets for a count of {self.count}. Give one a "
                "view, with decimal points and not commas."
            )
        return self

    @property
    def axes_deg(self) -> list[float]:
        return self.offsets or [0.0] * self.count


class Events(Section):
    """What the task seld looks for."""

    classes: int = Field(default=13, ge=1, le=1000)
    overlap: int = Field(default=3, ge=1, le=MAX_OVERLAP)


@dataclass(frozen=True)
class Labels:
    """One recording's labels, as its task lays them out."""

    values: Floats
    names: tuple[str, ...] = ()  # of its talkers: the field `talker` has indices into them


@dataclass(frozen=True)
class Labelling:
    """`field_of_view_deg` is the angle that one view covers."""

    task: str
    field_of_view_deg: float
    views: Views = field(default_factory=Views)
    events: Events = field(default_factory=Events)

    @property
    def surround(self) -> bool:
        """Whether positions wrap round."""
        return self.field_of_view_deg == 360

    @property
    def sector_deg(self) -> float:
        """The angle, centred on x, in which to search for a source: all that any view covers."""
        aside_deg = float(np.abs(geometry.wrapped_deg(self.views.axes_deg)).max())
        return min(self.field_of_view_deg + 2 * max(aside_deg, _AIMING_MARGIN_DEG), 360)
