"""Tells whether an exception is about malformed SQL, XPath, CSS or a regex, and who wrote it."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from types import FrameType

from pytest_plugin_eval import javascript
from pytest_plugin_eval.grading.python.failed_expression import failed_expression, last_own_call
from pytest_plugin_eval.grading.python.origins import package_of
from pytest_plugin_eval.grading.python.own_code import is_own_file

# A missing table or column is not among these: the run was to make it.
_MALFORMED_SQL = re.compile(
    r'near ".*": syntax error|incomplete input|unrecognized token|You can only execute one statement'
)
_UNKNOWN_FUNCTION = re.compile(r"no such function: (\w+)")
_PATH_PARSERS = ("xml.etree.ElementPath", "lxml._elementpath")
_MALFORMED_PATH = ("XPathEvalError", "XPathSyntaxError", "SelectorSyntaxError")


def is_own_malformed_query(error: BaseException, frames: list[FrameType]) -> bool:
    if package_of(type(error).__module__) == "sqlite3":
        unknown = _UNKNOWN_FUNCTION.match(str(error))
        if unknown:  # it may be in a view that the run made
            return unknown[1] in _own_query(error, frames)
        is_malformed = bool(_MALFORMED_SQL.match(str(error)))
    else:
        is_in_a_parser = bool(frames) and frames[-1].f_globals.get("__name__") in _PATH_PARSERS
        is_malformed = is_in_a_parser or type(error).__name__ in _MALFORMED_PATH
        is_malformed &= "prefix" not in str(error)  # the namespaces may be those of the run's document
    return is_malformed and bool(_own_query(error, frames))


def is_runs_malformed_regex(error: BaseException, frames: list[FrameType]) -> bool:
    """Whether `assert_regex` was given a pattern that does not compile, and all of it came from the run."""
    if not (frames and isinstance(error, javascript.RegexError)):
        return False
    pattern = frames[-1].f_locals.get("pattern")
    if not isinstance(pattern, str) or not javascript.regex_error(pattern) or _is_written_in(frames, pattern):
        return False
    failed = failed_expression(error)
    if failed is None:
        return False
    match failed.node:
        case ast.Call(args=[_, ast.Name() | ast.Subscript() | ast.Attribute() | ast.Call() as given]):
            return replace(failed, node=given).uses_only_the_run
    return False


def _own_query(error: BaseException, frames: list[FrameType]) -> str:
    """The first argument of the call that failed, if the grader's source spells it out. Otherwise empty."""
    match last_own_call(error):
        case ast.Call(args=[ast.Constant(value=str(query)), *_]), _:
            return query
        case ast.Call(args=[ast.Name(id=name), *_]), FrameType() as frame:
            value = frame.f_locals.get(name, frame.f_globals.get(name))
            is_global = name not in frame.f_locals
            if isinstance(value, str) and (is_global or _is_written_in(frames, value)):
                return value
    return ""


def _is_written_in(frames: list[FrameType], text: str) -> bool:
    for frame in frames:
        if is_own_file(frame.f_code.co_filename):
            for constant in frame.f_code.co_consts:
                if text in (constant if isinstance(constant, tuple) else [constant]):
                    return True
    return False
