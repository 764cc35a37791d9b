"""Finds returned text that may have been meant to fail the run, though returned text is a pass.

No list of words can tell a complaint from a remark. So this goes by the grader's shape: text that skips
a check, or that stands against a plain pass, is refused unless it is shown to be a pass too.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from pytest_plugin_eval.grading.python.function_source import (
    DEPTH_OF_HELPERS,
    Kind,
    Source,
    decorator_asserts,
    source_of,
)
from pytest_plugin_eval.grading.python.reporting_code import is_reporting_call
from pytest_plugin_eval.grading.python.syntax import (
    always_leaves,
    choices,
    is_explicit_check,
    opening_text,
    walk,
)

COMPLAINT = re.compile(
    r"\s*[\u274c\u2717\u2718]|\W*(FAIL|(?i:fail(ed|ure)?|error|wrong|incorrect)\s*(:|!|- |\.?$))"
)
TEXT_IS_A_PASS = (
    "returned text is a pass; to fail, use `assert` or `pytest.fail`, "
    'and to pass, a bare `return` or text that starts with "ok:"'
)
_SAYS_IT_PASSES = re.compile(
    r"[\u2705\u2713\u2714]|(ok|passed)\b|(pass|good|correct|right|n/a|not applicable)\s*($|[,.:;!(-])"
    r"|(nothing|no \w+) to (check|grade|test|verify)\.?$",
    re.IGNORECASE,
)


def says_it_passes(text: str) -> bool:
    """Whether it is like "ok", "correct, though long" or "no links to check"."""
    return _SAYS_IT_PASSES.match(text) is not None


def is_its_only_verdict(text: str, grader: Callable[..., object]) -> bool:
    """Whether a grader that has no check returned words of its own, though its source did not show that."""
    source = source_of(grader)
    if source is None or decorator_asserts(grader) or not tests_but_never_checks(source):
        return False
    helpers = filter(None, map(source.helper, source.nodes))
    nodes = [node for each in (source, *helpers) for node in each.nodes]
    return any(words in text for node in nodes for words in _words_offered_by(node))


def _words_offered_by(node: ast.AST) -> list[str]:
    """The literal texts of a value, such as `(False, "no total")`. A text to search for is not among them."""
    match node:
        case ast.JoinedStr(values=parts) | ast.Dict(values=parts) | ast.Return(value=ast.Tuple(elts=parts)):
            texts = [part.value for part in parts if isinstance(part, ast.Constant)]
            return [text for text in texts if isinstance(text, str) and re.search(r"[^\W\d]{2}", text)]
    return []


def tests_but_never_checks(source: Source) -> bool:
    """Whether it tells right work from wrong, and has no way to say so but what it returns."""
    if any(source.may_check(node) or _may_fail_the_run(node, source) for node in source.nodes):
        return False
    return _has_a_test(source, DEPTH_OF_HELPERS)


def _may_fail_the_run(node: ast.AST, source: Source) -> bool:
    """Whether it takes the first of what may be nothing, or tells a fixture that asserts later."""
    match node:
        case ast.Call(func=ast.Name(id="next"), args=[_]):
            return True
        case ast.Subscript(slice=ast.Constant(value=int()) | ast.UnaryOp()):
            return True
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            return name != "run" and name in [each.arg for each in source.node.args.args]
    return False


def _has_a_test(source: Source, depth: int) -> bool:
    for node in source.nodes:
        helper = source.helper(node)
        if isinstance(node, ast.Compare | ast.If | ast.IfExp) or getattr(node, "ifs", None):
            return True
        if helper and depth and _has_a_test(helper, depth - 1):
            return True
    return False


def words_a_verdict(source: Source) -> bool:
    """Whether it has a choice such as `"PASS" if ok else "FAIL"`, other than for a check's message."""
    in_checks = {node for check in filter(is_explicit_check, source.nodes) for node in walk(check)}
    for node in source.nodes:
        if isinstance(node, ast.IfExp) and node not in in_checks:
            texts = list(map(opening_text, choices(node)))
            if any(map(COMPLAINT.match, texts)) and any(map(says_it_passes, texts)):
                return True
    return False


def only_describes(statement: ast.Return, source: Source) -> bool:
    """Whether all checks have been made by then, and no outcome stands out as the one that passes."""
    checks = [
        node for node in source.nodes if isinstance(node, ast.stmt | ast.expr) and _checks(node, source)
    ]
    if not checks or any(check.lineno > statement.lineno for check in checks):
        return False
    if any(isinstance(node, ast.ExceptHandler) and statement in walk(node) for node in source.nodes):
        return False
    return Kind.NOTHING not in source.results(DEPTH_OF_HELPERS) and not _has_a_word_of_approval(source)


