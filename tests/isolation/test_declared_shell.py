"""`--eval-allow-tools declared` needs a sandbox just when a selected case lists Bash."""

from harness import CLAUDE
from probing import path_without


def test_no_sandbox_stops_only_a_suite_that_declares_a_shell(project, model, tmp_path):
    project.env["PATH"] = path_without("bwrap", tmp_path / "bin")
    project.case("writes", allowed_tools=["Write"])
    project.case("shell", allowed_tools=["Bash(ls)"])
    declared = ("--eval-claude", CLAUDE, "--eval-allow-tools", "declared")

    project.one_arm(*declared, "-n2").expect(4, "install bubblewrap and socat")
    assert not model.everything_seen

    project.one_arm(*declared, "-k", "writes").expect(0, "1 passed")
