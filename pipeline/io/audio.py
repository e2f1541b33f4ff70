"""A recording's audio: one multichannel file, or one mono file a microphone."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.kernels.pcm import deinterleaved
from asdl.features.mic_array import MicArray
from asdl.features.samples import ambix_from_fuma
from asdl.features.stft import Read
from asdl.pipeline.io import wav
from asdl.pipeline.io.containers import is_container, require_av
from asdl.pipeline.messages import counted

if TYPE_CHECKING:
    from asdl.pipeline.io.soundtrack import Soundtrack

_SOUND_SUFFIXES = (".wav", ".flac", ".rf64", ".w64", ".ogg", ".mp3")
_LOUDEST = 2.0**32  # float files scaled like 32-bit integers pass; powers stay within float32
# libsndfile reads a truncated file short, and says so only in its log.
_MISSTATED = re.compile(
    r"(?im)^\s*(riff|riff size|form|data|data size) *: (\d+) \(should be (\d+)\)"
)
_TAG_BYTES = 1024  # what a tagger may append to a file without telling its header


class _SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Not FLAC, or soundfile would seek after every read. `seek` itself still works."""
        return bool(self.format != "FLAC" and super().seekable())


class _Decoder:
    """Reads through libsndfile.

    A seek in FLAC costs as much as decoding a quarter of a second. So a read that overlaps the last
    one goes on from its end.
    """

    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file = file
        self._last = np.empty((0, file.channels), np.float32)

    def read(self, start: int, stop: int) -> Floats:
        """(channel, frame), with fewer frames if the file is damaged."""
        file = self._file
        samples = np.empty((stop - start, file.channels), np.float32)
        try:
            overlap = file.tell() - start
            if file.format == "FLAC" and 0 <= overlap <= min(len(self._last), len(samples)):
                samples[:overlap] = self._last[len(self._last) - overlap :]
            else:
                file.seek(start)
                overlap = 0
            count = overlap + len(file.read(out=samples[overlap:]))
        except soundfile.LibsndfileError:
            count = 0
        self._last = samples[:count]
        raw = samples.reshape(-1).view(np.uint8)
        return deinterleaved(raw, count, file.channels, samples.itemsize, is_float=True)


@dataclass(frozen=True)
class _File:
    path: Path
    sample_rate: int
    channels: int
    samples: int
    is_fuma: bool  # by its own mark
    data: wav.Data | None  # None for what libsndfile must decode
    is_misread: bool  # by libsndfile
    soundtrack: "Soundtrack | None" = None  # of a container

    @contextmanager
    def open(self) -> Iterator[Read]:
        if self.soundtrack:
            with self.soundtrack.open() as decode:
                yield partial(self._read, decode, True)
        elif self.data:
            with self.path.open("rb") as raw:
                yield partial(self._read, partial(self.data.read, raw), self.data.encoding.is_float)
        else:
            with _opened(self.path) as file:
                may_overflow = not file.subtype.startswith("PCM")
                yield partial(self._read, _Decoder(file).read, may_overflow)

    def _read(
        self, decode: Callable[[int, int], Floats], may_overflow: bool, start: int, stop: int
    ) -> Floats:
        samples = decode(start, stop)
        if samples.shape[1] < stop - start:
            raise AsdlError(
                f"{self.path} is truncated or damaged before {stop / self.sample_rate:.2f} s. "
                "Copy or export it again."
            )
        if may_overflow and not -_LOUDEST <= samples.min() <= samples.max() <= _LOUDEST:
            at, channel = np.argwhere(~(np.abs(samples.T) <= _LOUDEST))[0]
            raise AsdlError(
                f"{self.path} has the value {samples[channel, at]} in channel {channel + 1} at "
                f"{(start + at) / self.sample_rate:.3f} s. Export it again with finite samples."
            )
        return samples


@dataclass(frozen=True)
class Audio:
    files: tuple[_File, ...]
    file_stamp: str  # changes whenever a file does
    picked: tuple[int, ...] | None = None  # of the files' channels, from 1; None is all, in order
    is_fuma: bool = False  # by the file's mark or the array's word; `open` reads it as AmbiX

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(file.path for file in self.files)

    @property
    def sample_rate(self) -> int:
        return self.files[0].sample_rate

    @property
    def samples(self) -> int:
        return self.files[0].samples

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @property
    def channels(self) -> int:
        """How many `open` reads."""
        return len(self.picked) if self.picked else self._file_channels

    @property
    def _file_channels(self) -> int:
        return sum(file.channels for file in self.files)

    @property
    def stamp(self) -> str:
        """Changes whenever the samples may: with a file, or with the way in which it is read."""
        parts = [self.file_stamp]
        if self.is_fuma or any(file.is_misread for file in self.files):
            parts.append("converted")
        if tracks := [str(file.soundtrack.track) for file in self.files if file.soundtrack]:
            parts.append("track:" + ",".join(tracks))
        if self.picked:
            parts.append("channels:" + ",".join(map(str, self.picked)))
        return " ".join(parts)

    def channel_name(self, channel: int) -> str:
        """Where a user finds one of the channels that are read, counted from 0."""
        number = self.picked[channel] if self.picked else channel + 1
        return f"{self.paths[number - 1 if len(self.files) > 1 else 0]}: channel {number}"

    def for_array(self, picked: Sequence[int] | None, array: MicArray) -> "Audio":
        """The array's own channels: those picked, counted from 1, or else all."""
        count = self._file_channels
        if self.files[0].is_fuma and (picked or not array.ambisonic):
            raise AsdlError(
                f"{self.paths[0]} is ambisonic B-format. It suits only an ambisonic array, "
                "such as `--array fuma` or `array: {name: fuma}`, with no channels picked."
            )
        soundtrack = self.files[0].soundtrack
        if soundtrack and soundtrack.bass_channel in (picked or range(1, count + 1)):
            raise AsdlError(
                f"{self.paths[0]} is coded as surround sound, which keeps only the bass of channel "
                f"{soundtrack.bass_channel}. Export the original as PCM or FLAC, or leave that "
                "microphone out of the array and pick the others with --channels."
            )
        audio = replace(self, is_fuma=self.is_fuma or array.fuma)
        if not picked or list(picked) == list(range(1, count + 1)):
            return audio
        if max(picked) > count:
            raise AsdlError(
                f"{self.paths[0]}: the recording has {counted(count, 'channel')}, so channel "
                f"{max(picked)} cannot be picked. Give channels from 1 to {count}."
            )
        return replace(audio, picked=tuple(picked))

    @contextmanager
    def open(self) -> Iterator[Read]:
        with ExitStack() as stack:
            readers = [stack.enter_context(file.open()) for file in self.files]

            def read(start: int, stop: int) -> Floats:
                parts = [reader(start, stop) for reader in readers]
                samples = np.concatenate(parts) if len(parts) > 1 else parts[0]
                if self.picked:
                    samples = samples[np.subtract(self.picked, 1)]
                return ambix_from_fuma(samples) if self.is_fuma else samples

            yield read
        if _stamp(self.paths) != self.file_stamp:
            raise AsdlError(f"{self.paths[0]} changed while it was being read. Run this again.")


