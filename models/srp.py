"""The baseline that needs no training: SRP-PHAT on the GCC planes, smoothed over time."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from torch import Tensor, nn

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.srp import Steering
from asdl.models.network import Model, Network, Shape

# Chosen on the validation recordings of a simulated studio.
_DIRECTION_S, _ACTIVITY_S = 0.15, 0.04  # deviations of the Gaussian windows
_LOUDNESS_POWER = 0.5
# A frame is active if its peak is this share of the highest nearby, and well above chance.
_CONTEXT_S, _SHARE_OF_BEST, _ABOVE_CHANCE = 1.0, 0.4, 1.5


class Srp(Network):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.steering = shape, Steering(shape.settings, shape.planes)
        self.place = nn.Parameter(torch.empty(0))  # tells callers the device

    def scan(self, features: Floats) -> tuple[Floats, Doubles, Doubles]:
        """From a frame a label frame: the smoothed (time, azimuth) map, azimuth and confidence."""
        fps = float(self.shape.settings.fps)
        level = 10 ** (_LOUDNESS_POWER * features[0].mean(axis=1, keepdims=True) / 10)
        power = self.steering.power(features)
        smooth = gaussian_filter1d(power * level, _DIRECTION_S * fps, axis=0)
        smooth /= gaussian_filter1d(level, _DIRECTION_S * fps, axis=0)
        azimuth_deg, _ = self.steering.peak(smooth)
        there = power[np.arange(len(power)), smooth.argmax(axis=1)]
        there = gaussian_filter1d(there, _ACTIVITY_S * fps).clip(0)
        usual = maximum_filter1d(there, 2 * round(_CONTEXT_S * fps) + 1) * _SHARE_OF_BEST
        odds = (there / np.maximum(usual, _ABOVE_CHANCE * self.steering.chance)) ** 4
        return smooth, azimuth_deg, odds / (1 + odds)

    def forward(self, features: Tensor) -> Tensor:
        view_deg, outputs = self.shape.settings.field_of_view_deg, []
        for clip in features.cpu().numpy():
            _, azimuth_deg, confidence = self.scan(clip)
            place = geometry.image_position(
                azimuth_deg[:, None], view_deg, self.shape.views.axes_deg
            )
            outputs.append(np.stack(np.broadcast_arrays(place, confidence[:, None]), axis=-1))
        return torch.from_numpy(np.array(outputs, np.float32))


SRP = Model(build=Srp, epochs=0, rate=0.0, features=("gcc", "gcc-ref"), time_pool=16)
