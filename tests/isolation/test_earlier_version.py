"""`--eval-against` gives the version as it really was, or an error."""

import hashlib
import os
import shutil
from types import SimpleNamespace

import pytest
from harness import Project, needs_sandbox
from probing import plant, words

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.inputs.surroundings import surroundings
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.grants import resolve_grants
from pytest_plugin_eval.plugin.earlier.version import check_against, earlier_version, has_same_surroundings
from pytest_plugin_eval.plugin.finding import read_plugin


@pytest.fixture
def project(tmp_path, model):
    project = Project(tmp_path / "repo/demo", model)
    project.git("init", "-q", "..")
    project.write("../.gitignore", "node_modules\ndist\n.env\ntarget\n")
    return project


@pytest.fixture
def earlier(project, tmp_path):
    return lambda: earlier_version(read_plugin(project.root), "HEAD", tmp_path / "scratch").path


def commit(project):
    project.git("add", "-A", "..")
    project.git("commit", "-qm", "Then")


def refusal(project, against="HEAD"):
    with pytest.raises(UserError) as raised:
        check_against(read_plugin(project.root), str(against))
    return str(raised.value)


def add_workspace(project):
    project.write("../package.json", {"workspaces": ["demo", "core"]})
    project.write("package.json", {"dependencies": {"@own/core": "*", "other": "1"}})
    project.write("../core/package.json", {"name": "@own/core"})
    project.write("../core/rule.txt", "then")
    project.write("../node_modules/other/index.js", "other")
    (project.root / "../node_modules/@own").mkdir()
    (project.root / "../node_modules/@own/core").symlink_to("../../core")


def add_submodule(project, tmp_path):
    shared = Project(tmp_path / "shared", project.model)
    shared.write("rule.txt", "then")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Then"]):
        shared.git(*command)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(shared.root), "shared")


def test_workspaces_links_submodules_and_large_files_are_as_they_were(project, earlier, tmp_path):
    add_workspace(project)
    add_submodule(project, tmp_path)
    project.write(".env", "then")
    (project.root / "absolute").symlink_to(project.root.parent / "core/rule.txt")
    (project.root / "outside").symlink_to("../../outside.txt")
    (tmp_path / "outside.txt").write_text("then")
    name = hashlib.sha256(b"then").hexdigest()
    project.write("large", f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize 4\n")
    project.write(f"../.git/lfs/objects/{name[:2]}/{name[2:4]}/{name}", "then")
    commit(project)
    for path in ("../core/rule.txt", "shared/rule.txt", "large"):
        project.write(path, "today")
    project.git("-C", "shared", "commit", "-qam", "Today")
    old = earlier()
    for path in (
        "../node_modules/@own/core/rule.txt",
        "absolute",
        "outside",
        "shared/rule.txt",
        "large",
        ".env",
    ):
        assert (old / path).read_text() == "then", path
    assert (old / "../node_modules/other/index.js").read_text() == "other"


def test_a_submodule_that_was_removed_since_is_still_there(project, earlier, tmp_path):
    add_submodule(project, tmp_path)
    commit(project)
    project.git("rm", "-qf", "shared")
    assert (earlier() / "shared/rule.txt").read_text() == "then"


def test_versions_differ_if_only_a_workspace_package_has_changed(project):
    add_workspace(project)
    commit(project)
    project.write("../unrelated.txt", "today")
    assert has_same_surroundings(read_plugin(project.root), "HEAD")

    project.write("../core/rule.txt", "today")
    assert not has_same_surroundings(read_plugin(project.root), "HEAD")


@pytest.mark.parametrize(
    ("ignored", "file"),
    [
        ("SKILL.md", "skills/greet/SKILL.md"),
        ("commands/", "commands/greet.md"),
        ("generated/", "hooks/generated/__init__.py"),
        ("built/", "skills/coverage-report/built/rule.md"),
    ],
)
def test_a_generated_part_is_refused(project, ignored, file):
    project.write("../.gitignore", ignored)
    project.write("hooks/start.py", "from generated import RULE")
    project.write("skills/coverage-report/steps.md", "Read built/rule.md.")
    project.write("skills/greet/template.md", "Say hello.")
    project.write(file, "")
    commit(project)
    assert "git ignores" in refusal(project)


@pytest.mark.parametrize("ignored", ["tmp/scratch.txt", "reports/summary.md", "TODO.md"])
def test_prose_about_the_users_project_names_no_ignored_file_of_the_plugin(project, ignored):
    project.write("../.gitignore", ignored.partition("/")[0])
    project.write("skills/greet/steps.md", "Write /tmp/out.json, reports/summary.md and TODO.md.")
    project.hook("Stop", "cat /tmp/out.json")
    project.write(ignored, "mine")
    commit(project)
    assert check_against(read_plugin(project.root), "HEAD")


def test_a_file_that_a_hook_names_beside_the_plugin_is_part_of_the_version(project):
    project.write("../shared/rule.txt", "then")
    project.hook("SessionStart", 'cat "${CLAUDE_PLUGIN_ROOT}/../shared/rule.txt"')
    commit(project)
    plugin = read_plugin(project.root)
    job = SimpleNamespace(plugins=[plugin], projects=(), grants=resolve_grants([], [], ()))
    before = surroundings(job)
    assert has_same_surroundings(plugin, "HEAD")

    project.write("../shared/rule.txt", "today")

    assert not has_same_surroundings(plugin, "HEAD")
    assert surroundings(job) != before


def test_gits_settings_and_a_hooks_variables_leave_the_version_as_it_was(project, earlier, monkeypatch):
    project.write("start.sh", "echo then\n")
    (project.root / "../CLAUDE.md").symlink_to(".gitignore")
    commit(project)
    project.git("config", "core.autocrlf", "true")
    project.git("config", "core.symlinks", "false")
    monkeypatch.setenv("GIT_DIR", str(project.root.parent / ".git"))
    assert (earlier() / "start.sh").read_bytes() == b"echo then\n"


def test_a_missing_submodule_is_refused(project):
    commit(project)
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},demo/shared")
    project.git("commit", "-qm", "Submodule")
    assert "demo/shared, which is a submodule" in refusal(project)


