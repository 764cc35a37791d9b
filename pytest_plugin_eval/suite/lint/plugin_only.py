"""Tells whether what a grader looks for is a part of the plugin, which the baseline can never show."""

from __future__ import annotations

import ast
import functools
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.patterns import matches_input
from pytest_plugin_eval.grading.plugin_paths import is_in_workspace, path_remover
from pytest_plugin_eval.grading.python.statements import may_decide
from pytest_plugin_eval.grading.targets import WrittenTarget
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.tools import STARTING_TOOLS
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.model.trace_without import trace_without
from pytest_plugin_eval.plugin.components import agent_files
from pytest_plugin_eval.plugin.finding import skill_folders, skill_names
from pytest_plugin_eval.plugin.survey import list_folder
from pytest_plugin_eval.reading.documents import read_text
from pytest_plugin_eval.suite.lint.required_parts import assertion_requires

_PLUGIN_TOOL_PREFIX = "mcp__plugin_"
_BUILT_IN_AGENTS = ("general-purpose", "Explore", "Plan")
_FILE_FOLDERS = ("scripts", "references", "assets")
_INNERMOST_GROUP = re.compile(r"\(([^()]*)\)([?*]|\{0)?")
_FOUND = "\0"  # stands for one of the plugin's names, in a pattern that is being reduced


