"""Normalise features by statistics that were summed when they were extracted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.planes import Scaling

# In dB for spectra; in correlation, cycles, radians or metres for the rest.
_LEAST_DEVIATION = {Scaling.PER_BIN: 1.0, Scaling.WHOLE: 1e-3, Scaling.VECTOR: 1e-3}


@dataclass(frozen=True)
class Scaler:
    """x → (x - mean) * gain, each (channel, bin)."""

    mean: Floats
    gain: Floats

    def __call__(self, features: Floats, pool: int = 1) -> Floats:
        """Each frame that it gives is the mean of `pool` frames."""
        if pool > 1:
            features = features.reshape(len(features), -1, pool, features.shape[2]).mean(axis=2)
        return (features - self.mean[:, None]) * self.gain[:, None]

    @classmethod
    def identity(cls, channels: int, width: int) -> Self:
        return cls(np.zeros((channels, width), np.float32), np.ones((channels, width), np.float32))


def fit_scaler(moments: Doubles, scalings: Sequence[Scaling]) -> Scaler:
    """From the means of values and of squares, (channel, 2, bin)."""
    mean, deviation = np.empty((2, *moments[:, 0].shape), np.float32)
    for channel, scaling in enumerate(scalings):
        first, second = moments[channel]
        if scaling is Scaling.WHOLE:
            first, second = first.mean(), second.mean()
        elif scaling is Scaling.VECTOR:
            first, second = 0.0, moments[[other is scaling for other in scalings], 1].mean()
        mean[channel] = first
        deviation[channel] = np.sqrt(np.maximum(second - first**2, _LEAST_DEVIATION[scaling] ** 2))
    return Scaler(mean, 1 / deviation)
