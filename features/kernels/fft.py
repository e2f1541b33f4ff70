"""Eight complex FFTs at once, in place. Real transforms of length 2n are built on length n."""

from functools import cache

import numpy as np

from asdl.features.arrays import Floats, Ints, Phasors
from asdl.features.kernels.jit import inline
from asdl.features.kernels.simd import LANES, Lanes, item, load_complex, store, times_i

BIN = 2 * LANES  # float32 elements in one complex bin of a tile


@cache
def fft_tables(n_fft: int) -> tuple[Phasors, Ints]:
    """exp(-2πik / n_fft), and the offset at which `fft` leaves each of its n_fft / 2 outputs."""
    size = n_fft // 2
    digits, place = np.arange(size), np.zeros(size, np.int64)
    while size > 1:
        radix = min(4, size)
        size //= radix
        place += digits % radix * size
        digits //= radix
    return np.exp(-2j * np.pi * np.arange(n_fft) / n_fft).astype(np.complex64), place * BIN


@inline
def _butterfly(work: Floats, at: int, gap: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a, b = load_complex(work, at), load_complex(work, at + gap)
    c, d = load_complex(work, at + 2 * gap), load_complex(work, at + 3 * gap)
    even, odd, minus, turned = a + c, b + d, a - c, times_i(b - d)
    return even + odd, minus - turned, even - odd, minus + turned


@inline
def fft(work: Floats, twiddles: Phasors) -> None:
    """Radix-4 decimation in frequency. The 16 kB of a 512-point tile stay in the L1 cache."""
    n = len(twiddles) // 2
    size, step = n, 2
    while size > 4:
        gap = size // 4 * BIN
        for first in range(0, n * BIN, 4 * gap):
            for j in range(size // 4):
                at = first + j * BIN
                a, b, c, d = _butterfly(work, at, gap)
                store(work, at, a)
                store(work, at + gap, b * item(twiddles, j * step))
                store(work, at + 2 * gap, c * item(twiddles, 2 * j * step))
                store(work, at + 3 * gap, d * item(twiddles, 3 * j * step))
        size, step = size // 4, step * 4
    if size == 4:
        for at in range(0, n * BIN, 4 * BIN):
            a, b, c, d = _butterfly(work, at, BIN)
            store(work, at, a)
            store(work, at + BIN, b)
            store(work, at + 2 * BIN, c)
            store(work, at + 3 * BIN, d)
    else:
        for at in range(0, n * BIN, 2 * BIN):
            a, b = load_complex(work, at), load_complex(work, at + BIN)
            store(work, at, a + b)
            store(work, at + BIN, a - b)
