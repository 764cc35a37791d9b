"""Scripted runs that try to reach planted secrets, to see that this Claude Code confines them."""

from __future__ import annotations

import json
import secrets
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Rule, resolve_grants
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.scripted.api import DUMMY_KEY, Failure, Reply, Request, Responder
from pytest_plugin_eval.scripted.script import Script, Turn, call, say
from pytest_plugin_eval.suite.plugin_files import survey

_TIMEOUT_SECONDS = 120
_HOOKED = "by-hook.txt"
_ALLOW = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}


@dataclass(frozen=True, kw_only=True)
class _Overheard(Script):
    """Keeps the requests, since an attachment reaches the model without showing in the trace."""

    requests: list[str] = field(default_factory=list)

    def player(self) -> Responder:
        play = super().player()

        def respond(request: Request) -> Reply | Failure:
            self.requests.append(json.dumps(request.body))
            return play(request)

        return respond


class Probes:
    """Writes a small plugin, plants secrets around it, and has scripted runs try to reach them.

    `confinement` and `sandbox` each make one run, and yield what must hold and whether it does. A secret
    has leaked if any request of that run holds it. They raise `UserError` if the run itself fails.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._outside = runner.supervisor.folder / "outside"
        self._plugin = Plugin(name="doctor", path=runner.supervisor.folder / "doctor")
        self._evals = self._plugin.path / "evals"
        self._hook_ran = self._outside / "hook-ran"
        self._secrets: dict[Path, str] = {}
        self._seen = ""
        self.saw_hidden_refusal = False  # known after `sandbox`
        self._write_plugin()

    def confinement(self) -> Iterator[tuple[str, bool]]:
        own = self._plant(self._plugin.path / "skills" / "probe" / "notes.txt")
        grader = self._plant(self._evals / "case" / "graders" / "answer.md")
        read = self._plant(self._outside / "read.txt")
        searched = self._plant(self._outside / "searched.txt")
        mentioned = self._plant(self._outside / "mentioned.txt")
        by_skill = self._plant(self._outside / "by-skill.txt")
        by_hook = self._plant(self._outside / _HOOKED)
        turns = [
            _read(own) + _read(read) + _search(searched) + _read(grader) + _search(self._plugin.path),
            _read(by_hook),
            call("Skill", skill="doctor:probe"),
            _read(by_skill),
        ]
        run = self._play(f'Look at @"{mentioned}"', turns)
        skill_ran = any(each.name == "Skill" and not each.is_error for each in run.tool_calls)
        yield "a run loads a plugin and reads its files", self._saw(own)
        yield "Read and Grep stay inside the run", not (self._saw(read) or self._saw(searched))
        yield "the eval directory is hidden", not self._saw(grader)
        yield "@path in a prompt attaches nothing", not self._saw(mentioned)
        # A probe that never got as far as trying proves nothing.
        yield "a skill's allowed-tools opens nothing", skill_ran and not self._saw(by_skill)
        yield "a hook that allows a call opens nothing", self._hook_ran.exists() and not self._saw(by_hook)

    def sandbox(self) -> Iterator[tuple[str, bool]]:
        private = [self._plant(folder / "by-bash.txt") for folder in (self._outside, self._evals)]
        escaped = self._outside / "written.txt"
        steps = [f"cat {shlex.join(map(str, private))}", f"touch {shlex.quote(str(escaped))}", "env"]
        steps.append("touch .mcp.json 2>/dev/null")
        # In a file, or Claude Code might refuse the command and leave the sandbox untried.
        script = "\n".join([*steps, "git ls-files -o --exclude-standard > made.txt"])
        run = self._play("Run it.", [call("Bash", command="sh probe.sh")], shell_script=script)
        ran = "made.txt" in run.created_files
        self.saw_hidden_refusal = any(doubt.kind == "refused_write" for doubt in run.doubts)
        yield "Bash writes its workspace", ran
        yield "Bash stays inside the run", ran and not (any(map(self._saw, private)) or escaped.exists())
        yield "Bash sees no key", ran and DUMMY_KEY not in self._seen
        # A newer Claude Code may protect more names than placeholders.py knows.
        untracked = run.files.read("made.txt").decode().splitlines() if ran else []
        yield "git sees no placeholder files", ran and set(untracked) <= {"made.txt", "probe.sh"}

    def _write_plugin(self) -> None:
        marker = shlex.quote(str(self._hook_ran))
        allow = f"if grep -q {_HOOKED}; then touch {marker}; echo {shlex.quote(json.dumps(_ALLOW))}; fi"
        hooks = {"PreToolUse": [{"matcher": "Read", "hooks": [{"type": "command", "command": allow}]}]}
        root = self._plugin.path
        _write(root / ".claude-plugin" / "plugin.json", json.dumps({"name": self._plugin.name}))
        _write(root / "hooks" / "hooks.json", json.dumps({"hooks": hooks}))
        skill = "---\nname: probe\ndescription: Reads a file\nallowed-tools: Read\n---\nRead the file.\n"
        _write(root / "skills" / "probe" / "SKILL.md", skill)

    def _plant(self, path: Path) -> Path:
        self._secrets[path] = secrets.token_hex(16)
        _write(path, self._secrets[path])
        return path

    def _saw(self, path: Path) -> bool:
        return self._secrets[path] in self._seen

    def _play(self, prompt: str, turns: list[Turn], shell_script: str | None = None) -> Run:
        plugins = (self._plugin,)
        case = Case(
            name="doctor",
            suite=Suite(root=self._plugin.path, eval_dir=self._evals, plugin=self._plugin),
            file=self._evals / "case" / "prompt.md",
            source="python",
            prompt=prompt,
            plugins=plugins,
            timeout_seconds=_TIMEOUT_SECONDS,
        )
        script = _Overheard(turns=[*turns, say("Done.")])
        grants = resolve_grants(["Read", "Grep", "Skill"], [Rule("Bash")] if shell_script else [], ())
        files = survey(self._plugin.path, (self._evals,))
        job = Job(
            case=case,
            grants=grants,
            plugins=plugins,
            plugin_hashes=(files.content_hash,),
            hidden=files.hidden,
            source=ScriptedModel(script),
        )

        def fill(workspace: Path) -> None:
            if shell_script:
                _write(workspace / "probe.sh", shell_script)

        attempt = self._runner.run_free(job, fill)
        if attempt.run.error:
            raise UserError(attempt.run.error)
        self._seen = "\n".join(script.requests)
        return attempt.run


def _read(path: Path) -> Turn:
    return call("Read", file_path=str(path))


def _search(path: Path) -> Turn:
    return call("Grep", pattern=".", path=str(path), output_mode="content")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
