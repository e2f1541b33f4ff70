"""From interleaved samples, as files hold them, to a row of floats for each channel.

libsndfile converts a sample at a time, and NumPy would then transpose them one at a time. Here a
vector's worth of frames is gathered straight from the bytes, and converted at once.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from asdl.features.arrays import Bytes, Floats
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.simd import LANES, REAL, Emitter, primitive, store

WORD_BYTES = 4  # what is loaded for each sample, however narrow
_RUN = 128  # frames whose bytes stay in the L1 cache while each channel is picked out

_WORD = ir.IntType(8 * WORD_BYTES)
_WORDS = ir.VectorType(_WORD, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def deinterleaved(
    raw: Bytes, frames: int, channels: int, sample_bytes: int, *, is_float: bool
) -> Floats:
    """(channel, frame), from little-endian samples. Integers are scaled as libsndfile does.

    A spare word after the samples saves copying them.
    """
    if sample_bytes == 8:
        singles = raw[: 8 * frames * channels].view("<f8").astype("<f4")
        return deinterleaved(singles.view(np.uint8), frames, channels, 4, is_float=True)
    if sample_bytes == 1:
        raw = raw ^ np.uint8(0x80)  # only these are unsigned
    out = np.empty((channels, max(frames, LANES)), np.float32)
    lacking = out.size * sample_bytes + WORD_BYTES - sample_bytes - len(raw)
    if lacking > 0:
        raw = np.concatenate([raw, np.zeros(lacking, np.uint8)])
    _deinterleave(raw, sample_bytes, is_float, out)
    return np.ascontiguousarray(out[:, :frames])


def _gather(e: Emitter) -> Any:
    first, stride, words = e.element(), e.values[2], _WORDS(None)
    for lane in range(LANES):
        address = e.ir.gep(first, [e.ir.mul(stride, stride.type(lane))])
        word = e.ir.load(e.ir.bitcast(address, _WORD.as_pointer()), align=1)
        words = e.ir.insert_element(words, word, _WORD(lane))
    return words


@primitive(REAL)
def _gather_floats(e: Emitter) -> Any:
    """_gather_floats(bytes, offset, stride)"""
    return e.ir.bitcast(_gather(e), _FLOATS)


@primitive(REAL)
def _gather_integers(e: Emitter) -> Any:
    """_gather_integers(bytes, offset, stride, shift): each word, shifted left by that many bits."""
    shift = e.ir.insert_element(_WORDS(None), e.ir.trunc(e.values[3], _WORD), _WORD(0))
    shifts = e.ir.shuffle_vector(shift, shift, _WORDS([0] * LANES))
    return e.ir.sitofp(e.ir.shl(_gather(e), shifts), _FLOATS)


@kernel("Array(u1, 1, 'C', readonly=True), i8, b1, f4[:, ::1]")
def _deinterleave(raw: Bytes, sample_bytes: int, is_float: bool, out: Floats) -> None:
    channels, frames = out.shape
    stride, shift = channels * sample_bytes, 8 * (WORD_BYTES - sample_bytes)
    for run in range(0, frames, _RUN):
        for channel in range(channels):
            for first in range(run, min(run + _RUN, frames), LANES):
                frame = min(first, frames - LANES)  # the last vector overlaps the one before
                at = frame * stride + channel * sample_bytes
                if is_float:
                    samples = _gather_floats(raw, at, stride)
                else:
                    samples = _gather_integers(raw, at, stride, shift) * 2.0**-31
                store(out, channel * frames + frame, samples)
