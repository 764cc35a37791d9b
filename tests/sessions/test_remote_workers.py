"""Workers that share no folder with the controller."""

import contextlib
import shutil
import socket
import sys
from pathlib import Path

import psutil
import pytest
from harness import JUDGE, llm, regex, wait_until

from pytest_plugin_eval import Run, call

pytestmark = pytest.mark.usefixtures("measuring_workers")


@pytest.fixture
def workers(project, tmp_path):
    """Starts two socket workers, each in its own copy of the plugin, and gives pytest's options for them."""
    with contextlib.ExitStack() as stack:

        def start():
            options = ["--dist", "load"]
            for name in ("one", "two"):
                copy = tmp_path / name / "demo"
                shutil.copytree(
                    project.root, copy, ignore=shutil.ignore_patterns("results"), dirs_exist_ok=True
                )
                with socket.create_server(("127.0.0.1", 0)) as probe:
                    port = probe.getsockname()[1]
                command = (sys.executable, "-m", "execnet.script.socketserver", f"127.0.0.1:{port}")
                server = stack.enter_context(project.start(*command, cwd=copy))
                stack.callback(server.kill)
                wait_until(psutil.Process(server.pid).net_connections)
                options += ["--tx", f"socket=127.0.0.1:{port}//chdir={copy}"]
            return options

        yield start


def test_the_same_result_each_run_paid_once_and_all_evidence_on_the_controller(
    project, model, workers, tmp_path
):
    project.write("pytest.ini", "[pytest]\ntestpaths = evals\n")
    card = regex("CARD", target={"source": "file", "path": "a.txt"})
    project.case("a", "First.", graders={"card": card, "tone": llm()}, runs=2)
    project.case("b", "Second.", graders={"card": card, "bye": regex("goodbye")}, runs=2)
    model.agent = [call("Write", file_path="a.txt", content="CARD"), "hello"]
    flags = ("--eval-allow-tools", "Write", *JUDGE)

    remote = project.pytest(*flags, "-v", *workers()).expect(1, "1 failed, 1 passed", "[gw0] a[", "[gw1] a[")
    assert (len(model.runs), len(model.judge_requests)) == (8, 8)
    assert not [*tmp_path.glob("one/**/results"), *tmp_path.glob("two/**/results")]
    for case in remote.json["cases"]:
        for run in (*case["arms"]["with"], *case["arms"]["without"]):
            assert Path(run["tracePath"]).is_relative_to(remote.folder)
            assert Run.load(run["tracePath"]).read_text("a.txt") == "CARD"

    local = project.pytest(*flags).expect(1)
    assert local.figures == remote.figures

    model.forget()
    capped = project.pytest(*flags, "--eval-max-cost-usd", "0.001", *workers()).expect(2)
    assert capped.json["partialReason"] == "cost_ceiling"
    assert 1 <= len(model.runs) <= 2
    assert all("reusedFrom" in run and run["score"] == 0.5 for run in capped.case("b")["arms"]["without"])
