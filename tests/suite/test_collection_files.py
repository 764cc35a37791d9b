import json

import pytest
from suite_files import PLUGIN, entries, failure, write

TRIGGER = "skills/changelog/evals/trigger-eval.json"
EVALS = "skills/changelog/evals/evals.json"


def rows(root, name, content):
    write(root, PLUGIN | {name: content if isinstance(content, str) else json.dumps(content, indent=1)})
    return entries(root)


def test_routing(tmp_path):
    text = "changelog:\n- What's new in 2.1?\n- What's new in 2.1!\nnotes:changelog: 更新\nnone: [Rename it]"
    found = rows(tmp_path, "evals/routing.yaml", text)
    assert [(entry.name, entry.line, entry.load().graders[0].skill) for entry in found] == [
        ("changelog-whats-new-in-2-1", 2, "notes:changelog"),
        ("changelog-whats-new-in-2-1-2", 3, "notes:changelog"),
        ("notes-changelog-更新", 4, "notes:changelog"),
        ("none-rename-it", 5, None),
    ]
    case = found[0].load()
    assert (case.is_routing, case.gates.threshold, case.prompt) == (True, 0.5, "What's new in 2.1?")
    assert "Skill" in case.allowed_tools


def test_a_wrong_row_fails_alone(tmp_path):
    typo, mapping, cut = rows(tmp_path, "evals/routing.yaml", "changlog: [Hi]\nnone:\n- Fix: it\n- See #12")
    assert failure(typo.load) == ["routing.yaml:1: unknown skill 'changlog'; did you mean 'changelog'?"]
    assert failure(mapping.load) == ["routing.yaml:3: this must be text, not a mapping; put it in quotes"]
    assert failure(cut.load)[0].startswith("routing.yaml:4: the prompt ends before '#12'")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("evals/routing.yaml", "", "has no prompts"),
        ("evals/routing.yaml", "- a", "must map skills to prompts"),
        ("evals/routing.yaml", "none: [a]\nnone: [b]", "'none' is listed twice"),
        (TRIGGER, "[", "not valid JSON"),
        (TRIGGER, {}, "has no prompts"),
        (TRIGGER, [{"query": "x", "should_trigger": "no"}], "'should_trigger' must be true or false"),
        (EVALS, {"evals": []}, "has no prompts"),
        (EVALS, {"evals": [3]}, "must be a mapping"),
        (EVALS, {"evals": [{"prompt": "x"}]}, "nothing to judge"),
        (EVALS, [{"prompt": "x", "assertions": "y", "files": ["absent"]}], "file 'absent' does not exist"),
        (EVALS, [{"prompt": "x", "assertions": "y", "files": ["../../skills"]}], "is outside changelog/"),
        (EVALS, [{"prompt": "x", "assertions": "y", "files": ["evals"]}], "would show the agent"),
    ],
)
def test_broken_files(tmp_path, name, content, message):
    (entry,) = rows(tmp_path, name, content)
    assert message in failure(entry.load)[0]


def test_routing_needs_a_plugin(tmp_path):
    write(tmp_path, {"evals/routing.yaml": "none: [Hi]"})
    assert "pass --eval-plugin" in failure(entries(tmp_path)[0].load)[0]


@pytest.mark.parametrize("name", [TRIGGER, "evals/changelog/trigger-eval.json"])
def test_trigger_eval(tmp_path, name):
    write(tmp_path, {"skills/other/SKILL.md": ""})
    queries = [{"query": "Yes", "should_trigger": True, "note": 1}, {"query": "No", "should_trigger": False}]
    found = [
        (e.name, e.load().graders[0].skill, e.load().graders[0].fires) for e in rows(tmp_path, name, queries)
    ]
    assert found == [
        ("changelog-fires-yes", "notes:changelog", True),
        ("changelog-ignores-no", "notes:changelog", False),
    ]


def test_a_trigger_eval_at_the_root_needs_a_lone_skill(tmp_path):
    (entry,) = rows(tmp_path, "evals/trigger-eval.json", [{"query": "x", "should_trigger": True}])
    assert (entry.name, entry.load().graders[0].skill) == ("fires-x", "notes:changelog")
    write(tmp_path, {"skills/other/SKILL.md": ""})
    assert "belongs to no one skill" in failure(entries(tmp_path)[0].load)[0]


def test_evals_json(tmp_path):
    skill = tmp_path / "skills/changelog"
    write(skill, {"evals/files/a.csv": "", "data/deep/b.txt": ""})
    evals = [
        {"id": 0, "prompt": "A", "expectations": ["x", "y"], "files": ["./evals/files/a.csv", "data"]},
        {"id": 1, "name": "Long list", "prompt": "B", "assertions": [{"text": "z", "kind": 1}], "more": 1},
        {"id": 2.0, "prompt": "C", "expected_output": "rubric", "expectations": [], "files": None},
    ]
    cases = [entry.load() for entry in rows(tmp_path, EVALS, {"skill_name": "changelog", "evals": evals})]
    assert {case.name: [spec.criteria for spec in case.graders] for case in cases} == {
        "changelog-0": ["x", "y"],
        "changelog-long-list": ["z"],
        "changelog-2": ["rubric"],
    }
    assert cases[0].workspace_files == {
        name: skill / name for name in ["evals/files/a.csv", "data/deep/b.txt"]
    }
    assert not cases[0].is_routing
