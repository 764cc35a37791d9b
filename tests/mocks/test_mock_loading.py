import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest
from mock_suites import TRACKER, agent, brief, fenced, load, make_case, of_tracker, write

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.mocks.loading import load_mocks
from pytest_plugin_eval.settings import Settings

MIXED = {"mocks/tracker/get.md": "a", "mocks/tracker/ask.md": agent(), "mocks/extra/x.md": "x"}


def listed(**tools):
    return {"tools": [{"name": name, **rest} for name, rest in tools.items()]}


def test_the_baseline_gets_only_undeclared_servers(tmp_path):
    mocks = load(tmp_path, MIXED, servers=["tracker", "other"])
    assert mocks.for_arm(True).tool_names == {f"{TRACKER}get", f"{TRACKER}ask", "mcp__extra__x"}
    assert mocks.note == "extra[x] tracker[ask, get] plugin_demo_other[not started: no mock]"
    assert (mocks.has_agent, mocks.plugin_only) == (True, False)
    baseline = mocks.for_arm(False)
    assert (baseline.tool_names, baseline.has_agent, baseline.note) == ({"mcp__extra__x"}, False, "extra[x]")


def test_mocks_of_the_plugins_servers_leave_the_baseline_nothing(tmp_path):
    mocks = load(tmp_path, {"mocks/tracker/get.md": "a"})
    assert mocks.plugin_only
    assert mocks.for_arm(False).idle_summary() is None


def test_a_server_with_no_mock_is_withheld(tmp_path):
    mocks = load(tmp_path, {})
    summary = mocks.idle_summary(["Read", f"{TRACKER}get", f"{TRACKER}get"])
    assert summary["servers"] == [
        {"server": "plugin_demo_tracker", "kind": "shadow", "withheld": True, "tools": []}
    ]
    assert summary["calls"]["unmocked"] == [{"tool": "plugin_demo_tracker/get", "count": 2}]
    assert (mocks.tool_names, mocks.plugin_only, mocks.starts_real_servers) == (frozenset(), False, False)


def test_real_servers_start_only_where_there_is_no_mock(tmp_path):
    assert not load(tmp_path, MIXED, allow_real_servers=True).starts_real_servers
    mocks = load(tmp_path, MIXED, servers=["tracker", "other"], allow_real_servers=True)
    assert mocks.starts_real_servers
    assert not mocks.for_arm(False).starts_real_servers
    assert [server["server"] for server in mocks.idle_summary()["servers"]] == ["extra", "tracker"]


def test_off_reads_no_mock(tmp_path):
    mocks = load(tmp_path, of_tracker({"t.md": fenced("nonsense: 1")}), mocks="off")
    assert (mocks.tool_names, mocks.idle_summary(), mocks.starts_real_servers) == (frozenset(), None, True)


def test_odd_names_are_spelled_as_claude_code_spells_them(tmp_path):
    files = {"mocks/my_two/t.md": "", "mocks/plugin_my_plug_three/t.MD": ""}
    mocks = load(tmp_path, files, servers=["my.two", "three"], plugin="my.plug")
    assert mocks.tool_names == {"mcp__plugin_my_plug_my_two__t", "mcp__plugin_my_plug_three__t"}
    assert [server.config_name for server in mocks.servers] == [
        "plugin:my.plug:my.two",
        "plugin:my.plug:three",
    ]


def test_a_name_that_two_plugins_use_is_ambiguous(tmp_path):
    case = make_case(tmp_path / "a", {"mocks/tracker/t.md": ""})
    other = make_case(tmp_path / "b", {}, plugin="second")
    with pytest.raises(LoadError, match="rename it to plugin_demo_tracker or plugin_second_tracker"):
        load_mocks(dataclasses.replace(case, plugins=case.plugins + other.plugins), Settings())