def inspect_audio(paths: Sequence[Path], track: int | None = None) -> Audio:
    """Check all that the headers can tell. `track` is which of a container's audio, from 1."""
    files = tuple(_inspect_file(path, track) for path in paths)
    first = files[0]
    for file in files:
        if len(files) > 1 and file.channels != 1:
            raise AsdlError(
                f"{file.path} has {file.channels} channels. In a list, each file must be mono."
            )
        if (file.sample_rate, file.samples) != (first.sample_rate, first.samples):
            raise AsdlError(
                f"{file.path} has {file.samples} samples at {file.sample_rate} Hz, but "
                f"{first.path} has {first.samples} at {first.sample_rate} Hz. Give mono files of "
                "one length and rate."
            )
    return Audio(files, _stamp(paths), is_fuma=first.is_fuma)


def sound_files(folder: Path) -> list[Path]:
    """The clips in a folder, at any depth."""
    found = sorted(folder.rglob("[!.]*"))
    return [path for path in found if path.suffix.lower() in _SOUND_SUFFIXES and path.is_file()]


def _inspect_container(path: Path, track: int | None) -> _File:
    require_av(path)
    from asdl.pipeline.io.soundtrack import inspect_soundtrack

    found = inspect_soundtrack(path, track, _stamp([path]))
    return _File(path, found.sample_rate, found.channels, found.samples, False, None, False, found)


def _inspect_file(path: Path, track: int | None) -> _File:
    if is_container(path):
        return _inspect_container(path, track)
    with _opened(path) as file:
        if track not in (None, 1):
            raise AsdlError(
                f"{path} has 1 audio track, so no track {track}. Leave the track out; to pick "
                "channels, use --channels."
            )
        data, is_float = wav.find_data(path), file.subtype in ("FLOAT", "DOUBLE")
        if data and data.encoding.is_padded and is_float:  # Cool Edit's floats have ALSA's header
            data = None
        _check_stated_sizes(path, file, is_measured=data is not None)
        samples = data.frames if data else file.frames
        if not 0 < samples < 2**62:
            raise AsdlError(f"{path} is empty, or does not state its length. Export it again.")
        is_fuma = path.suffix.lower() == ".amb" or bool(data and data.is_fuma)
        if is_fuma and file.channels != 4:
            raise AsdlError(
                f"{path} is FuMa B-format with {counted(file.channels, 'channel')}. Export its "
                "first order alone: W, X, Y and Z."
            )
        is_misread = data is not None and (
            data.encoding.is_padded
            or (data.frames, data.encoding.is_float) != (file.frames, is_float)
        )
        return _File(path, file.samplerate, file.channels, samples, is_fuma, data, is_misread)


def _stamp(paths: Sequence[Path]) -> str:
    stats = [path.stat() for path in paths]
    return " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}:{s.st_ino}" for s in stats)


def _opened(path: Path) -> soundfile.SoundFile:
    if not path.is_file():
        raise AsdlError(f"{path} does not exist. Paths in a manifest are relative to the manifest.")
    try:
        # soundfile cannot itself encode a name that is not UTF-8. Windows has none such.
        return _SoundFile(path if os.name == "nt" else os.fsencode(path))
    except (soundfile.LibsndfileError, TypeError) as error:
        reason = getattr(error, "error_string", "It has no header.")
        raise AsdlError(
            f"{path} ({path.stat().st_size} bytes) is not readable audio: {reason} "
            "Give a WAV, RF64 or FLAC file, or a video such as MP4, MOV or MKV."
        ) from None


def _check_stated_sizes(path: Path, file: soundfile.SoundFile, *, is_measured: bool) -> None:
    """`is_measured` says that the true end of the samples is known, whatever the header states."""
    for chunk, stated, found in _MISSTATED.findall(file.extra_info):
        # Some writers count the outer header's own bytes.
        slack = 0 if chunk.lower().startswith("data") else 8
        wav.check_not_truncated(path, int(stated), int(found), slack)
        if int(stated) + _TAG_BYTES < int(found) and not is_measured:
            raise AsdlError(
                f"{path} has {found} bytes, and its header states only {stated}. Export it again."
            )
    if file.format in ("WAV", "WAVEX") and path.stat().st_size > 2**32 + 8 and not is_measured:
        raise AsdlError(f"{path} is over 4 GiB, which WAV cannot describe. Export it as RF64.")
