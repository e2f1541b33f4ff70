"""Microphones whose gains and positions are not quite the stated ones.

Recorded microphones cannot be moved. But an error in position that is Gaussian on each axis makes
the path from any one direction longer by a Gaussian amount of the same deviation, so each channel
is delayed by such an amount.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features.arrays import Doubles
from asdl.features.segments import delay_response, fft_size, filtered
from asdl.features.settings import Settings
from asdl.features.stft import Read


@dataclass(frozen=True)
class Mismatch:
    gains: Doubles
    delays_s: Doubles

    @classmethod
    def draw(cls, settings: Settings, key: int, gain_db: float, position_m: float) -> Self:
        """From the standard deviations."""
        in_gain, in_path = np.random.default_rng(key).standard_normal((2, settings.array.channels))
        delays_s = position_m * in_path / settings.array.speed_of_sound
        return cls(10 ** (gain_db * in_gain / 20), delays_s)

    def applied(self, read: Read, samples: int, sample_rate: int) -> Read:
        gains = self.gains.astype(np.float32)[:, None]
        if self.delays_s.any():
            response = gains * delay_response(self.delays_s, sample_rate)
            return filtered(read, samples, fft_size(sample_rate), lambda number: response)
        if (gains != 1).any():
            return lambda start, stop: read(start, stop) * gains
        return read
