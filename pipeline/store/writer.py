"""What extraction finds in a store, and the metadata that it writes or repairs there.

Extractions of one corpus write at once. Each file is replaced whole, and its content follows from
the command and the corpus, so commands that race write the same bytes. Commands that would give a
new store different recipes are parted by `claim`.
"""

import glob
import secrets
import shlex
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from asdl.features.errors import AsdlError, DamagedError
from asdl.features.planes import Plane
from asdl.pipeline.corpus.labelling import Labels
from asdl.pipeline.io import files
from asdl.pipeline.store import locks, nodes, records
from asdl.pipeline.store.banks import FOLDER_NAME, Bank, Declared, PlaneList, banks_of, noise_in
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.noises import draw_folder
from asdl.pipeline.store.records import Catalog, Recipe, Request, Source
from asdl.pipeline.store.stopped import TRASH

# A store's own top level. Whatever else a user keeps there is left alone.
# The catalog is deleted first, which tells a running reader that the rest is going on purpose.
_PARTS = ("catalog", "recordings", "requests", "beams", "mics", "body", "noises")
EARLIER_SALSA = (
    "has salsa as asdl 0.2.0 defined it, which is read but not extracted. For today's, extract to "
    "a new --store, or first `asdl remove --features salsa`."
)


@dataclass(frozen=True)
class Contents:
    """The intact records of a store. What is damaged is left out, and so gets written again."""

    recipe: Recipe | None = None
    catalog: Catalog | None = None
    requests: tuple[Request, ...] = ()
    broken_requests: tuple[Path, ...] = ()


def check_usable(root: Path) -> None:
    """Refuse a path that is neither new, empty nor a store that this release can read."""
    if root.is_file():
        raise AsdlError(f"{root} is a file. Give --store a folder that is new, empty or a store.")
    records.check_format(root)
    others = [path for path in files.real_contents(root) if not locks.is_lock(path)]
    if others and not records.is_store(root):
        raise AsdlError(
            f"{root} holds {others[0].name} and is not an asdl store. Give --store a new folder."
        )


def conversion_command(root: Path) -> str:
    """The command, without --store, that copies a store of format 1 into today's format."""
    root = root.resolve()
    return shlex.join(["asdl", "stage", "--out", str(root.with_stem(f"{root.stem}-new"))])


def inspect_store(root: Path) -> Contents:
    check_usable(root)
    recipe, catalog = stored_recipe(root), None
    with suppress(DamagedError):
        catalog = Catalog.read(root)
    requests, broken = [], []
    for folder in records.subfolders(root / "requests"):
        try:
            requests.append(Request.read(folder, recipe))
        except DamagedError:
            broken.append(folder)
    return Contents(recipe, catalog, tuple(requests), tuple(broken))


def stored_recipe(root: Path) -> Recipe | None:
    """From the root, or from the catalog's spare copy."""
    record = nodes.intact_record(root) or nodes.intact_record(root / "catalog")
    return Recipe.from_record(record, root) if record else None


def claim(root: Path, catalog: Catalog) -> None:
    """Give a new store this catalog's recipe, or refuse if another command gave it a different one.

    A folder cannot be renamed onto one that holds something, so only the first catalog arrives.
    Unlike hard links and locks, that needs nothing special of the file system.
    """
    if stored_recipe(root) is None:
        place(catalog.files(root), root / "claim")
    found = stored_recipe(root)
    if found is not None and found != catalog.recipe:
        theirs, ours = (r.to_plain() | {"format": r.format} for r in (found, catalog.recipe))
        raise AsdlError(
            f"Another command has just given {root} other settings: "
            f"{records.differences(theirs, ours)}. Nothing was written. Use two stores."
        )
    for left in root.glob(f"claim.*{files.PARTIAL}"):
        shutil.rmtree(left, ignore_errors=True)


