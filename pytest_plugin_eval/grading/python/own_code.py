"""Finds the source of the user's own functions, as opposed to those of installed packages."""

from __future__ import annotations

import ast
import functools
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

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
    return Path(name).is_file() and _is_own_path(Path(name))


def _is_own_path(path: Path) -> bool:
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return False
    return not any(path.is_relative_to(folder) for folder in _NOT_OWN)


def is_own_module(module: ModuleType) -> bool:
    """Whether this is a module of the user's, or a folder of theirs without an `__init__.py`."""
    file = vars(module).get("__file__")
    if file:
        return is_own_file(file)
    return any(_is_own_path(Path(folder)) for folder in vars(module).get("__path__", ()))


def imported_code(node: ast.AST, file: Path) -> list[ast.Module]:
    """The user's modules that this part of `file` imports, directly or not. None of them is run."""
    trees: dict[Path, ast.Module] = {}
    waiting = list(_imported_files(node, file))
    while waiting:
        module = waiting.pop()
        if module not in trees and module != file:
            try:
                trees[module] = ast.parse(module.read_bytes())
            except (OSError, SyntaxError, ValueError):
                continue  # the import itself will say so
            waiting += _imported_files(trees[module], module)
    return list(trees.values())


def _imported_files(tree: ast.AST, file: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, 0, file)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:  # each may be a submodule
                yield from _module_files(f"{node.module or ''}.{alias.name}".lstrip("."), node.level, file)


def _module_files(name: str, level: int, importer: Path) -> Iterator[Path]:
    """The user's files that importing this dotted name runs. `level` counts a relative import's dots."""
    parts = name.split(".")
    if level:
        folders = list(importer.parents[level - 1 : level])
        parts.insert(0, "")  # the package itself
    else:
        folders = _folders_holding(parts[0]) or [importer.parent]
    for path in folders:
        for part in parts:
            candidates = [path / part / "__init__.py", path / f"{part}.py"]
            yield from (file for file in candidates if is_own_file(str(file)))
            path /= part


def _folders_holding(top_level_name: str) -> list[Path]:
    """Where Python finds a module. A dotted name will not do, since finding it imports its package."""
    try:
        spec = importlib.util.find_spec(top_level_name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""]
    return [Path(place).parent for place in places if Path(place).is_absolute()]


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
