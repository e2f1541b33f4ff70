"""A talker's elevation, as the highest steered power straight above and below their azimuth."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Bools, Doubles, Floats, Ints
from asdl.features.grid import Grid, step_deg_for

_STEEPEST_DEG = 84
_AZIMUTH_STEP_DEG, _TABLES_KEPT = 2, 12
_MEMORY_STEPS, _SAME_TALKER_DEG = 18, 6  # about 0.7 s
_FAR_OFF = -9.0  # the log of what evidence from elsewhere counts for
_SHARPNESS = 6.0  # a talker's pull on a bin is e to this, times a fit from -1 to 1
_LEVEL_TILT_DEG, _UPRIGHT_TILT_DEG = 5, 80


def searched_elevations_deg(model: ArrayModel) -> Doubles:
    """Evenly spaced and rising. There are none where the array cannot tell.

    A flat array hears its two sides alike, so only the one where the talkers are is searched.
    To a tilted one, even that leaves two elevations that sound the same.
    """
    if geometry.is_line(model.positions) or model.elevations_deg is None:
        return np.empty(0)
    tilt_deg = geometry.tilt_deg(model.positions)
    if tilt_deg is not None and _LEVEL_TILT_DEG < tilt_deg < _UPRIGHT_TILT_DEG:
        return np.empty(0)
    step_deg = step_deg_for(float(geometry.distances_m(model.positions).max()))
    count = round(_STEEPEST_DEG / step_deg)
    elevations_deg = np.arange(-count, count + 1) * _STEEPEST_DEG / count
    if tilt_deg is not None and tilt_deg <= _LEVEL_TILT_DEG:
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

    def _tables(self, azimuths_deg: Doubles) -> Iterator[tuple[Floats, Bools]]:
        """Each table that is needed, and which of the azimuths it serves."""
        cells = np.rint(azimuths_deg / _AZIMUTH_STEP_DEG)
        for cell in set(cells.tolist()):
            yield self._kept_table(cell * _AZIMUTH_STEP_DEG), cells == cell

    def power(self, evidence: Floats, azimuths_deg: Doubles) -> Floats:
        """(talker, elevation), from each talker's evidence (talker, row, bin) and azimuth."""
        power = np.empty((len(azimuths_deg), len(self.elevations_deg)), np.float32)
        for table, there in self._tables(azimuths_deg):
            power[there] = np.tensordot(evidence[there], table, ((1, 2), (1, 2)))
        return power

    def shares(
        self, cross: Floats, azimuths_deg: Doubles, elevations_deg: Doubles, is_active: Bools
    ) -> Floats:
        """(frame, talker, bin): a bin belongs to the active talker whose direction it fits best.

        `cross` is (frame, pair, real or imaginary, bin), and the others are (step, talker).
        """
        by_step = cross.reshape(len(is_active), -1, *cross.shape[1:])
        steps, talkers = np.nonzero(is_active & (is_active.sum(axis=1, keepdims=True) > 1))
        rows = np.abs(elevations_deg[steps, talkers, None] - self.elevations_deg).argmin(axis=1)
        pulls = np.zeros((*by_step.shape[:2], is_active.shape[1], cross.shape[3]), np.float32)
        pulls += is_active[:, None, :, None]
        for table, there in self._tables(azimuths_deg[steps, talkers]):
            expected = table[rows[there], :-1].reshape(there.sum(), 2, -1, cross.shape[3])
            fit = np.einsum("trpb,tfprb->tfb", expected, by_step[steps[there]]) * cross.shape[3]
            pulls[steps[there], :, talkers[there]] = np.exp(_SHARPNESS * fit)
        pulls /= pulls.sum(axis=2, keepdims=True) + 1e-12
        return pulls.reshape(len(cross), *pulls.shape[2:])
