"""The model of an array: how it hears a direction, and a diffuse field. All that steers asks it.

This form is the free field: omnidirectional microphones with nothing between them. `bodies` has
the others. Directions are unit vectors (..., xyz) that point at the source.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints, Phasors

_DECIMALS = 12  # of metres: lengths that agree to so many are equal
_FREQUENCIES_AT_ONCE = 64

Responses = NDArray[np.complex128]  # (frequency, mic, direction)


@dataclass(frozen=True)
class ArrayModel:
    """Get one from `MicArray.model`. Times and phases are relative to the origin's."""

    positions: Doubles  # (mic, xyz) in metres
    speed_of_sound: float
    overhead: bool = field(default=False, kw_only=True)  # whether it hangs above the talkers
    is_free_field: ClassVar[bool] = True  # if so, its responses are only `arrivals_s`

    def only(self, mics: Sequence[int]) -> Self:
        """Some of its microphones, in that order, on the same body."""
        return replace(self, positions=self.positions[list(mics)])

    def phase_form(self) -> tuple[Self, Phasors | None]:
        """An array whose phases tell direction; and any mixing (its mic, ours) that gives it."""
        return self, None

    @property
    def elevations_deg(self) -> tuple[float, float] | None:
        """The lowest and highest at which its responses are known; None if only at one."""
        return -90, 90

    @property
    def sources_deg(self) -> tuple[float, float]:
        """The lowest and highest elevation at which to simulate a source."""
        low_deg, high_deg = self.elevations_deg or (0, 0)
        return low_deg, max(low_deg, min(high_deg, 0)) if self.overhead else high_deg

    def about(self, origin: Doubles) -> Self:
        """The same array, with its directions, distances and times taken from another point."""
        return replace(self, positions=self.positions - origin)

    def centred(self) -> Self:
        return self.about(self.positions.mean(axis=0))

    def arrivals_s(self, directions: Doubles, distances_m: ArrayLike | None = None) -> Doubles:
        """When sound reaches each microphone, (..., mic). With no distances it is a plane wave."""
        leads_m = directions @ self.positions.T
        if distances_m is None:
            return -leads_m / self.speed_of_sound
        away_m = np.asarray(distances_m)[..., None]
        squares = away_m * (away_m - 2 * leads_m) + np.square(self.positions).sum(axis=1)
        return np.asarray((np.sqrt(np.abs(squares)) - away_m) / self.speed_of_sound)

    @property
    def crossings_s(self) -> Doubles:
        """(mic, mic): the largest delay that any source gives between each two."""
        return geometry.distances_m(self.positions) / self.speed_of_sound

    def max_delay_s(self, sector_deg: float) -> float:
        """The largest delay between two microphones, for any azimuth in a sector centred on x."""
        x, y, _ = np.moveaxis(self.positions[:, None] - self.positions, -1, 0)
        out_of_view = np.maximum(np.abs(np.arctan2(y, x)) - np.radians(sector_deg / 2), 0)
        return float((np.hypot(x, y) * np.cos(out_of_view)).max()) / self.speed_of_sound

    def responses(self, directions: Doubles, frequencies_hz: Doubles) -> Responses:
        """The steering vectors of plane waves from some directions, (direction, xyz)."""
        return self._responses(directions @ self.positions.T, frequencies_hz)

    def _responses(self, leads_m: Doubles, frequencies_hz: Doubles) -> Responses:
        phases = 2j * np.pi * frequencies_hz[:, None, None] * leads_m.T / self.speed_of_sound
        return np.asarray(np.exp(phases))

    def distinct_responses(
        self, directions: Doubles, frequencies_hz: Doubles
    ) -> tuple[Responses, Ints]:
        """`responses`, less those that repeat another or are its conjugate; and an index into them.

        A direction's index is 2n if it has response n, and 2n + 1 if it has the conjugate.
        """
        distinct: dict[tuple[float, ...], int] = {}
        index = []
        for direction in directions:
            leads_m = (self.positions @ direction).round(_DECIMALS)
            own, opposite = tuple(leads_m.tolist()), tuple((-leads_m).tolist())
            number = distinct.setdefault(max(own, opposite), len(distinct))
            index.append(2 * number + (own < opposite))
        return self._responses(np.array(list(distinct)), frequencies_hz), np.array(index, np.int64)

    def conjugate_mics(self) -> Ints:
        """For each microphone, the one whose responses to level directions are their conjugates.

        It is the one whose place it takes in half a turn. Unless all have one, each gets itself.
        """
        apart_m = np.abs((self.positions * [-1, -1, 1])[:, None] - self.positions).max(axis=2)
        if apart_m.min(axis=1).max() < 10.0**-_DECIMALS:
            return np.asarray(apart_m.argmin(axis=1))
        return np.arange(len(apart_m))

    def diffuse_coherence(self, frequencies_hz: Doubles) -> Doubles:
        """(frequency, mic, mic), of sound from all sides at once: sin(kr) / kr."""
        apart_m = geometry.distances_m(self.positions)
        return np.sinc(2 * frequencies_hz[:, None, None] * apart_m / self.speed_of_sound)

    def diffuse_covariance(self, frequencies_hz: Doubles) -> Doubles:
        """The same, with each microphone's power on the scale of `responses`."""
        return self.diffuse_coherence(frequencies_hz)

    def diffuse_mixing(self, frequencies_hz: Doubles) -> Floats:
        """Square roots of `diffuse_covariance`, which give independent signals that covariance."""
        mics = len(self.positions)
        roots = np.empty((len(frequencies_hz), mics, mics), np.float32)
        for first in range(0, len(roots), _FREQUENCIES_AT_ONCE):
            some = slice(first, first + _FREQUENCIES_AT_ONCE)
            values, axes = np.linalg.eigh(self.diffuse_covariance(frequencies_hz[some]))
            roots[some] = axes * np.sqrt(np.maximum(values, 0))[:, None] @ axes.transpose(0, 2, 1)
        return roots
