"""What a case points at: its plugins, scaffold, history, readable folders and mocks."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import shown_path
from pytest_plugin_eval.model.case import Plugin, Suite, with_dependencies
from pytest_plugin_eval.plugin.finding import marketplace_plugin, read_plugin
from pytest_plugin_eval.plugin.options import wrong_values
from pytest_plugin_eval.reading.documents import read_text
from pytest_plugin_eval.suite.draft import Draft, path_in
from pytest_plugin_eval.suite.lint.history import outdated_skills

TRANSCRIPT_LIMIT_BYTES = 64 * 1024 * 1024


def plugins_of(draft: Draft, suite: Suite, written: list[str]) -> tuple[Plugin, ...]:
    """Those that the case lists, or else the suite's."""
    plugins = [suite.plugin] if suite.plugin and not written else []
    for index, entry in enumerate(written):
        listed = marketplace_plugin(entry, draft.file.parent)
        folder = listed.path if listed else Path(os.path.normpath(draft.file.parent / entry))
        if not os.path.isdir(folder):
            message = f"plugin {entry!r} is not a folder; give the path from the case's folder, as in ../.."
        elif not any(folder.is_relative_to(limit) for limit in (suite.root, suite.scope) if limit):
            message = (
                f"plugin {entry!r} is outside {suite.root}; "
                "run pytest from a folder that holds both, or use --eval-plugin"
            )
        elif folder.is_relative_to(suite.eval_dir) and draft.file.is_relative_to(folder):
            message = (
                f"plugin {entry!r} is {shown_path(folder)}, which holds the case; name the plugin's root"
            )
        elif listed:
            plugins.append(listed)
            continue
        else:
            # `--eval-plugin` takes the enclosing plugin's place, also where a case spells that out.
            plugins.append(suite.plugin if suite.plugin and folder == suite.root else read_plugin(folder))
            continue
        draft.report(message, "plugins", index)
    for plugin in plugins:
        draft.problems += plugin.problems
        for name, problem in plugin.unmet:
            if not any(other.is_called(name) for other in plugins):
                draft.problems.append(problem)
    return tuple(dict.fromkeys(plugins))


def plugin_options(draft: Draft, written: dict[str, Any], plugins: tuple[Plugin, ...]) -> dict[str, Any]:
    if written and not any(plugin.is_ambiguous for plugin in plugins):
        for name, message in wrong_values(written, with_dependencies(plugins)):
            draft.report(message, "plugin_options", name)
    return written


def named_file(draft: Draft, field: str, written: str) -> Path | None:
    try:
        return path_in(draft.file.parent, written) if written else None
    except ValueError as error:
        draft.report(f"{field} {error}", field)
        return None


def history_file(draft: Draft, written: str, plugins: tuple[Plugin, ...] = ()) -> Path | None:
    """Claude Code refuses some transcripts, and silently resumes only a part of others."""
    file = named_file(draft, "history_file", written)
    if file is None:
        return None
    with draft.gathering():
        turns = []
        for line in read_text(file, limit_bytes=TRANSCRIPT_LIMIT_BYTES).split("\n"):
            with contextlib.suppress(ValueError, RecursionError):
                event = json.loads(line)
                if isinstance(event, dict) and event.get("type") in ("user", "assistant"):
                    turns.append(event)
        advice = "copy a session's transcript from ~/.claude/projects/"
        if not turns:
            draft.report(f"history_file {written!r} has no turn to resume; {advice}", "history_file")
        elif len(turns) > 1 and not all("uuid" in turn and "parentUuid" in turn for turn in turns[1:]):
            message = f"turns of {written!r} have no uuid or parentUuid, so earlier ones are lost; {advice}"
            draft.report(message, "history_file")
        elif turns[0]["type"] == "assistant":
            message = f"{written!r} has no opening prompt, as in a run's trace; {advice}"
            draft.report(message, "history_file", severity="warning")
        for name, source in outdated_skills(turns, plugins).items():
            message = (
                f"{written!r} holds an earlier text of {name}, so the model sees that and not today's "
                f"{shown_path(source)}; record the history again, or end it before the skill is loaded"
            )
            draft.report(message, "history_file", severity="warning")
    return file


def readable_folders(draft: Draft, written: list[str]) -> tuple[Path, ...]:
    """`add_dirs`, none of which may show the agent how it is graded."""
    case = draft.file.parent
    folders = []
    for index, entry in enumerate(written):
        try:
            folder = path_in(case, entry, want_folder=True)
        except ValueError as error:
            draft.report(f"add_dirs entry {error}", "add_dirs", index)
            continue
        real = folder.resolve()
        private = (Path(os.path.realpath(case / name)) for name in ("graders", "mocks"))
        if case.resolve().is_relative_to(real) or any(map(real.is_relative_to, private)):
            message = f"add_dirs entry {entry!r} would show the agent the case's own files"
            draft.report(f"{message}; name a folder that holds only fixtures", "add_dirs", index)
        else:
            folders.append(folder)
    return tuple(folders)


def mock_folders(folder: Path, suite: Suite) -> tuple[Path, ...]:
    """The suite's `mocks/`, each group's, then the case's."""
    inner = folder.relative_to(suite.eval_dir).parts if folder.is_relative_to(suite.eval_dir) else ()
    places = (suite.eval_dir.joinpath(*inner[:depth], "mocks") for depth in range(len(inner) + 1))
    return tuple(filter(os.path.isdir, places))
