"""A plane is one time × bin array. A feature set for a microphone subset is a list of planes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Self

import numpy as np

from asdl.features.arrays import Floats, Ints
from asdl.features.settings import Settings
from asdl.features.stft import Spectra

Subset = tuple[int, ...]  # channels, from 0; the first is the reference
OUT = "f4[:, :, :]"  # (plane, frame, bin); each plane is contiguous


@dataclass(frozen=True, order=True)
class Plane:
    kind: str
    mics: Subset
    azimuth_deg: float | None = None

    @property
    def name(self) -> str:
        """For example `gcc:1,4` or `beam:3,6,9@-15`. Channels count from 1."""
        look = "" if self.azimuth_deg is None else f"@{self.azimuth_deg:g}"
        return f"{self.kind}:{','.join(str(mic + 1) for mic in self.mics)}{look}"

    @classmethod
    def from_name(cls, name: str) -> Self:
        kind, _, rest = name.partition(":")
        mics, _, look = rest.partition("@")
        return cls(kind, tuple(int(m) - 1 for m in mics.split(",")), float(look) if look else None)


class Scaling(Enum):
    """How training normalises a plane."""

    PER_BIN = "per bin"
    WHOLE = "whole plane"  # keeps the proportions between bins, which carry the direction
    VECTOR = "vector"  # one gain for all such planes and no shift, so that it points the same way


Fill = Callable[[Spectra, Floats], None]


@dataclass(frozen=True)
class Kind:
    """`prepare` returns a function that writes those planes, for one thread's use.

    That function's spectra have `context` more frames on each side, rounded up to whole tiles.
    """

    prepare: Callable[[Sequence[Plane], Settings], Fill]
    scaling: Scaling
    decibels: bool = False  # if so, a gain on the audio adds a constant to the plane
    context: int = 0  # the frames before a frame, and after it, that its values depend on
    linear: bool = False  # whether it reads only the linear bins


@dataclass(frozen=True)
class Feature:
    planes: Callable[[Subset], list[Plane]]
    min_mics: int = 2
    # Given the feature's name, refuses an array that it cannot be computed for.
    require: Callable[[Settings, str], None] = lambda settings, name: None
    # Whether a subset's first few microphones have just those of its planes that use no others.
    nested: bool = False


def mic_table(planes: Sequence[Plane]) -> Ints:
    """(plane, microphone) channel numbers, for a kernel."""
    return np.array([plane.mics for plane in planes], np.int64)
