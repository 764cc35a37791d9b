"""Decides whether an exception in a Python grader is the run's fault or the grader's.

Wrong output makes sound code raise `KeyError`, `ValueError` and the like, so an exception is a failed
verdict unless no run could have caused it.
"""

from __future__ import annotations

import ast
import datetime
import decimal
import difflib
import dis
import inspect
import os
import re
import subprocess
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.absent_tools import absent_modules, absent_programs
from pytest_plugin_eval.grading.python.failed_expression import failed_expression
from pytest_plugin_eval.grading.python.own_code import is_own_class, is_own_file
from pytest_plugin_eval.reading.documents import text_or_nothing

_OUR_PACKAGE = "pytest_plugin_eval"
_NETWORK_PACKAGES = frozenset(
    {"socket", "ssl", "http", "urllib", "urllib3", "requests", "aiohttp", "grpc", "botocore"}
    | {"httpx", "httpx2", "httpcore", "httpcore2", "anthropic", "openai"}
)
# The built-in types in which a grader holds what a run wrote.
_PARSED_TYPES = (str, int, float, bool, list, tuple, set, dict, datetime.datetime, decimal.Decimal)
_FIXED_TYPES = (bytes, re.Match, type(Path()))
_WRONG_ARGUMENTS = re.compile(
    r"\(\) (got an unexpected keyword|got multiple values|missing \d+ required|takes )"
    r"|is an invalid keyword argument"
)
_WRONG_USE = re.compile(
    r"object is not callable|^cannot pickle"
    r"|'(method|function|builtin_function_or_method|module)' (object )?(is not|has no)"
    r"|('|, not )(Run|ToolCall|MockCall|ExecResult|Tokens|Subagent)('|$)"
)
# A library that lacks its data, its browser or its font says so in an exception of any type.
_NOT_SET_UP = re.compile(
    r"\b(pip3?|conda|playwright|apt(-get)?|brew) install\b|\.download\(|Can't find model|is not installed"
    r"|^cannot open resource$"
)


def is_graders_fault(error: BaseException, workspace: Path | None) -> bool:
    """Whether no run could have caused this exception, so that the grader is broken.

    `workspace` is the copy of the run's files that the grader was given, if it asked for one.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(_is_agents_code(frame, workspace) for frame in frames):
        return False
    if isinstance(error, UserError | MemoryError) or any(map(_is_network_or_timeout, with_causes(error))):
        return True
    if frames and _is_in_a_library(frames[-1]) and _is_about_the_library(error):
        return True
    if _is_about_own_data(error, frames):
        return True
    match error:
        case SystemExit():
            return not error.code  # leaving with success is no way to say that the run was wrong
        case UnboundLocalError():
            return False  # as after a loop over nothing
        case NameError():
            return True
        case ImportError():
            return not _is_inside(error.path, workspace)
        case SyntaxError():
            return os.path.isfile(error.filename or "") and not _is_inside(error.filename, workspace)
        case AttributeError():
            # In our own code, it means that a helper was given something other than a run.
            return _is_misspelt_attribute(error, workspace) or (
                bool(frames) and _is_in(frames[-1], _OUR_PACKAGE)
            )
        case TypeError():
            return _is_wrong_call(error, workspace)
        case OSError():
            return _is_fault_of_the_machine(error, frames, workspace)
        case subprocess.CalledProcessError(returncode=127, cmd=str(command)):
            return bool(absent_programs(command))
        case subprocess.CalledProcessError(cmd=[sys.executable, *arguments]):
            return bool(absent_modules([" ".join(map(str, arguments)), *map(str, arguments)]))
        case re.error():
            return any(error.pattern in frame.f_code.co_consts for frame in frames if not _is_in(frame, "re"))
        case KeyError():
            return bool(frames) and _is_in(frames[-1], "os")  # a variable that is not set
    return False


def with_causes(error: BaseException) -> Iterator[BaseException]:
    """The exception, then the one that was being handled when it was raised, and so on."""
    seen: set[int] = set()
    current: BaseException | None = error
    while current is not None and id(current) not in seen:
        seen.add(id(current))
        yield current
        current = current.__cause__ or current.__context__


def leaves(error: BaseException) -> list[BaseException]:
    """The members of an exception group, at any depth. Any other exception is its own only leaf."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    found = []
    for member in error.exceptions:
        found += leaves(member)
    return found


def _is_agents_code(frame: FrameType, workspace: Path | None) -> bool:
    """Whether the frame runs code that the agent wrote, which the grader imported or evaluated."""
    code = frame.f_code
    is_evaluated_text = (code.co_filename, code.co_name) == ("<string>", "<module>")
    return is_evaluated_text or (os.path.isabs(code.co_filename) and _is_inside(code.co_filename, workspace))


def _is_in_a_library(frame: FrameType) -> bool:
    return bool(re.search("/(site|dist)-packages/", frame.f_code.co_filename)) and not _is_in(
        frame, _OUR_PACKAGE
    )


