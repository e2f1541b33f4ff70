"""Pair each frame's predictions with its talkers, one to one.

Pairs are boolean arrays (frame, prediction, talker).
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from asdl.features.arrays import Doubles

Mask = NDArray[np.bool_]


def cheapest(possible: Mask, cost: Doubles) -> Mask:
    """As many of the possible pairs as can be, at the least total cost. No cost is negative."""
    chosen = possible.copy()
    contested = (possible.sum(axis=1) > 1).any(axis=1) | (possible.sum(axis=2) > 1).any(axis=1)
    for frame in np.flatnonzero(contested):
        allowed, costs = possible[frame], np.nan_to_num(cost[frame])
        pairs = scipy.optimize.linear_sum_assignment(
            np.where(allowed, costs, 1 + costs[allowed].sum())
        )
        chosen[frame] = False
        chosen[frame][pairs] = allowed[pairs]
    return chosen


def most_confident(possible: Mask, confidence: Doubles) -> Mask:
    """Which (frame, prediction) get a talker, when the more confident have the first claim.

    The sets of predictions that can all be paired form a matroid. So this one choice also pairs
    as many as can be among those above any threshold.
    """
    rank = np.argsort(-confidence, axis=1).argsort(axis=1).astype(float)
    pairs = cheapest(possible, np.broadcast_to(rank[..., None], possible.shape))
    return np.asarray(pairs.any(axis=2))
