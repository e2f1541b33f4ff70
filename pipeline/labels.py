"""One talker's labels: from a file, to the store's array, to a network's targets.

The array is float32 (frame, view, field), with NaN for whatever is not known. It keeps positions
in the file's own unit. Labels in azimuth hold for every view, and have one row a frame.
"""

from pathlib import Path

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.manifest import Views
from asdl.pipeline.tables import Table, find_table

FIELDS = ("active", "azimuth_deg", "x_px")
ACTIVE, AZIMUTH, X = range(3)


def read_labels(path: Path, frames: int, views: Views) -> Floats:
    """The labels of a recording that is `frames` label frames long."""
    table = find_table(path, [("frame", "active")])
    if table is None:
        raise AsdlError(
            f"{path} has no header row that we know. Start it with frame,active,azimuth or "
            "frame,active,x,view, and save it as UTF-8."
        )
    if ("azimuth" in table.columns) == ("x" in table.columns):
        raise AsdlError(
            f"{path} has the columns {', '.join(table.columns)}. It needs exactly one of azimuth "
            "(degrees) and x (pixels); its values may be blank."
        )
    frame = table.whole_numbers("frame")
    table.require(
        (frame >= 0) & (frame < frames),
        "frame",
        f"The audio has frames 0 to {frames - 1}. Check fps in the manifest, that frames count "
        "from 0, and that these are this recording's labels.",
    )
    rows = np.full((len(frame), len(FIELDS)), np.nan, np.float32)
    rows[:, ACTIVE] = active = table.numbers("active")
    table.require((active == 0) | (active == 1), "active", "Give 0 or 1.")
    if "azimuth" in table.columns:
        rows[:, AZIMUTH], view, count = _azimuths(table), np.zeros_like(frame), 1
    else:
        rows[:, X], view, count = _pixels(table, views), _views(table, views), views.count
    rows[active == 0, ACTIVE + 1 :] = np.nan
    labels = np.full((frames, count, len(FIELDS)), np.nan, np.float32)
    labels[frame, view] = rows
    table.require(
        np.isclose(labels[frame, view], rows, equal_nan=True).all(axis=1),
        "frame",
        "Another row says something else about that frame. Label one talker at a time.",
    )
    return labels


def _azimuths(table: Table) -> Doubles:
    azimuth = table.numbers("azimuth")
    table.require(~(np.abs(azimuth) > 360), "azimuth", "Give degrees, from -360 to 360.")
    return geometry.wrapped_deg(azimuth)


def _pixels(table: Table, views: Views) -> Doubles:
    if views.width is None:
        raise AsdlError(f"{table.path} is in pixels. Add `views: {{width: ...}}` to the manifest.")
    x = table.numbers("x", may_reach_1000=True)
    near = ~(np.abs(x / views.width - 0.5) > 0.75)
    table.require(near, "x", f"The image is {views.width:g} pixels wide. Check views: width.")
    if views.width > 10 and not (x > 1).any():
        remedy = f"No x is over 1. Give pixels: multiply by the width, {views.width:g}."
        table.require(~((x > 0) & (x < 1)), "x", remedy)
    return x


def _views(table: Table, views: Views) -> Ints:
    if "view" not in table.columns:
        if views.count > 1:
            raise AsdlError(f"{table.path} has no view column. Add one: there are {views.count}.")
        return np.zeros(len(table.lines), np.int64)
    view = table.whole_numbers("view")
    remedy = f"Views count from 1 to {views.count}, the manifest's views: count."
    table.require((view >= 1) & (view <= views.count), "view", remedy)
    return view - 1


def targets(labels: Floats, views: Views, field_of_view_deg: float) -> Floats:
    """(frame, view, [position from 0 to 1, active]), with NaN for what is not known."""
    offsets = views.offsets or [0.0] * views.count
    position = geometry.image_position(labels[..., AZIMUTH], field_of_view_deg, offsets)
    if views.width is not None:
        position[np.abs(position - 0.5) > 0.5] = np.nan  # heard, but outside this camera's image
        position = np.where(np.isnan(labels[..., X]), position, labels[..., X] / views.width)
    active = np.broadcast_to(labels[..., ACTIVE], position.shape)
    return np.stack([position, active], axis=-1).astype(np.float32)
