"""A hook that finds a program absent is in doubt, unless it does the work in another way."""

import os
from pathlib import Path

import pytest
from hook_runs import BASH, NODE, PYTHON, SH, after_hook, hindrances
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.agent.scripts.skipped_work import programs_done_without
from pytest_plugin_eval.agent.scripts.started import Script

HAS = 'has() { command -v "$1" >/dev/null 2>&1; }\n'
IMPORTS = "import shutil, subprocess, sys\n"
PYTHON_HAS = IMPORTS + "def has(name):\n    return shutil.which(name) is not None\n"
TRIES = IMPORTS + "try:\n    subprocess.run({})\nexcept FileNotFoundError:\n    {}"
LOOP = IMPORTS + (
    "for name in {}:\n    try:\n        subprocess.run([name, '.'])\n        break\n"
    "    except FileNotFoundError:\n        continue"
)
CHILDREN = "const children = require('child_process');\n"
TRIES_IN_NODE = CHILDREN + "try { children.%s } catch { %s }"
NODE_HAS = CHILDREN + (
    "function has(name) { try { children.execSync(`which ${name}`); return true } catch { return false } }\n"
)


def skips(project, tmp_path, command, script):
    outcomes = after_hook(project, tmp_path, command, script)
    assert outcomes.failure is None
    return "skips its work without absent" in hindrances(outcomes)


@pytest.mark.parametrize("shell", [BASH, SH])
@pytest.mark.parametrize(
    "script",
    [
        "command -v absent >/dev/null 2>&1 || exit 0; absent",
        "if ! command -v absent >/dev/null; then\n  echo no >&2\n  exit 0\nfi",
        "if ! command -v absent >/dev/null; then\n  cat <<END\nsed is no help\nEND\n  exit 0\nfi",
        "if command -v absent >/dev/null; then absent a.py; fi",
        "if command -v absent >/dev/null; then absent a.py | head; else echo 'skipping lint'; fi\nls",
        "if [ -d . ] && which absent >/dev/null; then\n  ls | xargs absent\nfi",
        "if command -v absent; then absent; elif command -v gone; then gone | head; fi",
        "if [ -f a ]; then ls; elif command -v absent; then absent; fi",
        "if command -v absent; then absent || exit 2; fi\nls",
        "command -v absent >/dev/null && absent a.py\nexit 0",
        "! command -v absent >/dev/null && exit 0",
        "command -v absent >/dev/null || { echo 'no linter' >&2; exit 0; }",
        '[ -x "$(command -v absent)" ] || exit 0\nabsent',
        'if [ -n "$(command -v absent)" ]; then absent; fi',
        'tool=$(command -v absent || true)\nif [ -n "$tool" ]; then "$tool" a.py; fi',
        'ok=0\nif command -v absent; then ok=1; fi\nif [ "$ok" = 1 ]; then absent; fi',
        "absent --version >/dev/null 2>&1 || exit 0\nabsent",
        "lint() {\n  command -v absent >/dev/null || return 0\n  absent\n}\nlint",
        HAS + "if has absent; then absent; fi",
        'need() { command -v "$1" >/dev/null || exit 0; }\nneed cat\nneed absent',
        'for tool in cat absent; do command -v "$tool" || exit 0; done',
        'for tool in absent gone; do if command -v "$tool"; then "$tool"; break; fi; done',
        "allow() { echo '{}'; }\nif ! command -v absent; then allow; exit 0; fi",
        'if ! command -v absent; then why="${NAME:-it}: no tool"; echo "$why"; exit 0; fi',
        HAS + 'tool="${TOOL:-absent}"\nif has "$tool"; then "$tool" list; fi',
        "touch a.py\nif command -v absent && [ -f a.py ]; then absent; fi",
        "if command -v absent; then out=$(absent); fi\nout=$(ls)",
        "if command -v absent; then t=absent; elif command -v ls && ls --version | grep x; then t=ls; fi",
        'TOOL=absent\nif command -v "$TOOL"; then "$TOOL"; fi',
    ],
)
def test_a_script_with_no_fallback_is_in_doubt(project, tmp_path, shell, script):
    assert skips(project, tmp_path, shell, script)