def place(group: nodes.Files, draft_stem: Path) -> None:
    """Make a group appear whole, by renaming a draft. A folder that is there already stays."""
    [(path, content)] = group.items()
    draft = draft_stem.with_name(f"{draft_stem.name}.{secrets.token_hex(6)}{files.PARTIAL}")
    try:
        files.ensure(draft / path.name, content, sync=True)
        path.parent.parent.mkdir(exist_ok=True)
        draft.rename(path.parent)
    except OSError:
        if not path.parent.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def declare(request: nodes.Files, drafts: Path) -> None:
    """Add or repair a request. Its folder without its record would stop every reader."""
    [folder] = (path.parent for path in request)
    if folder.exists():
        write(request, sync=True)
    else:
        place(request, drafts / folder.name)


def known_source(root: Path, name: str) -> Source | None:
    with suppress(DamagedError):
        return Source.read(root, name)
    return None


def unlisted_folders(
    root: Path, recipe: Recipe, sources: Iterable[Source], declared: Declared
) -> dict[Path, Source]:
    """The folders of banks that are in no request, each with the recording that holds it."""
    found = {}
    for source in sources:
        known = {bank.folder for bank in banks_of(root, recipe, source, declared)}
        for folder in records.subfolders(records.recording_folder(root, source.id)):
            if noise_in(folder) and not source.draw_of(noise_in(folder)):
                continue  # it cannot be judged until that noise is asked for again
            if folder not in known and FOLDER_NAME.fullmatch(folder.name):
                found[folder] = source
    return found


def bank_in(folder: Path, root: Path, recipe: Recipe, source: Source) -> Bank | None:
    """The folder's bank, if its name proves that this recipe and this audio made it."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        about = nodes.read_document(folder / "planes" / nodes.DOCUMENT)["attributes"]
        listed = PlaneList(tuple(map(Plane.from_name, about["planes"])))
        if (bank := Bank(root, recipe, source, about["snr"], listed)).folder == folder:
            return bank
    return None


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("asdl-pipeline", "numba", "numpy", "scipy")}


def write(wanted: nodes.Files, *, sync: bool = False) -> None:
    """Write the files that are missing or differ, and clear leftovers beside them."""
    for path, content in wanted.items():
        files.ensure(path, content, sync=sync)
    for folder in {path.parent for path in wanted}:
        files.sweep(folder)


def sweep_bank(bank: Bank) -> None:
    files.sweep(bank.shard_path(0).parent)
    files.sweep(bank.sums_path(0).parent)


def write_catalog(root: Path, catalog: Catalog) -> None:
    write(catalog.recipe.files(root) | catalog.files(root), sync=True)


def write_recording(root: Path, recipe: Recipe, source: Source, labels: Labels | None) -> None:
    write(source.files(root))
    if labels is None:
        remove(records.recording_folder(root, source.id) / "labels")
    else:
        write(records.label_files(root, recipe, source.id, labels))


def add_requests(root: Path, recipe: Recipe, found: Contents, new: Sequence[Request]) -> None:
    """Declare banks before any is begun, and delete the requests that are still unreadable."""
    for request in new:
        declare(request.files(root, recipe), drafts=root)
    for folder in found.broken_requests:
        try:
            Request.read(folder, recipe)
        except DamagedError:
            remove(folder)
    for folder in records.subfolders(root / "requests"):
        files.sweep(folder)
        for draft in root.glob(f"{glob.escape(folder.name)}.*{files.PARTIAL}"):
            shutil.rmtree(draft, ignore_errors=True)
    write(constant_files(root, recipe, [*found.requests, *new]))


def remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def discard(root: Path, folder: Path) -> None:
    """During a removal. The folder leaves in one step, so that nobody finds half of it."""
    if folder.exists():
        remove(folder.rename(root / TRASH / f"{folder.parent.name}.{folder.name}"))


def remove_noise(root: Path, recording: str, noise: str) -> None:
    """One recording's banks with that noise, and then its draw."""
    parent = records.recording_folder(root, recording)
    for folder in records.subfolders(parent):
        if noise_in(folder) == noise:
            remove(folder)
    remove(draw_folder(parent, noise))


def empty_store(root: Path) -> None:
    for name in _PARTS:
        remove(root / name)
