"""Tells whether the text that a grader returns was meant to fail the run, though returned text is a pass."""

from __future__ import annotations

import ast
import re

from pytest_plugin_eval.grading.python.syntax import always_leaves, walk

COMPLAINT = re.compile(
    r"\s*[\u274c\u2717\u2718]|\W*(FAIL|(?i:fail(ed|ure)?|error|wrong|incorrect)\s*(:|!|- |\.?$))"
)
_GOOD_WORD = r"(ok|pass(ed)?|good|correct|right)"
APPROVAL = re.compile(rf"{_GOOD_WORD}\W*", re.IGNORECASE)
_SAYS_IT_IS_FINE = re.compile(
    r"\b(to (check|grade|test|verify)|skip\w*|n/a|not (applicable|needed|required)|fine|as expected)\b",
    re.IGNORECASE,
)


def starts_well(text: str) -> bool:
    """Whether it is like "ok" or "correct, though long"."""
    return re.match(rf"{_GOOD_WORD}\s*($|[,.:;!(-])", text, re.IGNORECASE) is not None


def follows_a_mishap(statement: ast.Return, body: list[ast.stmt]) -> bool:
    """Whether the function returns here because of an error, or because something is not there."""
    if _SAYS_IT_IS_FINE.search(ast.unparse(statement)):
        return False
    if always_leaves(body) and not isinstance(body[-1], ast.Return | ast.If | ast.Try):
        return False  # it fails unless it returns, so this is its way to pass
    for outer in body:
        for block in walk(outer):
            is_a_guard = isinstance(block, ast.If) and _finds_nothing(block.test)
            if isinstance(block, ast.ExceptHandler | ast.If) and statement in block.body:
                return is_a_guard or isinstance(block, ast.ExceptHandler)
    return False


def _finds_nothing(test: ast.expr) -> bool:
    match test:
        case ast.UnaryOp(op=ast.Not()) | ast.Compare(ops=[ast.Is() | ast.NotIn() | ast.NotEq()]):
            return "run.arm" not in ast.unparse(test)
    return False
