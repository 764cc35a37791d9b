"""A plugin has no earlier version in a commit that holds only its folder."""

import pytest

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.plugin.earlier.version import check_against, is_new_since
from pytest_plugin_eval.plugin.finding import find_plugin, read_plugin


def test_a_commit_from_before_the_plugin_is_refused_and_one_with_only_its_skills_is_not(project):
    project.write("README.md", "Soon a plugin.")
    project.git("init", "-q")
    for path in ("README.md", "skills"):
        project.git("add", path)
        project.git("commit", "-qm", path)
    plugin = read_plugin(project.root)

    with pytest.raises(UserError, match="demo does not exist at HEAD~"):
        check_against(plugin, "HEAD~")
    assert check_against(plugin, "HEAD") == project.git("rev-parse", "HEAD").strip()
    assert (is_new_since(plugin, "HEAD~"), is_new_since(plugin, "HEAD")) == (True, False)
    assert not is_new_since(plugin, "no-such-branch")


def test_a_plugin_that_was_moved_is_not_new(project):
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    project.write("plugins/other/.claude-plugin/plugin.json", {"name": "version"})  # a word of the old one
    (project.root / "plugins/demo").mkdir()
    project.git("mv", ".claude-plugin", "skills", "plugins/demo")
    moved, other = (read_plugin(project.root / "plugins" / name) for name in ("demo", "other"))

    assert (is_new_since(moved, "HEAD"), is_new_since(other, "HEAD")) == (False, True)
    with pytest.raises(UserError, match=r"demo has moved since HEAD, where it has \.claude-plugin/plugin"):
        check_against(moved, "HEAD")


def test_a_plugin_is_new_in_an_old_folder_or_marketplace(project):
    def list_entries(**skills):
        entries = [{"name": name, "source": "./", "skills": [path]} for name, path in skills.items()]
        project.write("shop/.claude-plugin/marketplace.json", {"name": "shop", "plugins": entries})
        for name, path in skills.items():
            project.markdown(f"shop/{path}/SKILL.md", {"description": name})

    list_entries(old="./skills/a")
    project.write("notes/README.md", "Soon a plugin.")
    project.write("notes/.claude-plugin/marketplace.json", {"name": "notes", "plugins": []})
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    project.write("notes/.claude-plugin/plugin.json", {"name": "notes"})
    list_entries(old="./skills/renamed", new="./skills/b", split="./skills/a")

    names = ("./notes", "old@./shop", "new@./shop", "split@./shop")
    found_new = [name for name in names if is_new_since(find_plugin(name, project.root), "HEAD")]
    assert found_new == ["./notes", "new@./shop"]


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_plugin_is_not_new_if_another_has_gone(project, has_manifest):
    def add(name):
        project.markdown(f"plugins/{name}/skills/{name}/SKILL.md", {"description": name})
        if has_manifest:
            project.write(f"plugins/{name}/.claude-plugin/plugin.json", {"name": name})
        return read_plugin(project.root / "plugins" / name)

    add("old")
    project.markdown("plugins/old/skills/dropped/SKILL.md", {"description": "dropped"})
    project.write("evals/a/fixture/.claude-plugin/plugin.json", {"name": "fixture"})
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    plugin = add("new")
    project.git("rm", "-rq", "plugins/old/skills/dropped", "evals/a/fixture")
    assert is_new_since(plugin, "HEAD")

    project.git("rm", "-rq", "plugins/old")

    assert not is_new_since(plugin, "HEAD")
    with pytest.raises(UserError, match="new may have moved since HEAD, whose plugins/old/ is gone"):
        check_against(plugin, "HEAD")
