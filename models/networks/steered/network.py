"""Weigh bins, steer, then smooth and decide. No weight belongs to a microphone or an azimuth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asdl.features.cues import BINS, CUES, Observed
from asdl.features.grid_steering import FRAMES_A_STEP
from asdl.models.locating.steered.runtime import MAPS, MEAN_CELLS, VOTES
from asdl.models.network import Trainable
from asdl.models.networks.steered.layers import Block, Conv, History, highest
from asdl.models.networks.steered.probes import Probes
from asdl.models.networks.steered.steering import Steerer

MOST_COUNTED = 2  # talkers at once; the count 2 stands for more as well
_FINE, _COARSE, _HEAD, _VOICE = 16, 32, 24, 64  # channels
_FIRST_HEAD = 16  # in the first revision
_LEVEL_CUES = 2  # the first cues, which say how loud each bin is
_BINS_A_BAND = 4
_LEAST_TARGET_DEG, _TARGET_STEPS = 1.0, 0.55  # the target's deviation
_PRESENCE_DEG = 7.0  # the deviation of the target round each talker
_NEVER = -1e4  # a logit
_LOGIT_GAIN, _ELEVATION_GAIN, _ELEVATION_WEIGHT = 4.0, 4.0, 0.25


@dataclass(frozen=True)
class Inputs:
    """Clips from one array: `Observed` with a first axis of clips, in whole steps."""

    steerer: Steerer
    cues: Tensor
    votes: Tensor
    cross: Tensor
    probes: Probes | None = None

    @classmethod
    def of(cls, steerer: Steerer, clips: Sequence[Observed], probes: Probes | None = None) -> Self:
        parts = zip(*((clip.cues, clip.votes, clip.cross) for clip in clips), strict=True)
        cues, votes, cross = (torch.from_numpy(np.stack(part)) for part in parts)
        return cls(steerer, cues, votes, cross, probes)

    def __len__(self) -> int:
        return len(self.cues)

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        cues, votes, cross = (
            x.to(device, non_blocking=non_blocking) for x in (self.cues, self.votes, self.cross)
        )
        probes = Probes(*(x.to(device) for x in self.probes)) if self.probes else None
        return type(self)(self.steerer.to(device), cues, votes, cross, probes)


class Evidence(NamedTuple):
    """What the heads decide on. Each has a first axis of clips."""

    level: Tensor  # (step, mask, azimuth): the steered power of the level shell
    best: Tensor  # and that of each azimuth's best shell
    tally: Tensor  # (step, mask, azimuth): the weight of the bins that vote for it
    summary: Tensor  # (step, 1, channel)


class Logits(NamedTuple):
    azimuth: Tensor  # (clip, step, azimuth)
    talkers: Tensor  # (clip, step, how many speak, from 0)
    presence: Tensor | None  # (clip, step, azimuth): that someone speaks from near there


class _Voice(nn.Module):
    """Hears the whole spectrum of the last second and a half, to tell speech from other sound."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.Linear(FRAMES_A_STEP * BINS * _LEVEL_CUES, _VOICE)
        self.bands = nn.Linear(BINS // _BINS_A_BAND * _COARSE, _VOICE, bias=False)
        self.blocks = nn.ModuleList(
            Block(_VOICE, dilation, looks_ahead=False, spans=0) for dilation in (1, 2, 4, 8, 3)
        )
        self.to_masks = nn.Linear(_VOICE, _COARSE, bias=False)

    def forward(self, cues: Tensor, coarse: Tensor, history: History) -> Tensor:
        """(clip, step, 1, channel)"""
        levels = cues[..., :_LEVEL_CUES].reshape(cues.shape[0], -1, 1, self.levels.in_features)
        bands = coarse.reshape(cues.shape[0], -1, 1, self.bands.in_features)
        x: Tensor = (self.levels(levels) + self.bands(bands)).relu_()
        for block in self.blocks:
            x = block(x, history)
        return functional.layer_norm(x, (_VOICE,))


class _Masker(nn.Module):
    """Bins are judged on their own cues, and on a coarser view of the last second and a half."""

    def __init__(self, is_first: bool) -> None:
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
        self.last = nn.Linear(_FINE, MAPS + VOTES + (1 if is_first else 3))
        self.voice = None if is_first else _Voice()

    def forward(self, cues: Tensor, layout: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """Masks (clip, frame, mask, bin), and a summary (clip, step, 1, channel)."""
        fine = (self.first(history.extended(cues, 1, 0)) + self.layout(layout)).relu_()
        coarse = self.down(fine)
        for block in self.blocks:
            coarse = block(coarse, history)
        summary = [highest(coarse), coarse.mean(dim=2, keepdim=True)]
        if self.voice:
            summary.append(self.voice(cues, coarse, history))
            coarse = coarse + self.voice.to_masks(summary[-1])
        # Each band's context serves its bins, in all the frames of its step.
        context = self.up(coarse).view(-1, 1, BINS, _FINE)
        mixed = (self.mix(fine).view(-1, FRAMES_A_STEP, BINS, _FINE) + context).relu_()
        masks = self.last.weight @ mixed.view_as(fine).transpose(2, 3) + self.last.bias[:, None]
        return masks.sigmoid(), torch.cat(summary, dim=3)


class _Head(nn.Module):
    """Blocks along time that all azimuths share, and the outputs that follow them."""

    def __init__(self, is_first: bool, *blocks: tuple[int, bool, int]) -> None:
        super().__init__()
        width = _FIRST_HEAD if is_first else _HEAD
        self.blocks = nn.ModuleList(
            Block(width, dilation, looks_ahead=ahead, spans=spans, bordered=True)
            for dilation, ahead, spans in blocks
        )
        self.azimuth = nn.Linear(width, 1, bias=False)
        self.presence = None if is_first else nn.Linear(width, 1)
        self.count = nn.Sequential(
            nn.Linear(2 * width, 48), nn.ReLU(), nn.Linear(48, MOST_COUNTED + 1)
        )

    def forward(self, x: Tensor, history: History, bordered: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, history, bordered)
        return x

    def logits(self, x: Tensor) -> Logits:
        azimuth = _LOGIT_GAIN * self.azimuth(x)[..., 0]
        attended = (azimuth.detach().softmax(dim=2)[:, :, None] @ x)[:, :, 0]
        talkers = self.count(torch.cat([attended, highest(x)[:, :, 0]], dim=2))
        return Logits(azimuth, talkers, self.presence(x)[..., 0] if self.presence else None)


class SteeredNetwork(Trainable):
    """The live head looks 0.12 s ahead. The offline head refines its work, and looks 1 s ahead.

    The first revision, which runs of 0.2.0 have, is narrower. It has no `_Voice`, no presence and
    no masks of its own for elevation.
    """

    def __init__(self, *, is_first: bool = False) -> None:
        super().__init__()
        width, summary = (_FIRST_HEAD, 2 * _COARSE) if is_first else (_HEAD, 2 * _COARSE + _VOICE)
        self.masker = _Masker(is_first)
        self.sharpness = nn.Parameter(torch.linspace(1.5, 3, MAPS)[:, None])
        self.embed = Conv(3 * MAPS + VOTES, width, (1, 3), bias=False)
        self.summarise = nn.Sequential(nn.Linear(summary, 48), nn.ReLU(), nn.Linear(48, width))
        self.live = _Head(is_first, (1, True, 1), (2, True, 1), (4, False, 0), (12, False, 0))
        self.offline = _Head(is_first, (6, True, 0), (14, True, 0), (2, True, 1))

    def decide(
        self, evidence: Evidence, bordered: Tensor, history: History, offline: bool
    ) -> list[Logits]:
        """Those of the live head; and, if asked, of the offline one."""
        level, best = evidence.level, evidence.best
        mean, top = level.mean(dim=3, keepdim=True), best.amax(dim=3, keepdim=True)
        peaks = ((best - top) * self.sharpness.exp()).exp() * (top - mean)
        maps = torch.cat(
            [2 * (level - mean), 2 * (best - mean), 2 * peaks, (evidence.tally / 2).log1p()], 2
        )
        maps = maps.transpose(2, 3).index_select(2, bordered)
        x = self.live(self.embed(maps) + self.summarise(evidence.summary), history, bordered)
        logits = [self.live.logits(x)]
        if offline:
            logits.append(self.offline.logits(self.offline(x, history, bordered)))
        return logits

    def loss(self, inputs: Inputs, targets: Tensor) -> Tensor:
        """Targets are (clip, step, [count, each talker's azimuth]), and NaN where not known."""
        steerer, grid = inputs.steerer, inputs.steerer.grid
        masks, summary = self.masker(inputs.cues, steerer.layout, History())
        sizes = [MAPS, VOTES, 1, masks.shape[2] - MAPS - VOTES - 1]
        steered, vote_weights, echoes, upright = masks.split(sizes, dim=2)
        power = steerer.maps(inputs.cross, steered, echoes)
        level, best = power[:, :, :, 0], power.max(dim=3).values
        evidence = Evidence(level, best, steerer.tally(inputs.votes, vote_weights), summary)
        count, azimuths_deg = targets[..., 0], targets[..., 1:]
        grid_deg = targets.new_tensor(grid.azimuths_deg)
        apart_deg = (azimuths_deg[..., None] - grid_deg + 180) % 360 - 180
        width_deg = max(_LEAST_TARGET_DEG, _TARGET_STEPS * grid.step_deg)
        wanted = (
            (-0.5 * (apart_deg / width_deg).square()).softmax(dim=3).nanmean(dim=2).nan_to_num()
        )
        classes = count.clamp(max=MOST_COUNTED).nan_to_num(-1).long().flatten()
        total: Tensor = -2 * torch.special.entr(wanted).sum()  # a perfect answer then costs 0
        near = (-0.5 * (apart_deg / _PRESENCE_DEG).square()).exp().nan_to_num().amax(dim=2)
        is_known = count == (~azimuths_deg.isnan()).sum(dim=2)
        cell = is_known[..., None] * (grid.step_deg / _PRESENCE_DEG / 2)
        for azimuth, counts, presence in self.decide(evidence, steerer.bordered, History(), True):
            total = total - (wanted * azimuth.log_softmax(dim=2)).sum()
            total = total + functional.cross_entropy(
                counts.flatten(0, 1), classes, ignore_index=-1, reduction="sum"
            )
            total = total + _peak_errors(azimuth, apart_deg / grid.step_deg).sum()
            if presence is not None:
                total = total + (cell * _binary_divergence(presence, near)).sum()
        total = total / (2 * count.numel())
        if inputs.probes and upright.numel():
            logits, true = inputs.probes.power(inputs.cross, upright), inputs.probes.wanted
            error = functional.kl_div(
                (_ELEVATION_GAIN * logits).log_softmax(dim=2), true, reduction="none"
            )
            total = total + _ELEVATION_WEIGHT * error.sum(dim=2).mean()
        return total


def _peak_errors(logits: Tensor, apart: Tensor) -> Tensor:
    """(clip, step): how many cells the mean of the peak round a talker is from them.

    The cross-entropy alone cares little for a fraction of a cell.
    """
    is_near, apart = apart.abs() <= MEAN_CELLS + 0.5, apart.nan_to_num()
    shares = torch.where(is_near, logits[:, :, None], _NEVER).softmax(dim=3) * is_near
    talkers = is_near.any(dim=3).sum(dim=2).clamp(min=1)
    return (shares * apart).sum(dim=3).abs().sum(dim=2) / talkers


def _binary_divergence(logits: Tensor, wanted: Tensor) -> Tensor:
    entropy: Tensor = torch.special.entr(wanted) + torch.special.entr(1 - wanted)
    return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none") - entropy
