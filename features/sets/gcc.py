"""GCC-PHAT: irfft(conj(X_i) X_j / |X_i X_j|) at lags -F/2 .. F/2 - 1.

The peak is at a positive lag when j hears the source later. Silent bins, and bins outside the
band, count as zero.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from asdl.features.arrays import Floats, Ints, Phasors
from asdl.features.kernels.fft import BIN, fft, fft_tables
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.maths import power
from asdl.features.kernels.simd import (
    LANES,
    aligned_zeros,
    conj,
    if_less,
    item,
    load_complex,
    sqrt,
    store,
    times_i,
)
from asdl.features.kernels.tiles import write_tile
from asdl.features.planes import OUT, Fill, Plane, Subset, mic_table
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra

_SILENT_POWER = 1e-36  # float32 loses precision below this


def gcc_ref(subset: Subset) -> list[Plane]:
    reference, *others = subset
    return [Plane("logmel", (reference,)), *(Plane("gcc", (reference, mic)) for mic in others)]


def gcc(subset: Subset) -> list[Plane]:
    return [Plane("logmel", subset[:1]), *(Plane("gcc", pair) for pair in combinations(subset, 2))]


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    n_fft, width, frequencies = (
        settings.transform.n_fft,
        settings.width,
        settings.transform.frequencies_hz,
    )
    pairs = mic_table(planes)
    mics = np.unique(pairs)
    low_hz, high_hz = settings.transform.band_hz
    # Each microphone of a pair carries the root of the inverse transform's 1 / n_fft.
    gains = (((low_hz <= frequencies) & (frequencies <= high_hz)) / n_fft**0.5).astype(np.float32)
    twiddles, places = fft_tables(n_fft)
    # Output -m of a forward FFT is output m of the inverse, and holds lags 2m and 2m + 1.
    lags = places[-np.arange(-width // 4, width // 4)]
    scratch = (
        aligned_zeros(settings.array.channels, len(frequencies) * BIN),
        aligned_zeros(n_fft * LANES),
        aligned_zeros(width, LANES),
    )
    return lambda spectra, out: _gcc(spectra, mics, pairs, gains, twiddles, lags, *scratch, out)


@kernel(
    f"{SPECTRA}, i8[::1], i8[:, ::1], f4[::1], c8[::1], i8[::1], f4[:, ::1], f4[::1], f4[:, ::1], "
    + OUT
)
def _gcc(
    spectra: Spectra,
    mics: Ints,
    pairs: Ints,
    gains: Floats,
    twiddles: Phasors,
    lags: Ints,
    units: Floats,
    work: Floats,
    values: Floats,
    out: Floats,
) -> None:
    """Whitens once a microphone rather than once a pair; a tile's whitened spectra stay in L2."""
    n = len(gains) - 1
    for tile in range(len(spectra)):
        for mic in mics:
            spectrum, unit = spectra[tile, mic], units[mic]
            for k in range(n + 1):
                x = load_complex(spectrum, k * BIN)
                gain = if_less(power(x), _SILENT_POWER, 0.0, item(gains, k) / sqrt(power(x)))
                store(unit, k * BIN, x * gain)
        for p in range(len(pairs)):
            first, second = units[pairs[p, 0]], units[pairs[p, 1]]
            for k in range(n // 2 + 1):
                up, down = k * BIN, (n - k) * BIN
                low = conj(load_complex(first, up)) * load_complex(second, up)
                high = load_complex(first, down) * conj(load_complex(second, down))
                even, odd = low + high, times_i(low - high) * item(twiddles, k).conjugate()
                store(work, ((n - k) & (n - 1)) * BIN, conj(even - odd))
                store(work, up, even + odd)
            fft(work, twiddles)
            for m in range(len(lags)):
                store(values, m * BIN, load_complex(work, item(lags, m)))
            write_tile(values, out[p], tile)
