import json
import subprocess
import sys
from pathlib import Path

import pytest
from suite_files import GRADER, HEADER, PLUGIN, brief, case_at, entries, failure, fenced, one_entry, write

from pytest_plugin_eval.model.case import Gates
from pytest_plugin_eval.suite.loading import case_from_fields


def test_defaults(tmp_path):
    case = one_entry(tmp_path, {}).load()
    assert (case.name, case.source, case.prompt, case.warnings) == ("a", "prose", "Say hello", ())
    assert (case.runs, case.max_turns, case.timeout_seconds, case.model) == (3, 10, 300, None)
    assert [(spec.name, spec.pattern) for spec in case.graders] == [("g", "hello")]


def test_frontmatter_replaces_whole_fields_before_they_are_checked(tmp_path):
    settings = HEADER + (
        "runs: wrong\n"
        "execution: {prompt: other, max_turns: 5, env: {EVAL_A: a}}\n"
        "graders: [{name: z, type: tool_order, before: Read, after: {tool: Edit}}]\n"
        "pytest: {threshold: 0.8, required: g}\n"
    )
    prompt = fenced("name: renamed\nruns: 2.0\nenv: {EVAL_B: b}", "Hi")
    case = one_entry(tmp_path, {"case.yaml": settings, "prompt.md": prompt}).load()
    assert (case.name, case.source, case.prompt, case.runs, case.max_turns) == (
        "renamed",
        "mixed",
        "Hi",
        2,
        5,
    )
    assert case.env == {"EVAL_B": "b"}
    assert [spec.name for spec in case.graders] == ["z", "g"]
    assert case.gates == Gates(threshold=0.8, required=("g",))


def test_a_case_yaml_written_as_json(tmp_path):
    settings = {"schema_version": "1.0", "name": "a", "execution": {"prompt": " 😀\n"}}
    case = one_entry(tmp_path, {"prompt.md": None, "case.yaml": json.dumps(settings, indent="\t")}).load()
    assert (case.source, case.prompt) == ("case_yaml", " 😀\n")


def test_loose_forms_just_work(tmp_path):
    files = {
        "prompt.md": None,
        "prompt.MD": "\n" + fenced("tags: smoke\nallowed_tools: Read, Bash(a, b)", "Hi"),
        "case.YAML": "schema_version: 1.1\nname: a\ncontext: {add_dirs: ./my data/}",
        "my data/x": "",
        "graders/B.MD": "\n" + fenced("type: regex\npattern: a---b", "Prose about it."),
        "graders/README.md": "Notes",
        "graders/expected.yaml": "total: 42",
    }
    entry = one_entry(tmp_path, files)
    case = entry.load()
    assert entry.tags == case.tags == ("smoke",)
    assert case.allowed_tools == ("Read", "Bash(a, b)")
    assert case.add_dirs == (tmp_path / "evals/a/my data",)
    assert [spec.pattern for spec in case.graders] == ["a---b", "hello"]
    assert case.warnings == ()


def test_python_graders_are_enough(tmp_path):
    files = {"graders/g.md": None, "graders/checks.py": "", "graders/_helpers.py": ""}
    assert [file.name for file in one_entry(tmp_path, files).load().python_grader_files] == ["checks.py"]


def test_mocks_of_the_suite_then_the_group_then_the_case(tmp_path):
    folders = ["evals/mocks", "evals/grp/mocks", "evals/grp/a/mocks"]
    write(tmp_path, case_at("evals/grp/a") | {f"{folder}/s/t.md": "" for folder in folders})
    assert entries(tmp_path)[0].load().mock_dirs == tuple(tmp_path / folder for folder in folders)


def test_a_scaffold_may_link_out_of_the_case(tmp_path):
    entry = one_entry(tmp_path, {"case.yaml": HEADER + "context: {scaffold_script: s.sh}", "../x.sh": ""})
    (tmp_path / "evals/a/s.sh").symlink_to("../x.sh")
    assert entry.load().scaffold_script == tmp_path / "evals/a/s.sh"


def test_listed_plugins_stay_within_reach(tmp_path):
    write(tmp_path / "one", PLUGIN | case_at("evals/a"))
    write(tmp_path, {"one/evals/a/prompt.md": fenced("plugins: [../.., ../../../two]", "Hi"), "two/x": ""})
    assert [plugin.name for plugin in entries(tmp_path)[0].load().plugins] == ["notes", "two"]
    assert "is outside" in failure(entries(tmp_path / "one")[0].load)[0]


