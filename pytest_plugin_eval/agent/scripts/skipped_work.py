"""Finds the programs that a hook's shell scripts test for, and without which they leave work undone.

The question is whether a fallback can be seen. So a form that is not understood counts as giving up.
"""

from __future__ import annotations

import functools
import itertools
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_plugin_eval.agent.scripts.missing_programs import (
    DESKTOP_PROGRAMS,
    LOOKS_UP,
    PLAIN_NAME,
    PROBES,
    does_work,
    lists_in,
)
from pytest_plugin_eval.agent.scripts.shell_syntax import BUILT_IN, Command
from pytest_plugin_eval.agent.scripts.started import Script

# A script tests for these to learn which system it is on, or to bound or speed up work that it does anyway.
_INCIDENTAL = (
    *DESKTOP_PROGRAMS,
    *("cygpath", "wslpath", "wslview", "cmd.exe", "powershell", "pwsh", "py", "brew", "sw_vers", "xattr"),
    *("gtimeout", "gsed", "gdate", "gstat", "greadlink", "grealpath", "md5", "caffeinate", "timeout"),
    *("flock", "setsid", "ionice", "tmux", "zellij", "nvm", "fnm", "pyenv", "asdf", "mise", "direnv"),
)
# A script that gives up may use these to say so, or to note that it has.
_FOR_A_NOTICE = (
    "cat",
    "jq",
    "tee",
    "logger",
    "date",
    "uname",
    "tput",
    "mkdir",
    "touch",
    "rm",
    "dirname",
    "basename",
)
_MAX_TESTS = 50  # each takes a pass over the script
_PRINTS = ("echo", "printf", "cat")
_LEAVES = ("exit", "return", "continue")
_EXCUSE = re.compile(r"install|skip|not found|missing|unavailable|not available|approve|allow", re.IGNORECASE)
_WITH_A_DEFAULT = re.compile(r"^\$\{\w+:?[-=](.*)\}$")
_NAMED_FOR_A_FALLBACK = re.compile("fallback|without|manual|plain|basic|simple|by_hand")
_NEEDS_A_FILE = re.compile(r"\[\[? (?:-[fde] (?P<path>\.?\w[\w./-]*)|\$\S+ ==? (?P<glob>\*\.\w+)) \]\]?")
_FILLED_VARIABLE = re.compile(r'\b(\w+)="?\$\((.*)')
_FUNCTION = r"(?:function +([\w-]+)|(?<![\w-])([\w-]+) *\(\))"
_TESTS_ITS_ARGUMENT = re.compile(rf"{_FUNCTION}[^}}]{{0,200}}?(?!-){LOOKS_UP}\$")


class _Test(NamedTuple):
    """A command that asks for a program which is not installed."""

    name: str
    command: Command


def is_incidental(program: str) -> bool:
    """Whether a hook does the same work without the program."""
    return program in _INCIDENTAL


def programs_done_without(
    scripts: Sequence[Script], path: str, workspace: Path
) -> Iterator[tuple[Script, str]]:
    """Each script, with each absent program for which it has no fallback. They are those of one hook."""
    text = "\n".join(script.text for script in scripts if script.language != "other")
    testers = {"".join(names) for names in _TESTS_ITS_ARGUMENT.findall(text)}
    functions = {"".join(names) for names in re.findall(_FUNCTION, text)}
    for script in scripts:
        for name in _Plans(script, path, workspace, testers, functions).lacking():
            yield script, name


