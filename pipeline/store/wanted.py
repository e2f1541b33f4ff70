"""The planes and SNRs that --features, --mics and --snr ask for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from asdl.features.planes import Plane, Subset
from asdl.features.registry import KINDS, find_feature, planes_of
from asdl.features.settings import Settings
from asdl.pipeline.corpus import selection
from asdl.pipeline.corpus.selection import Choices
from asdl.pipeline.store.records import Planes
from asdl.pipeline.tasks import CorpusTask


def _ordered(planes: Iterable[Plane]) -> Planes:
    """By kind and then microphones, so that a feature's planes lie side by side."""
    rank = {kind: n for n, kind in enumerate(KINDS)}

    def place(plane: Plane) -> tuple[int, str, Subset, float]:
        return rank.get(plane.kind, len(rank)), plane.kind, plane.mics, plane.azimuth_deg or 0.0

    return tuple(sorted(planes, key=place))


def _longest(subsets: Sequence[Subset]) -> list[Subset]:
    """Those that are not the start of another, which would come next in order."""
    ordered = sorted(set(subsets))
    return [a for a, b in pairwise([*ordered, ()]) if a != b[: len(a)]]


def distinct_planes(
    features: Sequence[str], subsets: Sequence[Subset], settings: Settings
) -> Planes:
    """A nested feature's shorter subsets add no planes, but the shortest may be refused."""
    enough = [min(subsets, key=len), *_longest(subsets)]
    planes: set[Plane] = set()
    for name in features:
        for subset in dict.fromkeys(enough if find_feature(name).nested else subsets):
            planes.update(planes_of(name, subset, settings))
    return _ordered(planes)


@dataclass(frozen=True)
class Wanted:
    planes: Planes
    features: list[str]
    snrs: list[str]
    subsets: dict[str, Subset]
    command: str  # that extracts them

    @classmethod
    def parse(
        cls,
        features: Choices,
        mics: Choices | None,
        snr: Choices,
        find_subset: Callable[[str], Subset],
        settings: Settings,
        task: CorpusTask,
    ) -> Self:
        features = selection.comma_text(features)
        mics = selection.comma_text(settings.array.channels if mics is None else mics)
        snrs = selection.parse_snrs(selection.comma_text(snr))
        subsets = {name: find_subset(name) for name in selection.parse_mics(mics)}
        names = selection.parse_features(features, task.usual_features(settings.array))
        planes = distinct_planes(names, list(subsets.values()), settings)
        command = selection.extract_command(features, mics, ",".join(snrs))
        return cls(planes, names, snrs, subsets, command)

    @property
    def references(self) -> list[int]:
        """The subsets' reference microphones."""
        return sorted({subset[0] for subset in self.subsets.values()})
