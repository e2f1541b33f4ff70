"""Delimited text as people save it: any usual separator, decimal commas, blank and title rows."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.text import plain_number, read_text

MAX_MB, MAX_TITLE_ROWS = 500, 50
_SEPARATORS = (",", ";", "\t", "|", " ")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_THOUSANDS = re.compile(r"\s*[1-9]\d?[.,]\d{3}\s*")


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[int]  # each row's line in the file
    columns: dict[str, Sequence[str]]

    def require(self, good: ArrayLike, column: str, remedy: str) -> None:
        """Refuse the first row that is not good."""
        for row in np.flatnonzero(~np.asarray(good))[:1].tolist():
            value = self.columns[column][row].strip()
            raise AsdlError(
                f"{self.path}, line {self.lines[row]}: {column} is {value!r:.60}. {remedy}"
            )

    def numbers(self, column: str, *, may_reach_1000: bool = False) -> Doubles:
        """A column's values, with NaN where it is blank."""
        cells = self.columns[column]
        try:
            values = np.array([float(cell) if cell else np.nan for cell in cells])
        except ValueError:
            values = np.array([_number(cell) for cell in cells])
            commas = [cell for cell in cells if "," in cell]
            if may_reach_1000 and all(map(_THOUSANDS.fullmatch, commas)):
                remedy = "The comma could mark thousands or decimals: remove it, or use a point."
                self.require(["," not in cell for cell in cells], column, remedy)
        self.require(~np.isinf(values), column, "Give a number.")
        return values

    def whole_numbers(self, column: str) -> Ints:
        values, cells = self.numbers(column), self.columns[column]
        good = (values == np.round(values)) & (np.abs(values) < 2**53)
        if not "".join(cells).isdigit():
            good &= [not _THOUSANDS.fullmatch(cell) for cell in cells]
        self.require(good, column, "Give a whole number, with no thousands separator.")
        return values.astype(np.int64)


def _number(cell: str) -> float:
    """Infinity stands for what is not a number."""
    text = plain_number(cell).lower().removesuffix("°")
    try:
        return float(text)
    except ValueError:
        return np.nan if text in _BLANKS else _WORDS.get(text, np.inf)


def _column_name(cell: str) -> str:
    return cell.strip().lower()


def _rows(path: Path, lines: list[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise AsdlError(f"{path}: {error}. Save it again as CSV.") from None


def find_table(path: Path, headers: Collection[Collection[str]]) -> Table | None:
    """The table under the first row that has all the column names of one of the headers."""
    lines = read_text(path, MAX_MB).splitlines()
    for top, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            names = [_column_name(cell) for cell in _rows(path, [line], separator)[0]]
            if any(set(header) <= set(names) for header in headers):
                return _table(path, lines, top + 1, separator, names)
    return None


def _table(path: Path, lines: list[str], top: int, separator: str, names: list[str]) -> Table:
    while not names[-1]:
        names.pop()
    for name in names:
        if name and names.count(name) > 1:
            raise AsdlError(f"{path} has two columns called {name!r}. Keep one.")
    rows, numbers = [], []
    for number, row in enumerate(_rows(path, lines[top:], separator), top + 1):
        if not "".join(row).strip() or row[0].startswith("#"):
            continue
        if len(row) != len(names):
            if "".join(row[len(names) :]).strip():
                raise AsdlError(
                    f"{path}, line {number}: {separator.join(row)!r:.60} has {len(row)} values "
                    f"for {len(names)} columns. With commas between values, use decimal points."
                )
            row = (row + [""] * len(names))[: len(names)]
        rows.append(row)
        numbers.append(number)
    if not rows:
        raise AsdlError(f"{path} has no rows under its header. Add some, or leave the file out.")
    return Table(path, numbers, dict(zip(names, zip(*rows, strict=True), strict=True)))
