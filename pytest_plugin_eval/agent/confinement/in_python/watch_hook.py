"""Notes the programs, modules and hosts that a hook's Python did not find, even if it shows no error."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every hook
if TYPE_CHECKING:
    from collections.abc import Callable

_PROBES = ("--version", "-v", "-V", "version", "--help", "-h")
_LIBRARY = os.path.dirname(os.__file__)


def start(notes: str) -> None:
    if not os.environ.get("CLAUDE_PROJECT_DIR"):  # Claude Code sets it for hooks only
        return
    watcher = _Watcher(notes)
    atexit.register(watcher.see_exit)
    sys.meta_path.append(watcher)
    sys.addaudithook(watcher.see_event)


class _Watcher:
    def __init__(self, notes: str) -> None:
        self._notes = notes
        self._watches_sockets = False
        self._unreached: list[str] = []  # hosts, since the last connection that was made
        self._not_found: dict[str, tuple[str, int]] = {}  # the file and line that asked for each module

    def see_event(self, event: str, details: tuple[object, ...]) -> None:
        """Note a call of a program that is absent, and each command that is given to `sh`."""
        if event == "import" and details[0] == "socket" and not self._watches_sockets:
            self._watch_sockets()
        if event == "os.system" and isinstance(details[0], bytes):
            details = ("/bin/sh", ["/bin/sh", "-c", os.fsdecode(details[0])], None, None)
        elif event != "subprocess.Popen":
            return
        name, arguments, _, env = details
        script, line = _caller(past=os.path.join(_LIBRARY, "subprocess.py"))
        if not isinstance(name, str) or not isinstance(arguments, list) or script.startswith(_LIBRARY):
            return
        folders = os.get_exec_path(env if isinstance(env, dict) else None)
        if arguments[:2] == ["/bin/sh", "-c"] and arguments[2:]:
            self._note("shell", os.pathsep.join(folders), script, line, str(arguments[2]))
        is_probe = len(arguments) == 2 and arguments[1] in _PROBES
        is_installed = any(os.path.exists(os.path.join(folder, name)) for folder in folders)
        if not (is_probe or is_installed or "/" in name):
            self._note("call", name, script, line)

    def _watch_sockets(self) -> None:
        """No audit event tells that a connection failed."""
        self._watches_sockets = True
        import socket

        for holder, name, place in ((socket, "getaddrinfo", 0), (socket.socket, "connect", 1)):
            setattr(holder, name, self._noting_failure(getattr(holder, name), place))

    def _noting_failure(self, function: Callable[..., object], place: int) -> Callable[..., object]:
        """`place` is that of the host, or the address, among the arguments."""

        def call(*arguments: object, **named: object) -> object:
            target = arguments[place] if arguments[place:] else None
            host = target[0] if isinstance(target, tuple) and target else target
            try:
                result = function(*arguments, **named)
            except OSError as error:
                if isinstance(host, str) and not isinstance(error, BlockingIOError):
                    self._unreached.append(host)
                raise
            if place:  # one address of several is enough
                self._unreached.clear()
            return result

        return call

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Python asks this last, so no other finder has the module."""
        script, line = _caller(past="<frozen importlib")
        if path is None and not script.startswith(_LIBRARY):
            self._not_found[name] = (script, line)

    def see_exit(self) -> None:
        """Note the module whose absence ended this Python, and those that it never found."""
        for host in self._unreached:
            self._note("network", host, sys.argv[0], 0)
        for name, (script, line) in self._not_found.items():
            if name not in sys.modules and not hasattr(sys, "last_value"):
                self._note("import", name, script, line)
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
        except (OSError, ValueError):  # a process that outlived its run, or text that is no file name
            return


def _caller(*, past: str) -> tuple[str, int]:
    """The file and line that started a process or an import, past the files whose names start so."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith(past):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
