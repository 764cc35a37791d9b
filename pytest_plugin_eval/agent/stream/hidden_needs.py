"""Finds what a hook lacked on this machine when the hook shows no error."""

from __future__ import annotations

import ast
import itertools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.confinement import hook_watch
from pytest_plugin_eval.agent.scripts import missing_programs
from pytest_plugin_eval.agent.scripts.of_run import scripts_of_hook
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.agent.stream.hook_needs import HookNeeds
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.plugin.declared_hooks import CommandHook
from pytest_plugin_eval.reading.documents import text_or_nothing


class HiddenNeeds:
    """Goes by what the hooks' Bash and Python have noted, and reads the scripts that other shells ran."""

    def __init__(self, folder: RunFolder, needs: HookNeeds) -> None:
        self._folder = folder
        self._needs = needs
        self._scripts: dict[CommandHook, list[Script]] = {}  # of the hooks that have begun
        self._note_count = 0

    def lacking(self, begun: Collection[str]) -> str | None:
        """Say what one of the hooks that have begun lacked. Each hook and each note is looked at once."""
        notes = hook_watch.read_notes(self._folder)
        bash_tells = all(note.kind != "old-bash" for note in notes)
        for hook in self._needs.hooks:
            if hook in self._scripts or not hook.may_be_among(begun):
                continue
            self._scripts[hook] = self._own_scripts(hook)
            path = self._needs.path
            lacking = missing_programs.unseen_missing_call(self._scripts[hook], path, bash_tells=bash_tells)
            if lacking:
                return lacking
        new_notes = notes[self._note_count :]
        self._note_count = len(notes)
        for note in new_notes:
            lacking = self._explain(note, list(itertools.chain(*self._scripts.values())))
            if lacking:
                return lacking
        return None

    def _own_scripts(self, hook: CommandHook) -> list[Script]:
        """What the hook runs, but for the agent's work."""
        scripts = []
        for script in scripts_of_hook(hook, self._folder.workspace, into_code=False):
            if not any(each.file and self._needs.is_the_agents(str(each.file)) for each in script.lineage):
                scripts.append(script)
        return scripts

    def _explain(self, note: hook_watch.Note, scripts: Sequence[Script]) -> str | None:
        if note.kind == "module":
            return self._explain_module(note, scripts)
        if note.kind == "bash":
            is_lacking = self._bash_lacked(note, scripts)
        elif note.kind == "call" and note.name not in missing_programs.DESKTOP_PROGRAMS:
            text = self._own_text(note.script, scripts)
            is_lacking = note.name in text and not _expects_missing_program(text, note.line)
        else:
            return None
        if is_lacking:
            return (
                f"{os.path.basename(note.script) or 'its command'} calls {note.name}, which is not installed"
            )
        return None

    def _bash_lacked(self, note: hook_watch.Note, scripts: Sequence[Script]) -> bool:
        path = self._needs.path
        text = self._own_text(note.script, scripts)
        if text:
            line = "".join(text.split("\n")[note.line - 1 : note.line])
            is_from_elsewhere = note.name not in text and "eval " in line  # such as a command of the agent's
            return not (
                is_from_elsewhere or missing_programs.has_plan_without(note.name, text, path, note.line)
            )
        for script in scripts:  # it was `bash -c`
            is_called = script.language == "bash" and missing_programs.is_called_in(note.name, script.text)
            if (
                is_called
                and not script.file
                and not missing_programs.has_plan_without(note.name, script.text, path)
            ):
                return True
        return False

    def _explain_module(self, note: hook_watch.Note, scripts: Sequence[Script]) -> str | None:
        if note.script.startswith("/") and not self._own_text(note.script, scripts):
            return None
        is_named = note.script.startswith("/") or any(note.name in script.text for script in scripts)
        if not is_named or missing_programs.has_plan_without_module(note.name, scripts, self._needs.path):
            return None
        return self._needs.lacking(1, note.text)

    def _own_text(self, name: str, scripts: Sequence[Script]) -> str:
        """The text of a file of the plugin or project. Empty for the agent's or an installed one."""
        if not name or name.startswith(("-", "<")) or self._needs.is_the_agents(name):
            return ""
        file = Path(os.path.normpath(self._folder.workspace / name))
        roots = [hook.root for hook in self._needs.hooks]
        is_below_a_root = any(file.is_relative_to(root) or file.is_relative_to(real(root)) for root in roots)
        if is_below_a_root and "site-packages" not in file.parts and os.path.isfile(file):
            return text_or_nothing(file)
        for script in scripts:  # it was started by a relative path, and has changed its folder
            if script.file and script.name == file.name and not name.startswith("/"):
                return script.text
        return ""


def _expects_missing_program(python: str, line: int) -> bool:
    """Whether this line is in a `try` that names the error of a missing program."""
    try:
        tree = ast.parse(python)
    except (SyntaxError, ValueError):  # it is for a later Python
        return "FileNotFoundError" in python
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.lineno <= line <= (node.body[-1].end_lineno or 0):
            for handler in node.handlers:
                if handler.type and re.search("FileNotFoundError|OSError", ast.unparse(handler.type)):
                    return True
    return False
