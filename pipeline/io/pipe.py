"""Audio from a pipe: WAV, as arecord, sox and ffmpeg write it, or raw PCM."""

import queue
import struct
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError, check_range
from asdl.pipeline.io import wav
from asdl.pipeline.messages import counted, log

SOURCE = Path("Standard input")  # in messages
PCM = {"s16le": (2, False), "s24le": (3, False), "s32le": (4, False), "f32le": (4, True)}
_READ_BYTES, _READS_HELD = 1 << 16, 2048
_MOST_HEADER_BYTES = 1 << 20
_POLL_S = 0.1
_COMPRESSED = (b"fLaC", b"OggS", b"riff", b"FORM", b"caff")


@dataclass(frozen=True)
class Form:
    sample_rate: int
    channels: int


class Pipe:
    """A thread reads ahead from the start, so that a recorder never waits for our start-up.

    The three options are for raw PCM.
    """

    def __init__(
        self,
        file: BinaryIO,
        sample_rate: int | None = None,
        pcm: str | None = None,
        channels: int | None = None,
    ) -> None:
        self._raw = sample_rate, pcm, channels
        self._reads, self._held = queue.Queue[bytes](_READS_HELD), b""
        self._is_stopped, self._has_ended, self._bytes_left = False, False, float("inf")
        # The unbuffered file gives what there is at once, and holds no lock when we exit.
        unbuffered = getattr(file, "raw", file)
        threading.Thread(target=self._read_ahead, args=(unbuffered,), daemon=True).start()

    def stop(self) -> None:
        """End the audio after what has been read. A signal handler may call this."""
        self._is_stopped = True

    def _read_ahead(self, file: BinaryIO) -> None:
        try:
            while not self._is_stopped and (content := file.read(_READ_BYTES)):
                self._reads.put(content)
        finally:
            self._reads.put(b"")

    def _more(self) -> bool:
        while not self._has_ended:
            try:
                content = self._reads.get(timeout=_POLL_S)
            except queue.Empty:
                self._has_ended = self._is_stopped
                continue
            self._held, self._has_ended = self._held + content, not content
            return bool(content)
        return False

    def _peek(self, count: int) -> bytes:
        while len(self._held) < count and self._more():
            pass
        return self._held[:count]

    def start(self, usual_channels: int) -> Form:
        """Read any header. Raw PCM has `usual_channels`, unless it is said to have others."""
        sample_rate, pcm, channels = self._raw
        mark = self._peek(4)
        if not mark:
            raise AsdlError(f"{SOURCE} is empty. Pipe audio into it, as from arecord or ffmpeg.")
        if mark in (b"RIFF", b"RF64"):
            found = self._read_header()
            stated = sample_rate or found.sample_rate, channels or found.channels
            if pcm or Form(*stated) != found:
                raise AsdlError(
                    f"{SOURCE} is a WAV of {counted(found.channels, 'channel')} at "
                    f"{found.sample_rate} Hz. Leave out the options for raw PCM."
                )
            return found
        if mark in _COMPRESSED or not sample_rate:
            raise AsdlError(
                f"{SOURCE} is not a WAV. Convert it, as with ffmpeg's `-f wav -`; or, if it is raw "
                "PCM, give --sample-rate, and --pcm unless it is s16le."
            )
        sample_bytes, is_float = PCM[pcm or "s16le"]
        self._data = wav.Data(0, 0, channels or usual_channels, sample_bytes, is_float, False)
        return Form(sample_rate, self._data.channels)

    def _read_header(self) -> Form:
        at, form = 12, b""
        while len(head := self._peek(at + 8)) == at + 8:
            name, size = struct.unpack_from("<4sI", head, at)
            if name == b"data" and (data := wav.described(form)) and not data.is_fuma:
                self._data, self._held = data, self._held[at + 8 :]
                if size and not wav.is_placeholder(size):  # what follows is no audio
                    self._bytes_left = size
                [sample_rate] = struct.unpack_from("<I", form, 4)
                check_range(f"{SOURCE}'s sample rate", sample_rate, 8000, 384_000)
                return Form(sample_rate, data.channels)
            if name == b"data" or at + size > _MOST_HEADER_BYTES:
                break
            if name == b"fmt ":
                form = self._peek(at + 8 + size)[at + 8 :]
            at += 8 + size + size % 2
        raise AsdlError(
            f"{SOURCE} has a WAV header that is cut short, or is not of plain integers or floats. "
            "Convert it, as with ffmpeg's `-c:a pcm_s16le -f wav -`."
        )

    def rows(self, picked: Sequence[int] | None) -> list[int]:
        """From channels counted from 1, or None for all, to rows of a block."""
        count = self._data.channels
        if picked and max(picked) > count:
            raise AsdlError(
                f"{SOURCE} has {counted(count, 'channel')}, so channel {max(picked)} cannot be "
                f"picked. Give channels from 1 to {count}."
            )
        return [channel - 1 for channel in picked] if picked else list(range(count))

    def blocks(self) -> Iterator[Floats]:
        """(channel, sample), as they come. A last frame that is cut short is dropped."""
        frame_bytes = self._data.frame_bytes
        while self._bytes_left >= frame_bytes and len(self._peek(frame_bytes)) == frame_bytes:
            whole = int(min(len(self._held), self._bytes_left)) // frame_bytes * frame_bytes
            content, self._held = self._held[:whole], self._held[whole:]
            self._bytes_left -= whole
            yield self._data.decoded(content, whole // frame_bytes)
        rest = self._peek(frame_bytes + 8)
        if len(rest) == frame_bytes + 8 and not wav.begins_metadata(rest):
            log.warning(
                f"{SOURCE} goes on after the length that its header states. The rest is not read."
            )
