"""Geometry and signal processing: arrays in, arrays out."""

from asdl.features.compute import compute
from asdl.features.custom import plane_kind
from asdl.features.errors import AsdlError
from asdl.features.planes import Feature, Plane, Scaling
from asdl.features.registry import FEATURES

__all__ = ["FEATURES", "AsdlError", "Feature", "Plane", "Scaling", "compute", "plane_kind"]
