"""One expectation of skill-creator's `evals.json`."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Literal

from pytest_plugin_eval.grading.judge.evidence import MAX_CHARACTERS, NO_FILES, evidence_of_parts
from pytest_plugin_eval.grading.judge.majority import current_judge
from pytest_plugin_eval.grading.judge.shortening import Part
from pytest_plugin_eval.grading.spec import GradingContext, JudgedSpec
from pytest_plugin_eval.grading.targets import is_text_file, made_files
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Message
from pytest_plugin_eval.model.verdict import Verdict

_MADE_BY_TOOLS = {".git", "node_modules", ".venv", "venv", "__pycache__", "target"}


class ExpectationGrader(JudgedSpec):
    """Asks the judge whether the conversation and the files that were made meet the criteria."""

    in_case_files = False

    type: Literal["expectation"] = "expectation"

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        files = evidence_of_parts("the files that the agent made", _files(run))
        if _has_work_that_is_not_shown(run):
            files = replace(files, cut=True)  # so the judge may say that it cannot tell
        evidence = [evidence_of_parts("the conversation", _conversation(run), shows_calls=True), files]
        return current_judge().decide(self.criteria, "Does the evidence meet the criteria?", evidence)


def _conversation(run: Run) -> list[Part]:
    parts = [Part(f"[user] {run.prompt}")]
    for step in run.conversation:
        if isinstance(step, Message):
            parts.append(Part(f"[{step.role}] {step.text}"))
        else:
            parts.append(Part(f"[call] {step.name} {json.dumps(step.input, ensure_ascii=False)}"))
            parts.append(Part(f"[result] {step.result}", is_minor=True))
    return parts


def _is_by_a_tool(path: str) -> bool:
    return not _MADE_BY_TOOLS.isdisjoint(path.split("/")[:-1])


def _has_work_that_is_not_shown(run: Run) -> bool:
    """Whether the run made a file that the judge cannot read, such as a spreadsheet."""
    for path in made_files(run):
        if run.files.after[path].kind != "link" and not _is_by_a_tool(path) and not is_text_file(run, path):
            return True
    return False


def _files(run: Run) -> list[Part]:
    """Each file that the run made or changed, with its text. Those of git and installers count for less."""
    parts = []
    characters_by_tools = 0
    for path in made_files(run):
        is_by_a_tool = _is_by_a_tool(path)
        has_room = not is_by_a_tool or characters_by_tools < MAX_CHARACTERS
        if has_room and is_text_file(run, path):
            content = run.read_text(path)
        else:
            content = f"({run.files.after[path].size} bytes, not shown)"
        parts.append(Part(f"[file] {path}\n{content}", is_minor=is_by_a_tool))
        if is_by_a_tool:
            characters_by_tools += len(content)
    return parts or [Part(NO_FILES)]
