"""Propose a band where the top of the spectrum holds only sensor noise, and measure its gain."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.engine import Engine
from asdl.features.registry import planes_of
from asdl.features.settings import Settings
from asdl.features.srp import steerable_features, steering_of
from asdl.pipeline.checks.correlations import spectra_at
from asdl.pipeline.io.audio import Audio

_RISES_DB = (3, 15)  # of loud frames over quiet ones: any signal, and a strong one
_LOWEST_HZ = 2000
_WINDOW = 512


@dataclass(frozen=True)
class LabelledAudio:
    """A stretch of a recording, which is read when it is needed."""

    audio: Audio
    start: int
    samples: int
    azimuths_deg: Doubles

    def read(self, start: int, stop: int) -> Floats:
        with self.audio.open() as read:
            return read(self.start + start, self.start + stop)


@dataclass(frozen=True)
class _SrpQuality:
    """How clear and how right SRP-PHAT is in single label frames."""

    peak: float  # the median, as a multiple of chance
    error_deg: float | None  # the median, where labels tell


def _signal_ends_hz(excerpt: LabelledAudio, rate: int) -> list[float]:
    """For each of `_RISES_DB`, the highest frequency at which loud frames rise that much."""
    seconds = pairwise([*range(0, excerpt.samples, rate), excerpt.samples])
    audio = np.concatenate([excerpt.read(*second)[:2].copy() for second in seconds], axis=1)
    starts = np.arange(0, excerpt.samples - _WINDOW + 1, _WINDOW // 2)
    frequencies = np.fft.rfftfreq(_WINDOW, 1 / rate)
    audio -= audio.mean(axis=1, keepdims=True)
    spectra = spectra_at(audio, starts, np.kaiser(_WINDOW + 1, 14)[:-1], len(frequencies))
    power = (np.abs(spectra) ** 2).mean(0).T
    by_loudness = power[:, np.argsort(power.sum(axis=0))]
    fifth = max(1, power.shape[1] // 5)
    loud, quiet = by_loudness[:, -fifth:].mean(axis=1), by_loudness[:, :fifth].mean(axis=1)
    rise = ndimage.median_filter(loud / (quiet + 1e-30), 9)
    ends_hz = []
    for least_db in _RISES_DB:
        with_signal = frequencies[rise > 10 ** (least_db / 10)]
        ends_hz.append(float(with_signal.max()) if len(with_signal) else rate / 2)
    return ends_hz


def _srp_quality(
    excerpts: list[LabelledAudio], settings: Settings, sector_deg: float
) -> _SrpQuality:
    feature = steerable_features(settings.array)[-1]
    planes = planes_of(feature, tuple(range(settings.array.channels)), settings)
    engine, steering = Engine(settings, planes), steering_of(settings, planes, sector_deg)
    peaks, errors = [], []
    for excerpt in excerpts:
        features = engine.compute(
            excerpt.read, excerpt.samples, 0, settings.frames(excerpt.samples)
        )
        by_label_frame = (len(planes), -1, settings.frames_per_label, settings.width)
        features = features.reshape(by_label_frame).mean(axis=2)
        azimuths, heights = steering.peak(steering.power(features))
        loudness = features[0].mean(axis=1)
        peaks += list(heights[loudness >= np.median(loudness)] / steering.chance)
        labels = excerpt.azimuths_deg[: len(azimuths)]
        errors += list(np.abs(geometry.wrapped_deg(azimuths - labels)))
    known = [error for error in errors if not np.isnan(error)]
    return _SrpQuality(float(np.median(peaks)), float(np.median(known)) if known else None)


def propose_band(
    excerpts: list[LabelledAudio], settings: Settings, sector_deg: float
) -> dict[str, object] | None:
    settings = settings.widened_for(np.linspace(-sector_deg / 2, sector_deg / 2, 361))
    rate, (low_hz, top_hz) = settings.transform.sample_rate, settings.transform.band_hz
    usable = [excerpt for excerpt in excerpts if excerpt.samples >= 5 * _WINDOW]
    if not usable:
        return None
    ends_hz = np.max([_signal_ends_hz(excerpt, rate) for excerpt in usable], axis=0)
    ends_hz = np.maximum(500 * np.round(ends_hz / 500), low_hz + _LOWEST_HZ)
    if ends_hz[0] >= 0.75 * top_hz:
        return None
    tried = {
        end_hz: _srp_quality(usable, settings.with_band((low_hz, end_hz)), sector_deg)
        for end_hz in {top_hz, *np.minimum(ends_hz, top_hz).tolist()}
    }
    best_hz = max(tried, key=lambda end_hz: tried[end_hz].peak)
    if best_hz == top_hz:
        return None
    before, after = tried[top_hz], tried[best_hz]
    text = (
        f"Above {best_hz:.0f} Hz there is little but sensor noise. With "
        f"`band: [{low_hz:.0f}, {best_hz:.0f}]` in the manifest, the peak of SRP-PHAT stands "
        f"{after.peak / before.peak:.1f} times as far above chance"
    )
    if before.error_deg is not None:
        text += (
            f", and a frame's median error goes from {before.error_deg:.1f}° to "
            f"{after.error_deg:.1f}°"
        )
    return {
        "band": [low_hz, best_hz],
        "peak": (before.peak, after.peak),
        "error_deg": (before.error_deg, after.error_deg),
        "text": f"{text}.",
    }
