"""A baseline is not reused once the API's count of tokens shows that a gateway adds other text."""

import json

import pytest
from harness import has_plugin, needs_sandbox, streamed

from pytest_plugin_eval.model.frame import TokenCount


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


@pytest.mark.parametrize(
    ("sent_bytes", "tokens", "agrees"),
    [(40_000, 10_020, True), (40_000, 10_021, False), (40_400, 10_100, True), (40_000, 9_900, False)],
)
def test_counts_agree_within_what_chance_and_the_request_explain(sent_bytes, tokens, agrees):
    assert TokenCount(40_000, 10_000, 20).agrees_with(TokenCount(sent_bytes, tokens, 20)) is agrees
