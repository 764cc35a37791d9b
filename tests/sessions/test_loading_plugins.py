"""Claude Code gets what installing the plugin would give it, and a run that lacks that has no score."""

import json
import subprocess

import pytest
from harness import CLAUDE, has_plugin, needs_sandbox, tool_used

from pytest_plugin_eval import call
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.plugin.finding import find_plugin
from pytest_plugin_eval.plugin.validation import validate_plugin

MANIFEST = ".claude-plugin/plugin.json"
BAD_FRONTMATTER = "---\ndescription: [unclosed\n  x: {\n---\nHello.\n"
SECRET = "heron-0123456789"


def shop(project, *plugins, name="shop"):
    project.write(
        ".claude-plugin/marketplace.json", {"name": name, "owner": {"name": "x"}, "plugins": plugins}
    )


def skill(project, folder, body="Help."):
    name = folder.split("/")[-1]
    project.markdown(f"{folder}/SKILL.md", {"name": name, "description": f"About {name}."}, body)


def option(**more):
    return {"type": "string", "title": "Title", "description": "Text", **more}


def test_an_entry_is_loaded_with_its_dependencies_and_options(project, model):
    (project.root / MANIFEST).unlink()
    for folder in ("skills/art", "base/skills/low"):
        skill(project, folder)
    echo = "echo $CLAUDE_PLUGIN_OPTION_TOKEN/$CLAUDE_PLUGIN_OPTION_TEAM"
    entry = {
        "name": "docs",
        "source": "./",
        "strict": False,
        "skills": ["./skills/greet"],
        "dependencies": ["base"],
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": echo}]}]},
        "userConfig": {"token": option(sensitive=True), "team": option(default="blue")},
    }
    shop(project, entry, {"name": "base", "source": "./base"}, name="anthropic-agent-skills")
    project.case("a", plugin_options={"token": SECRET})
    model.agent = lambda request: f"hello {SECRET}" if has_plugin(request) else "no"

    outcome = project.evals().expect(0)

    loaded, baseline = (request.text for request in model.runs)
    for part in ("docs:greet", "base:low", f"{SECRET}/blue"):
        assert part in loaded
        assert part not in baseline
    assert "About art." not in loaded
    assert outcome.case()["aggregates"]["delta"] == 1
    stored = [file.read_bytes() for file in outcome.folder.rglob("*") if file.is_file()]
    assert SECRET.encode() not in b"".join([*stored, outcome.output.encode()])

    project.case("a", plugin_options={"token": SECRET, "team": "red"})
    model.forget()
    project.evals("--eval-reuse", "all").expect(0)
    [again] = model.runs  # the baseline has no options, so it is reused
    assert f"{SECRET}/red" in again.text


def test_dependencies_are_found_by_marketplace_and_by_the_entrys_name(project, model):
    project.write(MANIFEST, {"name": "demo", "dependencies": ["base@shop", "alias"]})
    project.write(f"other/{MANIFEST}", {"name": "other"})
    for folder in ("base/skills/low", "other/skills/side"):
        skill(project, folder)
    shop(project, {"name": "base", "source": "./base"}, {"name": "alias", "source": "./other"})
    project.case("a")

    project.one_arm().expect(0)

    for name in ("demo:greet", "base:low", "other:side"):
        assert name in model.runs[0].text


def test_a_fault_spoils_only_the_cases_that_test_that_part(project, model):
    project.write(MANIFEST, {"name": "claude-demo", "author": "The team", "commands": "./absent"})
    project.write("agents/sorter.md", BAD_FRONTMATTER)
    for name in "abcd":
        project.case(name)
    project.case("sorts", graders={"asks": tool_used("Agent", input_match="sorter")})

    outcome = project.one_arm().expect(1, "4 passed, 1 error", "Path not found")

    assert "sorter.md" in outcome.case("sorts")["reasons"][0]
    assert [bool(outcome.case(name).get("advisories")) for name in "abcd"] == [True, False, False, False]


@pytest.mark.parametrize(
    ("entry", "files", "message"),
    [
        ({"strict": False, "skills": ["./skills/a"]}, {MANIFEST: {"name": "p"}}, "conflicting manifests"),
        ({"hooks": "./hooks.json"}, {"hooks.json": {"hooks": {}}}, "Hook load failed"),
        ({}, {MANIFEST: {"name": "p", "hooks": "./absent.json"}}, "Path not found"),
        ({}, {MANIFEST: {"name": "p", "skills": "skills"}}, "invalid manifest"),
        ({}, {MANIFEST: {"name": "p"}, "README.md": "Empty."}, "nothing would be loaded"),
    ],
)
def test_what_keeps_a_plugin_or_its_hooks_from_loading_is_an_error(project, entry, files, message):
    shop(project, {"name": "p", "source": "./p", **entry})
    for path, content in files.items():
        project.write(f"p/{path}", content)
    if "README.md" not in files:
        skill(project, "p/skills/a")

    problems = validate_plugin(find_claude(str(CLAUDE)), find_plugin("p", project.root))

    assert any(each.severity == "error" and message in each.message for each in problems), problems


@needs_sandbox
def test_a_skill_whose_inline_command_is_refused_gives_no_score(project, model):
    skill(project, "skills/state", "Now: !`touch state.txt`")
    project.case("called", "Show the state.", allowed_tools=["Skill"])
    project.case("typed", "/demo:state")
    model.agent = [call("Skill", skill="demo:state"), "hello"]

    outcome = project.one_arm("--eval-allow-tools", "Bash(npm test)").expect(1, "2 errors", "may not run")

    assert [case["arms"]["with"][0]["score"] for case in outcome.json["cases"]] == [None, None]


def test_a_suite_with_nothing_to_load_says_so_first_and_last(project, model):
    (project.root / MANIFEST).unlink()
    (project.root / "skills/greet/SKILL.md").unlink()
    project.case("a")

    header, _, summary = project.evals().expect(0).output.partition("plugin evals")

    assert "so nothing is loaded" in header
    assert "Nothing was loaded" in summary


def test_a_python_cases_other_plugin_needs_trust(project, model, tmp_path):
    other, mark = project.root.parent / "other", tmp_path / "hook-ran"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]}
    project.write(f"../other/{MANIFEST}", {"name": "other", "hooks": hooks})
    subprocess.run(["git", "init", "-q", other], check=True)
    trusted = {"projects": {str(project.root.resolve()): {"hasTrustDialogAccepted": True}}}
    (tmp_path / ".claude.json").write_text(json.dumps(trusted))
    project.env["HOME"] = str(tmp_path)
    project.write(
        "evals/test_other.py",
        "import pytest\n\n@pytest.mark.eval_case('Hi', runs=1, plugins=['../../other'])\n"
        "def test_case(run):\n    assert run.last_message\n\n"
        "def test_fixture(plugin_eval):\n    plugin_eval.run('Hi', plugins=['../../other'])\n",
    )

    outcome = project.pytest(project.root / "evals", trust=False, cwd=project.root.parent)

    outcome.expect(1, "1 failed, 1 error", "other is not a trusted plugin directory")
    assert not model.runs
    assert not mark.exists()
