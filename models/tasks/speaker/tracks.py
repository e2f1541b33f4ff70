"""Give each talker a number, and keep it through pauses and walking.

Numbers follow places, not voices: someone who takes another's seat takes their number too.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from asdl.features.arrays import Doubles, Ints

MOST_AT_ONCE = 8
_GATE_DEG = 16.0  # a direction this near to a track belongs to it
_FOLLOWING_S, _SPEED_S = 0.2, 1.0  # how quickly a track takes up a new place, and a new speed
_WALKING_DEG_PER_S, _COASTING_S = 8.0, 1.5  # a walker goes on for this long in a pause
_BIRTH_S, _FORGETTING_S = 0.3, 2.0  # the speech that makes a new talker, and the gap that undoes it
_KNOWN_SURE, _NEW_SURE = 0.5, 0.6  # the confidence that counts, at a known place and at a new one


@dataclass(frozen=True)
class Found:
    """Who spoke from where and when. Each attribute has one value a row.

    There is a row for each frame. With `talkers`, there is one for each talker who is active in
    a frame, and so none in silence.

    Attributes
    ----------
    time : numpy.ndarray
        Where the frame starts, in seconds.
    azimuth : numpy.ndarray
        In degrees from -180 to 180: 0 is along x, and positive is to the left.
    confidence : numpy.ndarray
        That someone speaks, from 0 to 1. Take 0.5 or more for speech.
    frame : numpy.ndarray
        The frame's number, from 0.
    talker : numpy.ndarray or None
        With `talkers`, the talker's number, from 1. Numbers follow places, not voices.
    """

    time: Doubles
    azimuth: Doubles
    confidence: Doubles
    frame: Ints
    talker: Ints | None = None

    def __len__(self) -> int:
        return len(self.frame)


def joined(pieces: list[Found]) -> Found:
    """There must be at least one."""
    columns = zip(*(vars(piece).values() for piece in pieces), strict=True)
    return Found(*(None if some[0] is None else np.concatenate(some) for some in columns))  # type: ignore[arg-type]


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
    _waiting: deque[tuple[int, float, float, _Track]] = field(default_factory=deque)
    _frames: int = 0
    _numbers: int = 0

    def push(self, candidates: Doubles) -> Found:
        """From (frame, candidate, [azimuth, confidence]), the likeliest candidate first."""
        rows = []
        for frame in candidates.tolist():
            self._assign(frame)
            rows += self._due(self._frames - round(self.delay_s * self.fps))
            self._frames += 1
        return self._found(rows)

    def close(self) -> Found:
        return self._found(self._due(self._frames))

    def _assign(self, candidates: list[list[float]]) -> None:
        now_s, heard = self._frames / self.fps, list[_Track]()
        self._tracks = [t for t in self._tracks if t.number or now_s - t.last_s < _FORGETTING_S]
        for azimuth_deg, confidence in candidates:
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
            self._waiting.append((self._frames, azimuth_deg, confidence, track))

    def _due(self, last_frame: int) -> list[tuple[int, int, float, float]]:
        rows = []
        while self._waiting and self._waiting[0][0] <= last_frame:
            frame, azimuth_deg, confidence, track = self._waiting.popleft()
            if track.number:
                rows.append((frame, track.number, azimuth_deg, confidence))
        return sorted(rows)

    def _found(self, rows: list[tuple[int, int, float, float]]) -> Found:
        frame, talker, azimuth, confidence = np.array(rows, float).reshape(-1, 4).T
        return Found(
            frame / self.fps, azimuth, confidence, frame.astype(np.int64), talker.astype(np.int64)
        )


@dataclass
class EveryFrame:
    """In place of a `Tracker`: the likeliest candidate of each frame, with no number."""

    fps: float
    _frames: int = 0

    def push(self, candidates: Doubles) -> Found:
        frame = np.arange(self._frames, self._frames + len(candidates), dtype=np.int64)
        self._frames += len(candidates)
        return Found(frame / self.fps, candidates[:, 0, 0], candidates[:, 0, 1], frame)

    def close(self) -> Found:
        return self.push(np.empty((0, 1, 2)))


def rows_of(fps: float, talkers: int | None, *, live: bool) -> Tracker | EveryFrame:
    return Tracker(fps, 0 if live else 4) if talkers else EveryFrame(fps)
