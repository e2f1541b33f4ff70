"""Cross-correlations of short loud segments, and how well places around the array explain them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Self

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles, Floats, Ints, Phasors
from asdl.features.lags import LagPicker, by_lag
from asdl.features.mic_array import MicArray
from asdl.features.sets import intensity
from asdl.features.settings import Settings
from asdl.features.stft import Read

SEGMENT_S = 0.2
LOWEST_HZ, _HIGHEST_HZ = 200, 8000  # speech; higher, a millimetre of error would look like a fault
_FULL_BAND_APERTURE_M = 0.5  # a larger array is compared in a lower band
_STEPS_PER_CYCLE = 16
_CHANCE = 6.5  # unrelated channels peak at under this many times their median correlation
_IN_SYNC_S = 0.003
_RESPONSE_BINS = 96
_DETOUR = 1.1  # a body's longest delay is known only from some directions
_SEGMENTS_AT_ONCE, _ROWS_AT_ONCE = 32, 256  # to stay in cache
_LEVEL_DEG = 30  # of elevation: labels are tried at these heights, and free sources at twice them
_TETRAHEDRON_M = 0.03 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


def spectra_at(audio: Floats, starts: Ints, window: Doubles, bins: int) -> Phasors:
    """The lowest bins of the frames that begin at some samples: (channel, *starts.shape, bin).

    Zeros follow the audio. A channel at a time stays in the processor's cache.
    """
    if (short := starts.max() + len(window) - audio.shape[1]) > 0:
        audio = np.pad(audio, ((0, 0), (0, short)))
    frames, taper = sliding_window_view(audio, len(window), axis=1), window.astype(np.float32)
    spectra = np.empty((len(audio), *starts.shape, bins), np.complex64)
    for channel, out in zip(frames, spectra, strict=True):
        out[:] = scipy.fft.rfft(channel[starts] * taper)[..., :bins]
    return spectra


@dataclass(frozen=True)
class MicPairs:
    """Some channels of an array, with the pairs and lags on which they are compared.

    Lags are counted in steps, of which there are `lag_rate` a second.
    """

    settings: Settings
    channels: tuple[int, ...]

    @cached_property
    def array(self) -> MicArray:
        """Ambisonics is compared as an open tetrahedron that hears the same directions."""
        array = self.settings.array
        return MicArray.at(_TETRAHEDRON_M, array.speed_of_sound) if array.ambisonic else array

    def heard(self, spectra: Phasors, bin_hz: float) -> Phasors:
        """Spectra (channel, ..., bin) at `array`. An ambisonic bin comes along its intensity."""
        if not self.settings.array.ambisonic:
            return spectra
        vectors = (spectra[0].conj() * spectra[list(intensity.XYZ)]).real.astype(float)
        directions = vectors / (np.linalg.norm(vectors, axis=0) + 1e-30)
        leads_s = np.tensordot(_TETRAHEDRON_M, directions, 1) / self.array.speed_of_sound
        cycles = leads_s * bin_hz * np.arange(spectra.shape[-1])
        return np.asarray(spectra[0] * np.exp(2j * np.pi * cycles), np.complex64)

    @property
    def model(self) -> ArrayModel:
        return self.array.model(self.channels)

    @cached_property
    def aperture_m(self) -> float:
        return float(geometry.distances_m(self.array.positions).max())

    @property
    def top_hz(self) -> float:
        share = min(1, max(_FULL_BAND_APERTURE_M / self.aperture_m, 0.1))
        return min(_HIGHEST_HZ * share, self.settings.transform.band_hz[1])

    @property
    def lag_rate(self) -> float:
        return _STEPS_PER_CYCLE * self.top_hz

    @cached_property
    def crossing_s(self) -> float:
        """The time that sound takes to cross the array."""
        return float(self.array.model().crossings_s.max()) * (_DETOUR if self.array.body else 1)

    @property
    def source_lag(self) -> int:
        """No source gives a larger lag."""
        return int(self.crossing_s * self.lag_rate) + 2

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

    @cached_property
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

    @property
    def n_fft(self) -> int:
        frame_s = max(0.02, 3 * self.max_lag / self.lag_rate)
        return 1 << int(frame_s * self.settings.transform.sample_rate).bit_length()

    def cross_spectra(self, read: Read, start: int) -> Phasors:
        """(pair, bin) of the segment at a sample, with PHAT. Onsets weigh most: echoes follow."""
        rate, n_fft = self.settings.transform.sample_rate, self.n_fft
        audio = read(start, start + int(SEGMENT_S * rate))[list(self.channels)]
        starts = np.arange(0, max(audio.shape[1] - n_fft, n_fft) + 1, n_fft // 4)
        spectra = spectra_at(audio, starts, np.hanning(n_fft), int(self.top_hz * n_fft / rate))
        spectra = self.heard(spectra, rate / n_fft)

        magnitude = np.abs(spectra) + 1e-30
        level = (magnitude / magnitude.mean(axis=(1, 2), keepdims=True)).mean(axis=0)
        weight = np.clip(1 - level[:-2] / level[2:], 0.05, 1)  # the rise over two frames
        weight[:, : int(LOWEST_HZ * n_fft / rate) + 1] = 0

        phasors = spectra[:, 2:] * (1 / magnitude[:, 2:])
        weighted = phasors.conj() * (weight / weight.sum())
        return np.array([(weighted[a] * phasors[b]).sum(axis=0) for a, b in self.indices.tolist()])

    def correlations(self, cross: Phasors, bin_hz: float, max_lag: int) -> Floats:
        """From cross-spectra (any, bin) to (any, lag)."""
        return by_lag(cross, np.arange(cross.shape[1]) * bin_hz / self.lag_rate, max_lag)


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


def tried_elevations_deg(array: MicArray) -> tuple[float, float]:
    """Between which a labelled talker is looked for."""
    return (-2 * _LEVEL_DEG, 0) if array.overhead else (-_LEVEL_DEG, _LEVEL_DEG)


@lru_cache(maxsize=4)
def source_grid(mic_pairs: MicPairs) -> SourceGrid:
    """Fine enough that no source falls between its places at the top of the band."""
    array = mic_pairs.array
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
    curvatures = np.linspace(0.02, nearest, 1 if array.body else distance_count)

    elevation, curvature = (grid.ravel() for grid in np.meshgrid(elevations, curvatures))
    directions = geometry.direction(azimuths[:, None], elevation)
    if array.body:
        arrivals = _peak_arrivals(mic_pairs, directions)
    else:
        arrivals = mic_pairs.model.arrivals_s(directions, 1 / curvature) * mic_pairs.lag_rate
    low_deg, high_deg = tried_elevations_deg(mic_pairs.settings.array)
    is_level = (low_deg - 1e-9 <= elevation) & (elevation <= high_deg + 1e-9)
    return SourceGrid(azimuths, is_level, arrivals.astype(np.float32))


def _peak_arrivals(mic_pairs: MicPairs, directions: Doubles) -> Doubles:
    """(..., channel), in steps: where GCC-PHAT with the loudest channel peaks, round a body."""
    frequencies_hz = np.linspace(LOWEST_HZ, mic_pairs.top_hz, _RESPONSE_BINS)
    responses = mic_pairs.model.responses(directions.reshape(-1, 3), frequencies_hz).T
    loudest = responses[np.arange(len(responses)), np.abs(responses).sum(axis=2).argmax(axis=1)]
    cross = (responses * loudest[:, None].conj()).reshape(-1, _RESPONSE_BINS)
    units, reach = (cross / (np.abs(cross) + 1e-30)).astype(np.complex64), mic_pairs.source_lag
    lags = by_lag(units, frequencies_hz / mic_pairs.lag_rate, reach).argmax(axis=1)
    lags = lags.reshape(*directions.shape[:-1], -1)
    return np.asarray((lags - lags.min(axis=-1, keepdims=True)).clip(0, reach - 1), float)


@lru_cache(maxsize=2)
def _steering(mic_pairs: MicPairs, permutation: tuple[int, ...]) -> LagPicker:
    arrivals = source_grid(mic_pairs).arrivals.reshape(-1, len(permutation))
    pairs, lags = np.array(permutation)[mic_pairs.indices], 2 * mic_pairs.source_lag + 1
    return LagPicker(arrivals, pairs, lags, np.full(len(pairs), 1 / len(pairs)), nearest=True)


def steered_power(
    mic_pairs: MicPairs, values: Sequence[Floats], permutation: tuple[int, ...]
) -> Floats:
    """(azimuth, elevation and distance, segment), from each pair's (segment, lag) about lag 0."""
    middle, reach = values[0].shape[1] // 2, mic_pairs.source_lag
    near = np.array([pair[:, middle - reach : middle + reach + 1].T for pair in values])
    power = _steering(mic_pairs, permutation).power(near)
    return power.reshape(*source_grid(mic_pairs).arrivals.shape[:2], -1)


