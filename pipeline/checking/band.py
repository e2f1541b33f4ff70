"""Propose a band where the top of the spectrum holds only sensor noise, and measure its gain."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, signal

from asdl.features import compute, geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.registry import planes_of
from asdl.features.settings import Settings
from asdl.features.srp import Steering
from asdl.pipeline.manifest import Views

_RISES_DB = (3, 15)  # of loud frames over quiet ones: any signal, and a strong one
_LOWEST_HZ = 2000


@dataclass(frozen=True)
class Excerpt:
    audio: Floats
    azimuths_deg: Doubles


def _signal_ends_hz(audio: Floats, rate: int) -> list[float]:
    frequencies, _, power = signal.spectrogram(audio[:2], rate, ("kaiser", 14), 512, 256)
    power = power.mean(axis=0)
    by_loudness = power[:, np.argsort(power.sum(axis=0))]
    fifth = max(1, power.shape[1] // 5)
    rise = by_loudness[:, -fifth:].mean(axis=1) / (by_loudness[:, :fifth].mean(axis=1) + 1e-30)
    heard = [ndimage.median_filter(rise, 9) > 10 ** (least / 10) for least in _RISES_DB]
    return [float(frequencies[some].max() if some.any() else rate / 2) for some in heard]


def _located(excerpts: list[Excerpt], settings: Settings) -> tuple[float, float | None]:
    """SRP-PHAT's median peak in single label frames, and its median error where labels tell."""
    steering = Steering(settings, planes_of("gcc-ref", (*range(len(settings.mics)),), settings))
    peaks, errors = [], []
    for excerpt in excerpts:
        x = compute(
            excerpt.audio,
            feature="gcc-ref",
            sample_rate=settings.sample_rate,
            mics=settings.mics,
            fps=settings.fps,
            field_of_view=settings.field_of_view_deg,
            speed_of_sound=settings.speed_of_sound,
            band=settings.band_hz,
        )
        x = x.reshape(len(x), -1, settings.frames_per_label, x.shape[2]).mean(axis=2)
        found, height = steering.peak(steering.power(x))
        loudness = x[0].mean(axis=1)
        peaks += list(height[loudness >= np.median(loudness)] / steering.chance)
        errors += list(np.abs(geometry.wrapped_deg(found - excerpt.azimuths_deg[: len(found)])))
    known = [error for error in errors if not np.isnan(error)]
    return float(np.median(peaks)), float(np.median(known)) if known else None


def _widened(settings: Settings, views: Views) -> Settings:
    """With one field of view that takes in every camera's, and the lags that it needs."""
    farthest_deg = float(np.abs(geometry.wrapped_deg(views.axes_deg)).max())
    return Settings.derive(
        sample_rate=settings.sample_rate,
        mics=settings.mics,
        fps=settings.fps,
        field_of_view=min(settings.field_of_view_deg + 2 * farthest_deg, 360),
        speed_of_sound=settings.speed_of_sound,
        band=settings.band_hz,
    )


def propose_band(
    excerpts: list[Excerpt], settings: Settings, views: Views
) -> dict[str, object] | None:
    settings = _widened(settings, views)
    rate, (low_hz, top_hz) = settings.sample_rate, settings.band_hz
    usable = [excerpt for excerpt in excerpts if excerpt.audio.shape[1] >= 5 * 512]
    ends = np.max([_signal_ends_hz(excerpt.audio, rate) for excerpt in usable] or [[rate]], axis=0)
    ends = np.maximum(500 * np.round(ends / 500), low_hz + _LOWEST_HZ)
    if ends[0] >= 0.75 * top_hz:
        return None
    tried = {
        end: _located(usable, replace(settings, band_hz=(low_hz, end)))
        for end in {top_hz, *np.minimum(ends, top_hz).tolist()}
    }
    end_hz = max(tried, key=lambda end: tried[end][0])
    if end_hz == top_hz:
        return None
    before, after = tried[top_hz], tried[end_hz]
    peaks, errors = (before[0], after[0]), (before[1], after[1])
    text = (
        f"Above {end_hz:.0f} Hz there is little but sensor "
        f"noise. With `band: [{low_hz:.0f}, {end_hz:.0f}]` in the manifest, the peak of SRP-PHAT "
        f"stands {peaks[1] / peaks[0]:.1f} times as far above chance"
    )
    if errors[0] is not None:
        text += f", and a frame's median error goes from {errors[0]:.1f}° to {errors[1]:.1f}°"
    return {"band": [low_hz, end_hz], "peak": peaks, "error_deg": errors, "text": f"{text}."}
