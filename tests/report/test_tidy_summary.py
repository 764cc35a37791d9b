"""The closing text is short, fits its terminal, and says each thing once."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_results import a_set, case, result, routed, run, verdict

from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.report.comparison import comparison_lines
from pytest_plugin_eval.report.fields import fit_fields
from pytest_plugin_eval.report.history import history_lines
from pytest_plugin_eval.report.layout import grid, width, wrap
from pytest_plugin_eval.report.repeats import by_message, mock_notices
from pytest_plugin_eval.report.sets import set_failure_text
from pytest_plugin_eval.report.show_command import show_command
from pytest_plugin_eval.report.terminal import failure_text, summary_lines
from pytest_plugin_eval.report.text import first_and_last_lines
from pytest_plugin_eval.results.comparison import compare
from pytest_plugin_eval.results.document import GraderDefinition, LoadProblem

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
LONG = "handles-a-refund-that-was-partly-paid-in-credit"


def passing(count, **fields):
    return [case(f"{LONG}-{number}", [1, 1, 1], [0, 0, 0], fired_rate=1, **fields) for number in range(count)]


def test_a_large_suite_folds_only_the_rows_that_need_no_attention():
    kept = [
        case("fails", [0], [0]),
        case("errs", [None], [0]),
        case("unrun", [None], status="not_run"),
        case("worse", [0.9], [1]),
        case("warned", [run(1, warnings=["a hook failed"])], [0]),
    ]
    made = result(*passing(59), case("nearly", [1, 1, 0.9], [0]), *kept)
    lines = summary_lines(made, 80)
    assert re.findall(r"^[✓✗!-] ([a-z]+) ", "\n".join(lines), re.MULTILINE) == [each.name for each in kept]
    assert "✓ 60 more cases passed; the report lists them, as does -v" in lines
    assert "\n".join(summary_lines(made, 80, verbose=True)).count(f"✓ {LONG}") == 59


def test_cases_that_an_interruption_left_are_counted():
    left = [case(f"c{number}", [None], status="not_run", reasons=["not started"]) for number in range(40)]
    lines = summary_lines(result(case("fails", [0]), *left), 80)
    assert "- 40 more cases not run; the report lists them, as does -v" in lines
    assert len(lines) < 12


def test_a_set_gives_a_shared_error_once():
    made = a_set([None] * 12)
    assert set_failure_text(made.gates[0], made.cases).splitlines()[1:] == [
        "  test_label[0], test_label[1], test_label[2] and 9 more: runs were not measured"
    ]


def test_a_mark_stays_beside_a_name_that_fits_no_line():
    assert f"✓ {'x' * 90}" in summary_lines(result(case("x" * 90)), 80)
    assert wrap(f"✗ {'x' * 90}  ✓ tone", 80, rest="  ") == [f"✗ {'x' * 90}", "  ✓ tone"]
    assert wrap("✓ fired  ✗ tone", 12, rest="  ") == ["✓ fired", "  ✗ tone"]


@pytest.mark.parametrize("count", [30, 60])
def test_passing_cases_with_long_names_take_at_most_a_line_each(count):
    lines = summary_lines(result(*passing(count)), 80)
    assert len(lines) <= 35
    assert max(map(width, lines)) <= 80


def test_columns_give_way_to_names():
    made = result(*passing(2))
    assert summary_lines(made, 80)[0].split() == ["CASE", "WITH", "W/OUT", "Δ", "FIRED"]
    assert summary_lines(made, 120)[0].split()[4:] == ["EFFECT", "FIRED", "RUNS", "COST"]


def test_a_note_of_many_cases_is_told_once_with_their_names():
    cases = []
    for number in range(9):
        advice = f"evals/c{number}/prompt.md: not granted: Bash"
        cases.append(case(f"c{number}", [run(1, warnings=["shop has no mock"])], advisories=[advice]))
    text = "\n".join(summary_lines(result(*cases)))
    assert (
        "In 9 cases (c0, c1, c2 and 6 more):\n  advice: not granted: Bash\n  warning: shop has no mock"
    ) in text
    assert (text.count("no mock"), text.count("not granted")) == (1, 1)
    assert "not granted" not in "\n".join(summary_lines(result(*cases), with_advice=False))


def test_a_reason_of_many_cases_is_told_once_and_each_row_keeps_its_cause():
    reasons = ["score 0.00 is below the threshold 0.8", "Bash is not granted"]
    text = "\n".join(summary_lines(result(*(case(name, [0], reasons=reasons) for name in "abc"))))
    assert [text.count(words) for words in ("threshold", "not granted", "too casual")] == [0, 1, 3]


def test_an_outage_is_told_once_and_whole():
    cause = "the key was refused; " + "check it " * 40 + "and try again"
    cases = []
    for number, start in enumerate(["", "cancelled: ", "not started: ", "not started: "]):
        runs = [
            run(None, ending=Ending.AUTH_FAILED, error=error + cause) for error in (start, "not started: ")
        ]
        cases.append(case(f"c{number}", runs))
    made = result(*cases, partial=True, partial_reason="auth_failed", partial_detail=cause)
    text = " ".join(" ".join(summary_lines(made, 80)).split())
    assert text.count("the key was refused") == text.count("not measured") == 1
    assert cause in text
    assert text.endswith("6 runs not started")
    assert cause in summary_lines(made, 80, for_log=True)[-2]


def test_a_load_error_is_told_once_with_every_place():
    errors = [LoadProblem(case=f"c{n}", file=f"c{n}.md", line=2, message="no such key") for n in range(9)]
    cases = [case(each.case, [None], reasons=[f"suite/{each.file}:2: no such key"]) for each in errors]
    for each in cases:
        each.arms = {}
    text = "\n".join(summary_lines(result(*cases, load_errors=errors)))
    assert text.count("no such key") == 1
    assert re.findall(r"\S+\.md:2", text) == [f"suite/c{n}.md:2" for n in range(9)]


def test_warnings_and_mocks_are_grouped():
    problems = [f"c{number}.md: not granted: Bash" for number in range(9)]
    assert by_message([*problems, *problems, "a.md:1: odd"]) == [
        "c0.md: not granted: Bash\n  also in c1.md\n  also in c2.md\n  and in 6 more places, which -v lists",
        "a.md:1: odd",
    ]
    alike = [f"graders/{name}.md:2: grader '{name}' cannot pass" for name in "ab"]
    assert by_message(alike) == [f"{alike[0]}\n  also in graders/b.md:2"]
    shop = "shop[not started: no mock]"
    assert mock_notices([("a", f"git[log, diff] {shop}"), ("b", shop), ("c", "")]) == [
        "a: mocked: git[log, diff]",
        f"mocked: {shop} in 2 cases: a, b",
    ]


def test_every_kind_of_summary_fits_80_columns():
    skills = [f"notes:a-skill-with-a-long-name-{number}" for number in range(3)]
    before, after = (result(case(LONG, [score] * 4, [0] * 4), case(LONG + "-2" * 14)) for score in (1, 0))
    screens = [
        summary_lines(result(*(routed("Say it. " * 30, each, [None], fires=True) for each in skills)), 80),
        summary_lines(a_set([0] * 40 + [1] * 60), 80),
        summary_lines(result(*passing(3), coverage={"skills": dict.fromkeys(skills, 0)}), 80, verbose=True),
        comparison_lines(compare(before, after), before, after, 80),
        history_lines([(Path("a.json"), before)] * 20, 80),
    ]
    for lines in screens:
        assert max(map(width, lines)) <= 80, "\n".join(lines)
    assert "\n".join(screens[-1]).count("1.00") == 40 + 20  # two cases and the Δ of each result


def test_a_table_shows_markup_as_it_was_written():
    assert grid([["[bold]a[/]", ":smile:"], ["", "1"], ["日本", ""]], "<>") == [
        "[bold]a[/]  :smile:",
        "                  1",
        "日本",
    ]


@seeded
@given(st.lists(st.text("ab/-.`é", min_size=1, max_size=60), max_size=20), st.integers(20, 80))
def test_wrapping_breaks_no_word(words, columns):
    assert " ".join(wrap(" ".join(words), columns, "  ")).split() == words


@seeded
@given(st.lists(st.integers(0, 400), min_size=1, max_size=120))
def test_the_count_of_lines_left_out_is_true(lengths):
    lines = [f"{number}:{'x' * length}" for number, length in enumerate(lengths)]
    shown = first_and_last_lines("\n".join(lines), 14, 600)
    assert len(shown) <= 14
    number = 0
    for line in shown:
        gap = re.fullmatch(r"\[… (\d+) lines? left out …]", line)
        if gap:
            number += int(gap[1])
        else:
            assert line.startswith(f"{number}:")
            number += 1
    assert number == len(lines)


def test_a_failure_shows_the_match_and_the_graded_file_but_no_other():
    config = {"pattern": "TODO", "match": "not_contains", "target": {"source": "file", "path": "a.md"}}
    graders = [
        GraderDefinition(name="done", type="regex", config=config),
        GraderDefinition(name="there", type="file_exists", config={"path": "b.md"}),
    ]
    verdicts = [verdict("done", False, "/TODO/ matched 'TODO' in a.md, where it must not"), verdict("there")]
    content = "".join(f"line {number}\n" for number in range(1, 101)).replace("line 50", "a TODO here")
    evidence = Run.sample("Done.", files={"a.md": content, "b.md": "not graded"})
    text = failure_text(case("a", [run(0.5, graders=verdicts)], graders=graders), lambda run: evidence)
    words = " ".join(text.split())
    assert "match: at line 50 line 49 a »TODO« here line 51 file: a.md │ line 1 " in words
    assert "│ line 13 │ [… 81 lines left out …] │ line 95" in words
    assert "not graded" not in words


def test_a_terminal_wraps_a_failure_but_not_its_command():
    name = "a name of many words " * 5
    text = failure_text(case(name, [0], prompt_markdown="word " * 40), lambda run: None)
    *others, evidence, command = fit_fields(text, 80)
    assert max(map(width, others)) <= 80
    assert others[2].startswith("            word ")
    assert shlex.split(command) == ["show:", "plugin-eval", "show", name, "with-1"]
    assert evidence.endswith(f"{name}/with-1/trace.jsonl")


@pytest.mark.parametrize(
    ("name", "folder", "command"),
    [
        ("a", "evals/results/2026-11-03T09-30-00-000Z", "a with-2"),
        ("a[$x]", "my out", "'a[$x]' with-2 --result 'my out'"),
        ("-a", "out", "evals/-a::-a with-2 --result out"),
    ],
)
def test_the_show_command_names_a_result_that_is_elsewhere(tmp_path, monkeypatch, name, folder, command):
    monkeypatch.chdir(tmp_path)
    trace = Path.cwd() / folder / "runs/a/with-2/trace.jsonl"
    made = run(0, number=2, trace_path=str(trace), evidence_dir="runs/a/with-2")
    assert show_command(case(name), "with", made) == f"plugin-eval show {command}"
    assert f"::{name}" in show_command(case(name), "with", made, has_namesake=True)
