"""Starts isolated `claude -p` sessions, one at a time."""

from __future__ import annotations

import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_plugin_eval.agent import workspace
from pytest_plugin_eval.agent.confinement import git_settings, placeholders
from pytest_plugin_eval.agent.confinement.write_watch import WriteWatch
from pytest_plugin_eval.agent.conversation.driver import Conversation
from pytest_plugin_eval.agent.conversation.played_user import AskUser, UserRequest
from pytest_plugin_eval.agent.conversation.user import most_exchanges
from pytest_plugin_eval.agent.ended_session import EndedSession
from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.agent.inputs.workspace_state import WorkspaceState
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.launch import set_up_launch
from pytest_plugin_eval.agent.model_source import AskMock
from pytest_plugin_eval.agent.project.checks import Loadable, check_loaded, loadable
from pytest_plugin_eval.agent.project.placing import place_project
from pytest_plugin_eval.agent.stream.monitor import StreamMonitor
from pytest_plugin_eval.agent.stream.rate_limit_waits import Pacing
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.host.supervisor import Supervisor
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files, Manifest
from pytest_plugin_eval.model.frame import Frame
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Event
from pytest_plugin_eval.plugin.project.files import ProjectFiles, files_in_workspace

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.recordings import Recording
    from pytest_plugin_eval.mocks.session import MockSession

