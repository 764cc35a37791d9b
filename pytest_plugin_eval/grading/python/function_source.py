"""Reads what a function of a Python grader checks, and what it can return."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable
from enum import Enum, auto
from types import FunctionType

from pytest_plugin_eval.grading.python.own_code import node_of, own_layers, resolve
from pytest_plugin_eval.grading.python.syntax import (
    always_leaves,
    called_name,
    choices,
    is_explicit_check,
    mentions,
    opening_text,
    walk,
)

_MATCHING_CALLS = frozenset({"search", "match", "fullmatch", "findall"})
_TESTING_CALLS = frozenset(
    {"all", "any", "bool", "isinstance", "isclose", "startswith", "endswith", "exists", "is_file"}
    | {"is_dir", "isfile", "isdir", "issubset", "issuperset", "isdisjoint", "isdigit", "fnmatch"}
)
_TEXT_CALLS = frozenset({"str", "repr", "format", "join", "dumps"})
DEPTH_OF_HELPERS = 4


class Kind(Enum):
    """What an expression gives."""

    NOTHING = auto()
    TEXT = auto()
    SCORE = auto()  # a bool, a literal number or the judge's rating
    NUMBER = auto()  # a computed one; a line that only computes it may be there to see whether it raises
    MATCH = auto()  # None when the pattern is not found
    CHECKED = auto()  # whatever a helper that asserts gives back
    UNKNOWN = auto()


SCORES = {Kind.SCORE, Kind.NUMBER}


def may_return_none(grader: Callable[..., object]) -> bool:
    """Whether None from this grader is a pass.

    It is not after `return data.get("total")`, where it means that nothing was found.
    """
    source = source_of(grader)
    if source is None or decorator_asserts(grader):
        return True
    return bool(source.results(DEPTH_OF_HELPERS) & {Kind.NOTHING, Kind.CHECKED})


def has_path_with_score(grader: Callable[..., object]) -> bool:
    """Whether one of the grader's own `return` statements plainly gives a score."""
    source = source_of(grader)
    if source is None or decorator_asserts(grader):
        return False
    return bool(source.results(depth=0) & SCORES)


def has_path_without_score(grader: Callable[..., object]) -> bool:
    """Whether the grader can plainly end with text or with nothing, either of which is a pass."""
    source = source_of(grader)
    if source is None or decorator_asserts(grader):
        return False
    return source.may_give_no_score()


def may_complain(grader: Callable[..., object]) -> bool:
    """Whether text such as "error: no input" can be the grader's verdict, and not what its checks found."""
    source = source_of(grader)
    return source is None or source.may_complain()


def returns_checked_output(grader: Callable[..., object]) -> bool:
    """Whether all that it returns is of a `stdout` or `stderr` in which it has found a text."""
    source = source_of(grader)
    if source is None:
        return False
    checked = []
    for node in source.nodes:
        if isinstance(node, ast.Assert):
            checked += [_outputs_in(part) for part in ast.walk(node.test) if _finds_a_text(part)]
    returned = [_outputs_in(statement) for statement in source.returns if statement.value]
    return all(outputs and outputs <= set().union(*checked) for outputs in returned)


def _finds_a_text(node: ast.AST) -> bool:
    is_a_comparison = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.Eq)
    return is_a_comparison or called_name(node) in _MATCHING_CALLS


def _outputs_in(node: ast.AST) -> set[str]:
    attributes = [each for each in ast.walk(node) if isinstance(each, ast.Attribute)]
    return {ast.unparse(each) for each in attributes if each.attr in ("stdout", "stderr")}


def decorator_asserts(grader: Callable[..., object]) -> bool:
    """Whether a decorator of the user's may turn what the function returns into a verdict."""
    for layer in own_layers(grader)[:-1]:
        wrapper = _read(layer)
        if wrapper and any(map(is_explicit_check, wrapper.nodes)):
            return True
    return False


def source_of(value: object) -> Source | None:
    layers = own_layers(value)
    if not layers:
        return None
    return _read(layers[-1])


@functools.cache
def _read(function: FunctionType) -> Source | None:
    node = node_of(function)
    if isinstance(node, ast.FunctionDef):
        return Source(function, node)
    return None


