import importlib.util
import json
import subprocess
from pathlib import Path

import pytest
from suite_files import MANIFEST, PLUGIN, fenced, write

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.plugin.finding import (
    enclosing_plugin,
    find_plugin,
    mcp_server_names,
    read_plugin,
    skill_names,
)


def test_a_manifest_beats_a_nearer_skill(tmp_path):
    write(tmp_path, PLUGIN)
    assert enclosing_plugin(tmp_path / "skills/changelog").path == tmp_path
    (tmp_path / MANIFEST).unlink()
    assert enclosing_plugin(tmp_path / "skills/changelog").name == "changelog"
    assert enclosing_plugin(tmp_path).name == tmp_path.name
    assert enclosing_plugin(tmp_path / "docs") is None


def test_a_manifest_at_the_root_does_not_name_the_plugin(tmp_path):
    write(tmp_path / "folder", {"plugin.json": '{"name": "other", "version": "2"}'})
    plugin = read_plugin(tmp_path / "folder")
    assert (plugin.name, plugin.version) == ("folder", "2")
    assert [problem.severity for problem in plugin.problems] == ["warning"]


@pytest.mark.parametrize(
    ("manifest", "files", "names"),
    [
        ({}, ["SKILL.md"], ["declared"]),
        ({}, ["SKILL.md", "skills/My v1.2/SKILL.md", "skills/g/deep/SKILL.md"], ["My-v1-2"]),
        ({}, ["commands/a.md", "commands/sub/b.md", "commands/c/SKILL.md"], ["a", "c", "sub:b"]),
        (
            {"skills": ["./x", "./y"]},
            ["skills/a/SKILL.md", "x/b/SKILL.md", "y/SKILL.md"],
            ["a", "b", "declared"],
        ),
        ({"commands": "./x/b.md"}, ["commands/a.md", "x/b.md"], ["b"]),
    ],
)
def test_skill_names(tmp_path, manifest, files, names):
    write(tmp_path, dict.fromkeys(files, fenced("name: declared\ndescription: not: YAML")))
    write(tmp_path, {MANIFEST: json.dumps({"name": "p", **manifest})})
    assert skill_names(read_plugin(tmp_path)) == [f"p:{name}" for name in names]


def test_mcp_server_names(tmp_path):
    manifest = {"name": "p", "mcpServers": ["./more.json", "./absent.json", {"inline": {}}]}
    write(tmp_path, {MANIFEST: json.dumps(manifest), "more.json": '{"flat": {}}'})
    write(tmp_path, {".mcp.json": '{"mcpServers": {"default": {}}}'})
    assert mcp_server_names(read_plugin(tmp_path)) == ["default", "flat", "inline"]


def test_finds_what_claude_code_installed(tmp_path):
    claude = Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"
    listing = {"name": "shop", "owner": {"name": "x"}, "plugins": [{"name": "notes", "source": "./notes"}]}
    write(tmp_path / "shop", {".claude-plugin/marketplace.json": json.dumps(listing)})
    write(tmp_path / "shop/notes", PLUGIN)
    for command in (["marketplace", "add", "./shop"], ["install", "notes@shop"]):
        subprocess.run([claude, "plugin", *command], cwd=tmp_path, check=True, capture_output=True)

    plugin = find_plugin("notes", tmp_path)
    assert (plugin.id, plugin.path) == ("notes@shop", tmp_path / "shop/notes")
    (tmp_path / "shop").rename(tmp_path / "moved")
    assert find_plugin("notes@shop", tmp_path).path.is_relative_to(Path.home() / ".claude/plugins/cache")

    write(Path.home() / ".claude/skills/folder", PLUGIN)
    assert find_plugin("notes@skills-dir", tmp_path).path.name == "folder"
    with pytest.raises(UserError, match="ambiguous; choose from notes@shop, notes@skills-dir"):
        find_plugin("notes", tmp_path)
    with pytest.raises(UserError, match=r"did you mean 'notes'\? Installed: notes@shop"):
        find_plugin("ntes", tmp_path)


def test_a_path_must_be_a_plugin(tmp_path):
    with pytest.raises(UserError, match="is not a plugin"):
        find_plugin(str(tmp_path))
