"""A recording's audio: one multichannel file, or one mono file a microphone."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.stft import Read

_LOUDEST = 2.0**32  # float files scaled like 32-bit integers pass; powers stay within float32
# libsndfile reads a truncated file short, and says so only in its log.
_OVERSTATED = re.compile(r"(?im)^\s*(riff|riff size|form|data) *: (\d+) \(should be (\d+)\)")
_UNKNOWN_SIZES = range(2**31 - 4096, 2**31 + 4096), range(2**32 - 4096, 2**32)  # written to a pipe


@dataclass(frozen=True)
class Audio:
    paths: tuple[Path, ...]
    sample_rate: int
    channels: int
    samples: int
    stamp: str  # changes whenever a file does

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @contextmanager
    def open(self) -> Iterator[Read]:
        with ExitStack() as stack:
            files = [stack.enter_context(_opened(path)) for path in self.paths]

            def read(start: int, stop: int) -> Floats:
                return np.concatenate(
                    [_read(file, start, stop).T for file in files],
                    out=np.empty((self.channels, stop - start), np.float32),
                )

            yield read
        if _stamp(self.paths) != self.stamp:
            raise AsdlError(f"{self.paths[0]} changed while it was being read. Run this again.")


def inspect_audio(paths: Sequence[Path]) -> Audio:
    """Check all that the headers can tell."""
    shapes = []
    for path in paths:
        with _opened(path) as file:
            _check_whole(path, file)
            shapes.append((file.samplerate, file.frames))
            channels = file.channels
        if len(paths) > 1 and channels != 1:
            raise AsdlError(f"{path} has {channels} channels. In a list, each file must be mono.")
        if shapes[-1] != shapes[0]:
            raise AsdlError(
                f"{path} has {shapes[-1][1]} samples at {shapes[-1][0]} Hz, but {paths[0]} has "
                f"{shapes[0][1]} at {shapes[0][0]} Hz. Give mono files of one length and rate."
            )
    return Audio(tuple(paths), shapes[0][0], channels * len(paths), shapes[0][1], _stamp(paths))


def _stamp(paths: Sequence[Path]) -> str:
    stats = [path.stat() for path in paths]
    return " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}:{s.st_ino}" for s in stats)


def _opened(path: Path) -> soundfile.SoundFile:
    if not path.is_file():
        raise AsdlError(f"{path} does not exist. Paths in a manifest are relative to the manifest.")
    try:
        return soundfile.SoundFile(path)
    except (soundfile.LibsndfileError, TypeError) as error:
        reason = getattr(error, "error_string", "It has no header.")
        raise AsdlError(
            f"{path} ({path.stat().st_size} bytes) is not readable audio: {reason} "
            "Give a WAV, RF64 or FLAC file."
        ) from None


def _check_whole(path: Path, file: soundfile.SoundFile) -> None:
    for chunk, stated, found in _OVERSTATED.findall(file.extra_info):
        slack = 0 if chunk == "data" else 8  # some writers count the outer header's own bytes
        if int(stated) > int(found) + slack and not any(int(stated) in s for s in _UNKNOWN_SIZES):
            raise AsdlError(
                f"{path} is truncated: its header promises {stated} bytes and it has {found}. "
                "Copy or export it again."
            )
    if file.format in ("WAV", "WAVEX") and path.stat().st_size > 2**32 + 8:
        raise AsdlError(f"{path} is over 4 GiB, which WAV cannot describe. Export it as RF64.")
    if not 0 < file.frames < 2**62:
        raise AsdlError(f"{path} is empty, or does not state its length. Export it again.")


def _read(file: soundfile.SoundFile, start: int, stop: int) -> Floats:
    try:
        file.seek(start)
        samples: Floats = file.read(stop - start, "float32", always_2d=True)
    except soundfile.LibsndfileError:
        samples = np.empty((0, 0), np.float32)
    if len(samples) < stop - start:
        raise AsdlError(
            f"{file.name} is truncated or damaged before {stop / file.samplerate:.2f} s. "
            "Copy or export it again."
        )
    if not file.subtype.startswith("PCM") and not np.abs(samples).max() <= _LOUDEST:
        at, channel = np.argwhere(~(np.abs(samples) <= _LOUDEST))[0]
        raise AsdlError(
            f"{file.name} has the value {samples[at, channel]} in channel {channel + 1} at "
            f"{(start + at) / file.samplerate:.3f} s. Export it again with finite samples."
        )
    return samples
