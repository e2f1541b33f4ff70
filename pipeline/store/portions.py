"""Which planes of a store `stage` copies, and where they lie."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from asdl.features.errors import AsdlError, DamagedError
from asdl.features.sets import eigenvector
from asdl.pipeline.corpus.selection import (
    Choices,
    comma_text,
    ordered_snrs,
    parse_features,
    parse_mics,
    parse_snrs,
)
from asdl.pipeline.store import records, writer
from asdl.pipeline.store.banks import Bank, PlaneList, banks_of, declared_banks
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.records import Demand, Request, Source
from asdl.pipeline.store.remainder import Remainder
from asdl.pipeline.store.stack import Stack
from asdl.pipeline.store.stopped import Unwanted, stopped_removal
from asdl.pipeline.store.wanted import Wanted
from asdl.pipeline.tasks import CORPUS_TASKS


@dataclass(frozen=True)
class Portion:
    requests: list[Request]  # those of the copy
    sources: dict[str, Source] = field(default_factory=dict)
    stacks: dict[Bank, Stack] = field(default_factory=dict)  # the planes for each of its banks
    left_out: list[str] = field(default_factory=list)  # a problem for each piece that it lacks


def all_planes(store: Store, snr: Choices | None) -> Portion:
    """Bank for bank, under the same requests, as far as the store is finished and intact."""
    if (stopped := stopped_removal(store.root)) is not None:
        raise AsdlError(f"A removal from {store.root} was stopped. Finish it: {stopped.command}")
    held = records.requested_snrs(store.requests)
    snrs = held if snr is None else set(parse_snrs(comma_text(snr)))
    if lacking := ordered_snrs(snrs - held):
        some = ", ".join(ordered_snrs(held))
        raise AsdlError(f"{store.root} holds no {lacking[0]}. Its SNRs are {some}.")
    portion = Portion(Remainder(store, Unwanted(snrs=frozenset(held - snrs))).requests())
    declared = declared_banks(portion.requests)
    for name in store.catalog.entries | declared:
        try:
            source = portion.sources[name] = Source.read(store.root, name)
        except DamagedError as error:
            portion.left_out.append(error.problem)
            continue
        for bank in banks_of(store.root, store.recipe, source, declared):
            try:
                bank.check_metadata()  # which, without seals, is all that shows its SNR
                portion.stacks[bank] = Stack.in_bank(bank, bank.planes.planes)
                bank.check_complete()
            except DamagedError as error:
                portion.left_out.append(error.problem)
    return portion


def some_planes(
    store: Store, features: Choices | None, mics: Choices | None, snr: Choices | None
) -> Portion:
    """One bank for each recording and SNR. Every recording must have these planes."""
    task, names = CORPUS_TASKS[store.labelling.task], tuple(store.catalog.entries)
    portion = Portion([])
    for choices, snrs in _choices(store, features, mics, snr).items():
        wanted = Wanted.parse(*choices, snrs, store.subset, store.settings, task)
        listed = PlaneList(tuple(eigenvector.with_kind(wanted.planes, store.salsa_kind)))
        demand = Demand(listed.planes, tuple(wanted.snrs), names)
        portion.requests.append(Request(wanted.command, writer.versions(), [demand]))
        for name in names:
            for level in wanted.snrs:
                stack = store.locate(name, listed.planes, level, remedy=wanted.command)
                bank = replace(stack.runs[0][0], planes=listed)
                portion.sources[name], portion.stacks[bank] = bank.source, stack
    return portion


def _choices(
    store: Store, features: Choices | None, mics: Choices | None, snr: Choices | None
) -> dict[tuple[str, str], list[str]]:
    """Features and subsets, with their SNRs. What is None becomes all that goes with the rest.

    Where the store has nothing that would do, the choice is one that `locate` will refuse.
    """
    array, task = store.settings.array, CORPUS_TASKS[store.labelling.task]
    usual = task.usual_features(array)
    named = [] if features is None else parse_features(comma_text(features), usual)
    subsets = [] if mics is None else parse_mics(comma_text(mics))

    def holds(names: list[str], subsets: list[str], level: str) -> bool:
        with suppress(AsdlError):  # too few microphones for a feature
            return all(store.holds(store.planes(f, m), level) for f in names for m in subsets)
        return False

    found: dict[str, tuple[list[str], list[str]]] = {}
    for level in store.snrs if snr is None else parse_snrs(comma_text(snr)):
        held = store.holdings(level)
        names = named or [name for name in held if holds([name], subsets, level)]
        names = names or [task.basic_feature(array)]
        common = [m for m in held.get(names[0], ()) if all(m in held.get(f, ()) for f in names)]
        found[level] = names, subsets or common or [str(array.channels)]
    levels = [level for level in found if snr is not None or holds(*found[level], level)]
    choices: dict[tuple[str, str], list[str]] = {}
    for level in levels or found:
        names, chosen = found[level]
        choices.setdefault((comma_text(names), comma_text(chosen)), []).append(level)
    return choices
