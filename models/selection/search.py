"""Find good subsets: the proxy orders the candidates, and the real network decides among them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, combinations

import numpy as np

from asdl.features.arrays import Doubles
from asdl.features.grid import LEAST_APERTURE_M, aperture_from_above_m
from asdl.features.planes import Subset
from asdl.models.tasks.scores import Scores

TIE = 0.002  # of F1. Subsets this close to the best are told apart by their average distance.
# The proxy's work on one count, in pairs' maps added up. Finding a subset's peaks costs as 15 do.
_WORK, _WORK_ON_KEEP, _WORK_A_SUBSET = 30_000, 600_000, 15


def ranked(scores: Mapping[Subset, Scores]) -> list[Subset]:
    """Those that tie for the best F1, the most precise first; and then the rest by F1."""
    least_f1 = max(found["f1"] for found in scores.values()) - TIE

    def order(subset: Subset) -> tuple[float, float]:
        f1, distance_deg = scores[subset]["f1"], scores[subset]["distance_deg"]
        return -min(f1, least_f1), math.inf if distance_deg is None else distance_deg

    return sorted(scores, key=order)


class Search:
    """`proxy` rates many subsets of one size, higher for better. Channels rise in every subset."""

    def __init__(
        self,
        positions: Doubles,
        proxy: Callable[[Sequence[Subset]], Doubles],
        score: Callable[[Subset], Scores],
    ) -> None:
        self._positions, self._proxy, self._score = positions, proxy, score
        self._mics = tuple(range(len(positions)))

    def shortlists(self, counts: Sequence[int], keep: int) -> dict[int, list[Subset]]:
        """For each count, subsets in the proxy's order.

        They are all that there are, if that is cheap. If not, they are the best of the count
        below, each with one more microphone: a beam search.
        """
        channels, found = len(self._mics), dict[int, list[Subset]]()
        for count in range(2, max((n for n in counts if n < channels), default=1) + 1):
            work = _WORK_ON_KEEP if count == keep else _WORK
            affordable = work // (math.comb(count, 2) + _WORK_A_SUBSET)
            if count == 2 or math.comb(channels, count) <= affordable:
                found[count] = self._in_order(combinations(self._mics, count))
            else:
                beam = found[count - 1][: max(affordable // (channels - count + 1), 1)]
                found[count] = self._in_order(new for old in beam for new in self._grown(old))
        found[channels] = [self._mics]
        return {count: found[count] for count in counts}

    def tried(self, shortlist: Sequence[Subset], tries: int) -> dict[Subset, Scores]:
        """Half of the tries go to the head of the shortlist.

        The rest swap one microphone of the best so far, which makes up for the proxy's errors.
        When no swap is left to try, they go on down the shortlist.
        """
        scores = {subset: self._score(subset) for subset in shortlist[: -(-tries // 2)]}
        swaps: dict[Subset, list[Subset]] = {}
        while len(scores) < tries:
            best = ranked(scores)[0]
            if best not in swaps:
                smaller = combinations(best, len(best) - 1)
                swaps[best] = self._in_order(new for old in smaller for new in self._grown(old))
            untried = (subset for subset in chain(swaps[best], shortlist) if subset not in scores)
            if (subset := next(untried, None)) is None:
                break
            scores[subset] = self._score(subset)
        return scores

    def _grown(self, subset: Subset) -> list[Subset]:
        return [tuple(sorted((*subset, mic))) for mic in self._mics if mic not in subset]

    def _in_order(self, subsets: Iterable[Subset]) -> list[Subset]:
        """Each once, without those that give no azimuth."""
        usable = [
            subset
            for subset in dict.fromkeys(subsets)
            if aperture_from_above_m(self._positions[list(subset)]) >= LEAST_APERTURE_M
        ]
        return [usable[n] for n in np.argsort(-self._proxy(usable), kind="stable")]
