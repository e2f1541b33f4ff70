"""Long signals that are the same whichever stretch of them is asked for, and in whatever order.

Each is a chain of segments at fixed places, and a segment depends on its number alone.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from asdl.features.arrays import Doubles, Floats, Phasors
from asdl.features.stft import Read


def seed_key(*names: object) -> int:
    """A seed for NumPy that any change to the names changes."""
    return int.from_bytes(hashlib.sha256(":".join(map(str, names)).encode()).digest())


def fft_size(sample_rate: int) -> int:
    """One to two seconds."""
    return 1 << sample_rate.bit_length()


class Chain:
    """Segments (channel, `size`), each of which fades into the next at constant power."""

    def __init__(self, segment: Callable[[int], Floats], size: int, fade: int = 0) -> None:
        self._segment, self._size, self._fade = segment, size, fade
        self._rise = np.sin(np.pi / 2 * (np.arange(fade) + 0.5) / max(fade, 1)).astype(np.float32)
        self._kept: dict[int, Floats] = {}

    def read(self, start: int, stop: int) -> Floats:
        """Samples start:stop, as (channels, samples)."""
        hop = self._size - self._fade
        numbers = range(start // hop, (stop - 1 + self._fade) // hop + 1)
        self._kept = {n: self._kept[n] if n in self._kept else self._faded(n) for n in numbers}
        out = np.empty((len(self._kept[numbers[0]]), stop - start), np.float32)
        filled = start
        for number, segment in self._kept.items():
            origin = number * hop - self._fade
            low, high = max(start, origin), min(stop, origin + self._size)
            out[:, low - start : filled - start] += segment[:, low - origin : filled - origin]
            out[:, filled - start : high - start] = segment[:, filled - origin : high - origin]
            filled = high
        return out

    def _faded(self, number: int) -> Floats:
        segment = self._segment(number)
        segment[:, : self._fade] *= self._rise
        segment[:, self._size - self._fade :] *= self._rise[::-1]
        return segment


def spectrum_of(signals: Floats, size: int) -> Phasors:
    """The real FFT of each row, with zeros after it up to that size.

    NumPy is several times slower if it does the padding, or has no scale to apply.
    """
    padded = np.zeros((len(signals), size), np.float32)
    np.multiply(signals, size, out=padded[:, : signals.shape[1]])
    return np.asarray(np.fft.rfft(padded, norm="forward"), np.complex64)


def filtered(
    read: Read, samples: int, size: int, response: Callable[[int], Phasors], fade: int = 0
) -> Read:
    """A signal through filters, by overlap-save with an FFT of that size.

    `response` gives a segment's frequency responses, (channel, bin). They may reach an eighth of
    the size either way in time.
    """
    margin = size // 8
    kept = size - 2 * margin

    def segment(number: int) -> Floats:
        origin = number * (kept - fade) - fade - margin
        low, high = max(origin, 0), min(origin + size, samples)
        padded = np.pad(read(low, high), ((0, 0), (low - origin, origin + size - high)))
        result = np.fft.irfft(spectrum_of(padded, size) * response(number))
        return np.asarray(result[:, margin:-margin], np.float32)

    return Chain(segment, kept, fade).read


def delay_response(delays_s: Doubles, sample_rate: int) -> Phasors:
    """The frequency response (channel, bin) of some delays, for an FFT of `fft_size`."""
    frequencies_hz = np.fft.rfftfreq(fft_size(sample_rate), 1 / sample_rate)
    return np.asarray(np.exp(-2j * np.pi * delays_s[:, None] * frequencies_hz), np.complex64)