def prompt(frontmatter):
    return {"prompt.md": fenced(frontmatter, "Hi")}


def settings(text):
    return {"case.yaml": HEADER + text}


def grader(frontmatter, body=""):
    return {"graders/g.md": fenced(frontmatter, body)}


@pytest.mark.parametrize(
    ("files", "start"),
    [
        (prompt("max_turn: 3"), "prompt.md:2: unknown key 'max_turn'; did you mean 'max_turns'?"),
        (prompt("context: {}"), "prompt.md:2: 'context' is not a frontmatter key; move it to the top level"),
        (prompt("runs: 51"), "prompt.md:2: 'runs' must be at most 50, not 51"),
        (prompt("runs: true"), "prompt.md:2: 'runs' must be a whole number, not true"),
        (prompt("model:"), "prompt.md:2: 'model' must be text, not empty"),
        (prompt("name: ''"), "prompt.md:2: 'name' must not be empty"),
        (prompt("schema_version: '2.0'"), "prompt.md:2: 'schema_version': '2.0' is not a supported"),
        (prompt("env: {token: x}"), "prompt.md:2: 'env': a case can set only EVAL_* variables"),
        (prompt("env:\n  EVAL_N: 1"), "prompt.md:3: 'env.EVAL_N' must be text; put it in quotes"),
        (
            prompt("disallowed_tools: [agent]"),
            "prompt.md:2: 'disallowed_tools[0]': 'agent' is not a built-in",
        ),
        (prompt("plugins: [.]"), "prompt.md:2: plugin '.' is "),
        (prompt("plugins: [absent]"), "prompt.md:2: plugin 'absent' is not a folder"),
        ({"prompt.md": " \n"}, "prompt.md:None: the prompt is empty"),
        ({"prompt.md": "\nTODO: describe what the agent should do"}, "prompt.md:2: the prompt still has"),
        ({"case.yaml": "runs: 1"}, "case.yaml:1: a case with a case.yaml needs a header"),
        ({"case.yaml": "- a"}, "case.yaml:1: must be `key: value` lines"),
        (settings("max_turns: 3"), "case.yaml:3: 'max_turns' has no effect; move it under `execution:`"),
        (settings("checks: [{type: regex}]"), "case.yaml:3: the graders under 'checks' would not be used"),
        (settings("execution: {modl: x}"), "case.yaml:3: 'execution.modl' has no effect; did you mean"),
        ({"case.yml": HEADER}, "case.yml:None: is not read; rename it to case.yaml"),
        (grader("type: regex\npattern: Fixed #123\nweight: 1 #2"), "g.md:3: 'pattern' ends before '#123'"),
        (
            settings("context: {history_file: h}") | {"h": '{"type": "user"}\n{"type": "assistant"}'},
            "case.yaml:3: turns of 'h' have no uuid",
        ),
        (settings("pytest: {treshold: 1}"), "case.yaml:3: unknown key 'treshold'; did you mean 'threshold'?"),
        (settings("pytest:\n  threshold: 80"), "case.yaml:4: 'threshold' must be at most 1, not 80"),
        (settings("context: {scaffold_script: s.sh}"), "case.yaml:3: scaffold_script 's.sh' does not exist"),
        (settings("context: {history_file: ../x}"), "case.yaml:3: history_file '../x' is outside a/"),
        (
            settings("context: {history_file: h}") | {"h": '{"role": "user", "content": "x"}'},
            "case.yaml:3: history_file 'h' has no turn to resume",
        ),
        (settings("context: {add_dirs: [.]}"), "case.yaml:3: add_dirs entry '.' would show the agent"),
        (settings("context: {add_dirs: graders}"), "case.yaml:3: add_dirs entry 'graders' would show"),
        (settings("graders:\n- {type: llm, criteria: x}"), "case.yaml:4: 'name' is missing"),
        (
            settings("graders: [{name: g, type: llm, criteria: x}]"),
            "g.md:None: case.yaml already has a grader",
        ),
        ({"graders/g.md": None, "grader/g.md": GRADER}, "prompt.md:None: the case has no graders"),
        ({"graders/g.md": "Be polite."}, "g.md:1: has no frontmatter"),
        ({"graders/x.yaml": "type: regex"}, "x.yaml:None: only .md and .py files are graders"),
        (grader("weight: 1"), "g.md:2: 'type' is missing; choose from regex"),
        (grader("type: regx"), "g.md:2: unknown type 'regx'; did you mean 'regex'?"),
        (grader("type: [llm]"), "g.md:2: unknown type"),
        (grader("type: llm"), "g.md:2: 'criteria' is missing"),
        (grader("type: llm\nweight: .inf", "x"), "g.md:3: 'weight' must be a finite number"),
        (grader("type: llm\nfocus: {source: file}", "x"), "g.md:3: 'focus.path' is missing"),
        (grader("type: regex\nflags: x", "x"), "g.md:3: 'flags': 'x' is not a set of JavaScript flags"),
        (grader("type: regex\nmatch: 'count: 2'", "x"), "g.md:3: 'match': 'count: 2' is not contains"),
        (grader("type: regex\npattern: ## Fixed"), "g.md:3: 'pattern' must be text, not empty; give it a"),
        (grader("type: llm", "TODO: describe what a successful response looks like"), "g.md:4: the criteria"),
        (grader("type: baseline\nbaseline_file: b", "x"), "g.md:3: baseline_file 'b' does not exist"),
        (grader("type: baseline\nbaseline_file: b", "x") | {"b": "{}\n\nno"}, "b:3: is not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(tmp_path, files, start):
    (message,) = failure(one_entry(tmp_path, files).load)
    assert message.startswith(start)


@pytest.mark.parametrize(
    ("files", "start"),
    [
        ({"case.yaml": "pytest: {threshold: 0.5}"}, "case.yaml:1: `claude plugin eval` would refuse"),
        (
            settings("all: &g [{name: x, type: llm, criteria: y}]\ngraders: *g"),
            "case.yaml:3: 'all' has no effect",
        ),
        (settings("owner: me"), "case.yaml:3: 'owner' has no effect; remove it"),
        (settings("descripton: x"), "case.yaml:3: 'descripton' has no effect; did you mean"),
        ({"case.yml": "customer: 7"}, "case.yml:None: is not read; rename it to case.yaml"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_warnings(tmp_path, files, start):
    (message,) = brief(one_entry(tmp_path, files).load().warnings)
    assert message.startswith(start)


def test_every_problem_comes_at_once(tmp_path):
    files = prompt("runs: 0\nnam: x") | settings("context: {history_file: h}") | grader("type: regx")
    places = [message.split(": ")[0] for message in failure(one_entry(tmp_path, files).load)]
    assert places == ["case.yaml:3", "g.md:2", "prompt.md:2", "prompt.md:3"]


@pytest.mark.parametrize(
    ("frontmatter", "tags"), [("tags: [a]\nruns: 0", ("a",)), ("tags: [a", None), ("tags: [1]", None)]
)
def test_a_broken_case_keeps_the_tags_that_can_be_read(tmp_path, frontmatter, tags):
    assert one_entry(tmp_path, prompt(frontmatter)).tags == tags


def test_listing_imports_no_validation(tmp_path):
    write(tmp_path, PLUGIN | case_at("evals/a") | {"evals/routing.yaml": "none: [Hi]"})
    code = (
        "import sys, pathlib, suite_files\n"
        "print(len(suite_files.entries(pathlib.Path(sys.argv[1]))), 'pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parent) == (
        b"2 False\n"
    )


def test_a_python_case(tmp_path):
    suite = one_entry(tmp_path, {"../data/x": "", "../mocks/s/t.md": ""}).suite

    def build(**fields):
        return case_from_fields(fields, name="t[1]", file=suite.eval_dir / "test_x.py", line=7, suite=suite)

    for context in ({"add_dirs": (Path("data"),)}, {"context": {"add_dirs": ["data"]}}):
        case = build(prompt="Hi", runs=2, min_delta=0.1, **context)
        assert (case.name, case.source, case.runs, case.gates.min_delta) == ("t[1]", "python", 2, 0.1)
        assert (case.add_dirs, case.mock_dirs) == ((suite.eval_dir / "data",), (suite.eval_dir / "mocks",))
    assert failure(lambda: build(run=2)) == [
        "test_x.py:7: unknown key 'run'; did you mean 'runs'?",
        "test_x.py:7: the prompt is empty; pass prompt=",
    ]
