"""Δ rests on no part or text that only the plugin has."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from harness import llm, regex, tool_used
from scoring_bench import BAD, FIRED, GOOD, Bench, figures

from pytest_plugin_eval import Run, assert_llm, assert_regex, call, javascript, llm_score
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.chances import graders_met_by_plugin_text, graders_needing_plugin
from pytest_plugin_eval.results.document import GraderResult, RunResult


@pytest.fixture
def bench(project):
    return Bench(project)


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
    run = Run.sample("hello", tool_calls=[call("Read", file_path=path)])

    assert figures(bench.score(after_start(run), GOOD)) == ("passed", 1, delta)


def after_start(run):
    start = json.dumps({"type": "system", "subtype": "init", "plugins": [{"path": "/demo"}]})
    return replace(run, trace=f"{start}\n{run.trace}")


def runs_the_filler(run):
    assert "fill.py" in inputs_of(run)


@pytest.mark.parametrize("grader", [tool_used("Bash", input_match=r"fill\.py"), runs_the_filler])
@pytest.mark.parametrize("folder", ["tools", "scripts"])
@pytest.mark.parametrize(
    ("command", "files", "delta"),
    [
        ("cd /demo/skills/greet && python3 FOLDER/fill.py", {}, 0),
        ('S="/demo/skills/greet"; python3 $S/FOLDER/fill.py', {}, 0),
        ("python3 fill.py", {"fill.py": ""}, 0.5),
    ],
)
def test_a_script_counts_as_whose_it_is_however_it_is_named(bench, grader, folder, command, files, delta):
    bench.project.write(f"skills/greet/{folder}/fill.py", "")
    bench.case(grader, ["Bash"])
    run = Run.sample(
        "hello", tool_calls=[call("Bash", command=command.replace("FOLDER", folder))], files=files
    )

    assert figures(bench.score(after_start(run), GOOD, allow_tools=("Bash",))) == ("passed", 1, delta)


def test_a_module_that_is_run_in_the_plugin_is_no_gain(bench):
    bench.case(tool_used("Bash", input_match="package_it"), ["Bash"])
    run = Run.sample("hello", tool_calls=[call("Bash", command="cd /demo && python -m scripts.package_it")])

    assert figures(bench.score(after_start(run), GOOD, allow_tools=("Bash",))) == ("passed", 1, 0)


def passes_over_skills(run):
    assert [each.name for each in run.tool_calls if each.name != "Skill"] == ["Glob"]


def test_code_that_names_a_part_and_needs_none_stays_in_delta(bench):
    bench.case(passes_over_skills)

    assert figures(bench.score(FIRED, GOOD)) == ("passed", 1, 0.5)


def test_criteria_on_a_skill_that_the_run_wrote_stay_in_delta(bench):
    bench.case(llm("The SKILL.md has a name.", focus="trace"))

    assert figures(bench.score(Run.sample("hello", files={"new/SKILL.md": ""}), BAD)) == ("passed", 1, 0.5)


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


def test_the_list_of_the_plugins_parts_costs_nothing_in_delta(bench):
    bench.case(regex("gre+t", target="trace", match="not_contains"))
    start = {"type": "system", "subtype": "init", "skills": ["demo:greet"]}

    assert figures(bench.score(searched_for("*", start), searched_for("*"))) == ("failed", 0.5, 0)


@pytest.mark.parametrize(("pattern", "searches"), [("absent", 1), ("needle", 2), ("Find", 3)])
def test_a_trace_is_searched_again_only_after_a_match(bench, monkeypatch, pattern, searches):
    bench.case(regex(pattern, target="trace"))
    searched = []
    search = javascript.search
    monkeypatch.setattr(javascript, "search", lambda *given: searched.append(given[1]) or search(*given))

    bench.score(searched_for("needle", *PLUGIN_TEXTS), GOOD)

    assert len([text for text in searched if "needle" in text]) == searches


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
