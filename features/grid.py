"""The places that an array can tell apart, and the pairs of microphones with which to tell them.

Everything here follows from distances, so the order of the channels does not matter.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Bools, Doubles, Floats, Ints, Phasors
from asdl.features.errors import AsdlError

LEAST_APERTURE_M = 0.005
WIDEST_M = 1.0  # a source between two azimuths of the grid is then still heard at both
_STEP_DEG = 1.5, 6.0  # the finest and the coarsest
_PATH_STEP_M = 0.014  # a quarter of the shortest wavelength
_USUAL_DISTANCE_M = 2.5
_DISTANCES_M = (1.2, 0.75, 0.5, 0.35)
_ELEVATIONS_DEG = (20, -20, 35, 50, 10, -10, 62, -35, 28, 43)
_MOST_SHELLS, _PROBES = 10, 24
_SAME_PATHS_M = 0.005  # RMS: under half a radian at 5 kHz
_SAME_AZIMUTH_DEG, _LEVEL_DEG = 3, 20
_ALL_PAIRS_UP_TO, _PAIRS_A_MIC = 9, 4
_SAME_SPACING_M = 1e-6


@dataclass(frozen=True)
class Grid:
    """Each shell has all the azimuths, at one elevation and distance. The first is level."""

    model: ArrayModel  # about the point from which the places are seen
    azimuths_deg: Doubles  # evenly spaced and rising; not wrapped
    elevations_deg: Doubles  # (shell, azimuth): 0 where a tilted plane's mirage is left out
    distances_m: Doubles  # (shell,)
    wraps: bool  # if not, it is the front of a line, whose back sounds the same
    delays_s: Doubles  # (shell, azimuth, mic), less their mean over the microphones
    pairs: Ints  # (pair, 2)
    mixing: Phasors | None  # (mic, channel), if the model's microphones are virtual

    @classmethod
    def of(cls, model: ArrayModel) -> Self:
        model, mixing = model.phase_form()
        positions = model.positions
        aperture_m = aperture_from_above_m(positions)
        if aperture_m < LEAST_APERTURE_M:
            raise AsdlError(
                f"Seen from above, the microphones span {1000 * aperture_m:.1f} mm, which gives no "
                f"azimuth. Give two or more that are {1000 * LEAST_APERTURE_M:g} mm apart or more "
                "in x or y. Coordinates are in metres."
            )
        half = round(180 / step_deg_for(aperture_m))
        axis_deg = geometry.line_axis_deg(positions)
        if axis_deg is None:
            azimuths_deg = np.arange(-half, half) * 180 / half
        else:
            last_deg = geometry.front_end_deg(axis_deg)
            azimuths_deg = np.linspace(last_deg - 180, last_deg, half + 1)
        pairs, seen = steered_pairs(positions), from_centre(model)
        elevations_deg, distances_m, delays_s = _shells(seen, azimuths_deg)
        places = azimuths_deg, elevations_deg, distances_m
        return cls(seen, *places, axis_deg is None, delays_s, pairs, mixing)

    @property
    def spacings_s(self) -> Doubles:
        """For each pair, the time that sound takes from one to the other."""
        return np.asarray(self.model.crossings_s[*self.pairs.T])

    @property
    def pair_weights(self) -> Doubles:
        """They sum to 1. Echoes reach close microphones alike, so those pairs count less."""
        weights = np.sqrt(self.spacings_s)
        return np.asarray(weights / weights.sum())

    @property
    def directions(self) -> Doubles:
        """(place, xyz), a shell after another."""
        return geometry.direction(self.azimuths_deg, self.elevations_deg).reshape(-1, 3)

    def phases(self, directions: Doubles, frequencies_hz: Doubles) -> Phasors:
        """(direction, mic, bin): the responses to plane waves, with a size of 1."""
        responses = self.model.responses(directions, frequencies_hz).T.astype(np.complex64, "C")
        return np.asarray(responses / (np.abs(responses) + 1e-30))

    def cross_responses(self, directions: Doubles, frequencies_hz: Doubles) -> Floats:
        """(real or imaginary, direction, pair, bin), weighted so that a perfect match gives 1."""
        phases, (first, second) = self.phases(directions, frequencies_hz), self.pairs.T
        cross = phases[:, first] * phases[:, second].conj()
        cross *= (self.pair_weights[:, None] / len(frequencies_hz)).astype(np.float32)
        return np.array([cross.real, cross.imag])

    @property
    def step_deg(self) -> float:
        return float(self.azimuths_deg[1] - self.azimuths_deg[0])

    def folded_deg(self, azimuth_deg: Doubles, elevation_deg: Doubles | float = 0.0) -> Doubles:
        """Behind or above a line, the level azimuth in front of it that sounds the same."""
        if self.wraps:
            return azimuth_deg
        first_deg, positions = self.azimuths_deg[0], self.model.positions
        if geometry.is_line(positions):
            axis = np.linalg.svd(positions - positions.mean(axis=0)).Vh[0]
            along = geometry.direction(azimuth_deg, np.nan_to_num(elevation_deg)) @ axis
            cosines = along / (geometry.direction(first_deg) @ axis)
            return np.asarray(first_deg + np.degrees(np.arccos(cosines.clip(-1, 1))))
        return np.asarray(first_deg + np.abs(geometry.wrapped_deg(azimuth_deg - first_deg)))


def step_deg_for(aperture_m: float) -> float:
    return float(np.clip(np.degrees(_PATH_STEP_M / aperture_m), *_STEP_DEG))


def aperture_from_above_m(positions: Doubles) -> float:
    return float(geometry.distances_m(positions[:, :2]).max())


def tells_azimuth_like(some: Doubles, positions: Doubles) -> bool:
    """Whether some of an array's microphones settle every azimuth that all of them do."""
    if len(some) < 2 or aperture_from_above_m(some) < LEAST_APERTURE_M:
        return False
    if geometry.line_axis_deg(positions) is not None:
        return True
    return geometry.line_axis_deg(some) is None and (_is_tilted(positions) or not _is_tilted(some))


