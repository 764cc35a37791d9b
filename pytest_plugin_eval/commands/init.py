"""`plugin-eval init`: an interview that writes a suite, or a blank case."""

from __future__ import annotations

import os
import re
import shlex
import sys
from importlib import resources
from pathlib import Path
from string import Template

from pytest_plugin_eval.errors import UserError, shown_path
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.finding import enclosing_plugin
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.case_builder import PROMPT_PLACEHOLDER
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.grader_files import CRITERIA_PLACEHOLDER
from pytest_plugin_eval.suite.layout import PROMPT_FILE, RESERVED_FOLDERS

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_NEVER_COLLECTED = (*RESERVED_FOLDERS, "node_modules", "site-packages")
_PROMPT_FIELDS = "max_turns: 10\nallowed_tools: [Read, Glob, Grep, Skill]"
_BLANK_CASE = {
    PROMPT_FILE: f"---\n{_PROMPT_FIELDS}\n---\n\n{PROMPT_PLACEHOLDER}\n",
    "graders/criteria.md": f"---\ntype: llm\nweight: 1\n---\n\n{CRITERIA_PLACEHOLDER}\n",
}


def run(name: str | None, *, bare: bool, eval_dir: str | None, claude: str | None) -> int:
    """Write a blank case, start the interview, or print its instructions where there is no terminal."""
    if bare and name is None:
        raise UserError("--bare needs a name, as in `plugin-eval init --bare first-case`")
    suite = _suite(eval_dir)
    if name is not None:
        _check_name(name, suite)
    flags = ["--eval-dir", eval_dir] if eval_dir else []
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if name is not None and (bare or not has_terminal):
        _write_blank_case(suite.eval_dir / name, flags)
        return 0
    binary = None
    if has_terminal or claude:
        binary = find_claude(claude).path
    if claude:
        flags += ["--eval-claude", str(binary)]
    instructions = _instructions(suite, name, flags)
    if binary is None or not has_terminal:
        print(instructions)  # for the Claude Code session that ran this command
        return 0
    return _become_session(binary, suite, instructions)


def _suite(eval_dir: str | None) -> Suite:
    here = Path.cwd()
    discovery = Discovery(Settings(eval_dir=eval_dir), here)
    plugin = enclosing_plugin(here) or discovery.plugin_of_suite_at(here)
    if plugin is None:
        raise UserError(
            f"{here} is not in a plugin or a project; "
            "run this where .claude-plugin/plugin.json, SKILL.md or CLAUDE.md is"
        )
    suite = discovery.suite_of(plugin)
    for problem in (*plugin.problems, *discovery.warnings):
        print(f"warning: {plain(str(problem))}", file=sys.stderr)
    return suite


def _check_name(name: str, suite: Suite) -> None:
    if not _NAME.fullmatch(name):
        raise UserError(
            f"{name!r} cannot name a case; start with a letter or digit, and go on with those or . _ -"
        )
    if name.casefold() in _NEVER_COLLECTED:
        raise UserError(f"a folder called {name} is never run as a case; choose another name")
    if os.path.lexists(suite.eval_dir / name):
        raise UserError(f"{shown_path(suite.eval_dir / name)} already exists; choose another name")


def _write_blank_case(folder: Path, flags: list[str]) -> None:
    for name, text in _BLANK_CASE.items():
        file = folder / name
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        except OSError as error:
            raise UserError(f"cannot write {shown_path(file)}: {error.strerror}") from None
        print(f"Wrote {shown_path(file)}")
    print(f"Replace the two TODO lines, then run: {shlex.join(['pytest', str(shown_path(folder)), *flags])}")


def _instructions(suite: Suite, name: str | None, flags: list[str]) -> str:
    text = resources.files(__package__).joinpath("interview.md").read_text(encoding="utf-8")
    return Template(text).substitute(
        root=suite.root,
        eval_dir=suite.eval_dir.relative_to(suite.root),
        # Under pipx or uv, the `pytest` on PATH is not the one that has this package.
        pytest=shlex.join([sys.executable, "-m", "pytest", str(suite.eval_dir), *flags]),
        first_case=f" Call the first case `{name}`." if name else "",
    )


def _become_session(claude: Path, suite: Suite, instructions: str) -> int:
    """Replace this process with the user's ordinary Claude Code, which asks for trust itself."""
    sys.stdout.flush()
    os.chdir(suite.root)
    opening = "Help me write evals for this plugin."
    os.execv(claude, [str(claude), f"--append-system-prompt={instructions}", opening])
