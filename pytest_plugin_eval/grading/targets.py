"""Targets: the parts of a run that a grader can look at."""

from __future__ import annotations

import codecs
import json
import os
from collections.abc import Mapping
from typing import Literal, get_args

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.dialogue import as_text, dialogue
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.replies import given_reply
from pytest_plugin_eval.model.run import MockCall, Run
from pytest_plugin_eval.model.trace import parse_event
from pytest_plugin_eval.reading.strict import Strict


class FileTarget(Strict):
    """A file of the workspace, as a case's files name it."""

    source: Literal["file"] = "file"
    path: str


_Named = Literal["last_message", "trace", "files", "mock_calls", "conversation"]
WrittenTarget = _Named | FileTarget
# Python code may also name a file as `Path("out.json")` or `{"source": "file", "path": "out.json"}`.
Target = WrittenTarget | os.PathLike[str] | Mapping[str, str]

MAX_FILE_BYTES = 10 << 20
_DESCRIPTIONS = {
    "last_message": "the last message",
    "trace": "the trace",
    "files": "the list of created files",
    "mock_calls": "the mock calls",
    "conversation": "the conversation",
}
_TEXT_SUFFIXES = (
    *(".txt", ".md", ".rst", ".tex", ".log", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".toml"),
    *(".xml", ".svg", ".html", ".css", ".js", ".jsx", ".ts", ".tsx", ".py", ".sh", ".sql", ".go", ".rs"),
)
_IMAGE_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


def file_path(target: Target) -> str | None:
    """The path of a file target, or None for a named one. Anything else is the user's mistake."""
    if isinstance(target, FileTarget):
        return target.path
    if isinstance(target, Mapping) and "path" in target:
        return target["path"]
    if isinstance(target, os.PathLike):
        return os.fspath(target)
    names = get_args(_Named)
    if target in names:
        return None
    example = target if isinstance(target, str) else "out.json"
    raise UserError(f"unknown target {target!r}; use one of {', '.join(names)} or Path({example!r})")


def label(target: Target) -> str:
    """How a verdict names a target."""
    return file_path(target) or str(target)


def describe_target(target: WrittenTarget) -> str:
    """How the description of a grader names a target."""
    if isinstance(target, FileTarget):
        return f"the file {target.path}"
    return _DESCRIPTIONS[target]


def text_of(run: Run, target: Target) -> str:
    """Read a target as text.

    Raises `AssertionError` if the run does not have it, which also fails a grader that wants no match.
    """
    __tracebackhide__ = True
    path = file_path(target)
    if path is not None:
        data = file_content(run, path)
        if is_image(data):
            raise unreadable(path, data, "an image, which only an `llm` grader can look at")
        return run.read_text(path)
    if target == "mock_calls":
        if not run.has_mocks:
            raise AssertionError("this run had no mocked tools, so there are no mock_calls to look at")
        return "\n".join(map(_mock_call_line, run.mock_calls))
    if target == "files":
        return "\n".join(run.created_files)
    if target == "trace":
        return _without_replies(run.trace)
    if target == "conversation":
        return as_text(dialogue(run.prompt, run.conversation))
    return run.last_message


def _without_replies(trace: str) -> str:
    """The trace less the user's replies, which are no more the agent's work than the prompt is."""
    if '"reply"' not in trace:
        return trace
    return "\n".join(line for line in trace.split("\n") if not _is_a_reply(line))


def _is_a_reply(line: str) -> bool:
    return '"reply"' in line and given_reply(parse_event(line) or {}) is not None


def file_content(run: Run, path: str) -> bytes:
    """Read a file of the workspace, unless it is too large to grade."""
    __tracebackhide__ = True
    if run.files.state(path).size > MAX_FILE_BYTES:
        raise _no_verdict(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for this grader")
    return run.read_bytes(path)


def unreadable(path: str, data: bytes, what_it_is: str) -> Exception:
    """What to raise for a file that is not text. It is the run's fault only if its name promises text."""
    message = f"{path} is {what_it_is}"
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if path.lower().endswith(_TEXT_SUFFIXES) and not is_utf16:
        return AssertionError(message)
    return _no_verdict(message)


def _no_verdict(why: str) -> NotMeasuredError:
    return NotMeasuredError(Ending.BROKEN, f"{why}; check it in a Python grader, with `run.read_bytes`")


def made_files(run: Run) -> list[str]:
    """The paths of the files that the run created or changed."""
    return sorted({*run.created_files, *run.changed_files})


def is_text_file(run: Run, path: str) -> bool:
    """Whether a file that the run left is text, and small enough to grade."""
    state = run.files.after[path]
    return state.kind != "link" and state.size <= MAX_FILE_BYTES and not is_binary(run.read_bytes(path))


def is_image(data: bytes) -> bool:
    return data.startswith(_IMAGE_SIGNATURES) or (data[:4] == b"RIFF" and data[8:12] == b"WEBP")


def is_binary(data: bytes) -> bool:
    return b"\0" in data or data.startswith((b"%PDF-", b"PK\x03\x04"))


def _mock_call_line(call: MockCall) -> str:
    """One call as JSON, with the keys of `claude plugin eval`, since suites match patterns against them."""
    fields: dict[str, object] = {"tool": call.tool, "input": call.input, "output": call.output}
    if call.is_error:
        fields |= {"isError": True, "verdict": "tool_error"}
    else:
        fields["verdict"] = "ok"
    return javascript.compact(json.dumps(fields))
