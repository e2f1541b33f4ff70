"""Which audio files of a folder make a recording, as recorders name them."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.features.geometry import MAX_MICS
from asdl.features.mic_array import MicArray
from asdl.pipeline.io.audio import inspect_audio
from asdl.pipeline.io.containers import CONTAINER_SUFFIXES
from asdl.pipeline.io.files import is_litter
from asdl.pipeline.messages import counted, first_few, log

_AUDIO = (".wav", ".flac", ".rf64", ".w64")
_NUMBER_LAST = re.compile(
    r"(?i)(?P<take>.*?)[\s._-]*"
    r"(?:(?<![a-z])(?P<word>channel|ch|mic|track|tr)[\s._-]*)?(?P<number>\d{1,4})"
)
# REAPER puts the track's own name, if it has one, between its number and the time stamp.
_NUMBER_FIRST = re.compile(r"(?P<number>\d{1,3})[\s._-]+(?:.*-(?=\d{6}_\d{4}$))?(?P<take>.+)")
_MIX = re.compile(r"(?i)(?P<take>.*?)[\s._-]*(?<![a-z])(?:(?:tr)?(?:lr|ms)|mix|master)")
_DATE = re.compile(r"\d{6}|\d{4}-\d\d-\d\d")

_Tracks = dict[str, list[tuple[int, Path]]]  # by take: each mono file's number, and the file


@dataclass(frozen=True)
class TakeFiles:
    paths: list[Path]
    channels: int


def visible_files(root: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Through links too, but each folder once, and nothing hidden."""
    found, seen = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        seen.add(Path(folder).resolve())
        inner[:] = sorted(n for n in inner if _shows(n) and Path(folder, n).resolve() not in seen)
        found += [Path(folder, name) for name in names if _shows(name)]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def _shows(name: str) -> bool:
    return not name.startswith(".") and not is_litter(name)


def find_takes(
    root: Path, array: MicArray, picked: Sequence[int] | None, track: int | None = None
) -> dict[str, TakeFiles]:
    """Each recording by id. With `picked`, mono files may outnumber the microphones.

    Videos beside sound files are most often a camera's view of the same takes, so they count only
    where there are no sound files.
    """
    sounds = visible_files(root, (*_AUDIO, ".amb") if array.ambisonic else _AUDIO)
    containers = visible_files(root, CONTAINER_SUFFIXES)
    if sounds and containers:
        log.info(
            f"Not used, since the folder has sound files: {first_few([p.name for p in containers])}"
            ". To import their audio, give them a folder of their own."
        )
    folders: dict[Path, dict[Path, int]] = defaultdict(dict)
    for path in sounds or containers:
        folders[path.parent][path] = inspect_audio([path], track).channels
    takes: dict[str, TakeFiles] = {}
    for folder, channels in folders.items():
        for stem, take in _takes_among(channels, array.channels, picked):
            name = (folder / stem).relative_to(root).as_posix()
            if name == ".":
                name = root.resolve().name
            if takes.setdefault(name, take) is not take:
                raise AsdlError(
                    f"{takes[name].paths[0]} and {take.paths[0]} would share an id. Move one away."
                )
    if not takes:
        raise AsdlError(
            f"{root} holds no WAV, RF64 or FLAC files, and no videos. Give the recordings' folder."
        )
    return dict(sorted(takes.items()))


def _takes_among(
    channels: dict[Path, int], mics: int, picked: Sequence[int] | None
) -> list[tuple[str, TakeFiles]]:
    """The takes of one folder, given each file's count of channels."""
    monos = [path for path in channels if channels[path] == 1 and mics > 1]
    tracks = _tracks([path for path in monos if not _MIX.fullmatch(path.stem)], mics, picked)
    takes = [
        (stem, TakeFiles([path for _, path in numbered], len(numbered)))
        for stem, numbered in tracks.items()
    ]
    tracked = {path for _, take in takes for path in take.paths}
    for path in sorted(channels.keys() - tracked):
        mix = _MIX.fullmatch(path.stem)
        if mix and mix["take"] in tracks and channels[path] <= 2:
            log.info(f"Not used, since it is a mix beside the recording's own tracks: {path}")
        else:
            takes.append((path.stem, TakeFiles([path], channels[path])))
    return takes


def _tracks(monos: list[Path], mics: int, picked: Sequence[int] | None) -> _Tracks:
    """Mono files go together if only their last number differs, or only their first."""

    def is_complete(numbered: list[tuple[int, Path]]) -> bool:
        numbers = [number for number, _ in numbered]
        if picked and len(numbers) > mics:  # so that a channel's number is also its file's
            return numbers == list(range(1, len(numbers) + 1))
        return len(numbers) == len(set(numbers)) == mics

    def explains_all(tracks: _Tracks) -> bool:
        is_every_file = sum(map(len, tracks.values())) == len(monos)
        return is_every_file and all(map(is_complete, tracks.values()))

    by_last, by_first = _grouped(monos, _NUMBER_LAST), _grouped(monos, _NUMBER_FIRST)
    if explains_all(by_first) and not (explains_all(by_last) and _ends_in_channel(monos)):
        return by_first
    for numbered in by_last.values():
        if not is_complete(numbered):
            example = numbered[0][1]
            raise AsdlError(
                f"{example}, with the mono files named like it, has "
                f"{counted(len(numbered), 'channel')}. Give each recording its own name, and "
                f"{mics} files with different numbers; or number more of them from 1, and pick "
                "with --channels."
            )
    return by_last


def _grouped(paths: list[Path], pattern: re.Pattern[str]) -> _Tracks:
    tracks: _Tracks = defaultdict(list)
    for path in paths:
        if match := pattern.fullmatch(path.stem):
            tracks[match["take"]].append((int(match["number"]), path))
    return {take: sorted(numbered) for take, numbered in tracks.items()}


def _ends_in_channel(paths: list[Path]) -> bool:
    """For names that make whole recordings both by their first number and by their last."""
    endings = [match for path in paths if (match := _NUMBER_LAST.fullmatch(path.stem))]
    if all(ending["word"] for ending in endings) or not _DATE.search(paths[0].stem):
        return True
    if any(int(ending["number"]) > MAX_MICS for ending in endings):  # a time of day
        return False
    raise AsdlError(
        f"In {paths[0]}, the first number or the last could be the channel's. Give each recording "
        "a folder of its own."
    )
