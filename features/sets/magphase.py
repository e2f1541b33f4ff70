"""Power in dB and phase in radians, on the linear bins."""

from collections.abc import Sequence

from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.maths import angle, decibels, power
from asdl.features.kernels.simd import BIN, LANES, aligned_zeros, item, load_complex, store
from asdl.features.kernels.tiles import prefetch_tile, write_tile
from asdl.features.planes import OUT, Fill, Plane, Subset, mic_table
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra


def magphase(subset: Subset) -> list[Plane]:
    return [Plane(kind, (mic,)) for kind in ("power", "phase") for mic in subset]


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    mics, bins, is_phase = mic_table(planes), settings.linear_bins, planes[0].kind == "phase"
    values = aligned_zeros(settings.width, LANES)
    return lambda spectra, out: _polar(spectra, mics, bins, is_phase, values, out)


@kernel(f"{SPECTRA}, i8[:, ::1], i8[::1], b1, f4[:, ::1], {OUT}")
def _polar(
    spectra: Spectra, mics: Ints, bins: Ints, is_phase: bool, values: Floats, out: Floats
) -> None:
    for tile in range(len(spectra)):
        for p in range(len(mics)):
            prefetch_tile(out[p], tile)
            spectrum = spectra[tile, mics[p, 0]]
            for b in range(len(bins)):
                x = load_complex(spectrum, item(bins, b) * BIN)
                store(values, b * LANES, angle(x) if is_phase else decibels(power(x)))
            write_tile(values, out[p], tile)
