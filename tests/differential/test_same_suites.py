"""Which files make a suite, which plugin it runs with, and how the command ends."""

import shutil
from pathlib import Path

import pytest
from harness import CLAUDE, has_plugin, regex
from side_by_side import Comparison

from pytest_plugin_eval import call, say

ONE_ARM = ("--ablation", "none")
GREETS = "---\ntype: regex\npattern: hello\n---\n"
MANIFEST = ".claude-plugin/plugin.json"


def test_file_forms_merging_and_order(suite, project):
    project.write(
        "evals/10/case.yaml",
        {
            "schema_version": "1.0",
            "name": "as-json",
            "runs": 1,
            "execution": {"prompt": f"  Greet 😀 {suite.script('as-json')}\n", "max_turns": 3},
            "graders": [{"name": "greets", **regex("hello")}],
        },
    )
    project.write(
        "evals/2/case.yaml",
        """
        schema_version: "1.1"
        name: replaced
        description: no
        tags: [on, 2026-01-01]
        runs: 2
        execution:
          prompt: Replaced by the body.
          max_turns: 010
          timeout_seconds: 0x40
          append_system_prompt: From YAML.
          allowed_tools: [TodoWrite]
        graders:
          - &shared {name: z-first, type: regex, pattern: hello, weight: 2.0}
          - {<<: *shared, name: y-second, match: "count:1"}
        """,
    )
    fields = {"name": "merged", "runs": 1, "allowed_tools": ["Read"], "expected_outcome": "A greeting"}
    project.markdown("evals/2/prompt.md", fields, f"\nGreet me. {suite.script('merged')}\n")
    project.write("evals/2/graders/b.md", "---\ntype: regex\npattern: hello\n---\nProse that explains it.\n")
    project.write("evals/2/graders/C.md", "---\ntype: regex\nname: renamed\n---\n\n  ^hel+o$\n")
    project.write("evals/2/graders/README.md", "Not a grader.\n")
    project.write("evals/B/prompt.md", f"\ufeff---  \r\nruns: 1\r\n---\r\nOne\r\ntwo {suite.script('B')}\r\n")
    project.write("evals/B/graders/.hidden.md", GREETS.replace("\n", "\r\n"))
    project.write("evals/B/case.yaml", "")
    project.write("evals/B/inner/prompt.md", "Part of B, and no case.")
    project.write("evals/a/prompt.md", f"No frontmatter. {suite.script('a')}")
    project.write("evals/a/graders/greets.md", GREETS)
    for folder in ("grp/x", "grp-2", "../skills/greet/evals/nested", "node_modules/skipped"):
        suite.case(folder)
    both = suite.compare(
        *ONE_ARM, "--runs", "1", "--model", "claude-haiku-4-5", paths=["evals", "skills/greet/evals"]
    ).differs_only_in()
    names = [case["name"] for case in both.ours.outcome.expect(0).json["cases"]]
    assert names == ["as-json", "merged", "B", "a", "grp-2", "x", "nested"]


def test_filters_and_the_plugins_that_a_case_names(suite, project):
    project.write(f"extra/{MANIFEST}", {"name": "extra"})
    project.write("extra/skills/wave/SKILL.md", "---\ndescription: Waves\n---\nWave.\n")
    project.write("bare/commands/nod.md", "Nod.\n")
    turns = [call("Skill", skill="extra:wave"), call("Skill", skill="bare:nod"), say("hello")]
    suite.case(
        "several",
        turns,
        without="bye",
        tags=["smoke"],
        plugins=["../..", "../../extra", str(project.root / "bare")],
    )
    suite.case("several-untagged")
    suite.case("other", tags=["slow"])
    theirs = suite.theirs("--case", "several*", "--tag", "smoke", "slow", "-j", "2")
    ours = suite.ours("-k", "several", "-m", "smoke or slow", "-n", "2")
    both = Comparison(theirs, ours).differs_only_in("filters")
    assert ours.outcome.case()["name"] == "several"
    assert both.ours.results("several") == ['"Launching skill: extra:wave"', '"Launching skill: bare:nod"']


def test_a_lone_skill_run_twice(suite, project):
    (project.root / "skills/greet/SKILL.md").rename(project.root / "SKILL.md")
    shutil.rmtree(project.root / "skills")
    shutil.rmtree(project.root / ".claude-plugin")
    suite.case("lone", [call("Skill", skill="demo:greet"), say("hello")], without="bye")
    first = suite.compare().differs_only_in()
    again = Comparison(first.theirs, suite.ours()).differs_only_in(baseline_reuse="lone")
    assert [has_plugin(request) for request in again.ours.agent_requests] == [True, True]
    assert [both.ours.outcome.case()["aggregates"]["delta"] for both in (first, again)] == [1, 1]


def test_a_root_manifest_and_one_case_file(suite, project):
    shutil.rmtree(project.root / ".claude-plugin")
    project.write("plugin.json", {"name": "other", "version": "3"})
    suite.case("chosen")
    suite.case("left")
    both = suite.compare(*ONE_ARM, target="evals/chosen/prompt.md", paths=["evals/chosen/prompt.md"])
    assert both.differs_only_in("warnings", "root-manifest").ours.outcome.case()["plugins"] == ["demo"]


def test_no_plugin(suite, project):
    shutil.rmtree(project.root / ".claude-plugin")
    shutil.rmtree(project.root / "skills")
    suite.case("alone")
    assert list(suite.compare().differs_only_in().ours.outcome.expect(0).case()["arms"]) == ["with"]


@pytest.mark.parametrize(("folder", "flags"), [("quality/evals", []), ("qa", ["--eval-dir", "qa"])])
def test_another_eval_directory(suite, project, folder, flags):
    project.write(MANIFEST, {"name": "demo", "experimental": {"evals": "./quality/evals/"}})
    suite.case(
        "moved",
        [call("Read", file_path=str(project.root / folder / "moved/prompt.md")), say("hello")],
        allowed_tools=["Read"],
    )
    (project.root / folder).parent.mkdir(exist_ok=True)
    (project.root / "evals").rename(project.root / folder)
    both = suite.compare(*ONE_ARM, *flags, paths=[folder]).differs_only_in()
    assert (
        both.ours.outcome.folder.parent
        == both.theirs.outcome.folder.parent
        == project.root / folder / "results"
    )
    assert "denied" in both.ours.results("moved")[0]


@pytest.mark.parametrize("name", ["demo@shop", "demo@skills-dir"])
def test_an_installed_plugin(suite, project, tmp_path, name):
    suite.case("installed", without="bye")
    if name == "demo@shop":
        plugin = project.root.rename(tmp_path / "shelved")
        listing = {
            "name": "shop",
            "owner": {"name": "Test"},
            "plugins": [{"name": "demo", "source": "./shelved"}],
        }
        project.write("../.claude-plugin/marketplace.json", listing)
        for command in (["marketplace", "add", tmp_path], ["install", name]):
            project.finish(project.start(CLAUDE, "plugin", *command)).expect(0)
    else:
        (skills := Path.home() / ".claude/skills").mkdir(parents=True)
        plugin = Path(shutil.move(project.root, skills))
        project.root.mkdir()
    both = Comparison(suite.theirs(target=name), suite.ours("--plugin", name, paths=[])).differs_only_in()
    assert both.ours.outcome.expect(0).json["suite"]["plugins"][0]["path"] == str(plugin)
    assert both.ours.outcome.folder.parent == project.root / "evals/results"
