"""The label files of TragicTalkers' authors, and the names that they give to cameras."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labels.talker import ACTIVE, BASIC_FIELDS, MAX_FRAMES, X
from asdl.pipeline.corpus.manifest import Rig
from asdl.pipeline.corpus.selection import ALL_SNRS
from asdl.pipeline.io.tables import Table, bare_table, rows_by_key, table_by_position

FPS, WIDTH_PX, VIEWS = 30, 2448, 11
RIG = Rig.model_validate(
    {
        "fps": FPS,
        "field_of_view": 55,
        "snr": list(ALL_SNRS),
        "array": {"channels": 16, "aperture": 0.45},
        "views": {"count": VIEWS, "width": WIDTH_PX},
    }
)
Labels = dict[str, Floats]  # by recording


def cameras(table: Table, column: str) -> tuple[list[str], Ints]:
    """The recording and the view, from 0, of each `<sequence>-camNN` in a column."""
    known = {name: _camera(name) for name in set(table.columns[column])}
    found = [known[name] for name in table.columns[column]]
    table.require([bool(name) for name, _ in found], column, "Give <sequence>-cam01 to -cam22.")
    return [name for name, _ in found], np.array([view for _, view in found])


def _camera(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?i)([^/\\]+)-cam(\d\d)", name.strip())
    if not match or not 1 <= int(match[2]) <= 2 * VIEWS:
        return "", 0
    rig, view = divmod(int(match[2]) - 1, VIEWS)
    return f"{match[1]}-rig{rig + 1}", view


def frames_at(table: Table, column: str) -> Ints:
    """From times in seconds, which the authors round to two decimals."""
    time = table.seconds(column)
    table.require((time >= 0) & (time * FPS < MAX_FRAMES // VIEWS), column, "Give seconds.")
    return np.rint(time * FPS).astype(np.int64)


def _speaking(table: Table, column: str) -> NDArray[np.bool_]:
    words = np.array([cell.strip().upper() for cell in table.columns[column]])
    known = np.isin(words, ["SPEAKING", "NOT_SPEAKING"])
    table.require(known, column, "Give SPEAKING or NOT_SPEAKING.")
    return np.asarray(words == "SPEAKING")


def _enter(
    labels: Labels, name: str, frame: Ints, view: Ints | int, speaks: NDArray[np.bool_], x: Doubles
) -> None:
    """Speech outranks silence, since each actor has a row for every frame."""
    old = labels.get(name, np.empty((0, VIEWS, BASIC_FIELDS), np.float32))
    more = max(int(frame.max()) + 1 - len(old), 0)
    labels[name] = new = np.pad(old, ((0, more), (0, 0), (0, 0)), constant_values=np.nan)
    views = np.broadcast_to(view, frame.shape)
    new[frame, views, ACTIVE] = 0
    new[frame[speaks], views[speaks], ACTIVE], new[frame[speaks], views[speaks], X] = 1, x[speaks]


def read_test_labels(folder: Path) -> Labels:
    """From `GT/<sequence>/<rig>/<sequence>-camNN_GT.csv`."""
    labels: Labels = {}
    for path in sorted(folder.rglob("[!.]*_GT.csv")):
        name, view = _camera(path.name.removesuffix("_GT.csv"))
        table = bare_table(path, ("frame", "x", "y", "actor", "activity"))
        if not name or not table.lines:
            raise AsdlError(f"{path} is empty, or not of a camera 01 to 22. Replace or remove it.")
        frame, speaks = table.whole_numbers("frame"), _speaking(table, "activity")
        table.require((frame >= 0) & (frame < MAX_FRAMES // VIEWS), "frame", "Count from 0.")
        alone = np.bincount(frame, speaks)[frame] < 2
        table.require(alone, "frame", "Two actors speak in it. Label one talker at a time.")
        _enter(labels, name, frame, view, speaks, table.numbers("x", may_reach_1000=True))
    if not labels:
        raise AsdlError(f"{folder} holds no <sequence>-camNN_GT.csv. Give the authors' GT folder.")
    return labels


def read_training_labels(path: Path) -> Labels:
    """From `development_<positions>_<activity>.csv`, whose columns go by their order."""
    table = table_by_position(path, ("name", "time", "position", "known", "activity"))
    (names, view), frame = cameras(table, "name"), frames_at(table, "time")
    known, active = _speaking(table, "known"), _speaking(table, "activity")
    position = np.where(known, table.numbers("position"), np.nan)
    table.require(~(np.abs(position - 0.5) > 0.75), "position", "Give a position from 0 to 1.")
    labels: Labels = {}
    for name, some in rows_by_key(names).items():
        _enter(labels, name, frame[some], view[some], active[some], position[some] * WIDTH_PX)
    return labels
