"""A command that the machine killed or could not start leaves its run missing."""

import pytest

from pytest_plugin_eval.agent.stream.lost_commands import LostCommands
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.trace import ToolCall

NO_SANDBOX = "Exit code 1\nbwrap: Creating new namespace failed: Resource temporarily unavailable"


def failure(tmp_path, result, *, command="make", warnings=(), kills=0):
    counters = tmp_path / "vmstat"
    counters.write_text("pgfault 9\noom_kill 3\n")
    lost = LostCommands(counters)
    counters.write_text(f"pgfault 99\noom_kill {3 + kills}\n")
    return lost.failure([ToolCall(name="Bash", input={"command": command}, result=result)], warnings)


@pytest.mark.parametrize(
    ("result", "warnings"),
    [("Exit code 137", []), ("bash: line 2: 8 Killed  cc1\ndone", []), ("", ["hook Stop failed: exit 137"])],
)
def test_a_kill_counts_only_when_memory_ran_out(tmp_path, result, warnings):
    assert failure(tmp_path, result, warnings=warnings, kills=1).ending is Ending.INTERRUPTED
    assert failure(tmp_path, result, warnings=warnings) is None


def test_a_kill_elsewhere_on_the_machine_does_not_count(tmp_path):
    assert failure(tmp_path, "Exit code 1", kills=1) is None


def test_a_sandbox_that_did_not_start_is_tried_again(tmp_path):
    assert failure(tmp_path, NO_SANDBOX).transient
    assert failure(tmp_path, NO_SANDBOX, command="bwrap --unshare-all true") is None
    assert failure(tmp_path, f"The log says: {NO_SANDBOX}") is None
