"""Directions as unit vectors."""

import math

import torch
from torch import Tensor

_GOLDEN_ANGLE = 2.399963


def on_sphere(azimuth: Tensor, z: Tensor) -> Tensor:
    flat = (1 - z * z).sqrt()
    return torch.stack([flat * azimuth.cos(), flat * azimuth.sin(), z], dim=-1).reshape(-1, 3)


def even_directions(count: int) -> Tensor:
    """(direction, xyz), on a Fibonacci spiral."""
    steps = torch.arange(count) + 0.5
    return on_sphere(steps * _GOLDEN_ANGLE, 1 - 2 * steps / count)


def nearness(cosine: Tensor, width_deg: float) -> Tensor:
    """1 in the same direction, and falling like a Gaussian of that deviation."""
    # The floor keeps products with it clear of denormal numbers, which are slow.
    return ((cosine - 1) / math.radians(width_deg) ** 2).clamp(min=-20).exp()
