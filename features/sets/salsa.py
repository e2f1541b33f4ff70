"""SALSA-IPD and SALSA-Lite, on the linear bins.

IPD is arg(conj(X_ref) X_m) / (-2π), in cycles. NIPD divides that by f / c, which makes it a path
difference in metres. Both are positive when m hears the source later, and 0 in bin 0.
"""

from collections.abc import Sequence

import numpy as np

from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.maths import angle
from asdl.features.kernels.simd import BIN, LANES, aligned_zeros, conj, item, load_complex, store
from asdl.features.kernels.tiles import prefetch_tile, write_tile
from asdl.features.planes import OUT, Fill, Plane, Subset, mic_table
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra


def salsa(kind: str, subset: Subset) -> list[Plane]:
    reference, *others = subset
    return [Plane("power", (reference,)), *(Plane(kind, (reference, mic)) for mic in others)]


def phase_scales(settings: Settings, *, in_metres: bool) -> Floats:
    """For each linear bin, from a phase difference in radians to cycles or to metres."""
    frequencies_hz = settings.transform.frequencies_hz[settings.linear_bins[1:]]
    scales = np.zeros(settings.width, np.float32)
    scales[1:] = (settings.array.speed_of_sound / frequencies_hz if in_metres else 1) / (-2 * np.pi)
    return scales


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    pairs, bins = mic_table(planes), settings.linear_bins
    scales = phase_scales(settings, in_metres=planes[0].kind == "nipd")
    values = aligned_zeros(settings.width, LANES)
    return lambda spectra, out: _phase_differences(spectra, pairs, bins, scales, values, out)


@kernel(f"{SPECTRA}, i8[:, ::1], i8[::1], f4[::1], f4[:, ::1], {OUT}")
def _phase_differences(
    spectra: Spectra, pairs: Ints, bins: Ints, scales: Floats, values: Floats, out: Floats
) -> None:
    for tile in range(len(spectra)):
        for p in range(len(pairs)):
            prefetch_tile(out[p], tile)
            reference, other = spectra[tile, pairs[p, 0]], spectra[tile, pairs[p, 1]]
            for b in range(1, len(bins)):
                at = item(bins, b) * BIN
                cross = conj(load_complex(reference, at)) * load_complex(other, at)
                store(values, b * LANES, angle(cross) * item(scales, b))
            write_tile(values, out[p], tile)
