"""What only real runs show of Claude Code, as under a login, is the same in both arms of a Δ."""

from datetime import UTC, datetime, timedelta

import pytest
from harness import CLAUDE, has_plugin, streamed

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.frame import of_arm_alone
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.store.answers import Answers
from pytest_plugin_eval.store.index import IndexEntry

WITH, BASELINE = Slot("a", Arm.WITH, 1), Slot("a", Arm.WITHOUT, 1)
OLD, NEW = {"tools": "old"}, {"tools": "new"}
OLD_STYLED, NEW_STYLED = of_arm_alone(OLD, Arm.WITH), of_arm_alone(NEW, Arm.WITH)


@pytest.fixture
def evaluate(project, model, tmp_path):
    """The launcher stands for a login: it adds to the system prompt of real runs, and of no free one."""
    launcher = tmp_path / "claude"
    launcher.write_text(
        "#!/bin/sh\n"
        f'[ "$1 $ANTHROPIC_BASE_URL" = "-p {model.api.url}" ] || exec {CLAUDE} "$@"\n'
        'case "$*" in *--plugin-dir*) arm=with;; *) arm=without;; esac\n'
        f'exec {CLAUDE} --append-system-prompt "$(cat {tmp_path}/$arm)" "$@"\n'
    )
    launcher.chmod(0o755)
    project.case("greet")

    def run(with_plugin, without, *flags):
        (tmp_path / "with").write_text(with_plugin)
        (tmp_path / "without").write_text(without)
        model.forget()
        return project.evals(f"--eval-claude={launcher}", *flags)

    return run


def test_a_change_that_only_real_runs_show_gets_a_new_baseline_in_the_same_session(evaluate, model):
    evaluate("Be brief.", "Be brief.").expect(0)
    evaluate("Be kind.", "Be kind.", "-n2").expect(0, "Claude Code's system prompt changed")
    assert sorted(map(has_plugin, model.runs)) == [False, True]

    model.agent = streamed("hello", model="another", delay_seconds=1)
    evaluate("Be kind.", "Be kind.", "-n2").expect(0, "another model answers now")
    assert sorted(map(has_plugin, model.runs)) == [False, True]


def test_arms_that_differed_have_no_delta_until_the_older_is_replaced(evaluate, model):
    mixed = evaluate("Be brief.", "Be kind.").expect(1, "Claude Code's system prompt differed")
    assert "delta" not in mixed.case()["aggregates"]
    evaluate("Be kind.", "Be kind.", "--eval-regrade").expect(1, "system prompt differed")

    resumed = evaluate("Be kind.", "Be kind.", "--eval-reuse=all").expect(0)
    assert (resumed.case()["aggregates"]["delta"], list(map(has_plugin, model.runs))) == (0, [True])


def test_a_plugin_may_change_its_own_system_prompt(project, model):
    project.markdown("agents/host.md", {"name": "host", "description": "Hosts", "tools": "Read"}, "Host.")
    project.write("settings.json", {"agent": "host"})
    project.case("greet")

    assert project.evals().expect(0).case()["aggregates"]["delta"] == 0
    assert ["Host." in request.text for request in model.runs] == [True, False]
    assert "reusedFrom" in project.evals().expect(0).case()["arms"]["without"][0]


def history(*runs, needs_new_runs=True):
    """Stored runs, oldest first, each a slot and its frame."""
    entries = []
    for minute, (slot, frame) in enumerate(runs):
        started_at = (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)).isoformat()
        entries.append(
            IndexEntry(id="", path="", **slot._asdict(), started_at=started_at, fingerprint={}, frame=frame)
        )
    return Answers(entries[::-1], needs_new_runs=needs_new_runs), entries


@pytest.mark.parametrize(
    ("beside", "stored", "today", "stands"),
    [
        (OLD, OLD, OLD, True),
        (OLD, OLD, NEW, False),
        (OLD_STYLED, OLD, OLD_STYLED, True),
        (OLD_STYLED, OLD, NEW_STYLED, False),
        (OLD, OLD, OLD_STYLED, False),
        (OLD, OLD, {}, False),
        ({}, {}, {}, False),
        ({}, {}, OLD, False),
    ],
)
def test_a_stored_baseline_stands_only_if_a_new_run_bears_it_out(beside, stored, today, stands):
    answers, (_, baseline) = history((WITH, beside), (BASELINE, stored))
    answers.note(WITH, {}, "model", today)
    assert (answers.why_outdated(baseline, BASELINE) is None) is stands


def test_after_an_edit_to_the_plugins_frame_one_new_baseline_bears_out_those_of_all_cases():
    answers, (_, baseline) = history((WITH, OLD_STYLED), (BASELINE, OLD))
    answers.note(WITH, {"plugin": "edited"}, "model", NEW_STYLED)
    assert answers.why_outdated(baseline, BASELINE)
    answers.note(BASELINE._replace(case="b"), {}, "model", OLD)
    assert answers.why_outdated(baseline, BASELINE) is None


def test_a_resumed_session_takes_no_run_of_either_arm_from_before_a_change():
    runs = (WITH, OLD_STYLED), (BASELINE, OLD), (WITH, NEW_STYLED), (BASELINE, NEW)
    answers, entries = history(*runs, needs_new_runs=False)
    assert [answers.why_outdated(each, each.slot) is None for each in entries] == [False, False, True, True]

    answers, entries = history(*runs[:2], runs[3], needs_new_runs=False)
    assert [answers.why_outdated(each, each.slot) is None for each in entries] == [False, False, True]


def test_an_effort_that_only_the_real_model_lacks_is_an_error(project, model, tmp_path):
    launcher = tmp_path / "claude"
    choose = f'[ "$ANTHROPIC_BASE_URL" = {model.api.url} ] && export ANTHROPIC_MODEL=claude-haiku-4-5'
    launcher.write_text(f'#!/bin/sh\n{choose}\nexec {CLAUDE} "$@"\n')
    launcher.chmod(0o755)
    project.case("greet", effort="low")

    project.one_arm(f"--eval-claude={launcher}").expect(1, "claude-haiku-4-5 would not run at effort low")
    assert len(model.runs) == 1
