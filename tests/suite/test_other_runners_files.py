"""Files written for other runners load whole, or are left out with the cause."""

import json

import pytest
from suite_files import PLUGIN, entries, failure, write

from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.left_out import left_out_below

EVALS = "skills/changelog/evals"
ENTRY = {"id": 1, "prompt": "Plan it.", "expectations": ["It lists food"]}
RECORD = {"eval_id": 1, "eval_name": "menu", "prompt": "Plan it.", "assertions": ["It lists drinks"]}


def left_out(root):
    return [problem.message for problem in left_out_below(root, Discovery(Settings(), root))]


def write_record(root, entry, record):
    listing = json.dumps({"evals": [entry]})
    write(root, PLUGIN | {f"{EVALS}/evals.json": listing, f"{EVALS}/details/1.json": json.dumps(record)})


def test_a_file_that_adds_checks_to_an_entry_has_them_graded(tmp_path):
    write_record(tmp_path, ENTRY, RECORD | {"common_mistakes": "Forgets the cups"})
    cases = {entry.name: entry.load() for entry in entries(tmp_path)}
    assert sorted(cases) == ["changelog-1", "details-menu"]
    drinks, mistakes = cases["details-menu"].graders
    assert drinks.criteria == "It lists drinks"
    assert "`common_mistakes`: Forgets the cups" in mistakes.criteria
    assert cases["details-menu"].skill == "notes:changelog"
    assert left_out(tmp_path) == []


@pytest.mark.parametrize(
    ("in_entry", "in_record", "cause"),
    [
        ({}, {"assertions": ["It lists food"]}, "record of one eval"),
        ({}, {"prompt": "An older prompt."}, "record of one eval"),
        ({"files": [{"path": "a.txt", "content": "a"}]}, {}, "record of one eval"),
        ({"setup": "make"}, {}, "record of one eval"),
        ({}, {"pre_test_setup": ["Start the oven"]}, "'pre_test_setup' cannot be played"),
        ({}, {"post_test_validation": ["Taste it"]}, "'post_test_validation' is a check for another tool"),
    ],
)
def test_a_copy_or_a_part_of_an_entry_is_not_run(tmp_path, in_entry, in_record, cause):
    write_record(tmp_path, ENTRY | in_entry, RECORD | in_record)
    assert [entry.name for entry in entries(tmp_path)] == ["changelog-1"]
    (message,) = left_out(tmp_path)
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"prompt": "a", "expected": {"build_command": "make"}}, "'build_command' runs code"),
        ({"tests": [{"input": "a", "setup": ["mkdir b"], "expects": ["c"]}]}, "'setup' cannot be played"),
        ({"task": "a", "assertions": [{"kind": "json_path"}]}, "of type 'json_path' cannot be checked"),
        ({"expects": [{"query": "a", "checks": ["b"]}]}, "'expects' lists steps for another runner"),
    ],
)
def test_the_warning_says_what_needs_another_runner(tmp_path, content, cause):
    write(tmp_path, PLUGIN | {f"{EVALS}/smoke.json": json.dumps(content)})
    assert entries(tmp_path) == []
    (message,) = left_out(tmp_path)
    assert cause in message


@pytest.mark.parametrize("check", [{"test_command": "make"}, {"expected": {"test_command": "make"}}])
def test_a_command_is_neither_dropped_nor_left_to_the_judge(tmp_path, check):
    write(tmp_path, PLUGIN | {f"{EVALS}/evals.json": json.dumps({"evals": [ENTRY | check]})})
    assert "'test_command' runs code" in failure(entries(tmp_path)[0].load)[0]


def write_outside_plugins(root, plugin_dir):
    for name in ("notes", "other"):
        write(root / "built" / name, PLUGIN | {".claude-plugin/plugin.json": json.dumps({"name": name})})
    content = {"plugin_dir": plugin_dir, "evals": [ENTRY]}
    write(root, {".git/HEAD": "", "tests/evals/evals.json": json.dumps(content)})


def test_plugin_dir_names_the_plugin_unless_the_user_does(tmp_path):
    write_outside_plugins(tmp_path, "built/notes")
    assert [plugin.name for plugin in entries(tmp_path)[0].load().plugins] == ["notes"]
    assert [plugin.name for plugin in entries(tmp_path, plugin="built/other")[0].load().plugins] == ["other"]


@pytest.mark.parametrize("plugin_dir", ["built/missing", "../elsewhere"])
def test_plugin_dir_must_be_a_plugin_of_the_repository(tmp_path, plugin_dir):
    write(tmp_path / "elsewhere", PLUGIN)
    write_outside_plugins(tmp_path / "repository", plugin_dir)
    assert "no plugin of this repository" in failure(entries(tmp_path / "repository")[0].load)[0]


def test_a_link_to_the_manifest_that_was_saved_as_text_is_no_manifest(tmp_path):
    files = {
        "skills/changelog/plugin.json": "../../.claude-plugin/plugin.json",
        f"{EVALS}/evals.json": json.dumps({"evals": [ENTRY]}),
    }
    write(tmp_path, PLUGIN | files)
    assert [plugin.path for plugin in entries(tmp_path)[0].load().plugins] == [tmp_path]


def test_an_eval_file_that_is_a_link_saved_as_text_is_told_so(tmp_path):
    write(tmp_path, PLUGIN | {f"{EVALS}/evals.json": "../../../shared/evals.json"})
    assert "restore the link" in failure(entries(tmp_path)[0].load)[0]


def test_plugin_dir_does_not_stand_in_for_a_skill_that_it_lacks(tmp_path):
    write_outside_plugins(tmp_path, "built/notes")
    content = {"plugin_dir": "built/notes", "skill_name": "picnic", "evals": [ENTRY]}
    write(tmp_path, {"skills/picnic/SKILL.md": "", "tests/evals/evals.json": json.dumps(content)})
    assert entries(tmp_path)[0].load().skill.endswith(":picnic")
