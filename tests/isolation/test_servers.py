"""A server that a command starts gives no wrong score, and no wrong ending."""

import sys

import pytest
from harness import has_plugin, needs_sandbox

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.lost_servers import lost_server
from pytest_plugin_eval.model.trace import ToolCall

SERVE = "python3 -m http.server 8000 >/dev/null 2>&1"
FETCH = (
    "for try in $(seq 20); do sleep 0.1; "
    "python3 -c \"import socket; socket.create_connection(('localhost', 8000))\" && touch page && break; done"
)


@pytest.mark.parametrize(
    ("commands", "is_lost"),
    [
        (["npm start &", "curl -s localhost:3000"], True),
        (["npm start & curl -s localhost:3000", "ls"], False),
        (["npm start &", "npm start & curl -s localhost:3000"], False),
        (["npm start & curl localhost:3000", "echo 'Open http://localhost:3000' >>README.md"], False),
        (["make && make test 2>&1", "curl -s localhost:3000"], False),
    ],
)
def test_only_a_later_command_loses_a_server(commands, is_lost):
    calls = [ToolCall(name="Bash", input={"command": command}) for command in commands]

    assert bool(lost_server(calls, [])) is is_lost


@needs_sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="only there has each command a network of its own")
@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_server_that_the_baseline_could_not_reach_gives_no_delta(project, model, workers):
    project.case("a", graders={"page": {"type": "file_exists", "path": "page"}})
    at_once = [call("Bash", command=f"{SERVE} & {FETCH}"), "Done."]
    in_turn = [call("Bash", command=f"{SERVE} &"), call("Bash", command=FETCH), "Done."]
    model.agent = lambda request: at_once if has_plugin(request) else in_turn

    outcome = project.evals("--eval-allow-tools=Bash", "-n", workers).expect(1, "an earlier one had started")

    assert [runs[0]["score"] for runs in outcome.case()["arms"].values()] == [1, None]


@needs_sandbox
def test_a_run_that_only_a_background_command_holds_open_has_finished(project, model):
    project.case("a", timeout_seconds=15)
    model.agent = [call("Bash", command="sleep 600", run_in_background=True), "hello"]

    [run] = project.one_arm("--eval-allow-tools=Bash").expect(0, "in the background").case()["arms"]["with"]

    assert run["ending"] == "finished"
    assert run["durationSeconds"] < 15
