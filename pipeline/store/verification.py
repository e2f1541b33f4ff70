"""Read the whole of a store, and name each piece that is missing or damaged."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from asdl.features.errors import DamagedError
from asdl.features.sets import eigenvector
from asdl.pipeline.execution.threads import Work, WorkContext, Workers
from asdl.pipeline.store import locks, nodes, records, writer
from asdl.pipeline.store.banks import FOLDER_NAME, Bank, banks_of, declared_banks
from asdl.pipeline.store.constants import check_constant, constant_files
from asdl.pipeline.store.copying import checked_chunks
from asdl.pipeline.store.noises import is_draw
from asdl.pipeline.store.reader import Store, existing_root, stored_labels
from asdl.pipeline.store.records import Catalog, Recipe, Request, Source
from asdl.pipeline.store.stack import Stack
from asdl.pipeline.store.stopped import stopped_removal


@dataclass
class Verification:
    """What `verify` found. The store is intact if there are no `problems`."""

    problems: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # those that would repair them
    blocks: int = 0
    remedy: str = ""  # what to do with the commands

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except DamagedError as error:
            self.problems.append(error.problem)


def _check_block(bank: Bank, block: int, context: WorkContext) -> list[str]:
    # Judged before reading, since an extraction may finish a missing block meanwhile.
    looks_done, found = bank.is_done(block), Verification()
    with found.noting():
        bank.read_sums(block)
    with found.noting():
        for _ in checked_chunks(Stack.in_bank(bank, bank.planes.planes), block, context):
            pass
    with suppress(OSError):  # a read-only store can still be verified
        if not found.problems:
            bank.mark_path(block).unlink(missing_ok=True)
        elif looks_done:  # by its sizes, so extraction would pass it by
            bank.mark_path(block).touch()
    return list(dict.fromkeys(found.problems))  # without seals, both read the sums


def verify(store: str | Path = "feats.zarr") -> Verification:
    """Read a whole store, and name whatever is missing or damaged.

    Damaged blocks are marked, so that the next extraction computes them again.

    Parameters
    ----------
    store : str or pathlib.Path

    Returns
    -------
    Verification
        `problems` has a sentence for each faulty piece, `commands` the extractions that would
        repair them, `remedy` what to do in words, and `blocks` the count of blocks that were read.
        After a removal that was stopped, the command is the `asdl remove` that finishes it. For
        format 1, it is the `asdl stage` that converts the store.

    Examples
    --------
    >>> verify("feats.zarr").problems
    []
    """
    root = existing_root(store)
    with locks.reading(root):
        return _unfinished_removal(root) or _verify(root)


def _unfinished_removal(root: Path) -> Verification | None:
    """Until it is finished, the pieces that it deleted would count as missing."""
    stopped = stopped_removal(root)
    if stopped is None or not _opens(root):  # `asdl remove` cannot get past that
        return None
    problem = f"A removal from {root} was stopped before it had finished"
    if not stopped:
        problem += ". It left no note of what it named, so add that to the command below"
    return Verification([problem], [stopped.command], 0, "Finish the removal, then verify again.")


def _opens(root: Path) -> bool:
    with suppress(DamagedError):
        return bool(Store(root).requests)
    return False


def _verify(root: Path) -> Verification:
    found, contents = Verification(), writer.inspect_store(root)
    readers: list[Callable[[Path], object]] = [records.read_recipe, Catalog.read]
    for read in readers:
        with found.noting():
            read(root)
    found.problems += [
        f"{folder / nodes.DOCUMENT} is damaged" for folder in contents.broken_requests
    ]
    if not contents.requests and not contents.broken_requests:
        found.problems.append(f"{root / 'requests'} is empty")
    if contents.recipe and contents.catalog and contents.catalog.recipe != contents.recipe:
        found.problems.append(f"{root / 'catalog'} was made with other settings")
    recipe, requests = contents.recipe, contents.requests
    banks = _check_metadata(root, recipe, contents.catalog, requests, found) if recipe else []
    blocks = [(bank, block) for bank in banks for block in bank.blocks]
    checks = [Work(bank.block_bytes(n)[0], partial(_check_block, bank, n)) for bank, n in blocks]
    results = dict(zip(blocks, Workers().run("Verifying", checks), strict=True))
    faulty = {bank.planes.planes for (bank, _), problems in results.items() if problems}
    concerned = [r for r in requests if found.problems or faulty & {d.planes for d in r.demands}]
    found.problems += [problem for problems in results.values() for problem in problems]
    found.commands, found.blocks = sorted({request.command for request in concerned}), len(checks)
    if not requests:  # some may be intact, but made with other settings
        intact = filter(None, map(nodes.intact_record, contents.broken_requests))
        found.commands = sorted({record["command"] for record in intact})
    if found.problems:
        _add_remedy(found, root, recipe, concerned)
    return found


def _add_remedy(
    found: Verification, root: Path, recipe: Recipe | None, concerned: list[Request]
) -> None:
    found.remedy = "Run its extraction again, with the same --manifest, to redo just those pieces."
    if recipe and recipe.format == 1 and _opens(root):
        found.remedy = "Format 1 is not repaired in place. Convert it, then verify the copy."
        found.commands = [writer.conversion_command(root)]
    elif recipe and recipe.format == 1:
        found.remedy = "Format 1 is not repaired in place. Extract to a new --store."
        found.commands = []
    if eigenvector.kind_among(records.requested_planes(concerned)) == eigenvector.EARLIER_KIND:
        found.remedy += f" But it {writer.EARLIER_SALSA}"


def _check_metadata(
    root: Path,
    recipe: Recipe,
    catalog: Catalog | None,
    requests: tuple[Request, ...],
    found: Verification,
) -> list[Bank]:
    """Returns the banks whose blocks are to be read."""
    with found.noting():  # measured responses are read from the store itself
        for path, content in constant_files(root, recipe, requests).items():
            with found.noting():
                check_constant(path, content)
    declared = declared_banks(requests)
    all_banks = []
    for name in catalog.entries if catalog else declared:
        if catalog:
            with found.noting():
                stored_labels(root, recipe, catalog.entries[name])
        with found.noting():
            source = Source.read(root, name, catalog.entries[name] if catalog else None)
            banks = banks_of(root, recipe, source, declared)
            for bank in banks:
                for path, content in bank.files().items():
                    with found.noting():
                        nodes.check_file(path, content)
            all_banks += banks
            parent = records.recording_folder(root, name)
            known = {"labels", *(bank.folder.name for bank in banks)}
            for folder in records.subfolders(parent):
                if is_draw(folder):
                    with found.noting():
                        nodes.read_record(folder)
                    continue
                if folder.name in known:
                    continue
                if FOLDER_NAME.fullmatch(folder.name):
                    found.problems.append(f"{folder} belongs to no request")
                else:
                    found.problems.append(f"{folder} was not made by asdl: move it out by hand")
    return all_banks
