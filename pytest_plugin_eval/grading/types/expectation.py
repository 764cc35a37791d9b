"""One expectation of skill-creator's `evals.json`."""

from __future__ import annotations

import json
from typing import Literal

from pytest_plugin_eval.grading.judge.evidence import MAX_CHARACTERS, NO_FILES, Evidence
from pytest_plugin_eval.grading.judge.majority import current_judge
from pytest_plugin_eval.grading.spec import GradingContext, JudgedSpec, PluginParts
from pytest_plugin_eval.grading.targets import is_text_file, made_files
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Message
from pytest_plugin_eval.model.verdict import Verdict


class ExpectationGrader(JudgedSpec):
    """Asks the judge whether the conversation and the files that were made meet the criteria."""

    in_case_files = False

    type: Literal["expectation"] = "expectation"

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        evidence = [
            Evidence(title="the conversation", text=_conversation(run)),
            Evidence(title="the files that the agent made", text=_files(run)),
        ]
        return current_judge().decide(self.criteria, "Does the evidence meet the criteria?", evidence)

    def needs_plugin(self, parts: PluginParts) -> bool:
        return parts.is_about_own_skill(self.criteria)


def _conversation(run: Run) -> str:
    lines = [f"[user] {run.prompt}"]
    for step in run.conversation:
        if isinstance(step, Message):
            lines.append(f"[{step.role}] {step.text}")
        else:
            lines.append(f"[call] {step.name} {json.dumps(step.input, ensure_ascii=False)}")
            lines.append(f"[result] {step.result}")
    return "\n".join(lines)


def _files(run: Run) -> str:
    """List each file that the run made or changed, with its text for as long as there is room."""
    entries = []
    characters = 0
    for path in made_files(run):
        if characters < MAX_CHARACTERS and is_text_file(run, path):
            content = run.read_text(path)
        else:
            content = f"({run.files.after[path].size} bytes, not shown)"
        entries.append(f"[file] {path}\n{content}")
        characters += len(entries[-1])
    return "\n".join(entries) or NO_FILES
