"""Read one talker's labels: a table of frames, a table of intervals, or an Audacity track."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.labels.talker import ACTIVE, AZIMUTH, FIELDS, MAX_FRAMES, X
from asdl.pipeline.manifest import Rig, Views
from asdl.pipeline.tables import Table, bare_table, find_table

_HEADERS = (("frame", "active"), ("start", "end"))
# In Audacity: `-30`, `30°`, `az=30`, `Ann: -30`, `Ann: 12.5 deg`. Not `speaker 1` or `Speaker: 1`.
_NAMED_AZIMUTH = re.compile(
    r"(?i)(?:(?:.*\W)?az(?:imuth)?[=:\s]*|.*[=:]\s*(?=[-+−]|.*(?:°|deg)))?"
    r"([-+−]?[\d.,]+)\s*(?:°|deg\w*)?"
)
_NOT_SPEECH = {"silence", "silent", "sil", "pause", "noise", "none"}


def read_labels(path: Path, rig: Rig, frames: int | None, at_least: int = 1) -> Floats:
    """The labels of a recording that is `frames` label frames long.

    If that is not known, the recording lasts as long as its labels, or `at_least` frames.
    """
    table = find_table(path, _HEADERS) or _audacity(path)
    if ("azimuth" in table.columns) == ("x" in table.columns):
        raise AsdlError(
            f"{path} has the columns {', '.join(table.columns)}. It needs exactly one of azimuth "
            "(degrees) and x (pixels); its values may be blank."
        )
    rows = np.full((len(table.lines), len(FIELDS)), np.nan, np.float32)
    rows[:, ACTIVE] = active = table.numbers("active") if "active" in table.columns else 1
    table.require((active == 0) | (active == 1), "active", "Give 0 or 1.")
    if "azimuth" in table.columns:
        rows[:, AZIMUTH], view, count = _azimuths(table), np.zeros(len(rows), np.int64), 1
    else:
        views = rig.views
        rows[:, X], view, count = _pixels(table, views), _views(table, views), views.count
    rows[rows[:, ACTIVE] == 0, ACTIVE + 1 :] = np.nan
    fps, by_frame = float(rig.fps), {"frame", "active"} <= table.columns.keys()
    times = table.whole_numbers("frame") if by_frame else _seconds(table, "end")
    if frames is None:
        last = times.max() + 1 if by_frame else np.ceil(times.max() * fps)
        frames = int(min(max(last, at_least, 1), MAX_FRAMES // count))
    labels = np.full((frames, count, len(FIELDS)), np.nan, np.float32)
    (_fill_frames if by_frame else _fill_intervals)(labels, table, rows, view, fps)
    return labels


def counts_frames(path: Path) -> bool:
    """Whether the file is a table of frames, which means nothing without a frame rate."""
    return find_table(path, _HEADERS[:1]) is not None


def _fill_frames(labels: Floats, table: Table, rows: Floats, view: Ints, fps: float) -> None:
    frame, frames = table.whole_numbers("frame"), len(labels)
    table.require(
        (frame >= 0) & (frame < frames),
        "frame",
        f"The audio has frames 0 to {frames - 1}. Check fps in the manifest, that frames count "
        "from 0, and that these are this recording's labels.",
    )
    labels[frame, view] = rows
    agree = np.isclose(labels[frame, view], rows, equal_nan=True).all(axis=1)
    table.require(
        agree,
        "frame",
        f"Another row says something else about that frame, at {frame[agree.argmin()] / fps:.2f} "
        "s. Label one talker at a time.",
    )


def _seconds(table: Table, column: str) -> Doubles:
    clock = [":" in cell for cell in table.columns[column]]
    table.require(np.logical_not(clock), column, "Give seconds, as in 63.5.")
    return table.filled(column) * table.scale(column, {"s": 1.0, "ms": 1e-3})


def _fill_intervals(labels: Floats, table: Table, rows: Floats, view: Ints, fps: float) -> None:
    """A frame belongs to the interval that holds its middle. All other frames are silent."""
    start, end, frames = _seconds(table, "start"), _seconds(table, "end"), len(labels)
    table.require(start >= 0, "start", "Give seconds from the start of the recording.")
    table.require(end > start, "end", "An interval must end after it starts.")
    table.require(
        end <= (frames + 1) / fps,
        "end",
        f"The audio lasts {frames / fps:.2f} s. Give seconds, or a heading such as end (ms).",
    )
    labels[:, np.unique(view), ACTIVE] = 0
    order = np.lexsort((end, start, view))
    for before, row in zip([None, *order], order, strict=False):
        if before is not None and view[before] == view[row] and start[row] < end[before] - 1e-6:
            twins = [np.r_[start[n], end[n], rows[n]] for n in (before, row)]
            if not np.array_equal(twins[0], twins[1], equal_nan=True):
                raise AsdlError(
                    f"{table.path}, lines {table.lines[before]} and {table.lines[row]}: two "
                    f"intervals overlap from {start[row]:g} to {min(end[before], end[row]):g} s. "
                    "Label one talker at a time."
                )
        first, stop = (math.ceil(time[row] * fps - 0.5 - 1e-9) for time in (start, end))
        labels[first:stop, view[row]] = rows[row]


def _audacity(path: Path) -> Table:
    try:
        table = bare_table(path, ("start", "end", "azimuth"), skip=("\\",))  # \ is a spectral range
    except AsdlError:
        table = None
    # Without a header, `0,1,30` might be a frame or an interval; Audacity writes 0.000000.
    if (
        not table
        or not table.lines
        or not all(re.search(r"[.,]\d", c) for c in table.columns["end"])
    ):
        raise AsdlError(
            f"{path} has no header row that we know, and is not an Audacity label track. Start it "
            "with frame,active,azimuth or start,end,azimuth, and save it as UTF-8."
        )
    names = [cell.strip() for cell in table.columns["azimuth"]]
    found = [_NAMED_AZIMUTH.fullmatch(name[:200]) for name in names]
    table.require(
        [
            bool(match) or not re.search(r"\d", name)
            for match, name in zip(found, names, strict=True)
        ],
        "azimuth",
        "Name a label by its azimuth, as in -30 or Ann: 30°; or without digits if that is unknown.",
    )
    active = ["0" if name.lower() in _NOT_SPEECH else "1" for name in names]
    read = {"azimuth": [match[1] if match else "" for match in found], "active": active}
    return replace(table, columns=table.columns | read)


def _azimuths(table: Table) -> Doubles:
    azimuth = table.numbers("azimuth") * table.scale("azimuth", {"deg": 1, "rad": 180 / np.pi})
    table.require(~(np.abs(azimuth) > 360), "azimuth", "Give degrees, from -360 to 360.")
    return geometry.wrapped_deg(azimuth)


def _pixels(table: Table, views: Views) -> Doubles:
    if views.width is None:
        raise AsdlError(f"{table.path} is in pixels. Add `views: {{width: ...}}` to the manifest.")
    x = table.numbers("x", may_reach_1000=True) * table.scale("x", {"px": 1})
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
