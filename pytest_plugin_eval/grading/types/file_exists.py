"""The `file_exists` grader: the run created a file that matches a glob, or did not."""

from __future__ import annotations

import os
import re
from typing import Literal

from pytest_plugin_eval.grading.demands import current_demands
from pytest_plugin_eval.grading.spec import GraderSpec, GradingContext, RunLimits
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict


class FileExistsGrader(GraderSpec):
    """Looks among the files that the run created. One that was there before does not count."""

    free_text_keys = (("path",),)

    type: Literal["file_exists"] = "file_exists"
    path: str
    exists: bool = True

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        return _grade(run, self.path, self.exists)

    def describe(self) -> str:
        if self.exists:
            return f"a new file matching {self.path}"
        return f"no new file matching {self.path}"

    def why_it_cannot_pass(self, limits: RunLimits) -> str | None:
        if self.exists:
            return limits.why_no_new_file()
        return None

    def why_it_cannot_fail(self, limits: RunLimits) -> str | None:
        if self.exists:
            return None
        return limits.why_no_new_file()


def assert_file_exists(run: Run, path: str | os.PathLike[str], *, exists: bool = True) -> str:
    """The run created a file that matches the glob, or a file in a folder that does."""
    __tracebackhide__ = True
    return _grade(run, os.fspath(path), exists).assert_passed()


def _grade(run: Run, glob: str, exists: bool) -> Verdict:
    current_demands().note_sight("work")
    if not exists:
        current_demands().may_forbid.add("writes")
    for file in run.created_files:
        if not glob_matches(glob, file):
            continue
        if exists:
            return Verdict.of(True, f"created {file}")
        return Verdict.of(False, f"created {file}, but wanted none that matches {glob}")
    explanation = f"no created file matches {glob}"
    if any(glob_matches(glob, file) for file in run.files.before):
        explanation += " (one that was there before does not count)"
    return Verdict.of(not exists, explanation)


def glob_matches(glob: str, path: str) -> bool:
    """`*` stays in a segment, `**` and `?` do not. A plain name also matches what is in that folder."""
    glob = re.sub(r"^(\./)+", "", glob)
    if not re.search(r"[*?]", glob):
        return path == glob or path.startswith(glob.rstrip("/") + "/")
    if glob.endswith("/"):
        glob += "**"
    path = _in_code_units(path)
    # Following every position that can be reached takes linear time. A translated regex could backtrack.
    positions = {0}
    for token in re.findall(r"\*\*/|\*\*|.", _in_code_units(glob), re.DOTALL):
        positions = _positions_after(token, positions, path)
        if not positions:
            return False
    return len(path) in positions


def _positions_after(token: str, positions: set[int], path: str) -> set[int]:
    """Where in the path a match can be after this token, if it can be at these positions before it."""
    first = min(positions)
    if token == "**":
        return set(range(first, len(path) + 1))
    if token == "**/":
        return positions | {index + 1 for index in range(first, len(path)) if path[index] == "/"}
    if token == "*":
        after = set(positions)
        for index in range(first, len(path)):
            if index in after and path[index] != "/":
                after.add(index + 1)
        return after
    return {index + 1 for index in positions if index < len(path) and token in ("?", path[index])}


def _in_code_units(text: str) -> str:
    """Split the text into UTF-16 units. As in JavaScript, an emoji is then two characters, and takes `??`."""
    return "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]))
