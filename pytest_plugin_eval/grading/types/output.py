"""A pattern of skill-creator's `evals.json`. Results record it as a `regex` grader."""

from __future__ import annotations

from pytest_plugin_eval import javascript
from pytest_plugin_eval.grading.demands import current_demands
from pytest_plugin_eval.grading.spec import GradingContext
from pytest_plugin_eval.grading.targets import (
    MAX_FILE_BYTES,
    FileTarget,
    Target,
    is_binary,
    label,
    made_files,
    text_of,
)
from pytest_plugin_eval.grading.types.regex import RegexGrader, grade_regex
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict


class OutputGrader(RegexGrader):
    """Looks for a pattern in its target, and in each text file that the run made or changed."""

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        if self.match == "not_contains":
            current_demands().may_forbid.add("writes")
        targets: list[Target] = [self.target]
        # A file too large to search comes last, so that it matters only if no other has a match.
        for path in sorted(made_files(run), key=lambda path: run.files.after[path].size > MAX_FILE_BYTES):
            if run.files.after[path].kind != "link" and not is_binary(run.read_bytes(path)):
                targets.append(FileTarget(path=path))
        for target in targets:
            if javascript.search(self.pattern, text_of(run, target), self.flags) is not None:
                return grade_regex(run, self.pattern, self.flags, self.match, target)
        where = f"{label(self.target)} or in a file that the run made"
        return Verdict.of(self.match == "not_contains", f"/{self.pattern}/{self.flags} not found in {where}")
