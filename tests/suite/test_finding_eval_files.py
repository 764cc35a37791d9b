"""Which files of many cases are collected, which are named as left out, and which are data."""

import json

import pytest
from suite_files import PLUGIN, case_at, entries, failure, write

from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.left_out import left_out_below
from pytest_plugin_eval.suite.plugin_files import survey

EVALS = json.dumps({"evals": [{"prompt": "Plan it.", "expectations": ["It lists food"]}]})
QUERY = json.dumps({"query": "Plan it.", "should_trigger": True})
QUERIES = f"[{QUERY}]"


def left_out(root):
    problems = left_out_below(root, Discovery(Settings(), root))
    return {problem.path.relative_to(root).as_posix(): problem.message for problem in problems}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("skills/changelog/evals/trigger-evals.json", QUERIES),
        ("skills/changelog/evals/queries.JSON", QUERIES),
        ("skills/changelog/evals/trigger_cases.jsonl", f"\n{QUERY}\n"),
        ("skills/changelog/evals/evals.yaml", "evals:\n- prompt: Plan it.\n  expectations: [It lists food]"),
        ("skills/changelog/evals.json", EVALS),
        ("skills/changelog/tests/behavior-eval.json", EVALS),
        ("skills/changelog-workspace/trigger_eval.json", QUERIES),
        ("skills/changelog-workspace/evals/evals.json", EVALS),
        ("tests/changelog/trigger-eval.json", QUERIES),
        ("evals/changelog-triggers.json", QUERIES),
    ],
)
def test_a_file_is_known_by_its_shape_and_hidden_from_the_agent(tmp_path, name, text):
    write(tmp_path, PLUGIN | {"skills/other/SKILL.md": "", name: text})
    (entry,) = entries(tmp_path)
    assert (entry.load().prompt, entry.load().skill) == ("Plan it.", "notes:changelog")
    assert left_out(tmp_path) == {}
    assert any(entry.file.is_relative_to(path) for path in survey(tmp_path).hidden)


def test_of_dot_claude_only_the_skills_are_searched(tmp_path):
    for folder in (".claude/skills/local", ".claude/worktrees/a/skills/local"):
        write(tmp_path / folder, {"SKILL.md": "", "evals/evals.json": EVALS})
    assert [entry.file for entry in entries(tmp_path)] == [tmp_path / ".claude/skills/local/evals/evals.json"]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("evals/evals.json", '{"tests": [{"vars": {}, "assert": [{"type": "is-json"}]}]}', "not in a form"),
        ("evals/evals.json", '{"cases": [{"input": "a", "expected_output": "b"}]}', "not in a form"),
        ("evals/evals.json", '[{"prompt": "a", "assertions": [{"type": "is-json"}]}]', "is_json"),
        ("evals/more-evals.json", "", "the file is empty"),
        ("evals/trigger-tests.md", "- a", "not in a form"),
        ("evals/fixtures/demo/evals.json", EVALS, "taken for data"),
        ("evals/fixtures/bot/PROMPT.md", "You answer for a shop.", "rename it to prompt.md"),
        ("evals/bot/promt.md", "Hello", "rename it to prompt.md"),
        ("evals/a/evals.json", EVALS, "that case's data"),
        ("docs/old/trigger-evals.json", QUERIES, "in no eval directory"),
    ],
)
def test_a_lookalike_is_named_and_the_cases_beside_it_load(tmp_path, name, text, reason):
    write(tmp_path, PLUGIN | case_at("evals/a") | {name: text})
    assert [entry.load().name for entry in entries(tmp_path)] == ["a"]
    assert list(left_out(tmp_path)) == [name]
    assert reason in left_out(tmp_path)[name]


def test_data_and_results_are_neither_collected_nor_named(tmp_path):
    files = {
        "evals/baseline.json": '{"results": [{"query": "a", "should_trigger": true, "trigger_rate": 1.0}]}',
        "evals/iteration-1/a/eval_metadata.json": '{"prompt": "a", "assertions": ["b"]}',
        "evals/files/orders.json": '[{"id": 1}]',
        "evals/rows.json": EVALS,
        "evals/test_rows.py": 'ROWS = load("rows.json")  # for eval_case',
    }
    write(tmp_path, PLUGIN | files)
    assert (entries(tmp_path), left_out(tmp_path)) == ([], {})


def test_questions_and_answers_outside_a_plugin_are_another_tools(tmp_path):
    write(tmp_path, {"evals/rag-evals.json": '[{"question": "a", "ground_truth": "b"}]'})
    assert not Discovery(Settings(), tmp_path).has_cases(tmp_path)


def test_a_file_that_was_cut_short_is_an_error(tmp_path):
    write(tmp_path, PLUGIN | {"evals/trigger-evals.json": QUERIES[:-2]})
    assert "not valid JSON" in failure(entries(tmp_path)[0].load)[0]


def test_a_suite_in_no_plugin_gets_the_plugin_of_the_skill_that_it_names(tmp_path):
    write(tmp_path / "plugins/notes", PLUGIN)
    text = f"skill_path: src/changelog/SKILL.md\ntrigger_evals: {QUERIES}"
    write(tmp_path, {".git/HEAD": "", "tests/evals/a.eval.yaml": text})
    (entry,) = entries(tmp_path)
    assert entry.load().awaited_skill == "notes:changelog"
