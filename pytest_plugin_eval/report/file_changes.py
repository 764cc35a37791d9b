"""The files of a run as the page shows them: their text, their diff, or the image."""

from __future__ import annotations

import base64
import difflib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pytest_plugin_eval.grading import targets
from pytest_plugin_eval.model.files import FileState
from pytest_plugin_eval.report.room import Room
from pytest_plugin_eval.report.text import one_line

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_LARGEST_PREVIEW_BYTES = 1_000_000
_MOST_LINES_IN_A_DIFF = 5_000  # difflib's time grows faster than the file
_LARGEST_IMAGE_BYTES = 150_000
_THUMBNAIL_PIXELS = 1_200


@dataclass(frozen=True, kw_only=True)
class FileChange:
    """A file that the run created, changed or deleted, or that a grader read."""

    path: str
    change: str
    graded: bool = False
    detail: str = ""
    preview: str = ""
    diff: str = ""
    image: str = ""  # a data: URL


def file_changes(run: Run, graded: Sequence[str], most: int, room: Room) -> tuple[list[FileChange], int]:
    """The graded files and at most `most` others, all uncut, and how many were left out."""
    changes = {}
    by_change = {"created": run.created_files, "changed": run.changed_files, "deleted": run.deleted_files}
    for change, paths in by_change.items():
        changes.update(dict.fromkeys(paths, change))
    files = []
    for path in graded:
        if path in changes or path in run.files.after:
            file = FileChange(path=path, change=changes.pop(path, "unchanged"), graded=True)
            files.append(_with_content(file, run, room))
    others = sorted(changes, key=lambda path: path.startswith(".git/"))  # one commit makes dozens
    for path in others[:most]:
        files.append(_with_content(FileChange(path=path, change=changes[path]), run, room))
    return files, len(others[most:])


def diff(old: str, new: str) -> str:
    """A unified diff without its two lines of file names. It is empty if the texts are too long for one."""
    old_lines, new_lines = old.splitlines(), new.splitlines()
    if max(len(old_lines), len(new_lines)) > _MOST_LINES_IN_A_DIFF:
        return ""
    return "\n".join(list(difflib.unified_diff(old_lines, new_lines, lineterm=""))[2:])


def _with_content(file: FileChange, run: Run, room: Room) -> FileChange:
    state = run.files.after.get(file.path)
    if state is None:
        return replace(file, diff=diff(_earlier_text(run, file.path), ""))
    if state.kind == "link":
        return replace(file, detail=f"link to {one_line(state.content)}")
    size = f"{state.size:,} bytes"
    if state.size > (targets.MAX_FILE_BYTES if file.graded else _LARGEST_PREVIEW_BYTES):
        return replace(file, detail=size)
    content = _stored(run, state)
    if content is None:
        return replace(file, detail=f"{size}, no longer stored")
    if targets.is_image(content):
        return _with_image(replace(file, detail=size), content, room)
    if targets.is_binary(content):
        return replace(file, detail=f"{size}, binary")
    text = content.decode("utf-8-sig", errors="replace")
    changed_lines = ""
    if file.change == "changed":
        earlier = _earlier_text(run, file.path)
        if earlier:
            changed_lines = diff(earlier, text)
    if changed_lines and not file.graded:
        text = ""
    return replace(file, detail=size, preview=text, diff=changed_lines)


def _stored(run: Run, state: FileState) -> bytes | None:
    try:
        return run.files.contents(state.content)
    except (OSError, KeyError, ValueError):
        return None


def _earlier_text(run: Run, path: str) -> str:
    """The file before the run. It is empty if that was not text, or cannot be read."""
    state = run.files.before[path]
    if state.kind == "link" or state.size > _LARGEST_PREVIEW_BYTES:
        return ""
    content = _stored(run, state)
    if content is None or targets.is_binary(content):
        return ""
    return content.decode("utf-8-sig", errors="replace")


def _with_image(file: FileChange, content: bytes, room: Room) -> FileChange:
    from PIL import Image

    if not room.has_room_for_image(graded=file.graded):
        return replace(file, detail=f"{file.detail}, an image for which the page has no more room")
    try:
        with Image.open(io.BytesIO(content)) as image:
            image.load()
            detail = f"{file.detail}, {image.width} × {image.height}"
            kind = str(image.format).lower().replace("mpo", "jpeg")
            if len(content) > _LARGEST_IMAGE_BYTES:
                image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
                smaller = io.BytesIO()
                image.convert("RGBA").save(smaller, "WEBP", method=0)
                kind, content = "webp", smaller.getvalue()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return replace(file, detail=f"{file.detail}, an image that cannot be opened")
    address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    room.used_for_image(len(address))
    return replace(file, detail=detail, image=address)
