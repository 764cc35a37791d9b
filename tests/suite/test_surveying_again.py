"""A remembered survey gives what a new one would, after every kind of edit."""

import os
import pickle
import time

import pytest

from pytest_plugin_eval.host import links
from pytest_plugin_eval.plugin import resurvey
from pytest_plugin_eval.plugin.resurvey import Surveys
from pytest_plugin_eval.plugin.survey import Survey, list_folder

FILES = {
    "skills/a/SKILL.md": "one",
    "skills/a/notes.txt": "two",
    "node_modules/dep/package.json": "{}",
    "node_modules/@scope/bare/index.js": "",
    "env/pyvenv.cfg": "",
    "env/lib/python3/site-packages/dep-1.dist-info/METADATA": "",
    "out.txt": "",
    "run.log": "started",
    "../outside/shared.md": "three",
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def edit_keeping_size_and_time(root):
    file = root / "skills/a/SKILL.md"
    before = file.stat()
    file.write_text("ONE")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


EDITS = {
    "content": edit_keeping_size_and_time,
    "added": lambda root: write(root / "skills/a/new.md", "new"),
    "added at the top": lambda root: write(root / "new.md", "new"),
    "removed": lambda root: (root / "skills/a/notes.txt").unlink(),
    "mode": lambda root: (root / "skills/a/notes.txt").chmod(0o755),
    "linked file": lambda root: write(root / "../outside/shared.md", "other"),
    "mended link": lambda root: write(root / "../outside/later.md", "here"),
    "manifest": lambda root: write(root / "node_modules/dep/package.json", '{"version": "2"}'),
    "new manifest": lambda root: write(root / "node_modules/@scope/bare/package.json", "{}"),
    "python package": lambda root: (root / "env/lib/python3/site-packages/new-1.dist-info").mkdir(),
    "hidden file filled": lambda root: write(root / "out.txt", "now a part of the plugin"),
    "log of an evaluation": lambda root: write(root / "run.log", "= plugin evals ="),
}


def no_cases(path):
    return False


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "demo"
    root.mkdir()
    for name, text in FILES.items():
        write(root / name, text)
    (root / "shared.md").symlink_to("../outside/shared.md")
    (root / "later.md").symlink_to("../outside/later.md")
    return root


@pytest.fixture
def surveys(root, monkeypatch):
    """With the plugin's files old enough to be remembered."""
    monkeypatch.setattr(resurvey, "SETTLING_SECONDS", 0)
    time.sleep(0.02)  # past a tick of the file system's clock
    return Surveys(no_cases)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_noticed(root, surveys, edit):
    before = surveys.take(root, ())
    assert surveys.take(root, ()) is before

    EDITS[edit](root)

    assert surveys.take(root, ()) == Survey(root, (), no_cases).take() != before


def test_a_survey_from_another_process_serves_until_an_edit(root, surveys):
    surveys.take(root, ())
    sent = pickle.loads(pickle.dumps(surveys.remembered()))
    others = Surveys(no_cases)
    others.adopt(sent)
    assert others.take(root, ()) is sent[root].files

    EDITS["content"](root)

    assert others.take(root, ()) == Survey(root, (), no_cases).take() != sent[root].files


def test_a_growing_log_costs_no_new_survey(root, surveys):
    before = surveys.take(root, ())

    write(root / "run.log", "started, and went on")

    assert surveys.take(root, ()) is before


def test_a_log_counts_once_an_edit_names_it(root, surveys):
    assert "run.log" not in surveys.take(root, ()).listing

    write(root / "skills/a/SKILL.md", "Read ${CLAUDE_PLUGIN_ROOT}/*.log")

    assert "run.log" in surveys.take(root, ()).listing


def test_each_caller_has_its_own_private_paths(root, surveys):
    for private in [(), (root / "skills/a",), (root / "run.log",), ()]:
        assert surveys.take(root, private) == Survey(root, private, no_cases).take()


def test_files_that_were_just_written_are_not_remembered(root, monkeypatch):
    monkeypatch.setattr(resurvey, "SETTLING_SECONDS", 3600)
    surveys = Surveys(no_cases)

    assert surveys.take(root, ()) is not surveys.take(root, ())


def test_a_glance_at_a_small_plugin_notices_an_edit(root, surveys):
    before = surveys.take(root, ())

    EDITS["content"](root)

    assert surveys.take(root, (), at_a_glance=True) != before


def test_a_glance_at_a_large_plugin_notices_a_new_file_and_leaves_an_edit_to_the_full_look(
    root, surveys, monkeypatch
):
    monkeypatch.setattr(resurvey, "MOST_FILES_AT_A_GLANCE", 3)
    before = surveys.take(root, ())

    EDITS["content"](root)
    assert surveys.take(root, (), at_a_glance=True) is before
    edited = surveys.take(root, ())
    assert edited != before

    EDITS["added"](root)
    assert "skills/a/new.md" in surveys.take(root, (), at_a_glance=True).listing


def test_a_link_that_is_added_or_pointed_elsewhere_is_noticed(root, monkeypatch):
    monkeypatch.setattr(links, "SETTLING_SECONDS", 0)
    time.sleep(0.02)  # past a tick of the file system's clock
    assert links.links_out_of(root) == [root / "later.md", root / "shared.md"]

    (root / "skills/a/new.md").symlink_to("../../../outside/shared.md")
    (root / "later.md").unlink()
    (root / "later.md").symlink_to("run.log")

    assert links.links_out_of(root) == [root / "shared.md", root / "skills/a/new.md"]


def test_a_folder_is_listed_in_the_order_that_stored_hashes_have(tmp_path):
    names = ["a/b/c", "a/c", "a-b", "a.txt", "b"]
    for name in names:
        write(tmp_path / name, name)

    assert list(list_folder(tmp_path)) == names
