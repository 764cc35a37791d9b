"""The requests and answers that Claude Code writes to a folder under `OTEL_LOG_RAW_API_BODIES`.

They show what a run really sent, whatever its login or provider. No telemetry is turned on by this.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from pytest_plugin_eval.host.debug_log import is_claude_codes_own, is_of_main_agent
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import Event, Tokens, parse_event

VERDICT_TOOL = "StructuredOutput"  # only an `agent` hook is offered it
_SEARCH_OUTAGES = ("unavailable", "too_many_requests")  # its other errors are about the model's query


class ApiBodies:
    """Call `read` now and then, and once more after the process has ended."""

    def __init__(self, config: Path) -> None:
        self._folder = config / "api-bodies"
        self.first_request: dict[str, Any] | None = None  # of an agent, and not of a hook

    @property
    def env(self) -> dict[str, str]:
        return {"OTEL_LOG_RAW_API_BODIES": f"file:{self._folder}"}

    def read(self) -> None:
        """Keep the first request and delete the rest, since each repeats all that came before it."""
        with contextlib.suppress(OSError):
            for path in sorted(self._folder.glob("*.request.json"), key=lambda path: path.stat().st_mtime_ns):
                if self.first_request is None:
                    body = parse_event(path.read_bytes())
                    if body is None:  # it is still being written
                        return
                    tools = [field_of(tool, "name", str) for tool in field_of(body, "tools", list)]
                    if tools and VERDICT_TOOL not in tools:
                        self.first_request = body
                path.unlink()

    def ends(self) -> Iterator[tuple[float, str]]:
        """For each answer that arrived whole: when that was, and who had asked, as the debug log names it."""
        for entry in self._index():
            with contextlib.suppress(ValueError):
                at = datetime.fromisoformat(field_of(entry, "timestamp", str)).timestamp()
                yield at, field_of(entry, "query_source", str)

    def has_unfinished_side_answer(self) -> bool:
        """Whether an answer to any but the main agent has no stop reason, as when a gateway closes it."""
        return any(not answer.get("stop_reason") for answer in self._side_answers())

    def fault_in_side_answers(self) -> str | None:
        """An outage that such an answer holds, though it arrived whole and with the status 200."""
        last_search = None
        for answer in self._side_answers():
            blocks = field_of(answer, "content", list)
            is_blank = all(field_of(each, "type", str) == "text" and not each.get("text") for each in blocks)
            has_tokens = Tokens.of(field_of(answer, "usage", dict)).output
            if is_blank and not has_tokens and answer.get("stop_reason") == "end_turn":
                return "the API's answer to a subagent, a hook or a tool was empty"
            for block in blocks:
                if field_of(block, "type", str) == "web_search_tool_result":
                    last_search = block.get("content")
        code = field_of(last_search, "error_code", str)
        if code in _SEARCH_OUTAGES:
            return f"the API's last web search failed: {code}"
        return None

    def own_answers(self) -> int | None:
        """How many of Claude Code's own requests got content. None if nothing was written here."""
        sources = [field_of(entry, "query_source", str) for entry in self._index()]
        if not sources:
            return None
        return sum(map(is_claude_codes_own, sources))

    def output_tokens(self) -> int:
        """Of the answers that are here. One with no content is not."""
        return sum(
            Tokens.of(field_of(answer, "usage", dict)).output for answer in self._answers(self._index())
        )

    def _side_answers(self) -> Iterator[Event]:
        return self._answers(
            each for each in self._index() if not is_of_main_agent(field_of(each, "query_source", str))
        )

    def _answers(self, entries: Iterable[Event | None]) -> Iterator[Event]:
        for entry in entries:
            with contextlib.suppress(OSError):
                answer = parse_event((self._folder / field_of(entry, "response_file", str)).read_bytes())
                if answer:
                    yield answer

    def _index(self) -> Iterator[Event | None]:
        with contextlib.suppress(OSError), (self._folder / "index.jsonl").open("rb") as index:
            yield from map(parse_event, index)
