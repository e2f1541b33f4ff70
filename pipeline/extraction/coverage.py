"""The directions that a store's lags have to hold: those of the labels, and of the cameras."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.mic_array import MicArray
from asdl.pipeline.corpus.labelling import Labelling, Views
from asdl.pipeline.corpus.labels.talker import AZIMUTH, X, end_to_end, with_offsets

# Cameras whose axes all lie within this angle of the array's are taken to be aimed along it.
AIMING_ERROR_DEG = 10.0
_SWEEP_POINTS = 361


@dataclass(frozen=True)
class Directions:
    """Azimuths in degrees, in the array's frame."""

    views: Views  # with the offsets that turned pixels into azimuths
    labelled: Doubles
    viewed: Doubles  # all that the cameras see, if they are not aimed along the array's axis

    @classmethod
    def gather(cls, labels: Iterable[Floats], labelling: Labelling, array: MicArray) -> Self:
        """Passes once over every recording's labels, and keeps none of them."""
        views, field_deg = labelling.views, labelling.field_of_view_deg
        extent = _Extent(views.count)
        passing = extent.taking(labels)
        placed = with_offsets(views, passing, field_deg)
        for _ in passing:  # given offsets need no labels, which leaves them unread
            pass
        viewed = np.empty(0)
        if np.abs(geometry.wrapped_deg(placed.axes_deg)).max() > AIMING_ERROR_DEG:
            across = np.linspace(0, 1, _SWEEP_POINTS)[:, None]
            viewed = geometry.azimuth_of(across, field_deg, placed.axes_deg).ravel()
        elif views.offsets is None and not array.is_placed:
            # Neither the array's axis nor any camera's is known, so small differences between
            # the cameras say nothing about lags. This is the case of the paper's data set.
            placed = views.model_copy(update={"offsets": [0.0] * views.count})
        return cls(placed, extent.azimuths_deg(placed, field_deg), viewed)


class _Extent:
    """The distinct azimuth labels, and the least and greatest pixel label of each view."""

    def __init__(self, views: int) -> None:
        self._azimuths: set[float] = set()
        self._left_px, self._right_px = np.full((2, views), np.nan)

    def taking(self, labels: Iterable[Floats]) -> Iterator[Floats]:
        for some in map(end_to_end, labels):
            azimuths, x = some[:, 0, AZIMUTH], some[..., X]
            self._azimuths.update(np.unique(azimuths[~np.isnan(azimuths)].round(2)).tolist())
            self._left_px = np.fmin(self._left_px, np.fmin.reduce(x))
            self._right_px = np.fmax(self._right_px, np.fmax.reduce(x))
            yield some

    def azimuths_deg(self, views: Views, field_deg: float) -> Doubles:
        azimuths = np.array(sorted(self._azimuths))
        if views.width is None:
            return azimuths
        across = np.linspace(self._left_px, self._right_px, _SWEEP_POINTS) / views.width
        seen = geometry.azimuth_of(across, field_deg, views.axes_deg)
        return np.concatenate([azimuths, seen[~np.isnan(seen)]])
