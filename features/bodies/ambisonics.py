"""First-order ambisonics: channels at one point, which tell direction by their gains alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from asdl.features.array_model import Responses
from asdl.features.arrays import Doubles, Phasors
from asdl.features.bodies.body import Body
from asdl.features.errors import AsdlError

_YZX = [1, 2, 0]
_DIFFUSE_POWERS = np.array([1, 1 / 3, 1 / 3, 1 / 3])
_OCTAHEDRON = np.concatenate([np.eye(3), -np.eye(3)])
_VIRTUAL_RADIUS_M = 0.045  # it only sets how finely directions are searched


@dataclass(frozen=True)
class Ambisonics(Body):
    patterns: Doubles | Phasors  # (channel, [W, Y, Z, X]), with SN3D gains

    @classmethod
    def ambix(cls, speed_of_sound: float) -> Self:
        return cls(np.zeros((4, 3)), speed_of_sound, np.eye(4))

    def only(self, mics: Sequence[int]) -> Self:
        return replace(super().only(mics), patterns=self.patterns[list(mics)])

    def phase_form(self) -> tuple[Self, Phasors]:
        """Six virtual microphones W + i√3 (u·V), whose phases lead towards the source.

        The √3 gives both parts one power in a diffuse field.
        """
        if len(self.patterns) < 4:
            raise AsdlError("Finding talkers in ambisonics takes all four channels. Give them all.")
        patterns = np.column_stack([np.ones(6), 1j * np.sqrt(3) * _OCTAHEDRON[:, _YZX]])
        virtual = replace(self, positions=_VIRTUAL_RADIUS_M * _OCTAHEDRON, patterns=patterns)
        return virtual, np.asarray(patterns @ np.linalg.inv(self.patterns), np.complex64)

    def responses(self, directions: Doubles, frequencies_hz: Doubles) -> Responses:
        return self._scattering(directions, frequencies_hz)

    def _scattering(self, directions: Doubles, frequencies_hz: Doubles) -> Responses:
        gains = self.patterns @ np.vstack([np.ones(len(directions)), directions.T[_YZX]])
        return np.tile(gains.astype(complex), (len(frequencies_hz), 1, 1))

    def _detours_s(self, directions: Doubles) -> Doubles:
        return np.zeros(len(self.patterns))

    def diffuse_covariance(self, frequencies_hz: Doubles) -> Doubles:
        covariance = (self.patterns * _DIFFUSE_POWERS @ self.patterns.conj().T).real
        return np.tile(covariance, (len(frequencies_hz), 1, 1))
