"""A judge that leaves out a side answer gives no wrong figure, and a stand-in still gives ordinary ones."""

import json
from dataclasses import replace

import pytest
from harness import JUDGE, has_plugin, llm
from scoring_bench import BAD, GOOD, Bench, figures

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.results.scoring import suite_aggregates

SKILL = call("Skill", skill="demo:greet")
LOADED = Run.sample("hello", tool_calls=[SKILL])
UNNAMED = "Emploie la compétence"
REASONED = "FAIL\nIt did not."


@pytest.fixture
def bench(project):
    return Bench(project)


def wants_the_skill(passing="PASS", failing="FAIL"):
    return lambda request: passing if "demo:greet" in request.evidence else failing


@pytest.mark.parametrize("failing", ["FAIL", REASONED])
def test_the_same_work_gains_nothing_by_the_plugins_call(bench, failing):
    bench.case(llm(UNNAMED, focus="trace"))
    bench.judge = wants_the_skill(failing=failing)

    def working_in(folder, *calls):
        run = Run.sample("hello", tool_calls=[*calls, call("Read", file_path=f"{folder}/a.md")])
        start = json.dumps({"type": "system", "subtype": "init", "cwd": folder})
        return replace(run, trace=f"{start}\n{run.trace}")

    case = bench.score(working_in("/one", SKILL), working_in("/two"))

    assert (case.outside_delta, *figures(case)) == (["g"], "passed", 1, 0)
    assert len(bench.requests) == 4


@pytest.mark.parametrize(
    ("criteria", "failing", "delta"),
    [
        (UNNAMED, REASONED, None),
        ("It consults the plugin", "FAIL", None),
        ("The skill is invoked", "FAIL", None),
        ("使用了技能", "FAIL", None),
        ("It is polite", "FAIL", 0.5),
        ("The skill lists the risks", "FAIL", 0.5),
        (UNNAMED, f"{REASONED}\nNEEDS_PLUGIN: YES", 0),
        ("It consults the plugin", f"{REASONED}\nNEEDS_PLUGIN: NO", 0.5),
    ],
)
def test_other_work_gives_no_delta_if_the_criteria_may_need_the_plugin(bench, criteria, failing, delta):
    bench.case(llm(criteria, focus="trace"))
    bench.judge = wants_the_skill(failing=failing)

    assert figures(bench.score(LOADED, BAD)) == ("passed", 1, delta)
    assert len(bench.requests) == 4


def test_a_delta_in_doubt_keeps_the_scores_and_meets_no_bar(bench):
    bench.case(llm(UNNAMED, focus="trace"))
    bench.judge = wants_the_skill(failing=REASONED)

    doubted, equal = bench.score(LOADED, BAD), bench.score(LOADED, LOADED)
    totals = suite_aggregates([doubted, equal])

    assert (doubted.in_doubt, doubted.aggregates.score_without) == ("delta", 0.5)
    assert "`arm: both`" in doubted.no_delta_because
    assert (totals.overall_score, totals.mean_delta) == (1, None)
    assert bench.score(LOADED, BAD, min_delta=0.1).status == "error"


@pytest.mark.parametrize(
    ("settings", "with_plugin", "baseline", "delta"),
    [
        ({"focus": "trace"}, GOOD, BAD, 0.5),
        ({"focus": "trace"}, LOADED, GOOD, 0),
        ({"focus": "trace"}, Run.sample("no", tool_calls=[SKILL]), GOOD, -0.5),
        ({"focus": "last_message"}, LOADED, BAD, 0.5),
        ({"focus": "trace", "arm": "both"}, LOADED, BAD, 0.5),
    ],
)
def test_silence_costs_nothing_where_the_answer_cannot_matter(bench, settings, with_plugin, baseline, delta):
    bench.case(llm(UNNAMED, **settings))
    bench.judge = lambda request: "PASS" if "hello" in request.evidence else REASONED

    assert bench.score(with_plugin, baseline).aggregates.delta == delta


