"""A project's script that lacks a file at a computed path gives no score."""

import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.agent.project.missed_files import file_sought_in_vain, missed_file
from pytest_plugin_eval.agent.project.sought_paths import sought_by
from pytest_plugin_eval.agent.scripts.started import Script, ScriptFinder
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.project.files import files_of_project


@pytest.mark.parametrize(
    ("script", "text", "missed"),
    [
        ("a.sh", 'step=lint; sh "$(dirname "$0")/$step.sh"', "scripts/lint.sh"),
        ("a.py", "open(__file__[:-4] + 'words' + '.txt')", "scripts/words.txt"),
        ("a.py", "__import__('ru' + 'les')", "scripts/rules.py"),
        ("a.sh", "cat src/app.txt", None),
        ("a.sh", "cat scripts/misspelt.txt", None),
        ("a.sh", "cat scripts/words.txt # $CLAUDE_PROJECT_DIR/scripts/words.txt", None),
    ],
)
def test_only_a_scripts_own_missing_file_is_found(project, tmp_path, script, text, missed):
    root, workspace = tmp_path / "shop", tmp_path / "work"
    for name in ("scripts/lint.sh", "scripts/words.txt", "scripts/rules.py", "src/app.txt"):
        project.write(root / name, "")
    project.write(root / ".claude/commands/go.md", f"Run scripts/{script}.")
    project.write(root / "scripts" / script, text)
    files = files_of_project(root)
    for name in files.names:
        project.write(workspace / name, (root / name).read_text())
    words = [sys.executable if script.endswith(".py") else "sh", f"scripts/{script}"]
    errors = subprocess.run(words, cwd=workspace, capture_output=True, text=True, check=False).stderr
    ran = ToolCall(name="Bash", input={"command": " ".join(words)}, result=errors)
    assert missed_file(files, [ran], workspace) == missed


LEFT_OUT = ("scripts/lint.sh", "scripts/words.txt", "scripts/rules.py", "policy/paths.json", "src/app.js")
HERE = 'HERE="$(cd "$(dirname "$0")" && pwd)"\n'


def silent_miss(project, tmp_path, script, text, own_files=()):
    """The files that the project's only hook is said to lack."""
    root, workspace = tmp_path / "shop", tmp_path / "work"
    for name in (*LEFT_OUT, "package.json", "built/a.json", ".env"):
        project.write(root / name, "a")
    project.write(root / ".gitignore", "built")
    subprocess.run(["git", "init", "-q", root], check=True)
    hook = {"type": "command", "command": f"scripts/{script}"}
    project.write(root / ".claude/settings.json", {"hooks": {"Stop": [{"hooks": [hook]}]}})
    project.write(root / "scripts" / script, text)
    files = files_of_project(root)
    for name in files.names:
        project.write(workspace / name, (root / name).read_text())
    for name in own_files:
        project.write(workspace / name, "")
    scripts = ScriptFinder([workspace]).follow(Script(name="a hook", text=hook["command"], language="sh"))
    said = file_sought_in_vain(files, scripts, workspace)
    return said and " ".join(re.findall(r"may look for (\S+),", said))


