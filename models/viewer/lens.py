"""Where a camera that looks along x sees a direction."""

import math
from dataclasses import dataclass

from asdl.features import geometry
from asdl.features.errors import AsdlError

ALL_ROUND_DEG, _WIDEST_FLAT_DEG = 360, 170


@dataclass(frozen=True)
class Sighting:
    right: float  # from 0 at the picture's left edge to 1 at its right
    down: float  # from 0 at its top to 1 at its bottom
    outside_deg: float | None = None  # out of view, the way to look: anticlockwise from the right


def check_field_of_view(field_of_view_deg: float) -> None:
    if not 1 <= field_of_view_deg <= _WIDEST_FLAT_DEG and field_of_view_deg != ALL_ROUND_DEG:
        raise AsdlError(
            f"--field-of-view is {field_of_view_deg:g}. Give 1 to {_WIDEST_FLAT_DEG} for a flat "
            f"picture, or {ALL_ROUND_DEG} for an equirectangular one."
        )


@dataclass(frozen=True)
class Lens:
    """A pinhole; or all round, an equirectangular picture with x in its middle."""

    field_of_view_deg: float  # from the left edge to the right
    aspect: float  # width over height

    def sighting(self, azimuth_deg: float, elevation_deg: float) -> Sighting:
        """What is out of view is at the edge that leads to it."""
        if self.field_of_view_deg == ALL_ROUND_DEG:
            right = float(geometry.image_position(azimuth_deg, ALL_ROUND_DEG))
            return Sighting(right, 0.5 - elevation_deg / 180)
        ahead, left, up = geometry.direction(azimuth_deg, elevation_deg).tolist()
        half_width = max(ahead, 0) * math.tan(math.radians(self.field_of_view_deg / 2))
        reach = max(abs(left), abs(up) * self.aspect, 1e-30)
        if reach <= half_width:
            return Sighting(0.5 - left / half_width / 2, 0.5 - up * self.aspect / half_width / 2)
        if ahead <= 0:  # one turns to find someone behind, however high they are
            left, up, reach = math.copysign(1, left), 0, 1
        outside_deg = math.degrees(math.atan2(up, -left))
        return Sighting(0.5 - left / reach / 2, 0.5 - up * self.aspect / reach / 2, outside_deg)
