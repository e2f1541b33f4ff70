"""Elementary functions on vectors, accurate to float32 rounding. libm's are scalar calls."""

import math

from asdl.features.kernels.jit import inline
from asdl.features.kernels.simd import Lanes, absolute, if_less, imag, join, real, split_exponent

POWER_FLOOR = 1e-10
_DB_PER_NEPER = 10 / math.log(10)
_DB_PER_DOUBLING = 10 * math.log10(2)
_TAN_EIGHTH = math.tan(math.pi / 8)


@inline
def power(z: Lanes) -> Lanes:
    return real(z) * real(z) + imag(z) * imag(z)


@inline
def add_product(total: Lanes, x: Lanes, w: Lanes) -> Lanes:
    """total + x * w, ordered so that it is four fused multiply-adds. w may be a scalar."""
    return join(
        real(total) + real(x) * real(w) - imag(x) * imag(w),
        imag(total) + imag(x) * real(w) + real(x) * imag(w),
    )


@inline
def decibels(x: Lanes) -> Lanes:
    """10 log10(max(x, 1e-10)), from the series of ln m = 2 artanh((m - 1) / (m + 1))."""
    mantissa, exponent = split_exponent(if_less(x, POWER_FLOOR, POWER_FLOOR, x))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    u = s * s
    series = 2.0 + u * (2 / 3 + u * (2 / 5 + u * (2 / 7)))
    return exponent * _DB_PER_DOUBLING + s * series * _DB_PER_NEPER


@inline
def angle(z: Lanes) -> Lanes:
    """arg z in (-π, π], and 0 at 0: the arctangent series, after folding z to within π/8."""
    x, y = absolute(real(z)), absolute(imag(z))
    small, large = if_less(x, y, x, y), if_less(x, y, y, x)
    edge = large * _TAN_EIGHTH
    below = if_less(edge, small, small + large, large)
    t = if_less(edge, small, small - large, small) / if_less(0.0, below, below, 1.0)
    u = t * t
    tail = 1 / 9 - u * (1 / 11 - u * (1 / 13 - u * (1 / 15)))
    folded = t * (1.0 - u * (1 / 3 - u * (1 / 5 - u * (1 / 7 - u * tail))))
    octant = folded + if_less(edge, small, math.pi / 4, 0.0)
    quadrant = if_less(x, y, math.pi / 2 - octant, octant)
    half = if_less(real(z), 0.0, math.pi - quadrant, quadrant)
    return if_less(imag(z), 0.0, 0.0 - half, half)
