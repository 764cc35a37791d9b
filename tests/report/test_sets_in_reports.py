"""A set is one row in each report, whatever its size."""

import pytest
from sample_results import a_set

from pytest_plugin_eval.report.markdown import render_summary
from pytest_plugin_eval.report.terminal import summary_lines


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ([1] * 930 + [0] * 70, "930 of 1,000 passed: 93% (91.2% to 94.4%), needs 90%"),
        ([0] * 1000, "pass_rate 0.9 needs 900"),
        ([None] * 1000, "1,000 not measured"),
    ],
    ids=["passed", "failed", "outage"],
)
def test_a_thousand_rows_fit_one_screen(scores, words):
    made = a_set(scores)
    lines = summary_lines(made)
    assert len(lines) <= 14
    assert words in "\n".join(lines)
    [_, _, row] = [line for line in render_summary(made).splitlines() if line.startswith("|")]
    assert words in row


def test_the_row_names_its_misses_and_fails_with_a_fatal_one():
    made = a_set([1] * 18 + [0, 0])
    assert "2 missed: `[18], [19]`" in render_summary(made)
    assert summary_lines(made)[1].startswith("✓ test_label")
    made.cases[19].expected_to_fail = None
    assert "1 failed, whatever the rate: [19]" in "\n".join(summary_lines(made))
    assert summary_lines(made)[1].startswith("✗ test_label")
