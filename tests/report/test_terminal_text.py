import subprocess
import sys

import pytest
from sample_results import case, open_showcase_run, result, routed, run, saying, showcase, verdict

from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.layout import width
from pytest_plugin_eval.report.terminal import failure_text, progress_line, scores_line, summary_lines
from pytest_plugin_eval.results.document import Abort, LoadProblem

EARLIER = "2026-10-30T08:00:00Z"


def summary(*cases, **fields):
    """With single spaces, so that a test need not know the columns' widths."""
    return [" ".join(line.split()) for line in summary_lines(result(*cases, **fields))]


@pytest.mark.parametrize(
    ("ended", "line"),
    [
        (run(0.5, graders=[verdict("fired"), verdict("tone", False)]), "0.50  $0.04  ✓ fired  ✗ tone"),
        (run(None), "not measured  $0.00  (API error: 529 overloaded)"),
        (run(1, ending=Ending.TURN_LIMIT), "1.00  $0.04  ✓ tone  (hit the turn limit)"),
        (run(1, ending=Ending.SKILL_CHOSEN, cost_usd=0, cost_unknown=True), "1.00  unknown  ✓ tone"),
        (run(1, reused_from=EARLIER, cost_usd=0), "1.00  $0.00  ✓ tone  (reused from 2026-10-30)"),
        (
            run(0, graders=[], ending=Ending.ABORTED, aborted=Abort(server="s", tool="t", reason="bad id")),
            "0.00  $0.04  (aborted by a mock: s/t: bad id)",
        ),
        (
            run(None, ending=Ending.JUDGE_ERROR, graders=[verdict(error="outage")]),
            "not measured  $0.00  ? tone  (judge error: 529 overloaded)",
        ),
    ],
)
def test_progress(ended, line):
    ended.number = 2
    assert progress_line("changelog", "with", ended) == f"changelog[with-2]  {line}"


def test_two_arms():
    made = result(case("changelog", [1, 1, 1], [1, 0, 0], fired_rate=2 / 3))
    assert summary_lines(made, verbose=True)[:2] == [
        "  CASE       WITH  W/OUT      Δ      INTERVAL  EFFECT        FIRED  RUNS   COST",
        "✓ changelog  1.00   0.33  +0.67  -0.22..+1.00  inconclusive    2/3     6  $0.24",
    ]
    assert summary_lines(made) == [
        "  CASE       WITH  W/OUT      Δ  EFFECT        FIRED  RUNS   COST",
        "✓ changelog  1.00   0.33  +0.67  inconclusive    2/3     6  $0.24",
        "",
        "PASSED · 1 of 1 case passed · mean Δ +0.67 (-0.22 to +1.00, inconclusive) · 1m 14s · $0.24",
    ]


def test_one_arm_has_no_delta():
    assert summary(case("a", [1, 0])) == [
        "CASE SCORE PASS% RUNS COST NOTES",
        "✗ a 0.50 50% 2 $0.08 failed in 1 of 2 runs: tone: too casual",
        "",
        "FAILED · 0 of 1 case passed, 1 failed · mean score 0.50 · 1m 14s · $0.08",
    ]


def test_the_against_arm_is_named():
    lines = summary(case("a", [1, 1, 1], against=[0, 0, 0]), suite={"against": "main"})
    assert lines[0].startswith("CASE WITH AGAINST Δ")
    assert lines[1:3] == ["✓ a 1.00 0.00 +1.00 helps 6 $0.24", "AGAINST is the plugin at main"]
    assert "mean Δ +1.00 (+0.05 to +1.00, helps)" in lines[-1]


def test_an_outage_in_the_baseline_is_a_note_and_no_delta():
    lines = summary(
        case("a", [1, 1], [None, None]), status="partial", partial=True, partial_reason="api_error"
    )
    assert lines[1:3] == [
        "! a 1.00 — — — 2/4 $0.08",
        "without-1, without-2 not measured, API error: 529 overloaded",
    ]
    assert lines[-2].startswith("PARTIAL · 0 of 1 case passed, 1 error · no Δ")
    assert lines[-1] == "Partial, because the API failed"


