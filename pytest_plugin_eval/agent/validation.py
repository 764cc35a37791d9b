"""Asks Claude Code whether a plugin's files load, since a run skips a broken skill without a word."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path

from pytest_plugin_eval.agent.binary import Claude
from pytest_plugin_eval.errors import Problem


def validate_plugin(claude: Claude, folder: Path) -> list[Problem]:
    """Its errors only. Its warnings are advice on publishing."""
    manifest = folder / ".claude-plugin" / "plugin.json"
    with tempfile.TemporaryDirectory(prefix="plugin-eval-") as home:
        target = manifest if manifest.exists() else folder
        if target == folder and (folder / "SKILL.md").exists():  # a lone skill is checked as one of a folder
            target = Path(home, "skills")
            (target / folder.name).mkdir(parents=True)
            (target / folder.name / "SKILL.md").write_bytes((folder / "SKILL.md").read_bytes())
        env = {
            "HOME": home,
            "PATH": os.environ.get("PATH", ""),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        command: list[str | Path] = [claude.path, "plugin", "validate", "--json", target]
        try:
            done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=env, timeout=60)
            report = json.loads(done.stdout)
        except (subprocess.TimeoutExpired, ValueError):
            message = "`claude plugin validate --json` gave no report, so the plugin's files were not checked"
            return [Problem(path=folder, message=message, severity="warning")]
    return [
        Problem(
            path=folder / "SKILL.md" if part["file"].startswith(home) else Path(part["file"]),
            message=f"{error['path']}: {error['message']}",
        )
        for part in (report.get("manifest"), *report.get("contents", ()))
        if part and (manifest.exists() or part is not report.get("manifest"))  # a run needs no manifest
        for error in part["errors"]
    ]
