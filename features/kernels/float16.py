"""Loads and stores of float16: one instruction where the processor has it, else integer arithmetic.

Left to itself, LLVM would call a run-time library that Numba does not link, and so crash. Both
ways give the same bits.
"""

from typing import Any

from llvmlite import ir
from numba import types

from asdl.features.kernels.simd import LANES, REAL, Emitter, primitive

_HALVES = ir.VectorType(ir.HalfType(), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)

_EXTRA_BITS = 13  # of float32's significand
_EXTRA_BIAS = (127 - 15) << 23  # of float32's exponent
_SIGN_16, _INFINITY_16, _QUIET_16, _LEAST_NORMAL_16 = 0x8000, 0x7C00, 0x0200, 0x0400
_INFINITY_32 = 0x7F80_0000


def _has_instruction(e: Emitter) -> bool:
    triple, _, listed = e.context.codegen().magic_tuple()
    features = listed.split(",")
    if triple.startswith(("aarch64", "arm64")):
        return True
    return "+f16c" in features and "-avx" not in features  # F16C is an extension of AVX


def _ints(value: int) -> Any:
    return _INTS([value] * LANES)


def _if_below(b: Any, value: Any, limit: int, below: Any, otherwise: Any) -> Any:
    return b.select(b.icmp_signed("<", value, _ints(limit)), below, otherwise)


def _narrowed(b: Any, floats: Any) -> Any:
    """The bits of the nearest float16, with ties to even."""
    bits = b.bitcast(floats, _INTS)
    sign = b.and_(b.lshr(bits, _ints(16)), _ints(_SIGN_16))
    magnitude = b.and_(bits, _ints(0x7FFF_FFFF))
    truncated = b.lshr(magnitude, _ints(_EXTRA_BITS))

    # Just under half a step, plus 1 if odd, carries exactly where rounding goes up.
    nudge = b.add(_ints((1 << _EXTRA_BITS - 1) - 1), b.and_(truncated, _ints(1)))
    normal = b.lshr(b.add(b.sub(magnitude, _ints(_EXTRA_BIAS)), nudge), _ints(_EXTRA_BITS))
    normal = _if_below(b, normal, _INFINITY_16, normal, _ints(_INFINITY_16))

    # Above 0.5, float32 has the step of a subnormal float16, so the addition does the rounding.
    half = _FLOATS([0.5] * LANES)
    raised = b.fadd(b.bitcast(magnitude, _FLOATS), half)
    subnormal = b.sub(b.bitcast(raised, _INTS), b.bitcast(half, _INTS))

    nan = b.or_(b.and_(truncated, _ints(0x03FF)), _ints(_INFINITY_16 | _QUIET_16))
    least_normal = _EXTRA_BIAS + (_LEAST_NORMAL_16 << _EXTRA_BITS)
    number = _if_below(b, magnitude, least_normal, subnormal, normal)
    unsigned = _if_below(b, magnitude, _INFINITY_32 + 1, number, nan)
    return b.trunc(b.or_(sign, unsigned), _SHORTS)


def _widened(b: Any, shorts: Any) -> Any:
    """The float32 that equals the float16 with these bits."""
    bits = b.zext(shorts, _INTS)
    sign = b.shl(b.and_(bits, _ints(_SIGN_16)), _ints(16))
    magnitude = b.and_(bits, _ints(0x7FFF))
    shifted = b.shl(magnitude, _ints(_EXTRA_BITS))

    normal = b.add(shifted, _ints(_EXTRA_BIAS))
    subnormal = b.fmul(b.sitofp(magnitude, _FLOATS), _FLOATS([2.0**-24] * LANES))
    nan = b.or_(shifted, _ints(_INFINITY_32 | _QUIET_16 << _EXTRA_BITS))

    finite = _if_below(b, magnitude, _LEAST_NORMAL_16, b.bitcast(subnormal, _INTS), normal)
    number = _if_below(b, magnitude, _INFINITY_16, finite, _ints(_INFINITY_32))
    unsigned = _if_below(b, magnitude, _INFINITY_16 + 1, number, nan)
    return b.bitcast(b.or_(sign, unsigned), _FLOATS)


@primitive(types.none)
def store_float16(e: Emitter) -> None:
    """store_float16(bytes, offset, value)"""
    if _has_instruction(e):
        e.store(e.ir.fptrunc(e.real(2), _HALVES))
    else:
        e.store(_narrowed(e.ir, e.real(2)))


@primitive(REAL)
def load_float16(e: Emitter) -> Any:
    """load_float16(bytes, offset)"""
    if _has_instruction(e):
        return e.ir.fpext(e.load(kind=_HALVES), _FLOATS)
    return _widened(e.ir, e.load(kind=_SHORTS))
