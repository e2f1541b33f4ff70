"""Copy a store, or some of its planes, into a new one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from asdl.features.errors import AsdlError, DamagedError, check_choice
from asdl.features.sets import eigenvector
from asdl.pipeline.corpus.selection import Choices
from asdl.pipeline.execution.threads import Work, Workers
from asdl.pipeline.io import files
from asdl.pipeline.messages import counted, log, size_text
from asdl.pipeline.store import locks, nodes, records, writer
from asdl.pipeline.store.codec import CODECS
from asdl.pipeline.store.copying import copy_block
from asdl.pipeline.store.noises import noise_files
from asdl.pipeline.store.portions import Portion, all_planes, some_planes
from asdl.pipeline.store.reader import Store, existing_root, stored_labels
from asdl.pipeline.store.records import Catalog, Recipe, Source
from asdl.pipeline.store.removal import writing


def stage(
    store: str | Path = "feats.zarr",
    *,
    out: str | Path,
    features: Choices | None = None,
    mics: Choices | None = None,
    snr: Choices | None = None,
    dtype: str | None = None,
) -> Store:
    """Copy a store, or part of it. A run can move to a copy of the same type and format.

    This also converts a store of format 1 to today's format.

    Parameters
    ----------
    store : str or pathlib.Path
        The store to copy from.
    out : str or pathlib.Path
        The new store. A copy that was stopped early is continued.
    features, mics, snr : str, number or list, optional
        What to copy, as for `extract`. One that is left out means all that the store holds.
    dtype : {"uint8", "float16", "float32"}, optional
        Convert the values to this type, which must be no larger than the store's.

    Returns
    -------
    Store
        The copy.

    Examples
    --------
    >>> copy = stage("feats.zarr", out="pair.zarr", features="gcc-ref", mics=2)
    >>> copy.holdings("clean")["gcc-ref"]
    ['2']
    """
    source, root = existing_root(store), Path(out).absolute()
    if root.resolve() == source.resolve():
        raise AsdlError(f"{out} is the store to copy from. Give --out a new folder.")
    with _locked_pair(source, root) as lock:
        original = Store(source)
        if not original.requests:
            raise nodes.damaged(source / "requests", "is empty")
        catalog = replace(original.catalog, recipe=_recipe_of_copy(original, dtype))
        if features is None and mics is None:
            portion = all_planes(original, snr)
        else:
            portion = some_planes(original, features, mics, snr)
        _copy(original, portion, root, catalog, lock)
        return Store(root, writer.inspect_store(root).requests)


@contextmanager
def _locked_pair(source: Path, out: Path) -> Iterator[locks.Lock]:
    """In the order of their paths, so that copies in both directions never wait for each other."""
    if source.resolve() < out.resolve():
        with locks.reading(source), writing(out, locks.EXCLUSIVE) as lock:
            yield lock
    else:
        with writing(out, locks.EXCLUSIVE) as lock, locks.reading(source):
            yield lock


def _recipe_of_copy(store: Store, dtype: str | None) -> Recipe:
    recipe, dtype = store.recipe, dtype or store.recipe.dtype
    check_choice("dtype", dtype, CODECS)
    if np.dtype(dtype).itemsize > np.dtype(recipe.dtype).itemsize:
        raise AsdlError(
            f"{store.root} holds {recipe.dtype}, so a copy in {dtype} would be larger and no more "
            f"exact. Extract to a new store with --dtype {dtype}."
        )
    if recipe.format > 1 and dtype == recipe.dtype:
        return recipe  # in its own format, so that whatever reads the store reads its copy
    return replace(recipe, dtype=dtype).for_new_store()


def _copy(store: Store, portion: Portion, out: Path, catalog: Catalog, lock: locks.Lock) -> None:
    recipe, found = catalog.recipe, writer.inspect_store(out)
    _check_fits(portion, out, found, catalog)
    stacks = {replace(bank, root=out, recipe=recipe): s for bank, s in portion.stacks.items()}
    copies = []
    for bank, stack in stacks.items():
        for n in bank.missing_blocks():
            if all(holder.is_done(n) for holder, _, _ in stack.runs):
                copies.append(Work(bank.block_bytes(n)[0], partial(copy_block, stack, bank, n)))
    size = sum(copy.weight for copy in copies)
    files.check_room(out, size, "Free some, or name --features, --mics or --snr.")

    lock.check()
    writer.claim(out, catalog)
    writer.write_catalog(out, catalog)
    writer.add_requests(out, recipe, found, portion.requests)
    for noise in records.requested_noises(portion.requests):
        if record := nodes.intact_record(store.root / "noises" / noise):
            writer.write(noise_files(out, noise, record))
    damaged = []
    for name, source in portion.sources.items():
        if store.recipe.format == 1:  # so that extraction measures its power again, without DC
            source = replace(source, stamp="")
        try:
            entry = catalog.entries.get(name)
            labels = stored_labels(store.root, store.recipe, entry) if entry else None
        except DamagedError as error:
            writer.write(source.files(out))
            damaged.append(error.problem)
        else:
            writer.write_recording(out, recipe, source, labels)
    for bank in stacks:
        writer.write(bank.files())
    damaged += filter(None, Workers().run("Copying", copies))
    lock.check()

    if lacking := damaged + portion.left_out:
        message = (
            f"{out} lacks {counted(len(lacking), 'piece')}, since {lacking[0]}. The rest was "
            "copied. `asdl verify` on the copy shows how to redo them."
        )
        if damaged:  # which nothing had shown before
            raise AsdlError(message)
        log.warning(message)
    log.info(f"Copied {size_text(size)} to {out}.")


def _check_fits(portion: Portion, out: Path, found: writer.Contents, catalog: Catalog) -> None:
    """Refuse to mix the copy with anything else that `out` holds."""
    mixes_salsa = eigenvector.are_mixed(
        records.requested_planes([*found.requests, *portion.requests])
    )
    is_other = found.recipe not in (None, catalog.recipe) or found.catalog not in (None, catalog)
    if is_other or mixes_salsa:
        raise AsdlError(f"{out} holds a different store. Give --out a new folder.")
    for name, source in portion.sources.items():
        if _has_other_signals(writer.known_source(out, name), source):
            raise AsdlError(
                f"{out} holds other audio or noise for {name!r}. Give --out a new folder."
            )


def _has_other_signals(held: Source | None, source: Source) -> bool:
    """If so, the banks that were made from `held` would be lost under the new record."""
    if held is None:
        return False
    if held.digest != source.digest or not held.has_power_of(source):
        return True
    draws = [(held.draw_of(draw.noise), draw) for draw in source.draws]
    return any(old and not old.is_of(new) for old, new in draws)
