"""From weighted bins to maps over a grid's places. Nothing here is learnt.

Each pair's cross-spectrum is first reduced to a few waves across frequency. In a free field they
are lags, from which each place picks its own: four products a pair, where steering the spectra
would take 128. Round a body they are its responses' principal components, and a place weighs all.
"""

from functools import cached_property

import numpy as np

from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.cues import BIN_HZ, BINS, Observer, steering_table
from asdl.features.grid import Grid
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.simd import LANES, item, load, spread, store

FRAMES_A_STEP = 4
_LAG_RATE, _FEWEST_LAGS = 40_000, 40  # lags a second: over six to the shortest period
_LEFT_OUT = 1e-4  # of the energy of a body's responses
_COLUMNS = 48  # steps times masks at once, so that their lags stay in cache


class GridSteering:
    def __init__(self, grid: Grid, frequencies_hz: Doubles) -> None:
        self.grid, self._frequencies_hz = grid, frequencies_hz
        first, second = grid.pairs.T
        # A place's power is a weighted sum of rows (part, wave, pair): of these, or else of all.
        self.rows: Ints | None = None
        if grid.model.is_free_field:
            self.waves, self.rows, self.weights = _lags(grid, frequencies_hz)
        else:
            self.waves, self.weights = _components(grid, frequencies_hz)
        diffuse = grid.model.diffuse_coherence(frequencies_hz)[:, first, second].T
        echoes = self.waves[0, :, None] * diffuse.astype(np.float32)
        self.diffuse = self._picked(np.array([echoes, 0 * echoes]))  # (place, bin)
        mics = grid.delays_s.shape[2]
        layout = (
            frequencies_hz / (BINS * BIN_HZ),
            (diffuse**2).mean(axis=0),
            np.full(BINS, 2 / mics),
        )
        self.layout = (2 * np.stack(layout, axis=1) - 1).astype(np.float32)  # (bin, 3)
        # Each azimuth between its neighbours: round a circle, or mirrored at the ends of a line.
        edge = "wrap" if grid.wraps else "reflect"
        self.bordered = np.pad(np.arange(len(grid.azimuths_deg)), 1, edge)  # type: ignore[call-overload]

    @cached_property
    def _steering_table(self) -> Floats:
        return steering_table(self.grid, self._frequencies_hz)

    def observer(self) -> Observer:
        return Observer(self.grid, self._steering_table)

    def _picked(self, by_lag: Floats) -> Floats:
        """From (part, lag, pair, column) to (place, column). The columns are whole lanes."""
        if self.rows is None:
            return self.weights @ by_lag.reshape(-1, by_lag.shape[-1])
        power = np.empty((len(self.rows), by_lag.shape[-1]), np.float32)
        _pick(by_lag.reshape(-1, power.shape[1]), self.rows, self.weights, power)
        return power

    def maps(self, cross: Floats, masks: Floats, echoes: Floats) -> Floats:
        """(step, mask, shell, azimuth), from `Observed.cross` and masks (frame, mask, bin).

        `echoes` (frame, 1, bin) is the share of each bin to take for a diffuse field.
        """
        count, pairs = masks.shape[1], cross.shape[1]
        masks, at_once = np.ascontiguousarray(masks), _COLUMNS // count * FRAMES_A_STEP
        diffuse = (masks * echoes).reshape(-1, FRAMES_A_STEP, count, BINS).sum(axis=1)
        power = self.diffuse @ -diffuse.reshape(-1, BINS).T
        for first in range(0, len(masks), at_once):
            some = masks[first : first + at_once]
            done, columns = (n // FRAMES_A_STEP * count for n in (first, len(some)))
            summed = summed_steps(cross[first : first + at_once], some)
            by_lag = self.waves @ summed.reshape(2, -1, BINS).swapaxes(1, 2)
            picked = self._picked(by_lag.reshape(2, -1, pairs, summed.shape[2]))
            power[:, done : done + columns] += picked[:, :columns]
        by_place: Floats = power.reshape(*self.grid.delays_s.shape[:2], -1, count)
        return by_place.transpose(2, 3, 0, 1)

    def tally(self, votes: Floats, weights: Floats) -> Floats:
        """(step, mask, azimuth), from `Observed.votes` and their weights (frame, mask, bin)."""
        shape = len(votes) // FRAMES_A_STEP, weights.shape[1], len(self.grid.azimuths_deg)
        tally = np.zeros(shape, np.float32)
        _count(votes, weights, tally)
        return tally


def _lags(grid: Grid, frequencies_hz: Doubles) -> tuple[Floats, Ints, Floats]:
    """Waves (part, lag, bin), and each place's rows and their weights."""
    first, second = grid.pairs.T
    delays_s = grid.delays_s[..., first] - grid.delays_s[..., second]
    longest_s = 1.001 * np.abs(delays_s).max()
    count = max(_FEWEST_LAGS, 2 * int(longest_s * _LAG_RATE))
    lags_s = np.linspace(-longest_s, longest_s, count)
    # The real parts give what is even in the lag, and the others what is odd: half the work.
    angles = 2 * np.pi * lags_s[count // 2 :, None] * frequencies_hz
    at = (delays_s.reshape(-1, len(first)) - lags_s[0]) / (lags_s[1] - lags_s[0])
    below, rest = np.divmod(at, 1)
    sides = np.concatenate([below, below + 1], axis=1) - (count - 1) / 2  # in steps from lag 0
    rows = np.abs(sides).astype(np.int64) * len(first) + np.tile(np.arange(len(first)), 2)
    weights = grid.pair_weights / BINS
    shares = np.hstack([(1 - rest) * weights, rest * weights])
    return (
        np.array([np.cos(angles), -np.sin(angles)], np.float32),
        np.ascontiguousarray(np.hstack([rows, rows + count // 2 * len(first)])),
        np.hstack([shares, shares * np.sign(sides)]).astype(np.float32, order="C"),
    )


def _components(grid: Grid, frequencies_hz: Doubles) -> tuple[Floats, Floats]:
    """Waves (part, component, bin), and each place's weights for all the rows."""
    cross = grid.cross_responses(grid.directions, frequencies_hz)
    by_bin = cross.reshape(2, -1, BINS)
    energies, axes = np.linalg.eigh(by_bin.mT @ by_bin)
    rising = np.cumsum(energies.sum(axis=0))
    kept = axes[:, :, rising > _LEFT_OUT * rising[-1]]
    weights = (by_bin @ kept).reshape(*cross.shape[:3], -1).transpose(1, 0, 3, 2)
    return np.ascontiguousarray(kept.mT), weights.reshape(len(weights), -1)


def summed_steps(cross: Floats, masks: Floats) -> Floats:
    """(part, pair, step and mask, bin): each step's masked cross-spectra, in whole lanes."""
    columns = len(masks) // FRAMES_A_STEP * masks.shape[1]
    summed = np.zeros((2, cross.shape[1], -(-columns // LANES) * LANES, BINS), np.float32)
    _sum_steps(cross, masks, summed)
    return summed


@kernel("f4[:, ::1], f4[:, :, :], f4[:, :, ::1]")
def _count(votes: Floats, weights: Floats, tally: Floats) -> None:
    for frame in range(len(votes)):
        step = frame // FRAMES_A_STEP
        for at in range(BINS):
            for mask in range(weights.shape[1]):
                tally[step, mask, int(votes[frame, at])] += weights[frame, mask, at]


@kernel("f4[:, :, :, ::1], f4[:, :, ::1], f4[:, :, :, ::1]")
def _sum_steps(cross: Floats, masks: Floats, summed: Floats) -> None:
    """Into (part, pair, step and mask, bin), without holding a product for every frame."""
    count = masks.shape[1]
    for column in range(len(masks) // FRAMES_A_STEP * count):
        first, mask = column // count * FRAMES_A_STEP, column % count
        for pair in range(cross.shape[1]):
            for part in range(2):
                for at in range(0, BINS, LANES):
                    total = spread(0.0)
                    for frame in range(first, first + FRAMES_A_STEP):
                        total += load(cross[frame, pair, part], at) * load(masks[frame, mask], at)
                    store(summed[part, pair, column], at, total)


@kernel("f4[:, ::1], i8[:, ::1], f4[:, ::1], f4[:, ::1]")
def _pick(by_lag: Floats, rows: Ints, weights: Floats, power: Floats) -> None:
    """A sparse product. Lanes hold columns, and four sums are in flight at once."""
    width = power.shape[1]
    for place in range(len(rows)):
        picks, shares = rows[place], weights[place]
        for at in range(0, width, LANES):
            a = b = c = d = spread(0.0)
            for n in range(0, len(picks), 4):
                a += load(by_lag, picks[n] * width + at) * item(shares, n)
                b += load(by_lag, picks[n + 1] * width + at) * item(shares, n + 1)
                c += load(by_lag, picks[n + 2] * width + at) * item(shares, n + 2)
                d += load(by_lag, picks[n + 3] * width + at) * item(shares, n + 3)
            store(power[place], at, (a + b) + (c + d))
