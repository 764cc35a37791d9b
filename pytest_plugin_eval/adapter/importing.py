"""Imports our own modules quickly, and leaves the interpreter as it was."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder


class _PlainFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("pytest_plugin_eval."):
            return PathFinder.find_spec(name, path)
        return None


@contextlib.contextmanager
def without_assert_rewriting() -> Iterator[None]:
    """Import our modules as Python would, without pytest's rewriting.

    pytest compiles every module of an installed plugin again, to explain asserts that ours do not have.

    Where it cannot cache the outcome, as in most containers, that costs each worker a third of a second.
    """
    finder = _PlainFinder()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)
