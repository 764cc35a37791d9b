"""Finds earlier runs that may stand in for new ones."""

from __future__ import annotations

import functools
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

from pytest_plugin_eval.host.garbage import seldom_collecting_garbage
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.fingerprint import (
    BESIDE,
    DAY,
    MAY_HOLD_SECRETS,
    OF_THE_JUDGE,
    OF_THE_MACHINE,
    PROGRAMS,
    PUBLIC_VALUES,
    RECIPE,
    REQUEST,
)
from pytest_plugin_eval.model.frame import Frame
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.format_1_hash import FIRST_SET_UP
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.answers import Answers, Inputs
from pytest_plugin_eval.store.dated_runs import day_of, wrote_its_date
from pytest_plugin_eval.store.index import IndexEntry, read_index
from pytest_plugin_eval.store.listings import changed_files, read_listing

STANDING_DAYS = 7  # under --eval-reuse unchanged
# Any other ending, such as a time limit, may owe something to the hour at which the run was made.
_BASELINE_ENDINGS = (Ending.FINISHED, Ending.TURN_LIMIT)
# For these, `differences` allows more than equality.
_LOOSELY_COMPARED = frozenset({"plugin", "add_dirs", "limits", "grants", RECIPE, REQUEST, *MAY_HOLD_SECRETS})


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The inputs that a stored run must have had."""

    fingerprint: Mapping[str, str]
    as_first_release: Mapping[str, str] = field(default_factory=dict)  # those that 0.1.0 hashed another way
    has_project: bool = False  # whose files are part of the workspace


class Stored(NamedTuple):
    """A run, and the result's folder that holds it."""

    entry: IndexEntry
    folder: Path

    @property
    def run_folder(self) -> Path:
        return self.folder / self.entry.path


