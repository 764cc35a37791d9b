"""A project's script that lacks a file at a computed path gives no score."""

import subprocess
import sys

import pytest

from pytest_plugin_eval.agent.project.missed_files import missed_file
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
