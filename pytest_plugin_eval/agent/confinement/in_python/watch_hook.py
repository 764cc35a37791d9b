"""Notes the programs and modules that a hook's Python did not find, even if it shows no error."""

from __future__ import annotations

import atexit
import os
import sys

_PROBES = ("--version", "-v", "-V", "version", "--help", "-h")
_LIBRARY = os.path.dirname(os.__file__)


def start(notes: str) -> None:
    if not os.environ.get("CLAUDE_PROJECT_DIR"):  # Claude Code sets it for hooks only
        return
    watcher = _Watcher(notes)
    atexit.register(watcher.see_exit)

    sys.addaudithook(watcher.see_event)


class _Watcher:
    def __init__(self, notes: str) -> None:
        self._notes = notes

    def see_event(self, event: str, details: tuple[object, ...]) -> None:
        """Note a call of a program that is absent, unless the caller expects that."""
        if event != "subprocess.Popen" or not isinstance(details[0], str):
            return
        name, arguments, _, env = details
        assert isinstance(name, str)
        folders = os.get_exec_path(env if isinstance(env, dict) else None)
        if "/" in name or any(os.path.exists(os.path.join(folder, name)) for folder in folders):
            return
        if isinstance(arguments, list) and len(arguments) == 2 and arguments[1] in _PROBES:
            return
        frame = sys._getframe(1)
        while frame.f_back and os.path.basename(frame.f_code.co_filename) == "subprocess.py":
            frame = frame.f_back
        if not frame.f_code.co_filename.startswith(_LIBRARY):
            self._note("call", name, frame.f_code.co_filename, frame.f_lineno)

    def see_exit(self) -> None:
        """Note the module whose absence ended this Python."""
        error = getattr(sys, "last_value", None)
        if isinstance(error, ModuleNotFoundError):
            import traceback

            text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
            self._note("module", error.name or "", sys.argv[0], 0, text)
        given = getattr(sys, "orig_argv", [])
        # Once the module is found, its file takes the place of `-m`.
        if sys.argv[:1] == ["-m"] and "-m" in given[:-1] and given[-1] not in _PROBES and error is None:
            name = given[given.index("-m") + 1]
            self._note("module", name, "-m", 0, f"python: No module named {name}")

    def _note(self, kind: str, name: str, script: str, line: int, text: str = "") -> None:
        if not script.startswith(("-", "<")):
            script = os.path.abspath(script)
        try:
            with open(self._notes, "ab") as notes:
                notes.write(os.fsencode("\0".join([kind, name, script, str(line), text, ""])))
        except OSError:  # a process that outlived its run
            return
