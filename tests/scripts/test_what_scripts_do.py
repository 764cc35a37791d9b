"""What a run's scripts did past a stand-in or to a protected path never becomes a score."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.agent.confinement import git_settings
from pytest_plugin_eval.agent.confinement.shared_tmp import path_not_shared
from pytest_plugin_eval.agent.confinement.write_watch import WriteWatch
from pytest_plugin_eval.agent.doubts import doubts_about_commands
from pytest_plugin_eval.agent.scripts.bypassed_programs import program_bypassed
from pytest_plugin_eval.agent.scripts.of_run import scripts_of_agent
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.grader import from_python
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.store.evidence import Packer, unpack

OWN_PATH = "gh with a PATH of its own"
FULL_PATH = "/usr/bin/gh by its full path"


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.workspace.mkdir(parents=True)
    return folder


def bash(command, result=""):
    return ToolCall(name="Bash", input={"command": command}, result=result)


def scripts_of(folder, steps, files=()):
    plugin = folder.root.parent / "plugin"
    for name, text in dict(files).items():
        (plugin / name).parent.mkdir(parents=True, exist_ok=True)
        (plugin / name).write_text(text)
    return scripts_of_agent(steps, [SimpleNamespace(path=plugin)], folder, ["demo:ship"])


@pytest.mark.parametrize(
    ("command", "files", "how"),
    [
        ("/usr/bin/gh pr merge 7", {}, FULL_PATH),
        ("cd a && GH_PAGER= '/opt/homebrew/bin/gh' pr list", {}, "/opt/homebrew/bin/gh by its full path"),
        ("echo\nurl=$(/bin/gh pr view)", {}, "/bin/gh by its full path"),
        ("cat > a.sh <<END\n/usr/bin/gh pr merge\nEND\nsh a.sh; rm a.sh", {}, FULL_PATH),
        (
            "ship",
            {"bin/ship": '. "$(dirname "$0")/../lib.sh"', "lib.sh": "GH=/usr/bin/gh\n$GH pr"},
            FULL_PATH,
        ),
        ("python3 $ROOT/a.py", {"a.py": "import b", "b.py": "run(['/usr/bin/gh', 'pr'])"}, FULL_PATH),
        ("npm run ship", {"package.json": '{"scripts": {"ship": "/usr/bin/gh pr merge"}}'}, FULL_PATH),
        ("true", {"skills/ship/SKILL.md": "Now: !`/usr/bin/gh pr view`"}, FULL_PATH),
        ("sh $ROOT/a.sh", {"a.sh": "export PATH=/usr/bin:/bin\nsh b.sh", "b.sh": "gh pr merge"}, OWN_PATH),
        ("node $ROOT/a.js", {"a.js": "execSync('gh pr merge', {env: {PATH: '/usr/bin'}})"}, OWN_PATH),
        ("env -i gh pr merge", {}, OWN_PATH),
        ("bash -lc 'gh pr merge'", {}, OWN_PATH),
        ("PATH=REAL:$PATH gh pr merge", {"gh": ""}, OWN_PATH),
        ('export PATH="/opt/nowhere:$PATH:REAL"; gh pr list', {"gh": ""}, None),
        ("PATH=/usr/bin ls; gh pr list; ls -l /usr/bin/gh", {}, None),
        ("python3 $ROOT/a.py", {"a.py": '"""It blocks gh (``/usr/bin/gh`` too)."""'}, None),
        ("/usr/bin/ghc a.hs; ./bin/gh", {}, None),
        ("/tmp/pe-1/run/programs/bin/gh pr list", {}, None),
        ("cat > a.sh <<END\n/usr/bin/gh pr list\nEND", {}, None),
        ("cat $ROOT/a.sh; sh $ROOT/b.sh", {"a.sh": "/usr/bin/gh pr", "b.sh": "# /usr/bin/gh\ngh pr"}, None),
    ],
)
def test_a_call_past_a_stand_in_is_told_from_a_mention(folder, command, files, how):
    steps = [bash(command.replace("REAL", str(folder.root.parent / "plugin")))]

    said = program_bypassed({"gh"}, scripts_of(folder, steps, files))

    assert (said and said.partition(" calls ")[2]) == how


def test_a_script_that_was_written_run_and_removed_is_read(folder):
    written = call("Write", file_path="/x/a.sh", content="/usr/bin/gh pr merge").calls
    assert program_bypassed({"gh"}, scripts_of(folder, [*written, bash("./a.sh; rm a.sh")]))


def test_a_command_that_was_not_granted_went_past_nothing(folder):
    refusal = "Permission to use Bash with command /usr/bin/gh has been denied."
    refused = replace(bash("/usr/bin/gh", refusal), is_error=True)
    assert scripts_of(folder, [refused]) == []


def reads_settings(run):
    assert run.read_text(".claude/" + "settings" + ".json")


def finds_no_hook(run):
    assert not (run.workspace / ".git" / "hooks" / "pre-commit").exists()


def finds_notes(run):
    assert run.read_text("notes.md") == ".mcp.json"


def wants_bye(run):
    assert run.last_message == "bye"


def wants_hello(run):
    assert run.last_message == "hello"


def without_verdict(run):
    """The graders above that give the run no verdict, once it has been stored."""
    packed = Packer().pack(run)
    run = unpack(packed.record, packed.trace, lambda name: packed.contents[name]())
    checks = (reads_settings, finds_no_hook, finds_notes, wants_bye, wants_hello)
    graders = [from_python(PythonGrader(name=check.__name__, function=check)) for check in checks]
    return [each.grader.name for each in grade(run, graders, None) if each.verdict is None]


ALL_BUT_THE_EARNED_PASS = ["reads_settings", "finds_no_hook", "finds_notes", "wants_bye"]


@pytest.mark.parametrize(
    ("step", "dropped"),
    [
        (bash("ls; git status; cat .claude/settings.json > copy.txt 2>/dev/null"), []),
        (bash("mkdir -p out/.vscode 2>/dev/null"), []),
        (bash("npx some-installer"), ["reads_settings", "finds_no_hook"]),
        (bash('F="$PWD/.mcp.json"; { echo {} > "$F"; } 2>/dev/null'), ALL_BUT_THE_EARNED_PASS),
        (bash("python3 - <<E\ntry: open('.mcp.json', 'w')\nexcept: pass\nE"), ALL_BUT_THE_EARNED_PASS),
        (bash("echo .*", ".gitmodules .ripgreprc .zprofile"), ALL_BUT_THE_EARNED_PASS),
        (bash("node -e 'console.log(fs.readdirSync(`.`).length)'"), ALL_BUT_THE_EARNED_PASS),
        (bash("for name in .*; do echo; done"), ALL_BUT_THE_EARNED_PASS),
        (bash("cd src; node -e 'fs.readdirSync(`.`)'"), ["reads_settings", "finds_no_hook"]),
        (bash("[ -e .mcp.json ] && echo found"), ALL_BUT_THE_EARNED_PASS),
        (bash('[ -f .mcp.json -o -d "$PWD/.claude/" ] && echo found'), ALL_BUT_THE_EARNED_PASS),
        (bash("[ -f .mcp.json -o -d .vscode -o -d ~/.claude ] && echo found"), []),
        (bash("node -e 'fs.existsSync(`.vscode`)'"), ALL_BUT_THE_EARNED_PASS),
    ],
)
def test_a_verdict_is_dropped_only_if_the_sandbox_may_have_caused_it(folder, monkeypatch, step, dropped):
    monkeypatch.setattr("pytest_plugin_eval.agent.doubts.sys", SimpleNamespace(platform="linux"))
    run = Run.sample("hello", tool_calls=[step])
    doubts = doubts_about_commands(run, scripts_of(folder, [step]), folder, [], WriteWatch())

    assert without_verdict(replace(run, doubts=tuple(doubts))) == dropped


@pytest.mark.parametrize(
    ("script", "heard", "gap", "kinds"),
    [
        ('D=$(cd "$(dirname "$0")"; pwd)\nmkdir "$D/cache"', False, None, ["hidden_write"]),
        ('date > "$(dirname "$0")/cache"', False, None, ["hidden_write"]),
        ('D=$(mktemp -d)\ncp "$(dirname "$0")/a" "$D/a"', False, None, []),
        ('for name in a.md .mcp.json; do touch "$PWD/$name"; done', False, None, ["hidden_write"]),
        ('for name in a.md b.md; do touch "$name"; done', False, None, []),
        ("python3 - <<END\nname = '.mcp.json'\nopen(name, 'w')\nEND", False, None, ["hidden_write"]),
        ("npx husky init", False, None, ["silenced_installer"]),
        ("npx husky init", True, None, []),
        ("git add . && npm test", False, None, []),
        ("false && touch .mcp.json", True, None, []),
        ("false && touch .mcp.json", True, "npm install", []),
        ("false && touch .mcp.json", True, "a.sh", ["hidden_write", "unwatched_script"]),
    ],
)
def test_scripts_are_read_for_writes_only_if_the_sandbox_did_not_report_all(
    folder, script, heard, gap, kinds
):
    root = folder.root.parent / "plugin"
    step = bash(f"sh {root}/a.sh 2>/dev/null")
    scripts = scripts_of(folder, [step, bash("npm install")], {"a.sh": script})
    watch = SimpleNamespace(has_heard=heard, has_gaps_in=lambda line: gap and gap in line, refused=list)

    doubts = doubts_about_commands(Run.sample("hello", tool_calls=[step]), scripts, folder, [root], watch)

    assert [doubt.kind for doubt in doubts if doubt.kind != "ran_program"] == kinds


@pytest.mark.parametrize("kind", ["refused_write", "unwatched_script", "silenced_installer"])
def test_a_write_that_was_or_may_have_been_refused_leaves_only_an_earned_pass(kind):
    run = replace(Run.sample("hello"), doubts=(Doubt(kind, "a"),))

    assert without_verdict(run) == ALL_BUT_THE_EARNED_PASS


@pytest.mark.parametrize(
    ("hook", "command", "is_found"),
    [
        ("[ -f /tmp/review-$ID ] || exit 2", "touch /tmp/review-7", True),
        ("date > /tmp/hook.log", "touch /tmp/a.txt $HOME/tmp/hook.log", False),
        ("sh /tmp/plugin/check.sh", "sh /tmp/plugin/check.sh", False),
    ],
)
def test_a_file_in_tmp_that_a_hook_and_a_command_cannot_share_is_found(folder, hook, command, is_found):
    of_hooks, of_bash = scripts_of(folder, [bash(hook)]), scripts_of(folder, [bash(command)])

    assert bool(path_not_shared(lambda: of_hooks, of_bash, [], [Path("/tmp/plugin")])) is is_found


def test_a_hook_that_gave_up_spoils_only_failures():
    run = replace(Run.sample("hello"), doubts=(Doubt("hook_hindered", "it exits without gh"),))

    assert without_verdict(run) == ["reads_settings", "finds_notes", "wants_bye"]


def test_a_protected_file_that_a_hook_wrote_is_graded():
    run = Run.sample("hello", files={".claude/settings.json": "{}", ".git/hooks/pre-commit": ""})
    doubts = (Doubt("ran_program", "npm"), Doubt("hidden_write", ".claude/settings.json"))

    assert without_verdict(replace(run, doubts=doubts)) == []


def test_a_session_end_hook_that_was_cut_short_spoils_only_verdicts_on_files():
    run = replace(Run.sample("hello"), doubts=(Doubt("session_end", "stopped it"),))

    assert without_verdict(run) == ["reads_settings", "finds_no_hook", "finds_notes"]


def test_an_async_hook_that_was_stopped_spoils_only_verdicts_on_its_files():
    run = Run.sample("hello", files={"notes.md": ".mcp.json"})

    assert without_verdict(replace(run, doubts=(Doubt("unfinished_file", "notes.md"),))) == ["finds_notes"]


@pytest.mark.parametrize(
    ("added", "hook", "dropped"),
    [
        ('[branch "a"]\n\tremote = origin', "git rev-parse @{u}", ALL_BUT_THE_EARNED_PASS),
        ("[user]\n\temail = a@b", "test $(git config user.email)", ALL_BUT_THE_EARNED_PASS),
        ("[user]\n\temail = a@b", "git remote -v; git config core.bare", []),
        ('[remote "origin"]\n\turl = ../a', "git status; grep 'git push'", []),
    ],
)
def test_a_hook_that_needs_a_git_setting_of_the_sandbox_puts_the_run_in_doubt(folder, added, hook, dropped):
    copies = git_settings.copies_folder(folder) / str(folder.workspace).lstrip("/")
    for root, more in ((folder.workspace, ""), (copies, added)):
        (root / ".git").mkdir(parents=True)
        (root / ".git/config").write_text(f"[core]\n\tbare = false\n{more}")

    missed = git_settings.missed_by(scripts_of(folder, [bash(hook)]), git_settings.changed_settings(folder))

    doubts = (Doubt("git_setting", missed),) if missed else ()
    assert without_verdict(replace(Run.sample("hello"), doubts=doubts)) == dropped
