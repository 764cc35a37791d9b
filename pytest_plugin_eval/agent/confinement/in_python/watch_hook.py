"""Notes the programs and modules that a hook's Python did not find, and its requests, whatever it shows."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every hook
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PROBES = ("--version", "-v", "-V", "version", "--help", "-h")
_STREAM = 1  # socket.SOCK_STREAM
_IN_CHUNKS = 1 << 62  # as the length of an answer
_LAST_CHUNK = b"0\r\n\r\n"
_LIBRARY = os.path.dirname(os.__file__)


def start(place: str) -> None:
    if not os.environ.get("CLAUDE_PROJECT_DIR"):  # Claude Code sets it for hooks only
        return
    watch_requests(place)
    watcher = _Watcher(os.path.join(place, "notes"))
    atexit.register(watcher.see_exit)
    sys.meta_path.append(watcher)
    _listen(watcher.see_event)


def watch_requests(place: str) -> None:
    requests = _Requests(os.path.join(place, "requests"))
    atexit.register(requests.see_exit)
    _listen(requests.see_event)


def _listen(see_event: Callable[[str, tuple[Any, ...]], None]) -> None:
    sys.addaudithook(see_event)
    for name in list(sys.modules):  # a package's .pth file may have imported it before us
        see_event("import", (name,))


class _Watcher:
    def __init__(self, notes: str) -> None:
        self._notes = notes
        self._watches_lookups = False
        self._vain_lookups: list[tuple[list[int], tuple[str, str, int]]] = []  # each after its stack
        self._not_found: dict[str, tuple[str, int]] = {}  # the file and line that asked for each module

    def see_event(self, event: str, details: tuple[object, ...]) -> None:
        """Note a call of a program that is absent, and each command that is given to `sh`."""
        if event == "import" and details[0] == "shutil":
            self._watch_lookups()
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
        if name == "which" and len(arguments) == 2:
            name, is_probe = str(arguments[1]), True
        is_installed = any(os.path.exists(os.path.join(folder, name)) for folder in folders)
        if is_probe:
            self._see_lookup(name, script, line, is_found=is_installed)
        elif not (is_installed or "/" in name):
            self._note("call", name, script, line)

    def _watch_lookups(self) -> None:
        if not self._watches_lookups:
            self._watches_lookups = True
            import shutil

            _wrap(shutil, ["which"], self._look_up)

    def _look_up(self, call: Callable[[], Any], name: object = None, *rest: object) -> Any:
        found = call()
        self._see_lookup(str(name), *_caller(past=__file__), is_found=found is not None)
        return found

    def _see_lookup(self, name: str, script: str, line: int, *, is_found: bool) -> None:
        stack = _lines_in(script)
        if is_found:  # it is the fallback for those of the same loop or line
            self._vain_lookups = [each for each in self._vain_lookups if each[0] != stack]
        else:
            self._vain_lookups.append((stack, (name, script, line)))

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Python asks this last, so no other finder has the module."""
        script, line = _caller(past="<frozen importlib")
        if path is None and not script.startswith(_LIBRARY):
            self._not_found[name] = (script, line)

    def see_exit(self) -> None:
        """Note the module whose absence ended this Python, those that it never found, and compiled ones."""
        for _, lookup in self._vain_lookups:
            self._note("lookup", *lookup)
        for name, module in list(sys.modules.items()):
            if type(module) is type(sys):  # any other kind may act when it is asked for an attribute
                file = str(vars(module).get("__file__"))
                if file.endswith(".so") and "lib-dynload" not in file:
                    self._note("compiled", name.partition(".")[0], sys.argv[0], 0, file)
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
        _append(self._notes, "\0".join([kind, name, script, str(line), text, ""]))


