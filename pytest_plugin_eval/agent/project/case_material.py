"""Tells the files of a workspace that a case is about. A project's copies must not take their place.

Otherwise one arm could be handed today's file, in which the work is already done, and be graded on it.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from pytest_plugin_eval.grading.spec import specs_of
from pytest_plugin_eval.grading.targets import FileTarget
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.plugin.project.layout import FOLDER, INSTRUCTION_FILES
from pytest_plugin_eval.reading.documents import text_or_nothing


def case_material(case: Case, project: ProjectFiles, workspace: Path) -> list[str]:
    """The project's files that the workspace has too, and that the user or a grader names."""
    shared = []
    for name in project.names:
        path = Path(name)
        is_loaded = FOLDER in path.parts or path.name in INSTRUCTION_FILES
        if not is_loaded and os.path.isfile(workspace / name):
            shared.append(name)
    if not shared:
        return []
    text = _words_of(case)
    return [name for name in shared if _is_named(Path(name), text)]


def _words_of(case: Case) -> str:
    texts = [case.prompt, case.baseline_prompt or "", case.user or "", *(reply.say for reply in case.replies)]
    for spec in specs_of(case):
        if isinstance(spec.reads, FileTarget):
            texts.append(spec.reads.path)
    texts += map(text_or_nothing, case.python_grader_files)
    if case.source == "python":
        texts.append(text_or_nothing(case.file))
    return "\n".join(texts)


def _is_named(path: Path, text: str) -> bool:
    name = path.name if path.suffix else str(path)  # the `test` of `bin/test` is an everyday word
    return re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text) is not None
