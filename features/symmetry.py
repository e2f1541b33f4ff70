"""Quarter turns and reflections of the sound field that can be done exactly on cached planes.

Ambisonics has all 16. A microphone array has those that map it onto itself. A flat array
hears its two sides alike, and a line all directions around it: what an array cannot hear is never
changed in the labels. A measured body has none, wherever its microphones are.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.bodies.measured import Measurements
from asdl.features.planes import Plane
from asdl.features.sets import eigenvector, intensity
from asdl.features.settings import Settings

_SAME_PLACE_M = 1e-3
_QUARTER = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
MATRICES = [
    np.linalg.matrix_power(_QUARTER, quarters) * np.array([1, y, z])
    for z, y, quarters in product((1, -1), (1, -1), range(4))
]


@dataclass(frozen=True)
class Symmetry:
    """Each new plane is `mixing` applied to the old ones; then some are reversed or wrapped."""

    matrix: Doubles  # takes a source's direction to its new one
    mixing: Floats
    reversed_lags: list[int]
    periods: dict[int, Floats]  # of phase differences, by bin

    def __call__(self, features: Floats) -> Floats:
        """From (channel, time, bin), neither normalised nor pooled."""
        new = np.tensordot(self.mixing, features, axes=1)
        new[self.reversed_lags] = np.roll(new[self.reversed_lags, :, ::-1], 1, axis=2)
        for channel, period in self.periods.items():
            new[channel] -= period * np.rint(new[channel] / period)
        return np.asarray(new)


def _heard_by(settings: Settings, matrix: Doubles) -> dict[int, tuple[int, float]]:
    """For each channel, the one whose signal it takes over, and with what sign."""
    if settings.array.ambisonic:
        old = np.abs(matrix).argmax(axis=1)
        xyz = intensity.XYZ
        return {0: (0, 1.0)} | {xyz[a]: (xyz[b], matrix[a, b]) for a, b in enumerate(old)}
    positions = settings.array.positions
    apart = np.linalg.norm((positions @ matrix)[:, None] - positions, axis=2)
    return {m: (int(row.argmin()), 1.0) for m, row in enumerate(apart) if row.min() < _SAME_PLACE_M}


def _symmetry(settings: Settings, planes: Sequence[Plane], matrix: Doubles) -> Symmetry:
    """Raises LookupError if a new plane cannot be had from the old ones."""
    taken, row = _heard_by(settings, matrix), {plane: n for n, plane in enumerate(planes)}
    mixing, reversed_lags, periods = np.zeros((len(planes),) * 2, np.float32), [], {}
    frequencies_hz = settings.transform.frequencies_hz[settings.linear_bins]
    wavelengths_m = settings.array.speed_of_sound / frequencies_hz.clip(1)
    for n, plane in enumerate(planes):
        mics, signs = zip(*(taken[mic] for mic in plane.mics), strict=True)
        if plane.kind in ("logmel", "power"):
            mixing[n, row[Plane(plane.kind, mics)]] = 1
        elif plane.kind == "intensity":
            mixing[n, row[intensity.component(mics[1])]] = signs[1]
        elif plane.kind == "gcc":
            flipped = Plane("gcc", mics) not in row
            mixing[n, row[Plane("gcc", mics[::-1] if flipped else mics)]] = signs[0] * signs[1]
            if flipped:
                reversed_lags.append(n)
        elif plane.kind in ("ipd", "nipd") and not settings.array.ambisonic:
            for mic, sign in zip(mics, (-1, 1), strict=True):
                if mic != plane.mics[0]:
                    mixing[n, row[Plane(plane.kind, (plane.mics[0], mic))]] = sign
            periods[n] = np.asarray(wavelengths_m if plane.kind == "nipd" else 1, np.float32)
        elif plane.kind in eigenvector.KINDS and not settings.array.ambisonic:
            # The reference decides which bins are kept, so it must stay in its place.
            mixing[n, row[eigenvector.plane(mics[0], mics[1], mics, plane.kind)]] = 1
        else:
            raise KeyError(plane)
    return Symmetry(matrix, mixing, reversed_lags, periods)


def _unheard_axes(settings: Settings, planes: Sequence[Plane]) -> Doubles:
    """Unit vectors (axis, 3) along which these planes' microphones have no extent."""
    if settings.array.ambisonic:
        return np.empty((0, 3))
    positions = settings.array.positions[sorted({mic for plane in planes for mic in plane.mics})]
    axes = np.linalg.svd(positions - positions.mean(axis=0)).Vh
    return np.asarray(axes[np.ptp(positions @ axes.T, axis=0) < _SAME_PLACE_M])


def _is_same_on_planes(one: Symmetry, other: Symmetry) -> bool:
    return np.array_equal(one.mixing, other.mixing) and one.reversed_lags == other.reversed_lags


def symmetries(settings: Settings, planes: Sequence[Plane]) -> list[Symmetry]:
    """The first changes nothing, and no two do the same to the planes."""
    found = [Symmetry(MATRICES[0], np.eye(len(planes), dtype=np.float32), [], {})]
    if not settings.array.has_model or isinstance(settings.array.body, Measurements):
        return found
    unheard = _unheard_axes(settings, planes)
    for matrix in MATRICES[1:]:
        if not np.allclose(unheard @ matrix.T, unheard, atol=0.1):
            continue
        with suppress(LookupError):
            symmetry = _symmetry(settings, planes, matrix)
            if not any(_is_same_on_planes(symmetry, other) for other in found):
                found.append(symmetry)
    return found
