"""From weighted bins to maps over azimuth, for one array. Nothing here is learnt."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asdl.features.arrays import Doubles, Floats
from asdl.features.cues import BIN_HZ, BINS, Observer, steering_table
from asdl.features.grid import Grid
from asdl.models.networks.steered.timing import FRAMES_A_STEP

_LAG_RATE, _FEWEST_LAGS = 40_000, 40  # lags a second: over six to the shortest period


class Steerer:
    """Pairs go to the lag domain, from which each place picks its own lag.

    A place then costs four products a pair, where steering the spectra would take 128.
    """

    def __init__(self, grid: Grid, frequencies_hz: Doubles) -> None:
        self.grid, self._frequencies_hz = grid, frequencies_hz
        self.edge = "wrap" if grid.wraps else "mirror"
        first, second = grid.pairs.T
        delays_s = grid.delays_s[..., first] - grid.delays_s[..., second]
        longest_s = 1.001 * np.abs(delays_s).max()
        count = max(_FEWEST_LAGS, 2 * int(longest_s * _LAG_RATE))
        lags_s = np.linspace(-longest_s, longest_s, count)
        angles = 2 * np.pi * lags_s[count // 2 :, None] * frequencies_hz
        at = (delays_s.reshape(-1, len(first)) - lags_s[0]) / (lags_s[1] - lags_s[0])
        below, rest = np.divmod(at, 1)
        sides = np.concatenate([below, below + 1], axis=1) - (count - 1) / 2  # in steps from lag 0
        rows = np.abs(sides).astype(np.int64) * len(first) + np.tile(np.arange(len(first)), 2)
        weights = np.sqrt(grid.spacings_s)  # echoes reach close microphones alike
        weights /= BINS * weights.sum()
        diffuse = np.sinc(2 * grid.spacings_s[:, None] * frequencies_hz)
        mics = grid.delays_s.shape[2]
        layout = [
            frequencies_hz / (BINS * BIN_HZ),
            (diffuse**2).mean(axis=0),
            np.full(BINS, 2 / mics),
        ]

        def tensor(values: Doubles) -> Tensor:
            return torch.from_numpy(np.asarray(values, np.float32))

        self._cosines, self._sines = tensor(np.cos(angles)), tensor(-np.sin(angles))
        self._rows = torch.from_numpy(np.hstack([rows, rows + count // 2 * len(first)]))
        shares = np.hstack([(1 - rest) * weights, rest * weights])
        self._weights = tensor(np.hstack([shares, shares * np.sign(sides)]))
        echoes = self._cosines[:, None] * tensor(diffuse)
        self._diffuse = self._picked(torch.cat([echoes, torch.zeros_like(echoes)]))
        self.layout = tensor(2 * np.stack(layout, axis=1) - 1)  # (bin, 3)
        self.azimuths_deg = tensor(grid.azimuths_deg)

    def to(self, device: torch.device) -> Self:
        moved = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(moved, name, value.to(device))
        return moved

    @cached_property
    def _steering_table(self) -> Floats:
        return steering_table(self.grid, self._frequencies_hz)

    def observer(self) -> Observer:
        return Observer(self.grid, self._steering_table)

    def _picked(self, by_lag: Tensor) -> Tensor:
        """From (lag, pair, any) to (place, any)."""
        rows = by_lag.flatten(0, 1)
        return functional.embedding_bag(
            self._rows, rows, mode="sum", per_sample_weights=self._weights
        )

    def maps(self, cross: Tensor, masks: Tensor, echoes: Tensor) -> Tensor:
        """(clip, step, mask, shell, azimuth) from masks (clip, frame, mask, bin).

        `echoes` (clip, frame, 1, bin) is the share of each bin to take for a diffuse field.
        """
        clips, frames, count, _ = masks.shape
        steps = clips * frames // FRAMES_A_STEP
        cross = cross.reshape(steps, FRAMES_A_STEP, -1, 2, BINS).permute(1, 2, 0, 3, 4)[
            :, :, :, None
        ]
        weights = masks.reshape(steps, FRAMES_A_STEP, count, 1, BINS).transpose(0, 1)
        summed = _WeightedSum.apply(cross, weights)  # type: ignore[no-untyped-call]
        # The real parts give what is even in the lag, and the others what is odd: half the work.
        real, imaginary = summed.view(-1, 2, BINS).permute(1, 2, 0)
        by_lag = torch.cat([self._cosines @ real, self._sines @ imaginary])
        power = self._picked(by_lag.view(len(by_lag), -1, steps * count))
        diffuse = (masks * echoes).reshape(steps, FRAMES_A_STEP, count, BINS).sum(dim=1)
        power = torch.addmm(power, self._diffuse, diffuse.view(-1, BINS).T, alpha=-1)
        return power.T.reshape(clips, -1, count, *self.grid.delays_s.shape[:2])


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
