"""The rules of `--eval-reuse unchanged` that need no replay, and what is masked in one."""

import json
import time
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.agent.confinement.placeholders import hide_from_git
from pytest_plugin_eval.agent.replay.activity import Activity
from pytest_plugin_eval.agent.replay.git_snapshot import git_state
from pytest_plugin_eval.agent.replay.hook_order import HookOrder
from pytest_plugin_eval.agent.replay.names import Names
from pytest_plugin_eval.agent.replay.schedule import scheduled
from pytest_plugin_eval.agent.replay.tool_noise import ToolNoise
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import RESULTS_MARKER
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.candidates import Candidates, CannotStandError
from pytest_plugin_eval.store.dated_runs import mentions, wrote_its_date
from pytest_plugin_eval.store.index import IndexEntry
from pytest_plugin_eval.store.replay_notes import ReplayNotes, read_replay_notes, write_replay_notes
from pytest_plugin_eval.store.reuse import StoredRuns, Wanted
from pytest_plugin_eval.store.uses import CaseParts, reason_to_redo

WITH, WITHOUT = Slot("a", Arm.WITH, 1), Slot("a", Arm.WITHOUT, 1)
TODAY = Wanted(fingerprint={"plugin": "1", "date": "today", "first request": "1"})
VITEST, CARGO = {"command": "npx vitest run"}, {"command": "cargo test"}
PYTEST, NPM_TEST = {"command": "python -m pytest -q"}, {"command": "npm test"}
NPM_INSTALL = {"command": "npm install"}
NPM_LOG = "npm error A complete log of this run can be found in: ~/.npm/_logs/2027-01-03T14_{}Z-debug-0.log"


def store(folder, slot, days_ago, run):
    started = datetime.now(UTC) - timedelta(days=days_ago)
    path = f"runs/a/{slot.label}.{days_ago}"
    (folder / path).mkdir(parents=True)
    (folder / path / "trace.jsonl").write_text(run.trace)
    entry = IndexEntry(
        id=path,
        path=path,
        **slot._asdict(),
        started_at=started.isoformat(),
        fingerprint={**TODAY.fingerprint, "date": "earlier"},
        ending="finished",
    )
    with (folder / RESULTS_MARKER).open("a") as index:
        index.write(entry.line())
    return folder / path


def stored_runs(folder):
    return StoredRuns([folder], Settings(reuse="unchanged"), {WITH, WITHOUT}, folder)


@pytest.mark.parametrize(
    ("days_ago", "writes_date", "reason"),
    [(6, False, None), (8, False, "over 7 days old"), (0, True, None), (2, True, "wrote the date")],
)
def test_both_arms_stand_for_a_week_unless_one_wrote_its_date(tmp_path, days_ago, writes_date, reason):
    text = str(date.today() - timedelta(days=days_ago)) if writes_date else "hello"
    with_plugin = store(tmp_path, WITH, days_ago, Run.sample(tool_calls=[call("Write", content=text)]))
    baseline = store(tmp_path, WITHOUT, days_ago, Run.sample("hello"))
    runs = stored_runs(tmp_path)
    if reason is None:
        assert runs.take(WITHOUT, TODAY) == baseline
        assert Candidates(runs, tmp_path).folders_for([WITH], TODAY) == {WITH: with_plugin}
    else:
        assert runs.take(WITHOUT, TODAY) is None
        with pytest.raises(CannotStandError, match=reason):
            Candidates(runs, tmp_path).folders_for([WITH], TODAY)


@pytest.mark.parametrize(
    ("command", "is_dated"),
    [
        ("echo 'Due on 8 January'", True),
        ("date +%A", True),
        ('echo "$(date +%A)"', True),
        ("ls\ndate", True),
        ("echo up to date, as of 2026-06-01", False),
    ],
)
def test_a_run_is_dated_by_a_near_day_or_by_the_clock(tmp_path, command, is_dated):
    (tmp_path / "trace.jsonl").write_text(Run.sample(tool_calls=[call("Bash", command=command)]).trace)
    assert wrote_its_date(tmp_path, "2027-01-02T12:00:00.000Z") is is_dated


