"""Microphones in the surface of a rigid sphere. A generic head is one, with an ear at each side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from numpy.polynomial.legendre import legvander

from asdl.features.array_model import Responses
from asdl.features.arrays import Doubles
from asdl.features.bodies.body import Body
from asdl.features.errors import AsdlError

HEAD_RADIUS_M = 0.0875  # the usual figure for an adult
_OFF_SURFACE = 0.1  # of the radius
_LARGEST_RADIUS_M = 0.25


@dataclass(frozen=True)
class Sphere(Body):
    normals: Doubles  # (mic, xyz): unit vectors from the centre
    radius_m: float

    @classmethod
    def through(cls, positions: Doubles, speed_of_sound: float) -> Self:
        """Its centre is the origin if that will do, and else that of the least sphere that fits."""
        middle = positions.mean(axis=0)
        squares_m2 = np.square(positions - middle).sum(axis=1)
        shift = np.linalg.lstsq(2 * (positions - middle), squares_m2, rcond=0.05)[0]
        for centre in (np.zeros(3), middle + shift):
            radii_m = np.linalg.norm(positions - centre, axis=1)
            radius_m = float(radii_m.mean())
            is_round = np.abs(radii_m - radius_m).max() < _OFF_SURFACE * radius_m
            if is_round and radius_m <= _LARGEST_RADIUS_M:
                normals = (positions - centre) / radii_m[:, None]
                return cls(positions, speed_of_sound, normals, radius_m)
        raise AsdlError(
            f"The body is a sphere, and the microphones are {radii_m.min():.3f} to "
            f"{radii_m.max():.3f} m from its centre. Give coordinates on the surface of one whose "
            f"radius is at most {_LARGEST_RADIUS_M:g} m, or leave out the body."
        )

    def only(self, mics: Sequence[int]) -> Self:
        return replace(super().only(mics), normals=self.normals[list(mics)])

    def _modes(self, frequencies_hz: Doubles) -> Responses:
        """(frequency, order): the weights of the Legendre polynomials in the surface's pressure."""
        ka = (2 * np.pi * frequencies_hz[:, None] * self.radius_m / self.speed_of_sound).clip(1e-4)
        orders = np.arange(ka.max() + 4 * ka.max() ** (1 / 3) + 3).astype(int)
        heard = np.minimum(orders, ka + 4 * ka ** (1 / 3) + 3).astype(int)  # higher ones overflow
        bessel, neumann = scipy.special.spherical_jn, scipy.special.spherical_yn
        slopes = bessel(heard, ka, True) - 1j * neumann(heard, ka, True)
        modes = (2 * orders + 1) * 1j ** (orders - 1) / ka**2 / slopes
        return np.where(heard == orders, modes, 0)

    def _scattering(self, directions: Doubles, frequencies_hz: Doubles) -> Responses:
        cosines, modes = self.normals @ directions.T, self._modes(frequencies_hz)
        pressure = np.tensordot(modes, legvander(cosines, modes.shape[1] - 1), (1, 2))
        return np.asarray(pressure * self._responses(-self.radius_m * cosines.T, frequencies_hz))

    def _detours_s(self, directions: Doubles) -> Doubles:
        """Woodworth's: sound creeps along the surface to a microphone in the shade."""
        shade = (-directions @ self.normals.T).clip(0, 1)
        return np.asarray((np.arcsin(shade) - shade) * self.radius_m / self.speed_of_sound)

    def diffuse_covariance(self, frequencies_hz: Doubles) -> Doubles:
        modes = self._modes(frequencies_hz)
        powers = np.abs(modes) ** 2 / (2 * np.arange(modes.shape[1]) + 1)
        legendre = legvander(self.normals @ self.normals.T, modes.shape[1] - 1)
        return np.tensordot(powers, legendre, (1, 2))