@pytest.mark.parametrize(
    ("made", "words"),
    [
        (case("a", [1], [run(1, reused_from=EARLIER)]), "without-1 reused from 2026-10-30"),
        (case("a", [1], [run(1, reused_from=EARLIER) for _ in range(4)]), "4 without-arm runs reused from"),
        (case("a", [run(1, ending=Ending.TIME_LIMIT)]), "with-1 hit the time limit"),
        (case("a", [run(1, warnings=["a hook failed"])]), "warning: a hook failed"),
        (case("a", [run(1, graders=[verdict(evidence_cut=True)])]), "the judge saw shortened evidence: tone"),
        (case("a", [run(1, reused_from=EARLIER, original_cost_usd=0.3)]), "1 run reused, which saved $0.30"),
        (case("a", [1], advisories=["grant Write"]), "advice: grant Write"),
        (case("a", [0], expected_to_fail=True), "0 of 1 case passed, 1 xfailed"),
        (case("a", [None], status="not_run", reasons=["stopped"]), "not run: stopped"),
        (case("a", [1], [1]), "Pass just as well without the plugin: a"),
        (
            case("a", [run(1, graders=[verdict(judge_votes=[True, False, True])])]),
            "Split votes: a: tone in with-1 (PASS FAIL PASS)",
        ),
        (
            case("a", [run(1, graders=[verdict(previously_passed=False)])]),
            "Verdicts that changed: a: tone FAIL → PASS in with-1",
        ),
    ],
)
def test_what_a_reader_must_know(made, words):
    assert words in " ".join(summary(made))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"scripted": True}, "SCRIPTED: a script played the model"),
        ({"cost_usd": 0.13, "suite": {"max_cost_usd": 0.01}}, "Spent $0.12 over the ceiling of $0.01"),
        ({"cost_usd": 0, "cost_unknown": True}, "cost unknown"),
        ({"regraded": True}, "0 verdicts changed"),
        (
            {"load_errors": [LoadProblem(case="b", file="b.md", line=2, message="no")]},
            "Did not load: b.md:2: no",
        ),
    ],
)
def test_the_footer(fields, words):
    assert words in " ".join(summary(case("a"), **fields))


def test_plugins_are_named_only_when_there_are_several():
    assert summary(case("a"), case("b"))[1].startswith("✓ a ")
    lines = summary(case("a"), case("a", plugins=["jira"]))
    assert [line[:10] for line in lines[1:3]] == ["✓ notes: a", "✓ jira: a "]


def test_routing():
    lines = summary(
        routed("What is new?", "notes:release", ["notes:release", "notes:log", None]),
        routed("Rename it", None, [None, None, None]),
        routed("Fix it", "notes:log", ["notes:release"], fires=False),
    )
    start = lines.index("wanted \\ chosen log release (none)")
    assert lines[start + 1 : start + 10] == [
        "release 1 1 1",
        "(none) · · 3",
        "not log · 1 ·",
        "",
        "Missed prompts:",
        '"What is new?": wanted release, got (none) in 1 of 3',
        "",
        "Misrouted prompts:",
        '"What is new?": wanted release, got log in 1 of 3',
    ]


def test_wide_characters_align_and_long_text_fits_100_columns():
    long_name = "a-very-long-name-" * 4
    skills = [f"notes:skill-number-{number}" for number in range(9)]
    lines = summary_lines(
        result(
            case("日本語", [1], [0], fired_rate=1),
            case("abc", [1], [0], advisories=["word " * 100]),
            case(long_name, [1], [0]),
            *(routed("p", skill, [skill]) for skill in skills),
        )
    )
    assert len({width(line.partition("1.00")[0]) for line in lines if "$0.08" in line}) == 1
    assert max(map(width, lines)) <= 100
    assert f"✓ {long_name}" in lines
    assert "  skill-number-3 → skill-number-3 1" in lines


