"""A hook that lacks a program or a module is noticed, whatever it does with the error."""

import os
import subprocess
import sys

import pytest
from hook_runs import BASH, NODE, PYTHON, SH, after_hook, hindrances, outcomes_of

from pytest_plugin_eval import Run
from pytest_plugin_eval.agent.confinement import hook_watch
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.processor_waits import ProcessorWaits
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.trace import ToolCall

CATCHES = "import subprocess\ntry:\n    subprocess.run(['absent', 'x'])\nexcept {}:\n    pass"
CALLER_CATCHES = (
    "import subprocess\ndef run(*words):\n    subprocess.run(list(words))\n"
    "def lint():\n    run('absent', 'x')\ntry:\n    lint()\nexcept {}:\n    pass"
)
SUPPRESSES = (
    "import contextlib, subprocess\nwith contextlib.suppress({}):\n    subprocess.run(['absent', 'x'])"
)
CHILDREN = "const children = require('child_process');\n"
LOG = "2027-01-01T00:00:00.000Z [DEBUG] {}\n"


def failure_of(project, tmp_path, command, script):
    return after_hook(project, tmp_path, command, script).failure


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("absent -r .x 2>/dev/null; true", ""),
        ("bash -c 'x=$(absent x 2>&1)'; true", ""),
        (BASH, "x=$(echo | absent -r .x 2>/dev/null || echo '')"),
        (BASH, "exec 2>/dev/null\ncd /\nabsent x\nexit 0"),
        (BASH, 'quiet() { "$@" 2>/dev/null || true; }\nquiet absent x'),
        (BASH, "if absent -e .x >/dev/null 2>&1; then exit 2; fi"),
        (BASH, "timeout 5 absent x 2>/dev/null; true"),
        (BASH, "/opt/nowhere/bin/absent x 2>/dev/null; true"),
        (SH, "exec 2>/dev/null\nTOOL=${TOOL:-absent}\n$TOOL x\nexit 0"),
        (f"{SH} 2>/dev/null || true", "absent x"),
        (PYTHON, CATCHES.format("Exception")),
        (PYTHON, CALLER_CATCHES.format("Exception")),
        (PYTHON, SUPPRESSES.format("Exception")),
        (f"{PYTHON} 2>/dev/null || true", "import absent"),
        (f"{sys.executable} -m absent x 2>/dev/null || true", ""),
        (PYTHON, "import subprocess\nsubprocess.run('absent x', shell=True, capture_output=True)"),
        (PYTHON, "import os\nos.system('absent x 2>/dev/null')"),
        (PYTHON, "try:\n    import absent\nexcept Exception:\n    raise SystemExit\nabsent.check()"),
        (PYTHON, "def main():\n    import absent\ntry:\n    main()\nexcept Exception:\n    pass"),
        ('"$ROOT/hook" 2>/dev/null || true', "#!/usr/bin/env absent"),
        ('bash "${CLAUDE_PLUGIN_ROOT}/absent.sh" 2>/dev/null || true', ""),
        (f"{NODE} 2>/dev/null || true", "require('absent')"),
        (NODE, "try { require('absent').check() } catch {}"),
        (NODE, "let a\ntry { a = require('absent') } catch (e) { process.exit(0) }\na.check()"),
        (NODE, "async function main() { require('absent') }\nmain().catch(() => {})"),
        (NODE, "(async () => { try { (await import('absent')).check() } catch { process.exit(0) } })()"),
        (NODE, "import('absent').then((a) => a.check()).catch(() => {})"),
        (NODE, CHILDREN + "try { children.execSync('absent x', {stdio: 'ignore'}) } catch {}"),
        (NODE, CHILDREN + "children.execFile('absent', ['x'], () => {})"),
        (SH, "echo 'error: Failed to fetch: https://absent.invalid/simple/a/' >&2; exit 2"),
        (SH, "printf 'error: Request failed\\n  cause: Failed to fetch: https://absent.invalid' >&2; exit 2"),
    ],
)
def test_a_hidden_lack_leaves_no_score(project, tmp_path, command, script):
    assert "absent" in failure_of(project, tmp_path, command, script).message


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (BASH, "if command -v absent >/dev/null; then absent x 2>/dev/null; else cat /dev/null; fi"),
        (SH, "command -v absent >/dev/null || exit 0\nabsent x 2>/dev/null"),
        (SH, 'have() { command -v "$1" >/dev/null; }\nhave absent && absent x 2>/dev/null; true'),
        (BASH, "absent --version >/dev/null 2>&1 || exit 0\nabsent x"),
        (BASH, "x=$(absent x 2>/dev/null ||\n  sed 1d /dev/null)"),
        (BASH, 'for tool in "absent" "cat"; do "$tool" /dev/null 2>/dev/null && break; done'),
        (BASH, "if false; then absent x 2>/dev/null; fi"),
        (SH, "absent() { :; }\nabsent 2>/dev/null"),
        (BASH, "afplay done.aiff 2>/dev/null || true"),
        (BASH, "bash build.sh; sh build.sh; true"),
        (PYTHON, CATCHES.format("FileNotFoundError")),
        (PYTHON, CALLER_CATCHES.format("FileNotFoundError")),
        (PYTHON, SUPPRESSES.format("FileNotFoundError")),
        (PYTHON, "try:\n    import absent\nexcept ImportError:\n    pass"),
        (f"{sys.executable} -c 'import absent' 2>/dev/null || exit 0", ""),
        (f"{sys.executable} -c 'import app; app.main()'", ""),
        (PYTHON, "try:\n    import absent\nexcept Exception:\n    absent = None\nprint(absent)"),
        (PYTHON, "import subprocess\nsubprocess.run('command -v absent && absent x', shell=True)"),
        (NODE, CHILDREN + "if (children.spawnSync('absent', ['x']).error) children.execSync('ls')"),
        (NODE, CHILDREN + "children.spawnSync('absent', ['--version'])"),
        (NODE, "let a = null\ntry { a = require('absent') } catch {}\nconsole.log(a)"),
        (NODE, "import('absent').catch(() => null).then(console.log)"),
        (NODE, "(async () => { let a\ntry { a = await import('absent') } catch {}\nconsole.log(a) })()"),
        (NODE, "if (process.argv[9]) import('absent').then((a) => a.check())"),
        (NODE, "try { require('absent') } catch { require('fs').existsSync('a') }"),
        ("node -e \"require('./app')\" 2>/dev/null; bash ./made-by-the-agent.sh 2>/dev/null; true", ""),
        (f"echo 1 | {sys.executable} -m json.tool 2>/dev/null", ""),
    ],
)
def test_a_hook_with_a_plan_or_a_fault_of_the_agents_is_scored(project, tmp_path, command, script):
    assert failure_of(project, tmp_path, command, script) is None


