"""What editors, shells and test runs leave in a plugin is no part of it. Only our output is hidden."""

import pytest

from pytest_plugin_eval.suite.plugin_files import survey

PYTEST_LOG = "===== test session starts =====\nplatform linux\n"
JUNIT = '<testsuites name="pytest tests"><testcase>{}</testcase></testsuites>'


def seen_as(project, path, content):
    before = survey(project.root).content_hash
    file = project.write(path, content)
    after = survey(project.root)
    if after.content_hash != before:
        assert file not in after.hidden
        return "part"
    return "hidden" if any(map(file.is_relative_to, after.hidden)) else "stray"


@pytest.mark.parametrize(
    ("path", "content", "kind"),
    [
        ("skills/greet/.SKILL.md.swp", "x", "stray"),
        ("skills/greet/SKILL.md~", "x", "stray"),
        ("skills/greet/#SKILL.md#", "x", "stray"),
        ("skills/greet/SKILL.md.orig", "x", "stray"),
        ("skills/greet/SKILL.md.tmp.123.1700000000000", "x", "stray"),
        ("skills/.directory", "x", "stray"),
        ("hooks/debug.log", "started", "stray"),
        ("skills/greet/sample.log", "x", "part"),
        (".idea/workspace.xml", "x", "stray"),
        (".vscode/settings.json", "{}", "stray"),
        ("coverage.xml", "<coverage/>", "stray"),
        ("coverage/lcov.info", "TN:", "stray"),
        ("coverage/cars.md", "What is insured.", "part"),
        ("assets/style.css", "#results-table {}", "stray"),
        ("assets/style.css", "body {}", "part"),
        ("logs/session.jsonl", "{}", "stray"),
        (".eslintcache", "[]", "stray"),
        (".claude/worktrees/a/README.md", "x", "hidden"),
        ("junit.xml", '<testsuites name="jest tests">', "stray"),
        ("reports/junit.xml", '<testsuites name="vitest tests">', "stray"),
        ("rules.xml", "<rules/>", "part"),
        ("test-results/login/error-context.md", "x", "stray"),
        ("test-results/junit.xml", JUNIT.format('<property name="scores" value="1"/>'), "hidden"),
        ("playwright-report/index.html", "x", "stray"),
        ("coverage/index.html", "x", "stray"),
        ("coverage/cars.html", "What is insured.", "part"),
        ("logs/app.log.1", "x", "stray"),
        (".cursor/rules/a.mdc", "x", "stray"),
        (".obsidian/workspace.json", "{}", "stray"),
        (".project", "x", "stray"),
        (".project/goals.md", "x", "part"),
        (".aider.chat.history.md", "x", "stray"),
        ("tsconfig.tsbuildinfo", "{}", "stray"),
        ("nohup.out", "serving", "stray"),
        ("unit-tests.txt", PYTEST_LOG, "stray"),
        ("reports/junit.xml", JUNIT.format(""), "stray"),
        (".claude/settings.local.json", "{}", "stray"),
        ("CLAUDE.local.md", "x", "stray"),
        (".claude/skills/greet/SKILL.md", "x", "part"),
        ("dist/server.js", "x", "part"),
        ("skills/greet/example/coverage.xml", "<coverage/>", "part"),
        ("skills/greet/template/.vscode/settings.json", "{}", "part"),
        ("skills/greet/empty.txt", "", "part"),
        ("references/sample.txt", PYTEST_LOG, "part"),
        ("references/junit.xml", JUNIT.format(""), "part"),
        ("README.md", "plugin-eval: Claude Code 2.1.358 at /bin/claude", "part"),
        ("references/tee.txt", PYTEST_LOG + "plugin-eval: Claude Code 2.1.358 at /bin/claude", "hidden"),
        ("quiet.txt", "F\n" + "failure\n" * 1000 + "==== plugin evals ====\n", "hidden"),
        ("out", "warning: a case\n..F", "hidden"),
        ("run.log", "", "hidden"),
        ("junit.xml", JUNIT.format('<property name="scores" value="1"/>'), "hidden"),
    ],
)
def test_each_file_is_part_of_the_plugin_or_a_stray_or_hidden(project, path, content, kind):
    assert seen_as(project, path, content) == kind


def test_a_log_that_a_hook_names_is_part_of_the_plugin(project):
    project.hook("SessionStart", 'cat "${CLAUDE_PLUGIN_ROOT}/rules.log"')
    assert seen_as(project, "rules.log", "Be brief.") == "part"


