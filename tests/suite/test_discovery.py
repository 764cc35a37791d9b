import json

import pytest
from suite_files import GRADER, MANIFEST, PLUGIN, case_at, entries, failure, fenced, write

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery


def names(root, **settings):
    return [entry.name for entry in entries(root, **settings)]


def declaring(evals):
    return {MANIFEST: json.dumps({"name": "notes", "experimental": {"evals": evals}})}


def test_groups_nest_and_a_case_owns_all_below_it(tmp_path):
    for folder in ["a", "a/fixture", "a/fixture/evals/x", "grp/déjà vu", ".dot"]:
        write(tmp_path, PLUGIN | case_at(f"evals/{folder}"))
    assert names(tmp_path) == [".dot", "a", "déjà vu"]
    discovery = Discovery(Settings(), tmp_path)
    inner = tmp_path / "evals/a/fixture/evals/x/prompt.md"
    assert discovery.enclosing_case(inner, discovery.suite_at(inner)) == tmp_path / "evals/a/prompt.md"
    assert discovery.suite_at(tmp_path / "skills") is None


def test_the_eval_directory_can_be_the_case(tmp_path):
    write(tmp_path, PLUGIN | case_at("evals") | case_at("evals/a"))
    assert names(tmp_path) == ["evals"]


@pytest.mark.parametrize("folder", ["results/1/files", "grp/node_modules/x", ".git/x", ".claude/x", "env/x"])
def test_hidden_folders(tmp_path, folder):
    write(tmp_path, PLUGIN | case_at(f"evals/{folder}") | {"evals/env/pyvenv.cfg": ""})
    discovery = Discovery(Settings(), tmp_path)
    assert discovery.is_hidden(
        tmp_path / "evals" / folder / "test_x.py", discovery.suite_at(tmp_path / "evals")
    )
    assert not discovery.has_cases(tmp_path)


@pytest.mark.parametrize("folder", ["mocks", "results", "mocks/a"])
def test_a_case_under_a_reserved_name_does_not_vanish(tmp_path, folder):
    write(tmp_path, PLUGIN | case_at(f"evals/{folder}"))
    (entry,) = entries(tmp_path)
    assert "cannot hold cases; rename it" in failure(entry.load)[0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        *(
            ({name: "x", "graders/g.md": GRADER}, "rename it to prompt.md")
            for name in ["promt.md", "PROMPT.md", "prompt.md.txt"]
        ),
        ({"case.yml": "graders: []"}, "rename it to case.yaml"),
        ({"graders/g.md": GRADER, "question.md": "x"}, "has graders but no prompt.md"),
    ],
)
def test_a_misspelt_case_does_not_vanish(tmp_path, files, message):
    write(tmp_path / "evals/a", files)
    (entry,) = entries(tmp_path)
    assert (entry.name, entry.tags) == ("a", None)
    assert message in failure(entry.load)[0]


def test_files_that_only_resemble_a_case_are_left_alone(tmp_path):
    others = ["graders/g.md", "_lib/graders/g.md", "grp/graders/g.md", "grp/promt.md", "doc/prompts.md"]
    write(tmp_path / "evals", dict.fromkeys([*others, "mocks/srv/prompt.md"], GRADER) | case_at("grp/a"))
    assert names(tmp_path) == ["a"]


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    write(tmp_path / "p", PLUGIN)
    write(tmp_path, case_at("suite/a") | case_at("elsewhere/b"))
    (tmp_path / "p/evals").symlink_to("../suite")
    for name, target in {"b": "../elsewhere/b", "loop": ".", "up": "..", "gone": "x", "me": "me"}.items():
        (tmp_path / "suite" / name).symlink_to(target)
    assert [(e.name, e.load().plugins[0].name) for e in entries(tmp_path / "p")] == [
        ("a", "notes"),
        ("b", "notes"),
    ]


def test_too_deep_a_folder_is_reported(tmp_path):
    write(tmp_path, case_at("evals" + "/g" * 17))
    discovery = Discovery(Settings(), tmp_path)
    assert not discovery.has_cases(tmp_path / "evals")
    assert "over 16 folders deep" in discovery.warnings[0].message


