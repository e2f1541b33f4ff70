"""The baseline that needs no training: SRP-PHAT on the GCC planes, smoothed over time.

The direction is the textbook one, over the frequencies that hold signal. So it follows a fan as
readily as a talker; only the confidence tells the two apart.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d
from scipy.special import expit
from torch import Tensor, nn

from asdl.features import geometry, mel
from asdl.features.arrays import Doubles, Floats
from asdl.features.srp import Steering
from asdl.models.network import Model, Network, Shape
from asdl.pipeline.corpus.labelling import Views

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


class Srp(Network):
    share_of_best = _SHARE_OF_BEST

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.steering = shape, self._steering(shape)
        self.place = nn.Parameter(torch.empty(0))  # tells callers the device

    def _steering(self, shape: Shape) -> Steering:
        return Steering(shape.settings, shape.planes, shape.labelling.sector_deg)

    def _padded(self, clip: Floats) -> Floats:
        """A short recording is padded with 0 dB, which is loud. Mirror it instead."""
        heard = int(clip[0].any(axis=1).sum())
        return np.pad(clip[:, :heard], ((0, 0), (0, clip.shape[1] - heard), (0, 0)), "symmetric")

    def _band_weights(self, log_mel: Floats) -> Doubles | None:
        """PHAT gives the sensors' noise as much say as the talker. These take it away again."""
        settings, smooth = self.shape.settings, _across_bands(log_mel)
        by_loudness = smooth[np.argsort(smooth.mean(axis=1))]
        fifth = max(1, len(log_mel) // 5)
        rise_db = by_loudness[-fifth:].mean(axis=0) - by_loudness[:fifth].mean(axis=0)
        weights = np.interp(rise_db, _RISE_DB, (_LEAST_WEIGHT, 1))
        centres_hz = mel.centres_hz(settings.transform.sample_rate, settings.width)
        return np.asarray(np.interp(self.steering.frequencies_hz, centres_hz, weights))

    def _unsteadiness(self, log_mel: Floats) -> Doubles | float:
        """For each frame, 1 if it stands out from the steady sound, and 0 if it does not."""
        fps = float(self.shape.settings.fps)
        level_db = gaussian_filter1d(_across_bands(log_mel), _ACTIVITY_S * fps, axis=0)
        floor_db = np.quantile(level_db, _FLOOR_QUANTILE, axis=0)
        above_db = (level_db - floor_db).max(axis=1)
        peak_db = maximum_filter1d(above_db, 2 * round(_PEAK_WITHIN_S * fps) + 1)
        margin_db = np.minimum(above_db - _ABOVE_FLOOR_DB, peak_db - _PEAK_ABOVE_FLOOR_DB)
        return np.asarray(expit(2 * margin_db))

    def scan(self, features: Floats) -> tuple[Floats, Doubles, Doubles]:
        """From a frame a label frame: the smoothed (time, azimuth) map, azimuth and confidence."""
        fps, log_mel = float(self.shape.settings.fps), features[0]
        level = 10 ** (_LOUDNESS_POWER * log_mel.mean(axis=1, keepdims=True) / 10)
        power = self.steering.power(features, self._band_weights(log_mel))
        smooth = gaussian_filter1d(power * level, _DIRECTION_S * fps, axis=0)
        smooth /= gaussian_filter1d(level, _DIRECTION_S * fps, axis=0)
        azimuth_deg, _ = self.steering.peak(smooth)
        there = power[np.arange(len(power)), smooth.argmax(axis=1)]
        there = gaussian_filter1d(there, _ACTIVITY_S * fps).clip(0)
        usual = maximum_filter1d(there, 2 * round(_CONTEXT_S * fps) + 1) * self.share_of_best
        odds = (there / np.maximum(usual, _ABOVE_CHANCE * self.steering.chance)) ** 4
        return smooth, azimuth_deg, odds / (1 + odds) * self._unsteadiness(log_mel)

    def forward(self, features: Tensor) -> Tensor:
        view_deg, outputs = self.shape.labelling.field_of_view_deg, []
        for clip in features.cpu().numpy():
            _, azimuth_deg, confidence = self.scan(self._padded(clip))
            place = geometry.image_position(
                azimuth_deg[:, None], view_deg, self.shape.views.axes_deg
            )
            outputs.append(np.stack(np.broadcast_arrays(place, confidence[:, None]), axis=-1))
        return torch.from_numpy(np.array(outputs, np.float32))


def _across_bands(log_mel: Floats) -> Floats:
    """Averaged over neighbouring bands, which steadies the level of noise."""
    size = log_mel.shape[1] // _SPECTRUM_PARTS
    return np.asarray(uniform_filter1d(log_mel, size, axis=1))


class _SrpOfFormat1(Srp):
    """An SRP run has no weights, so these rules are what keeps a format 1 run's scores."""

    share_of_best = 0.4

    def _steering(self, shape: Shape) -> Steering:
        ahead = replace(shape.labelling, views=Views())
        return Steering(shape.settings, shape.planes, ahead.sector_deg)

    def _padded(self, clip: Floats) -> Floats:
        return clip

    def _band_weights(self, log_mel: Floats) -> None:
        return None

    def _unsteadiness(self, log_mel: Floats) -> float:
        return 1.0


SRP = Model(
    build=Srp, epochs=0, rate=0.0, features=("gcc", "gcc-ref"), time_pool=16, any_array=True
)
SRP_OF_FORMAT_1 = replace(SRP, build=_SrpOfFormat1)
