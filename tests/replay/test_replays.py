"""A replay differs for each route by which a file reaches the model, and not for what is left to chance."""

import json
import re
import threading

import pytest
from harness import needs_sandbox, play, wait_until
from replay_stage import staged
from replay_suites import by_prompt, skill

from pytest_plugin_eval import call
from pytest_plugin_eval.scripted.api import Reply
from pytest_plugin_eval.store.uses import uses_in


@pytest.fixture
def stage(project, monkeypatch):
    with staged(project, monkeypatch) as stage:
        yield stage


def together(*calls):
    return Reply(blocks=[block for each in calls for block in each.blocks])


def ask(agent, name):
    return call("Agent", subagent_type=agent, description="Ask", prompt=f"Play <{name}>")


def command_hooks(*commands):
    return [{"hooks": [{"type": "command", "command": command} for command in commands]}]


def adding_context(event, text):
    """A hook's command. The shell expands `text`."""
    output = json.dumps({"hookSpecificOutput": {"hookEventName": event, "additionalContext": "%s"}})
    return f"printf '{output}' \"{text}\""


@needs_sandbox
def test_each_route_to_the_model_shows_an_edit(project, model, stage):
    root = project.root
    for name in ("body", "preloaded", "typed"):
        skill(project, name, f"The old {name} text.")
    skill(project, "uncalled", "Text.", description="The old description")
    project.markdown(
        "agents/helper.md", {"name": "helper", "description": "Helps", "skills": ["preloaded"]}, "Help."
    )
    project.write("skills/greet/reference.md", "The old reference.")
    project.write("skills/greet/notes/found.md", "needle old")
    project.write("scripts/print.sh", "echo old output")
    project.write("hooks/context.txt", "id 11111111-1111-1111-1111-111111111111")
    context = adding_context("PostToolUse", "$(cat $CLAUDE_PLUGIN_ROOT/hooks/context.txt)")
    project.hook("PostToolUse", context, matcher="Grep")
    calls = together(
        call("Skill", skill="demo:body"),
        call("Read", file_path=root / "skills/greet/reference.md"),
        call("Grep", pattern="needle", path=root / "skills", output_mode="content"),
        call("Bash", command=f"sh {root}/scripts/print.sh; pwd"),
        ask("demo:helper", "inner"),
    )
    is_caller_back = threading.Event()

    def agent(request):
        if "Play <inner>" in request.opening:
            is_caller_back.wait(60)  # as with a real model, the answer takes longer than the other tools
        elif request.replies_so_far:
            is_caller_back.set()
        else:
            return calls
        return "hello"

    model.agent = agent
    project.case("all", "/demo:typed Play <all>", allowed_tools=["Read", "Grep", "Skill", "Agent"])
    assert stage.record("all", "Bash") is None
    used = {"called typed", "called body", "read skills/greet/reference.md", "named scripts/print.sh"}
    assert uses_in(stage.live) >= used

    for path, old, new, shown in (
        ("skills/typed/SKILL.md", "old", "new", "the model would now read 'The new typed text.'"),
        ("skills/body/SKILL.md", "old", "new", "The new body text."),
        ("skills/uncalled/SKILL.md", "old", "new", "The new description"),
        ("skills/greet/reference.md", "old", "new", "The new reference."),
        ("skills/greet/notes/found.md", "old", "new", "needle new"),
        ("scripts/print.sh", "old", "new", "the model would now read 'new output'"),
        ("hooks/context.txt", "1", "2", "22222222"),
        ("skills/preloaded/SKILL.md", "old", "new", "a subagent would now read 'The new preloaded text.'"),
    ):
        text = (root / path).read_text()
        project.write(path, text.replace(old, new))
        assert shown in (stage.difference() or "no difference"), path
        project.write(path, text)

    project.write("scripts/print.sh", "# A comment.\necho old output")
    skill(project, "uncalled", "Another text.", description="The old description")
    assert stage.difference() is None


def test_the_order_in_which_hooks_end_is_no_difference_unless_an_edit_may_set_it(project, model, stage):
    hooks = {}
    for event in ("SessionStart", "UserPromptSubmit", "PostToolUse"):
        commands = []
        for text in ("first", "second"):
            delay = f"grep -q {text} {project.root.parent}/slow && sleep 0.3"
            commands.append(f"{delay}; {adding_context(event, f'{text} rule')}")
        hooks[event] = command_hooks(*commands)
    project.write("hooks/hooks.json", {"hooks": hooks})
    project.write("../slow", "first")
    model.agent = by_prompt({"hooks": [call("Glob", pattern="*")]})
    project.case("hooks", "Play <hooks>", allowed_tools=["Glob"])
    assert stage.record("hooks") is None

    project.write("../slow", "second")
    project.write("README.md", "New.")
    project.write(".claude-plugin/plugin.json", {"name": "demo", "version": "1.0.1"})
    assert stage.difference() is None
    project.write("hooks/hooks.json", json.dumps({"hooks": hooks}).replace("&& sleep", "|| sleep"))
    assert "depends on when a hook ends" in stage.difference()


