"""Delimited text as people save it: any usual separator, decimal commas, blank and title rows."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #DIV/0!
_NUMBER = r"""[\s"']*[-+−]?[.,]?\d"""
_STARTS_ROW = re.compile(rf"(?!#[^A-Z])(?:[^\t;|,]*[\t;|,])?{_NUMBER}")  # in cell one or two
_UNIT_NAMES = dict.fromkeys(("°", "degree", "degrees"), "deg") | {
    "radians": "rad",
    "sec": "s",
    "seconds": "s",
    "pixels": "px",
    "metres": "m",
    "meters": "m",
}
_WITH_UNIT = re.compile(
    rf"(.+?)(?:\s*[(\[]\s*([^)\]]+?)\s*[)\]]|[ _/]+([mc]?m|m?s|px|deg|rad|{'|'.join(_UNIT_NAMES)}))"
)
_THOUSANDS = re.compile(r"\s*[1-9]\d?[.,]\d{3}\s*")


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[int]  # each row's line in the file
    columns: dict[str, Sequence[str]]
    units: dict[str, str] = field(default_factory=dict)  # from headings such as `x (mm)`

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

    def filled(self, column: str) -> Doubles:
        """A column's values, none of which may be blank."""
        values = self.numbers(column)
        self.require(~np.isnan(values), column, "Give a number.")
        return values

    def scale(self, column: str, factors: Mapping[str, float]) -> float:
        """The factor for the unit in a column's heading, or 1 if it states none."""
        unit = self.units.get(column)
        if unit and unit not in factors:
            raise AsdlError(f"{self.path} has {column} in {unit!r}. Use {' or '.join(factors)}.")
        return factors[unit] if unit else 1.0

    def texts(self, column: str) -> list[str]:
        """A column's text, without the quote that `csv_text` guards it with."""
        return [c[1:] if c.startswith("'") else c.strip() for c in self.columns[column]]

    def whole_numbers(self, column: str) -> Ints:
        values, cells = self.numbers(column), self.columns[column]
        good = (values == np.round(values)) & (np.abs(values) < 2**53)
        if cells and not "".join(cells).isdigit():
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


def _heading(cell: str) -> tuple[str, str]:
    """A column's name and any unit."""
    text = cell.strip().lower()
    match = _WITH_UNIT.fullmatch(text[:100])
    unit = (match[2] or match[3]) if match else ""
    name = re.sub(r"^(start|end)[ _]time$", r"\1", match[1] if match else text)
    return name, _UNIT_NAMES.get(unit, unit)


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
            headings = [_heading(cell) for cell in _rows(path, [line], separator)[0]]
            names = [name for name, _ in headings]
            if any(set(header) <= set(names) for header in headers):
                table = _table(path, lines, top + 1, separator, names)
                return replace(table, units={name: unit for name, unit in headings if unit})
    return None


def bare_table(path: Path, *forms: Sequence[str], skip: tuple[str, ...] = ()) -> Table:
    """A table that needs no header, in whichever form has as many columns. It may be empty."""
    lines = ["" if n.startswith(skip) else n for n in read_text(path, MAX_MB).splitlines()]
    if not any(line.strip(" ,;\t") for line in lines):
        return Table(path, [], dict.fromkeys(forms[0], ()))
    starts = (n for n, line in enumerate(lines[:MAX_TITLE_ROWS]) if _STARTS_ROW.match(line))
    top = next(starts, 0)
    separator = next((mark for mark in "\t;|," if mark in lines[top]), " ")
    cells = _rows(path, [lines[top].strip(" ")], separator)[0]
    used = max((n + 1 for n, cell in enumerate(cells) if cell.strip()), default=0)
    for form in forms:
        if used <= len(form) <= len(cells) and _STARTS_ROW.match(lines[top]):
            _check_headings(path, _rows(path, lines[:top], separator), form)
            return _table(path, lines, top, separator, list(form))
    wanted = " or ".join(",".join(form) for form in forms)
    raise AsdlError(f"{path}, line {top + 1}: {lines[top]!r:.60} is not a row of {wanted}.")


def _check_headings(path: Path, above: list[list[str]], form: Sequence[str]) -> None:
    """A header is not needed, but one that says something else must not pass for a title."""
    for row in above:
        names = [_heading(cell)[0].lstrip("# ") for cell in row if cell.strip()]
        if len(names) == len(form) and [n[:2] for n in names] != [n[:2] for n in form]:
            raise AsdlError(
                f"{path} has the header {','.join(row)!r:.80}. Give the columns {','.join(form)}."
            )


def table_by_position(path: Path, names: Sequence[str]) -> Table:
    """A table whose second column is a number, under a header whose words do not matter."""
    lines = read_text(path, MAX_MB).splitlines()
    for top, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            cells = _rows(path, [line], separator)[0]
            if len(cells) >= len(names) and re.match(_NUMBER, cells[1]):
                return _table(path, lines, top, separator, list(names))
    raise AsdlError(f"{path} has no row of {','.join(names)}. Is it the right file?")


def _table(path: Path, lines: list[str], top: int, separator: str, names: list[str]) -> Table:
    while not names[-1]:
        names.pop()
    for name in names:
        if name and names.count(name) > 1:
            raise AsdlError(f"{path} has two columns called {name!r}. Keep one.")
    rows, numbers = [], []
    for number, row in enumerate(_rows(path, lines[top:], separator), top + 1):
        if not "".join(row).strip() or _COMMENT.match(row[0]):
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


def _guarded(value: object) -> object:
    """A spreadsheet runs text that starts with = + - or @, and our reader skips # and blanks."""
    if not isinstance(value, str) or re.fullmatch(r"-?\d+(\.\d+)?|", value):
        return value
    return f"'{value}" if value[0] in "=+-@#'" or value != value.strip() else value


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text stays text. None is a blank."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_guarded, row) for row in rows)
    return text.getvalue()