def _is_about_the_library(error: BaseException) -> bool:
    """Errors about a value are left out, since they may quote what the run wrote."""
    if type(error).__name__ == "SchemaError" and _package_of(type(error).__module__) == "jsonschema":
        return True
    is_about_a_value = isinstance(error, ValueError | KeyError) or hasattr(error, "instance")
    is_about_syntax = hasattr(error, "problem_mark")
    return not (is_about_a_value or is_about_syntax) and bool(_NOT_SET_UP.search(str(error)))


def _is_about_own_data(error: BaseException, frames: list[FrameType]) -> bool:
    """Whether the expression that failed has nothing of the run in it, such as the grader's own file."""
    if not frames or isinstance(error, SystemExit | Warning | ImportError | OSError | NameError):
        return False
    last = frames[-1]
    if is_own_file(last.f_code.co_filename) and _last_instruction(error) == "RAISE_VARARGS":
        return False  # a verdict, in the grader's own words
    failed = failed_expression(error)
    if failed is None:
        return False
    part = failed.node
    if isinstance(part, ast.Compare) and "as left operand" in str(error):
        part = part.left
    return not failed.uses_the_run(part)


def _is_network_or_timeout(error: BaseException) -> bool:
    if isinstance(error, ConnectionError | TimeoutError) or type(error).__name__ == "TimeoutExpired":
        return True
    return any(_package_of(kind.__module__) in _NETWORK_PACKAGES for kind in type(error).__mro__)


def _is_misspelt_attribute(error: AttributeError, workspace: Path | None) -> bool:
    owner = error.obj
    if inspect.ismodule(owner):
        return not _is_inside(getattr(owner, "__file__", None), workspace)
    if inspect.isroutine(owner) or _package_of(type(owner).__module__) == _OUR_PACKAGE:
        return True
    kind = type(owner)
    if owner is None or not error.name or hasattr(kind, "__getattr__") or isinstance(owner, ast.AST):
        return False
    if kind in _PARSED_TYPES and any(hasattr(other, error.name) for other in _PARSED_TYPES):
        return False  # such as a list where the grader wanted a dictionary
    if kind in (*_PARSED_TYPES, *_FIXED_TYPES) and owner:  # an empty value may stand for "not found"
        return True
    if _is_inside(getattr(sys.modules.get(kind.__module__), "__file__", None), workspace):
        return False
    has_fixed_attributes = is_own_class(kind) or not hasattr(owner, "__dict__")
    return has_fixed_attributes and bool(difflib.get_close_matches(error.name, dir(owner), cutoff=0.8))


def _is_wrong_call(error: TypeError, workspace: Path | None) -> bool:
    message = str(error)
    if _WRONG_USE.search(message):
        return True
    if not _WRONG_ARGUMENTS.search(message):
        return False
    if message.startswith(("assert_", "Run.")):
        return True
    # As in `Order(**json.loads(text))`, where the run chose the keywords.
    has_unpacked = _last_instruction(error) == "CALL_FUNCTION_EX"
    return not (has_unpacked or _is_agents_function(message.partition("(")[0], workspace))


def _is_agents_function(qualified_name: str, workspace: Path | None) -> bool:
    if workspace is None:
        return False
    definition = re.compile(rf"\b(def|class) {re.escape(qualified_name.partition('.')[0])}\b")
    return any(definition.search(text_or_nothing(file)) for file in workspace.rglob("*.py"))


def _last_instruction(error: BaseException) -> str:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None:
        return ""
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]


def _is_fault_of_the_machine(error: OSError, frames: list[FrameType], workspace: Path | None) -> bool:
    if error.errno is None:
        return False  # gzip and image libraries report bad content this way
    if not isinstance(error.filename, str | os.PathLike):
        return True
    if frames and _is_in(frames[-1], "subprocess"):
        is_program_on_path = os.sep not in os.fspath(error.filename)
        if is_program_on_path:
            return True
        started_in = frames[-1].f_locals.get("cwd") or ""
        return not _is_inside(os.path.join(started_in, error.filename), workspace)
    has_changed_folder = any("chdir" in frame.f_code.co_names for frame in frames)
    if has_changed_folder and workspace and not os.path.isabs(error.filename):  # it may have changed back
        return False
    return not (_is_inside(error.filename, workspace) or _is_path_from_the_run(error))


def _is_path_from_the_run(error: OSError) -> bool:
    """Whether the run named the missing file, or was to leave it in a folder that the grader copied."""
    if not (isinstance(error, FileNotFoundError) and os.path.isabs(error.filename)):
        return False
    failed = failed_expression(error)
    if failed is None or not failed.uses_only_the_run:
        return False
    own_folders = (Path.cwd(), Path(failed.frame.f_code.co_filename).parent)
    if any(_is_inside(error.filename, folder) for folder in own_folders):
        return False
    texts = [each.value for each in ast.walk(failed.node) if isinstance(each, ast.Constant)]
    return not any(isinstance(text, str) and os.path.isabs(text) for text in texts)


def _is_inside(path: str | os.PathLike[str] | None, folder: Path | None) -> bool:
    return path is not None and folder is not None and Path(os.path.abspath(path)).is_relative_to(folder)


def _is_in(frame: FrameType, package: str) -> bool:
    return _package_of(frame.f_globals.get("__name__", "")) == package


def _package_of(module: str) -> str:
    return module.partition(".")[0]
