"""Finds, in a Python grader's source, what looks like a check and would pass a wrong answer."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.python.assert_slips import slip_in_assert, slip_in_test
from pytest_plugin_eval.grading.python.complaints import (
    COMPLAINT,
    TEXT_IS_A_PASS,
    only_describes,
    returns_open_text,
    tests_but_never_checks,
    words_a_verdict,
)
from pytest_plugin_eval.grading.python.function_source import (
    DEPTH_OF_HELPERS,
    SCORES,
    Kind,
    Source,
    decorator_asserts,
    source_of,
)
from pytest_plugin_eval.grading.python.known_values import KnownValues
from pytest_plugin_eval.grading.python.own_code import own_layers
from pytest_plugin_eval.grading.python.scores import NOT_AN_INT, ON_EVERY_PATH
from pytest_plugin_eval.grading.python.syntax import (
    called_name,
    catches,
    choices,
    is_float_out_of_range,
    is_int,
    opening_text,
    walk,
)

_ERRORS = ("AssertionError", "ValueError", "RuntimeError", "Exception")


def idle_checks(grader: Callable[..., object]) -> list[Problem]:
    """Find the lines of a grader, and of its helpers, that were meant to fail a run and never would."""
    source = source_of(grader)
    if source is None:
        return []
    slips = _Slips(source)
    problems = list(slips.unused_results(DEPTH_OF_HELPERS))
    if not decorator_asserts(grader):
        problems += slips.misleading_returns()
        problems += slips.forgotten_verdict()
    if len(own_layers(grader)) == 1:  # a decorator may make a score of any value
        problems += slips.returns_of_no_use()
    return list(dict.fromkeys(problems))


class _Slips:
    """The lines of one function that cannot fail. `depth` is how many levels of helpers may still be read."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._known = KnownValues(source.function, source.node)

    def unused_results(self, depth: int) -> Iterator[Problem]:
        """Find tests whose result nothing looks at."""
        # Inside `try` or `pytest.raises`, an expression may be evaluated only to see whether it raises.
        guarded: set[ast.AST] = set()
        for node in filter(catches, self._source.nodes):
            guarded.update(walk(node))
        for node in self._source.nodes:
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
                if self._source.only_tests(node.value, depth):
                    yield self._problem(node, "nothing uses the result of this line; put `assert` before it")
                elif isinstance(node.value, ast.Call) and ast.unparse(node.value.func) == "run.exec":
                    yield self._problem(
                        node, "nothing uses this command's result; assert on its `returncode`"
                    )
                elif depth:
                    helper = self._source.helper(node.value)
                    if helper and _Slips(helper)._only_lists():
                        yield self._problem(node, "nothing uses the list that this returns; `assert` on it")
                    elif helper:
                        yield from _Slips(helper).unused_results(depth - 1)

    def _only_lists(self) -> bool:
        """Whether all that the function does is to pick items by a test, as a search for problems does."""
        match self._source.body:
            case [ast.Return(value=ast.ListComp(elt=item, generators=loops))]:
                is_picked = any(loop.ifs for loop in loops) and isinstance(item, ast.Name | ast.JoinedStr)
                return is_picked and not any(map(self._source.may_check, self._source.nodes))
        return False

    def _is_list_of_tests(self, value: ast.expr, depth: int) -> bool:
        if not isinstance(value, ast.ListComp) or any(each.ifs for each in value.generators):
            return False
        return self._source.only_tests(value.elt, depth)

    def forgotten_verdict(self) -> Iterator[Problem]:
        """Find a last line such as `ok = "42" in text`, which nothing can go on to use."""
        match self._source.body[-1]:
            case ast.Assign(targets=[ast.Name()], value=value) as last:
                is_a_command = isinstance(value, ast.Call) and ast.unparse(value.func) == "run.exec"
                if is_a_command or self._source.only_tests(value, DEPTH_OF_HELPERS):
                    yield self._problem(last, "nothing uses this value; `assert` it")

    def misleading_returns(self) -> Iterator[Problem]:
        """Find returned values that were meant as failures and would pass."""
        can_give_nothing = Kind.NOTHING in self._source.results(DEPTH_OF_HELPERS)
        for node in self._source.returns:
            kinds = self._source.kinds(node.value, DEPTH_OF_HELPERS)
            if Kind.MATCH in kinds:
                yield self._problem(
                    node, "a returned match is None when it misses, which passes; use `assert`"
                )
            elif node.value and kinds == {Kind.SCORE} and (slip := slip_in_test(node.value, self._known)):
                yield self._problem(node, slip)
            elif self._may_be_int(node.value, DEPTH_OF_HELPERS):
                yield self._problem(node, f"this returns an int: {NOT_AN_INT}")
            elif node.value and any(map(is_float_out_of_range, choices(node.value))):
                yield self._problem(node, "a score is from 0 to 1")
            elif kinds & SCORES and self._source.may_give_no_score():
                yield self._problem(
                    node, f"the paths that return text or nothing would pass; {ON_EVERY_PATH}"
                )
            elif kinds & {Kind.TEXT, Kind.UNKNOWN} and self._is_complaint(node, kinds, can_give_nothing):
                yield self._problem(node, TEXT_IS_A_PASS)
            elif kinds == {Kind.UNKNOWN} and can_give_nothing and tests_but_never_checks(self._source):
                yield self._problem(node, f"text here would pass, as does returning nothing; {ON_EVERY_PATH}")

    def returns_of_no_use(self) -> Iterator[Problem]:
        """Find returned values that would break the grader, once a run has been paid for."""
        for node in self._source.returns:
            if isinstance(node.value, ast.Tuple | ast.Dict) or called_name(node.value or node) in _ERRORS:
                yield self._problem(node, "this is no verdict; return a bool or a float, or use `assert`")

    def _may_be_int(self, value: ast.expr | None, depth: int) -> bool:
        """Whether a returned expression is sure to be an int on some path."""
        if value is None or not depth:
            return False
        for choice in choices(value):
            helper = self._source.helper(choice)
            if helper:
                found = any(_Slips(helper)._may_be_int(each.value, depth - 1) for each in helper.returns)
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
        for node in self._source.nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Store()) if name == variable:
                    bindings += 1
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AugAssign(target=ast.Name(id=name), op=ast.Add() | ast.Sub(), value=value)
                ) if name == variable and is_int(value):
                    ints += 1
        return bindings > 0 and ints == bindings

    def _is_complaint(self, node: ast.Return, kinds: set[Kind], can_give_nothing: bool) -> bool:
        """Whether this statement seems to return text in order to fail the run."""
        assert node.value is not None
        texts = list(map(opening_text, choices(node.value)))
        if any(map(COMPLAINT.match, texts)):
            return self._source.may_complain()
        if any(map(self._is_test_as_text, choices(node.value))):
            return True
        if returns_open_text(node, self._source) and not only_describes(node, self._source):
            return True
        if Kind.TEXT in kinds and (tests_but_never_checks(self._source) or words_a_verdict(self._source)):
            return True
        if any(map(self._source.may_check, self._source.nodes)):
            return False
        has_outcomes = can_give_nothing or len(self._source.returns) > 1 or len(choices(node.value)) > 1
        return Kind.TEXT in kinds and (has_outcomes or called_name(node.value) == "join")

    def _is_test_as_text(self, value: ast.expr) -> bool:
        """Whether this is like `str("42" in text)`, for a test that is not also asserted."""
        match value:
            case (
                ast.Call(func=ast.Name(id="str" | "repr"), args=[test])
                | ast.JoinedStr(values=[ast.FormattedValue(value=test)])
            ):
                asserted = [
                    ast.dump(node.test) for node in self._source.nodes if isinstance(node, ast.Assert)
                ]
                is_a_test = not isinstance(test, ast.Name) and called_name(test) != "llm_score"
                return is_a_test and self._source.only_tests(test, depth=0) and ast.dump(test) not in asserted
        return False

    def _problem(self, node: ast.stmt, message: str) -> Problem:
        return Problem(
            path=Path(self._source.function.__code__.co_filename), line=node.lineno, message=message
        )
