"""Tells whether Claude Code loaded the project, since it passes over one without a word."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.project.due_hooks import skipped_event
from pytest_plugin_eval.agent.project.missed_files import missed_file
from pytest_plugin_eval.agent.project.nested_skills import folder_reached, folders_with_skills
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event, conversation, is_model_turn, parse_event, parse_events
from pytest_plugin_eval.plugin import components
from pytest_plugin_eval.plugin.declared_hooks import Hook, hooks_of
from pytest_plugin_eval.plugin.dropped_hooks import is_mistake
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.plugin.project.layout import FOLDER, INSTRUCTIONS, SETTINGS, read_project

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w:-]*", re.ASCII)
# Claude Code does not list these at the start.
_UNLISTED = re.compile(r"^\s*(paths|user-invocable)\s*:", re.MULTILINE)
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_BAD_MATCHER = re.compile(r"^\S+ \[DEBUG\] Invalid regex pattern in hook matcher: (.*)", re.MULTILINE)
_SKIPPED_HOOK = re.compile(
    rf"^\S+ \[ERROR\] Invalid setting skipped .*?/{SETTINGS}: (hooks\b.*)", re.MULTILINE
)


@dataclass(frozen=True, kw_only=True)
class Loadable:
    """What Claude Code should load from a workspace: a project's files, a fixture's own, or both.

    It is noted before the run, which may change the workspace.
    """

    instructions: tuple[str, ...]  # that every run is given, with `CLAUDE.md` first
    parts: tuple[tuple[str, str, str], ...]  # the list of the first event, the name in it, and the file
    hooks: tuple[Hook, ...]
    case: Case
    folders_without_their_skills: tuple[str, ...] = ()
    projects: tuple[ProjectFiles, ...] = ()


def loadable(job: Job, files: ProjectFiles | None) -> Loadable | None:
    """What this run should load of the project that its filled workspace holds. None without one."""
    if files is None:
        return None
    return Loadable(
        instructions=tuple(_read_at_the_start(files)),
        parts=tuple(_listed_parts(files)),
        hooks=tuple(hooks_of(read_project(files.root))),
        case=job.case,
        folders_without_their_skills=folders_with_skills(files.names) if job.grants.needs_sandbox else (),
        projects=job.projects,
    )


def parts_not_loaded(projects: Iterable[ProjectFiles], init: Event) -> list[str]:
    """The skills, commands and agents that the session which began with this event should have, and lacks."""
    missing = []
    for files in projects:
        missing += _unlisted(_listed_parts(files), init)
    return missing


def check_loaded(expected: Loadable | None, folder: RunFolder, trace: str, begun: Collection[str]) -> None:
    """Raises `NotMeasuredError` if the ended run lacked any of it. `begun` names the hooks that began."""
    if expected is None:
        return
    events = parse_events(trace)
    init = next((event for event in events if kind_of(event) == "init"), None)
    if init is None:
        return
    missing = _unlisted(expected.parts, init)
    if missing:
        raise _not_loaded(f"left out {', '.join(missing)}")
    if expected.folders_without_their_skills:
        reached = folder_reached(
            expected.folders_without_their_skills, conversation(events), folder.workspace
        )
        if reached:
            raise _not_loaded(
                f"leaves out {reached}/{FOLDER}/skills when Bash is granted, and the run worked there; "
                "drop that grant, or test that folder as a project of its own"
            )
    for project in expected.projects:
        missed = missed_file(project, conversation(events), folder.workspace)
        if missed:
            message = (
                f"a script of the project needs {missed}, which was not copied; "
                f"name it in that script as $CLAUDE_PROJECT_DIR/{missed}, if only in a comment"
            )
            raise NotMeasuredError(Ending.BROKEN, message)
    log = _log_of(folder)
    for message in _SKIPPED_HOOK.findall(log):
        if is_mistake(message):
            raise _not_loaded(f"left out a hook of {SETTINGS}: {message}")
    matcher = _BAD_MATCHER.search(log)
    if matcher and any(hook.matcher == matcher[1] for hook in expected.hooks):
        raise _not_loaded(f"left out a hook of {SETTINGS}, since its matcher is no regex: {matcher[1]}")
    if any(map(is_model_turn, events)):
        event = skipped_event(expected.hooks, events, case=expected.case, begun=begun, log=log)
        if event:
            raise _not_loaded(f"ran no {event} hook of {SETTINGS}; managed settings may forbid it")
    has_model_turn, instructions = _read_transcripts(folder)
    if not has_model_turn:  # as when it was stopped before its transcript was written
        return
    if expected.instructions:
        first = expected.instructions[0]
        if not any(path.endswith(f"/{folder.workspace.name}/{first}") for path in instructions):
            raise _not_loaded(f"left out {first}; it may be too large, or managed settings may exclude it")


def _not_loaded(cause: str) -> NotMeasuredError:
    return NotMeasuredError(Ending.BROKEN, f"the project did not load: Claude Code {cause}")


def _log_of(folder: RunFolder) -> str:
    """Claude Code's debug log. Only that tells of a hook entry that it passed over."""
    log = folder.config / DebugLog.FILE_NAME
    if not log.is_file():
        return ""
    return log.read_text("utf-8", "replace")


def _read_transcripts(folder: RunFolder) -> tuple[bool, list[str]]:
    """Whether the model had a turn, and the files of instructions that it got. The trace does not tell."""
    has_model_turn = False
    paths = []
    for transcript in (*folder.config.glob("projects/*/*.jsonl"), *folder.config.glob("*.jsonl")):
        with transcript.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                entry = parse_event(line) or {}
                has_model_turn = has_model_turn or is_model_turn(entry)
                for file in field_of(field_of(entry, "attachment", dict), "files", list):
                    paths.append(field_of(file, "path", str))
    return has_model_turn, paths


def _listed_parts(files: ProjectFiles) -> list[tuple[str, str, str]]:
    """The skills, commands and agents that a session's first event should name, as in `Loadable.parts`."""
    project = read_project(files.root)
    by_list = {
        "slash_commands": {**components.command_files(project), **components.skill_files(project)},
        "agents": components.agent_files(project),
    }
    found = []
    for key, parts in by_list.items():
        for full_name, file in parts.items():
            name, path = components.called_name(project, full_name), str(file.relative_to(files.root))
            if path in files.listing and _is_always_listed(name, file, key):
                found.append((key, name, path))
    return found


def _unlisted(parts: Iterable[tuple[str, str, str]], init: Event) -> list[str]:
    return [path for key, name, path in parts if name not in field_of(init, key, list)]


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
