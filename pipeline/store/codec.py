"""How a plane's values become the bytes of a chunk, and come back.

Planes are float32 (plane, frame, bin). Chunks are bytes, with one row a plane. Values are encoded
a few frames at a time into a *draft*, which becomes a chunk once it has all its frames.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features.arrays import Bytes, Doubles, Floats
from asdl.features.kernels.packing import pack, unpack
from asdl.features.kernels.uint8 import RANGE_BYTES, dequantise, quantise

_CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class FloatCodec:
    """Little-endian IEEE floats of two or four bytes."""

    value_bytes: int

    @property
    def draft(self) -> Self:
        """What writes its drafts."""
        return self

    def chunk_bytes(self, frames: int, width: int) -> int:
        """With room for a checksum."""
        return frames * width * self.value_bytes + _CHECKSUM_BYTES

    def encode(self, planes: Floats, chunks: Bytes, first: int, sums: Doubles) -> None:
        """Write from frame `first`, and add the values and squares to sums (plane, 2, bin)."""
        pack(planes, chunks, first, self.value_bytes, sums)

    def finished(self, drafts: Bytes, frames: int, width: int) -> Bytes:
        """The chunks, which here are the drafts themselves."""
        return drafts

    def decode(
        self, chunks: Bytes, first: int, pool: int, mean: Floats, gain: Floats, planes: Floats
    ) -> None:
        """Fill planes with (value - mean) * gain from frame `first`, averaging `pool` frames."""
        unpack(chunks, first, self.value_bytes, pool, mean, gain, planes)


class ByteCodec:
    """A byte a value, within a range that is measured for each bin of each chunk.

    Its drafts are float16, so converting a store of floats gives the bytes that extraction would.
    """

    draft = FloatCodec(2)

    def chunk_bytes(self, frames: int, width: int) -> int:
        return (RANGE_BYTES + frames) * width + _CHECKSUM_BYTES

    def finished(self, drafts: Bytes, frames: int, width: int) -> Bytes:
        chunks = np.empty((len(drafts), self.chunk_bytes(frames, width)), np.uint8)
        quantise(drafts, frames, width, chunks)
        return chunks

    def decode(
        self, chunks: Bytes, first: int, pool: int, mean: Floats, gain: Floats, planes: Floats
    ) -> None:
        dequantise(chunks, first, pool, mean, gain, planes)


PlaneCodec = FloatCodec | ByteCodec
# By Zarr's name for the type, which is also the value of --dtype.
CODECS: dict[str, PlaneCodec] = {
    "uint8": ByteCodec(),
    "float16": FloatCodec(2),
    "float32": FloatCodec(4),
}
