"""A stored run is passed over when a file changes that its programs may have opened by themselves."""

import os
from dataclasses import replace

from pytest_plugin_eval import Run
from pytest_plugin_eval.agent.inputs import machine_files, surroundings
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import PROGRAMS
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.loading import entries_in


def test_settings_and_editable_code_are_inputs_but_the_plugins_is_not(project, tmp_path, monkeypatch):
    project.case("a")
    suite = Suite(root=project.root, eval_dir=project.root / "evals", plugin=read_plugin(project.root))
    [entry] = entries_in(suite.eval_dir / "a/prompt.md", suite)
    planner = Planner(Settings(allow_tools=("Bash",)))
    job = planner.job(planner.plan("a", entry.load()), Arm.WITHOUT, tmp_path)
    project.write(tmp_path / "env/lib/python3.11/site-packages/tools.pth", f"{tmp_path}/code\n{project.root}")
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"))
    monkeypatch.setattr(machine_files, "SETTINGS_FOLDERS", (str(tmp_path / "etc"),))
    inputs = [tmp_path / "etc/tool/rates.conf", tmp_path / "code/tool/__init__.py"]
    others = [tmp_path / "etc/hostname", project.root / "own.py"]
    for file in (*inputs, *others):
        project.write(file, "20").chmod(0o644)

    def listed():
        surroundings._settings.cache_clear()  # as in a new session
        surroundings._states_below.cache_clear()
        return surroundings.surroundings(job)[PROGRAMS]

    for file in (*inputs, *others):
        before = listed()
        file.write_text("35")
        assert (listed() != before) is (file in inputs), file


def test_a_file_that_a_script_names_is_followed(tmp_path, monkeypatch):
    prices, program = tmp_path / "prices.txt", tmp_path / "bin/price"
    program.parent.mkdir()
    program.write_text(f"#!sh\ncat {prices}")
    program.chmod(0o755)
    prices.write_text("20")
    monkeypatch.setenv("PATH", str(program.parent))

    def changed(command, **files):
        run = Run.sample(tool_calls=[ToolCall(name="Bash", input={"command": command})], files=files)
        return surroundings.changed_since_named(replace(run, started_at="2020-01-01T00:00:00.000Z"))

    assert changed("price socks") == changed("make", Makefile=f"all:\n\tcat {prices}") == prices
    assert changed("ls", notes=f"See {prices}") is None
    os.utime(prices, (0, 0))
    assert changed("price socks") is None
