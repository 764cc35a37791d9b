"""Reads from a script which paths it may look for. A part that is computed as it runs becomes `*`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.plugin.project.references import OWN_LOCATION, python_modules

_COMMENT = re.compile(r'^\s*(#|//|/?\*).*|"""[\s\S]*?"""', re.MULTILINE)
_ASSIGNED = re.compile(r"^[ \t]*(?:\w+ )*(\w+)(?:: \w+)? ?=(.*)", re.MULTILINE)
_GOES_UP = re.compile(r"\.\.|parents\[|parent\.parent|dirname.*dirname")
_COMPUTED = re.compile(r"\$\(\)|[$#]?\{[^{}]*\}|\$[\w@]+|%s")
_PLAIN_PATH = re.compile(r"[\w.@+*/-]{1,300}")
_LITERAL = r"""f?(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`)"""
_EXPRESSION = r"""[\w.]+(?:\([^()"'`]*\)[\w.]*)*"""
_TAKES_A_PATH = r"[\w.]*\b(?:join|resolve|joinpath|Path|listdir|scandir|walk|r?glob|readdirSync|children)\("
# As in `HERE / "rules" / name`, `join(root, "rules", name)` and `"rules/" + name + ".md"`.
_CHAIN = re.compile(
    rf"(?P<call>{_TAKES_A_PATH}\s*|/ )?"
    rf"(?:(?:{_LITERAL}|{_EXPRESSION})\s*(?(call)[/,+]|[/+])\s*)*(?:{_LITERAL}|{_EXPRESSION})"
)
_PIECE = re.compile(rf"(?P<joint>[/,+]?)\s*(?:(?P<literal>{_LITERAL})|(?P<name>{_EXPRESSION}))\s*")
_LISTS = re.compile(r"\b(iterdir|listdir|scandir|readdirSync)\(")
_IMPORTS_BY_NAME = re.compile(r"\b(__import__|import_module|iter_modules)\(")
_LONGEST_LINE = 500


class Sought(NamedTuple):
    """A path from the project's root or from the script's folder."""

    pattern: str
    is_built: bool = False  # it is added to a folder's path, or listed, and so is no mere word
    is_beside: bool = False  # that folder is the script's own


def sought_by(script: Script) -> list[Sought]:
    lines = _COMMENT.sub("", script.text).split("\n")
    text = "\n".join(line for line in lines if len(line) < _LONGEST_LINE)
    here = _own_folder(text)
    found = _in_code(text, here) if script.language == "other" else _in_shell(script, here)
    plain = [each for each in dict.fromkeys(found) if _PLAIN_PATH.fullmatch(each.pattern)]
    return [each._replace(pattern=re.sub(r"\*+", "*", each.pattern)) for each in plain]


def _own_folder(text: str) -> re.Pattern[str]:
    """Matches the ways in which this script speaks of its own folder."""
    ways = [OWN_LOCATION.pattern]
    for name, value in _ASSIGNED.findall(text):
        if OWN_LOCATION.search(value) and not _GOES_UP.search(value):
            ways.append(rf"\b{name}\b")
    return re.compile("|".join(ways))


def _in_shell(script: Script, here: re.Pattern[str]) -> Iterator[Sought]:
    lines = script.text.split("\n")
    for command in script.commands:
        if command.program in ("echo", "printf", "case", "mkdir"):
            continue
        words = list(command.words)
        if command.program == "git" and "--" in words:  # what follows only narrows git's answer
            del words[words.index("--") :]
        words += [target for operator, target in command.redirects if operator == "<"]
        for word in words:
            value = word.rpartition("=")[2]
            start, _, rest = value.replace("%/*}", "%}").partition("/")
            if start == "$()":
                line = "".join(lines[command.line - 1 : command.line])
                start = "" if _GOES_UP.search(line) else line
            if value.startswith("$") and here.search(start):
                yield Sought(_COMPUTED.sub("*", rest), is_built=True, is_beside=True)
            else:
                pattern = _COMPUTED.sub("*", script.expanded(value))
                is_built = "$" in value or command.program in ("for", "ls", "cat", "find")
                yield Sought(pattern.removeprefix("*/"), is_built=is_built)


def _in_code(text: str, here: re.Pattern[str]) -> Iterator[Sought]:
    yield from map(Sought, python_modules(text))
    if _IMPORTS_BY_NAME.search(text):
        yield Sought("*.py", is_built=True, is_beside=True)
    folders: dict[str, str] = {}  # the paths that variables have been given
    for line in text.split("\n"):
        is_beside = bool(here.search(line)) and not _GOES_UP.search(line)
        if is_beside and _LISTS.search(line) and not re.search(_LITERAL, line):
            yield Sought("*", is_built=True, is_beside=True)
        assigned = _ASSIGNED.match(line)
        for chain in _CHAIN.finditer(line):
            pattern = _joined(chain[0].removeprefix(chain["call"] or ""), folders)
            is_built = bool(chain["call"]) or pattern.startswith("*/") or _ends_computed(chain[0], pattern)
            is_item = line[chain.end() :].startswith((",", "]")) and not line[: chain.start()].endswith("(")
            if pattern == "*" or (is_item and not is_built):  # such as a name in a list of files to guard
                continue
            if assigned and is_built:
                folders[assigned[1]] = pattern
            yield Sought(pattern.removeprefix("*/"), is_built=is_built, is_beside=is_beside and is_built)


def _ends_computed(chain: str, pattern: str) -> bool:
    """A `*` that is written out may be a pattern to compare names with."""
    return "/*" in pattern and "*" not in chain


def _joined(chain: str, folders: Mapping[str, str]) -> str:
    pattern = ""
    for piece in _PIECE.finditer(chain):
        if piece["joint"] in ("/", ","):
            pattern += "/"
        if piece["literal"]:
            pattern += _COMPUTED.sub("*", piece["literal"].removeprefix("f")[1:-1])
        else:
            pattern += folders.get(piece["name"], "*")
    return pattern
