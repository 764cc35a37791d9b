"""The stand-in programs of one run: what they answer, and the record of their calls."""

from __future__ import annotations

import contextlib
import re
import shlex
import textwrap
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.mocks.programs.answers import ListedAnswer, first_match
from pytest_plugin_eval.mocks.programs.channel import Channel, Request
from pytest_plugin_eval.mocks.programs.files import PROGRAMS_FOLDER, Program
from pytest_plugin_eval.mocks.programs.places import Places
from pytest_plugin_eval.model.run import MockCall

MAX_CALLS = 10_000
MAX_RECORDED_CHARACTERS = 64_000_000
_WARNINGS_SHOWN = 5
# As in `-f -`, `-f-`, `--body-file=-` and `-d @-`.
_NAMES_STDIN = re.compile(r"(-[A-Za-z]|\S*=)?@?(-|/dev/stdin)")


class ProgramSession:
    """Answers the calls to a run's stand-ins, from when its context is entered until it is left.

    A call is added to `calls` before it is answered, so one that got an answer is always on record.
    Its standard input and an executable's output are filled in later. MCP mocks add to the same list,
    under the same `lock`, which keeps all calls in order.

    `abort(program, reason)` and `fail(error)` end the run. After either, no call gets an answer.
    """

    def __init__(
        self,
        programs: Sequence[Program],
        folder: RunFolder,
        *,
        calls: list[MockCall],
        lock: threading.Lock,
        abort: Callable[[str, str], None],
        fail: Callable[[UserError], None],
    ) -> None:
        self._programs = {program.name: program for program in programs}
        self._folder = folder
        self._calls = calls
        self._lock = lock
        self._abort = abort
        self._fail = fail
        self._one_at_a_time = threading.Lock()
        self._awaited: dict[Request, int] = {}  # steps still to come, with their call's place in `calls`
        self._unmatched: list[MockCall] = []
        self._count = 0
        self._characters = 0
        self._is_over = False
        self._channels = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as channels:
            for for_hooks in (False, True):
                places = Places.of(self._folder, for_hooks=for_hooks)
                channels.enter_context(Channel(places, list(self._programs.values()), self._handle))
            self._channels = channels.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._channels.close()

    def unmatched_counts(self) -> list[dict[str, Any]]:
        """How many calls to each program nothing matched, as the JSON result lists them."""
        counts = Counter(f"{PROGRAMS_FOLDER}/{call.tool}" for call in self._unmatched)
        return [{"tool": tool, "count": count} for tool, count in counts.items()]

    def warnings(self) -> list[str]:
        """A warning for each of the first few different calls that nothing matched."""
        found: dict[str, None] = {}
        for call in self._unmatched:
            command = textwrap.shorten(call.input["command"][:1000], 100, placeholder=" …")
            file = f"mocks/{PROGRAMS_FOLDER}/{self._programs[call.tool].path.name}"
            found[f"nothing in {file} matches `{command}`, so the call failed; add an answer for it"] = None
        warnings = list(found)[:_WARNINGS_SHOWN]
        if len(found) > _WARNINGS_SHOWN:
            warnings.append(f"nothing matches {len(found) - _WARNINGS_SHOWN} more commands; see mock_calls")
        return warnings

    def _handle(self, request: Request) -> None:
        with self._one_at_a_time:
            if self._is_over:
                return
            try:
                if request.step == "start":
                    self._start(request)
                elif request in self._awaited:
                    self._complete(request, self._awaited.pop(request))
            except Exception as error:  # whatever went wrong, the agent must not take it for an answer
                self._is_over = True
                self._fail(UserError(f"a stand-in in mocks/{PROGRAMS_FOLDER} could not answer: {error!r}"))

    def _start(self, request: Request) -> None:
        """Record a call, and tell its stand-in what to do."""
        channel = request.channel
        name, *arguments = channel.read_input(request.call_id).removesuffix("\0").split("\0")
        program = self._programs.get(name)
        if program is None:
            channel.reply(request.call_id, "0 126 no")
            return
        given: dict[str, Any] = {"command": shlex.join([name, *arguments]), "args": arguments}
        if channel.places.for_hooks:
            given["caller"] = "hook"
        call = MockCall(tool=name, input=given, is_error=True)  # until an executable is seen to succeed
        reads_stdin = any(map(_NAMES_STDIN.fullmatch, arguments))
        answer = None
        if program.answers is not None:
            answer = self._listed_answer(program.answers, call)
            call = replace(call, output=answer.stdout + answer.stderr, is_error=answer.exit_code != 0)
            reads_stdin = reads_stdin or answer.reads_stdin
        with self._lock:
            number = len(self._calls)
            self._calls.append(call)
        self._count += 1
        if not self._is_within_limits(name, len(given["command"]) + len(call.output)):
            return
        if reads_stdin:
            self._awaited[replace(request, step="stdin")] = number
        if answer is None:
            self._awaited[replace(request, step="end")] = number
            status = "executable"
        else:
            channel.leave_answer(number, answer.stdout, answer.stderr)
            status = str(answer.exit_code)
        channel.reply(request.call_id, f"{number} {status} {'yes' if reads_stdin else 'no'}")

    def _listed_answer(self, answers: Sequence[ListedAnswer], call: MockCall) -> ListedAnswer:
        answer = first_match(answers, call.input["args"])
        if answer is not None:
            return answer
        self._unmatched.append(call)
        return ListedAnswer(
            pattern="*", stderr=f"{call.tool}: this command is not available here\n", exit_code=1
        )

    def _complete(self, request: Request, number: int) -> None:
        """Add its standard input, or an executable's output, to a call's record."""
        channel, call_id = request.channel, request.call_id
        call = self._calls[number]
        if request.step == "stdin":
            text = channel.read_input(f"{call_id}.stdin")
            call = replace(call, input={**call.input, "stdin": text})
        else:
            text = channel.read(f"{call_id}.stdout") + channel.read(f"{call_id}.stderr")
            call = replace(call, output=text, is_error=channel.read(f"{call_id}.status") != "0\n")
        with self._lock:
            self._calls[number] = call
        if self._is_within_limits(call.tool, len(text)):
            channel.reply(call_id, "done")

    def _is_within_limits(self, program: str, more_characters: int) -> bool:
        """Count what was recorded, and abort a run that calls without end."""
        self._characters += more_characters
        if self._count <= MAX_CALLS and self._characters <= MAX_RECORDED_CHARACTERS:
            return True
        self._is_over = True
        limits = f"{MAX_CALLS:,} calls or {MAX_RECORDED_CHARACTERS:,} characters"
        self._abort(program, f"the run went over the stand-in programs' limit of {limits}")
        return False
