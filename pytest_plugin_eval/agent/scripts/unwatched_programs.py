"""Finds the part of a hook that is not shell, Python or Node, and so does not report what it lacks."""

from __future__ import annotations

import functools
import mmap
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.scripts.bypassed_programs import program_bypassed
from pytest_plugin_eval.agent.scripts.missing_programs import DESKTOP_PROGRAMS, is_called_in
from pytest_plugin_eval.agent.scripts.shell_syntax import BUILT_IN, Command
from pytest_plugin_eval.agent.scripts.started import Script

WATCHED = re.compile(r"(ba|da|z|k)?sh|python[\d.]*|node(js)?")
_LAUNCHERS = re.compile(r"uvx?|npx|tsx")  # of Python and Node
_OTHER_INTERPRETER = re.compile(r"(ruby|perl|php|lua)[\d.]*|bunx?|deno|java|pwsh|dotnet|Rscript|elixir|bb")
_RUNS_SOURCE = (["go", "run"], ["cargo", "run"])
_SHEBANG = re.compile(r"#! ?(?:\S*/env +(?:-S +)?)?(?:\S*/)?(\S+)")
_CODE_STARTS_BUN = re.compile(r"""["'`](bun|deno)["'`]""")
_CODE_OPTION = re.compile(r"-\w*[eEr]")
_REACHES_OUT = re.compile(r"(?i)http|socket|lwp|uri\b|fetch|require|import|system|exec|spawn|popen|qx|%x|`")
_IGNORES_PYTHONPATH = re.compile(r"-[a-zA-Z]*[IES][a-zA-Z]*")
_COMPUTED_PATH = re.compile(r'(?<!\w)PATH="?(\$\((?!dirname|cd )|`)')  # as from a login shell
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin")
_WORK_OFFLINE = ("jq", "yq", "rg", "git", "gofmt", "rustfmt", "ruff", "shfmt", "shellcheck", "clang-format")
# These can open a connection, but a hook runs them for work on this machine.
_USED_LOCALLY = (
    *("hostname", "tar", "logger", "lsof", "tmux", "openssl", "gpg", "awk", "gawk"),
    *("cargo", "go", "make", "sudo", "id", "whoami", "getent"),
)
_NETWORK_CALLS = (
    b"getaddrinfo",
    b"gethostbyname",
    b"connectdb",
    b"_connect\0",
    b"\0connect\0",
    b"net.Dial",
    b"curl_easy",
)
_STARTS = r"\b(?:run|Popen|call|check_output|check_call|system|exec\w*|spawn\w*)\(\s*\[?\s*"
_FIRST_WORD = r"""f?["'`]([\w./-]+)"""
_CODE_STARTS = re.compile(_STARTS + _FIRST_WORD)
_CODE_STARTS_A_VARIABLE = re.compile(rf"{_STARTS}[A-Za-z_]\w*[ ,)\]]")
_FIRST_WORD_OF_A_VALUE = re.compile(rf"(?:[^=!]=|\bwhich\()\s*\[?\s*{_FIRST_WORD}")


def unwatched_part(
    scripts: Sequence[Script], root: Path, path: str, clients: Collection[str], wrapped: Collection[str]
) -> str | None:
    """Name the program or script. `scripts` are those of one hook.

    `wrapped` are all the programs that are watched on PATH, and `clients` those that only make requests.
    """
    for script in scripts:
        name = _other_language(script, path) or _compiled_in_plugin(script, root)
        if name:
            return name
    for name in clients:
        has_computed_path = any(
            _COMPUTED_PATH.search(each.text) and is_called_in(name, each.text) for each in scripts
        )
        if has_computed_path or program_bypassed([name], scripts):
            return name
    return _installed_hook(scripts[0], path, clients) or _other_client(scripts, path, wrapped)


def interpreter_of(file: str) -> str:
    """The base name of the program that runs when this file is started."""
    shebang = _SHEBANG.match(_start_of(file).decode(errors="replace"))
    return shebang[1] if shebang else os.path.basename(file)


def _other_language(script: Script, path: str) -> str | None:
    if script.language == "other":
        shebang = _SHEBANG.match(script.text)
        if shebang and not (WATCHED.fullmatch(shebang[1]) or _LAUNCHERS.fullmatch(shebang[1])):
            is_started_by_it = script.starter and os.path.basename(script.starter.program) == script.name
            return script.name if is_started_by_it else None
        bun = _CODE_STARTS_BUN.search(script.text)
        is_launcher = bun and bun[1] in script.name and shutil.which(bun[1], path=path)
        return script.name if is_launcher else None
    for command in script.commands:
        program = script.program_of(command)
        name = os.path.basename(program)
        if _runs_other_code(name, command) and shutil.which(program, path=path):
            return name
    return None


