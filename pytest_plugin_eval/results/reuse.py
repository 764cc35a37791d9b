"""Finds earlier runs that may stand in for new ones."""

from __future__ import annotations

import json
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pytest_plugin_eval.agent.fingerprint import OF_THE_MACHINE
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.plugin_files import RESULTS_MARKER
from pytest_plugin_eval.results.evidence import FORMAT_VERSION
from pytest_plugin_eval.results.store import IndexEntry, Slot
from pytest_plugin_eval.settings import Settings

MAX_BASELINE_AGE = timedelta(days=7)


def may_reuse(job: Job, settings: Settings) -> bool:
    if settings.regrade or settings.reuse == "all":
        return True
    return settings.reuse == "baseline" and job.arm != "with" and not job.reaches_outside


@dataclass(frozen=True)
class _Stored:
    entry: IndexEntry
    folder: Path

    @property
    def slot(self) -> Slot:
        return Slot(self.entry.case, self.entry.arm, self.entry.number)


class StoredRuns:
    """Thread-safe. Each run is handed out once."""

    def __init__(
        self,
        result_folders: Iterable[Path],
        settings: Settings,
        planned: Collection[Slot],
        ignore: Iterable[str] = (),
    ) -> None:
        self._ignored = {*ignore, *(OF_THE_MACHINE if settings.regrade else ())}
        self._planned = planned
        self._lock = threading.Lock()
        self._taken: set[str] = set()
        self._by_inputs: dict[frozenset[tuple[str, str]], list[_Stored]] = defaultdict(list)
        self._latest: dict[tuple[str, str], _Stored] = {}
        any_age = settings.regrade or settings.reuse == "all"
        oldest = "" if any_age else (datetime.now(UTC) - MAX_BASELINE_AGE).isoformat()
        # Later results first, so that of a run's copies the one with the latest verdicts comes first.
        found = (
            stored for folder in sorted(set(result_folders), reverse=True) for stored in _read_index(folder)
        )
        for stored in sorted(found, key=lambda stored: stored.entry.started_at, reverse=True):
            if stored.entry.started_at >= oldest:
                self._by_inputs[self._key(stored.entry.fingerprint)].append(stored)
                self._latest.setdefault((stored.entry.case, stored.entry.arm), stored)

    def take(self, slot: Slot, fingerprint: Mapping[str, str]) -> Path | None:
        """The newest run of this very slot, else the newest that no other slot is waiting for."""
        with self._lock:
            free = [
                each
                for each in self._by_inputs.get(self._key(fingerprint), ())
                if each.entry.id not in self._taken
            ]
            awaited = {
                each.slot: each.entry.id
                for each in reversed(free)
                if each.slot in self._planned and each.slot.arm == slot.arm
            }
            own = (each for each in free if each.slot == slot)
            spare = (each for each in free if each.entry.id not in awaited.values())
            if (chosen := next(own, None) or next(spare, None)) is None:
                return None
            self._taken.add(chosen.entry.id)
            return chosen.folder

    def why_none(self, slot: Slot, fingerprint: Mapping[str, str]) -> str:
        latest = self._latest.get((slot.case, slot.arm))
        changed = (
            sorted({name for name, _ in self._key(fingerprint) - self._key(latest.entry.fingerprint)})
            if latest
            else []
        )
        if changed:
            return f"no stored run to grade: the {' and '.join(changed)} changed since the last one"
        return "no stored run to grade"

    def _key(self, fingerprint: Mapping[str, str]) -> frozenset[tuple[str, str]]:
        return frozenset(item for item in fingerprint.items() if item[0] not in self._ignored)


def _read_index(result_folder: Path) -> Iterator[_Stored]:
    try:
        lines = (result_folder / RESULTS_MARKER).read_bytes().splitlines()
    except OSError:
        return
    for line in lines:
        try:
            entry = IndexEntry(**json.loads(line))
        except (ValueError, TypeError):
            continue  # cut short by a kill, or of a later format
        if entry.format <= FORMAT_VERSION and ".." not in entry.path.split("/"):
            yield _Stored(entry, result_folder / entry.path.lstrip("/"))
