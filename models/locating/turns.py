"""Join a talker's frames into turns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from asdl.models.locating.tracks import UNKNOWN, Found, angle_between_deg, with_unknown_rows

ONE_PLACE_DEG = 15  # a label or a bar has one azimuth, so a walker gets several
_LONGEST_PAUSE_S, _SHORTEST_TURN_S = 0.4, 0.2


@dataclass
class Turn:
    talker: int
    start_s: float
    end_s: float
    azimuth_deg: float  # the mean
    elevation_deg: float  # the mean too; NaN unless each frame has one
    frames: int = 1

    def turn_deg(self, azimuth_deg: float) -> float:
        return angle_between_deg(self.azimuth_deg, azimuth_deg)

    def add(self, end_s: float, azimuth_deg: float, elevation_deg: float) -> None:
        self.end_s, self.frames = end_s, self.frames + 1
        moved_deg = self.azimuth_deg + self.turn_deg(azimuth_deg) / self.frames
        self.azimuth_deg = angle_between_deg(0, moved_deg)
        self.elevation_deg += (elevation_deg - self.elevation_deg) / self.frames


def turns(
    pieces: Iterable[tuple[Found, float]], fps: float, widest_deg: float = 180
) -> Iterator[Turn]:
    """Each turn once it is over, from numbered rows and the time up to which they are complete.

    A talker who walks more than `widest_deg` from a turn's mean azimuth starts another. A stretch
    that is unknown is given as a turn of the talker `UNKNOWN`, however short it is.
    """
    going: dict[int, Turn] = {}
    continued: set[int] = set()  # talkers whose turn carries on from the last, however short it is

    def ended(talker: int) -> Iterator[Turn]:
        turn = going.pop(talker)
        is_long = turn.end_s - turn.start_s >= _SHORTEST_TURN_S - 1e-9
        if is_long or talker in continued or talker == UNKNOWN:
            yield turn
        continued.discard(talker)

    def over_by(now_s: float) -> Iterator[Turn]:
        for talker, turn in list(going.items()):
            if now_s - turn.end_s > (0 if talker == UNKNOWN else _LONGEST_PAUSE_S) + 1e-9:
                yield from ended(talker)

    for piece, complete_s in pieces:
        found = with_unknown_rows(piece, fps)
        assert found.talker is not None
        columns = found.frame, found.talker, found.azimuth, found.elevation
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for frame, talker, azimuth_deg, elevation_deg in rows:
            start_s, end_s = frame / fps, (frame + 1) / fps
            yield from over_by(start_s)
            if talker in going and abs(going[talker].turn_deg(azimuth_deg)) > widest_deg:
                going[talker].end_s = start_s
                continued.add(talker)
                yield from ended(talker)
                continued.add(talker)
            if talker in going:
                going[talker].add(end_s, azimuth_deg, elevation_deg)
            else:
                going[talker] = Turn(talker, start_s, end_s, azimuth_deg, elevation_deg)
        yield from over_by(complete_s)
    yield from over_by(float("inf"))
