"""Microphone coordinates from a table or a NumPy file, or of a line, a circle or a name."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.features.mic_array import MicArray
from asdl.pipeline.corpus.devices import Device
from asdl.pipeline.corpus.lengths import UNITS, length_m
from asdl.pipeline.corpus.named_arrays import ArrayName, array_of, device_of
from asdl.pipeline.io.tables import Table, bare_table, find_table
from asdl.pipeline.io.text import plain_number, read_text
from asdl.pipeline.messages import counted

Unit = Literal["m", "cm", "mm"]
_NUMBERING = re.compile(
    r"(?<![a-z])(ch|chan|channel|mic|microphone|id|index|n|no|nr|number)(?![a-z])|#"
)
_CHANNEL = re.compile(r"(?<![a-z])(ch|chan|channel)(?![a-z])")
_NUMERIC = re.compile(r"[-+−\d.,\s]+([eE][-+]?\d+\s*)?")
_MAX_MB = 1
_ASK_FOR_HEADER = "Save it as text with a row for each microphone, under a header such as x,y,z."


@dataclass(frozen=True)
class Geometry:
    array: MicArray
    channels: list[int] | None = None  # what a `channel` column says of each, in rising order
    device: Device | None = None

    @property
    def positions(self) -> Doubles:
        return self.array.positions

    def check_channels(self, given: Sequence[int] | None) -> None:
        if given and len(given) != self.array.channels:
            raise AsdlError(
                f"--channels lists {counted(len(given), 'channel')}, and the geometry has "
                f"{counted(self.array.channels, 'microphone')}. Give one for each."
            )

    def picked(self, path: Path | str, count: int, given: Sequence[int] | None) -> list[int] | None:
        """Which of a file's channels are the microphones, from 1; or None if all of them are."""
        mics = self.array.channels
        self.check_channels(given)
        if self.device and not given:
            return self.device.picked(path, count)
        if count < mics:
            raise AsdlError(
                f"{path} has {counted(count, 'channel')}, and the geometry has {mics} microphones. "
                "Correct one of them; mono files must begin or end with their channel's number, "
                "and need `asdl import folder`."
            )
        if given or count == mics:
            return list(given) if given else None
        problem = (
            f"{path}: the recording has {count} channels, and the geometry has {mics} microphones."
        )
        example = "1..4" if self.array.ambisonic else "2..5"
        remedy = f"Say which channels they are, counting from 1, as in --channels {example}."
        if not self.channels:
            raise AsdlError(f"{problem} {remedy}")
        if self.channels[0] == 0 or self.channels == list(range(1, mics + 1)):
            raise AsdlError(
                f"{problem} Its channel column, {self.channels[0]} to {self.channels[-1]}, may "
                f"count from 0 or only number the rows. {remedy}"
            )
        return self.channels


def described(
    table: str | os.PathLike[str] | None,
    units: str | None,
    as_line: str | None,
    as_circle: str | None,
    first_deg: float,
    name: ArrayName | None = None,
    body: str | None = None,
    overhead: bool = False,
    *,
    small_is_metres: bool = False,
) -> Geometry:
    """From --geometry, --units, --line, --circle, --first-azimuth, --array, --body, --overhead."""
    if sum(map(bool, (table, as_line, as_circle, name))) != 1:
        raise AsdlError("Describe the array with one of --geometry, --line, --circle and --array.")
    mics, channels = None, None
    if table:
        read = read_geometry(Path(table), units, small_is_metres=small_is_metres)
        mics, channels = read.positions, read.channels
    elif as_line:
        mics = line(as_line)
        if len(mics) == 2:
            raise AsdlError(
                f"--line {as_line} does not say which side is first. Give --array "
                f"stereo:{100 * np.ptp(mics[:, 1]):g}cm, which has the left first, as stereo files "
                "do. If yours has the right first, swap them: add --channels 2,1."
            )
    elif as_circle:
        mics = circle(as_circle, first_deg)
    return Geometry(array_of(mics, name or None, body, overhead), channels, device_of(name))


def read_geometry(path: Path, units: str | None, *, small_is_metres: bool = False) -> Geometry:
    """The unit is in the headings, or is `units`.

    With `small_is_metres`, an array that spans under 1 needs none: no other unit is possible.
    """
    is_numpy = path.suffix.lower() == ".npy"
    if not is_numpy:
        read_text(path, _MAX_MB)  # refuses a large file before it is cut into cells
    table = None if is_numpy else find_table(path, [("x", "y")])
    if table:
        _check_count(path, len(table.lines))
        positions, channels = _under_header(table)
        stated = {table.units[axis] for axis in "xyz" if axis in table.units}
    else:
        positions = _oriented(path, _numpy_values(path) if is_numpy else _bare_values(path))
        channels, stated = None, set()
    if units:
        stated.add(units)
    if small_is_metres and not stated and geometry.distances_m(positions).max() < 1:
        stated.add("m")
    if len(stated) != 1 or not stated <= UNITS.keys():
        found = f"is in {' and '.join(sorted(stated))}" if stated else "states no unit"
        raise AsdlError(
            f"{path} {found}. Give one of m, cm or mm, as --units or in headings such as x (mm)."
        )
    metres = (positions * UNITS[stated.pop()]).round(9)
    try:
        return Geometry(MicArray.at(metres), channels)
    except AsdlError as error:
        raise AsdlError(f"{path}: {error}") from None


def _check_count(source: Path | str, count: int) -> None:
    if count > geometry.MAX_MICS:
        raise AsdlError(
            f"{source} gives {count} microphones, and the limit is {geometry.MAX_MICS}. Give only "
            "the array's own, one for each channel."
        )


