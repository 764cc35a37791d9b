"""Both arms of a project work on the same copy of a file that their case is about."""

import shutil

from harness import regex

from pytest_plugin_eval.agent.project.placing import place_project
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in


def test_a_project_does_not_hand_its_arm_the_finished_work(project, tmp_path):
    named = ("CHANGELOG.md", "scripts/build.sh")
    others = ("docs/style.md", "bin/test")
    shutil.rmtree(project.root)
    project.write("CLAUDE.md", "@CHANGELOG.md @docs/style.md")
    project.markdown(
        ".claude/skills/ship/SKILL.md", {"description": "Ships"}, "Run scripts/build.sh, bin/test"
    )
    folder = RunFolder(tmp_path / "run")
    folder.reset()
    for name in (*named, *others):
        project.write(name, "#!/bin/sh today").chmod(0o755)
        project.write(folder.workspace / name, "earlier")
    graders = {"logged": regex("today", target={"source": "file", "path": "CHANGELOG.md"})}
    project.case("a", "Mend build.sh as CLAUDE.md says, and test it.", graders=graders)
    file = project.root / "evals/a/prompt.md"
    [entry] = entries_in(file, Discovery(Settings(), project.root).suite_at(file))
    planner = Planner(Settings())

    placed = place_project(planner.job(planner.ungraded("a", entry.load()), Arm.WITH, tmp_path), folder)

    assert {(folder.workspace / name).read_text() for name in named} == {"earlier"}
    assert {(folder.workspace / name).read_text() for name in others} == {"#!/bin/sh today"}
    assert (folder.workspace / "CLAUDE.md").exists()
    assert (
        "the case names CHANGELOG.md, so the workspace's own was used, not the project's" in placed.warnings
    )
