"""Log-mel spectrograms of super-directive beams: w = A⁻¹d / (dᴴA⁻¹d), output wᴴX.

d is the far-field steering vector, and A the coherence of a diffuse field plus diagonal loading.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np

from asdl.features import geometry, mel
from asdl.features.arrays import Floats, Ints, Phasors
from asdl.features.errors import AsdlError
from asdl.features.kernels.fft import BIN
from asdl.features.kernels.jit import kernel
from asdl.features.kernels.maths import add_product, power
from asdl.features.kernels.simd import LANES, aligned_zeros, item, join, load_complex, store
from asdl.features.kernels.tiles import log_mel, write_tile
from asdl.features.planes import OUT, Feature, Fill, Plane, Subset
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra

BF3 = (-20, 0, 20)
BF7 = (-45, -30, -15, 0, 15, 30, 45)
BF15 = (-45, *range(-30, 31, 5), 45)
STEERED = "bf@"
_GROUP = 5  # beams summed at once: ten accumulators fill AVX2's registers without spilling


def feature(azimuths_deg: Sequence[float]) -> Feature:
    def planes(subset: Subset) -> list[Plane]:
        return [Plane("beam", subset, float(azimuth)) for azimuth in azimuths_deg]

    return Feature(planes, require=lambda settings, name: settings.array.require_positions(name))


def parse_looks(name: str) -> list[float]:
    """Rising azimuths from a name such as `bf@0:90:180:270`."""
    words = name.removeprefix(STEERED).split(":")
    valid = all(
        re.fullmatch(r"[-+]?\d{1,3}(\.\d{1,2})?", w) and abs(float(w)) <= 360 for w in words
    )
    if not valid or len(words) > 360:
        raise AsdlError(f"{name!r:.80} is not a set of beams. Give degrees, as in bf@-90:0:90:180.")
    return sorted({round(180 - (180 - float(word)) % 360, 2) + 0.0 for word in words})


def steered_name(azimuths_deg: Sequence[float]) -> str:
    return STEERED + ":".join(f"{azimuth:g}" for azimuth in azimuths_deg)


def weights(settings: Settings, subset: Subset, azimuths_deg: Sequence[float]) -> Phasors:
    """w, as (azimuth, bin, microphone)."""
    positions, frequencies = (
        settings.array.positions[list(subset)],
        settings.transform.frequencies_hz,
    )
    lead_s = positions @ geometry.direction(azimuths_deg).T / settings.array.speed_of_sound
    steering = np.exp(2j * np.pi * frequencies[:, None, None] * lead_s)
    coherence = geometry.diffuse_coherence(positions, frequencies, settings.array.speed_of_sound)
    solved = np.linalg.solve(coherence + settings.diagonal_loading * np.eye(len(subset)), steering)
    w = solved / (steering.conj() * solved).sum(axis=1, keepdims=True)
    return np.ascontiguousarray(w.transpose(2, 0, 1), np.complex64)


def looks(planes: Sequence[Plane]) -> list[tuple[Subset, tuple[float, ...]]]:
    """Each run of beams among the planes, as its subset and look directions."""
    runs = groupby((plane for plane in planes if plane.kind == "beam"), lambda plane: plane.mics)
    return [(subset, tuple(plane.azimuth_deg or 0.0 for plane in run)) for subset, run in runs]


@lru_cache(maxsize=64)
def _packed(settings: Settings, subset: Subset, azimuths_deg: tuple[float, ...]) -> Phasors:
    """conj(w) in the order in which the kernel reads it: (group, bin, microphone, beam)."""
    w = weights(settings, subset, azimuths_deg).conj()
    w = np.pad(w, ((0, -len(w) % _GROUP), (0, 0), (0, 0)))
    return np.ascontiguousarray(w.reshape(-1, _GROUP, *w.shape[1:]).transpose(0, 2, 3, 1))


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    bins = settings.transform.n_fft // 2 + 1
    bank = mel.banded(settings.transform.sample_rate, settings.transform.n_fft, settings.width)
    scratch = aligned_zeros(_GROUP, bins, LANES), aligned_zeros(settings.width, LANES)
    runs = [
        (np.array(subset, np.int64) * bins * BIN, _packed(settings, subset, look), len(look))
        for subset, look in looks(planes)
    ]

    def fill(spectra: Spectra, out: Floats) -> None:
        for offsets, packed, count in runs:
            _beams(spectra, offsets, packed, *bank, *scratch, out[:count])
            out = out[count:]

    return fill


@kernel(
    f"{SPECTRA}, i8[::1], c8[:, :, :, ::1], i8[::1], f4[:, ::1], f4[:, :, ::1], f4[:, ::1], {OUT}"
)
def _beams(
    spectra: Spectra,
    offsets: Ints,
    packed: Phasors,
    edges: Ints,
    slopes: Floats,
    powers: Floats,
    values: Floats,
    out: Floats,
) -> None:
    groups, bins, mics, _ = packed.shape
    for tile in range(len(spectra)):
        for group in range(groups):
            spectrum, w = spectra[tile], packed[group]
            for k in range(bins):
                a = b = c = d = e = join(0.0, 0.0)
                for m in range(mics):
                    x = load_complex(spectrum, item(offsets, m) + k * BIN)
                    at = (k * mics + m) * _GROUP
                    a = add_product(a, x, item(w, at))
                    b = add_product(b, x, item(w, at + 1))
                    c = add_product(c, x, item(w, at + 2))
                    d = add_product(d, x, item(w, at + 3))
                    e = add_product(e, x, item(w, at + 4))
                store(powers, k * LANES, power(a))
                store(powers, (bins + k) * LANES, power(b))
                store(powers, (2 * bins + k) * LANES, power(c))
                store(powers, (3 * bins + k) * LANES, power(d))
                store(powers, (4 * bins + k) * LANES, power(e))
            for beam in range(min(_GROUP, len(out) - group * _GROUP)):
                log_mel(powers[beam], edges, slopes, values)
                write_tile(values, out[group * _GROUP + beam], tile)
