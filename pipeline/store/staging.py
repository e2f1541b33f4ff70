"""Copy only some planes of a store into a new one, such as on a node's own disk."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asdl.features.errors import AsdlError
from asdl.pipeline import files
from asdl.pipeline.store import records, shards, writer
from asdl.pipeline.store.banks import Bank, PlaneList
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.reader import Stack, Store
from asdl.pipeline.store.records import Demand, Planes, Request
from asdl.pipeline.workers import Shift, Workers


@dataclass(frozen=True)
class _Copy:
    stack: Stack
    bank: Bank
    block: int

    @property
    def weight(self) -> int:
        return self.bank.block_bytes(self.block)[0]

    def __call__(self, shift: Shift) -> None:
        form, block = self.bank.form, self.block
        chunks = form.chunks(form.planes)
        self.bank.discard_if_damaged(block)
        with files.replacing(self.bank.shard_path(block), sync=False) as out, ExitStack() as stack:
            opened = {b: stack.enter_context(b.open_shard(block)) for b, _, _ in self.stack.runs}
            for step, _ in enumerate(
                shards.block_frames(self.bank.frames, block)[:: shards.CHUNK_FRAMES]
            ):
                shift.check()
                for bank, rows, channels in self.stack.runs:
                    opened[bank].read(step, rows, chunks[channels])
                out.write(chunks.data)
            shards.append_index(out, form, self.bank.seal(block))
        sums = np.concatenate([bank.read_sums(block)[rows] for bank, rows, _ in self.stack.runs])
        files.ensure(self.bank.sums_path(block), self.bank.encode_sums(block, sums))


def stage(
    store: Store, out: Path, planes: Planes, snrs: Sequence[str], command: str, workers: Workers
) -> int:
    """Returns the bytes copied. A run can move between the store and its copy."""
    out, recipe, listed = out.absolute(), store.recipe, PlaneList(planes)
    found = writer.inspect_store(out)
    if found.recipe not in (None, recipe) or found.catalog not in (None, store.catalog):
        raise AsdlError(f"{out} holds a different store. Give --out a new folder.")
    stacks = {
        (name, snr): store.locate(name, planes, snr, remedy=command)
        for name in store.catalog.entries
        for snr in snrs
    }
    request = Request(
        command, writer.versions(), [Demand(planes, (*snrs,), (*store.catalog.entries,))]
    )
    writer.claim(out, store.catalog)
    for part in (recipe.files(out), store.catalog.files(out), request.files(out, recipe)):
        writer.write(part)
    writer.write(constant_files(out, recipe, [planes]))
    copies = []
    for (name, snr), stack in stacks.items():
        bank = Bank(out, recipe, stack.runs[0][0].source, snr, listed)
        labels = store.labels(name)
        writer.write(bank.source.files(out) | bank.files())
        writer.write({} if labels is None else records.label_files(out, recipe, name, labels))
        copies += [_Copy(stack, bank, block) for block in bank.missing_blocks()]
    workers.run("Copying", copies)
    return sum(copy.weight for copy in copies)