def _runs_other_code(name: str, command: Command) -> bool:
    arguments = command.call[1:]
    if name.startswith("python"):
        return any(map(_IGNORES_PYTHONPATH.fullmatch, arguments[:1]))
    if not _OTHER_INTERPRETER.fullmatch(name):
        return [name, *arguments[:1]] in _RUNS_SOURCE
    if any(map(_CODE_OPTION.fullmatch, arguments)):  # such as `perl -pe s/a/b/`, which needs nothing
        return bool(_REACHES_OUT.search(" ".join(arguments)))
    return arguments not in (["--version"], ["-v"])


def _compiled_in_plugin(script: Script, root: Path) -> str | None:
    """A launcher may put the name together, as in `bin/guard-$OS-$ARCH`, so its first word is enough."""
    for name in _compiled_files(root):
        first_word = re.split(r"(?<=.)[-_.]", name)[0]
        if re.search(rf"""[/"'`=]{re.escape(first_word)}(?![A-Za-z0-9/])""", script.text):
            return name
    return None


@functools.lru_cache(maxsize=64)
def _compiled_files(root: Path) -> list[str]:
    names = []
    for parent, folders, files in os.walk(root):
        is_deep = len(Path(parent).relative_to(root).parts) >= 4
        is_installed = "pyvenv.cfg" in files or os.path.basename(parent) in ("node_modules", ".git")
        if is_deep or is_installed:
            folders.clear()
        for name in sorted(files):
            file = os.path.join(parent, name)
            if os.access(file, os.X_OK) and _start_of(file).startswith(_COMPILED):
                names.append(name)
    return names


def _installed_hook(hook: Script, path: str, clients: Collection[str]) -> str | None:
    """An installed program that the hook's own line hands its work to, as in `tracker hook stop`."""
    for command in hook.commands:
        name = os.path.basename(command.program)
        if name in BUILT_IN or name in (*clients, *_WORK_OFFLINE, *DESKTOP_PROGRAMS):
            continue
        program = shutil.which(command.program, path=path)
        if program is None or os.path.dirname(program) in _SYSTEM_FOLDERS:
            continue
        if shutil.which(name, path=os.defpath):  # another copy of a system's tool
            continue
        runner = interpreter_of(program)
        if not (
            WATCHED.fullmatch(runner) or _LAUNCHERS.fullmatch(runner) or _OTHER_INTERPRETER.fullmatch(name)
        ):
            return name
    return None


def _other_client(scripts: Sequence[Script], path: str, clients: Collection[str]) -> str | None:
    """An installed program that can call a server and has no wrapper, such as `psql` or `docker`."""
    known = (*BUILT_IN, *clients, *_WORK_OFFLINE, *_USED_LOCALLY, *DESKTOP_PROGRAMS)
    for program in dict.fromkeys(_programs_started(scripts)):
        name = os.path.basename(program)
        if name in known or any(kind.fullmatch(name) for kind in (WATCHED, _LAUNCHERS, _OTHER_INTERPRETER)):
            continue
        file = shutil.which(program, path=path)
        if file and can_call_a_server(file):
            return name
    return None


def _programs_started(scripts: Sequence[Script]) -> Iterator[str]:
    """Where a variable holds the program, any value that the script gives a variable may be one."""
    for script in scripts:
        programs = list(map(script.program_of, script.commands))
        yield from programs
        if any(program.startswith("$") for program in programs):
            for command in script.commands:
                if not command.program or command.program in ("for", "echo", "local", "export"):
                    yield from (word.rpartition("=")[2] for word in command.words)
        elif script.language == "other":
            yield from _CODE_STARTS.findall(script.text)
            if _CODE_STARTS_A_VARIABLE.search(script.text):
                yield from _FIRST_WORD_OF_A_VALUE.findall(script.text)


@functools.cache
def can_call_a_server(file: str) -> bool:
    """Whether this is compiled code that has a function for it."""
    if not _start_of(file).startswith(_COMPILED):
        return False
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(name) >= 0 for name in _NETWORK_CALLS)


def _start_of(file: str) -> bytes:
    if not os.path.isfile(file):
        return b""
    try:
        with open(file, "rb") as opened:
            return opened.read(200)
    except OSError:
        return b""
