"""A spectrum with random phases, in one pass where NumPy would take six."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from asdl.features.arrays import Floats, Phasors
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.simd import LANES, REAL, Emitter, Lanes, join, load, primitive

_WORDS = ir.VectorType(ir.IntType(32), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_ALTERNATE = ir.VectorType(ir.IntType(32), 2 * LANES)(
    [lane + part for lane in range(LANES) for part in (0, LANES)]
)


@primitive(REAL)
def _load_top_24_bits(e: Emitter) -> Any:
    """_load_top_24_bits(words, offset)"""
    return e.ir.sitofp(e.ir.lshr(e.load(kind=_WORDS), _WORDS([8] * LANES)), _FLOATS)


@primitive(types.none)
def _store_interleaved(e: Emitter) -> None:
    """_store_interleaved(complex array, offset, z)"""
    e.store(e.ir.shuffle_vector(*e.parts(2), _ALTERNATE))


@inline
def _unit_phasor(turns: Lanes) -> Lanes:
    """exp(2πi turns) for turns in [0, 1], by doubling an angle within π/2 of 0."""
    x = (turns - 0.5) * math.pi
    u = x * x
    sin_tail = 1 / 5040 - u * (1 / 362880 - u * (1 / 39916800))
    cos_tail = 1 / 720 - u * (1 / 40320 - u * (1 / 3628800 - u * (1 / 479001600)))
    sin = x * (1.0 - u * (1 / 6 - u * (1 / 120 - u * sin_tail)))
    cos = 1.0 - u * (1 / 2 - u * (1 / 24 - u * cos_tail))
    return join(sin * sin - cos * cos, -2.0 * sin * cos)


@kernel("f4[::1], u4[::1], c8[::1]")
def random_phasors(amplitudes: Floats, words: NDArray[np.uint32], out: Phasors) -> None:
    """Begin `out` with these amplitudes, which are whole vectors, at phases from random words.

    A word gives the fraction of a turn that NumPy's `Generator.random` would make of it.
    """
    for k in range(0, len(amplitudes), LANES):
        turns = _load_top_24_bits(words, k) * 2.0**-24
        _store_interleaved(out, k, _unit_phasor(turns) * load(amplitudes, k))