class _Requests:
    """Records each step of a request, in the form that hook_requests.py reads.

    It watches sockets and what is decrypted from them, since every library for HTTP ends up there.
    """

    def __init__(self, file: str) -> None:
        self._file = file
        self._unwatched = {"socket": self._watch_socket, "ssl": self._watch_ssl}
        self._hosts: dict[object, str] = {}  # by IP address
        self._urls: dict[int, str] = {}  # the last step on each connection, by the id of its object
        self._bytes_due: dict[int, int] = {}  # of the answer on each connection
        self._awaited: set[str] = set()

    def see_event(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "import" and details[0] in self._unwatched:
            self._unwatched.pop(details[0])()
        elif event == "socket.bind" and isinstance(details[1], tuple):
            self._record(f"//localhost:{details[1][1]}", "serves")

    def see_exit(self) -> None:
        for url in list(self._awaited):
            self._record(url, "failed")

    def _watch_socket(self) -> None:
        import socket

        _wrap(socket, ["getaddrinfo"], self._resolve)
        _wrap(socket.socket, ["connect"], self._connect)
        _wrap(socket.socket, ["send", "sendall"], self._send)
        _wrap(socket.socket, ["recv", "recv_into"], self._receive)

    def _watch_ssl(self) -> None:
        try:
            import ssl
        except ImportError:
            return
        _wrap(ssl.SSLSocket, ["send"], self._send)
        _wrap(ssl.SSLObject, ["write"], self._send)
        for holder in (ssl.SSLSocket, ssl.SSLObject):
            _wrap(holder, ["do_handshake"], self._shake_hands)
            _wrap(holder, ["read"], self._receive)

    def _resolve(
        self, call: Callable[[], Any], host: object = None, port: object = None, *rest: object
    ) -> Any:
        name = host.decode(errors="replace") if isinstance(host, bytes) else host
        if not (port and isinstance(name, str)):  # it is not about to connect
            return call()
        found = self._step(f"dns://{_bracketed(name)}", call)
        self._hosts.update({each[4][0]: name for each in found})
        return found

    def _connect(self, call: Callable[[], Any], socket: Any, address: object = None) -> Any:
        if not isinstance(address, tuple) or len(address) < 2 or socket.type != _STREAM:
            return call()
        # Under its host's name, since one address of several is enough.
        url = f"tcp://{_bracketed(str(self._hosts.get(address[0], address[0])))}:{address[1]}"
        self._urls[id(socket)] = url
        self._bytes_due.pop(id(socket), None)
        return self._step(url, call)

    def _shake_hands(self, call: Callable[[], Any], connection: Any, *rest: object) -> Any:
        if connection.server_hostname is None:
            return call()
        return self._step(f"tls://{_bracketed(connection.server_hostname)}", call)

    def _step(self, url: str, call: Callable[[], Any]) -> Any:
        if url not in self._awaited:
            self._record(url, "begun")
        result = call()
        self._record(url, "done")
        return result

    def _send(self, call: Callable[[], Any], connection: object, data: Any = b"", *rest: object) -> Any:
        result = call()
        last = self._urls.get(id(connection), "")
        if last.startswith("tcp:") and last in self._awaited:  # as in asyncio, `connect` did not wait
            self._record(last, "done")
        url = _requested_url(bytes(data[:4096]))
        if url:
            self._urls[id(connection)] = url
            self._bytes_due.pop(id(connection), None)
            self._record(url, "begun")
        return result

    def _receive(self, call: Callable[[], Any], connection: object, *given: Any) -> Any:
        url = self._urls.get(id(connection))
        if url is None:
            return call()
        try:
            result = call()
        except (ConnectionError, TimeoutError, sys.modules["socket"].timeout):
            self._record(url, "failed")
            raise
        if isinstance(result, int):  # the count of bytes that were put in a buffer
            buffers = [each for each in given if not isinstance(each, int)]
            self._see_received(id(connection), url, bytes(buffers[0][:result]) if buffers and result else b"")
        else:
            self._see_received(id(connection), url, result)
        return result

    def _see_received(self, connection: int, url: str, data: bytes) -> None:
        if url in self._awaited and data.startswith(b"HTTP/1."):
            self._record(url, data[9:12].decode(errors="replace"))
            headers, blank_line, body = data.partition(b"\r\n\r\n")
            length = headers.lower().partition(b"\ncontent-length:")[2].partition(b"\r")[0].strip()
            if blank_line and length.isdigit():
                self._bytes_due[connection] = int(length) - len(body)
            elif b"\ntransfer-encoding: chunked" in headers.lower() and not body.endswith(_LAST_CHUNK):
                self._bytes_due[connection] = _IN_CHUNKS
        elif url in self._awaited and data:
            self._record(url, "done")
        elif data and connection in self._bytes_due:
            self._bytes_due[connection] -= len(data)
            if self._bytes_due[connection] > _IN_CHUNKS // 2 and data.endswith(_LAST_CHUNK):
                del self._bytes_due[connection]
        elif not data and self._bytes_due.get(connection, 0) > 0:
            self._record(url, "failed")

    def _record(self, url: str, outcome: str) -> None:
        if outcome == "begun":
            self._awaited.add(url)
        else:
            self._awaited.discard(url)
        script = (getattr(sys, "argv", None) or ["-"])[0]
        script = script if script.startswith("-") else os.path.abspath(script)
        _append(self._file, f"{os.getpid()}\t{script}\t{url}\t{outcome}\n")


def _wrap(holder: object, names: list[str], see: Callable[..., Any]) -> None:
    """Have `see` make each call. It is given a function for that, and the positional arguments."""

    def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: object, **named: object) -> Any:
            return see(lambda: function(*arguments, **named), *arguments)

        return call

    for name in names:
        setattr(holder, name, wrapped(getattr(holder, name)))


def _requested_url(sent: bytes) -> str | None:
    """The URL, if these bytes begin an HTTP request."""
    first_line, *headers = sent.decode("latin-1").partition("\r\n\r\n")[0].split("\r\n")
    words = first_line.split(" ")
    if len(words) != 3 or not words[2].startswith("HTTP/1."):
        return None
    if not words[1].startswith("/"):  # it is for a proxy
        return words[1] if "://" in words[1] else f"//{words[1]}"
    hosts = [header[5:].strip() for header in headers if header.lower().startswith("host:")]
    return f"//{''.join(hosts[:1])}{words[1].partition('?')[0]}"


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _append(file: str, text: str) -> None:
    try:
        with open(file, "ab") as opened:
            opened.write(os.fsencode(text))
    except (OSError, ValueError):  # a process that outlived its run, or text that is no file name
        return


def _caller(*, past: str) -> tuple[str, int]:
    """The file and line that started a process or an import, past the files whose names start so."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith(past):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _lines_in(script: str) -> list[int]:
    """The lines of this script that are on the stack."""
    lines = []
    frame: Any = sys._getframe(1)
    while frame:
        if frame.f_code.co_filename == script:
            lines.append(frame.f_lineno)
        frame = frame.f_back
    return lines
