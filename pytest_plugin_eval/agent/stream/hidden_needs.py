"""Finds what a hook lacked on this machine when the hook shows no error."""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.confinement import hook_watch
from pytest_plugin_eval.agent.scripts import caught_errors, fallbacks_in_code, missing_programs, skipped_work
from pytest_plugin_eval.agent.scripts.of_run import scripts_of_hook
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.agent.scripts.unwatched_programs import can_call_a_server
from pytest_plugin_eval.agent.stream.failed_requests import Hindrance
from pytest_plugin_eval.agent.stream.hook_needs import HookNeeds
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.plugin.declared_hooks import CommandHook
from pytest_plugin_eval.reading.documents import text_or_nothing

_PLUGIN_ROOT = re.compile(r"^\$\{?CLAUDE_PLUGIN_ROOT\}?/")
_OWN_PATH = re.compile(r"(?<!\w)PATH=(?!.*\$\{?PATH)|\benv -i")
# Bash's DEBUG trap does not reach into a function or a subshell.
_ESCAPES_THE_TRAP = re.compile(r"\btrap\b.*DEBUG|\w ?\(\)|\bfunction |\($", re.MULTILINE)
# These are compiled with a way to call a server, but leave their requests to Python.
_OFFLINE_LIBRARIES = ("cryptography", "aiohttp", "PIL")
_ONLY_A_TEST = re.compile(r"(?:(?:command -v|which) ([\w.+-]+)|([\w.+-]+) --version)(?: *\d?>[ &]*[\w/]+)*")
_IN_THE_USERS_FOLDER = re.compile(
    r"""(?:~|\$\{?HOME\}?)"?/\.claude/(?:plugins|skills)/[^\s"']*?([\w.-]+\.(?:sh|py|[cm]?js))\b"""
)
_OWN_FOLDERS = re.compile("CLAUDE_PLUGIN_ROOT|CLAUDE_PROJECT_DIR")
_PROJECT_DIR = re.compile(r"^\$\{?CLAUDE_PROJECT_DIR\}?/")


