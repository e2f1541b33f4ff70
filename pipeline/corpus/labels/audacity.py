"""A label track as Audacity exports it: a start, an end and a name in each row, and no header."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from asdl.features.errors import AsdlError
from asdl.pipeline.io.delimited import looks_like_data, read_lines, sniff
from asdl.pipeline.io.tables import Table, bare_table

# No list could hold every word for what is not speech, so any other name is refused.
_SPEECH = {"", "speech", "speaking"}
_SILENCE = {"silence", "silent", "sil", "pause", "noise"}
# `-30`, `30°`, `az=30`, `Ann: -30`, `Ann: 12.5 deg`. Not `speaker 1` or `Speaker: 1`.
_NAMED_AZIMUTH = re.compile(
    r"(?:(?:.*\W)?az(?:imuth)?[=:\s]*|.*[=:]\s*(?=[-+−]|.*(?:°|deg)))?"
    r"([-+−]?[\d.,]+)\s*(?:°|deg\w*)?"
)


def read_track(path: Path) -> Table:
    """The track's regions, as a table of start, end, active and azimuth."""
    track = _regions(_labels(path))
    names = [name.strip().lower() for name in track.columns["label"]]
    azimuths = [_azimuth(name) for name in names]
    pairs = zip(names, azimuths, strict=True)
    track.require(
        [bool(azimuth) or name in _SPEECH | _SILENCE for name, azimuth in pairs],
        "label",
        "Name a label by its azimuth, as in -30 or Ann: 30°; `speech` if the place is not known; "
        "or `silence` if nobody speaks.",
    )
    active = ["0" if name in _SILENCE else "1" for name in names]
    return replace(track, columns=track.columns | {"azimuth": azimuths, "active": active})


def _azimuth(name: str) -> str:
    """The number in a name, or "" if it has none that is a talker's azimuth."""
    match = _NAMED_AZIMUTH.fullmatch(name[:200])
    if not match or _SILENCE.intersection(re.split(r"\W+", name)):  # as in `noise: -30`
        return ""
    return match[1]


def _labels(path: Path) -> Table:
    lines = read_lines(path)
    if not "".join(lines).strip():
        raise AsdlError(
            f"{path} is empty, as a failed copy would be. For a silent recording, give it the "
            "line start,end,azimuth."
        )
    no_header = AsdlError(
        f"{path} has no header row that we know, and is not an Audacity label track. Start it "
        "with frame,active,azimuth or start,end,azimuth."
    )
    try:
        track = bare_table(path, ("start", "end", "label"), skip=("\\",))  # \ is a spectral range
    except AsdlError:
        first = sniff(lines, looks_like_data)
        if first and first.separator == "\t" and len(first.cells) == 3:
            raise  # it is a track, and the message names the faulty row
        raise no_header from None
    # Without a header, `0,1,30` might be a frame or an interval; Audacity writes 0.000000.
    if not any(re.search(r"[.,:]\d", cell) for cell in track.columns["end"]):
        raise no_header
    return track


def _regions(track: Table) -> Table:
    """Without point labels, which are markers: they hold no frame."""
    start, end = track.seconds("start"), track.seconds("end")
    point = start == end
    markers = track.only(point)
    if point.all():
        raise AsdlError(
            f"{track.path} has only point labels, which do not say how long speech lasts. Drag "
            "each over its speech, or add a region called silence if there is none."
        )
    covered = [np.any(~point & (start <= time) & (time <= end)) for time in start[point]]
    placed = [bool(_azimuth(name.strip().lower())) for name in markers.columns["label"]]
    markers.require(
        np.logical_or(covered, np.logical_not(placed)),
        "label",
        "This point label places a talker, but does not say for how long. Drag it over the "
        "speech, or name it with words if it is only a marker.",
    )
    return track.only(~point)
