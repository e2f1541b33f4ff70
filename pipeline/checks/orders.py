"""Orders of the channels that sound just like turned or mirrored labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from asdl.features.arrays import Doubles, Ints

_SAME_PLACE_M = 0.003  # allows for coordinates that are rounded to millimetres


@dataclass(frozen=True)
class Reordering:
    """If channel m carries microphone mics[m], an azimuth is heard at turn_deg + sign * azimuth."""

    mics: Ints
    sign: int
    turn_deg: float


def reorderings(positions: Doubles) -> Iterator[Reordering]:
    """One for each turn or reflection about the array's centre that exchanges its microphones."""
    x, y, heights = (positions - positions.mean(axis=0)).T
    places = x + 1j * y
    outermost = int(np.abs(places).argmax())
    targets = places[np.abs(places[outermost]) - np.abs(places) < _SAME_PLACE_M]
    unchanged = np.arange(len(places))
    for up, sign, target in product((1, -1), (1, -1), targets):
        mirrored = places if sign > 0 else places.conj()
        turn = np.angle(target) - np.angle(mirrored[outermost])
        moved = mirrored * np.exp(1j * turn)
        apart_m = np.hypot(np.abs(places[:, None] - moved), heights[:, None] - up * heights)
        mics = apart_m.argmin(axis=1)
        fits = apart_m.min(axis=1).max() < _SAME_PLACE_M and len(set(mics)) == len(mics)
        if fits and not np.array_equal(mics, unchanged):
            yield Reordering(mics, sign, float(np.degrees(turn)))
