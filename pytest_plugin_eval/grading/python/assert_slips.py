"""Finds the slips of the pen that make an `assert` pass whatever the run did."""

from __future__ import annotations

import ast

_METHODS_OF_A_PATH = ("exists", "is_file", "is_dir", "is_symlink")


def slip_in_assert(statement: ast.Assert) -> str | None:
    """The cause and the way out, if the statement has such a slip."""
    match statement:
        case ast.Assert(test=ast.Attribute(value=path, attr=name)):
            if name in _METHODS_OF_A_PATH and _is_in_the_workspace(path):
                return f"a method is always true; write `assert ....{name}()`"
        case ast.Assert(test=ast.BoolOp(op=ast.Or(), values=values)):
            if any(
                isinstance(each, ast.Constant) and isinstance(each.value, str) and each.value
                for each in values
            ):
                return "a text by itself is always true; `assert` a comparison on each side of `or`"
    if _is_in_the_workspace(statement.test):
        return "a path is always true; `assert` its `exists()`"
    has_number = isinstance(statement.msg, ast.Constant) and type(statement.msg.value) in (int, float)
    if has_number and not isinstance(statement.test, ast.Compare):
        return "the number is only a message here; `assert` a comparison with `==`"
    return None


def _is_in_the_workspace(path: ast.expr) -> bool:
    """Whether this is written like `run.workspace / "name"`."""
    if not (isinstance(path, ast.BinOp) and isinstance(path.op, ast.Div)):
        return False
    return getattr(path.left, "attr", "") == "workspace" or _is_in_the_workspace(path.left)
