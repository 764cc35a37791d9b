"""Runs work with whichever Python, libraries and Claude Code this package admits."""

import os
from pathlib import Path

import pytest
from harness import CLAUDE, JUDGE, llm, needs_sandbox, regex

from pytest_plugin_eval import call, say
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host import operating_system
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.prices import price_usd
from pytest_plugin_eval.model.trace import Tokens

NESTED = "apply-seccomp: write /proc/self/setgroups (nested userns is capability-restricted)"
SCRIPTED_TEST = """
from pytest_plugin_eval import call, say

def test_refusal(plugin_eval):
    run = plugin_eval.run("Hi.", script=[call("Read", file_path="x"), say("No.")], allowed_tools=["Read"])
    assert run.tool_calls[0].denied
    assert run.exec(["python", "-c", "print(6 * 7)"]).stdout == "42\\n"
"""


@needs_sandbox
@pytest.mark.parametrize("workers", [0, 1])
def test_a_session_that_uses_every_library_raises_no_warning(project, model, workers):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error\n")
    project.hook("PreToolUse", "exit 2", "Read")
    project.case("a", graders={"greets": regex("hello"), "polite": llm()})
    project.write("evals/a/mocks/tracker/lookup.md", "Ticket 7 is open.\n")
    project.write("evals/test_hooks.py", SCRIPTED_TEST)
    model.agent = [call("mcp__tracker__lookup"), call("Bash", command="echo RAN-$((1+1))"), say("hello")]
    # In a new Python, since importing can warn too.
    arguments = ("evals", "--eval-ablation=none", *JUDGE, "--eval-allow-tools=Bash", "-n", workers)
    project.finish(project.start_pytest(*arguments)).expect(0, "2 passed")
    assert "Ticket 7 is open." in model.everything_seen
    assert "RAN-2" in model.everything_seen


@pytest.mark.parametrize("name", ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"])
def test_current_models_have_a_price(name):
    assert price_usd(name, Tokens(input=1000, output=1000)) > 0


def program(name, body):
    file = Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def test_a_version_managers_shim_is_replaced_by_what_it_starts(monkeypatch):
    (Path.home() / "installed").symlink_to(CLAUDE)
    shim = program(".asdf/shims/claude", 'exec "$HOME/installed" "$@"')
    monkeypatch.setenv("PATH", f"{shim.parent}:{os.defpath}")
    with pytest.raises(UserError, match="wrapper that needs your home"):
        find_claude(None)
    program(".asdf/shims/asdf", 'echo "$HOME/installed"')
    assert find_claude(None).path == Path.home() / "installed"


@pytest.mark.parametrize(
    ("setting", "has_profile", "cause", "commands"),
    [
        ("1", False, "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", ["sysctl"]),
        ("1", True, NESTED, ["sysctl", "apparmor_parser"]),
        ("0", True, NESTED, ["apparmor_parser"]),
        ("0", False, NESTED, []),
        ("1", True, "bubblewrap (bwrap) not installed", []),
        (None, False, "bwrap: No permissions to create new namespace", []),
    ],
)
def test_apparmor_is_named_when_it_is_the_cause(monkeypatch, tmp_path, setting, has_profile, cause, commands):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(operating_system, "_KERNEL_SETTINGS", tmp_path)
    monkeypatch.setattr(operating_system, "_APPARMOR_PROFILES", tmp_path)
    if setting:
        (tmp_path / "apparmor_restrict_unprivileged_userns").write_text(f"{setting}\n")
    if has_profile:
        (tmp_path / "bwrap-userns-restrict").touch()
    first, *steps = operating_system.sandbox_advice(cause).splitlines()
    assert ("AppArmor" in first) == bool(commands)
    assert [step.split()[1] for step in steps] == commands
