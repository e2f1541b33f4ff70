"""The names of ESC-10's and ESC-50's clips, which say what each was cut from."""

import re
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(r"([1-5])-(\d+)-[A-Z](-\d+)?")  # fold, source, take, and ESC-50's class


class EscName(NamedTuple):
    fold: int
    source: str


def esc_name(path: Path) -> EscName | None:
    match = _NAME.fullmatch(path.stem)
    return EscName(int(match[1]), match[2]) if match else None