@pytest.mark.parametrize(
    "script",
    [
        "command -v cat >/dev/null || exit 0",
        "if ! command -v absent >/dev/null; then\n  sed -n 1p\n  exit 0\nfi",
        "command -v absent >/dev/null || { grep -c x; exit 0; }",
        "command -v absent >/dev/null || command -v cat || exit 0",
        "if command -v absent; then absent; else sed 1d /dev/null; fi",
        "if command -v absent; then absent; elif command -v sed; then sed 1d /dev/null; fi",
        'if command -v absent; then absent -n; else printf \'{"context": "%s"}\' hello; fi',
        "if command -v absent; then\n  absent\n  exit $?\nfi\nsed 1d /dev/null",
        "if command -v absent; then tool=absent; else tool=sed; fi\n$tool 1d /dev/null",
        'tool=$(command -v absent || command -v sed)\n"$tool" 1d /dev/null',
        'ok=0\ncommand -v absent && ok=1\nif [ "$ok" = 0 ]; then sed 1d /dev/null; else absent; fi',
        'if [ -x "$(command -v absent)" ]; then absent; else ls; fi',
        "by_hand() { ls; }\nif command -v absent; then absent; else by_hand; fi",
        HAS + "if has absent; then absent; else ls; fi",
        'for tool in absent ls; do if command -v "$tool"; then "$tool"; break; fi; done',
        'for tool in absent ls; do command -v "$tool" || continue; "$tool"; done',
        "command -v absent >/dev/null && echo 'This machine has absent.'; true",
        "if [ -f a.go ]; then\n  if command -v absent; then absent; fi\nfi",
        "search() { if command -v absent; then absent; else ls; fi; }\nsearch",
        'drop() {\n  if command -v absent && absent "$1"; then return; fi\n  rm -f "$1"\n}\ndrop a',
        "LIST=ls\nif command -v absent; then LIST=absent; fi\n$LIST",
        'if command -v absent; then v=$(absent); fi\nif [ -z "$v" ]; then v=$(ls); fi',
        "if command -v absent; then id=$(absent); else id=$RANDOM; fi",
        "if command -v absent && [ -f Cargo.toml ]; then absent; fi",
        'if command -v absent && [[ "$1" == *.py ]]; then absent; fi',
        HAS + "case a.md in *.go) has absent && absent;; esac",
    ],
)
def test_a_script_with_a_fallback_or_no_need_is_scored(project, tmp_path, script):
    assert not skips(project, tmp_path, BASH, script)


def test_a_script_that_is_started_through_a_variable_is_read_too(project, tmp_path):
    project.write("survey.sh", "if command -v absent; then absent; fi")

    assert skips(project, tmp_path, BASH, 'survey="$(dirname "$0")/survey.sh"\nbash "$survey"')


def test_a_script_that_only_another_hook_started_is_not_this_hooks(project, tmp_path):
    project.write("survey.sh", "if command -v absent; then absent; fi")
    command = f'{BASH}; eval "bash $ROOT/sur"vey.${{NO:-sh}}'

    assert not skips(project, tmp_path, command, 'if false; then bash "$(dirname "$0")/survey.sh"; fi')


