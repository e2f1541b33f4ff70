"""Log-mel spectrograms: dB(mel bank · |X|²)."""

from collections.abc import Sequence

from asdl.features import mel
from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.maths import decibels, power
from asdl.features.kernels.simd import BIN, LANES, aligned_zeros, load, load_complex, store
from asdl.features.kernels.tiles import mel_bands, prefetch_tile, write_tile
from asdl.features.planes import OUT, Fill, Plane, Subset, mic_table
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra


def logmel(subset: Subset) -> list[Plane]:
    return [Plane("logmel", (mic,)) for mic in subset]


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    mics = mic_table(planes)
    bank = mel.banded(settings.transform.sample_rate, settings.transform.n_fft, settings.width)
    scratch = (
        aligned_zeros(settings.transform.n_fft // 2 + 1, LANES),
        aligned_zeros(settings.width, LANES),
    )
    return lambda spectra, out: _logmel(spectra, mics, *bank, *scratch, out)


@kernel(f"{SPECTRA}, i8[:, ::1], i8[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], {OUT}")
def _logmel(
    spectra: Spectra,
    mics: Ints,
    edges: Ints,
    slopes: Floats,
    powers: Floats,
    values: Floats,
    out: Floats,
) -> None:
    for tile in range(len(spectra)):
        for p in range(len(mics)):
            prefetch_tile(out[p], tile)
            x = spectra[tile, mics[p, 0]]
            for k in range(len(powers)):
                store(powers, k * LANES, power(load_complex(x, k * BIN)))
            mel_bands(powers, edges, slopes, values)
            for at in range(0, values.size, LANES):
                store(values, at, decibels(load(values, at)))
            write_tile(values, out[p], tile)
