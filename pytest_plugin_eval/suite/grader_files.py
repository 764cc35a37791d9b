"""Reads a case's graders: those listed in `defaults.yaml` and `case.yaml`, then the files of `graders/`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem, gathering
from pytest_plugin_eval.grading.registry import written_grader, written_types
from pytest_plugin_eval.grading.spec import GraderSpec, JudgedSpec
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.reading.documents import Document, Key, read_markdown, read_text
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.reading.validation import Locate, validate
from pytest_plugin_eval.suite.draft import Draft, path_in

CRITERIA_PLACEHOLDER = "TODO: describe what a successful response looks like"

_MISTAKEN_SUFFIXES = (".yaml", ".yml", ".json", ".txt", ".markdown", "")


class Graders:
    """The graders of one case, in the order in which they are added. Problems are added to the draft."""

    def __init__(self, draft: Draft) -> None:
        self.specs: list[GraderSpec] = []
        self.python_files: list[Path] = []
        self.places: dict[str, Problem] = {}  # becomes `Case.grader_places`
        self.key_places: dict[str, Problem] = {}  # becomes a part of `Case.key_places`
        self._draft = draft
        self._folder = draft.file.parent
        self._graders = self._folder / "graders"

    def add_listed(self, documents: Iterable[Document]) -> None:
        """Add the graders that these files list under `graders:`."""
        for document in documents:
            if "graders" in (document.data or {}):
                self._add_listed(document)

    def add_folder(self) -> None:
        """Add the files of the case's `graders/`."""
        misplaced = [self._folder / "grader"]
        for name in names_in(self._graders):
            path = self._graders / name
            if not os.path.isdir(path):
                with gathering(self._draft.problems, self._draft.file):
                    self._add_file(path)
            elif not name.startswith(("_", ".")):
                misplaced.append(path)
        if self.specs or self.python_files:  # else the case fails to load anyway
            self._report_misplaced(misplaced)
            self._report_beside_the_prompt()

    def _add_listed(self, settings: Document) -> None:
        draft = self._draft
        listed = settings.data["graders"]
        if isinstance(listed, list):
            for index, values in enumerate(listed):
                with gathering(draft.problems, draft.file):
                    self._add(values, settings, "graders", index)
        elif isinstance(listed, dict) and "type" in listed:
            with gathering(draft.problems, draft.file):
                self._add(listed, settings, "graders")
        else:
            message = "'graders' must be a list; start each grader with `- name:`"
            draft.problems.append(settings.problem(message, "graders"))

    def _add_file(self, file: Path) -> None:
        suffix = file.suffix.lower()
        if file.name.startswith(("._", ".#")):  # macOS and Emacs leave these
            return
        is_note = file.name.lower().startswith(("readme", "_", "."))
        if suffix == ".md":
            document = read_markdown(file)
            if "type" in document.data or not is_note:
                self._add_markdown(file, document)
        elif suffix == ".py" and not file.name.startswith(("_", ".")):
            self.python_files.append(file)
        elif suffix in _MISTAKEN_SUFFIXES and not is_note and _looks_like_a_grader(file):
            message = (
                "only .md and .py files are graders; make it a .md file with its settings as frontmatter"
            )
            raise LoadError(Problem(path=file, message=message))

    def _add_markdown(self, file: Path, document: Document) -> None:
        if not document.has_frontmatter:
            message = (
                "has no frontmatter, so it would grade nothing; begin it with the lines `---`, "
                "`type: llm` and `---`, or start its name with _ if it is a note"
            )
            raise LoadError(Problem(path=file, line=1, message=message))
        values = {"name": file.stem, **document.data}
        kind = written_types().get(str(values.get("type")))
        if kind and kind.body_field and document.body:
            values.setdefault(kind.body_field, document.body)
        self._add(values, document)

    def _add(self, values: Any, document: Document, *keys: Key) -> None:
        """Validate and keep the grader whose settings stand under these keys of the document."""

        def locate(message: str, /, *inner: Key) -> Problem:
            # A Markdown grader may take a value from its body, or its name from the file's.
            is_implied = document.body and len(inner) == 1 and inner[0] not in document.data
            if not is_implied or inner[0] not in values:
                return document.problem(message, *keys, *inner)
            if inner[0] == "name":
                return Problem(path=document.path, message=message)
            return Problem(path=document.path, line=document.body_line, message=message)

        if isinstance(values, dict) and "type" not in values:
            raise LoadError(locate(f"'type' is missing; choose from {', '.join(written_types())}"))
        spec: GraderSpec = validate(written_grader(), values, locate)
        if spec.name in self.places:
            first = self.places[spec.name].path.name
            raise LoadError(
                locate(f"{first} already has a grader named {spec.name!r}; rename one of them", "name")
            )
        self.specs.append(self._with_paths_from_case(spec, document))
        self.places[spec.name] = locate("", "type")
        for key in values:
            self.key_places[f"graders.{spec.name}.{key}"] = locate("", key)

        for inner in spec.free_text_keys:
            self._check_not_cut_by_comment(document, *keys, *inner)
        if isinstance(spec, JudgedSpec) and CRITERIA_PLACEHOLDER in spec.criteria:
            message = "the criteria still have the template's TODO line; say what passes and what fails"
            raise LoadError(locate(message, "criteria"))
        self._check_files(spec, self._start_of_paths(document), locate)

    def _check_not_cut_by_comment(self, document: Document, *keys: Key) -> None:
        """In `pattern: issue #12`, YAML drops the `#12`. A comment that starts with `# ` is meant as one."""
        comment = document.comment_after(*keys)
        if comment and not comment.startswith("# "):
            message = (
                f"'{keys[-1]}' ends before {comment!r}, which YAML reads as a comment; "
                "put the whole value in single quotes"
            )
            self._draft.problems.append(document.problem(message, *keys))

    def _start_of_paths(self, document: Document) -> Path:
        """The folder of a `defaults.yaml`, or else the case's."""
        folder = document.path.parent
        if folder == self._graders:
            return self._folder
        return folder

    def _with_paths_from_case(self, spec: GraderSpec, document: Document) -> GraderSpec:
        """A grader opens its files from the case's folder, wherever it was written."""
        if not spec.file_fields:
            return spec
        start = self._start_of_paths(document)
        if start == self._folder:
            return spec
        paths = {}
        for field in spec.file_fields:
            paths[field] = os.path.relpath(real(start) / getattr(spec, field), real(self._folder))
        return spec.model_copy(update=paths)

    def _check_files(self, spec: GraderSpec, start: Path, locate: Locate) -> None:
        for field in spec.file_fields:
            try:
                file = path_in(start, getattr(spec, field))
            except ValueError as error:
                raise LoadError(locate(f"{field} {error}", field)) from None
            spec.check_file(file)

    def _report_misplaced(self, folders: Iterable[Path]) -> None:
        """Report the graders in these folders: `grader/`, and those below `graders/`."""
        message = "is not used; move it directly into graders/, or start its folder's name with _"
        for folder in folders:
            for name in names_in(folder):
                if _is_markdown_grader(folder / name):
                    self._draft.problems.append(Problem(path=folder / name, message=message))

    def _report_beside_the_prompt(self) -> None:
        for name in names_in(self._folder):
            if name.lower() == "prompt.md" or name.startswith("_") or not name.lower().endswith(".md"):
                continue
            file = self._folder / name
            linked = [real(self._graders / each) for each in names_in(self._graders)]
            if _is_markdown_grader(file) and real(file) not in linked:
                message = "is not used; move it into graders/, or start its name with _"
                self._draft.problems.append(Problem(path=file, message=message))


def _is_markdown_grader(file: Path) -> bool:
    try:
        return file.suffix.lower() == ".md" and str(read_markdown(file).data.get("type")) in written_types()
    except LoadError:
        return False


def _looks_like_a_grader(file: Path) -> bool:
    """Tell a grader in the wrong format from a data file, which Python graders may keep beside them."""
    types = "|".join(written_types())
    try:
        return bool(re.search(rf"""\btype["']?\s*:\s*["']?({types})\b""", read_text(file)))
    except LoadError:
        return False