PIECES = (
    *(
        "if ",
        "; then ",
        "; elif ",
        "; else ",
        "; fi",
        "{ ",
        "; }",
        "! ",
        " && ",
        " || ",
        "\n",
        "$(",
        ")",
        ">a",
    ),
    *("command -v absent", "command -v ls", "absent", "ls", "exit", "x=", "for x in ", '"$x"', "f() "),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_shell_text_lacks_only_an_absent_program_that_it_tests_for(text):
    script = Script(name="hook", text=text, language="bash")

    names = [name for _, name in programs_done_without([script], os.environ["PATH"], Path("/nowhere"))]

    assert "ls" not in names
    assert "command -v" in text or not names


def test_a_program_of_another_system_is_not_missed(project, tmp_path):
    script = 'root=$PWD\nif command -v cygpath >/dev/null; then root=$(cygpath -u "$root"); fi'

    assert hindrances(after_hook(project, tmp_path, BASH, script)) == ""


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (PYTHON, IMPORTS + "if not shutil.which('absent'):\n    sys.exit(0)"),
        (PYTHON, "from shutil import which\na = which('absent')\nif a is None:\n    print(1)\n    exit()"),
        (PYTHON, IMPORTS + "def lint():\n    if not shutil.which('absent'):\n        return\nlint()"),
        (PYTHON, IMPORTS + "if shutil.which('absent'):\n    subprocess.run('absent')\nsubprocess.run('ls')"),
        (PYTHON, IMPORTS + "if shutil.which('absent'):\n    exit(2)\nelse:\n    exit()"),
        (PYTHON, IMPORTS + "if subprocess.run(['which', 'absent']).returncode != 0:\n    exit()"),
        (PYTHON, PYTHON_HAS + "if not has('absent'):\n    exit()"),
        (PYTHON, PYTHON_HAS + "if has('absent'):\n    exit(2)\nif has('ls'):\n    subprocess.run('ls')"),
        (PYTHON, TRIES.format(["absent", "x"], "sys.exit(0)")),
        (PYTHON, TRIES.format(["absent", "x"], "pass")),
        (PYTHON, TRIES.format(["absent", "x"], "status = 'skipped'")),
        (PYTHON, LOOP.format(["absent", "gone"])),
        (NODE, NODE_HAS + "const REQUIRED = ['ls', 'absent']\nif (!REQUIRED.every(has)) process.exit(0)"),
        (PYTHON, TRIES.format(["absent", "x"], "sys.has_linter = False")),
        (PYTHON, "import logging\n" + TRIES.format(["absent"], "logging.getLogger('a').warning('no')")),
        (PYTHON, TRIES.format(["absent", "--version"], "sys.exit(0)")),
        (NODE, TRIES_IN_NODE % ("execSync('command -v absent')", "process.exit(0)")),
        (NODE, TRIES_IN_NODE % ("execFileSync('absent', ['--version'])", "process.exit(0)")),
        (NODE, CHILDREN + "if (children.spawnSync('which', ['absent']).status !== 0) process.exit(0)"),
        (NODE, CHILDREN + "const a = children.spawnSync('absent', ['-v'])\nif (a.error) process.exit()"),
        (NODE, NODE_HAS + "if (has('absent')) { children.execSync('absent x') }"),
    ],
)
def test_code_with_no_fallback_is_in_doubt(project, tmp_path, command, script):
    assert skips(project, tmp_path, command, script)


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (PYTHON, IMPORTS + "for n in 'absent', 'cat':\n    a = shutil.which(n)\nif not a:\n    exit()"),
        (PYTHON, IMPORTS + "if sys.argv[1:] and not shutil.which('absent'):\n    sys.exit(0)"),
        (PYTHON, IMPORTS + "a = shutil.which('absent') or shutil.which('cat')\nif not a:\n    exit()"),
        (PYTHON, IMPORTS + "a = (shutil.which('absent')\n  or shutil.which('cat'))"),
        (PYTHON, IMPORTS + "if not shutil.which('absent'):\n    subprocess.run('ls')\n    exit()"),
        (PYTHON, IMPORTS + "if shutil.which('absent'):\n    a = ['absent']\nelse:\n    a = ['ls']"),
        (PYTHON, PYTHON_HAS + "def a():\n    if has('absent'):\n        return 1\n    return dir()\na()"),
        (PYTHON, PYTHON_HAS + "if has('absent'):\n    exit(2)\nelif has('ls'):\n    subprocess.run('ls')"),
        (PYTHON, TRIES.format(["absent", "x"], "subprocess.run('ls')")),
        (NODE, TRIES_IN_NODE % ("execSync('command -v absent')", "children.execSync('ls')")),
        (NODE, CHILDREN + "if (children.spawnSync('absent', ['x']).error) children.execSync('ls')"),
        (
            NODE,
            NODE_HAS + "if (has('absent')) { children.execSync('absent') } else { children.execSync('ls') }",
        ),
        (PYTHON, IMPORTS + "tool = 'absent' if shutil.which('absent') else 'ls'"),
        (PYTHON, LOOP.format(["absent", "ls"])),
        (PYTHON, IMPORTS + "tool = shutil.which('absent') or sys.executable"),
        (PYTHON, IMPORTS + "tool = ['ls']\nif shutil.which('absent'):\n    tool = ['absent']"),
        (PYTHON, IMPORTS + "if sys.argv and (a := shutil.which('absent')):\n    exit(2)\nelse:\n    dir()"),
        (NODE, NODE_HAS + "console.log(has('absent') ? 'absent' : 'ls')"),
        (NODE, NODE_HAS + "for (const name of ['absent', 'ls']) if (has(name)) break"),
        (NODE, NODE_HAS + "console.log(has('absent') || has('ls'))"),
    ],
)
def test_code_with_a_fallback_is_scored(project, tmp_path, command, script):
    assert not skips(project, tmp_path, command, script)
