"""The sine of each phase difference, which has no jump at ±π. Extraction must not need torch."""

import numpy as np

from asdl.features import Feature, Plane, Scaling, plane_kind
from asdl.features.arrays import Floats, Phasors
from asdl.features.settings import Settings


def sine(spectra: Phasors, settings: Settings) -> Floats:
    reference, other = spectra[..., settings.linear_bins]
    return np.sin(np.angle(reference.conj() * other))


SINE = plane_kind(sine, Scaling.WHOLE)


def planes(subset: tuple[int, ...]) -> list[Plane]:
    reference, *others = subset
    return [Plane("logmel", (reference,)), *(Plane(SINE, (reference, mic)) for mic in others)]


PHASORS = Feature(planes)
