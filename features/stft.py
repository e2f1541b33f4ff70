"""The short-time Fourier transform that every plane shares."""

from collections.abc import Callable
from functools import cache

import numpy as np

from asdl.features.arrays import Floats, Ints, Phasors
from asdl.features.kernels.fft import BIN, fft, fft_tables
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.simd import (
    LANES,
    aligned_zeros,
    conj,
    item,
    load,
    load_complex,
    store,
    times_i,
    transpose,
)
from asdl.features.settings import Settings

Spectra = Floats  # (tile, channel, bin, real or imaginary, lane): frame 8 * tile + lane
SPECTRA = "f4[:, :, :, :, ::1]"
Read = Callable[[int, int], Floats]  # samples start:stop of a recording, (channels, samples)


def excerpt(
    read: Read, samples: int, settings: Settings, first: int, stop: int
) -> tuple[Floats, Ints]:
    """The audio under frames first:stop, and where each frame starts in it.

    The recording is reflected by half a window at each end, with zeros beyond.
    """
    starts = settings.transform.centres(first, stop) - settings.transform.n_fft // 2
    begin, end = int(starts[0]), int(starts[-1]) + settings.transform.n_fft
    if begin >= 0 and end <= samples:
        return np.ascontiguousarray(read(begin, end), np.float32), starts - begin
    wanted, period = np.arange(begin, end), max(2 * (samples - 1), 1)
    mirrored = np.minimum(wanted % period, -wanted % period)
    low, half = int(mirrored.min()), settings.transform.window // 2
    audio = np.take(read(low, int(mirrored.max()) + 1), mirrored - low, axis=1)
    audio[:, (wanted < -half) | (wanted >= samples + half)] = 0
    return np.ascontiguousarray(audio, np.float32), starts - begin


class Stft:
    """Transforms up to `frames` frames of some channels at a time, into memory that it reuses."""

    def __init__(self, settings: Settings, channels: list[int], frames: int) -> None:
        n_fft = settings.transform.n_fft
        self._channels = np.array(channels, np.int64)
        self._tables = (_half_window(settings.transform.window, n_fft), *fft_tables(n_fft))
        self._work = aligned_zeros(n_fft * LANES)
        self._out = aligned_zeros(
            frames // LANES, settings.array.channels, n_fft // 2 + 1, 2, LANES
        )

    def __call__(self, audio: Floats, starts: Ints, known: int = 0) -> Spectra:
        """Spectra of an `excerpt`'s frames, which are whole tiles.

        The first `known` are copied from the end of the last call's, which must have been full.
        """
        spectra, tiles = self._out[: len(starts) // LANES], known // LANES
        for tile in range(tiles):
            spectra[tile] = self._out[tile - tiles]
        _stft(audio, starts[known:], self._channels, *self._tables, self._work, spectra[tiles:])
        return spectra


@cache
def _half_window(length: int, n_fft: int) -> Floats:
    """Periodic Hann, carrying the ½ of the real transform's last step."""
    hann = np.sin(np.pi * np.arange(length) / length) ** 2
    return np.pad(hann / 2, (n_fft - length) // 2).astype(np.float32)


@kernel(
    "Array(f4, 2, 'C', readonly=True), i8[::1], i8[::1], f4[::1], c8[::1], i8[::1], f4[::1], "
    + SPECTRA
)
def _stft(
    audio: Floats,
    starts: Ints,
    channels: Ints,
    window: Floats,
    twiddles: Phasors,
    places: Ints,
    work: Floats,
    spectra: Spectra,
) -> None:
    n = len(places)
    for channel in channels:
        x = audio[channel]
        for tile in range(len(spectra)):
            at = starts[tile * LANES :]
            # Even samples become real parts, and odd samples imaginary parts.
            for s in range(0, 2 * n, LANES):
                columns = transpose(
                    load(x, at[0] + s),
                    load(x, at[1] + s),
                    load(x, at[2] + s),
                    load(x, at[3] + s),
                    load(x, at[4] + s),
                    load(x, at[5] + s),
                    load(x, at[6] + s),
                    load(x, at[7] + s),
                )
                for i in range(LANES):
                    store(work, (s + i) * LANES, columns[i] * item(window, s + i))
            fft(work, twiddles)
            out = spectra[tile, channel]
            for k in range(n // 2 + 1):
                low = load_complex(work, item(places, k))
                high = conj(load_complex(work, item(places, (n - k) & (n - 1))))
                even, odd = low + high, times_i(high - low) * item(twiddles, k)
                store(out, k * BIN, even + odd)
                store(out, (n - k) * BIN, conj(even - odd))
