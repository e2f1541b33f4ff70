"""Compile kernels on first use, through a disk cache that many processes can share.

Numba's own `cache=True` fails at import on a read-only install, misses edits to a callee in
another file, and writes without a lock. Ours lives in the user's cache folder, under a digest of
all the feature source, and is filled under a file lock.
"""

import hashlib
import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import platformdirs
from filelock import FileLock

P = ParamSpec("P")
R = TypeVar("R")

# Kernels allocate nothing, so reference counting (`_nrt`) would only cost atomic operations.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_COMPILING = threading.Lock()


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper that only kernels call."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Callable[P, R], numba.njit(**options, **_OPTIONS)(function))


def kernel(arguments: str) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Mark a serial, GIL-free function that Python calls, given its Numba argument types."""

    def decorate(function: Callable[P, None]) -> Callable[P, None]:
        compiled: Any = None

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> None:
            nonlocal compiled
            if compiled is None:
                with _COMPILING:
                    compiled = compiled or _compile(function, f"void({arguments})")
            compiled(*args, **kwargs)

        return call

    return decorate


@cache
def _cache_folder() -> Path:
    digest = hashlib.sha256(numba.__version__.encode())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("asdl")
    return Path(root) / f"kernels-{digest.hexdigest()[:16]}"


def _compile(function: Callable[..., None], signature: str) -> Any:
    folder, users_folder = _cache_folder(), numba.config.CACHE_DIR
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            numba.config.CACHE_DIR = str(folder)
            return numba.njit(signature, cache=True, **_OPTIONS)(function)
    except (OSError, RuntimeError):  # the folder is read-only, full, or cannot be locked
        return numba.njit(signature, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder
