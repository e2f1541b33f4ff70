"""Read the whole of a store, and name each piece that is missing or damaged."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from asdl.features.errors import DamagedError
from asdl.pipeline.store import nodes, records, shards
from asdl.pipeline.store.banks import Bank, banks_of, declared_banks
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.reader import existing_root, stored_labels
from asdl.pipeline.store.records import Catalog, Recipe, Request, Source
from asdl.pipeline.store.writer import inspect_store
from asdl.pipeline.workers import Shift, Workers


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # those that would mend them
    blocks: int = 0

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except DamagedError as error:
            self.problems.append(error.problem)

    def check(self, expected: nodes.Files) -> None:
        for path, content in expected.items():
            with self.noting():
                nodes.check_file(path, content)


@dataclass(frozen=True)
class _BlockCheck:
    bank: Bank
    block: int

    @property
    def weight(self) -> int:
        return self.bank.block_bytes(self.block)[0]

    def __call__(self, shift: Shift) -> list[str]:
        bank, block, found = self.bank, self.block, Findings()
        with found.noting():
            bank.read_sums(block)
        with found.noting(), bank.open_shard(block) as shard:
            rows, chunks = np.arange(bank.form.planes), bank.form.chunks(bank.form.planes)
            for step, _ in enumerate(
                shards.block_frames(bank.frames, block)[:: shards.CHUNK_FRAMES]
            ):
                shift.check()
                shard.read(step, rows, chunks)
        with suppress(OSError):  # a read-only store can still be verified
            if not found.problems:
                bank.mark_path(block).unlink(missing_ok=True)
            elif bank.is_done(block):  # by its sizes, so extraction would pass it by
                bank.mark_path(block).touch()
        return found.problems


def verify(path: Path, workers: Workers) -> Findings:
    root, found = existing_root(path), Findings()
    contents = inspect_store(root)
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
    checks = _check_metadata(root, recipe, contents.catalog, requests, found) if recipe else []
    results = dict(zip(checks, workers.run("Verifying", checks), strict=True))
    faulty = {check.bank.planes.planes for check, problems in results.items() if problems}
    concerned = [r for r in requests if found.problems or faulty & {d.planes for d in r.demands}]
    found.problems += [problem for problems in results.values() for problem in problems]
    found.commands, found.blocks = sorted({request.command for request in concerned}), len(checks)
    return found


def _check_metadata(
    root: Path,
    recipe: Recipe,
    catalog: Catalog | None,
    requests: tuple[Request, ...],
    found: Findings,
) -> list[_BlockCheck]:
    found.check(constant_files(root, recipe, {d.planes for r in requests for d in r.demands}))
    declared = declared_banks(requests)
    checks = []
    for name in catalog.entries if catalog else declared:
        if catalog:
            with found.noting():
                stored_labels(root, recipe, catalog.entries[name])
        with found.noting():
            source = Source.read(root, name)
            if catalog and source.samples != catalog.entries[name].samples:
                raise nodes.damaged(records.recording_folder(root, name), "is out of date")
            banks = banks_of(root, recipe, source, declared)
            for bank in banks:
                found.check(bank.files())
                checks += [_BlockCheck(bank, block) for block in bank.blocks]
            known = {"labels", *(bank.folder.name for bank in banks)}
            folders = records.subfolders(records.recording_folder(root, name))
            found.problems += [f"{f} belongs to no request" for f in folders if f.name not in known]
    return checks
