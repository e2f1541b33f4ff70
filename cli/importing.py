"""asdl import, with a command for each importer in `asdl.pipeline.datasets.registry`."""

import inspect
import re
from collections import UserDict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from asdl.cli.common import HELP, PATH, Command
from asdl.pipeline.datasets.registry import IMPORTERS

_SECTION = re.compile(r"\n\n(\w[\w ]*)\n-+\n")
_PARAMETER = re.compile(r"^(\w+)(?: :.*)?\n((?: .*\n?)+)", re.MULTILINE)


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description in a NumPy-style docstring, and that of each parameter."""
    description, *parts = _SECTION.split(inspect.getdoc(function) or "")
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    parameters = _PARAMETER.findall(sections.get("Parameters", ""))
    return description, {name: " ".join(text.split()) for name, text in parameters}


def _option_type(annotation: Any) -> Any:
    """Whatever is not a path, a choice or one kind of number reaches the importer as text."""
    is_union = get_origin(annotation) in (Union, UnionType)
    members = set(get_args(annotation)) - {NoneType} if is_union else {annotation}
    if Path in members:
        return PATH
    if len(members) > 1:
        return str
    [only] = members
    if get_origin(only) is Literal:
        return click.Choice(get_args(only), case_sensitive=False)
    return only if only in (bool, int, float) else str


def _parameter(parameter: inspect.Parameter, help_text: str | None) -> click.Parameter:
    kind = _option_type(parameter.annotation)
    if parameter.kind is not parameter.KEYWORD_ONLY:
        return click.Argument([parameter.name], type=kind)
    names = ["--" + parameter.name.replace("_", "-")]
    if kind is bool:
        return click.Option(names, is_flag=True, help=help_text)
    if parameter.default is parameter.empty:
        return click.Option(names, type=kind, required=True, help=help_text)
    return click.Option(names, type=kind, default=parameter.default, help=help_text)


def _command(name: str) -> click.Command:
    importer = resolve_name(IMPORTERS[name])
    description, helps = _read_docstring(importer)
    parameters = inspect.signature(importer, eval_str=True).parameters.values()
    for parameter in parameters:
        if parameter.kind is not parameter.KEYWORD_ONLY and parameter.name in helps:
            description += f"\n\n{parameter.name.upper()}: {helps[parameter.name]}"
    params = [_parameter(parameter, helps.get(parameter.name)) for parameter in parameters]
    return Command(name, callback=importer, params=params, help=description)


class _ImportCommands(UserDict[str, click.Command]):
    """Made on first use, since loading the importers would slow every other command's start."""

    def __init__(self) -> None:
        pass

    @cached_property
    def data(self) -> dict[str, click.Command]:  # type: ignore[override]
        return {name: _command(name) for name in IMPORTERS}


@click.group("import", commands=_ImportCommands(), context_settings=HELP)
def importing() -> None:
    """Write a manifest for your own recordings or a public data set."""
