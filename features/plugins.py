"""Features and models from the user's own installed packages.

Only installed entry points are loaded. A store or checkpoint can name one, but cannot supply code.
"""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

from asdl.features.errors import AsdlError

T = TypeVar("T")


@cache
def offered(group: str) -> dict[str, EntryPoint]:
    return {spelling(point.name): point for point in entry_points(group=group)}


def spelling(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def load(group: str, name: str, kind: type[T]) -> T:
    point = offered(group)[name]
    try:
        found = point.load()
    except Exception as error:
        raise AsdlError(
            f"{point.value}, which offers {name}, fails to load: {error!r}. Fix or uninstall it."
        ) from None
    if not isinstance(found, kind):
        raise AsdlError(f"{point.value} is offered as {name}. Make it a {kind.__name__}.")
    return found
