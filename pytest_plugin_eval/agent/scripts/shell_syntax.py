"""Splits shell text into its simple commands. Any text is accepted, and nothing is expanded."""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

SUBSTITUTION = "$()"  # stands in a word for a command substitution
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
BUILT_IN = frozenset(
    "alias bg break builtin case cd command continue declare disown done echo esac eval exec exit export "  # noqa: SIM905
    "false fg fi for function getopts hash jobs kill let local mapfile popd printf pushd pwd read readarray "
    "readonly return select set shift shopt source test trap true type typeset ulimit umask unalias unset "
    "wait caller compgen complete dirs enable print setopt [ [[ : }".split()
)
_KEYWORDS = ("if", "then", "elif", "else", "do", "while", "until", "!", "{", "time")
_MAX_BLOCKS = 50  # each command keeps a copy of those around it
_GROUP_ENDS = ("}", "fi", "done", "esac")
_WRAPPERS = ("env", "exec", "command", "sudo", "nohup", "nice", "timeout", "xargs", "setsid", "stdbuf")
_OF_A_WRAPPER = re.compile(r"-.*|[\d.]+[smh]?|\{\}|PATH")
_ANYWHERE = r"(?P<escape>\\.)|(?P<text>\$\(\([^()]*\)\)|\$\{[^{}]*\})|(?P<open>\$\(|`)|(?P<quote>\")"
_IN_QUOTES = re.compile(rf"{_ANYWHERE}|(?P<plain>[^\\$`\"]+|.)", re.DOTALL)
_OUTSIDE_QUOTES = re.compile(
    rf"{_ANYWHERE}|'(?P<literal>[^']*)'|(?P<subshell>[<>]?\()|(?P<close>\))"
    r"|(?P<redirect>(?:\d|&)?(?:<<<|<<-?|>>|>\||[<>]&?))|(?P<operator>&&|\|\||[;&|\n])"
    r"|(?P<space>[ \t\r]+)|(?P<comment>(?<![^\s;&|(])#[^\n]*)|(?P<plain>[^\s\\$`\"'()<>;&|]+|.)",
    re.DOTALL,
)


class Branch(NamedTuple):
    """One of the ways through an `if`, or through a list of commands that `||` divides."""

    kind: Literal["if", "list"]
    choice: tuple[int, int]  # its place and its depth, which tell it from the others of its kind
    number: int  # grows with each `elif`, `else` or `||`

    def is_beside(self, other: Branch) -> bool:
        """Whether it is another way through the same choice."""
        return (self.kind, self.choice) == (other.kind, other.choice) and self.number != other.number


@dataclass(kw_only=True, eq=False)
class Command:
    """One simple command, with its quotes taken off."""

    line: int
    statement: int  # equal for commands that are joined by `|`, `&&` or `||`
    alternative: int  # grows with each `||`
    blocks: tuple[Branch, ...] = ()  # the `if` branches and `{ }` groups around it, the outermost first
    is_condition: bool = False  # of the last of those
    is_negated: bool = False
    is_substituted: bool = False  # or in a subshell
    words: list[str] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)  # as in ("2>", "/dev/null")
    here_document: str = ""

    @functools.cached_property
    def call(self) -> list[str]:
        """The program and its arguments, without assignments and wrappers such as `env` or `timeout`."""
        is_wrapped = False
        for index, word in enumerate(self.words):
            if self.words[index : index + 2] in (["command", "-v"], ["command", "-V"]):
                return self.words[index:]
            if os.path.basename(word) in _WRAPPERS:
                is_wrapped = True
            elif not (ASSIGNMENT.match(word) or (is_wrapped and _OF_A_WRAPPER.fullmatch(word))):
                return self.words[index:]
        return []

    @property
    def program(self) -> str:
        return self.call[0] if self.call else ""

    @property
    def branches(self) -> tuple[Branch, ...]:
        """Its blocks, and its place in its own statement."""
        return (*self.blocks, Branch("list", (self.statement, len(self.blocks)), self.alternative))

    @property
    def prefix(self) -> list[str]:
        """The assignments and wrappers before the program."""
        return self.words[: len(self.words) - len(self.call)]

    @property
    def hides_errors(self) -> bool:
        return any(operator.startswith(("2>", "&>")) for operator, _ in self.redirects)

    @property
    def is_group_end(self) -> bool:
        """Whether its redirections apply to other commands, as with `exec 2>log` and `done 2>log`."""
        return self.words in ([], ["exec"]) or self.words[0] in _GROUP_ENDS


@functools.lru_cache(maxsize=512)
def commands_in(text: str) -> tuple[Command, ...]:
    """Every command, those in functions and substitutions too, in the order in which they end."""
    return _Scanner(text).scan()


