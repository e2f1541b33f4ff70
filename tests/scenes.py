"""Simulated talkers and noises in free space, for the shipped model."""

import numpy as np
from scipy import signal

from asdl.features.geometry import direction, wrapped_deg
from asdl.pipeline.corpus.coordinates import circle
from asdl.pipeline.simulation.voices import SyntheticVoice

RATE = 16000
RING = circle("4:65mm", 0)


def voice(seconds, seed=0, rate=RATE):
    rng = np.random.default_rng(seed)
    phrase = SyntheticVoice(110 + 35 * (seed % 4)).phrase(seconds, 16000, rng)
    return signal.resample_poly(phrase / phrase.std(), rate, 16000)


def heard(dry, mics, azimuth, distance=2.0, elevation=0.0, rate=RATE):
    paths = np.linalg.norm(distance * direction(azimuth, elevation) - mics, axis=1)
    cycles = np.outer((paths - distance) / 343, np.fft.rfftfreq(len(dry), 1 / rate))
    return np.fft.irfft(np.fft.rfft(dry) * np.exp(-2j * np.pi * cycles), len(dry))


def scene(turns, mics=RING, seconds=4, rate=RATE, **place):
    """From (start, end, azimuth), over faint noise."""
    audio = 0.02 * np.random.default_rng(9).standard_normal((len(mics), int(seconds * rate)))
    for seed, (start, end, azimuth) in enumerate(turns):
        wet = heard(voice(end - start, seed, rate), mics, azimuth, rate=rate, **place)
        audio[:, int(start * rate) :][:, : wet.shape[1]] += wet
    return (0.05 * audio).astype(np.float32)


def during(found, start, end):
    return (found.time >= start + 0.1) & (found.time < end - 0.1)


def error_deg(found, azimuth, start=1, end=3):
    return np.abs(wrapped_deg(found.azimuth - azimuth))[during(found, start, end)]
