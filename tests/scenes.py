"""Simulated talkers and noises in free space, with or without a body, for the shipped model."""

import numpy as np
from scipy import signal

from asdl.features.bodies.measured import Measurements
from asdl.features.geometry import direction, even_directions, wrapped_deg
from asdl.features.mic_array import MicArray
from asdl.pipeline.corpus.coordinates import circle
from asdl.pipeline.simulation.voices import SyntheticVoice

RATE = 16000
RING = circle("4:65mm", 0)


def measured_like(array, directions):
    """As if its impulse responses had been measured, 2 ms away."""
    hz = np.fft.rfftfreq(96, 1 / RATE)
    delay = np.exp(-2j * np.pi * hz * 0.002) * np.interp(hz, [7000, 8000], [1, 0])
    impulses = np.fft.irfft(array.model().responses(directions, hz).T * delay)
    return MicArray.measured(Measurements(np.float32(directions), np.float32(impulses), RATE))


HEAD = MicArray.head()
SPHERE = MicArray.at(direction([45, -45, 135, -135], [35, -35, -35, 35]) * 0.042, body="sphere")
BODIES = {
    "sphere": SPHERE,
    "head": HEAD,
    "ambisonics": MicArray.first_order_ambisonics(),
    "measured": measured_like(SPHERE, even_directions(500)),
}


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


def around(dry, array, azimuth, elevation=0.0):
    """A plane wave, through an array's responses."""
    hz = np.fft.rfftfreq(512, 1 / RATE)
    responses = array.model().responses(direction([azimuth], elevation), hz)[:, :, 0].T
    impulses = np.fft.fftshift(np.fft.irfft(responses), axes=1)
    return signal.fftconvolve(dry[None], impulses, axes=1)[:, 256 : 256 + len(dry)]


def body_scene(turns, array, seconds=4, noise=0.02):
    """From (start, end, azimuth), or (start, end, azimuth, elevation)."""
    audio = noise * np.random.default_rng(9).standard_normal((array.channels, seconds * RATE))
    for seed, (start, end, *angles) in enumerate(turns):
        wet = around(voice(end - start, seed), array, *angles)
        audio[:, int(start * RATE) :][:, : wet.shape[1]] += wet
    return (0.05 * audio).astype(np.float32)


def during(found, start, end):
    return (found.time >= start + 0.1) & (found.time < end - 0.1)


def error_deg(found, azimuth, start=1, end=3):
    return np.abs(wrapped_deg(found.azimuth - azimuth))[during(found, start, end)]
