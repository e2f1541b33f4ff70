"""An active-speaker detector's output in AVA-ActiveSpeaker's CSV form: a row a face and frame.

The columns are those of ActivityNet's get_ava_active_speaker_performance.py. Its predictions all
have the label SPEAKING_AUDIBLE, so that their score decides.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labels.activity import spelt
from asdl.pipeline.io import delimited
from asdl.pipeline.io.tables import Table, bare_table, find_table, rows_by_key

TIME = "frame_timestamp"
_X1, _X2 = "entity_box_x1", "entity_box_x2"
_COLUMNS = ("video_id", TIME, _X1, "entity_box_y1", _X2, "entity_box_y2", "label", "entity_id")
_OTHER_NAMES = {
    "video_id": ("video", "video id"),
    TIME: ("frame timestamp", "timestamp", "time"),
    _X1: ("entity box x1", "x1"),
    _X2: ("entity box x2", "x2"),
    "entity_id": ("entity id", "entity", "face_track_id", "track_id", "face_id"),
}
_HEADERS = list(product(*((name, *_OTHER_NAMES[name]) for name in (TIME, _X1, _X2))))
_SCORES = ("score", "probability", "logit")
_IS_AUDIBLE = {
    "speaking audible": True,
    "speaking and audible": True,
    "speaking not audible": False,
    "speaking but not audible": False,
    "not speaking": False,
}
_BOX_MARGIN = 0.25  # of the image's width: a box may run over its edge
_SUFFIX = re.compile(r"\.(mp4|mkv|avi|mov|webm|wav|flac|rf64|w64)$")
_CAMERA = re.compile(r"(?:(.*?)[ _./-]+)??(?:(?:cam|camera|view|c|v)[ _-]?)?(\d{1,3})")


def plain_name(name: str) -> str:
    """Without letter case, or the ending of a video or audio file."""
    return _SUFFIX.sub("", name.casefold())


@dataclass(frozen=True)
class Detections:
    """A file's rows, of all its videos."""

    table: Table
    videos: list[str]
    video: Ints  # an index into `videos`
    entity: Ints  # the face's track; the same for all that have none
    time_s: Doubles
    position: Doubles  # of the box's centre, from 0 to 1; NaN if there is no box
    speaks: NDArray[np.bool_]

    def at(self, rows: Sequence[int]) -> "Detections":
        """The rows with these indices."""
        used, video = np.unique(self.video[rows], return_inverse=True)
        videos = [self.videos[n] for n in used]
        values = self.entity[rows], self.time_s[rows], self.position[rows], self.speaks[rows]
        return Detections(self.table.at(rows), videos, video, *values)

    @cached_property
    def rows(self) -> dict[str, list[int]]:
        """Each video's, by its plain name."""
        names = [plain_name(video) for video in self.videos]
        return rows_by_key(names[video] for video in self.video.tolist())

    @cached_property
    def scenes(self) -> dict[str, dict[str, int]]:
        """Each scene's videos, with their cameras: `take1_cam03` is camera 3 of take1.

        A name that has no camera's number is camera 0 of itself.
        """
        scenes: dict[str, dict[str, int]] = defaultdict(dict)
        for name in self.rows:
            match = _CAMERA.fullmatch(name[:200])
            scene, camera = (match[1] or "", int(match[2])) if match else (name, 0)
            scenes[scene][name] = camera
        return dict(scenes)


def read_detections(path: Path) -> Detections | None:
    """None if the file is not in this form."""
    if table := find_table(path, _HEADERS):
        table = _with_usual_names(table)
    elif delimited.sniff(delimited.read_lines(path), _is_detection):
        table = bare_table(path, _COLUMNS, (*_COLUMNS, "score"))
    else:
        return None
    videos, video = np.unique(table.texts("video_id"), return_inverse=True)
    if len(videos) > 1:
        table.require(videos[video] != "", "video_id", "Name the video in every row.")
    _, entity = np.unique(table.identifiers("entity_id"), return_inverse=True)
    return Detections(
        table, videos.tolist(), video, entity, _times_s(table), _positions(table), _speaks(table)
    )