def test_what_a_replaced_run_used_is_remembered(tmp_path):
    write_replay_notes(
        store(tmp_path, WITH, 30, Run.sample()), ReplayNotes(obstacle="-", used=["called old"])
    )
    write_replay_notes(store(tmp_path, WITH, 1, Run.sample()), ReplayNotes(obstacle="-", used=["called new"]))
    assert Candidates(stored_runs(tmp_path), tmp_path).ever_used("a") == {"called old", "called new"}


@pytest.mark.parametrize(
    ("edited", "ever", "still", "is_redone"),
    [
        ("skills/tidy/SKILL.md", {"called tidy"}, set(), True),
        ("demo: skills/tidy/SKILL.md", {"called tidy"}, set(), True),
        ("skills/tidy/SKILL.md", {"called other"}, set(), False),
        ("skills/tidy/unread.md", {"called tidy"}, {"called tidy"}, False),
        ("run.sh", {"named run.sh"}, set(), True),
        ("run.sh", {"named run.sh"}, {"named run.sh"}, False),
        ("README.md", {"read ./README.md"}, set(), False),  # the workspace's, not the plugin's
    ],
)
def test_a_case_that_ever_used_an_edited_file_is_redone(edited, ever, still, is_redone):
    parts = CaseParts(names={"skills/tidy/SKILL.md": "demo:tidy"}, sought="tidy-up README.md")
    assert bool(reason_to_redo([edited], parts, ever, still)) == is_redone


def test_a_date_is_found_in_its_usual_spellings():
    day = date(2027, 3, 2)
    for text in (
        "2027-03-02",
        "log-20270302.md",
        "3/2/2027",
        "02.03.27",
        "March 2, 2027",
        "the 2nd of March",
    ):
        assert mentions(text, day), text
    for text in ("2027-03-21", "March 2027", "12 March", "version 3.2"):
        assert not mentions(text, day), text


def test_only_a_runs_own_names_are_masked(tmp_path):
    names = Names(SimpleNamespace(plugins=()), RunFolder(tmp_path))
    names.see({"type": "system", "subtype": "task_started", "task_id": "a1b2", "tool_use_id": "toolu_1"})
    mask = names.masker()
    assert mask(f"{tmp_path}/x agentId: a1b2") == "<run>/x agentId: <task toolu_1>"
    assert mask(f"Today's date is {date.today()}.") == "Today's date is <date>."
    of_a_plugin = (
        "Today's date is 2001-01-01, agentId: zz, duration_ms: 5, 11111111-1111-1111-1111-111111111111"
    )
    assert mask(of_a_plugin) == of_a_plugin


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', json.dumps({"version": 99, "obstacle": "-"})])
def test_notes_that_cannot_be_read_count_as_none(tmp_path, text):
    (tmp_path / "replay.json").write_text(text)
    assert read_replay_notes(tmp_path) is None


