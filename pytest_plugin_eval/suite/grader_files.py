"""A case's graders: those listed in `case.yaml`, then the files of `graders/`."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.grading.settings import GraderSpec, WrittenGrader
from pytest_plugin_eval.reading.documents import Document, Key, read_markdown, read_text
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.reading.validation import validate
from pytest_plugin_eval.suite.context import TRANSCRIPT_LIMIT_BYTES
from pytest_plugin_eval.suite.draft import Draft, path_in

CRITERIA_PLACEHOLDER = "TODO: describe what a successful response looks like"

_TYPES = ("regex", "tool_used", "tool_order", "file_exists", "llm", "baseline")
_BODY_FIELDS = {"regex": "pattern", "llm": "criteria", "baseline": "criteria"}
_MISTAKEN_SUFFIXES = (".yaml", ".yml", ".json", ".txt", ".markdown", "")
_FREE_TEXT = (
    *[("pattern",), ("input_match",), ("criteria",), ("path",)],
    *[("before", "input_match"), ("after", "input_match")],
)


class Graders:
    """Reads them on construction. What is wrong goes to the draft."""

    def __init__(self, draft: Draft, settings: Document | None) -> None:
        self.specs: list[GraderSpec] = []
        self.python_files: list[Path] = []
        self.places: dict[str, Problem] = {}
        self.key_places: dict[str, Problem] = {}
        self._draft = draft
        self._folder = draft.file.parent
        if settings and "graders" in (settings.data or {}):
            self._add_listed(settings)
        for name in names_in(self._folder / "graders"):
            with draft.gathering():
                self._add_file(self._folder / "graders" / name)
        if self.specs or self.python_files:  # else the case fails to load anyway
            self._note_misplaced()

    def _note_misplaced(self) -> None:
        folders = [
            self._folder / "grader",
            *(self._folder / "graders" / name for name in names_in(self._folder / "graders")),
        ]
        for file in (
            each / name for each in folders if not each.name.startswith(("_", ".")) for name in names_in(each)
        ):
            with contextlib.suppress(LoadError):
                if file.suffix.lower() == ".md" and read_markdown(file).data.get("type") in _TYPES:
                    message = "is not used; a grader must be directly in the case's graders/"
                    self._draft.problems.append(Problem(path=file, message=message, severity="warning"))

    def _add_listed(self, settings: Document) -> None:
        listed = settings.data["graders"]
        if isinstance(listed, list):
            for index, values in enumerate(listed):
                with self._draft.gathering():
                    self._add(values, settings, "graders", index)
        elif isinstance(listed, dict) and "type" in listed:
            with self._draft.gathering():
                self._add(listed, settings, "graders")
        else:
            message = "'graders' must be a list; start each grader with `- name:`"
            self._draft.problems.append(settings.problem(message, "graders"))

    def _add_file(self, file: Path) -> None:
        suffix = file.suffix.lower()
        if os.path.isdir(file) or file.name.startswith(("._", ".#")):  # macOS and Emacs leave these
            return
        is_note = file.name.lower().startswith(("readme", "_", "."))
        if suffix == ".md":
            document = read_markdown(file)
            if is_note and "type" not in document.data:
                return
            if not document.has_frontmatter:
                message = (
                    "has no frontmatter, so it would grade nothing; begin it with the lines `---`, "
                    "`type: llm` and `---`, or start its name with _ if it is a note"
                )
                raise LoadError(Problem(path=file, line=1, message=message))
            values = {"name": file.stem, **document.data}
            if document.body and (field := _BODY_FIELDS.get(str(values.get("type")))):
                values.setdefault(field, document.body)
            self._add(values, document)
        elif suffix == ".py" and not file.name.startswith(("_", ".")):
            self.python_files.append(file)
        elif suffix in _MISTAKEN_SUFFIXES and not is_note and _looks_like_a_grader(file):
            message = (
                "only .md and .py files are graders; make it a .md file with its settings as frontmatter"
            )
            raise LoadError(Problem(path=file, message=message))

    def _add(self, values: Any, document: Document, *keys: Key) -> None:
        def locate(message: str, /, *inner: Key) -> Problem:
            if document.body and len(inner) == 1 and inner[0] not in document.data and inner[0] in values:
                line = document.body_line if inner[0] != "name" else None
                return Problem(path=document.path, line=line, message=message)
            return document.problem(message, *keys, *inner)

        if isinstance(values, dict) and "type" not in values:
            raise LoadError(locate(f"'type' is missing; choose from {', '.join(_TYPES)}"))
        spec = validate(WrittenGrader, values, locate)
        if first := self.places.get(spec.name):
            message = f"{first.path.name} already has a grader named {spec.name!r}; rename one of them"
            raise LoadError(locate(message, "name"))
        self.specs.append(spec)
        self.places[spec.name] = locate("", "type")
        self.key_places |= {f"graders.{spec.name}.{key}": locate("", key) for key in values}

        for inner in _FREE_TEXT:
            comment = document.comment_after(*keys, *inner)
            if comment and not comment.startswith("# "):
                message = (
                    f"'{inner[-1]}' ends before {comment!r}, which YAML reads as a comment; "
                    "put the whole value in single quotes"
                )
                self._draft.problems.append(document.problem(message, *keys, *inner))
        if CRITERIA_PLACEHOLDER in getattr(spec, "criteria", ""):
            message = "the criteria still have the template's TODO line; say what passes and what fails"
            raise LoadError(locate(message, "criteria"))
        if spec.type == "baseline":
            try:
                _check_transcript(path_in(self._folder, spec.baseline_file))
            except ValueError as error:
                raise LoadError(locate(f"baseline_file {error}", "baseline_file")) from None


def _looks_like_a_grader(file: Path) -> bool:
    """Python graders may keep data files beside them."""
    with contextlib.suppress(LoadError):
        return bool(re.search(rf"""\btype["']?\s*:\s*["']?({"|".join(_TYPES)})\b""", read_text(file)))
    return False


def _check_transcript(file: Path) -> None:
    for number, line in enumerate(read_text(file, limit_bytes=TRANSCRIPT_LIMIT_BYTES).split("\n"), 1):
        try:
            if line.strip():
                json.loads(line)
        except (ValueError, RecursionError):
            message = "is not JSON; a baseline has one JSON value a line, as a run's trace.jsonl does"
            raise LoadError(Problem(path=file, line=number, message=message)) from None