@pytest.mark.parametrize(
    ("script", "text", "missed"),
    [
        ("a.sh", "[ -f policy/paths.json ] || exit 0", "policy/paths.json"),
        ("a.sh", 'R=$(git rev-parse --show-toplevel); jq . <"$R/policy/$1.json"', "policy/paths.json"),
        ("a.sh", "for file in policy/*.json; do :; done", "policy/paths.json"),
        ("a.sh", HERE + 'sh "$HERE/$1.sh" 2>/dev/null', "scripts/lint.sh"),
        ("a.sh", 'cat "$(dirname "$0")/$1.txt"', "scripts/words.txt"),
        ("a.sh", 'cat "${0%/*}/$1.txt"', "scripts/words.txt"),
        ("a.py", "ROOT = Path.cwd()\n(ROOT / 'policy' / f'{name}.json').exists()", "policy/paths.json"),
        ("a.py", "for name in os.listdir('policy'): pass", "policy/paths.json"),
        ("a.py", "open('policy/paths.json', 'rb')", "policy/paths.json"),
        ("a.py", "D = ROOT / 'scripts'\nopen(D / f'{name}.txt')", "scripts/words.txt"),
        ("a.py", "for file in Path(__file__).parent.glob('*.txt'): pass", "scripts/words.txt"),
        ("a.py", "for file in Path(__file__).parent.iterdir(): pass", " ".join(sorted(LEFT_OUT[:3]))),
        ("a.py", "importlib.import_module(name)", "scripts/rules.py"),
        ("a.js", "fs.existsSync(path.join(__dirname, name + '.txt'))", "scripts/words.txt"),
        ("a.js", "fs.existsSync(path.join(root, 'policy', 'paths.json'))", "policy/paths.json"),
        ("a.js", "try { require('../src/app') } catch {}", "src/app.js"),
        ("a.rb", 'File.read("policy/#{name}.json") rescue nil', "policy/paths.json"),
        ("a.sh", "cat policy/*.json src/app.js", "policy/paths.json src/app.js"),
        # These are copied.
        ("a.sh", HERE + '. "$HERE/lint.sh"; cat "$HERE/words.txt"', None),
        ("a.sh", 'cat "$ROOT/scripts/words.txt"', None),
        ("a.sh", "cat policy/paths.json # $CLAUDE_PROJECT_DIR/policy/paths.json", None),
        # These look for nothing that the project would give a run.
        ("a.sh", 'cd "$(dirname "$0")/.."; cat "$dir/$file" .env built/a.json package.json', None),
        ("a.sh", "case $1 in src/*) echo src/app.js ;; esac; [[ $1 == src/* ]]", None),
        ("a.sh", "git diff --name-only origin/main -- policy/paths.json", None),
        ("a.py", "GUARDED = ['src/app.js', 'policy']\nif 'src/' in path: print('see src/app.js')", None),
    ],
)
def test_a_file_that_a_script_may_miss_without_an_error_is_found(project, tmp_path, script, text, missed):
    assert silent_miss(project, tmp_path, script, text) == missed


@pytest.mark.parametrize(
    ("script", "text", "own_files", "missed"),
    [
        ("a.sh", 'npx --no eslint "$1" 2>/dev/null', [], ".eslintrc.json"),
        ("a.sh", "ruff check . || exit 2", [], "pyproject.toml"),
        ("a.py", "subprocess.run(['python3', '-m', 'ruff', 'check'])", [], "pyproject.toml"),
        ("a.sh", "ruff check .; npx eslint .", ["ruff.toml", "eslint.config.js"], None),
        ("a.sh", "echo ruff eslint; black .; npm test", [], None),
        ("a.sh", 'cat "$(jq -r .rules scripts/index.json)"', [], "policy/paths.json"),
    ],
)
def test_so_is_one_that_a_tool_finds_or_that_data_names(project, tmp_path, script, text, own_files, missed):
    project.write(tmp_path / "shop/.eslintrc.json", {})
    project.write(tmp_path / "shop/.npmrc", "")
    project.write(tmp_path / "shop/pyproject.toml", "[tool.ruff.lint]")
    project.write(
        tmp_path / "shop/scripts/index.json", {"rules": "policy/paths.json", "guards": "src/app.js"}
    )
    assert silent_miss(project, tmp_path, script, text, own_files) == missed


def test_many_missed_files_are_counted(project, tmp_path):
    for number in range(30):
        project.write(tmp_path / f"shop/notes/{number}.md", "a")
    assert silent_miss(project, tmp_path, "a.sh", "cat notes/*.md") == "notes/0.md"


def test_a_case_that_brings_its_own_such_files_lacks_nothing(project, tmp_path):
    assert silent_miss(project, tmp_path, "a.sh", "cat policy/*.json", ["policy/own.json"]) is None


@settings(derandomize=True, max_examples=200, deadline=None)
@given(text=st.text("a./*$(){}\"'`+, =\n\0"), language=st.sampled_from(["sh", "other"]))
def test_any_text_gives_plain_patterns(text, language):
    for sought in sought_by(Script(name="a", text=text, language=language)):
        assert "**" not in sought.pattern
        assert "\0" not in sought.pattern
