"""The real binary as the client of our mocks, beside `claude plugin eval` serving the same files."""

import importlib.util
import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from mock_suites import TRACKER, agent, fenced, load, of_tracker, open_session, replying, write

from pytest_plugin_eval.scripted.api import DUMMY_KEY, Reply, ScriptedApi

CLAUDE = Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude"
SCHEMA = {"properties": {"id": {"type": "string", "default": None}}, "required": ["id"], "$defs": {"a": {}}}
FIXED = {
    "get.md": fenced("expect:\n  id: /^[a-z]/", "{{input.more}} {{file:fixtures/{input.id}.json}}"),
    "fixtures/a.json": b"\xef\xbb\xbf{}\r\n\xff",
    "fail.md": fenced("error: true", "no {{input.id}}"),
    "quiet.md": "",
    "_tools.json": {
        "tools": [{"name": "get", "description": "Gets é", "inputSchema": SCHEMA}, {"name": "spare"}]
    },
}
AGENTS = {
    "mocks/tracker/_server.md": agent("tools: [a, b]", "Knows {{input.x}} {{file:facts}}"),
    "mocks/tracker/facts": "two\r\nfacts\r",
    "mocks/tracker/m.md": agent(body="{{file:{input.x}}}"),
    "mocks/tracker/fixed.md": "fixed",
    "c/mocks/tracker/c.md": "\ufeff" + agent(body="one\ntwo").replace("\n", "\r\n"),
}
ODD = {"x": "é\n\x7f\u2028", "10": 1, "9": 1e21, "B": {"z": 1.0, "a": [None, 1e-7]}, "😀": 1, "\uff5e": 2}


def model(calls, answers=()):
    """Loads the tools, makes these calls in one turn, then ends."""
    uses = [{"type": "tool_use", "name": TRACKER + tool, "input": arguments} for tool, arguments in calls]
    query = "select:" + ",".join(dict.fromkeys(use["name"] for use in uses))
    search = {"type": "tool_use", "name": "ToolSearch", "input": {"query": query}}
    turns = [[search], uses, [{"type": "text", "text": "done"}]]
    seen = SimpleNamespace(requests=[], answers=list(answers))

    def respond(request):
        if not request.tools:
            return Reply(blocks=[{"type": "text", "text": seen.answers.pop(0)}])
        seen.requests.append(request)
        return Reply(blocks=turns[request.replies_so_far])

    return ScriptedApi(respond), seen


def start(arguments, api, cwd):
    env = {**os.environ, "ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": DUMMY_KEY}
    env["ENABLE_TOOL_SEARCH"] = "true"
    silent = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    return subprocess.Popen([CLAUDE, *arguments], cwd=cwd, env=env, **silent)


def ours(root, mocks, calls, answers=(), *, strict=True):
    api, seen = model(calls)
    with api, open_session(mocks, replying(*answers), stop=lambda: process.kill()) as session:
        config = root.parent / "mcp.json"
        config.write_text(json.dumps(session.config))
        arguments = [
            "-p",
            "Go.",
            "--plugin-dir",
            root,
            "--permission-mode",
            "dontAsk",
            f"--mcp-config={config}",
        ]
        arguments += ["--strict-mcp-config"] * strict + ["--allowed-tools", *mocks.tool_names]
        with start(arguments, api, root.parent) as process:
            process.wait(60)
    return session, seen.requests


def reference(root, calls, answers=()):
    api, seen = model(calls, answers)
    output = root.parent / "reference.json"
    arguments = [
        "plugin",
        "eval",
        ".",
        "--trust-plugin",
        "--no-publish",
        "--ablation",
        "none",
        "--json",
        output,
    ]
    with api, start(arguments, api, root) as process:
        process.wait(60)
    return json.loads(output.read_text())["cases"][0]["arms"]["with"][0], seen.requests


def shown_to_the_model(request):
    """As text, so that the order of keys counts."""
    tools = [tool for tool in request.body["tools"] if tool["name"].startswith("mcp__")]
    blocks = (block for message in request.body["messages"] for block in message["content"])
    results = [block for block in blocks if isinstance(block, dict) and block["type"] == "tool_result"]
    return json.dumps([tools, [(block["content"], block.get("is_error")) for block in results]], indent=1)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "plugin"


def test_the_model_sees_what_it_sees_under_the_reference(root):
    mocks = load(root, of_tracker(FIXED) | {"mocks/extra/x.md": "x"}, servers=["tracker", "other"])
    calls = [("get", {"id": "a", "more": ODD}), ("get", {"id": "b"}), ("get", {"id": "a/.."})]
    calls += [("fail", {"id": "\ud800"}), ("quiet", {}), ("spare", {})]
    session, requests = ours(root, mocks, calls)
    run, expected = reference(root, calls)
    assert len(session.calls) == 5
    assert shown_to_the_model(requests[-1]) == shown_to_the_model(expected[-1])
    summary = session.summary(TRACKER + tool for tool, _ in calls)
    assert (summary["servers"], summary["calls"]) == (run["mocks"]["servers"], run["mocks"]["calls"])
    assert not list(root.glob("started-*"))


def test_an_abort_gives_the_model_no_further_turn(root):
    session, requests = ours(root, load(root, of_tracker(FIXED)), [("get", {"id": "1"}), ("quiet", {})])
    assert session.aborted["tool"] == "get"
    assert (len(session.calls), len(requests)) == (1, 2)


def test_a_partly_mocked_server_does_not_start_beside_real_ones(root):
    mocks = load(root, of_tracker(FIXED), servers=["tracker", "other"], allow_real_servers=True)
    session, _ = ours(root, mocks, [("quiet", {})], strict=False)
    assert len(session.calls) == 1
    assert [path.name for path in root.glob("started-*")] == ["started-other"]


def test_each_replays_what_the_other_recorded(root):
    calls = [("a", ODD), ("fixed", {}), ("b", {}), ("c", {}), ("c", {"n": 1}), ("a", {"x": "\r\n"})]
    calls.append(("m", {"x": "absent"}))
    answers = [" öne \n", "ERROR: two", "ABORT: three", "four\n😀", "five"]
    live, _ = ours(root, load(root, AGENTS), calls, answers)
    run, _ = reference(root, calls, answers)
    assert run["error"] is None
    theirs = {f"tracker/{path.name}": path.read_text() for path in root.rglob("mock-recordings/*/*.json")}
    assert sorted(theirs) == sorted(recording.path for recording in live.recordings())

    for path, text, folder in live.recordings():
        assert {**json.loads(text), "recordedAt": 0} == {**json.loads(theirs[path]), "recordedAt": 0}
        write(Path(folder), {Path(path).name: theirs[path]})
    replayed, _ = ours(root, load(root, {}), calls)
    assert (replayed.calls, replayed.cost_usd) == (live.calls, 0)

    for path, text, folder in live.recordings():
        write(Path(folder), {Path(path).name: text})
    run, _ = reference(root, calls, ["live"] * 5)
    assert run["mocks"]["calls"] == replayed.summary()["calls"]
    assert run["mocks"]["calls"]["replay"]["hits"] == 5
