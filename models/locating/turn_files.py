"""Write turns as RTTM, as an Audacity label track or as JSON."""

import json
import math
import os
import re
from abc import ABC, abstractmethod
from typing import BinaryIO

from asdl.models.locating.tracks import UNKNOWN, Found
from asdl.models.locating.turns import ONE_PLACE_DEG, Turn, TurnJoiner


class TurnFile(ABC):
    """Takes each recording's numbered rows, between `start` and `end`.

    A recording's turns are in the order of their starts. Live, each is written as it ends.
    """

    widest_deg: float = 180

    def __init__(self, file: BinaryIO, fps: float, *, live: bool) -> None:
        self._file, self._fps, self._live, self._count = file, fps, live, 0
        self._flush()

    def start(self, name: str) -> None:
        self._name, self._held = name, list[Turn]()
        self._joiner = TurnJoiner(self._fps, self.widest_deg)

    def push(self, found: Found, complete_s: float) -> None:
        self._take(self._joiner.push(found, complete_s))

    def end(self) -> None:
        self._take(self._joiner.close())
        self._write(sorted(self._held, key=lambda turn: (turn.start_s, turn.talker)))

    def close(self) -> None:
        """After the last recording."""
        self._file.write(self._ending().encode())

    @abstractmethod
    def _text(self, turn: Turn) -> str: ...

    def _ending(self) -> str:
        return ""

    def _take(self, turns: list[Turn]) -> None:
        if not self._live:
            self._held += turns
        elif turns:
            self._write(turns)

    def _write(self, turns: list[Turn]) -> None:
        for turn in turns:
            self._file.write(self._text(turn).encode())
            self._count += 1
        self._flush()

    def _flush(self) -> None:
        if self._live:
            self._file.flush()


class Rttm(TurnFile):
    def _text(self, turn: Turn) -> str:
        span = f"{rttm_name(self._name)} 1 {turn.start_s:.3f} {turn.end_s - turn.start_s:.3f}"
        if turn.talker == UNKNOWN:
            return f"NOSCORE {span} <NA> <NA> <NA> <NA> <NA>\n"
        return f"SPEAKER {span} <NA> <NA> talker{turn.talker} <NA> <NA>\n"


class LabelTrack(TurnFile):
    widest_deg = ONE_PLACE_DEG

    def _text(self, turn: Turn) -> str:
        text = f"talker {turn.talker} at {turn.azimuth_deg:.1f}°"
        if turn.talker == UNKNOWN:
            text = "unknown"
        elif not math.isnan(turn.elevation_deg):
            text += f", elevation {turn.elevation_deg:.1f}°"
        return f"{turn.start_s:.6f}\t{turn.end_s:.6f}\t{text}\n"

    def _ending(self) -> str:
        """An empty track would not say that no one speaks."""
        return "" if self._count else f"0.000000\t{1 / self._fps:.6f}\tsilence\n"


class JsonTurns(TurnFile):
    """One list, with a turn on each line."""

    def _text(self, turn: Turn) -> str:
        fields = {
            "recording": self._name,
            "talker": None if turn.talker == UNKNOWN else turn.talker,
            "start": round(turn.start_s, 3),
            "end": round(turn.end_s, 3),
            "azimuth": _degrees_or_none(turn.azimuth_deg),
            "elevation": _degrees_or_none(turn.elevation_deg),
        }
        return (",\n" if self._count else "[\n") + json.dumps(fields)

    def _ending(self) -> str:
        return "\n]\n" if self._count else "[]\n"

    def _flush(self) -> None:
        """A growing file is kept valid: the next turn is written over the list's end."""
        if self._live and self._file.seekable():
            written = self._file.write(self._ending().encode())
            self._file.flush()
            self._file.seek(-written, os.SEEK_CUR)
        super()._flush()


TURN_FILES: dict[str, type[TurnFile]] = {".rttm": Rttm, ".txt": LabelTrack, ".json": JsonTurns}


def rttm_name(name: str) -> str:
    return re.sub(r"\s", "_", name)


def _degrees_or_none(angle_deg: float) -> float | None:
    return None if math.isnan(angle_deg) else round(angle_deg, 1)
