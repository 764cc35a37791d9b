from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_results import case, result, run, verdict

from pytest_plugin_eval import assert_regex
from pytest_plugin_eval.adapter.html_summary import html_summary
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.report import findings
from pytest_plugin_eval.report.graded import first_match
from pytest_plugin_eval.report.links import Links
from pytest_plugin_eval.report.overview import suite_contrast
from pytest_plugin_eval.report.room import Room, limits
from pytest_plugin_eval.results.document import GraderDefinition


def listed(*cases):
    return {finding.title: finding.items for finding in findings.findings(result(*cases))}


@pytest.mark.parametrize(
    ("votes", "split"),
    [("PPFF", None), ("FFPPFF", None), ("PFF", "PASS FAIL FAIL"), ("PPFPPFF", "FAIL PASS PASS")],
)
def test_a_vote_is_split_only_within_one_question(votes, split):
    graded = run(1, graders=[verdict(judge_votes=[vote == "P" for vote in votes])])
    assert listed(case("a", [graded])).get("Split votes") == (split and [f"a: tone in with-1 ({split})"])


def test_just_as_well_means_the_same_score():
    needs_plugin = case("needs-plugin", [1], [1])
    needs_plugin.aggregates.score_without = 0.5  # on a grader that Δ leaves out
    assert listed(needs_plugin, case("worse", [0.9], [1]), case("level", [1], [1])) == {
        "Pass, but score lower with the plugin": ["worse"],
        "Pass just as well without the plugin": ["level"],
    }


def test_cases_with_like_names_get_different_links():
    cases = [case(name) for name in ("a-b", "a b", "a/b", "a-b/with-1", "", "?", "x" * 90, "x" * 91)]
    cases += [case("twice", id="one::twice"), case("twice", id="two::twice")]
    anchors = [Links(cases).anchor(each) for each in cases]
    assert len(set(anchors)) == len(cases)
    assert anchors[0] == "case-a-b"
    assert anchors == [Links(cases[::-1]).anchor(each) for each in cases]


@pytest.mark.parametrize(
    ("pattern", "text", "line"),
    [
        (r"\bcat", "concat\na cat\nend", 2),
        (r"cat$", "cat\ncat\ncat", 3),
        (r"(a)\1", "😀\naa\naa" + "😀" * 300, 2),
    ],
)
def test_the_match_shown_is_the_one_that_the_pattern_made(pattern, text, line):
    made = case("a", graders=[GraderDefinition(name="r", type="regex", config={"pattern": pattern})])
    assert first_match(made, verdict("r", explanation="it matched so"), Run.sample(text)).line == line


def test_the_match_of_a_failed_assert_regex_is_shown():
    evidence = Run.sample("fine", files={"out.md": "one\na TODO here"})

    def tidy(run):
        assert_regex(run, "todo", flags="i", match="not_contains", target=Path("out.md"))

    with pytest.raises(AssertionError) as failure:
        tidy(evidence)
    match = first_match(case("a"), verdict("tidy", False, str(failure.value)), evidence)
    assert (match.line, match.before, match.text, match.after) == (2, "one\na ", "TODO", " here")


def test_the_total_is_the_mean_of_its_rows_when_delta_leaves_a_grader_out():
    made = result(case("a", [0.25], [0.25]))
    made.aggregates.mean_delta = made.cases[0].aggregates.delta = 0.5
    assert suite_contrast(made).score_with == 0.25


_TEXTS = st.lists(st.integers(0, 20_000).map("x".__mul__), max_size=8)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(_TEXTS, _TEXTS)
def test_texts_fit_their_room_and_are_cut_only_when_it_is_full(graded, others):
    graded_limit, other_limit = limits(graded, others, 10_000)
    kept = sum(len(text[:graded_limit]) for text in graded)
    assert kept >= min(7_490, len("".join(graded)))
    kept += sum(len(text[:other_limit]) for text in others)
    assert min(9_990, len("".join(graded + others))) <= kept <= 10_000


def test_room_that_runs_leave_goes_to_later_ones():
    cases = [case(f"c{number}", [1]) for number in range(200)]
    room = Room(cases)
    first = room.for_run(cases[0])
    for each in cases[:100]:
        room.used(each, 0)
    assert room.for_run(cases[100]) == 2 * first


def test_the_summary_for_pytest_html_has_the_verdict_and_a_link():
    made = result(case("a"), case("b", [None]), status="partial", partial=True, partial_detail="<b>")
    summary = "".join(html_summary(made, Path("/x/my #1/report.html"), Path("/x/site/page.html")))
    assert "Plugin evals partial: 1 of 2 cases passed, 1 error" in summary
    assert "&lt;b&gt;" in summary
    assert "--eval-reuse all" in summary
    assert 'href="../my%20%231/report.html"' in summary
