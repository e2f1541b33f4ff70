"""Follow the elevation of each talker whom the network finds."""

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.cues import BINS, Observed
from asdl.features.elevation import ElevationSteering, memory, peak_elevation_deg
from asdl.features.grid_steering import FRAMES_A_STEP, summed_steps

_LEAST_CONFIDENCE = 0.3  # a candidate with less is given the elevation of those before
_ROWS_KEPT = 96


class Elevations:
    """It holds each step's bins until the network has decided on that step."""

    def __init__(self, steering: ElevationSteering, talkers: int) -> None:
        self._steering, self._talkers, self._steps = steering, talkers, 0
        self._waiting: list[Floats] = []
        # For each recent candidate: its step, its azimuth, and its power at each elevation.
        self._heard = np.empty((0, 2 + len(steering.elevations_deg)))

    def hear(self, seen: Observed, masks: Floats) -> None:
        """`masks` are (frame, [the bins' weights, their diffuse shares], bin)."""
        new = [seen.cross, seen.votes, masks]
        if self._waiting:
            new = [np.concatenate(both) for both in zip(self._waiting, new, strict=True)]
        self._waiting = new

    def __call__(self, azimuths_deg: Doubles, confidence: Doubles) -> Doubles:
        """(step, talker) for the oldest steps that wait, from (step, candidate).

        The first candidates are the talkers. The rest only take their share of the bins away.
        """
        frames, first = len(confidence) * FRAMES_A_STEP, self._steps
        cross, votes, masks = (some[:frames] for some in self._waiting)
        self._waiting = [some[frames:] for some in self._waiting]
        self._steps += len(confidence)
        self._heard, pulls = (
            self._heard[-_ROWS_KEPT:],
            confidence * (confidence > _LEAST_CONFIDENCE),
        )
        talkers_deg, is_active = azimuths_deg[:, : self._talkers], pulls[:, : self._talkers] > 0
        if is_active.any():
            weights = self._steering.shares(votes, azimuths_deg, pulls, self._talkers)
            weights *= masks[:, :1]
            echoes = (weights * masks[:, 1:]).reshape(len(is_active), FRAMES_A_STEP, -1, BINS)
            summed = summed_steps(cross, weights)[:, :, np.flatnonzero(is_active)]
            rows = [*summed, echoes.sum(axis=1)[is_active][None]]
            evidence, active_deg = np.concatenate(rows).swapaxes(0, 1), talkers_deg[is_active]
            power = self._steering.power(evidence, active_deg)
            new = np.column_stack([first + is_active.nonzero()[0], active_deg, power])
            self._heard = np.concatenate([self._heard, new])
        steps = first + np.arange(talkers_deg.size)[:, None] // self._talkers
        kept = memory(self._heard[:, 0] - steps, self._heard[:, 1] - talkers_deg.reshape(-1, 1))
        found_deg = peak_elevation_deg(kept @ self._heard[:, 2:], self._steering.elevations_deg)
        return found_deg.reshape(talkers_deg.shape)
