"""Slaney's mel scale, with triangles of unit area from 40 Hz to Nyquist."""

from functools import cache

import numpy as np

from asdl.features.arrays import Doubles, Floats, Ints

LOWEST_HZ = 40.0
_HZ_PER_MEL = 200 / 3  # linear below the knee
_KNEE_HZ = 1000.0
_LOG_STEP = np.log(6.4) / 27  # logarithmic above it


def _corners_hz(sample_rate: int, bands: int) -> Doubles:
    knee = _KNEE_HZ / _HZ_PER_MEL
    top = knee + np.log(sample_rate / 2 / _KNEE_HZ) / _LOG_STEP
    mels = np.linspace(LOWEST_HZ / _HZ_PER_MEL, top, bands + 2)
    return np.where(mels < knee, mels * _HZ_PER_MEL, _KNEE_HZ * np.exp((mels - knee) * _LOG_STEP))


def centres_hz(sample_rate: int, bands: int) -> Doubles:
    return _corners_hz(sample_rate, bands)[1:-1]


def has_empty_band(sample_rate: int, n_fft: int, bands: int) -> bool:
    corners = _corners_hz(sample_rate, bands) * n_fft / sample_rate
    return bool((np.floor(corners[:-2]) + 1 >= corners[2:]).any())


@cache
def banded(sample_rate: int, n_fft: int, bands: int) -> tuple[Ints, Floats]:
    """The first bin past each corner, and each bin's weights in the (rising, falling) triangle."""
    corners = _corners_hz(sample_rate, bands)
    frequencies = np.fft.rfftfreq(n_fft, 1 / sample_rate)
    edges = np.searchsorted(frequencies, corners).astype(np.int64)
    heights = np.pad(2 / (corners[2:] - corners[:-2]), 1)
    slopes = np.zeros((len(frequencies), 2), np.float32)
    for n in range(bands + 1):
        bins = slice(edges[n], edges[n + 1])
        risen = (frequencies[bins] - corners[n]) / (corners[n + 1] - corners[n])
        slopes[bins] = np.stack([risen * heights[n + 1], (1 - risen) * heights[n]], axis=1)
    return edges, slopes
