"""Delete features, SNRs or recordings from a store, in place.

What is unwanted is noted first, the smaller requests are written next, and the old ones are deleted
last. In between, each bank is deleted only once what stays of it has been copied. So whenever this
is killed, all that should stay is there, and the next command to change the store finishes the job.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus import selection
from asdl.pipeline.corpus.selection import Choices
from asdl.pipeline.io import files
from asdl.pipeline.messages import log, size_text
from asdl.pipeline.store import locks, records, writer
from asdl.pipeline.store.banks import PlaneList, banks_of, declared_banks
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.reader import Store, existing_root
from asdl.pipeline.store.records import Request
from asdl.pipeline.store.remainder import Remainder
from asdl.pipeline.store.shrinking import (
    Reserve,
    Shrinking,
    deleting_banks,
    is_full,
    punching_holes,
    shrink,
    with_room,
)
from asdl.pipeline.store.stopped import TRASH, Unwanted, stopped_removal
from asdl.pipeline.tasks import CORPUS_TASKS

_FOR_ROOM = "Free some, or also name an SNR or a recording, which needs no copying."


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

    Each thing that is named goes from the whole store. It waits for other commands that are using
    the store, and finishes any removal that was stopped.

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
    root = existing_root(store)

    def planned() -> _Removal:
        opened, stopped = Store(root), stopped_removal(root)
        unwanted = Unwanted(
            _features(opened, features),
            _snrs(opened, snr, noises, stopped),
            _recordings(opened, recordings, stopped, unlisted=unlisted),
        )
        if stopped is None and not (unwanted or unlisted):
            raise AsdlError(
                "Say what to remove: --features, --snr, --noises, --recording or --unlisted."
            )
        if stopped:
            log.info(f"This also finishes `{stopped.command}`, which was stopped.")
        return _Removal(opened, unwanted | (stopped or Unwanted()))

    if dry_run:
        freed = planned().freed
        log.info(f"This would free {size_text(freed)} in {store}.")
        return freed
    with _turn(root, planned) as (removal, lock):
        removal.apply(lock)
    log.info(f"Freed {size_text(removal.freed)} in {store}.")
    return removal.freed


@contextmanager
def writing(root: Path, access: str) -> Iterator[locks.Lock]:
    """Lock a store, which may be new, once any removal that was stopped in it is finished."""

    def needed_access() -> str:
        return access if stopped_removal(root) is None else locks.EXCLUSIVE

    writer.check_usable(root)
    while True:
        with locks.locked(root, needed_access) as lock:
            if lock.access == locks.EXCLUSIVE:
                _finish_stopped(root, lock)
            if lock.access == access and stopped_removal(root) is None:
                yield lock
                return


def _finish_stopped(root: Path, lock: locks.Lock) -> None:
    if stopped := stopped_removal(root):
        try:
            removal = _Removal(Store(root), stopped)
        except AsdlError as error:  # the store must stay open to the extraction that repairs it
            log.warning(f"`{stopped.command}` was stopped, and must be run again later: {error}")
        else:
            log.info(f"First finishing `{stopped.command}`, which was stopped.")
            removal.apply(lock)
    writer.remove(root / TRASH)


@contextmanager
def _turn(root: Path, planned: Callable[[], "_Removal"]) -> Iterator[tuple["_Removal", locks.Lock]]:
    """A lock, and a plan made under it. Unwanted banks go first if even a lock has no room."""
    freed_early = 0

    def reserve() -> Reserve:
        nonlocal freed_early
        for item in planned().shrinking:
            size = item.freed
            for _ in deleting_banks([item]):
                freed_early += size
                yield

    with ExitStack() as stack:
        try:
            lock = with_room(
                lambda: stack.enter_context(locks.locked(root, locks.EXCLUSIVE)), reserve()
            )
            removal = planned()
            removal.freed += freed_early
            yield removal, lock
        except OSError as error:
            if not is_full(error):
                raise
            raise AsdlError(
                f"The disk of {root} has no room for a copy of the planes that stay. {_FOR_ROOM}"
            ) from None


def _features(store: Store, features: Choices) -> frozenset[str]:
    usual = CORPUS_TASKS[store.labelling.task].usual_features(store.settings.array)
    text = selection.comma_text(features)
    return frozenset(selection.parse_features(text, usual) if text else ())


def _snrs(store: Store, snr: Choices, noises: Choices, stopped: Unwanted | None) -> frozenset[str]:
    held = selection.ordered_snrs(records.requested_snrs(store.requests))
    text = selection.comma_text(snr)
    named = {name: [name] if name in held else [] for name in text and selection.parse_snrs(text)}
    for noise in filter(None, map(str.strip, selection.comma_text(noises).lower().split(","))):
        named[noise] = [name for name in held if selection.noise_and_level(name)[0] == noise]
    for name, found in named.items():
        if not found and not _may_have_gone(name, stopped):
            raise AsdlError(f"{store.root} holds no {name}. Its SNRs are {', '.join(held)}.")
    return frozenset(name for found in named.values() for name in found)


def _recordings(
    store: Store, ids: str | Sequence[str], stopped: Unwanted | None, *, unlisted: bool
) -> frozenset[str]:
    held = declared_banks(store.requests).keys()
    named = {ids} if isinstance(ids, str) else set(ids)
    for name in sorted(named - held):
        if not _may_have_gone(name, stopped):
            store.entry(name)  # refuses it
    return frozenset(named | (held - store.catalog.entries.keys() if unlisted else set()))


def _may_have_gone(name: str, stopped: Unwanted | None) -> bool:
    """Whether a stopped removal named this SNR, noise or recording, or left no note."""
    if stopped is None:
        return False
    noises = {selection.noise_and_level(snr)[0] for snr in stopped.snrs}
    return not stopped or name in stopped.snrs | noises | stopped.recordings


class _Removal:
    """What is to go from a store, and the requests that it will have afterwards."""

    def __init__(self, store: Store, unwanted: Unwanted) -> None:
        self._store, self._unwanted = store, unwanted
        remainder = Remainder(store, unwanted)
        self._requests = remainder.requests()
        if not self._requests or unwanted.recordings.issuperset(store.catalog.entries):
            raise AsdlError(f"That would leave nothing in {store.root}. Delete its folder instead.")
        self.shrinking = _shrinking(store, remainder, unwanted)
        self.freed = sum(item.freed for item in self.shrinking)
        if sharers := remainder.sharers():
            log.info(f"Planes shared with {', '.join(sharers)} stay, unless you name that too.")

    def apply(self, lock: locks.Lock) -> None:
        store, unwanted, requests = self._store, self._unwanted, self._requests
        root, recipe = store.root, store.recipe
        if requests == store.requests and not unwanted.recordings and not (root / TRASH).exists():
            return  # every plane stays
        needed = max((item.needed for item in self.shrinking), default=0)
        files.check_room(root, needed - self.freed, _FOR_ROOM)
        listed = store.catalog.entries.items()
        entries = {name: entry for name, entry in listed if name not in unwanted.recordings}
        catalog = replace(store.catalog, entries=entries).files(root)
        constants = constant_files(root, recipe, requests)
        declarations = [request.files(root, recipe) for request in requests]

        lock.check()
        for left in records.subfolders(root / TRASH):
            writer.remove(left)
        reserve = chain(deleting_banks(self.shrinking), punching_holes(self.shrinking))
        for part in (unwanted.files(root), catalog, constants):
            with_room(partial(writer.write, part, sync=True), reserve)
        for declaration in declarations:
            if not all(path.exists() for path in declaration):
                with_room(partial(writer.declare, declaration, drafts=root / TRASH), reserve)

        shrink(self.shrinking, lock, reserve)

        lock.check()
        for name in unwanted.recordings:
            writer.discard(root, records.recording_folder(root, name))
        _discard_noises(store, requests)
        kept = {path.parent for declaration in declarations for path in declaration}
        _discard_all_but(root, "requests", kept)
        _discard_all_but(root, "beams", {path.parent for path in constants})
        writer.remove(root / TRASH)


def _shrinking(store: Store, remainder: Remainder, unwanted: Unwanted) -> list[Shrinking]:
    declared, found = declared_banks(store.requests), []
    for source in filter(None, (writer.known_source(store.root, name) for name in declared)):
        for bank in banks_of(store.root, store.recipe, source, declared):
            kept = remainder.kept_planes(bank.planes.planes, bank.snr)
            if source.id in unwanted.recordings or not kept:
                found.append(Shrinking(bank, None))
            elif kept != bank.planes.planes:
                found.append(Shrinking(bank, replace(bank, planes=PlaneList(kept))))
    return found


def _discard_noises(store: Store, requests: list[Request]) -> None:
    for noise in records.requested_noises(store.requests) - records.requested_noises(requests):
        for recording in declared_banks(store.requests):
            writer.remove_noise(store.root, recording, noise)
        writer.discard(store.root, store.root / "noises" / noise)


def _discard_all_but(root: Path, part: str, kept: set[Path]) -> None:
    for folder in records.subfolders(root / part):
        if folder not in kept:
            writer.discard(root, folder)
