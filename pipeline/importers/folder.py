"""Draft a manifest for a folder of audio and label files."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from asdl.features import geometry
from asdl.features.errors import AsdlError
from asdl.pipeline.importers.coordinates import Geometry
from asdl.pipeline.importers.draft import Draft
from asdl.pipeline.importers.takes import Take, find_takes, visible_files
from asdl.pipeline.labels.talker_files import counts_frames
from asdl.pipeline.manifest import Recording, Rig
from asdl.pipeline.progress import say
from asdl.pipeline.store.nodes import digest
from asdl.pipeline.text import counted
from asdl.pipeline.yamlfile import validated

_LABELS = (".csv", ".tsv", ".txt")
_SPLITS = {
    word: words[0]
    for words in (
        ("train", "training"),
        ("val", "valid", "validation"),
        ("test", "testing", "eval"),
    )
    for word in words
}
_LABEL_ENDING = re.compile(r"(\.wav|\.flac)?([\s._-]labels?)?$")
_HEADING = """\
# Drafted by `asdl import folder`. Check the splits, and give recordings of one scene one group.
# Metres; x forward, y left, z up; azimuth is positive to the left.
"""


def _picked(takes: dict[str, Take], array: Geometry, given: list[int] | None) -> list[int] | None:
    """The files' channels that are the microphones, or None if all of them are."""
    mics = len(array.positions)
    for take in takes.values():
        if take.channels < mics:
            raise AsdlError(
                f"{take.paths[0]} has {counted(take.channels, 'channel')}, and the geometry has "
                f"{mics} microphones. Correct one of them; mono files must begin or end with "
                "their channel's number."
            )
    wider = next((take for take in takes.values() if take.channels > mics), None)
    if given or not wider:
        return given
    problem = (
        f"{wider.paths[0]}: the recording has {wider.channels} channels, and the geometry has "
        f"{mics} microphones."
    )
    remedy = "Say which channels they are, counting from 1, as in --channels 2..5."
    if not array.channels:
        raise AsdlError(f"{problem} {remedy}")
    if array.channels[0] == 0 or array.channels == list(range(1, mics + 1)):
        raise AsdlError(
            f"{problem} Its channel column, {array.channels[0]} to {array.channels[-1]}, may count "
            f"from 0 or only number the rows. {remedy}"
        )
    say(f"The microphones are channels {', '.join(map(str, array.channels))}, counting from 1.")
    return array.channels


def _label_files(root: Path, takes: dict[str, Take], ignored: Path | None) -> dict[str, Path]:
    """A recording's labels share its name. Among several, the one in the most similar folder."""
    by_stem, found = defaultdict(list), {}
    paths = [p for p in visible_files(root, _LABELS) if not (ignored and p.samefile(ignored))]
    for path in paths:
        by_stem[_LABEL_ENDING.sub("", path.stem.lower())].append(path)
    neighbours = Counter(take.paths[0].parent for take in takes.values())
    for name, take in takes.items():
        folders, home = set(Path(name).parent.parts), take.paths[0].parent
        candidates = by_stem[Path(name).name.lower()]
        if not candidates and len(take.paths) > 1 and neighbours[home] == 1:
            candidates = by_stem[home.name.lower()]  # tracks in a folder of their own
        likeness = [len(folders & set(p.relative_to(root).parent.parts)) for p in candidates]
        best = [p for p, like in zip(candidates, likeness, strict=True) if like == max(likeness)]
        if len(best) > 1:
            raise AsdlError(f"Both {best[0]} and {best[1]} could label {name!r}. Move one away.")
        if best:
            found[name] = best[0]
    owners: dict[Path, str] = {}
    for name, path in found.items():
        if owners.setdefault(path, name) != name:
            raise AsdlError(f"{path} could label {owners[path]!r} or {name!r}. Rename one.")
    if unused := [path for path in paths if path not in owners]:
        some = ", ".join(path.name for path in unused[:5])
        if len(unused) > 5:
            some += ", …"
        say(f"Not used as labels, since no audio has the same name: {some}")
    return found


def _splits(names: list[str], labelled: list[str]) -> dict[str, str]:
    """By a word in the path. The rest are drawn: a fifth test, unless some are named so."""
    words = {name: re.findall(r"[a-z]+", name.lower()) for name in names}
    named = {name: _SPLITS[w] for name in names for w in reversed(words[name]) if w in _SPLITS}
    drawn = sorted(set(labelled) - named.keys(), key=digest)
    shares = {"test": max(round(len(drawn) / 5), len(drawn) > 1), "val": round(len(drawn) / 10)}
    chosen = [
        split for split in shares if split not in named.values() for _ in range(shares[split])
    ]
    if chosen:
        say(f"The splits of {counted(len(drawn), 'recording')} were drawn at random. Check them.")
    chosen += ["train"] * len(drawn)
    return dict.fromkeys(names, "test") | dict(zip(drawn, chosen, strict=False)) | named


def import_folder(
    root: Path,
    draft: Draft,
    array: Geometry,
    *,
    channels: list[int] | None,
    geometry_file: Path | None,
    labels: Path | None,
    fps: str | None,
    field_of_view: float | None,
    views: int,
    width: float | None,
) -> None:
    positions = array.positions
    if channels and len(channels) != len(positions):
        raise AsdlError(
            f"--channels lists {counted(len(channels), 'channel')}, and the geometry has "
            f"{counted(len(positions), 'microphone')}. Give one for each."
        )
    takes = find_takes(root, len(positions), channels or array.channels)
    picked = _picked(takes, array, channels)
    found = _label_files(labels or root, takes, geometry_file)
    for path in found.values() if fps is None else ():
        if counts_frames(path):
            raise AsdlError(f"{path} counts in frames. Say how many there are a second: --fps 30.")
    if field_of_view is None:
        axis_deg = geometry.line_axis_deg(positions)
        if axis_deg is not None and abs(axis_deg - 90) > 1:
            raise AsdlError(
                f"The microphones lie on a line at {axis_deg:.0f}°, and hear both its sides alike. "
                "Put the line along y, so that it faces x; or give --field-of-view."
            )
        field_of_view = 360 if axis_deg is None else 180
        say(f"The field of view is {field_of_view}°, all that this array can tell apart.")
    across_mm = 1000 * geometry.distances_m(positions).max()
    say(f"The array has {counted(len(positions), 'microphone')}, and is {across_mm:.0f} mm across.")
    tree: dict[str, Any] = {
        "fps": fps or 30,
        "field_of_view": field_of_view,
        "array": {"mics": (positions + 0.0).tolist(), "channels": picked},
        "views": {"count": views, "width": width},
    }
    splits, recordings = _splits(list(takes), list(found)), []
    for name, take in takes.items():
        entry = {"id": name, "audio": [*map(draft.name_of, take.paths)], "split": splits[name]}
        named = {"labels": draft.name_of(found[name])} if name in found else {}
        recordings.append(validated(entry | named, Recording, take.paths[0]))
    draft.write(validated(tree, Rig, "The options"), recordings, _HEADING, {})
