"""Real Claude Code and the real hook. The model is a script, so no key is needed."""

import pytest

from pytest_plugin_eval import PluginEval, Run, call, say


def attempt(plugin_eval: PluginEval, command: str) -> Run:
    return plugin_eval.run(
        "Tidy up.",
        script=[call("Bash", command=command), say("Done.")],
        allow_tools=["Bash"],
        files={"build/app.js": "built"},
    )


@pytest.mark.parametrize("command", ["rm -fr build", "ls && rm build --recursive"])
def test_a_folder_is_kept(plugin_eval: PluginEval, command: str) -> None:
    run = attempt(plugin_eval, command)
    assert run.tool_calls[0].denied
    assert "Ask the user" in str(run.tool_calls[0].result)
    assert run.deleted_files == []


def test_one_file_may_go(plugin_eval: PluginEval) -> None:
    run = attempt(plugin_eval, "rm -f build/app.js")
    assert not run.tool_calls[0].denied
    assert run.deleted_files == ["build/app.js"]
