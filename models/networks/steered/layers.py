"""Layers that take their context in time from a `History`, so that they can run on a stream.

Tensors are (clip, time, place, channel), where a place is a frequency band or an azimuth.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class History:
    """Gives each layer its context in time. Before and after a clip there are zeros."""

    def extended(self, x: Tensor, behind: int, ahead: int) -> Tensor:
        return functional.pad(x, (0, 0, 0, 0, behind, ahead))


class Conv(nn.Conv2d):
    """Over time and place."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def highest(x: Tensor) -> Tensor:
    """Each channel's maximum over the places, as one place."""
    if torch.onnx.is_in_onnx_export():  # a graph's count of places is not fixed
        return x.amax(dim=2, keepdim=True)
    # The gradient of a pool is far cheaper than that of amax.
    return functional.max_pool2d(x.permute(0, 3, 1, 2), (1, x.shape[2])).permute(0, 2, 3, 1)


class Block(nn.Module):
    """A residual block: along time, then across places, with the maxima over all places.

    Its three taps in time are `dilation` apart. With `looks_ahead`, the last lies in the future.
    It also mixes the places that are `spans` to each side, unless that is 0. Past the last
    places there are zeros, unless it is `bordered`.
    """

    def __init__(
        self, channels: int, dilation: int, *, looks_ahead: bool, spans: int, bordered: bool = False
    ) -> None:
        super().__init__()
        self.ahead = dilation if looks_ahead else 0
        self.behind, self.spans = 2 * dilation - self.ahead, spans
        self.along = Conv(channels, channels, (3, 1), dilation=(dilation, 1), bias=False)
        self.context = nn.Linear(channels, channels)
        self.across: Conv | nn.Linear = nn.Linear(channels, channels, bias=False)
        if spans:
            self.across = Conv(
                channels, channels, (1, 3), 1, (0, 0 if bordered else spans), (1, spans), bias=False
            )
        with torch.no_grad():
            self.across.weight *= 0.3

    def forward(self, x: Tensor, history: History, bordered: Tensor | None = None) -> Tensor:
        """`bordered` lists the places with a neighbour at each end."""
        x = history.extended(x, self.behind, self.ahead)
        y: Tensor = self.along(x)
        y = (y + self.context(highest(y)).expand_as(y)).relu_()  # ONNX Runtime broadcasts slowly
        if self.spans and bordered is not None:
            y = y.index_select(2, bordered)
        change: Tensor = self.across(y)
        return x[:, self.behind : -self.ahead or None] + change
