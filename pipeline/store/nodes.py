"""Zarr v3 metadata and single-chunk arrays, as files that we write whole and can check.

The zarr library reads what is missing as a fill value, and loses concurrent updates, so we write
the few forms we need ourselves. The tests open the result with zarr and xarray.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from asdl.features.errors import DamagedError

DOCUMENT = "zarr.json"
CHECKED_BYTES = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
Files = dict[Path, bytes]


def damaged(path: Path, problem: str) -> DamagedError:
    return DamagedError(f"{path} {problem}")


def digest(value: Any) -> str:
    """A short name for bytes or for JSON values."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def crc(content: Any) -> int:
    return int(google_crc32c.value(content))


def with_crc(content: bytes) -> bytes:
    return content + crc(content).to_bytes(4, "little")


def without_crc(content: bytes, path: Path) -> bytes:
    body = content[:-4]
    if not body or crc(body) != int.from_bytes(content[-4:], "little"):
        raise damaged(path, "fails its checksum")
    return body


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise damaged(path, "is missing") from None


def read_document(path: Path) -> dict[str, Any]:
    content = read_file(path)
    try:
        document = dict(json.loads(content))
    except (ValueError, TypeError, RecursionError):
        raise damaged(path, "is not valid metadata") from None
    document.pop("consolidated_metadata", None)  # other tools may add it
    return document


def check_file(path: Path, expected: bytes) -> None:
    if read_file(path) != expected and (
        path.name != DOCUMENT or read_document(path) != json.loads(expected)
    ):
        raise damaged(path, "has been altered")


def group(folder: Path, record: dict[str, Any] | None = None) -> Files:
    """A group. Our record goes in its attributes, with a checksum."""
    attributes = {} if record is None else {"asdl": record, "checksum": digest(record)}
    document = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return {folder / DOCUMENT: json.dumps(document).encode()}


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / DOCUMENT
    document = read_document(path)
    attributes = document.get("attributes")
    record = attributes.get("asdl") if isinstance(attributes, dict) else None
    if not isinstance(record, dict) or json.loads(group(folder, record)[path]) != document:
        raise damaged(path, "fails its checksum")
    return record


def intact_record(folder: Path) -> dict[str, Any]:
    """The group's record, or an empty one if it is missing or damaged."""
    try:
        return read_record(folder)
    except DamagedError:
        return {}


def _fill_value(dtype: str) -> Any:
    if dtype == "uint8":
        return 255  # four of these are a float32 NaN, so a missing chunk has NaN for its ranges
    return ["NaN", "NaN"] if dtype.startswith("complex") else "NaN"


def array(
    folder: Path,
    dtype: str,
    shape: dict[str, int],
    chunk: Sequence[int],
    attributes: dict[str, Any],
    codecs: list[Any] = CHECKED_BYTES,
) -> Files:
    """An array's metadata. `shape` maps each dimension's name to its length."""
    document = {
        "zarr_format": 3,
        "node_type": "array",
        "data_type": dtype,
        "shape": list(shape.values()),
        "dimension_names": list(shape),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": _fill_value(dtype),
        "codecs": codecs,
        "attributes": attributes,
    }
    return {folder / DOCUMENT: json.dumps(document).encode()}


def small_array(
    folder: Path, values: NDArray[Any], dimensions: Sequence[str], attributes: dict[str, Any]
) -> Files:
    """An array in one chunk."""
    shape = dict(zip(dimensions, values.shape, strict=True))
    chunk = {folder / ("c" + ".0" * values.ndim): with_crc(np.ascontiguousarray(values).tobytes())}
    return chunk | array(folder, values.dtype.name, shape, values.shape, attributes)
