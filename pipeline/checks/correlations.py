"""Cross-correlations of short loud segments, and how well places around the array explain them."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from typing import Self

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints, Phasors
from asdl.features.settings import Settings
from asdl.features.stft import Read

SEGMENT_S = 0.2
LOWEST_HZ, _HIGHEST_HZ = 200, 8000  # speech; higher, a millimetre of error would look like a fault
_FULL_BAND_APERTURE_M = 0.5  # a larger array is compared in a lower band
_STEPS_PER_CYCLE = 16
_CHANCE = 6.5  # unrelated channels peak at under this many times their median correlation
_IN_SYNC_S = 0.003
_LEVEL_DEG = 30  # of elevation: labels are tried at these heights, and free sources at twice them


@dataclass(frozen=True)
class MicPairs:
    """Some channels of an array, with the pairs and lags on which they are compared.

    Lags are counted in steps, of which there are `lag_rate` a second.
    """

    settings: Settings
    channels: tuple[int, ...]

    @property
    def positions(self) -> Doubles:
        return self.settings.array.positions[list(self.channels)]

    @property
    def aperture_m(self) -> float:
        return float(geometry.distances_m(self.settings.array.positions).max())

    @property
    def top_hz(self) -> float:
        share = min(1, max(_FULL_BAND_APERTURE_M / self.aperture_m, 0.1))
        return min(_HIGHEST_HZ * share, self.settings.transform.band_hz[1])

    @property
    def lag_rate(self) -> float:
        return _STEPS_PER_CYCLE * self.top_hz

    @property
    def crossing_s(self) -> float:
        """The time that sound takes to cross the array."""
        return self.aperture_m / self.settings.array.speed_of_sound

    @property
    def in_sync_lag(self) -> int:
        """Channels that are synchronised, or nearly, peak within this lag."""
        return int(max(self.crossing_s, _IN_SYNC_S) * self.lag_rate) + 1

    @property
    def max_delay(self) -> int:
        """The most that a channel which peaks within `in_sync_lag` can be late."""
        return self.in_sync_lag + int(self.crossing_s * self.lag_rate)

    @property
    def max_lag(self) -> int:
        """The largest lag that is kept."""
        return 2 * self.max_delay - self.in_sync_lag + 2

    @property
    def indices(self) -> Ints:
        """(pair, 2) indices into `channels`. In a large array each has up to eight partners."""
        count = len(self.channels)
        if count <= 9:
            return np.array(list(combinations(range(count), 2)))
        gaps = [1, count // 2]
        if count <= 32:
            gaps += [2, count // 4 + 1]
        pairs = [(mic, (mic + gap) % count) for gap in gaps for mic in range(count)]
        return np.unique(np.sort(pairs), axis=0)

    def including(self, mic: int) -> NDArray[np.bool_]:
        """Which pairs have this index into `channels`."""
        return np.asarray((self.indices == mic).any(axis=1))

    def correlate(self, read: Read, start: int) -> Floats:
        """GCC-PHAT (pair, lag) of the segment at a sample. Onsets weigh most, as echoes follow."""
        rate = self.settings.transform.sample_rate
        frame_s = max(0.02, 3 * self.max_lag / self.lag_rate)
        n_fft = 1 << int(frame_s * rate).bit_length()
        audio = read(start, start + int(SEGMENT_S * rate))[list(self.channels)]
        audio = np.pad(audio, ((0, 0), (0, max(0, 2 * n_fft - audio.shape[1]))))
        frames = sliding_window_view(audio, n_fft, axis=1)[:, :: n_fft // 4]
        window = np.hanning(n_fft).astype(np.float32)
        spectra = scipy.fft.rfft(frames * window)[..., : int(self.top_hz * n_fft / rate)]

        magnitude = np.abs(spectra) + 1e-30
        level = (magnitude / magnitude.mean(axis=(1, 2), keepdims=True)).mean(axis=0)
        weight = np.clip(1 - level[:-2] / level[2:], 0.05, 1)  # the rise over two frames
        weight[:, : int(LOWEST_HZ * n_fft / rate) + 1] = 0

        phasors = (spectra / magnitude)[:, 2:]
        first, second = self.indices.T
        cross = np.einsum("ptf,ptf->pf", (phasors.conj() * weight)[first], phasors[second])
        cross = cross / weight.sum()
        inverse = inverse_dft(cross.shape[1], rate / n_fft / self.lag_rate, self.max_lag)
        return np.asarray((cross @ inverse).real, np.float32)


@lru_cache(maxsize=4)
def inverse_dft(bins: int, cycles_per_step: float, max_lag: int) -> Phasors:
    lags = np.arange(-max_lag, max_lag + 1)
    phase = 2 * np.pi * cycles_per_step * np.outer(np.arange(bins), lags)
    return np.asarray(np.exp(1j * phase), np.complex64)


@dataclass(frozen=True)
class SourceGrid:
    """Places around the array, as (azimuth, elevation and distance)."""

    azimuths_deg: Doubles
    is_level: NDArray[np.bool_]  # for each elevation and distance, whether labels are tried there
    arrivals: Floats  # (azimuth, elevation and distance, channel), in steps of lag

    def rows_of(self, azimuths_deg: Doubles) -> Ints:
        """The grid's nearest azimuths."""
        count = len(self.azimuths_deg)
        return np.rint((azimuths_deg + 180) * count / 360).astype(np.int64) % count


