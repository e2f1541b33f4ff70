"""What an estimator is told of a recording, before it hears any of it."""

from dataclasses import dataclass

import numpy as np

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles, Floats
from asdl.features.planes import Subset
from asdl.features.settings import Settings


@dataclass(frozen=True)
class Cameras:
    """By default there is one view, all the way round."""

    field_of_view_deg: float = 360
    axes_deg: tuple[float, ...] = (0.0,)
    width_px: float | None = None
    sector_deg: float = 360  # all that they cover, centred on x

    def in_views(
        self, azimuth_deg: Doubles, confidence: Doubles, elevation_deg: Doubles | None = None
    ) -> Floats:
        """(row, view, [position, confidence, any elevation]).

        A talker outside a view is past its edge.
        """
        place = geometry.image_position(azimuth_deg[:, None], self.field_of_view_deg, self.axes_deg)
        fields = [place, confidence[:, None]]
        if elevation_deg is not None:
            fields.append(elevation_deg[:, None])
        return np.stack(np.broadcast_arrays(*fields), axis=-1, dtype=np.float32)

    def azimuths_deg(self, positions: Doubles) -> Doubles:
        """From (row, view)."""
        return geometry.azimuth_of(positions, self.field_of_view_deg, self.axes_deg)


@dataclass(frozen=True)
class Setup:
    settings: Settings
    subset: Subset  # the microphones to use
    mics: str  # that subset's name
    feature: str  # the planes that a store gives, or that are computed for `Sound.clips`
    cameras: Cameras = Cameras()

    @property
    def positions(self) -> Doubles:
        return self.array_model.positions

    @property
    def array_model(self) -> ArrayModel:
        return self.settings.array.model(self.subset)

    @property
    def fps(self) -> float:
        return float(self.settings.fps)