class _Plans:
    """What a script does without each program. `testers` are the `functions` that test for their argument."""

    def __init__(
        self, script: Script, path: str, workspace: Path, testers: set[str], functions: set[str]
    ) -> None:
        self._script = script
        self._path = path
        self._workspace = workspace
        self._testers = testers
        self._functions = functions
        self._tests = []
        for command in script.commands:
            for name in self._tested_by(command):
                if not shutil.which(name, path=path):
                    self._tests.append(_Test(name, command))
        del self._tests[_MAX_TESTS:]
        self._unreached: set[Command] = set()
        for test in self._tests:
            self._unreached.update(self._if_found(test.command))
        # As in `sg --version | grep ast-grep`. What is installed under that name may be another program.
        for probe, search in itertools.pairwise(script.commands if self._tests else ()):
            if probe.blocks and probe.is_condition and probe.call[1:] in PROBES and search.program == "grep":
                self._unreached.update(each for each in script.commands if probe.blocks[-1] in each.blocks)

    def lacking(self) -> list[str]:
        tests = [test for test in self._tests if test.name not in DESKTOP_PROGRAMS]
        return list(dict.fromkeys(test.name for test in tests if self._leaves_work_undone(test)))

    def _leaves_work_undone(self, test: _Test) -> bool:
        instead = self._if_absent(test.command)
        if test.command in self._unreached or self._is_a_fallback(instead, test.name):
            return False
        if any(command.program == "exit" for command in instead):
            return True
        if is_incidental(test.name) or self._finds_another(test.command) or self._is_for_other_files(test):
            return False
        if any(command.program in _LEAVES for command in instead):
            return True
        if self._is_a_fallback(self._after_leaving(self._if_found(test.command)), test.name):
            return False
        if self._has_another_source(test.name):
            return False
        if test.command.program in self._testers and not self._decided_by(test.command):
            return True  # as in `need jq`, where the function decides
        # A use that this test does not guard directly is behind a variable that it sets.
        for use in itertools.islice(self._uses(test), _MAX_TESTS):
            if self._overrides_a_default(use):
                continue
            if use in self._unreached or not self._is_a_fallback(self._beside(use), test.name):
                return True
        return False

    def _is_for_other_files(self, test: _Test) -> bool:
        """Whether the test goes on with one such as `&& [ -f Cargo.toml ]`, which would have failed."""
        for command in self._if_found(test.command):
            needs = _NEEDS_A_FILE.fullmatch(" ".join(command.words))
            if needs and command.statement == test.command.statement and not command.is_negated:
                return not any(self._workspace.rglob(needs["path"] or needs["glob"]))
        return False

    def _has_another_source(self, name: str) -> bool:
        """Whether a variable that gets the program's output gets another command's if it is empty."""
        sources = defaultdict(set)
        for variable, command in _FILLED_VARIABLE.findall(self._script.text):
            sources[variable].add(name in re.split(r"[\s|()]", command))
        tested = re.findall(r'-z "?\$\{?(\w+)', self._script.text)
        return any(len(sources[variable]) == 2 for variable in tested)

    def _overrides_a_default(self, use: Command) -> bool:
        """Whether it is like `GREP=rg`, in a script that also has `GREP=grep`."""
        if use.program:
            return False
        start = f"{use.words[0].partition('=')[0]}="
        words = [word for each in self._script.commands if each not in self._unreached for word in each.words]
        values = [word.removeprefix(start) for word in words if word.startswith(start)]
        return any(does_work(value.partition(" ")[0], self._path) for value in values)

    def _operand(self, command: Command) -> str | None:
        """The program that a command tests for, as it is written."""
        if command.program in ("command", "which", "type", "hash") or command.program in self._testers:
            return next((word for word in command.call[1:] if not word.startswith("-")), None)
        return command.program if command.call[1:] in PROBES else None

    def _tested_by(self, command: Command) -> list[str]:
        """The programs that a command tests for. There are several in a loop."""
        names = [_WITH_A_DEFAULT.sub(r"\1", self._script.expanded(self._operand(command) or ""))]
        variable = re.fullmatch(r"\$\{?(\w+)\}?", names[0])
        loop = variable and re.search(rf"\bfor +{variable[1]} +in +[^;\n]+", self._script.text)
        if loop:
            array = re.search(r"(\w+)\[@\]", loop[0])
            values = array and re.search(rf"\b{array[1]}=\([^()]+\)", self._script.text)
            names = list(itertools.chain(*lists_in((values or loop)[0])))
        programs = filter(PLAIN_NAME.fullmatch, names)
        return [name for name in programs if name not in BUILT_IN and name not in self._functions]

    def _finds_another(self, test: Command) -> bool:
        return any(does_work(name, self._path) for name in self._tested_by(test))

    def _decided_by(self, test: Command) -> dict[Command, bool]:
        """The commands that the test's result chooses among, and whether each follows its success."""
        own = test.branches[-2:] if test.is_condition and not test.is_substituted else test.branches[-1:]
        decided: dict[Command, bool] = {}
        for command in self._after(test):
            for branch in reversed(own):
                if any(map(branch.is_beside, command.branches)):
                    decided.setdefault(command, test.is_negated)
                elif branch in command.branches and not test.is_substituted:
                    decided.setdefault(command, not test.is_negated)
        return decided

    def _if_found(self, test: Command) -> list[Command]:
        decided = self._decided_by(test)
        for command in (test, *decided):
            if command.statement == test.statement and self._finds_another(command):
                return []
        return [command for command in decided if decided[command]]

    def _if_absent(self, test: Command) -> list[Command]:
        decided = self._decided_by(test)
        return [command for command in decided if not decided[command] and command not in self._unreached]

    def _after(self, command: Command) -> Sequence[Command]:
        return self._script.commands[self._script.commands.index(command) + 1 :]

    def _after_leaving(self, block: Sequence[Command]) -> list[Command]:
        """The code that the block returns before, if it always does."""
        commands = [command for command in block if not command.is_group_end]
        if not commands:
            return []
        last = commands[-1]
        leaves = last.program in (*_LEAVES, "break") or last.words[0] == "exec"
        if not leaves or (last.alternative > commands[0].alternative and last.statement in self._joined):
            return []
        around = block[0].blocks[:-1]
        later = [command for command in self._after(last) if command.blocks[: len(around)] == around]
        return [each for each in later if each not in self._unreached and each.program not in _LEAVES]

    @functools.cached_property
    def _joined(self) -> set[int]:
        """The statements that have several commands."""
        counts = Counter(command.statement for command in self._script.commands)
        return {statement for statement, count in counts.items() if count > 1}

    def _uses(self, test: _Test) -> Iterator[Command]:
        """The commands that call the program, pass it on or keep its name."""
        spellings = {test.name, self._operand(test.command)}
        holder = rf"(\w+)=\"?(?:\$\(|`){LOOKS_UP}{re.escape(test.name)}(?![\w.-])"
        for variable in re.findall(holder, self._script.text):
            spellings |= {f"${variable}", f"${{{variable}}}"}
        for command in self._script.commands:
            if command.program in (*_PRINTS, "[", "[[", "test", "for") or self._operand(command):
                continue
            words = [word.rpartition("=")[2].partition(" ")[0] for word in command.words]
            if not spellings.isdisjoint(words):
                yield command

    def _beside(self, use: Command) -> list[Command]:
        """The commands of the other branches of the nearest `if`, and of the use's own statement."""
        own = [*[block for block in use.blocks if block.kind == "if"][-1:], use.branches[-1]]
        others = []
        for command in self._script.commands:
            if any(branch.is_beside(other) for branch in own for other in command.branches):
                others.append(command)
        return others

    def _is_a_fallback(self, commands: Sequence[Command], name: str) -> bool:
        leaves = any(command.program in _LEAVES for command in commands)
        return any(self._works(command, name, before_leaving=leaves) for command in commands)

    def _works(self, command: Command, name: str, *, before_leaving: bool) -> bool:
        """Before an exit, printing and tidying are a notice. Elsewhere they may be the work, as JSON is."""
        program = self._script.program_of(command)
        if self._operand(command):
            return self._finds_another(command)
        if program in _PRINTS or program in self._functions:
            said = " ".join([*command.call[1:], command.here_document])
            if name in said or _EXCUSE.search(said) or (">&", "2") in command.redirects:
                return False
            if program in self._functions:
                return not before_leaving or bool(_NAMED_FOR_A_FALLBACK.search(program))
            return not before_leaving and bool(re.search(r"\w", said))
        if not program:  # as in `PYTHON=python3`, or `value=${line#*=}`
            values = [word.partition("=")[2] for word in command.words]
            is_computed = not before_leaving and any("$" in value for value in values)
            return is_computed or any(does_work(value.partition(" ")[0], self._path) for value in values)
        if program in DESKTOP_PROGRAMS or (before_leaving and os.path.basename(program) in _FOR_A_NOTICE):
            return False
        is_own_script = command.program.startswith("$") and "/" in command.program
        return is_own_script or does_work(program, self._path)
