"""Decides whether an exception in a Python grader is the run's fault or the grader's.

Wrong output makes sound code raise `KeyError`, `ValueError` and the like, so an exception is a failed
verdict unless no run could have caused it.
"""

from __future__ import annotations

import difflib
import dis
import inspect
import os
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

from pytest_plugin_eval.errors import UserError

_OUR_PACKAGE = "pytest_plugin_eval"
_NETWORK_PACKAGES = frozenset(
    {"socket", "ssl", "http", "urllib", "urllib3", "requests", "aiohttp", "grpc", "botocore"}
    | {"httpx", "httpx2", "httpcore", "httpcore2", "anthropic", "openai"}
)
# The built-in types in which a grader holds what a run wrote.
_DATA_TYPES = (str, bytes, int, float, bool, list, tuple, set, dict, re.Match, type(Path()))
_WRONG_ARGUMENTS = re.compile(
    r"\(\) (got an unexpected keyword|got multiple values|missing \d+ required|takes )"
    r"|is an invalid keyword argument"
)
_WRONG_USE = re.compile(
    r"object is not callable"
    r"|'(Run|ToolCall|MockCall|ExecResult|method|function|builtin_function_or_method|module)'"
    r" (object )?(is not|has no)"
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
            return _is_misspelt_attribute(error, workspace)
        case TypeError():
            return _is_wrong_call(error)
        case OSError():
            return _is_fault_of_the_machine(error, frames, workspace)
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
    if type(owner) not in _DATA_TYPES or not error.name:
        return False
    if any(hasattr(kind, error.name) for kind in _DATA_TYPES):
        return False  # such as a list where the grader wanted a dictionary
    return bool(difflib.get_close_matches(error.name, dir(owner), cutoff=0.8))


def _is_wrong_call(error: TypeError) -> bool:
    message = str(error)
    if _WRONG_USE.search(message):
        return True
    if not _WRONG_ARGUMENTS.search(message):
        return False
    is_our_helper = message.startswith(("assert_", "Run."))
    return is_our_helper or not _unpacked_its_arguments(error)


def _unpacked_its_arguments(error: TypeError) -> bool:
    """Whether the failed call was like `Order(**json.loads(text))`, where the run chose the keywords."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None:
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "CALL_FUNCTION_EX"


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
    return not _is_inside(error.filename, workspace)


def _is_inside(path: str | os.PathLike[str] | None, folder: Path | None) -> bool:
    return path is not None and folder is not None and Path(os.path.abspath(path)).is_relative_to(folder)


def _is_in(frame: FrameType, package: str) -> bool:
    return _package_of(frame.f_globals.get("__name__", "")) == package


def _package_of(module: str) -> str:
    return module.partition(".")[0]
