"""What the agent is given: prompts, limits, context and tools."""

import json

from deliberate import differs
from harness import HANG, needs_sandbox, regex, tool_used
from side_by_side import Comparison

from pytest_plugin_eval import call, say

ONE_ARM = ("--ablation", "none")


def file(path):
    return {"source": "file", "path": path}


def transcript(*turns):
    session = "11111111-1111-4111-8111-111111111111"
    ids = [None, *(f"00000000-0000-4000-8000-{number:012}" for number in range(len(turns)))]
    lines = [
        {
            "type": role,
            "message": {"role": role, "content": [{"type": "text", "text": text}]},
            "uuid": ids[number + 1],
            "parentUuid": ids[number],
            "sessionId": session,
            "timestamp": "2026-01-01T00:00:00.000Z",
        }
        for number, (role, text) in enumerate(turns)
    ]
    return "".join(json.dumps(line) + "\n" for line in lines)


def test_prompts_limits_and_subagents(suite, project):
    project.write("agents/scout.md", "---\nname: scout\ndescription: Looks around\n---\nLook around.\n")
    suite.case(
        "slash", prompt="/demo:greet Ann", graders={"body": regex("hello"), "call": tool_used("Skill")}
    )
    suite.case("path", prompt="/etc/hosts is a file")
    suite.case("dash-and-mention", prompt=f"--help @{project.root}/skills/greet/SKILL.md")
    suite.case("turn-cap", [say("hello") + call("Glob", pattern="a"), call("Glob", pattern="b")], max_turns=2)
    suite.case("stalls", [say("hello") + call("Glob", pattern="a"), HANG], timeout_seconds=6)
    suite.case("system", append_system_prompt="Speak\nsoftly, é.", model="claude-sonnet-4-5")
    scout = call(
        "Agent",
        subagent_type="demo:scout",
        description="d",
        prompt="[subagent delegates]",
        run_in_background=False,
    )
    suite.case(
        "delegates",
        [say("hello") + scout, say(" ")],
        subagent=[say("interim") + call("Glob", pattern="*"), say("found it")],
        allowed_tools=["Agent", "Glob"],
        graders={
            "own-words": regex("^hello$"),
            "agent": tool_used("Agent"),
            "its-calls": tool_used("Glob"),
            "order": {"type": "tool_order", "before": "Agent", "after": "Glob"},
            "interim": regex("interim", target="trace", match="not_contains"),
        },
    )
    both = suite.compare(*ONE_ARM).differs_only_in("warnings", "killed-cost", "nested-calls")
    assert both.ours.verdicts("slash") == {"body": True, "call": False}
    assert both.ours.run("turn-cap")["score"] == both.ours.run("delegates")["score"] == 1
    run = both.ours.run("stalls")
    assert (run["score"], run["error"]) == (1, "timed out after 6s")


def test_context(suite, project):
    project.hook("Stop", 'echo "$EVAL_A $EVAL_B $EVAL_C $OTHER" > from-hook.txt')
    project.env |= {"EVAL_A": "shell", "EVAL_B": "shell", "OTHER": "leak"}
    suite.case(
        "env",
        env={"EVAL_B": "case", "EVAL_C": "é"},
        graders={
            "env": regex("^shell case é \n$", target=file("from-hook.txt")),
            "made": {"type": "file_exists", "path": "from-hook.txt"},
        },
    )
    project.write(
        "evals/shared.sh", 'git init -q -b main; echo "old$EVAL_A" > notes.txt; echo Shout > CLAUDE.md'
    )
    project.write("evals/scaffold/real.sh", 'bash "$(dirname "$0")/../shared.sh"')
    (project.root / "evals/scaffold/seed.sh").symlink_to("real.sh")
    suite.case(
        "scaffold",
        [
            call("Read", file_path="notes.txt"),
            call("Edit", file_path="notes.txt", old_string="old", new_string="new"),
            say("hello"),
        ],
        allowed_tools=["Read", "Edit"],
        yaml={"context": {"scaffold_script": "seed.sh"}},
        graders={
            "edited": regex("^new\n$", target=file("notes.txt")),
            "in-git": regex("refs/heads/main", target=file(".git/HEAD")),
            "not-new": {"type": "file_exists", "path": "notes.txt", "exists": False},
            "as-traced": tool_used("Edit", input_match='^{"replace_all":false'),
        },
    )
    project.write("evals/history/past.jsonl", transcript(("user", "I am Ann."), ("assistant", "Noted, Ann.")))
    suite.case(
        "history",
        yaml={"context": {"history_file": "past.jsonl"}},
        graders={"greets": regex("hello"), "unseen": regex("Noted", target="trace", match="not_contains")},
    )
    paths = [
        "evals/dirs/samples/a.txt",
        "evals/dirs/other.txt",
        "evals/dirs/prompt.md",
        "skills/greet/SKILL.md",
    ]
    project.write(paths[0], "sample text")
    project.write(paths[1], "hidden text")
    suite.case(
        "dirs",
        [*(call("Read", file_path=str(project.root / path)) for path in paths), say("hello")],
        allowed_tools=["Read"],
        yaml={"context": {"add_dirs": ["samples"]}},
    )
    flags = ("--scaffold", "--allow-tools", "Edit")
    ours, after_ours = suite.ours(*flags), list(project.root.glob("evals/history/*.jsonl"))
    theirs, after_theirs = suite.theirs(*flags), list(project.root.glob("evals/history/*.jsonl"))
    differs("history-copy", theirs=len(after_theirs) == 2, ours=len(after_ours) == 1)
    both = Comparison(theirs, ours).differs_only_in()
    both.ours.outcome.expect(0)
    assert list(both.ours.outcome.case("history")["arms"]) == ["with"]
    assert "I am Ann." in next(
        each.text for each in both.ours.agent_requests if "[case history]" in each.text
    )
    assert ["denied" in result for result in both.ours.results("dirs")] == [False, True, True, False]


