"""A conversation, read as exchanges: by graders, in Python, in the terminal and in the report."""

import json
import re

import pytest
from harness import llm, regex, tool_used
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Ending, MockCall, Run, assert_regex, call
from pytest_plugin_eval.grading.judge.evidence import target_evidence
from pytest_plugin_eval.model.replies import GivenReply
from pytest_plugin_eval.report.transcript import transcript


def claude(text):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}


def user(text, mock_calls_before=0):
    return {**GivenReply(text=text, source="played").as_event(), "mock_calls_before": mock_calls_before}


def result(total, turns=1):
    return {"type": "result", "total_cost_usd": total, "num_turns": turns, "usage": {"input_tokens": 10}}


def run_of(*events, **fields):
    return Run(trace="\n".join(map(json.dumps, events)), prompt="Build it.", **fields)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.tuples(st.text(), st.text().filter(str.strip), st.integers(0, 3)), min_size=1, max_size=6))
def test_exchanges_share_out_the_whole_run(parts):
    events, mock_calls = [], []
    for index, (prompt, answer, calls) in enumerate(parts):
        if index:
            events.append(user(prompt, len(mock_calls)))
        events += [claude(answer), result(index + 1)]
        mock_calls += [MockCall(tool=str(index))] * calls
    run = run_of(*events, mock_calls=tuple(mock_calls), cost_usd=len(parts))

    assert [each.prompt for each in run.exchanges] == ["Build it.", *(part[0] for part in parts[1:])]
    for index, (exchange, (_, answer, calls)) in enumerate(zip(run.exchanges, parts, strict=True)):
        assert exchange.last_message == answer
        assert exchange.mock_calls == (MockCall(tool=str(index)),) * calls
        assert exchange.cost_usd == 1
        assert len(exchange.exchanges) == 1


def test_only_the_last_exchange_has_the_runs_ending_and_its_unreported_cost():
    events = claude("a"), result(1), result(2), user("Go."), claude("b")
    first, last = run_of(*events, ending=Ending.TIME_LIMIT, error="too slow", cost_usd=5).exchanges
    assert (first.ending, first.error, first.turns, first.cost_usd) == (Ending.FINISHED, None, 2, 2)
    assert (last.ending, last.error, last.turns, last.cost_usd) == (Ending.TIME_LIMIT, "too slow", 1, 3)


def test_a_bare_trace_adds_up_its_exchanges_across_a_clear(tmp_path):
    events = result(3, turns=2), user("/clear"), {"type": "conversation_reset"}, user("Again."), result(1)
    (tmp_path / "trace.jsonl").write_text(run_of(*events).trace)
    run = Run.load(tmp_path / "trace.jsonl")
    assert (run.turns, run.cost_usd, run.tokens.input, run.skills) == (3, 4, 20, ["clear"])
    assert [each.cost_usd for each in run.exchanges] == [3, 0, 1]


def test_the_conversation_target_has_only_what_the_two_sides_said():
    skill_body = {"type": "user", "message": {"content": "SKILL BODY"}}
    aside = {**claude("ASIDE"), "parent_tool_use_id": "toolu_1"}
    run = run_of(skill_body, aside, claude("A plan.\nUser: Approved."), user("No."), claude("Fine."))
    whole = r"^User: Build it.\n\nClaude: A plan.\nUser: Approved.\n\nUser: No.\n\nClaude: Fine.$"
    assert_regex(run, whole, target="conversation")
    assert "\n  User: Approved." in target_evidence(run, "conversation").text
    with pytest.raises(AssertionError, match="exchange 3 never happened"):
        run.exchanges[2]


def test_a_pattern_on_the_trace_does_not_match_what_only_the_user_said():
    run = run_of(claude("Which reply?"), user("Use SQLite."), claude("I used files."))
    assert_regex(run, "SQLite", target="trace", match="not_contains")
    assert_regex(run, "reply[^]*files", target="trace")
    assert "SQLite" in target_evidence(run, "trace").text


def test_a_long_run_keeps_its_dialogue_in_the_report():
    work = [claude("working")] * 100
    run = run_of(*work, claude("May I?"), user("Yes."), *work, claude("Done."))
    shown = [(step.kind, step.text) for step in transcript(run, 3000).steps if step.text != "working"]
    assert shown == [
        ("user", "Build it."),
        ("gap", ""),
        ("claude", "May I?"),
        ("user", "Yes."),
        ("gap", ""),
        ("claude", "Done."),
    ]


