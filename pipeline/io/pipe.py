"""Audio from a pipe: WAV, AU or raw PCM, as recorders and converters write them."""

import math
import queue
import re
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError, check_range
from asdl.pipeline.io import encoding, wav
from asdl.pipeline.io.encoding import Encoding
from asdl.pipeline.messages import counted, log

SOURCE = Path("Standard input")  # in messages
_READ_BYTES, _READS_HELD = 1 << 16, 2048
_LIVE_BYTES_A_SECOND, _READS_HELD_OF_A_FILE = 4e6, 32
_MOST_HEADER_BYTES, _MOST_CHANNELS = 1 << 20, 1024
_MARK_BYTES, _PROBE_BYTES = 16, 1 << 14
_POLL_S = 0.1
_ARECORD_BYTES = 2**31  # of samples, after which it ends a WAV on a pipe
_WAV_MARKS, _AU_ORDERS = (b"RIFF", b"RF64", b"BW64"), {b".snd": ">", b"dns.": "<"}
_AU_ENCODINGS = {code: Encoding(code - 1) for code in (2, 3, 4, 5)}
_AU_ENCODINGS |= {6: Encoding(4, is_float=True), 7: Encoding(8, is_float=True)}
# Taken for samples, any of these would put noise in the audio, or shift its channels.
_OTHER_FORMAT = re.compile(
    rb"RIFX|riff|FORM|caff|fLaC|OggS|wvpk|TTA1|NIST|\.SoX|XoS\.|nut/|Creative|FLV\x01|....ftyp"
    rb"|ID3[\x02-\x04]\x00|\x1a\x45\xdf\xa3|\x64\xa3[\x01-\x04]\x00|\x93NUMPY",
    re.DOTALL,
)
_TEXT = re.compile(rb"(?=.* )[A-Za-z ]{16}")
_NEXT_HEADER = rb"RIFF....WAVEfmt |\.snd\0\0\0.....\0\0\0.|dns\..\0\0\0.....\0\0\0"
_HEADER = re.compile(_NEXT_HEADER, re.DOTALL)
_END_OF_SAMPLES = re.compile(_NEXT_HEADER + rb"|LIST..\0\0(?:INFO|adtl)", re.DOTALL)


