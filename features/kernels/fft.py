"""The FFT of a tile of real frames, in two passes up to 512 samples, and one more a doubling.

Write a frame as a matrix of 32 rows. The first pass takes the DFT of each column, of which 17 rows
differ, and applies the twiddle factors. Bin r + 32c is then output c of the DFT along row r.

The first pass has neighbouring samples in its lanes, so it reads the audio, window and twiddles as
they lie. The last turns the frames into the lanes, and takes DFTs of 16 columns: a *block*.
Longer rows are first split into blocks by passes of radix 2.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.kernels.codelets import Complex, Real, dft
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.simd import (
    BIN,
    LANES,
    Emitter,
    aligned_empty,
    aligned_zeros,
    item,
    load_complex,
    primitive,
    store,
)

BLOCK = 16  # columns
_ROWS = 32
LEAST_FFT = _ROWS * BLOCK
LOW_SHARE = 1 / 8  # of n_fft: the bins below it take only 4 of a block's 16 outputs
_KEPT_ROWS = _ROWS // 2 + 1
# Work is (block, row, frame, vector of columns, real or imaginary, column). These are its strides.
_FRAME = 2 * BLOCK
_ROW = LANES * _FRAME
_BLOCK = _KEPT_ROWS * _ROW
_TWIDDLES = _ROWS * LANES  # where they start among a vector of columns' factors


class Tables(NamedTuple):
    rows: Ints  # where each row starts in a frame
    factors: Floats  # for each vector of columns: the window, and then the twiddles from row 1
    splits: Floats  # `split_twiddles`, as vectors
    places: Ints  # (block, row, output): where each bin goes in the spectrum


def bit_reversed(count: int) -> Ints:
    order = np.zeros(1, np.int64)
    while len(order) < count:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


def split_twiddles(blocks: int) -> Doubles:
    """In turns, as (h + b, column): for block b of the h that are half of a DFT."""
    turns = np.zeros((blocks, BLOCK))
    for half in 2 ** np.arange(blocks.bit_length() - 1):
        turns[half : 2 * half] = np.arange(half * BLOCK).reshape(half, -1) / (2 * half * BLOCK)
    return turns


def _as_vectors(turns: Doubles) -> Doubles:
    """exp(-2πi turns) for turns (..., lane), as (..., real or imaginary, lane)."""
    return np.stack([np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)], axis=-2)


@cache
def hann_tables(window: int, n_fft: int) -> Tables:
    """For a periodic Hann window, centred. A frame under `LEAST_FFT` is padded with zeros."""
    size = max(n_fft, LEAST_FFT)
    columns, blocks = size // _ROWS, size // LEAST_FFT
    hann, first = np.zeros(size), (n_fft - window) // 2
    hann[first : first + window] = np.sin(np.pi * np.arange(window) / window) ** 2
    rows = np.arange(_KEPT_ROWS)[:, None]
    twiddles = _as_vectors(rows[1:] * np.arange(columns).reshape(-1, 1, LANES) / size)
    factors = aligned_zeros(columns // LANES, 2 * _ROWS, LANES)
    factors[:, :_ROWS] = hann.reshape(_ROWS, -1, LANES).swapaxes(0, 1)
    factors[:, _ROWS:] = twiddles.reshape(-1, _ROWS, LANES)
    splits = aligned_zeros(columns // LANES, 2, LANES)
    splits[:] = _as_vectors(split_twiddles(blocks).reshape(-1, LANES))
    bins = rows + _ROWS * (bit_reversed(blocks)[:, None, None] + blocks * np.arange(BLOCK))
    starts = np.arange(0, size, columns) % n_fft  # the padding's rows, too, lie within the frame
    return Tables(starts, factors.ravel(), splits.ravel(), np.minimum(bins, size - bins) * BIN)


def work_for(tables: Tables) -> Floats:
    return aligned_empty(len(tables.places), _BLOCK)


@primitive(types.none)
def _transform_columns(e: Emitter) -> None:
    """_transform_columns(audio, offset, rows, 0, factors, offset, work, offset)"""

    def windowed(row: int) -> Complex:
        samples = e.load_at(e.moved(e.element(), e.ir.load(e.element(row, array=2))))
        x = Real(e, samples) * Real(e, e.load(row * LANES, array=4))
        return Complex(x, x.scaled(0))

    missing = set(range(_KEPT_ROWS))
    for k, z in dft(e, windowed, _ROWS, residues=(0, 4, 2, 1, 5)):  # the rest mirror these
        row, z = (k, z) if k < _KEPT_ROWS else (_ROWS - k, z.conj())
        if row in missing:
            missing.remove(row)
            z = z * Complex.load(e, _TWIDDLES + (row - 1) * BIN, array=4) if row else z
            z.store(e.element(row * _ROW, array=6))


def _transform_block(e: Emitter, outputs: list[int]) -> None:
    """The first step adds columns that are 4 apart, so it can come before the transposition.

    Until then "column" 4i + j is columns 4i to 4i + 3, of frames j, j + 4 and so on.
    """

    @cache
    def load_quads(frame: int, at: int) -> list[Any]:
        return e.load_quads([e.element(n * _FRAME + at) for n in range(frame, LANES, 4)])

    def quads(column: int) -> Complex:
        vector, quad = divmod(column // 4, LANES // 4)
        x, y = (load_quads(column % 4, vector * BIN + part)[quad] for part in (0, LANES))
        return Complex(Real(e, x), Real(e, y))

    def transposed(rows: list[Real]) -> list[Real]:
        return [Real(e, column) for column in e.transpose_quads([row.value for row in rows])]

    for k, z in dft(e, quads, BLOCK, between=transposed):
        if k in outputs:
            place = e.moved(e.element(array=4), e.ir.load(e.element(k, array=2)))
            (z if k < BLOCK // 2 else z.conj()).store(place)  # past Nyquist, as its mirror image


@primitive(types.none)
def _all_bins(e: Emitter) -> None:
    """_all_bins(work, offset, places, offset, spectrum, 0)"""
    _transform_block(e, list(range(BLOCK)))


@primitive(types.none)
def _low_bins(e: Emitter) -> None:
    """_low_bins(work, offset, places, offset, spectrum, 0)"""
    _transform_block(e, [0, 1, BLOCK - 2, BLOCK - 1])


@inline
def _split_rows(work: Floats, splits: Floats) -> None:
    """Decimation in frequency, which leaves the blocks in bit-reversed order."""
    half = len(work) // 2
    while half:
        for block in range(len(work)):
            if block & half:
                low, high, twiddles = work[block - half], work[block], block % (2 * half) * _FRAME
                for at in range(0, _BLOCK, BIN):
                    a, b = load_complex(low, at), load_complex(high, at)
                    store(low, at, a + b)
                    store(high, at, (a - b) * load_complex(splits, twiddles + (at & _FRAME - 1)))
        half //= 2


@kernel(
    "Array(f4, 2, 'A', readonly=True), i8[::1], i8[::1], i8[::1], f4[::1], f4[::1], "
    "i8[:, :, ::1], b1, f4[:, ::1], f4[:, :, :, :, ::1]"
)
def transform_frames(
    audio: Floats,
    starts: Ints,
    channels: Ints,
    rows: Ints,
    factors: Floats,
    splits: Floats,
    places: Ints,
    only_low: bool,
    work: Floats,
    spectra: Floats,
) -> None:
    """Fill spectra (tile, channel, ...). With `only_low`, just the bins under `LOW_SHARE`."""
    for channel in channels:
        x = audio[channel]
        for tile in range(len(spectra)):
            for column in range(0, len(work) * BLOCK, LANES):
                factor, first = 2 * _ROWS * column, column // BLOCK * _BLOCK + column % BLOCK * 2
                for frame in range(LANES):
                    sample, at = item(starts, tile * LANES + frame) + column, first + frame * _FRAME
                    _transform_columns(x, sample, rows, 0, factors, factor, work, at)
            _split_rows(work, splits)
            spectrum = spectra[tile, channel]
            for row in range(len(work) * _KEPT_ROWS):
                if only_low:
                    _low_bins(work, row * _ROW, places, row * BLOCK, spectrum, 0)
                else:
                    _all_bins(work, row * _ROW, places, row * BLOCK, spectrum, 0)
