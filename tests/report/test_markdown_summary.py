import re

import pytest
from sample_results import case, result, routed, saying, showcase

from pytest_plugin_eval.report.markdown import render_summary
from pytest_plugin_eval.results.document import LoadProblem

CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)")


def test_the_status_leads_and_failures_come_first():
    text = render_summary(showcase())
    lines = text.splitlines()
    assert lines[0] == "## ❌ Plugin evals failed: 5 of 6 cases passed, 1 failed"
    assert "mean **Δ +0.56 (+0.32 to +0.68, helps)**" in lines[2]
    assert lines[4].startswith("> **SCRIPTED:**")
    assert lines[6].startswith("> What the plugin costs in a run: ")
    assert lines[10].startswith("| ✗ failed | `breaking-change` | 0.67 | 0.17 | +0.50 | -0.24..+0.84 |")
    assert "**Split votes**" in lines
    assert text.endswith("\n\n")


def test_a_partial_result_says_why():
    made = result(case("a", [None]), status="partial", partial=True, partial_reason="cost_ceiling")
    assert "Plugin evals partial" in render_summary(made)
    assert "> Partial, because the cost ceiling was reached" in render_summary(made)


def test_wrong_routes_are_bold():
    text = render_summary(result(routed("p", "notes:a", ["notes:a", None, None])))
    assert "| `a` | 1 | **2** |" in text


@pytest.mark.parametrize(
    "markup",
    ["<img src=x>", "[x](y) @someone #1", "`", "`` ` ``", "a|b", "a\\|b", "\\", "\n\n# x\n", "\x1b[2J\ud800"],
)
def test_what_people_and_models_wrote_stays_in_code_spans(markup):
    text = render_summary(saying(f"{markup}QUOTED{markup}")[0])
    assert text.count("QUOTED") > 15
    assert not re.search(r"QUOTED|[`<@\[]", CODE_SPAN.sub("", text))
    assert text.replace("\n", "").replace("\u200b", "").isprintable()
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    assert len(tables) == 2
    for table in tables:
        assert len({re.sub(r"\\.", "", row).count("|") for row in table}) == 1


def test_a_huge_suite_fits_a_pull_request_comment():
    cases = [case(f"{number}-{'語' * 100}", [1], [1]) for number in range(1000)]
    errors = [LoadProblem(case="c", file="f", message="m" * 900)] * 500
    text = render_summary(result(*cases, case("the-failure", [0], [0]), load_errors=errors))
    assert len(text) < 65_536
    assert "`the-failure`" in text
    assert re.search(r"And \d+ more, in the report", text)
