"""A spectrum with random phases, as NumPy would draw it in six passes.

The generator is integer arithmetic and the sines are floating point, so in one loop the processor
does both at once.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from asdl.features.arrays import Bytes, Floats, Phasors
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.simd import LANES, REAL, Emitter, Lanes, join, load, primitive

PHASES_PER_STEP = 2  # of the generator

_I32, _I64, _I128 = (ir.IntType(bits) for bits in (32, 64, 128))
_WORDS, _FLOATS = ir.VectorType(_I32, LANES), ir.VectorType(ir.FloatType(), LANES)
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_STATE_BYTES = 16
_ALTERNATE = [lane + part for lane in range(LANES) for part in (0, LANES)]


def random_phasors(amplitudes: Floats, bits: np.random.PCG64, out: Phasors) -> None:
    """Begin `out` with amplitudes * exp(2πi u), for the next float32 u of `Generator(bits).random`.

    The amplitudes are whole vectors. `bits` is left where it was.
    """
    state = bits.state["state"]
    packed = b"".join(n.to_bytes(_STATE_BYTES, "little") for n in (state["state"], state["inc"]))
    _random_phasors(amplitudes, np.frombuffer(bytearray(packed), np.uint8), out)


@primitive(REAL)
def _next_24_bits(e: Emitter) -> Any:
    """_next_24_bits(state and increment, 0): the top of each 32 bits that PCG64 gives (XSL-RR)."""
    b, state, increment = e.ir, e.load(kind=_I128), e.load(_STATE_BYTES, kind=_I128)
    rotate = b.module.declare_intrinsic("llvm.fshr", [_I64], ir.FunctionType(_I64, [_I64] * 3))
    outputs = ir.VectorType(_I64, LANES // PHASES_PER_STEP)(None)
    for step in range(LANES // PHASES_PER_STEP):
        state = b.add(b.mul(state, _I128(_PCG_MULTIPLIER)), increment)
        high = b.trunc(b.lshr(state, _I128(64)), _I64)
        folded = b.xor(high, b.trunc(state, _I64))
        output = b.call(rotate, [folded, folded, b.lshr(high, _I64(58))])
        outputs = b.insert_element(outputs, output, _I32(step))
    e.store(state)
    return b.sitofp(b.lshr(b.bitcast(outputs, _WORDS), _WORDS([8] * LANES)), _FLOATS)


@primitive(types.none)
def _store_interleaved(e: Emitter) -> None:
    """_store_interleaved(complex array, offset, z)"""
    e.store(e.ir.shuffle_vector(*e.parts(2), ir.VectorType(_I32, 2 * LANES)(_ALTERNATE)))


@inline
def _unit_phasor(turns: Lanes) -> Lanes:
    """exp(2πi turns) for turns in [0, 1], by doubling an angle within π/2 of 0.

    The polynomials are Chebyshev fits, within 5e-8.
    """
    x = turns * math.pi - math.pi / 2
    u = x * x
    sin_tail = 0.00833289922 - u * 0.000198008653 + u * u * 2.59043003e-06
    cos_tail = 0.0416635789 - u * 0.00138536669 + u * u * 2.31531742e-05
    sin = x * (0.999999977 - u * 0.166666476 + u * u * sin_tail)
    cos = 0.999999953 - u * 0.499999051 + u * u * cos_tail
    return join(sin * sin - cos * cos, -2.0 * sin * cos)


@kernel("f4[::1], u1[::1], c8[::1]")
def _random_phasors(amplitudes: Floats, state: Bytes, out: Phasors) -> None:
    turns = _next_24_bits(state, 0) * 2.0**-24
    for k in range(0, len(amplitudes), LANES):
        now, turns = turns, _next_24_bits(state, 0) * 2.0**-24  # drawn ahead, so as not to wait
        _store_interleaved(out, k, _unit_phasor(now) * load(amplitudes, k))
