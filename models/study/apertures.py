"""Subsets of an array that vary aperture and count apart. Aperture is measured horizontally."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from asdl.features import geometry
from asdl.features.arrays import Doubles, Ints
from asdl.features.planes import Subset


def spans_mm(positions: Doubles) -> Ints:
    """The horizontal distance between each two microphones."""
    return _distances_mm(positions * np.array([1, 1, 0]))


def _distances_mm(positions: Doubles) -> Ints:
    return np.asarray(np.rint(1000 * geometry.distances_m(positions)), np.int64)


def aperture_by_count(positions: Doubles) -> list[Subset]:
    """For each count of 2, 4, 8… and all: the least aperture that holds it, at every count that
    it holds. One aperture's subsets share their two ends, and one of those is the reference.
    """
    spans, lengths = spans_mm(positions), _distances_mm(positions)
    counts = [2**power for power in range(1, (len(positions) - 1).bit_length())] + [len(positions)]
    by_aperture: dict[int, list[Subset]] = {}
    reached = 0  # how many of the counts a narrower aperture holds
    for first, last in _ends(positions, spans, lengths):
        # Two microphones can share a subset if they are no farther apart than its ends.
        near = (spans <= spans[first, last]) & (lengths <= lengths[first, last])
        if (near[first] & near[last]).sum() < counts[reached]:
            continue
        mics = _filled([first, last], near, spans)
        held = [count for count in counts if count <= len(mics)]
        if len(held) > reached:
            by_aperture[spans[first, last]] = [(first, *sorted(mics[1:count])) for count in held]
            reached = len(held)
        if reached == len(counts):
            break
    return [subset for subsets in by_aperture.values() for subset in subsets]


def _ends(positions: Doubles, spans: Ints, lengths: Ints) -> list[tuple[int, int]]:
    """Pairs that lie more across than up, shortest first.

    Among equals, the most level comes first, then the most broadside, then the most central.
    """
    mm = np.rint(1000 * (positions - positions.mean(axis=0)))
    ranks = {}
    for first, last in combinations(range(len(positions)), 2):
        _, across, rise = np.abs(mm[first] - mm[last])
        if spans[first, last] > rise:
            off_centre = np.hypot(*(mm[first] + mm[last])[:2])
            ranks[first, last] = (lengths[first, last], rise, -across, off_centre)
    return sorted(ranks, key=ranks.__getitem__)


def _filled(ends: list[int], near: NDArray[np.bool_], spans: Ints) -> list[int]:
    """The ends, then each microphone that is near all before it, the farthest from those first."""
    mics = list(ends)
    while True:
        fits = np.asarray(near[mics].all(axis=0))
        fits[mics] = False
        if not fits.any():
            return mics
        mics.append(int(np.where(fits, spans[mics].min(axis=0), -1).argmax()))