@lru_cache(maxsize=4)
def source_grid(mic_pairs: MicPairs) -> SourceGrid:
    """Fine enough that no source falls between its places at the top of the band."""
    array = mic_pairs.settings.array
    cycle_deg = np.degrees(array.speed_of_sound / mic_pairs.top_hz)  # across one metre
    step_deg = np.clip(cycle_deg / mic_pairs.aperture_m / 5, 1, 2)
    azimuths = np.linspace(-180, 180, 2 * int(180 / step_deg), endpoint=False)

    height_m = max(np.ptp(array.positions[:, 2]), mic_pairs.aperture_m / 6)
    each_way = 2 * int(np.clip(np.ceil(_LEVEL_DEG * 3 * height_m / cycle_deg), 3, 8))
    elevations = np.linspace(-2 * _LEVEL_DEG, 2 * _LEVEL_DEG, 2 * each_way + 1)
    elevations = elevations[np.abs(elevations).argsort()]  # so that a tie goes to a level source

    # Wavefronts curve in proportion to 1 / distance, so the grid is even in that.
    radius_m = float(np.linalg.norm(array.positions, axis=1).max())
    nearest = 1 / max(0.4, 2 * radius_m)
    distance_count = min(2 + int(nearest * radius_m**2 * mic_pairs.top_hz / 60), 8)
    curvatures = np.linspace(0.02, nearest, distance_count)

    elevation, curvature = (grid.ravel() for grid in np.meshgrid(elevations, curvatures))
    points = geometry.direction(azimuths[:, None], elevation) / curvature[:, None]
    paths_m = [np.linalg.norm(points - mic, axis=-1) - 1 / curvature for mic in mic_pairs.positions]
    arrivals = np.stack(paths_m, axis=-1) / array.speed_of_sound * mic_pairs.lag_rate
    is_level = np.abs(elevation) <= _LEVEL_DEG + 1e-9
    return SourceGrid(azimuths, is_level, arrivals.astype(np.float32))


@lru_cache(maxsize=4)
def _steering_matrix(mic_pairs: MicPairs, permutation: tuple[int, ...]) -> "scipy.sparse.csr_array":
    """Averages, for each place, the pairs' correlations at the lags that it would give."""
    arrivals = source_grid(mic_pairs).arrivals.reshape(-1, len(permutation))
    first, second = np.array(permutation)[mic_pairs.indices.T]
    pair_count, lag_count = len(first), 2 * mic_pairs.max_lag + 1
    lags = np.rint(arrivals[:, second] - arrivals[:, first]).astype(np.int32)
    columns = (lags + mic_pairs.max_lag + lag_count * np.arange(pair_count, dtype=np.int32)).ravel()
    row_starts = np.arange(0, len(columns) + 1, pair_count, dtype=np.int32)
    values = np.full(len(columns), 1 / pair_count, np.float32)
    shape = len(arrivals), lag_count * pair_count
    return scipy.sparse.csr_array((values, columns, row_starts), shape)


