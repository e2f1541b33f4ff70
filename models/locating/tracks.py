"""Give each talker a number, and keep it through pauses and walking.

Numbers follow places, not voices: someone who takes another's seat takes their number too.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asdl.features.arrays import Bools, Doubles, Ints
from asdl.models.locating.estimator import Frames

MOST_AT_ONCE = 8
UNKNOWN = 0  # in place of a talker's number, where the channels give no direction
_GATE_DEG = 16.0  # a direction this near to a track belongs to it
_FOLLOWING_S, _SPEED_S = 0.2, 1.0  # how quickly a track takes up a new place, and a new speed
_WALKING_DEG_PER_S, _COASTING_S = 8.0, 1.5  # a walker goes on for this long in a pause
_BIRTH_S, _FORGETTING_S = 0.3, 2.0  # the speech that makes a new talker, and the gap that undoes it
_KNOWN_SURE, _NEW_SURE = 0.5, 0.6  # the confidence that counts, at a known place and at a new one
_Answer = tuple[float, float, float]  # azimuth, elevation and confidence
_Row = tuple[int, int, float, float, float]  # a frame, a talker's number and an answer


@dataclass(frozen=True)
class Found:
    """Who spoke from where and when. The attributes have one value a row.

    There is a row for each frame. With `talkers`, there is one for each talker who is active in
    a frame, and so none in silence, nor where `unknown` says that the channels are faulty.

    Attributes
    ----------
    time : numpy.ndarray
        Where the frame starts, in seconds.
    azimuth : numpy.ndarray
        In degrees from -180 to 180: 0 is along x, and positive is to the left.
    elevation : numpy.ndarray
        In degrees upwards, from -90 to 90. It is NaN where the array or the model cannot tell.
    confidence : numpy.ndarray
        That someone speaks, from 0 to 1. Take 0.5 or more for speech. Like `azimuth`, it is NaN
        where nothing is known.
    frame : numpy.ndarray
        The frame's number, from 0.
    talker : numpy.ndarray or None
        With `talkers`, the talker's number, from 1. Numbers follow places, not voices.
    unknown : numpy.ndarray, shape (stretches, 2)
        Not by row: the start and end, in seconds, of each stretch whose channels gave no direction.
    """

    time: Doubles
    azimuth: Doubles
    elevation: Doubles = field(kw_only=True)
    confidence: Doubles
    frame: Ints
    talker: Ints | None = None
    unknown: Doubles = field(default_factory=lambda: np.empty((0, 2)))

    def __len__(self) -> int:
        return len(self.frame)


def joined(pieces: list[Found]) -> Found:
    """There must be at least one."""
    if len(pieces) == 1:
        return pieces[0]

    def column(name: str) -> Any:
        return np.concatenate([getattr(piece, name) for piece in pieces])

    talker = None if pieces[0].talker is None else column("talker")
    time, azimuth, confidence, frame = map(column, ("time", "azimuth", "confidence", "frame"))
    return Found(
        time,
        azimuth,
        confidence,
        frame,
        talker,
        _merged(column("unknown")),
        elevation=column("elevation"),
    )


def _merged(spans: Doubles) -> Doubles:
    """(span, [start, end]) in order. Those that touch become one."""
    return np.setxor1d(spans[:, 0], spans[:, 1]).reshape(-1, 2)


def _spans(frames: Ints, fps: float) -> Doubles:
    if not len(frames):  # as in nearly every push of a stream
        return np.empty((0, 2))
    return _merged((frames[:, None] + np.arange(2)) / fps)


def with_unknown_rows(found: Found, fps: float) -> Found:
    """Numbered rows, and among them a row of the talker `UNKNOWN` for each unknown frame."""
    assert found.talker is not None
    if not len(found.unknown):
        return found
    frames = np.concatenate([np.arange(*span) for span in np.rint(found.unknown * fps).astype(int)])
    at = np.searchsorted(found.frame, frames)
    return Found(
        np.insert(found.time, at, frames / fps),
        np.insert(found.azimuth, at, np.nan),
        np.insert(found.confidence, at, np.nan),
        np.insert(found.frame, at, frames),
        np.insert(found.talker, at, UNKNOWN),
        elevation=np.insert(found.elevation, at, np.nan),
    )


def angle_between_deg(start_deg: float, end_deg: float) -> float:
    """Signed. For one value, this is far quicker than `geometry.wrapped_deg`."""
    return (end_deg - start_deg + 180) % 360 - 180


@dataclass(eq=False)
class _Track:
    azimuth_deg: float
    last_s: float
    deg_per_s: float = 0.0
    heard_s: float = 0.0
    number: int = 0  # none until it has been heard for long enough

    def apart_deg(self, azimuth_deg: float, now_s: float) -> float:
        """From where it was last heard, or from anywhere that it has since walked through."""
        turn_deg, walked_deg = angle_between_deg(self.azimuth_deg, azimuth_deg), 0.0
        if abs(self.deg_per_s) > _WALKING_DEG_PER_S:
            walked_deg = self.deg_per_s * min(now_s - self.last_s, _COASTING_S)
        return abs(turn_deg - min(max(turn_deg, min(walked_deg, 0)), max(walked_deg, 0)))

    def follow(self, azimuth_deg: float, now_s: float, frame_s: float) -> None:
        turn_deg = angle_between_deg(self.azimuth_deg, azimuth_deg)
        self.heard_s += frame_s
        share = min(1, frame_s / min(_FOLLOWING_S, self.heard_s))
        if abs(turn_deg) > _GATE_DEG:  # it walked here in a pause
            self.azimuth_deg = azimuth_deg
        else:
            self.azimuth_deg += share * turn_deg
            if self.heard_s > _FOLLOWING_S:
                speed = share * turn_deg / max(now_s - self.last_s, frame_s)
                self.deg_per_s += (speed - self.deg_per_s) * min(1, frame_s / _SPEED_S)
        self.last_s = now_s


@dataclass
class Tracker:
    """Takes each frame's candidates in order, and gives rows once they are `delay_s` old.

    A new talker must be heard for a moment first. The delay lets those first frames be given too.
    """

    fps: float
    delay_s: float
    _tracks: list[_Track] = field(default_factory=list)
    _waiting: deque[tuple[int, _Answer, _Track]] = field(default_factory=deque)
    _unknown: deque[int] = field(default_factory=deque)  # frames that are still to be given
    _frames: int = 0
    _numbers: int = 0

    def push(self, frames: Frames, is_unknown: Bools) -> Found:
        rows, delay = [], round(self.delay_s * self.fps)
        columns = frames.azimuth_deg, frames.elevation_or_nan_deg, frames.confidence, is_unknown
        for *answers, unknown in zip(*(column.tolist() for column in columns), strict=True):
            if unknown:
                self._unknown.append(self._frames)
            else:
                self._assign(zip(*answers, strict=True))
            rows += self._due(self._frames - delay)
            self._frames += 1
        return self._found(rows, self._frames - 1 - delay)

    def close(self) -> Found:
        return self._found(self._due(self._frames), self._frames)

    def _assign(self, candidates: Iterable[_Answer]) -> None:
        now_s, heard = self._frames / self.fps, list[_Track]()
        self._tracks = [t for t in self._tracks if t.number or now_s - t.last_s < _FORGETTING_S]
        for azimuth_deg, elevation_deg, confidence in candidates:
            if confidence < _KNOWN_SURE:
                continue
            apart_deg = {track: track.apart_deg(azimuth_deg, now_s) for track in self._tracks}
            near = [track for track in self._tracks if apart_deg[track] < _GATE_DEG]
            track = min(near, key=lambda t: (not t.number, apart_deg[t]), default=None)
            if track in heard or (confidence < _NEW_SURE and not (track and track.number)):
                continue
            if track is None:
                self._tracks.append(track := _Track(azimuth_deg, now_s))
            track.follow(azimuth_deg, now_s, 1 / self.fps)
            if not track.number and track.heard_s >= _BIRTH_S:
                self._numbers = track.number = self._numbers + 1
            heard.append(track)
            self._waiting.append((self._frames, (azimuth_deg, elevation_deg, confidence), track))

    def _due(self, last_frame: int) -> list[_Row]:
        rows = []
        while self._waiting and self._waiting[0][0] <= last_frame:
            frame, answer, track = self._waiting.popleft()
            if track.number:
                rows.append((frame, track.number, *answer))
        return sorted(rows)

    def _found(self, rows: list[_Row], last_frame: int) -> Found:
        frame, talker, azimuth, elevation, confidence = np.array(rows, float).reshape(-1, 5).T
        unknown = []
        while self._unknown and self._unknown[0] <= last_frame:
            unknown.append(self._unknown.popleft())
        numbers = frame.astype(np.int64), talker.astype(np.int64)
        spans = _spans(np.array(unknown, np.int64), self.fps)
        return Found(
            frame / self.fps, azimuth, confidence, *numbers, unknown=spans, elevation=elevation
        )


@dataclass
class EveryFrame:
    """In place of a `Tracker`: the likeliest candidate of each frame, with no number."""

    fps: float
    _frames: int = 0

    def push(self, frames: Frames, is_unknown: Bools) -> Found:
        frame = np.arange(self._frames, self._frames + len(frames), dtype=np.int64)
        self._frames += len(frames)
        answers = frames.azimuth_deg, frames.elevation_or_nan_deg, frames.confidence
        azimuth, elevation, confidence = np.where(is_unknown, np.nan, [a[:, 0] for a in answers])
        unknown = _spans(frame[is_unknown], self.fps)
        return Found(
            frame / self.fps, azimuth, confidence, frame, unknown=unknown, elevation=elevation
        )

    def close(self) -> Found:
        return self.push(Frames(np.empty((0, 1)), np.empty((0, 1))), np.empty(0, bool))


def rows_of(fps: float, talkers: int | None, *, live: bool) -> Tracker | EveryFrame:
    return Tracker(fps, 0 if live else 4) if talkers else EveryFrame(fps)
