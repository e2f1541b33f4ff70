"""Scores, as numbers and in words."""

from collections.abc import Mapping
from typing import Any


class Scores(dict[str, Any]):
    """A dictionary, as `asdl eval --json` prints it. `print` shows it as a table."""

    def __init__(self, values: Mapping[str, Any], table: str) -> None:
        super().__init__(values)
        self._table = table

    def __str__(self) -> str:
        return self._table

    def about(self, **facts: str) -> "Scores":
        """With what was scored, at the front."""
        return Scores(facts | self, self._table)
