"""What CoLoC reads off intensity vectors, so that its networks need not learn geometry."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_AZIMUTHS, _HEIGHTS = 36, 12  # cells of equal area, into which vectors are sorted
_CANDIDATES = 192
_GOLDEN_ANGLE = 2.399963


def _on_sphere(azimuth: Tensor, z: Tensor) -> Tensor:
    flat = (1 - z * z).sqrt()
    return torch.stack([flat * azimuth.cos(), flat * azimuth.sin(), z], dim=-1).reshape(-1, 3)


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
        steps = torch.arange(_CANDIDATES) + 0.5
        candidates = _on_sphere(steps * _GOLDEN_ANGLE, 1 - 2 * steps / _CANDIDATES)
        middles = (2 * (torch.arange(count) + 0.5) / count - 1 for count in (_AZIMUTHS, _HEIGHTS))
        half_turns, z = torch.meshgrid(*middles, indexing="ij")
        spread = (_on_sphere(torch.pi * half_turns, z) @ candidates.T).clamp(min=0) ** 32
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
