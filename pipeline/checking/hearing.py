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
_LOWEST_HZ, _HIGHEST_HZ = 200, 8000  # speech; higher, a millimetre of error would look like a fault
_STEPS_PER_CYCLE = 16
_CHANCE = 6.5  # unrelated channels peak at under this many times their median correlation
_NEAR_S = 0.003
_LEVEL_DEG = 30  # of elevation: labels are tried at these heights, and free sources at twice them


@dataclass(frozen=True)
class Ears:
    """Some channels of an array, with the pairs and lags on which they are compared."""

    settings: Settings
    channels: tuple[int, ...]

    @property
    def positions(self) -> Doubles:
        return self.settings.positions[list(self.channels)]

    @property
    def aperture_m(self) -> float:
        return float(geometry.distances_m(self.settings.positions).max())

    @property
    def top_hz(self) -> float:
        return min(_HIGHEST_HZ * min(1, max(0.5 / self.aperture_m, 0.1)), self.settings.band_hz[1])

    @property
    def lag_rate(self) -> float:
        return _STEPS_PER_CYCLE * self.top_hz

    @property
    def near(self) -> int:
        """Channels that are in step, or nearly, peak within this many steps of lag."""
        return int(max(self.aperture_m / self.settings.speed_of_sound, _NEAR_S) * self.lag_rate) + 1

    @property
    def latest(self) -> int:
        """The most that a channel which peaks there can be late."""
        return self.near + int(self.aperture_m / self.settings.speed_of_sound * self.lag_rate)

    @property
    def reach(self) -> int:
        """The largest lag that is kept."""
        return 2 * self.latest - self.near + 2

    @property
    def pairs(self) -> Ints:
        """Indices into `channels`. In a large array each has up to eight partners."""
        count = len(self.channels)
        if count <= 9:
            return np.array(list(combinations(range(count), 2)))
        gaps = (1, count // 2, 2, count // 4 + 1)[: 4 if count <= 32 else 2]
        return np.unique(
            np.sort([(m, (m + g) % count) for g in gaps for m in range(count)]), axis=0
        )

    def correlate(self, read: Read, start: int) -> Floats:
        """(pair, lag) for the segment at a sample. Onsets weigh most, as echoes come later."""
        rate = self.settings.sample_rate
        size = 1 << int(max(0.02, 3 * self.reach / self.lag_rate) * rate).bit_length()
        audio = read(start, start + int(SEGMENT_S * rate))[list(self.channels)]
        audio = np.pad(audio, ((0, 0), (0, max(0, 2 * size - audio.shape[1]))))
        frames = sliding_window_view(audio, size, axis=1)[:, :: size // 4]
        window = np.hanning(size).astype(np.float32)
        spectra = scipy.fft.rfft(frames * window)[..., : int(self.top_hz * size / rate)]
        magnitude = np.abs(spectra) + 1e-30
        level = (magnitude / magnitude.mean(axis=(1, 2), keepdims=True)).mean(axis=0)
        weight = np.clip(1 - level[:-2] / level[2:], 0.05, 1)
        weight[:, : int(_LOWEST_HZ * size / rate) + 1] = 0
        units, (first, second) = (spectra / magnitude)[:, 2:], self.pairs.T
        cross = (
            np.einsum("ptf,ptf->pf", (units.conj() * weight)[first], units[second]) / weight.sum()
        )
        inverse = _inverse(cross.shape[1], rate / size / self.lag_rate, self.reach)
        return np.asarray((cross @ inverse).real, np.float32)


@lru_cache(maxsize=4)
def _inverse(bins: int, cycles_per_step: float, reach: int) -> Phasors:
    phase = 2 * np.pi * cycles_per_step * np.outer(np.arange(bins), np.arange(-reach, reach + 1))
    return np.asarray(np.exp(1j * phase), np.complex64)


@dataclass(frozen=True)
class Places:
    """A grid of (azimuth, elevation and distance) around the array."""

    azimuths_deg: Doubles
    is_level: NDArray[np.bool_]  # for each elevation and distance, whether labels are tried there
    arrivals: Floats  # (azimuth, elevation and distance, channel), in steps of lag


@lru_cache(maxsize=4)
def places_of(ears: Ears) -> Places:
    positions, speed = ears.settings.positions, ears.settings.speed_of_sound
    cycle_deg = np.degrees(speed / ears.top_hz)  # across one metre
    azimuths = np.linspace(
        -180, 180, 2 * int(180 / np.clip(cycle_deg / ears.aperture_m / 5, 1, 2)), False
    )
    depth_m = max(np.ptp(positions[:, 2]), ears.aperture_m / 6)
    count = 2 * int(np.clip(np.ceil(_LEVEL_DEG * 3 * depth_m / cycle_deg), 3, 8))
    elevations = np.linspace(-2 * _LEVEL_DEG, 2 * _LEVEL_DEG, 2 * count + 1)
    elevations = elevations[np.abs(elevations).argsort()]  # so that a tie goes to a level source
    reach_m = float(np.linalg.norm(positions, axis=1).max())
    nearest = 1 / max(0.4, 2 * reach_m)
    nearness = np.linspace(0.02, nearest, min(2 + int(nearest * reach_m**2 * ears.top_hz / 60), 8))
    up, near = (grid.ravel() for grid in np.meshgrid(elevations, nearness))
    points = geometry.direction(azimuths[:, None], up) / near[:, None]
    paths = np.stack(
        [np.linalg.norm(points - mic, axis=-1) - 1 / near for mic in ears.positions], -1
    )
    arrivals = (paths / speed * ears.lag_rate).astype(np.float32)
    return Places(azimuths, np.abs(up) <= _LEVEL_DEG + 1e-9, arrivals)


@lru_cache(maxsize=4)
def _steering(ears: Ears, seats: tuple[int, ...]) -> "scipy.sparse.csr_array":
    """Picks each pair's lag for each place, with channel m where the manifest has seats[m]."""
    arrivals, (first, second) = places_of(ears).arrivals.reshape(-1, len(seats)), ears.pairs.T
    seated, lags = np.array(seats), 2 * ears.reach + 1
    at = np.rint(arrivals[:, seated[second]] - arrivals[:, seated[first]]).astype(np.int32)
    columns = (at + ears.reach + lags * np.arange(len(first), dtype=np.int32)).ravel()
    rows = np.arange(0, len(columns) + 1, len(first), dtype=np.int32)
    values = np.full(len(columns), 1 / len(first), np.float32)
    return scipy.sparse.csr_array((values, columns, rows), (len(arrivals), lags * len(first)))


@dataclass(frozen=True)
class Hearing:
    """Segments as they would be with some faults put right."""

    ears: Ears
    correlations: Floats  # (pair, lag, segment); 1 is perfect agreement
    labels_deg: Doubles  # each segment's; NaN if unknown
    seats: tuple[int, ...]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        correlations = np.concatenate([part.correlations for part in parts], axis=2)
        labels = np.concatenate([part.labels_deg for part in parts])
        return replace(parts[0], correlations=correlations, labels_deg=labels)

    def only(self, segments: Ints) -> Self:
        picked = np.ascontiguousarray(self.correlations[..., segments])
        return replace(self, correlations=picked, labels_deg=self.labels_deg[segments])

    def inverted(self, m: int) -> Self:
        signs = np.where((self.ears.pairs == m).any(axis=1), np.float32(-1), np.float32(1))
        return replace(self, correlations=self.correlations * signs[:, None, None])

    def advanced(self, m: int, steps: int) -> Self:
        moved = self.correlations.copy()
        for pair, side in np.argwhere(self.ears.pairs == m):
            moved[pair] = np.roll(moved[pair], -steps if side else steps, axis=0)
        return replace(self, correlations=moved)

    def swapped(self, m: int, k: int) -> Self:
        seats = list(self.seats)
        seats[m], seats[k] = seats[k], seats[m]
        return replace(self, seats=tuple(seats))

    def power(self, without: int | None = None) -> Floats:
        """Mean agreement of the pairs, (azimuth, elevation and distance, segment)."""
        kept = ~(self.ears.pairs == without).any(axis=1)
        flat = (self.correlations * kept[:, None, None]).reshape(-1, len(self.labels_deg))
        power = _steering(self.ears, self.seats) @ flat
        return np.asarray(power.reshape(*places_of(self.ears).arrivals.shape[:2], -1))

    def label_rows(self, labels_deg: Doubles) -> Ints:
        """The grid's nearest azimuths."""
        count = len(places_of(self.ears).azimuths_deg)
        return np.rint((labels_deg + 180) * count / 360).astype(np.int64) % count

    def residual(self, m: int, arrivals: Floats) -> Doubles:
        """Channel m's agreement with its partners against its lateness, from -latest to latest.

        `arrivals` is (segment, seat), for where each segment's source is.
        """
        ears, segments = self.ears, np.arange(len(arrivals))
        late, curves = np.arange(-ears.latest, ears.latest + 1)[:, None], []
        own = arrivals[:, self.seats[m]]
        for pair, side in np.argwhere(ears.pairs == m):
            lag = (
                np.rint(own - arrivals[:, self.seats[ears.pairs[pair, 1 - side]]]).astype(int)
                + late
            )
            at = np.clip(ears.reach + (lag if side else -lag), 0, 2 * ears.reach)
            curves.append(self.correlations[pair][at, segments].mean(axis=1))
        return np.asarray(np.mean(curves, axis=0))

    def agreement_in_seats(self, arrivals: Floats) -> Doubles:
        """(m, k): channel m's agreement with its partners if it alone moved to where k is."""
        ears, seated = self.ears, arrivals[:, list(self.seats)].T
        totals, segments = np.zeros((len(seated), len(seated))), np.arange(len(arrivals))
        for correlation, (a, b) in zip(self.correlations, ears.pairs, strict=True):
            for m, partner, sign in ((b, a, 1), (a, b, -1)):
                lags = seated - seated[partner]
                lags[partner] = -lags[m]  # in an exchange, the partner moves too
                at = ears.reach + sign * np.rint(lags).astype(int)
                totals[m] += correlation[at, segments].mean(axis=1)
        return totals

    def strangers(self) -> list[int]:
        """Channels that agree with no partner at any near lag."""
        size, spare = np.abs(self.correlations), self.ears.reach - self.ears.near
        highest = size[:, spare:-spare].max(axis=1)
        peaks = np.quantile(highest / (np.median(size, axis=1) + 1e-12), 0.75, axis=1)
        best = [peaks[(self.ears.pairs == m).any(axis=1)].max() for m in range(len(self.seats))]
        return [m for m, peak in enumerate(best) if peak < _CHANCE]
