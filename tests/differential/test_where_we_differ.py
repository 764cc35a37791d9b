"""Each deliberate difference in an outcome, shown on both sides."""

import re
from pathlib import Path

from deliberate import ELSEWHERE, IN_CASES, IN_FIELDS, differs
from harness import REPOSITORY, llm, regex, tool_used
from side_by_side import Comparison, mentions

from pytest_plugin_eval import call, say
from pytest_plugin_eval.scripted.api import DUMMY_KEY, Failure

ONE_ARM = ("--ablation", "none")


def scores(side):
    return {case["name"]: case["aggregates"]["score"] for case in side.outcome.json["cases"]}


def statuses(side):
    return {case["name"]: case["status"] for case in side.outcome.json["cases"]}


def test_verdicts(suite, project):
    writes = [call("Write", file_path="out/a.txt", content="a"), say("hello")]
    suite.case("dot-slash", writes, graders={"g": {"type": "file_exists", "path": "./out/a.txt"}})
    suite.case("folder", writes, graders={"g": {"type": "file_exists", "path": "out"}})
    suite.case("dashes", graders={})
    project.write("evals/dashes/graders/g.md", "---\ntype: regex\npattern: hello---zzz\n---\n")
    suite.case("prose-vote", graders={"g": llm("Prose, please.")})
    suite.case("split-vote", graders={"g": llm("Split, please.")})
    votes = iter(["PASS", "FAIL", "PASS"] * 2)
    suite.answer = lambda request: next(votes) if "Split" in request.text else "This does not pass."
    suite.case("blocked", graders={"g": regex("rude", match="not_contains")})
    project.hook("UserPromptSubmit", "if grep -q 'case blocked'; then exit 2; fi")
    suite.case("secret", f"hello {DUMMY_KEY}", graders={"g": mentions(DUMMY_KEY)})
    suite.case("python")
    project.write(
        "evals/python/graders/more.py",
        "from pytest_plugin_eval import grader\n@grader\ndef no(run):\n    assert False\n",
    )
    both = suite.compare(*ONE_ARM, "--allow-tools", "Write")
    both.differs_only_in(
        "two-votes",
        file_paths="dot-slash folder",
        frontmatter_fence="dashes",
        strict_votes="prose-vote",
        no_model_turn="blocked",
        redaction="secret",
        python_graders="python",
    )
    same = {"split-vote": 1}
    assert scores(both.theirs) == same | {
        "dot-slash": 0,
        "folder": 0,
        "dashes": 1,
        "prose-vote": 1,
        "blocked": 1,
        "secret": 1,
        "python": 1,
    }
    assert scores(both.ours) == same | {
        "dot-slash": 1,
        "folder": 1,
        "dashes": 0,
        "prose-vote": None,
        "blocked": 0,
        "secret": 0,
        "python": 0.5,
    }


def test_a_write_grant_with_a_path_and_a_threshold_that_is_just_met(suite):
    writes = [call("Write", file_path="out/a.txt", content="a"), say("hello")]
    suite.case("scoped", writes, graders={"g": {"type": "file_exists", "path": "out/*"}})
    weights = {
        "a": regex("hello", weight=0.7),
        "b": regex("hello", weight=0.1),
        "c": regex("bye", weight=0.2),
    }
    suite.case("just", graders=weights)
    both = suite.compare(*ONE_ARM, "--allow-tools", "Write(out/**)", "--threshold", "0.8")
    both.differs_only_in("exact-threshold", scoped_write="scoped")
    assert (scores(both.theirs)["scoped"], scores(both.ours)["scoped"]) == (0, 1)
    assert [side.outcome.json["aggregates"]["casesPassed"] for side in (both.theirs, both.ours)] == [0, 2]


def test_a_command_and_a_thinking_model(suite):
    suite.case("command", prompt="/demo:greet")
    steps = [call("Glob", pattern=f"step{number}*") for number in range(8)]
    suite.case("thinks", [*steps, say("hello")], graders={"g": mentions("step0", focus="trace")})
    both = suite.compare().differs_only_in("two-votes", "trace-evidence", command_baseline="command")
    assert list(both.theirs.outcome.case("command")["arms"]) == ["with", "without"]
    assert list(both.ours.outcome.case("command")["arms"]) == ["with"]
    assert scores(both.theirs) == scores(both.ours)
    evidence = both.ours.run("thinks")["graders"][0]["evidence"]
    assert [number for number in range(8) if f"step{number}" not in evidence] == []


