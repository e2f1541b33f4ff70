"""Noise as an array hears it: independent at each microphone, diffuse, or from one direction."""

from functools import lru_cache

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Floats, Phasors
from asdl.features.kernels.phasors import PHASES_PER_STEP, random_phasors
from asdl.features.segments import Chain, delay_response, fft_size, filtered, spectrum_of
from asdl.features.settings import Settings
from asdl.features.stft import Read

INDEPENDENT, DIFFUSE = "independent", "diffuse"
SOUND_FIELDS = (INDEPENDENT, DIFFUSE)
SoundField = str | float  # one of those, or the azimuth in degrees of a plane wave
LOWEST_HZ = 20.0
_BINS_PER_MIX = 16  # neighbouring bins, under 16 Hz in all, that share one mixing matrix


def pink_noise(settings: Settings, key: int, field: SoundField, decimation: int = 1) -> Read:
    """Power ∝ 1/f from 20 Hz up, with an expected mean of 1 before any body shapes it.

    Each segment is drawn in the frequency domain, from a seed of its own. With `decimation`, a
    power of 2, it is the low end of the same draw, at a sample rate that many times lower.
    """
    rate = settings.transform.sample_rate
    size = fft_size(rate) // decimation
    sources, bins = settings.array.channels if isinstance(field, str) else 1, size // 2
    amplitudes = _amplitudes(rate)[:bins] / np.float32(decimation)
    drawn = np.zeros((sources, bins + 1), np.complex64)

    def segment(number: int) -> Floats:
        bits, spectrum = np.random.PCG64([key, number]), drawn
        for row in spectrum:
            random_phasors(amplitudes, bits, row)
            bits.advance(fft_size(rate) // 2 // PHASES_PER_STEP)
        if field == DIFFUSE:
            spectrum = _mixed(spectrum, settings)
        if not isinstance(field, str):
            spectrum = spectrum * _arrival(settings, field)[:, : bins + 1]
        return np.asarray(np.fft.irfft(spectrum), np.float32)

    return Chain(segment, size, fade=size // 8).read


def pink_power_above(sample_rate: int, decimation: int) -> float:
    """The expected power of what `pink_noise` leaves out at that decimation."""
    powers = np.square(_amplitudes(sample_rate), dtype=np.float64)
    return float(powers[len(powers) // decimation :].sum() / powers.sum())


def spatialised(mono: Read, samples: int, settings: Settings, key: int, field: SoundField) -> Read:
    """One channel as a plane wave, or else as a diffuse field.

    For the latter it passes through a burst of decaying noise for each microphone, as through a
    room's late echoes, and the results are mixed to the right coherence. Each segment has new
    bursts, so that their chance colours and correlations average out.
    """
    size = fft_size(settings.transform.sample_rate)
    if not isinstance(field, str):
        return filtered(mono, samples, size, lambda number: _arrival(settings, field))
    decay = np.exp(-np.linspace(0, 3, size // 8, dtype=np.float32))
    decay /= np.linalg.norm(decay)

    def echoes(number: int) -> Phasors:
        rng = np.random.default_rng([key, number])
        bursts = rng.standard_normal((settings.array.channels, len(decay)), np.float32) * decay
        return _mixed(spectrum_of(bursts, size), settings)

    return filtered(mono, samples, size, echoes, fade=size // 16)


@lru_cache(maxsize=4)
def _amplitudes(sample_rate: int) -> Floats:
    size = fft_size(sample_rate)
    frequencies = np.arange(size // 2) * sample_rate / size
    power = (frequencies >= LOWEST_HZ) / np.maximum(frequencies, LOWEST_HZ)
    return np.asarray(size * np.sqrt(power / (2 * power.sum())), np.float32)


@lru_cache(maxsize=4)
def _arrival(settings: Settings, azimuth_deg: float) -> Phasors:
    model, rate = settings.array.model().centred(), settings.transform.sample_rate
    if model.is_free_field:  # the same responses, rounded as stores have them
        return delay_response(model.arrivals_s(geometry.direction(azimuth_deg)), rate)
    frequencies_hz = np.asarray(np.fft.rfftfreq(fft_size(rate), 1 / rate), float)
    responses = model.responses(geometry.direction([azimuth_deg]), frequencies_hz)
    return responses[:, :, 0].T.astype(np.complex64, "C")


def _mixed(independent: Phasors, settings: Settings) -> Phasors:
    """Spectra (mic, bin) that now have a diffuse field's coherence, in all but the last bin."""

    def bands(spectra: Phasors) -> Floats:
        """A view as (band, mic, the real and imaginary parts of its bins)."""
        parts = spectra.view(np.float32)[:, :-2]
        return parts.reshape(len(spectra), -1, 2 * _BINS_PER_MIX).transpose(1, 0, 2)

    mixed = np.empty_like(independent)
    mixed[:, -1] = independent[:, -1]
    count = independent.shape[1] // _BINS_PER_MIX
    np.matmul(_mixing(settings)[:count], bands(independent), out=bands(mixed))
    return mixed


@lru_cache(maxsize=1)
def _mixing(settings: Settings) -> Floats:
    rate = settings.transform.sample_rate
    size = fft_size(rate)
    centres_hz = np.arange(_BINS_PER_MIX / 2, size // 2, _BINS_PER_MIX) * rate / size
    return settings.array.model().diffuse_mixing(centres_hz)
