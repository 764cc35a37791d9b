import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CLAUDE, needs_sandbox
from inner_tests import verdicts, with_and_without_workers, write_python

from pytest_plugin_eval import (
    Ending,
    MockCall,
    Run,
    ToolCall,
    assert_file_exists,
    assert_llm,
    assert_regex,
    assert_tool_order,
    assert_tool_used,
    call,
)
from pytest_plugin_eval.errors import UserError

FACTS = (
    *("last_message", "trace", "tool_calls", "mock_calls", "created_files", "changed_files", "deleted_files"),
    *("turns", "cost_usd", "tokens", "duration_seconds", "arm", "ending", "prompt", "model"),
)


@pytest.fixture(autouse=True)
def _claude_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{CLAUDE.parent}:{os.environ['PATH']}")


@with_and_without_workers
@needs_sandbox
def test_a_live_a_reused_and_a_loaded_run_are_the_same(project, model, workers, tmp_path):
    edit = "echo new > old.txt; rm gone.txt; echo 'cat old.txt' > show.sh; chmod +x show.sh"
    model.agent = [call("Bash", command=edit), "héllo"]
    write_python(
        project,
        "evals/test_facts.py",
        f"""
        @pytest.mark.eval_case("Edit.", runs=1, files={{"old.txt": "old", "gone.txt": ""}})
        def test_facts(run):
            assert run.exec(["sh", "-c", "./show.sh; rm old.txt"]).stdout == "new\\n"
            assert (run.workspace / "old.txt").read_text() == run.read_text("old.txt") == "new\\n"
            with open({str(tmp_path / "facts")!r}, "a") as file:
                print(ascii([getattr(run, name) for name in {FACTS}]), file=file)
        """,
    )

    project.one_arm(workers, "--eval-allow-tools=Bash").expect(0)
    reused = project.one_arm(workers, "--eval-allow-tools=Bash", "--eval-regrade").expect(0)

    assert len(model.runs) == 1
    assert verdicts(reused.case())["test_facts"]["passed"]
    folder = reused.folder / reused.case()["arms"]["with"][0]["evidenceDir"]
    run = Run.load(folder)
    assert (tmp_path / "facts").read_text().splitlines() == [
        ascii([getattr(run, name) for name in FACTS])
    ] * 2
    assert (run.created_files, run.changed_files, run.deleted_files) == (
        ["show.sh"],
        ["old.txt"],
        ["gone.txt"],
    )
    assert run.exec(["sh", "show.sh"]).stdout == "new\n"

    (tmp_path / "alone.jsonl").write_bytes((folder / "trace.jsonl").read_bytes())
    alone = Run.load(tmp_path / "alone.jsonl")
    for name in ("last_message", "tool_calls", "turns", "cost_usd", "tokens"):
        assert getattr(alone, name) == getattr(run, name)


