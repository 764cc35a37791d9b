"""Tells whether the text that a grader returns was meant to fail the run, though returned text is a pass."""

from __future__ import annotations

import ast
import re

from pytest_plugin_eval.grading.python.syntax import always_leaves, is_explicit_check, mentions, walk

COMPLAINT = re.compile(
    r"\s*[\u274c\u2717\u2718]|\W*(FAIL|(?i:fail(ed|ure)?|error|wrong|incorrect)\s*(:|!|- |\.?$))"
)
_GOOD_WORD = r"(ok|pass(ed)?|good|correct|right)"
APPROVAL = re.compile(rf"{_GOOD_WORD}\W*", re.IGNORECASE)
_SAYS_IT_IS_FINE = re.compile(
    r"\b(to (check|grade|test|verify)|skip\w*|n/a|not (applicable|needed|required)|fine|as expected)\b"
    r"""|^return f?["']all\b""",
    re.IGNORECASE,
)
_NAMES_A_MISHAP = re.compile(
    r"\b(missing|invalid|malformed|absent|failed|unable|cannot|(could|does|did|is|was)( not|n.t)"
    r"|not (found|valid)|no (such|output|file|answer|result|json)|no [\w .]+ (found|written|created|made))\b",
    re.IGNORECASE,
)


def starts_well(text: str) -> bool:
    """Whether it is like "ok" or "correct, though long"."""
    return re.match(rf"{_GOOD_WORD}\s*($|[,.:;!(-])", text, re.IGNORECASE) is not None


def follows_a_mishap(statement: ast.Return, body: list[ast.stmt]) -> bool:
    """Whether the function returns here because of an error, or because something is not there."""
    if _SAYS_IT_IS_FINE.search(ast.unparse(statement)):
        return False
    if _always_fails(body):
        return False  # it fails unless it returns, so this is its way to pass
    nodes = [node for outer in body for node in walk(outer)]
    is_named = bool(_NAMES_A_MISHAP.search(ast.unparse(statement)))
    for block in nodes:
        if isinstance(block, ast.Try) and statement in walk(block) and _always_fails(block.orelse):
            return False
        if not (isinstance(block, ast.ExceptHandler | ast.If) and statement in block.body):
            continue
        if any(map(is_explicit_check, walk(block))):
            return False
        if isinstance(block, ast.If):
            # As in `if lacks: return f"lacks {lacks}"`.
            lists_findings = isinstance(block.test, ast.Name) and mentions(statement, block.test.id)
            if not (lists_findings or _finds_nothing(block.test)):
                return False
        # After the last check, such text may only say what there was to check.
        checks = [node for node in nodes if isinstance(node, ast.stmt | ast.expr) and is_explicit_check(node)]
        return is_named or not checks or any(check.lineno > statement.lineno for check in checks)
    return False


def _always_fails(block: list[ast.stmt]) -> bool:
    return always_leaves(block) and not isinstance(block[-1], ast.Return | ast.If | ast.Try)


def _finds_nothing(test: ast.expr) -> bool:
    match test:
        case ast.UnaryOp(op=ast.Not()) | ast.Compare(ops=[ast.Is() | ast.NotIn() | ast.NotEq()]):
            return "run.arm" not in ast.unparse(test)
    return False
