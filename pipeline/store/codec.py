"""How a plane's values become the bytes of a chunk, and come back."""

from dataclasses import dataclass
from typing import Protocol

from asdl.features.arrays import Bytes, Doubles, Floats
from asdl.features.errors import check_choice
from asdl.features.kernels.packing import pack, unpack


class PlaneCodec(Protocol):
    """Planes are float32 (plane, frame, bin). Chunks are bytes, with one row a plane."""

    @property
    def value_bytes(self) -> int: ...

    def encode(self, planes: Floats, chunks: Bytes, first: int, sums: Doubles) -> None:
        """Write from frame `first`, and add the values and squares to sums (plane, 2, bin)."""

    def decode(
        self, chunks: Bytes, first: int, pool: int, mean: Floats, gain: Floats, planes: Floats
    ) -> None:
        """Fill planes with (value - mean) * gain from frame `first`, averaging `pool` frames."""


@dataclass(frozen=True)
class FloatCodec:
    """Little-endian IEEE floats of two or four bytes."""

    value_bytes: int

    def encode(self, planes: Floats, chunks: Bytes, first: int, sums: Doubles) -> None:
        pack(planes, chunks, first, self.value_bytes, sums)

    def decode(
        self, chunks: Bytes, first: int, pool: int, mean: Floats, gain: Floats, planes: Floats
    ) -> None:
        unpack(chunks, first, self.value_bytes, pool, mean, gain, planes)


# By Zarr's name for the type, which is also the value of --dtype.
CODECS: dict[str, PlaneCodec] = {"float16": FloatCodec(2), "float32": FloatCodec(4)}


def find_codec(dtype: str) -> PlaneCodec:
    check_choice("dtype", dtype, CODECS)
    return CODECS[dtype]
