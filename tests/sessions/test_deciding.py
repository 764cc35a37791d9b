"""Gates, `--eval-against`, routing and skill-creator's files, through pytest."""

import itertools
import json
import shutil

from harness import HANG, JUDGE, has_plugin, regex, tool_used

from pytest_plugin_eval import call

GREET = call("Skill", skill="demo:greet")


def reasons(outcome):
    return {case["name"]: case["reasons"] for case in outcome.json["cases"]}


def test_each_gate_of_a_case_names_itself(project):
    half = {"greets": regex("hello"), "bye": regex("goodbye")}
    project.case("no-gate")
    project.case("lenient", graders=half, yaml={"pytest": {"threshold": 0.5}})
    project.case("required", graders=half, yaml={"pytest": {"threshold": 0.5, "required": ["bye"]}})
    project.case("must-help", yaml={"pytest": {"min_delta": 0.2}})
    project.case("misspelt", yaml={"pytest": {"required": ["greet"]}})
    found = reasons(project.evals().expect(1, "2 failed, 2 passed, 1 error"))
    assert "did you mean 'greets'?" in found.pop("misspelt")[0]
    assert found == {
        "no-gate": [],
        "lenient": [],
        "required": ["required: grader bye failed in 1 of 1 runs with the plugin"],
        "must-help": ["Δ +0.00 is below min_delta +0.2"],
    }


def test_suite_wide_gates(project, model):
    fired = {"greets": regex("hello"), "fired": tool_used("Skill")}
    project.case("fires", "Use the skill.", graders=fired)
    project.case("silent", graders=fired)
    project.case("misnamed", "Guess a skill.", graders=fired)
    project.case("no-indicator", "Anything.", yaml={"pytest": {"min_delta": 0}})
    project.case("no-help", "Anything.")

    def agent(request):
        if has_plugin(request) and "Guess a skill." in request.text:
            return [call("Skill", skill="demo:nonesuch"), "hello"]
        if has_plugin(request):
            return [GREET, "hello"] if "Use the skill." in request.text else "hello"
        return "hello" if "Anything." in request.text else "hi"

    model.agent = agent
    assert reasons(project.evals("--eval-require-fired", "--eval-min-delta", "0.5").expect(1)) == {
        "fires": [],
        "silent": ["require-fired: grader fired failed in 1 of 1 runs with the plugin"],
        "misnamed": ["require-fired: the call that grader fired counts failed in 1 of 1 runs"],
        "no-indicator": [],
        "no-help": ["Δ +0.00 is below min_delta +0.5"],
    }


def test_against_a_ref_or_a_folder_leaves_the_working_tree_alone(project, model, tmp_path):
    project.case("greet", runs=2)
    project.git("init", "-b", "main")
    project.git("add", ".")
    project.git("commit", "-m", "First")
    shutil.copytree(project.root, tmp_path / "old")
    project.write("skills/greet/SKILL.md", "---\nname: greet\ndescription: The better greeter\n---\nHi.\n")
    project.write(".git/info/exclude", ".pytest_cache\n")
    status = project.git("status", "--short")
    model.agent = lambda request: "hello" if "better greeter" in request.text else "hi"
    outcome = project.evals("--eval-against", "main").expect(0, "AGAINST")
    assert sum(map(has_plugin, model.runs)) == 2
    figures = outcome.case()["aggregates"]
    assert (figures["deltaAgainst"], figures["deltaAgainstInterval"][1], "delta" in figures) == (1, 1, False)
    assert outcome.json["suite"]["plugins"][0]["commit"] == project.git("rev-parse", "HEAD").strip()
    assert project.git("status", "--short") == status

    model.forget()
    outcome = project.evals("--eval-against", str(tmp_path / "old")).expect(0)
    assert outcome.case()["aggregates"]["deltaAgainst"] == 1
    assert not any(map(has_plugin, model.runs)), "the same files were already run, as the ref"


