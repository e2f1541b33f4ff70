"""Moments of a batch at which training checks the elevation that the masks give."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from asdl.features.arrays import Doubles
from asdl.features.cues import BINS, Observed
from asdl.features.elevation import ElevationSteering, memory
from asdl.features.grid_steering import FRAMES_A_STEP

_A_CLIP = 2
_TARGET_STEPS = 0.55  # the target's deviation


class Probes(NamedTuple):
    """Each is (clip, probe, ...), and 0 for a clip in which no elevation is known."""

    shares: Tensor  # (frame, bin): how much of each bin is taken to be the talker's
    tables: Tensor  # as `ElevationSteering.table`, for the talker's azimuth
    wanted: Tensor  # (elevation,)

    @classmethod
    def draw(
        cls,
        steering: ElevationSteering,
        clips: Sequence[Observed],
        angles_deg: Sequence[Doubles],
        rng: Generator,
    ) -> Self | None:
        """Each clip's angles are (step, talker, [azimuth, elevation])."""
        searched_deg, (frames, pairs) = steering.elevations_deg, clips[0].cross.shape[:2]
        if not len(searched_deg) or all(np.isnan(some[..., 1]).all() for some in angles_deg):
            return None
        each = len(clips), _A_CLIP
        shares = np.zeros((*each, frames, BINS), np.float32)
        tables = np.zeros((*each, len(searched_deg), 2 * pairs + 1, BINS), np.float32)
        wanted = np.zeros(tables.shape[:3], np.float32)
        for clip, (seen, angles) in enumerate(zip(clips, angles_deg, strict=True)):
            known, is_active = np.argwhere(~np.isnan(angles).any(axis=2)), ~np.isnan(angles[..., 0])
            azimuths_deg, elevations_deg = np.moveaxis(np.nan_to_num(angles), 2, 0)
            if searched_deg[0] * searched_deg[-1] == 0:  # a flat array hears both sides alike
                elevations_deg = np.copysign(elevations_deg, searched_deg.mean())
            by_talker = steering.shares(seen.cross, azimuths_deg, elevations_deg, is_active)
            for probe, (step, talker) in enumerate(rng.permutation(known)[:_A_CLIP]):
                azimuth_deg, elevation_deg = (
                    azimuths_deg[step, talker],
                    elevations_deg[step, talker],
                )
                kept = memory(np.arange(len(angles))[:, None] - step, azimuths_deg - azimuth_deg)
                kept = kept.repeat(FRAMES_A_STEP, axis=0)
                shares[clip, probe] = (kept[:, None] @ by_talker)[:, 0]
                tables[clip, probe] = steering.table(azimuth_deg)
                apart = (searched_deg - elevation_deg) / (searched_deg[1] - searched_deg[0])
                wanted[clip, probe] = np.exp(-0.5 * (apart / _TARGET_STEPS) ** 2)
        wanted /= wanted.sum(axis=2, keepdims=True) + 1e-9
        return cls(*map(torch.from_numpy, (shares, tables, wanted)))

    def power(self, cross: Tensor, masks: Tensor) -> Tensor:
        """(clip, probe, elevation), from masks (clip, frame, [weight, diffuse share], bin)."""
        weights = self.shares * masks[:, None, :, 0]
        summed = torch.einsum("cpfb,cfmrb->cprmb", weights, cross).flatten(2, 3)
        echoes = (weights * masks[:, None, :, 1]).sum(dim=2, keepdim=True)
        return torch.einsum("cperb,cprb->cpe", self.tables, torch.cat([summed, echoes], dim=2))
