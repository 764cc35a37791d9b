"""Finds and checks what a case points at: its plugins, workspace, scaffold, history, folders and mocks."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import gathering, shown_path
from pytest_plugin_eval.model.suite import Plugin, Suite, with_dependencies
from pytest_plugin_eval.plugin.finding import marketplace_plugin, read_plugin
from pytest_plugin_eval.plugin.options import wrong_values
from pytest_plugin_eval.reading.documents import read_text
from pytest_plugin_eval.suite.draft import Draft, path_in
from pytest_plugin_eval.suite.lint.history import outdated_skills
from pytest_plugin_eval.suite.workspace_folder import WorkspaceError, clash_with, find_workspace, secret_in

TRANSCRIPT_LIMIT_BYTES = 64 * 1024 * 1024


def find_on_disk(draft: Draft, suite: Suite, values: Mapping[str, Any]) -> dict[str, Any]:
    """For each field that names something on disk, what it names. What is wrong goes to the draft."""
    plugins = plugins_of(draft, suite, values.get("plugins", ()))
    _check_plugin_options(draft, values.get("plugin_options", {}), plugins)
    return {
        "plugins": plugins,
        "workspace": _workspace(draft, suite, values.get("workspace", ""), values.get("files", {})),
        "scaffold_script": _named_file(draft, "scaffold_script", values.get("scaffold_script", "")),
        "history_file": _history_file(draft, values.get("history_file", ""), plugins),
        "add_dirs": _readable_folders(draft, suite, values.get("add_dirs", ())),
    }


def plugins_of(draft: Draft, suite: Suite, written: Sequence[str]) -> tuple[Plugin, ...]:
    """The plugins that the case lists, or else the suite's. Their problems go to the draft."""
    plugins = []
    if suite.plugin and not written:
        plugins.append(suite.plugin)
    start = draft.folder_of("plugins")
    for index, entry in enumerate(written):
        listed = marketplace_plugin(entry, start)
        folder = listed.path if listed else Path(os.path.normpath(start / entry))
        fault = _fault_of_plugin_folder(folder, draft.file, suite)
        if fault:
            draft.report(f"plugin {entry!r} {fault}", "plugins", index)
        elif listed:
            plugins.append(listed)
        elif suite.plugin and folder == suite.root:
            # `--eval-plugin` takes the enclosing plugin's place, also where a case spells that out.
            plugins.append(suite.plugin)
        else:
            plugins.append(read_plugin(folder))
    for plugin in plugins:
        draft.problems += plugin.problems
        for name, problem in plugin.unmet:
            if not any(other.is_called(name) for other in plugins):
                draft.problems.append(problem)
    return tuple(dict.fromkeys(plugins))


def mock_folders(folder: Path, suite: Suite) -> tuple[Path, ...]:
    """The `mocks/` folders that exist for a case in `folder`: the suite's, each group's, then its own."""
    places = [suite.eval_dir]
    if folder.is_relative_to(suite.eval_dir):
        for name in folder.relative_to(suite.eval_dir).parts:
            places.append(places[-1] / name)
    return tuple(place / "mocks" for place in places if os.path.isdir(place / "mocks"))


def _fault_of_plugin_folder(folder: Path, case_file: Path, suite: Suite) -> str | None:
    if not os.path.isdir(folder):
        return "is not a folder; give the path from the case's folder, as in ../.."
    is_in_scope = suite.scope is not None and folder.is_relative_to(suite.scope)
    if not folder.is_relative_to(suite.root) and not is_in_scope:
        return f"is outside {suite.root}; run pytest from a folder that holds both, or use --eval-plugin"
    if folder.is_relative_to(suite.eval_dir) and case_file.is_relative_to(folder):
        return f"is {shown_path(folder)}, which holds the case; name the plugin's root"
    return None


def _check_plugin_options(draft: Draft, written: Mapping[str, Any], plugins: tuple[Plugin, ...]) -> None:
    if not written or any(plugin.is_ambiguous for plugin in plugins):
        return
    for name, message in wrong_values(written, with_dependencies(plugins)):
        draft.report(message, "plugin_options", name)