def _is_detection(row: delimited.Row) -> bool:
    has_label = any(spelt(cell) in _IS_AUDIBLE for cell in row.cells[3:])
    has_box = len(row.cells) > 7 and all(map(delimited.is_value, row.cells[1:6]))
    return (has_label and delimited.looks_like_data(row)) or (
        has_box and not delimited.is_value(row.cells[6])
    )


def _with_usual_names(table: Table) -> Table:
    """The video and the entity may be left out."""
    columns, units = dict(table.columns), dict(table.units)
    for name, others in _OTHER_NAMES.items():
        given = next((heading for heading in (name, *others) if heading in columns), "")
        columns[name] = table.columns[given] if given else [""] * len(table.lines)
        units[name] = units.get(given, "")
    return replace(table, columns=columns, units=units)


def _times_s(table: Table) -> Doubles:
    times_s = table.seconds(TIME)
    table.require(times_s >= 0, TIME, "Give seconds from the start of the recording.")
    if len(np.unique(times_s)) > 2 and (times_s % 1 == 0).all() and not table.units.get(TIME):
        raise AsdlError(
            f"{table.path}: every {TIME} is a whole number, as frame numbers are. Divide them by "
            f"the video's frame rate, or head the column {TIME} (s) or {TIME} (ms)."
        )
    return times_s


def _positions(table: Table) -> Doubles:
    left, right = table.numbers(_X1), table.numbers(_X2)
    for column, edge, other in ((_X1, left, right), (_X2, right, left)):
        table.require(
            ~(np.abs(edge - 0.5) > 0.5 + _BOX_MARGIN),
            column,
            "A box's edges run from 0 to 1. Divide pixels by the image's width.",
        )
        table.require(~np.isnan(edge) | np.isnan(other), column, "Give both edges, or neither.")
    table.require(
        ~(right < left), _X2, f"That is left of {_X1}. Give the box's right edge, not its width."
    )
    return np.where(right > left, (left + right) / 2, np.nan)  # an empty box stands for no face


def _speaks(table: Table) -> NDArray[np.bool_]:
    """By the score, if there is one, and otherwise by the label."""
    score = next((name for name in _SCORES if "".join(table.columns.get(name, ())).strip()), None)
    if score and not "".join(table.columns.get("label", ())).strip():
        return _speaks_by_score(table, score)
    if "label" not in table.columns:
        raise AsdlError(f"{table.path} has face boxes, but no label or score column. Add one.")
    words = {label: spelt(label) for label in set(table.columns["label"])}
    labels = [words[label] for label in table.columns["label"]]
    table.require(
        [label in _IS_AUDIBLE for label in labels],
        "label",
        "Give SPEAKING_AUDIBLE, SPEAKING_NOT_AUDIBLE or NOT_SPEAKING.",
    )
    by_label = np.array([_IS_AUDIBLE[label] for label in labels])
    if not score:
        return by_label
    by_score = _speaks_by_score(table, score)
    if not by_label.all():
        table.require(
            by_label == by_score,
            score,
            "The row's label says otherwise. Remove the scores to go by the labels, or make every "
            "label SPEAKING_AUDIBLE to go by the scores.",
        )
    return by_score


def _speaks_by_score(table: Table, column: str) -> NDArray[np.bool_]:
    """Whether speech is likelier than not. Scores are logits if any is outside 0 to 1."""
    scores = table.filled(column)
    could_be_probability = (scores >= 0) & (scores <= 1)
    if column == "probability":
        table.require(could_be_probability, column, "Give a number from 0 to 1.")
    if column != "logit" and could_be_probability.all():
        return scores >= 0.5
    if column == "score":
        remedy = "Give probabilities from 0 to 1, or head the column logit."
        if scores.min() >= 0:
            doubt = "No score is negative, so they could be logits or percentages."
            table.require(could_be_probability, column, f"{doubt} {remedy}")
        if scores.max() <= 0:
            doubt = "No score is positive, so they could be logits or log-probabilities."
            table.require(scores < np.log(0.5), column, f"{doubt} {remedy}")
    return scores >= 0
