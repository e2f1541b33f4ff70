"""Write files so that a reader sees the old one or the new one, whenever the writer is killed."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from asdl.features.errors import AsdlError
from asdl.pipeline.messages import size_text

PARTIAL = ".partial"
_TRIES = 100
_LITTER = {".ds_store", ".localized", ".directory", "thumbs.db", "ehthumbs.db", "desktop.ini"}
_LITTER |= {"__macosx", "$recycle.bin", "system volume information", "@eadir"}


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """A temporary file of this writer's own, which becomes `path` if the block succeeds."""
    temporary = path.with_name(f"{path.name}.{secrets.token_hex(6)}{PARTIAL}")
    try:
        with temporary.open("w+b") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        try:
            temporary.replace(path)
        except FileNotFoundError:  # swept away by a twin that wrote the same thing first
            if not path.exists():
                raise
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def ensure(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Make `path` hold `content`, writing only if it does not."""
    for _ in range(_TRIES):
        if _content(path) == content:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        # If another process clears the folder meanwhile, go round again.
        with suppress(FileNotFoundError), replacing(path, sync=sync) as file:
            file.write(content)
    raise OSError(errno.EIO, "It does not keep what is written to it", str(path))


def _content(path: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def sweep(folder: Path) -> None:
    """Delete what killed writers left of files that have since been finished."""
    with suppress(FileNotFoundError):
        names = set(os.listdir(folder))  # noqa: PTH208
        for name in names:
            if name.endswith(PARTIAL) and name.rsplit(".", 2)[0] in names:
                (folder / name).unlink(missing_ok=True)


def check_room(path: Path, size: int, remedy: str) -> None:
    """Refuse to start on more bytes than the disk has free."""
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    if size > free:
        raise AsdlError(
            f"{path} needs {size_text(size)} more, and its disk has {size_text(free)} free. "
            + remedy
        )


def safe_name(recording: str) -> str:
    """Any id gives a file's name within the folder, and not a hidden one."""
    name = "".join(c if c.isalnum() else quote(c, safe=" ()+,=@") for c in recording)
    return f"%2E{name[1:]}" if name.startswith(".") else name


def check_free(path: Path, *, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise AsdlError(f"{path} exists. Give another --out, or add --overwrite.")


def is_litter(name: str) -> bool:
    """Whether a file manager or an operating system leaves this in folders, unasked."""
    return name.lower() in _LITTER or name.startswith("._")


def real_contents(folder: Path) -> list[Path]:
    """What a folder holds, without litter and unfinished files. One that is missing holds none."""
    finished = (path for path in folder.glob("*") if not path.name.endswith(PARTIAL))
    return sorted(path for path in finished if not is_litter(path.name))


def is_ours(folder: Path, marker: str, what: str) -> bool:
    """Whether the folder has that file. If not, it must be new or empty."""
    held = bool(real_contents(folder))
    if folder.is_file() or (held and not (folder / marker).exists()):
        raise AsdlError(f"{folder} holds something that is not a {what}. Give another --out.")
    return held
