"""Find where the spectrum of upsampled audio ends.

Above that point there is only window leakage and the resampler's images. PHAT would give them as
much weight as the signal, and pull the peak to lag 0. A real noise floor does no such harm.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asdl.features.arrays import Doubles
from asdl.features.stft import Read

_FRAMES, _SIZE = 64, 512
_WINDOW = np.kaiser(_SIZE, 14)  # leaks far less than the STFT's Hann window
_TOP = slice(-20, None)
# Levels in dB against the mean over all bins. Floors of real recordings lay between -45 and -58.
_LOWEST_ORDINARY_FLOOR = -62
_BELOW_ANY_FLOOR = -100
_LOWEST_EDGE_HZ = 3000  # below telephone bandwidth it is a tone or a hum, not a sample rate


def spectrum_end_hz(read: Read, samples: int, sample_rate: int) -> float:
    """The frequency above which the audio is empty; Nyquist if there is none."""
    nyquist = sample_rate / 2
    if samples < _SIZE:
        return nyquist
    starts = np.linspace(0, samples - _SIZE, _FRAMES).astype(int).tolist()
    if samples <= _FRAMES * _SIZE:  # the frames overlap
        ends = read(0, samples)[[0, -1]]
        frames = sliding_window_view(ends, _SIZE, axis=1)[:, starts].swapaxes(0, 1)
    else:
        frames = np.stack([read(start, start + _SIZE).take([0, -1], axis=0) for start in starts])
    spectra = np.fft.rfft(frames * _WINDOW)
    powers = (spectra.real**2 + spectra.imag**2).sum(axis=1)
    powers = powers[powers.sum(axis=1) > 0]
    if not len(powers):
        return nyquist
    level = _decibels(powers.mean(axis=0) / powers.mean())
    top = float(np.median(level[_TOP]))
    if top > _LOWEST_ORDINARY_FLOOR:
        return nyquist
    smooth = np.median(sliding_window_view(np.pad(level, 8, "edge"), 17), axis=1)
    cliff = int(np.flatnonzero(smooth > max(top + 30, -80)).max(initial=0))
    below = slice(cliff * 7 // 10, cliff * 9 // 10 + 1)
    shoulder = np.median(level[below])
    if top > _BELOW_ANY_FLOOR and (shoulder < top + 36 or _is_noise_floor(powers, below)):
        return nyquist
    edge_hz = np.flatnonzero(level[: cliff + 1] >= shoulder - 10).max() * sample_rate / _SIZE
    return float(edge_hz) if edge_hz >= _LOWEST_EDGE_HZ else nyquist


def _is_noise_floor(powers: Doubles, below: slice) -> bool:
    """A floor is steady, and in the quietest frames it carries on below the cliff."""
    above = _decibels(powers[:, _TOP].mean(axis=1))
    beneath = _decibels(np.median(powers[:, below], axis=1))
    return bool(above.max() - above.min() < 10 and beneath.min() - above.min() < 15)


def _decibels(power: Doubles) -> Doubles:
    return 10 * np.log10(np.maximum(power, 1e-30))
