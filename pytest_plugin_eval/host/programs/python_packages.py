"""Where a Python installation keeps its packages, and where its editable ones really are."""

from __future__ import annotations

import ast
import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

_NOT_INSTALLED = re.compile(r"tests?|test_.*|conftest|setup|evals|docs|examples|node_modules")


def site_packages(prefix: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(prefix.glob("lib/python*/*-packages"))
    return []


def base_interpreter_folder(prefix: Path) -> Path | None:
    """For a virtual environment, the folder of the Python that made it."""
    found = re.search(r"^home *= *(/.*?)\s*$", _text(prefix / "pyvenv.cfg"), re.MULTILINE)
    return Path(found[1]) if found else None


def editable_modules(packages: Path) -> Iterator[Path]:
    """The modules and packages that `pip install -e` and its like left in their source folders."""
    for file in sorted(packages.glob("*.pth")):
        for line in _text(file).splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")):
                yield from importable(packages / line.rstrip())
    # setuptools and `editables` name each package in a generated module.
    for file in sorted([*packages.glob("__editable__*finder.py"), *packages.glob("_editable_impl_*.py")]):
        for text in _strings(file):
            path = Path(text)
            if path.is_absolute() and path.name == "__init__.py":
                yield path.parent
            elif path.is_absolute():
                yield from filter(os.path.exists, (path, Path(f"{text}.py")))


def importable(folder: Path) -> list[Path]:
    """The code in a folder on Python's path. It may be a project's root, with notes and keys beside that."""
    found = []
    with contextlib.suppress(OSError):
        for entry in sorted(folder.iterdir()):
            name = entry.name.partition(".")[0]
            if not name.isidentifier() or _NOT_INSTALLED.fullmatch(name):
                continue
            is_package = (entry / "__init__.py").exists() or (folder.name == "src" and entry.is_dir())
            if is_package or entry.suffix in (".py", ".so", ".egg-info"):
                found.append(entry)
            elif entry.is_dir():  # a namespace, perhaps
                found += sorted(init.parent for init in entry.glob("*/__init__.py"))
    return found


def _strings(file: Path) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(_text(file))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.count("/") > 1:
                yield node.value


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""