def _has_a_word_of_approval(source: Source, depth: int = DEPTH_OF_HELPERS) -> bool:
    for value in filter(None, (statement.value for statement in source.returns)):
        for choice in _values_behind(value, source):
            helper = source.helper(choice)
            if says_it_passes(opening_text(choice)):
                return True
            if helper and depth and _has_a_word_of_approval(helper, depth - 1):
                return True
    return False


def returns_open_text(statement: ast.Return, source: Source, depth: int = DEPTH_OF_HELPERS) -> bool:
    """Whether it may return text in place of another outcome, and nothing shows that to be a pass."""
    if statement.value is None:
        return False
    values = _values_behind(statement.value, source)
    is_a_choice = len(values) > 1 or not _is_a_way_to_pass(statement, source)
    for value in values:
        helper = source.helper(value)
        if helper and depth and any(returns_open_text(each, helper, depth - 1) for each in helper.returns):
            return True
        if helper and any(_checks(node, helper) for node in helper.nodes):
            continue
        is_text = Kind.TEXT in source.kinds(value, depth) or _is_a_finding(value, source)
        if is_a_choice and is_text and not says_it_passes(opening_text(value)):
            return True
    return False


def _is_a_finding(value: ast.expr, source: Source) -> bool:
    """Whether it is like `problems[0]`, of a list that the grader has gathered and never checks."""
    match value:
        case ast.Subscript(value=ast.Name(id=name)):
            return any(isinstance(each, ast.List | ast.ListComp) for each in source.values_of(name))
    return False


def _values_behind(value: ast.expr, source: Source) -> list[ast.expr]:
    """The expressions among which a returned one chooses, by itself or by where its variable is set."""
    if isinstance(value, ast.BoolOp) and source.was_checked(value.values[0]):
        return value.values[:1]  # as in `result.stdout or "no output"`
    if isinstance(value, ast.IfExp) and _tests_only_the_arm(value.test):
        return [value.body]
    if not isinstance(value, ast.Name):
        return choices(value)
    assigned = source.values_of(value.id)
    if not assigned:
        return [value]
    if any(isinstance(line, ast.Assign) and line.value is assigned[-1] for line in source.body):
        assigned = assigned[-1:]  # it replaces the others on every path
    elif all(_is_set_after_its_own_check(each, source) for each in assigned):
        return assigned[:1]
    return [choice for each in assigned for choice in choices(each)]


def _is_a_way_to_pass(statement: ast.Return, source: Source) -> bool:
    """Whether the function's shape shows that reaching this statement is meant as a pass."""
    is_the_only_way = len(source.returns) == 1 and always_leaves(source.body)
    if is_the_only_way or _ends_in_failure(source.body):
        return True
    parent, block = next(each for each in _blocks_in(source) if statement in each[1])
    if isinstance(parent, ast.If) and block is parent.body and _tests_only_the_arm(parent.test):
        return True
    if isinstance(parent, ast.ExceptHandler) and _is_the_expected_error(parent, source):
        return True
    return _follows_a_check(statement, source)


def _is_set_after_its_own_check(value: ast.expr, source: Source) -> bool:
    lines = [node for node in source.nodes if isinstance(node, ast.Assign) and node.value is value]
    return any(line not in source.body and _follows_a_check(line, source) for line in lines)


def _follows_a_check(statement: ast.stmt, source: Source) -> bool:
    """Whether its block has a check before it, with no way out between the two."""
    block = next(block for _, block in _blocks_in(source) if statement in block)
    for earlier in reversed(block[: block.index(statement)]):
        nodes = list(walk(earlier))
        if any(isinstance(node, ast.Return) for node in nodes):
            return False
        if any(_checks(node, source) for node in nodes):
            return True
    return False


def _blocks_in(source: Source) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    for node in (source.node, *source.nodes):
        for name in ("body", "orelse", "finalbody"):
            block = getattr(node, name, None)
            if isinstance(block, list):
                yield node, block


def _checks(node: ast.AST, source: Source) -> bool:
    """A line that only logs a complaint vouches for nothing."""
    return source.may_check(node) and not (isinstance(node, ast.Expr) and is_reporting_call(node.value))


def _ends_in_failure(block: list[ast.stmt]) -> bool:
    """Whether the block fails unless it returns on the way."""
    match block:
        case [*_, ast.If(orelse=last) | ast.With(body=last)]:
            return _ends_in_failure(last)
        case [*_, ast.Match(cases=cases)]:
            return _ends_in_failure(cases[-1].body)
        case [*_, ast.Raise() | ast.Assert() | ast.Expr()]:
            return always_leaves(block)
    return False


def _tests_only_the_arm(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and ast.unparse(test.left) == "run.arm"


def _is_the_expected_error(handler: ast.ExceptHandler, source: Source) -> bool:
    """Whether its `try` fails the run when nothing is raised."""
    attempt = next(node for node in source.nodes if handler in getattr(node, "handlers", ()))
    return _ends_in_failure(getattr(attempt, "orelse", []))