@needs_sandbox
def test_exec_is_confined(model, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-the-users-own")
    secret = Path.home() / "secret.txt"
    secret.write_text("private")
    probe = f"""
import contextlib, json, os, socket, sys
done = ["key"] * ("the-users-own" in str(os.environ))
for name, attempt in {{
    "read home": lambda: open({str(secret)!r}).read(),
    "connect": lambda: socket.create_connection(("127.0.0.1", {model.api.url.rpartition(":")[2]}), 5),
    "write outside": lambda: open({str(tmp_path / "leak")!r}, "w").close(),
    "write here": lambda: open("made.txt", "w").close(),
}}.items():
    with contextlib.suppress(OSError):
        attempt()
        done.append(name)
print(json.dumps([done, sys.argv[1:]]))
sys.exit("on purpose")
"""
    run = Run.sample(files={"probe.py": probe})

    result = run.exec(["python", Path("probe.py"), "a b", "$HOME'"])

    assert (result.returncode, result.stderr) == (1, "on purpose\n")
    assert json.loads(result.stdout) == [["write here"], ["a b", "$HOME'"]]
    assert not (tmp_path / "leak").exists()
    assert run.created_files == ["probe.py"]


@needs_sandbox
def test_exec_ends_a_slow_command_and_reports_a_missing_one():
    slow = Run.sample().exec(["sh", "-c", "echo started; sleep 600 & sleep 600"], timeout_seconds=2)
    assert (slow.returncode, slow.stdout) == (124, "started\n")
    assert Run.sample().exec(["no-such-program"]).returncode == 127


def test_exec_runs_nothing_without_a_sandbox(tmp_path, monkeypatch):
    for program in ("sh", "bash", "env", "touch"):
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", f"{CLAUDE.parent}:{tmp_path}")
    with pytest.raises(UserError, match="install bubblewrap and socat"):
        Run.sample().exec(["touch", tmp_path / "ran"])
    assert not (tmp_path / "ran").exists()


@needs_sandbox
def test_exec_finds_an_environment_in_the_home_folder():
    """Its Python is reached through a link in another hidden folder, as installers arrange it."""
    venv, link = Path.home() / "project" / ".venv", Path.home() / ".local" / "bin" / "python3"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    link.parent.mkdir(parents=True)
    link.symlink_to(Path(sys.executable).resolve())
    (python := venv / "bin" / "python").unlink()
    python.symlink_to(link)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "outer.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    (packages / "installed_here.py").write_text("print('found')")
    code = "from pytest_plugin_eval import Run; print(Run.sample().exec(['python', '-m', 'installed_here']))"

    done = subprocess.run([python, "-c", code], capture_output=True, text=True, cwd=venv.parent)

    assert "returncode=0, stdout='found\\n'" in done.stdout, done.stdout + done.stderr


def test_helpers_judge_a_sample():
    refused = ToolCall(name="Bash", input={"command": "rm x"}, result="no", is_error=True, denied=True)
    nested = ToolCall(name="Grep", result="", by_subagent=True)
    run = Run.sample(
        "Total: 42",
        tool_calls=[call("Read", file_path=Path("a.txt")), refused, nested],
        files={"./out/a.json": b"{}"},
        mock_calls=[MockCall(tool="mcp__wiki__lookup", output="Page")],
    )
    assert run.tool_calls[1:] == [refused, nested]
    assert (run.ending, run.read_text("out/a.json")) == (Ending.FINISHED, "{}")
    assert assert_regex(run, r"total: \d+", flags="i") == r"/total: \d+/i matched 'Total: 42' in last_message"
    assert_regex(run, "Page", target="mock_calls")
    assert_tool_used(run, "Read", input_match='"file_path":"a.txt"', max=1)
    assert_tool_order(run, "Read", {"tool": "Bash", "input_match": "rm"})
    assert_file_exists(run, "**/*.json")
    for failing, message in [
        (lambda: assert_regex(run, "42", match="not_contains"), "where it must not"),
        (lambda: assert_tool_used(run, "Write"), "Write called 0 times, wanted at least 1"),
        (lambda: assert_tool_order(run, "Bash", "Read"), "did not come before"),
        (lambda: assert_file_exists(run, "*.json"), "no created file matches"),
        (lambda: run.read_text("../a.json"), "leads out of the workspace"),
    ]:
        with pytest.raises(AssertionError, match=message):
            failing()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Run.sample().exec("make test"), "a list of arguments"),
        (lambda: Run.sample().exec(["true"], timeout_seconds=0), "above 0"),
        (lambda: Run.sample(files={"/etc/x": ""}), "not inside the workspace"),
        (lambda: Run.sample(files={"a.json": {}}), "needs text or bytes, not dict"),
        (lambda: Run.sample(tool_calls=["Read"]), "tool_calls takes call"),
        (lambda: Run.load("no-such-run"), "give a run's folder"),
        (lambda: Run.load(__file__), "holds no events"),
        (lambda: call("Write", content=b"bytes"), "must be JSON values"),
        (lambda: assert_llm(Run.sample(), "It is polite."), "there is no judge here"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()