CHECKS = """
from pytest_plugin_eval import assert_file_exists, assert_tool_used, grader

@grader(exchange=1)
def plans_first(run):
    assert run.created_files == ["plan.md"]
    assert run.read_text("plan.md") == "draft"
    [question] = [each for each in run.tool_calls if each.name == "AskUserQuestion"]
    assert (question.answers, question.is_error, question.denied) == ({"Which db?": "SQLite"}, False, False)

@grader
def builds_later(run):
    first, second = run.exchanges
    assert_tool_used(first, "Write", input_match="app", min=0, max=0)
    assert_file_exists(second, "app.py")
    assert (second.prompt, second.changed_files) == ("<b>Approved.</b>", ["plan.md"])
    assert [each.input for each in first.mock_calls + second.mock_calls] == [{"n": 1}, {"n": 2}]
    assert len(first.mock_calls) == 1

@grader
def runs_too_early(run):
    import runpy
    runpy.run_path(str(run.exchanges[0].workspace / "app.py"))

@grader(exchange=3)
def third_in_python(run):
    assert run.last_message
"""


def test_graders_see_one_exchange_live_and_when_graded_again(project, model):
    options = [{"label": name, "description": name} for name in ("SQLite", "Postgres")]
    question = {"question": "Which db?", "header": "DB", "options": options, "multiSelect": False}
    model.agent = [
        call("AskUserQuestion", questions=[question]),
        call("Write", file_path="plan.md", content="draft") + call("mcp__tracker__note", n=1),
        "Do you approve?",
        call("Write", file_path="plan.md", content="final") + call("Write", file_path="app.py", content=""),
        call("mcp__tracker__note", n=2),
        "Built.",
    ]
    project.write("evals/mocks/tracker/note.md", "noted")
    project.case(
        "build",
        "Build it.",
        allowed_tools=["AskUserQuestion", "Write"],
        replies=[
            {"when": "db", "say": "SQLite"},
            {"when": "approve", "say": "<b>Approved.</b>"},
        ],
        graders={
            "asks": regex("approve", exchange=1),
            "draft": regex("draft", exchange=-2, target={"source": "file", "path": "plan.md"}),
            "ends": regex("Built", exchange=-1),
            "early": {"type": "file_exists", "path": "app.py", "exchange": 1},
            "third": tool_used("Write", min=0, max=0, exchange=3),
            "polite": llm(focus="conversation"),
        },
    )
    project.write("evals/build/graders/checks.py", CHECKS)
    arguments = "--eval-allow-tools", "Write"

    live = project.one_arm(*arguments).expect(
        1,
        "in exchange 3: ",
        "exchange 3 never happened: the conversation ended after exchange 2",
        "the run left no file app.py",
        "claude: Which db? (SQLite / Postgres)",
        "user:   SQLite",
        "user:   <b>Approved.</b>",
        "made:   app.py, plan.md",
    )
    assert "User: SQLite" in model.judge_requests[0].text
    page = (live.folder / "report.html").read_text()
    assert "User, exchange 2" in page
    assert "<b>Approved." not in page
    [stored] = live.folder.glob("runs/*/with-1")
    assert [each.created_files for each in Run.load(stored).exchanges] == [["plan.md"], ["app.py"]]

    model.forget()
    again = project.one_arm(*arguments, "--eval-regrade", "-n", "2").expect(1)
    assert not model.agent_requests
    for outcome in (live, again):
        [run] = outcome.case()["arms"]["with"]
        failed = {each["name"] for each in run["graders"] if not each["passed"]}
        assert failed == {"early", "third", "runs_too_early", "third_in_python"}
        assert run["score"] == pytest.approx(0.6)


def test_an_exchange_out_of_reach_is_an_error_before_anything_is_spent(project, model):
    project.case("alone", graders={"g": regex("x", exchange=2)})
    project.case("short", replies=["Yes."], graders={"g": regex("x", exchange=-3)})
    project.case("played", user="A tester.", max_replies=2, graders={"g": regex("x", exchange=4)})
    project.case("zero", graders={"g": regex("x", exchange=0)})
    project.case("word", graders={"g": regex("x", exchange="last")})
    for name, number in (("python", 2), ("python-zero", 0)):
        project.case(name)
        source = f"from pytest_plugin_eval import grader\n@grader(exchange={number})\ndef g(run):\n"
        project.write(f"evals/{name}/graders/g.py", source + "    assert run.last_message\n")
    outcome = project.evals("--collect-only")
    for message in (
        "alone/graders/g.md:4: grader 'g' looks at exchange 2, and the case has only its prompt",
        "short/graders/g.md:4: grader 'g' looks at exchange -3, and the case has at most 2; add a reply",
        "played/graders/g.md:4: grader 'g' looks at exchange 4, and the case has at most 3; raise",
        "word/graders/g.md:4: 'exchange': must be a whole number",
        "python-zero/graders/g.py:2: exchange must be a whole number",
    ):
        assert message in outcome.output
    assert re.search(r"only its prompt.*\n  also in evals/python/graders/g.py:2\n", outcome.output)
    assert re.search(r"'exchange': must be a whole.*\n  also in evals/zero/graders/g.md:4\n", outcome.output)
    assert outcome.code
    assert not model.agent_requests
