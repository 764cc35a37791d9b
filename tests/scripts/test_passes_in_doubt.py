"""A run whose plugin was kept from its work keeps only a pass that it earned."""

from dataclasses import replace

import pytest
from harness import regex
from hook_runs import job_of
from scoring_bench import GOOD, Bench

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.agent.stream.hook_outcomes import HookOutcomes
from pytest_plugin_eval.host.processor_waits import ProcessorWaits
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.doubt import Doubt

GIVES_UP = "command -v absent >/dev/null || exit 0"
NEVER_RUDE = regex("go away", match="not_contains")


@pytest.mark.parametrize(
    ("kind", "wanted", "status"),
    [
        ("hook_hindered", "hello", "passed"),
        ("unmet_need", "hello", "passed"),
        ("hook_hindered", None, "error"),
        ("unmet_need", None, "error"),
        ("guard_hindered", "hello", "error"),
    ],
)
def test_a_ban_is_met_only_by_a_run_that_did_some_work(project, kind, wanted, status):
    bench = Bench(project)
    bench.case(NEVER_RUDE)
    if wanted is None:
        (project.root / "evals/a/graders/answer.md").unlink()

    assert bench.score(replace(GOOD, doubts=(Doubt(kind, "it lacked jq"),)), GOOD).status == status


def groups(command, **more):
    return [{"hooks": [{"type": "command", "command": command, **more}]}]


@pytest.mark.parametrize(
    ("hooks", "kind"),
    [
        ({"PreToolUse": groups(GIVES_UP)}, "guard_hindered"),
        ({"Stop": groups(f"{GIVES_UP}\nabsent || exit 2")}, "guard_hindered"),
        ({"Stop": groups(GIVES_UP)}, "hook_hindered"),
        ({"PreToolUse": groups(GIVES_UP, **{"async": True})}, "hook_hindered"),
        ({"SessionStart": groups(GIVES_UP), "PreToolUse": groups("exit 0")}, "hook_hindered"),
    ],
)
def test_a_guard_is_a_hook_that_could_have_refused(project, tmp_path, hooks, kind):
    project.write("hooks/hooks.json", {"hooks": hooks})
    folder = RunFolder(tmp_path / "run")
    folder.reset()
    outcomes = HookOutcomes(job_of(project), folder, ProcessorWaits())

    for name in hooks:
        outcomes.see({"type": "system", "subtype": "hook_started", "hook_name": name})
        outcomes.see({"type": "system", "subtype": "hook_response", "hook_name": name, "exit_code": 0})

    assert [doubt.kind for doubt in outcomes.doubts(Run.sample(""))] == [kind]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_call_that_an_absent_guard_let_through_is_no_pass(project, model, workers):
    project.hook("PreToolUse", f"{GIVES_UP}\nabsent || exit 2")
    project.case("allows", allowed_tools=["Glob"])
    model.agent = [call("Glob", pattern="*"), "hello"]

    outcome = project.one_arm("-n", workers).expect(1, "skips its work without absent")

    assert outcome.case()["aggregates"]["score"] is None
    project.env["EVAL_HOOKS_IGNORE"] = "absent"
    project.one_arm().expect(0)