class HiddenNeeds:
    """Goes by what the hooks' Bash, Python and Node have noted, and reads what other shells ran."""

    def __init__(self, folder: RunFolder, needs: HookNeeds) -> None:
        self._folder = folder
        self._needs = needs
        self.scripts: dict[CommandHook, list[Script]] = {}  # of the hooks that have begun
        self._note_count = 0

    def lacking(self, begun: Sequence[CommandHook]) -> str | None:
        """Say what one of the hooks that have begun lacked. Each hook and each note is looked at once."""
        notes = hook_watch.read_notes(self._folder)
        bash_tells = all(note.kind != "old-bash" for note in notes)
        for hook in begun:
            if hook in self.scripts:
                continue
            scripts = self.scripts[hook] = self._own_scripts(hook)
            lacking = missing_programs.unseen_missing_call(scripts, self._needs.path, bash_tells=bash_tells)
            lacking = lacking or self._missing_script(hook, scripts[0])
            if lacking:
                return lacking
        new_notes = notes[self._note_count :]
        self._note_count = len(notes)
        for note in new_notes:
            lacking = self._explain(note, self._all_scripts)
            if lacking:
                return lacking
        return None

    def given_up(self) -> Iterator[Hindrance]:
        """How the hooks that have begun may have done nothing, for want of a program or a package."""
        notes = hook_watch.read_notes(self._folder)
        for hook, scripts in self.scripts.items():
            for script, name in skipped_work.programs_done_without(
                scripts, self._needs.path, self._folder.workspace
            ):
                if _may_have_been_started(script, notes) and self._may_have_tested_for(name, script, notes):
                    yield _done_without(script.name, name)._replace(hook=hook)
        for note in notes:
            for name in self._absent_programs(note):
                code = self.own_text(note.script)
                if name in code and not fallbacks_in_code.has_fallback(
                    name, code, note.line, self._needs.path
                ):
                    yield _done_without(os.path.basename(note.script), name)
        for hook in self.scripts:
            installed = _IN_THE_USERS_FOLDER.search(hook.command)
            if installed and not _OWN_FOLDERS.search(hook.command):
                how = f"a {hook.event} hook looks for its script in ~/.claude, which is empty in a run"
                yield Hindrance(installed[1], how, "start the path with ${CLAUDE_PLUGIN_ROOT}")
        for note in notes:  # in a library, whose caller may or may not have a plan
            if note.kind == "require" and caught_errors.gives_up_without_package(
                self.own_text(note.script), note.name
            ):
                how = f"{os.path.basename(note.script)} requires {note.name}, which is not installed"
                yield Hindrance(note.name, how, "install it")

    def unwatched_libraries(self) -> Iterator[Hindrance]:
        """The compiled libraries that a hook loaded, and that make their own requests."""
        for note in hook_watch.read_notes(self._folder):
            is_own = note.kind == "compiled" and self.own_text(note.script)
            if is_own and note.name not in _OFFLINE_LIBRARIES and can_call_a_server(note.text):
                how = f"{os.path.basename(note.script)} uses {note.name}, whose requests cannot be seen"
                yield Hindrance(note.name, how, "have it make them with `curl`")

    def own_text(self, name: str) -> str:
        return self._own_text(name, self._all_scripts)

    @property
    def _all_scripts(self) -> list[Script]:
        return list(itertools.chain(*self.scripts.values()))

    def _absent_programs(self, note: hook_watch.Note) -> list[str]:
        """Those that Python or Node looked for in vain, by itself or through `sh`."""
        names = [note.name] if note.kind in ("call", "lookup") else []
        if note.kind == "shell":
            tested = _ONLY_A_TEST.fullmatch(note.text)
            if tested and not shutil.which(tested[1] or tested[2], path=note.name):
                names.append(tested[1] or tested[2])
        return [name for name in names if not skipped_work.is_incidental(name)]

    def _may_have_tested_for(self, name: str, script: Script, notes: Sequence[hook_watch.Note]) -> bool:
        """False if the script was seen to end before its test, as a formatter's does for other files."""
        watched = [os.path.basename(note.script) for note in notes if note.kind == "watched"]
        is_plain_test = re.search(
            rf"^[^#$`\n]*{missing_programs.LOOKS_UP}{re.escape(name)}\s", script.text, re.MULTILINE
        )
        if script.name in watched and is_plain_test and not _ESCAPES_THE_TRAP.search(script.text):
            return any(note.kind == "test" and name in re.split(r"""[\s"']""", note.text) for note in notes)
        has_own_path = any(_OWN_PATH.search(each.text) for each in script.lineage)
        return has_own_path or hook_watch.may_have_been_looked_up(self._folder, name)

    def _own_scripts(self, hook: CommandHook) -> list[Script]:
        """What the hook runs, but for the agent's work."""
        scripts = []
        for script in scripts_of_hook(hook, self._folder.workspace, into_code=False):
            if not any(each.file and self._needs.is_the_agents(str(each.file)) for each in script.lineage):
                scripts.append(script)
        return scripts

    def _missing_script(self, hook: CommandHook, command: Script) -> str | None:
        for word in missing_programs.scripts_started_unseen(command, self._needs.path):
            name = _PLUGIN_ROOT.sub(lambda _: f"{hook.root}/", _PROJECT_DIR.sub("", word))
            is_own = "$" not in name and not self._needs.is_the_agents(name)
            if is_own and "cd " not in command.text and not os.path.exists(self._folder.workspace / name):
                return f"its command runs {word}, which does not exist, and hides the error"
        return None

    def _explain(self, note: hook_watch.Note, scripts: Sequence[Script]) -> str | None:
        if note.kind == "module":
            return self._explain_module(note, scripts)
        if note.kind == "shell":
            return self._explain_shell(note, scripts)
        if note.kind == "npx":
            return self._explain_npx(note, scripts)
        if note.kind == "import":
            return self._explain_import(note, scripts)
        if note.kind == "require":
            return self._explain_require(note, scripts)
        if note.kind == "bash":
            is_lacking = self._bash_lacked(note, scripts)
        else:
            is_lacking = note.kind == "call" and self._code_lacked(note, scripts)
        if not is_lacking:
            return None
        return f"{os.path.basename(note.script) or 'its command'} calls {note.name}, which is not installed"

    def _code_lacked(self, note: hook_watch.Note, scripts: Sequence[Script]) -> bool:
        text = self._own_text(note.script, scripts)
        if note.name in missing_programs.DESKTOP_PROGRAMS or note.name not in text:
            return False
        return not caught_errors.expects_missing_program(text, note.line)

    def _explain_shell(self, note: hook_watch.Note, scripts: Sequence[Script]) -> str | None:
        text = self._own_text(note.script, scripts)
        caller = Script(name=os.path.basename(note.script), text=text, language="other")
        command = Script(name=caller.name, text=note.text, language="sh", parent=caller)
        if not all(each.program in text for each in command.commands):  # such as a command of the agent's
            return None
        return missing_programs.unseen_missing_call([command], note.name, bash_tells=False)

    def _explain_npx(self, note: hook_watch.Note, scripts: Sequence[Script]) -> str | None:
        for script in scripts:
            is_called = "npx" in script.text and note.name in script.text
            if is_called and not missing_programs.has_plan_without("npx", script.text, self._needs.path):
                return f"{script.name} calls `npx {note.name}`, which is not installed and was not downloaded"
        return None

    def _explain_import(self, note: hook_watch.Note, scripts: Sequence[Script]) -> str | None:
        text = self._own_text(note.script, scripts)
        is_main_script = any(script.text == text for script in scripts)  # a library's caller may have a plan
        if is_main_script and caught_errors.gives_up_by_accident(text, note.line):
            return self._needs.lacking(1, f"ModuleNotFoundError: No module named {note.name!r}")
        return None

    def _explain_require(self, note: hook_watch.Note, scripts: Sequence[Script]) -> str | None:
        text = self._own_text(note.script, scripts)
        is_main_script = any(script.text == text for script in scripts)
        if is_main_script and caught_errors.gives_up_without_package(text, note.name):
            return f"{os.path.basename(note.script)} requires {note.name}, which is not installed"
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


def _may_have_been_started(script: Script, notes: Sequence[hook_watch.Note]) -> bool:
    """False for a Bash script that a watched one names and did not start. Another hook may have."""
    parent, starter = script.parent, script.starter
    if not (parent and parent.file and starter and script.file and script.language == "bash"):
        return True
    if starter.program in ("source", ".") or _OWN_PATH.search(parent.text):
        return True
    starts = {
        (os.path.basename(note.name), os.path.basename(note.script))
        for note in notes
        if note.kind == "watched"
    }
    return (parent.name, script.name) in starts or all(started != parent.name for _, started in starts)


def _done_without(script: str, program: str) -> Hindrance:
    how = f"{script} skips its work without {program}, which is not installed"
    return Hindrance(program, how, "install it, or give it a stand-in")
