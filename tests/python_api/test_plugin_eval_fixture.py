import re

from harness import JUDGE, llm, needs_sandbox, regex
from inner_tests import expect_tests, run_tests, with_and_without_workers, write_python

DENY_RM = "if grep -q 'rm -'; then echo 'no rm' >&2; exit 2; fi"


@with_and_without_workers
@needs_sandbox
def test_a_script_runs_anywhere_with_no_key_and_no_trust(project, model, workers):
    project.env["ANTHROPIC_API_KEY"] = None
    project.hook("PreToolUse", DENY_RM, matcher="Bash")
    project.write("tests/test_a.py", "def test_plain(): ...")
    project.case("greet", graders={"greets": regex("hello"), "tone": llm()})
    write_python(
        project, "evals/greet/graders/checks.py", "@grader\ndef short(run):\n  assert run.turns == 3"
    )
    write_python(
        project,
        "tests/test_plugin.py",
        """
        def test_denied_means_a_hook(plugin_eval):
            calls = [call("Bash", command=c) for c in ("rm -f a", "cat a > b", "false")]
            outside = call("Write", file_path="/no.txt", content="")
            script = [say("First") + calls[0], *calls[1:], outside, say("ok")]
            run = plugin_eval.run("tidy", script=script, allow_tools=["Bash"], files={"a": "text"})
            flags = [(each.denied, each.is_error) for each in run.tool_calls]
            assert flags == [(True, True), (False, False), (False, True), (False, True)]
            assert "no rm" in run.tool_calls[0].result
            assert (run.last_message, run.created_files, run.read_text("b")) == ("ok", ["b"], "text")
            assert (run.cost_usd, run.scripted, run.ending) == (0, True, "finished")

        def test_a_long_script_is_played_out(plugin_eval):
            script = [call("Glob", pattern="*")] * 11 + [say("end")]
            assert plugin_eval.run("go", script=script, allow_tools="Glob").last_message == "end"

        def test_ungranted(plugin_eval):
            plugin_eval.run("go", script=[call("Bash", command="ls")])

        def test_misspelt_tool(plugin_eval):
            plugin_eval.run("go", script=[call("bash", command="ls")])

        def test_misspelt_field(plugin_eval):
            plugin_eval.run("go", script=[], max_turn=1)

        def test_no_turns(plugin_eval):
            plugin_eval.run("go", script=["hello"])

        def test_unscripted(plugin_eval):
            plugin_eval.run("go")

        def test_judged(plugin_eval):
            assert_llm(Run.sample("hello"), "It is polite.")

        @pytest.mark.filterwarnings("error")
        def test_grade(plugin_eval):
            found = plugin_eval.grade(Run.sample("hello"), "../evals/greet")
            assert {name: each.passed for name, each in found.items()} == {"greets": True, "short": False}
            assert "assert 1 == 3" in found["short"].explanation
            found = plugin_eval.grade(Run.sample(), "../evals/greet", judge={"tone": "FAIL"})
            assert not found["tone"].passed

        def test_misspelt_vote(plugin_eval):
            plugin_eval.grade(Run.sample(), "../evals/greet", judge={"tones": "PASS"})

        def test_no_such_case(plugin_eval):
            plugin_eval.grade(Run.sample(), "greet")
        """,
    )

    outcome, tests = run_tests(project, workers, "--eval-allow-tools=Write", trust=False)

    expect_tests(
        tests,
        {
            "test_plain": ["passed"],
            "test_denied_means_a_hook": ["passed"],
            "test_a_long_script_is_played_out": ["passed"],
            "test_ungranted": ["failure", "no hook would see the call; pass allow_tools=['Bash']"],
            "test_misspelt_tool": ["failure", "did you mean 'Bash'?"],
            "test_misspelt_field": ["failure", "did you mean 'max_turns'?"],
            "test_no_turns": ["failure", "a list of call(...) and say(...)"],
            "test_unscripted": ["skipped", "without script= calls a model"],
            "test_judged": ["skipped", "calls a model"],
            "test_grade": ["passed"],
            "test_misspelt_vote": ["failure", "did you mean 'tone'?"],
            "test_no_such_case": ["failure", "is not the folder of an eval case"],
        },
    )
    assert not re.search(r"pytest_plugin_eval/\S+\.py", outcome.output), outcome.output
    assert (model.everything_seen, outcome.folder) == ("", None)


