"""A stored baseline stands only while its programs find on the machine what they found."""

import contextlib
import io
import os
import zipfile
from dataclasses import replace

import pytest
from harness import CLAUDE, needs_sandbox

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.agent.inputs.plain_commands import is_plain
from pytest_plugin_eval.agent.replay.documents import without_its_time
from pytest_plugin_eval.agent.replay.taping import TapedModel
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.engine.rechecking import Rechecker
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import REQUEST
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.listings import changed_files
from pytest_plugin_eval.store.replay_notes import read_replay_notes, write_replay_notes
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in


class Session:
    """What a `Rechecker` needs of the controller."""

    def __init__(self, run_folder):
        self._run_folder = run_folder

    def send(self, message):
        write_replay_notes(self._run_folder, message.notes)


class Baseline:
    """Makes a run. Each `why_outdated` is then a later session's, and sets `replays`."""

    def __init__(self, project, runner, arm, *grants):
        project.case("a")
        settings = Settings(allow_tools=grants)
        file = project.root / "evals/a/prompt.md"
        [entry] = entries_in(file, Discovery(settings, project.root).suite_at(file))
        planner = Planner(settings)
        self._job = planner.job(planner.ungraded("a", entry.load()), arm, runner.supervisor.folder)
        self._runner, self._folder = runner, file.parent
        prepared = runner.prepare(self._job)
        taped = TapedModel(self._job, runner.folder)
        run = runner.play(lambda: replace(prepared, job=replace(self._job, source=taped))).run
        self.run = replace(run, fingerprint={REQUEST: "observed"})
        Rechecker(runner, Session(self._folder)).note(Slot("a", arm, 1), self._job, self.run, taped)

    def why_outdated(self):
        self.replays = 0
        rechecker = Rechecker(self._runner, Session(self._folder))
        return rechecker.why_outdated(self._job, self.run, read_replay_notes(self._folder), self._prepare)

    def _prepare(self):
        self.replays += 1
        return self._runner.prepare(self._job)


@pytest.fixture
def runner(project, tmp_path, monkeypatch):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        yield runner


@needs_sandbox
def test_a_file_at_a_computed_path_voids_only_the_run_that_it_changes(project, runner, tmp_path):
    program = '#!/bin/sh\ncat "$0".shown\ncat "$0".log > saved.txt'
    program += (
        "\nmkdir target; touch target/CACHEDIR.TAG; mktemp -u > target/built"  # which differs by chance
    )
    project.write(tmp_path / "bin/price", program).chmod(0o755)
    shown, saved, other = (
        project.write(tmp_path / f"bin/price.{end}", "20") for end in ("shown", "log", "x")
    )
    project.model.agent = [call("Bash", command="price"), "hello"]
    baseline = Baseline(project, runner, Arm.WITHOUT, "Bash")
    assert baseline.run.tool_calls[0].result == "20"

    other.write_text("35")
    assert (baseline.why_outdated(), baseline.replays) == (None, 1)
    saved.write_text("35")  # a log, whose text reaches only the workspace
    assert "now give another result" in baseline.why_outdated()
    saved.write_text("20")
    shown.write_text("35")
    os.utime(shown, (0, 0))
    assert "now give another result" in baseline.why_outdated()
    assert len(project.model.runs) == 1


def test_a_hook_that_reads_something_new_voids_its_run_even_if_chance_hides_that(project, runner, tmp_path):
    rules = project.write(tmp_path / "rules.txt", "Be brief.")
    project.hook("SessionStart", f"cat {rules}")
    baseline = Baseline(project, runner, Arm.WITH)
    assert baseline.why_outdated() is None
    rules.write_text("Be thorough.")
    assert "commands or hooks now give another result" in baseline.why_outdated()

    project.hook("SessionStart", f"mktemp -u; cat {rules}")
    baseline = Baseline(project, runner, Arm.WITH)
    rules.write_text("Be brief.")
    assert "commands or hooks now give another result" in baseline.why_outdated()


def test_a_run_without_programs_is_not_replayed(project, runner):
    project.case("a")
    file = project.root / "evals/a/prompt.md"
    [entry] = entries_in(file, Discovery(Settings(), project.root).suite_at(file))
    planner = Planner(Settings(allow_tools=("Bash",)))
    job = planner.job(planner.ungraded("a", entry.load()), Arm.WITHOUT, project.root)
    assert Rechecker(runner, controller=None).why_outdated(job, Run.sample("hello"), None, None) is None


@pytest.mark.parametrize(
    "command", ["ls -la src/ 2>&1 | head -3", "echo hi > a.txt && cat a.txt 2>/dev/null"]
)
def test_plain_commands(command):
    assert is_plain(command)


@pytest.mark.parametrize(
    "command",
    [
        *(
            "price",
            "ls; ./ls",
            "ls\nmake",
            "ls | python3",
            "PATH=. ls",
            "echo `price`",
            "cat <(price)",
            "date",
        ),
        *("cat $DATA", "cat ../../a", "cat .?/a", "cat /op*/a", "cd /; cat a", "grep -f/opt/a b"),
    ],
)
def test_commands_that_may_look_further(command):
    assert not is_plain(command)


def test_the_notice_names_few_files_and_shortens_long_paths():
    packages = {f"/home/someone/.venv/lib/python3.11/site-packages/{name}.dist-info": "" for name in "abcde"}
    assert changed_files({"/etc/rates": "20"}, {"/etc/rates": "35", **packages}) == (
        "/etc/rates, …/site-packages/a.dist-info added, …/site-packages/b.dist-info added, and 3 more"
    )


def test_a_document_is_compared_without_its_time():
    def book(year, cell):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, text in {"docProps/core.xml": str(year), "xl/sheet1.xml": cell}.items():
                archive.writestr(zipfile.ZipInfo(name, (year, 1, 1, 0, 0, 0)), text)
        return content.getvalue()

    def page(year, text):
        return f"%PDF-1.4 /CreationDate (D:{year}0101000000+00'00') ({text}) /ID\n[<{year}><{year}>]".encode()

    for made in (book, page):
        old, new, other = map(without_its_time, [made(2026, "a"), made(2027, "a"), made(2027, "b")])
        assert old == new != other
