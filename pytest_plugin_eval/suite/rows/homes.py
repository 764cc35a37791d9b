"""The skill or plugin that an eval file belongs to, going by the names of the folders around it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pytest_plugin_eval.plugin.components import is_skill
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite import layout

_WORKSPACE = "-workspace"  # skill-creator keeps its work on the skill `pdf` in `pdf-workspace/`
_ITERATION = re.compile(r"iteration-\d+([-_].*)?")


def loose_home(path: Path) -> Path | None:
    """The skill or plugin that a file named for evals belongs to, when it is in no eval directory."""
    if not layout.may_be_loose(path) or path.suffix.lower() not in layout.COLLECTION_SUFFIXES:
        return None
    if not os.path.isfile(path):
        return None
    folders = [path.parent]
    if path.parent.name in layout.TEST_FOLDERS:
        folders.append(path.parent.parent)
    for folder in folders:
        if is_skill(folder) or os.path.isdir(folder / ".claude-plugin"):
            return folder
    return skill_worked_on(path.parent)


def skill_worked_on(folder: Path) -> Path | None:
    """The skill `pdf`, for folders such as `pdf-workspace`, `tests/pdf` and `tests/pdf/old-workspace`."""
    is_workspace = folder.name.endswith(_WORKSPACE)
    name = folder.name.removesuffix(_WORKSPACE)
    places = []
    if is_workspace:
        places.append(folder.parent)
    if folder.parent.name in layout.TEST_FOLDERS or folder.parent.name.endswith(_WORKSPACE):
        places.append(folder.parent.parent)
    for place in places:
        for skill in (place / name, place / "skills" / name):
            if is_skill(skill):
                return skill
    if is_workspace and folder.parent.parent.name in layout.TEST_FOLDERS:
        return skill_worked_on(folder.parent)
    return None


def holds_earlier_runs(folder: Path) -> bool:
    """Whether skill-creator keeps runs here. They quote the assertions, and hold graded answers."""
    if _ITERATION.fullmatch(folder.name):
        if folder.parent.name.endswith(_WORKSPACE) or os.path.isfile(folder / "benchmark.json"):
            return True
        return any(folder.glob("*/eval_metadata.json"))
    if not folder.name.endswith(_WORKSPACE):
        return False
    # The rest of a workspace is feedback, review pages and old copies of the skill.
    names = names_in(folder)
    is_part_of_plugin = "SKILL.md" in names or ".claude-plugin" in names
    return not is_part_of_plugin and any(map(_ITERATION.fullmatch, names))
