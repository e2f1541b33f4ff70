"""Read a block of some planes whole: to check it, or to copy it into a bank of any type."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from asdl.features.arrays import Bytes, Doubles
from asdl.features.errors import DamagedError
from asdl.features.kernels.simd import aligned_zeros
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.io import files
from asdl.pipeline.store import nodes, shards
from asdl.pipeline.store.banks import Bank
from asdl.pipeline.store.changes import noticing_changes
from asdl.pipeline.store.scaling import Scaler
from asdl.pipeline.store.stack import Stack

_ROUNDING, _UNDERFLOW = 6e-4, 1e-7  # a little over float16's relative and absolute errors


def copy_block(
    stack: Stack, bank: Bank, block: int, context: WorkContext, *, sync: bool = False
) -> str | None:
    """If the original is damaged, the block is left out, and the problem is returned."""
    original = stack.runs[0][0]
    try:
        with noticing_changes(original.root, original.recipe, original.source):
            bank.discard_if_damaged(block)
            with files.replacing(bank.shard_path(block), sync=sync) as out:
                for chunks in checked_chunks(stack, block, context):
                    out.write(_converted(chunks, original.form, bank.form).data)
                shards.append_index(out, bank.form, bank.seal(block))
            bank.write_sums(block, stack.read_sums(block), sync=sync)
    except DamagedError as error:
        return error.problem
    return None


def checked_chunks(stack: Stack, block: int, context: WorkContext) -> Iterator[Bytes]:
    """Each step's chunks, one a channel. Raises DamagedError if any is faulty or misplaced."""
    first = stack.runs[0][0]
    chunks, sums = first.form.chunks(stack.channels), np.zeros((stack.channels, 2, stack.width))
    frames = shards.block_frames(stack.frames, block)
    with ExitStack() as held:
        opened = {bank: held.enter_context(bank.open_shard(block)) for bank, _, _ in stack.runs}
        for step, _ in enumerate(frames[:: shards.CHUNK_FRAMES]):
            context.check()
            for bank, rows, channels in stack.runs:
                opened[bank].read(step, rows, chunks[channels])
            if not first.is_sealed:
                _drafts(chunks, first.form, first.form, sums)
            yield chunks
    if first.is_sealed:
        return
    # Without seals, only the sums can tell that a shard is not the one that was written.
    stored = stack.read_sums(block)
    for bank, _, channels in stack.runs:
        if _differ(stored[channels], sums[channels], len(frames)):
            problem = f"does not match {bank.sums_path(block)}: one belongs to another block"
            raise nodes.damaged(bank.shard_path(block), problem)


def _differ(stored: Doubles, recomputed: Doubles, frames: int) -> bool:
    """By more than rounding can explain: the sums were taken before float16 was."""
    squares = stored[:, 1]
    magnitudes = np.stack([np.sqrt(frames * squares), 2 * squares], axis=1)
    allowed = magnitudes * _ROUNDING + frames * _UNDERFLOW
    finite = np.isfinite(recomputed)
    return bool((np.abs(stored[finite] - recomputed[finite]) > allowed[finite]).any())


def _drafts(chunks: Bytes, old: shards.ShardForm, new: shards.ShardForm, sums: Doubles) -> Bytes:
    """Encode anew, and add to the sums. A plane at a time, so that its floats stay in cache."""
    values, plain = aligned_zeros(1, shards.CHUNK_FRAMES, new.width), Scaler.identity(1, new.width)
    drafts = new.drafts(len(chunks))
    for chunk, draft, total in zip(chunks[:, None], drafts[:, None], sums[:, None], strict=True):
        old.codec.decode(chunk, 0, 1, plain.mean, plain.gain, values)
        new.codec.draft.encode(values, draft, 0, total)
    return drafts


def _converted(chunks: Bytes, old: shards.ShardForm, new: shards.ShardForm) -> Bytes:
    if old.dtype == new.dtype:
        return chunks
    unused_sums = np.zeros((len(chunks), 2, new.width))
    converted = new.finished(_drafts(chunks, old, new, unused_sums))
    shards.set_checksums(converted)
    return converted
