"""Write predictions: frames as CSV, and turns as RTTM or as an Audacity label track."""

import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.locating.setup import Setup
from asdl.models.locating.tracks import UNKNOWN, Found, with_unknown_rows
from asdl.models.locating.turns import ONE_PLACE_DEG, Turn, turns
from asdl.pipeline.io import claims, files
from asdl.pipeline.io.tables import csv_text

COLUMNS = ("recording", "view", "frame", "time", "confidence", "azimuth", "x")
STANDARD_OUTPUT = Path("-")
RTTM, AUDACITY = ".rttm", ".txt"
Pieces = Iterable[tuple[Found, float]]  # rows, and the time up to which they are complete


def out_path(out: str | os.PathLike[str] | None) -> Path:
    """Where predictions go. "folder/" gives them their usual name there."""
    if not out or os.fspath(out).endswith(("/", os.sep)):
        return Path(out or "") / "predictions.csv"
    return Path(out)


def holds_turns(path: Path) -> bool:
    return path.suffix.lower() in (RTTM, AUDACITY)


def check_out(path: Path, names: Sequence[str], *, overwrite: bool) -> None:
    suffix = path.suffix.lower()
    if path == STANDARD_OUTPUT:
        return
    if path.is_dir():
        raise AsdlError(f"{path} is a folder. Give --out a file, such as {path / 'talker.csv'}.")
    if suffix not in ("", ".csv", RTTM, AUDACITY):
        raise AsdlError(
            f"{path}: predictions are not written as {path.suffix}. Give --out .csv for frames, "
            ".rttm for turns, .txt for an Audacity label track, or - for standard output."
        )
    if suffix == AUDACITY and len(names) > 1:
        raise AsdlError(
            f"{path}: a label track is of one recording, and there are {len(names)}. Predict them "
            "one at a time, or give --out .rttm."
        )
    if suffix == RTTM and len(set(map(_rttm_name, names))) < len(names):
        raise AsdlError(
            f"{path}: RTTM has _ for a space, so two recordings get one name. Rename one."
        )
    files.check_free(path, overwrite=overwrite)


@contextmanager
def opened(
    path: Path, setup: Setup, *, numbered: bool, overwrite: bool, live: bool = False
) -> Iterator["Writer"]:
    """A file appears only once it is whole, unless it is to be read as it grows."""
    with ExitStack() as stack:
        if path == STANDARD_OUTPUT:
            file = sys.stdout.buffer
        elif path.is_char_device() or path.is_fifo():
            file = stack.enter_context(path.open("wb"))
        else:
            claims.clear_abandoned(path.parent, lambda name: name == path.name)
            if live:
                stack.enter_context(claims.claimed(path, overwrite=overwrite))
            target = path.open("wb") if live else claims.writing(path, overwrite=overwrite)
            file = stack.enter_context(target)
        writer = Writer(file, path.suffix.lower(), setup, live)
        if not holds_turns(path):
            columns = COLUMNS if setup.cameras.width_px else COLUMNS[:-1]
            talker = ["talker"] if numbered else []
            writer.put(csv_text([[*columns, *talker, "elevation"]]))
        yield writer
        file.flush()


@dataclass(frozen=True)
class Writer:
    file: BinaryIO
    suffix: str
    setup: Setup
    live: bool

    def put(self, text: str) -> None:
        self.file.write(text.encode())
        if self.live and text:
            self.file.flush()

    def add(self, name: str, pieces: Pieces, by_view: Floats | None = None) -> None:
        """A recording. `by_view` is for each of its frames, if each view has its own answer."""
        if self.suffix in (RTTM, AUDACITY):
            self._add_turns(name, pieces)
            return
        for found, _ in pieces:
            if len(found) or len(found.unknown):
                self._add_frames(name, found, by_view)

    def _add_turns(self, name: str, pieces: Pieces) -> None:
        """Live, they come in the order of their ends."""
        is_rttm, fps, last = self.suffix == RTTM, self.setup.fps, None
        spans = turns(pieces, fps) if is_rttm else turns(pieces, fps, ONE_PLACE_DEG)
        for last in spans if self.live else sorted(spans, key=lambda t: (t.start_s, t.talker)):
            self.put(_rttm_line(name, last) if is_rttm else _audacity_line(last))
        if last is None and not is_rttm:  # an empty track would not say that no one speaks
            self.put(f"0.000000\t{1 / fps:.6f}\tsilence\n")

    def _add_frames(self, name: str, found: Found, by_view: Floats | None) -> None:
        """What is NaN is left empty."""
        cameras, fps, talkers = self.setup.cameras, self.setup.fps, [""] * len(found)
        if found.talker is not None:
            found = with_unknown_rows(found, fps)
            talkers = [f",{number or ''}" for number in np.asarray(found.talker).tolist()]
        if by_view is None or found.talker is not None:
            by_view = cameras.in_views(found.azimuth, found.confidence)
        position, confidence = np.moveaxis(by_view.astype(float), -1, 0)
        values = [confidence, cameras.azimuths_deg(position), position * (cameras.width_px or 0)]
        cell, form = csv_text([[name]]).rstrip("\n"), "{:.7f},{:.3f},{:.2f}"
        form = form if cameras.width_px else form.rpartition(",")[0]
        columns = found.frame.tolist(), np.stack(values, -1), talkers, found.elevation.tolist()
        for frame, views, talker, elevation in zip(*columns, strict=True):
            ending = talker + f",{elevation:.3f}".replace("nan", "")
            for view, numbers in enumerate(views.tolist(), 1):
                answer = form.format(*numbers).replace("nan", "")
                self.put(f"{cell},{view},{frame},{frame / fps:.4f},{answer}{ending}\n")


def _rttm_line(name: str, turn: Turn) -> str:
    span = f"{_rttm_name(name)} 1 {turn.start_s:.3f} {turn.end_s - turn.start_s:.3f}"
    if turn.talker == UNKNOWN:
        return f"NOSCORE {span} <NA> <NA> <NA> <NA> <NA>\n"
    return f"SPEAKER {span} <NA> <NA> talker{turn.talker} <NA> <NA>\n"


def _audacity_line(turn: Turn) -> str:
    text = f"talker {turn.talker} at {turn.azimuth_deg:.1f}°"
    if not math.isnan(turn.elevation_deg):
        text += f", elevation {turn.elevation_deg:.1f}°"
    return (
        f"{turn.start_s:.6f}\t{turn.end_s:.6f}\t{'unknown' if turn.talker == UNKNOWN else text}\n"
    )


def _rttm_name(name: str) -> str:
    return re.sub(r"\s", "_", name)
