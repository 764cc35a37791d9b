"""skill-creator's files in the dialects that people write."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from suite_files import PLUGIN, entries, failure, write

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.suite.rows import dialects
from pytest_plugin_eval.suite.rows.assertions import grader_for
from pytest_plugin_eval.suite.rows.text_assertions import literal_pattern

SKILL = "skills/changelog"
ROW = {"prompt": "Plan it.", "expectations": ["It lists food"]}


def found(root, content, name="evals.json"):
    write(root, PLUGIN | {"skills/other/SKILL.md": "", f"{SKILL}/evals/{name}": json.dumps(content)})
    return entries(root)


def case_of(root, row):
    (entry,) = found(root, {"evals": [row]})
    return entry.load()


@pytest.mark.parametrize(
    "content",
    [
        [{"query": "Plan it.", "expected_behavior": "It lists food"}],
        {"skill": "changelog", "cases": [{"input": "Plan it.", "assertions": [{"check": "It lists food"}]}]},
        {"testCases": [{"userPrompt": "Plan it.", "expectedBehavior": ["It lists food"]}]},
        {"skills": [{"skill_name": "changelog", "evals": [{"task": "Plan it.", "rubric": "It lists food"}]}]},
        {"evals": {"picnic": ROW}},
        {"assertions": ["It lists food"], "evals": [{"question": "Plan it."}]},
        ROW,
    ],
)
def test_other_spellings_give_the_same_case(tmp_path, content):
    (entry,) = found(tmp_path, content)
    case = entry.load()
    assert (case.prompt, [spec.criteria for spec in case.graders]) == ("Plan it.", ["It lists food"])


@pytest.mark.parametrize(
    "content",
    [
        {
            "about": "x",
            "queries": [{"query": "a", "shouldTrigger": True}, {"query": "b", "shouldTrigger": False}],
        },
        {"should_trigger": ["a"], "should_not_trigger": ["b"]},
        {"positive": [{"prompt": "a"}], "negative": [{"prompt": "b"}]},
        [{"prompt": "a", "expect": "trigger"}, {"prompt": "b", "expect": "no-trigger"}],
        [{"query": "a", "expected_skill": "changelog"}, {"query": "b", "expected_skill": None}],
        [{"query": "a", "should_trigger": "true"}, {"query": "b", "should_not_trigger": True}],
    ],
)
def test_other_spellings_give_the_same_trigger_queries(tmp_path, content):
    cases = [entry.load() for entry in found(tmp_path, content, "triggers.json")]
    assert [(case.prompt, case.awaited_skill, case.graders[0].fires) for case in cases] == [
        ("a", "notes:changelog", True),
        ("b", "notes:changelog", False),
    ]


def test_every_check_of_a_row_reaches_a_grader(tmp_path):
    row = ROW | {
        "assertions": [{"text": "label", "description": "ONE"}, {"text": "TWO", "negate": True}],
        "must_not": ["THREE"],
        "ground_truth": "FOUR",
        "notes": "FIVE",
    }
    criteria = [spec.criteria for spec in case_of(tmp_path, row).graders]
    wanted = ["It lists food", "label\nONE", '"negate": true', '`must_not`: ["THREE"]', "FOUR"]
    assert len(criteria) == len(wanted)
    assert all(part in text for part, text in zip(wanted, criteria, strict=True))


@pytest.mark.parametrize(("fires", "bounds"), [(True, (None, None)), (False, (0, 0))])
def test_an_eval_that_says_whether_the_skill_fires_is_held_to_it(tmp_path, fires, bounds):
    case = case_of(tmp_path, ROW | {"should_trigger": fires})
    spec = case.graders[-1]
    assert (spec.min, spec.max, case.gates.required) == (*bounds, (spec.name,))
    matches = [
        bool(re.search(spec.input_match, f'{{"skill":"{name}"}}'))
        for name in ("notes:changelog", "changelog-2")
    ]
    assert matches == [True, False]


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ({"type": "contains", "value": "a.b"}, {"pattern": r"a\.b", "match": "contains"}),
        (
            {"type": "not_content", "pattern": "(?i)a.b"},
            {"pattern": "a.b", "flags": "i", "match": "not_contains"},
        ),
        ({"not_contains": ["a", "b"]}, {"pattern": "a|b", "match": "not_contains"}),
        ({"type": "file_contains", "path": "x", "value": "a"}, {"target": {"source": "file", "path": "x"}}),
        ({"type": "no_tool_use", "tool": "Bash", "pattern": "rm"}, {"input_match": "rm", "max": 0}),
        ({"type": "file_exists", "path": "x", "weight": 2}, {"path": "x", "weight": 2}),
        # Looked for as they are, these words would never be found, and so would always pass.
        ({"type": "not_contains", "text": "any secrets"}, {"type": "expectation"}),
        ({"type": "not_contains", "text": "没有占位符"}, {"type": "expectation"}),
    ],
)
def test_typed_assertions(written, wanted):
    assert grader_for(written, "g").model_dump().items() >= wanted.items()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"assertions": [{"type": "json_schema", "schema": {"a": 1}}]}, "of type 'json_schema' cannot be"),
        ({"assertions": [{"type": "contains", "value": "a", "negate": True}]}, "cannot be checked"),
        ({"assertions": [{"type": "contains", "value": ["a", "b"]}]}, "cannot be checked"),
        ({"assertions": [{"text": "Tests pass", "command": "make test"}]}, "runs code"),
        ({"assertions": [{"type": "not_regex", "pattern": r"\Aa"}]}, "JavaScript reads otherwise"),
        ({"assertions": [None]}, "must be a text"),
        ({"asertions": ["a"]}, "did you mean 'assertions'?"),
        ({"verify": "make test"}, "for another tool"),
        ({"setup": ["git init"]}, "cannot be played"),
        ({"expected_skill": "absent"}, "expects the skill 'absent'"),
        ({"files": [{"path": "../x", "content": ""}]}, "not a path inside the workspace"),
        ({"files": [{"path": "/x", "content": ""}]}, "not a path inside the workspace"),
        ({"files": {"a": "", "a/b": ""}}, "both a file and a folder"),
        ({"files": [{"path": "x", "content": "eA==", "encoding": "base64"}]}, "must be a path"),
    ],
)
def test_what_cannot_be_read_fails_its_row_alone(tmp_path, change, message):
    wrong, right = found(tmp_path, {"evals": [ROW | change, ROW]})
    assert message in failure(wrong.load)[0]
    assert right.load().prompt == "Plan it."


def test_a_repeated_key_does_not_drop_expectations(tmp_path):
    text = '{"evals": [{"prompt": "x", "expectations": ["a"], "expectations": ["b"]}]}'
    write(tmp_path, PLUGIN | {f"{SKILL}/evals/evals.json": text})
    assert "'expectations' is written twice" in failure(entries(tmp_path)[0].load)[0]


def test_a_file_with_no_readable_row_is_one_error(tmp_path):
    (entry,) = found(tmp_path, {"evals": [{"id": number, "stimulus": "x"} for number in range(40)]})
    (message,) = failure(entry.load)
    assert "no 'prompt' (it has id, stimulus)" in message
    assert "none of the file's 40 entries" in message


@pytest.mark.parametrize(
    ("prompt", "told"),
    [
        ("Use the data.", "Use the data.\n\nInput files:\n- data/\n- a.csv"),
        ("Use data/ and a.csv.bak", "Use data/ and a.csv.bak\n\nInput files:\n- data/\n- a.csv"),
    ],
)
def test_input_files_follow_the_prompt(tmp_path, prompt, told):
    write(tmp_path, {f"{SKILL}/data/b.txt": ""})
    case = case_of(tmp_path, ROW | {"prompt": prompt, "files": ["data", {"path": "./a.csv", "content": "1"}]})
    assert (case.prompt, case.inline_files, list(case.workspace_files)) == (
        told,
        {"a.csv": "1"},
        ["data/b.txt"],
    )


def test_a_prompt_that_names_its_files_is_left_as_it_is(tmp_path):
    row = ROW | {"prompt": "Sum a.csv.", "files": {"a.csv": "1"}}
    assert case_of(tmp_path, row).prompt == "Sum a.csv."


def test_a_skill_with_scripts_asks_for_bash(tmp_path):
    assert "Bash" not in case_of(tmp_path, ROW).allowed_tools
    write(tmp_path, {f"{SKILL}/scripts/run.py": ""})
    assert "Bash" in case_of(tmp_path, ROW).allowed_tools


def test_queries_for_an_absent_skill_are_not_held_against_the_only_one(tmp_path):
    content = {"skill_name": "absent", "evals": [{"query": "x", "should_trigger": False}]}
    write(tmp_path, PLUGIN | {"evals/trigger-evals.json": json.dumps(content)})
    assert "belongs to no one skill" in failure(entries(tmp_path)[0].load)[0]


KEYS = st.sampled_from(
    [
        *dialects.PROMPT_KEYS[:2],
        *("evals", "skill", "files", "path", "content", "assertions", "type", "text", "value", "pattern"),
        *("should_trigger", "expected", "expected_skill", "weight", "flags", "tool", "max_turns", "contains"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 2.5, "", " ", "\0", "a", "contains", "regex", "tool_use", "changelog"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_any_row_loads_with_a_grader_or_is_refused(tmp_path_factory, fields):
    (entry,) = found(tmp_path_factory.mktemp("row"), {"evals": [{"prompt": "x"} | fields]})
    try:
        case = entry.load()
    except LoadError as error:
        problems = error.problems
    else:
        assert case.graders
        assert case.prompt
        return
    assert all(problem.path.name == "evals.json" for problem in problems)


@settings(derandomize=True, database=None)
@given(st.text(min_size=1))
def test_a_literal_matches_itself(text):
    assert re.fullmatch(literal_pattern(text), text)
