"""Write a video again with its talkers marked, a frame at a time, and with its sound as it was."""

import io
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from asdl.features.errors import AsdlError
from asdl.models.inference.predictor import Predictor
from asdl.models.inference.takes import Take
from asdl.models.locating.beams import looks_deg
from asdl.models.locating.recording import locate
from asdl.models.locating.tracks import UNKNOWN, Found
from asdl.models.locating.turns import Turn, turns
from asdl.models.viewer import marks
from asdl.models.viewer.lens import ALL_ROUND_DEG, Lens, check_field_of_view
from asdl.pipeline.io import claims, files
from asdl.pipeline.io.containers import is_container, opened_container, start_s, video_stream
from asdl.pipeline.messages import log, progress

FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
CODEC, QUALITY = "libx264", {"preset": "veryfast", "crf": "20"}
_USUAL_TALKERS = 2


class _Speaking:
    """Who speaks from where, at rising times. A mark stays through the pauses of a turn."""

    def __init__(self, found: Found, fps: float) -> None:
        spoken = (turn for turn in turns(found, fps) if turn.talker != UNKNOWN)
        self._coming = deque(sorted(spoken, key=lambda turn: turn.start_s))
        self._going: list[Turn] = []
        self._paths = {}
        for talker in {turn.talker for turn in self._coming}:
            starts_s = found.time[found.talker == talker]
            self._paths[talker] = starts_s + 0.5 / fps, looks_deg(found, talker, starts_s).T.copy()

    def at(self, time_s: float) -> Iterator[tuple[Turn, float, float]]:
        """Each turn that is going on, with its talker's azimuth and elevation."""
        while self._coming and self._coming[0].start_s <= time_s:
            self._going.append(self._coming.popleft())
        self._going = [turn for turn in self._going if turn.end_s > time_s]
        for turn in self._going:
            times_s, path_deg = self._paths[turn.talker]
            azimuth_deg, elevation_deg = (np.interp(time_s, times_s, some) for some in path_deg)
            yield turn, float(azimuth_deg), float(elevation_deg)


def mark_video(
    predictor: Predictor,
    path: Path,
    take: Take,
    field_of_view_deg: float | None,
    talkers: int | None,
    out: Path,
    *,
    overwrite: bool,
) -> None:
    """`take` is the sound of the video at `path`."""
    if out.exists() and out.samefile(path):
        raise AsdlError(f"{out} is the video itself. Give --out another name.")
    files.check_free(out, overwrite=overwrite)
    if talkers is None:
        talkers = _USUAL_TALKERS if predictor.estimator.finds_several else 1
    predictor.check_talkers(talkers, "A marked video")
    first = _first_frame(path)
    _check_holds_sound(out, path)
    if field_of_view_deg is None:
        if not take.setup.settings.array.ambisonic or first.width != 2 * first.height:
            raise AsdlError(
                f"{path} does not say how much its lens sees. Give --field-of-view, in degrees "
                "from its left edge to its right: for a phone, about 70, or 43 if it is upright."
            )
        field_of_view_deg = ALL_ROUND_DEG
    check_field_of_view(field_of_view_deg)
    with progress("Listening", take.frames) as advance, take.opened() as sound:
        located = locate(predictor.estimator, sound, take.source, talkers, advance=advance)
    for message in located.health.messages:
        if located.health.is_useless:
            raise AsdlError(message)
        log.warning(message)
    speaking = _Speaking(located.found, take.setup.fps)
    claims.clear_abandoned(out.parent, lambda name: name == out.name)
    with (
        opened_container(path) as container,
        claims.writing(out, overwrite=overwrite) as file,
        av.open(file, "w", FORMATS[out.suffix.lower()]) as marked,
    ):
        _copy(container, marked, first, speaking, field_of_view_deg, take.frames / take.setup.fps)


def _first_frame(path: Path) -> av.VideoFrame:
    if is_container(path):
        with opened_container(path) as container:
            if stream := video_stream(container):
                for frame in container.decode(stream):
                    return frame
    raise AsdlError(f"{path} has no pictures to mark. Give a video, or --out map.png for its map.")