@dataclass(kw_only=True)
class _Level:
    """What is being read in the text itself, or in one substitution or subshell."""

    closer: str = ""
    command: Command | None = None
    word: list[str] | None = None
    redirect: str = ""  # the operator whose target comes next
    is_quoted: bool = False
    is_array: bool = False
    is_negated: bool = False  # the next command
    open_cases: int = 0
    awaits_pattern: bool = False  # of a `case`


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1
        self._statement = 0
        self._alternative = 0
        self._blocks: list[Branch] = []
        self._is_in_condition = False
        self._levels = [_Level()]
        self._found: list[Command] = []
        self._awaited_documents: list[tuple[Command, str]] = []

    def scan(self) -> tuple[Command, ...]:
        while self._position < len(self._text):
            pattern = _IN_QUOTES if self._levels[-1].is_quoted else _OUTSIDE_QUOTES
            token = pattern.match(self._text, self._position)
            assert token is not None
            assert token.lastgroup is not None
            self._position = token.end()
            self._take(token.lastgroup, token[token.lastgroup])
            self._line += token[0].count("\n")
        while self._levels:
            self._end_command()
            self._levels.pop()
        return tuple(self._found)

    def _take(self, kind: str, text: str) -> None:
        level = self._levels[-1]
        if kind in ("plain", "text", "literal"):
            self._add(text)
        elif kind == "escape" and text != "\\\n":
            self._add(text[1])
        elif kind == "quote":
            self._add("")
            level.is_quoted = not level.is_quoted
        elif kind == "space":
            self._end_word()
        elif kind == "redirect":
            self._end_word()
            level.redirect = text
        elif kind == "operator":
            self._take_operator(text)
        elif kind == "close" or (text == level.closer and not level.is_quoted):
            self._close()
        elif kind == "open":
            self._add(SUBSTITUTION)
            is_arithmetic = text == "$(" and self._text.startswith("(", self._position)
            self._levels.append(_Level(closer="`" if text == "`" else ")", is_array=is_arithmetic))
        elif kind == "subshell" and not level.awaits_pattern:
            self._open_parenthesis()

    def _open_parenthesis(self) -> None:
        level = self._levels[-1]
        is_definition = self._text.startswith(")", self._position)
        is_arithmetic = self._text.startswith("(", self._position)
        is_array = level.word is not None
        if is_definition and not (level.word and level.word[-1].endswith("=")):
            self._position += 1
            level.command = level.word = None
        else:
            self._levels.append(_Level(closer=")", is_array=is_array or is_arithmetic or level.is_array))

    def _close(self) -> None:
        level = self._levels[-1]
        self._end_command()
        if level.awaits_pattern:
            level.awaits_pattern = False
        elif len(self._levels) > 1:
            self._levels.pop()

    def _take_operator(self, operator: str) -> None:
        level = self._levels[-1]
        self._end_word()
        if level.command and level.command.words[:1] == ["[["] and "]]" not in level.command.words:
            return
        if level.command and operator in (";", "\n", "&"):
            self._statement += 1
        self._end_command()
        if operator == "||":
            self._alternative += 1
        elif operator == ";" and level.open_cases and self._text.startswith(";", self._position):
            level.awaits_pattern = True
        elif operator == "\n":
            self._read_here_documents()

    def _read_here_documents(self) -> None:
        for command, delimiter in self._awaited_documents:
            last_line = re.compile(rf"^\t*{re.escape(delimiter)}\r?$|\Z", re.MULTILINE)
            end = last_line.search(self._text, self._position)
            assert end is not None
            command.here_document = self._text[self._position : end.start()]
            self._line += command.here_document.count("\n")
            self._position = end.end()
        self._awaited_documents.clear()

    def _add(self, text: str) -> None:
        level = self._levels[-1]
        if level.command is None:
            level.command = Command(
                line=self._line,
                statement=self._statement,
                alternative=self._alternative,
                blocks=tuple(self._blocks),
                is_condition=self._is_in_condition,
                is_negated=level.is_negated,
                is_substituted=len(self._levels) > 1,
            )
        if level.word is None:
            level.word = []
        level.word.append(text)

    def _end_word(self) -> None:
        level = self._levels[-1]
        if level.word is None or level.command is None:
            return
        word, command = "".join(level.word), level.command
        level.word = None
        if level.redirect:
            command.redirects.append((level.redirect, word))
            if level.redirect.endswith(("<<", "<<-")) and not level.redirect.endswith("<<<"):
                self._awaited_documents.append((command, word))
            level.redirect = ""
        elif word == "in" and command.words[:1] == ["case"]:
            level.open_cases += 1
            level.awaits_pattern = True
            level.command = None
        elif word == "esac" and not command.words:
            level.open_cases = max(0, level.open_cases - 1)
            level.awaits_pattern = False
            command.words.append(word)
        elif word in _KEYWORDS and not command.words and not command.redirects:
            level.command = None
            self._take_keyword(word)
        else:
            if word in ("fi", "}") and not command.words:
                del self._blocks[-1:]
            command.words.append(word)

    def _take_keyword(self, word: str) -> None:
        if word in ("if", "elif", "then"):
            self._is_in_condition = word != "then"
        if word == "!":
            self._levels[-1].is_negated = True
        elif word in ("if", "{") and len(self._blocks) < _MAX_BLOCKS:
            depth = len(self._blocks)
            group = Branch("list", (self._statement, depth), self._alternative)
            self._blocks.append(Branch("if", (self._position, depth), 0) if word == "if" else group)
        elif word in ("elif", "else") and self._blocks:
            last = self._blocks.pop()
            self._blocks.append(last._replace(number=last.number + 1))

    def _end_command(self) -> None:
        self._end_word()
        level = self._levels[-1]
        if level.command and not (level.awaits_pattern or level.is_array):
            self._found.append(level.command)
            level.is_negated = False
        level.command = None
        level.redirect = ""
