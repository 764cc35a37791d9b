"""Tells whether a hook's Python or JavaScript does nothing more once it finds that a program is absent."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from pytest_plugin_eval.agent.scripts.caught_errors import SHORT_TRY, holds, parse, tries_around

_ONLY_TELLS = re.compile(r"pass$|(print|sys\.std\w+\.write|log\w*(\.\w+)?)\(")
_EXITS = re.compile(r"(sys\.exit|os\._exit|exit|raise SystemExit)\b")
_RETURNS_NOTHING = re.compile(r"return( None| 0| False)?$")
_EXITS_IN_JAVASCRIPT = re.compile(r"\{\s*(//.*\s*|console\.\w+\(.*\);?\s*)*process\.exit\(0?\);?\s*\}")
_ENTRY_POINTS = ("main", "run")


def exits_without(name: str, code: str, line: int) -> bool:
    """`line` is where Python looked for the program in vain. Node tells no line."""
    tree = parse(code)
    if tree is None or not line:
        word = re.compile(rf"""["'`](command -v |which )?{re.escape(name)}["'` ]""")
        tries = [block for block in SHORT_TRY.finditer(code) if word.search(block[1])]
        return any(_EXITS_IN_JAVASCRIPT.fullmatch(block[2]) for block in tries)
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
        _ends_idly(block, False) for each in lines for block in _blocks_of_negated_tests(tree, each)
    )


def _blocks_for_absence(tree: ast.Module, line: int) -> list[Sequence[ast.stmt]]:
    blocks = _blocks_of_negated_tests(tree, line)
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


def _blocks_of_negated_tests(tree: ast.Module, line: int) -> list[Sequence[ast.stmt]]:
    """The body of an `if not` that tests this line's one call, or the name that the line gives it."""
    tested = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and holds(node, line) and isinstance(node.value, ast.Call):
            tested.add(ast.unparse(node.targets[0]))
    blocks: list[Sequence[ast.stmt]] = []
    for node in ast.walk(tree):
        match node:
            case ast.If(
                test=ast.UnaryOp(op=ast.Not(), operand=value)
                | ast.Compare(left=value, ops=[ast.Is()], comparators=[ast.Constant(value=None)])
            ):
                is_the_call = isinstance(value, ast.Call) and value.lineno == line
                if is_the_call or (node.lineno > line and ast.unparse(value) in tested):
                    blocks.append(node.body)
    return blocks


def _ends_idly(block: Sequence[ast.stmt], return_ends_it: bool) -> bool:
    *earlier, last = map(ast.unparse, block)
    ends = _EXITS.match(last) or (return_ends_it and _RETURNS_NOTHING.match(last))
    return bool(ends) and all(map(_ONLY_TELLS.match, earlier))
