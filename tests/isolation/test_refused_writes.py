"""The sandbox's reports of writes are read rightly, and a gap in them is noticed."""

import json
import shlex
import socket
import sys
from pathlib import Path

import pytest

from pytest_plugin_eval.agent.confinement import write_watch
from pytest_plugin_eval.agent.refused_writes import first_that_matters
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.trace import ToolCall

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux's sandbox reports writes")


def mount(point, options):
    escaped = str(point).replace(" ", r"\040")
    return f"1 2 0:3 / {escaped} {options},nosuid - tmpfs tmpfs rw\n"


def report(call, path):
    fields = {"nr": 1, "syscall": call, "pid": 9, "path": str(path)}
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def heard(tmp_path_factory, monkeypatch, *commands):
    """A watch that has heard these commands. Each is its mounts, its command line, and what it sent."""
    answers = {"mountinfo": [each[0] for each in commands], "cmdline": [each[1] for each in commands]}
    monkeypatch.setattr(write_watch, "_of_peer", lambda _, name: answers[name].pop(0))
    monkeypatch.chdir(tmp_path_factory.mktemp("run"))  # a socket's path must be short
    watch = write_watch.WriteWatch()
    with watch.listening(RunFolder(Path())):
        for _, _, sent in commands:
            with socket.socket(socket.AF_UNIX) as sandbox:
                sandbox.connect(watch.env["SRT_OBSERVE_SOCK"])
                sandbox.sendall(sent)
    return watch


def test_only_a_change_to_a_read_only_path_is_refused(tmp_path, tmp_path_factory, monkeypatch):
    locked, hidden = tmp_path / "löcked one", tmp_path / "hidden"
    (locked / "old").mkdir(parents=True)
    (tmp_path / "link").symlink_to(locked / "linked")
    table = mount("/", "ro") + mount(hidden, "ro") + mount(tmp_path, "rw") + mount(locked, "ro")
    calls = [
        ("openat", hidden / "a"),
        ("openat", tmp_path / "löcked one more"),
        ("mkdir", locked / "old"),
        ("openat2", locked / "old"),
        ("unlinkat", tmp_path / "link"),
        ("mkdir", f"{locked}/old/../new/"),
        ("openat", tmp_path / "link"),
    ]
    sent = b"".join(report(*each) for each in calls) + b'{"nr'

    watch = heard(tmp_path_factory, monkeypatch, (table, "make", sent))

    assert watch.refused() == [locked / "new", locked / "linked"]
    assert (watch.has_heard, watch.has_gaps_in("make")) == (True, False)


def wrote(command_line, lines):
    wrapped = f"bash\0-c\0source prelude.sh && eval {shlex.quote(command_line)} < /dev/null\0"
    return mount("/", "rw"), wrapped, report("openat", "/a") * lines


@pytest.mark.parametrize(
    ("other", "asked", "has_gaps"),
    [
        (wrote("npm install", 400), "npm install", True),
        (wrote("npm install", 400), "sh 'init.sh'", False),
        (wrote("sh 'init.sh'", 400), "sh 'init.sh'", True),
        (wrote("npm install", 400), "sh ${CLAUDE_PLUGIN_ROOT}/init.sh", True),
        (wrote("npm install", 1), "sh ${CLAUDE_PLUGIN_ROOT}/init.sh", False),
        (("", "", report("openat", "/a")), "sh 'init.sh'", False),
        (("", "", report("openat", "/a") * 400), "sh 'init.sh'", True),
        (("", "", report("openat", "/sub/.vscode/a")), "sh 'init.sh'", True),
    ],
    ids=["burst", "other", "again", "not found", "no burst", "quick", "quick burst", "quick and protected"],
)
def test_a_gap_counts_for_each_command_that_may_have_had_it(
    tmp_path_factory, monkeypatch, other, asked, has_gaps
):
    watch = heard(tmp_path_factory, monkeypatch, wrote("sh 'init.sh'", 1), other)

    assert watch.has_gaps_in(asked) is has_gaps


def test_a_command_that_ended_before_its_mounts_were_read_gets_anothers(tmp_path_factory, monkeypatch):
    quick = ("", "", report("openat", "/plugin/cache"))
    slow = (mount("/", "rw") + mount("/plugin", "ro"), "make", b"")

    for commands in ((quick, slow), (slow, quick)):
        assert heard(tmp_path_factory, monkeypatch, *commands).refused() == [Path("/plugin/cache")]
    assert heard(tmp_path_factory, monkeypatch, quick).has_gaps_in("make")


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/r/home/cwd/.vscode/a.json", ".vscode/a.json"),
        ("/r/home/cwd/app/.git/hooks/pre-commit", "app/.git/hooks/pre-commit"),
        ("/r/home/.claude/notes", "~/.claude/notes"),
        ("/r/config/plugins/data/demo/a", "~/.claude/plugins/data/demo/a"),
        ("/plugin/cache", "/plugin/cache"),
        ("/plugin/run.sh", None),
        ("/plugin/lib/__pycache__", None),
        ("/r/home/.git/worktrees", None),
        ("/usr/bin/tool", None),
    ],
)
def test_a_refusal_counts_if_a_terminal_would_have_allowed_a_write_that_matters(path, named):
    calls = [ToolCall(name="Bash", input={"command": "chmod +x /plugin/run.sh"})]

    assert first_that_matters([Path(path)], calls, RunFolder(Path("/r")), [Path("/plugin")]) == named
