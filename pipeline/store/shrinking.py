"""Delete a bank, or replace it by one of fewer planes, even on a disk that is full."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from asdl.features.errors import DamagedError
from asdl.pipeline.execution.threads import Work, WorkContext, Workers
from asdl.pipeline.messages import log
from asdl.pipeline.store import shards, writer
from asdl.pipeline.store.banks import Bank
from asdl.pipeline.store.copying import copy_block
from asdl.pipeline.store.locks import Lock
from asdl.pipeline.store.stack import Stack

T = TypeVar("T")
# Each step of one frees some space, and harms no plane that is to stay.
Reserve = Iterator[None]


@dataclass(frozen=True)
class Shrinking:
    old: Bank
    new: Bank | None  # what stays of it

    @property
    def freed(self) -> int:
        return _bytes(self.old, self.old) - (_bytes(self.new, self.old) if self.new else 0)

    @property
    def needed(self) -> int:
        """The bytes of the largest copy of a block."""
        return sum(self.new.block_bytes(0)) if self.new and self.freed else 0


def _bytes(bank: Bank, like: Bank) -> int:
    """The size of the bank's blocks, counting only those that `like` has."""
    return sum(sum(bank.block_bytes(n)) for n in filter(like.is_done, bank.blocks))


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def with_room(step: Callable[[], T], reserve: Reserve) -> T:
    """Take a step. While the disk is too full for it, draw on the reserve and try again."""
    while True:
        try:
            return step()
        except OSError as error:
            if not is_full(error) or next(reserve, error) is error:
                raise


def deleting_banks(items: Sequence[Shrinking]) -> Reserve:
    """Those of which nothing stays."""
    for item in items:
        if item.new is None and item.old.folder.exists():
            writer.remove(item.old.folder)
            yield


def punching_holes(items: Sequence[Shrinking]) -> Reserve:
    """In the shards that are yet to be copied, where their unwanted planes lie."""
    for item in items:
        old, new = item.old, item.new
        if new is None:
            continue
        kept = set(new.planes.planes)
        rows = [row for row, plane in enumerate(old.planes.planes) if plane not in kept]
        for block in filter(old.is_done, old.blocks):
            # A damaged shard, or a file system that cannot do this, frees nothing.
            with suppress(DamagedError, OSError):
                with old.open_shard(block) as shard:
                    shards.punch_holes(shard, rows)
                yield


def shrink(items: Sequence[Shrinking], lock: Lock, reserve: Reserve) -> None:
    """An old bank stays whole until its copy is, unless the disk has no room for that."""

    def work(item: Shrinking, on_full_disk: Reserve | None = None) -> Work[None]:
        return Work(_bytes(item.old, item.old), partial(_replace, item, lock, on_full_disk))

    Workers().run("Removing", [work(item) for item in items if item.new is None])
    try:
        Workers().run("Copying what stays", [work(item) for item in items if item.new])
    except OSError as error:
        if not is_full(error):
            raise
        log.info("The disk is full, so the rest is done a block at a time.")
        moves = [work(item, reserve) for item in items if item.old.folder.exists()]
        Workers(1, threads_per_core=1).run("Moving what stays", moves)


def _replace(item: Shrinking, lock: Lock, reserve: Reserve | None, context: WorkContext) -> None:
    """A reserve is given on a full disk, where each block goes once it is copied."""
    old, new, room = item.old, item.new, reserve or iter(())
    lock.check()
    if new:
        with_room(partial(writer.write, new.files(), sync=True), room)
        stack = Stack.in_bank(old, new.planes.planes)
        for block in filter(old.is_done, old.blocks):
            copy = partial(copy_block, stack, new, block, context, sync=True)
            if not new.is_done(block) and (problem := with_room(copy, room)):
                log.warning(f"{problem}, so it is left out. `asdl verify` shows the repair.")
            if reserve:
                lock.check()
                old.shard_path(block).unlink()
        writer.sweep_bank(new)
    lock.check()
    writer.discard(old.root, old.folder)
