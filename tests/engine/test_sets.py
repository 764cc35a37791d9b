"""How a set is judged, and what `run.record` keeps."""

import array
from dataclasses import replace

import pytest
from engine_parts import NOW, case, ended, slot
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Run
from pytest_plugin_eval.engine.build_result import Reported, build_result
from pytest_plugin_eval.engine.records import SessionPlan, SessionRecord
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.functions import load_graders
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.results.document import GateResult, SetRate, SuiteInfo
from pytest_plugin_eval.results.scoring import Bar
from pytest_plugin_eval.results.sets import rate_interval
from pytest_plugin_eval.settings import Settings

FAILURES = {"!": Ending.API_ERROR, "s": Ending.SKIPPED}


def judged(rows, wanted, required=(), **reported):
    """A row is `.` for a hit, `x` for a miss, `!` for an outage or `s` for a skip."""
    cases, runs = [], {}
    for number, row in enumerate(rows):
        name = f"row{number:03}"
        cases.append(replace(case(name, set_id="gate"), bar=Bar(required=required)))
        failure = NotMeasuredError(FAILURES[row], "cause") if row in FAILURES else None
        runs[slot(name)] = ended(slot(name), passed=row != "x", failure=failure)
    gate = GateResult(id="gate", name="gate", kind="pass_rate", pass_rate=SetRate(wanted=wanted))
    session = SessionRecord(plan=SessionPlan(cases=tuple(cases), gates=(gate,)), runs=runs)
    suite = SuiteInfo(root=".", ablation="none")
    return build_result(
        session, Reported(**reported), Settings(), suite, started_at=NOW, seconds=1, signalled=False
    )


@pytest.mark.parametrize(
    ("rows", "wanted", "of_gate", "of_suite"),
    [
        ("." * 9 + "x", 0.9, "passed", "passed"),
        ("." * 7 + "x" * 18, 0.28, "passed", "passed"),  # 0.28 * 25 is above 7 in floating point
        ("." * 8 + "xx", 0.9, "failed", "failed"),
        ("..x", 0.667, "failed", "failed"),
        (".........!", 0.5, "error", "partial"),
        ("xxxxxxxxx!", 0.5, "error", "partial"),
        (".xss", 0.5, "passed", "passed"),
        (".xss", 0.51, "failed", "failed"),
        ("ss", 0.5, "skipped", "skipped"),
    ],
)
def test_the_gate_holds_the_share_of_measured_cases_against_the_rate(rows, wanted, of_gate, of_suite):
    result = judged(rows, wanted)
    [gate] = result.gates
    assert (gate.status, result.status) == (of_gate, of_suite)
    rate = gate.pass_rate
    assert [rate.passed, rate.missed, rate.unmeasured, rate.skipped] == list(map(rows.count, ".x!s"))
    assert [bool(each.expected_to_fail) for each in result.cases] == [row == "x" for row in rows]


@pytest.mark.parametrize("how", [{"required": ("g",)}, {"failed_cases": {"row003": "--runxfail"}}])
def test_a_miss_that_pytest_fails_fails_the_suite_whatever_the_rate(how):
    result = judged("...x", 0.5, **how)
    assert (result.gates[0].status, result.cases[3].expected_to_fail, result.status) == (
        "passed",
        None,
        "failed",
    )


def test_the_interval_has_the_published_values():
    # Newcombe (1998), table I, method 3.
    assert rate_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert rate_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@settings(derandomize=True)
@given(st.integers(0, 5000), st.integers(0, 5000))
def test_the_interval_holds_the_rate_and_is_never_a_point(passed, missed):
    total = max(1, passed + missed)
    low, high = rate_interval(passed, total)
    assert 0 <= low <= passed / total <= high <= 1
    assert low < high


def test_recorded_values_are_copied_as_json_and_the_last_one_stands():
    run, words = Run.sample(), ["a"]
    run.record(words=words, pair=(1, 2), vector=array.array("d", [0.5]), self=None, label="first")
    replace(run).record(label="last")
    words.append("b")
    assert run.values == {"words": ["a"], "pair": [1, 2], "vector": [0.5], "self": None, "label": "last"}
    assert Run.sample().values == {}


@pytest.mark.parametrize("value", [float("nan"), {1}, b"bytes", [object()], "x" * 1_000_001], ids=range(5))
def test_a_value_that_the_result_cannot_hold_is_refused_by_name(value):
    with pytest.raises(UserError, match="cannot keep 'similarity'"):
        Run.sample().record(similarity=value)


def test_a_row_does_not_carry_the_list_of_all_rows_in_its_source(tmp_path):
    lines = ["import pytest", "from pytest_plugin_eval import grader"]
    for name, rows in (("few", 3), ("many", 1000)):
        lines += ["@grader", f"@pytest.mark.parametrize('n', {list(range(rows))})"]
        lines += [f"def {name}(run):", "    assert run.last_message"]
    (tmp_path / "checks.py").write_text("\n".join(lines) + "\n")
    few, many = load_graders(tmp_path / "checks.py")
    assert "[0, 1, 2]" in few.source
    assert many.source == "def many(run):\n    assert run.last_message\n"
