"""Read talkers' labels: frames, intervals, an Audacity track, or a detector's face boxes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labelling import Labels, Views
from asdl.pipeline.corpus.labels.activity import activity
from asdl.pipeline.corpus.labels.audacity import read_track
from asdl.pipeline.corpus.labels.ava import Detections, plain_name, read_detections
from asdl.pipeline.corpus.labels.faces import Faces, faces_on_frames
from asdl.pipeline.corpus.labels.overlap import Rows, frames_holding
from asdl.pipeline.corpus.labels.sharing import SharedFile, roster_of
from asdl.pipeline.corpus.labels.talker import (
    ACTIVE,
    AZIMUTH,
    ELEVATION,
    FIELDS,
    MAX_FRAMES,
    TALKER,
    X,
    counts,
)
from asdl.pipeline.corpus.manifest import Recording, Rig
from asdl.pipeline.io.tables import DEGREES, Table, find_table

_FRAMES = ("frame", "active")
_PREDICTIONS = ("recording", "frame", "confidence")
_INTERVALS = (
    ("start", "end"),
    ("start", "stop"),
    ("start", "finish"),
    ("begin", "end"),
    ("onset", "offset"),
    ("onset", "end"),
    ("from", "to"),
    ("tmin", "tmax"),
    ("start", "duration"),
    ("begin", "duration"),
    ("onset", "duration"),
)
_AZIMUTHS = ("azimuth", "az", "azi", "doa", "angle")
_ELEVATION = re.compile(r"el(ev?|evation)?[ _]?(angle|deg)?")
_TIME_COLUMN = re.compile(r"(frame[ _]?)?(t|times?|time[ _]?stamp|sec(ond)?s?|start|begin|onset)")
_TIME = re.compile(r"(\d+:){0,2}\d*[.,]?\d+([eE][-+]?\d+)?")


def recording_labels(
    manifest: Path, rig: Rig, recording: Recording, frames: int | None, at_least: int = 1
) -> Labels:
    """The labels of a recording that is `frames` label frames long.

    If that is not known, the recording lasts as long as its labels, or `at_least` frames.
    """
    content = roster_of(rig).own_rows(manifest, str(recording.labels), recording, _content)
    if isinstance(content, Detections):
        faces = faces_on_frames(content, rig, recording, frames, at_least)
        return faces.labels(recording_voice(manifest, rig, recording, faces.shape[0]))
    if recording.videos or recording.voice:
        raise AsdlError(
            f"{manifest}, recording {recording.id!r}: videos and voice go with face boxes, and "
            f"{content.path} has none. Remove them."
        )
    return _table_labels(content, rig, frames, at_least)


def recording_faces(manifest: Path, rig: Rig, recording: Recording, frames: int) -> Faces | None:
    """None unless its labels are a detector's."""
    if recording.labels is None:
        return None
    content = roster_of(rig).own_rows(manifest, recording.labels, recording, _content)
    if isinstance(content, Detections):
        return faces_on_frames(content, rig, recording, frames, 1)
    return None


def recording_voice(manifest: Path, rig: Rig, recording: Recording, frames: int) -> Doubles | None:
    """Each frame's activity, 1, 0 or NaN, by the recording's own file of voice activity."""
    if recording.voice is None:
        return None
    table = roster_of(rig).own_rows(manifest, recording.voice, recording, _content)
    if isinstance(table, Detections):
        raise AsdlError(
            f"{table.table.path} has face boxes, which do not show when nobody speaks. As voice, "
            "give intervals of speech under the header start,end."
        )
    return np.minimum(counts(_table_labels(table, rig, frames, 1, is_voice=True).values), 1)


def recordings_labelled(path: Path, recordings: Sequence[Recording]) -> list[Recording]:
    """Those that the file names in its rows."""
    content = _content(path)
    rows = SharedFile(content, recordings).rows
    if isinstance(content, Detections) and not rows:
        videos = {*content.rows, *content.scenes}
        return [recording for recording in recordings if plain_name(recording.id) in videos]
    return [recording for recording in recordings if recording.id in rows]


