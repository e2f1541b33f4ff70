"""Log-mel spectrograms: dB(mel bank · |X|²)."""

from collections.abc import Sequence

from asdl.features import mel
from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.fft import BIN
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.maths import power
from asdl.features.kernels.simd import LANES, aligned_zeros, load_complex, store
from asdl.features.kernels.tiles import log_mel, write_tile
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
            x = spectra[tile, mics[p, 0]]
            for k in range(len(powers)):
                store(powers, k * LANES, power(load_complex(x, k * BIN)))
            log_mel(powers, edges, slopes, values)
            write_tile(values, out[p], tile)
