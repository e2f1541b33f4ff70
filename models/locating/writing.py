"""Write predictions to any number of outputs in one pass: frames as CSV, and turns."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import BinaryIO

import numpy as np

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.locating.estimator import Frames
from asdl.models.locating.setup import Setup
from asdl.models.locating.summary import Summary
from asdl.models.locating.tracks import EveryFrame, Found, Tracker, rows_of, with_unknown_rows
from asdl.models.locating.turn_files import TURN_FILES, LabelTrack, Rttm, TurnFile, rttm_name
from asdl.pipeline.io import claims, files
from asdl.pipeline.io.tables import csv_text

COLUMNS = ("recording", "view", "frame", "time", "confidence", "azimuth", "x")
STANDARD_OUTPUT = Path("-")
Pieces = Iterable[tuple[Found, float]]  # rows, and the time up to which they are complete
_TRACKED_AT_ONCE = 4096  # frames, which the tracker holds as Python objects


def out_path(out: str | os.PathLike[str] | None) -> Path:
    """Where predictions go. "folder/" gives them their usual name there."""
    if not out or os.fspath(out).endswith(("/", os.sep)):
        return Path(out or "") / "predictions.csv"
    return Path(out)


def holds_turns(path: Path) -> bool:
    return path.suffix.lower() in TURN_FILES


def check_outs(paths: Sequence[Path], names: Sequence[str], *, overwrite: bool) -> None:
    for one, other in combinations(paths, 2):
        if _is_same_file(one, other):
            raise AsdlError(f"--out {one} and --out {other} are the same file. Give it once.")
    for path in paths:
        check_out(path, names, overwrite=overwrite)


def _is_same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def check_out(path: Path, names: Sequence[str], *, overwrite: bool) -> None:
    form = TURN_FILES.get(path.suffix.lower())
    if path == STANDARD_OUTPUT:
        return
    if path.is_dir():
        raise AsdlError(f"{path} is a folder. Give --out a file, such as {path / 'talker.csv'}.")
    if not form and path.suffix.lower() not in ("", ".csv"):
        raise AsdlError(
            f"{path}: predictions are not written as {path.suffix}. Give --out .csv for frames, "
            ".rttm for turns, .json for turns with their directions, .txt for an Audacity label "
            "track, or - for standard output."
        )
    if form is LabelTrack and len(names) > 1:
        raise AsdlError(
            f"{path}: a label track is of one recording, and there are {len(names)}. Predict them "
            "one at a time, or give --out .rttm."
        )
    if form is Rttm and len(set(map(rttm_name, names))) < len(names):
        raise AsdlError(
            f"{path}: RTTM has _ for a space, so two recordings get one name. Rename one."
        )
    files.check_free(path, overwrite=overwrite)


@contextmanager
def opened(
    paths: Sequence[Path], setup: Setup, *, numbered: bool, overwrite: bool, live: bool = False
) -> Iterator["Writer"]:
    """A file appears only once it is whole, unless it is to be read as it grows."""
    on_disk = [p for p in paths if not (p == STANDARD_OUTPUT or p.is_char_device() or p.is_fifo())]
    with ExitStack() as stack:
        for path in on_disk:
            claims.clear_abandoned(path.parent, path.name.__eq__)
            if live:  # all of them, before any is emptied
                stack.enter_context(claims.claimed(path, overwrite=overwrite))
        writer = Writer([], [], setup.fps, live)
        # Standard output is last, so that if its reader leaves, the files have missed nothing.
        for path in sorted(paths, key=lambda path: path == STANDARD_OUTPUT):
            if path == STANDARD_OUTPUT:
                file = sys.stdout.buffer
            elif path in on_disk and not live:
                file = stack.enter_context(claims.writing(path, overwrite=overwrite))
            else:
                file = stack.enter_context(path.open("wb"))
            stack.callback(file.flush)
            if form := TURN_FILES.get(path.suffix.lower()):
                writer.turn_files.append(form(file, setup.fps, live=live))
                stack.callback(writer.turn_files[-1].close)
            else:
                writer.tables.append(FrameTable(file, setup, numbered=numbered, live=live))
        yield writer


@dataclass(frozen=True)
class Writer:
    tables: list["FrameTable"]
    turn_files: list[TurnFile]
    fps: float
    live: bool

    def add(self, name: str, pieces: Pieces, by_view: Floats | None = None) -> Summary:
        """A recording. `by_view` is for each of its frames, if each view has its own answer.

        Rows with no numbers go to the tables as they are, and are tracked for the rest.
        """
        summary, tracker = Summary(name, self.fps), rows_of(self.fps, 1, live=self.live)
        complete_s, joiners = 0.0, list[Summary | TurnFile]([summary, *self.turn_files])

        def join(numbered: Found, complete_s: float) -> None:
            for joiner in joiners:
                joiner.push(numbered, complete_s)

        for file in self.turn_files:
            file.start(name)
        try:
            for found, complete_s in pieces:
                if found.talker is None:
                    for numbered in _tracked(found, tracker):
                        join(numbered, 0.0)
                    if self.live:  # a live tracker holds nothing back
                        join(tracker.close(), complete_s)
                else:
                    join(found, complete_s)
                for table in self.tables:
                    table.push(name, found, complete_s, by_view)
        finally:  # however a stream ends, its last turns are kept
            join(tracker.close(), complete_s)
            for joiner in joiners:
                joiner.end()
        return summary


def _tracked(found: Found, tracker: Tracker | EveryFrame) -> Iterator[Found]:
    """From a row for each frame, the rows that one talker at a time would have been given."""
    for first in range(0, len(found), _TRACKED_AT_ONCE):
        rows = np.s_[first : first + _TRACKED_AT_ONCE, None]
        confidence, elevation_deg = found.confidence[rows], found.elevation[rows]
        frames = Frames(found.azimuth[rows], confidence, elevation_deg=elevation_deg)
        yield tracker.push(frames, np.isnan(confidence[:, 0]))


class FrameTable:
    """The CSV. What is NaN is left empty."""

    def __init__(self, file: BinaryIO, setup: Setup, *, numbered: bool, live: bool) -> None:
        self._file, self._setup, self._live = file, setup, live
        self._beat = 0  # the next frame that must have a row
        columns = COLUMNS if setup.cameras.width_px else COLUMNS[:-1]
        talker = ["talker"] if numbered else []
        self._put(csv_text([[*columns, *talker, "elevation"]]))

    def _put(self, text: str) -> None:
        self._file.write(text.encode())
        if self._live:
            self._file.flush()

    def _with_heartbeats(self, found: Found, complete_s: float) -> Found:
        """Once a second, a frame with no row gets one of confidence 0, with no talker or place."""
        fps = self._setup.fps
        due = range(self._beat, round(complete_s * fps), max(int(fps), 1))
        self._beat += len(due) * due.step
        beats = np.array([frame for frame in due if frame not in found.frame])
        if len(beats):
            spans = np.stack([beats, beats + 1], axis=1) / fps
            found = with_unknown_rows(replace(found, unknown=spans), fps)
            found.confidence[np.isin(found.frame, beats)] = 0
        return found

    def push(self, name: str, found: Found, complete_s: float, by_view: Floats | None) -> None:
        cameras, fps, talkers = self._setup.cameras, self._setup.fps, [""] * len(found)
        if found.talker is not None:
            found = with_unknown_rows(found, fps)
            if self._live:
                found = self._with_heartbeats(found, complete_s)
            talkers = [f",{number or ''}" for number in np.asarray(found.talker).tolist()]
        if not len(found):
            return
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
                self._put(f"{cell},{view},{frame},{frame / fps:.4f},{answer}{ending}\n")
