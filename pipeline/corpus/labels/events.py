"""Sound events with classes: DCASE's files, a list of rows, and stacked tracks.

A list is float64 (event, [frame, class, source, x, y, z]), with unit vectors, in the file's order.
Stacked tracks are float32 (frame, track, field). A frame's events drop to the lowest tracks, in the
order of their sources. An empty cell has the origin, and the count of classes as its class.
"""

from functools import partial
from pathlib import Path

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labelling import Events
from asdl.pipeline.corpus.labels.overlap import slots
from asdl.pipeline.corpus.labels.sharing import roster_of
from asdl.pipeline.corpus.manifest import Recording, Rig, beside
from asdl.pipeline.io.tables import DEGREES, Table, bare_table, find_table

FIELDS = ("x", "y", "z", "class", "row")  # the official scores depend on a frame's order of rows
CLASS, ROW = 3, 4
MAX_FRAMES, MAX_AT_ONCE = 10**7, 256
_POLAR = ("frame", "class", "source", "azimuth", "elevation")
_CARTESIAN = ("frame", "class", "source", "x", "y", "z")
FORMS = {
    "polar": (_POLAR, (*_POLAR, "distance")),
    "cartesian": (_POLAR, _CARTESIAN, (*_CARTESIAN, "distance")),
}
_NAMING = ("recording", "file", "filename")
_OF_SEVERAL = [(name, *_POLAR) for name in _NAMING]
# What each year's baseline writes after z. No model of ours estimates that distance.
ROW_ENDS = {2022: "", 2023: ",0", 2024: ",0"}
_STEREO = ("azimuth", "distance", "onscreen")
_NOT_STEREO = (
    f"the stereo columns of DCASE 2025 ({', '.join(_STEREO)}), which give no elevation. "
    "Give files of 2022 to 2024."
)


def read_events(path: Path, classes: int, form: str, *, certain: bool = False) -> Doubles:
    """Five columns are polar. What more are cannot be told from the file, so the caller says.

    `certain` means that the user stated the form, so that long vectors are not taken for stereo.
    Rows of the one frame after the last are dropped, as rounding can put them there.
    """
    table = _table(path, form)
    for column in table.columns.keys() & _NAMING:
        names = table.texts(column)
        remedy = "That is a second recording. Give each its own file, or use a manifest."
        table.require([name == names[0] for name in names], column, remedy)
    return _listed(table, classes, form, MAX_FRAMES, certain=certain)


def recording_events(
    manifest: Path,
    rig: Rig,
    recording: Recording,
    classes: int,
    form: str = "polar",
    frames: int = MAX_FRAMES,
    *,
    certain: bool = False,
) -> Doubles:
    """Like `read_events`, of the recording's own rows in its label file."""
    table = roster_of(rig).own_rows(manifest, str(recording.labels), recording, _READERS[form])
    return _listed(table, classes, form, frames, certain=certain)


def recording_tracks(manifest: Path, rig: Rig, recording: Recording, frames: int) -> Floats:
    """The stacked tracks of a recording that is `frames` label frames long."""
    listed = recording_events(manifest, rig, recording, rig.events.classes, frames=frames)
    if recording.split == "test":
        require_some(listed, beside(manifest, str(recording.labels)))
    return stacked(listed, frames, rig.events)


def _table(path: Path, form: str) -> Table:
    """Columns go by their order, unless a header names a recording's as well."""
    if find_table(path, [_STEREO], may_be_empty=True):
        raise AsdlError(f"{path} has {_NOT_STEREO}")
    return find_table(path, _OF_SEVERAL) or bare_table(path, *FORMS[form])


_READERS = {form: partial(_table, form=form) for form in FORMS}


