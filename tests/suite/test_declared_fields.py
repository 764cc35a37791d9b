"""One line in `Case` is all that a new field needs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from suite_files import HEADER, PLUGIN, case_at, fenced, write

import pytest_plugin_eval

NEW_FIELD = "    patience: int = field(default=2, metadata=written(rules.whole_number(1, 9), Block.PYTEST))\n"
PRELUDE = """
import json, sys
from pathlib import Path
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.suite.loading import case_from_fields, entries_in

root = Path(sys.argv[1])
suite = Suite(root=root, eval_dir=root / "evals", plugin=None)

def entry(name):
    return entries_in(root / "evals" / name / "prompt.md", suite)[0]
"""
DESCRIBE = """
from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.model.case import NUMBER_FIELDS
from pytest_plugin_eval.model.grants import Grants
from pytest_plugin_eval.suite.case_inputs import content_inputs

def describe(load):
    try:
        case = load()
    except LoadError as error:
        return [problem.message for problem in error.problems]
    job = Job(case=case, grants=Grants())
    return {
        "value": getattr(case, "patience", None),
        "fingerprint": fingerprint(job, workspace=None, env={}, claude_version="", credentials=None),
        "content": content_inputs(case),
    }

found = {folder.name: describe(entry(folder.name).load) for folder in suite.eval_dir.iterdir()}
given = {"prompt": "Say hello", "patience": 5}
found["python"] = describe(lambda: case_from_fields(given, name="t", file=root / "t.py", line=1, suite=suite))
print(json.dumps({**found, "numbers": NUMBER_FIELDS}))
"""
FILES = {
    "unset/prompt.md": "Say hello",
    "default/prompt.md": fenced("patience: 2", "Say hello"),
    "frontmatter/prompt.md": fenced("patience: 5", "Say hello"),
    "too-large/prompt.md": fenced("patience: 10", "Say hello"),
    "yaml/case.yaml": HEADER + "pytest:\n  patience: 5\n",
    "misplaced/case.yaml": HEADER + "patience: 5\n",
}


def output_of(program, root, packages):
    command = [sys.executable, "-c", PRELUDE + program, str(root)]
    return json.loads(subprocess.run(command, cwd=packages, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("plugin")
    write(root, PLUGIN)
    for name, text in FILES.items():
        write(root / "evals", case_at(Path(name).parent) | {name: text})
    return root


@pytest.fixture(scope="module")
def with_new_field(root, tmp_path_factory):
    """What a copy of the package makes of the cases, once the field is declared in it."""
    packages = tmp_path_factory.mktemp("packages")
    copy = shutil.copytree(Path(pytest_plugin_eval.__file__).parent, packages / "pytest_plugin_eval")
    source = (copy / "model/case.py").read_text("utf-8")
    anchor = "    source: Source\n"
    (copy / "model/case.py").write_text(source.replace(anchor, anchor + NEW_FIELD), "utf-8")
    return output_of(DESCRIBE, root, packages)


@pytest.mark.parametrize("place", ["frontmatter", "yaml", "python"])
def test_a_new_field_is_read_and_hashed_wherever_it_stands(with_new_field, place):
    case, unset = with_new_field[place], with_new_field["unset"]
    assert case["value"] == 5
    assert case["fingerprint"].keys() - unset["fingerprint"].keys() == {"patience"}
    assert case["content"] == [["patience", 5]]


def test_a_new_field_at_its_default_changes_no_hash(with_new_field, root):
    before = output_of(DESCRIBE, root, root)["unset"]
    assert before["content"] == []
    assert with_new_field["unset"] == with_new_field["default"] == {**before, "value": 2}


def test_a_new_field_has_its_rule_and_its_place(with_new_field):
    assert with_new_field["too-large"] == ["'patience' must be at most 9, not 10"]
    assert with_new_field["misplaced"] == ["'patience' has no effect; move it under `pytest:`"]
    assert "patience" in with_new_field["numbers"]


def test_pydantic_is_imported_only_when_a_case_is_loaded(root):
    program = """
listed = entry("unset")
when_listed = "pydantic" in sys.modules
listed.load()
print(json.dumps([when_listed, "pydantic" in sys.modules]))
"""
    assert output_of(program, root, root) == [False, True]
