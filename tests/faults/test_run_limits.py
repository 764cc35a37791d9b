"""Large runs work, and runs past a limit are refused."""

from fault_suites import add, by_case, only_run
from harness import llm, regex

SCAFFOLD = {"context": {"scaffold_script": "setup.sh"}}


def test_a_20_mb_reply_and_5000_files_reach_the_controller(project, model):
    add(project, "long", graders={"end": regex("THE END$"), "tone": llm()})
    add(project, "many", yaml=SCAFFOLD, graders={"none_made": regex("^$", target="files")})
    project.write("evals/many/setup.sh", "for n in $(seq 5000); do echo $n > $n.txt; done")
    project.write(
        "conftest.py",
        "def pytest_eval_judge(request):\n    return 'PASS' if 'THE END' in request.evidence else 'FAIL'\n",
    )
    model.agent = by_case(long="word " * 4_000_000 + "THE END")

    outcome = project.one_arm("--eval-scaffold", "-n1").expect(0, "the judge saw shortened evidence")

    judged = only_run(outcome, "long")["graders"][1]
    assert judged["evidenceCut"]
    assert 300_000 < len(judged["evidence"]) < 300_100
    assert "characters left out" in judged["evidence"]
    assert len(list((outcome.folder / "files").iterdir())) > 5000
    assert (outcome.folder / "report.html").stat().st_size < 2_000_000


LOW_LIMITS = """
from pytest_plugin_eval.agent import workspace
from pytest_plugin_eval.agent.stream import monitor
monitor.MAX_TRACE_BYTES = 1 << 20
workspace.MAX_FILES = 50
"""


def test_a_run_past_a_limit_is_an_error(project, model):
    project.write("conftest.py", LOW_LIMITS)
    add(project, "trace")
    add(project, "made", env={"EVAL_SIZE": "100G"})
    for name, script in {"files": "touch $(seq 51)", "sparse": "truncate -s 100G huge"}.items():
        add(project, name, yaml=SCAFFOLD)
        project.write(f"evals/{name}/setup.sh", script)
    project.hook("Stop", "truncate -s ${EVAL_SIZE:-0} made.bin")
    model.agent = by_case(trace="hello " * 400_000)

    outcome = project.one_arm("--eval-scaffold").expect(1, "4 errors")

    assert "the trace is past its limit of 1 MiB" in only_run(outcome, "trace")["error"]
    for name, culprit in {"files": "50 files", "sparse": "at huge", "made": "at made.bin"}.items():
        assert culprit in only_run(outcome, name)["error"]
    assert len(model.runs) == 2


def test_a_link_out_of_the_workspace_or_a_pipe_is_never_read(project, model, tmp_path):
    (tmp_path / "outside").write_text("canary-content")
    project.hook("Stop", f"ln -s {tmp_path}/outside link; mkfifo pipe")
    add(
        project,
        "a",
        graders={name: regex("canary", target={"source": "file", "path": name}) for name in ("link", "pipe")},
    )

    outcome = project.one_arm().expect(1, "link leads out of the workspace", "no file pipe")

    assert only_run(outcome)["score"] == 0
    assert not any(
        b"canary-content" in path.read_bytes() for path in outcome.folder.rglob("*") if path.is_file()
    )