def test_a_package_that_a_caught_import_needs_is_in_doubt(project, tmp_path):
    project.write("checks.mjs", "import absent from 'absent'")

    outcomes = after_hook(project, tmp_path, NODE, "import('./checks.mjs').catch(() => {})")

    assert outcomes.failure is None
    assert "checks.mjs requires absent" in hindrances(outcomes)


def test_a_users_own_sitecustomize_is_still_imported(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('own')")
    env = hook_watch.install(RunFolder(tmp_path / "run"), str(tmp_path))

    done = subprocess.run([sys.executable, "-c", "pass"], env=env, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("own\n", "")


@pytest.mark.parametrize(
    ("lines", "how"),
    [
        ([], "did not run the SessionEnd hook"),
        (["SessionEnd:other [true] cancelled"], "stopped the SessionEnd hook `true` at its time limit"),
        (["SessionEnd:other [true] completed with status 3"], None),
    ],
)
def test_a_session_end_hook_that_did_not_finish_is_noticed(project, tmp_path, lines, how):
    outcomes = outcomes_of(project, RunFolder(tmp_path / "run"), "SessionEnd", "true")

    outcomes.read_log(project.write("debug.log", "".join(map(LOG.format, lines))))

    assert outcomes.doubts(Run.sample("")) == ([Doubt("session_end", how)] if how else [])


def report(outcomes, name, **end):
    outcomes.see({"type": "system", "subtype": "hook_started", "hook_name": name})
    outcomes.see({"type": "system", "subtype": "hook_response", "hook_name": name, **end})


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_timeout_is_the_plugins_unless_the_machine_was_overloaded(
    project, tmp_path, monkeypatch, is_missing
):
    monkeypatch.setattr(ProcessorWaits, "held_up", lambda self, since: is_missing)
    outcomes = outcomes_of(project, RunFolder(tmp_path / "run"), "Stop", "sleep 9")

    report(outcomes, "Stop", outcome="cancelled")

    assert bool(outcomes.timed_out_under_load) is is_missing


@pytest.mark.parametrize(
    "guard",
    [
        "command -v absent >/dev/null || exit 0",
        "if ! hash absent 2>/dev/null; then exit 0; fi",
        "if true; then\n  command -v absent >/dev/null || exit 0\nfi",
        "main() {\n  if ! command -v absent >/dev/null; then\n    exit 0\n  fi\n}\nmain",
    ],
)
@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize(("file", "gives_up"), [("a.go", True), ("a.md", False)])
def test_a_test_for_a_program_counts_only_if_it_was_reached(project, tmp_path, guard, shell, file, gives_up):
    script = f'set -eu\ncase "$1" in *.go) ;; *) exit 0;; esac\n{guard}\n'

    outcomes = after_hook(project, tmp_path, f'{shell} "$ROOT/hook" {file}', script)

    assert [doubt.kind for doubt in outcomes.doubts(Run.sample(""))] == ["hook_hindered"] * gives_up


IMPORTS = "import shutil, subprocess, sys\n"


@pytest.mark.parametrize(("first_place", "is_lost"), [("$NOWHERE", True), ("$CLAUDE_PLUGIN_ROOT", False)])
def test_a_hook_that_expects_to_be_installed_at_home_is_in_doubt(project, tmp_path, first_place, is_lost):
    command = (
        f'for s in "{first_place}/a.sh" "$HOME/.claude/skills/demo/a.sh"; do [ -f $s ] && sh $s; done; :'
    )

    assert ("in ~/.claude" in hindrances(after_hook(project, tmp_path, command, ""))) is is_lost


def test_python_is_watched_if_an_installed_package_has_imported_its_library_first(project, tmp_path):
    start = "import shutil, socket, site; site.main(); import runpy, sys; runpy.run_path(sys.argv[1])"
    script = IMPORTS + "if not shutil.which('absent'):\n    sys.exit()"

    outcomes = after_hook(project, tmp_path, f'{sys.executable} -S -c "{start}" "$ROOT/hook"', script)

    assert "without absent" in hindrances(outcomes)


def test_a_test_for_a_program_on_a_path_of_the_hooks_own_counts(project, tmp_path):
    outcomes = after_hook(project, tmp_path, SH, "PATH=/usr/bin\ncommand -v absent >/dev/null || exit 0")

    assert "skips its work without absent" in hindrances(outcomes)


def test_a_watched_bash_keeps_its_state_and_its_trace(tmp_path):
    script = (
        'set -ux; false | true; echo type "${PIPESTATUS[*]}" last; echo type "$_"; false; echo type $?\n'
        '[[ ab =~ a(.) ]]; echo type "${BASH_REMATCH[1]}"; exit 3'
    )
    env = {"PATH": os.environ["PATH"], "CLAUDE_PROJECT_DIR": str(tmp_path)}

    plain, watched = (
        subprocess.run(["bash", "-c", script], env=each, stdin=subprocess.DEVNULL, capture_output=True)
        for each in (env, env | hook_watch.install(RunFolder(tmp_path / "run"), None))
    )

    assert (watched.returncode, watched.stdout) == (3, plain.stdout)
    assert sorted(watched.stderr.splitlines()) == sorted(plain.stderr.splitlines())


def test_an_async_hook_that_was_stopped_puts_its_files_in_doubt(project, tmp_path):
    folder = RunFolder(tmp_path / "run")
    outcomes = outcomes_of(project, folder, "PostToolUse", "lint > out/lint.txt", **{"async": True})

    report(outcomes, "PostToolUse:Write", outcome="cancelled")

    run = Run.sample("", tool_calls=[ToolCall(name="Write", input={"file_path": "/a/b.py"}, result="")])
    assert outcomes.doubts(run) == [Doubt("unfinished_file", "lint.txt"), Doubt("unfinished_file", "b.py")]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (NODE, "fs.appendFileSync('late.txt', fs.readFileSync(path.join(cwd(), 'package.json')))"),
        (
            NODE,
            "import {log} from './index.js'\nif (fs.existsSync('a.md')) fs.writeFileSync('late.txt', log)",
        ),
        (PYTHON, "late = root / 'late.txt'\nlate.write_text((root / 'a.md').read_text())"),
        (PYTHON, "text = open('a.md').read() + open('late.txt').read()\nopen('late.txt', 'w').write(text)"),
    ],
)
def test_a_file_that_a_stopped_hook_only_reads_is_not_in_doubt(project, tmp_path, command, script):
    project.write("hook", script)
    outcomes = outcomes_of(project, RunFolder(tmp_path / "run"), "Stop", command, **{"async": True})

    report(outcomes, "Stop", outcome="cancelled")

    assert outcomes.doubts(Run.sample("")) == [Doubt("unfinished_file", "late.txt")]


