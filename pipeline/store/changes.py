"""Tell a store that was changed under its reader from one that is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asdl.features.errors import AsdlError, DamagedError
from asdl.pipeline.store.records import Catalog, Entry, Recipe, Source


@contextmanager
def noticing_changes(root: Path, recipe: Recipe, recording: Entry | Source) -> Iterator[None]:
    """Around reading a recording, given what the reader knows of it and of the store."""
    try:
        yield
    except DamagedError:
        change = _change(root, recipe, recording)
        if change is None:
            raise
        raise AsdlError(
            f"{root} was changed while it was being read: {change}. Let any extraction finish, "
            "then start again. To work on both versions at once, use two stores."
        ) from None


def _change(root: Path, recipe: Recipe, recording: Entry | Source) -> str | None:
    """Only records that pass their checksums count as evidence."""
    if not (root / "catalog").exists():
        return "it has been moved, deleted or emptied"
    with suppress(DamagedError):
        catalog = Catalog.read(root)
        if catalog.recipe != recipe:
            return "it now has other settings"
        if isinstance(recording, Source):
            now = Source.read(root, recording.id)
            if now.digest != recording.digest:
                return f"recording {recording.id!r} now has other audio"
            if not set(recording.draws) <= set(now.draws):
                return f"recording {recording.id!r} now has other noise"
        elif catalog.entries.get(recording.id) != recording:
            return f"recording {recording.id!r} now has other labels or audio"
    return None
