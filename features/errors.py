"""The one exception family. A message names the file, the value and the remedy."""

from collections.abc import Collection
from fractions import Fraction


class AsdlError(ValueError):
    """Something the user can put right. The commands print it without a traceback."""


class DamagedError(AsdlError):
    """A piece of a store is missing or fails its checksum."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem}. Run `asdl verify` on the store to see how to repair it."


def check_range(name: str, value: float | Fraction, low: float, high: float) -> None:
    if not low <= value <= high:
        raise AsdlError(f"{name} is {float(value):g}. Give {low:g} to {high:g}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise AsdlError(f"{name} is {value!r}. Give {' or '.join(choices)}.")
