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
_NO_NAME = {*_SPEECH, "talker", "speaker", "angle", "doa", "direction"}
_NUMBER, _UNIT = r"(?P<azimuth>[-+−]?[\d.,]+)\s*", r"(?:°|deg\w*)"
_SURELY_ANGLE = r"(?=[-+−]|[\d.,]+\s*(?:°|deg))"  # which the 1 of `Speaker: 1` is not
_PLACED = [
    re.compile(form)
    for form in (
        rf"(?P<talker>){_NUMBER}{_UNIT}?",  # -30
        rf"(?P<talker>(?:.*\W)?)az(?:imuth)?[=:\s]*{_NUMBER}{_UNIT}?",  # Ann az=30
        rf"(?P<talker>.*)[=:]\s*{_SURELY_ANGLE}{_NUMBER}{_UNIT}?",  # Ann: 12.5 deg
        rf"(?P<talker>.*)(?:\bat\s|@)\s*{_NUMBER}{_UNIT}?",  # talker 2 at -35.0°
        rf"(?P<talker>.*)\(\s*{_SURELY_ANGLE}{_NUMBER}{_UNIT}?\s*\)",  # Ann (30°)
        # Not after any word, for `right 30°` is not at 30°.
        rf"(?P<talker>(?:talker|speaker)\s*\w+),?\s+{_SURELY_ANGLE}{_NUMBER}{_UNIT}?",
    )
]


def read_track(path: Path) -> Table:
    """The track's regions, as a table of start, end, active, azimuth and talker."""
    track = _regions(_labels(path))
    names = [name.strip().lower() for name in track.columns["label"]]
    talkers, azimuths = zip(*map(_talker_and_azimuth, names), strict=True)
    pairs = zip(names, azimuths, strict=True)
    track.require(
        [bool(azimuth) or name in _SPEECH | _SILENCE for name, azimuth in pairs],
        "label",
        "Name a label by its azimuth, as in -30 or Ann at 30°; `speech` if the place is not "
        "known; or `silence` if nobody speaks.",
    )
    active = ["0" if name in _SILENCE else "1" for name in names]
    found = {"azimuth": azimuths, "active": active, "talker": talkers}
    return replace(track, columns=track.columns | found)


def _talker_and_azimuth(name: str) -> tuple[str, str]:
    """Who a label names, and the number that is their azimuth. Either may be ""."""
    match = next(filter(None, (form.fullmatch(name[:200]) for form in _PLACED)), None)
    if not match or _SILENCE.intersection(re.split(r"\W+", name)):  # as in `noise: -30`
        return "", ""
    talker = match["talker"].strip(" ,:;-")
    return "" if talker in _NO_NAME else talker, match["azimuth"]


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
    names = [name.strip().lower() for name in markers.columns["label"]]
    placed = [bool(_talker_and_azimuth(name)[1]) for name in names]
    markers.require(
        np.logical_or(covered, np.logical_not(placed)),
        "label",
        "This point label places a talker, but does not say for how long. Drag it over the "
        "speech, or name it with words if it is only a marker.",
    )
    return track.only(~point)
