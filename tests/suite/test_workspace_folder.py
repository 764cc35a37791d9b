"""The field `workspace`: what is copied, what is refused, and what discovery leaves alone."""

import os

import pytest
from suite_files import HEADER, PLUGIN, case_at, entries, failure, fenced, write

from pytest_plugin_eval.agent.inputs.workspace_recipe import workspace_data, workspace_recipe
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.suite.case_inputs import content_inputs
from pytest_plugin_eval.suite.workspace_folder import parts_of

LOOKS_LIKE_CASES = {
    "app/docs/prompt.md": "A template of the app's own",
    "app/evals.json": '{"evals": [{"prompt": "Hi", "expectations": ["x"]}]}',
    "app/results/mocks/data.txt": "",
}


def suite_of(root, files, links=None):
    write(root, PLUGIN | {f"evals/{name}": text for name, text in (case_at("a") | files).items()})
    for name, target in (links or {}).items():
        (root / "evals" / name).symlink_to(target)
    return {entry.name: entry for entry in entries(root)}


def naming(folder, more=""):
    return {"a/prompt.md": fenced(f"workspace: {folder}\n{more}", "Hi")}


@pytest.mark.parametrize(
    "files",
    [
        naming("../app"),
        {"defaults.yaml": "workspace: app"},
        {"a/case.yaml": HEADER + "pytest: {workspace: ../app/}"},
        {"test_it.py": '@pytest.mark.eval_case("Hi", workspace=HERE / "app")'},
        {"test_it.py": '@pytest.mark.eval_case("Hi", workspace="a{rest}")'},
    ],
)
def test_a_workspace_is_not_searched_for_cases(tmp_path, files):
    assert set(suite_of(tmp_path, LOOKS_LIKE_CASES)) > {"a"}
    found = suite_of(tmp_path, files)
    assert list(found) == ["a"]
    assert found["a"].load().warnings == ()


@pytest.mark.parametrize(
    ("files", "links", "expected"),
    [
        (naming("."), {}, "holds the case itself"),
        ({"defaults.yaml": "workspace: ."}, {}, "holds the case itself"),
        (naming("graders"), {}, "would show the agent the graders of"),
        (naming("../b") | case_at("b"), {}, "would show the agent the case"),
        (naming("../b/graders") | case_at("b"), {}, "would show the agent the graders of"),
        (naming("../group") | case_at("group/b"), {}, "would show the agent the case"),
        (naming("../mocks/jira") | {"mocks/jira/x.md": ""}, {}, "the suite's mocks"),
        (naming("../results") | {"results/x": ""}, {}, "the suite's results"),
        (naming("../../skills"), {}, "is outside"),
        (naming("../ap") | {"app/x": ""}, {}, "does not exist; did you mean 'app'?"),
        (naming("../app/x") | {"app/x": ""}, {}, "is not a folder"),
        (naming("../app", "files: {x/y: z}") | {"app/x": ""}, {}, "one name for a file and a folder"),
        (naming("../app"), {"app": "../.."}, "holds the case itself"),
        (naming("../app") | {"app/x": ""}, {"app/out": "../../../elsewhere"}, "leads out of the repository"),
        (naming("../app") | {"app/x": ""}, {"app/g.md": "../a/graders/g.md"}, "the graders of"),
        (naming("../app") | {"app/x": ""}, {"app/p.md": "../a/prompt.md"}, "a/prompt.md; name a folder"),
        (naming("../app") | {"app/x": ""}, {"app/up": ".."}, "a link back to a folder above it"),
        (naming("../app") | {"app/x": ""}, {"app/gone": "../gone"}, "which is no readable file"),
    ],
)
def test_a_folder_that_cannot_be_a_workspace_is_an_error_at_its_line(tmp_path, files, links, expected):
    (message,) = failure(suite_of(tmp_path / "plugin", files, links)["a"].load)
    assert expected in message
    assert message.startswith(("prompt.md:2: ", "prompt.md:3: ", "defaults.yaml:1: "))


def test_naming_a_group_loses_none_of_its_cases(tmp_path):
    shared = "graders: [{name: polite, type: regex, pattern: please}]"
    found = suite_of(tmp_path, naming("../group") | {"defaults.yaml": shared, "group/b/prompt.md": "Hi"})
    assert found["b"].load().workspace is None
    assert "would show the agent the case" in failure(found["a"].load)[0]


def test_links_inside_are_kept_and_others_are_followed(tmp_path):
    files = {"app/src/x.py": "", "app/.x.py.swp": "", "app/.git": "gitdir: ../..", "../lib/y.py": ""}
    links = {"app/alias": "src/x.py", "app/lib": "../../lib", "app/around": "../app/src/x.py"}
    case = suite_of(tmp_path, naming("../app") | files, links)["a"].load()
    assert {part.name: part.kind for part in parts_of(case.workspace, tmp_path)} == {
        "alias": "link",
        "around": "file",
        "lib": "folder",
        "lib/y.py": "file",
        "src": "folder",
        "src/x.py": "file",
    }


def test_a_pipe_in_it_is_refused_and_never_opened(tmp_path):
    entry = suite_of(tmp_path, naming("../app") | {"app/x": ""})["a"]
    os.mkfifo(tmp_path / "evals/app/pipe")
    assert "no readable file" in failure(entry.load)[0]


def hashes_of(root, text):
    case = suite_of(root, naming("../app") | {"app/x": text})["a"].load()
    return content_inputs(case), workspace_recipe(case, [], Files())


def test_compare_and_a_regrade_see_an_edit_but_not_a_move(tmp_path):
    content, recipe = hashes_of(tmp_path / "first", "one")
    assert hashes_of(tmp_path / "moved", "one") == (content, recipe)
    edited_content, edited_recipe = hashes_of(tmp_path / "edited", "another")
    assert edited_content != content
    assert edited_recipe != recipe


def test_compare_sees_an_edit_to_a_rows_input_file(tmp_path):
    def data_of(folder, text):
        rows = '{"evals": [{"prompt": "Hi", "expectations": ["x"], "files": ["evals/files/in.csv"]}]}'
        found = suite_of(tmp_path / folder, {"evals.json": rows, "files/in.csv": text})
        return workspace_data(found["eval-1"].load())

    assert data_of("first", "one") == data_of("moved", "one") != data_of("edited", "another")


def test_compare_sees_another_hook_that_prepares_the_workspace(tmp_path):
    case = suite_of(tmp_path, {})["a"].load()

    assert (
        workspace_data(case, [naming]) == workspace_data(case, [naming]) != workspace_data(case, [suite_of])
    )


def test_a_rows_file_must_fit_over_the_workspace(tmp_path):
    rows = '{"evals": [{"prompt": "Hi", "expectations": ["x"], "files": {"src": "text"}}]}'
    found = suite_of(tmp_path, {"defaults.yaml": "workspace: app", "app/src/x": "", "evals.json": rows})
    assert "evals.json:1: file 'src' and the workspace need one name" in failure(found["eval-1"].load)[0]
