"""Splits a run into its exchanges: each is one message of the user, and all that Claude did in answer."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.event_fields import field_of, figure_of, kind_of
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
    end_of_mock_calls: int | None = None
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
    for index, (part, cost) in enumerate(zip(parts, _costs(run, parts), strict=True)):
        exchange = replace(
            run,
            prompt=part.prompt,
            trace="\n".join(part.lines),
            files=run.files.of_exchange(index),
            mock_calls=run.mock_calls[part.first_mock_call : part.end_of_mock_calls],
            cost_usd=cost,
        )
        if part is not parts[-1]:  # only an exchange that finishes is followed by another
            exchange = replace(exchange, ending=Ending.FINISHED, error=None, aborted=None)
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


def reported_cost(events: Iterable[Event]) -> float:
    """What these events, from the start of a run, cost by Claude Code's account."""
    return sum(_added_costs(events))


def _added_costs(events: Iterable[Event]) -> Iterator[float]:
    """What each event adds. A result has a running total, which `/clear` sets back to zero."""
    total = 0.0
    for event in events:
        if kind_of(event) == "conversation_reset":
            total = 0.0
        added = 0.0
        if kind_of(event) == "result":
            added = max(0.0, figure_of(event, "total_cost_usd") - total)
        total += added
        yield added


def _costs(run: Run, parts: list[_Part]) -> list[float | None]:
    """Share out the run's cost. The last exchange gets the rest, since a stopped one reports none."""
    if run.cost_usd is None:
        return [None] * len(parts)
    added = _added_costs(itertools.chain.from_iterable(part.events for part in parts))
    left = run.cost_usd
    costs: list[float | None] = []
    for part in parts[:-1]:
        cost = min(left, sum(itertools.islice(added, len(part.events))))  # a scripted run costs nothing
        costs.append(cost)
        left -= cost
    return [*costs, left]


def _parts(run: Run) -> list[_Part]:
    parts = [_Part(prompt=run.prompt)]
    for line in trace_lines(run.trace):
        event = parse_event(line) or {}
        if starts_exchange(event):
            prompt = field_of(message_of(event), "content", str)
            mock_calls_before = int(figure_of(event, "mock_calls_before"))
            parts[-1].end_of_mock_calls = mock_calls_before
            parts.append(_Part(prompt=prompt, first_mock_call=mock_calls_before))
        else:
            parts[-1].lines.append(line)
            parts[-1].events.append(event)
    return parts
