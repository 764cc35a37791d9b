"""Hashes what a Python grader's verdict rests on, so that `compare` can tell an edit from a regression.

It follows names from the grader to the helpers, constants and data files that it uses. A hash of whole
files would be simpler, but then one new row or test would keep every other case from being compared.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from types import FunctionType, ModuleType

from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.python.own_code import (
    FunctionNode,
    imported_code,
    is_own_class,
    is_own_module,
    nested_code,
    node_of,
    own_layers,
)
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.plugin.survey import hash_file

_ADDRESS = re.compile(r" at 0x[0-9a-f]+| id='\d+'")
_RELATIVE_NAME = re.compile(r"[^/\0\n][^\0\n]{0,199}")
_MAX_SEARCHED_BYTES = 1 << 20
_VALUE = re.compile(
    r"""(?:^|[",']|[:-] )[ \t]*([\w:./-]+)[ \t]*(?=$|[",'])""", re.MULTILINE
)  # in JSON, YAML or CSV
_NOT_DATA = frozenset({"__pycache__", "results"})


def hash_python_inputs(grader: PythonGrader, eval_dir: Path) -> str:
    """Hash a grader's code and fixtures, with the helpers, constants and data files that they use."""
    layers = own_layers(grader.function)
    folder = _folder_of(grader, eval_dir)
    functions = [_hash_function(each, folder, eval_dir) for each in (*layers, *grader.fixtures)]
    return hash_of([functions, _Description(folder, eval_dir).hash(grader.data)])


def texts_used_by(grader: PythonGrader, eval_dir: Path) -> frozenset[str]:
    """The texts of a grader's code, fixtures and row, and of the helpers, constants and data they use."""
    folder = _folder_of(grader, eval_dir)
    texts = _texts_in(grader.data, folder, eval_dir)
    for function in (*own_layers(grader.function), *grader.fixtures):
        texts |= _texts_in_function(function, folder, eval_dir)
    return texts


def _texts_in(value: object, folder: Path, eval_dir: Path) -> frozenset[str]:
    description = _Description(folder, eval_dir)
    description.describe(value)
    texts = description.names | description.patterns
    for file in description.data_files():
        texts |= _values_in(file)
    return frozenset(texts)


_texts_in_function = functools.cache(_texts_in)


@functools.cache
def _values_in(file: Path) -> set[str]:
    if file.stat().st_size > _MAX_SEARCHED_BYTES:
        return set()
    return set(_VALUE.findall(file.read_text("utf-8", errors="replace")))


def _folder_of(grader: PythonGrader, eval_dir: Path) -> Path:
    layers = own_layers(grader.function)
    if layers:
        return Path(layers[-1].__code__.co_filename).parent
    return eval_dir


@functools.cache
def _hash_function(function: object, folder: Path, eval_dir: Path) -> str:
    """Hash one function. It is cached, since all the rows of a test share their function."""
    return _Description(folder, eval_dir).hash(function)


class _Description:
    """Describes one value in terms that are the same in every process and checkout."""

    def __init__(self, folder: Path, eval_dir: Path) -> None:
        self._folder = folder
        self._eval_dir = eval_dir
        self._seen: dict[int, object] = {}
        self.names: set[str] = set()  # text that may name a data file
        self.patterns: set[str] = set()
        self._folders = {folder, eval_dir, eval_dir.parent}  # where such a name may start
        if folder.name == "graders":
            self._folders.add(folder.parent)

    def hash(self, value: object) -> str:
        description = self.describe(value)
        return hash_of([description, sorted(map(hash_file, self.data_files()))])

    def data_files(self) -> set[Path]:
        """The files that are named in what has been described."""
        files: set[Path] = set()
        for name in self.names:
            for folder in self._folders:
                files.update(self._data(folder, name))
        return files

    def describe(self, value: object) -> object:
        if isinstance(value, str | PurePath):
            text = str(value).replace(f"{self._eval_dir.parent}{os.sep}", "")
            self.names.add(text)
            return ["text", text.replace(str(self._eval_dir.parent), "")]
        if value is None or isinstance(value, int | float | bytes):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(each)) for each in value)
        if isinstance(value, tuple):
            return list(map(self.describe, value))
        if id(value) in self._seen:
            return "described above"
        self._seen[id(value)] = value  # held, so that its id is not used again
        if isinstance(value, list):
            return list(map(self.describe, value))
        if isinstance(value, Mapping) and value is not os.environ:
            return [self.describe(value[key]) for key in sorted(value, key=repr)], self.describe(set(value))
        return self._describe_object(value)

    def _describe_object(self, value: object) -> object:
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self.describe(value.fget)
        if isinstance(value, re.Pattern):  # its repr is cut short
            self.patterns.add(str(value.pattern))
            return repr((value.pattern, value.flags))
        if isinstance(value, type) and is_own_class(value):
            return self.describe((_members_of(value), value.__bases__))
        layers = own_layers(value)
        if layers:
            return list(map(self._describe_function, layers))
        if isinstance(value, type | ModuleType) or inspect.isroutine(value):
            return getattr(value, "__name__", "").rpartition(".")[2]
        if is_own_class(type(value)) or dataclasses.is_dataclass(value):
            if hasattr(value, "__dict__"):
                return self.describe((type(value), vars(value)))
        elif value is os.environ or type(value).__module__ in ("logging", "_io", "_pytest.capture"):
            return type(value).__name__  # these differ from one session to the next
        return self.describe(_ADDRESS.sub("", repr(value)))

    def _describe_function(self, function: FunctionType) -> object:
        node = node_of(function)
        if node is None:
            return function.__name__
        file = Path(function.__code__.co_filename)
        self._folders.add(file.parent)
        # What the function itself imports may not be loaded yet, so those modules count whole.
        body = [*_body_without_docstring(node), *imported_code(node, file)]
        for statement in body:
            self.names.update(_possible_file_names(statement))
        names = _names_used_by(function)
        if "with_suffix" in names:
            self.names.add(file.stem)
        held = (function.__defaults__, function.__kwdefaults__, _closure_of(function))
        used = self._describe_names(names, function.__globals__, ())
        return [list(map(ast.unparse, body)), self.describe(held), used]

    def _describe_names(
        self, names: set[str], namespace: Mapping[str, object], inside: tuple[ModuleType, ...]
    ) -> dict[str, object]:
        described: dict[str, object] = {}
        for name in sorted(names & namespace.keys()):
            value = namespace[name]
            if name.startswith("__") or any(value is module for module in inside):
                continue
            if isinstance(value, ModuleType) and is_own_module(value):
                described[name] = self._describe_names(names, vars(value), (*inside, value))
            else:
                described[name] = self.describe(value)
        return described

    def _data(self, folder: Path, name: str) -> Iterable[Path]:
        """The suite's files that `name` may mean: a path, a pattern, or a file's name without its suffix."""
        if not _RELATIVE_NAME.fullmatch(name):
            return ()
        path = Path(os.path.normpath(folder / name))
        if not path.is_relative_to(self._eval_dir) or self._folder.is_relative_to(path):
            return ()
        if _NOT_DATA.intersection(path.relative_to(self._eval_dir).parts[:1]):
            return ()
        return _files_named(path)


