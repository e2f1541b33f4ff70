"""The network's own clock. It decides about 27 times a second, in step with the label frames."""

from fractions import Fraction

import numpy as np

from asdl.features.arrays import Ints

FRAMES_A_STEP = 4
_USUAL_STEP_RATE = 27


def step_rate(fps: Fraction) -> Fraction:
    """A whole multiple or a whole part of the label rate."""
    if fps < _USUAL_STEP_RATE:
        return fps * round(_USUAL_STEP_RATE / fps)
    return fps / round(fps / _USUAL_STEP_RATE)


def under_middles(first: int, stop: int, rate: Fraction, other_rate: Fraction | int) -> Ints:
    """For frames first:stop at one rate, the frame at another rate that holds each one's middle."""
    ratio = other_rate / rate
    middles = 2 * np.arange(first, stop, dtype=np.int64) + 1
    return middles * ratio.numerator // (2 * ratio.denominator)