def tells_elevation_like(some: Doubles, positions: Doubles) -> bool:
    """Whether some of an array's microphones are no flatter than all of them."""
    if geometry.is_line(some):
        return geometry.is_line(positions)
    return geometry.plane_normal(some) is None or geometry.plane_normal(positions) is not None


def _is_tilted(positions: Doubles) -> bool:
    """Whether they lie in a plane that mirrors a raised source to another azimuth."""
    return (geometry.tilt_deg(positions) or 0) > _LEVEL_DEG


def central(positions: Doubles) -> Ints:
    """All the microphones of an array that is narrow enough, and else those near its middle."""
    span_m = geometry.distances_m(positions).max()
    if span_m <= 1.02 * WIDEST_M:
        return np.arange(len(positions))
    from_middle_m = np.linalg.norm(positions - positions.mean(axis=0), axis=1)
    near = np.flatnonzero(from_middle_m <= WIDEST_M / 2)
    if not tells_azimuth_like(positions[near], positions):
        raise AsdlError(
            f"The microphones span {span_m:.3g} m, and the model steered needs some within "
            f"{WIDEST_M / 2:g} m of their middle. Pick channels that span {WIDEST_M:g} m or less, "
            "or use the model srp."
        )
    return near


def from_centre(model: ArrayModel) -> ArrayModel:
    """Azimuths are seen from the origin, unless that is clearly no part of the array."""
    centre = model.positions.mean(axis=0)
    if np.hypot(*centre[:2]) <= max(aperture_from_above_m(model.positions), 0.3):
        centre[:2] = 0
    return model.about(centre)


