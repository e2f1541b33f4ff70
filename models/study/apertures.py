"""Subsets of an array that vary aperture and count apart. Aperture is measured horizontally."""

from itertools import combinations

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Ints
from asdl.features.planes import Subset


def spans_mm(positions: Doubles) -> Ints:
    """The horizontal distance between each two microphones."""
    flat = positions * np.array([1, 1, 0])
    return np.asarray(np.rint(1000 * geometry.distances_m(flat)), np.int64)


def aperture_by_count(positions: Doubles) -> list[Subset]:
    """For each count of 2, 4, 8… and all: the least aperture that holds it, at every count that
    it holds. One aperture's subsets share their two ends, and one of those is the reference.
    """
    spans = spans_mm(positions)
    counts = [2**power for power in range(1, (len(positions) - 1).bit_length())] + [len(positions)]
    subsets: list[Subset] = []
    reached = 0  # how many of the counts a narrower aperture holds
    for first, last in _ends(positions, spans):
        inside = np.maximum(spans[first], spans[last]) <= spans[first, last]
        if inside.sum() < counts[reached]:
            continue
        mics = _filled(first, last, spans)
        held = [count for count in counts if count <= len(mics)]
        if len(held) > reached:
            subsets += [(first, *sorted(mics[1:count])) for count in held]
            reached = len(held)
        if reached == len(counts):
            break
    by_extent = {(spans[np.ix_(s, s)].max(), len(s)): s for s in subsets}  # the fullest of equals
    return list(by_extent.values())


def _ends(positions: Doubles, spans: Ints) -> list[tuple[int, int]]:
    """Pairs that lie more across than up, narrowest first.

    Among equals, the most level comes first, then the most broadside, then the most central.
    """
    mm = np.rint(1000 * (positions - positions.mean(axis=0)))
    ranks = {}
    for first, last in combinations(range(len(positions)), 2):
        _, across, rise = np.abs(mm[first] - mm[last])
        if spans[first, last] > rise:
            off_centre = np.hypot(*(mm[first] + mm[last])[:2])
            ranks[first, last] = (spans[first, last], rise, -across, off_centre)
    return sorted(ranks, key=ranks.__getitem__)


def _filled(first: int, last: int, spans: Ints) -> list[int]:
    """The ends, then each microphone that widens nothing, the farthest from those before first."""
    mics = [first, last]
    while True:
        fits = spans[mics].max(axis=0) <= spans[first, last]
        fits[mics] = False
        if not fits.any():
            return mics
        mics.append(int(np.where(fits, spans[mics].min(axis=0), -1).argmax()))