def _content(path: Path) -> Table | Detections:
    table = find_table(path, (_FRAMES, _PREDICTIONS, *_INTERVALS), may_be_empty=True)
    return table or read_detections(path) or read_track(path)


def _is_predicted(table: Table) -> bool:
    """Whether it is as `asdl predict` writes its frames."""
    names = table.columns.keys()
    has_spans = any(names >= set(pair) for pair in _INTERVALS)
    return names >= set(_PREDICTIONS) and "active" not in names and not has_spans


def _without_other_views(table: Table) -> Table:
    """Predictions come for each view, with its pixels, but one view's azimuths serve them all."""
    if "azimuth" not in table.columns:
        return table
    if "view" in table.columns:
        table = table.only(table.whole_numbers("view") == 1)
    return replace(table, columns={n: cells for n, cells in table.columns.items() if n != "x"})


def _predicted_activity(table: Table) -> Doubles:
    confidence = table.numbers("confidence")
    table.require(~(np.abs(confidence - 0.5) > 0.5), "confidence", "Give 0 to 1.")
    if "talker" in table.columns:  # only those who speak have rows, and a heartbeat has 0
        return np.ceil(confidence)
    return np.floor(confidence + 0.5)


def _table_labels(
    table: Table, rig: Rig, frames: int | None, at_least: int, *, is_voice: bool = False
) -> Labels:
    """With `is_voice`, positions are left out, and need not be given."""
    if is_predicted := _is_predicted(table):
        table = _without_other_views(table)
    by_frame = is_predicted or table.columns.keys() >= set(_FRAMES)
    if by_frame and not table.lines:
        raise AsdlError(
            f"{table.path} has no rows, and a frame with no row is unlabelled. For a silent "
            "recording, give the header start,end,azimuth alone; otherwise leave the file out."
        )
    rows = np.full((len(table.lines), TALKER), np.nan, np.float32)
    view, count = np.zeros(len(rows), np.int64), 1
    if is_voice:
        is_placed = np.zeros(len(rows), bool)
        for column in table.columns.keys() & {"x", *_AZIMUTHS}:
            is_placed |= ~np.isnan(table.numbers(column))
    elif azimuth := _azimuth_column(table):
        rows[:, AZIMUTH] = _azimuths(table, azimuth)
        is_placed = ~np.isnan(rows[:, AZIMUTH])
    else:
        views = rig.views
        rows[:, X], view, count = _pixels(table, views), _views(table, views), views.count
        is_placed = ~np.isnan(rows[:, X])
    if not is_voice:
        rows[:, ELEVATION] = elevations_in(table)
    if is_predicted:
        rows[:, ACTIVE] = _predicted_activity(table)
    else:
        rows[:, ACTIVE] = activity(table, is_placed, by_frame=by_frame)
    rows[rows[:, ACTIVE] != 1, ACTIVE + 1 :] = np.nan
    fps = float(rig.fps)
    if frames is None:
        if by_frame:
            last = table.whole_numbers("frame").max() + 1
        else:
            last = np.ceil(_spans(table)[1].max(initial=0) * fps)
        frames = int(min(max(last, at_least, 1), MAX_FRAMES // count))
    blank = np.full((frames, count, len(FIELDS)), np.nan, np.float32)
    if by_frame:
        first, stop = _frames_of_rows(table, frames, fps)
    else:
        first, stop = _frames_of_intervals(table, frames, fps)
    if not by_frame or (is_predicted and "talker" in table.columns):
        labelled_views = np.unique(view) if table.lines else slice(None)
        blank[:, labelled_views, ACTIVE] = 0  # where there is no row there is silence
    return Rows(table, rows, view, first, stop, fps).laid_on(blank)


def counts_frames(path: Path) -> bool:
    """Whether the file is a table of frames, which means nothing without a frame rate."""
    return find_table(path, [_FRAMES, _PREDICTIONS], may_be_empty=True) is not None


def holds_predictions(path: Path) -> bool:
    table = find_table(path, [_PREDICTIONS], may_be_empty=True)
    return table is not None and _is_predicted(table)


def _azimuth_column(table: Table) -> str | None:
    """None if positions are in pixels."""
    if "x" in table.columns and "azimuth" not in table.columns:
        return None
    found = [name for name in _AZIMUTHS if name in table.columns]
    if "x" in table.columns or not found or (len(found) > 1 and "azimuth" not in found):
        raise AsdlError(
            f"{table.path} has the columns {', '.join(table.columns)}. It needs exactly one of "
            "azimuth (degrees) and x (pixels); its values may be blank."
        )
    return found[0]


def _check_frame_rate(table: Table, column: str, fps: float) -> None:
    """Times may be rounded, and may mark any part of a frame, but must keep step with frames."""
    table = table.only([bool(_TIME.fullmatch(cell.strip())) for cell in table.columns[column]])
    if not table.lines:
        return  # blanks, dates or words, which show no rate
    frame, time = table.whole_numbers("frame"), table.seconds(column)
    rounded_to = (10.0**-n for n in range(4) if np.allclose(time, time.round(n), 0, 1e-7))
    slack = next(rounded_to, 0) + 0.5 / fps
    lead, first, last = time - frame / fps, frame.argmin(), frame.argmax()
    good = np.abs(lead - lead[first]) <= slack
    if frame[first] > 1:  # with no row at the clock's origin, that is taken to be 0
        good &= np.abs(lead) <= slack + 1 / fps
    shown = "another frame rate"
    if time[last] > time[first]:
        shown = f"about {(frame[last] - frame[first]) / (time[last] - time[first]):.4g} fps"
    table.require(
        good,
        column,
        f"That column shows {shown}, but fps is {fps:g}, which puts the frame at "
        f"{frame[good.argmin()] / fps:.3f} s. Correct fps, state a unit as in {column} (ms), or "
        "rename the column if it is not the time in the recording.",
    )


def _frames_of_rows(table: Table, frames: int, fps: float) -> tuple[Ints, Ints]:
    for column in filter(_TIME_COLUMN.fullmatch, table.columns):
        _check_frame_rate(table, column, fps)
    frame = table.whole_numbers("frame")
    table.require(
        (frame >= 0) & (frame < frames),
        "frame",
        f"The audio has frames 0 to {frames - 1}. Check fps in the manifest, that frames count "
        "from 0, and that these are this recording's labels.",
    )
    return frame, frame + 1


def _span_columns(table: Table) -> tuple[str, str]:
    return next(pair for pair in _INTERVALS if table.columns.keys() >= set(pair))


def _spans(table: Table) -> tuple[Doubles, Doubles]:
    """Each interval's start and end in seconds."""
    opens, closes = _span_columns(table)
    start, end = table.seconds(opens), table.seconds(closes)
    if closes == "duration":
        end += start
    table.require(start >= 0, opens, "Give seconds from the start of the recording.")
    table.require(end > start, closes, "An interval must end after it starts.")
    return start, end


def _frames_of_intervals(table: Table, frames: int, fps: float) -> tuple[Ints, Ints]:
    (start, end), closes = _spans(table), _span_columns(table)[1]
    table.require(
        end <= (frames + 1) / fps,
        closes,
        f"The audio lasts {frames / fps:.2f} s. Give seconds, or a heading such as {closes} (ms).",
    )
    return frames_holding(start, end, fps)


def _azimuths(table: Table, column: str) -> Doubles:
    azimuth = table.numbers(column) * table.scale(column, DEGREES)
    table.require(~(np.abs(azimuth) > 360), column, "Give degrees, from -360 to 360.")
    return geometry.wrapped_deg(azimuth)


def elevations_in(table: Table) -> Doubles:
    """Each row's, in degrees; NaN where it is blank, or if the table has no such column."""
    column = next(filter(_ELEVATION.fullmatch, table.columns), None)
    if column is None:
        return np.full(len(table.lines), np.nan)
    elevation = table.numbers(column) * table.scale(column, DEGREES)
    remedy = "Give degrees upwards from the horizontal, from -90 to 90."
    table.require(~(np.abs(elevation) > 90.001), column, remedy)
    return elevation.clip(-90, 90)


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