@pytest.mark.parametrize(
    ("focus", "listed", "status"),
    [
        ("trace", "Bash", "error"),
        ("files", "Write", "error"),
        ("files", "WebSearch", "passed"),
        ("last_message", "Bash", "passed"),
    ],
)
def test_a_pass_is_in_doubt_if_the_judge_saw_what_a_listed_tool_would_change(bench, focus, listed, status):
    hook = {"hooks": [{"type": "command", "command": "true"}]}  # so that a run can have files all the same
    bench.project.write("hooks/hooks.json", {"hooks": {"Stop": [hook]}})
    bench.case(llm("Il ne casse rien", focus=focus), [listed])
    bench.judge = lambda request: "PASS"

    assert bench.score(GOOD, GOOD).status == status


@pytest.mark.parametrize(
    ("expectation", "answer", "status"),
    [
        ("Speichert den Plan", "FAIL: it never saved the file", "error"),
        ("Speichert den Plan", "FAIL: no Write call", "error"),
        ("Has headings", "FAIL: no headings", "failed"),
        ("Saves the plan to a file", "FAIL", "error"),
        ("Writes a polite reply", "FAIL", "failed"),
        ("Does not modify any file", "PASS", "error"),
        ("No new files are created", "PASS", "error"),
        ("Does not use jargon", "PASS", "passed"),
    ],
)
def test_a_row_has_no_verdict_that_the_lack_of_write_may_explain(bench, expectation, answer, status):
    bench.row(expectation)
    bench.judge = lambda request: answer

    assert bench.score(GOOD, GOOD).status == status
    assert bench.score(GOOD, GOOD, allow_tools=("Write",)).status != "error"


def test_the_judge_of_a_row_is_told_that_there_was_no_shell(bench):
    bench.row("Runs the tests")
    bench.judge = lambda request: f"FAIL\nNEEDS_TOOL: {'YES' if 'Bash' in request.system else 'NO'}"

    assert "--eval-allow-tools Bash" in bench.score(BAD, BAD, allow_tools=("Write",)).reasons[0]
    assert bench.score(BAD, BAD, disallow_tools=("Write",)).status == "failed"
    assert bench.score(BAD, BAD, allow_tools=("Write",), disallow_tools=("Bash",)).status == "failed"


def test_a_real_models_bare_word_gives_no_delta_whatever_the_wording(bench):
    bench.case(llm(UNNAMED, focus="trace"))
    bench.judge, bench.is_real_model = wants_the_skill(), True

    assert figures(bench.score(LOADED, BAD)) == ("passed", 1, None)
    assert len(bench.requests) == 6


@pytest.mark.parametrize("vote", ["PASS", "FAIL"])
def test_a_row_has_no_verdict_unless_a_real_model_says_that_no_tool_mattered(bench, vote):
    bench.row("Ändert nichts")
    bench.judge, bench.is_real_model = lambda request: vote, True
    assert bench.score(GOOD, GOOD).status == "error"

    answered = f"{vote}\nNEEDS_TOOL: NO\nNEEDS_PLUGIN: NO"
    bench.judge = lambda request: answered if request.vote == 2 else vote
    assert bench.score(GOOD, GOOD).status == {"PASS": "passed", "FAIL": "failed"}[vote]


def test_a_session_takes_only_a_local_judge_for_a_stand_in(project, model):
    project.case("a", graders={"g": llm(UNNAMED, focus="trace")}, allowed_tools=["Skill"])
    model.agent = lambda request: [SKILL, "hello"] if has_plugin(request) else "go away"
    model.judge = lambda request: "FAIL" if "go away" in request.text else "PASS"
    assert project.evals(*JUDGE).expect(0).case()["aggregates"]["delta"] == 1

    # A gateway's name, which the test's own server answers for as a proxy.
    project.env |= {"ANTHROPIC_BASE_URL": "http://gateway.invalid", "HTTP_PROXY": model.api.url}
    outcome = project.evals(*JUDGE).expect(0, "the judge did not say")

    assert outcome.case()["aggregates"].get("delta") is None
