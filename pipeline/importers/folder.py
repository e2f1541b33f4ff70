"""Draft a manifest for a folder of audio and label files."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.pipeline.audio import inspect_audio
from asdl.pipeline.importers.draft import Draft
from asdl.pipeline.labels.talker_files import counts_frames
from asdl.pipeline.manifest import Recording, Rig
from asdl.pipeline.progress import say
from asdl.pipeline.store.nodes import digest
from asdl.pipeline.text import counted
from asdl.pipeline.yamlfile import validated

_AUDIO, _LABELS = (".wav", ".flac", ".rf64", ".w64"), (".csv", ".tsv", ".txt")
_SPLITS = {
    word: words[0]
    for words in (
        ("train", "training"),
        ("val", "valid", "validation"),
        ("test", "testing", "eval"),
    )
    for word in words
}
_CHANNEL = re.compile(r"(?i)(.*?)[\s._-]*(?:(?<![a-z])(?:channel|ch|mic|track)[\s._-]*)?(\d{1,4})")
_LABEL_ENDING = re.compile(r"(\.wav|\.flac)?([\s._-]labels?)?$")
_HEADING = """\
# Drafted by `asdl import folder`. Check the splits, and give recordings of one scene one group.
# Metres; x forward, y left, z up; azimuth is positive to the left.
"""


def _files(root: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Through links too, but each folder once, and nothing hidden."""
    found, seen = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        seen.add(Path(folder).resolve())
        inner[:] = sorted(n for n in inner if n[0] != "." and Path(folder, n).resolve() not in seen)
        found += [Path(folder, name) for name in names if name[0] != "."]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def _takes(root: Path, channels: int) -> dict[str, list[Path]]:
    """Each recording's files, by id. Mono files go together if only their last number differs."""
    takes, monos = {}, defaultdict(list)
    for path in _files(root, _AUDIO):
        name, found = path.relative_to(root).with_suffix("").as_posix(), inspect_audio([path])
        match = _CHANNEL.fullmatch(path.stem)
        if found.channels == channels and name not in takes:
            takes[name] = [path]
        elif name in takes:
            raise AsdlError(f"{takes[name][0]} and {path} would share an id. Move one away.")
        elif found.channels == 1 and match:
            take = (path.parent / match[1]).relative_to(root).as_posix()
            monos[root.resolve().name if take == "." else take].append((int(match[2]), path))
        else:
            raise AsdlError(
                f"{path} has {counted(found.channels, 'channel')}, and the geometry has {channels} "
                "microphones. Correct one of them; mono files must end in their channel's number."
            )
    for name, numbered in monos.items():
        if not len(numbered) == len(dict(numbered)) == channels or name in takes:
            raise AsdlError(
                f"{root} has {len(numbered)} mono files like {numbered[0][1].name} for {name!r}. "
                f"Give each recording its own name, and {channels} files with different numbers."
            )
        takes[name] = [path for _, path in sorted(numbered)]
    if not takes:
        raise AsdlError(f"{root} holds no WAV, RF64 or FLAC files. Give the recordings' folder.")
    return dict(sorted(takes.items()))


def _label_files(root: Path, names: list[str], ignored: Path | None) -> dict[str, Path]:
    """A recording's labels share its name. Among several, the one in the most similar folder."""
    by_stem, found = defaultdict(list), {}
    paths = [p for p in _files(root, _LABELS) if not (ignored and p.samefile(ignored))]
    for path in paths:
        by_stem[_LABEL_ENDING.sub("", path.stem.lower())].append(path)
    for name in names:
        folders = set(Path(name).parent.parts)
        candidates = by_stem[Path(name).name.lower()]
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
        some = ", ".join(path.name for path in unused[:5]) + ", …" * (len(unused) > 5)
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
    positions: Doubles,
    *,
    geometry_file: Path | None,
    labels: Path | None,
    fps: str | None,
    field_of_view: float | None,
    views: int,
    width: float | None,
) -> None:
    takes = _takes(root, len(positions))
    found = _label_files(labels or root, list(takes), geometry_file)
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
        "array": {"mics": (positions + 0.0).tolist()},
        "views": {"count": views, "width": width},
    }
    splits, recordings = _splits(list(takes), list(found)), []
    for name, paths in takes.items():
        entry = {"id": name, "audio": [*map(draft.name_of, paths)], "split": splits[name]}
        named = {"labels": draft.name_of(found[name])} if name in found else {}
        recordings.append(validated(entry | named, Recording, paths[0]))
    draft.write(validated(tree, Rig, "The options"), recordings, _HEADING, {})