@dataclass(frozen=True, kw_only=True)
class PluginOnly:
    """What a case's runs have only with the plugin: its skills, agents, MCP tools and files.

    Graders ask it as `PluginParts`. When in doubt, it says that something is not the plugin's.
    """

    case: Case
    plugin_mocks: Collection[str] = ()  # full names of the mocked tools of the plugin's servers
    shared_mocks: Collection[str] = ()  # the mocked tools and programs that the baseline has too

    def is_own_text(self, pattern: str, target: WrittenTarget) -> bool:
        """Whether the pattern can match this target only by naming a part of the plugin."""
        if target == "mock_calls":
            if needs_one_of(pattern, self.shared_mocks):
                return False  # `gh search` is about the program, even if the plugin has a tool `search`
            return needs_one_of(pattern, self._own_tool_names())
        if target == "trace":
            marks = [_PLUGIN_TOOL_PREFIX, '"name":"Skill"', *self._prefixes()]
            # As in `desk__search`, for `mcp__plugin_shop_desk__search`.
            for name in self.plugin_mocks:
                marks += re.findall(r"[^_]+__.+", name.removeprefix(_PLUGIN_TOOL_PREFIX))
            return needs_one_of(pattern, marks)
        return False

    def is_about_own_skill(self, sentence: str) -> bool:
        """Whether it speaks of a skill of the plugin, as in "Selects the pdf skill" or "Follows SKILL.md"."""
        if "SKILL.md" in sentence:
            # The task may itself be about a SKILL.md, which both arms are given.
            given = [self.case.prompt, *self.case.workspace_files, *self.case.inline_files]
            return not any("SKILL.md" in text for text in given)
        if not re.search(r"\bskill\b", sentence, re.IGNORECASE):
            return False
        words = set(re.findall(r"[\w-]+", sentence))
        return any(name.partition(":")[2] in words for name in self._from_each_plugin(_skill_names))

    @property
    def has_only_own_mocks(self) -> bool:
        return not self.shared_mocks

    def is_own_name(self, text: str) -> bool:
        """Whether code that looks for this text among a run's calls is looking for a part of the plugin."""
        if text in self._bare_names or text == "SKILL.md" or re.fullmatch(r'Skill|.*"Skill".*', text):
            return True
        if text == "mcp__" and self.has_only_own_mocks:
            return True
        marks = [_PLUGIN_TOOL_PREFIX.rstrip("_"), *self._prefixes(), *self._own_file_names]
        if any(_has_word(text, mark) for mark in marks):
            return True
        return any(text.endswith((f":{name}", f"__{name}")) for name in self._bare_names)

    def is_named_in_full(self, criteria: str) -> bool:
        """Whether the text has `my-plugin:review` or a tool's full name, or `review` beside its kind."""
        if _PLUGIN_TOOL_PREFIX in criteria:
            return True
        text = re.sub(r"[`'\"*]", "", criteria).lower()
        for kind, names in self._names_by_kind().items():
            for name in names:
                bare = _bare(name).lower()
                forms = [
                    name.lower(),
                    f"{kind} {bare}",
                    f"{bare} {kind}",
                    f"{bare}-{kind}",
                    f"{bare} sub{kind}",
                ]
                if any(_has_word(text, form) for form in forms):
                    return True
        return False

    def names_in(self, criteria: str) -> list[str]:
        """The names of the plugin's parts and files that the text has, perhaps as ordinary words."""
        text = criteria.lower()
        return sorted(
            {name for name in (*self._bare_names, *self._own_file_names) if _has_word(text, name.lower())}
        )

    def is_only_in_own_calls(self, name: str, run: Run) -> bool:
        """Whether the run has this name in a call to one of the parts, and nowhere in its task or work."""
        if not any(name in f"{call.name} {call.input}" for call in run.tool_calls if self._uses_a_part(call)):
            return False
        return name.lower() not in f"{run.prompt}\n{self.trace_without_plugin(run)}".lower()

    def is_word_of_other_calls(self, name: str, run: Run) -> bool:
        """Whether this is a part's bare name, and a command or path that any run could use has it too."""
        if name not in self._bare_names:
            return False
        return any(_has_word(_place(call), name) for call in run.tool_calls if not self._uses_a_part(call))

    def path_remover(self, run: Run) -> Callable[[str], str]:
        return path_remover(run, self.case.suite.eval_dir.name)

    def own_call_test(self, run: Run) -> Callable[[ToolCall], bool]:
        """A function that tells whether a call of this run uses a part or a file of the plugin."""
        without_paths = self.path_remover(run)
        namesakes = self._namesakes(run)

        def is_own(call: ToolCall) -> bool:
            file = str(call.input.get("file_path"))
            return self._uses_a_part(call, namesakes) or without_paths(file) != file

        return is_own

    def has_namesake(self, pattern: str, run: Run) -> bool:
        """Whether the pattern names a file of the plugin, and the run's workspace has one of that name."""
        return needs_one_of(pattern, self._namesakes(run))

    def _namesakes(self, run: Run) -> list[str]:
        return [name for name in self._own_file_names if "/" not in name and is_in_workspace(name, run)]

    def trace_without_plugin(self, run: Run) -> str:
        return self.path_remover(run)(trace_without(run, self.own_call_test(run)))

    def _uses_a_part(self, call: ToolCall, namesakes: Collection[str] = ()) -> bool:
        if call.name.startswith(_PLUGIN_TOOL_PREFIX):
            return True
        if call.name in STARTING_TOOLS:
            name = call.input.get("skill") or call.input.get("subagent_type")
            return _bare(str(name)) in self._bare_names
        return any(_has_word(_place(call), name) for name in self._own_file_names if name not in namesakes)

    @functools.cached_property
    def _bare_names(self) -> set[str]:
        found: set[str] = set()
        for names in self._names_by_kind().values():
            found.update(map(_bare, names))
        return found

    def _names_by_kind(self) -> dict[str, list[str]]:
        own_tools = self._own_tool_names()
        return {
            "skill": self._from_each_plugin(_skill_names),
            "agent": self._from_each_plugin(_agent_names),
            "tool": [name for name in self.plugin_mocks if name.rpartition("__")[2] in own_tools],
        }

    def is_needed_by_python(self, source: str) -> bool:
        """Whether all that the function with this source asserts is a call that only the plugin allows."""
        if not re.search(r"assert_tool_|\.(skills|subagents|tool_calls|mock_calls)\b", source):
            return False
        names = set()
        for of_one_kind in self._names_by_kind().values():
            names.update(of_one_kind)
        try:
            function = ast.parse(textwrap.dedent(source)).body[0]
        except (SyntaxError, IndexError):
            return False
        is_needed = False
        for statement in getattr(function, "body", []):
            calls = _calls_demanded_by(statement)
            if assertion_requires(statement, names) or any(self.is_own_call(*call) for call in calls):
                is_needed = True
            elif may_decide(statement):
                return False  # the runs will show whether Δ can count that check
            elif not is_needed and any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                return False  # what follows may not be reached
        return is_needed

    def is_own_call(self, tool: str, pattern: str | None) -> bool:
        """Whether a call to this tool, with input that matches, can be made only with the plugin."""
        if tool.startswith(_PLUGIN_TOOL_PREFIX):
            return True
        if pattern is None:
            return tool == "Skill"
        if tool == "Skill":
            return self._picks(pattern, "skill", self._from_each_plugin(_skill_names))
        if tool == "Agent":
            if any(matches_input(pattern, "subagent_type", name) for name in _BUILT_IN_AGENTS):
                return False
            return self._picks(pattern, "subagent_type", self._from_each_plugin(_agent_names))
        if tool in ("Bash", "Read"):
            return needs_one_of(pattern, self._own_file_names)
        return False

    def _picks(self, pattern: str, field: str, names: Sequence[str]) -> bool:
        """Whether the pattern asks for one of these `plugin:name`s, with or without the prefix."""
        if needs_one_of(pattern, self._prefixes()):
            return True
        if matches_input(pattern, field, ""):
            return False
        return any(matches_input(pattern, field, name) for name in names)

    def _prefixes(self) -> list[str]:
        return [f"{plugin.name}:" for plugin in self.case.plugins]

    def _own_tool_names(self) -> list[str]:
        names = [_PLUGIN_TOOL_PREFIX]
        for full_name in self.plugin_mocks:
            tool = full_name.rpartition("__")[2]
            if not any(tool in shared for shared in self.shared_mocks):
                names.append(tool)
        return names

    @functools.cached_property
    def _own_file_names(self) -> list[str]:
        """The plugin's files, less those that the case mentions: its workspace may have one of that name."""
        mentions = [self.case.prompt, *self.case.workspace_files, *self.case.inline_files, *self.case.files]
        if self.case.workspace:
            mentions += list_folder(self.case.workspace)
        if self.case.scaffold_script:
            mentions.append(_text(self.case.scaffold_script))
        mentioned = "\n".join(mentions)
        return [name for name in self._from_each_plugin(_file_names) if name not in mentioned]

    def _from_each_plugin(self, names_of: Callable[[Plugin], Iterable[str]]) -> list[str]:
        names: list[str] = []
        for plugin in self.case.plugins:
            names += names_of(plugin)
        return names


