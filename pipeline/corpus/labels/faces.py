"""The faces that a detector found, on one recording's frames and views."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labelling import MAX_OVERLAP, Labels
from asdl.pipeline.corpus.labels.ava import TIME, Detections, plain_name
from asdl.pipeline.corpus.labels.overlap import (
    UNNAMED,
    frames_holding,
    frames_of_spans,
    slots,
    talkers_of,
)
from asdl.pipeline.corpus.labels.sharing import roster_of
from asdl.pipeline.corpus.labels.talker import ACTIVE, FIELDS, MAX_FRAMES, TALKER, X, with_names
from asdl.pipeline.corpus.manifest import Recording, Rig
from asdl.pipeline.messages import first_few

_LONGEST_VIDEO_FRAME_S = 0.2
_OVERRUN_S = 0.5  # a camera may stop this long after the audio


@dataclass(frozen=True)
class Faces:
    """An entry for each face in each label frame."""

    shape: tuple[int, int]  # the recording's frames and views
    frame: Ints
    view: Ints
    track: Ints  # no two views share one
    x_px: Doubles  # NaN for speech with no face
    speaks: NDArray[np.bool_]
    talker: Ints  # an index into `names`, or UNNAMED
    names: list[str]

    def only(self, wanted: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            frame=self.frame[wanted],
            view=self.view[wanted],
            track=self.track[wanted],
            x_px=self.x_px[wanted],
            speaks=self.speaks[wanted],
            talker=self.talker[wanted],
        )

    @property
    def image(self) -> Ints:
        """A number for each frame of each view."""
        return self.frame * self.shape[1] + self.view

    @property
    def slot(self) -> Ints:
        """Each one's rank, from the left, among the faces of its image."""
        return slots(self.image, np.nan_to_num(self.x_px, nan=np.inf))

    def labels(self, voice: Doubles | None = None) -> Labels:
        """As `talker` lays them out.

        A frame with no speaking face has the activity that `voice` gives it: 1, 0 or NaN. Without
        that it is unlabelled, for someone may be speaking off screen or turned away.
        """
        speaking = self.only(self.speaks)
        frame, view, slot = speaking.frame, speaking.view, speaking.slot
        in_view = np.zeros(self.shape, np.int64)
        np.maximum.at(in_view, (frame, view), slot + 1)
        talkers = in_view.max(axis=1)
        most = max(1, talkers.max(initial=0))
        count = np.where(talkers > 0, talkers, np.nan if voice is None else voice)
        labels = np.full((*self.shape, most, len(FIELDS)), np.nan, np.float32)
        labels[..., ACTIVE] = np.clip(count[:, None, None] - np.arange(most), 0, 1)
        # Views share no names for faces, so one that misses a talker does not show which it has.
        sees_all = in_view[frame, view] == talkers[frame]
        labels[frame, view, slot, X] = np.where(sees_all, speaking.x_px, np.nan)
        # For the same reason, the first view that sees them all names them in every view.
        naming = (view == in_view.argmax(axis=1)[frame]) & (speaking.talker != UNNAMED)
        labels[frame[naming], :, slot[naming], TALKER] = speaking.talker[naming, None]
        return with_names(labels if most > 1 else labels[:, :, 0], self.names)


