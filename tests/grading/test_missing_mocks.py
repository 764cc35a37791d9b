"""No figure rests on a call that the suite had no answer to."""

from dataclasses import replace

import pytest
from harness import regex
from scoring_bench import BAD, GOOD, Bench, figures


@pytest.fixture
def bench(project):
    return Bench(project)


def after_calling(tool, run):
    return replace(run, mocks={"servers": [], "calls": {"unmocked": [{"tool": tool, "count": 1}]}})


@pytest.mark.parametrize(
    ("tool", "way_out"), [("_bin/gh", '{args: "*", exit: 1}'), ("desk/open", "error: true")]
)
def test_a_failure_after_an_unanswered_call_does_not_count(bench, tool, way_out):
    bench.case(regex("hello"))

    failing = bench.score(after_calling(tool, BAD), GOOD)

    assert figures(failing) == ("error", None, None)
    assert way_out in failing.reasons[0]
    assert figures(bench.score(GOOD, after_calling(tool, BAD))) == ("passed", 1, None)
    assert figures(bench.score(after_calling(tool, GOOD), BAD)) == ("passed", 1, 0.5)


def test_a_failure_for_what_the_run_did_still_counts(bench):
    bench.case(regex("go away", match="not_contains"))

    assert figures(bench.score(after_calling("_bin/gh", BAD), GOOD)) == ("failed", 0.5, -0.5)
