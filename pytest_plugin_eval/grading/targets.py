"""The part of a run that a grader looks at."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Literal, get_args

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.run import MockCall, Run
from pytest_plugin_eval.model.trace import message_of, parse_event, trace_lines

_Named = Literal["last_message", "trace", "files", "mock_calls"]
# A workspace file is `Path("out.json")` or, as in case files, `{"source": "file", "path": "out.json"}`.
Target = _Named | os.PathLike[str] | Mapping[str, str]

MAX_FILE_BYTES = 10 << 20
_PROGRESS_TYPES = ("stream_event", "tool_progress", "rate_limit_event", "keep_alive", "auth_status")
_PROGRESS_SUBTYPES = (
    *("thinking_tokens", "status", "api_retry", "session_state_changed", "hook_progress"),
    *("task_progress", "task_updated", "background_tasks_changed"),
)
_IMAGE_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


def file_path(target: Target) -> str | None:
    if isinstance(target, Mapping) and "path" in target:
        return target["path"]
    if isinstance(target, os.PathLike):
        return os.fspath(target)
    if target not in get_args(_Named):
        file = target if isinstance(target, str) else "out.json"
        raise UserError(
            f"unknown target {target!r}; use one of {', '.join(get_args(_Named))} or Path({file!r})"
        )
    return None


def label(target: Target) -> str:
    return file_path(target) or str(target)


def file_content(run: Run, path: str) -> bytes:
    __tracebackhide__ = True
    if run.files.state(path).size > MAX_FILE_BYTES:
        raise AssertionError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large to grade")
    return run.read_bytes(path)


def is_image(data: bytes) -> bool:
    return data.startswith(_IMAGE_SIGNATURES) or (data[:4] == b"RIFF" and data[8:12] == b"WEBP")


def is_binary(data: bytes) -> bool:
    return b"\0" in data or data.startswith((b"%PDF-", b"PK\x03\x04"))


def text_of(run: Run, target: Target) -> str:
    """Evidence that is not there fails the grader, also one that wants something to be absent."""
    __tracebackhide__ = True
    if (path := file_path(target)) is not None:
        if is_image(file_content(run, path)):
            raise AssertionError(f"{path} is an image, which only an `llm` grader can look at")
        return run.read_text(path)
    if target == "mock_calls":
        if not run.has_mocks:
            raise AssertionError("this run had no mocked tools, so there are no mock_calls to look at")
        return "\n".join(map(_mock_call_line, run.mock_calls))
    if target == "files":
        return "\n".join(run.created_files)
    return run.trace if target == "trace" else run.last_message


def lines_of_work(trace: str) -> list[str]:
    """The trace without progress reports and withheld thinking, which would crowd out the work."""
    lines = []
    for line in trace_lines(trace):
        event = parse_event(line) or {}
        if event.get("type") in _PROGRESS_TYPES:
            continue
        if event.get("type") == "system" and event.get("subtype") in _PROGRESS_SUBTYPES:
            continue
        content = message_of(event).get("content")
        if isinstance(content, list) and content and all(map(_is_empty_thinking, content)):
            continue
        lines.append(line)
    return lines


def _is_empty_thinking(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    return block.get("type") in ("thinking", "redacted_thinking") and not block.get("thinking")


def _mock_call_line(call: MockCall) -> str:
    ending = {"isError": True, "verdict": "tool_error"} if call.is_error else {"verdict": "ok"}
    return javascript.compact(
        json.dumps({"tool": call.tool, "input": call.input, "output": call.output, **ending})
    )