@pytest.mark.parametrize(
    ("declared", "found", "warns"),
    [("./q/e/", "own", False), (["q/e", "x"], "own", True), ("../x", "default", True), ([], "default", True)],
)
def test_the_manifest_moves_the_eval_directory(tmp_path, declared, found, warns):
    write(tmp_path, declaring(declared) | case_at("q/e/own") | case_at("evals/default") | case_at("qa/flag"))
    assert names(tmp_path) == [found]
    assert names(tmp_path, eval_dir="qa") == ["flag"]
    discovery = Discovery(Settings(), tmp_path)
    discovery.suites_below(tmp_path)
    assert len(discovery.warnings) == warns


def test_a_declared_eval_directory_that_is_missing(tmp_path):
    write(tmp_path, declaring("Evals") | case_at("evals/a"))
    discovery = Discovery(Settings(), tmp_path)
    assert discovery.suite_at(tmp_path / "evals") is None
    assert "names Evals, which is not a folder" in discovery.warnings[0].message


@pytest.mark.parametrize("eval_dir", ["/abs", "../x", ".", ""])
def test_a_bad_eval_dir_option(tmp_path, eval_dir):
    with pytest.raises(UserError, match="--eval-dir cannot be"):
        Discovery(Settings(eval_dir=eval_dir), tmp_path)


def test_a_marketplace_has_each_plugins_own_suites(tmp_path):
    write(tmp_path / "plugins/one", PLUGIN | case_at("evals/a") | case_at("skills/changelog/evals/b"))
    write(tmp_path / "plugins/two", declaring("qa") | case_at("qa/c"))
    write(tmp_path, case_at("evals/root") | case_at("solo/evals/d") | {"solo/SKILL.md": ""})
    write(tmp_path, case_at(".venv/lib/evals/x") | case_at("node_modules/evals/x") | {".venv/pyvenv.cfg": ""})
    found = {e.name: e.suite.plugin and e.suite.plugin.path.name for e in entries(tmp_path)}
    assert found == {"root": None, "a": "one", "b": "one", "c": "two", "d": "solo"}
    assert Discovery(Settings(), tmp_path).suite_at(tmp_path / ".venv/lib/evals") is None


def test_a_checkout_inside_some_folder_called_evals(tmp_path):
    root = tmp_path / "evals/checkout"
    write(root, PLUGIN | case_at("evals/a") | {"tests/test_x.py": ""})
    discovery = Discovery(Settings(), root)
    assert discovery.suite_at(root / "tests/test_x.py") is None
    assert discovery.suite_at(root / "evals/a").root == root


def test_a_named_plugin_replaces_the_enclosing_one(tmp_path):
    write(tmp_path / "named", declaring("qa") | case_at("qa/own"))
    write(tmp_path / "here", {MANIFEST: '{"name": "here"}'} | case_at("evals/a") | case_at("evals/b"))
    write(tmp_path / "here", {"evals/b/prompt.md": fenced("plugins: ../..", "Hi")})
    assert [e.load().plugins[0].name for e in entries(tmp_path / "here", plugin="../named")] == ["notes"] * 2
    assert Discovery(Settings(plugin="named"), tmp_path).default_target() == tmp_path / "named/qa"


@pytest.mark.parametrize("manifest", ["{", "[]", "{}", '{"name": "a b"}', declaring(3)[MANIFEST]])
def test_a_broken_manifest_fails_each_case(tmp_path, manifest):
    write(tmp_path, {MANIFEST: manifest} | case_at("evals/a"))
    (entry,) = entries(tmp_path)
    assert failure(entry.load)[0].startswith("plugin.json:1: ")


def test_has_cases_takes_files_and_folders(tmp_path):
    write(tmp_path, case_at("evals/a") | {"evals/a/case.yaml": "", "evals/a/routing.yaml": ""})
    write(tmp_path, {"evals/routing.yaml": "", "evals/test_x.py": ""})
    discovery = Discovery(Settings(), tmp_path)
    for path in ["", "evals", "evals/a", "evals/a/prompt.md", "evals/a/case.yaml", "evals/routing.yaml"]:
        assert discovery.has_cases(tmp_path / path), path
    for path in ["evals/test_x.py", "evals/a/graders", "evals/a/routing.yaml", "absent"]:
        assert not discovery.has_cases(tmp_path / path), path