JAVASCRIPT_LIBRARY = """const PAYLOAD = [
  'README.md',
];
const LOG = 'late.txt';
function append(text) { fs.appendFileSync(LOG, text) }
export function install() {
  for (const name of PAYLOAD) fs.writeFileSync(name, '');
}
export const log = (text) => append(text);
"""
PYTHON_LIBRARY = """LOG = 'late.txt'
def install():
    open('README.md', 'w')
def log():
    open(LOG, 'a')
"""


@pytest.mark.parametrize(
    ("command", "script", "installs"),
    [
        (NODE, "import {log} from './library.js'\nlog('install it')", False),
        (NODE, "const {log} = await import('./library.js')\nlog()", False),
        (NODE, "import {log, install as add} from './library.js'\nlog(add())", True),
        (NODE, "import * as all from './library.js'\nall.log(all.install())", True),
        (PYTHON, "from library import log\nlog()", False),
        (PYTHON, "from library import *\nlog(install())", True),
        (PYTHON, "import library\nlibrary.log(library.install())", True),
    ],
)
def test_only_the_used_part_of_a_stopped_hooks_imports_counts(project, tmp_path, command, script, installs):
    project.write("hook", script)
    project.write("library.js", JAVASCRIPT_LIBRARY)
    project.write("library.py", PYTHON_LIBRARY)
    outcomes = outcomes_of(project, RunFolder(tmp_path / "run"), "Stop", command, **{"async": True})

    report(outcomes, "Stop", outcome="cancelled")

    names = {doubt.subject for doubt in outcomes.doubts(Run.sample(""))}
    assert names == ({"late.txt", "README.md"} if installs else {"late.txt"})


