"""CoLoC: a localizer that finds sources one at a time, and a classifier told where to listen."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

from asdl.features.arrays import Floats
from asdl.features.sets import intensity
from asdl.models.network import Model, Network, Shape, convolution, convolve
from asdl.models.networks.field import Busiest, Field

_STOP_BELOW = 0.5
_JITTER = 0.07  # for each axis: about 5° in all
_ELSEWHERE, _HERE_DEG = 0.1, 25.0  # the share of clips in which the classifier looks at random
_FOCUS = 1.0


class _Conditioned(nn.Module):
    """A CRNN whose first maps are scaled and shifted by an embedding of each frame's directions."""

    def __init__(self, channels: int, shape: Shape, outputs: int) -> None:
        super().__init__()
        each = shape.settings.frames_per_label
        self.embed = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 64))
        self.first = nn.Sequential(
            nn.Conv2d(channels, 32, (each, 3), (each, 1), (0, 1), bias=False), nn.BatchNorm2d(32)
        )
        self.blocks = nn.Sequential(
            nn.ReLU(),
            nn.AvgPool2d((1, 2)),
            *convolution(32, 48),
            nn.AvgPool2d((1, 2)),
            *convolution(48, 64),
            nn.AvgPool2d((1, 2)),
        )
        self.flat = nn.Sequential(nn.Linear(8 * shape.width, 192), nn.LayerNorm(192), nn.ReLU())
        self.recurrent = nn.GRU(192, 96, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Linear(192, 192), nn.ReLU(), nn.Linear(192, outputs))

    def forward(self, planes: Tensor, directions: Tensor) -> Tensor:
        """`directions` is (clip, frame, any, xyz), with the origin for none."""
        given = directions.any(dim=-1, keepdim=True)
        embedded = (self.embed(directions) * given).sum(dim=2) / given.sum(dim=2).clamp(min=1)
        gain, shift = embedded.mT[..., None].chunk(2, dim=1)
        maps = convolve(lambda x: self.blocks(self.first(x) * (1 + gain) + shift), planes)
        sequence = self.flat(maps.permute(0, 2, 3, 1).flatten(2))
        outputs: Tensor = self.head(sequence + self.recurrent(sequence)[0])
        return outputs


