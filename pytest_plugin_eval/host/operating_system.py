"""What runs need from the operating system."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from pathlib import Path

NEEDS_POSIX = (
    "running Claude Code in isolation needs Linux or macOS; on Windows, run pytest inside WSL 2. "
    "`pytest --collect-only` checks a suite on any system"
)
_KERNEL_SETTINGS = Path("/proc/sys/kernel")
_APPARMOR_PROFILES = Path("/etc/apparmor.d")
_RESTRICTION = "apparmor_restrict_unprivileged_userns"
_BWRAP_PROFILE = "bwrap-userns-restrict"
_REFUSED = re.compile("not permitted|permission denied|no permissions|capability-restricted", re.IGNORECASE)


def can_run() -> bool:
    """Whether this system has the process groups, file locks and signals that runs rely on."""
    return os.name == "posix" and all(importlib.util.find_spec(name) for name in ("fcntl", "resource"))


def sandbox_advice(cause: str) -> str:
    """The way out, given the error with which the sandbox failed."""
    if sys.platform != "linux":
        return "Check that no other sandbox encloses pytest, since macOS cannot nest them."
    commands = _apparmor_commands()
    if commands and _REFUSED.search(cause):
        steps = "".join(f"\n  sudo {command}" for command in commands)
        return f"AppArmor restricts user namespaces here. To lift that until the next restart:{steps}"
    return "On Linux, install bubblewrap and socat; in a container, allow user namespaces."


def _apparmor_commands() -> list[str]:
    """Ubuntu restricts namespaces in two ways: by a kernel setting, and since 25.04 by a profile."""
    try:
        is_restricted = (_KERNEL_SETTINGS / _RESTRICTION).read_text().strip() == "1"
    except OSError:
        return []
    commands = []
    if is_restricted:
        commands.append(f"sysctl -w kernel.{_RESTRICTION}=0")
    profile = _APPARMOR_PROFILES / _BWRAP_PROFILE
    if profile.exists() and not (_APPARMOR_PROFILES / "disable" / _BWRAP_PROFILE).exists():
        commands.append(f"apparmor_parser -R {profile}")
    return commands
