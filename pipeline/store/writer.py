"""What extraction finds in a store, and the metadata that it writes or mends there.

Nothing here takes a lock. Each file is replaced whole, and its content follows from the command
and the corpus, so commands that race write the same bytes.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from asdl.features.errors import AsdlError, DamagedError
from asdl.features.planes import Plane
from asdl.pipeline import files
from asdl.pipeline.store import nodes, records
from asdl.pipeline.store.banks import Bank, Declared, PlaneList, banks_of
from asdl.pipeline.store.records import Catalog, Recipe, Request, Source

# A store's own top level. Whatever else a user keeps there is left alone.
_PARTS = ("recordings", "requests", "beams", "mics", "catalog")


@dataclass(frozen=True)
class Contents:
    """The intact records of a store. What is damaged is left out, and so gets written again."""

    recipe: Recipe | None = None
    catalog: Catalog | None = None
    requests: tuple[Request, ...] = ()
    broken_requests: tuple[Path, ...] = ()


def inspect_store(root: Path) -> Contents:
    if root.is_file():
        raise AsdlError(f"{root} is a file. Give --store a folder that is new, empty or a store.")
    records.check_format(root)
    others = [path for path in root.glob("*") if not path.name.endswith(files.PARTIAL)]
    if others and not records.is_store(root):
        raise AsdlError(
            f"{root} holds {others[0].name} and is not an asdl store. Give --store a new folder."
        )
    recipe = catalog = None
    with suppress(DamagedError):
        catalog = Catalog.read(root)
        recipe = catalog.recipe
    with suppress(DamagedError):
        recipe = records.read_recipe(root)
    requests, broken = [], []
    for folder in records.subfolders(root / "requests"):
        try:
            requests.append(Request.read(folder, recipe))
        except DamagedError:
            broken.append(folder)
    return Contents(recipe, catalog, tuple(requests), tuple(broken))


def known_source(root: Path, name: str) -> Source | None:
    with suppress(DamagedError):
        return Source.read(root, name)
    return None


def unlisted_banks(
    root: Path, recipe: Recipe, sources: Iterable[Source], declared: Declared
) -> list[Bank]:
    """Banks whose request has been lost. A folder's name proves what made it."""
    found = []
    for source in sources:
        known = {bank.folder for bank in banks_of(root, recipe, source, declared)}
        for folder in records.subfolders(records.recording_folder(root, source.id)):
            if folder in known or folder.name == "labels":
                continue
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                about = nodes.read_document(folder / "planes" / nodes.DOCUMENT)["attributes"]
                listed = PlaneList(tuple(map(Plane.from_name, about["planes"])))
                if (bank := Bank(root, recipe, source, about["snr"], listed)).folder == folder:
                    found.append(bank)
    return found


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("asdl-pipeline", "numba", "numpy", "scipy")}


def write(wanted: nodes.Files, *, sync: bool = False) -> None:
    """Write the files that are missing or differ, and clear leftovers beside them."""
    for path, content in wanted.items():
        files.ensure(path, content, sync=sync)
    for folder in {path.parent for path in wanted}:
        files.sweep(folder)


def clear_requests(root: Path, recipe: Recipe, broken: Iterable[Path]) -> None:
    """Delete the requests that are still unreadable, now that this command's is written."""
    for folder in broken:
        try:
            Request.read(folder, recipe)
        except DamagedError:
            remove(folder)
    for folder in records.subfolders(root / "requests"):
        files.sweep(folder)


def remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def empty_store(root: Path) -> None:
    for name in _PARTS:
        remove(root / name)
