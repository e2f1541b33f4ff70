"""The planes and SNRs that --features, --mics and --snr ask for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from asdl.features.planes import Plane, Subset
from asdl.features.registry import KINDS, planes_of
from asdl.features.settings import Settings
from asdl.pipeline.corpus import selection
from asdl.pipeline.corpus.selection import Choices
from asdl.pipeline.store.records import Planes
from asdl.pipeline.tasks.corpus_task import CorpusTask


def _ordered(planes: Iterable[Plane]) -> Planes:
    """By kind and then microphones, so that a feature's planes lie side by side."""
    rank = {kind: n for n, kind in enumerate(KINDS)}
    return tuple(sorted(planes, key=lambda plane: (rank.get(plane.kind, len(rank)), plane)))


def distinct_planes(
    features: Sequence[str], subsets: Sequence[Subset], settings: Settings
) -> Planes:
    return _ordered({p for name in features for s in subsets for p in planes_of(name, s, settings)})


@dataclass(frozen=True)
class Wanted:
    planes: Planes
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
        return cls(planes, snrs, subsets, selection.extract_command(features, mics, ",".join(snrs)))

    @property
    def references(self) -> list[int]:
        """The subsets' reference microphones."""
        return sorted({subset[0] for subset in self.subsets.values()})
