"""Starts isolated `claude -p` sessions, one at a time."""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_plugin_eval.agent import workspace
from pytest_plugin_eval.agent.confinement import permissions, placeholders, shell
from pytest_plugin_eval.agent.folder import RunFolder
from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.stream.conclusion import conclude
from pytest_plugin_eval.agent.stream.monitor import StreamMonitor
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.host.supervisor import Supervisor
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files, Manifest
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.plugin import plugin_loading
from pytest_plugin_eval.scripted.api import ScriptedApi

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.recordings import Recording
    from pytest_plugin_eval.mocks.session import MockSession

_CLAUDE_CODES_RETRIES = 10
_MOCKS_FILE = "mocks.json"
# Answers an agent mock: (system prompt, call, tool) to (text, cost).
AskMock = Callable[[str, str, str], tuple[str, float]]


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """A run's folder, filled and ready to start."""

    job: Job
    files: Manifest
    fingerprint: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Attempt:
    run: Run
    failure: NotMeasuredError | None = None
    worth_repeating: bool = False
    unreachable: bool = False
    recordings: Sequence[Recording] = ()


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _no_model(system: str, call: str, tool: str) -> tuple[str, float]:
    raise UserError(f"no model may be asked to play {tool} here")


class Runner:
    def __init__(self, claude: Claude, credentials: Callable[[], Credentials | None] = lambda: None) -> None:
        """`credentials` is not called for a scripted run."""
        self._credentials = credentials
        self.claude = claude
        self.supervisor = Supervisor()
        self.folder = RunFolder(self.supervisor.folder / "run")
        self.recorder = workspace.Recorder(self.supervisor.folder / "contents")
        self._gained_tools: set[str] = set()

    def close(self) -> None:
        self.supervisor.close()

    def prepare(self, job: Job, fill_more: Callable[[Path], object] = lambda workspace: None) -> Prepared:
        started = time.time()
        self.folder.reset()
        workspace.fill(job.case, self.folder, self.supervisor)
        fill_more(self.folder.workspace)
        files = self.recorder.record(self.folder.workspace)
        inputs = fingerprint(
            job,
            workspace=workspace.describe(self.folder, files, self.recorder, started),
            env=environment.inherited(),
            claude_version=self.claude.version,
            credentials=None if job.script else self._credentials(),
        )
        return Prepared(job=job, files=files, fingerprint=inputs)

    def start(self, prepared: Prepared, ask_mock: AskMock) -> Attempt:
        job = prepared.job
        env = environment.inherited()
        retries = environment.max_retries(env, _CLAUDE_CODES_RETRIES)
        env.pop("CLAUDE_CODE_DEBUG_LOG_LEVEL", None)  # it would hide the lines that tell of outages
        watch = StreamMonitor(
            job, self.folder, self.supervisor.stop, retries_are_set="CLAUDE_CODE_MAX_RETRIES" in env
        )
        started_at, started = timestamp(), time.monotonic()
        with contextlib.ExitStack() as stack:
            settings = plugin_loading.install(job.plugins, job.case.plugin_options, self.folder.config)
            if job.script:
                env = environment.for_scripted_model(
                    env, stack.enter_context(ScriptedApi(job.script.player())).url
                )
            elif credentials := self._credentials():
                env |= credentials.open_to(self.folder)
                job = replace(job, hidden=(*job.hidden, *credentials.private))
                settings |= credentials.settings
            mocks = self._serve_mocks(job, job.script.answer_mock if job.script else ask_mock, stack)
            if mocks:
                env = environment.bypassing_proxy_on_loopback(env)
            env = shell.set_up(job, self.folder, self.claude.path, env, settings)
            settings["switchModelsOnFlag"] = False  # or another model would answer after a refusal
            self._configure("settings.json", settings)
            end = self.supervisor.run(
                self._command(job, mocks is not None),
                cwd=self.folder.workspace,
                env={**env, **job.case.env, **self.folder.claude_env()},
                stdin=job.case.prompt.encode(errors="replace"),
                timeout_seconds=job.case.timeout_seconds,
                on_output=watch.feed,
            )
            watch.close()
        duration = time.monotonic() - started
        failure = None
        after = prepared.files
        empty_folders: tuple[str, ...] = ()
        try:
            after = self.recorder.record(self.folder.workspace, again=True)
            empty_folders = workspace.empty_folders(self.folder.workspace)
            if job.grants.needs_sandbox:
                after = placeholders.without_placeholders(prepared.files, after, self.folder.workspace)
            if mocks and mocks.failure:
                raise mocks.failure
            ending, error = (Ending.ABORTED, None) if mocks and mocks.aborted else conclude(watch, end)
            plugin_loading.check_inline_commands(watch.trace)
        except (NotMeasuredError, UserError) as raised:
            failure = (
                raised
                if isinstance(raised, NotMeasuredError)
                else NotMeasuredError(Ending.BROKEN, str(raised))
            )
            ending, error = failure.ending, failure.message
        cost, tokens = watch.usage.total()
        run = Run(
            trace=watch.trace,
            files=Files(
                before=prepared.files,
                after=after,
                contents=self.recorder.contents,
                empty_folders=empty_folders,
            ),
            prompt=job.case.prompt,
            arm=job.arm,
            ending=ending,
            error=error,
            turns=watch.turns,
            cost_usd=cost,
            tokens=tokens,
            duration_seconds=duration,
            started_at=started_at,
            model=watch.model,
            scripted=job.script is not None,
            warnings=tuple(dict.fromkeys([*watch.warnings, *self._gained_tool_warnings()])),
            fingerprint=prepared.fingerprint,
        )
        called = (call.name for call in run.tool_calls) if job.mocks and job.mocks.idle_summary() else ()
        if mocks:
            run = replace(
                run, aborted=mocks.aborted, mock_calls=tuple(mocks.calls), mocks=mocks.summary(called)
            )
        elif job.mocks:
            run = replace(run, mocks=job.mocks.idle_summary(called))
        newly_gained = watch.gained_tools - self._gained_tools
        self._gained_tools |= newly_gained
        is_transient = failure is not None and failure.transient
        return Attempt(
            run=run,
            failure=failure,
            worth_repeating=bool(newly_gained) or (is_transient and watch.waits.retries < retries),
            unreachable=watch.waits.unreachable,
            recordings=mocks.recordings() if mocks and ending is Ending.FINISHED else (),
        )

    def play(self, prepare: Callable[[], Prepared]) -> Attempt:
        """A scripted run, which is free. It is made again if Claude Code had a tool that must be denied."""
        while True:
            known = len(self._gained_tools)
            attempt = self.start(prepare(), _no_model)
            if len(self._gained_tools) == known:
                return attempt

    def keep(self) -> Path:
        """Move the last run's folder to where it outlives us."""
        kept = Path(tempfile.mkdtemp(prefix="plugin-eval-kept-", dir=self.supervisor.folder.parent))
        return self.folder.root.replace(kept)

    def _gained_tool_warnings(self) -> list[str]:
        return [
            f"this Claude Code has a tool that is new to us, {tool}; it was denied"
            for tool in sorted(self._gained_tools)
        ]

    def _serve_mocks(self, job: Job, ask: AskMock, stack: contextlib.ExitStack) -> MockSession | None:
        if not (job.mocks and job.mocks.tool_names):
            return None
        from pytest_plugin_eval.mocks.session import MockSession  # a second to import

        session = MockSession(
            job.mocks, max_turns=job.case.max_turns, ask=ask, model=job.mock_model, stop=self.supervisor.stop
        )
        self._configure(_MOCKS_FILE, stack.enter_context(session).config)
        return session

    def _command(self, job: Job, has_mocks: bool) -> list[str | Path]:
        case = job.case
        command: list[str | Path] = [self.claude.path, "-p", "--output-format", "stream-json", "--verbose"]
        command += ["--max-turns", str(case.max_turns), "--permission-mode", "dontAsk"]
        command += ["--setting-sources", "user", "--include-hook-events", "--include-partial-messages"]
        command.append(f"--debug-file={self.folder.config / DebugLog.FILE_NAME}")
        command += plugin_loading.plugin_arguments(job.plugins)
        if job.model:
            command.append(f"--model={job.model}")
        if case.append_system_prompt:
            (text := self.folder.config / "appended.txt").write_text(
                case.append_system_prompt, "utf-8", "replace"
            )
            command.append(f"--append-system-prompt-file={text}")
        if case.history_file:  # a copy, since Claude Code writes the new session beside it
            command += ["--resume", shutil.copyfile(case.history_file, self.folder.config / "history.jsonl")]
        if has_mocks:
            command.append(f"--mcp-config={self.folder.config / _MOCKS_FILE}")
        if not job.real_servers:
            command.append("--strict-mcp-config")
        # One argument a rule: a single argument has a length limit.
        if allowed := permissions.allow_rules(job, self.folder):
            command += ["--allowed-tools", *allowed]
        return [*command, "--disallowed-tools", *permissions.deny_rules(job, self.folder, self._gained_tools)]

    def _configure(self, name: str, content: object) -> None:
        (self.folder.config / name).write_text(json.dumps(content))