class Source:
    """One function of the user's. `depth` is how many levels of its helpers may still be read."""

    def __init__(self, function: FunctionType, node: ast.FunctionDef) -> None:
        self.function = function
        self.body = node.body
        self.node = node
        self.nodes: list[ast.AST] = []
        for statement in node.body:
            self.nodes += walk(statement)
        self.returns = [each for each in self.nodes if isinstance(each, ast.Return)]

    def results(self, depth: int) -> set[Kind]:
        """What the function can return."""
        kinds: set[Kind] = set()
        for node in self.returns:
            kinds |= self.kinds(node.value, depth)
        if not kinds or not always_leaves(self.body):
            kinds.add(Kind.NOTHING)
        return kinds

    def may_give_no_score(self) -> bool:
        # A variable may hold text first and a score later, so text counts only where it is returned as such.
        return Kind.NOTHING in self.results(DEPTH_OF_HELPERS) or Kind.TEXT in self.results(depth=0)

    def may_complain(self) -> bool:
        if not any(map(self.may_check, self.nodes)):
            return True
        shows_what_it_checked = all(self.was_checked(each.value) for each in self.returns)
        return not (self._always_returns_the_same() or shows_what_it_checked)

    def was_checked(self, value: ast.expr | None) -> bool:
        """Whether it is a variable that a check has looked at, or the output of such a command."""
        match value:
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(id=name), attr="stdout" | "stderr"):
                return any(is_explicit_check(node) and mentions(node, name) for node in self.nodes)
        return False

    def _always_returns_the_same(self) -> bool:
        """Whether the only `return` is the last line, and its text starts in one way."""
        last = self.body[-1]
        return self.returns == [last] and bool(self.returns[0].value and opening_text(self.returns[0].value))

    def may_check(self, node: ast.AST, depth: int = DEPTH_OF_HELPERS) -> bool:
        if is_explicit_check(node):
            return True
        helper = self.helper(node)
        if helper:
            return depth == 0 or any(helper.may_check(each, depth - 1) for each in helper.nodes)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return called_name(node.value) not in ("print", "append", "extend", "add")
        return False

    def only_tests(self, value: ast.expr, depth: int) -> bool:
        """Whether the expression gives a truth value or a match, and cannot fail a run by itself."""
        if isinstance(value, ast.Tuple) and value.elts:  # `total == 42, "wrong total"`
            value = value.elts[0]
        if isinstance(value, ast.Constant) or any(map(is_explicit_check, ast.walk(value))):
            return False
        if isinstance(value, ast.BoolOp):  # `found or complain()` does check
            value = value.values[-1]
        if self.may_check(value):
            return False
        return self.kinds(value, depth) <= {Kind.SCORE, Kind.MATCH}

    def kinds(self, value: ast.expr | None, depth: int) -> set[Kind]:
        match value:
            case None | ast.Constant(value=None):
                return {Kind.NOTHING}
            case ast.Constant(value=str()) | ast.JoinedStr():
                return {Kind.TEXT}
            case ast.BinOp() if opening_text(value):
                return {Kind.TEXT}
            case ast.Constant(value=int() | float()) | ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return {Kind.SCORE}
            case ast.Attribute(attr="exists" | "is_file" | "is_dir"):  # not even called
                return {Kind.SCORE}
            case ast.BinOp(op=ast.Div()):
                return {Kind.NUMBER}
            case ast.IfExp() | ast.BoolOp():
                return self._kinds_of_any(choices(value), depth)
            case ast.Name(id=name) if name.isupper() and isinstance(self._resolve(value), str):
                return {Kind.TEXT}
            case ast.Name() if depth:
                return self._kinds_of_any(self.values_of(value.id), depth - 1) or {Kind.UNKNOWN}
            case ast.Call():
                return self._kinds_of_call(value, depth)
        return {Kind.UNKNOWN}

    def _kinds_of_any(self, values: list[ast.expr], depth: int) -> set[Kind]:
        kinds: set[Kind] = set()
        for value in values:
            kinds |= self.kinds(value, depth)
        return kinds

    def _kinds_of_call(self, call: ast.Call, depth: int) -> set[Kind]:
        helper = self.helper(call)
        if helper and depth:
            return helper.results(depth - 1)
        if helper:
            return {Kind.CHECKED}
        name = called_name(call)
        if is_explicit_check(call):
            return {Kind.CHECKED}
        if name in _MATCHING_CALLS and self._is_regex(call.func):
            return {Kind.MATCH}
        if name in _TESTING_CALLS or name == "llm_score":
            return {Kind.SCORE}
        if name == "float":
            return {Kind.NUMBER}
        if name in _TEXT_CALLS:
            return {Kind.TEXT}
        return {Kind.UNKNOWN}

    def _is_regex(self, function: ast.expr) -> bool:
        """Whether this is a function or method of `re`. `excinfo.match`, which asserts, is not."""
        if not isinstance(function, ast.Attribute):
            return getattr(self._resolve(function), "__module__", None) == "re"
        owner = self._resolve(function.value)
        return owner is re or isinstance(owner, re.Pattern) or called_name(function.value) == "compile"

    def values_of(self, variable: str) -> list[ast.expr]:
        """What is assigned to a variable that no check mentions."""
        values = []
        for node in self.nodes:
            if is_explicit_check(node) and mentions(node, variable):
                return []
            if isinstance(node, ast.Assign) and variable in map(ast.unparse, node.targets):
                values.append(node.value)
            if isinstance(node, ast.NamedExpr) and node.target.id == variable:
                values.append(node.value)
        return values

    def helper(self, node: ast.AST) -> Source | None:
        """The function of the user's that this node calls, if it calls one."""
        if isinstance(node, ast.Call):
            return source_of(self._resolve(node.func))
        return None

    def _resolve(self, name: ast.expr) -> object:
        return resolve(name, self.function)
