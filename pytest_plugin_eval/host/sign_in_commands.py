"""The user's own sign-in commands, which Claude Code starts from inside a run.

They keep their state in the real home, and talk to the desktop's keyring or browser.
"""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

# A run changes or drops these. None is a secret, since the values are written to a file.
_OF_THE_USERS_SESSION = (
    *("PATH", "TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "BROWSER"),
    *("SSH_AUTH_SOCK", "GNUPGHOME", "PASSWORD_STORE_DIR", "VAULT_ADDR", "VAULT_NAMESPACE", "OP_ACCOUNT"),
    *("CLAUDE_CONFIG_DIR", "GIT_CONFIG_COUNT", "GIT_CONFIG_NOSYSTEM"),
)
_CREDENTIAL_PROCESS = re.compile(rb"^[ \t]*credential_process[ \t]*=(.*?)([ \t][;#].*)?\r?$", re.MULTILINE)


def as_the_user(command: str) -> str:
    """A shell command that runs `command` in the user's folder, home and desktop session."""
    given = {name: os.environ[name] for name in _OF_THE_USERS_SESSION if name in os.environ}
    missing = [name for name in _OF_THE_USERS_SESSION if name not in given]
    assignments = [f"{name}={value}" for name, value in {**given, "HOME": Path.home()}.items()]
    steps = [["cd", os.getcwd()], ["export", *assignments]]
    if missing:
        steps.append(["unset", *missing])
    return "; ".join([*map(shlex.join, steps), command])


def aws_file_for_run(original: Path, folder: Path) -> Path:
    """An AWS file whose `credential_process` commands run as the user. Without any, the original."""
    try:
        content = original.read_bytes()
    except OSError:  # the AWS SDK goes on without it too
        return original
    if not _CREDENTIAL_PROCESS.search(content):
        return original
    folder.mkdir(exist_ok=True)

    def through_script(line: re.Match[bytes]) -> bytes:
        script = folder / f"process-{line.start()}.sh"
        script.write_bytes(os.fsencode(as_the_user(os.fsdecode(line[1]))))
        return os.fsencode(f"credential_process = /bin/sh {shlex.quote(str(script))}")

    copy = folder / "profiles"
    copy.write_bytes(_CREDENTIAL_PROCESS.sub(through_script, content))
    return copy
