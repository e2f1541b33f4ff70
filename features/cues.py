"""What the steered network is told of each time-frequency bin.

No cue depends on the recording's gain or on the order of the microphones, and each uses only the
past. Statistics forget within three seconds, so a short clip in training stands for an endless
stream. Apart from the pairs, which `Grid` limits, the work is linear in the microphones.
"""

from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.grid import Grid
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.maths import decibels, power
from asdl.features.kernels.rows import load_row, store_row
from asdl.features.kernels.simd import (
    LANES,
    Lanes,
    aligned_zeros,
    conj,
    if_less,
    imag,
    item,
    join,
    load,
    load_complex,
    real,
    spread,
    sqrt,
    store,
    store_interleaved,
)

BINS, BIN_HZ = 64, 93.75  # the linear bins of the paper's transform
CUES = 8

_VOTING_FRAMES = 4
_PARTIAL_SUMS = 16  # of a sum over bins, which then rounds alike with any count of lanes
_SLOW, _FAST = 1 / 150, 1 / 4  # the share of a running mean that a new frame takes
_FLOOR_FRAMES = 150  # the floor is the least level of the last one or two such stretches
_SILENT = 1e-24
_SMOOTH, _MEAN, _LEAST, _LEAST_BEFORE = (row * BINS for row in range(4))  # rows of `levels`
_ROW = BINS + LANES  # a row of phasors starts one place in, so that bin 0 has a neighbour


@dataclass(frozen=True)
class Observed:
    """Of some frames."""

    cues: Floats  # (frame, bin, cue)
    votes: Floats  # (frame, bin): the azimuth that fits the bin best, as an index into the grid
    cross: Floats  # (frame, pair, real or imaginary, bin): the unit cross-spectra


def nearest_bins(frequencies_hz: Doubles) -> tuple[Ints, Floats]:
    """Which of a transform's bins stands for each of ours, and 1 if it is near enough, else 0."""
    apart_hz = np.abs(BIN_HZ * np.arange(BINS)[:, None] - frequencies_hz)
    usable = apart_hz.min(axis=1) <= BIN_HZ * 0.75
    usable[0] = False  # a constant has no direction
    return apart_hz.argmin(axis=1), usable.astype(np.float32)


def steering_table(grid: Grid, frequencies_hz: Doubles) -> Floats:
    """The places that bins vote for: (bin group, place, mic, real or imaginary, bin of the group).

    In a free field they are the level shell, which keeps wide arrays cheap.
    """
    if grid.model.is_free_field:
        cycles = grid.delays_s[0, :, :, None] * frequencies_hz.reshape(-1, 1, 1, LANES)
        angles = (2 * np.pi * cycles).astype(np.float32)
    else:
        angles = -np.angle(grid.phases(grid.directions, frequencies_hz))
        angles = np.moveaxis(angles.reshape(*angles.shape[:2], -1, LANES), 2, 0)
    table = aligned_zeros(*angles.shape[:3], 2, LANES)
    table[..., 0, :], table[..., 1, :] = np.cos(angles), np.sin(angles)
    return table


class Observer:
    """Follows one recording. Give it the frames in order, any number at a time."""

    def __init__(self, grid: Grid, steering: Floats) -> None:
        mics = grid.delays_s.shape[2]
        self._pairs, self._steering = np.ascontiguousarray(grid.pairs), steering
        self._levels, self._steady = aligned_zeros(4 * BINS), aligned_zeros(mics, 2, _ROW)
        self._last_units = aligned_zeros(mics, 2, _ROW)
        self._mic_powers, self._frames = np.zeros(mics), np.zeros(1, np.int64)
        self._azimuths, self._mixing = len(grid.azimuths_deg), None
        if grid.mixing is not None:  # as a real matrix on (mic, real or imaginary)
            times_i = np.array([[0, -1], [1, 0]])
            both = np.kron(grid.mixing.real, np.eye(2)) + np.kron(grid.mixing.imag, times_i)
            self._mixing = both.astype(np.float32)

    def __call__(self, spectra: Floats) -> Observed:
        """From (frame, mic, real or imaginary, bin). The count of frames is a multiple of four."""
        if self._mixing is not None:
            mixed = self._mixing @ spectra.reshape(len(spectra), -1, BINS)
            spectra = mixed.reshape(len(spectra), -1, 2, BINS)
        frames, mics = spectra.shape[:2]
        if frames % _VOTING_FRAMES or spectra.shape[1:] != (len(self._steady), 2, BINS):
            raise ValueError(f"spectra of shape {spectra.shape} do not suit this observer")
        found = Observed(
            np.empty((frames, BINS, CUES), np.float32),
            np.empty((frames, BINS), np.float32),
            np.empty((frames, len(self._pairs), 2, BINS), np.float32),
        )
        units, lives = np.zeros((frames + 1, mics, 2, _ROW), np.float32), np.zeros(frames, np.int64)
        units[0] = self._last_units
        state = self._frames, self._mic_powers, self._levels, self._steady
        _observe(spectra, self._pairs, *state, units, lives, found.cues, found.cross)
        _vote(units[1:], lives, self._steering, found.cues, found.votes)
        self._last_units = units[-1]
        if self._steering.shape[1] > self._azimuths:
            np.fmod(found.votes, self._azimuths, out=found.votes)
        return found


