"""The judge is called with the settings that the reference gives each model."""

import pytest
from harness import CLAUDE, llm

from pytest_plugin_eval.grading.judge.transport import JudgeModel
from pytest_plugin_eval.grading.judge.voting import text_block
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.credentials import find_credentials

SETTINGS = ("model", "thinking", "output_config", "temperature", "max_tokens")


@pytest.mark.parametrize("name", ["haiku", "opus", "claude-haiku-4-5", "claude-sonnet-4-6"])
def test_the_judges_settings(project, model, monkeypatch, name):
    project.case("a", graders={"g": llm()})
    project.reference("--ablation", "none", "--judge-model", name).expect(0)
    for variable, value in project.env.items():
        monkeypatch.setenv(variable, value)
    claude = find_claude(CLAUDE)
    judge = JudgeModel(claude, find_credentials(claude), name)
    judge.ask("You grade.", [text_block("Is it polite?")], 60)
    judge.close()

    theirs, _, _, ours = ({key: each.body.get(key) for key in SETTINGS} for each in model.judge_requests)
    assert ours == theirs
