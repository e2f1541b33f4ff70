"""GCC-PHAT: irfft(conj(X_i) X_j / |X_i X_j|) at lags -F/2 .. F/2 - 1.

The peak is at a positive lag when j hears the source later. Silent bins, and bins outside the
band, count as zero.

Only F lags are kept, so the inverse FFT is pruned. Write the spectrum as a matrix, in which row r
holds bins r, r + R, r + 2R and so on, with at least F / 4 columns. After an inverse DFT along each
row, column c gives four lags, those that equal c modulo the columns, as sums over the rows. Half
of the rows mirror the others.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np
from numba import types

from asdl.features.arrays import Floats, Ints, Phasors
from asdl.features.kernels.codelets import Complex, dft
from asdl.features.kernels.fft import BLOCK, bit_reversed, split_twiddles
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.maths import power
from asdl.features.kernels.simd import (
    BIN,
    LANES,
    Emitter,
    Lanes,
    aligned_empty,
    if_less,
    imag,
    item,
    join,
    load_complex,
    primitive,
    real,
    sqrt,
    store,
)
from asdl.features.kernels.tiles import prefetch_tile, write_tile
from asdl.features.planes import OUT, Fill, Plane, Subset, mic_table
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra

_SILENT_POWER = 1e-36  # float32 loses precision below this
_LAGS_A_COLUMN = 4


def gcc_ref(subset: Subset) -> list[Plane]:
    reference, *others = subset
    return [Plane("logmel", (reference,)), *(Plane("gcc", (reference, mic)) for mic in others)]


def gcc(subset: Subset) -> list[Plane]:
    return [Plane("logmel", subset[:1]), *(Plane("gcc", pair) for pair in combinations(subset, 2))]


@cache
def _tables(n_fft: int, width: int) -> tuple[Ints, Phasors, Floats]:
    """The bin at each (block, row, column), the twiddles that join blocks, and the sums' weights.

    The weights are (column, row, lag, real or imaginary part), up to the middle column.
    """
    columns = max(1 << (width // _LAGS_A_COLUMN - 1).bit_length(), BLOCK)
    blocks, all_rows = columns // BLOCK, n_fft // columns
    rows = np.arange(all_rows // 2 + 1)[:, None]
    bins = rows + all_rows * (bit_reversed(blocks)[:, None, None] + blocks * np.arange(BLOCK))
    twiddles = np.exp(2j * np.pi * split_twiddles(blocks)).astype(np.complex64)
    lags = np.arange(columns // 2 + 1)[:, None, None] + columns * np.arange(-2, 2)
    weights = np.exp(-2j * np.pi * rows * lags / n_fft) / n_fft
    weights[:, 1:-1] *= 2  # for their mirror images
    return bins, twiddles, weights.astype(np.complex64).view(np.float32)


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    n_fft, pairs = settings.transform.n_fft, mic_table(planes)
    mics = np.unique(pairs)
    bins, twiddles, weights = _tables(n_fft, settings.width)
    folded = np.minimum(bins, n_fft - bins).ravel()
    low_hz, high_hz = settings.transform.band_hz
    frequencies = settings.transform.frequencies_hz[folded]
    gains = ((low_hz <= frequencies) & (frequencies <= high_hz)).astype(np.float32)
    arguments = (
        folded * BIN,
        gains,
        twiddles,
        weights,
        aligned_empty(settings.array.channels, bins.size * BIN),
        aligned_empty(len(bins), bins[0].size * BIN),
        aligned_empty(_LAGS_A_COLUMN * len(bins) * BLOCK + 1, LANES),
    )
    return lambda spectra, out: _gcc(spectra, mics, pairs, *arguments, out)


@inline
def _whiten(spectrum: Floats, places: Ints, gains: Floats, unit: Floats) -> None:
    for n in range(len(places)):
        x = load_complex(spectrum, item(places, n))
        gain = if_less(power(x), _SILENT_POWER, 0.0, item(gains, n) / sqrt(power(x)))
        store(unit, n * BIN, x * gain)


@primitive(types.none)
def _correlate_block(e: Emitter) -> None:
    """_correlate_block(first, offset, second, offset, work, offset)"""

    def cross(column: int) -> Complex:
        first, second = (Complex.load(e, column * BIN, array) for array in (0, 2))
        z = second * first.conj()
        return z if column < BLOCK // 2 else z.conj()  # past Nyquist, bins are mirror images

    for k, z in dft(e, cross, BLOCK):
        z.store(e.element(-k % BLOCK * BIN, array=4))  # output k of a DFT is -k of the inverse


@inline
def _join_blocks(work: Floats, twiddles: Phasors) -> None:
    """Decimation in time, from blocks in bit-reversed order."""
    half = 1
    while half < len(work):
        for block in range(len(work)):
            if block & half:
                low, high, first = work[block - half], work[block], block % (2 * half) * BLOCK
                for n in range(len(low) // BIN):
                    a = load_complex(low, n * BIN)
                    b = load_complex(high, n * BIN) * item(twiddles, first + (n & BLOCK - 1))
                    store(low, n * BIN, a + b)
                    store(high, n * BIN, a - b)
        half *= 2


@inline
def _add_row(sums: Lanes, z: Lanes, mirrored: Lanes, weights: Floats, at: int) -> Lanes:
    """`sums` holds that for a lag as its real part, and that for minus the lag as the other."""
    for_real, for_imag = item(weights, at), item(weights, at + 1)
    return join(
        real(sums) + real(z) * for_real + imag(z) * for_imag,
        imag(sums) + real(mirrored) * for_real - imag(mirrored) * for_imag,
    )


@inline
def _sum_rows(work: Floats, weights: Floats, lags: Floats) -> None:
    """Columns c and -c have opposite lags, so they share weights. Lag 0 goes in the middle."""
    columns, middle = len(work) * BLOCK, len(lags) // 2
    for column in range(len(weights)):
        other, w = -column & columns - 1, weights[column]
        block, other_block = work[column // BLOCK], work[other // BLOCK]
        a = b = c = d = join(0.0, 0.0)
        for row in range(len(w)):
            z = load_complex(block, (row * BLOCK + column % BLOCK) * BIN)
            y = load_complex(other_block, (row * BLOCK + other % BLOCK) * BIN)
            a, b = _add_row(a, z, y, w, 8 * row), _add_row(b, z, y, w, 8 * row + 2)
            c, d = _add_row(c, z, y, w, 8 * row + 4), _add_row(d, z, y, w, 8 * row + 6)
        lag = column - 2 * columns
        for sums in (a, b, c, d):
            store(lags, (middle + lag) * LANES, real(sums))
            store(lags, (middle - lag) * LANES, imag(sums))
            lag += columns


@kernel(
    f"{SPECTRA}, i8[::1], i8[:, ::1], i8[::1], f4[::1], c8[:, ::1], f4[:, :, ::1], "
    f"f4[:, ::1], f4[:, ::1], f4[:, ::1], {OUT}"
)
def _gcc(
    spectra: Spectra,
    mics: Ints,
    pairs: Ints,
    places: Ints,
    gains: Floats,
    twiddles: Phasors,
    weights: Floats,
    units: Floats,
    work: Floats,
    lags: Floats,
    out: Floats,
) -> None:
    """Whitens once a microphone rather than once a pair; a tile's whitened spectra stay in L2."""
    kept = lags[len(lags) // 2 - out.shape[2] // 2 :]
    for tile in range(len(spectra)):
        for mic in mics:
            _whiten(spectra[tile, mic], places, gains, units[mic])
        for p in range(len(pairs)):
            prefetch_tile(out[p], tile)
            first, second = units[pairs[p, 0]], units[pairs[p, 1]]
            for at in range(0, work.size, BLOCK * BIN):
                _correlate_block(first, at, second, at, work, at)
            _join_blocks(work, twiddles)
            _sum_rows(work, weights, lags)
            write_tile(kept, out[p], tile)