def _shells(model: ArrayModel, azimuths_deg: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """`Grid`'s elevations, distances and delays. A shell is kept if it sounds new."""
    reach_m = float(np.linalg.norm(model.positions, axis=1).max())
    usual_m, normal = max(_USUAL_DISTANCE_M, 4 * reach_m), geometry.plane_normal(model.positions)
    near = [distance_m for distance_m in _DISTANCES_M if distance_m > 1.2 * reach_m]
    candidates = [
        (0, usual_m),
        *product((0,), (4 * usual_m, *near)),
        *product(_ELEVATIONS_DEG[:4], (usual_m, *near[1:2])),
        *product(_ELEVATIONS_DEG[4:], (usual_m,)),
    ]
    elevations_deg, distances_m, shells = [], [], list[Doubles]()
    for elevation_deg, distance_m in candidates:
        up_deg = np.full(len(azimuths_deg), float(elevation_deg))
        if normal is not None and not _is_tilted(model.positions):
            up_deg = np.copysign(up_deg, -1 if model.overhead else 1)
        elif normal is not None:
            ways = geometry.direction(azimuths_deg, up_deg)
            up_deg[_mirrors_a_likelier(ways, normal, azimuths_deg)] = 0
        delays_s = model.arrivals_s(geometry.direction(azimuths_deg, up_deg), distance_m)
        delays_s -= delays_s.mean(axis=1, keepdims=True)
        if not shells or _novelty_s(delays_s, shells) > _SAME_PATHS_M / model.speed_of_sound:
            elevations_deg.append(up_deg)
            distances_m.append(distance_m)
            shells.append(delays_s)
        if len(shells) == _MOST_SHELLS:
            break
    return np.array(elevations_deg), np.array(distances_m), np.array(shells)


def _novelty_s(delays_s: Doubles, shells: list[Doubles]) -> float:
    """The RMS difference between a shell's delays and those of the most similar known places."""
    known, new = np.concatenate(shells), delays_s[:: len(delays_s) // _PROBES]
    squares = (new**2).sum(axis=1)[:, None] + (known**2).sum(axis=1) - 2 * new @ known.T
    return float(np.sqrt(abs(squares.min(axis=1).mean()) / new.shape[1]))


def _mirrors_a_likelier(ways: Doubles, normal: Doubles, azimuths_deg: Doubles) -> Bools:
    """Which directions a tilted plane hears like another of the grid that is more nearly level."""
    mirrored_deg, up_deg = geometry.angles_deg(ways - 2 * np.outer(ways @ normal, normal))
    on_grid = (mirrored_deg - azimuths_deg[0]) % 360 <= np.ptp(azimuths_deg) + _STEP_DEG[1]
    own_deg, own_up_deg = geometry.angles_deg(ways)
    is_elsewhere = np.abs(geometry.wrapped_deg(mirrored_deg - own_deg)) > _SAME_AZIMUTH_DEG
    return np.asarray(on_grid & is_elsewhere & (np.abs(up_deg) < np.abs(own_up_deg)))


def steered_pairs(positions: Doubles) -> Ints:
    """All of them; or, so that cost stays linear, about four a microphone, of varied spacings."""
    pairs = np.array(np.triu_indices(len(positions), 1)).T
    if len(positions) <= _ALL_PAIRS_UP_TO:
        return pairs
    spacings_m = geometry.distances_m(positions)[*pairs.T]
    order = spacings_m.argsort()
    alike = np.split(order, np.flatnonzero(np.diff(spacings_m[order]) > _SAME_SPACING_M) + 1)
    # Steps of the golden ratio spread any count of picks evenly, starting from the widest.
    picks = (np.arange(3 * len(alike)) * 0.618034 % 1 * len(alike)).astype(int)
    chosen = [alike[-1 - pick] for pick in dict.fromkeys(picks.tolist())]
    enough = np.searchsorted(
        np.cumsum([len(some) for some in chosen]), _PAIRS_A_MIC * len(positions)
    )
    return np.asarray(pairs[np.sort(np.concatenate(chosen[: max(int(enough) + 1, 4)]))])