@inline
def _ratio(over: Lanes, under: Lanes, lowest_db: float, highest_db: float) -> Lanes:
    """In units of 15 dB."""
    level = decibels(over / under)
    level = if_less(level, lowest_db, lowest_db, if_less(highest_db, level, highest_db, level))
    return level * (1 / 15)


@inline
def _frame_power(spectrum: Floats, mic: int, scratch: Floats) -> float:
    for first in range(0, _PARTIAL_SUMS, LANES):
        lanes = spread(0.0)
        for at in range(first, BINS, _PARTIAL_SUMS):
            lanes += power(load_row(spectrum, mic, at))
        store(scratch, first, lanes)
    total = 0.0
    for part in range(_PARTIAL_SUMS):
        total += item(scratch, part)
    return total / BINS


@inline
def _follow_steady(units: Floats, steady: Floats, at: int, share: float) -> Lanes:
    """Match the phases with their running mean, and add them to it. Returns the match's power."""
    match = join(0.0, 0.0)
    for mic in range(len(units)):
        match += load_row(units, mic, at) * conj(load_row(steady, mic, at))
    size = sqrt(power(match)) + 1e-9
    turn = join((real(match) + 1e-9) / size, 0.0 - imag(match) / size)  # 1 if there is no mean yet
    for mic in range(len(units)):
        old = load_row(steady, mic, at)
        new = old + (load_row(units, mic, at) * turn - old) * share
        store_row(steady, mic, at, new * if_less(power(new), 1e-12, 0.0, 1.0))
    return power(match)