def test_a_script_reaches_mocks_subagents_and_hooks(project):
    commands = {
        "UserPromptSubmit": "echo 'The branch is main.'",
        "PostToolUse": "if [ -e todo ]; then cat todo >&2; exit 2; fi",
        "Stop": "if rm todo; then echo 'Not yet.' >&2; exit 2; fi",
    }
    hooks = {event: [{"hooks": [{"type": "command", "command": text}]}] for event, text in commands.items()}
    project.write("hooks/hooks.json", {"hooks": hooks})
    project.write("evals/mocks/wiki/lookup.md", "Page {{input.page}}")
    project.markdown("evals/mocks/wiki/ask.md", {"type": "agent"}, "Answer like a wiki.")
    write_python(
        project,
        "tests/test_plugin.py",
        """
        def test_mocks(plugin_eval):
            script = [call("mcp__wiki__lookup", page="Home"), call("mcp__wiki__ask", q="?"), say("ok")]
            run = plugin_eval.run("go", script=script, mocks={"ask": "Forty-two"})
            assert [each.output for each in run.mock_calls] == ["Page Home", "Forty-two"]

        def test_what_hooks_tell_the_model(plugin_eval):
            script = [call("mcp__wiki__lookup"), say("Done."), say("Now it is.")]
            run = plugin_eval.run("go", script=script, files={"todo": "Lint failed."})
            assert run.last_message == "Now it is."
            for text in ("The branch is main.", "Lint failed.", "Not yet."):
                assert text in plugin_eval.model_saw

        def test_no_answer(plugin_eval):
            plugin_eval.run("go", script=[call("mcp__wiki__ask", q="?"), say("ok")])

        def test_misspelt(plugin_eval):
            plugin_eval.run("go", script=[call("mcp__wiki__look_up")])

        def test_subagent(plugin_eval):
            run = plugin_eval.run(
                "go",
                script=[call("Agent", description="Look", prompt="Read a.txt"), say("ok")],
                subagent=[call("Read", file_path="a.txt"), say("It says hi.")],
                files={"a.txt": "hi"},
                allow_tools=["Agent", "Read"],
            )
            assert [each.by_subagent for each in run.tool_calls] == [False, True]
            assert "hi" in run.tool_calls[1].result
            assert run.last_message == "ok"
        """,
    )
    _, tests = run_tests(project, "tests", trust=False)
    expect_tests(
        tests,
        {
            "test_mocks": ["passed"],
            "test_what_hooks_tell_the_model": ["passed"],
            "test_no_answer": ["failure", "no answer for the agent mock ask"],
            "test_misspelt": ["failure", "did you mean 'mcp__wiki__lookup'?"],
            "test_subagent": ["passed"],
        },
    )


PAID = """
    def test_paid(plugin_eval):
        run = plugin_eval.run("Greet me.")
        assert (run.last_message, run.scripted, run.cost_usd > 0) == ("hello", False, True)
        assert_llm(run, "It is polite.")
    """


@with_and_without_workers
def test_without_a_script_it_spends_in_a_suite_that_was_asked_for(project, model, workers):
    write_python(project, "evals/test_paid.py", PAID)
    project.evals(workers, *JUDGE).expect(0, "1 passed", "of plugin_eval · $")
    assert (len(model.runs), len(model.judge_requests)) == (1, 2)


def test_the_ceiling_holds_for_the_fixture(project, model):
    write_python(project, "evals/test_paid.py", PAID.replace("assert_llm(", "plugin_eval.run('Again.'), ("))
    project.evals("--eval-max-cost-usd=0.0001").expect(2, "the run was not measured", "ceiling")
    assert len(model.runs) == 1
    project.evals("--eval-scripted", "-rs").expect(0, "1 skipped", "needs a real model")
