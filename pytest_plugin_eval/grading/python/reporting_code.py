"""Tells the code that only reports a value from the code that may decide a verdict by it."""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import re
from types import FrameType

from pytest_plugin_eval.grading.python.own_code import is_own_file
from pytest_plugin_eval.grading.python.syntax import called_name, opening_text

_REPORTING_CALL = re.compile(
    r"(\w+\.)?p?print|\w+\.record|(pytest\.)?fail|(?i:_?log)\w*\.(debug|info|warning|error|exception|log)"
)
_CALLS_THAT_SHOW = ("len", "str", "repr", "list", "sorted", "join")
_BYTES_PER_INSTRUCTION = 2
_Place = tuple[int, int]  # a line and a column


def only_reports(frame: FrameType) -> bool:
    """Whether the frame is working out something to print, log or record, or the text for a verdict."""
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // _BYTES_PER_INSTRUCTION, None)
    _, line, _, column = next(positions)
    if line is None or column is None:
        return False
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    # What a helper returns may go into a check.
    is_a_helper = frame.f_back is not None and is_own_file(frame.f_back.f_code.co_filename)
    return any(start < (line, column) <= end for start, end in _reporting_spans(source, is_a_helper))


@functools.lru_cache(maxsize=64)
def _reporting_spans(source: str, is_a_helper: bool) -> list[tuple[_Place, _Place]]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the file has been edited since it was imported
        return []
    spans = []
    nodes = [node for node in ast.walk(tree) if not (is_a_helper and isinstance(node, ast.Return))]
    for part in filter(None, map(_reporting_part, nodes)):
        spans.append(((part.lineno, part.col_offset), (part.end_lineno or 0, part.end_col_offset or 0)))
    return spans


def _reporting_part(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Assert(msg=message) | ast.Raise(exc=message):
            return message
        case ast.Return(value=ast.expr() as text) if _is_only_an_explanation(text):
            return text
        case ast.Expr(value=call) if is_reporting_call(call):
            return call
    return None


def _is_only_an_explanation(text: ast.expr) -> bool:
    """Text such as `f"used {run.skills[0]}"` is a check too, since it raises when there is no skill."""
    for node in ast.walk(text):
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
            return False
        if isinstance(node, ast.Call) and called_name(node) not in _CALLS_THAT_SHOW:
            return False
    return isinstance(text, ast.JoinedStr) or bool(opening_text(text))


def is_reporting_call(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and _REPORTING_CALL.fullmatch(ast.unparse(node.func)) is not None
