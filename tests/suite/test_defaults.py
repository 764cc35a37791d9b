"""`defaults.yaml`, and the fields that can stand in every place."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from suite_files import HEADER, PLUGIN, brief, case_at, entries, failure, fenced, write

from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.errors import LoadError, UserError
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.case_inputs import content_inputs
from pytest_plugin_eval.suite.loading import case_from_fields

POLITE = "graders:\n- {name: polite, type: regex, pattern: please}\n"
ROWS = {
    "evals": [
        {"id": 1, "prompt": "One", "expectations": ["x"]},
        {"id": 2, "prompt": "Two", "expectations": ["x"], "max_turns": 4, "files": {"own.txt": "mine"}},
    ]
}


def suite_of(root, files):
    write(root, PLUGIN | {f"evals/{name}": text for name, text in files.items()})
    return {entry.name: entry for entry in entries(root)}


def in_python(entry, **fields):
    file = entry.suite.eval_dir / "test_it.py"
    return case_from_fields({"prompt": "Hi", **fields}, name="t", file=file, line=1, suite=entry.suite)


def test_the_nearest_value_wins_and_graders_add_up(tmp_path):
    found = suite_of(
        tmp_path,
        {
            "defaults.yaml": "runs: 5\nmax_turns: 7\nmodel: outer\ntags: [slow]\nthreshold: 0.5\n" + POLITE,
            "group/defaults.yaml": "runs: 2\ntags: smoke, ui\n" + POLITE.replace("polite", "kind"),
            **case_at("group/a"),
            "group/a/prompt.md": fenced("max_turns: 9\nmodel: null", "Hi"),
            "b/prompt.md": "Hi",
        },
    )
    a, b = found["a"].load(), found["b"].load()
    assert (a.runs, a.max_turns, a.model, a.gates.threshold) == (2, 9, None, 0.5)
    assert (b.runs, b.max_turns, b.model) == (5, 7, "outer")
    assert [grader.name for grader in a.graders] == ["polite", "kind", "g"]
    assert [grader.name for grader in b.graders] == ["polite"]
    assert (found["a"].tags, found["b"].tags) == (("smoke", "ui"), ("slow",))
    outer, inner = tmp_path / "evals/defaults.yaml", tmp_path / "evals/group/defaults.yaml"
    assert a.inherited == {"runs": inner, "tags": inner, "threshold": outer}


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["", "tags: null", "tags: []", "tags: [a]", "tags: b, c"]), min_size=3, max_size=3
    )
)
def test_a_case_is_listed_with_the_tags_that_it_loads_with(tmp_path_factory, lines):
    outer, inner, own = lines
    files = {"defaults.yaml": "tags: [top]", "x/defaults.yaml": outer, "x/y/defaults.yaml": inner}
    files |= case_at("x/y/a") | {"x/y/a/prompt.md": fenced(own, "Hi")}
    entry = suite_of(tmp_path_factory.mktemp("plugin"), files)["a"]
    assert entry.tags == entry.load().tags


def test_paths_start_at_the_file_that_names_them(tmp_path):
    shared = (
        "plugins: [..]\ncontext: {scaffold_script: up.sh, add_dirs: [samples]}\n"
        "graders: [{name: old, type: baseline, criteria: as good, baseline_file: old.jsonl}]\n"
    )
    files = {"defaults.yaml": shared, "up.sh": "", "samples/x": "", "old.jsonl": "{}", "g/a/prompt.md": "Hi"}
    case = suite_of(tmp_path, files)["a"].load()
    evals = tmp_path / "evals"
    assert (case.scaffold_script, case.add_dirs) == (evals / "up.sh", (evals / "samples",))
    assert case.plugins[0].path == tmp_path
    assert case.graders[0].baseline_file == "../../old.jsonl"


def test_rows_and_python_cases_inherit_too(tmp_path):
    shared = "runs: 2\nmax_turns: 20\ntags: [slow]\nrequired: polite\nfiles: {a.txt: text}\n" + POLITE
    files = {"defaults.yaml": shared, "evals.json": json.dumps(ROWS), "routing.yaml": "changelog: [Notes]"}
    found = suite_of(tmp_path, files)
    one, two, route = (found[name].load() for name in ("eval-1", "eval-2", "changelog-notes"))
    assert (one.runs, one.max_turns, one.timeout_seconds, one.files) == (2, 20, 1800, {"a.txt": "text"})
    assert (two.max_turns, two.files, "max_turns" in two.inherited) == (4, {}, False)
    assert (one.graders[-1].name, one.gates.required, found["eval-1"].tags) == (
        "polite",
        ("polite",),
        ("slow",),
    )
    assert ([grader.name for grader in route.graders], route.gates.required) == (["route"], ())
    assert (route.runs, route.gates.threshold) == (2, 0.5)
    assert route.tags == found["changelog-notes"].tags == ("routing", "slow")

    python = in_python(found["eval-1"], runs=4, files=None)
    assert (python.runs, python.max_turns, python.files, python.graders[0].name) == (4, 20, {}, "polite")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"defaults.yaml": "runs: 1\nmax_turn: 3"}, "defaults.yaml:2: unknown key 'max_turn'; did you mean"),
        ({"defaults.yaml": "max_turn: 3"}, "defaults.yaml:1: unknown key 'max_turn'; did you mean"),
        ({"defaults.yaml": "\nruns: 0"}, "defaults.yaml:2: 'runs' must be at least 1"),
        ({"defaults.yaml": "runs: 1\nname: x"}, "defaults.yaml:2: 'name' cannot be shared"),
        ({"defaults.yaml": "runs: 1\nruns: 2"}, "defaults.yaml:2: 'runs' is written twice"),
        ({"defaults.yaml": "execution: {model: x}"}, "defaults.yaml:1: defaults.yaml has no `execution:`"),
        ({"defaults.yaml": "add_dirs: [x]"}, "defaults.yaml:1: 'add_dirs' has no effect here; move it under"),
        ({"defaults.yaml": "context: {add_dirs: [b]}"} | case_at("b"), "would show the agent the case"),
        ({"defaults.yaml": "runs:2"}, "defaults.yaml:1: must be `key: value` lines"),
        ({"defaults.yaml": "tags: [a\n"}, "defaults.yaml:1: not valid YAML"),
        ({"defaults.yaml": POLITE.replace("polite", "g")}, "defaults.yaml already has a grader named 'g'"),
        ({"defaults.yaml": "model: gpt\ntemperature: 0"}, "If this file is another tool's, rename it"),
        ({"defaults.yml": "runs: 1"}, "defaults.yml:None: is not read; rename it to defaults.yaml"),
        ({"defaults.yaml": "files: {../x: a}"}, "defaults.yaml:1: 'files': ../x is not inside the workspace"),
        ({"defaults.yaml": "files: [a.txt]"}, "maps each path to its content"),
        ({"defaults.yaml": "files: {a: 1}"}, "a needs text or bytes, not int"),
        ({"defaults.yaml": "files: {a: x, a/b: y}"}, "a is both a file and the folder of a/b"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(tmp_path, files, expected):
    (message,) = failure(suite_of(tmp_path, case_at("a") | files)["a"].load)
    assert expected in message


@pytest.mark.parametrize(
    "text",
    ["name: x\nprovider: openai\ntemperature: 0", "models: [a]\nretries: 2", "- base\n- db", "a: {{ b }}: ["],
)
def test_another_tools_file_is_passed_over_with_a_warning(tmp_path, text):
    entry = suite_of(tmp_path, case_at("a") | {"defaults.yaml": text})["a"]
    (warning,) = brief(entry.load().warnings)
    assert "is taken for another tool's file and not used" in warning
    assert (entry.tags, entry.load().inherited) == ((), {})


@pytest.mark.parametrize(
    ("path", "text", "way_out"),
    [
        ("a/defaults.yaml", POLITE, "move it up to the group"),
        ("a/polite.md", fenced("type: regex\npattern: please"), "move it into graders/"),
        (
            "a/graders/tone/polite.md",
            fenced("type: regex\npattern: please"),
            "move it directly into graders/",
        ),
    ],
)
def test_a_case_does_not_pass_without_graders_that_are_in_the_wrong_place(tmp_path, path, text, way_out):
    with pytest.raises(LoadError, match=way_out):
        suite_of(tmp_path, case_at("a") | {path: text})["a"].load()


def test_gates_and_files_stand_in_every_place(tmp_path):
    fields = {"threshold": 0.5, "min_delta": 0.25, "required": ["g"], "files": {"./a.txt": "text"}}
    written = json.dumps(fields)
    files = case_at("front") | case_at("a") | case_at("group/shared")
    files["front/prompt.md"] = fenced(written, "Hi")
    files["a/case.yaml"] = f"{HEADER}pytest: {written}"
    files["group/defaults.yaml"] = written
    found = suite_of(tmp_path, files)
    cases = [entry.load() for entry in found.values()] + [in_python(found["a"], **fields)]
    assert len(cases) == 4
    for case in cases:
        assert (case.gates.threshold, case.gates.min_delta, case.gates.required) == (0.5, 0.25, ("g",))
        assert case.files == {"a.txt": "text"}
    assert "needs text or bytes" in failure(lambda: in_python(found["a"], files={"a": Path("b")}))[0]


@pytest.mark.parametrize("line", ["baseline_prompt: {}", "plugin_options: {{team: {}}}", "files: {{a: {}}}"])
def test_an_edit_changes_the_content_hash(tmp_path, line):
    options = {"team": {"type": "string", "title": "Team", "description": "Whose"}}
    inputs = []
    for value in ("one", "two"):
        suite_of(tmp_path / value, case_at("a") | {"defaults.yaml": line.format(value)})
        write(
            tmp_path / value, {".claude-plugin/plugin.json": json.dumps({"name": "n", "userConfig": options})}
        )
        inputs.append(content_inputs(entries(tmp_path / value)[0].load()))
    assert inputs[0] != inputs[1]


def grants_of(case, *allowed, denied=()):
    grants = Planner(Settings(allow_tools=allowed, disallow_tools=denied)).ungraded("", case).grants
    return [str(rule) for rule in grants.allowed], list(grants.not_granted)


def test_declared_grants_only_the_confined_tools_that_a_case_lists(tmp_path):
    confined = ["Edit(src/**)", "Bash(npm test *)"]
    others = ["WebFetch", "WebFetch(domain:example.invalid)", "Write(//etc/**)", "Edit(../**)", "mcp__db__*"]
    files = case_at("a") | case_at("b") | {"evals.json": json.dumps(ROWS)}
    files["a/prompt.md"] = fenced(f"allowed_tools: {json.dumps(confined + others)}", "Hi")
    files |= {"rows/evals.json": json.dumps(ROWS), "rows/defaults.yaml": "allowed_tools: Bash"}
    cases = {name: entry.load() for name, entry in suite_of(tmp_path, files).items()}
    assert grants_of(cases["a"], "declared") == (confined, others)
    assert grants_of(cases["a"], "declared", denied=("Bash",))[0] == confined[:1]
    assert grants_of(cases["a"])[0] == []
    assert grants_of(cases["b"], "declared,WebSearch") == (["WebSearch"], [])
    assert grants_of(cases["eval-1"], "declared")[1] == ["Write"]  # our guess, which nobody wrote
    assert grants_of(cases["rows-1"], "declared") == (["Read", "Glob", "Grep", "Skill", "Bash"], [])
    with pytest.raises(UserError, match="did you mean 'declared'"):
        grants_of(cases["a"], "declare")
