"""A fault of the suite or the plugin is an ERROR with its cause, and never a score."""

import pytest
from fault_suites import NEGATIVE, Sleepers, add, all_runs, by_case, case_of, only_run
from harness import regex

SCAFFOLD = {"context": {"scaffold_script": "setup.sh"}}


def test_scaffolds_that_fail_hang_or_leave_processes(project, model, tmp_path):
    sleepers = Sleepers()
    scripts = {
        "baseline": f"mkdir {tmp_path}/once 2>/dev/null || {{ echo 'no luck' >&2; exit 3; }}",
        "hangs": f"{sleepers.background}\n{sleepers.foreground}",
        "leaves": f"{sleepers.background}\n{sleepers.foreground} &",
    }
    for name, script in scripts.items():
        add(project, name, yaml=SCAFFOLD)
        project.write(f"evals/{name}/setup.sh", script)
    project.write(
        "conftest.py",
        "from pytest_plugin_eval.agent import workspace\nworkspace.SCAFFOLD_LIMIT_SECONDS = 2\n",
    )

    outcome = project.evals("--eval-scaffold").expect(
        1, "1 passed, 2 errors", "scaffold failed (exit 3): no luck", "scaffold timed out after 2s"
    )

    assert not sleepers.alive()
    assert not outcome.json["partial"]
    assert [run["score"] for run in all_runs(outcome)] == [1, None, None, None, 1, 1]
    assert "delta" not in outcome.case("baseline")["aggregates"]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("skills/greet/SKILL.md", "---\nname: greet\ndescription: [unclosed\n  x: {\n---\nHello.\n"),
        ("hooks/hooks.json", '{"hooks": '),
        (".claude-plugin/plugin.json", '{"name": '),
    ],
    ids=["skill", "hooks", "manifest"],
)
def test_a_plugin_that_does_not_load_costs_nothing(project, model, path, content):
    add(project, "a")
    project.write(path, content)

    project.evals("--eval-mocks", "off").expect(1, path)

    assert not model.runs


def test_hooks_that_block_fail_hang_or_leave_processes(project, model):
    sleepers = Sleepers()
    commands = {
        "blocks": "echo no >&2; exit 2",
        "crashes": "echo 'hook is upset' >&2; exit 1",
        "hangs": f"{sleepers.background} {sleepers.foreground}",
        "leaves": sleepers.background,
        "missing": "no-such-hook-command",
    }
    branches = "\n".join(f"*'Case {name}.'*) {command}\n;;" for name, command in commands.items())
    project.hook("UserPromptSubmit", f'case "$(cat)" in\n{branches}\nesac')
    for name in commands:
        add(project, name, graders=NEGATIVE, timeout_seconds=10 if name == "hangs" else 60)

    outcome = project.one_arm().expect(
        1,
        "1 failed, 2 passed, 2 errors",
        "the model never got a turn",
        "hook is upset",
        "no-such-hook-command",
        "with a hook still running",
        "ended processes that the run left behind: sleep",
    )

    assert not sleepers.alive()
    # The last run is stopped as its hook ends, and its first request may be out by then.
    assert [case for case in map(case_of, model.runs) if case != "missing"] == ["crashes", "leaves"]
    assert "could not run on this machine" in only_run(outcome, "missing")["error"]
    assert only_run(outcome, "missing")["score"] is None
    assert (only_run(outcome, "blocks")["score"], only_run(outcome, "hangs")["score"]) == (0, None)


def test_a_broken_grader_or_case_file_spoils_its_own_case_alone(project, model):
    add(project, "backtracks", graders={"leak": regex(r"(\w+\s?)+;|SECRET", match="not_contains")})
    add(project, "raises")
    add(project, "sound")
    project.write(
        "evals/raises/graders/checks.py",
        "import time\nfrom pytest_plugin_eval import grader\n\n@grader\ndef divides(run):\n    1 / 0\n\n"
        "@grader(timeout_seconds=0.1)\ndef sleeps(run):\n    time.sleep(60)\n",
    )
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    project.write("evals/bomb/case.yaml", f"a0: &a0 [x]\n{aliases}")
    project.write("evals/deep/case.yaml", "tags: " + "[" * 50_000 + "]" * 50_000)
    project.write(
        "conftest.py", "from pytest_plugin_eval import javascript\njavascript.REGEX_LIMIT_SECONDS = 1\n"
    )
    model.agent = by_case(
        backtracks="Here is one ordinary sentence that goes on and then gives the SECRET away"
    )

    outcome = project.one_arm().expect(
        1, "1 passed, 4 errors", "still matching after 1 s", "ZeroDivisionError", "timed out after 0.1s"
    )

    assert [(run["ending"], run["score"]) for run in all_runs(outcome)][:2] == [("broken", None)] * 2
    assert [error["case"] for error in outcome.json["loadErrors"]] == ["bomb", "deep"]
    assert (outcome.json["aggregates"]["casesTotal"], outcome.json["partial"]) == (5, False)


def test_a_scaffold_that_gives_its_reason_on_standard_output_is_quoted(project):
    add(project, "a", yaml=SCAFFOLD)
    project.write("evals/a/setup.sh", "echo nothing to commit; exit 1")

    project.one_arm("--eval-scaffold").expect(1, "scaffold failed (exit 1): nothing to commit")
