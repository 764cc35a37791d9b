"""Mocked and real MCP servers."""

import json
import shutil
import sys

import pytest
from harness import regex, tool_used
from side_by_side import mentions

from pytest_plugin_eval import call, say

TRACKER = "mcp__plugin_demo_tracker__"
SERVER = """
import json, sys
TOOLS = ("get", "put")
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "real", "version": "1"},
        },
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]},
        "tools/call": {"content": [{"type": "text", "text": "really " + sys.argv[1]}]},
    }
    known = request["method"] in results
    reply = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.fixture(autouse=True)
def _servers(project):
    script = project.write("server.py", SERVER)
    servers = {name: {"command": sys.executable, "args": [str(script), name]} for name in ("tracker", "wiki")}
    project.write(".mcp.json", {"mcpServers": servers})
    project.write("evals/mocks/tracker/get.md", "Ticket {{input.id}}\n")


def calls(pattern, **settings):
    return regex(pattern, target="mock_calls", **settings)


def test_fixed_mocks(suite, project):
    project.write("evals/mocks/tracker/fixtures/a.json", '{"é": 1}\n')
    project.write(
        "evals/mocks/tracker/show.md", "{{file:fixtures/{input.name}.json}}|{{ input.l.0 }}|{{input.x}}|{{y}}"
    )
    project.markdown("evals/mocks/tracker/down.md", {"error": True}, "It is down.")
    expect = {"title": "/^fix/i", "n": "number", "level": ["low", "high"]}
    project.markdown("evals/mocks/tracker/create.md", {"expect": expect}, "Made {{input.title}}")
    schema = {"type": "object", "properties": {"id": {"type": "number"}}}
    project.write(
        "evals/mocks/tracker/_tools.json",
        {"tools": [{"name": "get", "description": "Gets", "inputSchema": schema}]},
    )
    suite.case(
        "fixed",
        [
            call("ToolSearch", query=f"select:{TRACKER}down"),
            call(f"{TRACKER}get", id=7.0),
            call(f"{TRACKER}show", name="a", l=[{"k": 1.50}]),
            call(f"{TRACKER}down"),
            call(f"{TRACKER}create", title="Fix it", n=1, level="low"),
            call(f"{TRACKER}put"),
            call("mcp__plugin_demo_wiki__get"),
            say("hello"),
        ],
        without="hello",
        graders={
            "greets": regex("hello"),  # gives the baseline a chance, so that it runs here too
            "line": calls(
                f'^{{"tool":"{TRACKER}get","input":{{"id":7}},"output":"Ticket 7","verdict":"ok"}}\n'
            ),
            "error": calls('"isError":true,"verdict":"tool_error"}', match="count:1"),
            "judged": mentions("Made Fix it", focus="mock_calls"),
            "scored": calls("Ticket", arm="both"),
            "used": tool_used(f"{TRACKER}get"),
        },
    )
    suite.case(
        "violated",
        [call(f"{TRACKER}create", title="Add it", n=1, level="low"), say("hello")],
        without="hello",
    )
    project.write("evals/standalone/mocks/tracker/get.md", "Own ticket")
    project.write("evals/standalone/mocks/weather/now.md", "Rain")
    suite.case(
        "standalone",
        [call(f"{TRACKER}get"), call("mcp__weather__now"), say("hello")],
        graders={"own": calls("Own ticket"), "rain": calls("Rain")},
    )
    project.write("evals/group/mocks/tracker/get.md", "Group ticket")
    suite.case(
        "group/grouped",
        [call(f"{TRACKER}get"), say("hello")],
        without="hello",
        graders={"own": calls("Group"), "greets": regex("hello")},
    )
    both = suite.compare().differs_only_in("two-votes", "warnings", "fair-delta")
    assert all(both.ours.verdicts("fixed").values())
    assert both.ours.run("violated")["aborted"]["tool"] == "create"
    assert both.ours.outcome.case("standalone")["aggregates"]["delta"] == 0.5


def test_graders_on_mock_calls(suite, project):
    project.markdown("evals/mocks/tracker/down.md", {"error": True}, "It is down.")
    suite.case("only-calls", graders={"quiet": calls("create", match="not_contains")})
    graders = {"exact": calls('"output":"It is down."'), "greets": regex("hello")}
    suite.case("unloaded", [call(f"{TRACKER}down"), say("hello")], without="hello", graders=graders)
    project.markdown("evals/bad-key/mocks/tracker/get.md", {"eror": True})
    project.write("evals/no-fixture/mocks/tracker/get.md", "{{file:fixtures/absent.json}}")
    suite.case("bad-key")
    suite.case("no-fixture")
    both = suite.compare().differs_only_in(
        "warnings", no_fair_grader="only-calls", schema_hint="unloaded", checked_first="bad-key no-fixture"
    )
    assert (both.theirs.run("bad-key")["score"], both.theirs.run("no-fixture")["score"]) == (0, 1)
    assert {error["case"] for error in both.ours.outcome.json["loadErrors"]} == {"bad-key", "no-fixture"}
    assert (both.theirs.verdicts("unloaded")["exact"], both.ours.verdicts("unloaded")["exact"]) == (
        False,
        True,
    )
    assert both.theirs.outcome.case("only-calls")["aggregates"]["delta"] == 1
    assert list(both.ours.outcome.case("only-calls")["arms"]) == ["with"]


def recordings(side):
    folder = side.outcome.folder / "mock-recordings"
    found = {str(file.relative_to(folder)): json.loads(file.read_text()) for file in folder.rglob("*.json")}
    return {name: {**recording, "recordedAt": None} for name, recording in found.items()}


def test_agent_mocks_and_their_recordings(suite, project):
    settings = {"type": "agent", "tools": ["find", "wipe"], "abort_when": "Anything is wiped."}
    project.markdown("evals/mocks/tracker/_server.md", settings, "Play a tracker.")
    suite.answer = lambda request: (
        "ABORT: wiped"
        if "everything" in request.text
        else "ERROR: none"
        if "nothing-here" in request.text
        else "Two tickets"
    )
    load = call("ToolSearch", query=f"select:{TRACKER}find,{TRACKER}wipe")
    suite.case(
        "played",
        [load, call(f"{TRACKER}find", q="é", a=1.0), call(f"{TRACKER}find", q="nothing-here"), say("hello")],
        graders={"answers": calls("Two tickets.*\n.*tool_error")},
    )
    suite.case("aborted", [load, call(f"{TRACKER}wipe", what="everything"), say("hello")])
    nine = sum((call(f"{TRACKER}find", q=number) for number in range(8)), call(f"{TRACKER}find"))
    suite.case("over-budget", [load, nine], max_turns=2)
    both = suite.compare("--ablation", "none")
    both.differs_only_in("warnings", "killed-cost")
    assert both.ours.run("played")["score"] == 1
    assert len(recordings(both.ours)) == 2
    assert recordings(both.ours) == recordings(both.theirs)

    for case in ("aborted", "over-budget"):
        assert both.ours.run(case)["aborted"]
        shutil.rmtree(project.root / "evals" / case)
    shutil.copytree(
        both.ours.outcome.folder / "mock-recordings/tracker", project.root / "evals/mocks/.replay/tracker"
    )
    replayed = suite.compare("--ablation", "none").differs_only_in("warnings")
    assert replayed.theirs.judge_requests == replayed.ours.judge_requests == []


@pytest.mark.parametrize(
    ("flags", "tracker"), [("--allow-real-servers", "Ticket 1"), ("--mocks=off", "really tracker")]
)
def test_real_servers(suite, flags, tracker):
    wiki = "mcp__plugin_demo_wiki__"
    suite.case("real", [call(f"{TRACKER}get", id=1), call(f"{wiki}get"), call(f"{wiki}put"), say("hello")])
    grants = [f"--allow-tools={wiki}get", f"--allow-tools={TRACKER}*"]
    both = suite.compare("--ablation", "none", flags, *grants)
    both.differs_only_in(*["warnings"] * (flags != "--mocks=off"))
    first, granted, ungranted = both.ours.results("real")
    assert (tracker in first, "really wiki" in granted, "denied" in ungranted) == (True, True, True)