def _sound_like(stream: av.AudioStream, out: OutputContainer) -> av.AudioStream:
    """MP4 holds PCM only with a layout. Naming the usual one moves no channel."""
    copy = out.add_stream_from_template(stream)
    layout = stream.codec_context.layout
    is_pcm = stream.codec_context.name.startswith("pcm")
    if is_pcm and layout.channels[0].name == "NONE" and out.format.name == "mp4":
        copy.codec_context.layout = av.AudioLayout(f"{layout.nb_channels}c")
    return copy


def _check_holds_sound(out: Path, path: Path) -> None:
    """By trying a packet of each track: some are refused only when the file is closed."""
    with opened_container(path) as container:
        for stream in container.streams.audio:
            packet = next(container.demux(stream))
            try:
                with av.open(io.BytesIO(), "w", FORMATS[out.suffix.lower()]) as trial:
                    packet.stream = _sound_like(stream, trial)
                    trial.mux(packet)
            except (ValueError, av.FFmpegError):
                raise AsdlError(
                    f"{out} cannot hold the sound of {path} as it is. Give --out a name that ends "
                    "in .mkv."
                ) from None


def _copy(
    container: InputContainer,
    marked: OutputContainer,
    first: av.VideoFrame,
    speaking: _Speaking,
    field_of_view_deg: float,
    seconds: float,
) -> None:
    """A rotation stays a note to the player, so marks are drawn on turned views of the planes."""
    source, zero_s = video_stream(container), start_s(container)
    assert source
    quarters = round(first.rotation / 90)
    source.codec_context.thread_type = "AUTO"
    video = _encoder(marked, source, first)
    sounds = {stream.index: _sound_like(stream, marked) for stream in container.streams.audio}
    aspect = first.width / first.height * float(source.sample_aspect_ratio or 1)
    lens = Lens(field_of_view_deg, 1 / aspect if quarters % 2 else aspect)
    wraps, done_s = field_of_view_deg == ALL_ROUND_DEG, 0.0
    with progress("Marking", seconds) as advance:
        for packet in container.demux(source, *container.streams.audio):
            if packet.stream_index in sounds:
                if packet.size:
                    packet.stream = sounds[packet.stream_index]
                    marked.mux(packet)
                continue
            for decoded in source.decode(packet):
                frame = decoded.reformat(
                    video.codec_context.width, video.codec_context.height, "yuv420p"
                )
                time_s = (decoded.time or 0) - zero_s
                for turn, azimuth_deg, elevation_deg in speaking.at(time_s):
                    frame.make_writable()  # the decoder may still refer to it
                    planes = [np.rot90(plane, quarters) for plane in marks.planes_of(frame)]
                    seen = lens.sighting(azimuth_deg, elevation_deg)
                    has_elevation = not np.isnan(turn.elevation_deg)
                    marks.draw(planes, turn.talker, seen, has_elevation=has_elevation, wraps=wraps)
                frame.pict_type = av.video.frame.PictureType.NONE  # the encoder is to choose
                marked.mux(video.encode(frame))
                advance(time_s - done_s)
                done_s = time_s
    marked.mux(video.encode())


def _encoder(
    marked: OutputContainer, source: av.VideoStream, first: av.VideoFrame
) -> av.VideoStream:
    video = marked.add_stream(CODEC, source.average_rate or source.guessed_rate, QUALITY)
    assert isinstance(video, av.VideoStream)
    codec = video.codec_context
    codec.width, codec.height = first.width // 2 * 2, first.height // 2 * 2
    codec.pix_fmt, codec.time_base, codec.thread_type = "yuv420p", source.time_base, "AUTO"
    for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(codec, name, getattr(first, name))
    if source.sample_aspect_ratio:
        codec.sample_aspect_ratio = source.sample_aspect_ratio
    if first.rotation:
        video.set_display_rotation(first.rotation)
    return video
