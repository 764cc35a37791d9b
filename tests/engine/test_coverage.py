"""Which parts of a plugin a run used, and how that adds up."""

import json

import pytest

from pytest_plugin_eval import Run
from pytest_plugin_eval.engine.used_parts import used_parts
from pytest_plugin_eval.mocks.mock_set import MockSet
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.results.coverage import PluginUse, add_up


def group(matcher, **handler):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": "true", **handler}]}


def hooks_used(root, hooks, run, dependency_hooks=None):
    for name, declared in (("demo", hooks), ("base", dependency_hooks or {})):
        (root / name / "hooks").mkdir(parents=True)
        (root / name / "hooks/hooks.json").write_text(json.dumps({"hooks": declared}))
    plugin = Plugin(name="demo", path=root / "demo", dependencies=(Plugin(name="base", path=root / "base"),))
    suite = Suite(root=root, eval_dir=root, plugin=plugin)
    case = Case(name="a", prompt="Hi", suite=suite, file=root, source="prose", plugins=(plugin,))
    (use,) = used_parts(run, case, MockSet())
    return use.parts["hooks"]


@pytest.mark.parametrize(
    ("matcher", "subject", "expected"),
    [
        ("Write|Edit", "Write", True),
        ("Read, Glob", "Glob", True),
        ("Wri", "Write", False),
        ("W.*e", "TodoWrite", True),
        ("mcp__db", "mcp__db__query", False),
        ("Task", "Agent", True),
        ("(?<name>W)", "Write", None),
    ],
)
def test_a_matcher_is_applied_as_claude_code_applies_it(tmp_path, matcher, subject, expected):
    run = Run(trace="", hooks=(f"PreToolUse:{subject}",))
    used = hooks_used(tmp_path, {"PreToolUse": [group(matcher), group("*")]}, run)
    assert used == {f"PreToolUse:{matcher}": expected, "PreToolUse:*": True}


@pytest.mark.parametrize(("others", "expected"), [(None, True), ({"PreToolUse": [group("")]}, None)])
def test_a_hook_with_a_condition_counts_only_if_no_other_could_have_run(tmp_path, others, expected):
    hooks = {"PreToolUse": [group("Bash", **{"if": "Bash(git *)"})]}
    run = Run(trace="", hooks=("PreToolUse:Bash",))
    assert hooks_used(tmp_path, hooks, run, others) == {"PreToolUse:Bash": expected}


def test_a_run_stored_without_its_hooks_tells_only_of_those_in_its_trace(tmp_path):
    event = {"type": "system", "subtype": "hook_started", "hook_name": "SessionStart:startup"}
    hooks = {"SessionStart": [group("startup"), group("compact")], "Stop": [group("")]}
    used = hooks_used(tmp_path, hooks, Run(trace=json.dumps(event)))
    assert used == {"SessionStart:startup": True, "SessionStart:compact": False, "Stop": None}


def test_what_a_run_cannot_tell_is_never_counted_as_unused():
    old = PluginUse(plugin="demo", parts={"hooks": {"Stop": None, "PreCompact": None, "Setup": False}})
    new = PluginUse(plugin="demo", parts={"hooks": {"Stop": True, "PreCompact": False, "Setup": False}})
    counts, unknown = add_up([old, new, new])
    assert (counts["hooks"], unknown) == ({"Setup": 0, "Stop": 2}, ["PreCompact"])
    assert add_up([]) == (None, [])


def test_the_hooks_of_several_plugins_are_kept_apart():
    uses = [PluginUse(plugin=name, parts={"hooks": {"Stop": name == "a"}}) for name in "ab"]
    assert add_up(uses)[0]["hooks"] == {"a:Stop": 1, "b:Stop": 0}


def test_a_server_stands_for_its_tools_only_while_none_is_known():
    bare = PluginUse(plugin="a", parts={"mcpTools": {"mcp__x__*": False, "mcp__y__*": False}})
    mocked = PluginUse(plugin="a", parts={"mcpTools": {"mcp__x__get": True, "mcp__y__*": False}})
    assert add_up([bare, mocked])[0]["mcpTools"] == {"mcp__x__get": 1, "mcp__y__*": 0}
