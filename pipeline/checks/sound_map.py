"""How loud each label frame is, and which directions its sound comes from."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import scipy.fft

from asdl.features.arrays import Doubles, Floats, Phasors
from asdl.features.stft import Read
from asdl.pipeline.checks.correlations import (
    LOWEST_HZ,
    MicPairs,
    source_grid,
    spectra_at,
    steered_power,
)
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.io.audio import Audio

_WINDOW_S, _HOP_S, _BLOCK_S = 0.02, 0.008, 4
_QUIET_QUANTILE, _OVER_FLOOR = 0.3, 2.0
_STEEP_DISCOUNT = 0.85  # a line of microphones hears no elevation, so a level talker wins ties


@dataclass(frozen=True)
class SoundMap:
    level_db: Doubles  # (frame,)
    # (frame, azimuth of the source grid): SRP-PHAT, in units of its deviation in incoherent noise
    evidence: Floats

    @classmethod
    def measure(cls, audio: Audio, mic_pairs: MicPairs, context: WorkContext) -> Self:
        settings = mic_pairs.settings
        frames = settings.label_frames(audio.samples)
        level_db = np.zeros(frames)
        evidence = np.zeros((frames, len(source_grid(mic_pairs).azimuths_deg)), np.float32)
        blocks = max(1, round(frames / settings.fps / _BLOCK_S))
        with audio.open() as read:
            for first, stop in pairwise(np.linspace(0, frames, blocks + 1).astype(int)):
                context.check()
                spectra, bin_hz = _spectra(read, audio.samples, mic_pairs, first, stop)
                power = (np.abs(spectra) ** 2).mean(axis=(0, 2))[1:, int(LOWEST_HZ / bin_hz) + 1 :]
                level_db[first:stop] = 10 * np.log10(power.sum(axis=1, dtype=float) + 1e-20)
                evidence[first:stop] = _evidence(spectra, bin_hz, mic_pairs)
        return cls(level_db, evidence)


def _spectra(
    read: Read, samples: int, mic_pairs: MicPairs, first: int, stop: int
) -> tuple[Phasors, float]:
    """(channel, label frame, hop, bin), from the frame before `first`; and the bins' spacing."""
    rate, fps = mic_pairs.settings.transform.sample_rate, float(mic_pairs.settings.fps)
    n_fft = scipy.fft.next_fast_len(int(max(_WINDOW_S, 4 * mic_pairs.crossing_s) * rate), True)
    hops = max(1, round(1 / fps / _HOP_S))
    middles = (np.arange(first - 1, stop)[:, None] + (np.arange(hops) + 0.5) / hops) * rate / fps
    starts = np.clip(middles.astype(int) - n_fft // 2, 0, max(0, samples - n_fft))
    audio = read(int(starts.min()), min(samples, int(starts.max()) + n_fft))
    window, bins = np.hanning(n_fft), int(mic_pairs.top_hz * n_fft / rate)
    spectra = spectra_at(audio[list(mic_pairs.channels)], starts - starts.min(), window, bins)
    return mic_pairs.heard(spectra, rate / n_fft), rate / n_fft


def _evidence(spectra: Phasors, bin_hz: float, mic_pairs: MicPairs) -> Floats:
    """Bins count as far as they rise over what came before, and over the steady noise.

    What each bin shows when it is quiet is subtracted, or a fan would pass for a talker.
    """
    magnitude = np.abs(spectra) + 1e-30
    level = magnitude.mean(axis=0).reshape(-1, spectra.shape[-1])
    floor = np.quantile(level, _QUIET_QUANTILE, axis=0).astype(np.float32)
    before = np.maximum(np.roll(level, 2, axis=0), _OVER_FLOOR * floor)
    weight = np.maximum(1 - before / level, 0).reshape(spectra.shape[1:])[1:]
    weight[..., : int(LOWEST_HZ / bin_hz) + 1] = 0
    weight /= np.sqrt((weight**2).sum(axis=(1, 2), keepdims=True) + 1)

    phasors = (spectra / magnitude)[:, 1:]
    is_low = (level <= floor).reshape(spectra.shape[1:])[1:]
    quiet = (is_low / np.maximum(is_low.sum(axis=(0, 1)), 1)).astype(np.float32)
    values = []
    for first, second in mic_pairs.indices:
        products = phasors[first].conj() * phasors[second]
        steady = (products * quiet).sum(axis=(0, 1))
        cross = ((products - steady) * weight).sum(axis=1)
        values.append(mic_pairs.correlations(cross, bin_hz, mic_pairs.source_lag))
    power = steered_power(mic_pairs, values, tuple(range(len(mic_pairs.channels))))
    power[:, ~source_grid(mic_pairs).is_level] *= _STEEP_DISCOUNT
    return np.asarray(power.max(axis=1).T * np.sqrt(2 * len(values)), np.float32)
