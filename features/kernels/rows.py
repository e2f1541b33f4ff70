"""Complex rows that are laid out as (row, real or imaginary, place), read from any place."""

from asdl.features.arrays import Floats
from asdl.features.kernels.jit import inline
from asdl.features.kernels.simd import Lanes, imag, join, load, real, store


@inline
def load_row(rows: Floats, row: int, at: int) -> Lanes:
    width = rows.shape[2]
    return join(load(rows, 2 * row * width + at), load(rows, (2 * row + 1) * width + at))


@inline
def store_row(rows: Floats, row: int, at: int, value: Lanes) -> None:
    width = rows.shape[2]
    store(rows, 2 * row * width + at, real(value))
    store(rows, (2 * row + 1) * width + at, imag(value))