def faces_on_frames(
    detections: Detections, rig: Rig, recording: Recording | None, frames: int | None, at_least: int
) -> Faces:
    """If `frames` is not known, the recording lasts as long as its video, or `at_least` frames."""
    views, fps = rig.views, float(rig.fps)
    if views.width is None:
        raise AsdlError(
            f"{detections.table.path} has face boxes. Give the manifest the camera's "
            "field_of_view, and its image's width as `views: {width: ...}`."
        )
    view_of = _views_of_videos(detections, rig, recording)
    detections = detections.at(sorted(row for name in view_of for row in detections.rows[name]))
    view = np.array([view_of[plain_name(video)] for video in detections.videos])[detections.video]
    table = detections.table
    if frames is None:
        last = np.round(detections.time_s.max() * fps) + 1
        frames = int(min(max(last, at_least), MAX_FRAMES // views.count))
    table.require(
        detections.time_s <= frames / fps + _OVERRUN_S,
        TIME,
        f"The audio lasts {frames / fps:.2f} s. Give seconds from its start: if it was cut from "
        "a longer video, subtract the time of the cut.",
    )
    track = detections.entity * views.count + view
    start_s, end_s = _spans_s(track, detections.time_s, fps)
    _check_one_row_a_face(detections, track)
    first, stop = (np.minimum(edge, frames) for edge in frames_holding(start_s, end_s, fps))
    row, frame = frames_of_spans(first, stop)
    x_px, speaks = detections.position[row] * views.width, detections.speaks[row]
    talker, names = talkers_of(table, ["entity_id"])
    faces = Faces(
        (frames, views.count), frame, view[row], track[row], x_px, speaks, talker[row], names
    )
    if len(crowded := np.flatnonzero(speaks)[faces.only(speaks).slot >= MAX_OVERLAP]):
        raise AsdlError(
            f"{table.path}, line {table.lines[row[crowded[0]]]}: more than {MAX_OVERLAP} faces "
            f"speak at {frame[crowded[0]] / fps:.2f} s. Check that the file has its scores."
        )
    return faces


def _spans_s(track: Ints, time_s: Doubles, fps: float) -> tuple[Doubles, Doubles]:
    """A row lasts one frame of the video: until its track's next row, unless that follows a gap."""
    distinct, which = np.unique(np.column_stack([track, time_s]), axis=0, return_inverse=True)
    tracks, times_s = distinct.T
    steps_s = np.where(np.diff(tracks) == 0, np.diff(times_s), np.inf)
    short_s = steps_s[steps_s <= 1.01 * _LONGEST_VIDEO_FRAME_S]
    period_s = float(np.median(short_s)) if len(short_s) else 1 / fps
    ends_s = times_s + period_s
    ends_s[:-1] = np.where(steps_s < 1.6 * period_s, times_s[1:], ends_s[:-1])
    return time_s, ends_s[which.ravel()]


def _check_one_row_a_face(detections: Detections, track: Ints) -> None:
    """A row may be repeated, but one face cannot be two things at once."""
    rows = np.lexsort((detections.time_s, track))
    track, table = track[rows], detections.table
    says = np.column_stack([detections.speaks[rows], np.nan_to_num(detections.position[rows])])
    again = (np.diff(track) == 0) & (np.diff(detections.time_s[rows]) == 0)
    for n in np.flatnonzero(again & np.diff(says, axis=0).any(axis=1)):
        if entity := table.columns["entity_id"][rows[n]].strip():
            raise AsdlError(
                f"{table.path}, lines {table.lines[rows[n]]} and {table.lines[rows[n + 1]]}: the "
                f"face {entity!r:.60} has two different rows at {detections.time_s[rows[n]]:g} s. "
                "Give each face its own entity_id, and times with two decimals or more."
            )


def _views_of_videos(
    detections: Detections, rig: Rig, recording: Recording | None
) -> dict[str, int]:
    """The view that each of the recording's videos is, by its plain name."""
    names, scenes, count = detections.rows, detections.scenes, rig.views.count
    has = f"{detections.table.path} has the videos {first_few(detections.videos)}"
    if recording and recording.videos:
        listed = [plain_name(video) for video in recording.videos]
        if len(set(listed)) != len(listed) or len(listed) != count or not names.keys() & listed:
            raise AsdlError(
                f"{has}, and recording {recording.id!r} lists {', '.join(recording.videos):.200}. "
                f"List one video_id for each view, of which there are {count}."
            )
        return {name: view for view, name in enumerate(listed) if name in names}

    ours, ids = plain_name(recording.id) if recording else "", roster_of(rig).plain_ids
    if count == 1 and ours in names:
        return {ours: 0}
    scene = ours
    if ours not in scenes and len(scenes) == 1 and ids & {*scenes, *names} <= {ours}:
        if count == len(names) == 1:
            return dict.fromkeys(names, 0)
        [scene] = scenes  # the whole file is this recording's, under another name
    cameras = scenes.get(scene, {})
    numbers = {name: n for name, n in cameras.items() if name == ours or name not in ids}
    if count == len(numbers) == 1:
        numbers = dict.fromkeys(numbers, 1)
    if len(set(numbers.values()) & set(range(1, count + 1))) != len(numbers) or not numbers:
        whose = f"recording {recording.id!r}" if recording else "the recording"
        raise AsdlError(
            f"{has}, and it is not clear which are the views of {whose}. List them in its entry "
            f"in the manifest, as `videos: [...]`, one for each view, of which there are {count}."
        )
    return {name: number - 1 for name, number in numbers.items()}