@pytest.mark.parametrize(
    ("tool", "arguments", "one", "other", "is_same"),
    [
        (
            "Bash",
            PYTEST,
            "== 1 failed, 2 passed in 0.03s ==",
            "= 1 failed, 2 passed in 61.20s (0:01:01) =",
            True,
        ),
        ("Bash", PYTEST, "2 passed in 0.03s", "3 passed in 0.03s", False),
        ("Bash", PYTEST, "3 errors in 5s", "3 errors in 30s", False),
        ("Bash", PYTEST, "duration_ms: 1.5", "duration_ms: 2.5", False),
        ("Bash", {"command": "go test ./..."}, "ok  \tdemo/a\t0.002s", "ok  \tdemo/a\t0.014s", True),
        ("Bash", NPM_TEST, "✔ adds (0.71ms)\n# duration_ms 51.2", "✔ adds (1.2ms)\n# duration_ms 60.1", True),
        ("Bash", NPM_TEST, "  ✓ a (1 ms)\nTime:   3.946 s", "  ✓ a\nTime:   2.07 s, estimated 3 s", True),
        ("Bash", NPM_TEST, "  ✓ a (1 ms)", "  ✕ a (1 ms)", False),
        ("Bash", NPM_TEST, "  ✔ a (128ms)\n  2 passing (155ms)", "  ✔ a\n  2 passing (1s)", True),
        ("Bash", VITEST, " ✓ a  425ms\n Start at  01:31:09", " ✓ a 9ms\n Start at  01:32:00", True),
        ("Bash", VITEST, " Duration  2.63s (setup 0ms)", " Duration  900ms (setup 1ms)", True),
        ("Bash", CARGO, "test result: ok; finished in 0.00s", "test result: ok; finished in 0.01s", True),
        ("Bash", CARGO, " Finished `test` target(s) in 4.09s", " Finished `test` target(s) in 1m 02s", True),
        ("Bash", NPM_INSTALL, "added 1 package in 308ms", "added 1 package in 2s", True),
        ("Bash", NPM_INSTALL, "up to date, audited 3 packages in 1s", "up to date in 1s", False),
        ("Bash", NPM_INSTALL, NPM_LOG.format("51_10_436"), NPM_LOG.format("59_02_001"), True),
        ("Bash", NPM_TEST, "Answer in 0.5s", "Answer in 0.9s", False),
        ("Bash", {"command": "cat limits.yaml"}, "duration_ms: 5000", "duration_ms: 30000", False),
        ("Bash", {"command": "sh check.sh"}, "✔ timeout (0.5ms)", "✔ timeout (2.5ms)", False),
        ("Bash", {"command": "cat pytest.md"}, "2 passed in 0.03s", "2 passed in 9.00s", False),
        ("Bash", {"command": "cat /demo/a.md; pytest"}, "2 passed in 0.03s", "2 passed in 9.00s", False),
        ("Read", {}, "2 passed in 0.03s", "2 passed in 0.04s", False),
        ("Bash", {}, "Date:   Mon Jan 1 10:00:00 2001 +0000", "Date:   Mon Jan 1 11:00:00 2001 +0000", False),
        ("Bash", {}, "-rw-r--r-- 1 a a 2 Jan  1  2001 x", "-rw-r--r-- 1 a a 2 Jan  2  2001 x", False),
        ("Bash", {}, "a\nb", "b\na", False),
        ("Bash", {"command": "grep -rn x ."}, "a:1:x\nb:1:x", "b:1:x\na:1:x", True),
        ("Bash", {"command": "grep -rn x ."}, "a:1:x\na:2:y", "a:2:y\na:1:x", False),
        ("Bash", {"command": "sh lint.sh"}, "a:1:x\nb:1:x", "b:1:x\na:1:x", False),
        ("Bash", {"command": "cd a && grep -r -n 'x|y' . 2>&1 | head"}, "a:1:x\nb:1:x", "b:1:x\na:1:x", True),
        ("Bash", {"command": "sh lint.sh | grep x"}, "a:1:x\nb:1:x", "b:1:x\na:1:x", False),
        ("Bash", {"command": "grep -n x a; sh lint.sh"}, "a:1:x\nb:1:x", "b:1:x\na:1:x", False),
        ("Bash", {"command": "grep x plan.txt"}, "09:30: x\n10:00: x", "10:00: x\n09:30: x", False),
        ("Glob", {}, "a\nb", "b\na", True),
        ("Glob", {}, "a\n\nfirst\nsecond", "a\n\nsecond\nfirst", False),
        ("Grep", {}, "a:1:x\nb:1:x", "b:1:x\na:1:x", True),
        ("Grep", {"-n": False}, "first\nsecond", "second\nfirst", False),
    ],
)
def test_only_chance_is_taken_out_of_a_tools_result(tool, arguments, one, other, is_same):
    assert is_same_result(tool, arguments, one, other) == is_same


