"""Describe a function and all that is bound to it in plain lists, to take a digest of.

Code is described by its syntax tree, less annotations and docstrings, and arrays by their bytes.
So a description outlasts an upgrade of Python or NumPy, and a move to another module.
"""

import ast
import hashlib
import inspect
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from fractions import Fraction
from functools import partial
from itertools import takewhile
from pathlib import PurePath
from types import CodeType
from typing import Any

import numpy as np

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "asdl"}  # known by name, not by source
_LITERALS = (type(None), type(...), int, float, complex, str, bytes, range, Fraction, PurePath)
_IGNORED_FIELDS = {"annotation", "returns", "type_comment", "type_params", "ctx", "kind"}


def describe(value: Any, enclosing: tuple[int, ...] = ()) -> Any:
    """Raises OSError for code without a source file, and TypeError for what hides its state."""
    if id(value) in enclosing:
        return ["cycle", enclosing.index(id(value))]
    label, parts = _split(value)
    return [label, *(describe(part, (*enclosing, id(value))) for part in parts)]


def is_data(value: Any) -> bool:
    """Whether the value holds none of the user's code, and its repr shows the whole of it."""
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if isinstance(value, tuple | list | set | frozenset):
        return all(map(is_data, value))
    if isinstance(value, Mapping):
        return is_data(list(value.items()))
    if is_dataclass(value) and not callable(value):
        return all(field.repr and is_data(getattr(value, field.name)) for field in fields(value))
    is_simple = isinstance(value, (*_LITERALS, np.generic, np.dtype, slice, Enum))
    return is_simple or _library_name(value) is not None


def _split(value: Any) -> tuple[Any, list[Any]]:
    """What a value is by itself, and the values that it holds."""
    if name := _library_name(value):
        return name, []
    if isinstance(value, Enum):
        return value.name, [value.value]
    if isinstance(value, np.generic):
        return _split(value.item())
    if isinstance(value, (*_LITERALS, np.dtype)):
        return [type(value).__name__, str(value)], []
    if isinstance(value, tuple | list):
        return "sequence", list(value)
    if isinstance(value, set | frozenset):
        return "set", sorted(value, key=lambda member: repr(describe(member)))
    if isinstance(value, Mapping):
        return "mapping", list(value.items())
    if isinstance(value, partial):
        return "partial", [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return "method", [value.__func__, value.__self__]
    if inspect.isfunction(value):
        enclosed = sorted(inspect.getclosurevars(value).nonlocals.items())
        syntax = _syntax(_definition(value.__code__))
        return syntax, [value.__defaults__, value.__kwdefaults__, enclosed]
    if inspect.isclass(value):
        return _split_class(value)
    if hasattr(value, "__wrapped__"):  # as by functools.cache or numba.njit
        return "wrapper", [value.__wrapped__]
    if hasattr(value, "__array__"):
        return _split_array(np.asarray(value))
    if is_dataclass(value):
        return "object", [type(value), {f.name: getattr(value, f.name) for f in fields(value)}]
    return "object", list(value.__reduce_ex__(4))  # the state that `copy` would take


def _library_name(value: Any) -> str | None:
    if inspect.ismodule(value) or isinstance(value, np.ufunc):
        return str(value.__name__)
    name = getattr(value, "__qualname__", None)
    path = str(getattr(value, "__module__", None)).split(".")
    if name is None or path[0] not in _LIBRARIES:
        return None
    if getattr(sys.modules.get(".".join(path)), name, None) is not value:
        return None  # a bound method or a closure, which its name does not identify
    public = takewhile(lambda part: not part.startswith("_"), path[1:])
    return ".".join([path[0], *public, name])


def _split_array(array: Any) -> tuple[Any, list[Any]]:
    if array.dtype.hasobject:
        return "array", [array.tolist()]
    return ["array", array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()], []


def _split_class(cls: type) -> tuple[Any, list[Any]]:
    """Its methods are parts too, since they may enclose values."""
    lines, first = inspect.findsource(cls)
    classes = (n for n in ast.walk(ast.parse("".join(lines))) if isinstance(n, ast.ClassDef))
    definition = next(node for node in classes if _first_line(node) == first + 1)
    written = [node.name for node in definition.body if isinstance(node, ast.FunctionDef)]
    methods = [vars(cls).get(name) for name in written]
    return _syntax(definition), [cls.__bases__, *filter(inspect.isfunction, methods)]


def _first_line(node: ast.FunctionDef | ast.ClassDef | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _definition(code: CodeType) -> ast.AST:
    """The `def` or `lambda` that the code was compiled from."""
    lines, _ = inspect.findsource(code)
    found = [
        node
        for node in ast.walk(ast.parse("".join(lines)))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
    ]
    if len(found) > 1:
        found = [node for node in found if isinstance(node, ast.Lambda) and _spans(node.body, code)]
    if not found:
        raise OSError(f"the source of {code.co_name} is not in {code.co_filename}")
    return found[-1]  # the innermost


def _spans(body: ast.expr, code: CodeType) -> bool:
    """Whether any of the code's instructions comes from within this expression."""
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return any(
        start <= (line, column) < (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if column is not None
    )


def _syntax(node: Any) -> Any:
    """Empty fields are left out, as they are what a new version of Python adds."""
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_inert(item)]
    if isinstance(node, ast.AnnAssign) and node.value:
        return _syntax(ast.Assign([node.target], node.value))
    if not isinstance(node, ast.AST):
        return ascii(node)
    parts = [
        [name, _syntax(part)]
        for name, part in sorted(ast.iter_fields(node))
        if name not in _IGNORED_FIELDS and part not in (None, [])
    ]
    return [type(node).__name__, *parts]


def _is_inert(node: Any) -> bool:
    """A docstring, or an annotation on a line of its own."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