@pytest.mark.parametrize(
    ("command", "is_async"),
    [
        ("date > late.txt", True),
        ("date > now.txt 2>&1 && true\n(sleep 9; date > late.txt) &", False),
        ("date > now.txt\nnohup sh -c 'touch late.txt' >/dev/null &", False),
    ],
)
def test_a_hook_whose_process_was_left_behind_puts_its_files_in_doubt(project, tmp_path, command, is_async):
    outcomes = outcomes_of(project, RunFolder(tmp_path / "run"), "SessionEnd", command, **{"async": is_async})
    outcomes.read_log(project.write("debug.log", LOG.format("SessionEnd:other [x] completed with status 0")))

    assert outcomes.doubts(Run.sample("")) == []
    assert [doubt.subject for doubt in outcomes.doubts(Run.sample(""), left_processes=True)] == ["late.txt"]


def test_a_hook_in_a_skills_frontmatter_counts_once_the_skill_is_called(project, tmp_path):
    hooks = "hooks:\n  Stop:\n    - hooks:\n        - command: absent x 2>/dev/null || true\n"
    project.write("skills/lint/SKILL.md", f"---\ndescription: not: YAML\n{hooks}name: lint\n---\nLint.")
    outcomes = outcomes_of(project, RunFolder(tmp_path / "run"), "Stop", "true")
    report(outcomes, "Stop", exit_code=0)
    assert outcomes.failure is None

    call = {"type": "tool_use", "name": "Skill", "input": {"skill": "demo:lint"}}
    outcomes.see({"type": "assistant", "message": {"content": [call]}})
    report(outcomes, "Stop", exit_code=0)

    assert "calls absent" in outcomes.failure.message


def test_the_time_limit_of_session_end_hooks_reaches_a_run(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS", "9000")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "other")

    assert [name for name in environment.inherited() if "SESSION" in name] == [
        "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS"
    ]
