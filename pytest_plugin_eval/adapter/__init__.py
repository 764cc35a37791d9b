"""The only part that imports pytest."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class _WithoutAssertRewriting:
    """pytest compiles every module of an installed plugin again, to explain asserts that ours do not have.

    Where it cannot cache the outcome, as in most containers, that costs each worker a third of a second.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_plugin_eval.") else None


sys.meta_path.insert(0, _WithoutAssertRewriting())
