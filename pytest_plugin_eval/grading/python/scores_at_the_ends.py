"""Reads the values that sound code for a score gives only on a run that is wholly wrong or wholly right."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType

from pytest_plugin_eval.grading.python.own_code import node_of, own_layers
from pytest_plugin_eval.grading.python.syntax import always_leaves, called_name, mentions, walk


def as_meant(returned: object, grader: Callable[..., object]) -> object:
    """Make 0.0 of the 0 from `max(0, 1 - 0.5 * n)`, and False of the `[]` from `rows and all(...)`."""
    is_an_end = type(returned) is int and returned in (0, 1)
    is_empty = returned is None or (type(returned) in (str, list, dict, set, tuple) and not returned)
    layers = own_layers(grader)
    function = node_of(layers[-1]) if layers and (is_an_end or is_empty) else None
    if not isinstance(function, ast.FunctionDef):
        return returned
    nodes = [node for statement in function.body for node in walk(statement)]
    values = [node.value for node in nodes if isinstance(node, ast.Return)]
    if is_an_end:
        sources = [node for value in values if value for node in _sources_of(value, nodes)]
        if any(_is_a_fraction(node, layers[-1]) for node in sources):
            return 1.0 if returned else 0.0
    elif always_leaves(function.body) and any(map(_is_a_guarded_test, values)) and None not in values:
        return False
    return returned


def _sources_of(value: ast.expr, nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """The parts of an expression, and of what is assigned to its variables."""
    yield from ast.walk(value)
    for node in nodes:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=given)
                | ast.AugAssign(target=ast.Name(id=name), value=given)
            ) if mentions(value, name) and called_name(given) != "exec":
                yield from ast.walk(given)


def _is_a_fraction(node: ast.AST, function: FunctionType) -> bool:
    match node:
        case ast.Constant(value=float()):
            return True
        case ast.BinOp(op=ast.Div(), right=right):  # and not a path
            return not isinstance(getattr(right, "value", None), str) and "workspace" not in ast.unparse(node)
        case ast.Name(id=name):
            constant = function.__globals__.get(name)
            held = constant.values() if isinstance(constant, Mapping) else [constant]
            return any(isinstance(each, float) for each in held)
    return False


def _is_a_guarded_test(value: ast.expr | None) -> bool:
    if not (isinstance(value, ast.BoolOp) and isinstance(value.op, ast.And)):
        return False
    test = value.values[-1]
    return isinstance(test, ast.Compare | ast.UnaryOp) or called_name(test) in ("all", "any")