def test_loading(suite, project):
    suite.case("sound")
    suite.case("inline-flag", graders={"g": regex("(?i)hello")})
    suite.case("max-alone", graders={"g": tool_used("Grep", max=0)})
    suite.case("lower-case-tool", graders={"g": tool_used("skill")})
    suite.case("any-text", graders={"g": regex("")})
    suite.case("no-such-tool", graders={"g": tool_used("Nonesuch")})
    suite.case("needs-write", graders={"g": {"type": "file_exists", "path": "a"}})
    suite.case("needs-scaffold", yaml={"context": {"scaffold_script": "seed.sh"}})
    project.write("evals/needs-scaffold/seed.sh", "true")
    suite.case("no-frontmatter")
    project.write("evals/no-frontmatter/graders/tone.md", "It is polite.")
    suite.case("env-name", env={"TOKEN": "x"})
    suite.case("context-in-prompt", context={"add_dirs": []})
    suite.case("unknown-type", graders={"g": {"type": "regx"}})
    suite.case("no-graders", graders={})
    suite.case("misplaced-key", yaml={"max_turns": 1})
    suite.case("one-tag", tags="smoke")
    both = suite.compare(*ONE_ARM)
    refused = "inline-flag max-alone lower-case-tool needs-write needs-scaffold no-frontmatter env-name"
    refused += " misplaced-key any-text no-such-tool"
    unloadable = "context-in-prompt unknown-type no-graders"
    both.differs_only_in(checked_first=refused, load_errors=unloadable, lenient_forms="one-tag")
    assert set(scores(both.theirs)) == {"sound", *refused.split()}
    passed = dict.fromkeys(["sound", "one-tag"], "passed")
    assert statuses(both.ours) == passed | dict.fromkeys(f"{refused} {unloadable}".split(), "error")
    assert len(both.ours.agent_requests) == 2
    assert both.theirs.outcome.code == both.ours.outcome.code == 1


def test_runs_without_a_measurement(suite, project):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    project.write("evals/scaffold/seed.sh", "exit 3")
    suite.case("scaffold", yaml={"context": {"scaffold_script": "seed.sh"}})
    suite.case("unknown-slash", prompt="/nonesuch Ann")
    suite.case("with-outage", Failure(status=500))
    suite.case(
        "slow-regex",
        "hello " * 9 + "and that is the whole of the SECRET",
        graders={"g": regex(r"(\w+\s?)+;|SECRET", match="not_contains")},
    )
    both = suite.compare(*ONE_ARM, "--scaffold").differs_only_in(
        unmeasured="with-outage scaffold unknown-slash", slow_regex="slow-regex"
    )
    assert scores(both.theirs) == {"with-outage": 0, "scaffold": 0, "slow-regex": 1, "unknown-slash": 1}
    assert scores(both.ours) == dict.fromkeys(["with-outage", "scaffold", "slow-regex", "unknown-slash"])
    assert (both.theirs.outcome.code, both.ours.outcome.code) == (1, 2)


def test_the_cost_ceiling(suite):
    suite.case("first")
    suite.case("second")
    both = suite.compare(*ONE_ARM, "--max-cost-usd", "0.001").differs_only_in(unstarted_cases="second")
    assert (scores(both.theirs), scores(both.ours)) == ({"first": 1}, {"first": 1, "second": None})
    for side in (both.theirs, both.ours):
        assert side.outcome.expect(2).json["partialReason"] == "cost_ceiling"


def test_bad_options_and_empty_selections(suite):
    suite.case("only")
    theirs = [suite.theirs(*flags).outcome.code for flags in (["--threshold", "2"], ["--case", "absent"])]
    ours = [suite.ours(*flags).outcome.code for flags in (["--threshold", "2"], ["-k", "absent"])]
    differs("exit-codes", theirs=theirs == [1, 1], ours=ours == [4, 5])


def test_links_and_virtual_environments(suite, project):
    suite.case("linked")
    (project.root / "evals/linked/skills").symlink_to(project.root / "skills")
    suite.case("vendored")
    project.write(".venv/pyvenv.cfg", "")
    project.write(".venv/lib/evals/__init__.py", "")
    (project.root / "evals/vendored").rename(project.root / ".venv/lib/evals/vendored")
    both = Comparison(suite.theirs(*ONE_ARM), suite.ours(*ONE_ARM, "--all", paths=["."]))
    both.differs_only_in(linked_folders="linked", discovery="vendored")
    assert (scores(both.theirs)["linked"], "vendored" in scores(both.theirs)) == (0, True)
    assert scores(both.ours) == {"linked": 1}


def test_a_plugin_with_a_broken_part(suite, project):
    suite.case("broken")
    project.write("hooks/hooks.json", "{")
    both = suite.compare(*ONE_ARM).differs_only_in(broken_plugin="broken")
    assert (both.theirs.outcome.code, both.ours.outcome.code, both.ours.agent_requests) == (0, 1, [])


def test_the_docs_and_the_tests_name_every_difference():
    names = {*IN_FIELDS, *IN_CASES, *ELSEWHERE}
    page = (REPOSITORY / "docs/coming-from-claude-plugin-eval.md").read_text()
    listed = re.findall(r"^\| `([a-z-]+)` \|", page.partition("\n## Differences")[2], re.MULTILINE)
    assert sorted(listed) == sorted(names)
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    assert [
        name for name in names if f'"{name}"' not in tests and f"{name.replace('-', '_')}=" not in tests
    ] == []
