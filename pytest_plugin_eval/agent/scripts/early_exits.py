"""Tells whether a hook's Python or JavaScript does nothing more once it finds that a program is absent."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from pytest_plugin_eval.agent.scripts.caught_errors import SHORT_TRY, holds, parse, tries_around

_ONLY_TELLS = re.compile(r"pass$|(print|json\.dump|sys\.std\w+\.write|log\w*(\.\w+)?)\(")
_EXITS = re.compile(r"(sys\.exit|os\._exit|exit|raise SystemExit)\b")
_RETURNS_NOTHING = re.compile(r"return( None| 0| False)?$")
_IDLE_JAVASCRIPT = (
    r"(?:\{\s*)?(?://.*\s*|console\.\w+\(.*\);?\s*)*(?:process\.exit\(0?\)|(?P<returns>return)(?=\s*[;}]))"
)
_HAS_FAILED = r"\.(?:error|status\s*!==?\s*0)"
_ENTRY_POINTS = ("main", "run")


def exits_without(name: str, code: str, line: int) -> bool:
    """`line` is where Python looked for the program in vain. Node tells no line."""
    tree = parse(code)
    if tree is None or not line:
        return _javascript_exits_without(name, code)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and holds(node, line)]
    # After any other function returns, its caller may have a fallback.
    return_ends_it = bool(functions) and functions[-1].name in _ENTRY_POINTS
    if any(_ends_idly(block, return_ends_it) for block in _blocks_for_absence(tree, line)):
        return True
    if not functions or return_ends_it:
        return False
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    lines = [call.lineno for call in calls if ast.unparse(call.func) == functions[-1].name]
    is_only_a_test = sum(isinstance(node, ast.Call) for node in ast.walk(functions[-1])) == 1
    return is_only_a_test and any(
        _ends_idly(block, False) for each in lines for block in _branches_for_absence(tree, each)
    )


def _javascript_exits_without(name: str, code: str) -> bool:
    quoted = rf"""["'`](?:command -v |which )?{re.escape(name)}["'` ]"""
    call = rf"[\w.]+\([^()\n]*{quoted}[^()\n]*\)"
    tests = [rf"!{call}", rf"{call}{_HAS_FAILED}"]
    tests += [rf"{result}{_HAS_FAILED}" for result in re.findall(rf"\b(\w+) = {call}", code)]
    starts = [found.end() for found in re.finditer(rf"\bif\s*\((?:{'|'.join(tests)})\)\s*", code)]
    starts += [block.start(2) for block in SHORT_TRY.finditer(code) if re.search(quoted, block[1])]
    for start in starts:
        idle = re.match(_IDLE_JAVASCRIPT, code[start:])
        function = re.findall(r"\bfunction (\w+)", code[:start])[-1:]
        if idle and (not idle["returns"] or not set(function).isdisjoint(_ENTRY_POINTS)):
            return True
    return False


def _blocks_for_absence(tree: ast.Module, line: int) -> list[Sequence[ast.stmt]]:
    blocks = _branches_for_absence(tree, line)
    is_a_lookup = any(
        isinstance(node, ast.Call) and node.lineno == line and ast.unparse(node.func).endswith("which")
        for node in ast.walk(tree)
    )
    if not is_a_lookup:  # so its failure raised an error
        for block in tries_around(tree, line)[-1:]:
            handlers = [each for each in block.handlers if _may_catch_absence(each)]
            blocks += [handler.body for handler in handlers[:1]]
    return blocks


def _may_catch_absence(handler: ast.ExceptHandler) -> bool:
    names = ast.unparse(handler.type) if handler.type else "Exception"
    return bool(re.search(r"FileNotFoundError|OSError|\bException\b", names))


def _branches_for_absence(tree: ast.Module, line: int) -> list[Sequence[ast.stmt]]:
    """Those of each `if` that tests this line's one call, or the name that the line gives it."""
    tested = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and holds(node, line) and isinstance(node.value, ast.Call):
            tested.add(ast.unparse(node.targets[0]))
    blocks: list[Sequence[ast.stmt]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.If):
            value, is_negated = _tested_value(node.test)
            is_the_call = isinstance(value, ast.Call) and value.lineno == line
            if is_the_call or (node.lineno > line and ast.unparse(value) in tested):
                blocks.append(node.body if is_negated else node.orelse)
    return [block for block in blocks if block]


def _tested_value(test: ast.expr) -> tuple[ast.expr, bool]:
    """What a test looks at, and whether the test is true if that found nothing."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=value):
            return value, True
        case ast.Compare(left=value, ops=[operator], comparators=[ast.Constant(value=None)]):
            return value, isinstance(operator, ast.Is | ast.Eq)
        case ast.Compare(
            left=ast.Attribute(value, "returncode"), ops=[operator], comparators=[ast.Constant(0)]
        ):
            return value, isinstance(operator, ast.NotEq)
    return test, False


def _ends_idly(block: Sequence[ast.stmt], return_ends_it: bool) -> bool:
    *earlier, last = map(ast.unparse, block)
    ends = _EXITS.match(last) or (return_ends_it and _RETURNS_NOTHING.match(last))
    return bool(ends) and all(map(_ONLY_TELLS.match, earlier))
