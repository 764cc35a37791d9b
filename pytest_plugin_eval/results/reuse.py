"""Finds earlier runs that may stand in for new ones."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pytest_plugin_eval.agent.fingerprint import OF_THE_JUDGE, OF_THE_MACHINE
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.results.index import IndexEntry, Slot, read_index
from pytest_plugin_eval.settings import Settings

MAX_BASELINE_AGE = timedelta(days=7)
Inputs = frozenset[tuple[str, str]]


def may_reuse(job: Job, settings: Settings) -> bool:
    if settings.regrade or settings.reuse == "all":
        return True
    return settings.reuse == "baseline" and job.arm != "with" and not job.reaches_outside


class StoredRuns:
    """Thread-safe. Each run is handed out once."""

    def __init__(
        self,
        result_folders: Iterable[Path],
        settings: Settings,
        planned: Collection[Slot],
        root: Path,
        ignore: Iterable[str] = (),
    ) -> None:
        """Node ids start from `root`."""
        self._settings = settings
        self._planned = planned
        self._root = root
        self._ignored = {*ignore, *(OF_THE_MACHINE | OF_THE_JUDGE if settings.regrade else ())}
        self._lock = threading.Lock()
        self._taken: set[str] = set()
        self._by_inputs: dict[Inputs, list[tuple[IndexEntry, Path]]] = defaultdict(list)
        self._by_case: dict[str, list[IndexEntry]] = defaultdict(list)
        self._left_missing: dict[Slot, str | None] = {}
        folders = set(result_folders) if settings.regrade or settings.reuse != "none" else ()
        indexes = sorted(map(read_index, folders), key=lambda index: index.last_session)
        for index in indexes:
            self._left_missing |= index.not_before
        # Of a run's copies, the one from the latest session has the latest verdicts.
        found = ((entry, index.folder) for index in reversed(indexes) for entry in index.entries)
        for entry, folder in sorted(found, key=lambda stored: stored[0].started_at, reverse=True):
            self._by_inputs[self._inputs(entry.fingerprint)].append((entry, folder))
            self._by_case[entry.case].append(entry)
        self._machines = self._choose_machines() if settings.regrade else {}

    def not_before(self, slot: Slot, now: str) -> str:
        """The time of the oldest run that may fill this slot."""
        if self._settings.regrade:
            return ""
        if self._settings.reuse == "all":  # resuming takes no run that the stopped session had passed over
            return self._left_missing.get(slot) or ""
        if self._settings.reuse == "baseline" and slot.arm != "with":
            return (datetime.now(UTC) - MAX_BASELINE_AGE).isoformat()
        return now

    def take(self, slot: Slot, fingerprint: Mapping[str, str]) -> Path | None:
        """The newest run of this very slot, else the newest that no other slot has a claim to."""
        oldest = self.not_before(slot, datetime.now(UTC).isoformat())
        with self._lock:
            machine = self._machines.get(slot.case)
            free = [
                (entry, folder)
                for entry, folder in self._by_inputs.get(self._inputs(fingerprint), ())
                if entry.id not in self._taken and entry.started_at >= oldest
                if machine is None or entry.machine == machine
            ]
            awaited = {
                entry.slot: entry.id
                for entry, _ in reversed(free)
                if entry.slot in self._planned and entry.arm == slot.arm
            }.values()
            own = (each for each in free if each[0].slot == slot)
            spare = (each for each in free if each[0].id not in awaited and self._may_lend(each[0], slot))
            if (chosen := next(own, None) or next(spare, None)) is None:
                return None
            self._taken.add(chosen[0].id)
            if self._settings.regrade:
                self._machines[slot.case] = chosen[0].machine
            return chosen[1] / chosen[0].path

    def why_none(self, slot: Slot, fingerprint: Mapping[str, str]) -> str:
        latest = next((entry for entry in self._by_case[slot.case] if entry.arm == slot.arm), None)
        if latest and (differing := self._inputs(fingerprint) - self._inputs(latest.fingerprint)):
            return f"no stored run to grade: the {_names(differing)} changed since the last one"
        if latest and (differing := self._machines[slot.case] - latest.machine):
            return f"no stored run to grade with the same {_names(differing)} as the case's other runs"
        return "no stored run to grade"

    def _choose_machines(self) -> dict[str, Inputs]:
        """A case's runs must come from one endpoint and version: the latest that made all of them."""
        wanted: dict[str, set[Slot]] = defaultdict(set)
        for slot in self._planned:
            wanted[slot.case].add(slot)
        machines = {}
        for case, slots in wanted.items():
            made: dict[Inputs, set[Slot]] = defaultdict(set)
            for entry in self._by_case[case]:
                made[entry.machine].add(entry.slot)
            if made:
                machines[case] = next((each for each in made if slots <= made[each]), next(iter(made)))
        return machines

    def _may_lend(self, entry: IndexEntry, slot: Slot) -> bool:
        """A case that was moved keeps its runs, but none is taken from one that is still there."""
        file = entry.case.partition("::")[0]
        return file == slot.case.partition("::")[0] or not (self._root / file).exists()

    def _inputs(self, fingerprint: Mapping[str, str]) -> Inputs:
        return frozenset([item for item in fingerprint.items() if item[0] not in self._ignored])


def _names(inputs: Inputs) -> str:
    return " and ".join(sorted(name for name, _ in inputs))
