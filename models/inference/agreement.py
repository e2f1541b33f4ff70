"""Whether audio could have come from an array of the stated geometry.

Each pair's delay is measured with no geometry at all, on the onsets of half a second of sound.
The geometry is wrong if, again and again, no direction gives such delays.
"""

from collections.abc import Sequence
from fractions import Fraction
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Phasors
from asdl.features.grid import LEAST_APERTURE_M, Grid, aperture_from_above_m
from asdl.features.mic_array import MicArray
from asdl.features.planes import Subset
from asdl.models.networks.steered.spectra import AudioSpectra
from asdl.models.networks.steered.timing import FRAMES_A_STEP
from asdl.pipeline.corpus.liveness import dead_channels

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
_MARGIN, _MOST_JUDGED = 4, 40
_PATIENCE, _SAMPLING = 12, 5  # after so many stretches with no clear source, try one in so many


MISMATCH = (
    "does not agree with the stated geometry: no direction gives the delays between its channels. "
    "Check the channels' order, and the array's size and unit; `asdl check` names such faults."
)
COPIES = "has the same signal on every channel. Give the microphones' own channels, not a mix."
TOO_FEW = (
    "has dead channels, and the rest cannot tell a direction from its mirror image. Check their "
    "cables and gains."
)


def loses_sides(positions: Doubles, live: Sequence[int]) -> bool:
    """Whether these microphones leave a direction in doubt that all of them would settle."""
    rest = positions[list(live)]
    if aperture_from_above_m(rest) < LEAST_APERTURE_M:
        return True
    return geometry.line_axis_deg(positions) is None and geometry.line_axis_deg(rest) is not None


class Agreement:
    """Give it audio until `is_settled`."""

    def __init__(self, array: MicArray, subset: Subset, sample_rate: int) -> None:
        self._positions, speed = array.positions[list(subset)], array.speed_of_sound
        grid = Grid.of(self._positions, speed)
        self._first, self._second = grid.pairs.T
        self._spectra = AudioSpectra(array, subset, sample_rate, _FPS)
        angles = (2 * np.pi * self._spectra.frequencies_hz[:, None] * _LAGS_S).astype(np.float32)
        self._to_lags = np.concatenate([np.cos(angles), -np.sin(angles)])
        azimuths_deg = np.arange(0, 360, 2 * grid.step_deg)[:, None]
        ways = geometry.direction(azimuths_deg, _ELEVATIONS_DEG).reshape(-1, 3)
        far_s = -ways @ self._positions.T / speed
        arrivals_s = np.concatenate([far_s, *grid.delays_s[:, ::2]]).astype(np.float32)
        self._delays_s = arrivals_s[:, self._first] - arrivals_s[:, self._second]
        self._slack_limits_s = np.maximum(_SLACK_LIMITS * grid.spacings_s.max(), _LEAST_SLACK_S)
        self._is_too_wide = bool(grid.spacings_s.max() > _LAGS_S[-1])
        self._stretches, self._barren, self._fits, self._faults = 0, 0, 0, list[str]()

    @property
    def is_settled(self) -> bool:
        fits, misfits = self._fits, len(self._faults)
        return self._is_too_wide or abs(fits - misfits) >= _MARGIN or fits + misfits >= _MOST_JUDGED

    @property
    def seconds(self) -> float:
        """Of audio that it has been through."""
        return self._stretches * _FRAMES / (FRAMES_A_STEP * float(_FPS))

    @property
    def fault(self) -> str | None:
        """The rest of a sentence about the audio, if something is wrong."""
        if len(self._faults) >= 2 and len(self._faults) > 1.5 * self._fits:
            return mode(self._faults)
        return None

    def push(self, block: Floats) -> None:
        self._spectra.add(block)
        while self._spectra.ready >= _FRAMES and not self.is_settled:
            self._stretches += 1
            if self._barren > _PATIENCE and self._stretches % _SAMPLING:
                self._spectra.skip(_FRAMES)
                continue
            parts = self._spectra.take(_FRAMES)
            judged = self._fits + len(self._faults)
            self._judge((parts[:, :, 0] + 1j * parts[:, :, 1]).swapaxes(0, 1))
            self._barren = self._barren + 1 if judged == self._fits + len(self._faults) else 0

    def _judge(self, spectra: Phasors) -> None:
        """Count a stretch (mic, frame, bin) as a fit or a fault, if it holds a clear source."""
        powers = np.square(spectra.real) + np.square(spectra.imag)
        power = powers.sum(axis=0)
        before = sum(power[back : back - 4] for back in range(4)) / 4
        onsets = power[4:] > _ONSET * before
        if onsets.sum() < _FEWEST_ONSETS:
            return
        dead = dead_channels(powers.sum(axis=(1, 2), dtype=float))
        if dead and loses_sides(self._positions, sorted(set(range(len(powers))) - set(dead))):
            self._faults.append(TOO_FEW)
            return
        if (spectra == spectra[0]).all():
            self._faults.append(COPIES)
            return
        delays_s = self._measured_delays_s(spectra[:, 4:], onsets)
        heard = ~np.isnan(delays_s)
        if heard.mean() < 0.5:
            return
        slack_s = np.clip(_SLACK * np.nanquantile(np.abs(delays_s), 0.75), *self._slack_limits_s)
        fitting = (
            np.abs(scale * self._delays_s[:, heard] - delays_s[heard]) < slack_s
            for scale in _SCALES
        )
        if any(some.mean(axis=1).max() >= _SHARE_OF_PAIRS for some in fitting):
            self._fits += 1
        else:
            self._faults.append(MISMATCH)

    def _measured_delays_s(self, spectra: Phasors, onsets: NDArray[np.bool_]) -> Doubles:
        """NaN for a pair that hears no clear source."""
        units = spectra * (onsets / np.maximum(np.abs(spectra), 1e-30))
        cross = (units[self._first] * units[self._second].conj()).sum(axis=1)
        correlation = (
            np.concatenate([cross.real, cross.imag], axis=1) @ self._to_lags / onsets.sum()
        )
        delays_s = _LAGS_S[correlation.argmax(axis=1)]
        return np.where(correlation.max(axis=1) > _COHERENT, delays_s, np.nan)
