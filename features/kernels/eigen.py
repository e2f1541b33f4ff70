"""The principal eigenvector of a small Hermitian matrix in each lane, where it is dominant.

Dominant means that its eigenvalue λ1 is over 5 times the next. That promise is what makes this
fast: five power steps reach float32's precision, and λ2 is never found, only bounded. Every lane
takes the same steps, so no lane's bits depend on its neighbours.

A matrix is (row, column, real or imaginary, lane), and a vector (row, real or imaginary, lane).
"""

import math

from asdl.features.arrays import Floats
from asdl.features.kernels.jit import inline
from asdl.features.kernels.maths import add_product, power
from asdl.features.kernels.simd import (
    BIN,
    Lanes,
    conj,
    if_less,
    imag,
    join,
    load,
    load_complex,
    real,
    spread,
    sqrt,
    store,
)

DOMINANCE = 5.0
_STEPS = 5
# Chebyshev's nodes on the other eigenvalues' range, 0 to λ1 / 5. Shifting each step by one of them
# shrinks their eigenvectors by 10⁻⁶ in all, where five plain steps would give 3 · 10⁻⁴.
_SHIFTS = tuple(
    (1 + math.cos(math.pi * (step + 0.5) / _STEPS)) / (2 * DOMINANCE) for step in range(_STEPS)
)
_SILENT_TRACE = 1e-30


@inline
def _normalise(matrix: Floats, n: int) -> None:
    """Scale the lower triangle to a trace of 1, so that nothing overflows, and mirror it."""
    trace = spread(0.0)
    for i in range(n):
        trace += load(matrix, (i * n + i) * BIN)
    gain = if_less(trace, _SILENT_TRACE, 0.0, 1.0 / trace)
    for i in range(n):
        for j in range(i):
            entry = load_complex(matrix, (i * n + j) * BIN) * gain
            store(matrix, (i * n + j) * BIN, entry)
            store(matrix, (j * n + i) * BIN, conj(entry))
        store(matrix, (i * n + i) * BIN, join(load(matrix, (i * n + i) * BIN) * gain, 0.0))


@inline
def _start(matrix: Floats, n: int, vector: Floats) -> Lanes:
    """Write the axis of the longest row, which cannot be orthogonal to a dominant eigenvector.

    Returns the Frobenius norm, which is then at most 12% over λ1, for n up to 7.
    """
    total = longest = axis = spread(0.0)
    for i in range(n):
        length = spread(0.0)
        for j in range(n):
            length += power(load_complex(matrix, (i * n + j) * BIN))
        axis = if_less(longest, length, i, axis)
        longest = if_less(longest, length, length, longest)
        total += length
    for i in range(n):
        store(vector, i * BIN, join(if_less((axis - i) * (axis - i), 0.5, 1.0, 0.0), 0.0))
    return sqrt(total)


@inline
def _step(matrix: Floats, n: int, shift: Lanes, vector: Floats, out: Floats) -> None:
    """out = (matrix - shift · I) vector"""
    for i in range(n):
        total = load_complex(vector, i * BIN) * (0.0 - shift)
        for j in range(n):
            entry = load_complex(matrix, (i * n + j) * BIN)
            total = add_product(total, entry, load_complex(vector, j * BIN))
        store(out, i * BIN, total)


@inline
def _least_pivot(matrix: Floats, n: int, value: Lanes, vector: Floats) -> Lanes:
    """Of the LDLᴴ factors of λ1 / 5 · I - (matrix - λ1 vvᴴ), which overwrite the matrix.

    All pivots are positive just if λ2 < λ1 / 5. Eigenvalues interlace, so a vector that has not
    converged cannot pass by mistake.
    """
    length = spread(0.0)
    for i in range(n):
        length += power(load_complex(vector, i * BIN))
    weight, least = value / length, spread(1.0)
    for j in range(n):
        scaled, inverse = conj(load_complex(vector, j * BIN)) * weight, spread(0.0)
        for i in range(j, n):
            entry = load_complex(vector, i * BIN) * scaled - load_complex(matrix, (i * n + j) * BIN)
            for k in range(j):
                lower = load_complex(matrix, (i * n + k) * BIN)
                entry = add_product(entry, lower, load_complex(matrix, (k * n + j) * BIN))
            if i == j:
                pivot = real(entry) + value * (1 / DOMINANCE)
                least = if_less(0.0, pivot, if_less(pivot, least, pivot, least), 0.0)
                inverse = -1.0 / pivot
            else:  # LD goes below the diagonal, and -Lᴴ above it
                store(matrix, (i * n + j) * BIN, entry)
                store(matrix, (j * n + i) * BIN, conj(entry) * inverse)
    return least


@inline
def dominant_eigenvector(matrix: Floats, n: int, vector: Floats, spare: Floats) -> Lanes:
    """Write it, at any scale, given the lower triangle of a positive semi-definite matrix.

    Returns a positive number in the lanes where it is dominant, and 0 in the others.
    """
    _normalise(matrix, n)
    norm = _start(matrix, n, spare)
    for step in range(_STEPS):  # an odd count, so that the last ends in `vector`
        source, out = (vector, spare) if step % 2 else (spare, vector)
        _step(matrix, n, norm * _SHIFTS[step], source, out)
    along = length = spread(0.0)
    for i in range(n):
        before, after = load_complex(spare, i * BIN), load_complex(vector, i * BIN)
        along += real(before) * real(after) + imag(before) * imag(after)
        length += power(before)
    largest = norm * _SHIFTS[_STEPS - 1] + along / length  # Rayleigh's quotient
    return _least_pivot(matrix, n, largest, vector)
