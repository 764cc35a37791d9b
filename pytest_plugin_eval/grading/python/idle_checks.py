"""Finds, in a Python grader's source, what looks like a check and would pass a wrong answer."""

from __future__ import annotations

import ast
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from pathlib import Path
from types import FunctionType

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.python.own_code import node_of, own_layers

COMPLAINT = re.compile(r"\W*(FAIL|(?i:fail(ed|ure)?|error|wrong|incorrect)\s*(:|!|- |\.?$))")
_CHECKING_CALL = re.compile(r"assert|fail$|raises$|skip$|^check$", re.IGNORECASE)
_MATCHING_CALLS = frozenset({"search", "match", "fullmatch"})
_TESTING_CALLS = frozenset(
    {"all", "any", "bool", "isinstance", "isclose", "startswith", "endswith", "exists", "is_file"}
)
_TEXT_CALLS = frozenset({"str", "repr", "format", "join", "dumps"})
_DEPTH_OF_HELPERS = 4


class _Kind(Enum):
    """What an expression gives."""

    NOTHING = auto()
    TEXT = auto()
    SCORE = auto()  # a bool or a number
    MATCH = auto()  # None when the pattern is not found
    CHECKED = auto()  # whatever a helper that asserts gives back
    UNKNOWN = auto()


def idle_checks(grader: Callable[..., object]) -> list[Problem]:
    source = _source_of(grader)
    if source is None:
        return []
    problems = list(source.unused_results(_DEPTH_OF_HELPERS))
    if not _decorator_asserts(grader):
        problems += source.misleading_returns()
    return list(dict.fromkeys(problems))


def may_return_none(grader: Callable[..., object]) -> bool:
    """False for a function such as `return data.get("total")`, whose None means that it found nothing."""
    source = _source_of(grader)
    if source is None or _decorator_asserts(grader):
        return True
    return bool(source.results(_DEPTH_OF_HELPERS) & {_Kind.NOTHING, _Kind.CHECKED})


def _decorator_asserts(grader: Callable[..., object]) -> bool:
    """A decorator of the user's may turn what the function returns into a verdict."""
    wrappers = map(_read, own_layers(grader)[:-1])
    return any(wrapper and any(map(_is_explicit_check, wrapper.nodes)) for wrapper in wrappers)


def _source_of(value: object) -> _Source | None:
    layers = own_layers(value)
    return _read(layers[-1]) if layers else None


@functools.cache
def _read(function: FunctionType) -> _Source | None:
    node = node_of(function)
    return _Source(function, node) if isinstance(node, ast.FunctionDef) else None


