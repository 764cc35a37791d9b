"""Tells which paths a plugin's skills, hooks and scripts may read, from the names and globs in their text."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.plugin import stray_files

_COMPONENTS = (
    "SKILL.md",
    ".mcp.json",
    ".claude-plugin",
    "skills",
    "commands",
    "agents",
    "hooks",
    "scripts",
    "bin",
    "references",
    "lib",
)
_NO_COMPONENTS = {"node_modules", "site-packages", "evals", ".git", ".venv", "venv"}
_LARGEST_COMPONENT_BYTES = 1 << 20
_BELOW_THE_ROOT = re.compile(r"""CLAUDE_PLUGIN_ROOT\}?\\?"?/(\.?\w[\w.-]*)""")
_BESIDE_THE_ROOT = re.compile(r"""PLUGIN_ROOT\}?\\?"?/(\.\./[\w./-]+)""")

_IN_THE_PLUGIN = re.compile(r"ROOT|(?:PLUGIN|SKILL)_DIR|\.\./")
_APPENDS = re.compile(r""">>|["']a[b+]?["']|appendFile|FileHandler|basicConfig\([^)]*filename|tee -a""")
_COMMENT_LINE = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_READS = re.compile(r"\b(cat|head|tail|grep|awk|sed|source|jq)\s[^|>]*$|<\s*\S*$|readFile\S*(\s\S+)*$")

_MAY_HOLD_A_GLOB = re.compile(r"""[*?$\[{]|["']\.\w""")
_SUFFIX = re.compile(r"""["'](\.\w+)["']""")  # as in `name.endswith(".log")`
_QUOTE_IN_A_PATH = re.compile(r'\\?"(?=/)|(?<=/)\\?"(?=\*)')
_ROOT_VARIABLE = re.compile(r"\$\{?\w*(?:ROOT|(?:PLUGIN|SKILL)_DIR)\}?(?=/)")
_VARIABLE = re.compile(r"\$\w+|\$?\{[\w.]*\}")
_WORD = re.compile(r"(?:[\w./*?$-]|\[[\w!-]+\]|\{[\w.,-]+\})+")
_CHOICES = re.compile(r"\{(.*?)\}")
_BOLD = re.compile(r"^\*\*(?=\w)|(?<=[\w.])\*\*\.?$|(?<=\w)\.$")  # and the full stop of a sentence
_START = re.compile(r"^(?:(?:\$|\.\.?)?/)+")
_WILDCARD = re.compile(r"[*?]|\[.*?\]")
_PART_OF_A_NAME = re.compile(r"[\w.-]{3}")

Glob = tuple[str, ...]  # its segments


class Mentions:
    """What the text of one plugin refers to. It keeps its answers, so make a new one after an edit.

    In doubt a path is taken to be read, since a stale run costs more than a new one.
    `files_below` lists the files at or below a path.
    """

    def __init__(self, root: Path, files_below: Callable[[Path], Iterator[Path]]) -> None:
        self._root = root
        self._files_below = files_below
        self._given: dict[Path, bool] = {}
        self._answers: dict[Path, bool] = {}

    def gives_path(self, relative: Path) -> bool:
        """Whether the text has this very path, as in `${CLAUDE_PLUGIN_ROOT}/rules.log`."""
        if relative not in self._given:
            self._given[relative] = any(_may_read_path(relative, text) for text in self._texts.values())
        return self._given[relative]

    def may_read(self, relative: Path) -> bool:
        """Whether the text has the path, its name, that of its folder of reports, or a glob for it."""
        if relative not in self._answers:
            self._answers[relative] = self.gives_path(relative) or self._is_referred_to(relative)
        return self._answers[relative]

    def _is_referred_to(self, relative: Path) -> bool:
        if self._has_name(relative.name, relative) or self._is_matched(relative):
            return True
        if relative.parts[0] in stray_files.OUTPUT_FOLDERS and self._has_name(relative.parts[0], relative):
            return True
        if relative.name.startswith(".") or not os.path.isdir(self._root / relative):
            return False
        files = self._files_below(self._root / relative)
        return any(self._is_matched(file.relative_to(self._root)) for file in files)

    def _has_name(self, name: str, relative: Path) -> bool:
        spelling = rf"(?<![\w.-]){re.escape(name)}(?![\w-])"
        if name.isalnum():  # a word such as "coverage" must be written as a path or a string
            spelling = rf"""[\w}})."']/{name}\b|(?<![\w/.-]){name}/|["']{name}["'](?!:)"""
        for text in self._about_the_plugin:
            if name in text and re.search(spelling, text):
                is_its_own_log = _is_a_log(relative) and _only_appends(spelling, text)
                if not is_its_own_log:
                    return True
        return False

    def _is_matched(self, relative: Path) -> bool:
        """Most globs are for the user's project. Only a log is taken to be meant by one that may be."""
        globs = [glob for glob, is_rooted in self._globs if is_rooted or _is_a_log(relative)]
        return any(_matches(glob, relative.parts) for glob in globs)

    @functools.cached_property
    def _globs(self) -> set[tuple[Glob, bool]]:
        """Each with whether it starts in the plugin."""
        chunks = {chunk for text in self._about_the_plugin for chunk in text.split()}
        globs = set()
        for chunk in filter(_MAY_HOLD_A_GLOB.search, chunks):
            globs |= {(glob, bool(_IN_THE_PLUGIN.search(chunk))) for glob in _globs_in(chunk)}
        return globs

    @functools.cached_property
    def _about_the_plugin(self) -> list[str]:
        return [about_the_plugin(name, text) for name, text in self._texts.items()]

    @functools.cached_property
    def _texts(self) -> dict[Path, str]:
        """The text of the components, and of what they run from elsewhere in the plugin, such as `dist/`."""
        texts = {}
        names = [*_COMPONENTS, *(file.name for file in self._root.glob("*.py"))]
        for name in names:  # which grows
            for file in self._files_below(self._root / name):
                relative = file.relative_to(self._root)
                if _NO_COMPONENTS.isdisjoint(relative.parts):
                    with file.open("rb") as opened:
                        content = opened.read(_LARGEST_COMPONENT_BYTES)
                    texts[relative] = "" if b"\0" in content else os.fsdecode(content)  # images name nothing
                    names += set(_BELOW_THE_ROOT.findall(texts[relative])).difference(names, _NO_COMPONENTS)
        return texts


