"""Tables as people save them: named columns with units, under any titles, and their values."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.io import delimited
from asdl.pipeline.io.delimited import Row
from asdl.pipeline.io.text import plain_number

DEGREES = {"deg": 1.0, "rad": 180 / np.pi}  # for `Table.scale`
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_UNIT_NAMES = dict.fromkeys(("°", "degree", "degrees"), "deg") | {
    "radians": "rad",
    "sec": "s",
    "secs": "s",
    "second": "s",
    "seconds": "s",
    "msec": "ms",
    "milliseconds": "ms",
    "pixels": "px",
    "metres": "m",
    "meters": "m",
}
_UNITS = {"cm", "mm", *_UNIT_NAMES.values()}
_WITH_UNIT = re.compile(
    rf"(.+?)(?:\s*[(\[]\s*([^)\]]+?)\s*[)\]]|[ _/]+([mc]?m|m?s|px|deg|rad|{'|'.join(_UNIT_NAMES)}))"
)
_SPACED_HEADING = re.compile(r"\S+(?: [(\[]\S*[)\]])?")  # `x (mm)` is one
_THOUSANDS = re.compile(r"\s*[1-9]\d?[.,]\d{3}\s*")
# Thousands that can be nothing else: 1,224.5 or 1.224,5 or 1 224
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}(?:([.,])\d{3}(?!\1)[.,]\d+|( )\d{3}(?:[.,]\d+)?)")
_EDGE = "start|end|begin|stop|onset|offset"
_EDGE_TIME = re.compile(rf"({_EDGE})[ _.-]?time|t(?:ime)?[ _.-]?({_EDGE})")
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]\d(?:\.\d*)?)")


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[int]  # each row's line in the file
    columns: dict[str, Sequence[str]]
    units: dict[str, str] = field(default_factory=dict)  # from headings such as `x (mm)`

    def require(self, good: ArrayLike, column: str, remedy: str) -> None:
        """Refuse the first row that is not good."""
        bad = np.flatnonzero(~np.asarray(good, bool))
        if len(bad):
            value = self.columns[column][bad[0]].strip()
            raise AsdlError(
                f"{self.path}, line {self.lines[bad[0]]}: {column} is {value!r:.60}. {remedy}"
            )

    def only(self, wanted: ArrayLike) -> "Table":
        """The rows that a mask picks."""
        return self.at(np.flatnonzero(wanted).tolist())

    def at(self, rows: Sequence[int]) -> "Table":
        """The rows with these indices."""
        columns: dict[str, Sequence[str]] = {
            name: [cells[row] for row in rows] for name, cells in self.columns.items()
        }
        return replace(self, lines=[self.lines[row] for row in rows], columns=columns)

    def numbers(self, column: str, *, may_reach_1000: bool = False) -> Doubles:
        """A column's values, with NaN where it is blank."""
        cells = self.columns[column]
        try:
            values = np.array([float(cell) if cell else np.nan for cell in cells])
        except ValueError:
            values = np.array([_number(cell) for cell in cells])
            commented = np.isinf(values) & [cell.startswith("#") for cell in cells]
            self.require(~commented, column, "Give a number, or delete the row if it is not data.")
            self._check_marks(column, may_reach_1000=may_reach_1000)
        else:
            if may_reach_1000:
                self._check_marks(column, may_reach_1000=True)
        self.require(~np.isinf(values), column, "Give a number.")
        return values

    def _check_marks(self, column: str, *, may_reach_1000: bool) -> None:
        """Refuse 1,224 or 1.224 where the column's other cells leave its meaning in doubt."""
        cells = self.columns[column]
        doubtful = [bool(_THOUSANDS.fullmatch(cell)) for cell in cells]
        clear = [cell for cell, doubt in zip(cells, doubtful, strict=True) if not doubt]
        decimal_marks = {re.sub(r"[^.,]", "", cell)[-1:] for cell in clear} - {""}
        if decimal_marks:
            suspect = {".", ","} - decimal_marks
        elif may_reach_1000:
            suspect = {".", ","} if any(cell.strip().isdigit() for cell in clear) else {","}
        else:
            return
        good = [
            not (doubt and suspect.intersection(cell))
            for cell, doubt in zip(cells, doubtful, strict=True)
        ]
        remedy = "That could mark thousands or decimals: remove the mark, or add a decimal place."
        self.require(good, column, remedy)

    def filled(self, column: str, *, may_reach_1000: bool = False) -> Doubles:
        """A column's values, none of which may be blank."""
        values = self.numbers(column, may_reach_1000=may_reach_1000)
        self.require(~np.isnan(values), column, "Give a number.")
        return values

    def scale(self, column: str, factors: Mapping[str, float]) -> float:
        """The factor for the unit in a column's heading, or 1 if it states none."""
        unit = self.units.get(column)
        if unit and unit not in factors:
            raise AsdlError(f"{self.path} has {column} in {unit!r}. Use {' or '.join(factors)}.")
        return factors[unit] if unit else 1.0

    def seconds(self, column: str) -> Doubles:
        """Times, from numbers in the heading's unit, or from mm:ss.s or h:mm:ss.s."""
        cells = self.columns[column]
        clock = np.array([":" in cell for cell in cells], bool)
        on_clock = ":s" in self.units.get(column, "")  # a heading such as `start (mm:ss)`
        factor = 1.0 if on_clock else self.scale(column, {"s": 1.0, "ms": 1e-3})
        plain = self.only(~clock) if clock.any() else self
        values = np.empty(len(cells))
        values[~clock] = plain.filled(column, may_reach_1000=factor < 1) * factor
        values[clock] = [_clock_seconds(cell) for cell in cells if ":" in cell]
        self.require(~np.isnan(values), column, "Give a time such as 63.5, 1:03.5 or 0:01:03.5.")
        return values

    def texts(self, column: str) -> list[str]:
        """A column's text, without the quote that `csv_text` guards it with."""
        return [c[1:] if c.startswith("'") else c.strip() for c in self.columns[column]]

    def identifiers(self, column: str) -> list[str]:
        """A column's text, such that `Ann` and `ann` are one, as are `2` and `2.0`. Blank is ""."""
        texts = self.texts(column)
        spelt = {text: _identifier(text) for text in set(texts)}
        return [spelt[text] for text in texts]

    def whole_numbers(self, column: str) -> Ints:
        values, cells = self.numbers(column), self.columns[column]
        good = (values == np.round(values)) & (np.abs(values) < 2**53)
        marked = [cell for cell in cells if "." in cell or "," in cell]
        if marked and all(map(_THOUSANDS.fullmatch, marked)):
            good &= [not _THOUSANDS.fullmatch(cell) for cell in cells]
        self.require(good, column, "Give a whole number, with no thousands separator.")
        return values.astype(np.int64)


