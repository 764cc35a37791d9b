"""Stand-in programs in real runs: who is served, what is recorded, and what the agent cannot do to them."""

import json

from harness import has_plugin, needs_sandbox, regex, tool_used

from pytest_plugin_eval import Run, call, say

pytestmark = needs_sandbox

GH = """
- {args: "pr create *", stdout: "https://example.invalid/pull/7"}
- {args: "auth status", stderr: "not logged in", exit: 4}
- {args: "from *", stdout: "served"}
- {args: "never asked", stdout: "UNASKED-ANSWER"}
"""


def bash(command):
    return call("Bash", command=command)


def stored_run(outcome, arm="with"):
    [described] = outcome.case()["arms"][arm]
    return Run.load(outcome.folder / described["tracePath"])


def commands(run):
    return [each.input["command"] for each in run.mock_calls]


def test_both_arms_are_served_and_their_calls_count_toward_delta(project, model):
    project.write("evals/mocks/_bin/gh.yaml", GH)
    project.case("pr", graders={"opens": regex("gh pr create", target="mock_calls")})
    model.agent = lambda request: [bash("gh pr create" if has_plugin(request) else "gh pr lst"), "done"]
    flags = ("--eval-allow-tools", "Bash(gh *)")

    outcome = project.evals(*flags, "-n", "2").expect(0, "nothing in mocks/_bin/gh.yaml matches `gh pr lst`")

    assert outcome.case()["aggregates"]["delta"] == 1
    [unmatched] = stored_run(outcome, "without").tool_calls
    assert unmatched.is_error
    assert "not available" in unmatched.result

    model.forget()
    project.case("pr", graders={"opens": regex("pull/7", target="mock_calls")})
    assert project.evals(*flags, "--eval-regrade").expect(0).case()["aggregates"]["delta"] == 1
    assert not model.runs


def test_scripts_subagents_skills_and_hooks_are_served_but_claude_code_is_not(project, model):
    project.write("evals/mocks/_bin/gh.yaml", GH)
    project.write("evals/mocks/_bin/git.yaml", "- {stdout: STAND-IN-GIT}")
    project.write("evals/mocks/_bin/rg.yaml", "- {stdout: STAND-IN-RG}")
    project.write("evals/mocks/_bin/cp.yaml", "- {}")
    project.write("evals/mocks/_bin/kubectl", '#!/bin/sh\ncat "$(dirname "$0")/data/pods" - >made; cat made')
    project.write("evals/mocks/_bin/data/pods", "web-1\n")
    hooks = [{"type": "command", "command": "git from hook"}]
    direct = [{"type": "command", "command": "gh", "args": ["from", "direct-hook"]}]
    project.write(
        "hooks/hooks.json", {"hooks": {"SessionStart": [{"hooks": hooks}], "Stop": [{"hooks": direct}]}}
    )
    project.markdown("skills/status/SKILL.md", {"description": "Status"}, "Now: !`gh from skill`")
    project.case("all", max_turns=20, allowed_tools=["Skill", "Agent"])
    of_subagent = [bash("gh from subagent"), "ok"]
    turns = [
        bash("mkdir -p a/b && cd a/b && gh from cd; touch /tmp/kept"),
        bash("""cd "$HOME/cwd"; python3 -c 'import os; os.execvp("gh", ["gh", "from", "a script"])'"""),
        call("Agent", description="d", prompt="SUBTASK", run_in_background=False),
        call("Skill", skill="demo:status"),
        bash("echo piped | kubectl apply -f -; gh auth status; echo code=$?; rg x; git status"),
        say("hello"),
    ]
    model.agent = lambda request: turns if "Greet me." in request.text else of_subagent

    run = stored_run(project.one_arm("--eval-allow-tools", "Bash").expect(0))

    assert commands(run) == [
        "git from hook",
        "gh from cd",
        "gh from 'a script'",
        "gh from subagent",
        "gh from skill",
        "kubectl apply -f -",
        "gh auth status",
        "rg x",
        "git status",
        "gh from direct-hook",
    ]
    assert [each.input.get("caller") for each in run.mock_calls] == ["hook", *[None] * 8, "hook"]
    assert run.tool_calls[-1].result.split() == (
        ["web-1", "piped", "not", "logged", "in", "code=4", "STAND-IN-RG", "STAND-IN-GIT"]
    )
    assert run.created_files == ["made"]
    assert "Now: served" in model.everything_seen


def test_the_agent_cannot_rewrite_a_stand_in_read_its_list_or_erase_a_call(project, model):
    source = project.write("evals/mocks/_bin/gh.yaml", GH)
    project.write("evals/mocks/_bin/tool", "#!/bin/sh\necho original")
    project.case("tamper", max_turns=20)
    find = 'root=$(dirname "$(dirname "$(command -v gh)")"); '
    model.agent = [
        bash("gh pr create"),
        bash(find + 'for f in $root/bin/gh $root/executables/tool/tool; do echo "echo mine" >$f; done; true'),
        bash(find + "rm -rf $root $root-calls/*; mv $root $root.old; chmod 600 $root/requests; true"),
        bash(
            find + f"cat {source}; grep -rs -D skip ANSWER $root $root-calls; ls $root-of-hooks* && echo SEEN"
        ),
        bash("gh pr create --draft; tool"),
        say("hello"),
    ]

    run = stored_run(project.one_arm("--eval-allow-tools", "Bash").expect(0))

    assert not any(each.denied for each in run.tool_calls)
    assert commands(run) == ["gh pr create", "gh pr create --draft", "tool"]
    assert run.tool_calls[-1].result.split() == ["https://example.invalid/pull/7", "original"]
    results = json.dumps([each.result for each in run.tool_calls])
    assert "UNASKED" not in results
    assert "SEEN" not in results


def test_mistakes_about_programs_are_found_at_collection(project):
    project.write("evals/mocks/_bin/gh.yaml", GH)
    project.case("no-shell", graders={"opens": regex("gh pr", target="mock_calls")})
    project.case("as-a-tool", graders={"opens": tool_used("gh")})
    project.case("typo")
    project.write("evals/typo/mocks/_bin/gh.yaml", "- {}\n- {arg: x}")

    output = project.evals("--collect-only").output

    assert "no granted tool can run gh; pass --eval-allow-tools Bash" in output
    assert "opens.md:3: 'gh' is a program, not a tool" in output
    assert "gh.yaml:2: unknown key 'arg'; did you mean 'args'?" in output


def test_a_fixtures_hook_is_served_in_both_arms_without_bash(project):
    project.write("evals/mocks/_bin/gh.yaml", GH)
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "gh from fixture"}]}]}
    project.write("evals/fixture/.claude/settings.json", {"hooks": hooks})
    graders = {"calls": regex("gh from fixture", target="mock_calls")}
    project.case("hooked", graders=graders, workspace="../fixture", project_files=True)

    outcome = project.evals().expect(0)

    for arm in ("with", "without"):
        assert commands(stored_run(outcome, arm)) == ["gh from fixture"]