class Coloc(Network):
    """With intensity vectors, both networks also see which bins point in their directions."""

    def __init__(self, shape: Shape, most: int | None = None) -> None:
        super().__init__()
        self.classes, self.most = (
            shape.labelling.events.classes,
            most or shape.labelling.events.overlap,
        )
        self.frames_per_label = shape.settings.frames_per_label
        axes = [intensity.component(channel) for channel in intensity.XYZ]
        self.axes = [shape.planes.index(plane) for plane in axes if plane in shape.planes]
        self.busiest = Busiest()
        self.localizer = _Conditioned(10 if self.axes else shape.channels, shape, 3)
        self.classifier = _Conditioned(4 if self.axes else shape.channels, shape, self.classes + 1)

    def locate(self, features: Tensor, found: Tensor) -> Tensor:
        """One more direction for each frame, or something near the origin."""
        if self.axes:
            field = Field(features[:, self.axes], found.shape[1])
            near = field.near(found)
            hint = self.busiest(field, (field.length * (1 - near)).square().square())
            steady = hint.mT.repeat_interleave(self.frames_per_label, dim=2)[..., None]
            planes = [features[:, :1], field.vectors * (1 - near), field.length, near]
            planes += [field.near(hint[:, :, None]) * field.length, steady.expand_as(field.vectors)]
            features = torch.cat(planes, dim=1)
        direction: Tensor = self.localizer(features, found)
        return direction

    def classify(self, features: Tensor, direction: Tensor) -> Tensor:
        """Logits of each class, and then of there being nothing in that direction."""
        if self.axes:
            field, level = Field(features[:, self.axes], direction.shape[1]), features[:, :1]
            near = field.near(direction[:, :, None])
            features = torch.cat([level, field.length, near * field.length, near * level], dim=1)
        logits: Tensor = self.classifier(features, direction[:, :, None])
        return logits

    def forward(self, features: Tensor) -> Tensor:
        frames = features.shape[2] // self.frames_per_label
        found = features.new_zeros(len(features), frames, self.most, 3)
        going = torch.ones_like(found[:, :, 0, :1], dtype=torch.bool)
        for step in range(self.most):
            vector = self.locate(features, found)
            going &= vector.norm(dim=-1, keepdim=True) >= _STOP_BELOW
            found[:, :, step] = functional.normalize(vector, dim=-1) * going
        tracks, present = (
            torch.from_numpy(a).to(found.device) for a in _tracked(found.cpu().numpy())
        )
        logits = [self.classify(features, track) for track in tracks.unbind(2)]
        kinds = torch.stack(logits, dim=2).argmax(dim=-1).where(present, self.classes)[..., None]
        return torch.cat([tracks * (kinds < self.classes), kinds], dim=-1)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        known, places = ~targets[:, :, 0, 3].isnan(), targets[..., :3].nan_to_num()
        kinds = targets[..., 3].nan_to_num(self.classes).long()
        jittered = functional.normalize(places + _JITTER * torch.randn_like(places), dim=-1)
        each = self._locating(features, places, jittered, kinds < self.classes)
        return ((each + self._classifying(features, places, jittered, kinds)) * known).mean()

    def _locating(
        self, features: Tensor, places: Tensor, jittered: Tensor, present: Tensor
    ) -> Tensor:
        """Told some of the sources, it is to give the nearest of the rest, or else the origin."""
        clips, _, tracks = present.shape
        order = torch.rand(clips, 1, tracks, device=places.device).where(present, 2)
        steps = torch.randint(tracks, (clips, 1, 1), device=places.device)
        told = present & (order.argsort().argsort() < steps)
        vector, left = self.locate(features, jittered * told[..., None]), present & ~told
        nearest: Tensor = (
            (vector[:, :, None] - places).norm(dim=-1).where(left, torch.inf).amin(dim=-1)
        )
        return nearest.where(left.any(dim=-1), vector.norm(dim=-1))

    def _classifying(
        self, features: Tensor, places: Tensor, jittered: Tensor, kinds: Tensor
    ) -> Tensor:
        """A focal loss on one source of each frame; or, at times, on a direction at random."""
        clips, count = len(kinds), (kinds < self.classes).sum(dim=-1)
        row = torch.randint(720_720, (clips, 1), device=kinds.device) % count.clamp(min=1)
        direction = jittered.take_along_dim(row[..., None, None], dim=2)[:, :, 0]
        stray = (count == 0) | (torch.rand(clips, 1, device=kinds.device) < _ELSEWHERE)
        anywhere = functional.normalize(torch.randn_like(direction[:, :1]), dim=-1)
        direction = anywhere.where(stray[..., None], direction)
        cosine, row = (places * direction[:, :, None]).sum(dim=-1).max(dim=-1)
        there = cosine > float(np.cos(np.radians(_HERE_DEG)))
        wanted = kinds.take_along_dim(row[..., None], dim=2)[..., 0].where(there, self.classes)
        cross_entropy = functional.cross_entropy(
            self.classify(features, direction).mT, wanted, reduction="none"
        )
        return cross_entropy * (1 - (-cross_entropy).exp()) ** _FOCUS


def _tracked(found: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Directions (clip, frame, track, xyz) reordered to follow sources, and which are present.

    The localizer's order may change from frame to frame, and the classifier listens over time. So
    each direction joins the track that was nearest, and a track holds its place through gaps.
    """
    tracks, present = np.zeros_like(found), np.zeros(found.shape[:3], bool)
    for clip, frames in enumerate(found):
        last = np.zeros_like(frames[0])
        for frame, directions in enumerate(frames):
            directions = directions[directions.any(axis=1)]
            nearness = np.where(last.any(axis=1), directions @ last.T, 0.8).clip(0.7)
            rows, columns = linear_sum_assignment(nearness, maximize=True)
            for column, row in zip(columns, rows, strict=True):
                if not last[column].any():
                    tracks[clip, :frame, column] = directions[row]
                last[column], present[clip, frame, column] = directions[row], True
            tracks[clip, frame] = last
    return tracks, present


_COLOC = Model(
    build=Coloc, task="seld", epochs=40, rate=2e-3, augment=True, weight_decay=0.05, family="coloc"
)
# All learn alike. They stop at the manifest's overlap limit, or after 2 or 3 events.
COLOCS = {"coloc": _COLOC} | {
    f"max-ov{most}": replace(_COLOC, build=partial(Coloc, most=most)) for most in (2, 3)
}
