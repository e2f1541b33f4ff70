"""SRP-PHAT on the GCC planes, smoothed over time.

The direction is the textbook one, over the frequencies that hold signal. So it follows a fan as
readily as a talker; only the confidence tells the two apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from asdl.features import geometry, mel
from asdl.features.arrays import Doubles, Floats
from asdl.features.band import spectrum_end_hz
from asdl.features.mic_array import MicArray
from asdl.features.planes import Plane
from asdl.features.registry import planes_of
from asdl.features.settings import Settings
from asdl.features.srp import OF_PAIRS, steerable_features, steering_of
from asdl.models.locating.estimator import Estimator, Frames
from asdl.models.locating.faults import Source
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound, Sound

_CLIP_S = 2
# Chosen on the validation recordings of a simulated studio, and on steady sounds of ESC-10.
_DIRECTION_S, _ACTIVITY_S = 0.15, 0.04  # deviations of the Gaussian windows
_LOUDNESS_POWER = 0.5
# A frame is active if its peak is this share of the highest nearby, and well above chance,
_CONTEXT_S, _SHARE_OF_BEST, _ABOVE_CHANCE = 1.0, 0.3, 1.5
# and if some part of its spectrum is a little above the steady sound, and far above it nearby.
_ABOVE_FLOOR_DB, _PEAK_ABOVE_FLOOR_DB, _PEAK_WITHIN_S = 3.0, 8.0, 0.5
_FLOOR_QUANTILE = 0.15
_SPECTRUM_PARTS = 6
# A band's weight goes from the least to 1 as loud frames rise this far above quiet ones in it.
_RISE_DB, _LEAST_WEIGHT = (1.0, 3.0), 0.01


class Scanner:
    def __init__(self, settings: Settings, planes: Sequence[Plane], sector_deg: float) -> None:
        self.settings, self.steering = settings, steering_of(settings, planes, sector_deg)

    def _band_weights(self, log_mel: Floats) -> Doubles:
        """PHAT gives the sensors' noise as much say as the talker. These take it away again."""
        settings, smooth = self.settings, _across_bands(log_mel)
        by_loudness = smooth[np.argsort(smooth.mean(axis=1))]
        fifth = max(1, len(log_mel) // 5)
        rise_db = by_loudness[-fifth:].mean(axis=0) - by_loudness[:fifth].mean(axis=0)
        weights = np.interp(rise_db, _RISE_DB, (_LEAST_WEIGHT, 1))
        centres_hz = mel.centres_hz(settings.transform.sample_rate, settings.width)
        return np.asarray(np.interp(self.steering.frequencies_hz, centres_hz, weights))

    def _unsteadiness(self, log_mel: Floats) -> Doubles:
        """For each frame, 1 if it stands out from the steady sound, and 0 if it does not."""
        fps = float(self.settings.fps)
        level_db = scipy.ndimage.gaussian_filter1d(
            _across_bands(log_mel), _ACTIVITY_S * fps, axis=0
        )
        floor_db = np.quantile(level_db, _FLOOR_QUANTILE, axis=0)
        above_db = (level_db - floor_db).max(axis=1)
        peak_db = scipy.ndimage.maximum_filter1d(above_db, 2 * round(_PEAK_WITHIN_S * fps) + 1)
        margin_db = np.minimum(above_db - _ABOVE_FLOOR_DB, peak_db - _PEAK_ABOVE_FLOOR_DB)
        return np.asarray(scipy.special.expit(2 * margin_db))

    def scan(self, features: Floats) -> tuple[Floats, Doubles, Doubles]:
        """From a frame a label frame: the smoothed (time, azimuth) map, azimuth and confidence."""
        fps, log_mel = float(self.settings.fps), features[0]
        level = _level(log_mel)
        power = self.steering.power(features, self._band_weights(log_mel))
        smooth = scipy.ndimage.gaussian_filter1d(power * level, _DIRECTION_S * fps, axis=0)
        smooth /= scipy.ndimage.gaussian_filter1d(level, _DIRECTION_S * fps, axis=0)
        azimuth_deg, _ = self.steering.peak(smooth)
        there = power[np.arange(len(power)), smooth.argmax(axis=1)]
        there = scipy.ndimage.gaussian_filter1d(there, _ACTIVITY_S * fps).clip(0)
        usual = (
            scipy.ndimage.maximum_filter1d(there, 2 * round(_CONTEXT_S * fps) + 1) * _SHARE_OF_BEST
        )
        odds = (there / np.maximum(usual, _ABOVE_CHANCE * self.steering.chance)) ** 4
        return smooth, azimuth_deg, odds / (1 + odds) * self._unsteadiness(log_mel)

    def elevation_deg(self, features: Floats, kept: slice, azimuth_deg: Doubles) -> Doubles | None:
        """Of some frames, at their azimuths, smoothed as those are. None if it cannot be told."""
        if not self.steering.tells_elevation:
            return None
        each, deviation = np.diag(_level(features[0])[:, 0]), _DIRECTION_S * self.settings.fps
        windows = scipy.ndimage.gaussian_filter1d(each, deviation, axis=0)[kept]
        smooth = windows / windows.sum(axis=1, keepdims=True) @ features
        return self.steering.elevation_deg(smooth, self._band_weights(features[0]), azimuth_deg)


def _level(log_mel: Floats) -> Floats:
    """(time, 1): each frame's weight."""
    return np.asarray(10 ** (_LOUDNESS_POWER * log_mel.mean(axis=1, keepdims=True) / 10))


def _across_bands(log_mel: Floats) -> Floats:
    """Averaged over neighbouring bands, which steadies the level of noise."""
    size = log_mel.shape[1] // _SPECTRUM_PARTS
    return np.asarray(scipy.ndimage.uniform_filter1d(log_mel, size, axis=1))


def in_heard_band(sound: AudioSound) -> Setup:
    """GCC-PHAT must leave out the empty top of upsampled audio."""
    settings = sound.setup.settings
    low_hz, high_hz = settings.transform.band_hz
    end_hz = spectrum_end_hz(sound.read, sound.samples, settings.transform.sample_rate)
    if end_hz >= 0.75 * high_hz:
        return sound.setup
    return replace(sound.setup, settings=settings.with_band((low_hz, end_hz)))


class Srp(Estimator):
    features = OF_PAIRS

    def features_for(self, array: MicArray) -> tuple[str, ...]:
        return steerable_features(array)

    def tuned(self, sound: AudioSound, source: Source) -> Setup:
        return in_heard_band(sound)

    def __call__(self, sound: Sound, talkers: int) -> Iterator[Frames]:
        setup, settings = sound.setup, sound.setup.settings
        planes = planes_of(setup.feature, setup.subset, settings)
        length = round(_CLIP_S * settings.fps)
        scanner = Scanner(settings, planes, setup.cameras.sector_deg)
        for clip, kept in sound.clips(planes, length, settings.frames_per_label):
            mirrored = np.pad(clip, ((0, 0), (0, length - clip.shape[1]), (0, 0)), "symmetric")
            _, azimuth_deg, confidence = scanner.scan(mirrored)
            up_deg = scanner.elevation_deg(mirrored, kept, azimuth_deg[kept])
            yield Frames(
                geometry.wrapped_deg(azimuth_deg[kept, None]),
                confidence[kept, None],
                elevation_deg=None if up_deg is None else up_deg[:, None],
            )