def _workspace(draft: Draft, suite: Suite, written: str, files: Mapping[str, object]) -> Path | None:
    if not written:
        return None
    try:
        folder = find_workspace(written, draft.folder_of("workspace"), draft.file, suite)
    except WorkspaceError as error:
        draft.report(f"workspace {written!r} {error}", "workspace")
        return None
    clash = clash_with(folder, files)
    if clash:
        message = f"{clash!r} and workspace {written!r} need one name for a file and a folder; rename one"
        draft.report(message, "files", clash)
    return folder


def _named_file(draft: Draft, field: str, written: str) -> Path | None:
    if not written:
        return None
    try:
        return path_in(draft.folder_of(field), written)
    except ValueError as error:
        draft.report(f"{field} {error}", field)
        return None


def _history_file(draft: Draft, written: str, plugins: tuple[Plugin, ...]) -> Path | None:
    file = _named_file(draft, "history_file", written)
    if file is None:
        return None
    with gathering(draft.problems):
        turns = _turns_in(file)
        _check_turns(draft, written, turns)
        for name, (source, can_be_replaced) in outdated_skills(turns, plugins).items():
            outdated = f"{written!r} holds an earlier text of {name}"
            if can_be_replaced:
                message = f"{outdated}, so runs get today's {shown_path(source)} in its place"
                draft.report(message, "history_file", severity="warning")
            else:
                message = (
                    f"{outdated}, which the model would see in place of today's {shown_path(source)}; "
                    "record the history again, or end it before that text"
                )
                draft.report(message, "history_file")
    return file


def _turns_in(transcript: Path) -> list[dict[str, Any]]:
    turns = []
    for line in read_text(transcript, limit_bytes=TRANSCRIPT_LIMIT_BYTES).split("\n"):
        with contextlib.suppress(ValueError, RecursionError):
            event = json.loads(line)
            if isinstance(event, dict) and event.get("type") in ("user", "assistant"):
                turns.append(event)
    return turns


def _check_turns(draft: Draft, written: str, turns: list[dict[str, Any]]) -> None:
    """Report a transcript that Claude Code would refuse, or would silently resume only a part of."""
    advice = "copy a session's transcript from ~/.claude/projects/"
    if not turns:
        draft.report(f"history_file {written!r} has no turn to resume; {advice}", "history_file")
    elif not all("uuid" in turn and "parentUuid" in turn for turn in turns[1:]):
        message = f"turns of {written!r} have no uuid or parentUuid, so earlier ones are lost; {advice}"
        draft.report(message, "history_file")
    elif turns[0]["type"] == "assistant":
        message = f"{written!r} has no opening prompt, as in a run's trace; {advice}"
        draft.report(message, "history_file", severity="warning")


def _readable_folders(draft: Draft, suite: Suite, written: Sequence[str]) -> tuple[Path, ...]:
    """The folders of `add_dirs`. None of them may show the agent how it is graded."""
    folders = []
    for index, entry in enumerate(written):
        try:
            folder = path_in(draft.folder_of("add_dirs"), entry, want_folder=True)
        except ValueError as error:
            draft.report(f"add_dirs entry {error}", "add_dirs", index)
            continue
        shown = None
        if _shows_the_case(folder.resolve(), draft.file.parent):
            shown = "the case's own files"
        elif "add_dirs" in draft.inherited:  # from a group, it can reach other cases too
            shown = secret_in(folder, suite)
        if shown:
            message = f"add_dirs entry {entry!r} would show the agent {shown}"
            draft.report(f"{message}; name a folder that holds only fixtures", "add_dirs", index)
        else:
            folders.append(folder)
    return tuple(folders)


def _shows_the_case(folder: Path, case_folder: Path) -> bool:
    """Whether the folder holds the case, or lies in its graders or mocks."""
    if case_folder.resolve().is_relative_to(folder):
        return True
    return any(folder.is_relative_to(os.path.realpath(case_folder / name)) for name in ("graders", "mocks"))
