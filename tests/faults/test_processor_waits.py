"""A timeout is the machine's only if the run itself was kept waiting for a processor."""

from types import SimpleNamespace

import pytest

from pytest_plugin_eval.host import processor_waits
from pytest_plugin_eval.host.processor_waits import ProcessorWaits

ASLEEP, AT_WORK, STARVED = (0, 0), (1, 0), (0.25, 0.75)


def write(proc, name, text=""):
    (proc / name).parent.mkdir(parents=True, exist_ok=True)
    (proc / name).write_text(text)


def waits_after(tmp_path, monkeypatch, claude, started, ended, seconds):
    """Each pair is the share of a second for which a process runs, and waits."""
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    for name, value in {"_PROC": tmp_path, "time": clock, "usable_cores": lambda: 2}.items():
        monkeypatch.setattr(processor_waits, name, value)
    write(tmp_path, "self/schedstat")
    write(tmp_path, "thread-self/children")
    write(tmp_path, "1/task/1/children", "2")
    write(tmp_path, "2/task/2/children", " ".join(str(3 + number) for number in range(len(started))))
    waits = ProcessorWaits(1)

    for now in range(1, seconds + 1):
        clock.seconds = now
        for pid, (ran, waited) in enumerate([claude, *started], 2):
            write(
                tmp_path, f"{pid}/task/{pid}/schedstat", f"{ran * now * 1e9:.0f} {waited * now * 1e9:.0f} 1"
            )
            reaped = ended * now * 100 if pid == 3 else 0
            write(tmp_path, f"{pid}/stat", f"{pid} (a) b) {'0 ' * 11}{ran * now * 100:.0f} 0 {reaped:.0f} 0")
        waits.look()
    return waits


@pytest.mark.parametrize(
    ("claude", "started", "ended", "seconds", "is_held_up"),
    [
        pytest.param(ASLEEP, [ASLEEP], 0, 20, False, id="a sleeping hook"),
        pytest.param(ASLEEP, [AT_WORK], 0, 20, False, id="a slow hook"),
        pytest.param(ASLEEP, [STARVED], 0, 2, True, id="a starved hook"),
        pytest.param(ASLEEP, [STARVED] * 8, 0, 20, False, id="commands that crowd each other"),
        pytest.param((0.01, 0.03), [ASLEEP], 0.25, 20, True, id="starved commands that are never seen"),
        pytest.param((0.01, 0.03), [], 0, 20, False, id="a slow model on a busy machine"),
        pytest.param(STARVED, [], 0, 6, False, id="a slow start"),
        pytest.param(STARVED, [], 0, 20, True, id="a starved Claude Code"),
    ],
)
def test_only_waiting_for_other_work_counts(
    tmp_path, monkeypatch, claude, started, ended, seconds, is_held_up
):
    waits = waits_after(tmp_path, monkeypatch, claude, started, ended, seconds)

    assert waits.held_up(since=0) is is_held_up


@pytest.mark.parametrize(("load", "is_held_up"), [(0.5, False), (10_000, True)])
def test_the_load_average_decides_where_waits_are_not_reported(tmp_path, monkeypatch, load, is_held_up):
    monkeypatch.setattr(processor_waits, "_PROC", tmp_path)
    monkeypatch.setattr("os.getloadavg", lambda: (load, 0, 0))

    assert ProcessorWaits().held_up(since=0) is is_held_up


@pytest.mark.parametrize(
    ("hook", "is_slowed"), [((0.9, 0.1), True), (AT_WORK, False), (ASLEEP, False), ((0.01, 0.03), False)]
)
def test_a_hook_that_was_still_at_work_may_have_lacked_a_little_time(tmp_path, monkeypatch, hook, is_slowed):
    waits = waits_after(tmp_path, monkeypatch, ASLEEP, [hook], 0, 20)

    assert not waits.held_up(since=0)
    assert waits.slowed_to_the_end(since=0) is is_slowed
