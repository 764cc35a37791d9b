"""Finds the source of the user's own functions, as opposed to those of installed packages."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# The standard library, and this package.
_NOT_OWN = (
    Path(inspect.__file__).parent,
    Path(__file__).parents[2],
)


@functools.cache
def is_own_file(name: str | None) -> bool:
    """Whether this is a Python file of the user's."""
    if not name or not name.endswith(".py"):
        return False
    path = Path(name)
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return False
    return path.is_file() and not any(path.is_relative_to(folder) for folder in _NOT_OWN)


def is_own_class(kind: type) -> bool:
    return is_own_file(getattr(sys.modules.get(kind.__module__), "__file__", None))


def own_layers(value: object) -> list[FunctionType]:
    """The user's functions in a decorated callable, outermost first."""
    layers = []
    while callable(value):
        value = getattr(value, "__func__", value)
        if isinstance(value, FunctionType) and is_own_file(value.__code__.co_filename):
            layers.append(value)
        value = getattr(value, "__dict__", {}).get("__wrapped__")
    return layers


def node_of(function: FunctionType) -> FunctionNode | None:
    """The syntax tree of a function, read from its file."""
    code = function.__code__
    changed_at = Path(code.co_filename).stat().st_mtime_ns
    return _functions_in(code.co_filename, changed_at).get((code.co_firstlineno, code.co_name))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.cache
def _functions_in(file: str, changed_at: int) -> dict[tuple[int, str], FunctionNode]:
    """A file's functions by first line and name. `changed_at` only keeps the cache fresh."""
    found: dict[tuple[int, str], FunctionNode] = {}
    for node in ast.walk(ast.parse(Path(file).read_bytes())):
        if isinstance(node, ast.Lambda):
            found[node.lineno, "<lambda>"] = node
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found[first.lineno, node.name] = node
    return found


def resolve(name: ast.expr, function: FunctionType) -> object:
    """What a global name, or a module's attribute, stands for in this function. None for anything else."""
    if isinstance(name, ast.Name):
        return function.__globals__.get(name.id)
    if isinstance(name, ast.Attribute):
        owner = resolve(name.value, function)
        if inspect.ismodule(owner):
            return vars(owner).get(name.attr)
    return None
