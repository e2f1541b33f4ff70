"""An array whose impulse responses were measured from many directions."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from asdl.features import geometry
from asdl.features.array_model import Responses
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.bodies.body import Body

_NEIGHBOURS = 4
_LEAST_SPAN_DEG = 20  # of the measured elevations, for one to be told
_FLAT = 0.05  # along an axis that the directions span less than this, no position is fitted


@dataclass(frozen=True, eq=False)
class Measurements:
    """Two are equal if their values are."""

    directions: Floats = field(repr=False)  # (direction, xyz): unit vectors
    impulses: Floats = field(repr=False)  # (direction, mic, sample)
    sample_rate: float

    @cached_property
    def digest(self) -> str:
        sizes = repr((self.impulses.shape, float(self.sample_rate))).encode()
        content = sizes + self.directions.tobytes() + self.impulses.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Measurements) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Measurements({self.digest})"

    @cached_property
    def arrivals_s(self) -> Doubles:
        """(direction, mic): the centre of each response's peak."""
        peaks = np.abs(self.impulses).max(axis=2, keepdims=True) + 1e-30
        weights = np.square(np.square(self.impulses / peaks), dtype=float)
        times_s = np.arange(weights.shape[2]) / self.sample_rate
        return np.asarray(weights @ times_s / weights.sum(axis=2).clip(1))

    def positions(self, speed_of_sound: float) -> Doubles:
        """Of the open array whose delays are most like these. Stated places are often wrong."""
        leads_m = (self.arrivals_s.mean(axis=1, keepdims=True) - self.arrivals_s) * speed_of_sound
        spread = self.directions - self.directions.mean(axis=0, dtype=float)
        return np.asarray(np.linalg.lstsq(spread, leads_m, rcond=_FLAT)[0].T)


@dataclass(frozen=True)
class Measured(Body):
    """Between measured directions it blends what is left once the fitted delays are taken out."""

    measurements: Measurements
    mics: Ints  # which of the measured ones
    shifts_s: Doubles  # (direction, mic): the fitted delays, and the rig's own

    @classmethod
    def of(cls, measurements: Measurements, positions: Doubles, speed_of_sound: float) -> Self:
        common_s = measurements.arrivals_s.mean(axis=1, keepdims=True)
        shifts_s = common_s - measurements.directions @ positions.T / speed_of_sound
        return cls(positions, speed_of_sound, measurements, np.arange(len(positions)), shifts_s)

    def only(self, mics: Sequence[int]) -> Self:
        kept = list(mics)
        return replace(super().only(kept), mics=self.mics[kept], shifts_s=self.shifts_s[:, kept])

    @property
    def elevations_deg(self) -> tuple[float, float] | None:
        _, elevations_deg = geometry.angles_deg(self.measurements.directions)
        low_deg, high_deg = elevations_deg.min(), elevations_deg.max()
        if high_deg - low_deg < _LEAST_SPAN_DEG:
            return None
        return float(low_deg), float(high_deg)

    def _neighbours(self, directions: Doubles) -> tuple[Ints, Doubles]:
        """The nearest measured directions (..., neighbour), and their shares."""
        squares = (2 - 2 * directions @ self.measurements.directions.T).clip(0)
        nearest = np.argsort(squares, axis=-1)[..., :_NEIGHBOURS]
        shares = 1 / (np.take_along_axis(squares, nearest, -1) + 1e-6)
        return nearest, shares / shares.sum(axis=-1, keepdims=True)

    def _scattering(self, directions: Doubles, frequencies_hz: Doubles) -> Responses:
        nearest, shares = self._neighbours(directions)
        used, places = np.unique(nearest, return_inverse=True)
        impulses = self.measurements.impulses[used][:, self.mics]
        rate, radians = self.measurements.sample_rate, 2 * np.pi * frequencies_hz
        waves = np.exp(-1j * np.outer(np.arange(impulses.shape[2]) / rate, radians))
        waves = (waves * (frequencies_hz <= rate / 2)).astype(np.complex64).view(np.float32)
        spectra = np.tensordot(impulses, waves, 1).view(np.complex64)
        aligned = spectra * np.exp(1j * self.shifts_s[used, :, None] * radians)
        return np.asarray(np.einsum("dn,dnmf->fmd", shares, aligned[places.reshape(nearest.shape)]))

    def _detours_s(self, directions: Doubles) -> Doubles:
        nearest, shares = self._neighbours(directions)
        detours_s = self.measurements.arrivals_s[:, self.mics] - self.shifts_s
        return np.asarray((shares[..., None] * detours_s[nearest]).sum(axis=-2))
