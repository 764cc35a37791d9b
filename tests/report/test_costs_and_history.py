"""What the plugin costs, the table of models, and `compare` with three or more results."""

import pytest
from sample_results import case, result, run

from pytest_plugin_eval.commands.main import main
from pytest_plugin_eval.report.markdown import render_summary
from pytest_plugin_eval.report.terminal import summary_lines
from pytest_plugin_eval.results.combinations import combination_results
from pytest_plugin_eval.results.document import TokenCounts
from pytest_plugin_eval.results.usage import Usage, extra_usage
from pytest_plugin_eval.settings import Settings


def used(usd, total, seconds, **fields):
    counts = TokenCounts(input=total - 3, output=1, cache_read=1, cache_write=1)
    return run(agent_cost_usd=usd, agent_tokens=counts, duration_seconds=seconds, **fields)


def costing(name, usd):
    return case(name, [used(usd, 3000, 9)], [used(0.25, 1000, 10)])


@pytest.fixture
def compared(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")  # so that a path and its date share a line

    def compare(*results):
        paths = [tmp_path / f"{number}.json" for number in range(len(results))]
        for path, each in zip(paths, results, strict=True):
            path.write_text(each.to_json())
        code = main(["compare", *map(str, paths)])
        return code, [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return compare


def test_only_the_agents_own_use_counts_and_reuse_does_not_lower_it():
    judged = used(0.75, 3000, 9, cost_usd=5, judge_cost_usd=4.25, tokens=TokenCounts(input=99_000))
    reused = used(0.25, 1000, 10, cost_usd=0, reused_from="2026-01-01T00:00:00Z")
    outage = case("b", [used(9, 9000, 90)], [used(0, 3, 0), run(None)])
    assert extra_usage([case("a", [judged], [reused]), outage]) == Usage(
        cost_usd=0.5, tokens=2000, seconds=-1
    )


def test_an_unknown_price_is_not_zero():
    assert extra_usage([costing("a", None), costing("b", 1)]) == Usage(tokens=2000, seconds=-1)


def test_an_older_result_gives_dollars_without_the_judges():
    reused = run(cost_usd=0, reused_from="2026-01-01T00:00:00Z", original_cost_usd=0.25)
    extra = extra_usage([case("a", [run(cost_usd=1, judge_cost_usd=0.25)], [reused])])
    assert (extra.cost_usd, extra.tokens) == (0.5, None)


def test_the_table_has_a_column_for_the_cost_only_when_the_arms_differ():
    lines = summary_lines(result(costing("a", 0.125)))
    assert "Δ COST" in lines[0]
    assert "-$0.125" in lines[1]
    assert "What the plugin costs in a run: -$0.125, +2,000 tokens, -1.0s" in lines
    assert "Δ COST" not in summary_lines(result(costing("a", 0.25)))[0]


def test_compare_says_what_a_run_and_the_plugin_cost_on_each_side(compared):
    _, lines = compared(result(costing("a", 0.5), costing("gone", 9)), result(costing("a", 0.75)))
    assert "change +$0.250 +0 +0.0s" in lines
    assert "what the plugin costs, before +$0.250 +2,000 -1.0s" in lines
    assert "what the plugin costs, after +$0.500 +2,000 -1.0s" in lines


def test_models_with_verdicts_on_different_cases_are_not_passed_off_as_comparable():
    def summary(scores):
        cases = [
            case(f"a[{name}]", [score], id=f"a[{name}]", combination=name) for name, score in scores.items()
        ]
        combinations = combination_results(cases, Settings(model=tuple(scores)).combinations)
        return render_summary(result(*cases, combinations=combinations))

    assert "do not compare fairly" in summary({"x": 1, "y": None})
    assert "do not compare fairly" not in summary({"x": 1, "y": 0})


def test_history_has_a_row_for_each_case_with_the_oldest_result_first(compared):
    edited = case("edited", [0], prompt_markdown="Another.")
    code, lines = compared(
        result(case("a", [0, 0]), edited, case("new\x1b[2J", [1]), started_at="2026-03-01T00:00:00Z"),
        result(case("a", [1, 1]), case("edited", [1]), started_at="2026-02-01T01:00:00+09:00"),
        result(case("a", [1, 0]), case("edited", [None]), started_at="2026-01-31T20:00:00Z", scripted=True),
    )
    assert code == 0
    start = lines.index("CASE 1 2 3")
    assert lines[start + 1 : start + 4] == ["a 1.00 0.50 0.00", "edited 1.00 ? 0.00*", "new — — 1.00"]
    assert lines[0].endswith("1.json (2026-01-31 16:00 UTC)")
    assert lines[3].startswith("SCRIPTED")
