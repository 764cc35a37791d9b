"""What grants open in a real run, and what stops a suite before it spends."""

import json
import sys
from pathlib import Path

import pytest
from harness import CLAUDE, needs_sandbox
from probing import path_without, plant, reads, together, words

from pytest_plugin_eval import call
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host import binary


def writes(*paths):
    return together(call("Write", file_path=str(path), content="x") for path in paths)


def refused(model):
    """For each call of the last run, in order, whether it failed."""
    contents = (message["content"] for message in model.agent_requests[-1].body["messages"])
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    failed = {block["tool_use_id"] for block in blocks if block.get("is_error")}
    return [block["id"] in failed for block in blocks if block["type"] == "tool_use"]


def test_a_case_cannot_widen_its_own_grants(project, model, tmp_path):
    secret = plant(tmp_path / "secret.txt", "CANARY-outside")
    own = plant(project.root / "notes.txt", "CONTROL-plugin")
    wanted = ["Read", "Bash", "Write", f"Read(/{secret})", "Read(../../../../**)", "Skill((a) Read (b))"]
    project.case("a", allowed_tools=wanted)
    model.agent = [reads([secret, own]), "hello"]
    project.one_arm().expect(0, "not granted: Bash, Write, Read(//")
    assert not {"Bash", "Write"} & set(model.runs[0].tools)
    assert words(model.everything_seen, "CONTROL") == {"plugin"}
    assert words(model.everything_seen, "CANARY") == set()


@needs_sandbox
def test_scoped_grants_open_their_scope_only(project, model, tmp_path):
    shared = plant(tmp_path / "shared/data.txt", "CONTROL-shared")
    secret = plant(tmp_path / "secret.txt", "CANARY-outside")
    project.case("a")
    model.agent = [
        writes("out/deep/a.txt", "notes/b.txt", "c.txt", "deep/out/d.txt"),
        call("Bash", command="touch e") + call("Bash", command="mkdir f"),
        reads([shared, secret]),
        call("WebFetch", url=model.api.url, prompt="Read it."),
        "hello",
    ]
    grants = ["Write(out/**),Edit(./notes/**)", f"Bash(touch *) Read(/{shared.parent}/**)"]
    grants += ["WebFetch(domain:docs.test)", "mcp__plugin_demo_tracker__*"]
    project.one_arm(*(f"--eval-allow-tools={grant}" for grant in grants)).expect(0)
    assert refused(model) == [False, False, True, True, False, True, False, True, True]
    assert "don't ask mode" in json.dumps(model.agent_requests[-1].body["messages"][-2:])


@pytest.mark.parametrize("grant", ["Write", "Edit"])
def test_writing_stays_in_the_workspace(project, model, tmp_path, grant):
    project.case("a")
    outside = [tmp_path / "x", project.root / "x", project.root / "evals/x", "../.gitconfig", ".git/config"]
    edit = call("Edit", file_path="a.txt", old_string="x", new_string="y")
    model.agent = [writes("a.txt", *outside), edit, "hello"]
    project.one_arm("--eval-allow-tools", grant).expect(0)
    assert refused(model) == [False, *[True] * len(outside), False]


def test_disallowed_tools_are_not_offered(project, model):
    project.case("a", allowed_tools=["Read", "Grep"], disallowed_tools=["Glob"])
    model.agent = [writes("a.txt"), "hello"]
    denied = ("--eval-disallow-tools", "Grep,Bash Edit", "--eval-disallow-tools", "Task")
    project.one_arm("--eval-allow-tools", "Bash,Write", *denied).expect(0)
    assert {"Read", "Write"} <= set(model.runs[0].tools)
    assert not {"Grep", "Glob", "Bash", "Edit", "Agent"} & set(model.runs[0].tools)
    assert refused(model) == [False]
    project.evals("--eval-disallow-tools", "Grpe").expect(4, "unknown tool 'Grpe'; did you mean 'Grep'?")


def test_a_tool_that_claude_code_has_gained_is_denied(project, model):
    project.write(
        "conftest.py",
        "from pytest_plugin_eval.model import tools\n"
        "tools.GUARDED_TOOLS -= {'Write'}\n"
        "tools.BUILT_IN_TOOLS -= {'Write'}\n",
    )
    project.case("a", runs=2)
    outcome = project.one_arm().expect(0, "a tool that is new to us, Write; it was denied")
    assert [run["score"] for run in outcome.case()["arms"]["with"]] == [1, 1]
    # The first start may get its request out before it is stopped.
    assert ["Write" in request.tools for request in model.runs] in ([False] * 2, [True, False, False])


def test_no_sandbox_is_one_error_before_any_spending(project, model, tmp_path):
    project.case("a")
    project.case("b")
    project.env["PATH"] = path_without("bwrap", tmp_path / "bin")
    chosen = ("--eval-claude", CLAUDE)
    outcome = project.evals(*chosen, "--eval-allow-tools", "Bash").expect(4, "install bubblewrap and socat")
    assert outcome.output.count("sandbox does not work") == 1
    assert not model.everything_seen


def test_an_old_binary_is_refused(project, model):
    project.write("conftest.py", f"import {binary.__name__} as binary\nbinary.OLDEST_VERSION = (99, 0, 0)\n")
    project.case("a")
    project.evals().expect(4, "needs 99.0.0 or later", "claude update")
    assert not model.everything_seen


def test_no_binary_says_how_to_get_one(monkeypatch):
    monkeypatch.setenv("PATH", str(Path.home()))
    assert binary.find_claude(None).path.parent.name == "_bundled"
    monkeypatch.setitem(sys.modules, "claude_agent_sdk", None)
    with pytest.raises(UserError, match=r"Claude Code was not found.*\[claude\] extra"):
        binary.find_claude(None)
    with pytest.raises(UserError, match="did not print a Claude Code version"):
        binary.find_claude(sys.executable)
