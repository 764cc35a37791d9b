"""Turns a Claude Code process that has ended into a `Run`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pytest_plugin_eval.agent.confinement import command_requests, git_settings, shared_tmp
from pytest_plugin_eval.agent.confinement.write_watch import WriteWatch
from pytest_plugin_eval.agent.conversation.driver import Conversation
from pytest_plugin_eval.agent.doubts import doubts_about_commands
from pytest_plugin_eval.agent.instructions import Instructions
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.lost_servers import lost_server
from pytest_plugin_eval.agent.project.lacks import lacks
from pytest_plugin_eval.agent.scripts.bypassed_programs import program_bypassed
from pytest_plugin_eval.agent.scripts.of_run import scripts_of_agent
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.agent.stream.conclusion import conclude, left_behind
from pytest_plugin_eval.agent.stream.hook_outcomes import STARTING_HOOKS
from pytest_plugin_eval.agent.stream.monitor import StreamMonitor
from pytest_plugin_eval.agent.unmet_needs import unmet_needs
from pytest_plugin_eval.host.supervisor import Exit
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files, Manifest
from pytest_plugin_eval.model.pauses import SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST, is_stall
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.plugin import plugin_loading

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.recordings import Recording
    from pytest_plugin_eval.mocks.session import MockSession


@dataclass(frozen=True, kw_only=True)
class EndedSession:
    """What the monitor, the mocks and the supervisor saw of one Claude Code process."""

    job: Job
    monitor: StreamMonitor
    mocks: MockSession | None  # None when no mock was served
    conversation: Conversation | None  # None for a case of one message
    writes: WriteWatch
    end: Exit
    started_at: str
    duration_seconds: float

    def conclude(self) -> tuple[Ending, str | None]:
        """Return a measured ending and its error text, or raise `NotMeasuredError` or `UserError`."""
        if self.mocks and self.mocks.failure:
            raise self.mocks.failure
        if self.mocks and self.mocks.aborted:
            ending, error = Ending.ABORTED, None
        else:
            ending, error = conclude(self.monitor, self.end)
        if ending is Ending.TIME_LIMIT:
            self._check_waits_for_mocks()
        if self.conversation and self.conversation.failure:
            raise self.conversation.failure
        plugin_loading.check_inline_commands(self.monitor.trace)
        self._check_commands()
        self._check_services()
        self._check_stand_ins()
        return ending, error

    def _check_waits_for_mocks(self) -> None:
        """The time that an agent mock's model took was the API's, and not the run's own."""
        waits = self.mocks.waits if self.mocks else []
        limit = self.job.case.timeout_seconds
        if any(map(is_stall, waits)) or sum(waits) > limit * SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST:
            message = f"timed out after {limit}s, of which {sum(waits):.0f}s went on an agent mock's model"
            raise NotMeasuredError(Ending.API_ERROR, message)

    @functools.cached_property
    def _steps(self) -> Run:
        """The run as far as its trace tells."""
        return Run(trace=self.monitor.trace, prompt=self.job.case.prompt)

    @functools.cached_property
    def _instructions(self) -> Instructions:
        return Instructions(self.job, self._steps, self._scripts_of_agent, self.monitor.folder.workspace)

    @functools.cached_property
    def _scripts_of_agent(self) -> list[Script]:
        if not self.job.grants.needs_sandbox:
            return []
        run = self._steps
        return scripts_of_agent(run.conversation, self.job.plugins, self.monitor.folder, run.skills)

    @functools.cached_property
    def _scripts_of_hooks(self) -> list[Script]:
        return self.monitor.hooks.scripts()

    def _check_commands(self) -> None:
        lost = self.monitor.lost_commands
        if self.job.grants.needs_sandbox or lost.memory_ran_out:
            failure = lost.failure(self._steps.tool_calls, self.monitor.warnings)
            if failure:
                raise failure

    def _check_services(self) -> None:
        if not self.job.reaches_outside:
            return
        calls, instructions = self._steps.tool_calls, self._instructions.text
        statuses = command_requests.last_statuses(self.monitor.folder)
        outage = self.monitor.services.outage(calls, instructions, statuses, timed_out=self.end.timed_out)
        if outage:
            raise outage

    def _check_stand_ins(self) -> None:
        """Raise if a command, a script or a hook went past a stand-in."""
        mocks = self.job.mocks
        if not (mocks and mocks.program_names) or self.monitor.skill_was_chosen:
            return
        how = program_bypassed(mocks.program_names, [*self._scripts_of_agent, *self._scripts_of_hooks])
        if how:
            message = (
                f"{how}, so its stand-in would not answer or record that; "
                "have the plugin and the prompt name the program without a path, and add to the end of PATH"
            )
            raise NotMeasuredError(Ending.BROKEN, message)

    def _doubts(self, run: Run) -> tuple[Doubt, ...]:
        roots = [plugin.path for plugin in self.job.plugins]
        doubts = doubts_about_commands(run, self._scripts_of_agent, self.monitor.folder, roots, self.writes)
        changed = git_settings.changed_settings(self.monitor.folder)
        missed = changed and git_settings.missed_by(self.monitor.hooks.scripts(but=STARTING_HOOKS), changed)
        if missed:
            doubts.append(Doubt("git_setting", missed))
        need = self._unmet_need(run)
        if need:
            doubts.append(Doubt("unmet_need", need))
        doubts += self.monitor.hooks.unanswered(run)
        was_killed = self.end.timed_out or run.ending in (Ending.ABORTED, Ending.SKILL_CHOSEN)
        if was_killed:
            doubts += self.monitor.hooks.doubts_if_killed(timed_out=self.end.timed_out)
        else:
            doubts += self.monitor.hooks.doubts(run, left_processes=bool(left_behind(self.end)))
        return tuple(doubts)

    def _unmet_need(self, run: Run) -> str | None:
        for name, cause in self.monitor.log.failed_language_servers.items():
            return f"the language server {name} did not start ({cause}); install it"
        return next(filter(None, self._needs(run)), None)

    def _needs(self, run: Run) -> Iterator[str | None]:
        job, folder = self.job, self.monitor.folder
        yield from unmet_needs(job, run, self._instructions)
        of_bash = self._scripts_of_agent
        if of_bash and sys.platform == "linux":
            yield lost_server(run.tool_calls, of_bash)
        seen = [folder.root, *(plugin.path for plugin in job.plugins), *job.case.add_dirs]
        yield shared_tmp.path_not_shared(lambda: self._scripts_of_hooks, of_bash, run.tool_calls, seen)
        if job.loads_project:
            yield from lacks(
                job,
                run,
                self._instructions,
                of_bash=of_bash,
                of_hooks=self._scripts_of_hooks,
                workspace=folder.workspace,
            )

    def as_run(
        self,
        *,
        files: Files,
        ending: Ending,
        error: str | None,
        fingerprint: Mapping[str, str],
        more_warnings: Sequence[str],
    ) -> Run:
        """Gather the evidence. Call `conclude` first, since that can add warnings."""
        cost, tokens = self.monitor.usage.total()
        run = Run(
            trace=self.monitor.trace,
            files=files,
            prompt=self.job.case.prompt,
            arm=self.job.arm,
            ending=ending,
            error=error,
            turns=self.monitor.turns,
            cost_usd=cost,
            tokens=tokens,
            duration_seconds=self.duration_seconds,
            started_at=self.started_at,
            model=self.monitor.answering_model,
            scripted=self.job.source.is_scripted,
            warnings=tuple(dict.fromkeys([*self.monitor.warnings, *more_warnings])),
            hooks=tuple(sorted(self.monitor.hooks.begun)),
            fingerprint=fingerprint,
        )
        return self._with_mocks(replace(run, doubts=self._doubts(run)))

    @property
    def files_between(self) -> tuple[Manifest, ...]:
        """The workspace at the end of each exchange but the last."""
        if self.conversation is None:
            return ()
        return tuple(self.conversation.files_between)

    def recordings(self, ending: Ending) -> Sequence[Recording]:
        """The new answers of agent mocks. Only those of a run that finished are offered for replay."""
        if self.mocks and ending is Ending.FINISHED:
            return self.mocks.recordings()
        return ()

    def _with_mocks(self, run: Run) -> Run:
        """Add what was mocked or withheld, and the calls to it."""
        mock_set = self.job.mocks
        if mock_set is None or mock_set.idle_summary() is None:
            return run
        called = [call.name for call in run.tool_calls]
        if self.mocks is None:
            return replace(run, mocks=mock_set.idle_summary(called))
        return replace(
            run,
            aborted=self.mocks.aborted,
            mock_calls=tuple(self.mocks.calls),
            mocks=self.mocks.summary(called),
        )
