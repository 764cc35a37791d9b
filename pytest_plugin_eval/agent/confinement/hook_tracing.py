"""Runs under `strace` the hooks that cannot be made to report on themselves, such as compiled ones."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from pytest_plugin_eval.agent.confinement import hook_watch
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.plugin.declared_hooks import CommandHook

PREFIX = "CLAUDE_CODE_SHELL_PREFIX"
# `-D` leaves the hook in Claude Code's hands. With a `status`, each call is written as one whole line.
_OPTIONS = (
    *("-D", "-f", "-qq", "--seccomp-bpf", "-e", "signal=none", "-e", "status=!detached"),
    *("-e", "trace=%file,%process,connect,bind"),
)
_FILLED_IN = re.compile(r"\$\{[^{}]*\}")  # Claude Code may put in a value, as for `${user_config.name}`


def why_not(hook: CommandHook) -> str | None:
    """What must change before this hook can be traced."""
    if not hook.uses_shell:
        return "declare it without `args`"
    if PREFIX in environment.inherited():
        return f"unset {PREFIX}"
    if _working_strace(environment.inherited().get("PATH", os.defpath)) is None:
        return "run it on Linux with a working `strace`"
    return None


def install(folder: RunFolder, hooks: Iterable[CommandHook]) -> dict[str, str]:
    """Return the variable that has these hooks traced, as far as they can be."""
    patterns = [_pattern(hook.command) for hook in hooks if why_not(hook) is None]
    strace = patterns and _working_strace(environment.inherited().get("PATH", os.defpath))
    if not strace:
        return {}
    traces = traces_folder(folder)
    traces.mkdir(parents=True, exist_ok=True)
    text = Path(__file__).with_name("trace_hook.sh").read_text("utf-8")
    values = {
        "STRACE": shlex.join([strace, *_OPTIONS]),
        "TRACES": shlex.quote(str(traces)),
        "PATTERNS": " | ".join(patterns),
    }
    script = folder.shell / "trace_hook.sh"  # Bash's commands pass through it too, so they must see it
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_bytes(os.fsencode(re.sub("@([A-Z]+)@", lambda found: values[found[1]], text)))
    script.chmod(0o755)
    return {PREFIX: str(script)}


def traces_folder(folder: RunFolder) -> Path:
    return hook_watch.place(folder) / "traces"


def _pattern(command: str) -> str:
    return "*".join(map(shlex.quote, _FILLED_IN.split(command)))


@functools.cache
def _working_strace(path: str) -> str | None:
    """A container may forbid tracing."""
    strace = shutil.which("strace", path=path)
    if strace is None:
        return None
    try:
        done = subprocess.run([strace, *_OPTIONS, "/bin/sh", "-c", ":"], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.path.abspath(strace) if done.returncode == 0 and b"execve(" in done.stderr else None
