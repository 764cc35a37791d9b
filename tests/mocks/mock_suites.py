"""A plugin with mocks on disk, and a client for them, for the tests of `mocks/`."""

import http.client
import json
from pathlib import Path
from urllib.parse import urlsplit

from pytest_plugin_eval.mocks.loading import load_mocks
from pytest_plugin_eval.mocks.session import MockSession
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.settings import Settings

TRACKER = "mcp__plugin_demo_tracker__"


def fenced(frontmatter, body="ok"):
    return f"---\n{frontmatter}\n---\n{body}"


def agent(frontmatter="", body="Play an issue tracker."):
    return fenced(f"type: agent\n{frontmatter}", body)


def write(root, files):
    """A `Path` makes a link to it."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            (root / name).symlink_to(content)
        else:
            text = json.dumps(content, indent=1) if isinstance(content, dict) else content
            (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def make_case(root, files, *, servers=("tracker",), plugin="demo"):
    """The case `evals/c`; `files` start at `evals/`. A real server only leaves a file `started-<name>`."""
    declared = {name: {"command": "touch", "args": [str(root / f"started-{name}")]} for name in servers}
    write(root, {".claude-plugin/plugin.json": {"name": plugin}, ".mcp.json": {"mcpServers": declared}})
    evals = root / "evals"
    grader = fenced("type: regex", "done")
    write(evals, {"c/prompt.md": fenced("runs: 1\nmax_turns: 10", "Go."), "c/graders/g.md": grader, **files})
    found = read_plugin(root)
    return Case(
        name="c",
        suite=Suite(root=root, eval_dir=evals, plugin=found),
        file=evals / "c/prompt.md",
        source="prose",
        prompt="Go.",
        plugins=(found,),
        mock_dirs=tuple(filter(Path.is_dir, (evals / "mocks", evals / "c/mocks"))),
    )


def load(root, files, *, servers=("tracker",), plugin="demo", **settings):
    return load_mocks(make_case(root, files, servers=servers, plugin=plugin), Settings(**settings))


def of_tracker(files):
    return {f"mocks/tracker/{name}": content for name, content in files.items()}


def brief(problems):
    return [f"{each.path.name}:{each.line}: {each.message}" for each in problems]


def replying(*replies):
    """An `ask` that gives these in turn, at a cent each, and keeps its questions in `.asked`."""

    def ask(system, user, tool):
        ask.asked.append((system, user, tool))
        return replies[len(ask.asked) - 1], 0.01

    ask.asked = []
    return ask


def open_session(mock_set, ask=None, *, max_turns=10, stop=lambda: None, model=None):
    return MockSession(mock_set, max_turns=max_turns, ask=ask or replying(), model=model, stop=stop)


def post(entry, method, params):
    """One request to a server of a session's config: the status, and the result if there is one."""
    url = urlsplit(entry["url"])
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    connection = http.client.HTTPConnection(url.netloc, timeout=10)
    try:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        connection.request("POST", url.path, json.dumps(message), headers | entry["headers"])
        response = connection.getresponse()
        return response.status, json.loads(response.read() or "{}").get("result")
    finally:
        connection.close()


def call(session, tool, arguments=None, server="plugin:demo:tracker"):
    """The text, and whether it is an error."""
    params = {"name": tool, "arguments": arguments or {}}
    _, result = post(session.config["mcpServers"][server], "tools/call", params)
    return result["content"][0]["text"], result["isError"]
