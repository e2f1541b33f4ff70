"""Ambisonic intensity vectors: mel bank · Re(conj(W) D) / (|W|² + the dipoles' mean power).

The channels are W, Y, Z and X. A plane lists W, then its own dipole D, then the other two.
"""

from collections.abc import Sequence

from asdl.features import mel
from asdl.features.arrays import Floats, Ints
from asdl.features.errors import AsdlError
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.maths import POWER_FLOOR, power
from asdl.features.kernels.simd import BIN, LANES, aligned_zeros, conj, load_complex, real, store
from asdl.features.kernels.tiles import mel_bands, write_tile
from asdl.features.planes import OUT, Fill, Plane, Subset, mic_table
from asdl.features.sets.logmel import logmel
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra

XYZ = (3, 1, 2)  # the channel of each axis
OF_PLANE_WAVE = 0.75  # the length of its vector, in each bin


def component(dipole: int) -> Plane:
    return Plane("intensity", (0, dipole, *sorted(set(XYZ) - {dipole})))


def foa_iv(subset: Subset) -> list[Plane]:
    return [*logmel(subset), *map(component, sorted(XYZ))]


def require_ambisonics(settings: Settings, name: str) -> None:
    if not settings.array.ambisonic:
        raise AsdlError(f"{name} needs ambisonics: `array: {{format: foa}}`. Use mic-gcc instead.")


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    mics = mic_table(planes)
    bank = mel.banded(settings.transform.sample_rate, settings.transform.n_fft, settings.width)
    scratch = (
        aligned_zeros(settings.transform.n_fft // 2 + 1, LANES),
        aligned_zeros(settings.width, LANES),
    )
    return lambda spectra, out: _intensity(spectra, mics, *bank, *scratch, out)


@kernel(f"{SPECTRA}, i8[:, ::1], i8[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], {OUT}")
def _intensity(
    spectra: Spectra,
    mics: Ints,
    edges: Ints,
    slopes: Floats,
    ratios: Floats,
    values: Floats,
    out: Floats,
) -> None:
    for tile in range(len(spectra)):
        for p in range(len(mics)):
            omni, own = spectra[tile, mics[p, 0]], spectra[tile, mics[p, 1]]
            second, third = spectra[tile, mics[p, 2]], spectra[tile, mics[p, 3]]
            for k in range(len(ratios)):
                w, d = load_complex(omni, k * BIN), load_complex(own, k * BIN)
                rest = power(load_complex(second, k * BIN)) + power(load_complex(third, k * BIN))
                energy = power(w) + (power(d) + rest) * (1 / 3) + POWER_FLOOR
                store(ratios, k * LANES, real(conj(w) * d) / energy)
            mel_bands(ratios, edges, slopes, values)
            write_tile(values, out[p], tile)
