"""Decide which banks a command needs, and which of their blocks are still to do."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from asdl.pipeline.corpus import selection
from asdl.pipeline.store import shards
from asdl.pipeline.store.banks import Bank, Declared, PlaneList
from asdl.pipeline.store.records import Demand, Recipe, Source
from asdl.pipeline.store.wanted import Wanted

_MAX_STEP_BYTES = 64 * 10**6  # one chunk of every plane in a bank: most of a worker's memory
_FILES_PER_BANK, _FILES_PER_RECORDING = 6, 5  # metadata and folders


@dataclass(frozen=True)
class ExtractionPlan:
    banks: dict[Bank, list[int]]  # each with its missing blocks
    new: list[Demand]

    @cached_property
    def bytes(self) -> int:
        return sum(sum(b.block_bytes(n)) for b, missing in self.banks.items() for n in missing)

    @property
    def files(self) -> int:
        """Folders count too, as they do in a quota."""
        whole = [bank for bank, missing in self.banks.items() if len(missing) == len(bank.blocks)]
        recordings = len({bank.source.id for bank in whole})
        blocks = sum(map(len, self.banks.values()))
        return 2 * blocks + _FILES_PER_BANK * len(whole) + _FILES_PER_RECORDING * recordings


def make_plan(
    root: Path,
    recipe: Recipe,
    sources: Iterable[Source],
    wanted: Wanted,
    declared: Declared,
    lost: Iterable[Bank],
) -> ExtractionPlan:
    """Reuse the banks that the store has, and put the planes that they lack in new ones.

    A bank that also holds unwanted planes is finished only where it has been begun, so that a
    large command that was abandoned does not burden a small one. `lost` banks are on disk but in
    no request, and go into the new one.
    """
    draft_bytes = shards.ShardForm(1, recipe.settings.width, recipe.dtype).draft_bytes
    most = _MAX_STEP_BYTES // draft_bytes

    wanted_planes = set(wanted.planes)

    @cache
    def shared(listed: PlaneList) -> int:
        return len(wanted_planes.intersection(listed.rows))

    @cache
    def remainder(kept: tuple[PlaneList, ...]) -> list[PlaneList]:
        held = {plane for listed in kept for plane in listed.rows}
        rest = tuple(plane for plane in wanted.planes if plane not in held)
        return [PlaneList(rest[first : first + most]) for first in range(0, len(rest), most)]

    banks = {}
    added: dict[PlaneList, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for bank in lost:
        added[bank.planes][bank.source.id].append(bank.snr)
    adopted = {listed: dict(by_recording) for listed, by_recording in added.items()}
    for source in sources:
        for snr in wanted.snrs:
            found = [listed for listed in adopted if snr in adopted[listed].get(source.id, ())]
            kept = tuple(
                listed
                for listed in (*declared.get(source.id, {}).get(snr, ()), *found)
                if shared(listed) == len(listed.planes)
                or (shared(listed) and Bank(root, recipe, source, snr, listed).is_started())
            )
            for listed in remainder(kept):
                added[listed][source.id].append(snr)
            for listed in (*kept, *remainder(kept)):
                bank = Bank(root, recipe, source, snr, listed)
                banks[bank] = bank.missing_blocks()
    return ExtractionPlan(banks, [demand for item in added.items() for demand in _demands(*item)])


def least_bytes(recipe: Recipe, wanted: Wanted, samples: Iterable[int]) -> int:
    """What a new store's planes take, from the recordings' lengths alone."""
    form = shards.ShardForm(len(wanted.planes), recipe.settings.width, recipe.dtype)
    return len(wanted.snrs) * sum(
        form.file_bytes(len(shards.block_frames(frames, block)))
        for frames in map(recipe.settings.frames, samples)
        for block in range(shards.blocks_in(frames))
    )


def _demands(listed: PlaneList, snrs_by_recording: dict[str, list[str]]) -> list[Demand]:
    alike = defaultdict(list)
    for name, snrs in snrs_by_recording.items():
        alike[tuple(selection.ordered_snrs(snrs))].append(name)
    return [Demand(listed.planes, snrs, tuple(names)) for snrs, names in alike.items()]


def share(frames: dict[str, int], part: int, parts: int) -> dict[str, set[int]]:
    """One part's blocks of each recording: a contiguous, equal share of the corpus.

    It depends on the manifest alone, so parts agree on it whatever the store holds when they start.
    """
    total, before = sum(frames.values()), 0
    mine = defaultdict(set)
    for name, count in frames.items():
        for block in range(shards.blocks_in(count)):
            length = len(shards.block_frames(count, block))
            if (2 * before + length) * parts // (2 * total) == part:
                mine[name].add(block)
            before += length
    return dict(mine)
