"""Finds the expression of a grader that raised an error, and whether the run had a part in it."""

from __future__ import annotations

import ast
import itertools
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType, TracebackType

from pytest_plugin_eval.grading.python.own_code import is_own_file, own_layers
from pytest_plugin_eval.model.run import Run

_BYTES_PER_INSTRUCTION = 2
_ENTERS_A_FOLDER = re.compile(r"\b(chdir|sys\.path|syspath_prepend)\b|(?<![\w.])exec\(")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class FailedExpression:
    """An expression in the outermost function that was given a run."""

    node: ast.expr
    frame: FrameType
    of_the_run: frozenset[str]  # the names whose values the run may have shaped by then
    is_in_another_folder: bool

    def uses_the_run(self, part: ast.expr) -> bool:
        # In another folder, any relative path or import may be the run's.
        return self.is_in_another_folder or not self.of_the_run.isdisjoint(_names_in(part))

    @property
    def uses_only_the_run(self) -> bool:
        """Whether all its data is the run's, or written out in the expression."""
        names = {name for name in _names_in(self.node) if _is_data(name, self.frame)}
        return bool(names) and names <= self.of_the_run and names <= self.frame.f_locals.keys()


def failed_expression(error: BaseException) -> FailedExpression | None:
    """None if the source does not tell."""
    step = error.__traceback__
    while step and not _runs_in(step.tb_frame):
        step = step.tb_next
    if step is None:
        return None
    frame = step.tb_frame
    place = _place_of(step)
    for function in _nodes_in_file_of(frame):
        if isinstance(function, _Function) and function.name == frame.f_code.co_name:
            for node in ast.walk(function):
                if isinstance(node, ast.expr) and _span(node) == place:
                    earlier = [each for each in _statements_in(function.body) if each.lineno <= node.lineno]
                    has_moved = any(_enters_a_folder(each, frame) for each in earlier)
                    return FailedExpression(node, frame, _names_of_the_run(earlier, node, frame), has_moved)
    return None


def last_own_call(error: BaseException) -> tuple[ast.Call, FrameType] | None:
    """The call by which the error came into the user's code. None if the source does not tell."""
    last = None
    step = error.__traceback__
    while step:
        if is_own_file(step.tb_frame.f_code.co_filename):
            last = step
        step = step.tb_next
    if last is None:
        return None
    # Only its end is compared, since Python moves the start of a call that is chained over several lines.
    _, line, _, column = _place_of(last)
    for node in _nodes_in_file_of(last.tb_frame):
        if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == (line, column):
            return node, last.tb_frame
    return None


def _nodes_in_file_of(frame: FrameType) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename))))
    except (SyntaxError, ValueError):  # the file has been edited since it was imported
        return iter(())


def _runs_in(frame: FrameType) -> set[str]:
    if not is_own_file(frame.f_code.co_filename):
        return set()
    return {name for name, value in frame.f_locals.items() if isinstance(value, Run)}


def _place_of(step: TracebackType) -> tuple[int | None, ...]:
    positions = step.tb_frame.f_code.co_positions()
    return next(itertools.islice(positions, step.tb_lasti // _BYTES_PER_INSTRUCTION, None))


def _span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def _names_of_the_run(earlier: list[ast.stmt], failed: ast.expr, frame: FrameType) -> frozenset[str]:
    names = _runs_in(frame)
    while True:
        count = len(names)
        for statement in earlier:
            if not names.isdisjoint(_names_in(_head_of(statement))):
                names |= _changed_by(statement, failed, frame)
        if len(names) == count:
            return frozenset(names)


def _statements_in(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for outer in block:
        yield from (node for node in ast.walk(outer) if isinstance(node, ast.stmt))


def _head_of(statement: ast.stmt) -> ast.AST:
    """The part of a statement that decides what it does. A block's lines are statements of their own."""
    match statement:
        case ast.If(test=head) | ast.While(test=head) | ast.For(iter=head) | ast.Match(subject=head):
            return head
        case ast.With(items=items):
            return ast.Tuple([item.context_expr for item in items])
    return statement


def _changed_by(statement: ast.stmt, failed: ast.expr, frame: FrameType) -> set[str]:
    """The names that a statement sets, or whose values or folders it may change."""
    nodes = list(ast.walk(statement))
    changed = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    changed |= {node.name for node in nodes if isinstance(node, _Function | ast.MatchAs) and node.name}
    if isinstance(statement, ast.Assert) or (failed in nodes and _head_of(statement) is statement):
        return changed
    changed |= {name for name in _names_in(statement) if _is_data(name, frame)}
    return changed


def _is_data(name: str, frame: FrameType) -> bool:
    """Whether a name stands for something other than a module, a class or a plain function."""
    names = {**frame.f_globals, **frame.f_locals}
    return name in names and not isinstance(names[name], ModuleType | type | FunctionType)


def _enters_a_folder(statement: ast.stmt, frame: FrameType) -> bool:
    """Whether it may change what a relative path or an import means, itself or through a helper."""
    words = [ast.unparse(statement)]
    for name in _names_in(_head_of(statement)):
        for helper in own_layers(frame.f_locals.get(name, frame.f_globals.get(name))):
            words += helper.__code__.co_names
    return _ENTERS_A_FOLDER.search(" ".join(words)) is not None


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
