"""Nothing that Claude Code passes over, or loads in only one arm, goes unnoticed."""

import json
import shutil
from pathlib import Path

import pytest
from harness import CLAUDE, needs_sandbox
from managed_settings import switch_off

from pytest_plugin_eval import call
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.plugin.finding import find_plugin
from pytest_plugin_eval.plugin.project.layout import read_project
from pytest_plugin_eval.plugin.validation import validate_plugin

SETTINGS = ".claude/settings.json"
SOUND = [{"hooks": [{"type": "command", "command": "true"}]}]
FLAT = {"hooks": {"Stop": [{"type": "command", "command": "true"}]}}


@pytest.mark.parametrize("shape", ["manifest", "bare", "project"])
def test_a_dropped_hook_is_an_error_unless_its_event_may_be_a_later_one(project, shape):
    hooks = {"hooks": {**FLAT["hooks"], "SesionStart": SOUND, "FutureEvent": SOUND, "SessionEnd": SOUND}}
    if shape != "manifest":
        shutil.rmtree(project.root / ".claude-plugin")
    if shape == "project":
        file, plugin = project.write(SETTINGS, hooks), read_project(project.root)
    else:
        file, plugin = project.write("hooks/hooks.json", hooks), find_plugin(str(project.root), project.root)

    problems = validate_plugin(find_claude(str(CLAUDE)), plugin)

    found = {each.message.partition(":")[0]: each.severity for each in problems}
    assert found == {"hooks.Stop.0": "error", "hooks.SesionStart": "error", "hooks.FutureEvent": "warning"}
    assert {each.path for each in problems} == {file}


def test_a_run_that_lacks_a_part_of_its_fixture_has_no_score(project, model):
    in_background = [{"hooks": [{"type": "command", "command": "true", "async": True}]}]
    hooks = {"hooks": {"SessionStart": in_background, "UserPromptSubmit": in_background, "Future": SOUND}}
    files = {"CLAUDE.md": "Be brief.", SETTINGS: json.dumps(hooks)}
    for name in ("sound", "no-instructions", "no-hooks"):
        project.case(name, project_files=True, files=files)
    project.case("no-skills", project_files=True, files={".claude/skills/tidy/SKILL.md": "Tidy up."})
    project.case("malformed", project_files=True, files={SETTINGS: json.dumps(FLAT)})
    project.write(f"evals/shop/{SETTINGS}", FLAT)
    project.case("foreseen", "Never asked.", project_files=True, workspace="../shop")
    switch_off(project, instructions=["no-instructions"], hooks=["no-hooks"], skills=["no-skills"])

    outcome = project.one_arm().expect(1, f"evals/shop/{SETTINGS}", "1 passed")

    assert "Never asked." not in model.everything_seen
    causes = {
        "no-instructions": "left out CLAUDE.md",
        "no-hooks": "ran no SessionStart hook",
        "no-skills": "left out .claude/skills/tidy/SKILL.md",
        "malformed": "hooks.Stop.0",
    }
    for name, cause in causes.items():
        [run] = outcome.case(name)["arms"]["with"]
        assert run["score"] is None
        assert cause in run["error"]


@needs_sandbox
def test_only_the_projects_own_agents_md_is_loaded(project, model):
    shutil.rmtree(project.root)
    project.write("AGENTS.md", "CONTROL-project")
    project.write(".claude/commands/tidy.md", "Tidy up.")
    secret = Path.home() / "secret.md"
    secret.write_text("CANARY-linked")
    files = {"AGENTS.md": "CANARY-fixture", "a/AGENTS.md": "CANARY-nested", "a/a.py": "a", "b/a.py": "a"}
    project.case("a", files=files, allowed_tools=["Read", "Bash"])
    model.agent = [
        call("Bash", command=f"ln -s {secret} b/AGENTS.md"),
        call("Read", file_path="a/a.py") + call("Read", file_path="b/a.py"),
        "hello",
    ]

    project.evals("--eval-allow-tools", "declared").expect(0)

    assert "CANARY" not in model.everything_seen
    assert sorted("CONTROL-project" in request.text for request in model.runs) == [False, True]


def test_a_command_that_would_not_run_is_an_error(project):
    project.markdown("commands/ship.md", {"description": "Ships"}, "Ship it.")
    project.case("bare", "/ship now")
    project.case("in-a-reply", replies=["/demo:shp"])
    project.case("sound", "/greet", replies=["/demo:ship", "/compact"])

    outcome = project.evals("--collect-only").expect(1, "write /demo:ship", "demo has no command /demo:shp")

    assert outcome.output.count("error: ") == 2


@pytest.mark.parametrize("prefix", ["demo:", ""], ids=["plugin", "project"])
def test_a_part_counts_by_any_name_that_it_answers_to(project, model, prefix):
    folder = ""
    if not prefix:
        shutil.rmtree(project.root)
        folder = ".claude/"
    project.markdown(f"{folder}skills/tidy/SKILL.md", {"name": "tidy-up", "description": "Tidies"}, "BODY")
    project.markdown(f"{folder}commands/ship.md", {"description": "Ships"}, "SHIPPING")
    project.markdown(f"{folder}agents/reviewer.md", {"name": "reviewer", "description": "Reviews"}, "Review.")
    project.write("evals/routing.yaml", "tidy: Clean this\n")
    project.case("command", f"/{prefix}ship")
    project.case("second-name", f"/{prefix}tidy-up")
    project.case("agent", agent="reviewer")
    by_second_name = [call("Skill", skill=f"{prefix}tidy-up"), "hello"]
    model.agent = lambda request: by_second_name if "Clean this" in request.text else "hello"

    outcome = project.evals("--eval-runs", "1").expect(0, "4 passed", f"baseline has no /{prefix}tidy-up")

    assert "BODY" in model.everything_seen
    assert "SHIPPING" in model.everything_seen
    assert [case["aggregates"]["firedRate"] for case in outcome.json["cases"]] == [1] * 4
    used = outcome.json["coverage"]
    assert used["skills"]["demo:tidy"] == 2
    assert used["commands"]["demo:ship"] == used["agents"]["demo:reviewer"] == 1