def _body_without_docstring(node: FunctionNode) -> Sequence[ast.AST]:
    if isinstance(node, ast.Lambda):
        return [node.body]
    if ast.get_docstring(node):
        return node.body[1:]
    return node.body


def _possible_file_names(statement: ast.AST) -> Iterator[str]:
    """Each literal text in a statement, and the file of each module that it imports."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.Import | ast.ImportFrom):  # its folder may join `sys.path` only later
            modules = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom) and node.module:
                modules.append(node.module)
            for module in modules:
                yield f"{module.replace('.', '/')}.py"


def _names_used_by(function: FunctionType) -> set[str]:
    """The global names and attributes that a function mentions."""
    names = set()
    for code in nested_code(function.__code__):
        for name in code.co_names:
            if not name.startswith("@"):  # pytest's rewritten asserts add these
                names.add(name)
    return names


def _members_of(kind: type) -> dict[str, object]:
    """The attributes of a user's class that a verdict may rest on. Its other tests are not among them."""
    members: dict[str, object] = {}
    for name, value in vars(kind).items():
        if name == "__annotations__":
            members[name] = repr(value)
        elif name.startswith("_"):
            if own_layers(value):  # the rest is Python's own bookkeeping
                members[name] = value
        elif not name.startswith(("test", "pytestmark")):
            members[name] = value
    return members


def _closure_of(function: FunctionType) -> tuple[object, ...]:
    try:
        return tuple(cell.cell_contents for cell in function.__closure__ or ())
    except ValueError:  # a variable that was never assigned
        return ()


@functools.cache
def _files_named(path: Path) -> list[Path]:
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        return list(filter(_is_data, path.rglob("*")))
    by_stem = _files_by_stem(path.parent)
    if not path.name.startswith("*."):
        return by_stem.get(path.name, [])
    return list({file for files in by_stem.values() for file in files if file.match(path.name)})


@functools.cache
def _files_by_stem(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    if not os.path.isdir(folder):
        return found
    for file in folder.iterdir():
        if _is_data(file) and file.suffix != ".py":
            for key in _ends_of(file.stem):
                found.setdefault(key, []).append(file)
    return found


def _ends_of(stem: str) -> set[str]:
    """The stem, and what an f-string such as `f"expected_{name}"` or `f"{name}.expected"` may put into it."""
    words = re.split(r"([-_.])", stem)
    return {stem, "".join(words[2:]), "".join(words[:-2])} - {""}


def _is_data(file: Path) -> bool:
    is_stray = file.name.startswith(".") or file.name.endswith("~") or file.parent.name == "__pycache__"
    return not is_stray and file.is_file()
