"""On Linux the workers of `-n` are forked, and nothing that runs in one should be able to tell."""

import json
import os
import sys
from importlib import metadata

import pytest

from pytest_plugin_eval.adapter.protocol import package_metadata

pytestmark = pytest.mark.usefixtures("measuring_workers")

ON_LINUX = sys.platform == "linux"
CONFTEST = """
import atexit, importlib.metadata, json, os, random, signal, sys, tempfile, psutil, pytest

NAME = os.environ.get("PYTEST_XDIST_WORKER", "controller")  # as it is when a conftest is imported

def pytest_configure(config):
    os.environ["SET_BY_A_HOOK"] = "yes"

def pytest_sessionstart():
    os.environ["SET_AFTER_THE_PARENT_HAS_STARTED"] = "yes"

def pytest_configure_node(node):
    if node.workerinput["workerid"] == "gw1":
        os.environ["SET_BETWEEN_WORKERS"] = "yes"

def explanation():
    try:
        assert 1 + 1 == 3
    except AssertionError as error:
        return str(error)

def pytest_sessionfinish():
    with tempfile.TemporaryDirectory() as folder:
        own = {"pid": os.getpid(), "random": random.random(), "temporary": folder}
    alike = {
        "argv": sys.argv,
        "path": sys.path,
        "cwd": os.getcwd(),
        "flags": list(sys.flags),
        "variables": sorted(os.environ),
        "open_files": psutil.Process().num_fds(),
        "blocked_signals": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "is_in_parents_group": os.getpgid(0) == os.getpgid(os.getppid()),
        "explanation": explanation(),
        "metadata_is_plain": "metadata" not in vars(importlib.metadata.PathDistribution),
    }
    forked = "pytest_plugin_eval.adapter.protocol.fork_parent" in sys.modules
    global never_closed
    never_closed = open(f"../{NAME}.json", "w")
    json.dump({"own": own, "alike": alike, "parent": os.getppid(), "forked": forked}, never_closed)
    atexit.register(os.mkdir, f"../{NAME}.exited")
"""


def seen_by(project, name):
    assert (project.root.parent / f"{name}.exited").exists()
    return json.loads((project.root.parent / f"{name}.json").read_text())


def test_a_forked_worker_is_like_a_new_python(project):
    project.write("conftest.py", CONFTEST)
    project.write("test_plain.py", "def test_it(): pass")
    project.case("greet")
    project.write("evals/mocks/notes/find.md", "Nothing.")  # so that mcp is imported, with anyio's plugin
    project.env["PYTEST_ADDOPTS"] = "-p no:hypothesispytest"
    # No run is made, so that no worker has more open than another.
    outcome = project.pytest("evals", "test_plain.py", "-k", "test_it", "-n", "3").expect(0, "1 passed")
    assert "already imported" not in outcome.output

    first, second, third = workers = [seen_by(project, f"gw{number}") for number in range(3)]
    assert [worker["forked"] for worker in workers] == [ON_LINUX, ON_LINUX, False]
    third["alike"]["variables"].remove("SET_BETWEEN_WORKERS")
    assert first["alike"] == second["alike"] == third["alike"]
    assert {"SET_BY_A_HOOK", "SET_AFTER_THE_PARENT_HAS_STARTED"} <= set(first["alike"]["variables"])
    assert "(1 + 1) == 3" in first["alike"]["explanation"]
    for key, value in first["own"].items():
        assert value != second["own"][key]
    assert first["parent"] == second["parent"] == third["parent"]


def test_a_python_that_starts_with_a_thread_is_not_forked(project):
    starts_a_thread = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
    site = project.write("../site/sitecustomize.py", starts_a_thread).parent
    project.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    project.write("conftest.py", CONFTEST)
    project.case("greet")
    project.one_arm("-n", "2").expect(0, "1 passed")
    assert not seen_by(project, "gw0")["forked"]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The metadata of a package with a pytest plugin, beside one whose entry points are damaged."""
    for name, entry_points in [("sound", "[pytest11]\nsound = sound\n"), ("damaged", "[pytest11]\nnonsense")]:
        folder = tmp_path / f"{name}-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(entry_points)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    yield tmp_path / "sound-1.dist-info/METADATA"
    package_metadata.forget()


def test_package_metadata_is_read_once_and_then_left_as_it_was(installed):
    package_metadata.remember()
    installed.write_text("Name: sound\nVersion: 2\n")
    assert metadata.version("sound") == "1"
    assert metadata.version("damaged") == "1"
    package_metadata.forget()
    assert metadata.version("sound") == "2"
