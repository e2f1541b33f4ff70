"""Microphone coordinates from a CSV file, or from a line or circle by count and size."""

import re
from pathlib import Path

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.pipeline.tables import Table, bare_table, find_table
from asdl.pipeline.text import plain_number

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_NUMBERING = re.compile(
    r"(?<![a-z])(ch|chan|channel|mic|microphone|id|index|n|no|nr|number)(?![a-z])|#"
)


def read_coordinates(path: Path, units: str | None) -> Doubles:
    """(channel, xyz) in metres. The unit is in the headings, or is `units`; it is never guessed."""
    table = find_table(path, [("x", "y")]) or _headerless(path)
    stated = {table.units[axis] for axis in "xyz" if axis in table.units} | {units} - {None}
    if len(stated) != 1 or not stated <= UNITS.keys():
        found = f"is in {' and '.join(sorted(map(str, stated)))}" if stated else "states no unit"
        raise AsdlError(
            f"{path} {found}. Give one of m, cm or mm, as --units or in headings such as x (mm)."
        )
    axes = [table.filled(a) if a in table.columns else np.zeros(len(table.lines)) for a in "xyz"]
    positions = np.stack(axes, axis=1) * UNITS[str(stated.pop())]
    others = [name for name in table.columns if name not in ("x", "y", "z")]
    numbering = sorted(
        filter(_NUMBERING.search, others), key=lambda name: not name.startswith("ch")
    )
    for name in (name for name in others if name not in numbering):
        if all(re.fullmatch(r"[-+−\d.,\s]+", cell) for cell in table.columns[name]):
            raise AsdlError(
                f"{path} has numbers under {name!r}. Call it z or channel, or remove it."
            )
    for column in numbering[:1]:
        positions = positions[_order(table, column)]
    try:
        return geometry.checked_positions(positions.round(9))
    except AsdlError as error:
        raise AsdlError(f"{path}: {error}") from None


def _headerless(path: Path) -> Table:
    table = bare_table(path, ("x", "y", "z"))
    first = table.filled("x")
    if not len(first):
        raise AsdlError(f"{path} is empty. Give it a row of x,y,z for each channel.")
    if len(first) > 1 and (first == first[0] + np.arange(len(first))).all() and first[0] in (0, 1):
        raise AsdlError(f"{path} may begin with channel numbers. Add a header, such as x,y,z.")
    return table


def _order(table: Table, column: str) -> list[int]:
    found = [re.fullmatch(r"\D*(\d{1,9})(?:[.,]0*)?\s*", cell) for cell in table.columns[column]]
    if not any(found):
        return list(range(len(found)))  # names, which say nothing of the order
    numbers = [int(match[1]) if match else -1 for match in found]
    unique = [number >= 0 and numbers.count(number) == 1 for number in numbers[:1000]]
    table.require(unique, column, "Give each microphone a number of its own.")
    return sorted(range(len(numbers)), key=numbers.__getitem__)


def _count_and_size(text: str, option: str) -> tuple[int, float]:
    match = re.fullmatch(r"(\d{1,3})\s*[:,x]\s*(\d*[.,]?\d+)\s*(m|cm|mm)", text.strip().lower())
    if not match or int(match[1]) < 2:
        raise AsdlError(f"{option} is {text!r}. Give a count and a size with its unit: 4:65mm.")
    return int(match[1]), float(plain_number(match[2])) * UNITS[match[3]]


def line(text: str) -> Doubles:
    """From `count:length`. It faces forward, with channel 1 at its own right-hand end."""
    count, length_m = _count_and_size(text, "--line")
    return geometry.checked_positions(
        np.outer(np.linspace(-0.5, 0.5, count), [0, length_m, 0]).round(9)
    )


def circle(text: str, first_deg: float) -> Doubles:
    """From `count:diameter`. Channels run anticlockwise, seen from above."""
    count, diameter_m = _count_and_size(text, "--circle")
    places = geometry.direction(first_deg + 360 * np.arange(count) / count) * diameter_m / 2
    return geometry.checked_positions(places.round(9))
