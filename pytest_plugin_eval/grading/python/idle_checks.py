"""Finds, in a Python grader's source, what looks like a check and would pass a wrong answer."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from pathlib import Path
from types import FunctionType

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.python.assert_slips import slip_in_assert, slip_in_test
from pytest_plugin_eval.grading.python.complaints import APPROVAL, COMPLAINT, follows_a_mishap, starts_well
from pytest_plugin_eval.grading.python.known_values import KnownValues
from pytest_plugin_eval.grading.python.own_code import node_of, own_layers, resolve
from pytest_plugin_eval.grading.python.scores import NOT_AN_INT, ON_EVERY_PATH
from pytest_plugin_eval.grading.python.syntax import (
    always_leaves,
    called_name,
    catches,
    choices,
    is_explicit_check,
    is_float_out_of_range,
    is_int,
    mentions,
    opening_text,
    walk,
)

_ERRORS = ("AssertionError", "ValueError", "RuntimeError", "Exception")
_MATCHING_CALLS = frozenset({"search", "match", "fullmatch", "findall"})
_TESTING_CALLS = frozenset(
    {"all", "any", "bool", "isinstance", "isclose", "startswith", "endswith", "exists", "is_file"}
    | {"is_dir", "isfile", "isdir", "issubset", "issuperset", "isdisjoint", "isdigit", "fnmatch"}
)
_TEXT_CALLS = frozenset({"str", "repr", "format", "join", "dumps"})
_DEPTH_OF_HELPERS = 4
_TEXT_IS_A_PASS = (
    "returned text is a pass; to fail, use `assert` or `pytest.fail`, and to pass, a bare `return`"
)


class _Kind(Enum):
    """What an expression gives."""

    NOTHING = auto()
    TEXT = auto()
    SCORE = auto()  # a bool, a literal number or the judge's rating
    NUMBER = auto()  # a computed one; a line that only computes it may be there to see whether it raises
    MATCH = auto()  # None when the pattern is not found
    CHECKED = auto()  # whatever a helper that asserts gives back
    UNKNOWN = auto()


_SCORES = {_Kind.SCORE, _Kind.NUMBER}


def idle_checks(grader: Callable[..., object]) -> list[Problem]:
    """Find the lines of a grader, and of its helpers, that were meant to fail a run and never would."""
    source = _source_of(grader)
    if source is None:
        return []
    problems = list(source.unused_results(_DEPTH_OF_HELPERS))
    if not _decorator_asserts(grader):
        problems += source.misleading_returns()
        problems += source.forgotten_verdict()
    return list(dict.fromkeys(problems))


def may_return_none(grader: Callable[..., object]) -> bool:
    """Whether None from this grader is a pass.

    It is not after `return data.get("total")`, where it means that nothing was found.
    """
    source = _source_of(grader)
    if source is None or _decorator_asserts(grader):
        return True
    return bool(source.results(_DEPTH_OF_HELPERS) & {_Kind.NOTHING, _Kind.CHECKED})


def has_path_with_score(grader: Callable[..., object]) -> bool:
    """Whether one of the grader's own `return` statements plainly gives a score."""
    source = _source_of(grader)
    if source is None or _decorator_asserts(grader):
        return False
    return bool(source.results(depth=0) & _SCORES)


def has_path_without_score(grader: Callable[..., object]) -> bool:
    """Whether the grader can plainly end with text or with nothing, either of which is a pass."""
    source = _source_of(grader)
    if source is None or _decorator_asserts(grader):
        return False
    return source.may_give_no_score()


def may_complain(grader: Callable[..., object]) -> bool:
    """Whether text such as "error: no input" can be the grader's verdict, and not what its checks found."""
    source = _source_of(grader)
    return source is None or source.may_complain()


def _decorator_asserts(grader: Callable[..., object]) -> bool:
    """Whether a decorator of the user's may turn what the function returns into a verdict."""
    for layer in own_layers(grader)[:-1]:
        wrapper = _read(layer)
        if wrapper and any(map(is_explicit_check, wrapper.nodes)):
            return True
    return False


def _source_of(value: object) -> _Source | None:
    layers = own_layers(value)
    if not layers:
        return None
    return _read(layers[-1])


@functools.cache
def _read(function: FunctionType) -> _Source | None:
    node = node_of(function)
    if isinstance(node, ast.FunctionDef):
        return _Source(function, node)
    return None