def is_same_result(tool, arguments, one, other, **fields):
    use = {"type": "tool_use", "id": "1", "name": tool, "input": arguments}
    init = {"type": "system", "subtype": "init", "plugins": [{"path": "/demo"}]}
    noise = ToolNoise([init, {"type": "assistant", "message": {"content": [use]}}], time.time())
    results = [
        {"type": "tool_result", "tool_use_id": "1", "content": text, **fields} for text in (one, other)
    ]
    first, second = noise.settled(results)
    return first == second


@pytest.mark.parametrize("start", ["Date:   ", " Date: "], ids=["log", "amend"])
def test_the_date_of_a_new_commit_is_left_to_chance(start):
    now = datetime.now(UTC)
    events = [{"type": "assistant", "message": {"content": [{"id": "1", "name": "Bash"}]}}]
    noise = ToolNoise(events, now.timestamp())
    result = {"type": "tool_result", "tool_use_id": "1", "content": f"{start}{now:%a %b %d %H:%M:%S %Y %z}"}
    assert noise.settled([result])[0]["content"] == f"{start}<now> +0000"


def test_the_words_with_which_a_hook_denies_a_search_keep_their_order():
    assert not is_same_result("Grep", {}, "No.\nAsk.\nThen look.", "No.\nThen look.\nAsk.", is_error=True)


def test_only_a_commit_whose_hash_depends_on_the_clock_is_masked(tmp_path):
    folder = RunFolder(tmp_path)
    names = Names(SimpleNamespace(plugins=()), folder)
    now = int(time.time())
    entries = {
        "a": (int(names.made_at), "commit: Fix"),
        "b": (now, "clone: from /demo/template.bundle"),
        "c": (now, "checkout: moving from main to v2"),
        "d": (now, "pull: Fast-forward"),
        "e": (1700000000, "commit: With a set date"),
    }
    reflog = folder.workspace / ".git/logs/HEAD"
    reflog.parent.mkdir(parents=True)
    with reflog.open("w") as file:
        for digit, (seconds, action) in entries.items():
            file.write(f"{'0' * 40} {digit * 40} A <a@example.invalid> {seconds} +0000\t{action}\n")
    names.add_new_commits()
    mask = names.masker()
    assert [digit for digit in entries if mask(digit * 40) != digit * 40] == ["a"]


def test_the_git_status_that_is_compared_has_the_names_that_bash_ignores(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.reset()
    hide_from_git(folder)
    before = git_state(folder)
    (folder.workspace / ".mcp.json").write_text("{}")
    assert git_state(folder) != before


def test_hooks_outputs_are_compared_in_any_order_but_whole():
    def settled(*texts):
        order = HookOrder([{"hook_event": "Stop", "stdout": f"{text}\n"} for text in texts], str)
        return order.settled({"content": [{"text": f"Stop hook success: {text}"} for text in texts]})

    assert settled("a\nb", "c") == settled("c", "a\nb")
    assert settled("a\nb", "c") != settled("b\na", "c")
    assert settled("a", "c") != settled("a", "a")


def reply(agent, *calls, **more):
    return {"agent": agent, "blocks": [{"type": "tool_use", "id": id} for id in calls], **more}


def test_a_subagent_is_waited_for_while_it_starts_or_runs_a_tool():
    calling, reading = reply("main", "a"), reply("task a", "read")
    activity = Activity([calling, reading])
    activity.see_request("main")
    activity.see_reply(calling, is_last=False)
    assert not activity.busy  # in the foreground, its caller would never come back first
    activity.see_request("main")
    assert activity.busy == {"task a"}
    activity.see_request("task a")
    assert not activity.busy
    activity.see_reply(reading, is_last=False)
    assert activity.busy == {"task a"}


def test_a_task_ends_during_the_reply_before_the_one_that_heard_of_it():
    order = scheduled(
        [
            reply("main", "agent", "command"),
            reply("task other"),  # before the reply that calls it has ended
            reply("main", "other"),
            reply("task agent"),
            reply("main", heard=["task command", "task agent"]),
        ]
    )
    assert [each["agent"] for each in order] == ["main", "task agent", "main", "task other", "main"]
    assert (order[1]["held_for"], order[1]["awaits"]) == ("main", ["task command"])
