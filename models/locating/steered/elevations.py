"""Follow the elevation of each talker whom the network finds."""

import numpy as np

from asdl.features.arrays import Bools, Doubles, Floats
from asdl.features.cues import BINS
from asdl.features.elevation import ElevationSteering, memory, peak_elevation_deg
from asdl.features.grid_steering import FRAMES_A_STEP, summed_steps

_LEAST_CONFIDENCE = 0.3  # a candidate with less is given the elevation of those before
_ROWS_KEPT = 96


class Elevations:
    """It holds each step's bins until the network has decided on that step."""

    def __init__(self, steering: ElevationSteering) -> None:
        self._steering, self._steps = steering, 0
        self._waiting: list[Floats] = []
        # For each recent candidate: its step, its azimuth, and its power at each elevation.
        self._heard = np.empty((0, 2 + len(steering.elevations_deg)))

    def hear(self, cross: Floats, masks: Floats) -> None:
        """`masks` are (frame, [the bins' weights, their diffuse shares], bin)."""
        new = [cross, masks]
        if self._waiting:
            new = [np.concatenate(both) for both in zip(self._waiting, new, strict=True)]
        self._waiting = new

    def __call__(self, azimuths_deg: Doubles, confidence: Doubles) -> Doubles:
        """For the oldest steps that wait. All three are (step, candidate).

        Each candidate first takes every bin. Where several speak, they then share the bins out
        by the directions that this gave, and look again.
        """
        frames, is_active = len(confidence) * FRAMES_A_STEP, confidence > _LEAST_CONFIDENCE
        cross, masks = (some[:frames] for some in self._waiting)
        self._waiting = [some[frames:] for some in self._waiting]
        steps = self._steps + np.indices(confidence.shape)[0]
        self._steps += len(confidence)
        earlier = self._heard[-_ROWS_KEPT:]
        places = np.column_stack([steps[is_active], azimuths_deg[is_active]])
        then, then_deg = np.concatenate([earlier[:, :2], places]).T
        kept = memory(then - steps.reshape(-1, 1), then_deg - azimuths_deg.reshape(-1, 1))

        def looked(weights: Floats) -> Doubles:
            self._heard = earlier
            if len(places):
                evidence = _evidence(cross, weights, masks[:, 1:], is_active)
                power = self._steering.power(evidence, places[:, 1])
                self._heard = np.concatenate([earlier, np.column_stack([places, power])])
            found_deg = peak_elevation_deg(kept @ self._heard[:, 2:], self._steering.elevations_deg)
            return found_deg.reshape(confidence.shape)

        found_deg = looked(masks[:, :1].repeat(confidence.shape[1], axis=1))
        if (is_active.sum(axis=1) > 1).any():
            shares = self._steering.shares(cross, azimuths_deg, found_deg, is_active)
            found_deg = looked(shares * masks[:, :1])
        return found_deg


def _evidence(cross: Floats, weights: Floats, diffuse: Floats, is_active: Bools) -> Floats:
    """(active candidate, row, bin), as `ElevationSteering.table` has them."""
    summed = summed_steps(cross, weights)[:, :, np.flatnonzero(is_active)]
    echoes = (weights * diffuse).reshape(len(is_active), FRAMES_A_STEP, -1, BINS).sum(axis=1)
    return np.concatenate([*summed, echoes[is_active][None]]).swapaxes(0, 1)
