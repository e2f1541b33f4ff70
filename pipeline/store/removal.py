"""Delete features, SNRs or recordings from a store, in place.

The smaller requests are written first and the old ones deleted last. In between, each bank is
deleted only once what stays of it has been copied. So whenever this is killed, all that should stay
can be read, and the same command finds what is still to do.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus import selection
from asdl.pipeline.corpus.selection import Choices
from asdl.pipeline.execution.threads import WorkContext, Workers
from asdl.pipeline.io import files
from asdl.pipeline.messages import log, size_text
from asdl.pipeline.store import records, writer
from asdl.pipeline.store.banks import Bank, PlaneList, banks_of, declared_banks
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.copying import BlockCopy
from asdl.pipeline.store.reader import Store, open_store
from asdl.pipeline.store.records import Request
from asdl.pipeline.store.remainder import Remainder, Unwanted
from asdl.pipeline.store.stack import Stack
from asdl.pipeline.tasks import CORPUS_TASKS

_TRASH = f"removed{files.PARTIAL}"


def remove(
    store: str | Path = "feats.zarr",
    *,
    features: Choices = (),
    snr: Choices = (),
    noises: Choices = (),
    recordings: str | Sequence[str] = (),
    unlisted: bool = False,
    dry_run: bool = False,
) -> int:
    """Delete features, noises or recordings from a store.

    Each thing that is named goes from the whole store. A call that was stopped is finished by
    making it again.

    Parameters
    ----------
    store : str or pathlib.Path
    features : str or list of str
        Feature sets. Planes that another feature in the store needs are kept.
    snr : float, str or list
        SNRs, such as ``[0, "fan:5"]``.
    noises : str or list of str
        Named noises, at every level.
    recordings : str or list of str
        Ids.
    unlisted : bool
        Delete the recordings that the manifest no longer listed at the last extraction.
    dry_run : bool
        Delete nothing.

    Returns
    -------
    int
        The bytes of planes that this frees.

    Examples
    --------
    >>> from asdl.pipeline import open_store, stage
    >>> copy = stage("feats.zarr", out="two.zarr", features="gcc-ref,magphase")
    >>> remove(copy, features="magphase") > 0
    True
    >>> "magphase" in open_store(copy).holdings("clean")
    False
    """
    opened = open_store(store)
    unwanted = Unwanted(
        _features(opened, features),
        _snrs(opened, snr, noises),
        _recordings(opened, recordings, unlisted=unlisted),
    )
    if not (unwanted.features or unwanted.snrs or unwanted.recordings or unlisted):
        raise AsdlError(
            "Say what to remove: --features, --snr, --noises, --recording or --unlisted."
        )
    remainder = Remainder(opened, unwanted)
    requests = [new for new in map(remainder.of, opened.requests) if new.demands]
    if not requests or unwanted.recordings.issuperset(opened.catalog.entries):
        raise AsdlError(f"That would leave nothing in {store}. Delete its folder instead.")
    shrinking = _shrinking(opened, remainder, unwanted)
    freed = sum(item.freed for item in shrinking)
    if sharers := remainder.sharers():
        log.info(f"Planes shared with {', '.join(sharers)} stay, unless you name that too.")
    if not dry_run:
        _apply(opened, requests, shrinking, unwanted)
    log.info(f"{'This would free' if dry_run else 'Freed'} {size_text(freed)} in {store}.")
    return freed


def _was_stopped(store: Store) -> bool:
    """If so, some of what the call names may have gone already."""
    return (store.root / _TRASH).exists()


def _features(store: Store, features: Choices) -> frozenset[str]:
    usual = CORPUS_TASKS[store.labelling.task].usual_features(store.settings.array)
    text = selection.comma_text(features)
    return frozenset(selection.parse_features(text, usual) if text else ())


def _snrs(store: Store, snr: Choices, noises: Choices) -> frozenset[str]:
    held = selection.ordered_snrs(s for r in store.requests for d in r.demands for s in d.snrs)
    text = selection.comma_text(snr)
    named = {name: [name] if name in held else [] for name in text and selection.parse_snrs(text)}
    for noise in filter(None, map(str.strip, selection.comma_text(noises).lower().split(","))):
        named[noise] = [name for name in held if selection.noise_and_level(name)[0] == noise]
    for name, found in named.items():
        if not found and not _was_stopped(store):
            raise AsdlError(f"{store.root} holds no {name}. Its SNRs are {', '.join(held)}.")
    return frozenset(name for found in named.values() for name in found)


def _recordings(store: Store, ids: str | Sequence[str], *, unlisted: bool) -> frozenset[str]:
    held = declared_banks(store.requests).keys()
    named = {ids} if isinstance(ids, str) else set(ids)
    if not _was_stopped(store):
        for name in sorted(named - held):
            store.entry(name)  # refuses it
    return frozenset(named | (held - store.catalog.entries.keys() if unlisted else set()))


@dataclass(frozen=True)
class _Shrinking:
    old: Bank
    new: Bank | None

    @property
    def weight(self) -> int:
        return _bytes(self.old)

    @property
    def freed(self) -> int:
        return _bytes(self.old) - (_bytes(self.new, self.old) if self.new else 0)

    def __call__(self, context: WorkContext) -> None:
        old, new = self.old, self.new
        if new:
            writer.write(new.files(), sync=True)
            stack = Stack.of((old, old.planes.planes.index(p)) for p in new.planes.planes)
            for block in filter(old.is_done, new.missing_blocks()):
                BlockCopy(stack, new, block, sync=True)(context)
            writer.sweep_bank(new)
        _discard(old.root, old.folder)


def _bytes(bank: Bank, like: Bank | None = None) -> int:
    """Of the blocks that it has, or that `like` has."""
    return sum(sum(bank.block_bytes(n)) for n in filter((like or bank).is_done, bank.blocks))


def _shrinking(store: Store, remainder: Remainder, unwanted: Unwanted) -> list[_Shrinking]:
    declared, found = declared_banks(store.requests), []
    for source in filter(None, (writer.known_source(store.root, name) for name in declared)):
        for bank in banks_of(store.root, store.recipe, source, declared):
            kept = remainder.kept_planes(bank.planes.planes, bank.snr)
            if source.id in unwanted.recordings or not kept:
                found.append(_Shrinking(bank, None))
            elif kept != bank.planes.planes:
                found.append(_Shrinking(bank, replace(bank, planes=PlaneList(kept))))
    return found


def _apply(
    store: Store, requests: list[Request], shrinking: list[_Shrinking], unwanted: Unwanted
) -> None:
    root, recipe = store.root, store.recipe
    (root / _TRASH).mkdir(exist_ok=True)
    for left in records.subfolders(root / _TRASH):
        writer.remove(left)
    listed = store.catalog.entries.items()
    entries = {name: entry for name, entry in listed if name not in unwanted.recordings}
    writer.write(replace(store.catalog, entries=entries).files(root), sync=True)
    constants = constant_files(root, recipe, {d.planes for r in requests for d in r.demands})
    writer.write(constants, sync=True)
    declarations = [request.files(root, recipe) for request in requests]
    for declaration in declarations:
        _declare(root, declaration)

    Workers().run("Removing", shrinking)

    for name in unwanted.recordings:
        _discard(root, records.recording_folder(root, name))
    _discard_noises(store, requests)
    kept = {path.parent for declaration in declarations for path in declaration}
    _discard_all_but(root, "requests", kept)
    _discard_all_but(root, "beams", {path.parent for path in constants})
    writer.remove(root / _TRASH)


def _declare(root: Path, declaration: dict[Path, bytes]) -> None:
    """By renaming, since a request's folder without its record would stop every reader."""
    [(path, content)] = declaration.items()
    if not path.exists():
        draft = root / _TRASH / path.parent.name
        files.ensure(draft / path.name, content, sync=True)
        draft.rename(path.parent)


def _discard_noises(store: Store, requests: list[Request]) -> None:
    def noises_in(some: Iterable[Request]) -> set[str]:
        return {selection.noise_and_level(s)[0] for r in some for d in r.demands for s in d.snrs}

    for noise in noises_in(store.requests) - noises_in(requests) - {""}:
        for recording in declared_banks(store.requests):
            writer.remove_noise(store.root, recording, noise)
        _discard(store.root, store.root / "noises" / noise)


def _discard_all_but(root: Path, part: str, kept: set[Path]) -> None:
    for folder in records.subfolders(root / part):
        if folder not in kept:
            _discard(root, folder)


def _discard(root: Path, folder: Path) -> None:
    """It leaves its place in one step, so that nobody finds half of it."""
    if folder.exists():
        trash = root / _TRASH / f"{folder.parent.name}.{folder.name}"
        writer.remove(folder.rename(trash))
