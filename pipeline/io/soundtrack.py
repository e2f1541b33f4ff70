"""A container's audio track, as samples on the video's clock.

A lossy decoder's output depends on all that it has decoded before, and timestamps may be rounded to
a millisecond, so a plain seek gives neither the same samples nor their exact place. One pass cuts
the track into spans and counts their samples. Each span is then always decoded in the same way: by
a new decoder, after the same few packets of pre-roll.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.stft import Read
from asdl.pipeline.io.containers import (
    ambisonic_map,
    opened_container,
    refusing_damage,
    start_s,
    video_stream,
)
from asdl.pipeline.messages import counted, log

_SPAN_SAMPLES = 2**17
_PRE_ROLL_PACKETS = 16
_JITTER_S = 0.03  # a timestamp that is further from the count of samples marks a gap or an overlap
_LONGEST_OVERLAP_S = 1.0
_LONGEST_GAP_S = 3600.0
# These code loudspeakers, in an order of their own. The layouts are those that decode in the order
# in which they were written, whichever layout that was: AAC's 6.0 comes back as a shuffled hexagon.
_SURROUND = "3.0 3.0(back) 4.0 quad quad(side) 5.0 5.0(side) 5.1 5.1(side) 7.1"
_ORDERED_LAYOUTS = {
    "aac": f"{_SURROUND} 7.0 octagonal",
    "ac3": _SURROUND,
    "eac3": _SURROUND,
    "alac": "3.0 4.0 5.0 5.1 6.1(back) 7.1(wide)",
    "opus": "3.0 quad 5.1 7.1",
    "vorbis": "3.0 quad 5.0 5.1 6.1 7.1",  # the format allows one layout for each count
}
_CODECS = (*_ORDERED_LAYOUTS, "flac", "mp2", "mp3", "pcm_s", "pcm_f", "pcm_u")
_REMEDY = "Export the original as PCM or FLAC, or as Opus with `-mapping_family 255`."


class _Span(NamedTuple):
    start: int  # in samples from the video's first frame
    packet: int  # the number of its first, from 0
    pre_roll: tuple[int | None, int]  # the timestamp and size of the pre-roll's first packet


@dataclass(frozen=True)
class Soundtrack:
    path: Path
    track: int  # from 1
    sample_rate: int
    channels: int
    samples: int
    bass_channel: int | None  # from 1: the LFE, of which the codec keeps only the bass
    spans: tuple[_Span, ...]

    @contextmanager
    def open(self) -> Iterator[Read]:
        reader = _Reader(self)
        try:
            yield reader.read
        finally:
            reader.close()


@lru_cache(maxsize=256)
def inspect_soundtrack(path: Path, track: int | None, _stamp: str) -> Soundtrack:
    """Decodes the whole track, once for each `_stamp` of the file."""
    with opened_container(path) as container:
        track = _chosen_track(path, container, track)
        stream = container.streams.audio[track - 1]
        codec = _codec_name(stream)
        if not codec.startswith(_CODECS):
            raise AsdlError(f"{path}: the audio's codec is {codec}, which is not read. {_REMEDY}")
        rate, layout = stream.codec_context.sample_rate, stream.codec_context.layout
        _check_order(path, codec, layout)
        spans, samples = _scanned(path, container, stream)
    if samples <= 0:
        raise AsdlError(f"{path} has no audio after its start, in track {track}. Export it again.")
    names = [channel.name for channel in layout.channels]
    bass = names.index("LFE") + 1 if "LFE" in names and codec in ("aac", "ac3", "eac3") else None
    return Soundtrack(path, track, rate, len(names), samples, bass, tuple(spans))


def _codec_name(stream: av.AudioStream) -> str:
    return stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"


def _chosen_track(path: Path, container: InputContainer, track: int | None) -> int:
    streams = container.streams.audio
    if not streams:
        raise AsdlError(f"{path} has no audio track. Give a file that was recorded with sound.")
    if track is None and len(streams) == 1:
        return 1
    if track is not None and 1 <= track <= len(streams):
        return track
    listed = "; ".join(f"{n}: {_described(stream)}" for n, stream in enumerate(streams, 1))
    missing = "" if track is None else f", so no track {track}"
    raise AsdlError(
        f"{path} has {counted(len(streams), 'audio track')} ({listed}){missing}. "
        "Choose one with --track N, or with `track: N` in a manifest."
    )


def _described(stream: av.AudioStream) -> str:
    words = [_codec_name(stream)]
    if context := stream.codec_context:
        words += [counted(context.layout.nb_channels, "channel"), f"{context.sample_rate} Hz"]
    if title := stream.metadata.get("title"):
        words.append(repr(title))
    return ", ".join(words)


def _check_order(path: Path, codec: str, layout: av.AudioLayout) -> None:
    count, names = layout.nb_channels, [channel.name for channel in layout.channels]
    has_loudspeakers = count > 2 and not names[0].startswith(("NONE", "AMBI"))
    ordered = _ORDERED_LAYOUTS.get(codec)
    if ordered and has_loudspeakers and layout.name not in ordered.split():
        raise AsdlError(
            f"{path} has {count} channels of {codec} in the layout {layout.name}. Encoders "
            f"reorder those, so the microphones' order cannot be known. {_REMEDY}"
        )
    if (order := ambisonic_map(path, count)) and order != tuple(range(count)):
        raise AsdlError(
            f"{path} marks its ambisonic channels as out of order: its SA3D box has the map "
            f"{', '.join(map(str, order))}. Export it as AmbiX, in the order W, Y, Z, X."
        )


def _packets(container: InputContainer, stream: av.AudioStream) -> Iterator[Any]:
    return (packet for packet in container.demux(stream) if packet.size)


def _scanned(
    path: Path, container: InputContainer, stream: av.AudioStream
) -> tuple[list[_Span], int]:
    """The spans, and the sample at which the last one ends."""
    context, zero_s, tick_s = stream.codec_context, start_s(container), float(stream.time_base or 0)
    rate, channels = context.sample_rate, context.layout.nb_channels
    for other in container.streams:
        if other.index != stream.index:
            other.discard = Discard.all
    spans: list[_Span] = []
    recent: deque[tuple[int | None, int]] = deque(maxlen=_PRE_ROLL_PACKETS + 1)
    end = missing = 0
    for number, packet in enumerate(_packets(container, stream)):
        recent.append((packet.pts, packet.size))
        frames = context.decode(packet)
        if not frames:
            continue
        first = frames[0]
        if (first.sample_rate, first.layout.nb_channels) != (rate, channels):
            raise AsdlError(
                f"{path} changes its sample rate or channels at {end / rate:.2f} s. Cut it there."
            )
        stated = end if first.pts is None else round((first.pts * tick_s - zero_s) * rate)
        jump_s = (stated - end) / rate
        if jump_s > _LONGEST_GAP_S or (spans and jump_s < -_LONGEST_OVERLAP_S):
            raise AsdlError(
                f"{path}: the audio's clock jumps by {jump_s:.1f} s at {end / rate:.2f} s, as "
                "where recordings are joined. Give each of them alone."
            )
        if not spans:
            end = stated
            spans.append(_Span(end, 0, recent[0]))
        elif abs(jump_s) > _JITTER_S:
            missing += max(stated - end, 0)
            end = max(stated, spans[-1].start)
            spans.append(_Span(end, number, recent[0]))
        elif end - spans[-1].start >= _SPAN_SAMPLES:
            spans.append(_Span(end, number, recent[0]))
        end += sum(frame.samples for frame in frames)
    if missing:
        log.warning(
            f"{path} has gaps in its audio, {missing / rate:.2f} s in all, read as silence."
        )
    return spans, end


class _Reader:
    def __init__(self, soundtrack: Soundtrack) -> None:
        self._soundtrack = soundtrack
        self._decoded = lru_cache(maxsize=4)(self._decode)  # since reads overlap
        self._opened = ExitStack()
        self._rewind()

    def close(self) -> None:
        self._decoded.cache_clear()
        self._opened.close()

    def read(self, start: int, stop: int) -> Floats:
        """(channel, sample), with zeros where the track has no sound."""
        spans = self._soundtrack.spans
        samples = np.zeros((self._soundtrack.channels, stop - start), np.float32)
        first = max(bisect_right(spans, start, key=lambda span: span.start) - 1, 0)
        for index in range(first, bisect_right(spans, stop - 1, key=lambda span: span.start)):
            at = spans[index].start
            with refusing_damage(self._soundtrack.path):
                part = self._decoded(index)[:, max(start - at, 0) : stop - at]
            samples[:, max(at - start, 0) :][:, : part.shape[1]] = part
        return samples

    def _decode(self, index: int) -> Floats:
        span, *later = self._soundtrack.spans[index : index + 2]
        if self._next != span.packet:
            self._seek(span)
        source = self._stream.codec_context
        decoder = av.AudioCodecContext.create(source.name, "r")
        assert isinstance(decoder, av.AudioCodecContext)
        decoder.sample_rate, decoder.layout = source.sample_rate, source.layout
        decoder.extradata = source.extradata
        for packet in self._pre_roll:
            with suppress(av.InvalidDataError):  # it may need the packets before it
                decoder.decode(packet)
        parts = [np.empty((self._soundtrack.channels, 0), np.float32)]
        for packet in islice(self._packets, later[0].packet - span.packet if later else None):
            parts += map(_floats, decoder.decode(packet))
            self._pre_roll.append(packet)
            self._next += 1
        return np.concatenate(parts, axis=1)[:, : later[0].start - span.start if later else None]

    def _rewind(self) -> None:
        """By opening it again, since a seek to the start can lose the codec's delay."""
        self._opened.close()
        self._container = self._opened.enter_context(opened_container(self._soundtrack.path))
        self._stream = self._container.streams.audio[self._soundtrack.track - 1]
        self._packets = _packets(self._container, self._stream)
        self._pre_roll: deque[Any] = deque(maxlen=_PRE_ROLL_PACKETS)
        self._next = 0

    def _seek(self, span: _Span) -> None:
        if span.packet > _PRE_ROLL_PACKETS and self._found(*span.pre_roll):
            self._pre_roll.extend(islice(self._packets, _PRE_ROLL_PACKETS))
        else:
            self._rewind()
            self._pre_roll.extend(islice(self._packets, span.packet))
        self._next = span.packet

    def _found(self, pts: int | None, size: int) -> bool:
        """Make that packet the next, if a seek can find it."""
        if pts is None:
            return False
        by: av.stream.Stream = self._stream
        if "matroska" in self._container.format.name:  # whose index lists only the pictures
            by = video_stream(self._container) or by
        for margin_s in (0.5, 10):
            target_s = pts * float(self._stream.time_base or 0) - margin_s
            with suppress(av.FFmpegError):
                self._container.seek(round(target_s / float(by.time_base or 1)), stream=by)
                packets = _packets(self._container, self._stream)
                packet = next((p for p in packets if p.pts is not None and p.pts >= pts), None)
                if packet is not None and (packet.pts, packet.size) == (pts, size):
                    self._packets = chain([packet], packets)
                    return True
        return False


def _floats(frame: av.AudioFrame) -> Floats:
    """(channel, sample), from -1 to 1. FFmpeg's own converter may also remix."""
    samples: Any = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    if samples.dtype.kind != "f":
        half = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / half - (1 if samples.dtype.kind == "u" else 0)
    return np.asarray(samples, np.float32)