@kernel(
    "f4[:, :, :, ::1], i8[:, ::1], i8[::1], f8[::1], f4[::1], f4[:, :, ::1], "
    "f4[:, :, :, ::1], i8[::1], f4[:, :, ::1], f4[:, :, :, ::1]"
)
def _observe(
    spectra: Floats,
    pairs: Ints,
    frames: Ints,
    mic_powers: Doubles,
    levels: Floats,
    steady: Floats,
    all_units: Floats,
    lives: Ints,
    cues: Floats,
    cross: Floats,
) -> None:
    """Neighbouring bins share each instruction, and a frame's work stays in cache."""
    mics = spectra.shape[1]
    for frame in range(len(spectra)):
        spectrum, seen = spectra[frame], frames[0]
        units, before, scratch = all_units[frame + 1], all_units[frame], cues[frame]
        slow, fast = max(_SLOW, 1 / (seen + 1)), max(_FAST, 1 / (seen + 1))
        live = 0  # a microphone that is left out is given as zeros
        for mic in range(mics):
            live += _frame_power(spectrum, mic, scratch) >= _SILENT
        if not live:  # digital silence says nothing of the room, and changes no statistic
            cues[frame], cross[frame] = 0, 0
            cues[frame, :, 0] = -4
            continue
        frames[0] += 1
        usual = 0.0
        for mic in range(mics):
            mic_powers[mic] += slow * (_frame_power(spectrum, mic, scratch) - mic_powers[mic])
            usual += mic_powers[mic] / mics
        lives[frame] = live
        a_pair, least = 1 / max(live * (live - 1), 1), 1e-9 * usual
        for at in range(0, BINS, LANES):
            level = spread(least)
            in_time, in_frequency = join(0.0, 0.0), join(0.0, 0.0)
            for mic in range(mics):
                value = load_row(spectrum, mic, at)
                level += power(value) * (1 / mics)
                unit = value / sqrt(power(value) + least)
                store_row(units, mic, at + 1, unit)
                in_time += unit * conj(load_row(before, mic, at + 1))
                in_frequency += unit * conj(load_row(units, mic, at))
            recent = load(levels, _SMOOTH + at) if seen else level
            smooth = recent + (level - recent) * fast
            mean = load(levels, _MEAN + at)
            mean += (level - mean) * slow
            lowest, earlier = load(levels, _LEAST + at), load(levels, _LEAST_BEFORE + at)
            if seen <= 4:  # until the smoothed level has settled
                lowest, earlier = smooth, smooth
            elif seen % _FLOOR_FRAMES == 0:
                lowest, earlier = smooth, lowest
            lowest = if_less(smooth, lowest, smooth, lowest)
            store(levels, _SMOOTH + at, smooth)
            store(levels, _MEAN + at, mean)
            store(levels, _LEAST + at, lowest)
            store(levels, _LEAST_BEFORE + at, earlier)
            store_interleaved(
                cues[frame],
                at * CUES,
                _ratio(level, spread(usual), -60, 30) + 1.0,
                _ratio(level, if_less(lowest, earlier, lowest, earlier), -10, 45) - 0.5,
                _ratio(level, mean, -30, 25),
                _ratio(level, recent, -20, 25) * 2.0,
                (power(in_time) - live) * (2 * a_pair) - 0.5,
                (power(in_frequency) - live) * (2 * a_pair) - 0.5,
                _follow_steady(units, steady, at + 1, slow) * (2 / live**2) - 0.5,
                spread(0.0),  # `_vote` gives the last
            )
            make_up = mics * (mics - 1) * a_pair  # for the pairs that a dead microphone loses
            for pair in range(len(pairs)):
                first = load_row(units, pairs[pair, 0], at + 1)
                second = load_row(units, pairs[pair, 1], at + 1)
                store_row(cross[frame], pair, at, first * conj(second) * make_up)


@inline
def _keep_stronger(beam: Lanes, azimuth: int, best: Lanes) -> Lanes:
    """`best` holds a beam's power as its real part, and its azimuth as the other."""
    found = power(beam)
    return join(
        if_less(real(best), found, found, real(best)),
        if_less(real(best), found, azimuth, imag(best)),
    )


@kernel("f4[:, :, :, ::1], i8[::1], f4[:, :, :, :, ::1], f4[:, :, ::1], f4[:, ::1]")
def _vote(units: Floats, lives: Ints, steering: Floats, cues: Floats, votes: Floats) -> None:
    """Each bin's strongest delay-and-sum beam: its azimuth is the vote, and its power a cue.

    Four frames share each steering vector that is loaded, and a group's table stays in cache.
    """
    groups, azimuths, mics = steering.shape[0], steering.shape[1], steering.shape[2]
    for group in range(groups):
        table, at = steering[group], group * LANES
        for first in range(0, len(units), _VOTING_FRAMES):
            some = units[first]  # rows past its own are those of the next frames
            a = b = c = d = join(-1.0, 0.0)
            for azimuth in range(azimuths):
                w = x = y = z = join(0.0, 0.0)
                for mic in range(mics):
                    turn = load_complex(table, (azimuth * mics + mic) * 2 * LANES)
                    w += load_row(some, mic, at + 1) * turn
                    x += load_row(some, mics + mic, at + 1) * turn
                    y += load_row(some, 2 * mics + mic, at + 1) * turn
                    z += load_row(some, 3 * mics + mic, at + 1) * turn
                a, b = _keep_stronger(w, azimuth, a), _keep_stronger(x, azimuth, b)
                c, d = _keep_stronger(y, azimuth, c), _keep_stronger(z, azimuth, d)
            for later, best in enumerate((a, b, c, d)):
                frame = first + later
                live = lives[frame]
                if live:
                    store(votes[frame], at, (real(best) - live) * (3 / max(live * (live - 1), 1)))
                    for k in range(at, at + LANES):
                        cues[frame, k, CUES - 1] = votes[frame, k] - 1.5
                store(votes[frame], at, imag(best))