class StoredRuns:
    """Chooses among the runs of earlier sessions. It is thread-safe.

    It reads the indexes once, when it is made. `take` then hands out each run at most once, and `why_none`
    explains a slot that got none. `note_answer` tells it of this session's new runs, which show the model
    and the frame of today.

    In this file a run's "origin" is the part of its fingerprint that a regrade does not compare with
    today's: the endpoint, the version of Claude Code, the environment and the like.
    """

    def __init__(
        self,
        result_folders: Iterable[Path],
        settings: Settings,
        planned: Collection[Slot],
        root: Path,
        ignore: Iterable[str] = (),
    ) -> None:
        """Node ids start from `root`. `ignore` names more inputs that are not compared."""
        self._settings = settings
        self._baselines_only = settings.reuse in ("baseline", "unchanged") and not settings.regrade
        self._planned = planned
        self._root = root
        self._ignored = {PUBLIC_VALUES, *ignore, *_ignored_inputs(settings)}
        self._lock = threading.RLock()
        self._taken: dict[str, set[str]] = defaultdict(set)  # the cases that have each run
        self._newest_first: list[Stored] = []
        self._by_slot: dict[Slot, list[Stored]] = defaultdict(list)
        self._by_case: dict[str, list[Stored]] = defaultdict(list)
        self._left_missing: dict[Slot, str | None] = {}
        self._origins: dict[str, Inputs] = {}  # in a regrade: the one that each case's runs must have
        self._oldest_standing: dict[str, str] = {}  # by case
        if settings.regrade or settings.reuse != "none":
            with seldom_collecting_garbage():
                self._read(set(result_folders))
        entries = [stored.entry for stored in self._newest_first]
        self._answers = Answers(entries, needs_new_runs=self._baselines_only)

    def not_before(self, slot: Slot, now: str) -> str:
        """The time of the oldest run that may fill this slot. It is empty if any may."""
        if self._settings.regrade:
            return ""
        if self._settings.reuse == "all":
            # A resumed session is as strict as the one that stopped. If that one wanted a new run and
            # never got to it, last week's run of the same slot is no answer.
            return self._left_missing.get(slot) or ""
        if self._settings.reuse == "unchanged" and slot.arm.has_plugin:
            return self.oldest_standing(slot.case)
        if self._settings.reuse == "none" or not slot.arm.is_baseline:
            return now
        latest = self._latest(slot)
        if latest and latest.entry.slot == slot and latest.entry.ending not in _BASELINE_ENDINGS:
            return now
        if self._settings.reuse == "unchanged":
            return self.oldest_standing(slot.case)
        return _midnight()

    def oldest_standing(self, case: str) -> str:
        """Under `unchanged` a run stands for a week, or for its day if the case writes the date."""
        if case not in self._oldest_standing:
            oldest = _week_ago()
            recent: dict[str, Stored] = {}
            for stored in self._by_case.get(case, ()):
                if stored.entry.started_at >= oldest:
                    recent.setdefault(stored.entry.id, stored)
            if any(day_of(stored.entry.started_at) != date.today() for stored in recent.values()):
                for stored in recent.values():
                    if wrote_its_date(stored.run_folder, stored.entry.started_at):
                        oldest = _midnight()
                        break
            self._oldest_standing[case] = oldest
        return self._oldest_standing[case]

    def why_too_old(self, entry: IndexEntry) -> str | None:
        """Why the run no longer stands under `unchanged`. None if it does."""
        if entry.started_at < _week_ago():
            return f"its runs are over {STANDING_DAYS} days old"
        if entry.started_at < self.oldest_standing(entry.case):
            return "a run wrote the date that it was told, and that is not today's"
        return None

    def why_outdated(self, entry: IndexEntry, slot: Slot | None = None) -> str | None:
        """Why the run's model or frame is not today's. `slot` is by default the run's own."""
        if self._settings.regrade:
            return None
        with self._lock:
            return self._answers.why_outdated(entry, slot or entry.slot)

    def of_case(self, case: str) -> list[Stored]:
        """The case's runs with a plugin, newest first. A run that was reused is there once for each copy."""
        return [stored for stored in self._by_case.get(case, ()) if stored.entry.arm.has_plugin]

    def note_answer(
        self, slot: Slot, fingerprint: Mapping[str, str], model: str, frame: Frame | None = None
    ) -> None:
        """Note a new run's model and frame. Stored runs with others are passed over from here on."""
        with self._lock:
            self._answers.note(slot, fingerprint, model, frame or {})

    def depends_on_new_runs(self, slot: Slot, wanted: Wanted) -> bool:
        """Whether the slot has a stored baseline with its inputs, which a new run may yet show outdated."""
        if not (self._baselines_only and slot.arm.is_baseline):
            return False
        with self._lock:
            runs = self._by_slot[slot] or self._by_inputs.get(self._key(wanted.fingerprint), [])
            return any(not self.differences(stored.entry, wanted) for stored in runs)

    def take(self, slot: Slot, wanted: Wanted) -> Path | None:
        """The newest run of this very slot, else the newest that no other slot has a claim to."""
        oldest = self.not_before(slot, datetime.now(UTC).isoformat())

        def fitting(runs: Iterable[Stored]) -> Iterator[Stored]:
            for stored in runs:
                if stored.entry.started_at >= oldest and self._fits(stored.entry, slot, wanted):
                    yield stored

        with self._lock:
            if self._settings.regrade and slot.case not in self._origins:
                self._choose_origin(slot, wanted)
            chosen = next(fitting(self._by_slot[slot]), None)
            if chosen is None:
                alike = self._by_inputs.get(self._key(wanted.fingerprint), ())
                chosen = self._unclaimed(list(fitting(alike)), slot)
            if chosen is None:
                return None
            self._taken[chosen.entry.id].add(slot.case)
            if self._settings.regrade:
                self._origins[slot.case] = chosen.entry.origin
            return chosen.run_folder

    def why_none(self, slot: Slot, wanted: Wanted, result_folder: Path) -> str | None:
        """Why the slot's latest run does not fit. `result_folder` has the listings of today's inputs."""
        with self._lock:
            latest = self._latest(slot)
            if latest is None:
                return None
            entry = latest.entry
            differing = self.differences(entry, wanted)
            if differing:
                return changes_sentence(differing, latest, wanted, result_folder)
            if self._settings.regrade and self._origins.get(slot.case, entry.origin) != entry.origin:
                names = " and ".join(sorted(name for name, _ in self._origins[slot.case] - entry.origin))
                return f"none has the same {names} as the case's other runs"
            if self._settings.reuse == "unchanged" and not self._settings.regrade:
                return self.why_outdated(entry) or self.why_too_old(entry)
            return self.why_outdated(entry)

    def _read(self, result_folders: Iterable[Path]) -> None:
        indexes = sorted(map(read_index, result_folders), key=lambda index: index.last_session)
        for index in indexes:
            self._left_missing |= index.not_before
        # Of a run's copies, the one from the latest session has the latest verdicts, so it comes first.
        found = []
        for index in reversed(indexes):
            for entry in index.entries:
                found.append(Stored(entry, index.folder))
        self._newest_first = sorted(found, key=lambda stored: stored.entry.started_at, reverse=True)
        for stored in self._newest_first:
            entry = stored.entry
            self._by_slot[entry.slot].append(stored)
            self._by_case[entry.case].append(stored)

    @functools.cached_property
    def _by_inputs(self) -> dict[Inputs, list[Stored]]:
        """Made only when a slot has no run of its own, since there may be tens of thousands."""
        by_inputs = defaultdict(list)
        for stored in self._newest_first:
            by_inputs[self._key(stored.entry.fingerprint)].append(stored)
        return by_inputs

    def _latest(self, slot: Slot) -> Stored | None:
        """The newest run of this slot or, if it has none, of its case and arm."""
        of_arm = [stored for stored in self._by_case[slot.case] if stored.entry.arm == slot.arm]
        for stored in of_arm:
            if stored.entry.number == slot.number:
                return stored
        return next(iter(of_arm), None)

    def _fits(self, entry: IndexEntry, slot: Slot, wanted: Wanted) -> bool:
        """Whether the run is still free, and is the same experiment."""
        takers = self._taken.get(entry.id, ())
        # Two cases with the same inputs may each have been given this run, in sessions of their own.
        is_shared = self._settings.regrade and entry.case == slot.case and slot.case not in takers
        if takers and not is_shared:
            return False
        if self._baselines_only and entry.ending not in _BASELINE_ENDINGS:
            return False
        if self._origins.get(slot.case, entry.origin) != entry.origin:
            return False
        return not self.differences(entry, wanted) and not self.why_outdated(entry, slot)

    def differences(self, entry: IndexEntry, wanted: Wanted) -> list[str]:
        """The names of the inputs in which the stored run is another experiment."""
        old, new = entry.fingerprint, wanted.fingerprint
        is_first_release = old.get("set-up") == FIRST_SET_UP
        differing = []
        for name in (old.keys() | new.keys()) - self._ignored:
            if name == REQUEST and not (old.get(name) and new.get(name)):
                is_same = not self._baselines_only  # it could not be observed, which must not stop a resume
            elif name in MAY_HOLD_SECRETS and PUBLIC_VALUES in old and self._outlasts_a_new_secret(entry):
                is_same = old.get(name) == new.get(name) or old[PUBLIC_VALUES] == new.get(PUBLIC_VALUES)
            elif is_first_release and name == RECIPE:
                is_same = True  # it recorded none
            elif is_first_release and name in wanted.as_first_release:
                is_same = old.get(name) in (new.get(name), wanted.as_first_release[name])
            else:
                is_same = old.get(name) == new.get(name)
            if not is_same:
                differing.append(name)
        return sorted(differing)

    def _outlasts_a_new_secret(self, entry: IndexEntry) -> bool:
        """A regrade uses no token, and resuming must not hide a leak by making that run again."""
        is_a_leak = self._settings.reuse == "all" and entry.redacted and not entry.arm.is_baseline
        return self._settings.regrade or is_a_leak

    def _unclaimed(self, free: list[Stored], slot: Slot) -> Stored | None:
        """The first of these that is not the own run of another planned slot."""
        claims: dict[Slot, str] = {}
        for stored in free:
            entry = stored.entry
            if entry.slot in self._planned and entry.arm == slot.arm:
                claims.setdefault(entry.slot, entry.id)
        claimed = set(claims.values())
        for stored in free:
            if stored.entry.id not in claimed and self._may_lend(stored.entry, slot):
                return stored
        return None

    def _choose_origin(self, slot: Slot, wanted: Wanted) -> None:
        """Of the origins that can fill this slot, the latest with all the case's runs, else the latest."""
        slots = self._planned_by_case[slot.case]
        made: dict[Inputs, set[Slot]] = defaultdict(set)
        fitting = set()
        for entry, _ in self._by_case[slot.case]:
            made[entry.origin].add(entry.slot)
            if entry.origin not in fitting and entry.arm == slot.arm and not self.differences(entry, wanted):
                fitting.add(entry.origin)
            if len(made) == 1 and fitting and slots <= made[entry.origin]:
                break  # the latest has them all
        origins = [origin for origin in made if origin in fitting]
        complete = [origin for origin in origins if slots <= made[origin]]
        if origins:
            self._origins[slot.case] = (complete or origins)[0]

    @functools.cached_property
    def _planned_by_case(self) -> dict[str, set[Slot]]:
        by_case = defaultdict(set)
        for slot in self._planned:
            by_case[slot.case].add(slot)
        return by_case

    def _may_lend(self, entry: IndexEntry, slot: Slot) -> bool:
        """Whether a run that was made for one case may go to this slot.

        A case that was moved or renamed keeps its runs, but none is taken from a case that is still there.
        """
        file, _, name = entry.case.partition("::")
        if entry.case == slot.case or not (self._root / file).exists():
            return True
        if self._settings.without_suffix(entry.case) == self._settings.without_suffix(slot.case):
            return True  # the same case, in a session with more or fewer models
        if file != slot.case.partition("::")[0]:
            return False
        if self._settings.regrade or not file.endswith(".py"):
            return True
        function = name.partition("[")[0].rpartition("::")[2]
        return os.fsencode(f"def {function}(") not in (self._root / file).read_bytes()

    def _key(self, fingerprint: Mapping[str, str]) -> Inputs:
        """The inputs that must be equal, by which runs are looked up."""
        left_out = self._ignored | _LOOSELY_COMPARED
        return frozenset([item for item in fingerprint.items() if item[0] not in left_out])