_CLAUDE_CODES_RETRIES = 10
# Adds to a workspace, which it is given, after the case has filled it.
FillWorkspace = Callable[[Path], object]


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """A run's folder, filled and ready to start."""

    job: Job
    files: Manifest
    fingerprint: dict[str, str]
    warnings: Sequence[str] = ()
    project: ProjectFiles | None = None  # as the workspace has it, if the run loads one
    loadable: Loadable | None = None


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One try at a run. Even a try that failed has a `run`, since it may have cost something."""

    run: Run
    failure: NotMeasuredError | None = None  # why the run is no measurement
    worth_repeating: bool = False
    unreachable: bool = False  # no connection to the API could be made
    recordings: Sequence[Recording] = ()  # the new answers of agent mocks
    frame: Frame = field(default_factory=dict)


def timestamp() -> str:
    """The present time, as results write it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Runner:
    """Makes the runs of one worker, one after another, all in the same folder.

    For each run, `prepare` empties the folder, fills the workspace and takes the fingerprint. The caller
    may then find that a stored run will do. If not, `start` runs Claude Code and returns what it did.
    The folder stays as the run left it until the next `prepare`, and `keep` saves it from that.
    `close` ends every process and removes the folder.

    A runner remembers tools that Claude Code offered unasked, and denies them in all later runs.
    """

    def __init__(self, claude: Claude, credentials: Callable[[], Credentials | None] | None = None) -> None:
        """`credentials` is called only for a run that needs them, since finding them takes time."""
        self._find_credentials = credentials
        self.claude = claude
        self.supervisor = Supervisor()
        self.folder = RunFolder(self.supervisor.folder / "run")
        self.recorder = workspace.Recorder(self.supervisor.folder / "contents")
        self._state = WorkspaceState(self.folder, self.recorder.contents)
        self._gained_tools: set[str] = set()

    def close(self) -> None:
        self.supervisor.close()

    def prepare(self, job: Job, fill_more: FillWorkspace | None = None) -> Prepared:
        """Fill a fresh folder for the job, and take the fingerprint of the run that it would give."""
        started = time.time()
        self.folder.reset()
        workspace.fill(job.case, self.folder, self.supervisor)
        if fill_more is not None:
            fill_more(self.folder.workspace)
        placed = place_project(job, self.folder)
        job = replace(job, project_env=placed.env)
        files = self.recorder.record(self.folder.workspace)
        inputs = fingerprint(
            job,
            workspace=[*self._state.describe(files, filled_since=started), *placed.env.written.items()],
            env=environment.inherited(),
            claude_version=self.claude.version,
            credentials=self._credentials(job),
        )
        project = None
        if job.loads_project:
            project = files_in_workspace(self.folder.workspace)
        return Prepared(
            job=job,
            files=files,
            fingerprint=inputs,
            warnings=placed.warnings,
            project=project,
            loadable=loadable(job, project),
        )

    def start(
        self, prepared: Prepared, ask_mock: AskMock, ask_user: AskUser, pacing: Pacing | None = None
    ) -> Attempt:
        """Run Claude Code in the prepared folder, and wait for its end."""
        env = environment.inherited()
        session = self._run_claude(prepared, env, ask_mock, ask_user, pacing)

        files = Files(before=prepared.files, after=prepared.files, contents=self.recorder.contents)
        failure = None
        try:
            files = self._record_files(prepared, session.files_between)
            ending, error = session.conclude()
            check_loaded(prepared.loadable, self.folder, session.monitor.trace, session.monitor.hooks.begun)
        except NotMeasuredError as raised:
            failure = raised
        except UserError as raised:
            failure = NotMeasuredError(Ending.BROKEN, str(raised))
        if failure is not None:
            ending, error = failure.ending, failure.message

        run = session.as_run(
            files=files,
            ending=ending,
            error=error,
            fingerprint=prepared.fingerprint,
            more_warnings=[*prepared.warnings, *self._gained_tool_warnings()],
        )
        monitor = session.monitor
        newly_gained = monitor.gained_tools - self._gained_tools
        self._gained_tools |= newly_gained
        has_retries_left = monitor.waits.retries < environment.max_retries(env, _CLAUDE_CODES_RETRIES)
        may_get_through = failure is not None and failure.transient and has_retries_left
        return Attempt(
            run=run,
            failure=failure,
            worth_repeating=bool(newly_gained) or may_get_through,
            unreachable=monitor.waits.unreachable,
            recordings=session.recordings(ending),
            frame=monitor.frame,
        )

    def run_free(self, job: Job, fill_more: FillWorkspace | None = None) -> Attempt:
        """Prepare and start a run that costs nothing, such as a scripted one."""
        return self.play(functools.partial(self.prepare, job, fill_more))

    def play(self, prepare: Callable[[], Prepared]) -> Attempt:
        """Start a free run, and make it again if Claude Code offered a tool that must be denied."""
        while True:
            known = len(self._gained_tools)
            attempt = self.start(prepare(), _no_model, _no_user)
            if len(self._gained_tools) == known:
                return attempt

    def keep(self) -> Path:
        """Move the last run's folder to a place that is not removed, and return that."""
        kept = Path(tempfile.mkdtemp(prefix="plugin-eval-kept-", dir=self.supervisor.folder.parent))
        return self.folder.root.replace(kept)

    def _credentials(self, job: Job) -> Credentials | None:
        if job.source.uses_credentials and self._find_credentials is not None:
            return self._find_credentials()
        return None

    def _run_claude(
        self,
        prepared: Prepared,
        env: dict[str, str],
        ask_mock: AskMock,
        ask_user: AskUser,
        pacing: Pacing | None,
    ) -> EndedSession:
        """Open the model and the mocks, run Claude Code to its end, and close them again."""
        job = prepared.job
        monitor = StreamMonitor(
            job,
            self.folder,
            self.supervisor.stop,
            retries_are_set="CLAUDE_CODE_MAX_RETRIES" in env,
            pacing=pacing,
            supervisor=self.supervisor.pid,
        )
        writes = WriteWatch()
        started_at = timestamp()
        started = time.monotonic()
        with (
            job.source.connect(env, self.folder, self._credentials(job)) as connection,
            self._serve_mocks(job, ask_mock) as mocks,
            writes.listening(self.folder) if job.grants.needs_sandbox else contextlib.nullcontext(),
        ):
            launch = set_up_launch(
                job,
                self.folder,
                claude=self.claude.path,
                connection=connection,
                mcp_config=mocks.config if mocks else None,
                gained_tools=self._gained_tools,
                project=prepared.project,
            )
            conversation = None
            if job.case.is_conversation:
                conversation = self._open_conversation(prepared, monitor, mocks, ask_user)
            if connection.listener:
                monitor.listener = _both(connection.listener, monitor.listener)
            end = self.supervisor.run(
                launch.command,
                cwd=self.folder.workspace,
                env=launch.env | writes.env,
                stdin=conversation.input if conversation else job.case.prompt.encode(errors="replace"),
                timeout_seconds=job.case.timeout_seconds,
                on_output=monitor.feed,
                excused_seconds=monitor.excused_seconds,
                on_error_line=monitor.services.see_error_line,
            )
            monitor.close()
        duration_seconds = time.monotonic() - started - monitor.rate_limit.seconds_of_run()
        if end.timed_out:
            duration_seconds -= monitor.seconds_held_open()
        if conversation:
            duration_seconds -= conversation.input.paused_seconds  # the user's time is not the plugin's
        return EndedSession(
            job=job,
            monitor=monitor,
            mocks=mocks,
            conversation=conversation,
            writes=writes,
            end=end,
            started_at=started_at,
            duration_seconds=max(0, duration_seconds),
        )

    def _open_conversation(
        self, prepared: Prepared, monitor: StreamMonitor, mocks: MockSession | None, ask_user: AskUser
    ) -> Conversation:
        def count_mock_calls() -> int:
            return len(mocks.calls) if mocks else 0

        def record_files() -> Manifest:
            with self.supervisor.frozen():  # a background command may be writing, or swapping in a link
                return self._record_workspace(prepared)

        conversation = Conversation(
            monitor,
            prepared.job.source.user_player(ask_user),
            record_files=record_files,
            count_mock_calls=count_mock_calls,
        )
        monitor.listener = conversation.see
        return conversation

    def _serve_mocks(self, job: Job, ask: AskMock) -> contextlib.AbstractContextManager[MockSession | None]:
        if not (job.mocks and job.mocks.names):
            return contextlib.nullcontext()
        from pytest_plugin_eval.mocks.session import MockSession  # slow to import

        return MockSession(
            job.mocks,
            max_turns=job.case.max_turns * most_exchanges(job.case),
            ask=job.source.mock_answerer(ask),
            model=job.mock_model,
            stop=self.supervisor.stop,
            folder=self.folder,
        )

    def _record_workspace(self, prepared: Prepared) -> Manifest:
        after = self.recorder.record(self.folder.workspace, again=True)
        if prepared.job.grants.needs_sandbox:
            after = placeholders.without_placeholders(prepared.files, after, self.folder.workspace)
            record = functools.partial(self.recorder.record, again=True)
            after = git_settings.with_git_settings(after, self.folder, record)
        return after

    def _record_files(self, prepared: Prepared, between: tuple[Manifest, ...]) -> Files:
        """Record the workspace as the run left it."""
        after = self._record_workspace(prepared)
        by_age, modes = workspace.ages_and_modes(self.folder.workspace, after)
        return Files(
            before=prepared.files,
            between=between,
            after=after,
            by_age=by_age,
            modes=modes,
            contents=self.recorder.contents,
            empty_folders=workspace.empty_folders(self.folder.workspace),
        )

    def _gained_tool_warnings(self) -> list[str]:
        return [
            f"this Claude Code has a tool that is new to us, {tool}; it was denied"
            for tool in sorted(self._gained_tools)
        ]


def _both(first: Callable[[Event], None], second: Callable[[Event], None] | None) -> Callable[[Event], None]:
    def listen(event: Event) -> None:
        first(event)
        if second:
            second(event)

    return listen


def _no_model(system: str, call: str, tool: str) -> tuple[str, float]:
    raise UserError(f"no model may be asked to play {tool} here")


def _no_user(request: UserRequest) -> str:
    raise UserError("no model may be asked to play the user here")
