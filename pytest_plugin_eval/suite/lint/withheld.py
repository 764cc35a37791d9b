"""Finds the graders whose verdict is settled because a tool that the case lists was not granted."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.spec import GraderSpec
from pytest_plugin_eval.grading.targets import FileTarget
from pytest_plugin_eval.grading.types.file_exists import FileExistsGrader
from pytest_plugin_eval.grading.types.tool_order import ToolOrderGrader
from pytest_plugin_eval.grading.types.tool_used import ToolUsedGrader
from pytest_plugin_eval.model.grants import Grants, grant_advice, parse_rule
from pytest_plugin_eval.model.tools import SHELL_TOOLS, WRITE_TOOLS
from pytest_plugin_eval.suite.lint.run_setup import RunSetup

# Each helper's type of grader, and the names of the arguments that may follow `run` without a keyword.
_HELPERS: dict[str, tuple[type[GraderSpec], tuple[str, ...]]] = {
    "assert_tool_used": (ToolUsedGrader, ("tool",)),
    "assert_tool_order": (ToolOrderGrader, ("before", "after")),
    "assert_file_exists": (FileExistsGrader, ("path",)),
}


def why_it_needs_a_grant(spec: GraderSpec, setup: RunSetup) -> str | None:
    """What the grader cannot do without a withheld tool, and the grant. None if that is not certain."""
    for call in spec.sought_calls:
        rules = _rules_for(setup, [call.tool])
        if not rules or not setup.why_no_call_to(call.tool):
            continue
        if call.is_needed:
            return _sentence("cannot pass", rules)
        if isinstance(spec, ToolUsedGrader) and spec.max is not None:
            return _sentence("cannot fail", rules)
    rules = _rules_for(setup, [*WRITE_TOOLS, *SHELL_TOOLS])
    if not rules:
        return None
    rules = _rules_for(setup, WRITE_TOOLS) or rules  # the smaller grant will do
    if not setup.why_no_new_file():
        return None
    if isinstance(spec, FileExistsGrader):
        return _sentence("cannot pass" if spec.exists else "cannot fail", rules)
    is_in_workspace = isinstance(spec.reads, FileTarget) and not spec.reads.path.startswith(("/", ".."))
    # An eval file's row asks for Write whatever its task is, and may look at a file that it was given.
    if spec.reads == "files" or (is_in_workspace and setup.case.source != "evals_json"):
        return _sentence("looks at files that no run can make or change", rules)
    return None


def python_graders_in_need(graders: Iterable[PythonGrader], setup: RunSetup) -> Iterator[Problem]:
    """An error at each Python grader that always asserts something which a withheld tool settles."""
    if not setup.withheld:
        return
    for grader in graders:
        reasons = [why_it_needs_a_grant(spec, setup) for spec in _asserted(grader)]
        reason = next(filter(None, reasons), None)
        if reason:
            code = grader.function.__code__
            message = f"an assertion of grader {grader.name!r} {reason}"
            yield Problem(path=Path(code.co_filename), line=code.co_firstlineno, message=message)


def _sentence(what: str, rules: list[str]) -> str:
    return f"{what}: {grant_advice(rules)}"


def _rules_for(setup: RunSetup, tools: Sequence[str]) -> list[str]:
    """The withheld rules that would give any of these tools."""
    found = []
    for entry in setup.withheld:
        rule = parse_rule(entry)
        if rule is None:
            continue
        given = Grants(allowed=(rule,))
        for tool in tools:
            is_given = given.has(tool) or given.covers_mcp_tool(tool)
            if is_given or (tool in WRITE_TOOLS and given.has(*WRITE_TOOLS)):
                found.append(entry)
                break
    return found


def _asserted(grader: PythonGrader) -> list[GraderSpec]:
    """The `assert_*` helpers that every call of the function reaches, as the graders that they stand for."""
    try:
        function = ast.parse(textwrap.dedent(grader.source)).body[0]
    except (SyntaxError, IndexError):
        return []
    specs = []
    for statement in getattr(function, "body", []):
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            break
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            spec = _as_spec(statement.value)
            if spec:
                specs.append(spec)
    return specs


def _as_spec(call: ast.Call) -> GraderSpec | None:
    helper = ast.unparse(call.func).rpartition(".")[2]
    if helper not in _HELPERS:
        return None
    kind, names = _HELPERS[helper]
    try:
        values = dict(zip(names, map(ast.literal_eval, call.args[1:]), strict=False))
        for keyword in call.keywords:
            values[str(keyword.arg)] = ast.literal_eval(keyword.value)
        return kind.model_validate({**values, "name": helper})
    except (ValueError, TypeError):  # an argument that is no literal, or a mistake that the call will report
        return None
