"""Follows a command into the scripts that it starts, and into those that they start or import."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_plugin_eval.agent.scripts.shell_syntax import ASSIGNMENT, BUILT_IN, Command, commands_in
from pytest_plugin_eval.host.links import real

Language = Literal["bash", "sh", "other"]

MAX_SCRIPT_BYTES = 1 << 20
_MAX_DEPTH = 20
_SHELLS = ("sh", "dash", "zsh", "ksh", "bash")
_IN_THE_SAME_SHELL = ("source", ".", "eval")
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|deno|tsx|ruby|perl|php|uv|npx")
_CODE_OPTION = re.compile(r"-[a-z]*[ce]|--eval")
_TASK_FILES = {"make": "Makefile", "just": "justfile"}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn")
_SUFFIX = r"\.(?:sh|bash|py|[cm]?[jt]s|rb|pl)"
_QUOTED_SCRIPT = re.compile(rf"""["']([\w./-]+{_SUFFIX})["']""")
_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from|import) +\.?([\w.]+)", re.MULTILINE)
_JAVASCRIPT_IMPORT = re.compile(r"""(?:from |require\()["'](\.[\w./-]+)["']""")
_UP_TO_THE_LAST_EXPANSION = re.compile(r"^(?:~|.*(?:\$\w+|\}|\$\(\)))/", re.DOTALL)
_COMMENT = re.compile(r"^\s*(#|//).*", re.MULTILINE)
_PLAIN_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?|\$\{\w+:?[-=](.*)\}")


def without_comment_lines(text: str) -> str:
    return _COMMENT.sub("", text)


@dataclass(frozen=True, kw_only=True, eq=False)
class Script:
    """The text of a command line or a file, and the command that started it."""

    name: str
    text: str
    language: Language
    file: Path | None = None
    parent: Script | None = None
    starter: Command | None = None  # in the parent, if that is shell text

    @property
    def commands(self) -> tuple[Command, ...]:
        if self.language == "other":
            return ()
        return commands_in(self.text)

    @property
    def lineage(self) -> list[Script]:
        """This script, then the one that started it, and so on."""
        if self.parent is None:
            return [self]
        return [self, *self.parent.lineage]

    def program_of(self, command: Command) -> str:
        """The command's program. For `$TOOL`, that is the last plain value that the script gives it."""
        program = command.program
        for _ in range(2):  # as in TOOL=${TOOL:-jq}
            variable = _VARIABLE.fullmatch(program)
            if variable:
                program = variable[2] or self._values.get(variable[1], program)
        return program

    def expanded(self, word: str) -> str:
        """The word with the last values that the script gives its variables."""
        for _ in range(3):  # a value may use variables too
            word = _PLAIN_VARIABLE.sub(self._value_of, word[:1000])
        return word

    def _value_of(self, variable: re.Match[str]) -> str:
        return self._values.get(variable[1] or variable[2], variable[0])

    def hides_errors_of(self, command: Command | None) -> bool:
        """Whether the errors of this command, or of the whole script, may go unseen."""
        if self._hides_errors_of_several or (command is not None and command.hides_errors):
            return True
        if self.parent is None:
            return False
        return self.parent.language == "other" or self.parent.hides_errors_of(self.starter)

    @functools.cached_property
    def _hides_errors_of_several(self) -> bool:
        if not any(command.hides_errors for command in self.commands):
            return False
        functions = set(re.findall(r"(?<![\w-])([\w-]+) ?\(\)", self.text))
        for command in self.commands:
            is_own_function = command.program in functions
            if command.hides_errors and (command.is_group_end or is_own_function or command.program == "$@"):
                return True
        return False

    @functools.cached_property
    def _values(self) -> dict[str, str]:
        values = {}
        for command in self.commands:
            for word in filter(ASSIGNMENT.match, command.words):
                name, _, value = word.partition("=")
                values[name] = value
        return values