Key = TypeVar("Key")


def rows_by_key(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """The indices at which each key stands."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return dict(rows)


def _number(cell: str) -> float:
    """Infinity stands for what is not a number."""
    text = unicodedata.normalize("NFKC", cell).strip()
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1] or grouped[2], "")
    text = plain_number(text).lower().removesuffix("°")
    try:
        return float(text)
    except ValueError:
        return np.nan if text in _BLANKS else _WORDS.get(text, np.inf)


def _identifier(text: str) -> str:
    number = _number(text)
    if np.isinf(number):
        return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "" if np.isnan(number) else repr(number)


def _clock_seconds(cell: str) -> float:
    match = _CLOCK.fullmatch(plain_number(cell))
    if not match:
        return np.nan
    return int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3])


def _heading(cell: str) -> tuple[str, str]:
    """A column's name and any unit."""
    text = " ".join(cell.lower().split())
    match = _WITH_UNIT.fullmatch(text[:100])
    name, unit = (match[1], match[2] or match[3]) if match else (text, "")
    edge = _EDGE_TIME.fullmatch(name)
    return (edge[1] or edge[2]) if edge else name, _UNIT_NAMES.get(unit, unit)


def _headings(row: Row) -> list[tuple[str, str]]:
    """Without the # that NumPy puts before a header. A cell of # alone names a column."""
    cells = list(row.cells)
    if row.separator == " " and not any(" " in cell for cell in cells):
        cells = _SPACED_HEADING.findall(row.text.lstrip("# "))
    if cells and cells[0].strip("# "):
        cells[0] = cells[0].lstrip("# ")
    return [_heading(cell) for cell in cells]


def _names(row: Row) -> list[str]:
    return [name for name, _ in _headings(row)]


def _units(row: Row) -> dict[str, str]:
    return {name: unit for name, unit in _headings(row) if unit}


def find_table(
    path: Path, headers: Collection[Collection[str]], *, may_be_empty: bool = False
) -> Table | None:
    """The table under the row that has all the column names of one of the headers."""

    def is_header(row: Row) -> bool:
        names = set(_names(row))
        return any(names.issuperset(header) for header in headers)

    lines = delimited.read_lines(path)
    header = delimited.sniff(lines, is_header)
    if header is None:
        return None
    first = delimited.sniff(lines, delimited.looks_like_data, header.last_line)
    titles = lines[: first.line - 1 if first else delimited.MAX_TITLE_ROWS]
    while later := delimited.sniff(titles, is_header, header.last_line):
        header = later  # the earlier one was a title that uses the same words
    delimited.check_quotes(path, header)
    _check_no_data_above(path, lines, header, {name for names in headers for name in names})
    separator = header.separator
    if first and header.cells[0].startswith("#"):  # NumPy writes a header as it was typed
        separator = first.separator
    table = _table(path, lines, header.last_line, separator, _names(header))
    table = _with_row_of_units(replace(table, units=_units(header)))
    if not table.lines and (not may_be_empty or any(map(delimited.is_value, header.cells))):
        raise AsdlError(f"{path} has no rows under its header. Add some, or leave the file out.")
    return table


def _with_row_of_units(table: Table) -> Table:
    """The table with the units that a row under its header gives, if it has such a row."""
    if not table.lines:
        return table
    first = {name: cells[0].strip(" ()[]").lower() for name, cells in table.columns.items()}
    units = {name: _UNIT_NAMES.get(cell, cell) for name, cell in first.items() if cell.strip("-")}
    if any(re.search(r"\d", unit) for unit in units.values()):
        return table
    if units and _UNITS.isdisjoint(units.values()):
        return table
    if any(table.units.get(name, unit) != unit for name, unit in units.items()):
        raise AsdlError(f"{table.path}, line {table.lines[0]}: these units are not the header's.")
    return replace(table.only(np.arange(len(table.lines)) > 0), units=table.units | units)


def _check_no_data_above(path: Path, lines: list[str], header: Row, keys: set[str]) -> None:
    """Sorting a whole sheet moves its header under the numbers."""
    for index in range(header.line - 1):
        row = delimited.row_at(lines, index, header.separator)
        cells = [
            cell for cell, name in zip(row.cells, _names(header), strict=False) if name in keys
        ]
        if delimited.looks_like_data(replace(row, cells=cells)):
            raise AsdlError(
                f"{path}, line {row.line}: {row.text!r:.60} looks like data, but is above the "
                f"header in line {header.line}. Move the header to the top, or delete the row."
            )


def bare_table(path: Path, *forms: Sequence[str], skip: tuple[str, ...] = ()) -> Table:
    """A table that needs no header, in whichever form has as many columns. It may be empty."""
    lines = ["\n" if line.startswith(skip) else line for line in delimited.read_lines(path)]
    first = delimited.sniff(lines, lambda row: _starts_table(row, forms))
    if first is None:
        used = [index for index, line in enumerate(lines) if line.strip(" ,;\t\n")]
        header = delimited.sniff(lines, lambda row: any(_is_header_of(row, f) for f in forms))
        if not used or (header and header.last_line > used[-1]):
            return Table(path, [], dict.fromkeys(forms[0], ()))
        stray = delimited.sniff(lines, delimited.looks_like_data)
        raise _not_a_row(path, stray or delimited.row_at(lines, used[0], ","), forms)
    form = next(form for form in forms if _fits(first, form))
    units: dict[str, str] = {}
    for index in range(first.line - 1):
        row = delimited.row_at(lines, index, first.separator)
        if _is_header_of(row, form):
            stated = [unit for name, unit in _headings(row) if name]
            units = {name: unit for name, unit in zip(form, stated, strict=True) if unit}
        elif any(_is_header_of(row, other) for other in forms) and not row.cells[0].strip():
            raise AsdlError(f"{path}: the first column has no name. If it numbers rows, delete it.")
        else:
            _check_title(path, lines, row, form)
    return replace(_table(path, lines, first.line - 1, first.separator, list(form)), units=units)


def _fits(row: Row, form: Sequence[str]) -> bool:
    """A blank last cell counts as a column, unless it is only a space at the end of the line."""
    cells = row.text.split() if row.separator == " " else row.cells
    return len(cells) >= len(form) and not "".join(cells[len(form) :]).strip()


def _starts_table(row: Row, forms: Iterable[Sequence[str]]) -> bool:
    return delimited.looks_like_data(row) and any(_fits(row, form) for form in forms)


def _is_header_of(row: Row, form: Sequence[str]) -> bool:
    """By the first two letters of each name, so that `azi` and `frame_index` will do."""
    return [name[:2] for name in _names(row) if name] == [name[:2] for name in form]


def _check_title(path: Path, lines: list[str], row: Row, form: Sequence[str]) -> None:
    """Neither a faulty row nor a header that says something else may pass for a title."""
    filled = [cell for cell in row.cells if cell.strip()]
    as_data = delimited.sniff([lines[row.line - 1]], delimited.looks_like_data)
    if (as_data and delimited.is_value(as_data.cells[0])) or delimited.looks_like_data(row):
        raise _not_a_row(path, row, [form])
    lacks_first = _fits(row, form) and not row.cells[0].strip() and delimited.is_value(row.cells[1])
    if lacks_first or (filled and all(map(delimited.is_value, filled))):
        raise _not_a_row(path, row, [form])
    if len([name for name in _names(row) if name]) == len(form):
        raise AsdlError(
            f"{path} has the header {row.text!r:.80}. Give the columns {','.join(form)}."
        )


def _not_a_row(path: Path, row: Row, forms: Iterable[Sequence[str]]) -> AsdlError:
    wanted = " or ".join(",".join(form) for form in forms)
    return AsdlError(f"{path}, line {row.line}: {row.text!r:.60} is not a row of {wanted}.")


def table_by_position(path: Path, names: Sequence[str]) -> Table:
    """A table whose second column is a number, under a header whose words do not matter."""

    def is_data(row: Row) -> bool:
        if len(row.cells) < len(names):
            return False
        return delimited.is_value(row.cells[1]) or delimited.is_value(row.cells[2])

    lines = delimited.read_lines(path)
    first = delimited.sniff(lines, is_data)
    if first is None:
        raise AsdlError(f"{path} has no row of {','.join(names)}. Is it the right file?")
    return _table(path, lines, first.line - 1, first.separator, list(names))


def _table(path: Path, lines: list[str], top: int, separator: str, names: list[str]) -> Table:
    while not names[-1]:
        names.pop()
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise AsdlError(f"{path} has two columns called {repeated[0]!r}. Keep one.")
    rows, numbers = [], []
    for row in delimited.rows(path, lines, top, separator):
        cells = row.cells
        if len(cells) != len(names):
            if "".join(cells[len(names) :]).strip():
                raise AsdlError(
                    f"{path}, line {row.line}: {row.text!r:.60} has {len(cells)} values "
                    f"for {len(names)} columns. With commas between values, use decimal points."
                )
            cells = (cells + [""] * len(names))[: len(names)]
        rows.append(cells)
        numbers.append(row.line)
    if not rows:
        return Table(path, [], dict.fromkeys(names, ()))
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
