"""Weigh bins, steer, then smooth and decide. No weight belongs to a microphone or an azimuth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asdl.features.cues import CUES, Observed
from asdl.models.network import Network
from asdl.models.networks.steered.layers import Block, Conv, History, highest, padded
from asdl.models.networks.steered.steering import Steerer
from asdl.models.networks.steered.timing import FRAMES_A_STEP

MOST_COUNTED = 2  # talkers at once; the count 2 stands for more as well
_FINE, _COARSE, _HEAD = 16, 32, 16  # channels
_MAPS, _VOTES = 3, 4  # masks that are steered, and masks that weigh the bins' votes
_BINS_A_BAND = 4
_LEAST_TARGET_DEG, _TARGET_STEPS = 1.0, 0.55  # the target's deviation
_LOGIT_GAIN = 4.0


@dataclass(frozen=True)
class Inputs:
    """Clips from one array: `Observed` with a first axis of clips, in whole steps."""

    steerer: Steerer
    cues: Tensor
    votes: Tensor
    cross: Tensor

    @classmethod
    def of(cls, steerer: Steerer, clips: Sequence[Observed]) -> Self:
        parts = zip(*((clip.cues, clip.votes, clip.cross) for clip in clips), strict=True)
        stacked = (np.stack(part) if len(part) > 1 else part[0][None] for part in parts)
        return cls(steerer, *map(torch.from_numpy, stacked))

    def __len__(self) -> int:
        return len(self.cues)

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        parts = (
            x.to(device, non_blocking=non_blocking) for x in (self.cues, self.votes, self.cross)
        )
        return type(self)(self.steerer.to(device), *parts)


class Logits(NamedTuple):
    azimuth: Tensor  # (clip, step, azimuth)
    talkers: Tensor  # (clip, step, how many speak, from 0)


class _Masker(nn.Module):
    """Bins are judged on their own cues, and on a coarser view of the last second and a half."""

    def __init__(self) -> None:
        super().__init__()
        patch = FRAMES_A_STEP, _BINS_A_BAND
        self.first = Conv(CUES, _FINE, (2, 3), padding=(0, 1), bias=False)
        self.layout = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, _FINE))
        self.down = Conv(_FINE, _COARSE, patch, patch)
        self.blocks = nn.ModuleList(
            Block(_COARSE, dilation, looks_ahead=False, spans=spans)
            for dilation, spans in ((1, 1), (2, 2), (4, 4), (8, 1), (1, 2))
        )
        self.up = nn.Linear(_COARSE, _BINS_A_BAND * _FINE)
        self.mix = nn.Linear(_FINE, _FINE, bias=False)
        self.last = nn.Linear(_FINE, _MAPS + _VOTES + 1)

    def forward(self, inputs: Inputs, history: History) -> tuple[Tensor, Tensor]:
        """Masks (clip, frame, mask, bin), and a summary (clip, step, 1, channel)."""
        cues = history.extended(self, inputs.cues, 1, 0)
        fine = (self.first(cues) + self.layout(inputs.steerer.layout)).relu_()
        coarse = self.down(fine)
        for block in self.blocks:
            coarse = block(coarse, history, "zeros")
        clips, steps, _, _ = coarse.shape
        context = self.up(coarse).view(clips, steps, 1, -1, _FINE)
        mixed = (self.mix(fine).unflatten(1, (steps, FRAMES_A_STEP)) + context).relu_()
        masks = self.last(mixed.flatten(1, 2)).mT.contiguous().sigmoid()
        return masks, torch.cat([highest(coarse), coarse.mean(dim=2, keepdim=True)], dim=3)


class _Head(nn.Module):
    """Blocks along time that all azimuths share, and the outputs that follow them."""

    def __init__(self, *blocks: tuple[int, bool, int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(_HEAD, dilation, looks_ahead=ahead, spans=spans)
            for dilation, ahead, spans in blocks
        )
        self.azimuth = nn.Linear(_HEAD, 1, bias=False)
        self.count = nn.Sequential(
            nn.Linear(2 * _HEAD, 48), nn.ReLU(), nn.Linear(48, MOST_COUNTED + 1)
        )

    def forward(self, x: Tensor, history: History, edge: str) -> Tensor:
        for block in self.blocks:
            x = block(x, history, edge)
        return x

    def logits(self, x: Tensor) -> Logits:
        azimuth = _LOGIT_GAIN * self.azimuth(x)[..., 0]
        attended = (azimuth.detach().softmax(dim=2)[:, :, None] @ x)[:, :, 0]
        return Logits(azimuth, self.count(torch.cat([attended, x.max(dim=2).values], dim=2)))


class SteeredNetwork(Network):
    """The live head looks 0.12 s ahead. The offline head refines its work, and looks 1 s ahead."""

    def __init__(self) -> None:
        super().__init__()
        self.masker = _Masker()
        self.sharpness = nn.Parameter(torch.linspace(1.5, 3, _MAPS)[:, None])
        self.embed = Conv(3 * _MAPS + _VOTES, _HEAD, (1, 3), bias=False)
        self.summarise = nn.Sequential(nn.Linear(2 * _COARSE, 48), nn.ReLU(), nn.Linear(48, _HEAD))
        self.live = _Head((1, True, 1), (2, True, 1), (4, False, 0), (12, False, 0))
        self.offline = _Head((6, True, 0), (14, True, 0), (2, True, 1))

    def bin_weights(self, inputs: Inputs, history: History) -> Tensor:
        """(clip, frame, bin): the mean of the masks that are steered."""
        masks: Tensor = self.masker(inputs, history)[0]
        return masks[:, :, :_MAPS].mean(dim=2)

    def _evidence(self, inputs: Inputs, history: History) -> Tensor:
        """(clip, step, azimuth, channel)"""
        masks, summary = self.masker(inputs, history)
        steered, vote_weights, echoes = masks.split([_MAPS, _VOTES, 1], dim=2)
        power = inputs.steerer.maps(inputs.cross, steered, echoes)
        level, best = power[:, :, :, 0], power.max(dim=3).values
        mean = level.mean(dim=3, keepdim=True)
        top = best.max(dim=3, keepdim=True).values
        peaks = ((best - top) * self.sharpness.exp()).exp() * (top - mean)
        votes = inputs.votes.long().view(len(inputs), -1, 1, FRAMES_A_STEP * masks.shape[3])
        vote_weights = vote_weights.unflatten(1, (-1, FRAMES_A_STEP)).transpose(2, 3).flatten(3)
        tally = vote_weights.new_zeros(*vote_weights.shape[:3], level.shape[3])
        tally = tally.scatter_add(3, votes.expand_as(vote_weights), vote_weights)
        maps = torch.cat(
            [2 * (level - mean), 2 * (best - mean), 2 * peaks, (tally / 2).log1p()], dim=2
        )
        maps = padded(maps.mT.contiguous(), 1, inputs.steerer.edge)
        return torch.add(self.embed(maps), self.summarise(summary))

    def forward(self, inputs: Inputs, history: History, *, live: bool) -> Logits:
        """For the steps that this input completes."""
        x = self.live(self._evidence(inputs, history), history, inputs.steerer.edge)
        if live:
            return self.live.logits(x)
        return self.offline.logits(self.offline(x, history, inputs.steerer.edge))

    def loss(self, inputs: Inputs, targets: Tensor) -> Tensor:
        """Targets are (clip, step, [count, each talker's azimuth]), and NaN where not known."""
        history, grid = History(), inputs.steerer.grid
        early = self.live(self._evidence(inputs, history), history, inputs.steerer.edge)
        late = self.offline(early, history, inputs.steerer.edge)
        count, azimuths_deg = targets[..., 0], targets[..., 1:]
        apart_deg = (azimuths_deg[..., None] - inputs.steerer.azimuths_deg + 180) % 360 - 180
        width_deg = max(_LEAST_TARGET_DEG, _TARGET_STEPS * grid.step_deg)
        wanted = (
            (-0.5 * (apart_deg / width_deg).square()).softmax(dim=3).nanmean(dim=2).nan_to_num()
        )
        classes = count.clamp(max=MOST_COUNTED).nan_to_num(-1).long().flatten()
        total: Tensor = (
            -2 * torch.special.entr(wanted).sum()
        )  # so that a perfect answer costs nothing
        for azimuth, counts in (self.live.logits(early), self.offline.logits(late)):
            total = total - (wanted * azimuth.log_softmax(dim=2)).sum()
            total = total + functional.cross_entropy(
                counts.flatten(0, 1), classes, ignore_index=-1, reduction="sum"
            )
        return total / (2 * count.numel())
