"""`GridSteering` in torch, so that training can learn the masks through it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from asdl.features.cues import BINS
from asdl.features.grid import Grid
from asdl.features.grid_steering import FRAMES_A_STEP, GridSteering


@dataclass(frozen=True)
class Steerer:
    """The tables of a `GridSteering`, as tensors."""

    grid: Grid
    waves: Tensor
    weights: Tensor
    diffuse: Tensor
    layout: Tensor
    bordered: Tensor
    rows: Tensor | None = None

    @classmethod
    def of(cls, steering: GridSteering) -> Self:
        tables = (getattr(steering, field.name) for field in fields(cls)[1:])
        return cls(steering.grid, *(torch.from_numpy(x) for x in tables if x is not None))

    def to(self, device: torch.device) -> Self:
        tables = {name: x for name, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, **{name: x.to(device) for name, x in tables.items()})  # type: ignore[arg-type]

    def maps(self, cross: Tensor, masks: Tensor, echoes: Tensor) -> Tensor:
        """As `GridSteering.maps`, with a first axis of clips."""
        clips, frames, count, _ = masks.shape
        steps = clips * frames // FRAMES_A_STEP
        cross = cross.reshape(steps, FRAMES_A_STEP, -1, 1, 2, BINS).permute(1, 2, 0, 3, 4, 5)
        weights = masks.reshape(steps, FRAMES_A_STEP, count, 1, BINS).transpose(0, 1)
        summed = _WeightedSum.apply(cross, weights)  # type: ignore[no-untyped-call]
        real, imaginary = summed.view(-1, 2, BINS).permute(1, 2, 0)
        by_lag = torch.cat([self.waves[0] @ real, self.waves[1] @ imaginary])
        by_lag = by_lag.view(-1, steps * count)
        if self.rows is None:
            power = self.weights @ by_lag
        else:
            power = functional.embedding_bag(
                self.rows, by_lag, mode="sum", per_sample_weights=self.weights
            )
        diffuse = (masks * echoes).reshape(steps, FRAMES_A_STEP, count, BINS).sum(dim=1)
        power = torch.addmm(power, self.diffuse, diffuse.view(-1, BINS).T, alpha=-1)
        return power.T.reshape(clips, -1, count, *self.grid.delays_s.shape[:2])

    def tally(self, votes: Tensor, weights: Tensor) -> Tensor:
        """As `GridSteering.tally`, with a first axis of clips."""
        weights = torch.unflatten(weights, 1, (-1, FRAMES_A_STEP)).transpose(2, 3).flatten(3)
        places = votes.long().view(*weights.shape[:2], 1, -1).expand_as(weights)
        empty = weights.new_zeros(*weights.shape[:3], len(self.grid.azimuths_deg))
        return empty.scatter_add(3, places, weights)


class _WeightedSum(torch.autograd.Function):
    """Over the frames of each step, without holding a product for every frame."""

    @staticmethod
    def forward(context, cross: Tensor, weights: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        context.save_for_backward(cross)
        total = cross.new_empty(cross.shape[1], *weights.shape[1:3], 2, BINS)
        torch.mul(cross[0], weights[0], out=total)
        for frame in range(1, len(cross)):
            total.addcmul_(cross[frame], weights[frame])
        return total

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[None, Tensor]:  # type: ignore[no-untyped-def]
        [cross] = context.saved_tensors
        total = cross[:, 0] * gradient[0]
        for pair in range(1, len(gradient)):
            total.addcmul_(cross[:, pair], gradient[pair])
        return None, total.sum(dim=3, keepdim=True)
