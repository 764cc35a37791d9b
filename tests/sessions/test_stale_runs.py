"""A stored run stands in only for the same experiment, and paid work is not voided by accident."""

import json
import os
import shutil
import sys
import time
from types import SimpleNamespace

from harness import CLAUDE, has_plugin, regex, streamed

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.agent.inputs.observation import answering_model
from pytest_plugin_eval.agent.inputs.surroundings import changed_since_named, surroundings
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.runner import timestamp
from pytest_plugin_eval.engine.run_inputs import may_reuse
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.fingerprint import PROGRAMS, REQUEST, hash_of
from pytest_plugin_eval.model.grants import parse_rules, resolve_grants
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.index import IndexEntry, session_line
from pytest_plugin_eval.store.reuse import StoredRuns, Wanted

BASELINE = Slot("evals/test_a.py::test_a", Arm.WITHOUT, 1)
OLD_HASH = "4f0fc2cd665f9a2059405fb176eea418c4d83d30f048632f576f52332c48b74e"
TODAY = {"prompt": "p", REQUEST: "r", "date": "today", PROGRAMS: "these"}


def baseline_was_reused(outcome):
    return "reusedFrom" in outcome.case()["arms"]["without"][0]


def stored_runs(folder, settings, *entries):
    lines = []
    for fields in entries:
        usual = {
            "id": "1",
            "path": "run",
            "started_at": timestamp(),
            "ending": "finished",
            "fingerprint": TODAY,
        }
        lines.append(IndexEntry(**{**BASELINE._asdict(), **usual, **fields}).line())
    (folder / "stored-runs.jsonl").write_text("".join(lines))
    return StoredRuns([folder], settings, [], folder)


def test_what_the_default_passes_over_is_still_resumed(tmp_path):
    def is_taken(settings, **fields):
        return bool(stored_runs(tmp_path, settings, fields).take(BASELINE, Wanted(fingerprint=TODAY)))

    assert is_taken(Settings())
    assert is_taken(Settings(), ending="turn_limit")
    for fields in (
        {"ending": "time_limit"},
        {"fingerprint": TODAY | {"date": "yesterday"}},
        {"fingerprint": TODAY | {PROGRAMS: "others"}},
        {"fingerprint": TODAY | {REQUEST: ""}},
    ):
        assert not is_taken(Settings(), **fields), fields
        assert is_taken(Settings(reuse="all"), **fields), fields
    assert not is_taken(Settings(reuse="all"), fingerprint=TODAY | {REQUEST: "another"})


def test_the_runs_of_an_earlier_model_are_regraded(tmp_path):
    haiku, sonnet = ({"model": name, REQUEST: name} for name in ("haiku", "sonnet"))
    earlier = {"id": "1", "path": "earlier", "fingerprint": haiku, "started_at": "2027-01-01"}
    runs = stored_runs(tmp_path, Settings(regrade=True), earlier, {"id": "2", "fingerprint": sonnet})

    assert runs.take(BASELINE, Wanted(fingerprint={"model": "haiku"})) == tmp_path / "earlier"


def test_a_regrade_does_not_fill_a_slot_that_a_session_left_missing(tmp_path):
    stored_runs(tmp_path, Settings(), {"started_at": "2027-01-01"})
    index = tmp_path / "stored-runs.jsonl"
    old_run = index.read_text()
    stopped = session_line("2027-01-02", {BASELINE: "2027-01-02"})
    index.write_text(old_run + stopped + session_line("2027-01-03", {}) + old_run)

    runs = StoredRuns([tmp_path], Settings(reuse="all"), [], tmp_path)

    assert runs.take(BASELINE, Wanted(fingerprint=TODAY)) is None


def test_twin_cases_share_no_run_but_are_regraded_if_they_once_did(tmp_path):
    (tmp_path / "evals").mkdir()
    (tmp_path / "evals/test_a.py").write_text("def test_a(run): ...\ndef test_b(run): ...\n")
    twin, wanted = BASELINE._replace(case="evals/test_a.py::test_b"), Wanted(fingerprint=TODAY)
    assert stored_runs(tmp_path, Settings(), {}).take(twin, wanted) is None
    shared = stored_runs(tmp_path, Settings(regrade=True), {}, {"case": twin.case})
    assert [bool(shared.take(slot, wanted)) for slot in (BASELINE, twin, twin)] == [True, True, False]


