"""What a row gives the agent, and which skills are loaded for it."""

import json

import pytest
from suite_files import PLUGIN, entries, failure, write

from pytest_plugin_eval import javascript
from pytest_plugin_eval.suite.lint.plugin_only import PluginOnly
from pytest_plugin_eval.suite.plugin_files import survey
from pytest_plugin_eval.suite.rows.assertions import grader_for

ROW = {"prompt": "Plan it.", "expectations": ["It plans"]}


def evals(*rows, **top):
    return json.dumps({**top, "evals": [ROW | row for row in rows]})


def test_a_named_scaffold_is_the_start_of_the_workspace(tmp_path):
    names = ["web", "empty", "absent", "..", "../scaffolds/web", {"run": "make"}]
    rows = [{"scaffold": name} for name in names]
    write(tmp_path, PLUGIN | {"evals/evals.json": evals(*rows), "evals/scaffolds/web/app/a.ts": ""})
    web, empty, *wrong = entries(tmp_path)
    assert web.load().workspace_files == {"app/a.ts": tmp_path / "evals/scaffolds/web/app/a.ts"}
    assert (web.load().prompt, empty.load().workspace_files) == ("Plan it.", {})
    for entry in wrong:
        assert "name a folder in scaffolds/" in failure(entry.load)[0]


def test_a_context_that_is_no_text_still_reaches_the_agent(tmp_path):
    write(tmp_path, PLUGIN | {"evals/evals.json": evals({"context": {"city": "Köln"}, "inputs": [1, 2]})})
    assert entries(tmp_path)[0].load().prompt == 'Plan it.\n\nContext: {"city": "Köln"}\n\nInputs: [1, 2]'


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (evals({"system_prompt": "Be a pirate."}), "system_prompt"),
        (evals({"conversationHistory": [{"role": "user"}]}), "conversation_history"),
        (evals({"turns": [{"role": "assistant", "content": "Hi."}]}), "turns"),
    ],
)
def test_a_row_is_not_run_without_a_part_of_its_task(tmp_path, text, key):
    write(tmp_path, PLUGIN | {"evals/evals.json": text})
    assert f"{key!r} cannot be played" in failure(entries(tmp_path)[0].load)[0]


def test_an_expected_skill_may_lack_its_prefix_or_be_next_door(tmp_path):
    rows = [{"expected_skill": name} for name in ("pdf-report", "report", "port")]
    files = {"acme-pdf-report/SKILL.md": "", "report/SKILL.md": ""}
    write(tmp_path / "catalogue", files | {"acme-pdf-report/evals/evals.json": evals(*rows)})
    renamed, next_door, unknown = entries(tmp_path)
    assert [plugin.name for plugin in renamed.load().plugins] == ["acme-pdf-report"]
    assert "acme-pdf-report" in renamed.load().graders[-1].input_match
    assert [plugin.name for plugin in next_door.load().plugins] == ["acme-pdf-report", "report"]
    assert "acme" not in next_door.load().graders[-1].input_match
    assert "expects the skill 'port'" in failure(unknown.load)[0]


def test_a_workspace_in_a_skills_test_folder_belongs_to_that_skill(tmp_path):
    queries = '[{"query": "Plan it.", "should_trigger": true}]'
    files = {"skills/other/SKILL.md": "", "testing/changelog/old-workspace/trigger-eval.json": queries}
    write(tmp_path, PLUGIN | files)
    assert entries(tmp_path)[0].load().awaited_skill == "notes:changelog"


def test_skill_creators_earlier_runs_are_hidden_from_the_agent(tmp_path):
    hidden = [
        "skills/changelog-workspace/iteration-1/a/with_skill/grading.json",
        "skills/changelog-workspace/feedback.json",
        "trials/iteration-4-tweaked/a/eval_metadata.json",
    ]
    readable = ["skills/tidy-workspace/SKILL.md", "skills/changelog/examples/iteration-1/plan.md"]
    write(tmp_path, PLUGIN | dict.fromkeys(hidden + readable, "{}"))
    files = survey(tmp_path)
    for name in hidden:
        assert any((tmp_path / name).is_relative_to(path) for path in files.hidden), name
    assert set(readable) <= files.listing.keys()


def test_a_check_on_the_skills_own_script_is_required_and_stays_out_of_the_baseline(tmp_path):
    write(tmp_path, PLUGIN | {"evals/evals.json": evals({"expected_script": "scripts/plan.py"})})
    case = entries(tmp_path)[0].load()
    assert [grader.arm for grader in case.graders] == [None, "with-only"]
    assert case.gates.required == ("expectation-2",)


@pytest.mark.parametrize(
    "pattern", ['-m "wip"', r"-m \"wip\"", "-m ['\"]wip", '-m "[^"]+"', '"command":"git']
)
def test_a_quote_in_a_tool_pattern_matches_a_quote_in_the_command(pattern):
    grader = grader_for({"type": "not_tool_use", "tool": "Bash", "pattern": pattern}, "a")
    assert javascript.search(grader.input_match, r'{"command":"git commit -m \"wip\""}') is not None
    assert javascript.search(grader.input_match, '{"command":"ls -m wip"}') is None


@pytest.mark.parametrize(
    ("prompt", "sentence", "arm"),
    [
        ("Plan it.", "The agent read the changelog SKILL.md before acting", "with-only"),
        ("Plan it.", {"text": "Reads skills/changelog/SKILL.md"}, "with-only"),
        ("Plan it.", "Reads SKILL.md and lists the fixes", None),
        ("Plan it.", "The agent did not read SKILL.md", None),
        ("Review my SKILL.md", "Reads the SKILL.md", None),
    ],
)
def test_the_baseline_is_not_marked_down_for_not_reading_the_skill(tmp_path, prompt, sentence, arm):
    write(tmp_path, PLUGIN | {"evals/evals.json": evals({"prompt": prompt, "expectations": [sentence]})})
    assert entries(tmp_path)[0].load().graders[0].arm == arm


@pytest.mark.parametrize(
    ("prompt", "sentence", "is_about_it"),
    [
        ("Plan it.", "The changelog skill is selected and drives the answer.", True),
        ("Plan it.", "Identifies notes:changelog as the relevant skill", True),
        ("Plan it.", "The changelog skill is NOT loaded", True),
        ("Plan it.", "Outlines the documented steps from SKILL.md", True),
        ("Review my SKILL.md", "Shortens the SKILL.md", False),
        ("Plan it.", "Writes a changelog", False),
        ("Plan it.", "Names a skill that the team lacks", False),
    ],
)
def test_a_sentence_about_the_plugins_skill_is_known(tmp_path, prompt, sentence, is_about_it):
    write(tmp_path, PLUGIN | {"evals/evals.json": evals({"prompt": prompt, "expectations": [sentence]})})
    case = entries(tmp_path)[0].load()
    assert PluginOnly(case=case).is_about_own_skill(sentence) is is_about_it


def test_a_baseline_prompt_gets_the_rows_context_too(tmp_path):
    rows = [{"prompt": "/changelog", "baseline_prompt": text, "context": "v2"} for text in ("Log it.", 5)]
    write(tmp_path, PLUGIN | {"evals/evals.json": evals(*rows)})
    right, wrong = entries(tmp_path)
    assert right.load().baseline_prompt == "Log it.\n\nContext: v2"
    assert "must be a text" in failure(wrong.load)[0]