def test_tools_that_a_case_lists(suite, project):
    looks = [
        call("Read", file_path=str(project.root / "skills/greet/SKILL.md")),
        call("Grep", pattern="hello", path=str(project.root)),
        call("Write", file_path="a", content="a"),
        say("hello"),
    ]
    suite.case("none", looks)
    suite.case(
        "read-only",
        looks,
        allowed_tools=["Read", "Glob", "Grep", "Skill", "Agent", "NotebookRead", "AskUserQuestion"],
    )
    suite.case(
        "scoped",
        [call("Skill", skill="demo:greet"), *looks],
        allowed_tools=["Read(./src/**)", "Skill(demo:greet)"],
    )
    suite.case("tasks", allowed_tools=["TodoWrite", "TaskOutput"])
    suite.case("ungranted", looks, allowed_tools=["Write", "Bash(ls *)", "WebSearch"])
    suite.case("disallowed", looks, allowed_tools=["Read", "Grep"], disallowed_tools=["Grep", "Agent"])
    both = suite.compare(*ONE_ARM, "--disallow-tools", "TaskStop").differs_only_in("warnings")
    assert "Say hello" in both.ours.results("read-only")[0]
    assert "Say hello" not in both.ours.results("none")[0]


def test_grants(suite, project, tmp_path):
    (opened := tmp_path / "opened").mkdir()
    (opened / "a.txt").write_text("opened text")
    (tmp_path / "closed.txt").write_text("closed text")
    suite.case(
        "scopes",
        [
            call("Read", file_path=str(opened / "a.txt")),
            call("Read", file_path=str(tmp_path / "closed.txt")),
            call("Write", file_path="src/a.txt", content="a"),
            call("Write", file_path="b.txt", content="b"),
            say("hello"),
        ],
        graders={"made": regex("^src/a.txt$", target="files")},
    )
    grants = [f"Read(/{opened}/**),WebSearch", "Edit(src/**) WebFetch(domain:example.invalid)"]
    both = suite.compare(*ONE_ARM, *(f"--allow-tools={grant}" for grant in grants)).differs_only_in()
    both.ours.outcome.expect(0)
    assert ["text" in result for result in both.ours.results("scopes")[:2]] == [True, False]


@needs_sandbox
def test_bash(suite, project):
    suite.case(
        "shell",
        [
            call("Bash", command="bash -c 'echo one > out.txt; printenv EVAL_A'"),
            call("Bash", command="touch b"),
            say("hello"),
        ],
        env={"EVAL_A": "from-the-case"},
        allowed_tools=["Bash"],
        graders={
            "called": tool_used("Bash", input_match='"command":"bash'),
            "files": regex("^out.txt$", target="files"),
        },
    )
    both = suite.compare(*ONE_ARM, "--allow-tools=Bash(bash *)")
    both.differs_only_in("sandbox-paths", writable_workspace="shell")
    assert both.theirs.verdicts("shell") == {"called": True, "files": False}
    assert both.ours.verdicts("shell") == {"called": True, "files": True}
    granted, other = both.ours.results("shell")
    assert granted == '"from-the-case"'
    assert "denied" in other
    assert other == both.theirs.results("shell")[1]