class _Source:
    """One function of the user's. `depth` is how many levels of its helpers may still be read."""

    def __init__(self, function: FunctionType, node: ast.FunctionDef) -> None:
        self._function = function
        self._body = node.body
        self.nodes = [each for statement in node.body for each in _walk(statement)]
        self._returns = [each for each in self.nodes if isinstance(each, ast.Return)]

    def unused_results(self, depth: int) -> Iterator[Problem]:
        # There, an expression may be evaluated only to see whether it raises.
        guarded = {inner for node in self.nodes if _catches(node) for inner in _walk(node)}
        for node in self.nodes:
            if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
                yield self._problem(node, "a tuple is always true; drop the parentheses after `assert`")
            elif isinstance(node, ast.Expr) and node not in guarded:
                if self._only_tests(node.value, depth):
                    yield self._problem(node, "nothing uses the result of this line; put `assert` before it")
                elif isinstance(node.value, ast.Call) and ast.unparse(node.value.func) == "run.exec":
                    yield self._problem(
                        node, "nothing uses this command's result; assert on its `returncode`"
                    )
                elif depth and (helper := self._helper(node.value)):
                    yield from helper.unused_results(depth - 1)

    def misleading_returns(self) -> Iterator[Problem]:
        can_give_nothing = _Kind.NOTHING in self.results(_DEPTH_OF_HELPERS)
        for node in self._returns:
            kinds = self._kinds(node.value, _DEPTH_OF_HELPERS)
            if _Kind.MATCH in kinds:
                yield self._problem(
                    node, "a returned match is None when it misses, which passes; use `assert`"
                )
            elif _Kind.SCORE in kinds and can_give_nothing:
                yield self._problem(node, "the paths that return nothing would pass; use `assert`")
            elif kinds & {_Kind.TEXT, _Kind.UNKNOWN} and self._is_complaint(node, kinds, can_give_nothing):
                yield self._problem(node, "returned text is a pass; to fail, use `assert` or `pytest.fail`")

    def results(self, depth: int) -> set[_Kind]:
        kinds = {kind for node in self._returns for kind in self._kinds(node.value, depth)}
        return kinds if kinds and _always_leaves(self._body) else kinds | {_Kind.NOTHING}

    def _is_complaint(self, node: ast.Return, kinds: set[_Kind], can_give_nothing: bool) -> bool:
        assert node.value is not None
        if any(COMPLAINT.match(_opening_text(choice)) for choice in _choices(node.value)):
            return True
        checks = [each for each in self.nodes if self._may_check(each)]
        if not checks:
            has_outcomes = can_give_nothing or len(self._returns) > 1 or len(_choices(node.value)) > 1
            return _Kind.TEXT in kinds and (has_outcomes or _called_name(node.value) == "join")
        # Text on one path and nothing on another, chosen after the last check, is meant as a verdict.
        last_check = max(check.lineno for check in checks if isinstance(check, ast.stmt | ast.expr))
        branches = [each for each in self.nodes if isinstance(each, ast.If) and node in _walk(each)]
        is_chosen_late = any(branch.lineno > last_check for branch in branches)
        return _Kind.TEXT in kinds and can_give_nothing and is_chosen_late

    def _may_check(self, node: ast.AST, depth: int = _DEPTH_OF_HELPERS) -> bool:
        if _is_explicit_check(node):
            return True
        if helper := self._helper(node):
            return depth == 0 or any(helper._may_check(each, depth - 1) for each in helper.nodes)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return _called_name(node.value) not in ("print", "append", "extend", "add")
        return False

    def _only_tests(self, value: ast.expr, depth: int) -> bool:
        if isinstance(value, ast.Tuple) and value.elts:  # `total == 42, "wrong total"`
            value = value.elts[0]
        if isinstance(value, ast.Constant) or any(map(_is_explicit_check, ast.walk(value))):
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
            case ast.BinOp() if _opening_text(value):
                return {_Kind.TEXT}
            case ast.Constant(value=int() | float()) | ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return {_Kind.SCORE}
            case ast.IfExp() | ast.BoolOp():
                return {kind for choice in _choices(value) for kind in self._kinds(choice, depth)}
            case ast.Name() if depth and (assigned := self._values_of(value.id)):
                return {kind for each in assigned for kind in self._kinds(each, depth - 1)}
            case ast.Call():
                return self._kinds_of_call(value, depth)
        return {_Kind.UNKNOWN}

    def _kinds_of_call(self, call: ast.Call, depth: int) -> set[_Kind]:
        if helper := self._helper(call):
            return helper.results(depth - 1) if depth else {_Kind.CHECKED}
        name = _called_name(call)
        if _is_explicit_check(call):
            return {_Kind.CHECKED}
        if name in _MATCHING_CALLS and self._is_regex(call.func):
            return {_Kind.MATCH}
        if name in _TESTING_CALLS:
            return {_Kind.SCORE}
        return {_Kind.TEXT} if name in _TEXT_CALLS else {_Kind.UNKNOWN}

    def _is_regex(self, function: ast.expr) -> bool:
        """`excinfo.match(...)`, for one, is not: it asserts."""
        if not isinstance(function, ast.Attribute):
            return getattr(self._resolve(function), "__module__", None) == "re"
        owner = self._resolve(function.value)
        return owner is re or isinstance(owner, re.Pattern) or _called_name(function.value) == "compile"

    def _values_of(self, variable: str) -> list[ast.expr]:
        """What is assigned to a variable that no check mentions."""
        values = []
        for node in self.nodes:
            if _is_explicit_check(node) and variable in (
                getattr(each, "id", None) for each in ast.walk(node)
            ):
                return []
            if isinstance(node, ast.Assign) and variable in map(ast.unparse, node.targets):
                values.append(node.value)
        return values

    def _helper(self, node: ast.AST) -> _Source | None:
        return _source_of(self._resolve(node.func)) if isinstance(node, ast.Call) else None

    def _resolve(self, name: ast.expr) -> object:
        if isinstance(name, ast.Name):
            return self._function.__globals__.get(name.id)
        if isinstance(name, ast.Attribute) and inspect.ismodule(module := self._resolve(name.value)):
            return vars(module).get(name.attr)
        return None

    def _problem(self, node: ast.stmt, message: str) -> Problem:
        return Problem(path=Path(self._function.__code__.co_filename), line=node.lineno, message=message)


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but not into the functions and classes that are defined inside."""
    yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            yield from _walk(child)


def _is_explicit_check(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert | ast.Raise) or bool(_CHECKING_CALL.search(_called_name(node)))


def _catches(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        return any(re.search("raises|warns", ast.unparse(item), re.IGNORECASE) for item in node.items)
    return isinstance(node, ast.Try) and bool(node.handlers)


def _called_name(node: ast.AST) -> str:
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", "") or getattr(node.func, "id", "")


def _choices(value: ast.expr) -> list[ast.expr]:
    """The expressions that `a if b else c`, `a and b` or `a or b` can give."""
    if isinstance(value, ast.IfExp):
        return [*_choices(value.body), *_choices(value.orelse)]
    if isinstance(value, ast.BoolOp):
        return [choice for each in value.values for choice in _choices(each)]
    return [value]


def _opening_text(value: ast.expr) -> str:
    match value:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
            opening = _opening_text(first)
            return opening and f"{opening}…"
    return ""


def _always_leaves(block: list[ast.stmt]) -> bool:
    """Whether the end of a block is never reached."""
    match block[-1] if block else None:
        case ast.Return() | ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
            return True
        case ast.Expr(value=call):
            return _called_name(call) in ("fail", "skip")
        case ast.If(body=body, orelse=otherwise):
            return _always_leaves(body) and _always_leaves(otherwise)
        case ast.With(body=body):
            return isinstance(body[-1], ast.Return)  # it may swallow an exception
        case ast.Try(body=body, orelse=otherwise, handlers=handlers):
            return _always_leaves(body + otherwise) and all(_always_leaves(each.body) for each in handlers)
    return False
