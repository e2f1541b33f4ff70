"""Cut delimited text into rows of cells, so that no row of data is lost on the way."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.pipeline.io.text import read_text

MAX_MB, MAX_TITLE_ROWS = 500, 50
_SEPARATORS = ("\t", ";", "|", ",", " ")  # a comma may be a decimal mark, so it comes late
_NUMBER = re.compile(r"(?i)[-+−]?(?:\d+:)*(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:e[-+]?\d+)?°?")
_VALUES = {"true", "false", "yes", "no", "nan", "n/a"}
_FENCE = re.compile(r"```\w*\s*")  # round a pasted table
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")  # such as #DIV/0!


@dataclass(frozen=True)
class Row:
    line: int  # where it starts in the file, from 1
    last_line: int  # a later one if a quoted cell holds line breaks
    separator: str
    cells: list[str]

    @property
    def text(self) -> str:
        return self.separator.join(self.cells)


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, a time or a truth value, even behind a # or a stray quote."""
    text = cell.strip("#\"' \t\r\n")
    return bool(_NUMBER.fullmatch(text)) or text.lower() in _VALUES


def looks_like_data(row: Row) -> bool:
    """Every table has two columns of values. Between spaces they must be neighbours, or any
    sentence with two numbers would count.
    """
    values = [is_value(cell) for cell in row.cells]
    if row.separator == " ":
        return any(first and second for first, second in pairwise(values))
    return sum(values) >= 2


def is_comment(row: Row) -> bool:
    first = row.cells[0]
    return (
        first.startswith("#") and not _SPREADSHEET_ERROR.match(first) and not looks_like_data(row)
    )


def read_lines(path: Path) -> list[str]:
    """Only CR and LF end a line: `str.splitlines` would also cut at characters within a note."""
    lines = io.StringIO(read_text(path, MAX_MB), newline=None).readlines()
    if lines and re.fullmatch(r'(?i)"?sep=.?"?\s*', lines[0]):  # Excel's hint
        lines[0] = "\n"
    return ["\n" if _FENCE.fullmatch(line) else line for line in lines]


def sniff(lines: Sequence[str], accepts: Callable[[Row], bool], top: int = 0) -> Row | None:
    """The first row, after `top` lines, that is accepted when cut by one of the separators."""
    for index in range(top, min(top + MAX_TITLE_ROWS, len(lines))):
        for separator in _SEPARATORS:
            row = row_at(lines, index, separator)
            if accepts(row):
                return row
    return None


def row_at(lines: Sequence[str], index: int, separator: str) -> Row:
    """A row on trial, so that a stray quote in a title takes nothing from the rows under it."""
    reader = csv.reader(lines[index : index + 10], delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        cells = []
    return Row(index + 1, index + reader.line_num, separator, cells)


def rows(path: Path, lines: Sequence[str], top: int, separator: str) -> Iterator[Row]:
    """The rows after `top` lines, less blank ones and comments."""
    reader = csv.reader(islice(lines, top, None), delimiter=separator, skipinitialspace=True)
    line = top + 1
    try:
        for cells in reader:
            row = Row(line, top + reader.line_num, separator, cells)
            check_quotes(path, row)
            if "".join(cells).strip() and not is_comment(row):
                yield row
            line = row.last_line + 1
    except csv.Error as error:
        raise AsdlError(
            f'{path}, line {line}: {error}. Close any " that opens there, or save it again as CSV.'
        ) from None


def check_quotes(path: Path, row: Row) -> None:
    """A quoted cell may hold line breaks, but not what seem to be the table's next rows."""
    if row.last_line == row.line:
        return
    for cell in row.cells:
        pieces = cell.replace("\n", row.separator).split(row.separator)
        within = Row(row.line, row.last_line, row.separator, [piece for piece in pieces if piece])
        if "\n" in cell and row.separator in cell and looks_like_data(within):
            raise AsdlError(
                f'{path}, line {row.line}: a " opens a cell that runs to line {row.last_line}, '
                'over what look like rows. Close or remove the ", or put the cell on one line.'
            )
