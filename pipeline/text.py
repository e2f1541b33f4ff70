"""Files that people type: their text, and the numbers in them."""

from pathlib import Path

from asdl.features.errors import AsdlError


def read_text(path: Path, limit_mb: int) -> str:
    try:
        if path.stat().st_size > limit_mb * 10**6:
            raise AsdlError(f"{path} is over the limit of {limit_mb} MB. Is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise AsdlError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise AsdlError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def plain_number(text: str) -> str:
    """A number with a decimal comma or a typographic minus, as Python spells it."""
    return text.strip().replace(",", ".").replace("−", "-")


def size_text(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{count / 1e3:.1f} kB"


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
