"""What the forms with a body share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.array_model import ArrayModel, Responses
from asdl.features.arrays import Doubles, Ints
from asdl.features.geometry import even_directions

_ALL_ROUND = 200  # directions that stand for a diffuse field
_FREQUENCIES_AT_ONCE = 64


@dataclass(frozen=True)
class Body(ArrayModel, ABC):
    """The free field at `positions`, times what the body does to each plane wave."""

    is_free_field = False

    @abstractmethod
    def _scattering(self, directions: Doubles, frequencies_hz: Doubles) -> Responses: ...

    @abstractmethod
    def _detours_s(self, directions: Doubles) -> Doubles:
        """(..., mic): how much later sound arrives than it would with no body."""

    def responses(self, directions: Doubles, frequencies_hz: Doubles) -> Responses:
        free = super().responses(directions, frequencies_hz)
        return free * self._scattering(directions, frequencies_hz)

    def arrivals_s(self, directions: Doubles, distances_m: ArrayLike | None = None) -> Doubles:
        return super().arrivals_s(directions, distances_m) + self._detours_s(directions)

    @property
    def crossings_s(self) -> Doubles:
        arrivals_s = self.arrivals_s(even_directions(_ALL_ROUND))
        longest_s = np.abs(arrivals_s[:, :, None] - arrivals_s[:, None]).max(axis=0)
        return np.asarray(np.maximum(longest_s, super().crossings_s))

    def max_delay_s(self, sector_deg: float) -> float:
        return float(self.crossings_s.max())

    def distinct_responses(
        self, directions: Doubles, frequencies_hz: Doubles
    ) -> tuple[Responses, Ints]:
        return self.responses(directions, frequencies_hz), 2 * np.arange(len(directions))

    def conjugate_mics(self) -> Ints:
        return np.arange(len(self.positions))

    def diffuse_covariance(self, frequencies_hz: Doubles) -> Doubles:
        """Only the real part is kept. The rest is 0 for a sphere, and small for a head."""
        directions, parts = even_directions(_ALL_ROUND), []
        for first in range(0, len(frequencies_hz), _FREQUENCIES_AT_ONCE):
            heard = self.responses(directions, frequencies_hz[first : first + _FREQUENCIES_AT_ONCE])
            parts.append((heard @ heard.conj().mT).real / _ALL_ROUND)
        return np.concatenate(parts)

    def diffuse_coherence(self, frequencies_hz: Doubles) -> Doubles:
        covariance = self.diffuse_covariance(frequencies_hz)
        sizes = np.sqrt(covariance.diagonal(axis1=1, axis2=2)) + 1e-30
        return np.asarray(covariance / sizes[:, :, None] / sizes[:, None])
