"""What a baseline's programs leave in a repository counts in its replay, and the clock does not."""

import time

from harness import needs_sandbox
from test_rechecking import Baseline, runner  # noqa: F401

from pytest_plugin_eval import call
from pytest_plugin_eval.model.arm import Arm

SAVE = """#!/bin/sh
git init -q; echo a > a; git add a
git commit -qF "$0".txt; git commit -qm second --allow-empty
echo b >> a; git stash -q; git gc -q
"""


@needs_sandbox
def test_a_commit_message_from_a_file_of_the_machine_is_followed(project, runner, tmp_path):  # noqa: F811
    project.write(tmp_path / "bin/save", SAVE).chmod(0o755)
    message = project.write(tmp_path / "bin/save.txt", "One")
    project.model.agent = [call("Bash", command="save"), "hello"]
    baseline = Baseline(project, runner, Arm.WITHOUT, "Bash")
    time.sleep(1)  # so that the replay's commits have other hashes

    assert baseline.why_outdated() is None
    message.write_text("Another")
    assert "now give another result" in baseline.why_outdated()
