"""The graders that ask the judge, and the evidence that each one shows it."""

from __future__ import annotations

import base64
import io
import json
import os
from pathlib import Path

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading import targets
from pytest_plugin_eval.grading.judge.voting import Exhibit, current_panel
from pytest_plugin_eval.grading.targets import Target
from pytest_plugin_eval.host.redaction import Redactor
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Message

_TRACE_LINES_AT_EACH_END = 12
_MAX_CHARACTERS = 100_000
_MAX_BASELINE_CHARACTERS = 300_000  # twice this still fits the judge's context
_MAX_IMAGE_PIXELS = 2000
_MAX_IMAGE_BYTES = 3_700_000  # the API takes 5 MB of base64
_TITLES = {
    "last_message": "the agent's final message",
    "trace": "the session's events, one JSON object a line",
    "files": "the paths of the files that the agent created",
    "mock_calls": "the agent's calls to mocked tools, one JSON object a line",
}
_WHEN_EMPTY = {"files": "(no file was created)", "mock_calls": "(no mocked tool was called)"}


def assert_llm(run: Run, criteria: str, *, focus: Target = "last_message") -> str:
    """Most of the judge's votes say that the focus meets the criteria."""
    __tracebackhide__ = True
    if (path := targets.file_path(focus)) is None:
        text = targets.text_of(run, focus) or _WHEN_EMPTY.get(str(focus), "")
        exhibit = (
            _trace_exhibit(_TITLES["trace"], text)
            if focus == "trace"
            else _exhibit(_TITLES[str(focus)], text)
        )
    elif targets.is_image(data := targets.file_content(run, path)):
        exhibit = _image_exhibit(path, data)
    elif targets.is_binary(data):
        raise AssertionError(
            f"{path} is a binary file, which the judge cannot read; write it as text or an image"
        )
    else:
        exhibit = _exhibit(f"the file {path}", run.read_text(path))
    return current_panel().decide(criteria, "Does the evidence meet the criteria?", [exhibit])


def assert_baseline(run: Run, baseline_file: str | os.PathLike[str], criteria: str) -> str:
    """The judge finds that the run meets the criteria at least as well as a stored `.jsonl` trace."""
    __tracebackhide__ = True
    exhibits = [
        _trace_exhibit("the reference session", read_baseline(Path(baseline_file)), _MAX_BASELINE_CHARACTERS),
        _trace_exhibit("the new session", run.trace, _MAX_BASELINE_CHARACTERS),
    ]
    question = "Does the new session meet the criteria at least as well as the reference session?"
    return current_panel().decide(criteria, question, exhibits)


def assert_expectation(run: Run, criteria: str) -> str:
    """As `assert_llm`, on the conversation and the files that were made."""
    __tracebackhide__ = True
    steps = [
        f"[{step.role}] {step.text}"
        if isinstance(step, Message)
        else f"[call] {step.name} {json.dumps(step.input, ensure_ascii=False)}\n[result] {step.result}"
        for step in run.conversation
    ]
    files: list[str] = []
    for path in sorted({*run.created_files, *run.changed_files}):
        state = run.files.after[path]
        readable = (
            state.kind != "link"
            and state.size <= targets.MAX_FILE_BYTES
            and sum(map(len, files)) < _MAX_CHARACTERS
        )
        is_text = readable and not targets.is_binary(run.read_bytes(path))
        files.append(
            f"[file] {path}\n{run.read_text(path) if is_text else f'({state.size} bytes, not shown)'}"
        )
    exhibits = [
        _exhibit("the conversation", "\n".join([f"[user] {run.prompt}", *steps])),
        _exhibit("the files that the agent made", "\n".join(files) or _WHEN_EMPTY["files"]),
    ]
    return current_panel().decide(criteria, "Does the evidence meet the criteria?", exhibits)


def read_baseline(path: Path) -> str:
    try:
        lines = path.read_bytes().decode("utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    for number, line in enumerate(lines, start=1):
        if line.strip() and not _is_json(line):
            raise UserError(
                f"{path}:{number}: not JSON; a baseline file has one JSON value a line, like trace.jsonl"
            )
    return "\n".join(javascript.compact(line) for line in lines if line.strip())


def _is_json(line: str) -> bool:
    try:
        json.loads(line, parse_constant=int)  # which refuses NaN and Infinity, as JavaScript does
    except (ValueError, RecursionError):
        return False
    return True


def _trace_exhibit(title: str, trace: str, limit: int = _MAX_CHARACTERS) -> Exhibit:
    lines = targets.lines_of_work(trace)
    if (left_out := len(lines) - 2 * _TRACE_LINES_AT_EACH_END) > 0:
        lines[_TRACE_LINES_AT_EACH_END:-_TRACE_LINES_AT_EACH_END] = [f"[... {left_out} lines left out ...]"]
    exhibit = _exhibit(title, "\n".join(lines), limit)
    return Exhibit(title=title, text=exhibit.text, cut=exhibit.cut or left_out > 0)


def _exhibit(title: str, text: str, limit: int = _MAX_CHARACTERS) -> Exhibit:
    text = Redactor().text(text)  # before the cut, which could split a secret
    if len(text) <= limit:
        return Exhibit(title=title, text=text)
    head, tail = text[: limit * 4 // 5], text[-(limit // 5) :]
    return Exhibit(
        title=title, text=f"{head}\n[... {len(text) - limit} characters left out ...]\n{tail}", cut=True
    )


def _image_exhibit(path: str, data: bytes) -> Exhibit:
    from PIL import Image

    __tracebackhide__ = True
    try:
        with Image.open(io.BytesIO(data)) as image:
            image.load()
            kind = "JPEG" if image.format == "MPO" else str(image.format)
            if max(image.size) > _MAX_IMAGE_PIXELS or len(data) > _MAX_IMAGE_BYTES:
                image.thumbnail((_MAX_IMAGE_PIXELS, _MAX_IMAGE_PIXELS))
                image.save(smaller := io.BytesIO(), kind)
                if smaller.tell() > _MAX_IMAGE_BYTES:
                    image.convert("RGB").save(smaller := io.BytesIO(), kind := "JPEG")
                data = smaller.getvalue()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise AssertionError(f"{path} is an image that cannot be opened") from None
    source = {
        "type": "base64",
        "media_type": f"image/{kind.lower()}",
        "data": base64.b64encode(data).decode(),
    }
    return Exhibit(title=f"the image {path}", text=f"(the image {path})", image=source)
