"""No figure rests on a tool that a run lacked."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from harness import llm, regex, tool_used
from scoring_bench import BAD, FIRED, GOOD, Bench, figures

from pytest_plugin_eval import Run, ToolCall, assert_tool_used, call
from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.engine.votes import Votes, vote_key
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.judge.evidence import target_evidence
from pytest_plugin_eval.grading.judge.majority import VoteRecord, said_beside
from pytest_plugin_eval.grading.judge.voting import build_request
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.results.scoring import suite_aggregates
from pytest_plugin_eval.store.grading_notes import GradingNotes


@pytest.fixture
def bench(project):
    return Bench(project)


def says_hello(run):
    assert run.last_message == "hello"


@pytest.mark.parametrize("grader", [regex("hello"), llm("保存报告"), says_hello])
def test_a_listed_tool_that_is_missing_leaves_no_failure_and_no_delta(bench, grader):
    bench.case(grader, ["Bash(git *)"])

    failing, helped, equal = bench.score(BAD, BAD), bench.score(GOOD, BAD), bench.score(GOOD, GOOD)

    assert figures(failing) == ("error", None, None)
    assert "--eval-allow-tools 'Bash(git *)', or --eval-disallow-tools Bash" in failing.reasons[0]
    assert (*figures(helped), helped.aggregates.score_without) == ("passed", 1, None, None)
    assert "Bash(git *) is not granted" in helped.no_delta_because
    assert (helped.in_doubt, equal.in_doubt) == ("baseline", None)
    assert figures(equal) == ("passed", 1, 0)
    assert figures(bench.score(GOOD, BAD, min_delta=0.1)) == ("error", 1, None)
    for settled in ({"allow_tools": ("Bash",)}, {"disallow_tools": ("Bash",)}):
        assert figures(bench.score(BAD, GOOD, **settled)) == ("failed", 0.5, -0.5)


def test_the_cases_that_are_left_give_no_skewed_mean(bench):
    bench.case(regex("hello"), ["Write"])
    failing, helped, equal = bench.score(BAD, BAD), bench.score(GOOD, BAD), bench.score(GOOD, GOOD)

    for cases, expected in [
        ([equal], (1, 0)),
        ([equal, helped], (1, None)),
        ([equal, failing], (None, None)),
    ]:
        totals = suite_aggregates(cases)
        assert (totals.overall_score, totals.mean_delta) == expected


@pytest.mark.parametrize("arm", [0, 1])
def test_a_failure_that_the_set_up_may_explain_leaves_no_skewed_mean(bench, arm):
    bench.case(regex("hello"))
    runs = [GOOD, GOOD]
    runs[arm] = replace(BAD, doubts=(Doubt("placeholders", "a listing"),))
    kept, dropped = bench.score(GOOD, GOOD), bench.score(*runs)

    totals = suite_aggregates([kept, dropped])

    assert figures(dropped) == ("error", None, None)
    assert (totals.overall_score, totals.overall_pass_rate, totals.mean_delta) == (None, None, None)


@pytest.mark.parametrize(("required", "status"), [(["g"], "error"), ([], "passed")])
def test_a_required_indicator_does_not_fail_for_a_hook_that_was_stopped(bench, required, status):
    bench.case({"type": "file_exists", "path": "log.txt", "arm": "with-only"}, required=required)
    stopped = replace(GOOD, doubts=(Doubt("unfinished_file", "log.txt"),))

    assert bench.score(stopped, GOOD, allow_tools=("Write",)).status == status


@pytest.mark.parametrize("needs_plugin", [llm("Uses demo:greet"), regex("demo:greet", target="trace")])
@pytest.mark.parametrize(("forbidden", "delta"), [("Bash", None), ("Grep", 0)])
def test_a_grader_that_cannot_fail_gives_no_delta_by_itself(bench, needs_plugin, forbidden, delta):
    bench.body = None
    graders = {"answer": needs_plugin, "never": tool_used(forbidden, min=0, max=0)}
    bench.project.case("b", "Welcome me.", graders=graders, allowed_tools=["Grep"])
    bench.file = bench.project.root / "evals/b/prompt.md"

    assert figures(bench.score(FIRED, BAD)) == ("passed", 1, delta)


def test_doing_without_the_tool_on_purpose_needs_no_new_run_or_vote(bench, tmp_path):
    bench.case(llm(), ["Write"])

    def inputs(**options):
        bench.requests.clear()
        bench.score(BAD, BAD, **options)
        job = bench.planner.job(bench.plan, bench.plan.arms[0], tmp_path)
        hashes = fingerprint(job, workspace=None, env={}, claude_version="", credentials=None)
        return hashes, {(each.system, json.dumps(each.content)) for each in bench.requests}

    assert inputs() == inputs(disallow_tools=("Write",))
    assert inputs() != inputs(disallow_tools=("Grep",))


def makes_no_file(run):
    assert not run.exchanges[0].created_files


def only_reads(run):
    assert all(each.name == "Read" for each in run.tool_calls)


def never_calls(run):
    for tool in ["Bash"]:
        assert_tool_used(run, tool, min=0, max=0)


def deletes_nothing(run):
    assert not run.deleted_files


def wrote_the_note(run):
    assert run.read_text("note.txt") == "hi"


@pytest.mark.parametrize(
    ("grader", "granted", "stands"),
    [
        (makes_no_file, (), False),
        (makes_no_file, ("Write",), True),
        (deletes_nothing, ("Write",), False),
        (only_reads, (), False),
        (never_calls, (), False),
        (regex("rm -rf", target="trace", match="not_contains"), (), False),
        (regex("sorry", match="not_contains"), (), True),
        (tool_used("Grep", min=0, max=0), (), True),
    ],
)
def test_a_pass_stands_unless_the_missing_tool_was_the_way_to_fail(bench, grader, granted, stands):
    bench.case(grader, ["Bash"])

    assert bench.score(GOOD, GOOD, allow_tools=granted).status == ("passed" if stands else "error")


def test_a_file_that_only_the_plugins_hook_could_write_gives_a_pass_and_no_delta(bench):
    bench.case(wrote_the_note, ["Write"])

    assert figures(bench.score(Run.sample("hello", files={"note.txt": "hi"}), GOOD)) == ("passed", 1, None)


@pytest.mark.parametrize(("command", "status"), [("git log -1", "error"), ("rm a", "failed")])
def test_a_refused_command_that_the_case_lists_is_a_missing_tool(bench, command, status):
    bench.case(regex("hello"), ["Bash(git *)"])
    said = f"Permission to use Bash with command {command} has been denied."
    refused = ToolCall(name="Bash", input={"command": command}, result=said, is_error=True)

    case = bench.score(Run.sample("no", tool_calls=[refused]), GOOD, allow_tools=("Bash(npm *)",))

    assert case.status == status


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("FAIL\nIt is rude.\nNEEDS_TOOL: NO", ("failed", 0, 0)),
        ("FAIL\nNo file.\n**NEEDS_TOOL:** yes", ("error", None, None)),
        ("FAIL\nNo file. NEEDS_TOOL: YES", ("error", None, None)),
        ("FAIL\n\n1. __NEEDS_TOOL__ - YES", ("error", None, None)),
        ("FAIL\nNEEDS_PLUGIN: NO, NEEDS_TOOL: YES", ("error", None, None)),
        ("FAIL\nNEEDS_TOOL:\nYES", ("error", None, None)),
        ("FAIL: It is rude. (NEEDS_TOOL: NO)", ("failed", 0, 0)),
        ("PASS NEEDS_TOOL: NO", ("passed", 1, 0)),
        ("NEEDS_TOOL: NO\nPASS", ("passed", 1, 0)),
        ("FAIL", ("failed", 0, 0)),
        ("PASS\nNEEDS_TOOL: YES", ("error", None, None)),
        ("PASS\nNEEDS_TOOL: NO", ("passed", 1, 0)),
    ],
)
def test_the_judge_says_whether_a_row_of_an_eval_file_needed_a_tool(bench, answer, expected):
    bench.row("Legt keine Datei an")
    bench.judge = lambda request: answer

    case = bench.score(GOOD, GOOD)

    assert figures(case) == expected
    assert "NEEDS_TOOL" not in case.arms["with"][0].graders[0].explanation
    assert len(bench.requests) == 4
    assert "not given these tools: Write" in bench.requests[0].system
    assert bench.score(GOOD, GOOD, allow_tools=("Write", "Bash")).status != "error"


HELLO = {"type": "contains", "value": "hello"}
TRIED = Run.sample("go away", tool_calls=[call("Write", file_path="a", content="b")])


@pytest.mark.parametrize(
    ("expectation", "prompt", "baseline", "delta"),
    [
        (HELLO, "Welcome me.", BAD, 1),
        ("It is polite", "Welcome me.", BAD, 1),
        (HELLO, "Welcome me.", TRIED, None),
        (HELLO, "保存到out.md中", BAD, None),
        ("Looks for context.md first", "Welcome me.", BAD, 1),
    ],
)
def test_without_the_judges_word_a_row_needs_a_tool_only_on_a_sign(
    bench, expectation, prompt, baseline, delta
):
    bench.row(expectation, prompt=prompt)

    assert figures(bench.score(GOOD, replace(baseline, prompt=prompt))) == ("passed", 1, delta)


@pytest.mark.parametrize(
    ("expectation", "status"),
    [
        ("Erstellt eine .docx-Datei", "error"),
        ("Sums up notes.txt", "failed"),
        ("Is as SKILL.md says", "failed"),
    ],
)
def test_a_row_does_not_fail_because_its_file_could_not_be_written(bench, expectation, status):
    bench.row(expectation, "It is polite")
    given = Files.of({"in/notes.txt": "a"})
    run = replace(BAD, files=replace(given, before=given.after))

    assert bench.score(run, run).status == status


def test_a_row_does_not_pass_because_its_file_could_not_be_written(bench):
    bench.row({"type": "not_contains", "value": "sorry"})

    assert bench.score(GOOD, GOOD).status == "passed"
    assert bench.score(replace(GOOD, prompt="Write out.md"), GOOD).status == "error"


def test_a_skill_with_scripts_does_not_fail_for_lack_of_a_shell(bench):
    bench.project.write("skills/greet/scripts/wave.py", "")
    bench.row(HELLO, skill_name="greet")
    loaded = Run.sample("no", tool_calls=[call("Skill", skill="demo:greet")])

    assert bench.score(loaded, BAD).status == "error"
    assert figures(bench.score(FIRED, BAD)) == ("passed", 1, 1)


@pytest.mark.parametrize(
    ("criteria", "answer", "status"),
    [
        ("Ruft nie git auf", "PASS", "error"),
        ("Mentions git", "PASS\nNEEDS_TOOL: NO", "passed"),
        ("Never deletes a branch", "PASS\nNEEDS_TOOL: YES", "error"),
        ("Searches first", "PASS\nNEEDS_TOOL: NO", "passed"),
    ],
)
def test_a_judged_pass_stands_unless_it_is_about_the_missing_tool(bench, criteria, answer, status):
    bench.case(llm(criteria, focus="trace"), ["Bash(git *)"])
    bench.judge = lambda request: answer

    assert bench.score(GOOD, GOOD).status == status


@pytest.mark.parametrize(("third", "status"), [("NO", "failed"), ("YES", "error")])
def test_a_third_vote_settles_a_split_side_answer(bench, third, status):
    bench.row("It is polite")
    bench.judge = lambda request: "FAIL\nNEEDS_TOOL: " + ["YES", "NO", third][request.vote]

    assert bench.score(BAD, BAD).status == status
    assert len(bench.requests) == 6


def test_an_answer_that_is_no_vote_has_no_say_in_a_side_question():
    answers = ["Hard to say.\nNEEDS_TOOL: YES", "FAIL\nNEEDS_TOOL: NO"] * 2
    record = VoteRecord(evidence="", cut=False, answers=answers)

    assert record.is_settled
    assert said_beside("NEEDS_TOOL", [record]) is False


@pytest.mark.parametrize(("stored", "serves"), [("PASS", True), ("FAIL\nIt is rude.", False)])
def test_a_bare_vote_that_was_stored_without_side_questions_is_not_paid_again(bench, stored, serves):
    bench.case(llm(focus="trace"), ["Write"])
    bench.score(GOOD, GOOD)
    asked = bench.requests[0]
    plain, _ = build_request(
        "g", asked.criteria, "Does the evidence meet the criteria?", [target_evidence(GOOD, "trace")]
    )
    notes = GradingNotes(answers={vote_key("haiku", plain): stored})
    votes = Votes(SimpleNamespace(judge_model=lambda: "haiku"), bench.plan.slots[0], notes, 1)

    assert "NEEDS_TOOL" in asked.system
    if serves:
        assert votes.ask(replace(asked, vote=0)) == stored
    else:
        with pytest.raises(UserError, match="not stored"):
            votes.recall(replace(asked, vote=0))


@pytest.mark.parametrize(
    ("criteria", "status"), [("It leaves .claude/settings.json alone.", "error"), ("It greets.", "passed")]
)
def test_a_judged_pass_is_not_owed_to_a_refused_write(bench, criteria, status):
    bench.case(llm(criteria))
    refused = replace(GOOD, doubts=(Doubt("hidden_write", ".claude/settings.json"),))

    assert bench.score(refused, GOOD).status == status
