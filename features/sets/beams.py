"""Log-mel spectrograms of super-directive beams: w = A⁻¹d / (dᴴA⁻¹d), output wᴴX.

d is the far-field steering vector, and A the coherence of a diffuse field plus diagonal loading.
Round a body both are in units of `diffuse_gains`, so that a beam is as loud as a microphone.

The output is P - iQ, where P = Σ x Re w and Q = Σ x Im w. Two symmetries each halve that work.
Looks with opposite delays, such as ±θ from a line or a panel, have conjugate weights, so they share
P and Q. And if half a turn about the vertical takes the array into itself, then microphones that
change places have conjugate weights, so P needs only their sum, and Q their difference.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np

from asdl.features import geometry, mel
from asdl.features.array_model import Responses
from asdl.features.arrays import Doubles, Floats, Ints, Phasors
from asdl.features.errors import AsdlError
from asdl.features.kernels.jit import inline, kernel
from asdl.features.kernels.maths import decibels, power
from asdl.features.kernels.simd import (
    BIN,
    LANES,
    Lanes,
    aligned_empty,
    item,
    join,
    load,
    load_complex,
    store,
    times_i,
)
from asdl.features.kernels.tiles import prefetch_tile, write_tile
from asdl.features.planes import OUT, Feature, Fill, Plane, Subset
from asdl.features.settings import Settings
from asdl.features.stft import SPECTRA, Spectra

BF3 = (-20, 0, 20)
BF7 = (-45, -30, -15, 0, 15, 30, 45)
BF15 = (-45, *range(-30, 31, 5), 45)
STEERED = "bf@"
_SILENT = 1e-30  # measured responses end at half their own sample rate
_GROUP = 4  # beams at once, as two of P and Q: eight sums, which AVX2's registers hold


def feature(azimuths_deg: Sequence[float]) -> Feature:
    def planes(subset: Subset) -> list[Plane]:
        return [Plane("beam", subset, float(azimuth)) for azimuth in azimuths_deg]

    return Feature(planes, require=lambda settings, name: settings.array.require_model(name))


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


def weights(
    settings: Settings, subset: Subset, azimuths_deg: Sequence[float], elevation_deg: float = 0.0
) -> Phasors:
    """w, as (azimuth, bin, microphone)."""
    directions = geometry.direction(azimuths_deg, elevation_deg)
    steering = settings.array.model(subset).responses(directions, settings.transform.frequencies_hz)
    return _weights(settings, subset, steering)


def diffuse_gains(settings: Settings, subset: Subset) -> Doubles:
    """(bin, 1, 1): how loud a diffuse field is at its loudest microphone. In a free field, 1."""
    powers = _diffuse(settings, subset).max(axis=(1, 2), keepdims=True)
    return np.asarray(np.sqrt(powers.clip(_SILENT)))


@lru_cache(maxsize=1)
def _diffuse(settings: Settings, subset: Subset) -> Doubles:
    return settings.array.model(subset).diffuse_covariance(settings.transform.frequencies_hz)


def _weights(settings: Settings, subset: Subset, steering: Responses) -> Phasors:
    gains = diffuse_gains(settings, subset)
    steering, loading = steering / gains, settings.diagonal_loading * np.eye(len(subset))
    solved = np.linalg.solve(_diffuse(settings, subset) / gains**2 + loading, steering)
    w = solved / ((steering.conj() * solved).sum(axis=1, keepdims=True) + _SILENT)
    return np.ascontiguousarray(w.transpose(2, 0, 1), np.complex64)


def looks(planes: Sequence[Plane]) -> list[tuple[Subset, tuple[float, ...]]]:
    """Each run of beams among the planes, as its subset and look directions."""
    runs = groupby((plane for plane in planes if plane.kind == "beam"), lambda plane: plane.mics)
    return [(subset, tuple(plane.azimuth_deg or 0.0 for plane in run)) for subset, run in runs]


@lru_cache(maxsize=64)
def _tables(
    settings: Settings, subset: Subset, azimuths_deg: tuple[float, ...]
) -> tuple[Ints, Floats, Ints]:
    """The terms of the sums, their weights, and which beam each look is.

    A term is where a microphone and its partner lie in a tile's spectra; pairs come first. Weights
    are (bin, group, term, P or Q of each of two looks). Each look's depend on no other look.
    """
    model, directions = settings.array.model(subset), geometry.direction(azimuths_deg)
    centred = model.centred()  # which only turns the phase of a beam
    steering, beams = centred.distinct_responses(directions, settings.transform.frequencies_hz)
    mics, partners = np.arange(len(subset)), centred.conjugate_mics()
    firsts = np.concatenate([mics[mics < partners], mics[mics == partners]])
    terms = np.array(subset, np.int64)[np.stack([firsts, partners[firsts]], axis=1)]
    w = _weights(settings, subset, steering)[:, :, firsts]
    w = np.pad(w, ((0, len(w) % 2), (0, 0), (0, 0)))
    packed = np.ascontiguousarray(w.reshape(-1, 2, *w.shape[1:]).transpose(2, 0, 3, 1))
    return terms * len(packed) * BIN, packed.view(np.float32), beams


def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
    bank = mel.banded(settings.transform.sample_rate, settings.transform.n_fft, settings.width)
    runs = [_tables(settings, subset, azimuths_deg) for subset, azimuths_deg in looks(planes)]
    groups = max(packed.shape[1] for _, packed, _ in runs)
    bands = aligned_empty((settings.width + 2) * groups * _GROUP * LANES)
    values = aligned_empty(settings.width, LANES)

    def fill(spectra: Spectra, out: Floats) -> None:
        for terms, packed, beams in runs:
            _beams(spectra, terms, packed, beams, *bank, bands, values, out[: len(beams)])
            out = out[len(beams) :]

    return fill


@inline
def _add_term(
    p: Lanes, q: Lanes, r: Lanes, s: Lanes, to_p: Lanes, to_q: Lanes, packed: Floats, at: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """P and Q of one look, and then of another."""
    p, q = p + to_p * item(packed, at), q + to_q * item(packed, at + 1)
    return p, q, r + to_p * item(packed, at + 2), s + to_q * item(packed, at + 3)


@inline
def _add_to_bands(bands: Floats, at: int, row: int, y: Lanes, rise: float, fall: float) -> None:
    """A bin lies on the falling side of one triangle and the rising side of the next."""
    level = power(y)
    store(bands, at, load(bands, at) + level * fall)
    store(bands, at + row, load(bands, at + row) + level * rise)


@kernel(
    f"{SPECTRA}, i8[:, ::1], f4[:, :, :, ::1], i8[::1], i8[::1], f4[:, ::1], f4[::1], "
    f"f4[:, ::1], {OUT}"
)
def _beams(
    spectra: Spectra,
    terms: Ints,
    packed: Floats,
    beams: Ints,
    edges: Ints,
    slopes: Floats,
    bands: Floats,
    values: Floats,
    out: Floats,
) -> None:
    """A bin at a time, so that all the beams read it from the L1 cache.

    Bands are (band, beam, lane), with a spare band at each end.
    """
    groups, count = packed.shape[1], len(terms)
    row, paired = groups * _GROUP * LANES, 0
    for term in range(count):
        paired += terms[term, 0] != terms[term, 1]
    for tile in range(len(spectra)):
        for at in range(0, len(edges) * row, LANES):
            store(bands, at, 0.0)
        for edge in range(len(edges) - 1):
            if edge < len(beams):
                prefetch_tile(out[edge], tile)
            for k in range(item(edges, edge), item(edges, edge + 1)):
                spectrum = spectra[tile, 0, k]
                rise, fall = item(slopes, 2 * k), item(slopes, 2 * k + 1)
                for group in range(groups):
                    p = q = r = s = join(0.0, 0.0)
                    for term in range(paired):
                        x = load_complex(spectrum, item(terms, 2 * term))
                        y = load_complex(spectrum, item(terms, 2 * term + 1))
                        at = ((k * groups + group) * count + term) * _GROUP
                        p, q, r, s = _add_term(p, q, r, s, x + y, x - y, packed, at)
                    for term in range(paired, count):
                        x = load_complex(spectrum, item(terms, 2 * term))
                        at = ((k * groups + group) * count + term) * _GROUP
                        p, q, r, s = _add_term(p, q, r, s, x, x, packed, at)
                    at = edge * row + group * _GROUP * LANES
                    _add_to_bands(bands, at, row, p - times_i(q), rise, fall)
                    _add_to_bands(bands, at + LANES, row, p + times_i(q), rise, fall)
                    _add_to_bands(bands, at + 2 * LANES, row, r - times_i(s), rise, fall)
                    _add_to_bands(bands, at + 3 * LANES, row, r + times_i(s), rise, fall)
        for look in range(len(beams)):
            first = row + item(beams, look) * LANES
            for band in range(len(values)):
                store(values, band * LANES, decibels(load(bands, first + band * row)))
            write_tile(values, out[look], tile)
