"""Which project a suite tests, and which of its repository's files make that project."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from suite_files import PLUGIN, case_at, entries, write

from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.errors import LoadError, UserError
from pytest_plugin_eval.plugin.components import agent_files, skill_names
from pytest_plugin_eval.plugin.earlier.version import check_against
from pytest_plugin_eval.plugin.finding import enclosing_plugin, find_plugin
from pytest_plugin_eval.plugin.project import references
from pytest_plugin_eval.plugin.project.settings import allowed_settings, settings_problems
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.plugin_files import survey_project

GIT = {".git/HEAD": ""}
SKILL = "---\ndescription: Tidies\n---\n"


def hooks(command):
    return json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}})


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("files", "suite", "expected"),
    [
        ({"CLAUDE.md": "a"}, ".", "."),
        ({".claude/CLAUDE.md": "a"}, ".", "."),
        ({".claude/rules/go/a.md": "a"}, ".", "."),
        ({".claude/skills/a/SKILL.md": "a"}, ".", "."),
        ({".claude/commands/a.md": "a"}, ".", "."),
        ({".claude/agents/a.md": "a"}, ".", "."),
        ({".claude/settings.json": hooks("true")}, ".", "."),
        ({".claude/settings.json": '{"model": "opus"}'}, ".", None),
        ({"CLAUDE.local.md": "a", ".claude/settings.local.json": hooks("true")}, ".", None),
        ({"CLAUDE.md": "a"}, "tests", None),
        ({"CLAUDE.md": "a"} | GIT, "tests", "."),
        ({"CLAUDE.md": "a", "api/CLAUDE.md": "b"} | GIT, "api/tests", "api"),
        ({"CLAUDE.md": "a", "inner/.git/HEAD": ""} | GIT, "inner", None),
        ({"CLAUDE.md": "a"} | PLUGIN, ".", None),
        ({"CLAUDE.md": "a", "skills/a/SKILL.md": "a"}, ".", None),
    ],
)
def test_the_nearest_project_is_tested_when_there_is_no_plugin(tmp_path, files, suite, expected):
    write(tmp_path, files | case_at(f"{suite}/evals/a"))
    [entry] = entries(tmp_path)
    projects = [plugin.path for plugin in entry.load().plugins if plugin.is_project]
    assert projects == ([tmp_path / expected] if expected else [])


def test_the_home_folder_is_never_a_project():
    write(Path.home(), {"CLAUDE.md": "a", ".claude/skills/a/SKILL.md": "a", "notes/a": ""} | GIT)
    assert enclosing_plugin(Path.home()) is None
    assert enclosing_plugin(Path.home() / "notes") is None


def test_a_named_project_has_its_parts_in_the_claude_folder(tmp_path):
    parts = {
        ".claude/skills/tidy/SKILL.md": SKILL,
        ".claude/commands/git/commit.md": "a",
        ".claude/agents/x/r.md": "---\nname: reviewer\ndescription: a\n---\n",
        ".claude/agents/README.md": "notes",
        "agents/source.md": "---\nname: other\n---\n",
    }
    write(tmp_path / "shop", parts)
    project = find_plugin("shop", tmp_path)
    assert skill_names(project) == ["shop:git:commit", "shop:tidy"]
    assert list(agent_files(project)) == ["shop:reviewer"]


def test_only_what_claude_code_loads_imports_or_runs_counts(tmp_path):
    root = tmp_path / "shop"
    counted = {
        "CLAUDE.md": "See @docs/a.md and @../outside.md @evals/a/prompt.md @CLAUDE.local.md @.env\n"
        "`@docs/quoted.md`\n```\n@docs/fenced.md\n```\nEdit src/app.py. Read .claude/guides/a.md.",
        "docs/a.md": "**@b\\ c.md**",
        "docs/b c.md": "@a.md @../build/generated.md @../node_modules/a/guide.md",
        "build/generated.md": "ignored by git",
        "node_modules/a/guide.md": "installed",
        "api/CLAUDE.md": "nested",
        "api/.claude/rules/a.md": "nested",
        ".claude/guides/a.md": "a",
        ".claude/skills/tidy/SKILL.md": SKILL + "Run scripts/tidy.py on src/app.py.",
        ".claude/skills/tidy/scripts/own.py": "a",
        "scripts/tidy.py": "from lib.words import split",
        "scripts/lib/words.py": "a",
        "ci/check.sh": 'source "$(dirname "$0")/common.sh"; cat "$CLAUDE_PROJECT_DIR/.env"',
        "ci/common.sh": "a",
    }
    others = [
        *(
            "src/app.py",
            "README.md",
            "package.json",
            "docs/quoted.md",
            "docs/fenced.md",
            "scripts/other.py",
            ".env",
        ),
        *("CLAUDE.local.md", ".claude/settings.local.json", ".claude/plans/a.md", ".claude/hooks/run.log"),
        *(".claude/skills/tidy/evals/evals.json", ".claude/skills/tidy/.SKILL.md.swp", "../outside.md"),
        *("evals/a/prompt.md", "evals/a/CLAUDE.md", "api/evals/CLAUDE.md", "node_modules/a/CLAUDE.md"),
        *("build/CLAUDE.md", ".claude/worktrees/a/CLAUDE.md", "vendored/CLAUDE.md", "vendored/.git"),
    ]
    write(root, counted | dict.fromkeys(others, "a") | {".gitignore": "build\n*.log\n"})
    write(root, {".claude/settings.json": hooks('"$CLAUDE_PROJECT_DIR"/ci/check.sh package.json')})
    write(root, {".agents/linked/SKILL.md": SKILL, "../personal/SKILL.md": SKILL})
    (root / ".claude/skills/linked").symlink_to("../../.agents/linked")
    (root / ".claude/skills/personal").symlink_to(tmp_path / "personal")
    (root / ".claude/skills/tidy/answers").symlink_to(root / "evals/a")
    git(root, "init")

    def survey():
        return survey_project(root, [root / "evals"])

    before = survey()
    assert set(before.names) == {*counted, ".claude/skills/linked/SKILL.md"}
    assert before.scripts == ("ci/check.sh", "ci/common.sh", "scripts/lib/words.py", "scripts/tidy.py")
    assert {path.name for path in before.left_out} == {"outside.md", "prompt.md", "personal", "answers"}
    write(root, dict.fromkeys(others, "edited"))
    assert survey().content_hash == before.content_hash
    hashes = {before.content_hash}
    for name, text in {**counted, ".claude/settings.json": hooks("ci/check.sh --all")}.items():
        write(root, {name: text + "\n"})
        hashes.add(survey().content_hash)
    assert len(hashes) == len(counted) + 2


def test_settings_give_only_hooks_deny_rules_and_the_style(tmp_path):
    written = json.loads(hooks("true")) | {
        "sandbox": {"enabled": False},
        "env": {"CLAUDE_CODE_EVAL_CONFINED": "0", "SHOP_TOKEN": "b"},
        "apiKeyHelper": "true",
        "permissions": {"allow": ["Bash"], "deny": ["WebSearch"], "additionalDirectories": ["/"]},
    }
    write(tmp_path, {".claude/settings.json": "\ufeff" + json.dumps(written)})
    assert allowed_settings(tmp_path) == {"hooks": written["hooks"], "permissions": {"deny": ["WebSearch"]}}
    [warning] = settings_problems(tmp_path)
    assert warning.severity == "warning"
    assert "runs are not set up by CLAUDE_CODE_EVAL_CONFINED in" in warning.message

    write(tmp_path, {".claude/settings.json": '{\n"hooks": }'})
    [error] = settings_problems(tmp_path)
    assert (error.severity, error.line) == ("error", 2)


def test_a_ref_that_lacks_an_ignored_part_is_refused(tmp_path):
    write(tmp_path, {"CLAUDE.md": "a", ".claude/skills/tidy/SKILL.md": SKILL, ".gitignore": ".claude\n"})
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(tmp_path, *command)
    with pytest.raises(UserError, match=r"tidy/SKILL\.md, which git ignores"):
        check_against(enclosing_plugin(tmp_path), "HEAD")


def test_a_skills_evals_are_not_held_against_a_project_that_lacks_it(tmp_path):
    evals = {"evals": [{"id": 1, "prompt": "Tidy", "expected_output": "Tidy"}]}
    files = {
        f"evals/{name}/evals.json": json.dumps({"skill_name": name, **evals}) for name in ("gone", "tidy")
    }
    write(tmp_path, files | {"CLAUDE.md": "a", ".claude/skills/tidy/SKILL.md": SKILL})
    assert [len(entry.load().plugins) for entry in entries(tmp_path)] == [0, 1]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(name=st.from_regex(r"[a-z][a-z0-9-]{0,8}\.md", fullmatch=True), noise=st.text("ab @`~/.*\\\0#\n"))
def test_an_import_on_the_first_line_is_found_whatever_follows(name, noise):
    assert references.imports_in(f"Read @{name} first\n{noise}", Path("/p"))[0] == Path("/p", name)
    assert references.imports_in(f"mail me@{name} or `@{name}`", Path("/p")) == []


def test_a_projects_parts_are_checked_under_their_bare_names(tmp_path):
    root = tmp_path / "shop"
    write(root, {".claude/skills/tidy/SKILL.md": SKILL} | case_at("evals/a") | case_at("evals/b"))
    grader = "---\ntype: tool_used\ntool: Skill\ninput_match: {}\n---\n"
    write(root, {"evals/a/prompt.md": "/shop:tidy", "evals/b/graders/g.md": grader.format("shop:tidy")})
    write(root, case_at("evals/c") | {"evals/c/graders/fires.md": grader.format("tidy")})
    typed, sought, sound = (entry.load() for entry in entries(root))
    planner = Planner(Settings())

    with pytest.raises(LoadError, match="have no prefix; write /tidy"):
        planner.plan("a", typed)
    assert "choose from tidy" in planner.plan("b", sought).warnings[0].message
    assert planner.plan("c", sound).warnings == ()