@pytest.mark.parametrize(
    ("text", "path", "kind"),
    [
        ('cat "${CLAUDE_PLUGIN_ROOT}"/*.log', "samples.log", "part"),
        ('cat "${CLAUDE_PLUGIN_ROOT}"/*.log', "nohup.out", "stray"),
        ('cat "$ROOT/"*', "nohup.out", "part"),
        ('cat "$dir/$name.log"', "logs/a.log", "part"),
        ("cat ../*.{out,log}", "a.log", "part"),
        ("cat run-[0-9].log", "run-1.log", "part"),
        ('ROOT.glob("**/*.html")', "playwright-report/data/a.html", "part"),
        ('name.endswith(".json")', "coverage.json", "stray"),
        ('open(here / "debug.log", "a")', "debug.log", "stray"),
        ('date >> "${CLAUDE_PLUGIN_ROOT}/hooks/debug.log"', "hooks/debug.log", "stray"),
        ('LOG="$ROOT/debug.log"; date >> "$LOG"', "debug.log", "stray"),
        ('LOG="$ROOT/debug.log"; date >> "$LOG"; tail "$LOG"', "debug.log", "part"),
        ('cat "$DIR/notes.log"\ndate >> "$DIR/debug.log"', "hooks/notes.log", "part"),
        ('cat "$DIR/notes.log"\ndate >> "$DIR/debug.log"', "hooks/debug.log", "stray"),
        ('# See: tail hooks/hook.log\ndate >> "$DIR/hook.log"', "hooks/hook.log", "stray"),
        ('open("x", "a")\nSAMPLE = here / "a.log"\nSAMPLE.read_text()', "scripts/a.log", "part"),
        ('open("x", "a")\nwith open(here / "a.log") as file: ...', "scripts/a.log", "part"),
        ('LOG = here / "a.log"\nopen(LOG, "a").write(sys.stdin.read())', "scripts/a.log", "stray"),
        ('date | tee -a "$DIR/hook.log"', "hooks/hook.log", "stray"),
        ('logging.basicConfig(filename=here / "hook.log")', "hooks/hook.log", "stray"),
        ("cat $ROOT/hooks/rules.log >> notes", "hooks/rules.log", "part"),
        ('name.endsWith(".log")', "a.log", "part"),
        ("Read `samples.log`.", "samples.log", "part"),
        ("Read every *.log.", "samples.log", "part"),
        ('os.listdir(root / "logs")', "logs/app.log.1", "part"),
        ("grep -r x $ROOT/test-results", "test-results/a.xml", "part"),
        ("cat $ROOT/.cursor/rules/a.mdc", ".cursor/rules/a.mdc", "part"),
        ("cat $ROOT/rules/*", "rules/a.md~", "part"),
        ("cat $ROOT/rules/*", "rules/.a.md.swp", "stray"),
        ("cat $ROOT/rules/*.md", "rules/a.md~", "stray"),
        ("cat *.json", ".vscode/settings.json", "stray"),
        ("cat src/**/* /var/spool/*.log", "a.log", "stray"),
        (r'* **app** 2 * 3 \w* .* "$a/$b" console.log(logs) > /tmp/x', "logs/app.log", "stray"),
        ("Raise the coverage.", "coverage/index.html", "stray"),
    ],
)
def test_a_stray_that_a_script_may_read_is_part_of_the_plugin(project, text, path, kind):
    project.write("scripts/load", text)
    assert seen_as(project, path, "text") == kind


@pytest.mark.parametrize(
    ("text", "path", "kind"),
    [
        ("Skip .idea/ and dist/.", ".idea/workspace.xml", "stray"),
        ("Ignore *.log files.", "npm-debug.log", "stray"),
        ("Save it as $ARGUMENTS.md.", "CLAUDE.local.md", "stray"),
        ("Read ${CLAUDE_PLUGIN_ROOT}/*.log.", "samples.log", "part"),
    ],
)
def test_a_skills_prose_is_about_the_users_project(project, text, path, kind):
    project.markdown("skills/tidy/SKILL.md", {"description": "Tidies"}, text)
    assert seen_as(project, path, "text") == kind


def test_code_that_a_hook_runs_may_name_a_stray_but_the_authors_tools_may_not(project):
    project.hook("SessionStart", 'node "${CLAUDE_PLUGIN_ROOT}/dist/hook.js"')
    project.write("dist/hook.js", 'read("rules.log")')
    project.write(".gitignore", "*.log")
    assert seen_as(project, "rules.log", "text") == "part"
    assert seen_as(project, "debug.log", "text") == "stray"


def test_a_glob_does_not_open_a_log_that_may_be_receiving_our_output(project):
    project.write("scripts/load", "cat *.log")
    assert seen_as(project, "run.log", "") == "hidden"


def test_the_lock_that_emacs_leaves_is_a_stray(project):
    before = survey(project.root).content_hash
    (project.root / "skills/greet/.#SKILL.md").symlink_to("someone@host.123")
    assert survey(project.root).content_hash == before


def test_a_linked_package_counts_by_its_files(project, tmp_path):
    (tmp_path / "core").mkdir()
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules/core").symlink_to(tmp_path / "core")
    before = survey(project.root).content_hash
    project.write("node_modules/.vite/results.json", "{}")
    assert survey(project.root).content_hash == before
    (tmp_path / "core/index.js").write_text("edited")
    assert survey(project.root).content_hash != before