class _Source:
    """One function of the user's. `depth` is how many levels of its helpers may still be read."""

    def __init__(self, function: FunctionType, node: ast.FunctionDef) -> None:
        self._function = function
        self._body = node.body
        self._known = KnownValues(function, node)
        self.nodes: list[ast.AST] = []
        for statement in node.body:
            self.nodes += walk(statement)
        self._returns = [each for each in self.nodes if isinstance(each, ast.Return)]

    def unused_results(self, depth: int) -> Iterator[Problem]:
        """Find tests whose result nothing looks at."""
        # Inside `try` or `pytest.raises`, an expression may be evaluated only to see whether it raises.
        guarded: set[ast.AST] = set()
        for node in filter(catches, self.nodes):
            guarded.update(walk(node))
        for node in self.nodes:
            if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
                yield self._problem(node, "a tuple is always true; drop the parentheses after `assert`")
            elif isinstance(node, ast.Assert) and isinstance(node.test, ast.GeneratorExp):
                yield self._problem(node, "a generator is always true; write `assert all(...)`")
            elif isinstance(node, ast.Assert) and self._is_list_of_tests(node.test, depth):
                yield self._problem(node, "a list is true whatever it holds; write `assert all(...)`")
            elif isinstance(node, ast.Assert) and (slip := slip_in_assert(node, self._known)):
                yield self._problem(node, slip)
            elif isinstance(node, ast.Assert) and called_name(node.test) == "llm_score":
                yield self._problem(node, "any rating above 1 is true; return it, or `assert` a comparison")
            elif isinstance(node, ast.Expr) and called_name(node.value) == "llm_score":
                yield self._problem(node, "nothing uses this rating; return it, or `assert` a comparison")
            elif isinstance(node, ast.Expr) and called_name(node.value) in _ERRORS:
                yield self._problem(node, "nothing raises this error; use `raise` or `assert`")
            elif isinstance(node, ast.Expr) and node not in guarded:
                if self._only_tests(node.value, depth):
                    yield self._problem(node, "nothing uses the result of this line; put `assert` before it")
                elif isinstance(node.value, ast.Call) and ast.unparse(node.value.func) == "run.exec":
                    yield self._problem(
                        node, "nothing uses this command's result; assert on its `returncode`"
                    )
                elif depth:
                    helper = self._helper(node.value)
                    if helper and helper._only_lists():
                        yield self._problem(node, "nothing uses the list that this returns; `assert` on it")
                    elif helper:
                        yield from helper.unused_results(depth - 1)

    def _only_lists(self) -> bool:
        """Whether all that the function does is to pick items by a test, as a search for problems does."""
        match self._body:
            case [ast.Return(value=ast.ListComp(elt=item, generators=loops))]:
                is_picked = any(loop.ifs for loop in loops) and not isinstance(item, ast.Call)
                return is_picked and not any(map(self._may_check, self.nodes))
        return False

    def may_complain(self, depth: int = _DEPTH_OF_HELPERS) -> bool:
        if not any(map(self._may_check, self.nodes)):
            return True
        if self._always_returns_the_same():
            return False
        asserted = {each for node in self.nodes if isinstance(node, ast.Assert) for each in ast.walk(node)}
        for node in self.nodes:
            if node not in asserted and isinstance(node, ast.expr) and COMPLAINT.match(opening_text(node)):
                return True
            helper = depth and self._helper(node)
            if helper and helper.may_complain(depth - 1):
                return True
        return False

    def _always_returns_the_same(self) -> bool:
        """Whether the only `return` is the last line, and its text starts in one way."""
        last = self._body[-1]
        return self._returns == [last] and bool(
            self._returns[0].value and opening_text(self._returns[0].value)
        )

    def _is_list_of_tests(self, value: ast.expr, depth: int) -> bool:
        if not isinstance(value, ast.ListComp) or any(each.ifs for each in value.generators):
            return False
        return self._only_tests(value.elt, depth)

    def forgotten_verdict(self) -> Iterator[Problem]:
        """Find a last line such as `ok = "42" in text`, which nothing can go on to use."""
        match self._body[-1]:
            case ast.Assign(targets=[ast.Name()], value=value) as last:
                is_a_command = isinstance(value, ast.Call) and ast.unparse(value.func) == "run.exec"
                if is_a_command or self._only_tests(value, _DEPTH_OF_HELPERS):
                    yield self._problem(last, "nothing uses this value; `assert` it")

    def misleading_returns(self) -> Iterator[Problem]:
        """Find returned values that were meant as failures and would pass."""
        can_give_nothing = _Kind.NOTHING in self.results(_DEPTH_OF_HELPERS)
        for node in self._returns:
            kinds = self._kinds(node.value, _DEPTH_OF_HELPERS)
            if _Kind.MATCH in kinds:
                yield self._problem(
                    node, "a returned match is None when it misses, which passes; use `assert`"
                )
            elif node.value and kinds == {_Kind.SCORE} and (slip := slip_in_test(node.value, self._known)):
                yield self._problem(node, slip)
            elif self._may_be_int(node.value, _DEPTH_OF_HELPERS):
                yield self._problem(node, f"this returns an int: {NOT_AN_INT}")
            elif node.value and any(map(is_float_out_of_range, choices(node.value))):
                yield self._problem(node, "a score is from 0 to 1")
            elif kinds & _SCORES and self.may_give_no_score():
                yield self._problem(
                    node, f"the paths that return text or nothing would pass; {ON_EVERY_PATH}"
                )
            elif kinds & {_Kind.TEXT, _Kind.UNKNOWN} and self._is_complaint(node, kinds, can_give_nothing):
                yield self._problem(node, _TEXT_IS_A_PASS)

    def results(self, depth: int) -> set[_Kind]:
        """What the function can return."""
        kinds: set[_Kind] = set()
        for node in self._returns:
            kinds |= self._kinds(node.value, depth)
        if not kinds or not always_leaves(self._body):
            kinds.add(_Kind.NOTHING)
        return kinds

    def may_give_no_score(self) -> bool:
        # A variable may hold text first and a score later, so text counts only where it is returned as such.
        return _Kind.NOTHING in self.results(_DEPTH_OF_HELPERS) or _Kind.TEXT in self.results(depth=0)

    def _may_be_int(self, value: ast.expr | None, depth: int) -> bool:
        """Whether a returned expression is sure to be an int on some path."""
        if value is None or not depth:
            return False
        for choice in choices(value):
            helper = self._helper(choice)
            if helper:
                found = any(helper._may_be_int(each.value, depth - 1) for each in helper._returns)
            elif isinstance(choice, ast.Name):
                found = self._holds_only_ints(choice.id)
            else:
                found = is_int(choice)
            if found:
                return True
        return False

    def _holds_only_ints(self, variable: str) -> bool:
        bindings = 0
        ints = 0
        for node in self.nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Store()) if name == variable:
                    bindings += 1
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AugAssign(target=ast.Name(id=name), op=ast.Add() | ast.Sub(), value=value)
                ) if name == variable and is_int(value):
                    ints += 1
        return bindings > 0 and ints == bindings

    def _is_complaint(self, node: ast.Return, kinds: set[_Kind], can_give_nothing: bool) -> bool:
        """Whether this statement seems to return text in order to fail the run."""
        assert node.value is not None
        texts = list(map(opening_text, choices(node.value)))
        if any(map(COMPLAINT.match, texts)):
            return self.may_complain()
        if any(map(self._is_test_as_text, choices(node.value))):
            return True
        checks = list(filter(self._may_check, self.nodes))
        if checks and all(map(starts_well, texts)):
            return False
        is_a_choice = isinstance(node.value, ast.IfExp)
        if is_a_choice and any(map(APPROVAL.fullmatch, texts)):  # so the other text is its opposite
            return True
        if _Kind.TEXT in kinds and follows_a_mishap(node, self._body):
            return True
        if not checks:
            has_outcomes = can_give_nothing or len(self._returns) > 1 or len(choices(node.value)) > 1
            return _Kind.TEXT in kinds and (has_outcomes or called_name(node.value) == "join")
        # Text on one path and nothing on another, chosen after the last check, is meant as a verdict.
        last_check = max(check.lineno for check in checks if isinstance(check, ast.stmt | ast.expr))
        is_chosen_late = False
        for branch in self.nodes:
            if isinstance(branch, ast.If) and branch.lineno > last_check and node in walk(branch):
                is_chosen_late = True
        return _Kind.TEXT in kinds and can_give_nothing and is_chosen_late

    def _is_test_as_text(self, value: ast.expr) -> bool:
        """Whether this is like `str("42" in text)`, for a test that is not also asserted."""
        match value:
            case (
                ast.Call(func=ast.Name(id="str" | "repr"), args=[test])
                | ast.JoinedStr(values=[ast.FormattedValue(value=test)])
            ):
                asserted = [ast.dump(node.test) for node in self.nodes if isinstance(node, ast.Assert)]
                is_a_test = not isinstance(test, ast.Name) and called_name(test) != "llm_score"
                return is_a_test and self._only_tests(test, depth=0) and ast.dump(test) not in asserted
        return False

    def _may_check(self, node: ast.AST, depth: int = _DEPTH_OF_HELPERS) -> bool:
        if is_explicit_check(node):
            return True
        helper = self._helper(node)
        if helper:
            return depth == 0 or any(helper._may_check(each, depth - 1) for each in helper.nodes)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return called_name(node.value) not in ("print", "append", "extend", "add")
        return False

    def _only_tests(self, value: ast.expr, depth: int) -> bool:
        """Whether the expression gives a truth value or a match, and cannot fail a run by itself."""
        if isinstance(value, ast.Tuple) and value.elts:  # `total == 42, "wrong total"`
            value = value.elts[0]
        if isinstance(value, ast.Constant) or any(map(is_explicit_check, ast.walk(value))):
            return False
        if isinstance(value, ast.BoolOp):  # `found or complain()` does check
            value = value.values[-1]
        if self._may_check(value):
            return False
        return self._kinds(value, depth) <= {_Kind.SCORE, _Kind.MATCH}

    def _kinds(self, value: ast.expr | None, depth: int) -> set[_Kind]:
        match value:
            case None | ast.Constant(value=None):
                return {_Kind.NOTHING}
            case ast.Constant(value=str()) | ast.JoinedStr():
                return {_Kind.TEXT}
            case ast.BinOp() if opening_text(value):
                return {_Kind.TEXT}
            case ast.Constant(value=int() | float()) | ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return {_Kind.SCORE}
            case ast.BinOp(op=ast.Div()):
                return {_Kind.NUMBER}
            case ast.IfExp() | ast.BoolOp():
                return self._kinds_of_any(choices(value), depth)
            case ast.Name() if depth:
                return self._kinds_of_any(self._values_of(value.id), depth - 1) or {_Kind.UNKNOWN}
            case ast.Call():
                return self._kinds_of_call(value, depth)
        return {_Kind.UNKNOWN}

    def _kinds_of_any(self, values: list[ast.expr], depth: int) -> set[_Kind]:
        kinds: set[_Kind] = set()
        for value in values:
            kinds |= self._kinds(value, depth)
        return kinds

    def _kinds_of_call(self, call: ast.Call, depth: int) -> set[_Kind]:
        helper = self._helper(call)
        if helper and depth:
            return helper.results(depth - 1)
        if helper:
            return {_Kind.CHECKED}
        name = called_name(call)
        if is_explicit_check(call):
            return {_Kind.CHECKED}
        if name in _MATCHING_CALLS and self._is_regex(call.func):
            return {_Kind.MATCH}
        if name in _TESTING_CALLS or name == "llm_score":
            return {_Kind.SCORE}
        if name == "float":
            return {_Kind.NUMBER}
        if name in _TEXT_CALLS:
            return {_Kind.TEXT}
        return {_Kind.UNKNOWN}

    def _is_regex(self, function: ast.expr) -> bool:
        """Whether this is a function or method of `re`. `excinfo.match`, which asserts, is not."""
        if not isinstance(function, ast.Attribute):
            return getattr(self._resolve(function), "__module__", None) == "re"
        owner = self._resolve(function.value)
        return owner is re or isinstance(owner, re.Pattern) or called_name(function.value) == "compile"

    def _values_of(self, variable: str) -> list[ast.expr]:
        """What is assigned to a variable that no check mentions."""
        values = []
        for node in self.nodes:
            if is_explicit_check(node) and mentions(node, variable):
                return []
            if isinstance(node, ast.Assign) and variable in map(ast.unparse, node.targets):
                values.append(node.value)
        return values

    def _helper(self, node: ast.AST) -> _Source | None:
        """The function of the user's that this node calls, if it calls one."""
        if isinstance(node, ast.Call):
            return _source_of(self._resolve(node.func))
        return None

    def _resolve(self, name: ast.expr) -> object:
        return resolve(name, self._function)

    def _problem(self, node: ast.stmt, message: str) -> Problem:
        return Problem(path=Path(self._function.__code__.co_filename), line=node.lineno, message=message)
