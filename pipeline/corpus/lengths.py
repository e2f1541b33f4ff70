"""Lengths as users type them, such as 14cm."""

import re

from asdl.pipeline.io.text import plain_number

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}


def length_m(text: str) -> float | None:
    """None unless it is a number with its unit."""
    match = re.fullmatch(r"(\d*[.,]?\d+)\s*(m|cm|mm)", text.strip().lower())
    return float(plain_number(match[1])) * UNITS[match[2]] if match else None