def test_a_hook_that_races_the_git_status_is_no_difference_unless_it_is_edited(project, stage):
    project.hook("SessionStart", f"sleep $(cat {project.root.parent}/delay); touch made.txt")
    project.write("../delay", "0.5")
    project.case("plain")
    assert stage.record("plain") is None
    project.write("../delay", "0")
    assert stage.difference() is None
    project.hook("SessionStart", "touch made.txt")
    assert "depends on when a hook ends" in stage.difference()


def test_background_agents_end_where_they_did_in_the_run(project, model, stage):
    """Two end during one reply, and are reported together. The third is reported by itself."""
    turns = [together(*(ask("general-purpose", name) for name in ("a", "b", "late"))), "waiting", "hello"]
    asked = {number: threading.Event() for number in range(4)}

    def agent(request):
        if "Play <main>" not in request.opening:
            asked[2 if "Play <late>" in request.opening else 1].wait(60)
            return "done"
        asked[min(request.replies_so_far, 3)].set()
        if request.replies_so_far == 1:
            wait_until(lambda: stage.tasks_ended() == 2, 60)
        return play(request, *turns)

    model.agent = agent
    project.case("main", "Play <main>", allowed_tools=["Agent"])
    assert stage.record("main") is None
    assert [len(reply["heard"]) for reply in stage.tape.replies if "heard" in reply] == [2, 1]
    assert stage.difference() is None


@needs_sandbox
def test_work_with_git_a_test_runner_and_no_network_replays(project, model, stage):
    # A commit gets another hash each time, as it would each second.
    dated = 'GIT_AUTHOR_DATE="@$((1700000000 + RANDOM * 32768 + RANDOM)) +0000" git commit'
    project.write("evals/work/scaffold.sh", f"git init -q; echo a > a.txt; git add .; {dated} -qm one")
    fetch = f"import urllib.request as web; web.urlopen('{model.api.url}')"
    slow_test = "import random, time, unittest\nclass A(unittest.TestCase):\n"
    slow_test += "    def test_a(self):\n        time.sleep(random.random() / 10)"
    commands = [
        f"echo b >> a.txt; git status --short; git diff; {dated} -qam two; git log --format=%H; ls -l a.txt",
        "git commit --allow-empty -m three; git log -1",
        f"echo '{slow_test}' > test_a.py; python3 -m unittest",
        f'no_proxy= NO_PROXY= python3 -c "{fetch}" 2>&1 | tail -1',
    ]

    def agent(request):
        if request.replies_so_far < len(commands):
            return call("Bash", command=commands[request.replies_so_far])
        commit = re.search(r"\[\w+ (\w+)\] three", request.text)[1]
        return play(
            request, *commands, call("Bash", command=f"git show --stat --format=%h {commit}~"), "hello"
        )

    model.agent = agent
    context = {"context": {"scaffold_script": "scaffold.sh"}}
    project.case("work", "Play <work>", yaml=context)
    assert stage.record("work", "Bash") is None
    _, committed, tested, refused, shown = (each.result for each in stage.live.tool_calls)
    assert "Ran 1 test in" in tested
    assert "deny network-outbound" in refused
    assert "a.txt | 1 +" in shown
    assert stage.difference() is None
    assert stage.last.commit_named_in(stage.tape) in committed


def test_a_hook_that_asks_a_model_is_never_replayed(project, model, stage):
    def write_hook(kind):
        hook = {"type": kind, "prompt": "Is the work done? Play <check>"}
        project.write("hooks/hooks.json", {"hooks": {"Stop": [{"hooks": [hook]}]}})

    def agent(request):
        if "StructuredOutput" in request.tools:
            return play(request, call("StructuredOutput", ok=True), "done")
        return "hello"

    model.agent = agent
    model.judge = '{"ok": true}'
    project.case("plain")
    assert stage.record("plain") is None
    for kind in ("prompt", "agent"):
        write_hook(kind)
        assert "asked on the side" in stage.difference(), kind
    for kind in ("prompt", "agent"):
        write_hook(kind)
        assert "asked on the side" in stage.record("plain"), kind
