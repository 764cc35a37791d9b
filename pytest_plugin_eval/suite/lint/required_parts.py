"""Reads an `assert` statement for a demand that a named part of the plugin was used."""

from __future__ import annotations

import ast
from collections.abc import Collection

from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS, STARTING_TOOLS

_RUN_PARTS = ("skills", "subagents", "tool_calls", "mock_calls")
_OPENS_ANOTHER_WAY = (ast.Not, ast.NotIn, ast.NotEq, ast.Or, ast.IfExp, ast.Lt, ast.LtE, ast.Is)


def assertion_requires(statement: ast.stmt, names: Collection[str]) -> bool:
    """Whether this is an `assert` that a run used one of these parts: `assert "demo:greet" in run.skills`."""
    if not isinstance(statement, ast.Assert):
        return False
    if isinstance(statement.test, ast.Attribute):
        return ast.unparse(statement.test) == "run.skills"
    reads_parts = False
    names_one = False
    for node in ast.walk(statement.test):
        if isinstance(node, _OPENS_ANOTHER_WAY):
            return False
        if isinstance(node, ast.Attribute) and node.attr in _RUN_PARTS:
            reads_parts = True
        if isinstance(node, ast.Name) and node.id == "all":
            return False  # true of a run with no calls
        if isinstance(node, ast.Compare) and ast.unparse(node).endswith(("== 0", "== []", "== False")):
            return False
        if isinstance(node, ast.Tuple | ast.List | ast.Set) and _has_a_built_in_tool(node.elts):
            return False
        if isinstance(node, ast.Constant) and node.value in names:
            names_one = True
    return reads_parts and names_one


def _has_a_built_in_tool(choices: list[ast.expr]) -> bool:
    """As in `call.name in ("WebSearch", "mcp__plugin_demo_desk__search")`, which a baseline can meet."""
    values = {each.value for each in choices if isinstance(each, ast.Constant)}
    return not values.isdisjoint(BUILT_IN_TOOLS.difference(STARTING_TOOLS))
