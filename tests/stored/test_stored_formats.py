"""What a release has stored must open in every later one. Add a folder for each format; never edit one."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_plugin_eval import Run

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
FLAGS = ("--eval-scripted", "--eval-scaffold", "--eval-allow-tools", "Write")


@pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)
def test_an_old_result_opens_compares_and_is_graded_again(project, stored):
    run = Run.load(stored / "result/runs/card/with-1")
    assert (run.last_message, run.created_files) == ("Done.", ["card.txt"])
    assert (run.read_text("card.txt"), run.read_text("names.txt")) == ("Hello", "the guests\n")

    shutil.rmtree(project.root)
    for source, target in ((".claude-plugin",) * 2, ("suite", "evals"), ("result", "evals/results/old")):
        shutil.copytree(stored / source, project.root / target)
    regraded = project.one_arm("--eval-regrade", *FLAGS).expect(0, "reused from")
    old = json.loads((stored / "result/aggregate-result.json").read_text())
    assert regraded.case()["aggregates"] == old["cases"][0]["aggregates"]
    project.command("compare", stored / "result", regraded.folder).expect(0, "NO CHANGE DETECTED")
