"""Sum up what was found: each talker's direction, talk time and turns, as a small table."""

import cmath
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from asdl.models.locating.tracks import UNKNOWN, Found
from asdl.models.locating.turns import ONE_PLACE_DEG, Turn, TurnJoiner
from asdl.pipeline.messages import counted

_HEADINGS = ("recording", "talker", "azimuth", "elevation", "talk time", "turns", "")
_MOST_ROWS = 12  # of one recording's talkers; and no further recording starts after so many
# The mean resultant length of azimuths whose circular standard deviation is ONE_PLACE_DEG.
_SEATED_LENGTH = math.exp(-(math.radians(ONE_PLACE_DEG) ** 2) / 2)
_Row = dict[str, str]  # by heading


@dataclass
class _Talker:
    frames: int = 0
    resultant: complex = 0j  # the sum of the azimuths' unit vectors
    elevations: int = 0  # how many frames have one
    elevation_sum_deg: float = 0.0
    talk_s: float = 0.0
    turns: int = 0

    def add(self, azimuth_deg: float, elevation_deg: float) -> None:
        self.frames += 1
        self.resultant += cmath.rect(1, math.radians(azimuth_deg))
        if not math.isnan(elevation_deg):
            self.elevations += 1
            self.elevation_sum_deg += elevation_deg

    def row(self) -> _Row:
        row = {
            "azimuth": f"{round(math.degrees(cmath.phase(self.resultant)))}°",
            "talk time": _time_text(self.talk_s),
            "turns": str(self.turns),
        }
        if self.elevations:
            row["elevation"] = f"{round(self.elevation_sum_deg / self.elevations)}°"
        if abs(self.resultant) < _SEATED_LENGTH * self.frames:
            row[""] = "moves"
        return row


class Summary:
    """Of one recording, from its numbered rows. It keeps only sums, so a stream may be endless."""

    def __init__(self, name: str, fps: float) -> None:
        self.name, self.unknown_s, self._seconds = name, 0.0, 0.0
        self._joiner, self._talkers = TurnJoiner(fps), defaultdict[int, _Talker](_Talker)

    def push(self, found: Found, complete_s: float) -> None:
        assert found.talker is not None
        for talker, *direction in zip(found.talker, found.azimuth, found.elevation, strict=True):
            self._talkers[int(talker)].add(*direction)
        self._count(self._joiner.push(found, complete_s))
        self._seconds = complete_s

    def end(self) -> None:
        self._count(self._joiner.close())

    @property
    def talk_s(self) -> float:
        return sum(talker.talk_s for talker in self._talkers.values())

    def rows(self) -> list[_Row]:
        """Of a crowd, those who talk most."""
        talkers = {number: talker for number, talker in self._talkers.items() if talker.turns}
        ranked = sorted(talkers, key=lambda number: -talkers[number].talk_s)
        rows = [{"talker": str(n), **talkers[n].row()} for n in sorted(ranked[:_MOST_ROWS])]
        if others := [talkers[number].talk_s for number in ranked[_MOST_ROWS:]]:
            rows.append({"talker": f"{len(others)} more", "talk time": _time_text(sum(others))})
        is_all_unknown = self.unknown_s > max(self._seconds - 1e-6, 0)
        if not talkers and not is_all_unknown:
            rows.append({"talker": "no talker"})
        if self.unknown_s:
            rows.append({"talker": "unknown", "talk time": _time_text(self.unknown_s)})
        return rows

    def _count(self, turns: list[Turn]) -> None:
        for turn in turns:
            if turn.talker == UNKNOWN:
                self.unknown_s += turn.end_s - turn.start_s
            else:
                self._talkers[turn.talker].talk_s += turn.end_s - turn.start_s
                self._talkers[turn.talker].turns += 1


def summary_text(summaries: Sequence[Summary]) -> str:
    """A table of the first recordings, and a line for the rest."""
    if len(summaries) == 1 and not (summaries[0].talk_s or summaries[0].unknown_s):
        return f"{summaries[0].name}: no talker."
    rows: list[_Row] = []
    for shown, summary in enumerate(summaries):
        if len(rows) >= _MOST_ROWS:
            return f"{_table(rows)}\n{_rest_text(summaries[shown:])}"
        first, *later = summary.rows()
        rows += [{"recording": summary.name, **first}, *later]
    return _table(rows)


def _table(rows: list[_Row]) -> str:
    """Without the columns that no row has."""
    columns = []
    for heading in _HEADINGS:
        cells = [heading, *(row.get(heading, "") for row in rows)]
        if any(cells[1:]):
            justified = str.ljust if heading == "recording" else str.rjust
            width = max(map(len, cells))
            columns.append([justified(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _rest_text(rest: Sequence[Summary]) -> str:
    parts = [f"{_time_text(sum(summary.talk_s for summary in rest))} of talk"]
    if silent := sum(not summary.talk_s for summary in rest):
        parts.append(f"{silent:,} with no talker")
    if unknown_s := sum(summary.unknown_s for summary in rest):
        parts.append(f"{_time_text(unknown_s)} unknown")
    return f"And {counted(len(rest), 'more recording')}: {', '.join(parts)}."


def _time_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
