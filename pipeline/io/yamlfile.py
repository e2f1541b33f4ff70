"""Read a YAML file into a pydantic model, with one message for the first thing wrong."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from asdl.features.errors import AsdlError
from asdl.pipeline.io.text import plain_number, read_text

MAX_MB, MAX_DEPTH, MAX_VALUES = 50, 16, 5_000_000


def _decimal(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[1-9],\d{3}", value):
        raise ValueError("the comma could mark decimals or thousands: use a point, or leave it out")
    return plain_number(value) if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Number = Annotated[float, BeforeValidator(_decimal)]
Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMore = BeforeValidator(_listed)


class Section(BaseModel):
    """A mapping whose keys are known, in any letter case. An empty value counts as left out."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known, found = [field.alias or name for name, field in cls.model_fields.items()], {}
        for key, value in given.items():
            name = str(key).strip().lower().replace("-", "_").replace(" ", "_")
            if name not in known:
                close = difflib.get_close_matches(name, known, 1)
                remedy = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(known)}."
                raise ValueError(f"unknown key {key!r}. {remedy}")
            if name in found:
                raise ValueError(f"{name!r} is given twice. Keep one.")
            found[name] = value
        return {name: value for name, value in found.items() if value is not None}


class _Loader(yaml.CSafeLoader):
    """Leaves scalars as text, so that the ids 007, 1e3 and no stay as they were typed."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _check_size(text: str) -> None:
    """Count values, with aliases expanded, before anything recurses."""
    total, sizes, opened = 0, dict[str | None, int](), []
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or total > MAX_VALUES:
            problem = f"the limits are {MAX_DEPTH} levels and {MAX_VALUES:,} values"
            raise yaml.MarkedYAMLError(None, None, problem, event.start_mark)  # type: ignore[arg-type]


M = TypeVar("M", bound=Section)


def read_yaml(path: Path, model: type[M]) -> M:
    text = read_text(path, MAX_MB)
    try:
        _check_size(text)
        tree = yaml.load(text, Loader=_Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = f", line {mark.line + 1}" if mark else ""
        raise AsdlError(
            f"{path}{line}: {str(problem).splitlines()[0]}. Correct the YAML: indented "
            "with spaces, and with # before any title or comment."
        ) from None
    if not isinstance(tree, dict):
        raise AsdlError(f"{path} holds no `key: value` lines. Use {', '.join(model.model_fields)}.")
    return validated(tree, model, path)


def validated(tree: Any, model: type[M], source: object) -> M:
    """`source` is named in messages, and is the validators' context."""
    try:
        return model.model_validate(tree, context=source)
    except ValidationError as error:
        raise AsdlError(f"{source}: {_explained(error.errors()[0])}") from None


def _explained(error: Any) -> str:
    place = " ".join(f"#{p + 1}" if isinstance(p, int) else p for p in error["loc"])
    if error["type"] == "missing":
        return f"{place} is missing. Add it."
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    problem = re.sub(r" or instance of \w+| after validation", "", problem)
    problem = problem if problem.endswith((".", "?")) else f"{problem}."
    if not place:
        return str(problem)
    if isinstance(error["input"], dict):
        return f"{place}: {problem}"
    return f"{place} is {error['input']!r:.80}: {problem}"
