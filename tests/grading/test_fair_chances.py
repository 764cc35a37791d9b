"""No figure rests on a tool that a run lacked, or on a part that only the plugin has."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from harness import llm, regex, tool_used

from pytest_plugin_eval import Run, ToolCall, assert_llm, assert_regex, assert_tool_used, call, llm_score
from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.engine.build_result import case_result
from pytest_plugin_eval.engine.case_record import record_case
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.engine.records import RunRecord
from pytest_plugin_eval.engine.votes import Votes, vote_key
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.judge.evidence import target_evidence
from pytest_plugin_eval.grading.judge.majority import VoteRecord, said_beside
from pytest_plugin_eval.grading.judge.voting import build_request
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.results.chances import graders_met_by_plugin_text, graders_needing_plugin
from pytest_plugin_eval.results.document import GraderResult, RunResult
from pytest_plugin_eval.results.scoring import suite_aggregates
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.grading_notes import GradingNotes
from pytest_plugin_eval.suite.loading import entries_in

GOOD, BAD = Run.sample("hello"), Run.sample("go away")
FIRED = Run.sample("hello", tool_calls=[call("Skill", skill="demo:greet"), call("Glob", pattern="*")])


class Bench:
    """Plans one case, and scores it on made-up runs."""

    def __init__(self, project):
        self.project = project
        self.judge = lambda request: "PASS" if "hello" in request.evidence else "FAIL"
        self.requests = []

    def case(self, grader, listed=(), **fields):
        self.body = grader if callable(grader) else None
        graders = {"answer": regex(".")}
        if self.body is None:
            graders["g"] = grader
        self.project.case("a", "Welcome me.", graders=graders, allowed_tools=list(listed), **fields)
        self.file = self.project.root / "evals/a/prompt.md"

    def row(self, *expectations, prompt="Welcome me.", **fields):
        self.body = None
        rows = {"evals": [{"prompt": prompt, "expectations": expectations, **fields}]}
        self.file = self.project.write("evals/evals.json", rows)

    def score(self, with_plugin, baseline, **options):
        root = self.project.root
        [entry] = entries_in(self.file, Suite(root=root, eval_dir=root / "evals", plugin=read_plugin(root)))
        self.planner = Planner(Settings(runs=1, **options))
        body = self.body and PythonGrader(name="g", function=self.body)
        self.plan = self.planner.plan("a", entry.load(), body)
        records = {}
        for slot, run in zip(self.plan.slots, [with_plugin, baseline], strict=True):
            graded = grade(replace(run, arm=slot.arm), self.plan.graders, self._ask)
            failure = next((each.failure for each in graded if each.failure), None)
            description = RunResult(graders=list(map(result_of, graded)), started_at="today")
            records[slot] = RunRecord(slot=slot, description=description, failure=failure)
        return case_result(record_case(self.plan, self.plan.slots, []), records)

    def _ask(self, request):
        self.requests.append(request)
        return self.judge(request)


@pytest.fixture
def bench(project):
    project.markdown("agents/review.md", {"name": "reviewer", "description": "Reviews"}, "Review.")
    return Bench(project)


def figures(case):
    return case.status, case.aggregates.score, case.aggregates.delta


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
    assert bench.score(GOOD, GOOD, allow_tools=("Write",)).status != "error"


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
        ("Searches first", "PASS", "passed"),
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


def test_a_vote_that_was_stored_without_side_questions_is_not_paid_again(bench):
    bench.case(llm(focus="trace"), ["Write"])
    bench.score(GOOD, GOOD)
    asked = bench.requests[0]
    plain, _ = build_request(
        "g", asked.criteria, "Does the evidence meet the criteria?", [target_evidence(GOOD, "trace")]
    )
    notes = GradingNotes(answers={vote_key("haiku", plain): "PASS"})
    votes = Votes(SimpleNamespace(judge_model=lambda: "haiku"), bench.plan.slots[0], notes, 1)

    assert "NEEDS_TOOL" in asked.system
    assert votes.ask(replace(asked, vote=0)) == "PASS"


@pytest.mark.parametrize(("said", "is_left_out"), [("YYNYYN", True), ("YNNNYN", False)])
def test_most_runs_decide_whether_criteria_need_the_plugin(said, is_left_out):
    def runs(answers, passed):
        verdict = GraderResult(name="g", passed=passed, weight=1, scored=True, explanation="")
        graders = [verdict.model_copy(update={"needs_plugin": answer == "Y"}) for answer in answers]
        return [RunResult(score=passed, graders=[grader], started_at="today") for grader in graders]

    case = SimpleNamespace(arms={Arm.WITH: runs(said[:3], True), Arm.WITHOUT: runs(said[3:], False)})

    assert graders_needing_plugin(case) == (["g"] if is_left_out else [])


@pytest.mark.parametrize(
    ("criteria", "focus", "says", "is_left_out"),
    [
        ("Ruft den Greet-Skill auf", "trace", "", True),
        ("demo:greetを呼び出す", "last_message", "", True),
        ("Вызывает greet", "trace", "", True),
        ("Emploie la compétence de l'extension", "trace", "\nNEEDS_PLUGIN: YES", True),
        ("Searches before it answers", "trace", "", False),
        ("Searches for someone to greet", "trace", "\nNEEDS_PLUGIN: NO", False),
        ("Has the format of the greet skill", "last_message", "\nNEEDS_PLUGIN: NO", False),
        ("Outlines the steps of SKILL.md", "trace", "", True),
        ("Searches as a reviewer would", "trace", "", False),
    ],
)
def test_criteria_in_any_language_leave_delta_if_they_need_the_plugin(
    bench, criteria, focus, says, is_left_out
):
    bench.case(llm(criteria, focus=focus))
    bench.judge = lambda request: ("PASS" if "hello" in request.evidence else "FAIL") + says

    case = bench.score(FIRED, BAD)

    assert (case.outside_delta, case.aggregates.delta) == ((["g"], 0) if is_left_out else (None, 0.5))


def test_criteria_on_the_reply_alone_get_no_question_about_the_plugin(bench):
    bench.case(llm())
    bench.score(FIRED, BAD)

    assert not any("NEEDS_" in request.system for request in bench.requests)


WANTED = {"skill": "greet"}
OWN_CALL = re.compile(r"demo:\w+")


def inputs_of(run):
    return json.dumps([each.input for each in run.tool_calls])


def by_a_constant(run):
    assert WANTED["skill"] in inputs_of(run)


def by_a_pattern(run):
    assert OWN_CALL.search(run.exchanges[-1].trace)


def by_any_skill(run):
    assert len(run.invoked) == 1


def for_half_the_credit(run):
    return 0.5 + 0.5 * bool(run.skills)


def by_a_loose_pattern(run):
    assert_regex(run, "gre+t", target="trace")


def by_a_rating(run):
    return llm_score(run, "Wie gut nutzt es demo:greet?", focus="trace")


def after_a_look_at_the_arm(run):
    label = run.arm
    assert run.skills, label


def searches(run):
    assert "Glob" in [each.name for each in run.tool_calls]


def records_the_skills(run):
    run.record(skills=run.skills)
    assert run.last_message == "hello"


def records_over_several_lines(run):
    run.record(
        skills=run.skills,
    )
    print(f"first; then {[each for each in run.invoked if run.hooks]}")
    assert run.last_message == "hello"


def keeps_a_log_of_skills(run):
    logged = []
    logged.extend(run.skills)
    assert logged


def names_the_skills_in_its_message(run):
    assert run.last_message == "goodbye", f"it used {run.skills}"


def test_the_message_of_a_failure_does_not_take_a_grader_out_of_delta(bench):
    bench.case(names_the_skills_in_its_message)

    assert figures(bench.score(FIRED, Run.sample(""))) == ("failed", 0.5, 0.5)


def asks_the_judge(run):
    assert_llm(run, "It is polite.")


def reads_the_card(run):
    assert "card.md" in inputs_of(run)


@pytest.mark.parametrize(
    "grader", [tool_used("Read", input_match="card"), regex(r"card\.md", target="trace"), reads_the_card]
)
@pytest.mark.parametrize(
    ("path", "delta"), [("/demo/forms/card.md", 0), ("/demo/evals/a/card.md", 0.5), ("/work/card.md", 0.5)]
)
def test_reading_any_file_of_the_plugin_is_no_gain(bench, grader, path, delta):
    bench.case(grader)
    start = json.dumps({"type": "system", "subtype": "init", "plugins": [{"path": "/demo"}]})
    run = Run.sample("hello", tool_calls=[call("Read", file_path=path)])

    assert figures(bench.score(replace(run, trace=f"{start}\n{run.trace}"), GOOD)) == ("passed", 1, delta)


_SKILL = {"type": "text", "text": "Base directory for this skill: /demo/skills/greet\n\nFind *.rst"}
PLUGIN_TEXTS = [
    {"type": "user", "message": {"content": [_SKILL]}},
    {"type": "system", "subtype": "hook_response", "stdout": "Find *.rst"},
]


def searched_for(pattern, *told):
    run = Run.sample("hello", tool_calls=[call("Glob", pattern=pattern)])
    return replace(run, trace="\n".join([*map(json.dumps, told), run.trace]))


@pytest.mark.parametrize("text", PLUGIN_TEXTS)
@pytest.mark.parametrize(
    ("match", "searched", "delta"),
    [("contains", "demo", -0.5), ("contains", "*.rst", 0), ("count:1", "demo", -0.5)],
)
def test_the_plugins_own_words_are_not_the_agents_work(bench, text, match, searched, delta):
    bench.case(regex(r"\*\.rst", target="trace", match=match))

    case = bench.score(searched_for(searched, text), searched_for("*.rst"))

    assert figures(case) == ("passed", 1, delta)
    assert graders_met_by_plugin_text(case) == (["g"] if delta else [])


@pytest.mark.parametrize("text", PLUGIN_TEXTS)
@pytest.mark.parametrize(
    ("match", "with_plugin", "baseline", "delta"),
    [
        ("not_contains", "demo", "demo", 0),
        ("count:1", "*.rst", "*.rst", 0),
        ("not_contains", "*.rst", "demo", -0.5),
    ],
)
def test_the_plugins_own_words_cost_nothing_in_delta(bench, text, match, with_plugin, baseline, delta):
    bench.case(regex(r"\*\.rst", target="trace", match=match))

    case = bench.score(searched_for(with_plugin, text), searched_for(baseline))

    assert figures(case) == ("failed", 0.5, delta)


def runs_a_command(run):
    assert any("greet" in each.input.get("command", "") for each in run.tool_calls)


def test_a_command_that_shares_a_skills_name_stays_in_delta(bench):
    bench.case(runs_a_command)
    run = Run.sample(
        "hello", tool_calls=[call("Skill", skill="demo:greet"), call("Bash", command="git greet")]
    )

    assert figures(bench.score(run, BAD)) == ("passed", 1, 0.5)


NEED_THE_PLUGIN = [by_a_constant, by_a_pattern, by_any_skill, for_half_the_credit, by_a_loose_pattern]
NEED_THE_PLUGIN += [by_a_rating, after_a_look_at_the_arm, keeps_a_log_of_skills]
FAIR = [searches, records_the_skills, records_over_several_lines, asks_the_judge]


@pytest.mark.parametrize("body", [*NEED_THE_PLUGIN, *FAIR])
def test_python_code_leaves_delta_if_it_looks_up_a_part_of_the_plugin(bench, body):
    bench.case(body)
    if body is by_a_rating:
        bench.judge = lambda request: "5" if "hello" in request.evidence else "1"

    case = bench.score(FIRED, BAD)

    assert case.status == "passed"
    assert (case.outside_delta, case.aggregates.delta) == (
        (["g"], 0) if body in NEED_THE_PLUGIN else (None, 0.5)
    )
