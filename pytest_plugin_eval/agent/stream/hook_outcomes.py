"""Which of a run's hooks are running, and which have failed."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.of_run import scripts_of_hook
from pytest_plugin_eval.agent.scripts.protected_writes import files_named, files_named_in_background
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.agent.scripts.used_code import without_unused_code
from pytest_plugin_eval.agent.stream import session_end
from pytest_plugin_eval.agent.stream.hidden_needs import HiddenNeeds
from pytest_plugin_eval.agent.stream.hindered_hooks import HinderedHooks
from pytest_plugin_eval.agent.stream.hook_needs import HookNeeds
from pytest_plugin_eval.host.processor_waits import ProcessorWaits
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError, machine_took_the_time
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.tools import WRITE_TOOLS
from pytest_plugin_eval.model.trace import Event, message_of
from pytest_plugin_eval.plugin.declared_hooks import CommandHook

HOOK_EVENTS = ("hook_started", "hook_progress", "hook_response")
STARTING_HOOKS = ("SessionStart", "Setup")
_ASKS_THE_USER = re.compile(r'"permissionDecision"\s*:\s*"ask"')
_REFUSES = 2  # as an exit code


class HookOutcomes:
    """Follows the events of a run's hooks.

    A hook that runs and fails is the plugin's own behaviour, so it earns a warning and the run is still
    measured. One that could not run sets `failure`, since the run then lacks a part of what it tests.
    """

    def __init__(self, job: Job, folder: RunFolder, processors: ProcessorWaits) -> None:
        self._processors = processors
        self._began_at: dict[str, float] = {}  # by id
        self._workspace = folder.workspace
        self._needs = HookNeeds(job, folder)
        self._hidden = HiddenNeeds(folder, self._needs)
        self.failure: NotMeasuredError | None = None
        self.timed_out_under_load: NotMeasuredError | None = None
        self._one_said_why = False
        self._hindered = HinderedHooks(job, folder, self._needs, self._hidden)
        self.running: dict[str, str] = {}  # names, by id
        self.begun: set[str] = set()  # names
        self._asked_about: set[str] = set()  # tools
        self._ended_session: set[str] = set()
        # The skills, commands and agents that were called. The hooks in their frontmatter wait for that.
        self._parts: set[str] = set()
        self._typed = [job.case.prompt, *(reply.say for reply in job.case.replies)]
        self._stopped_in_background: set[str] = set()  # names
        self._unfinished_end: str | None = None  # how a SessionEnd hook did not come to its end

    def scripts(self, but: Collection[str] = ()) -> list[Script]:
        """What the hooks have run so far, but for those of some events."""
        scripts = []
        for hook in self._among(self.begun | self._ended_session):
            if hook.event not in but:
                scripts += scripts_of_hook(hook, self._workspace, into_code=True)
        return scripts

    def doubts(self, run: Run, *, left_processes: bool = False) -> list[Doubt]:
        """What the hooks that gave up, or were stopped as the session ended, may have left undone."""
        were_at_work = left_processes or bool(self._stopped_in_background or self.running)
        doubts = self._hindered.doubts(self.begun, were_at_work=were_at_work)
        cut_off = [hook for hook in self._among(self._stopped_in_background) if hook.is_async]
        if self._unfinished_end:
            doubts.append(Doubt("session_end", self._unfinished_end))
            cut_off += self._among([session_end.NAME])
        if left_processes:  # nothing else shows that these were still at work
            cut_off += [hook for hook in self._among(self._ended_session) if hook.is_async]
            doubts += [Doubt("unfinished_file", name) for name in files_named_in_background(self.scripts())]
        for hook in cut_off:
            scripts = without_unused_code(scripts_of_hook(hook, self._workspace, into_code=True))
            names = [name for script in scripts for name in files_named([script])]
            if hook.event == "PostToolUse":  # it is given the file, as a formatter is
                written = [call.input.get("file_path") for call in run.tool_calls if call.name in WRITE_TOOLS]
                names += [os.path.basename(str(path)) for path in written[-1:]]
            doubts += [Doubt("unfinished_file", name) for name in names]
        return list(dict.fromkeys(doubts))

    def unanswered(self, run: Run) -> list[Doubt]:
        """The calls that were turned down because a hook asked the user, and a run has none to approve."""
        calls = [call for call in run.tool_calls if call.is_error and not call.denied]
        tools = {call.name for call in calls if call.name in self._asked_about} - {QUESTION_TOOL}
        return [Doubt("unanswered_hook", tool) for tool in sorted(tools)]

    def doubts_if_killed(self, *, timed_out: bool) -> list[Doubt]:
        """As `doubts`, for a run that we ended. A request with no answer may be why its time ran out."""
        return self._hindered.doubts(self.begun, were_at_work=not timed_out)

    def _among(self, names: Collection[str]) -> list[CommandHook]:
        """The declared hooks that these reported names may stand for."""
        hooks = [hook for hook in self._needs.hooks if hook.may_be_among(names)]
        return [hook for hook in hooks if not hook.part or self.was_called(hook.part)]

    def was_called(self, part: str) -> bool:
        """Whether a skill, command or agent of this name, without its plugin's, was typed or called."""
        command = re.compile(rf"\s*/(\S+:)?{re.escape(part)}(?!\S)")
        return part in self._parts or any(map(command.match, self._typed))

    def see(self, event: Event) -> str | None:
        """A warning, if the event tells of a hook that failed."""
        kind = kind_of(event)
        if kind == "hook_started":
            self.running[str(event.get("hook_id"))] = str(event.get("hook_name"))
            self._began_at[str(event.get("hook_id"))] = time.monotonic()
            self.begun.add(str(event.get("hook_name")))
        elif kind == "hook_response":
            return self._see_end(event)
        elif kind == "assistant":
            self._hindered.see_reply()
            for block in field_of(message_of(event), "content", list):
                given = field_of(block, "input", dict)
                name = field_of(given, "skill", str) or field_of(given, "subagent_type", str)
                self._parts.add(name.rpartition(":")[2])
        elif kind == "user" and "hook_feedback" in event:
            self._one_said_why = True
        elif kind == "informational" and event.get("tag") == "hook_no_verdict":
            return f"a hook failed: {str(event.get('content'))[:300]}"
        elif kind == "notification" and event.get("key") == "stop-hook-error" and not self._one_said_why:
            return "a Stop hook that asks a model got no usable answer"
        return None

    def read_log(self, file: Path) -> None:
        """Look at the `http` and SessionEnd hooks, and at what hooks in the background lacked."""
        if not file.is_file():
            return
        log = file.read_text("utf-8", "replace")
        self._hindered.read_log(log)
        if not self._needs.hooks:
            return
        self._unfinished_end = session_end.unfinished(self._among([session_end.NAME]), log)
        for command, code in session_end.exit_codes(log):
            if not command.startswith("./"):  # else it is a file of the workspace
                self._fail_for(
                    "hook SessionEnd", self._needs.lacking(code, f"`{command}` ended with exit {code}")
                )
        if "SessionEnd:" in log:
            self._ended_session.add(session_end.NAME)
        self._fail_for("a hook", self._hidden.lacking(self._among(self.begun | self._ended_session)))

    def _fail_for(self, hook: str, lacking: str | None) -> None:
        if lacking and self.failure is None:
            message = (
                f"{hook} could not run on this machine: {lacking[:300]}; "
                "install what it needs, or correct its command"
            )
            self.failure = NotMeasuredError(Ending.BROKEN, message)

    def _see_stop(self, name: str, began_at: float) -> None:
        """A hook was stopped: at its `timeout`, or, if it ran in the background, as the session ended."""
        if any(hook.is_async for hook in self._among([name])):
            self._stopped_in_background.add(name)
        elif self._processors.held_up(began_at) or self._processors.slowed_to_the_end(began_at):
            self.timed_out_under_load = machine_took_the_time(f"hook {name} timed out")

    def _see_end(self, event: Event) -> str | None:
        outcome, code, name = event.get("outcome"), event.get("exit_code"), event.get("hook_name")
        self._one_said_why |= outcome != "success"
        self.running.pop(str(event.get("hook_id")), None)
        began_at = self._began_at.pop(str(event.get("hook_id")), time.monotonic())
        if outcome == "cancelled":
            self._see_stop(str(name), began_at)
            return f"hook {name} was stopped before it ended"
        if _ASKS_THE_USER.search(field_of(event, "stdout", str)):
            self._asked_about.add(str(name).removeprefix("PreToolUse:"))
        lacking = self._needs.lacking(field_of(event, "exit_code", int), field_of(event, "stderr", str))
        self._fail_for(f"hook {name}", lacking or self._hidden.lacking(self._among(self.begun)))
        refused = code == _REFUSES and event.get("hook_event") not in STARTING_HOOKS
        if outcome == "error" and not refused:
            self._hindered.see_error(field_of(event, "stderr", str))
            said = field_of(event, "stderr", str).strip()[:300] or f"exit {code}"
            return f"hook {name} failed: {said}"
        return None