def test_routing_ends_each_run_at_the_skill_and_passes_on_half(project, model):
    project.write("skills/part/SKILL.md", "---\nname: part\ndescription: Says goodbye\n---\nBye.\n")
    project.write(
        "evals/routing.yaml", {"greet": ["Always right", "Half right", "Misrouted"], "none": ["Unrelated"]}
    )
    queries = [
        {"query": "Half fires", "should_trigger": True},
        {"query": "Half stays", "should_trigger": False},
    ]
    project.write("skills/greet/evals/trigger-eval.json", queries)
    coins = {prompt: itertools.cycle([GREET, "hi"]) for prompt in ("Half right", "Half fires", "Half stays")}

    def agent(request):
        if "Misrouted" in request.text:
            return call("Skill", skill="part")
        coin = next((coin for prompt, coin in coins.items() if prompt in request.text), None)
        return next(coin) if coin else GREET if "Always right" in request.text else "hi"

    model.agent = lambda request: HANG if request.replies_so_far else agent(request)
    outcome = project.evals("skills/greet/evals", "--eval-runs", "2").expect(
        1, "2 failed, 4 passed", "wanted \\ chosen"
    )
    assert all(map(has_plugin, model.runs))
    cases = {case["promptMarkdown"]: case for case in outcome.json["cases"]}
    assert {prompt for prompt, case in cases.items() if case["status"] == "failed"} == {
        "Misrouted",
        "Half stays",
    }
    assert cases["Misrouted"]["route"]["chosen"] == ["demo:part", "demo:part"]
    assert [run["ending"] for run in cases["Always right"]["arms"]["with"]] == ["skill_chosen"] * 2


def test_skill_creators_evals_are_judged_on_the_transcript_and_the_files(project, model):
    project.write("skills/greet/evals/files/names.txt", "ALPHA-NAME")
    entry = {
        "id": 1,
        "prompt": "Greet all.",
        "files": ["evals/files/names.txt"],
        "assertions": [{"text": "Has a card"}],
    }
    project.write("skills/greet/evals/evals.json", {"skill_name": "greet", "evals": [entry]})
    model.agent = [
        call("Grep", pattern="NAME", output_mode="content"),
        call("Write", file_path="card.txt", content="CARD"),
        "ok",
    ]
    project.pytest("skills/greet/evals", "--eval-runs", "1", "--eval-allow-tools", "Write", *JUDGE).expect(
        0, "W/OUT"
    )
    assert len(model.judge_requests) == 4
    for shown in ("Has a card", "ALPHA-NAME", "[file] card.txt\nCARD"):
        assert shown in model.judge_requests[0].text


def test_compare_reads_what_pytest_and_the_reference_wrote(project, model):
    for name in "ab":
        project.case(name, runs=3)
    theirs = project.reference("--ablation", "none").expect(0).folder
    model.agent = "hi"
    ours = project.one_arm().expect(1).folder
    assert json.loads((ours / "aggregate-result.json").read_text())["status"] == "failed"
    project.command("compare", theirs, ours).expect(1)
    project.command("compare", ours, theirs).expect(0)


def test_only_the_plugins_skills_count_as_a_route_and_a_slash_prompt_is_one(project, model):
    project.write(
        "evals/routing.yaml", {"greet": ["Detour", "/demo:greet now"], "none": ["Built in", "Late"]}
    )
    detour = call("Skill", skill="simplify")
    turns = {"Detour": [detour, GREET], "Late": [detour, GREET], "Built in": [detour, "done"]}
    model.agent = lambda request: next(
        (turns[key] for key in turns if f"\n{key}\n" in request.text + "\n"), "hi"
    )
    cases = project.evals("--eval-runs", "1").expect(1, "1 failed, 3 passed").json["cases"]
    assert [case["promptMarkdown"] for case in cases if case["status"] == "failed"] == ["Late"]


def test_against_refuses_a_ref_that_lacks_the_plugins_built_files(project, model):
    project.case("greet")
    project.write(".gitignore", "dist/\n")
    project.write("dist/hook.sh", "echo built")
    project.hook("SessionStart", 'sh "${CLAUDE_PLUGIN_ROOT}"/dist/hook.sh')
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        project.git(*command)
    project.evals("--eval-against", "HEAD").expect(4, "uses dist, which git ignores")
    assert not model.agent_requests
