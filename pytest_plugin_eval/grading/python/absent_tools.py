"""Finds a program or library that a grader's own command needs, and that this machine lacks."""

from __future__ import annotations

import importlib.util
import re
import shutil
from collections.abc import Sequence

# Any other module that is not found may be one that the agent was to write.
_PUBLISHED_MODULES = frozenset(
    {"pytest", "coverage", "flake8", "pyflakes", "pycodestyle", "pylint", "ruff", "black", "isort"}
    | {"mypy", "pyright", "bandit", "pip", "build", "yamllint", "jsonschema", "hypothesis"}
    | {"freezegun", "responses", "faker", "pytest_mock", "pytest_asyncio"}
    | {"numpy", "pandas", "scipy", "sklearn", "matplotlib", "requests", "httpx", "pydantic", "yaml"}
    | {"openpyxl", "docx", "pptx", "pypdf", "pdfplumber", "PIL", "bs4", "lxml", "playwright"}
)
_IMPORT = re.compile(r"(?:^|[;'\"])\s*(?:import ([\w, ]+)|from (\w+))|(?<!\S)-m (\w+)", re.MULTILINE)
_PROGRAM = re.compile(r"(?:^|&&|[;|])\s*(\w[\w.+-]*)(?=\s|$)", re.MULTILINE)
_SHELL_WORDS = ("cd", "export", "set", "source", "exit", "if", "then", "else", "fi", "for", "do", "done")


def absent_modules(texts: Sequence[str]) -> list[str]:
    """The published modules that these commands or scripts import or run, and that are not installed."""
    names = []
    for text in texts:
        for found in _IMPORT.findall(text):
            names += re.findall(r"\w+", " ".join(found))
    return [name for name in names if name in _PUBLISHED_MODULES and not importlib.util.find_spec(name)]


def absent_programs(shell_text: str) -> list[str]:
    """The programs that a shell would look for on PATH in vain. A path may be the run's to write."""
    return [
        name for name in _PROGRAM.findall(shell_text) if name not in _SHELL_WORDS and not shutil.which(name)
    ]