def test_a_case_overrides_file_by_file(tmp_path):
    suite = {"a.md": "suite", "b.md": "suite", "_server.md": agent("tools: [d]")}
    suite["_tools.json"] = {"result": listed(a={"description": "suite"}, b={"description": "suite"})}
    own = {
        "a.md": "case",
        "_server.md": agent("tools: [b, c]", "case"),
        "_tools.json": listed(a={"description": "case"}),
    }
    [server] = load(
        tmp_path, of_tracker(suite) | {f"c/{name}": text for name, text in of_tracker(own).items()}
    ).servers
    assert {tool: mock.body for tool, mock in server.mocks.items()} == {
        "a": "case",
        "b": "suite",
        "c": "case",
    }
    assert {tool: each.description for tool, each in server.signatures.items()} == {"a": "case", "b": "suite"}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.md", fenced("expct: {a: 1}"), "t.md:2: unknown key 'expct'; did you mean 'expect'?"),
        ("t.md", fenced("type: agnet"), "did you mean 'agent'?"),
        ("t.md", fenced("expect:\n  a: string\n  b:"), "t.md:4: expect.b: is empty"),
        ("t.md", fenced("expect: [a]"), "t.md:2: 'expect' must be a mapping"),
        ("t.md", agent("error: true"), "t.md:3: `error` is for fixed mocks"),
        ("t.md", agent(body=""), "t.md:2: an agent mock has no body"),
        ("t.md", fenced("abort_when: x"), "t.md:2: `abort_when` is for agent mocks"),
        ("t.md", agent("tools: [a]"), "t.md:3: this file answers only"),
        ("t.md", "---\nerror: true\n", "t.md:1: the frontmatter is never closed"),
        (
            "t.md",
            fenced("error: true", "a\n{{file:fixtures/b.jsn}}"),
            "t.md:5: {{file:fixtures/b.jsn}}: no such",
        ),
        ("t.md", "{{file:fixture/b.json}}", "did you mean 'fixtures/b.json'?"),
        ("t.md", "{{file:fixture/{input.a}}}", "there is no folder fixture/"),
        ("t.md", "{{file:../../c/prompt.md}}", "outside the mock's directory; move the file"),
        ("t.md", Path("gone.md"), "links to gone.md"),
        ("a.b.md", "", "name the file after its tool"),
        ("a__b.md", "", "name the file after its tool"),
        ("_server.md", fenced("tools: [a]"), "add `type: agent`"),
        ("_server.md", agent(), "list the tools"),
        ("_server.md", agent("tools: [a.b]"), "'a.b' is no tool name"),
        (
            "_server.md",
            agent("tools: [a, b]\nexpect: {x: 1}"),
            "_server.md:4: `expect` would hold for every tool",
        ),
        ("_tools.json", "{", "_tools.json:1: not valid JSON"),
        ("_tools.json", "[]", "save the server's reply to tools/list"),
        ("_tools.json", {"tools": [{}]}, "_tools.json:3: '[0].name' is missing"),
        (
            "_tools.json",
            listed(ok={"inputSchema": {"type": "string"}}),
            "_tools.json:5: Claude Code would not offer ok",
        ),
        ("_tools.json", listed(ok={"inputSchema": {"title": "\ud83d"}}), "lone \\ud800"),
        ("../my server/t.md", "", "rename it to my_server"),
        ("../plugin_demo_tracker/t.md", "", "mocks the same server"),
    ],
)
def test_errors(tmp_path, name, content, expected):
    with pytest.raises(LoadError) as raised:
        load(tmp_path, of_tracker({"ok.md": "", "fixtures/b.json": "", name: content}))
    [problem] = brief(raised.value.problems)
    assert expected in problem


def test_every_problem_is_reported_at_once(tmp_path):
    files = {"mocks/tracker/a.md": fenced("typ: agent\nexpect: {a: []}"), "c/mocks/x/b.md": agent(body="")}
    with pytest.raises(LoadError) as raised:
        load(tmp_path, files)
    errors = [(each.path.name, each.line) for each in raised.value.problems if each.severity == "error"]
    assert sorted(errors) == [("a.md", 2), ("a.md", 3), ("b.md", 2)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"mocks/trakcer/t.md": ""}, "did you mean 'tracker'?"),
        ({"mocks/t.md": "", "mocks/README.md": ""}, "move it to mocks/<server>/t.md"),
        (of_tracker({"t.txt": ""}), "mocks no tool"),
        (of_tracker({"README.md": ""}), "served as a tool called README"),
        (
            of_tracker({"t.md": "\n{{input.labels[0]}}"}),
            "t.md:2: {{input.labels[0]}} is sent as it is written",
        ),
        (of_tracker({"get_isue.md": "", "_tools.json": listed(get_issue={})}), "did you mean 'get_issue'?"),
        (of_tracker({"a.md": "", "_server.md": agent("tools: a\nabort_when: x")}), "does not cover it"),
        ({"mocks/tracker/t.md": agent(), "mocks/.replay/tracker/t-0.json": "{}"}, "t-0.json:1: not replayed"),
    ],
)
def test_warnings(tmp_path, files, expected):
    [warning] = brief(load(tmp_path, files).warnings)
    assert expected in warning


def test_a_folder_is_parsed_again_only_after_an_edit(tmp_path):
    case = make_case(tmp_path, of_tracker({"t.md": "one"}))

    def mock():
        return load_mocks(case, Settings()).servers[0].mocks["t"]

    assert mock() is mock()
    write(tmp_path, {"evals/mocks/tracker/t.md": "three"})
    assert mock().body == "three"


@pytest.mark.parametrize(
    "changed",
    [
        "mocks/tracker/get.md",
        "mocks/tracker/fixtures/a",
        "mocks/tracker/_tools.json",
        "mocks/.replay/tracker/ask-0.json",
        "c/mocks/tracker/get.md",
        "shared/a",
    ],
)
def test_the_digest_follows_content_and_not_place(tmp_path, changed):
    links = {"mocks/tracker/linked": Path("../../shared"), "mocks/tracker/circle": Path(".")}
    files = {**MIXED, "shared/a": "a", **links}
    first, same = load(tmp_path / "a", files), load(tmp_path / "b", files)
    other = load(tmp_path / "c", files | {changed: listed()})
    assert first.digest == same.digest != other.digest
    assert first.for_arm(False).digest == other.for_arm(False).digest


def test_loading_does_not_import_the_server():
    code = (
        "import sys, pytest_plugin_eval.mocks.loading; sys.exit(bool({'mcp', 'uvicorn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
