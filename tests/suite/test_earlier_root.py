"""A plugin at the root of its repository has no earlier version in a commit that does not hold it."""

import pytest

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.plugin.earlier.version import check_against
from pytest_plugin_eval.plugin.finding import read_plugin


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
