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
    convolve,
    miss,
    position_of,
)

_EPOCHS = 50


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
        maps = convolve(self.blocks, features, bfloat16=self.training)
        sequence, _ = self.recurrent(maps.mean(dim=3).transpose(1, 2))
        out = self.head(self.dense(sequence))
        place = out[..., :-1]
        return place.sigmoid() if place.shape[-1] == 1 else place, out[..., -1].sigmoid()

    def forward(self, features: Tensor) -> Tensor:
        place, confidence = self._outputs(features)
        return torch.stack([position_of(place), confidence], dim=-1)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        place, confidence = self._outputs(features)
        position, active = targets.unbind(-1)
        activity_error = (confidence - active.nan_to_num()) * ~active.isnan()
        return (miss(place, position).square().sum(-1) + activity_error.square()).sum(dim=1).mean()


def _rate_factor(done: float, epochs: int) -> float:
    """Fixed for 30 of 50 epochs, then 10% less each epoch. Other lengths keep that shape."""
    return 0.9 ** max(0, int(done * _EPOCHS / epochs) - 29)


PAPER = Model(
    build=PaperCrnn,
    epochs=_EPOCHS,
    rate=1e-4,
    feature_rates={"gcc-ref": 5e-4, "gcc": 5e-4, "salsa-lite": 7e-5},  # of the authors' models
    rate_factor=_rate_factor,
    batch_clips=32,
    epoch_per_view=True,
    # float32 input, and the maps and gradients of 64 + 32 + 16 + 8 filters a bin, six times over
    training_bytes=lambda shape: 4 * shape.width * (2 * shape.channels + 6 * 120),
)
