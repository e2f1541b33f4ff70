"""Pink noise that is the same whichever stretch of it is asked for, and in whatever order.

It is a chain of segments. Each is drawn in the frequency domain from a seed of its own, and fades
into the next at constant power.
"""

import hashlib
from functools import lru_cache

import numpy as np
import scipy.fft

from asdl.features import geometry
from asdl.features.arrays import Floats
from asdl.features.settings import Settings

LOWEST_HZ = 20.0
_BINS_PER_MIX = 16  # neighbouring bins, under 16 Hz in all, that share one mixing matrix


class PinkNoise:
    """Power ∝ 1/f from 20 Hz up, with an expected mean of 1 on each microphone."""

    def __init__(self, settings: Settings, seed: int, name: str, *, diffuse: bool) -> None:
        self._settings, self._diffuse = settings, diffuse
        self._key = int.from_bytes(hashlib.sha256(f"{seed}:{name}".encode()).digest())
        self._size = 1 << settings.transform.sample_rate.bit_length()  # one to two seconds
        self._fade = self._size // 8
        self._kept: dict[int, Floats] = {}

    def read(self, start: int, stop: int) -> Floats:
        """Samples start:stop, as (channels, samples)."""
        hop = self._size - self._fade
        numbers = range(start // hop, (stop - 1 + self._fade) // hop + 1)
        self._kept = {n: self._kept[n] if n in self._kept else self._segment(n) for n in numbers}
        out = np.zeros((self._settings.array.channels, stop - start), np.float32)
        for number, segment in self._kept.items():
            origin = number * hop - self._fade
            low, high = max(start, origin), min(stop, origin + self._size)
            out[:, low - start : high - start] += segment[:, low - origin : high - origin]
        return out

    def _segment(self, number: int) -> Floats:
        rng = np.random.default_rng([self._key, number])
        shape = (self._settings.array.channels, self._size // 2)
        phases = rng.random(shape, np.float32) * np.float32(2 * np.pi)
        spectrum = np.zeros((shape[0], shape[1] + 1), np.complex64)
        amplitudes = _amplitudes(self._settings.transform.sample_rate, self._size)
        for part, wave in ((spectrum.real, np.cos(phases)), (spectrum.imag, np.sin(phases))):
            if self._diffuse:
                bands = wave.reshape(shape[0], -1, _BINS_PER_MIX).transpose(1, 0, 2)
                mixed = _mixing(self._settings, self._size) @ bands
                wave = mixed.transpose(1, 0, 2).reshape(shape)
            np.multiply(wave, amplitudes, out=part[:, :-1])
        segment: Floats = scipy.fft.irfft(spectrum)
        rise = np.sin(np.pi / 2 * (np.arange(self._fade) + 0.5) / self._fade).astype(np.float32)
        segment[:, : self._fade] *= rise
        segment[:, -self._fade :] *= rise[::-1]
        return segment


@lru_cache(maxsize=4)
def _amplitudes(sample_rate: int, size: int) -> Floats:
    frequencies = np.arange(size // 2) * sample_rate / size
    power = (frequencies >= LOWEST_HZ) / np.maximum(frequencies, LOWEST_HZ)
    return np.asarray(size * np.sqrt(power / (2 * power.sum())), np.float32)


@lru_cache(maxsize=1)
def _mixing(settings: Settings, size: int) -> Floats:
    """Square roots of a diffuse field's coherence: (band, mic, mic)."""
    centre_bins = np.arange(_BINS_PER_MIX / 2, size // 2, _BINS_PER_MIX)
    centres = centre_bins * settings.transform.sample_rate / size
    positions, speed = settings.array.positions, settings.array.speed_of_sound
    roots = np.empty((len(centres), len(positions), len(positions)), np.float32)
    for first in range(0, len(centres), 64):
        some = slice(first, first + 64)
        values, axes = np.linalg.eigh(geometry.diffuse_coherence(positions, centres[some], speed))
        roots[some] = axes * np.sqrt(np.maximum(values, 0))[:, None] @ axes.transpose(0, 2, 1)
    return roots
