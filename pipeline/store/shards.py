"""Shards in Zarr's `sharding_indexed` format: chunks with CRC-32C, then an index of them.

A chunk is one plane for 160 frames, so a reader pays only for the planes that it wants. A shard is
every plane of a bank for one block. Its chunks lie in order of time and then plane, so it can be
written as it is computed, and neighbouring planes are read in one call.

Between the chunks and the index lies a seal, which says where the file belongs. No index entry
points to it, so other Zarr readers pass over it. In format 1 it is empty.
"""

import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from asdl.features.arrays import Bytes, Ints
from asdl.features.errors import check_choice
from asdl.pipeline.store import nodes
from asdl.pipeline.store.codec import CODECS, PlaneCodec

CHUNK_FRAMES = 160
STEPS = 24  # chunks along time in a shard
BLOCK_FRAMES = STEPS * CHUNK_FRAMES
SEAL_BYTES = 24
ONE_CHUNK_INDEX_BYTES = 16 + 4
_ABSENT = 2**64 - 1


def blocks_in(frames: int) -> int:
    return -(-frames // BLOCK_FRAMES)


def block_frames(frames: int, block: int) -> range:
    return range(block * BLOCK_FRAMES, min(frames, (block + 1) * BLOCK_FRAMES))


def sharding_codecs(chunk: Sequence[int]) -> list[Any]:
    configuration = {
        "chunk_shape": list(chunk),
        "codecs": nodes.CHECKED_BYTES,
        "index_codecs": nodes.CHECKED_BYTES,
        "index_location": "end",
    }
    return [{"name": "sharding_indexed", "configuration": configuration}]


def check_seal(path: Path, found: bytes, seal: bytes) -> None:
    if found != seal:
        raise nodes.damaged(path, "is damaged, or belongs to another block, recording or SNR")


def one_chunk_ending(chunk_bytes: int, seal: bytes) -> bytes:
    """What follows the chunk in a shard that has only one."""
    return seal + nodes.with_crc(np.array([0, chunk_bytes], "<u8").tobytes())


@dataclass(frozen=True)
class ShardForm:
    planes: int
    width: int
    dtype: str
    seal_bytes: int = SEAL_BYTES

    @cached_property
    def codec(self) -> PlaneCodec:
        check_choice("dtype", self.dtype, CODECS)
        return CODECS[self.dtype]

    @property
    def chunk_bytes(self) -> int:
        return self.codec.chunk_bytes(CHUNK_FRAMES, self.width)

    @property
    def draft_bytes(self) -> int:
        return self.codec.draft.chunk_bytes(CHUNK_FRAMES, self.width)

    @property
    def index_bytes(self) -> int:
        return self.planes * STEPS * 16 + 4

    def file_bytes(self, frames: int) -> int:
        chunks = -(-frames // CHUNK_FRAMES) * self.planes
        return chunks * self.chunk_bytes + self.seal_bytes + self.index_bytes

    def zarr_array(self, folder: Path, frames: int, attributes: dict[str, Any]) -> nodes.Files:
        """A chunk of uint8 begins with its ranges, so Zarr is shown its bytes and not its bins."""
        if self.dtype == "uint8":
            size = self.chunk_bytes - 4
            shape = {"plane": self.planes, "chunk": -(-frames // CHUNK_FRAMES), "byte": size}
            shard, chunk = (self.planes, STEPS, size), (1, 1, size)
            attributes = attributes | {"frames": frames, "bins": self.width}
        else:
            shape = {"plane": self.planes, "time": frames, "bin": self.width}
            shard, chunk = (self.planes, BLOCK_FRAMES, self.width), (1, CHUNK_FRAMES, self.width)
        return nodes.array(folder, self.dtype, shape, shard, attributes, sharding_codecs(chunk))

    def chunks(self, count: int) -> Bytes:
        """Memory for chunks, each with room for its checksum."""
        return np.empty((count, self.chunk_bytes), np.uint8)

    def drafts(self, count: int) -> Bytes:
        """Memory for `codec.draft` to encode into."""
        return np.empty((count, self.draft_bytes), np.uint8)

    def finished(self, drafts: Bytes) -> Bytes:
        return self.codec.finished(drafts, CHUNK_FRAMES, self.width)


def _checksums(chunks: Bytes) -> list[int]:
    return [nodes.crc(chunk) for chunk in chunks[:, :-4]]


def set_checksums(chunks: Bytes) -> None:
    chunks[:, -4:].view("<u4")[:, 0] = _checksums(chunks)


def append_chunks(file: BinaryIO, chunks: Bytes) -> None:
    """Add one step's chunks, one a plane."""
    set_checksums(chunks)
    file.write(chunks.data)
    if hasattr(os, "posix_fadvise"):
        # Starts the disk now, so that it works while we compute, and frees written pages.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def append_index(file: BinaryIO, form: ShardForm, seal: bytes) -> None:
    steps = file.tell() // (form.planes * form.chunk_bytes)
    index = np.full((form.planes, STEPS, 2), _ABSENT, "<u8")
    index[:, :steps, 0] = np.arange(steps * form.planes).reshape(steps, -1).T * form.chunk_bytes
    index[:, :steps, 1] = form.chunk_bytes
    file.write(seal + nodes.with_crc(index.tobytes()))


@dataclass(frozen=True)
class ShardReader:
    path: Path
    file: Any
    index: NDArray[np.uint64]

    def read(self, step: int, rows: Ints, chunks: Bytes) -> None:
        """Fill `chunks` with some planes' chunks at one step, or raise DamagedError."""
        size = chunks.shape[1]
        offsets, sizes = self.index[rows, step].T.tolist()
        if set(sizes) != {size}:
            raise nodes.damaged(self.path, "lacks a chunk")
        first = 0
        for stop in range(1, len(rows) + 1):
            if stop == len(rows) or offsets[stop] != offsets[stop - 1] + size:
                self.file.seek(offsets[first])
                if self.file.readinto(chunks[first:stop]) != (stop - first) * size:
                    raise nodes.damaged(self.path, "is truncated")
                first = stop
        if _checksums(chunks) != chunks[:, -4:].view("<u4")[:, 0].tolist():
            raise nodes.damaged(self.path, "fails its checksum")


def punch_holes(shard: ShardReader, rows: Sequence[int]) -> None:
    """Free the disk pages that lie wholly within some planes' chunks. The rest stays readable.

    Only Linux can. A file with another name is spared, since that may be a copy of the store's.
    """
    if sys.platform != "linux" or shard.path.is_symlink() or shard.path.stat().st_nlink > 1:
        return
    spans: list[list[int]] = []
    for offset, size in sorted(shard.index[list(rows)].reshape(-1, 2).tolist()):
        if spans and spans[-1][1] == offset:
            spans[-1][1] += size
        elif offset != _ABSENT:
            spans.append([offset, offset + size])
    with shard.path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for start, stop in spans:
            first, last = start + -start % mmap.PAGESIZE, stop - stop % mmap.PAGESIZE
            if first < last:
                mapped.madvise(mmap.MADV_REMOVE, first, last - first)


@contextmanager
def open_shard(path: Path, form: ShardForm, frames: int, seal: bytes) -> Iterator[ShardReader]:
    """Open a shard that should hold `frames` frames, and bear this seal."""
    try:
        file = path.open("rb", buffering=0)
    except FileNotFoundError:
        raise nodes.damaged(path, "is missing") from None
    with file:
        size, expected = file.seek(0, os.SEEK_END), form.file_bytes(frames)
        if size != expected:
            raise nodes.damaged(path, f"has {size} bytes and should have {expected}")
        file.seek(size - form.index_bytes - len(seal))
        ending = file.read(len(seal) + form.index_bytes)
        index = np.frombuffer(nodes.without_crc(ending[len(seal) :], path), "<u8")
        check_seal(path, ending[: len(seal)], seal)
        yield ShardReader(path, file, index.reshape(form.planes, STEPS, 2))
