"""A talker's elevation, as the highest steered power straight above and below their azimuth."""

import math
from functools import lru_cache

import numpy as np

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.grid import Grid, is_flat, step_deg_for

_STEEPEST_DEG = 84
_AZIMUTH_STEP_DEG, _TABLES_KEPT = 2, 12
_MEMORY_STEPS, _SAME_TALKER_DEG = 18, 6  # about 0.7 s
_FAR_OFF = -9.0  # the log of what evidence from elsewhere counts for
_SHARPNESS = 8.0  # of a vote's pull: it halves 24° from a talker


def searched_elevations_deg(model: ArrayModel) -> Doubles:
    """Evenly spaced and rising. There are none where the array cannot tell.

    A flat array hears its two sides alike, so only the one where the talkers are is searched.
    """
    if geometry.is_line(model.positions) or model.elevations_deg is None:
        return np.empty(0)
    step_deg = step_deg_for(float(geometry.distances_m(model.positions).max()))
    count = round(_STEEPEST_DEG / step_deg)
    elevations_deg = np.arange(-count, count + 1) * _STEEPEST_DEG / count
    if is_flat(model.positions):
        elevations_deg = elevations_deg[: count + 1] if model.overhead else elevations_deg[count:]
    low_deg, high_deg = model.elevations_deg
    elevations_deg = elevations_deg[(low_deg <= elevations_deg) & (elevations_deg <= high_deg)]
    return elevations_deg if len(elevations_deg) > 2 else np.empty(0)


def memory(steps_away: Doubles | Ints, apart_deg: Doubles) -> Floats:
    """What some evidence counts for, that was heard so long ago and so far off in azimuth."""
    cosines = np.cos(np.float32(np.pi / 180) * apart_deg.astype(np.float32))
    nearness = np.exp(np.maximum((cosines - 1) / math.radians(_SAME_TALKER_DEG) ** 2, _FAR_OFF))
    return np.asarray(np.exp(np.abs(steps_away, dtype=np.float32) / -_MEMORY_STEPS) * nearness)


def peak_elevation_deg(power: Floats | Doubles, elevations_deg: Doubles) -> Doubles:
    """From (row, elevation), refined by a parabola. With no evidence it is level."""
    best = np.where(power.any(axis=1), power.argmax(axis=1), np.abs(elevations_deg).argmin())
    around = best.clip(1, len(elevations_deg) - 2)[:, None] + [-1, 0, 1]
    below, top, above = np.take_along_axis(power, around, axis=1).T
    shift = (above - below) / np.maximum(2 * (2 * top - below - above), 1e-12)
    step_deg = elevations_deg[1] - elevations_deg[0]
    return np.asarray(elevations_deg[best] + shift * step_deg * (best == around[:, 1]))


class ElevationSteering:
    def __init__(self, grid: Grid, frequencies_hz: Doubles) -> None:
        self.elevations_deg = searched_elevations_deg(grid.model)
        self._grid, self._frequencies_hz = grid, frequencies_hz
        diffuse = grid.model.diffuse_coherence(frequencies_hz)[:, *grid.pairs.T]
        self._diffuse = diffuse.T.astype(np.float32)
        self._kept_table = lru_cache(_TABLES_KEPT)(self.table)

    def table(self, azimuth_deg: float) -> Floats:
        """(elevation, row, bin). Its products with some evidence sum to the steered power.

        The rows are the real parts of the pairs' cross-spectra, their imaginary parts, and then
        the share of all that which is taken for a diffuse field.
        """
        directions = geometry.direction(azimuth_deg, self.elevations_deg)
        real, imaginary = self._grid.cross_responses(directions, self._frequencies_hz)
        echoes = (real * self._diffuse).sum(axis=1, keepdims=True)
        return np.concatenate([real, imaginary, -echoes], axis=1)

    def power(self, evidence: Floats, azimuths_deg: Doubles) -> Floats:
        """(talker, elevation), from each talker's evidence (talker, row, bin) and azimuth."""
        cells = np.rint(azimuths_deg / _AZIMUTH_STEP_DEG)
        power = np.empty((len(cells), len(self.elevations_deg)), np.float32)
        for cell in set(cells.tolist()):
            table, there = self._kept_table(cell * _AZIMUTH_STEP_DEG), cells == cell
            power[there] = np.tensordot(evidence[there], table, ((1, 2), (1, 2)))
        return power

    def shares(
        self, votes: Floats, azimuths_deg: Doubles, is_active: Doubles, wanted: int | None = None
    ) -> Floats:
        """(frame, talker, bin): a bin belongs to the active talker nearest to its vote.

        `votes` are (frame, bin), and the others (step, talker). Only the first are `wanted`.
        """
        apart = np.radians(self._grid.azimuths_deg - azimuths_deg[..., None], dtype=np.float32)
        pulls = np.exp(_SHARPNESS * np.cos(apart)) * is_active[..., None].astype(np.float32)
        by_azimuth = pulls[:, :wanted] / (pulls.sum(axis=1, keepdims=True) + 1e-12)
        steps, talkers, azimuths = by_azimuth.shape
        starts = azimuths * np.arange(steps * talkers).reshape(steps, 1, talkers, 1)
        places = starts + votes.astype(np.int64).reshape(steps, -1, 1, votes.shape[1])
        return np.asarray(by_azimuth.take(places.reshape(len(votes), talkers, -1)))