def test_no_cases():
    assert summary() == ["PASSED · 0 of 0 cases passed · mean score — · 1m 14s · $0.00"]


def test_scores_line():
    assert scores_line(case("a", [1, 1, 1], [0, 0, 0], fired_rate=1)) == (
        "with 1.00 · without 0.00 · Δ +1.00 (+0.05 to +1.00, helps)"
        " · threshold 0.8 · fired 3/3 · 6 runs · $0.24"
    )
    assert scores_line(case("a", [None])) == "score — · pass rate — · threshold 0.8 · 0/1 run · $0.00"


def test_a_failure_gives_the_gate_then_each_distinct_low_run():
    assert failure_text(showcase().cases[1], open_showcase_run).splitlines() == [
        "score 0.67 is below the threshold 0.8",
        "  prompt:   Write the changelog for 2.1 from the commits in log.txt.",
        "",
        "with-2, with-3: scored 0.50",
        "  ✗ warns-of-breakage (llm, weight 1)",
        "    wanted: Says that --out is gone, and what to use instead.",
        "    got:    judge votes: FAIL FAIL: "
        "It presents --output as new and never says that --out stops working.",
        "  said:     ### Added",
        "            - A clearer `--output` flag.",
        "",
        "            ### Fixed",
        "            - Exports keep their time zone.",
        '  called:   Skill {"skill": "notes:changelog"}',
        '            Read {"file_path": "log.txt"}',
        "  created:  CHANGELOG.md",
        "  evidence: evals/results/latest/runs/breaking-change/with-2/trace.jsonl",
        "  show:     plugin-eval show breaking-change with-2",
    ]


def test_a_failure_shows_unmeasured_runs_of_either_arm_but_no_low_baseline():
    text = failure_text(case("a", [1], [0, None]), lambda run: None)
    assert text.splitlines()[3:] == ["without-2: not measured, API error", "  cause:    529 overloaded"]


def test_a_failure_shows_an_indicator_that_failed_in_a_perfect_run():
    graders = [verdict("fired", False, scored=False, judge_answers=["FAIL\nToo late."])]
    text = failure_text(case("a", [run(1, graders=graders)]), lambda run: None)
    assert "✗ fired (not scored)" in text
    assert "judge:  Too late." in text


def test_a_failure_is_bounded():
    calls = [ToolCall(name="Bash", input={"command": "x" * 9000}, denied=True)] * 100
    text = failure_text(
        case("a", [0] * 20), lambda run: Run.sample(f"{run.number}\n" + "line\n" * 9000, tool_calls=calls)
    )
    assert len(text) < 15_000
    for words in ("(denied by a hook)", "and 92 more", "lines left out", "14 with-arm runs: see the report"):
        assert words in text


def test_no_escape_reaches_the_terminal():
    made, evidence = saying("a\x1b[2J\x1b]0;t\x07\r\u202e\ud800b")
    texts = summary_lines(made)
    for each in made.cases:
        texts += [scores_line(each), *failure_text(each, lambda run: evidence).split("\n")]
        texts += [progress_line(each.name, "with", one) for one in each.arms["with"]]
    assert all(text.isprintable() for text in texts)
    assert sum("ab" in text for text in texts) > 10


def test_the_terminal_needs_no_template_engine_or_console():
    code = (
        "import sys, pytest_plugin_eval.report.terminal as terminal; terminal.grid([['a', 'b']], '<>');"
        "sys.exit('jinja2' in sys.modules or 'rich.console' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_interval_that_only_just_excludes_zero_does_not_seem_to_hold_it():
    assert figures.interval((0.002, 0.75)) == "+0.002 to +0.75"
    assert figures.interval((0, 0.75)) == "+0.00 to +0.75"
