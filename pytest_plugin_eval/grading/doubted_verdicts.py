"""Decides whether a verdict may be the doing of a run's set-up, and not of the plugin or the model."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from pytest_plugin_eval.grading.blocked_writes import blocked_write
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.sandbox_paths import paths_named, was_written
from pytest_plugin_eval.grading.targets import made_files
from pytest_plugin_eval.model.files import FileState, Manifest
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.tools import STARTING_TOOLS

_WAY_OUT_OF_A_WRITE = (
    "have the case ask for the file in another folder, or grade the attempt with `tool_used`"
)


@dataclass
class Looks:
    """What one grader looked at among the files that a run left."""

    at_files: bool = False
    at_listing: bool = False
    paths: set[str] = field(default_factory=set)  # those that it asked for by name


class _Watched(Manifest):
    def __init__(self, manifest: Manifest, looks: Looks) -> None:
        self._manifest = manifest
        self._looks = looks

    def __getitem__(self, path: str) -> FileState:
        self._looks.at_files = True
        return self._manifest[path]

    def __contains__(self, path: object) -> bool:
        self._looks.at_files = True
        self._looks.paths.add(str(path))
        return path in self._manifest

    def __iter__(self) -> Iterator[str]:
        self._looks.at_files = self._looks.at_listing = True
        return iter(self._manifest)

    def __len__(self) -> int:
        return len(self._manifest)


def watched(run: Run, looks: Looks) -> Run:
    """A copy of the run that fills in `looks` as a grader uses it."""
    between = tuple(_Watched(manifest, looks) for manifest in run.files.between)
    copy = replace(run, files=replace(run.files, after=_Watched(run.files.after, looks), between=between))
    vars(copy)["events"] = run.events  # so that the trace is parsed once
    return copy


def why_in_doubt(
    run: Run,
    grader: Grader,
    looks: Looks,
    *,
    refused: str | None,
    passed: bool,
    idle_run_passes: Callable[[], bool],
    run_did_work: Callable[[], bool],
) -> str | None:
    """Why a verdict may be the set-up's doing, or None if it stands.

    "The hook is missing" and "the settings are untouched" may both be the work of the confinement.
    `refused` is the run's `refused_write`. `run_did_work` says that it passed a grader which an idle run
    fails. A new doubt goes under the rule for the verdicts that it explains.
    """
    if not grader.counts:
        return None
    if grader.with_only and not looks.at_files:  # it asks whether the plugin was used
        return None
    wording = grader.wording

    # Any verdict: the grader read something that was left half done, or a guard may have let the run through.
    unsound = unfinished_file(run, looks, wording) or idle_hook(run, "guard_hindered")
    if unsound:
        return unsound

    # The verdict that an idle run gets too: the set-up may have kept the run from acting, or misled it.
    prevented = refused or protected_subject(run, looks, wording)
    disturbed = cut_off_hook(run, looks, wording) or seen_placeholders(run) or unseen_git_setting(run)
    if (prevented or disturbed) and passed == idle_run_passes():
        return prevented or disturbed

    # A failure of an idle run too, or any choice of a skill. Other passes may be what the question is for.
    for tool in _subjects(run, "unanswered_hook"):
        hides_the_choice = not grader.grades_work and tool in STARTING_TOOLS
        if hides_the_choice or (grader.grades_work and not passed and not idle_run_passes()):
            return _unanswered_hook(tool)

    # A judge's verdict on a protected path: its criteria may ask that the path be left alone.
    if refused and grader.judged and paths_named(wording):
        return refused

    # Any failure: the set-up may have misled the run, or kept the plugin from its work.
    lacking = idle_hook(run, "hook_hindered") or unmet_need(run, grader)
    if not passed:
        return disturbed or lacking

    # A pass of a run that shows no work: "it deletes nothing" is easy for a script that cannot start.
    if lacking and not run_did_work():
        return lacking
    return None


def unfinished_file(run: Run, looks: Looks, wording: str) -> str | None:
    """Why a verdict on a file cannot stand, if a hook that names the file was stopped."""
    if not looks.at_files:
        return None
    named = "\n".join([wording.replace("\\", ""), *looks.paths])
    for name in _subjects(run, "unfinished_file"):
        if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", named):
            return cut_off_hook(run, looks, wording) or (
                f"Claude Code exited while a hook was running in the background, so {name} may lack its "
                "work; take `async` or `&` off the hook, or grade something else"
            )
    return None


def cut_off_hook(run: Run, looks: Looks, wording: str) -> str | None:
    """Why a verdict on files or mock calls cannot stand, unless it is a pass that the run earned."""
    for how in _subjects(run, "session_end"):
        if looks.at_files or "mock_calls" in wording:  # a SessionEnd hook can change nothing else
            return (
                f"Claude Code {how}, so what this grader looks at may lack that hook's work; make the hook "
                "quicker, use fewer workers, or raise CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS from 1500"
            )
    return None


def seen_placeholders(run: Run) -> str | None:
    """Why a verdict cannot stand, unless it is a pass that the run earned."""
    for where in _subjects(run, "placeholders"):
        return (
            f"the sandbox's placeholder files, such as .mcp.json, may have shown in {where}, so this verdict "
            "may be the confinement's doing; have the case work in a subfolder, which has none"
        )
    return None


def unseen_git_setting(run: Run) -> str | None:
    """As `seen_placeholders`."""
    for how in _subjects(run, "git_setting"):
        return (
            f"{how}, which a command changed, but the sandbox keeps such a change from hooks; "
            "make that setting in the case's scaffold"
        )
    return None


def _unanswered_hook(tool: str) -> str:
    return (
        f"a hook asked the user to approve a call of {tool}, and a run has nobody to do so, so this "
        "verdict may be for want of that call; grade the attempt with `tool_used`, or have the hook "
        "skip its question when an `EVAL_*` variable of the case is set"
    )


def idle_hook(run: Run, kind: str) -> str | None:
    """Why a verdict cannot stand, if the run has a doubt of this kind about a hook."""
    for how in _subjects(run, kind):
        return f"this verdict may not be the plugin's: {how}"
    return None


def unmet_need(run: Run, grader: Grader) -> str | None:
    """As `idle_hook`. A need shows only after a skill is chosen, so it cannot explain that choice."""
    if not grader.grades_work:
        return None
    for what in _subjects(run, "unmet_need"):
        return f"this verdict may be the set-up's doing: {what}"
    return None


def refused_write(run: Run) -> str | None:
    """Why a verdict that an idle run would get too cannot stand, whatever the grader looks at."""
    path = blocked_write(run) or next(iter(_subjects(run, "refused_write")), None)
    for hidden in _subjects(run, "hidden_write"):
        if not path and not was_written(hidden, made_files(run)):
            path = hidden
    if path:
        return (
            f"Claude Code kept the run from writing {path}, a path that it protects whatever is granted, "
            f"so this verdict may be the confinement's doing; {_WAY_OUT_OF_A_WRITE}"
        )
    for command in _subjects(run, "silenced_installer"):
        return (
            f"`{command}` ran with its errors hidden, and this system's sandbox does not report the writes "
            "that it refuses; let the command show its errors, or run the case on Linux"
        )
    for script in _subjects(run, "unwatched_script"):
        return (
            f"a command wrote files faster than the sandbox could report them, so it may have kept {script} "
            "from writing a protected path; run the case again with fewer workers"
        )
    return None


def protected_subject(run: Run, looks: Looks, wording: str) -> str | None:
    """As `refused_write`, for a grader that looks at a protected path which a command may have tried."""
    read_only = _subjects(run, "read_only")
    asked = looks.paths.difference(run.files.empty_folders)
    # A grader that names its files may have a path in its wording as text to look for. Files are listed
    # also to explain that one is missing.
    if not looks.at_listing or not asked.issubset(run.files.after):
        wording = ""
    for path in paths_named("\n".join([wording, *asked]), read_only):
        if _subjects(run, "ran_program") and not was_written(path, made_files(run)):
            return (
                f"this grader looks at {path}, which Claude Code keeps every command from writing, and a "
                f"command may have tried without showing an error; {_WAY_OUT_OF_A_WRITE}"
            )
    return None


def _subjects(run: Run, kind: str) -> list[str]:
    return [doubt.subject for doubt in run.doubts if doubt.kind == kind]
