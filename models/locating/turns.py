"""Join a talker's frames into turns."""

from collections.abc import Iterator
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


class TurnJoiner:
    """Takes numbered rows in order, and gives each turn once it is over.

    A talker who walks more than `widest_deg` from a turn's mean azimuth starts another. A stretch
    that is unknown is given as a turn of the talker `UNKNOWN`, however short it is.
    """

    def __init__(self, fps: float, widest_deg: float = 180) -> None:
        self._fps, self._widest_deg = fps, widest_deg
        self._going: dict[int, Turn] = {}
        self._continued: set[int] = set()  # whose turn carries on from the last, however short

    def push(self, piece: Found, complete_s: float) -> list[Turn]:
        """`complete_s` is the time up to which the rows are complete."""
        found, going, over = with_unknown_rows(piece, self._fps), self._going, list[Turn]()
        assert found.talker is not None
        columns = found.frame, found.talker, found.azimuth, found.elevation
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for frame, talker, azimuth_deg, elevation_deg in rows:
            start_s, end_s = frame / self._fps, (frame + 1) / self._fps
            over += self._over_by(start_s)
            if talker in going and abs(going[talker].turn_deg(azimuth_deg)) > self._widest_deg:
                going[talker].end_s = start_s
                over.append(going.pop(talker))
                self._continued.add(talker)
            if talker in going:
                going[talker].add(end_s, azimuth_deg, elevation_deg)
            else:
                going[talker] = Turn(talker, start_s, end_s, azimuth_deg, elevation_deg)
        return [*over, *self._over_by(complete_s)]

    def close(self) -> list[Turn]:
        return list(self._over_by(float("inf")))

    def _over_by(self, now_s: float) -> Iterator[Turn]:
        for talker, turn in list(self._going.items()):
            if now_s - turn.end_s > (0 if talker == UNKNOWN else _LONGEST_PAUSE_S) + 1e-9:
                del self._going[talker]
                is_long = turn.end_s - turn.start_s >= _SHORTEST_TURN_S - 1e-9
                if is_long or talker in self._continued or talker == UNKNOWN:
                    yield turn
                self._continued.discard(talker)


def turns(found: Found, fps: float, widest_deg: float = 180) -> Iterator[Turn]:
    """What a `TurnJoiner` gives for a whole recording."""
    joiner = TurnJoiner(fps, widest_deg)
    yield from joiner.push(found, 0.0)
    yield from joiner.close()
