"""A Python grader as its top-level statements: which one is running, which one failed, and the rest."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType

from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.python.own_code import is_own_file, node_of
from pytest_plugin_eval.grading.python.reporting_code import is_reporting_call

_KINDS_IN_A_CHECK = (ast.Assert, ast.Raise, ast.If, ast.Expr)


@dataclass(frozen=True)
class Body:
    """The statements of a grader's own function. A helper is a part of the statement that calls it."""

    code: CodeType
    statements: Sequence[ast.stmt]
    globals: Mapping[str, object]

    def running_statement(self) -> ast.stmt | None:
        """The statement that this thread is in. It is None on a thread that the grader started."""
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            if self._runs_in(frame):
                return self._statement_at(line)
        return None

    def failed_statement(self, error: BaseException) -> ast.stmt | None:
        for frame, line in traceback.walk_tb(error.__traceback__):
            if self._runs_in(frame):
                return self._statement_at(line)
        return None

    def rest_after(self, error: BaseException) -> Callable[[], object]:
        """A function that goes on after the failed statement, with the variables as they were then."""
        frame, line = next(each for each in traceback.walk_tb(error.__traceback__) if self._runs_in(each[0]))
        variables = {name: value for name, value in frame.f_locals.items() if name.isidentifier()}
        module = ast.parse(f"def {self.code.co_name}({', '.join(variables)}): pass")
        [definition] = module.body
        assert isinstance(definition, ast.FunctionDef)
        definition.body += [statement for statement in self.statements if statement.lineno > line]
        compiled = compile(module, self.code.co_filename, "exec", dont_inherit=True, optimize=0)
        [code] = [each for each in compiled.co_consts if isinstance(each, CodeType)]
        rest = FunctionType(code, frame.f_globals)
        return lambda: rest(**variables)

    def is_only_a_check(self, statement: ast.stmt) -> bool:
        """Whether the statement can only pass or fail, so that no other depends on what it did."""
        assigned = {*self.code.co_varnames, *self.code.co_cellvars}
        assigned -= set(self.code.co_varnames[: self.code.co_argcount + self.code.co_kwonlyargcount])
        for node in ast.walk(statement):
            if isinstance(node, ast.NamedExpr):
                return False
            if isinstance(node, ast.stmt) and not isinstance(node, _KINDS_IN_A_CHECK):
                return False
            if isinstance(node, ast.Expr) and not is_reporting_call(node.value):
                # `problems.append(...)` and `check(run, problems)` leave something for a later statement.
                is_a_helper = isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Name)
                names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
                if not is_a_helper or names & assigned:
                    return False
        return True

    def fed_by(self, sources: Collection[ast.stmt | None]) -> set[ast.stmt]:
        """These statements, and those that use what they put in variables, however indirectly."""
        found = set()
        variables: set[str] = set()
        for statement in self.statements:
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            if statement in sources or any(name.id in variables for name in names):
                found.add(statement)
                variables.update(name.id for name in names if isinstance(name.ctx, ast.Store))
        return found

    def patterns_in(self, statement: ast.stmt) -> list[re.Pattern[str]]:
        """What the statement may search a text for: its own texts and regexes, and the constants it names."""
        nodes = list(ast.walk(_deciding_part(statement)))
        values: list[object] = [*texts_in(statement)]
        values += [self.globals.get(node.id) for node in nodes if isinstance(node, ast.Name)]
        of_re = {
            node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "re"
        }
        patterns = []
        for value in values:
            if isinstance(value, re.Pattern) and isinstance(value.pattern, str):
                patterns.append(value)
            elif isinstance(value, str):
                patterns.append(_as_pattern(value, of_re))
        return patterns

    def _runs_in(self, frame: FrameType) -> bool:
        """It goes by name, since `rest_after` makes other code of the same lines."""
        return (frame.f_code.co_filename, frame.f_code.co_name) == (self.code.co_filename, self.code.co_name)

    def _statement_at(self, line: int | None) -> ast.stmt | None:
        found = [each for each in self.statements if each.lineno <= (line or 0) <= (each.end_lineno or 0)]
        if len(found) != 1:  # as in `first; second`
            return None
        return found[0]


def body_of(grader: PythonGrader) -> Body | None:
    """None if its statements cannot be run apart from it, as when a decorator sets something up for them."""
    function = grader.function
    if function.__globals__["__name__"].startswith("pytest_plugin_eval."):  # our wrapper of an `eval_case`
        function = getattr(function, "__wrapped__", function)
    if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
        return None
    if not is_own_file(function.__code__.co_filename):
        return None
    try:
        node = node_of(function)
    except (OSError, SyntaxError, ValueError):  # the file has been edited since it was imported
        return None
    if not isinstance(node, ast.FunctionDef):
        return None
    if any(isinstance(each, ast.Global | ast.Nonlocal) for each in ast.walk(node)):
        return None
    return Body(function.__code__, node.body, function.__globals__)


def may_decide(statement: ast.stmt) -> bool:
    """Whether the statement is written as a check: it asserts, raises, calls a helper or returns a score."""
    for node in ast.walk(statement):
        match node:
            case ast.Assert() | ast.Raise():
                return True
            case ast.Return(value=ast.expr() as value) if not isinstance(value, ast.Constant | ast.JoinedStr):
                return True
            case ast.Expr(value=ast.Call() as call):
                if not is_reporting_call(call) or ast.unparse(call.func).endswith("fail"):
                    return True
    return False


def texts_in(statement: ast.stmt) -> set[str]:
    """The texts that a statement spells out, less the message of an `assert`."""
    constants = [node.value for node in ast.walk(_deciding_part(statement)) if isinstance(node, ast.Constant)]
    return {constant for constant in constants if isinstance(constant, str)}


def _deciding_part(statement: ast.stmt) -> ast.AST:
    if isinstance(statement, ast.Assert):
        return statement.test
    return statement


def _as_pattern(text: str, of_re: set[str]) -> re.Pattern[str]:
    """`of_re` holds the names that its statement uses of the module `re`. With none, it is plain text."""
    if of_re:
        with contextlib.suppress(re.error):
            return re.compile(text, re.IGNORECASE if of_re & {"I", "IGNORECASE"} else 0)
    return re.compile(re.escape(text))