def _under_header(table: Table) -> tuple[Doubles, list[int] | None]:
    """The positions, in the order of any numbering; and the numbers, if they are channels."""
    axes = [table.filled(a) if a in table.columns else np.zeros(len(table.lines)) for a in "xyz"]
    positions = np.stack(axes, axis=1)
    others = [name for name in table.columns if name not in ("x", "y", "z")]
    numbering = list(filter(_NUMBERING.search, others))
    for name in others:
        if name not in numbering and all(map(_NUMERIC.fullmatch, table.columns[name])):
            raise AsdlError(
                f"{table.path} has numbers under {name!r}. Call it z or channel, or remove it."
            )
    if not numbering:
        return positions, None
    column = next(filter(_CHANNEL.search, numbering), numbering[0])
    numbers = _numbers(table, column)
    if numbers is None:
        return positions, None
    return positions[np.argsort(numbers)], sorted(numbers) if _CHANNEL.search(column) else None


def _numbers(table: Table, column: str) -> list[int] | None:
    """None for names, which say nothing of the order."""
    numbers = [_number_in(cell) for cell in table.columns[column]]
    if all(number < 0 for number in numbers):
        return None
    unique = [number >= 0 and numbers.count(number) == 1 for number in numbers]
    table.require(unique, column, "Give each microphone a number of its own.")
    return numbers


def _number_in(cell: str) -> int:
    """From `3`, `Mic 3` or NumPy's `3.0e+00`; -1 if there is no whole number."""
    match = re.fullmatch(r"\D*(\d{1,9}(?:[.,]\d*)?(?:[eE]\+0\d)?)\s*", cell)
    number = float(plain_number(match[1])) if match else -1.0
    return int(number) if number.is_integer() else -1


def _numpy_values(path: Path) -> Doubles:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError):
        values = None
    if not isinstance(values, np.ndarray) or values.ndim != 2 or values.dtype.kind not in "fiu":
        raise AsdlError(
            f"{path} is not a table of numbers. Save an array of (microphones, 3) with numpy.save."
        )
    _check_count(path, max(values.shape))
    return np.array(values, np.float64)


def _bare_values(path: Path) -> Doubles:
    table = _wide_table(path) or bare_table(path, ("x", "y", "z"))
    _check_count(path, len(table.lines))
    return np.stack([table.filled(name) for name in table.columns], axis=1)


def _wide_table(path: Path) -> Table | None:
    """The table without a header, if it has few rows and more columns than x, y and z."""
    names = [f"column {n + 1}" for n in range(geometry.MAX_MICS)]
    with suppress(AsdlError):  # the complaint about x, y and z is the one that helps
        table = bare_table(path, *(names[:count] for count in range(3, len(names) + 1)))
        if len(table.columns) > 3 and len(table.lines) <= 3 and not _may_be_decimals(table):
            return table
    return None


def _may_be_decimals(table: Table) -> bool:
    """Whether commas may separate both the values and their decimals, as in `0,5,1,5,0`."""
    cells = "".join(cell for column in table.columns.values() for cell in column)
    are_whole = not re.search(r"[.,]", cells)
    return are_whole and len(table.columns) <= 6 and "," in read_text(table.path, _MAX_MB)


def _oriented(path: Path, values: Doubles) -> Doubles:
    """(microphone, xyz) from bare numbers, which pyroomacoustics keeps as (xyz or xy, mic)."""
    rows, columns = values.shape
    if not rows:
        raise AsdlError(f"{path} is empty. Give it a row of x,y,z for each channel.")
    if columns == 3:
        first = values[:, 0]
        if rows > 1 and first[0] in (0, 1) and (np.diff(first) == 1).all():
            raise AsdlError(f"{path} may begin with channel numbers. {_ASK_FOR_HEADER}")
        if rows != 3:
            return values
    is_wide = columns > 3 and rows in (2, 3)
    if is_wide and not (_may_be_no_position(values[:, 0]) or _may_be_no_position(values[:, -1])):
        return np.pad(values.T, ((0, 0), (0, 3 - rows)))
    raise AsdlError(
        f"{path} has {rows} × {columns} numbers and no header, so it does not show which are a "
        f"microphone's x, y and z. {_ASK_FOR_HEADER}"
    )


def _may_be_no_position(column: Doubles) -> bool:
    """Whether these could be the rows' channel numbers, or a gain of 1 for each."""
    are_whole = np.isin(column, np.arange(geometry.MAX_MICS + 1)).all()
    return bool((are_whole and len(set(column)) == len(column)) or (column == 1).all())


def _count_and_size(text: str, option: str) -> tuple[int, float]:
    match = re.fullmatch(r"(\d{1,18})\s*[:,x](.*)", text.strip().lower())
    size_m = length_m(match[2]) if match else None
    if not match or size_m is None or int(match[1]) < 2:
        raise AsdlError(
            f"{option} is {text!r}. Give a count from 2, and a size with its unit: 4:65mm."
        )
    _check_count(f"{option} {text}", int(match[1]))
    return int(match[1]), size_m


def line(text: str) -> Doubles:
    """From `count:length`. It faces forward, with channel 1 at its own right-hand end."""
    count, size_m = _count_and_size(text, "--line")
    return geometry.checked_positions(
        np.outer(np.linspace(-0.5, 0.5, count), [0, size_m, 0]).round(9)
    )


def circle(text: str, first_deg: float) -> Doubles:
    """From `count:diameter`. Channels run anticlockwise, seen from above."""
    count, diameter_m = _count_and_size(text, "--circle")
    places = geometry.direction(first_deg + 360 * np.arange(count) / count) * diameter_m / 2
    return geometry.checked_positions(places.round(9))