def _place(call: ToolCall) -> str:
    return str(call.input.get("command") or call.input.get("file_path") or "")


def _bare(name: str) -> str:
    """`review` for `my-plugin:review`, and likewise for an MCP tool."""
    return re.split(":|__", name)[-1]


def _has_word(text: str, word: str) -> bool:
    """Only Latin letters and digits continue a word, since some scripts put no spaces around a name."""
    if word not in text:
        return False
    pattern = r"(?<![A-Za-z0-9-])" + re.escape(word)
    if word[-1].isalnum():
        pattern += r"(?![A-Za-z0-9])"
    return re.search(pattern, text) is not None


def needs_one_of(pattern: str, names: Collection[str]) -> bool:
    """Whether every way to match the regex spells out one of the names. When in doubt, it does not."""
    text = re.sub(r"\\([-.:/_])", r"\1", pattern)
    text = re.sub(r"\\.|\[[^\]]*\]", " ", text)  # other escapes, and classes
    for name in names:
        if name not in text:
            continue
        whole_name = r"(?<![A-Za-z0-9-])" + re.escape(name)
        if name[-1].isalnum():
            whole_name += r"(?![\w-])"
        text = re.sub(whole_name, _FOUND, text)
    text = f"({text})"
    while _INNERMOST_GROUP.search(text):
        text = _INNERMOST_GROUP.sub(_reduce_group, text)
    return text == _FOUND


def _reduce_group(group: re.Match[str]) -> str:
    """Replace a group with `_FOUND` if each of its choices needs a name, and else with a blank."""
    is_optional = bool(group[2])
    is_negative = group[1].startswith(("?!", "?<!"))
    if is_optional or is_negative:
        return " "
    for choice in group[1].split("|"):
        if _FOUND not in choice:
            return " "
    return _FOUND


def _calls_demanded_by(statement: ast.stmt) -> list[tuple[str, str | None]]:
    """The tools and patterns of an `assert_tool_used` or `assert_tool_order` with literal arguments."""
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
        return []
    call = statement.value
    helper = ast.unparse(call.func).rpartition(".")[2]
    try:
        arguments = [ast.literal_eval(argument) for argument in call.args[1:]]
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, TypeError):
        return []
    if helper == "assert_tool_used" and keywords.get("min") != 0:
        if arguments:
            keywords.setdefault("tool", arguments[0])
        sides = [keywords]
    elif helper == "assert_tool_order":
        sides = [*arguments, *keywords.values()]
    else:
        return []
    calls: list[tuple[str, str | None]] = []
    for side in sides:
        if not isinstance(side, dict):
            calls.append((str(side), None))
        elif isinstance(side.get("input_match"), str | None):
            calls.append((str(side.get("tool")), side.get("input_match")))
    return calls


_skill_names = functools.cache(skill_names)


@functools.cache
def _agent_names(plugin: Plugin) -> list[str]:
    return list(agent_files(plugin))


@functools.cache
def _file_names(plugin: Plugin) -> list[str]:
    """How a pattern would name the files that the plugin has Claude read or run."""
    skills = skill_folders(plugin).values()
    names = ["CLAUDE_PLUGIN_ROOT"]
    for skill in skills:
        names.append(f"{skill.name}/SKILL.md")
    roots = list(skills)
    if not plugin.is_project:  # a workspace that is a clone of the project has these in both arms
        roots.append(plugin.path)
        for program in plugin.path.glob("bin/*"):
            names.append(program.name)
    for root in roots:
        for folder in _FILE_FOLDERS:
            for file in root.glob(f"{folder}/*.*"):
                if folder == "scripts":
                    names.append(file.name)
                else:
                    names.append(f"{folder}/{file.name}")
    return names


def _text(file: Path) -> str:
    try:
        return read_text(file)
    except LoadError:
        return ""
