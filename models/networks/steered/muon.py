"""Muon (Jordan et al., 2024): momentum, made orthogonal for each weight matrix.

Every direction of a layer then learns at one pace, which suits a short training of a small network.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM, _ITERATIONS = 0.92, 5
_QUINTIC = 3.4445, -4.7750, 2.0315  # takes every singular value near to 1
_ADAMS_STEP = 0.2  # the usual RMS of Adam's update, so that one rate serves both
_NARROWEST = 8


class Muon(torch.optim.AdamW):
    """Biases and thin matrices are left to AdamW."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        matrices, rest = list[Tensor](), list[Tensor]()
        for parameter in parameters:
            is_wide = parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _NARROWEST
            (matrices if is_wide else rest).append(parameter)
        groups: list[dict[str, Any]] = [{"params": rest, "weight_decay": 0}, {"params": matrices}]
        super().__init__(groups, weight_decay=weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        nn.utils.clip_grad_norm_([p for group in self.param_groups for p in group["params"]], 2.0)
        group = self.param_groups[1]
        for weights in group["params"]:
            gradient, weights.grad = weights.grad, None  # so that AdamW passes over it
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            self.state[weights].setdefault("step", torch.zeros(()))  # AdamW loads none without
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonal(gradient.lerp(momentum, _MOMENTUM).flatten(1))
            size = group["lr"] * _ADAMS_STEP * max(update.shape) ** 0.5
            weights.mul_(1 - group["lr"] * group["weight_decay"])
            weights.sub_(update.reshape(weights.shape), alpha=size)
        super().step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _QUINTIC
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
