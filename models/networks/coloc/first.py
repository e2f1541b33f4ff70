"""Revision 0 of CoLoC, which saved runs still use. Only intensity vectors give it geometry."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asdl.features.sets import intensity
from asdl.models.network import Shape
from asdl.models.networks.coloc.conditioned import ConditionedCrnn
from asdl.models.networks.coloc.search import Coloc
from asdl.models.networks.coloc.sphere import even_directions, on_sphere

_AZIMUTHS, _HEIGHTS = 36, 12  # cells of equal area, into which vectors are sorted
_CANDIDATES = 192


class Field:
    """A batch's vectors (clip, xyz, time, bin). A long one comes from a bin with one source."""

    def __init__(self, vectors: Tensor, frames: int) -> None:
        self.vectors, self.length = vectors, vectors.square().sum(dim=1, keepdim=True).sqrt()
        units = vectors / (self.length + 1e-3)
        self.units = units.reshape(len(vectors), 3, frames, -1).transpose(1, 2)

    def near(self, directions: Tensor) -> Tensor:
        """For each bin, 1 if it points in one of its label frame's directions; ½ at 24° away."""
        cosine = (directions @ self.units).amax(dim=2).clamp(min=0)
        return cosine.reshape(self.length.shape).square().square().square()


class Busiest(nn.Module):
    """The direction in which most weight points, in each label frame and its neighbours."""

    candidates: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        candidates = even_directions(_CANDIDATES)
        middles = (2 * (torch.arange(count) + 0.5) / count - 1 for count in (_AZIMUTHS, _HEIGHTS))
        half_turns, z = torch.meshgrid(*middles, indexing="ij")
        spread = (on_sphere(torch.pi * half_turns, z) @ candidates.T).clamp(min=0) ** 32
        self.register_buffer("candidates", candidates, persistent=False)
        self.register_buffer("spread", spread, persistent=False)

    def forward(self, field: Field, weights: Tensor) -> Tensor:
        """(clip, frame, xyz)"""
        x, y, z = field.units.unbind(2)
        column = (
            ((torch.atan2(y, x) / torch.pi + 1) * (_AZIMUTHS / 2)).long().clamp(0, _AZIMUTHS - 1)
        )
        cell = column * _HEIGHTS + ((z + 1) * (_HEIGHTS / 2)).long().clamp(0, _HEIGHTS - 1)
        cells = x.new_zeros(*x.shape[:2], len(self.spread))
        votes = cells.scatter_add_(2, cell, weights.reshape(x.shape)) @ self.spread
        votes = votes / (votes.amax(dim=-1, keepdim=True) + 1).sqrt()
        votes = votes + 3 * functional.avg_pool1d(votes.mT, 5, 1, 2).mT
        return self.candidates[votes.argmax(dim=-1)]


class FirstColoc(Coloc):
    def __init__(self, shape: Shape, most: int | None = None) -> None:
        super().__init__(shape, most)
        axes = [intensity.component(channel) for channel in intensity.XYZ]
        self.axes = [shape.planes.index(plane) for plane in axes if plane in shape.planes]
        self.busiest = Busiest()
        self.localizer = ConditionedCrnn(10 if self.axes else shape.channels, shape, 3)
        self.classifier = ConditionedCrnn(
            4 if self.axes else shape.channels, shape, self.classes + 1
        )

    def locate(self, heard: Tensor, found: Tensor) -> Tensor:
        if self.axes:
            field = Field(heard[:, self.axes], found.shape[1])
            near = field.near(found)
            hint = self.busiest(field, (field.length * (1 - near)).square().square())
            steady = hint.mT.repeat_interleave(self.frames_per_label, dim=2)[..., None]
            planes = [heard[:, :1], field.vectors * (1 - near), field.length, near]
            planes += [field.near(hint[:, :, None]) * field.length, steady.expand_as(field.vectors)]
            heard = torch.cat(planes, dim=1)
        direction: Tensor = self.localizer(heard, found)
        return direction

    def classify(self, heard: Tensor, direction: Tensor) -> Tensor:
        if self.axes:
            field, level = Field(heard[:, self.axes], direction.shape[1]), heard[:, :1]
            near = field.near(direction[:, :, None])
            heard = torch.cat([level, field.length, near * field.length, near * level], dim=1)
        logits: Tensor = self.classifier(heard, direction[:, :, None])
        return logits

    def agreed(self, logits: Tensor, tracks: Tensor, present: Tensor) -> Tensor:
        return logits