def test_a_missing_large_file_matters_only_if_it_is_the_plugins(project, earlier):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'1' * 64}\nsize 4\n"
    project.write("../video", pointer)
    commit(project)
    assert earlier().is_dir()
    project.write("model", pointer)
    commit(project)
    assert "demo/model, which is in Git LFS" in refusal(project)


def test_other_package_versions_are_refused(project):
    add_workspace(project)
    commit(project)
    project.write("package.json", {"dependencies": {"@own/core": "*", "other": "2"}})
    assert "held other versions then (other)" in refusal(project)


def test_a_workspace_package_that_must_be_built_is_refused(project):
    add_workspace(project)
    project.write("../core/package.json", {"name": "@own/core", "main": "dist/index.js"})
    project.write("../core/dist/index.js", "today")
    commit(project)
    assert "core/dist, which git ignores" in refusal(project)


@pytest.mark.parametrize("changed", [True, False])
def test_an_editable_package_is_refused_once_it_has_changed(project, tmp_path, monkeypatch, changed):
    plant(tmp_path / "env/lib/python3.11/site-packages/own.pth", project.root.parent / "src")
    (tmp_path / "env/bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin:{os.environ['PATH']}")
    project.write("../src/own_rules/__init__.py", "then")
    project.hook("SessionStart", "python -m own_rules")
    commit(project)
    if changed:
        project.write("../src/own_rules/__init__.py", "today")
        assert "own_rules, which has changed since" in refusal(project)
    else:
        assert check_against(read_plugin(project.root), "HEAD")


def test_a_script_named_by_its_absolute_path_is_refused_once_it_has_changed(project):
    script = project.write("hooks/start.sh", "echo then").resolve()
    project.hook("SessionStart", f"sh {script}")
    commit(project)
    assert check_against(read_plugin(project.root), "HEAD")

    script.write_text("echo today")
    project.git("commit", "--allow-empty", "-qm", "Another commit, since the answer for each is kept")

    assert "start.sh by that absolute path" in refusal(project)


def test_a_program_built_from_changed_sources_is_refused(project, monkeypatch):
    program = project.write("../target/debug/own-tool", "built")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent.resolve()}:{os.environ['PATH']}")
    project.write("../main.rs", "then")
    project.hook("SessionStart", "own-tool")
    commit(project)
    project.write("skills/greet/more.md", "Only prose has changed.")
    assert check_against(read_plugin(project.root), "HEAD")
    commit(project)
    project.write("../main.rs", "today")
    assert "own-tool, which has changed since" in refusal(project)


def test_a_folder_that_links_to_todays_files_is_refused(project, tmp_path):
    (project.root / "linked").symlink_to(project.write("rule.txt", "today"))
    shutil.copytree(project.root, tmp_path / "old", symlinks=True)
    assert "leads to today's files" in refusal(project, tmp_path / "old")


@needs_sandbox
def test_each_arms_bash_runs_its_own_version(project, model, tmp_path):
    add_workspace(project)
    project.case("run")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/linked").symlink_to(project.root / "tools/program")
    project.env["PATH"] = f"{project.root}/scripts:{tmp_path}/bin:{project.environment()['PATH']}"
    for version in ("then", "today"):
        project.write("../core/rule.txt", f"RAN-package-{version}")
        rule = 'cat "$(dirname "$0")/../../node_modules/@own/core/rule.txt"'
        project.write("bin/own", f"#!/bin/sh\necho RAN-own-{version}; {rule}").chmod(0o755)
        project.write("scripts/listed", f"#!/bin/sh\necho RAN-listed-{version}").chmod(0o755)
        project.write("tools/program", f"#!/bin/sh\necho RAN-linked-{version}").chmod(0o755)
        if version == "then":
            commit(project)
    model.agent = [call("Bash", command="listed; linked; own"), "hello"]
    project.evals("--eval-allow-tools", "Bash", "--eval-against", "HEAD").expect(0)
    seen = [words(request.text, "RAN") for request in model.agent_requests if request.replies_so_far]
    kinds = ("own", "package", "listed", "linked")
    assert seen == [{f"{kind}-{version}" for kind in kinds} for version in ("today", "then")]
