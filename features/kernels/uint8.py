"""Quantise float16 planes to a byte a value, and read them back.

A chunk holds each bin's `low`, then each bin's `step`, as float32, and then the codes (frame, bin).
Codes 0 to 254 stand for low + step * code, and span the bin's values in that chunk, so none is out
of range. Code 255 stands for exactly 0. No lane meets another, so no bit depends on their count.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from asdl.features.arrays import Bytes, Floats
from asdl.features.kernels.float16 import load_float16
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.simd import (
    LANES,
    REAL,
    Emitter,
    Lanes,
    absolute,
    if_less,
    load,
    primitive,
    spread,
    store,
)

RANGE_BYTES = 8  # for each bin of a chunk
_TOP_CODE, _ZERO_CODE = 254, 255

_BYTES = ir.VectorType(ir.IntType(8), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


@primitive(types.none)
def _store_codes(e: Emitter) -> None:
    """_store_codes(bytes, offset, value): rounded, with no fused operation, so alike everywhere."""
    raised = e.ir.fadd(e.real(2), _FLOATS([0.5] * LANES))
    e.store(e.ir.trunc(e.ir.fptosi(raised, _INTS), _BYTES))


@primitive(REAL)
def _load_codes(e: Emitter) -> Any:
    """_load_codes(bytes, offset)"""
    return e.ir.sitofp(e.ir.zext(e.load(kind=_BYTES), _INTS), _FLOATS)


@inline
def _unless_zero(x: Lanes, usual: Lanes, at_zero: float) -> Lanes:
    return if_less(0.0, absolute(x), usual, at_zero)


@kernel("u1[:, :], i8, i8, u1[:, :]")
def quantise(halves: Bytes, frames: int, width: int, chunks: Bytes) -> None:
    """Turn each row of `halves`, a plane of float16, into a chunk."""
    for p in range(len(chunks)):
        plane, chunk = halves[p], chunks[p]
        for b in range(0, width, LANES):
            low, high = spread(np.inf), spread(-np.inf)
            for at in range(b, frames * width, width):
                x = load_float16(plane, 2 * at)
                for_low, for_high = _unless_zero(x, x, np.inf), _unless_zero(x, x, -np.inf)
                low = if_less(for_low, low, for_low, low)
                high = if_less(high, for_high, for_high, high)
            span = if_less(low, high, high - low, 0.0)
            low = if_less(high, low, 0.0, low)  # the bin has only zeros
            store(chunk, 4 * b, low)
            store(chunk, 4 * (width + b), span / _TOP_CODE)
            scale = _unless_zero(span, _TOP_CODE / span, 0.0)
            for at in range(b, frames * width, width):
                x = load_float16(plane, 2 * at)
                codes = _unless_zero(x, (x - low) * scale, _ZERO_CODE)
                _store_codes(chunk, RANGE_BYTES * width + at, codes)


@inline
def _load_values(chunk: Bytes, at: int, low: Lanes, step: Lanes) -> Lanes:
    codes = _load_codes(chunk, at)
    return if_less(codes, _ZERO_CODE, low + step * codes, 0.0)


@kernel("u1[:, :], i8, i8, f4[:, ::1], f4[:, ::1], f4[:, :, :]")
def dequantise(
    chunks: Bytes, first: int, pool: int, mean: Floats, gain: Floats, planes: Floats
) -> None:
    """Fill planes with (stored - mean) * gain, from frame `first` of each chunk.

    Each frame written is the mean of `pool` stored ones.
    """
    count, frames, width = planes.shape
    share = 1 / pool
    for p in range(count):
        plane, chunk = planes[p], chunks[p]
        for t in range(frames):
            row = (RANGE_BYTES + first + t * pool) * width
            for b in range(0, width, LANES):
                low, step = load(chunk, 4 * b), load(chunk, 4 * (width + b))
                total = _load_values(chunk, row + b, low, step)
                for later in range(1, pool):
                    total += _load_values(chunk, row + later * width + b, low, step)
                x = (total * share - load(mean, p * width + b)) * load(gain, p * width + b)
                store(plane, t * width + b, x)