def _ignored_inputs(settings: Settings) -> set[str]:
    """The inputs that may differ between a stored run and its slot."""
    if settings.regrade:  # it fills no workspace, and goes by what that is made from
        return {*OF_THE_MACHINE, *OF_THE_JUDGE, DAY, PROGRAMS, BESIDE, "workspace"}
    if settings.reuse == "all":  # a session may be resumed the next morning, or in another job of CI
        return {RECIPE, DAY, PROGRAMS}
    if settings.reuse == "unchanged":
        return {RECIPE, DAY}
    return {RECIPE}


def _midnight() -> str:
    return datetime.combine(date.today(), time()).astimezone(UTC).isoformat(timespec="seconds")


def _week_ago() -> str:
    return (datetime.now(UTC) - timedelta(days=STANDING_DAYS)).isoformat(timespec="seconds")


def changes_sentence(names: list[str], stored: Stored, wanted: Wanted, result_folder: Path) -> str:
    """A sentence such as `the plugin changed since the last run (rules.md)`."""
    files = []
    for name in names:
        old = read_listing(stored.folder, stored.entry.fingerprint.get(name, ""))
        new = read_listing(result_folder, wanted.fingerprint.get(name, ""))
        if old is not None and new is not None:
            files.append(changed_files(old, new))
    sentence = f"the {' and '.join(names)} changed since the last run"
    if any(files):
        sentence += f" ({'; '.join(filter(None, files))})"
    return sentence
