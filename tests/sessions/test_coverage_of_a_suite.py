"""Coverage in real sessions: in every output, for stored runs, and under `--eval-all`."""

import json
import shutil

from harness import has_plugin

from pytest_plugin_eval import call, say

SEARCH = "mcp__plugin_demo_jira__search"
EXPECTED = {
    "skills": {"demo:idle": 0, "demo:greet": 1},
    "commands": {"demo:go": 1, "demo:stay": 0},
    "agents": {"demo:helper": 1, "demo:sleeper": 0},
    "hooks": {
        "PostToolUse:Write|<b>": 0,
        "PreToolUse:mcp__.*": 1,
        "SessionStart": 2,
        "SubagentStop:demo:helper": 1,
        "SubagentStop:demo:sleeper": 0,
    },
    "mcpTools": {"mcp__plugin_demo_jira__close": 0, SEARCH: 1, "mcp__plugin_demo_wiki__*": 0},
}


def group(matcher=""):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": "true"}]}


def agent(request):
    if "Do everything" not in request.opening or not has_plugin(request):
        return "hello"
    return [
        call("Skill", skill="demo:greet"),
        call("Skill", skill="stay"),  # which fails, for want of the plugin's name
        call(SEARCH),
        call("Agent", subagent_type="demo:helper", description="Help", prompt="Help."),
        say("hello"),
    ]


def test_coverage_is_in_every_output_and_outlives_the_session(project, model):
    project.markdown("skills/idle/SKILL.md", {"description": "Never wanted"}, "Idle.")
    project.markdown("commands/stay.md", {"description": "With no `name`, it needs its prefix"}, "Work.")
    for name in ("commands/go", "agents/helper", "agents/sleeper"):
        project.markdown(f"{name}.md", {"name": name.partition("/")[2], "description": "A part"}, "Work.")
    hooks = {
        "SessionStart": [group()],
        "SessionEnd": [group()],
        "PreToolUse": [group("mcp__.*")],
        "PostToolUse": [group("Write|<b>")],
        "SubagentStop": [group("demo:helper"), group("demo:sleeper")],
    }
    project.write("hooks/hooks.json", {"hooks": hooks})
    project.write(".mcp.json", {"mcpServers": {"jira": {"command": "false"}, "wiki": {"command": "false"}}})
    for tool in ("search", "close"):
        project.write(f"evals/mocks/jira/{tool}.md", "Done.")
    project.case("everything", "Do everything.", allowed_tools=["Skill", "Agent"])
    project.case("command", "/demo:go")
    project.write("packs/untested/.claude-plugin/plugin.json", {"name": "untested"})
    project.write("evals/command/data/.claude-plugin/plugin.json", {"name": "a-fixture"})
    model.agent = agent

    first = project.pytest("--eval-all", "-n", "2").expect(
        0, "Not used by any run:", "skills (1 of 2): demo:idle", "1 plugin with no suite: packs/untested"
    )
    assert (first.json["coverage"], first.json["coverageUnknown"]) == (EXPECTED, ["SessionEnd"])
    assert first.json["suite"]["pluginsWithoutSuite"] == ["packs/untested"]
    page = (first.folder / "report.html").read_text()
    assert "<b>Not used:</b> PostToolUse:Write|&lt;b&gt;" in page
    assert "demo:greet (1 run)" in page

    model.forget()
    assert project.evals("--eval-reuse", "all").expect(0).json["coverage"] == EXPECTED

    for file in project.root.glob("evals/results/*/runs/*/*/run.json"):  # as 0.1.0 stored them
        record = json.loads(file.read_text())
        del record["hooks"]
        file.write_text(json.dumps(record))
    old = project.evals("--eval-regrade").expect(0).json
    assert not model.runs
    assert old["coverage"] == {**EXPECTED, "hooks": {"SessionStart": 2}}
    assert len(old["coverageUnknown"]) == 5


def test_a_project_has_coverage_too(project, model):
    for name in (".claude-plugin", "skills"):
        shutil.rmtree(project.root / name)
    for name in ("skills/deploy/SKILL", "skills/idle/SKILL", "commands/go"):
        project.markdown(f".claude/{name}.md", {"description": "A part"}, "Work.")
    hooks = {"PreToolUse": [group("Skill"), group("Bash")]}
    project.write(".claude/settings.json", {"hooks": hooks})
    project.case("a", "/go", allowed_tools=["Skill"])
    model.agent = [call("Skill", skill="deploy"), say("hello")]
    assert project.one_arm().expect(0).json["coverage"] == {
        "skills": {"demo:deploy": 1, "demo:idle": 0},
        "commands": {"demo:go": 1},
        "agents": {},
        "hooks": {"PreToolUse:Bash": 0, "PreToolUse:Skill": 1},
        "mcpTools": {},
    }
