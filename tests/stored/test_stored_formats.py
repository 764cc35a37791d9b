"""What a release has stored must open in every later one. Add a folder for each format; never edit one."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_plugin_eval import Ending, Run
from pytest_plugin_eval.store.first_release import why_not_measured

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
FLAGS = ("--eval-scripted", "--eval-scaffold", "--eval-allow-tools", "Write")


def restore(project, stored):
    shutil.rmtree(project.root)
    for source, target in ((".claude-plugin",) * 2, ("suite", "evals"), ("result", "evals/results/old")):
        shutil.copytree(stored / source, project.root / target)


@pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)
def test_an_old_result_opens_compares_and_is_graded_again(project, stored):
    run = Run.load(stored / "result/runs/card/with-1")
    assert (run.last_message, run.created_files) == ("Done.", ["card.txt"])
    assert (run.read_text("card.txt"), run.read_text("names.txt")) == ("Hello", "the guests\n")

    restore(project, stored)
    regraded = project.one_arm("--eval-regrade", *FLAGS).expect(0, "reused from")
    old = json.loads((stored / "result/aggregate-result.json").read_text())
    assert regraded.case()["aggregates"] == old["cases"][0]["aggregates"]
    project.command("compare", stored / "result", regraded.folder).expect(0, "NO CHANGE DETECTED")


def test_a_secret_that_the_first_release_stored_is_not_copied(project):
    restore(project, FORMATS[0])
    in_a_file, in_the_trace = "the guests", "File created successfully"
    secrets = {"EVAL_A_TOKEN": in_a_file, "EVAL_B_TOKEN": in_the_trace}
    project.write(
        "evals/conftest.py", f"from pytest_plugin_eval.host.secrets import *\nremember_secrets_in({secrets})"
    )

    for flags in ([], ["-n1"]):  # the second takes the first one's copy
        folder = project.one_arm("--eval-regrade", *FLAGS, *flags).expect(0, "reused from").folder
        written = "".join(file.read_text() for file in folder.rglob("*") if file.is_file())
        assert "[REDACTED:EVAL_B_TOKEN" in written
        assert in_a_file not in written
        assert in_the_trace not in written
    assert (
        Run.load(project.root / "evals/results/old/runs/card/with-1").read_text("names.txt") == "the guests\n"
    )


@pytest.mark.parametrize(
    ("ending", "cost", "waits_for", "is_measured"),
    [
        (Ending.FINISHED, 0.1, None, True),
        (Ending.NO_MODEL_TURN, 0, None, True),
        (Ending.NO_MODEL_TURN, 0.1, None, False),
        (Ending.TIME_LIMIT, 0.1, "Bash", True),
        (Ending.TIME_LIMIT, 0.1, "Agent", False),
        (Ending.TIME_LIMIT, 0.1, None, False),
    ],
)
def test_what_may_have_been_an_outage_in_the_first_release_is_no_score(ending, cost, waits_for, is_measured):
    old = Run.load(Path(__file__).parent / "format-1/result/runs/card/with-1")
    block = {"type": "tool_use", "id": "last", "name": waits_for, "input": {}}
    unanswered = json.dumps({"type": "assistant", "message": {"content": [block] if waits_for else []}})
    run = replace(old, ending=ending, cost_usd=cost, trace=f"{old.trace}\n{unanswered}")

    assert (why_not_measured(run) is None) == is_measured
    assert why_not_measured(replace(run, fingerprint={})) is None


def failed_call(tool, error):
    use = {"type": "tool_use", "id": "last", "name": tool, "input": {}}
    result = {"type": "tool_result", "tool_use_id": "last", "is_error": True, "content": error}
    return [
        {"type": "assistant", "message": {"content": [use]}},
        {"type": "user", "message": {"content": [result]}},
    ]


@pytest.mark.parametrize(
    ("events", "is_measured"),
    [
        ([{"type": "system", "subtype": "model_refusal_fallback"}], False),
        (failed_call("Write", "ENOSPC: no space left on device, write"), False),
        (failed_call("Write", "File has not been read yet."), True),
        (failed_call("Bash", "ENOSPC: says a log that it printed"), True),
    ],
)
def test_a_finished_run_of_the_first_release_is_checked_for_what_its_trace_shows(events, is_measured):
    old = Run.load(Path(__file__).parent / "format-1/result/runs/card/with-1")
    run = replace(old, trace="\n".join([old.trace, *map(json.dumps, events)]))

    assert (why_not_measured(run) is None) == is_measured
