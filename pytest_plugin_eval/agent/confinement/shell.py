"""Sets a run up so that a command does what it does in the author's terminal."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.confinement import (
    command_requests,
    git_settings,
    permissions,
    placeholders,
    python_start_up,
    stand_ins,
    watched_hooks,
)
from pytest_plugin_eval.agent.confinement.openings import search_path
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.grading.sandbox_paths import NAMES
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.programs import toolchains
from pytest_plugin_eval.host.run_folder import HOOKS_PATH_INDEX, RunFolder
from pytest_plugin_eval.plugin.project.variables import export_line

_FOLDER_WALKERS = ("cp", "egrep", "fgrep", "find", "grep", "ls", "rg", "tar")


@dataclass(frozen=True, kw_only=True)
class ShellSetUp:
    """What to add to a run's environment and settings, for its commands."""

    env: Mapping[str, str]
    settings: Mapping[str, Any] = field(default_factory=dict)


def set_up(job: Job, folder: RunFolder, claude: Path, env: Mapping[str, str]) -> ShellSetUp:
    """Choose the run's PATH and, if it may run commands, prepare its sandbox."""
    path = search_path(job, env.get("PATH", os.defpath))
    toolchains.share_user_packages(folder.home)
    own_path = stand_ins.path_for_hooks(job, folder, path)
    own_env = {"PATH": own_path, **watched_hooks.variables(job, folder, own_path)}
    if not job.grants.needs_sandbox:
        return ShellSetUp(env=own_env)
    env = {**env, "PATH": path}
    openings = permissions.openings(job, folder, env)
    if not any(map(real(claude).is_relative_to, openings.paths)):
        openings = replace(openings, paths=[*openings.paths, real(claude)])  # the shell's `rg` runs it
    sandbox = permissions.sandbox_settings(job, folder, env, openings)
    stand_ins.open_to_bash(job, folder, sandbox)
    placeholders.hide_from_git(folder)
    for needed in folder.config_for_bash:  # the sandbox opens only what exists
        needed.mkdir(parents=True, exist_ok=True)
    prelude = _write_prelude(job, folder, path, openings.links)
    return ShellSetUp(env={**own_env, "CLAUDE_ENV_FILE": str(prelude)}, settings={"sandbox": sandbox})


def _write_prelude(job: Job, folder: RunFolder, path: str, links: Mapping[Path, str]) -> Path:
    """Write the script that the shell runs before each command, inside the sandbox."""
    lines = [_restore_link(link, target) for link, target in links.items()]
    lines += _set_up_python(folder)
    lines += _set_up_git(folder, path)
    lines += _pass_placeholders(folder, path)
    lines += _keep_tmp(folder, path)
    lines += spare_side_requests(job)
    if job.grants.reaches_network:
        lines += command_requests.prelude_lines(folder, path)
    lines.append(f"export TMPDIR={_quote(folder.tmp)}")  # as hooks have it, and not a folder below
    lines += stand_ins.prelude_lines(job, folder)
    if job.project_env.ordinary:
        lines.append(export_line(job.project_env.ordinary))
    lines.append("true")
    return _write_script(folder.shell / "prelude.sh", lines)


def _restore_link(link: Path, target: str) -> str:
    """A line that makes a hidden link again.

    Claude Code opens only real paths. A command sees a hidden folder as an empty one that it may write to.
    """
    place, parent, target = map(_quote, (link, link.parent, target))
    return f"[ -L {place} ] || {{ mkdir -p {parent} && ln -s -- {target} {place}; }} 2>/dev/null"


def _set_up_python(folder: RunFolder) -> list[str]:
    """Return the lines that take away what watches hooks, and keep the placeholders from Python."""
    folders = [toolchains.variables().get("PYTHONPATH", "")]
    if sys.platform == "linux":
        names = {Path(name).name for name in (*NAMES, "config.lock")}
        python_start_up.install(folder.shell / "python", "past_placeholders", "/".join(sorted(names)))
        folders.insert(0, str(folder.shell / "python"))
    python_path = os.pathsep.join(filter(None, folders))
    lines = ["unset BASH_ENV NODE_OPTIONS PYTHONPATH"]
    if python_path:
        lines.append(f"export PYTHONPATH={_quote(python_path)}")
    return lines


def _set_up_git(folder: RunFolder, path: str) -> list[str]:
    """Write the stand-in for git, and return the lines that put it on PATH."""
    git = shutil.which("git", path=path)
    if git is None:
        return []
    first_line, *script = Path(__file__).with_name("git_in_sandbox.sh").read_text("utf-8").splitlines()
    values = {"REAL_GIT": git, "WORKSPACE": folder.workspace, "COPIES": git_settings.copies_folder(folder)}
    assignments = [f"{name}={_quote(value)}" for name, value in values.items()]
    stand_in = _write_script(folder.shell / "bin" / "git", [first_line, *assignments, *script])
    return [
        f'export PATH={_quote(stand_in.parent)}:"$PATH"',
        # A repository's hooks are switched off for git outside the sandbox only.
        f"export GIT_CONFIG_KEY_{HOOKS_PATH_INDEX}=outside.hooksPath",
    ]


def _pass_placeholders(folder: RunFolder, path: str) -> list[str]:
    """Wrap the programs that would report the sandbox's placeholders, and return the lines that use them."""
    if sys.platform != "linux":
        return []
    script = Path(__file__).with_name("past_placeholders.sh").read_text("utf-8").splitlines()
    script.insert(0, f"_workspace={_quote(folder.workspace)}")
    load = f". {_quote(_write_script(folder.shell / 'past_placeholders.sh', script))}"
    wrappers = folder.shell / "walkers"
    for name in _FOLDER_WALKERS:
        program = shutil.which(name, path=path)
        if program:
            call = f'_past_placeholders {name} {_quote(program)} "$@"'
            _write_script(wrappers / name, ["#!/bin/sh", load, call])
    lines = [load, f'export PATH={_quote(wrappers)}:"$PATH"']
    # Claude Code makes functions of these, which run its own search programs.
    for name in ("find", "grep", "rg"):
        wrapper = f'{name}() {{ _past_placeholders {name} _plain_{name} "$@"; }}'
        lines.append(
            f'_code=$(typeset -f {name} 2>/dev/null) && eval "_plain_$_code" && eval {_quote(wrapper)}'
        )
    return lines


def _keep_tmp(folder: RunFolder, path: str) -> list[str]:
    """Return the line that carries /tmp over from one command to the next."""
    script = Path(__file__).with_name("keep_tmp.sh").read_text("utf-8").splitlines()
    script.insert(0, f"PATH={_quote(path)}")  # or it would call a stand-in for `cp` or `rm`
    keep = f"sh {_quote(_write_script(folder.shell / 'keep_tmp.sh', script))} {_quote(folder.tmp / '.kept')}"
    leave = f'{keep} save "$_tmp_at_start" 2>/dev/null'
    return [f"_tmp_at_start=$({keep} restore 2>/dev/null) && trap {shlex.quote(leave)} EXIT"]


def spare_side_requests(job: Job) -> list[str]:
    """Return the lines that keep npm and pip from requests that they do as well without.

    The sandbox would refuse those, and a command that then failed would seem to have lacked the network.
    """
    lines = ["export npm_config_update_notifier=false PIP_DISABLE_PIP_VERSION_CHECK=1"]
    if not job.grants.has("WebFetch"):
        lines.append("export npm_config_audit=false")
    return lines


def _write_script(path: Path, lines: list[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    path.chmod(0o755)
    return path


def _quote(value: object) -> str:
    return shlex.quote(str(value))
