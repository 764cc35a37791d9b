"""What every pytest run loads: the options, and as little else as can be."""

import dataclasses
import subprocess
import sys
import typing

from pytest_plugin_eval.adapter.options import OPTIONS
from pytest_plugin_eval.settings import Settings

RUN_AND_LIST_MODULES = """
import sys, pytest
assert pytest.main(["-q"]) == 0
print(*sorted(name for name in sys.modules if name.startswith("pytest_plugin_eval.")))
"""


def test_each_option_has_its_setting_and_the_same_choices():
    assert {option.setting for option in OPTIONS} == {field.name for field in dataclasses.fields(Settings)}
    types = typing.get_type_hints(Settings)
    for option in OPTIONS:
        if "|" in option.metavar:
            declared = types[option.setting]
            if typing.get_origin(declared) is not typing.Literal:
                declared = typing.get_args(declared)[0]
            assert option.metavar.split("|") == list(typing.get_args(declared))


def test_a_plugins_ordinary_tests_load_only_the_entry_module(tmp_path):
    (tmp_path / ".claude-plugin").mkdir()
    (tmp_path / ".claude-plugin/plugin.json").write_text('{"name": "notes"}')
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_evaluate.py").write_text("def test_it(): pass")
    done = subprocess.run(
        [sys.executable, "-c", RUN_AND_LIST_MODULES], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    loaded = {name.rpartition(".")[2] for name in done.stdout.splitlines()[-1].split()}
    assert loaded == {"adapter", "entry", "hooks", "options"}
