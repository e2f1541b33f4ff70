"""Geometry and signal processing: arrays in, arrays out."""

from asdl.features.errors import AsdlError
from asdl.features.registry import FEATURES
from asdl.features.whole import compute

__all__ = ["FEATURES", "AsdlError", "compute"]
