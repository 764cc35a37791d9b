"""Sets a run up so that a command does what it does in the author's terminal."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.confinement import permissions, placeholders
from pytest_plugin_eval.agent.confinement.openings import search_path
from pytest_plugin_eval.agent.folder import HOOKS_PATH_INDEX, RunFolder
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.programs import toolchains


def set_up(
    job: Job, folder: RunFolder, claude: Path, env: Mapping[str, str], settings: dict[str, Any]
) -> dict[str, str]:
    """Add the sandbox to `settings` if the run needs one, and return the run's environment."""
    env = {**env, "PATH": search_path(job, env.get("PATH", os.defpath))}
    toolchains.share_user_packages(folder.home)
    if not job.grants.needs_sandbox:
        return env
    openings = permissions.openings(job, folder, env)
    if not any(map(real(claude).is_relative_to, openings.paths)):
        openings = replace(openings, paths=[*openings.paths, real(claude)])  # the shell's `rg` runs it
    settings["sandbox"] = permissions.sandbox_settings(job, folder, env, openings)
    placeholders.hide_from_git(folder)
    for path in folder.config_for_bash:  # the sandbox opens only what exists
        path.mkdir(parents=True, exist_ok=True)
    # The shell runs this before each command, inside the sandbox.
    lines = [
        *(_restore_link(link, target) for link, target in openings.links.items()),
        *_set_up_git(folder, env["PATH"]),
        *_keep_tmp(folder),
        "true",
    ]
    prelude = _write_script(folder.shell / "prelude.sh", lines)
    return {**env, "CLAUDE_ENV_FILE": str(prelude)}


def _restore_link(link: Path, target: str) -> str:
    """Claude Code opens only real paths. A hidden folder is an empty one of the command's own."""
    place, parent, target = map(_quote, (link, link.parent, target))
    return f"[ -L {place} ] || {{ mkdir -p {parent} && ln -s -- {target} {place}; }} 2>/dev/null"


def _set_up_git(folder: RunFolder, path: str) -> list[str]:
    git = shutil.which("git", path=path)
    if git is None:
        return []
    first_line, *script = Path(__file__).with_name("git_in_sandbox.sh").read_text("utf-8").splitlines()
    values = {"REAL_GIT": git, "WORKSPACE": folder.workspace, "COPIES": folder.tmp / ".git-settings"}
    assignments = [f"{name}={_quote(value)}" for name, value in values.items()]
    stand_in = _write_script(folder.shell / "bin" / "git", [first_line, *assignments, *script])
    return [
        f'export PATH={_quote(stand_in.parent)}:"$PATH"',
        # A repository's hooks are switched off for git outside the sandbox only.
        f"export GIT_CONFIG_KEY_{HOOKS_PATH_INDEX}=outside.hooksPath",
    ]


def _keep_tmp(folder: RunFolder) -> list[str]:
    script = Path(__file__).with_name("keep_tmp.sh").read_text("utf-8").splitlines()
    keep = f"sh {_quote(_write_script(folder.shell / 'keep_tmp.sh', script))} {_quote(folder.tmp / '.kept')}"
    leave = f'{keep} save "$_tmp_at_start" 2>/dev/null'
    return [f"_tmp_at_start=$({keep} restore 2>/dev/null) && trap {shlex.quote(leave)} EXIT"]


def _write_script(path: Path, lines: list[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    path.chmod(0o755)
    return path


def _quote(value: object) -> str:
    return shlex.quote(str(value))
