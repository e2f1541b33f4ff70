"""Axes and signs. Metres; x forward, y left, z up; azimuth in degrees, positive to the left."""

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError

MAX_MICS = 256
MAX_APERTURE_M = 10.0
MIN_SPACING_M = 1e-4
_THIN_M = 0.004  # RMS: a few strokes of a ruler, and under a radian at 6 kHz between the two sides
_ALONG_X_DEG = 5


def checked_positions(mics: ArrayLike) -> Doubles:
    """Coordinates as a (microphones, 3) array, or an error that says what is wrong with them."""
    try:
        positions = np.array(mics, dtype=np.float64)
    except (TypeError, ValueError):
        positions = np.empty(0)
    if positions.ndim != 2 or positions.shape[1] != 3 or not np.isfinite(positions).all():
        raise AsdlError("mics needs one row of three finite numbers, [x, y, z], a microphone.")
    if not 1 <= len(positions) <= MAX_MICS:
        raise AsdlError(f"mics has {len(positions)} rows. Give 1 to {MAX_MICS} microphones.")
    apart = distances_m(positions)
    if apart.max() > MAX_APERTURE_M:
        raise AsdlError(
            f"mics spans {apart.max():g} m, and the limit is {MAX_APERTURE_M:g} m. Coordinates "
            "are in metres: divide millimetres by 1000, or centimetres by 100."
        )
    coincident = np.argwhere(np.triu(apart < MIN_SPACING_M, 1))
    if len(coincident):
        i, j = coincident[0]
        raise AsdlError(
            f"microphones {i + 1} and {j + 1} have the same position, {positions[i].tolist()}. "
            "Give each channel its own coordinates."
        )
    return positions


def distances_m(positions: Doubles) -> Doubles:
    return np.asarray(np.linalg.norm(positions[:, None] - positions, axis=-1))


def direction(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> Doubles:
    """Unit vectors (..., 3) that point at the source."""
    azimuth, up = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack([np.cos(azimuth) * np.cos(up), np.sin(azimuth) * np.cos(up), np.sin(up)], -1)


def even_directions(count: int) -> Doubles:
    """Unit vectors (count, 3) on a Fibonacci spiral, each with a like share of the sphere."""
    heights = (2 * np.arange(count) + 1) / count - 1
    return direction(np.arange(count) * 180 * (3 - np.sqrt(5)), np.degrees(np.arcsin(heights)))


def angles_deg(vectors: ArrayLike) -> tuple[Doubles, Doubles]:
    """The azimuth and elevation of vectors (..., 3)."""
    x, y, z = np.moveaxis(np.asarray(vectors, float), -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def separation_deg(first: Doubles, second: Doubles) -> Doubles:
    """The angle between each of some unit vectors and each of some others."""
    return np.asarray(np.degrees(np.arccos(np.clip(first @ second.T, -1, 1))))


def _thin_axis(positions: Doubles) -> Doubles | None:
    """The unit vector along which an array is too thin to be heard, or to be measured, if any."""
    centred = positions - positions.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(positions))
    thin_m, *_, long_m = np.sqrt(np.abs(variances))
    is_thin = thin_m <= np.clip(_THIN_M, 0.01 * long_m, 0.2 * long_m)
    return axes[:, 0] if long_m and is_thin else None


def plane_normal(positions: Doubles) -> Doubles | None:
    """The unit normal of the microphones' plane, if they lie in one and in only one."""
    normal = _thin_axis(positions)
    if normal is None:
        return None
    in_plane = np.linalg.svd(normal[None]).Vh[1:]
    return normal if _thin_axis(positions @ in_plane.T) is None else None


def tilt_deg(positions: Doubles) -> float | None:
    """Of the microphones' plane, from 0 if it is level to 90; None if they have no one plane."""
    normal = plane_normal(positions)
    return None if normal is None else float(np.degrees(np.arccos(min(abs(normal[2]), 1))))


def is_line(positions: Doubles) -> bool:
    """Whether they lie on one straight line, in any direction."""
    return _thin_axis(positions) is not None and plane_normal(positions) is None


def line_axis_deg(positions: Doubles) -> float | None:
    """The azimuth, from 0 to 180, of a level line whose two sides the array hears alike.

    Such an array is nearly a line as seen from above, or a plane that is nearer upright than
    flat. None if there is no such line.
    """
    normal = _thin_axis(positions[:, :2])
    if normal is None:
        normal = plane_normal(positions)
        if normal is None or abs(normal[2]) > np.hypot(*normal[:2]):
            return None
    return float(np.degrees(np.arctan2(normal[0], -normal[1])).round(6) % 180)


def is_ring(positions: Doubles) -> bool:
    """Whether moving each channel on to the next microphone only turns the array."""
    apart_m = distances_m(positions)
    return bool(np.abs(apart_m - np.roll(apart_m, 1, axis=(0, 1))).max() < _THIN_M)


def front_end_deg(axis_deg: float) -> float:
    """A line's front is the 180° up to this: the side that x points to, or else the left."""
    return axis_deg if axis_deg > _ALONG_X_DEG else axis_deg + 180


def wrapped_deg(angle_deg: ArrayLike) -> Doubles:
    """The same angle in [-180, 180)."""
    return (np.asarray(angle_deg, np.float64) + 180) % 360 - 180


def image_position(
    azimuth_deg: ArrayLike, field_of_view_deg: float, offset_deg: ArrayLike = 0.0
) -> Doubles:
    """Where an azimuth falls in a view: 0 at the left edge, 1 at the right."""
    return 0.5 - wrapped_deg(np.subtract(azimuth_deg, offset_deg)) / field_of_view_deg


def azimuth_of(
    position: ArrayLike, field_of_view_deg: float, offset_deg: ArrayLike = 0.0
) -> Doubles:
    """The inverse of `image_position`."""
    return wrapped_deg(np.add(np.subtract(0.5, position) * field_of_view_deg, offset_deg))
