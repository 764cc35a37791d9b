"""The `plugin-eval` command."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from harness import CLAUDE, needs_sandbox
from probing import path_without, plant, snapshot
from pseudo_terminal import Terminal

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.confinement import permissions
from pytest_plugin_eval.commands.main import main
from pytest_plugin_eval.host.run_folder import RunFolder

COMMAND = Path(sys.executable).with_name("plugin-eval")
DOCTOR = ["doctor", "--eval-claude", str(CLAUDE)]


@pytest.fixture(autouse=True)
def _in_the_plugin(project, monkeypatch):
    monkeypatch.chdir(project.root)


def lines(output, status):
    return [line[6:] for line in output.splitlines() if line.startswith(status)]


def test_version(project):
    project.command("--version").expect(0, "plugin-eval 0.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: COMMAND"),
        (["compare", "a", "b"], "cannot read a"),
        (["init", "--bare"], "needs a name"),
        (["init", "--bare", "results"], "never run as a case"),
        (["init", "mocks"], "never run as a case"),
        (["init", "--bare", "../up"], "cannot name a case"),
        (["init", "--bare", "a", "--eval-dir", "../up"], "--eval-dir cannot be"),
        (["init", "--bare", "greet", "--eval-dir", "skills"], "already exists"),
        (["init", "--bare", "a", "--eval-dir", "skills/greet/SKILL.md"], "cannot write"),
        (["init", "--eval-claude", "nowhere"], "not an executable file"),
    ],
)
def test_a_mistake_is_one_message(project, capsys, arguments, message):
    before = snapshot(project.root.parent)
    assert main(arguments) == 4
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert snapshot(project.root.parent) == before


def test_init_needs_a_plugin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["init", "--bare", "a"]) == 4
    assert "is not in a plugin" in capsys.readouterr().err


def test_the_blank_case_is_the_references_and_does_not_run_unedited(project, model):
    project.command("init", "--bare", "ours").expect(0, "pytest evals/ours")
    project.finish(project.start(CLAUDE, "plugin", "eval", "init", "--bare", "theirs")).expect(0)
    for name in ("prompt.md", "graders/criteria.md"):
        assert Path("evals/ours", name).read_text() == Path("evals/theirs", name).read_text()
    project.pytest("evals/ours").expect(1, "prompt.md", "criteria.md")
    assert not model.runs


def test_init_follows_the_manifest_unless_told_otherwise(project):
    project.write(".claude-plugin/plugin.json", {"name": "demo", "experimental": {"evals": "qa/cases"}})
    assert main(["init", "a"]) == main(["init", "b", "--eval-dir", "other"]) == 0
    assert sorted(map(str, Path().rglob("prompt.md"))) == ["other/b/prompt.md", "qa/cases/a/prompt.md"]


def test_with_no_terminal_init_prints_the_interview(capsys):
    assert main(["init", "--eval-dir", "qa"]) == 0
    text = capsys.readouterr().out
    assert "`qa/<case>/prompt.md`" in text
    assert "--eval-dir qa --collect-only" in text
    assert not Path("qa").exists()


def test_in_a_terminal_init_holds_the_interview(project, model):
    state = {
        "hasCompletedOnboarding": True,
        "projects": {str(project.root): {"hasTrustDialogAccepted": True}},
    }
    plant(Path.home() / ".claude.json", json.dumps(state))
    plant(Path.home() / ".claude/settings.json", json.dumps({"permissions": {"defaultMode": "acceptEdits"}}))
    project.env |= {"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": "dummy"}
    file = project.root / "evals/first/prompt.md"
    model.agent = [call("Write", file_path=str(file), content="Greet me."), "Ready."]
    with Terminal(project, COMMAND, "init", "first", "--eval-claude", CLAUDE) as terminal:
        terminal.wait_for("Ready.")
    assert "Ask what good looks like" in model.runs[0].text
    assert "Call the first case `first`" in model.runs[0].text
    assert file.read_text() == "Greet me."


@needs_sandbox
def test_doctor_passes_without_a_key_and_calls_no_model(project, model):
    project.env["ANTHROPIC_API_KEY"] = None
    output = project.command("doctor").expect(0, "warn  no credentials").stdout
    assert len(lines(output, "ok")) == 23 + bool(shutil.which("curl"))
    assert not model.everything_seen
    assert snapshot(Path.home()) == {}


def test_doctor_notices_when_confinement_is_off(monkeypatch, capsys, tmp_path):
    confined = RunFolder.claude_env

    def unconfined(folder, **options):
        env = confined(folder, **options)
        del env["CLAUDE_CODE_EVAL_CONFINED"]
        return env

    monkeypatch.setattr(RunFolder, "claude_env", unconfined)
    monkeypatch.setenv("PATH", path_without("bwrap", tmp_path / "bin"))
    assert main(DOCTOR) == 1
    output = capsys.readouterr().out
    assert lines(output, "FAIL")[:-1] == [
        "@path in a prompt attaches nothing",
        "a skill's allowed-tools opens nothing",
        "a hook that allows a call opens nothing",
    ]
    assert "sandbox does not work here" in lines(output, "warn")[-1]


def test_doctor_notices_when_rules_and_sandbox_do_not_hold(monkeypatch, capsys):
    monkeypatch.setattr(permissions, "allow_rules", lambda *arguments: ["Read", "Grep", "Skill", "Bash"])
    monkeypatch.setattr(permissions, "_hidden", lambda job: [])
    monkeypatch.setattr(permissions, "sandbox_settings", lambda *arguments: {"enabled": False})
    assert main(DOCTOR) == 1
    assert set(lines(capsys.readouterr().out, "FAIL")) >= {
        "Read and Grep stay inside the run",
        "the eval directory is hidden",
        "Bash stays inside the run",
        "Bash sees no key",
    }
