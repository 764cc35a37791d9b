"""Decides whether an exception in a Python grader is the run's fault or the grader's.

Wrong output makes sound code raise `KeyError`, `ValueError` and the like, so an exception is a failed
verdict unless no run could have caused it.
"""

from __future__ import annotations

import ast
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
from pytest_plugin_eval.grading.python.bad_queries import is_own_malformed_query, is_runs_malformed_regex
from pytest_plugin_eval.grading.python.failed_expression import failed_expression
from pytest_plugin_eval.grading.python.origins import (
    OUR_PACKAGE,
    is_in,
    is_inside,
    last_instruction,
    package_of,
)
from pytest_plugin_eval.grading.python.own_code import is_own_file
from pytest_plugin_eval.grading.python.syntax import called_name
from pytest_plugin_eval.grading.python.wrong_use import is_misspelt_attribute, is_wrong_call

_NETWORK_PACKAGES = frozenset(
    {"socket", "ssl", "http", "urllib", "urllib3", "requests", "aiohttp", "grpc", "botocore"}
    | {"httpx", "httpx2", "httpcore", "httpcore2", "anthropic", "openai"}
)
_WRONG_USE_OF_A_VALUE = re.compile(
    r"I/O operation on closed file|must have exactly one of create/read|'.' is a bad directive"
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
    if any(_is_agents_code(frame, workspace) for frame in frames) or is_runs_malformed_regex(error, frames):
        return False
    if isinstance(error, UserError | MemoryError) or any(map(_is_network_or_timeout, with_causes(error))):
        return True
    if frames and _is_in_a_library(frames[-1]) and _is_about_the_library(error):
        return True
    if _is_about_own_data(error, frames) or is_own_malformed_query(error, frames):
        return True
    match error:
        case SystemExit():
            return not error.code  # leaving with success is no way to say that the run was wrong
        case UnboundLocalError():
            return False  # as after a loop over nothing
        case NameError():
            return type(error) is NameError  # pandas has its own, for a column that is not there
        case ImportError():
            return not is_inside(error.path, workspace)
        case SyntaxError():
            return os.path.isfile(error.filename or "") and not is_inside(error.filename, workspace)
        case AttributeError():
            # In our own code, it means that a helper was given something other than a run.
            return is_misspelt_attribute(error, workspace) or (
                bool(frames) and is_in(frames[-1], OUR_PACKAGE)
            )
        case TypeError():
            return is_wrong_call(error, workspace)
        case OSError():
            return _is_fault_of_the_machine(error, frames, workspace)
        case subprocess.CalledProcessError(returncode=127, cmd=str(command)):
            return bool(absent_programs(command))
        case subprocess.CalledProcessError(cmd=[sys.executable, *arguments]):
            return bool(absent_modules([" ".join(map(str, arguments)), *map(str, arguments)]))
        case re.error():
            return any(error.pattern in frame.f_code.co_consts for frame in frames if not is_in(frame, "re"))
        case ValueError() if not isinstance(error, UnicodeError):
            return bool(_WRONG_USE_OF_A_VALUE.match(str(error)))
        case IndexError():
            return str(error) == "no such group"
        case KeyError():
            return bool(frames) and is_in(frames[-1], "os")  # a variable that is not set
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
    # Python makes methods such as a dataclass's `__init__` from text too. A lambda may be the grader's own.
    is_evaluated_text = code.co_filename == "<string>" and not code.co_name.startswith(("__", "<lambda>"))
    return is_evaluated_text or (os.path.isabs(code.co_filename) and is_inside(code.co_filename, workspace))


def _is_in_a_library(frame: FrameType) -> bool:
    return bool(re.search("/(site|dist)-packages/", frame.f_code.co_filename)) and not is_in(
        frame, OUR_PACKAGE
    )


def _is_about_the_library(error: BaseException) -> bool:
    """Errors about a value are left out, since they may quote what the run wrote."""
    if type(error).__name__ == "SchemaError" and package_of(type(error).__module__) == "jsonschema":
        return not _is_schema_of_the_run(error)
    if type(error).__name__ == "FeatureNotFound":  # Beautiful Soup lacks the parser
        return True
    is_about_a_value = isinstance(error, ValueError | KeyError) or hasattr(error, "instance")
    is_about_syntax = hasattr(error, "problem_mark")
    return not (is_about_a_value or is_about_syntax) and bool(_NOT_SET_UP.search(str(error)))


def _is_schema_of_the_run(error: BaseException) -> bool:
    failed = failed_expression(error)
    if failed is None or not isinstance(failed.node, ast.Call):
        return False
    named = [keyword.value for keyword in failed.node.keywords if keyword.arg == "schema"]
    place = {"check_schema": 0, "validate": 1}.get(called_name(failed.node))
    if place is None:
        return False
    return any(map(failed.uses_the_run, named or failed.node.args[place : place + 1]))


def _is_about_own_data(error: BaseException, frames: list[FrameType]) -> bool:
    """Whether the expression that failed has nothing of the run in it, such as the grader's own file."""
    if not frames or isinstance(error, SystemExit | Warning | ImportError | OSError | NameError):
        return False
    last = frames[-1]
    if is_own_file(last.f_code.co_filename) and last_instruction(error) == "RAISE_VARARGS":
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
    if type(error).__module__ in ("http.cookies", "http.cookiejar"):  # they only parse
        return False
    return any(package_of(kind.__module__) in _NETWORK_PACKAGES for kind in type(error).__mro__)


def _is_fault_of_the_machine(error: OSError, frames: list[FrameType], workspace: Path | None) -> bool:
    if error.errno is None:
        return False  # gzip and image libraries report bad content this way
    if not isinstance(error.filename, str | os.PathLike):
        return True
    if frames and is_in(frames[-1], "subprocess"):
        is_program_on_path = os.sep not in os.fspath(error.filename)
        if is_program_on_path:
            return True
        started_in = frames[-1].f_locals.get("cwd") or ""
        return not is_inside(os.path.join(started_in, error.filename), workspace)
    if isinstance(error, FileExistsError) and error.filename in (workspace, str(workspace)):
        return True  # `copytree` was given the workspace itself
    failed = failed_expression(error)
    has_changed_folder = any("chdir" in frame.f_code.co_names for frame in frames)
    has_changed_folder |= failed is not None and failed.is_in_another_folder
    if has_changed_folder and workspace and not os.path.isabs(error.filename):  # it may have changed back
        return False
    return not (is_inside(error.filename, workspace) or _is_path_from_the_run(error))


def _is_path_from_the_run(error: OSError) -> bool:
    """Whether the run named the missing file, or was to leave it in a folder that the grader copied."""
    if not (isinstance(error, FileNotFoundError) and os.path.isabs(error.filename)):
        return False
    failed = failed_expression(error)
    if failed is None or not failed.uses_only_the_run:
        return False
    own_folders = (Path.cwd(), Path(failed.frame.f_code.co_filename).parent)
    if any(is_inside(error.filename, folder) for folder in own_folders):
        return False
    texts = [each.value for each in ast.walk(failed.node) if isinstance(each, ast.Constant)]
    return not any(isinstance(text, str) and os.path.isabs(text) for text in texts)
