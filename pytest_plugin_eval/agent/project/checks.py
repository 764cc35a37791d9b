"""Tells whether Claude Code loaded the project, since it passes over one without a word."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import Event, is_model_turn, parse_event
from pytest_plugin_eval.plugin import components
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.plugin.project.layout import FOLDER, INSTRUCTIONS, read_project

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w:-]*", re.ASCII)
# Claude Code does not list these at the start.
_UNLISTED = re.compile(r"^\s*(paths|user-invocable)\s*:", re.MULTILINE)
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)


def parts_not_loaded(projects: Iterable[ProjectFiles], init: Event) -> list[str]:
    """The skills, commands and agents that the session which began with this event should have, and lacks."""
    missing = []
    for files in projects:
        project = read_project(files.root)
        expected = {
            "slash_commands": {**components.command_files(project), **components.skill_files(project)},
            "agents": components.agent_files(project),
        }
        for key, parts in expected.items():
            for full_name, file in parts.items():
                name = components.called_name(project, full_name)
                is_given = str(file.relative_to(files.root)) in files.listing
                if is_given and _is_always_listed(name, file, key) and name not in field_of(init, key, list):
                    missing.append(str(file.relative_to(files.root)))
    return missing


def check_instructions(job: Job, folder: RunFolder) -> None:
    """Raises `NotMeasuredError` if the session's transcript shows that the model had no instructions.

    The trace does not tell. A run that was stopped before its transcript was written passes.
    """
    expected = []
    for files in job.projects:
        expected += _read_at_the_start(files)
    if not expected:
        return
    has_model_turn = False
    for transcript in (*folder.config.glob("projects/*/*.jsonl"), *folder.config.glob("*.jsonl")):
        with transcript.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                entry = parse_event(line) or {}
                has_model_turn = has_model_turn or is_model_turn(entry)
                for file in field_of(field_of(entry, "attachment", dict), "files", list):
                    if field_of(file, "path", str).endswith(f"/{folder.workspace.name}/{expected[0]}"):
                        return
    if has_model_turn:
        message = (
            f"the project did not load: Claude Code left out {expected[0]}; "
            "it may be too large, or managed settings may exclude it"
        )
        raise NotMeasuredError(Ending.BROKEN, message)


def _is_always_listed(name: str, file: Path, key: str) -> bool:
    header = components.frontmatter_of(file)
    if key == "agents" and "description:" not in header:
        return False
    return bool(_PLAIN_NAME.fullmatch(name)) and not _UNLISTED.search(header)


def _read_at_the_start(files: ProjectFiles) -> list[str]:
    """The instruction files that every run is given, with `CLAUDE.md` first."""
    names = [name for name in (INSTRUCTIONS, f"{FOLDER}/{INSTRUCTIONS}") if name in files.listing]
    names += [name for name in files.names if name.startswith(f"{FOLDER}/rules/") and name.endswith(".md")]
    read = []
    for name in names:
        file = files.root / name
        has_text = bool(_COMMENT.sub("", components.body_of(file)).strip())
        if has_text and "paths" not in components.frontmatter_of(file):
            read.append(name)
    return read
