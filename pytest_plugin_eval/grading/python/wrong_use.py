"""Tells a misspelt attribute or a wrong call in a grader from one that the run's output led to."""

from __future__ import annotations

import ast
import datetime
import decimal
import difflib
import inspect
import re
import sys
from pathlib import Path
from types import SimpleNamespace

from pytest_plugin_eval.grading.python.failed_expression import failed_expression
from pytest_plugin_eval.grading.python.origins import (
    OUR_PACKAGE,
    is_inside,
    last_instruction,
    package_of,
)
from pytest_plugin_eval.grading.python.own_code import is_own_class
from pytest_plugin_eval.reading.documents import text_or_nothing

# The built-in types in which a grader holds what a run wrote.
_PARSED_TYPES = (str, int, float, bool, list, tuple, set, dict, datetime.datetime, decimal.Decimal)
_FIXED_TYPES = (bytes, re.Match, type(Path()))
_OF_NUMPY = ("round", "item", "tolist")  # a column of text sums to a plain string
_WRONG_ARGUMENTS = re.compile(
    r"\(\) (got an unexpected keyword|got multiple values|missing \d+ required|takes )"
    r"|is an invalid keyword argument"
)
_WRONG_USE = re.compile(
    r"object is not callable|^cannot pickle"
    r"|not PosixPath$|for \+: 'PosixPath'|must be opened in binary mode"
    r"|got 'method'$|a bytes-like object is required, not 'str'"
    r"|'(method|function|builtin_function_or_method|module)' (object )?(is not|has no)"
    r"|('|, not )(Run|ToolCall|MockCall|ExecResult|Tokens|Subagent)('|$)"
)


def is_misspelt_attribute(error: AttributeError, workspace: Path | None) -> bool:
    owner = error.obj
    if inspect.ismodule(owner):
        return not is_inside(getattr(owner, "__file__", None), workspace)
    if inspect.isroutine(owner) or package_of(type(owner).__module__) == OUR_PACKAGE:
        return True
    kind = type(owner)
    if owner is None or not error.name or isinstance(owner, ast.AST | SimpleNamespace):
        return False
    is_of_data = error.name in _OF_NUMPY or any(hasattr(other, error.name) for other in _PARSED_TYPES)
    if is_of_data and kind not in _FIXED_TYPES:
        return False  # such as a list where the grader wanted a dictionary
    if kind in (*_PARSED_TYPES, *_FIXED_TYPES) and owner:  # an empty value may stand for "not found"
        return True
    if is_inside(getattr(sys.modules.get(kind.__module__), "__file__", None), workspace):
        return False
    if getattr(sys.modules.get(kind.__module__), kind.__name__, None) is not kind and not is_own_class(kind):
        return False  # made from data, as the rows of `itertuples` are
    if is_own_class(kind):
        return bool(difflib.get_close_matches(error.name, dir(owner), cutoff=0.8))
    return (
        not hasattr(kind, "__getattr__")
        and kind.__module__ != "builtins"
        and _is_unknown_to(kind, error.name)
    )


def _is_unknown_to(kind: type, attribute: str) -> bool:
    """Whether no class of this library has the attribute. Other work may give another of its classes."""
    package = package_of(kind.__module__)
    for name, module in list(sys.modules.items()):
        if package_of(name) != package:
            continue
        for other in filter(inspect.isclass, vars(module).values()):
            set_when_made = getattr(getattr(other.__init__, "__code__", None), "co_names", ())
            if attribute in (*dir(other), *set_when_made, *getattr(other, "__annotations__", ())):
                return False
    return True


def is_wrong_call(error: TypeError, workspace: Path | None) -> bool:
    message = str(error)
    if _WRONG_USE.search(message):
        return True
    if not _WRONG_ARGUMENTS.search(message):
        return False
    if message.startswith(("assert_", "Run.")) or _is_keyword_of_the_grader(error, workspace):
        return True
    failed = failed_expression(error)
    called = failed and getattr(failed.node, "func", None)
    if failed and isinstance(called, ast.Subscript) and failed.is_in_another_folder:
        return False  # as in `names["add"](1, 2)`, after `exec` of the agent's code
    # As in `Order(**json.loads(text))`, where the run chose the keywords.
    has_unpacked = last_instruction(error) == "CALL_FUNCTION_EX"
    return not (has_unpacked or _is_agents_function(message.partition("(")[0], workspace))


def _is_keyword_of_the_grader(error: TypeError, workspace: Path | None) -> bool:
    """Whether the grader wrote out the keyword that a library refused, however deep it was passed on."""
    failed = failed_expression(error)
    if failed is None or not isinstance(failed.node, ast.Call):
        return False
    is_written = any(f"'{keyword.arg}'" in str(error) for keyword in failed.node.keywords)
    return is_written and not _is_agents_function(str(error).partition("(")[0], workspace)


def _is_agents_function(qualified_name: str, workspace: Path | None) -> bool:
    if workspace is None:
        return False
    definition = re.compile(rf"\b(def|class) {re.escape(qualified_name.partition('.')[0])}\b")
    return any(definition.search(text_or_nothing(file)) for file in workspace.rglob("*.py"))
