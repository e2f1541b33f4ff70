"""A network that looks at one label frame at a time."""

import torch
from torch import Tensor, nn

from asdl.models.network import Model, Network, Shape, ViewHead, miss, position_of


class Dense(Network):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(shape.channels * shape.width, 64), nn.ReLU())
        self.head = ViewHead(64, shape)

    def _outputs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        out = self.head(self.trunk(features.transpose(1, 2).flatten(2)))
        return out[..., :-1], out[..., -1].sigmoid()

    def forward(self, features: Tensor) -> Tensor:
        place, confidence = self._outputs(features)
        return torch.stack([position_of(place), confidence], dim=-1)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        place, confidence = self._outputs(features)
        position, active = targets.unbind(-1)  # each is NaN where it is not known
        activity_error = (confidence - active.nan_to_num()) * ~active.isnan()
        return miss(place, position).abs().mean() + activity_error.square().mean()


DENSE = Model(build=Dense, epochs=20, rate=3e-3, time_pool=16)
