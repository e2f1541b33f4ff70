"""The search that every CoLoC makes, and the losses that teach it."""

from typing import Any

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from asdl.features.arrays import Floats
from asdl.models.network import Network, Shape
from asdl.models.networks.coloc.sphere import nearness

_STOP_BELOW = 0.5
_JITTER = 0.07  # for each axis: about 5° in all
_ELSEWHERE, _HERE_DEG = 0.05, 25.0  # the share of clips in which the classifier looks at random
_FOCUS, _LABEL_SMOOTHING = 1.0, 0.05
_SAME_SOURCE_DEG, _SAME_SOURCE_FRAMES = 10.0, 10.0


class Coloc(Network):
    """Directions are unit vectors (clip, frame, any, xyz), with the origin for none."""

    def __init__(self, shape: Shape, most: int | None = None) -> None:
        super().__init__()
        self.classes = shape.labelling.events.classes
        self.most = most or shape.labelling.events.overlap
        self.frames_per_label = shape.settings.frames_per_label

    def hear(self, features: Tensor) -> Any:
        """What `locate` and `classify` are given."""
        return features

    def locate(self, heard: Any, found: Tensor) -> Tensor:
        """One more direction for each frame, or something near the origin."""
        raise NotImplementedError

    def classify(self, heard: Any, direction: Tensor) -> Tensor:
        """Logits of each class, and then of there being nothing in that direction."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        frames, heard = features.shape[2] // self.frames_per_label, self.hear(features)
        found = features.new_zeros(len(features), frames, self.most, 3)
        going = torch.ones_like(found[:, :, 0, :1], dtype=torch.bool)
        for step in range(self.most):
            vector = self.locate(heard, found)
            going &= vector.norm(dim=-1, keepdim=True) >= _STOP_BELOW
            found[:, :, step] = functional.normalize(vector, dim=-1) * going
        tracks, present = _as_tracks(found)
        logits = torch.stack([self.classify(heard, track) for track in tracks.unbind(2)], dim=2)
        kinds = self.agreed(logits, tracks, present).argmax(dim=-1).where(present, self.classes)
        return torch.cat([tracks * (kinds < self.classes)[..., None], kinds[..., None]], dim=-1)

    def agreed(self, logits: Tensor, tracks: Tensor, present: Tensor) -> Tensor:
        """A source keeps its class, so frames that are near in time and direction vote together.

        Whether there is anything there stays each frame's own decision.
        """
        chances, places = logits.softmax(dim=-1).flatten(1, 2), tracks.flatten(1, 2)
        frames = torch.arange(places.shape[1], device=places.device) // tracks.shape[2]
        in_time = (-(frames[:, None] - frames).abs() / _SAME_SOURCE_FRAMES).exp()
        weights = in_time * nearness(places @ places.mT, _SAME_SOURCE_DEG)
        votes = (weights * present.flatten(1)[:, None]) @ chances[..., :-1]
        is_empty = chances[..., -1:] > 0.5
        return torch.cat([votes, torch.where(is_empty, torch.inf, 0)], dim=-1).view_as(logits)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        known, places = ~targets[:, :, 0, 3].isnan(), targets[..., :3].nan_to_num()
        kinds, heard = targets[..., 3].nan_to_num(self.classes).long(), self.hear(features)
        present = kinds < self.classes
        order = torch.rand(len(places), 1, places.shape[2], device=places.device).where(present, 2)
        steps = torch.randint(places.shape[2], (len(places), 1, 1), device=places.device)
        told = present & (order.argsort().argsort() < steps)
        found = _jittered(places) * told[..., None]
        locating = self.locating_loss(heard, found, places, present & ~told, known)
        return locating + (self._classifying_loss(heard, places, kinds) * known).mean()

    def locating_loss(
        self, heard: Any, found: Tensor, places: Tensor, left: Tensor, known: Tensor
    ) -> Tensor:
        """Told some of the sources, it is to give the nearest of the rest, or else the origin."""
        vector = self.locate(heard, found)
        apart: Tensor = (vector[:, :, None] - places).norm(dim=-1)
        nearest = apart.where(left, torch.inf).amin(dim=-1)
        return (nearest.where(left.any(dim=-1), vector.norm(dim=-1)) * known).mean()

    def _classifying_loss(self, heard: Any, places: Tensor, kinds: Tensor) -> Tensor:
        """A focal loss along one track of each clip; or, at times, in a direction at random."""
        tracks, present = _as_tracks(places)
        row = torch.multinomial(present.sum(dim=1) + 1e-3, 1)
        direction = tracks.take_along_dim(row[..., None, None], dim=2)[:, :, 0]
        stray = ~direction.any(dim=-1) | (torch.rand(row.shape, device=row.device) < _ELSEWHERE)
        anywhere = functional.normalize(torch.randn_like(direction[:, :1]), dim=-1)
        direction = _jittered(anywhere.where(stray[..., None], direction))
        cosine, row = (places * direction[:, :, None]).sum(dim=-1).max(dim=-1)
        there = cosine > float(np.cos(np.radians(_HERE_DEG)))
        wanted = kinds.take_along_dim(row[..., None], dim=2)[..., 0].where(there, self.classes)
        cross_entropy = functional.cross_entropy(
            self.classify(heard, direction).mT,
            wanted,
            reduction="none",
            label_smoothing=_LABEL_SMOOTHING,
        )
        return cross_entropy * (1 - (-cross_entropy).exp()) ** _FOCUS


def _jittered(directions: Tensor) -> Tensor:
    return functional.normalize(directions + _JITTER * torch.randn_like(directions), dim=-1)


def _as_tracks(found: Tensor) -> tuple[Tensor, Tensor]:
    tracks, present = _tracked(found.cpu().numpy())
    return torch.from_numpy(tracks).to(found.device), torch.from_numpy(present).to(found.device)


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
            rows, columns = scipy.optimize.linear_sum_assignment(nearness, maximize=True)
            for column, row in zip(columns, rows, strict=True):
                if not last[column].any():
                    tracks[clip, :frame, column] = directions[row]
                last[column], present[clip, frame, column] = directions[row], True
            tracks[clip, frame] = last
    return tracks, present
