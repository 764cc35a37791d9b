"""What each model source gives a run, read off the launch without starting Claude Code."""

import json
from pathlib import Path

import pytest

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.launch import set_up_launch
from pytest_plugin_eval.agent.model_source import LiveModel, ScriptedModel
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Grants
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.scripted.api import DUMMY_KEY
from pytest_plugin_eval.scripted.script import Script, say

SHELL = {"ANTHROPIC_API_KEY": "the-users-key", "CLAUDE_CODE_DEBUG_LOG_LEVEL": "error"}


@pytest.fixture
def launch_with(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.reset()
    credentials = Credentials(
        label="login", env={"SIGN_IN": "here"}, settings={"apiKeyHelper": "helper"}, private=(Path("/keys"),)
    )

    def launch_with(source, mcp_config=None, **fields):
        suite = Suite(root=tmp_path, eval_dir=tmp_path / "evals", plugin=None)
        case = Case(name="a", suite=suite, file=tmp_path / "a.md", source="python", prompt="Hi.", **fields)
        job = Job(case=case, grants=Grants(), source=source)
        with source.connect(SHELL, folder, credentials) as connection:
            launch = set_up_launch(
                job,
                folder,
                claude=Path("claude"),
                connection=connection,
                mcp_config=mcp_config,
                gained_tools=(),
            )
        return launch, json.loads((folder.config / "settings.json").read_text())

    return launch_with


def test_a_live_run_is_signed_in_and_cannot_read_the_sign_in(launch_with):
    launch, settings = launch_with(LiveModel())

    assert (launch.env["ANTHROPIC_API_KEY"], launch.env["SIGN_IN"]) == ("the-users-key", "here")
    assert settings["apiKeyHelper"] == "helper"
    assert "Read(//keys)" in launch.command[launch.command.index("--disallowed-tools") :]


def test_a_scripted_run_gets_none_of_the_users_credentials(launch_with):
    launch, settings = launch_with(ScriptedModel(Script(turns=[say("Hello.")])))

    assert launch.env["ANTHROPIC_API_KEY"] == DUMMY_KEY
    assert launch.env["ANTHROPIC_BASE_URL"].startswith("http://127.0.0.1:")
    assert "SIGN_IN" not in launch.env
    assert "apiKeyHelper" not in settings


def test_neither_the_shell_nor_a_case_undoes_the_runs_own_variables(launch_with, tmp_path):
    launch, _ = launch_with(LiveModel(), env={"HOME": "/elsewhere", "EVAL_X": "1"})

    assert (launch.env["HOME"], launch.env["EVAL_X"]) == (str(tmp_path / "run" / "home"), "1")
    assert "CLAUDE_CODE_DEBUG_LOG_LEVEL" not in launch.env


def test_no_run_fetches_feature_flags(launch_with):
    launch, _ = launch_with(LiveModel())

    assert launch.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] == "1"


def test_mocks_are_reached_without_the_users_proxy(launch_with, tmp_path):
    launch, _ = launch_with(LiveModel(), mcp_config={"mcpServers": {}})

    assert f"--mcp-config={tmp_path}/run/config/mocks.json" in launch.command
    assert launch.env["NO_PROXY"] == "127.0.0.1"