@dataclass(frozen=True)
class Peaks:
    """The maxima of the steered response power. Each has a row for each segment."""

    highest: Floats  # anywhere
    arrivals: Floats  # (segment, position), from the place of that
    by_azimuth: Floats  # (segment, azimuth), for sources at about the array's height


@dataclass
class Correlations:
    """GCC-PHAT of some segments, as it would be with some faults undone.

    A `mic` here is an index into `mic_pairs.channels`. Undoing a fault gives a new object, which
    shares the values of the pairs that the fault does not touch.
    """

    mic_pairs: MicPairs
    values: list[Floats]  # each pair's (segment, lag); 1 is perfect agreement
    labels_deg: Doubles  # each segment's azimuth; NaN if unknown
    permutation: tuple[int, ...]  # mic m is taken to be where the manifest has permutation[m]
    _peaks: Peaks | None = field(default=None, init=False)  # cached_property would block threads

    @classmethod
    def of(cls, mic_pairs: MicPairs, cross_spectra: list[Phasors], labels_deg: Doubles) -> Self:
        """From each segment's (pair, bin)."""
        bin_hz = mic_pairs.settings.transform.sample_rate / mic_pairs.n_fft
        segments, (pairs, bins) = len(cross_spectra), cross_spectra[0].shape
        values: list[Floats] = []
        at_once = -(-_ROWS_AT_ONCE // segments)
        for first in range(0, pairs, at_once):
            rows = np.stack([each[first : first + at_once] for each in cross_spectra], axis=1)
            found = mic_pairs.correlations(rows.reshape(-1, bins), bin_hz, mic_pairs.max_lag)
            values += list(found.reshape(-1, segments, found.shape[1]))
        return cls(mic_pairs, values, labels_deg, tuple(range(len(mic_pairs.channels))))

    @property
    def mic_count(self) -> int:
        return len(self.permutation)

    @property
    def grid(self) -> SourceGrid:
        return source_grid(self.mic_pairs)

    def only(self, segments: Ints) -> Self:
        values = [pair[segments] for pair in self.values]
        part = replace(self, values=values, labels_deg=self.labels_deg[segments])
        part._peaks = Peaks(*(rows[segments] for rows in vars(self.peaks).values()))
        return part

    def relabelled(self, labels_deg: Doubles) -> Self:
        other = replace(self, labels_deg=labels_deg)
        other._peaks = self.peaks
        return other

    def scaled(self, mic: int, gain: int) -> Self:
        """-1 inverts the mic, and 0 leaves it out."""
        values = self.values.copy()
        for pair in np.flatnonzero(self.mic_pairs.including(mic)):
            values[pair] = values[pair] * np.float32(gain)
        return replace(self, values=values)

    def advanced(self, mic: int, steps: int) -> Self:
        values = self.values.copy()
        for pair, is_second in np.argwhere(self.mic_pairs.indices == mic):
            values[pair] = np.roll(values[pair], -steps if is_second else steps, axis=1)
        return replace(self, values=values)

    def swapped(self, mic: int, other: int) -> Self:
        order = list(self.permutation)
        order[mic], order[other] = order[other], order[mic]
        return replace(self, permutation=tuple(order))

    def power(self, segments: slice = slice(None)) -> Floats:
        """Steered response power, (azimuth, elevation and distance, segment)."""
        values = [pair[segments] for pair in self.values]
        return steered_power(self.mic_pairs, values, self.permutation)

    @property
    def peaks(self) -> Peaks:
        if self._peaks is None:
            starts = range(0, len(self.labels_deg), _SEGMENTS_AT_ONCE)
            parts = [self._peaks_in(slice(start, start + _SEGMENTS_AT_ONCE)) for start in starts]
            self._peaks = Peaks(*map(np.concatenate, zip(*parts, strict=True)))
        return self._peaks

    def _peaks_in(self, segments: slice) -> tuple[Floats, Floats, Floats]:
        grid, power = self.grid, self.power(segments)
        rows = power.max(axis=1).argmax(axis=0)
        there = power[rows, :, np.arange(len(rows))]
        arrivals = grid.arrivals[rows, there.argmax(axis=1)]
        return there.max(axis=1), arrivals, power[:, grid.is_level].max(axis=1).T

    def agreement_by_delay(self, mic: int, arrivals: Floats) -> Doubles:
        """One mic's agreement with its partners, if it were late by -max_delay to max_delay.

        `arrivals` is (segment, position), for where each segment's source is.
        """
        pairs, max_delay = self.mic_pairs.indices, self.mic_pairs.max_delay
        margin, segments = self.mic_pairs.max_lag - max_delay, np.arange(len(arrivals))
        by_mic = arrivals[:, list(self.permutation)].T
        curves = []
        for pair, is_second in np.argwhere(pairs == mic):
            first, second = pairs[pair]
            lags = np.rint(by_mic[second] - by_mic[first]).astype(int)
            windows = sliding_window_view(self.values[pair], 2 * max_delay + 1, axis=1)
            curve = windows[segments, margin + lags].mean(axis=0)
            curves.append(curve if is_second else curve[::-1])
        return np.asarray(np.mean(curves, axis=0))

    def agreement_by_position(self, arrivals: Floats) -> Doubles:
        """(m, k): mic m's agreement with its partners if it alone moved to where k is."""
        by_mic = arrivals[:, list(self.permutation)].T
        segments, max_lag = np.arange(len(arrivals)), self.mic_pairs.max_lag
        totals = np.zeros((self.mic_count, self.mic_count))
        for values, (first, second) in zip(self.values, self.mic_pairs.indices, strict=True):
            for mic, partner, sign in ((second, first, 1), (first, second, -1)):
                lags = by_mic - by_mic[partner]
                lags[partner] = -lags[mic]  # in an exchange, the partner moves too
                columns = max_lag + sign * np.rint(lags).astype(int)
                totals[mic] += values[segments, columns].mean(axis=1)
        return totals

    def has_source(self) -> bool:
        """Whether any pair agrees at some lag within `in_sync_lag`."""
        middle = self.mic_pairs.max_lag
        margin = middle - self.mic_pairs.in_sync_lag
        ratios = []
        for magnitude in map(np.abs, self.values):
            median = np.partition(magnitude, middle)[:, middle]  # faster than np.median
            ratios.append(magnitude[:, margin:-margin].max(axis=1) / (median + 1e-12))
        return bool(np.quantile(ratios, 0.75, axis=1).max() >= _CHANCE)
