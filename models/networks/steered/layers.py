"""Layers that give the same result whether a recording comes whole or in pieces.

Tensors are (clip, time, place, channel), where a place is a frequency band or an azimuth.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass
class History:
    """The end of each layer's input so far. With `ends`, no more is coming."""

    tails: dict[nn.Module, Tensor] = field(default_factory=dict)
    ends: bool = True

    def extended(self, layer: nn.Module, x: Tensor, behind: int, ahead: int) -> Tensor:
        """`x` with its context in time. Before the start and after the end there are zeros."""
        if layer in self.tails:
            x = torch.cat([self.tails[layer], x], dim=1)
            padding = 0, ahead if self.ends else 0
        else:
            padding = behind, ahead if self.ends else 0
        if any(padding):
            x = functional.pad(x, (0, 0, 0, 0, *padding))
        if not self.ends:
            self.tails[layer] = x[:, -(behind + ahead) :]
        return x


def padded(x: Tensor, places: int, edge: str) -> Tensor:
    """`edge` is "wrap" round a circle, or "mirror" at the ends of a line."""
    if edge == "wrap":
        before, after = x[:, :, -places:], x[:, :, :places]
    else:
        before, after = x[:, :, 1 : places + 1].flip(2), x[:, :, -places - 1 : -1].flip(2)
    return torch.cat([before, x, after], dim=2)


class Conv(nn.Conv2d):
    """Over time and place."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def highest(x: Tensor) -> Tensor:
    """Each channel's maximum over the places, as one place."""
    return functional.max_pool2d(x.permute(0, 3, 1, 2), (1, x.shape[2])).permute(0, 2, 3, 1)


class Block(nn.Module):
    """A residual block: along time, then across places, with the maxima over all places.

    Its three taps in time are `dilation` apart. With `looks_ahead`, the last lies in the future.
    It also mixes the places that are `spans` to each side, unless that is 0.
    """

    def __init__(self, channels: int, dilation: int, *, looks_ahead: bool, spans: int) -> None:
        super().__init__()
        self.ahead = dilation if looks_ahead else 0
        self.behind, self.spans = 2 * dilation - self.ahead, spans
        self.along = Conv(channels, channels, (3, 1), dilation=(dilation, 1), bias=False)
        self.context = nn.Linear(channels, channels)
        self.across: Conv | nn.Linear = nn.Linear(channels, channels, bias=False)
        if spans:
            self.across = Conv(channels, channels, (1, 3), dilation=(1, spans), bias=False)
        with torch.no_grad():
            self.across.weight *= 0.3

    def forward(self, x: Tensor, history: History, edge: str) -> Tensor:
        x = history.extended(self, x, self.behind, self.ahead)
        if x.shape[1] <= self.behind + self.ahead:
            return x[:, :0]
        # A stream's tensors are so small that calls are its cost, so these go straight to torch.
        along, context, across = self.along, self.context, self.across
        y = torch.conv2d(x.permute(0, 3, 1, 2), along.weight, dilation=along.dilation)
        top = torch.max_pool2d(y, (1, y.shape[3])).permute(0, 2, 3, 1)
        y = (y.permute(0, 2, 3, 1) + functional.linear(top, context.weight, context.bias)).relu_()
        if isinstance(across, Conv):
            margin = (0, self.spans) if edge == "zeros" else (0, 0)
            y = (y if edge == "zeros" else padded(y, self.spans, edge)).permute(0, 3, 1, 2)
            y = torch.conv2d(y, across.weight, None, 1, margin, across.dilation).permute(0, 2, 3, 1)
        else:
            y = functional.linear(y, across.weight)
        return x.narrow(1, self.behind, y.shape[1]) + y
