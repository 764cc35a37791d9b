"""Splits a run into its exchanges: each is one message of the user, and all that Claude did in answer."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.event_fields import field_of, figure_of
from pytest_plugin_eval.model.replies import starts_exchange
from pytest_plugin_eval.model.trace import Event, Tokens, is_model_turn, message_of, parse_event, trace_lines

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

EXCHANGE_NUMBERS = "a whole number: 1 for the first exchange, 2 for the second, or -1 for the last"


class MissingExchangeError(AssertionError, IndexError):
    """The conversation ended before this exchange: a failed verdict, not a broken grader."""


class Exchanges(list["Run"]):
    """A run's exchanges. Asking for one that never happened fails as an assertion does."""

    def __getitem__(self, index: Any) -> Any:
        __tracebackhide__ = True
        if isinstance(index, int) and not -len(self) <= index < len(self):
            number = index + 1 if index >= 0 else index
            raise MissingExchangeError(
                f"exchange {number} never happened: the conversation ended after exchange {len(self)}"
            )
        return super().__getitem__(index)


@dataclass(kw_only=True)
class _Part:
    """The stretch of a trace that belongs to one exchange. As in a whole run, its prompt is not in it."""

    prompt: str
    first_mock_call: int = 0
    lines: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


def is_exchange_number(written: object) -> bool:
    """Whether a grader may have this as its `exchange`."""
    return written is None or (type(written) is int and written != 0)


def exchange_numbered(run: Run, number: int | None) -> Run:
    """What a grader with `exchange: number` looks at. 1 is the first, -1 the last, and None the whole run."""
    __tracebackhide__ = True
    if number is None:
        return run
    exchange: Run = run.exchanges[number - 1 if number > 0 else number]
    return exchange


def split(run: Run) -> Exchanges:
    """One run for each exchange, with its own prompt, trace, files, mock calls and figures."""
    parts = _parts(run)
    if len(parts) == 1:
        return Exchanges([replace(run)])
    exchanges = Exchanges()
    spent = 0.0
    for index, part in enumerate(parts):
        exchange = replace(
            run,
            prompt=part.prompt,
            trace="\n".join(part.lines),
            files=run.files.of_exchange(index),
            mock_calls=run.mock_calls[part.first_mock_call :],
        )
        total = run.cost_usd
        if index + 1 < len(parts):
            # Only an exchange that finishes is followed by another.
            own_calls = run.mock_calls[part.first_mock_call : parts[index + 1].first_mock_call]
            exchange = replace(exchange, mock_calls=own_calls, ending=Ending.FINISHED, error=None, aborted=None)
            total = _running_cost(part.events, spent)
        if run.cost_usd is not None and total is not None:
            total = min(total, run.cost_usd)  # a scripted run costs nothing, whatever its trace says
            exchange = replace(exchange, cost_usd=max(0.0, total - spent))
            spent = total
        exchanges.append(with_reported_figures(exchange, part.events))
    return exchanges


def with_reported_figures(run: Run, events: list[Event]) -> Run:
    """Add up the turns, tokens and time that Claude Code reported in these events."""
    turns = 0
    milliseconds = 0.0
    tokens = Tokens()
    unreported: set[str] = set()  # the replies since the last result, of which a stopped run has some
    for event in events:
        if event.get("type") == "result":
            turns += int(figure_of(event, "num_turns"))
            milliseconds += figure_of(event, "duration_ms")
            tokens += Tokens.of(field_of(event, "usage", dict))
            unreported.clear()
        elif is_model_turn(event) and not event.get("parent_tool_use_id"):
            unreported.add(field_of(message_of(event), "id", str))
    return replace(run, turns=turns + len(unreported), tokens=tokens, duration_seconds=milliseconds / 1000)


def _running_cost(events: list[Event], before: float) -> float:
    """What the run had cost by the end of these events."""
    total = before
    for event in events:
        if event.get("type") == "result":
            total = max(total, figure_of(event, "total_cost_usd"))
    return total


def _parts(run: Run) -> list[_Part]:
    parts = [_Part(prompt=run.prompt)]
    for line in trace_lines(run.trace):
        event = parse_event(line) or {}
        if starts_exchange(event):
            prompt = field_of(message_of(event), "content", str)
            parts.append(_Part(prompt=prompt, first_mock_call=int(figure_of(event, "mock_calls_before"))))
        else:
            parts[-1].lines.append(line)
            parts[-1].events.append(event)
    return parts
