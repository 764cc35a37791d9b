"""`--eval-reuse unchanged` with conversations, mocks, stand-in programs, routing and projects."""

import re
import shutil

import pytest
from harness import JUDGE, needs_sandbox, play, regex
from replay_suites import ONE_ARM, by_prompt, paid_for, reasons

from pytest_plugin_eval import call


@needs_sandbox
@pytest.mark.usefixtures("asking_anew")
def test_each_kind_of_run_is_replayed_or_says_why_not(project, model):
    project.write(".mcp.json", {"mcpServers": {"desk": {"command": "false"}}})
    project.markdown("evals/talk/mocks/desk/ask.md", {"type": "agent"}, "Answer as a help desk.")
    project.write("evals/talk/mocks/_bin/gh.yaml", '- {args: "*", stdout: "pull 7"}')
    project.write("refusal.txt", "old refusal")
    project.hook(
        "UserPromptSubmit", 'grep -q blocked || exit 0; cat "$CLAUDE_PLUGIN_ROOT/refusal.txt" >&2; exit 2'
    )
    project.write("evals/routing.yaml", {"greet": "Play <routed>"})
    # Each start of Claude Code is slow, so one conversation has the agent mock and the stand-in program.
    tools = [call("mcp__plugin_demo_desk__ask"), call("Bash", command="gh pr create")]
    turns = {"talk": [*tools, "Do you approve?", "Which name?"], "clock": [call("Bash", command="date +%N")]}
    model.agent = by_prompt({**turns, "routed": [call("Skill", skill="demo:greet")]})

    def mock_or_user(request):
        if "Answer as a help desk." in request.text:
            return "Ticket 42"
        return "DONE" if "Ada" in request.text else "Ada"

    model.judge = mock_or_user
    graders = {
        "asked": regex("Ticket 42", target="mock_calls"),
        "ran": regex("gh pr create", target="mock_calls"),
        "ended": regex("hello"),
    }
    replies = [{"when": "approve", "say": "Yes."}]
    project.case("talk", "Play <talk>", replies=replies, user="A developer.", graders=graders)
    project.case("clock", "Play <clock>")
    project.case("blocked", "Play <blocked>")
    options = (*ONE_ARM, *JUDGE, "--eval-allow-tools", "Bash", "--eval-runs", "1")
    project.evals(*options).expect(1, "1 failed, 3 passed")  # a run with no model turn fails
    model.forget()

    project.write("refusal.txt", "new refusal")
    why = reasons(project.evals(*options).expect(1, "1 failed, 3 passed"))
    assert not model.judge_requests
    assert paid_for(model) == {"clock"}, why
    assert set(why) == {"clock", "blocked"}
    assert re.search(
        r"cannot be replayed: a tool's result differs from one time to the next: '\d+'", why["clock"]
    )


def test_a_projects_edit_voids_only_the_cases_that_see_it(project, model):
    shutil.rmtree(project.root)
    project.write("CLAUDE.md", "Be kind.")
    project.write("api/CLAUDE.md", "Old rule for the API.")
    files = {"api/a.py": "a"}
    for name in ("reads", "calm"):
        project.case(name, f"Play <{name}>", files=files, allowed_tools=["Read"])

    def agent(request):
        if "Play <reads>" in request.opening:
            return play(request, call("Read", file_path="api/a.py"), "hello")
        return "hello"

    model.agent = agent
    project.evals(*ONE_ARM).expect(0)
    model.forget()
    project.write("api/CLAUDE.md", "New rule for the API.")
    outcome = project.evals(*ONE_ARM).expect(0)
    assert paid_for(model) == {"reads"}
    assert "New rule for the API." in reasons(outcome)["reads"]
