"""How much time a run lost because other work had the machine's processors."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_plugin_eval.host.cores import is_overloaded, usable_cores
from pytest_plugin_eval.model.pauses import SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST

_PROC = Path("/proc")
_SECONDS_THAT_A_START_MAY_WAIT = 10  # of Claude Code, on a machine that is merely busy
_SECONDS_TOO_FEW_TO_TELL = 0.25


class Use(NamedTuple):
    """The seconds for which a thread ran, and for which it was ready to run."""

    ran: float = 0.0
    waited: float = 0.0


class _Loss(NamedTuple):
    """The seconds that Claude Code, and what it started, lost between two looks."""

    until: float
    own: float
    started: float
    was_working: bool  # what it started was running or ready to, and not asleep


class ProcessorWaits:
    """Follows the processes below a supervisor. Call `look` often, since Linux forgets one that ends."""

    def __init__(self, supervisor: int | None = None) -> None:
        self._supervisor = supervisor
        self._looked_at = time.monotonic()
        self._threads: dict[str, Use] = {}
        self._losses: list[_Loss] = []
        self._seen = Use()  # of all threads so far
        self._ran_below = 0.0  # what Claude Code started, ended processes included

    def held_up(self, since: float) -> bool:
        """Whether the machine took too much of the time since this moment for a timeout to count."""
        if not (_PROC / "self/schedstat").exists() or not (_PROC / "thread-self/children").exists():
            return is_overloaded()
        losses = [loss for loss in self._losses if loss.until > since]
        lost = sum(min(loss.started, loss.until - since) for loss in losses)
        own = sum(loss.own for loss in losses)
        if own >= _SECONDS_THAT_A_START_MAY_WAIT:
            lost += own
        return lost > (time.monotonic() - since) * SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST

    def slowed_to_the_end(self, since: float) -> bool:
        """Whether what Claude Code started has lost any time since this moment, and was still at work."""
        losses = [loss for loss in self._losses if loss.until > since]
        # The last look may have come after its end.
        was_working = any(loss.was_working for loss in losses[-2:])
        return was_working and sum(loss.started for loss in losses) > _SECONDS_TOO_FEW_TO_TELL

    def lost_since(self, since: float) -> float:
        """The seconds that the run lost since this moment, however few."""
        return sum(
            min(loss.own + loss.started, loss.until - since) for loss in self._losses if loss.until > since
        )

    def look(self) -> None:
        pids = list(descendants(str(self._supervisor))) if self._supervisor else []
        if not pids:
            return
        now = time.monotonic()
        own, *started = map(self._use_since_last_look, pids)
        started.append([self._use_of_unseen(pids, started)])
        seconds, self._looked_at = now - self._looked_at, now
        spare_cores = (
            usable_cores() - sum(use.ran for threads in (own, *started) for use in threads) / seconds
        )
        own_loss, loss = (lost_seconds(each, seconds, spare_cores) for each in ([own], started))
        busy = sum(map(sum, itertools.chain(*started)))
        self._losses.append(_Loss(now, own_loss, loss, was_working=busy > seconds / 4))

    def _use_since_last_look(self, pid: str) -> list[Use]:
        uses = []
        for thread in _threads_of(pid):
            fields = _read(thread / "schedstat").split()
            if fields:
                before = self._threads.get(thread.name, Use())
                now = self._threads[thread.name] = Use(int(fields[0]) / 1e9, int(fields[1]) / 1e9)
                use = Use(max(0, now.ran - before.ran), max(0, now.waited - before.waited))
                self._seen = Use(self._seen.ran + use.ran, self._seen.waited + use.waited)
                uses.append(use)
        return uses

    def _use_of_unseen(self, pids: list[str], seen: list[list[Use]]) -> Use:
        """Of processes that have ended, Linux keeps only how long they ran. They waited as the rest did."""
        ticks = 0
        for pid in pids:
            times = _read(_PROC / pid / "stat").rpartition(")")[2].split()[11:15]  # its own, its children's
            ticks += sum(map(int, times[2:] if pid == pids[0] else times))
        before, self._ran_below = self._ran_below, ticks / os.sysconf("SC_CLK_TCK")
        ran = max(0, self._ran_below - before - sum(use.ran for threads in seen for use in threads))
        return Use(ran, ran * self._seen.waited / max(self._seen.ran, 1e-9))


def lost_seconds(processes: list[list[Use]], seconds: float, spare_cores: float) -> float:
    """How much sooner these processes, each a list of threads, would have done this on an idle machine.

    `spare_cores` are those that the run did not use. Beyond them, it only waited for itself.
    """
    ran = sum(use.ran for threads in processes for use in threads)
    waited = sum(use.waited for threads in processes for use in threads)
    denied = min(waited, spare_cores * seconds)
    if denied <= 0:
        return 0
    busy = sum(max(map(sum, threads), default=0) for threads in processes)
    return min(busy, seconds) * denied / (ran + denied)


def descendants(pid: str) -> Iterator[str]:
    """The eldest child comes first."""
    for thread in _threads_of(pid):
        for child in _read(thread / "children").split():
            yield child
            yield from descendants(child)


def _threads_of(pid: str) -> list[Path]:
    with contextlib.suppress(OSError):
        return list((_PROC / pid / "task").iterdir())
    return []


def _read(file: Path) -> str:
    """Empty if the process has ended."""
    with contextlib.suppress(OSError):
        return file.read_bytes().decode(errors="replace")
    return ""