def about_the_plugin(relative: Path, text: str) -> str:
    """Prose speaks of the user's project, but for a line with a path into the plugin or a lone skill."""
    if relative.suffix == ".md" and relative != Path("SKILL.md"):
        return "\n".join(filter(_IN_THE_PLUGIN.search, text.splitlines()))
    return text


def paths_beside(root: Path, text: str) -> list[Path]:
    """What the text names outside the plugin, as in `${CLAUDE_PLUGIN_ROOT}/../shared/rules.txt`."""
    paths = {Path(os.path.normpath(root / name)) for name in _BESIDE_THE_ROOT.findall(text)}
    return sorted(path for path in paths if not (root.is_relative_to(path) or path.is_relative_to(root)))


def _only_appends(spelling: str, text: str) -> bool:
    """Whether the text appends to a file, and no line plainly reads the one that it spells so."""
    for line in _COMMENT_LINE.sub("", text).splitlines():
        found = re.search(spelling, line)
        if found is None:
            continue
        is_opened = "open(" in line and not _APPENDS.search(line)
        if is_opened or _READS.search(line[: found.start()][-200:]) or ".read" in line[found.end() :]:
            return False
        kept = re.match(r"\W*(?:(?:const|let|var|local) )?(\w+) ?=", line)
        if kept and re.search(rf"\b{kept[1]}\.read|(open|readFile\w*)\({kept[1]}(\)|, *.(r|utf))", text):
            return False
    return bool(_APPENDS.search(text))


def _may_read_path(relative: Path, text: str) -> bool:
    """Whether the text has the path other than to append to it, as a hook does to its own log."""
    if f"/{relative}" not in text:
        return False
    if not _is_a_log(relative):
        return True
    path = rf"""[\\"']*[^\s"'>=]*"?/{re.escape(str(relative))}"""
    for variable in re.findall(rf"\b(\w+)={path}", text):
        uses = re.findall(rf"""(>> *)?"?\$\{{?{variable}\b""", text)
        if uses and all(uses):
            text = re.sub(rf"\b{variable}={path}", "", text)
    return f"/{relative}" in re.sub(rf"(>>|tee -a) *{path}", "", text)


def _is_a_log(relative: Path) -> bool:
    return ".log" in relative.suffixes or relative.parts[0] == "logs"


def _globs_in(chunk: str) -> Iterator[Glob]:
    """The globs in a text without spaces. A variable in a name counts as `*`."""
    chunk = _SUFFIX.sub(r" *\1 ", _QUOTE_IN_A_PATH.sub("", chunk))
    chunk = _VARIABLE.sub("$", _ROOT_VARIABLE.sub("..", chunk))
    for word in _WORD.findall(chunk):
        for choice in _with_each_choice(_BOLD.sub("", word)):
            pattern = _START.sub("", choice).replace("$", "*")
            starts_at_the_root = "../" in choice and "*" in choice
            # Most lone asterisks are bullets, products or parts of a regex.
            has_a_name = _PART_OF_A_NAME.search(_WILDCARD.sub("/", pattern))
            if _WILDCARD.search(pattern) and (has_a_name or starts_at_the_root):
                yield tuple(pattern.rstrip("/").split("/"))


def _with_each_choice(word: str) -> list[str]:
    """Expand the first `{a,b}`. Any other counts as `*`."""
    choices = _CHOICES.search(word)
    if choices is None:
        return [word]
    start, rest = word[: choices.start()], _CHOICES.sub("*", word[choices.end() :])
    return [start + choice + rest for choice in choices[1].split(",")]


def _matches(glob: Glob, parts: Sequence[str]) -> bool:
    """Whether the glob matches the path from any folder. As in a shell, `*` passes over a leading dot."""
    for part in parts:
        if part.startswith(".") and not any(
            segment.startswith(".") and fnmatch.fnmatchcase(part, segment) for segment in glob
        ):
            return False
    return _matches_end(glob, parts)


def _matches_end(glob: Glob, parts: Sequence[str]) -> bool:
    if not glob:
        return True
    if glob[-1] == "**":
        return any(_matches_end(glob[:-1], parts[:end]) for end in range(len(parts) + 1))
    return bool(parts) and fnmatch.fnmatchcase(parts[-1], glob[-1]) and _matches_end(glob[:-1], parts[:-1])
