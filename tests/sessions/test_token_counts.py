"""A baseline is not reused once the API's count of tokens shows that a gateway adds other text."""

import json

import pytest
from harness import has_plugin, needs_sandbox, streamed

from pytest_plugin_eval.agent.inputs.frame import with_token_count
from pytest_plugin_eval.model.frame import TokenCount, count_in


def gateway(model, *, adds=0, with_plugin_only=False, says=lambda request: "hello"):
    def answer(request):
        added = 0 if with_plugin_only and not has_plugin(request) else adds
        return streamed(says(request), cache_read_tokens=len(json.dumps(request.body)) // 4 + added)

    model.agent = answer
    model.forget()


@pytest.mark.parametrize("option", ["-n2", pytest.param("--eval-allow-tools=Bash", marks=needs_sandbox)])
def test_a_rule_that_a_gateway_adds_is_not_taken_for_the_plugins_help(project, model, option):
    project.case("greet", runs=2)
    gateway(model, says=lambda request: "go away")
    project.evals(option).expect(1)

    gateway(model, adds=80)
    outcome = project.evals(option).expect(0, "stored runs are passed over", "tokens")

    assert outcome.case()["aggregates"]["delta"] == 0
    assert sorted(map(has_plugin, model.runs)) == [False, False, True, True]


def test_an_edit_costs_no_baseline_and_a_chance_difference_costs_one(project, model):
    project.case("greet", runs=2)
    gateway(model)
    project.evals().expect(0)

    project.markdown("skills/wave/SKILL.md", {"description": "Waves to people. " * 30}, "Wave.")
    gateway(model)
    project.evals().expect(0)
    assert list(map(has_plugin, model.runs)) == [True, True]

    gateway(model, adds=30, with_plugin_only=True)
    project.evals().expect(0)
    assert sorted(map(has_plugin, model.runs)) == [False, True, True]

    gateway(model, adds=30, with_plugin_only=True)
    project.evals().expect(0)
    assert list(map(has_plugin, model.runs)) == [True, True]


def test_resuming_after_an_edit_takes_no_baseline_from_before_the_rule(project, model):
    project.case("greet")
    gateway(model, says=lambda request: "go away")
    project.evals().expect(1)

    project.write("skills/greet/notes.md", "More.")
    gateway(model, adds=80)

    assert project.evals("--eval-reuse=all").expect(0).case()["aggregates"]["delta"] == 0


def test_the_hashes_of_a_scaffolds_commits_may_take_more_or_fewer_tokens():
    def count(text, tokens):
        return count_in(with_token_count({}, {"system": f"/tmp/pe-12345678/run {text}"}, tokens))

    assert count("Commits:\n1234567 One\n7654321 Two", 100).agrees_with(
        count("Commits:\na1b2c3d One\n1e2f3a4 Two", 108)
    )
    assert not count("No commits.", 100).agrees_with(count("No commits.", 104))


@pytest.mark.parametrize(
    ("sent_bytes", "tokens", "agrees"),
    [(40_000, 10_020, True), (40_000, 10_021, False), (40_400, 10_100, True), (40_000, 9_900, False)],
)
def test_counts_agree_within_what_chance_and_the_request_explain(sent_bytes, tokens, agrees):
    assert TokenCount(40_000, 10_000, 20).agrees_with(TokenCount(sent_bytes, tokens, 20)) is agrees
