"""Speech is unmistakable at some moment of each phrase. A cough or a tune seldom is."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asdl.features.arrays import Doubles

_AROUND_STEPS = 25  # about 1 s
_POWER = 23  # it takes 0.97 to 0.5


class ConfidenceCeiling:
    """It knows the last second, and as much of the next as it is given at once."""

    def __init__(self) -> None:
        self._earlier = np.zeros(_AROUND_STEPS)

    def __call__(self, speech: Doubles) -> Doubles:
        """From each step's probability of speech, the most confidence that the step may have."""
        known = np.concatenate([self._earlier, speech, np.zeros(_AROUND_STEPS)])
        self._earlier = known[len(speech) : -_AROUND_STEPS]
        return np.asarray(sliding_window_view(known, 2 * _AROUND_STEPS + 1).max(axis=1) ** _POWER)
