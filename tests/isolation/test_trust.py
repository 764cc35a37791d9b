"""Nothing of a plugin runs until its folder is trusted."""

import json
import sys
from pathlib import Path

import pytest
from harness import Project
from probing import plant
from pseudo_terminal import Terminal

from pytest_plugin_eval.host.trust import is_trusted, remember_trust

QUESTION = "Trust this plugin directory? [y/N]"
REFUSAL = "is not a trusted plugin directory"
ONE_ARM = ("--eval-ablation", "none")


def trust_in_claude_code(folder):
    state = {"projects": {str(folder): {"hasTrustDialogAccepted": True}, "/broken": None}}
    plant(Path.home() / ".claude.json", json.dumps(state))


def test_a_no_runs_nothing_and_a_yes_is_remembered(project, model):
    project.case("a")
    command = (sys.executable, "-m", "pytest", "evals", *ONE_ARM)
    refused = project.pytest("evals", trust=False).expect(1, REFUSAL, "--eval-trust-plugin")
    assert refused.output.count(REFUSAL) == 1
    with Terminal(project, *command) as terminal:
        terminal.wait_for(QUESTION)
        terminal.type("\n")
        assert terminal.finish() == 1
    assert not model.runs
    with Terminal(project, *command, "-n", "2") as terminal:
        terminal.wait_for(QUESTION)
        terminal.type("y\n")
        assert terminal.finish() == 0, terminal.text
    assert terminal.text.count("[y/N]") == 1
    project.pytest("evals", *ONE_ARM, trust=False).expect(0)
    assert len(model.runs) == 2
    assert not list(Path.home().glob(".claude*"))


@pytest.mark.parametrize(
    ("trusted", "target"),
    [
        (".", "plain"),
        (".", "demo"),
        ("demo", "demo/inner"),
        ("demo/inner", "demo"),
        ("demo", "worktree/inner"),
        ("demo", "impostor"),
        ("link", "link"),
        ("plain", "link"),
    ],
)
def test_trust_given_in_claude_code_counts_as_it_does_there(project, tmp_path, trusted, target):
    for name in ("plain", "demo/inner", "impostor"):
        Project(tmp_path / name, project.model)
    (tmp_path / "link").symlink_to("plain")
    project.git("init", "-q")
    project.git("add", "-A")
    project.git("commit", "-qm", "Start")
    project.git("worktree", "add", "-q", "../worktree")
    (tmp_path / "impostor/.git").write_bytes((tmp_path / "worktree/.git").read_bytes())
    trust_in_claude_code(tmp_path / trusted)
    theirs = project.finish(
        project.start("claude", "plugin", "eval", ".", "--no-publish", cwd=tmp_path / target)
    )
    assert is_trusted(tmp_path / target) == (REFUSAL not in theirs.output)


def test_an_installed_plugin_needs_no_trust(project, model, tmp_path):
    project.case("a")
    installed = {"plugins": {"demo@shop": [{"scope": "user", "installPath": str(project.root)}]}}
    plant(Path.home() / ".claude/plugins/installed_plugins.json", json.dumps(installed))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    project.pytest("--eval-plugin", project.root, trust=False, cwd=elsewhere).expect(1, REFUSAL)
    project.pytest("--eval-plugin", "demo@shop", *ONE_ARM, trust=False, cwd=elsewhere).expect(0)
    assert len(model.runs) == 1


def test_a_plugin_outside_the_suite_needs_trust_of_its_own(project, model, tmp_path):
    other = Project(tmp_path / "other", model)
    remember_trust(project.root)
    project.case("a")
    project.pytest("evals", "--eval-against", "../other", trust=False).expect(1, f"{other.root} {REFUSAL}")
    project.case("a", plugins=["../../../other"])
    for target in ("demo/evals", "demo/evals/a/graders/greets.md"):
        project.pytest(target, trust=False, cwd=tmp_path).expect(1, f"{other.root} {REFUSAL}")
    assert not model.runs
    remember_trust(other.root)
    project.pytest("demo/evals", *ONE_ARM, trust=False, cwd=tmp_path).expect(0)
