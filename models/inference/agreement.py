"""Whether audio could have come from an array of the stated geometry.

Each pair's delay is measured with no geometry at all, on the onsets of half a second of sound.
The geometry is wrong if, again and again, no direction gives such delays.
"""

from fractions import Fraction

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.grid import Grid
from asdl.features.mic_array import MicArray
from asdl.features.planes import Subset
from asdl.models.networks.steered.spectra import AudioSpectra
from asdl.models.networks.steered.timing import FRAMES_A_STEP

_FPS, _FRAMES = Fraction(25), 48
_ONSET = 4.0  # times the mean power of the four frames before
_FEWEST_ONSETS, _COHERENT = 60, 0.35
_LAGS_S = np.arange(-5e-3, 5e-3, 15e-6)  # bins 94 Hz apart tell no longer ones from these
# Echoes shrink the delays that are measured, and a solid housing stretches them.
_SCALES = (0.65, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5)
_ELEVATIONS_DEG = (0, 15, -15, 30, -30, 45, -50, 60, 70)
# How far off a delay may be: a share of the longer measured ones, kept between these shares of the
# longest that the array allows.
_SLACK, _SLACK_LIMITS, _LEAST_SLACK_S = 0.3, np.array([0.04, 0.16]), 30e-6
_SHARE_OF_PAIRS = 0.7  # that must fit
_MARGIN, _MOST_STRETCHES = 4, 240


class Agreement:
    """Give it audio until `is_settled`."""

    def __init__(self, array: MicArray, subset: Subset, sample_rate: int) -> None:
        positions, speed = array.positions[list(subset)], array.speed_of_sound
        grid = Grid.of(positions, speed)
        self._first, self._second = grid.pairs.T
        self._spectra = AudioSpectra(array, subset, sample_rate, _FPS)
        angles = (2 * np.pi * self._spectra.frequencies_hz[:, None] * _LAGS_S).astype(np.float32)
        self._to_lags = np.concatenate([np.cos(angles), -np.sin(angles)])
        azimuths_deg = np.arange(0, 360, 2 * grid.step_deg)[:, None]
        ways = geometry.direction(azimuths_deg, _ELEVATIONS_DEG).reshape(-1, 3)
        far_s = -ways @ positions.T / speed
        arrivals_s = np.concatenate([far_s, *grid.delays_s[:, ::2]]).astype(np.float32)
        self._delays_s = arrivals_s[:, self._first] - arrivals_s[:, self._second]
        self._slack_limits_s = np.maximum(_SLACK_LIMITS * grid.spacings_s.max(), _LEAST_SLACK_S)
        self._stretches, self._fits, self._misfits = 0, 0, 0
        if grid.spacings_s.max() > _LAGS_S[-1]:  # too wide to judge
            self._stretches = _MOST_STRETCHES

    @property
    def is_settled(self) -> bool:
        return abs(self._fits - self._misfits) >= _MARGIN or self._stretches >= _MOST_STRETCHES

    @property
    def seconds(self) -> float:
        """Of audio that it has judged."""
        return self._stretches * _FRAMES / (FRAMES_A_STEP * float(_FPS))

    @property
    def disagrees(self) -> bool:
        return self._misfits >= 2 and self._misfits > 1.5 * self._fits

    def push(self, block: Floats) -> None:
        self._spectra.add(block)
        while self._spectra.ready >= _FRAMES and not self.is_settled:
            self._stretches += 1
            delays_s = self._measured_delays_s(self._spectra.take(_FRAMES))
            heard = ~np.isnan(delays_s)
            if heard.mean() < 0.5:
                continue
            slack_s = np.clip(
                _SLACK * np.nanquantile(np.abs(delays_s), 0.75), *self._slack_limits_s
            )
            fitting = (
                np.abs(scale * self._delays_s[:, heard] - delays_s[heard]) < slack_s
                for scale in _SCALES
            )
            if any(some.mean(axis=1).max() >= _SHARE_OF_PAIRS for some in fitting):
                self._fits += 1
            else:
                self._misfits += 1

    def _measured_delays_s(self, parts: Floats) -> Doubles:
        """NaN for a pair that hears no clear source."""
        spectra = (parts[:, :, 0] + 1j * parts[:, :, 1]).swapaxes(0, 1)
        sizes = np.abs(spectra)
        power = np.square(sizes).sum(axis=0)
        before = sum(power[back : back - 4] for back in range(4)) / 4
        onsets = power[4:] > _ONSET * before
        if onsets.sum() < _FEWEST_ONSETS:
            return np.full(len(self._first), np.nan)
        units = spectra[:, 4:] * (onsets / np.maximum(sizes[:, 4:], 1e-30))
        cross = (units[self._first] * units[self._second].conj()).sum(axis=1)
        correlation = (
            np.concatenate([cross.real, cross.imag], axis=1) @ self._to_lags / onsets.sum()
        )
        delays_s = _LAGS_S[correlation.argmax(axis=1)]
        return np.where(correlation.max(axis=1) > _COHERENT, delays_s, np.nan)