def test_granted_folders_and_programs_are_inputs(tmp_path, monkeypatch):
    def job(*rules):
        suite = SimpleNamespace(eval_dir=tmp_path / "evals")
        case = SimpleNamespace(env={}, suite=suite, plugins_with_dependencies=())
        return Job(case=case, arm=Arm.WITHOUT, grants=resolve_grants((), parse_rules(rules, ""), ()))

    reading = job(f"Read(/{tmp_path}/*.log)")
    (tmp_path / "prices.log").write_text("20")
    before = surroundings(reading)
    (tmp_path / ".prices.log.swp").write_text("x")
    assert surroundings(reading) == before
    (tmp_path / "prices.log").write_text("35")
    assert surroundings(reading) != before
    assert may_reuse(reading, Settings())
    assert not may_reuse(job(f"Edit(/{tmp_path}/**)"), Settings())

    programs = []
    for version in "12":
        (tmp_path / version).mkdir()
        (tmp_path / version / "tool").write_text(f"echo {version}")
        (tmp_path / version / "tool").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / version))
        programs.append(surroundings(job("Bash"))[PROGRAMS])
    assert programs[0] != programs[1]


def test_a_file_that_a_command_named_is_followed(tmp_path):
    (tmp_path / "data").mkdir()
    prices = tmp_path / "data/prices.txt"
    prices.write_text("20")

    def changed(command):
        block = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": command}}
        trace = json.dumps({"type": "assistant", "message": {"id": "1", "content": [block]}})
        return changed_since_named(Run(trace=trace, started_at="2020-01-01T00:00:00.000Z"))

    for path in (prices, prices.parent):
        os.utime(path, (0, 0))
    assert changed(f"cat {prices} > /dev/null; cd /tmp; ls / /tmp/gone/run ./data") is None
    prices.write_text("35")
    assert changed(f"cat '{prices}'") == changed(f"grep -r 5 {prices.parent}") == prices
    prices.unlink()
    assert changed(f"cat {prices}") == prices.parent


def test_what_only_the_first_request_shows_is_a_miss_and_is_observed_once(project, tmp_path):
    """The launcher stands for managed settings, which pytest's environment does not show."""
    launcher, setting, starts = tmp_path / "claude", tmp_path / "setting", tmp_path / "starts"
    launcher.write_text(f'#!/bin/sh\necho "$1" >> {starts}\nexec env $(cat {setting}) {CLAUDE} "$@"\n')
    launcher.chmod(0o755)
    project.case("greet")

    def evaluate(variables, *flags):
        setting.write_text(variables)
        starts.write_text("")
        return project.evals(f"--eval-claude={launcher}", *flags)

    evaluate("TZ=Etc/GMT+12", "-n", "2").expect(0)
    assert starts.read_text().split().count("-p") == 3
    assert not baseline_was_reused(evaluate("TZ=Etc/GMT-14").expect(0, "the date changed"))
    other = evaluate("TZ=Etc/GMT-14 ANTHROPIC_MODEL=haiku").expect(0, "the first request changed")
    assert not baseline_was_reused(other)


def test_arms_that_two_models_answered_give_no_delta(project, model):
    project.case("greet")
    model.agent = lambda request: streamed("hello", model="large" if has_plugin(request) else "small")
    mixed = project.evals().expect(1, "would compare two models")
    assert "delta" not in mixed.case()["aggregates"]
    model.agent = lambda request: streamed("hello", model="large")
    assert not baseline_was_reused(project.evals().expect(0, "they were answered by small"))


def test_a_command_shows_the_model_that_answers_unless_it_chooses_its_own(project):
    project.markdown("commands/plain.md", {"description": "Greets"}, "Greet.")
    project.markdown("commands/quick.md", {"model": "haiku"}, "Greet.")
    case = SimpleNamespace(plugins_with_dependencies=[read_plugin(project.root)])
    trace = json.dumps({"type": "assistant", "message": {"model": "large", "content": []}})

    def seen(prompt, arm):
        return answering_model(Run(trace=trace, prompt=prompt, arm=arm), case)

    assert seen("/demo:plain now", Arm.WITH) == "large"
    assert seen("/demo:quick", Arm.WITH) == seen("/demo:plain", Arm.AGAINST) == ""


def test_damaged_files_are_made_again_and_reused_ones_are_not_linked(project, model):
    project.case("greet", graders={"file": regex("CARD", target={"source": "file", "path": "a.txt"})})
    model.agent = [call("Write", file_path="a.txt", content="CARD"), "hello"]
    flags = ("--eval-allow-tools", "Write")
    project.evals(*flags, "--eval-output-dir", "evals/results/out").expect(0)
    [content] = project.root.glob("evals/results/out/files/*")
    content.write_bytes(b"")
    project.evals(*flags, "--eval-output-dir", "evals/results/out", "--eval-reuse=all").expect(0, "damaged")
    assert content.read_bytes() == b"CARD"
    assert baseline_was_reused(project.evals(*flags).expect(0))
    assert {file.stat().st_nlink for file in project.root.glob("evals/**/*") if file.is_file()} == {1}


