"""A label track as Audacity exports it: a start, an end and a name in each row, and no header."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labels.activity import SILENCE, SPEECH, UNKNOWN, spelt
from asdl.pipeline.io.delimited import looks_like_data, read_lines, sniff
from asdl.pipeline.io.tables import Table, bare_table

_SPEECH = {"", *SPEECH}
_NAMES_SILENCE = re.compile(rf"\b({'|'.join(SILENCE)})\b")
_NO_NAME = {*_SPEECH, "talker", "speaker", "angle", "doa", "direction"}
_NUMBER, _UNIT = r"(?P<azimuth>[-+−]?[\d.,]+)\s*", r"(?:°|deg\w*)"
_SURELY_ANGLE = r"(?=[-+−]|[\d.,]+\s*(?:°|deg))"  # which the 1 of `Speaker: 1` is not
_PLACED = [
    re.compile(form, re.IGNORECASE)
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
_ELEVATION = re.compile(
    rf"[,;\s]*\bel(?:ev(?:ation)?)?[=:\s]*(?P<elevation>[-+−]?[\d.,]*\d)\s*{_UNIT}?", re.IGNORECASE
)
# The number after another angle, or after a word for elevation, is no azimuth. El is a name.
_NO_AZIMUTH_FOLLOWS = re.compile(r"\d\s*(°|deg)|\baz[=:\s]*[-+−\d]|\b(el|(?i:elev\w*))$")


def read_track(path: Path) -> Table:
    """The track's regions, as a table of start, end, label, talker, azimuth and elevation."""
    track = _regions(_labels(path))
    names = [name.strip() for name in track.columns["label"]]
    talkers, azimuths, elevations = zip(*map(_talker_and_direction, names), strict=True)
    words = ["" if azimuth else spelt(name) for name, azimuth in zip(names, azimuths, strict=True)]
    track.require(
        [word in _SPEECH | SILENCE or bool(UNKNOWN.fullmatch(word)) for word in words],
        "label",
        "Name a label by its azimuth, as in -30 or Ann at 30°; `speech` if the place is not "
        "known; `silence` if nobody speaks; or `unknown` to leave the stretch unlabelled.",
    )
    found = {"azimuth": azimuths, "label": words, "talker": talkers, "elevation": elevations}
    return replace(track, columns=track.columns | found)


def _talker_and_direction(name: str) -> tuple[str, str, str]:
    """Who a label names, their azimuth and their elevation. Any may be ""."""
    for match in reversed([*_ELEVATION.finditer(name[:200])]):
        rest = name[: match.start()] + name[match.end() :]
        talker, azimuth = _talker_and_azimuth(rest.strip(" ,;"))
        if azimuth:  # or else it is a name, as in `El: 30°`
            return talker, azimuth, match["elevation"]
    return *_talker_and_azimuth(name), ""


def _talker_and_azimuth(name: str) -> tuple[str, str]:
    """Who a label names, and the number that is their azimuth. Either may be ""."""
    match = next(filter(None, (form.fullmatch(name[:200]) for form in _PLACED)), None)
    names_silence = _NAMES_SILENCE.search(spelt(name))  # as in `noise: -30`
    if not match or names_silence or UNKNOWN.fullmatch(name.lower()):
        return "", ""
    talker = match["talker"].strip(" ,:;-")
    if _NO_AZIMUTH_FOLLOWS.search(talker):
        return "", ""
    return "" if talker.lower() in _NO_NAME else talker, match["azimuth"]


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
    placed = [bool(_talker_and_direction(name.strip())[1]) for name in markers.columns["label"]]
    markers.require(
        np.logical_or(covered, np.logical_not(placed)),
        "label",
        "This point label places a talker, but does not say for how long. Drag it over the "
        "speech, or name it with words if it is only a marker.",
    )
    return track.only(~point)
