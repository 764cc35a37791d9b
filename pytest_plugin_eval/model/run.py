"""The evidence of one run. Graders see only this, whether it is live or stored."""

from __future__ import annotations

import functools
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.exchanges import reported_cost, split, with_reported_figures
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.subagents import Subagent, subagents
from pytest_plugin_eval.model.trace import (
    Event,
    Message,
    Tokens,
    ToolCall,
    conversation,
    is_model_turn,
    last_said,
    parse_events,
    parts_called,
    skills_called,
)
from pytest_plugin_eval.model.turn import Turn
from pytest_plugin_eval.model.values import as_json_value


@dataclass(frozen=True, kw_only=True)
class MockCall:
    """A call to a mocked MCP tool, with the answer that the model saw."""

    tool: str  # the full name, `mcp__plugin_<plugin>_<server>__<tool>`
    input: dict[str, Any] = field(default_factory=dict)
    output: str = ""
    is_error: bool = False


@dataclass(frozen=True, kw_only=True)
class ExecResult:
    """How a command of `Run.exec` ended, and what it printed. It is true if the command succeeded."""

    returncode: int
    stdout: str
    stderr: str

    def __bool__(self) -> bool:
        return self.returncode == 0


Executor = Callable[["Run", Sequence[str], float], ExecResult]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Run:
    """What one session of Claude Code said, called and left behind."""

    trace: str  # Claude Code's events, one JSON object a line
    files: Files = field(default_factory=Files)
    prompt: str = ""
    arm: Arm = Arm.WITH
    ending: Ending = Ending.FINISHED
    error: str | None = None  # why it did not simply finish
    aborted: dict[str, str] | None = None  # `server`, `tool` and `reason`, when a mock stopped it
    mock_calls: tuple[MockCall, ...] = ()
    mocks: dict[str, Any] | None = None  # the servers and call counts, as in the JSON result
    turns: int = 0
    cost_usd: float | None = 0.0  # None when the model has no known price
    tokens: Tokens = field(default_factory=Tokens)
    duration_seconds: float = 0.0
    started_at: str = ""
    model: str | None = None
    scripted: bool = False
    redacted: bool = False
    warnings: tuple[str, ...] = ()
    # The hooks that began, as in `PreToolUse:Write`. Most are not in the trace. None if it was not kept.
    hooks: tuple[str, ...] | None = None
    doubts: tuple[Doubt, ...] = ()  # what the set-up may have done to it
    fingerprint: Mapping[str, str] = field(default_factory=dict)  # a hash for each kind of input
    executor: Executor | None = None
    values: dict[str, Any] = field(default_factory=dict)  # from `record`; copies of the run share them

    def __repr__(self) -> str:
        return f"<Run {self.arm}: {self.ending}, {len(self.tool_calls)} tool calls>"

    @functools.cached_property
    def events(self) -> list[Event]:
        """The trace, parsed."""
        return parse_events(self.trace)

    @functools.cached_property
    def conversation(self) -> list[Message | ToolCall]:
        """Text and tool calls in the order they were made, each call with its result."""
        return conversation(self.events)

    @functools.cached_property
    def tool_calls(self) -> list[ToolCall]:
        """Every call, in order: subagents', failed and denied ones too."""
        return [step for step in self.conversation if isinstance(step, ToolCall)]

    @functools.cached_property
    def last_message(self) -> str:
        """Claude's last block of text that is not blank."""
        return last_said([step for step in self.conversation if not step.by_subagent])

    @functools.cached_property
    def exchanges(self) -> list[Run]:
        """A run for each message of the user, with all that Claude did in answer. There is at least one."""
        return split(self)

    @functools.cached_property
    def subagents(self) -> list[Subagent]:
        """The subagents in the order in which they started: background and nested ones too."""
        return subagents(self.events)

    @property
    def skills(self) -> list[str]:
        """The skills that were invoked, in order and as they were named: by a `/command`, or by Claude."""
        return skills_called(self._steps_with_prompt)

    @property
    def invoked(self) -> list[str]:
        """As `skills`, with the agents that Claude called among them, as `plugin:agents/name`."""
        return parts_called(self._steps_with_prompt)

    @property
    def _steps_with_prompt(self) -> list[Message | ToolCall]:
        return [Message(role="user", text=self.prompt, is_reply=True), *self.conversation]

    @property
    def had_model_turn(self) -> bool:
        """Whether the model answered at all. A hook or a local command can end a run before it does."""
        return any(map(is_model_turn, self.events))

    @property
    def has_mocks(self) -> bool:
        """Whether any mock was there to be called."""
        if self.mock_calls:
            return True
        if not self.mocks:
            return False
        return any(server["tools"] for server in self.mocks["servers"])

    @property
    def created_files(self) -> list[str]:
        """Files that the run made."""
        return self.files.created

    @property
    def changed_files(self) -> list[str]:
        """Files that were there before the run and differ after it."""
        return self.files.changed

    @property
    def deleted_files(self) -> list[str]:
        """Files that were there before the run and are gone after it."""
        return self.files.deleted

    def record(self, /, **values: object) -> None:
        """Keep JSON values with the run, for the result and `eval_results`. A name's last value stands."""
        __tracebackhide__ = True
        for name, value in values.items():
            self.values[name] = as_json_value(name, value)

    def read_bytes(self, path: str | os.PathLike[str]) -> bytes:
        """A workspace file as the run left it. In a grader, a missing file is a failed verdict."""
        __tracebackhide__ = True
        return self.files.read(os.fspath(path))

    def read_text(self, path: str | os.PathLike[str]) -> str:
        """As `read_bytes`, decoded as UTF-8."""
        __tracebackhide__ = True
        return self.read_bytes(path).decode("utf-8-sig", errors="replace")

    @functools.cached_property
    def workspace(self) -> Path:
        """A temporary copy of the workspace as the run left it. It lasts as long as this object."""
        folder = Path(tempfile.mkdtemp(prefix="plugin-eval-workspace-")).resolve()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.files.write_to(folder)
        return folder

    def exec(self, command: Sequence[str | os.PathLike[str]], *, timeout_seconds: float = 60) -> ExecResult:
        """Run a command on a throwaway copy of the workspace, in Claude Code's sandbox, with no network.

        A command that outlasts the limit is killed and has the return code 124.
        """
        from pytest_plugin_eval.agent.sandboxed_command import execute_alone

        if isinstance(command, str) or not command:
            raise UserError('run.exec takes a list of arguments, such as ["python3", "-m", "unittest"]')
        execute = self.executor or execute_alone
        return execute(self, [os.fspath(part) for part in command], timeout_seconds)

    @classmethod
    def sample(
        cls,
        reply: str = "",
        *,
        tool_calls: Iterable[ToolCall | Turn] = (),
        files: Mapping[str, str | bytes] | None = None,
        mock_calls: Iterable[MockCall] | None = None,
        arm: str = Arm.WITH,
    ) -> Run:
        """A made-up run, to test graders for free. `files` count as created.

        A tool call is `call(...)`, or a `ToolCall` where its result matters.
        """
        calls = []
        for given in tool_calls:
            calls += _calls_in(given)
        events = []
        for number, call in enumerate(calls):
            events += _call_events(call, number)
        events.append(_event("assistant", {"type": "text", "text": reply}))
        return cls(
            trace="\n".join(json.dumps(event, separators=(",", ":"), ensure_ascii=False) for event in events),
            files=Files.of(files or {}),
            mock_calls=tuple(mock_calls or ()),
            mocks=None if mock_calls is None else {"servers": [{"tools": ["any"]}]},
            turns=1,
            arm=Arm(arm),
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Run:
        """A stored run, from its folder or its `trace.jsonl`. Any other trace loads too, with no files."""
        from pytest_plugin_eval.store.evidence import load_run

        run = load_run(Path(path))
        if run.started_at:
            return run
        return _with_figures_from_trace(run)


def opened_workspaces(run: Run) -> list[Path]:
    """The copies that `workspace` has made so far, of this run and of its exchanges."""
    opened = []
    if "workspace" in vars(run):
        opened.append(run.workspace)
    for exchange in vars(run).get("exchanges", ()):
        opened += opened_workspaces(exchange)
    return opened


def _event(role: str, block: dict[str, Any]) -> Event:
    return {"type": role, "message": {"role": role, "content": [block]}}


def _calls_in(given: ToolCall | Turn) -> list[ToolCall]:
    if isinstance(given, ToolCall):
        return [given]
    if isinstance(given, Turn):
        return given.calls
    raise UserError(f'tool_calls takes call("Read", ...) or ToolCall(name="Read"), not {given!r}')


def _call_events(call: ToolCall, number: int) -> list[Event]:
    """Make the two events that a trace has for a call: the call and its result."""
    call_id = f"toolu_{number}"
    use = _event("assistant", {"id": call_id, "type": "tool_use", "name": call.name, "input": call.input})
    block = {"type": "tool_result", "tool_use_id": call_id, "content": call.result or ""}
    result = _event("user", {**block, "is_error": call.is_error or call.denied})
    result["tool_result_meta"] = []
    if call.denied:
        result["tool_result_meta"].append({"id": call_id, "refused_by": "hook"})
    if call.by_subagent:
        use["parent_tool_use_id"] = result["parent_tool_use_id"] = "toolu_agent"
    return [use, result]


def _with_figures_from_trace(run: Run) -> Run:
    """Fill in a run of which only the trace is known, from its `result` events."""
    end: Event = {}
    for event in run.events:
        if event.get("type") == "result":
            end = event
    cost = None  # without such an event the cost is unknown, not zero
    if end.get("total_cost_usd") is not None:
        cost = reported_cost(run.events)
    return replace(
        with_reported_figures(run, run.events),
        cost_usd=cost,
        ending=Ending.TURN_LIMIT if end.get("subtype") == "error_max_turns" else Ending.FINISHED,
    )