def test_strays_and_our_own_log_void_nothing_and_a_change_is_named_before_spending(project, model):
    project.case("greet")
    project.write("skills/greet/rules.md", "One.")
    project.write("evals/mocks/shop/get.md", "A thing.")
    command = f"{sys.executable} -m pytest evals --eval-trust-plugin --eval-reuse all"
    project.finish(project.start("sh", "-c", f"{command} -q > quiet.txt")).expect(0)
    for path in ("skills/greet/.SKILL.md.swp", ".idea/workspace.xml", "evals/greet/graders/.greets.md.swp"):
        project.write(path, "stray")
    for lock in ("evals/greet/graders/.#greets.md", "evals/greet/.#prompt.md", "evals/mocks/shop/.#get.md"):
        (project.root / lock).symlink_to("someone@host.123")
    project.evals("--eval-regrade").expect(0)

    project.write("skills/greet/rules.md", "Two.")
    log, told = project.root / "out.txt", []
    model.agent = lambda request: told.append(log.read_text()) or "hello"
    resumed = project.finish(project.start("sh", "-c", f"{command} | tee out.txt")).expect(0)
    assert baseline_was_reused(resumed)
    [before_the_only_run] = told
    assert "the plugin changed since the last run (skills/greet/rules.md)" in before_the_only_run


def test_a_cases_own_files_have_the_time_of_the_set_up_which_fingerprints_leave_out(tmp_path):
    started = time.time()

    Files.of({"a.txt": "one"}).write_to(tmp_path)

    assert (tmp_path / "a.txt").stat().st_mtime > started - 2


def test_a_hook_that_writes_in_another_order_makes_a_new_baseline(project):
    hook = "def pytest_eval_prepare_workspace(workspace):\n    [(workspace / n).touch() for n in {!r}]"
    project.case("greet")
    project.write("evals/conftest.py", hook.format("ab"))
    project.evals().expect(0)
    assert baseline_was_reused(project.evals().expect(0))

    project.write("evals/conftest.py", "\n" + hook.format("ba"))

    assert not baseline_was_reused(project.evals().expect(0))


def test_regrading_fills_no_workspace_but_notices_what_it_is_made_from(project, tmp_path):
    tally = tmp_path / "tally"
    script = f"cp $(dirname $0)/data.txt .; date +%s%N > stamp; echo scaffold >> {tally}"
    hook = f"import os\ndef pytest_eval_prepare_workspace():\n    os.system(f'echo {{NAME}} >> {tally}')"
    project.write("evals/greet/setup.sh", script)
    project.write("evals/greet/data.txt", "one")
    project.write("evals/conftest.py", f"NAME = 'one'\n{hook}")
    project.case("greet", yaml={"context": {"scaffold_script": "setup.sh"}})
    project.one_arm("--eval-scaffold").expect(0)
    tally.unlink()
    project.markdown("evals/greet/graders/greets.md", regex("hel+o"))
    project.one_arm("--eval-regrade").expect(0, "reused from")
    project.write("evals/greet/data.txt", "two")
    project.write("evals/conftest.py", f"NAME = 'other'\n{hook}")
    project.one_arm("--eval-scaffold", "--eval-regrade").expect(1, "data.txt, pytest_eval_prepare_workspace")
    assert not tally.exists()


def test_a_run_of_the_first_release_is_regraded_though_its_plugin_held_strays(project, request):
    stored = request.config.rootpath / "tests/stored/format-1"
    shutil.rmtree(project.root)
    for source, target in ((".claude-plugin",) * 2, ("suite", "evals"), ("result", "evals/results/old")):
        shutil.copytree(stored / source, project.root / target)
    project.write(".idea/workspace.xml", "counted then")
    project.write("references/sample.txt", "=== test session starts ===\nleft out then")
    index = project.root / "evals/results/old/stored-runs.jsonl"
    entry = json.loads(index.read_text())
    entry["fingerprint"]["plugin"] = hash_of([("demo", OLD_HASH)])  # as 0.1.0 hashed this plugin
    index.write_text(json.dumps(entry) + "\n")
    flags = ("--eval-regrade", "--eval-scripted", "--eval-scaffold", "--eval-allow-tools", "Write")
    project.one_arm(*flags).expect(0, "reused from")
