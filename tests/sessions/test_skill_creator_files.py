"""skill-creator's files, run in real Claude Code."""

from harness import has_plugin

from pytest_plugin_eval import call

PART = "---\nname: part\ndescription: Says goodbye\n---\nBye.\n"


def test_a_trigger_query_goes_on_past_another_skill(project, model):
    project.write("skills/part/SKILL.md", PART)
    queries = {"should_trigger": ["Wanted", "Astray"], "should_not_trigger": ["Unwanted"]}
    project.write("skills/greet/trigger-evals.json", queries)

    def agent(request):
        last = "Done." if "Astray" in request.text else call("Skill", skill="greet")
        return [call("Skill", skill="part"), last, "Done."][request.replies_so_far]

    model.agent = agent
    outcome = project.pytest("skills/greet/trigger-evals.json", "--eval-runs", "1").expect(1)
    seen = {
        case["promptMarkdown"]: (case["status"], case["route"]["chosen"]) for case in outcome.json["cases"]
    }
    assert seen == {
        "Wanted": ("passed", ["demo:greet"]),
        "Astray": ("failed", ["demo:part"]),
        "Unwanted": ("failed", ["demo:greet"]),
    }


def test_inputs_reach_both_arms_and_checks_see_the_files_made(project, model):
    row = {"prompt": "Copy it.", "files": [{"path": "in/note.txt", "content": "INLINE-TEXT"}]}
    rye = [{"type": "contains", "value": "rye"}]
    evals = [
        row | {"id": "has", "assertions": rye},
        row | {"id": "lacks", "assertions": [{"type": "not_contains", "value": "rye"}]},
        row | {"id": "fires", "assertions": rye, "should_trigger": True},
    ]
    project.write("skills/greet/evals.json", {"evals": evals})
    model.agent = [
        call("Read", file_path="in/note.txt"),
        call("Read", file_path=str(project.root / "skills/greet/evals.json")),
        call("Write", file_path="out.txt", content="rye"),
        "Done.",
    ]
    outcome = project.pytest(
        "skills/greet/evals.json", "--eval-runs", "1", "--eval-allow-tools", "Write"
    ).expect(1)
    assert {case["name"]: case["status"] for case in outcome.json["cases"]} == {
        "greet-has": "passed",
        "greet-lacks": "failed",
        "greet-fires": "failed",
    }
    assert {has_plugin(run) for run in model.runs if "- in/note.txt" in run.text} == {True, False}
    assert any("INLINE-TEXT" in request.text for request in model.agent_requests)
    assert not any("not_contains" in request.text for request in model.agent_requests)


def test_without_a_grant_to_write_the_user_is_told_before_spending(project):
    judged = {"prompt": "Plan it.", "expectations": ["It lists food"]}
    needs_file = {"prompt": "Write it.", "assertions": [{"type": "file_exists", "path": "out.txt"}]}
    project.write("skills/greet/evals/evals.json", {"evals": [judged, judged, needs_file]})
    outcome = project.pytest("skills/greet/evals", "--collect-only", "-q").expect(
        1, "--eval-allow-tools Write"
    )
    assert outcome.stdout.count("not granted: Write") == 1


def test_a_search_reaches_project_skills_and_names_what_it_leaves_out(project):
    evals = {"evals": [{"prompt": "Plan it.", "expectations": ["It lists food"]}]}
    project.write("docs/evals.json", evals)
    project.pytest("--eval-all", "--collect-only", "-q").expect(5, "docs/evals.json: left out")
    project.write(".claude/skills/local/SKILL.md", PART)
    project.write(".claude/skills/local/evals/evals.json", evals)
    project.write(".claude/skills/local/scripts/test_own.py", "raise SystemError")
    project.write(".claude/worktrees/a/test_copy.py", "raise SystemError")
    project.pytest("--eval-all", "--collect-only", "-q").expect(
        0, ".claude/skills/local/evals/evals.json::", "docs/evals.json: left out"
    )
