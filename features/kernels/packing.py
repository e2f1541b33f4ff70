"""Convert planes to and from their stored type, with the arithmetic that goes with each way.

NumPy converts float16 in software, an element at a time; the processor converts a vector at once.
"""

from llvmlite import ir
from numba import types

from asdl.features.arrays import Bytes, Doubles, Floats
from asdl.features.kernels.float16 import load_float16, store_float16
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.simd import LANES, Emitter, Lanes, load, primitive, spread, store

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


@primitive(types.none)
def _add_to_doubles(e: Emitter) -> None:
    e.store(e.ir.fadd(e.load(kind=_DOUBLES), e.ir.fpext(e.real(2), _DOUBLES)))


@inline
def _load_stored(chunk: Bytes, at: int, size: int) -> Lanes:
    return load_float16(chunk, 2 * at) if size == 2 else load(chunk, 4 * at)


@kernel("f4[:, :, :], u1[:, :], i8, i8, f8[:, :, ::1]")
def pack(planes: Floats, chunks: Bytes, first: int, size: int, sums: Doubles) -> None:
    """Write each plane into its row of bytes from frame `first`, at `size` bytes a value.

    Adds the values and their squares to sums (plane, 2, bin) while the plane is in the L1 cache.
    """
    count, frames, width = planes.shape
    for p in range(count):
        plane, chunk, total = planes[p], chunks[p], sums[p]
        if size == 2:
            for at in range(0, frames * width, LANES):
                store_float16(chunk, 2 * (first * width + at), load(plane, at))
        else:
            for at in range(0, frames * width, LANES):
                store(chunk, 4 * (first * width + at), load(plane, at))
        for b in range(0, width, LANES):
            values = squares = spread(0.0)
            for at in range(b, frames * width, width):
                x = load(plane, at)
                values, squares = values + x, squares + x * x
            _add_to_doubles(total, b, values)
            _add_to_doubles(total, width + b, squares)


@kernel("u1[:, :], i8, i8, i8, f4[:, ::1], f4[:, ::1], f4[:, :, :]")
def unpack(
    chunks: Bytes, first: int, size: int, pool: int, mean: Floats, gain: Floats, planes: Floats
) -> None:
    """Fill planes with (stored - mean) * gain, from frame `first` of each row of bytes.

    Each frame written is the mean of `pool` stored ones.
    """
    count, frames, width = planes.shape
    share = 1 / pool
    for p in range(count):
        plane, chunk = planes[p], chunks[p]
        for t in range(frames):
            for b in range(0, width, 2 * LANES):
                left = right = spread(0.0)
                c = min(b + LANES, width - LANES)  # an odd last vector is done twice
                for stored in range(first + t * pool, first + (t + 1) * pool):
                    left += _load_stored(chunk, stored * width + b, size)
                    right += _load_stored(chunk, stored * width + c, size)
                for at, total in ((b, left), (c, right)):
                    x = (total * share - load(mean, p * width + at)) * load(gain, p * width + at)
                    store(plane, t * width + at, x)