@dataclass(frozen=True)
class Form:
    sample_rate: int
    channels: int
    encoding: Encoding
    is_fuma: bool = False  # by its header

    @property
    def frame_bytes(self) -> int:
        return self.channels * self.encoding.sample_bytes

    def __str__(self) -> str:
        name, *_ = encoding.NAMES.get(self.encoding, [f"{8 * self.encoding.sample_bytes} bits"])
        order = ", big-endian," if self.encoding.is_big_endian else ""
        return f"{counted(self.channels, 'channel')} of {name}{order} at {self.sample_rate} Hz"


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
        self._is_stopped, self._has_ended, self._has_header = False, False, False
        self._stated_bytes = math.inf  # of samples, by the last header
        # The unbuffered file gives what there is at once, and holds no lock when we exit.
        unbuffered = getattr(file, "raw", file)
        threading.Thread(target=self._read_ahead, args=(unbuffered,), daemon=True).start()

    def stop(self) -> None:
        """End the audio after what has been read. A signal handler may call this."""
        self._is_stopped = True

    def _read_ahead(self, file: BinaryIO) -> None:
        began, count = time.monotonic(), 0
        try:
            while not self._is_stopped and (content := file.read(_READ_BYTES)):
                count += len(content)
                if count > _LIVE_BYTES_A_SECOND * max(time.monotonic() - began, 1):
                    self._reads.maxsize = _READS_HELD_OF_A_FILE  # which loses nothing by waiting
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

    def start(self) -> Form:
        """Read the header; or, for raw PCM, require all that a header would say."""
        sample_rate, pcm, channels = self._raw
        if pcm and pcm.lower() not in encoding.BY_NAME:
            names = ", ".join(names[0] for names in encoding.NAMES.values())
            raise AsdlError(f"--pcm is {pcm!r}. Give one of {names}, or arecord's name for it.")
        stated = encoding.BY_NAME[pcm.lower()] if pcm else None
        mark = self._peek(_MARK_BYTES)
        if not mark:
            raise AsdlError(f"{SOURCE} is empty. Pipe audio into it, as from arecord or ffmpeg.")
        self._has_header = mark.startswith((*_WAV_MARKS, *_AU_ORDERS))
        if not self._has_header:
            self._form = self._raw_form(mark, sample_rate, channels, stated)
            return self._form
        self._form = form = self._read_header()
        given = Form(
            sample_rate or form.sample_rate, channels or form.channels, stated or form.encoding
        )
        if given != replace(form, is_fuma=False):
            raise AsdlError(
                f"{SOURCE} has a header that says {form}. Leave out the options for raw PCM."
            )
        return form

    def _raw_form(
        self, mark: bytes, sample_rate: int | None, channels: int | None, stated: Encoding | None
    ) -> Form:
        if _OTHER_FORMAT.match(mark):
            raise AsdlError(
                f"{SOURCE} is not a WAV, AU or raw PCM. Convert it, as with ffmpeg's `-f wav -`."
            )
        if _TEXT.match(mark):
            raise AsdlError(
                f"{SOURCE} begins with the text {mark.decode()!r}. Keep the recorder's messages "
                "out of its audio, as with gst-launch's -q."
            )
        if not (sample_rate and channels and stated):
            options = {"--sample-rate": sample_rate, "--input-channels": channels, "--pcm": stated}
            missing = " and ".join(name for name, value in options.items() if not value)
            raise AsdlError(
                f"{SOURCE} is not a WAV or AU. If it is raw PCM, nothing in it tells its form: "
                f"add {missing}, as the recorder was set. A USB ReSpeaker, for one, takes "
                "--sample-rate 16000 --input-channels 6 --pcm s16le."
            )
        if stated == encoding.PACKED_24 and encoding.looks_padded(self._peek(_PROBE_BYTES)):
            raise AsdlError(
                f"{SOURCE} has 4 bytes to a sample, as arecord's S24_LE does, and s24le has 3. "
                "Give --pcm s24-32le."
            )
        return Form(sample_rate, channels, stated)

    def _read_header(self) -> Form:
        is_wav = self._held.startswith(_WAV_MARKS)
        header = self._wav_header() if is_wav else self._au_header()
        if header is None:
            raise AsdlError(
                f"{SOURCE} has {'a WAV' if is_wav else 'an AU'} header that is cut short, or is "
                "not of plain integers or floats. Convert it, as with ffmpeg's "
                "`-c:a pcm_s16le -f wav -`."
            )
        form, offset, size = header
        check_range(f"{SOURCE}'s sample rate", form.sample_rate, 8000, 384_000)
        check_range(f"{SOURCE}'s number of channels", form.channels, 1, _MOST_CHANNELS)
        self._held = self._held[offset:]
        self._stated_bytes = size if size and not wav.is_placeholder(size) else math.inf
        return form

    def _wav_header(self) -> tuple[Form, int, int] | None:
        """The samples' form, offset and stated size."""
        at, fmt = 12, b""
        while len(head := self._peek(at + 8)) == at + 8:
            name, size = struct.unpack_from("<4sI", head, at)
            if name == b"data" and (data := wav.described(fmt)):
                [sample_rate] = struct.unpack_from("<I", fmt, 4)
                return Form(sample_rate, data.channels, data.encoding, data.is_fuma), at + 8, size
            if name == b"data" or at + size > _MOST_HEADER_BYTES:
                break
            if name == b"fmt ":
                fmt = self._peek(at + 8 + size)[at + 8 :]
            at += 8 + size + size % 2
        return None

    def _au_header(self) -> tuple[Form, int, int] | None:
        """The same of AU, whose samples have its header's byte order. pw-record's is little."""
        head = self._peek(24).ljust(24, b"\0")
        order = _AU_ORDERS[head[:4]]
        offset, size, code, sample_rate, channels = struct.unpack(f"{order}4x5I", head)
        if code not in _AU_ENCODINGS or not 24 <= offset <= _MOST_HEADER_BYTES:
            return None
        if len(self._peek(offset)) < offset:
            return None
        samples = replace(_AU_ENCODINGS[code], is_big_endian=order == ">")
        return Form(sample_rate, channels, samples), offset, size

    def rows(self, picked: Sequence[int] | None) -> list[int]:
        """From channels counted from 1, or None for all, to rows of a block."""
        count = self._form.channels
        if picked and max(picked) > count:
            raise AsdlError(
                f"{SOURCE} has {counted(count, 'channel')}, so channel {max(picked)} cannot be "
                f"picked. Give channels from 1 to {count}."
            )
        return [channel - 1 for channel in picked] if picked else list(range(count))

    def blocks(self) -> Iterator[Floats]:
        """(channel, sample), as they come, through every WAV or AU that follows the first."""
        yield from self._samples()
        while self._has_header and self._skip_to_header():
            if (form := self._read_header()) != self._form:
                raise AsdlError(
                    f"{SOURCE} changes from {self._form} to {form}. Predict each part by itself."
                )
            yield from self._samples()

    def _samples(self) -> Iterator[Floats]:
        """Those under one header. A last frame that is cut short is dropped."""
        form, done, has_more = self._form, 0, True
        while True:
            size = len(self._held)
            if end := self._has_header and _END_OF_SAMPLES.search(self._held):
                size = end.start()
            elif self._has_header and has_more:  # a mark may be split between two reads
                size = max(size - _MARK_BYTES, 0)
            frames = int(min(size, self._stated_bytes - done)) // form.frame_bytes
            whole = frames * form.frame_bytes
            content, self._held, done = self._held[:whole], self._held[whole:], done + whole
            if form.encoding.is_padded and encoding.fills_high_bytes(content):
                raise AsdlError(
                    f"{SOURCE} has its 24 bits in the high bytes of 32, unlike arecord's S24_LE. "
                    "Record it as S32_LE, which is --pcm s32le."
                )
            if frames:
                yield form.encoding.decoded(content, frames, form.channels)
            if end or not has_more or self._stated_bytes - done < form.frame_bytes:
                break
            has_more = self._more()
        if self._has_header and not has_more and 0 <= _ARECORD_BYTES - done < form.frame_bytes:
            log.warning(
                f"{SOURCE} ended at 2 GiB, where arecord ends a WAV. To go on for longer, record "
                "with `-t raw`, and give --sample-rate, --input-channels and --pcm."
            )

    def _skip_to_header(self) -> bool:
        """Pass over what follows the samples. False if no more audio does."""
        while not (header := _HEADER.search(self._held)):
            if len(self._held) > _MOST_HEADER_BYTES or not self._more():
                break
        skipped = self._held[: header.start() if header else None]
        self._held, slack = self._held[len(skipped) :], self._form.frame_bytes + 8
        if len(skipped) >= slack and not wav.METADATA.search(skipped[:slack]):
            log.warning(
                f"{SOURCE} goes on after the length that its header states. That part is not read."
            )
        return bool(header)