@dataclass(frozen=True)
class Correlations:
    """Of some segments, as they would be with some faults undone.

    A `mic` here is an index into `mic_pairs.channels`.
    """

    mic_pairs: MicPairs
    values: Floats  # (pair, lag, segment); 1 is perfect agreement
    labels_deg: Doubles  # each segment's azimuth; NaN if unknown
    permutation: tuple[int, ...]  # mic m is taken to be where the manifest has permutation[m]

    @property
    def mic_count(self) -> int:
        return len(self.permutation)

    @property
    def grid(self) -> SourceGrid:
        return source_grid(self.mic_pairs)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        values = np.concatenate([part.values for part in parts], axis=2)
        labels = np.concatenate([part.labels_deg for part in parts])
        return replace(parts[0], values=values, labels_deg=labels)

    def only(self, segments: Ints) -> Self:
        values = np.ascontiguousarray(self.values[..., segments])
        return replace(self, values=values, labels_deg=self.labels_deg[segments])

    def inverted(self, mic: int) -> Self:
        signs = np.where(self.mic_pairs.including(mic), np.float32(-1), np.float32(1))
        return replace(self, values=self.values * signs[:, None, None])

    def advanced(self, mic: int, steps: int) -> Self:
        values = self.values.copy()
        for pair, is_second in np.argwhere(self.mic_pairs.indices == mic):
            values[pair] = np.roll(values[pair], -steps if is_second else steps, axis=0)
        return replace(self, values=values)

    def swapped(self, mic: int, other: int) -> Self:
        order = list(self.permutation)
        order[mic], order[other] = order[other], order[mic]
        return replace(self, permutation=tuple(order))

    def power(self, without: int | None = None) -> Floats:
        """Steered response power, (azimuth, elevation and distance, segment)."""
        values = self.values
        if without is not None:
            values = values.copy()
            values[self.mic_pairs.including(without)] = 0
        steering = _steering_matrix(self.mic_pairs, self.permutation)
        power = steering @ values.reshape(-1, len(self.labels_deg))
        return np.asarray(power.reshape(*self.grid.arrivals.shape[:2], -1))

    def agreement_by_delay(self, mic: int, arrivals: Floats) -> Doubles:
        """One mic's agreement with its partners, if it were late by -max_delay to max_delay.

        `arrivals` is (segment, position), for where each segment's source is.
        """
        pairs, max_lag = self.mic_pairs.indices, self.mic_pairs.max_lag
        delays = np.arange(-self.mic_pairs.max_delay, self.mic_pairs.max_delay + 1)[:, None]
        segments = np.arange(len(arrivals))
        by_mic = arrivals[:, list(self.permutation)].T
        curves = []
        for pair, is_second in np.argwhere(pairs == mic):
            partner = pairs[pair, 1 - is_second]
            lags = np.rint(by_mic[mic] - by_mic[partner]).astype(int) + delays
            columns = np.clip(max_lag + (lags if is_second else -lags), 0, 2 * max_lag)
            curves.append(self.values[pair][columns, segments].mean(axis=1))
        return np.asarray(np.mean(curves, axis=0))

    def agreement_by_position(self, arrivals: Floats) -> Doubles:
        """(m, k): mic m's agreement with its partners if it alone moved to where k is."""
        by_mic = arrivals[:, list(self.permutation)].T
        segments = np.arange(len(arrivals))
        totals = np.zeros((self.mic_count, self.mic_count))
        for values, (first, second) in zip(self.values, self.mic_pairs.indices, strict=True):
            for mic, partner, sign in ((second, first, 1), (first, second, -1)):
                lags = by_mic - by_mic[partner]
                lags[partner] = -lags[mic]  # in an exchange, the partner moves too
                columns = self.mic_pairs.max_lag + sign * np.rint(lags).astype(int)
                totals[mic] += values[columns, segments].mean(axis=1)
        return totals

    def uncorrelated(self) -> list[int]:
        """The mics that agree with no partner at any lag within `in_sync_lag`."""
        magnitude = np.abs(self.values)
        margin = self.mic_pairs.max_lag - self.mic_pairs.in_sync_lag
        highest = magnitude[:, margin:-margin].max(axis=1)
        prominence = np.quantile(highest / (np.median(magnitude, axis=1) + 1e-12), 0.75, axis=1)
        return [
            mic
            for mic in range(self.mic_count)
            if prominence[self.mic_pairs.including(mic)].max() < _CHANCE
        ]
