"""The CRNN of Berghi and Jackson: their Table 2, equation 2 and schedule."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from asdl.models.network import (
    Model,
    Network,
    Shape,
    ViewHead,
    convolution,
    half_precision,
    miss,
    position_of,
)


class PaperCrnn(Network):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.blocks = nn.Sequential()
        for inputs, width in pairwise((shape.channels, 64, 128, 256, 512)):
            self.blocks.extend(
                [*convolution(inputs, width), *convolution(width, width), nn.AvgPool2d(2)]
            )
        self.recurrent = nn.GRU(512, 256, num_layers=2, batch_first=True, bidirectional=True)
        self.dense = nn.Linear(512, 32)
        self.head = ViewHead(32, shape)

    def _outputs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        with half_precision(features):
            maps = self.blocks(features.contiguous(memory_format=torch.channels_last))
        sequence, _ = self.recurrent(maps.float().mean(dim=3).transpose(1, 2))
        out = self.head(self.dense(sequence))
        place = out[..., :-1]
        return place.sigmoid() if place.shape[-1] == 1 else place, out[..., -1].sigmoid()

    def forward(self, features: Tensor) -> Tensor:
        place, confidence = self._outputs(features)
        return torch.stack([position_of(place), confidence], dim=-1)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        place, confidence = self._outputs(features)
        position, active = targets.unbind(-1)
        doubt = (confidence - active.nan_to_num()) * ~active.isnan()
        return (miss(place, position).square().sum(-1) + doubt.square()).sum(dim=1).mean()


PAPER = Model(
    build=PaperCrnn,
    epochs=50,
    rate=1e-4,
    rate_factor=lambda done, _: 0.9 ** max(0, int(done) - 29),
    # The paper's batch is 32 (clip, view) pairs. So is ours, which keeps its steps per epoch.
    batch_clips=lambda shape: max(2, round(32 / shape.views.count)),
)