def _listed(table: Table, classes: int, form: str, frames: int, *, certain: bool) -> Doubles:
    path = table.path
    if not (certain and form == "cartesian") and _looks_stereo(table):
        if form == "cartesian":
            otherwise = "If they are x, y, z, give --prediction-form cartesian."
        else:
            otherwise = "If the fifth is an elevation, delete the sixth."
        raise AsdlError(f"{path} seems to have {_NOT_STEREO} {otherwise}")
    frame, kind, source = (table.whole_numbers(name) for name in _POLAR[:3])
    remedy = f"Give frames of 100 ms, from 0 to {frames - 1}."
    table.require((frame >= 0) & (frame <= frames), "frame", remedy)
    table.require((kind >= 0) & (kind < classes), "class", f"Give 0 to {classes - 1}.")
    _, which, crowd = np.unique(frame, return_inverse=True, return_counts=True)
    table.require(crowd[which] <= MAX_AT_ONCE, "frame", f"The limit is {MAX_AT_ONCE} rows a frame.")
    if "azimuth" not in table.columns:
        vectors = np.stack([table.filled(axis) for axis in "xyz"], axis=1)
        largest = np.abs(vectors).max(axis=1, keepdims=True)
        table.require(largest[:, 0] > 0, "x", "The origin is no direction: leave the row out.")
        if "distance" in table.columns:
            table.numbers("distance")  # unused, but it must not be text
        vectors /= largest
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    else:
        azimuth = table.filled("azimuth") * table.scale("azimuth", DEGREES)
        elevation = table.filled("elevation") * table.scale("elevation", DEGREES)
        table.require(np.abs(azimuth) <= 360, "azimuth", "Give degrees, from -360 to 360.")
        remedy = "Give degrees. A distance here is DCASE 2025's stereo form, which is not read."
        table.require(np.abs(elevation) <= 180, "elevation", remedy)
        if "distance" in table.columns:
            length = np.linalg.norm([azimuth, elevation, table.filled("distance")], axis=0)
            remedy = "These look like x, y, z, but six columns of labels end in a distance in cm."
            table.require(np.full(len(length), length.max(initial=0) > 2), "distance", remedy)
        vectors = geometry.direction(azimuth, elevation)
    return np.column_stack([frame, kind, source, vectors])[frame < frames]


def _looks_stereo(table: Table) -> bool:
    """Whether six columns end in distances in cm, and then 0 or 1."""
    if len(table.columns) != 6 or table.columns.keys() & _NAMING:
        return False
    distance_cm, onscreen = (table.numbers(name) for name in list(table.columns)[4:])
    return bool(
        np.isin(onscreen, (0, 1)).all() and (distance_cm >= 0).all() and (distance_cm >= 30).any()
    )


def require_some(reference: Doubles, path: Path) -> None:
    """Scoring ends at the last labelled frame, so without any, no false alarm would count."""
    if not len(reference):
        raise AsdlError(f"{path} is empty, so nothing would be scored. Leave it out of the test.")


def stacked(listed: Doubles, frames: int, events: Events) -> Floats:
    """With as many tracks as the overlap limit, or more if need be: scores count every event."""
    frame, kind, source = listed[:, :3].astype(int).T
    order = np.arange(len(listed))
    track, row = slots(frame, source, order), slots(frame, order)
    tracks = np.zeros(
        (frames, max(events.overlap, track.max(initial=0) + 1), len(FIELDS)), np.float32
    )
    tracks[..., CLASS] = events.classes
    tracks[frame, track] = np.column_stack([listed[:, 3:], kind, row])
    return tracks


def unstacked(tracks: Floats, classes: int) -> Doubles:
    """From labels, or from a network's output, which has no rows."""
    frame, track = np.nonzero(tracks[..., CLASS] < classes)
    cells = tracks[frame, track].astype(float)
    units = cells[:, :3] / np.linalg.norm(cells[:, :3], axis=1, keepdims=True)
    order = np.lexsort((cells[:, ROW] if cells.shape[1] > ROW else track, frame))
    return np.column_stack([frame, cells[:, CLASS], track, units])[order]


def prediction_text(listed: Doubles, year: int) -> str:
    return "".join(
        f"{frame:.0f},{kind:.0f},0,{x:.5f},{y:.5f},{z:.5f}{ROW_ENDS[year]}\n"
        for frame, kind, _, x, y, z in listed
    )
