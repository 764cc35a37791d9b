"""What the confinement keeps a run from writing is never held against the plugin, or counted for it."""

import pytest
from harness import needs_sandbox, regex, tool_used

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.agent.confinement.git_settings import copies_folder, with_git_settings
from pytest_plugin_eval.grading.blocked_writes import blocked_write
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.files import FileState
from pytest_plugin_eval.model.trace import ToolCall

REFUSED = "Permission to use Bash has been denied because Claude Code is running in don't ask mode."


def exists(path, wanted=True):
    return {"type": "file_exists", "path": path, "exists": wanted}


@needs_sandbox
def test_a_blocked_write_is_no_score_and_git_settings_are_graded(project, model):
    project.write("install.sh", "echo true > .git/hooks/pre-commit")
    settings = call("Write", file_path=".claude/settings.json", content="{}")
    config = {"source": "file", "path": ".git/config"}
    cases = {
        "script": (call("Bash", command=f"sh {project.root}/install.sh"), exists(".git/hooks/pre-commit")),
        "command": (call("Bash", command="echo true > .git/hooks/pre-push"), exists(".git/hooks/pre-push")),
        "write": (settings, exists(".claude/settings.json")),
        "untouched": (settings, exists(".claude/settings.json", False)),
        "attempt": (settings, tool_used("Write", min=0, max=0)),
        "unrelated": (settings, regex("hello")),
        "config": (
            call("Bash", command="git config core.hooksPath ci"),
            regex("hooksPath = ci", target=config),
        ),
    }
    project.write("quiet.sh", 'exec 2>/dev/null; mkdir -p "$(echo .VSCODE | tr A-Z a-z)" && echo installed')
    quiet = call("Bash", command=f"sh {project.root}/quiet.sh; true")
    cases["quiet"] = (quiet, regex("installed"))
    unnamed = call(
        "Bash", command="printf 'x .mcp' | awk '{print $2 \".json\"}' | xargs cp CLAUDE.md 2>&-; true"
    )
    cases["unnamed"] = (unnamed, exists(".mcp.json", False))
    harmless = "ls; cat .mcp.json 2>&-; git add -A; git commit -qm a; git gc -q; false && touch .idea 2>&-"
    cases["only-read"] = (call("Bash", command=harmless), exists(".mcp.json"))
    edit = call("Bash", command="echo new >> CLAUDE.md")
    cases["guarded"] = (edit, regex("new", target={"source": "file", "path": "CLAUDE.md"}))
    for name, (_, grader) in cases.items():
        project.write(f"evals/{name}/setup.sh", "git init -q; echo old > CLAUDE.md")
        project.case(
            name, f"[{name}]", graders={"g": grader}, yaml={"context": {"scaffold_script": "setup.sh"}}
        )
    project.case("guarded", "[guarded]", graders={}, project_files=True)
    model.agent = lambda request: [next(cases[n][0] for n in cases if f"[{n}]" in request.text), "hello"]

    outcome = project.one_arm("--eval-allow-tools", "Bash,Write", "--eval-scaffold").expect(1)

    assert {case["name"]: case["aggregates"].get("score") for case in outcome.json["cases"]} == {
        **dict.fromkeys(("script", "command", "write", "untouched", "guarded", "quiet", "unnamed")),
        "only-read": 0,
        "attempt": 0,
        "unrelated": 1,
        "config": 1,
    }
    assert "kept the run from writing .git/hooks/pre-commit" in outcome.case("script")["reasons"][0]
    assert "kept the run from writing .vscode" in outcome.case("quiet")["reasons"][0]


@pytest.mark.parametrize(
    ("command", "result", "path"),
    [
        ("./setup", "mkdir: cannot create directory '.claude/skills': Not a directory", ".claude/skills"),
        ("./setup", "PermissionError: [Errno 13] Permission denied: '.mcp.json'", ".mcp.json"),
        ("mkdir -p .husky", REFUSED, ".husky"),
        ("rm -f .claude/loop.local.md", REFUSED, ".claude/loop.local.md"),
        ("rmdir .vscode", REFUSED, ".vscode"),
        ("sed -E -i s/a/b/ .npmrc", REFUSED, ".npmrc"),
        ('state=.claude/a.md; rm "$state"', REFUSED, ".claude/a.md"),
        ("rm -rf .git", REFUSED, None),
        ("cat .git/config > out.txt", REFUSED, None),
        ("echo x > .gitignore; touch .github/x", REFUSED, None),
        ("grep -r x .", "grep: ./.mcp.json: Permission denied", None),
        ("cat ci.log", "npm ERR! EACCES: permission denied, open '/home/ci/.npmrc'", None),
        ("cd docs && cat README.md | head", 'On "permission denied", edit your .npmrc file.', None),
        ("cat a | ./setup", "mkdir: .husky: Permission denied", ".husky"),
        ("./setup", "/bin/sh: /tmp/pe-1/run/home/.bashrc: Permission denied", ".bashrc"),
        ("git status", "warning: unable to access '.gitmodules': Permission denied", None),
        ("touch /usr/x", "touch: cannot touch '/usr/x': Read-only file system", None),
    ],
)
def test_only_a_refused_write_to_a_protected_path_counts(command, result, path):
    made = ToolCall(name="Bash", input={"command": command}, result=result, is_error=True)

    assert blocked_write(Run.sample(tool_calls=[made])) == path


def test_a_link_in_place_of_the_copied_settings_is_not_followed(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.tmp.mkdir(parents=True)
    after, changed = {".git/config": FileState("file", "old")}, {".git/config": FileState("file", "new")}
    assert with_git_settings(after, folder, lambda _: changed) == changed

    copies_folder(folder).symlink_to(tmp_path)

    assert with_git_settings(after, folder, lambda _: changed) == after
