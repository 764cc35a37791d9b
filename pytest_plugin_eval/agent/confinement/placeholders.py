"""Keeps the sandbox's placeholder files out of git and out of a run's results.

On Linux, Claude Code protects a path that does not exist by mounting something on it. So while a command
runs, the workspace holds files that nobody made, and a run that is killed leaves them behind.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.grading.sandbox_paths import NAMES, paths_named
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.files import Manifest
from pytest_plugin_eval.model.run import Run

# Few real folders have all the names of one of these groups.
_TELLTALES = ((".ripgreprc", ".zprofile", ".gitmodules"), ("scheduled_tasks.json", "loop.md", "routines"))
# In JavaScript, Ruby or Perl: the top of the workspace is listed or copied.
_CODE_LISTS_THE_TOP = re.compile(
    r"""\b(readdir|opendir|cp|copy|cp_r|entries|children)(Sync)?\( *"""
    r"""(["'`]\./?["'`]|process\.cwd\(\)|Dir\.pwd)"""
)
_CODE_TESTS = re.compile(
    r"\b(existsSync|pathExists|(access|l?stat)Sync|file_exists)\b|fs\S*\.(access|stat)\(|\.exist\?"
)
_IN_HOME_OR_A_COMMENT = re.compile(r"(?i)home|~/|^\s*(#|//|/?\*)")
_ALL_DOT_FILES = re.compile(r"(\./)?\.(\[[!^]\.\]|\?\?)?\*")
_MAX_SEARCHED_BYTES = 8 << 20
_IN_A_REPOSITORY = re.compile(
    r"(^|/)\.git/(.*/)?(config\.lock|config\.worktree|alternates|commondir|\.claude-sandbox-\w+)$"
)


def absent_names(folder: RunFolder) -> list[str]:
    """The names that will be placeholders. A file that the scaffold made is real."""
    return [name for name in NAMES if not os.path.lexists(folder.workspace / name)]


def hide_from_git(folder: RunFolder) -> None:
    """Ignore them in the workspace's repository, present or future, and in the one around the workspace."""
    names = absent_names(folder)
    own_rules = ""
    with contextlib.suppress(OSError, ValueError):
        own_rules = (folder.home / ".config/git/ignore").read_text("utf-8")
    folder.shell.mkdir(exist_ok=True)
    for place, rules in (
        ("workspace", [f"/{name}" for name in names]),
        ("home", ["/*", "!/cwd", *(f"/cwd/{name}" for name in names)]),
    ):
        ignore = folder.shell / f"{place}.ignore"
        ignore.write_text("\n".join([own_rules, *rules, ".cc-writes", ""]), "utf-8")
        (folder.shell / f"{place}.gitconfig").write_text(f'[core]\n\texcludesFile = "{ignore}"\n', "utf-8")


def without_placeholders(before: Manifest, after: Manifest, workspace: Path) -> Manifest:
    """Take the placeholders that a killed run left behind out of its manifest."""
    kept = {}
    for path, state in after.items():
        is_new_and_empty = path not in before and state.kind == "file" and not state.size
        if not (is_new_and_empty and _is_placeholder(path, workspace)):
            kept[path] = state
    return kept


def _is_placeholder(path: str, workspace: Path) -> bool:
    """Whether a new, empty file is the sandbox's. One that a command made with `touch` is writable."""
    if _IN_A_REPOSITORY.search(path):
        return True
    is_protected = any(f"/{path}".endswith(f"/{name}") for name in NAMES) or "/.claude/" in f"/{path}"
    return is_protected and not (workspace / path).lstat().st_mode & stat.S_IWUSR


def where_they_showed(run: Run, scripts: Sequence[Script]) -> str | None:
    """Say where a command met the placeholders, in a way that no wrapper prevents."""
    known = "\n".join([*run.files.before, run.prompt, *(script.text for script in scripts)])
    telltales = [group for group in _TELLTALES if not all(name in known for name in group)]
    texts = {"the names of the files that the run made": "\n".join(run.created_files)}
    texts["a command's output"] = "\n".join(
        call.result or "" for call in run.tool_calls if call.name == "Bash"
    )
    room = _MAX_SEARCHED_BYTES
    for path in (*run.created_files, *run.changed_files):
        state = run.files.after[path]
        if state.kind != "link" and state.size <= room and not path.startswith(".git/"):
            room -= max(state.size, 1 << 16)  # which also limits the number of files
            texts[path] = run.read_bytes(path).decode("latin-1")
    for where, text in texts.items():
        if any(all(name in text for name in group) for group in telltales):
            return where
    return _test_for_one(run, scripts) or _listing(scripts)


def _test_for_one(run: Run, scripts: Sequence[Script]) -> str | None:
    """Find a test that is true of a placeholder. The shell's `-f` is not, and Python passes over them."""
    for script in scripts:
        for name in _tested_for(script):
            is_real = any(f"{file}/".startswith(f"{name}/") for file in run.files.after)
            if not is_real and name not in run.files.empty_folders:
                return f"a test for {name} in {script.name}"
    return None


def _tested_for(script: Script) -> Iterator[str]:
    if script.language == "other" and _CODE_TESTS.search(script.text):
        lines = [line for line in script.text.split("\n") if not _IN_HOME_OR_A_COMMENT.search(line)]
        yield from (name for name in paths_named("\n".join(lines)) if name in NAMES)
    for command in script.commands:
        if command.program not in ("[", "[[", "test"):
            continue
        for option, word in itertools.pairwise(command.call):
            path = script.expanded(word).rstrip("/")
            names = []
            if option in ("-e", "-r", "-w"):
                names = [*NAMES, ".claude"]
            elif option == "-d":  # the sandbox makes this folder, to hold placeholders
                names = [".claude"]
            if names and not re.match(r"~|\$\{?HOME", path):
                yield from (
                    name for name in paths_named(path, names) if name in names and path.endswith(name)
                )


def _listing(scripts: Sequence[Script]) -> str | None:
    """Find a listing of the workspace that is counted or copied, so that its names may not show."""
    for script in scripts:
        if any(each.program in ("cd", "pushd") for outer in script.lineage for each in outer.commands):
            continue
        if script.language == "other" and _CODE_LISTS_THE_TOP.search(script.text):
            return f"a listing in {script.name}"
        for command in script.commands:
            if command.program == "for" and any(map(_ALL_DOT_FILES.fullmatch, command.call)):
                return f"a loop in {script.name}"
    return None
