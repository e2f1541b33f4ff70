"""Opens MP4, MOV, MKV and the like through PyAV, which is imported only when one is opened."""

import errno
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from asdl.features.errors import AsdlError

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream

CONTAINER_SUFFIXES = (
    *(".mp4", ".m4a", ".m4v", ".mov", ".3gp", ".mkv", ".mka", ".webm"),
    *(".avi", ".mts", ".m2ts", ".ts", ".aac"),
)
# FFmpeg picks a format by content, and playlists are among its formats.
_ONLY_THIS_FILE = {"format_whitelist": "mov,matroska,avi,mpegts,aac", "protocol_whitelist": "file"}
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_container(path: Path) -> bool:
    """By its first bytes, or else by its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(12)
    if head[:4] == _MATROSKA or head[4:8] == b"ftyp" or head[8:] == b"AVI ":
        return True
    is_sound_file = head[:4] in (b"RIFF", b"RF64", b"riff", b"fLaC", b"OggS")
    return path.suffix.lower() in CONTAINER_SUFFIXES and not is_sound_file


def require_av(path: Path) -> None:
    try:
        import av  # noqa: F401
    except ModuleNotFoundError:
        raise AsdlError(
            f"Reading {path} needs PyAV, which the light install leaves out. Run `pip install av`."
        ) from None


@contextmanager
def opened_container(path: Path) -> Iterator["InputContainer"]:
    """FFmpeg's errors, in the body too, become AsdlError."""
    require_av(path)
    import av

    size, stated = path.stat().st_size, _stated_bytes(path)
    if size < stated:
        raise AsdlError(
            f"{path} is cut short: it has {size} bytes, and states at least {stated}. "
            "Copy or export it again."
        )
    name = str(path.absolute())  # or one with a colon would be taken for a URL
    with refusing_damage(path), av.open(name, "r", container_options=_ONLY_THIS_FILE) as container:
        yield container


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turns FFmpeg's errors into AsdlError. Those of the system, such as a full disk, pass."""
    import av

    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, OSError) and error.errno not in (errno.EIO, errno.EPERM):
            raise  # FFmpeg uses those two for bad data as well
        raise AsdlError(
            f"{path} is cut short, damaged, or not MP4, MOV, MKV, WebM, AVI, MPEG-TS or AAC: "
            f"{error.strerror}. Copy or export it again."
        ) from None


def video_stream(container: "InputContainer") -> "VideoStream | None":
    """The first that is not cover art."""
    for stream in container.streams.video:
        if not stream.disposition & type(stream.disposition).attached_pic:
            return stream
    return None


def start_s(container: "InputContainer") -> float:
    """The container's time that is our 0: that of the first picture, or else the file's start."""
    video = video_stream(container)
    if video is not None and video.start_time is not None and video.time_base:
        return video.start_time * float(video.time_base)
    return (container.start_time or 0) / 1e6


def ambisonic_map(path: Path, channels: int) -> tuple[int, ...] | None:
    """The `channel_map` of an MP4's SA3D box for so many channels. FFmpeg does not apply it."""
    with _mapped(path) as data:
        for kind, start, stop in _boxes(data):
            while kind == b"moov" and (start := data.find(b"SA3D\0", start + 1, stop)) > 0:
                fields = data[start + 12 : start + 16 + 4 * channels].ljust(4 + 4 * channels)
                count, *order = struct.unpack(f">{1 + channels}I", fields)
                if count == channels:
                    return tuple(order)
    return None


def _stated_bytes(path: Path) -> int:
    """The least that the file's headers promise. FFmpeg reads a truncated file short, silently."""
    if not path.stat().st_size:
        return 0
    with _mapped(path) as data:
        if data[8:12] == b"AVI ":
            stated = int.from_bytes(data[4:8], "little")
            return 0 if stated == 2**32 - 1 else stated
        if data[:4] == _MATROSKA and (at := data.find(_SEGMENT, 0, 1024)) > 0:
            # The size's leading zeros give its width. All ones is "unknown", as in a live stream.
            width = min(9 - int.from_bytes(data[at + 4 : at + 5]).bit_length(), 8)
            unknown = 2 ** (7 * width) - 1
            stated = int.from_bytes(data[at + 4 : at + 4 + width]) & unknown
            return 0 if stated == unknown else at + 4 + width + stated
        # Cameras append data of their own, which need not be a box.
        ends = (stop for kind, _, stop in _boxes(data) if kind in (b"moov", b"moof", b"mdat"))
        return max(ends, default=0)


def _boxes(data: mmap.mmap) -> Iterator[tuple[bytes, int, int]]:
    """The kind, start and stated end of an MP4's or MOV's outermost boxes."""
    start = 0
    while len(head := data[start : start + 16]) >= 8 and head[4:8].isalnum():
        size = int.from_bytes(head[:4])
        if size == 1:
            size = int.from_bytes(head[8:])
        if size < 8:
            return
        yield head[4:8], start, start + size
        start += size


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
