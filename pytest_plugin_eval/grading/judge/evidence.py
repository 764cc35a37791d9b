"""Turns the parts of a run into evidence that the judge can be shown."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_plugin_eval.grading import targets
from pytest_plugin_eval.grading.judge.shortening import Part, joined
from pytest_plugin_eval.grading.judge.trace_steps import trace_steps
from pytest_plugin_eval.grading.targets import Target
from pytest_plugin_eval.model.dialogue import as_text, dialogue
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import message_of, parse_event, trace_lines

MAX_CHARACTERS = 100_000
MAX_BYTES_OF_WORK = 300_000  # when the agent's own words, calls or files need it. Twice this fits the judge
NO_FILES = "(no file was created)"
_LINES_OF_A_SHORT_TRACE = 24  # as many as the reference shows
_MAX_IMAGE_PIXELS = 2000
_MAX_IMAGE_BYTES = 3_700_000  # the API takes 5 MB of base64
_TITLES = {
    "last_message": "the agent's final message",
    "trace": "the session's events, one JSON object a line",
    "conversation": "what the user and the agent (Claude) said; a message's later lines are indented",
    "files": "the paths of the files that the agent created",
    "mock_calls": "the agent's calls to mocked tools, one JSON object a line",
}
_WHEN_EMPTY = {"files": NO_FILES, "mock_calls": "(no mocked tool was called)"}
_PROGRESS_TYPES = ("stream_event", "tool_progress", "rate_limit_event", "keep_alive", "auth_status")
_PROGRESS_SUBTYPES = (
    *("thinking_tokens", "status", "api_retry", "session_state_changed", "hook_progress"),
    *("task_progress", "task_updated", "background_tasks_changed"),
)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """One titled piece of what the judge is shown. It is redacted and cut to its limit as it is sent."""

    title: str
    text: str
    max_characters: int = MAX_CHARACTERS
    parts: Sequence[Part] = ()  # its steps, to be shortened one by one if the text is too long
    cut: bool = False  # something has been left out
    shows_calls: bool = False
    lists_files: bool = False
    image: dict[str, str] | None = None  # the `source` of an image block


def target_evidence(run: Run, target: Target) -> Evidence:
    """The evidence for one target. Raises `AssertionError` if the run has none that a judge can read."""
    __tracebackhide__ = True
    path = targets.file_path(target)
    if path is not None:
        return _file_evidence(run, path)
    name = str(target)
    if name == "conversation":
        speeches = dialogue(run.prompt, run.conversation)
        parts = [Part(as_text([speech], "  ")) for speech in speeches]
        return Evidence(title=_TITLES[name], text=as_text(speeches, "  "), parts=parts)
    if name == "trace":  # with the user's replies, which a judge can tell from the agent's work
        return trace_evidence(_TITLES[name], run.trace)
    text = targets.text_of(run, target) or _WHEN_EMPTY.get(name, "")
    if name == "mock_calls":
        return evidence_of_parts(_TITLES[name], [Part(line) for line in text.split("\n")], shows_calls=True)
    return Evidence(title=_TITLES[name], text=text, lists_files=name == "files")


def evidence_of_parts(title: str, parts: Sequence[Part], *, shows_calls: bool = False) -> Evidence:
    return Evidence(title=title, text=joined(parts), parts=parts, shows_calls=shows_calls)


def trace_evidence(title: str, trace: str, max_characters: int = MAX_CHARACTERS) -> Evidence:
    """A short trace as it is, and a long one as its steps. Progress reports are in neither."""
    lines = list(filter(_shows_work, trace_lines(trace)))
    text = "\n".join(lines)
    if len(lines) <= _LINES_OF_A_SHORT_TRACE and len(text) <= max_characters:
        return Evidence(title=title, text=text, max_characters=max_characters, shows_calls=True)
    steps = trace_steps(lines)
    return Evidence(
        title=title, text=joined(steps), parts=steps, max_characters=max_characters, shows_calls=True
    )


def _shows_work(line: str) -> bool:
    """False for a progress report, and for thinking whose text was withheld."""
    event = parse_event(line) or {}
    if event.get("type") in _PROGRESS_TYPES:
        return False
    if event.get("type") == "system" and event.get("subtype") in _PROGRESS_SUBTYPES:
        return False
    content = message_of(event).get("content")
    if isinstance(content, list) and content:
        return not all(map(_is_empty_thinking, content))
    return True


def _is_empty_thinking(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    return block.get("type") in ("thinking", "redacted_thinking") and not block.get("thinking")


def _file_evidence(run: Run, path: str) -> Evidence:
    __tracebackhide__ = True
    data = targets.file_content(run, path)
    if targets.is_image(data):
        return _image_evidence(path, data)
    if targets.is_binary(data):
        raise targets.unreadable(path, data, "a binary file, which the judge cannot read")
    return Evidence(title=f"the file {path}", text=run.read_text(path))


def _image_evidence(path: str, data: bytes) -> Evidence:
    from PIL import Image

    __tracebackhide__ = True
    try:
        kind, data = _within_image_limits(data)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise AssertionError(f"{path} is an image that cannot be opened") from None
    source = {
        "type": "base64",
        "media_type": f"image/{kind.lower()}",
        "data": base64.b64encode(data).decode(),
    }
    return Evidence(title=f"the image {path}", text=f"(the image {path})", image=source)


def _within_image_limits(data: bytes) -> tuple[str, bytes]:
    """Return an image's format and bytes, after shrinking it if the API would not take it."""
    from PIL import Image

    with Image.open(io.BytesIO(data)) as image:
        image.load()
        kind = str(image.format)
        if kind == "MPO":  # a JPEG with several pictures, as phones make
            kind = "JPEG"
        if max(image.size) <= _MAX_IMAGE_PIXELS and len(data) <= _MAX_IMAGE_BYTES:
            return kind, data
        image.thumbnail((_MAX_IMAGE_PIXELS, _MAX_IMAGE_PIXELS))
        smaller = io.BytesIO()
        image.save(smaller, kind)
        if smaller.tell() <= _MAX_IMAGE_BYTES:
            return kind, smaller.getvalue()
        jpeg = io.BytesIO()
        image.convert("RGB").save(jpeg, "JPEG")
        return "JPEG", jpeg.getvalue()
