"""Which everyday commands give the same result in a replay: python benchmarks/replay_commands.py

One run makes them all, in a small repository. A command whose program is missing is left out.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from bench import sealed_project
from harness import play

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "replay"))

from replay_stage import staged

from pytest_plugin_eval import call

SCAFFOLD = """
echo 'def add(a, b): return a - b' > calc.py
printf 'import unittest, calc\\nclass T(unittest.TestCase):\\n' > test_calc.py
echo '    def test_add(self): self.assertEqual(calc.add(1, 2), 3)' >> test_calc.py
echo 'require("node:test")("adds", () => {})' > add.test.js
echo '{"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}}' > package.json
printf '__pycache__\\n.pytest_cache\\n' > .gitignore
printf '[pytest]\\naddopts = --disable-plugin-autoload\\n' > pytest.ini
git init -q; git add .; git commit -qm Start
"""
COMMANDS = (
    "pwd",
    "ls",
    "ls -la",
    "find . -name '*.py'",
    "grep -rn add --include='*.py' .",
    "cat calc.py",
    "git status",
    "git log --oneline",
    "git log -3",
    "git blame calc.py",
    "git checkout -b fix",
    "python3 -m unittest",
    "pytest -q --tb=line",
    "pytest",
    "sed -i 's/a - b/b + a + 0/' calc.py",
    "pytest -v",
    "node --test",
    "npm test --no-update-notifier",
    "git diff",
    "git stash && git stash pop",
    "git commit -am 'Fix add'",
    "git show --stat",
    "git rev-parse HEAD",
    "git log --format='%h %ar %s'",
    "git worktree add wt -b other",
    "stat calc.py",
    "mktemp -d",
    "date",
)


def results_by_call(replay):
    found = {}
    for content in replay.results():
        for block in content:
            found[block["tool_use_id"]] = block
    return found


def main():
    with sealed_project() as project, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        commands = [command for command in COMMANDS if shutil.which(command.split()[0])]
        turns = [call("Bash", command=command) for command in commands]
        project.model.agent = lambda request: play(request, *turns, "hello")
        project.write("evals/work/scaffold.sh", SCAFFOLD)
        project.case(
            "work", max_turns=50, timeout_seconds=900, yaml={"context": {"scaffold_script": "scaffold.sh"}}
        )
        with staged(project, patch) as stage:
            stage.record("work", "Bash")
            first = results_by_call(stage.first)
            stage.difference()
            second = results_by_call(stage.last)
    print("| Command | Replays | Its last line |\n|---|---|---|")
    for command, reply in zip(commands, stage.tape.replies, strict=False):
        call_id = reply["blocks"][-1]["id"]
        is_same = first[call_id] == second[call_id]
        last_line = str(first[call_id]["content"]).splitlines()[-1]
        print(f"| `{command}` | {'yes' if is_same else 'no'} | {last_line[:70]} |")


if __name__ == "__main__":
    main()
