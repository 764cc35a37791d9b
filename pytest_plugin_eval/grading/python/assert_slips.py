"""Finds the slips of the pen that make an `assert` pass whatever the run did."""

from __future__ import annotations

import ast
from pathlib import Path

from pytest_plugin_eval.grading.python.known_values import Known, KnownValues

_TYPES = {Known.TEXT: str, Known.PATH: Path}


def slip_in_assert(statement: ast.Assert, known: KnownValues) -> str | None:
    """The cause and the way out, if the statement has such a slip."""
    slip = slip_in_test(statement.test, known)
    if slip:
        return slip
    match statement.test:
        case (
            ast.BoolOp(op=ast.Or(), values=values)
            | ast.Call(func=ast.Name(id="any"), args=[ast.List(elts=values) | ast.Tuple(elts=values)])
        ) if any(map(_is_a_true_literal, values)):
            return "a text or number by itself is always true; `assert` a comparison for each choice"
        case ast.Compare(
            left=ast.Call(func=ast.Attribute(attr="findall")),
            ops=[ast.IsNot()],
            comparators=[ast.Constant(value=None)],
        ):
            return "`findall` gives a list, and never None; `assert` that list"
    if _is_in_the_workspace(statement.test) or known.of(statement.test) is Known.PATH:
        return "a path is always true; `assert` its `exists()`"
    has_number = isinstance(statement.msg, ast.Constant) and type(statement.msg.value) in (int, float)
    if has_number and not isinstance(statement.test, ast.Compare):
        return "the number is only a message here; `assert` a comparison with `==`"
    return None


def slip_in_test(test: ast.expr, known: KnownValues) -> str | None:
    """The same for an expression whose truth is the verdict."""
    match test:
        case ast.BoolOp(op=ast.And(), values=parts):
            # In `found and next(found)`, the first part is only a needless guard.
            parts = [part for part in parts[:-1] if not isinstance(part, ast.Name)] + parts[-1:]
            return _first_slip(parts, known)
        case ast.BoolOp(values=parts) | ast.Call(func=ast.Name(id="bool"), args=parts):
            return _first_slip(parts, known)
        case ast.Call(
            func=ast.Name(id="all" | "any"), args=[ast.GeneratorExp(elt=each) | ast.ListComp(elt=each)]
        ):
            return slip_in_test(each, known)
        case ast.Call(func=ast.Attribute(value=text, attr="find" | "rfind")) if known.of(text) is Known.TEXT:
            return "`find` gives -1, which is true, when it finds nothing; `assert` with `in`"
        case ast.Attribute(value=owner, attr=name) if _is_method(owner, name, known):
            return f"a method is always true; write `assert ....{name}()`"
    if known.of(test) in (Known.ITERATOR, Known.PATHS):
        return "an iterator is true even when it is empty; write `assert list(...)` or `assert all(...)`"
    return None


def _is_a_true_literal(value: ast.expr) -> bool:
    return isinstance(value, ast.Constant) and type(value.value) in (str, int, float) and bool(value.value)


def _first_slip(parts: list[ast.expr], known: KnownValues) -> str | None:
    for part in parts:
        slip = slip_in_test(part, known)
        if slip:
            return slip
    return None


def _is_method(owner: ast.expr, name: str, known: KnownValues) -> bool:
    kind = known.of(owner)
    if _is_in_the_workspace(owner):
        kind = Known.PATH
    return kind in _TYPES and callable(getattr(_TYPES[kind], name, None))


def _is_in_the_workspace(path: ast.expr) -> bool:
    """Whether this is written like `run.workspace / "name"`."""
    if not (isinstance(path, ast.BinOp) and isinstance(path.op, ast.Div)):
        return False
    return getattr(path.left, "attr", "") == "workspace" or _is_in_the_workspace(path.left)
