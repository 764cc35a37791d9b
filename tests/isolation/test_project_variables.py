"""A project's hooks and commands get its `env`, and the baseline does not. Both arms get a fixture's."""

import contextlib
import shutil

import pytest
from harness import CLAUDE, needs_sandbox

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.project.withheld_secrets import secret_needed
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in

VALUE = "it's $(strict)"


@needs_sandbox
def test_hooks_and_bash_get_a_projects_variables(project, monkeypatch):
    for name in (".claude-plugin", "skills"):
        shutil.rmtree(project.root / name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    handlers = [
        {"type": "command", "command": 'printf %s "$SHOP_MODE" > shell'},
        {"type": "command", "command": "sh", "args": ["-c", 'printf %s "$SHOP_MODE" > direct']},
    ]
    settings = {"env": {"SHOP_MODE": VALUE}, "hooks": {"SessionStart": [{"hooks": handlers}]}}
    project.write(".claude/settings.json", settings)
    fixture = {"env": {"SHOP_MODE": "lax", "SHOP_TOWN": "Leeds"}}
    project.write("evals/a/fixture/.claude/settings.json", fixture)
    project.case("a", workspace="fixture", project_files=True)
    project.model.agent = [
        call("Bash", command="printenv SHOP_MODE > bash; printenv SHOP_TOWN > town"),
        "hello",
    ]
    chosen, file = Settings(allow_tools=("Bash",)), project.root / "evals/a/prompt.md"
    [entry] = entries_in(file, Discovery(chosen, project.root).suite_at(file))
    planner = Planner(chosen)
    plan = planner.ungraded("a", entry.load())

    def written(arm):
        run = runner.run_free(planner.job(plan, arm, runner.supervisor.folder)).run
        return {name: run.read_bytes(name).decode().strip() for name in run.created_files}

    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        assert written(Arm.WITH) == dict.fromkeys(["bash", "direct", "shell"], VALUE) | {"town": "Leeds"}
        assert written(Arm.WITHOUT) == {"bash": "lax", "town": "Leeds"}


@pytest.mark.parametrize(
    ("language", "text", "needed"),
    [
        ("sh", '[ -n "${SHOP_TOKEN:-}" ] || exit 0', "SHOP_TOKEN"),
        ("other", "os.environ.get('SHOP_TOKEN')", "SHOP_TOKEN"),
        ("other", "import shop", "SHOP_TOKEN"),
        ("sh", "gh pr list || true", "GH_TOKEN"),
        ("sh", "# needs no $SHOP_TOKEN\ngrep -q SHOP_TOKEN app.py", None),
        ("sh", 'check "${SHOP_TOKEN:-$EVAL_SHOP_TOKEN}"', None),
    ],
)
def test_a_hooks_use_of_a_withheld_secret_is_found(language, text, needed):
    scripts = [Script(name="hook", text=text, language=language)]
    names = ["GH_TOKEN", "SHOP_TOKEN"]

    assert secret_needed(names, scripts, errors=[], given=["EVAL_SHOP_TOKEN"], stand_ins=[]) == needed


def test_a_run_whose_hook_lacked_a_secret_has_no_score(project, monkeypatch):
    for name in (".claude-plugin", "skills"):
        shutil.rmtree(project.root / name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "sh .claude/hooks/check.sh"}]}]}
    project.write(".claude/settings.json", {"env": {"SHOP_TOKEN": "not-a-real-one"}, "hooks": hooks})
    project.write(".claude/hooks/check.sh", '[ -n "$SHOP_TOKEN" ] || exit 0')
    project.case("a")
    chosen, file = Settings(), project.root / "evals/a/prompt.md"
    [entry] = entries_in(file, Discovery(chosen, project.root).suite_at(file))
    planner = Planner(chosen)
    plan = planner.ungraded("a", entry.load())

    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        run = runner.run_free(planner.job(plan, Arm.WITH, runner.supervisor.folder)).run

    assert run.ending is Ending.BROKEN
    assert "a hook needs SHOP_TOKEN" in run.error