class ScriptFinder:
    """Finds scripts below some folders. Programs that are installed elsewhere are not read.

    `written` holds the texts that were given to files, by their base name. A run may have removed such a
    script by its end.
    """

    def __init__(self, folders: Sequence[Path], *, into_code: bool = True) -> None:
        self._into_code = into_code
        self._roots = [real(folder) for folder in folders]
        self._bases = dict.fromkeys(folders)
        self._seen: set[tuple[object, ...]] = set()
        self.written: dict[str, list[str]] = {}

    def follow(self, script: Script) -> Iterator[Script]:
        """The script itself, and all that it starts."""
        # A script is read again only if it is started in another way, such as with its errors hidden,
        # or directly by another command line.
        how = script.starter and (tuple(script.starter.prefix), script.starter.hides_errors)
        command_line = script.parent.text if script.parent and not script.parent.parent else None
        key = (script.text, script.language, script.file, how, command_line)
        if key in self._seen or len(script.lineage) > _MAX_DEPTH:
            return
        self._seen.add(key)
        yield script
        if script.language == "other" and self._into_code:
            for word in _named_in_code(script.text):
                for child in self._files(word, script, None, None):
                    yield from self.follow(child)
        for command in script.commands:
            self._note_effects(command)
            for child in self._started_by(command, script):
                yield from self.follow(child)

    def _note_effects(self, command: Command) -> None:
        """Remember the folders that are entered, and the text that is written to files."""
        if command.program in ("cd", "pushd") and command.call[1:]:
            for folder in self._places(command.call[1], list(self._bases)):
                if os.path.isdir(folder):
                    self._bases[real(folder)] = None
                    break
        text = command.here_document
        if command.program in ("echo", "printf"):
            text = " ".join(command.call[1:]).replace("\\n", "\n")
        for operator, target in command.redirects:
            if text and operator in (">", ">>") and target != "/dev/null":
                self.written.setdefault(os.path.basename(target), []).append(text)

    def _started_by(self, command: Command, script: Script) -> Iterator[Script]:
        program = script.program_of(command)
        name = os.path.basename(program)
        arguments = command.call[1:]
        language = _language_run_by(name, script)
        files = []
        if language:
            for text in _inline_code(command):
                yield Script(name=script.name, text=text, language=language, parent=script, starter=command)
            files = [word for word in arguments if not word.startswith("-") and word != "run"][:1]
            if "-m" in arguments and files:
                files = [f"{files[0].replace('.', '/')}.py"]
        for word in files:
            path = script.expanded(word) if _VARIABLE.fullmatch(word) else word
            yield from self._files(path, script, command, language)
        is_own_script = False
        if program and not language and program not in BUILT_IN:
            for child in self._files(program if "/" in program else f"bin/{program}", script, command, None):
                is_own_script = True
                yield child
        if language or is_own_script:  # a launcher may be given the script to run
            for word in arguments:
                if word not in files and re.search(rf"{_SUFFIX}$", word) and name != "eval":
                    yield from self._files(word, script, command, None)
        yield from self._tasks(name, command, script)

    def _tasks(self, name: str, command: Command, script: Script) -> Iterator[Script]:
        """The recipes of `make`, `npm run` and their like."""
        recipes = []
        if name in _TASK_FILES:
            for child in self._files(_TASK_FILES[name], script, command, "sh"):
                recipes += re.findall(r"^[ \t]+[@+-]*(.*)", child.text, re.MULTILINE)
        elif name in _PACKAGE_MANAGERS:
            for child in self._files("package.json", script, command, "other"):
                for task in map(re.escape, command.call[1:3]):
                    recipes += re.findall(rf'"(?:pre|post)?{task}": *"((?:[^"\\]|\\.)*)"', child.text)
        if recipes:
            text = "\n".join(recipes).replace('\\"', '"')
            yield Script(name=f"`{name}`", text=text, language="sh", parent=script, starter=command)

    def _files(
        self, word: str, parent: Script, starter: Command | None, language: Language | None
    ) -> Iterator[Script]:
        """The script that a word names, as it is now and as it was written."""
        name = os.path.basename(word)
        bases = list(self._bases)
        if parent.file:
            bases.insert(0, parent.file.parent)
        versions: list[tuple[Path | None, str]] = []
        for place in self._places(word, bases):
            text = self._read(place)
            if text:
                versions.append((place, text))
                break
        if not word.startswith("bin/"):
            versions += [(None, text) for text in self.written.get(name, ())]
        for file, text in versions:
            spoken = language or _language_of(name, text)
            yield Script(name=name, text=text, language=spoken, file=file, parent=parent, starter=starter)

    def _places(self, word: str, bases: Iterable[Path]) -> list[Path]:
        """Where a path may lead. An expansion at its start, such as `$DIR`, may be any of the folders."""
        if "\0" in word or len(word) > 1000:
            return []
        return [base / _UP_TO_THE_LAST_EXPANSION.sub("", word) for base in bases]

    def _read(self, file: Path) -> str:
        if not os.path.isfile(file) or not any(map(real(file).is_relative_to, self._roots)):
            return ""
        try:
            with file.open("rb") as opened:
                data = opened.read(MAX_SCRIPT_BYTES)
        except OSError:
            return ""
        if b"\0" in data:
            return ""
        return data.decode(errors="replace")


def _language_run_by(name: str, script: Script) -> Language | None:
    """The language of the code that this program is given, if it is an interpreter."""
    if name in _IN_THE_SAME_SHELL:
        return script.language
    if name == "bash":
        return "bash"
    if name in _SHELLS:
        return "sh"
    if _INTERPRETER.fullmatch(name):
        return "other"
    return None


def _language_of(name: str, text: str) -> Language:
    first_line = text.partition("\n")[0]
    if first_line.startswith("#!"):
        if re.search(r"\bbash\b", first_line):
            return "bash"
        if re.search(rf"\b({'|'.join(_SHELLS)})\b", first_line):
            return "sh"
        return "other"
    if name.endswith((".sh", ".bash")) or "." not in name:
        return "sh"
    return "other"


def _inline_code(command: Command) -> list[str]:
    """What an interpreter is given with `-c`, `-e` or a here-document."""
    if command.program == "eval":
        return [" ".join(command.call[1:])]
    texts = []
    if command.here_document:
        texts.append(command.here_document)
    for option, value in zip(command.call[1:], command.call[2:], strict=False):
        if _CODE_OPTION.fullmatch(option):
            texts.append(value)
    return texts


@functools.lru_cache(maxsize=512)
def _named_in_code(text: str) -> list[str]:
    """The files that Python or JavaScript may import or start."""
    names = _QUOTED_SCRIPT.findall(text)
    for module in _PYTHON_IMPORT.findall(text):
        names.append(f"{module.replace('.', '/')}.py")
    for module in _JAVASCRIPT_IMPORT.findall(text):
        names += [f"{module}.js", f"{module}.ts"]
    return list(dict.fromkeys(names))
