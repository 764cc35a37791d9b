"""The controller's side of storing runs and bringing stored ones back. Workers need no shared disk."""

from __future__ import annotations

import contextlib
import functools
import json
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_plugin_eval.engine.records import Location
from pytest_plugin_eval.errors import UserError, shown_path
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.results.document import RunResult
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store import evidence, example_votes, listings
from pytest_plugin_eval.store.evidence import Record
from pytest_plugin_eval.store.folder import Store, unwritable, write_whole
from pytest_plugin_eval.store.grading_notes import GradingNotes, read_notes, write_notes
from pytest_plugin_eval.store.replay_notes import ReplayNotes, write_replay_notes
from pytest_plugin_eval.store.replayed_run import Effects, store_replayed
from pytest_plugin_eval.store.reuse import StoredRuns, Wanted

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.recordings import Recording

_RECORDINGS_FOLDER = "mock-recordings"


@dataclass(frozen=True, kw_only=True)
class StoredRun:
    """An earlier run that has been brought into this session's folder."""

    record: Record
    notes: GradingNotes
    trace_path: str  # relative to the session's folder


def earlier_results(results_dirs: Iterable[Path], settings: Settings) -> list[Path]:
    """Every folder that may hold an earlier session's runs."""
    folders: list[Path] = []
    for results_dir in results_dirs:
        if results_dir.is_dir():
            folders += results_dir.iterdir()
    if settings.output_dir:
        folders.append(settings.output_dir)
    return folders


class Archive:
    """Keeps this session's runs, and finds earlier ones for it. It is thread-safe.

    The result's folder is made when it is first needed: at `open` in a session of cases, and otherwise at
    a test's first paid run. It stays locked until `close`. A slot gets its own folder from `begin_run` or
    from `find_stored`. A write that fails stops the suite, so that nothing is paid for which cannot be kept.
    """

    def __init__(
        self,
        settings: Settings,
        results_dirs: Sequence[Path],
        *,
        started_at: str,
        root: Path,
        announce: Callable[[str], object],
    ) -> None:
        """A new result goes into the first of `results_dirs`, and earlier ones are looked for in all.

        Node ids start from `root`. `announce` shows the user a line at once.
        """
        self._settings = settings
        self._results_dirs = results_dirs
        self._started_at = started_at
        self._root = root
        self._announce = announce
        self._lock = threading.RLock()
        self._store: Store | None = None
        self._stored_runs: StoredRuns | None = None
        self._planned: Collection[Slot] = ()
        self._planned_by_arm: dict[tuple[str, Arm], list[Slot]] = {}
        self._names: Mapping[str, str] = {}
        self._folders: dict[Slot, Path] = {}
        self._recordings: list[Recording] = []
        self._announced: set[str] = set()
        self._contents_with_secrets: set[str] = set()

    @property
    def store(self) -> Store:
        with self._lock:
            if self._store is None:
                if self._settings.output_dir:
                    self._store = Store(self._settings.output_dir)
                else:
                    self._store = Store.create_in(self._results_dirs[0], self._started_at)
            return self._store

    def open(self, planned: Collection[Slot], names: Mapping[str, str]) -> None:
        """Note in the index which runs this session plans. `names` has each case's name, by node id."""
        self._planned = set(planned)
        for slot in planned:
            self._planned_by_arm.setdefault((slot.case, slot.arm), []).append(slot)
        self._names = names
        earlier = self.earlier()  # now, while the index holds none of this session's runs
        not_before = {}
        if not self._settings.regrade:
            for slot in planned:
                not_before[slot] = earlier.not_before(slot, self._started_at)
        self.store.add_session(self._started_at, not_before)

    def close(self) -> None:
        if self._store:
            for content_hash in self._contents_with_secrets:  # only now, since graders were reading them
                evidence.content_path(self._store.folder, content_hash).unlink(missing_ok=True)
            self._store.close()

    def add_contents(self, contents: Mapping[str, bytes]) -> None:
        with self._writing():
            for content_hash, data in contents.items():
                self.store.add_content(content_hash, data)

    def begin_run(self, slot: Slot) -> None:
        with self._writing():
            self._folders[slot] = self.store.new_run_folder(slot, self._name(slot))

    def add_trace(self, slot: Slot, piece: bytes) -> None:
        with self._writing(), (self._folders[slot] / evidence.TRACE_FILE).open("ab") as file:
            file.write(piece)

    def add_record(self, slot: Slot, record: Record, recordings: Sequence[Recording]) -> None:
        with self._writing():
            self.store.add_record(slot, self._folders[slot], record)
            self.earlier().note_answer(slot, record["fingerprint"], record["answered_by"], record["frame"])
            if recordings:
                self._add_recordings(recordings)

    def redact_copy(self, slot: Slot, record: Record, trace: bytes) -> None:
        """Replace the evidence of a stored run in this session's folder."""
        folder = self._folders[slot]
        contents = evidence.contents_of(folder)
        with self._writing():
            if self.store.was_empty:  # or earlier runs in the folder may name them
                before = evidence.named_contents(evidence.read_record(folder), contents)
                self._contents_with_secrets |= before - evidence.named_contents(record, contents)
            write_whole(folder / evidence.TRACE_FILE, trace)
            write_whole(folder / evidence.RECORD_FILE, json.dumps(record, indent=1).encode())

    def add_notes(self, slot: Slot, notes: GradingNotes) -> None:
        with self._writing():
            write_notes(self._folders[slot], notes)

    def add_replay_notes(self, slot: Slot, notes: ReplayNotes) -> None:
        with self._writing():
            write_replay_notes(self._folders[slot], notes)

    def planned_with(self, slot: Slot) -> list[Slot]:
        """The session's slots of the same case and arm. A run that a test makes by itself stands alone."""
        return self._planned_by_arm.get((slot.case, slot.arm), [slot])

    def keep(self, slot: Slot, source: Path, effects: Effects | None) -> StoredRun:
        """Bring in the run of this folder, with the effects of its replay if it had one."""
        if effects is None:
            return self._adopt(slot, source)
        return self._in_place(slot, store_replayed(self.store, slot, self._name(slot), source, effects))

    def say_why_again(self, slot: Slot, reason: str) -> None:
        """Tell the user why a case runs again. It is said once for each arm."""
        line = f"{self._name(slot)} runs again: {reason}"
        if slot.arm.is_baseline:
            line = f"{self._name(slot)} runs with the earlier version too: {reason}"
        with self._lock:
            self._folders.pop(slot, None)
            if line not in self._announced:
                self._announced.add(line)
                self._announce(line)

    def add_example_vote(self, key: str, answer: str) -> None:
        with self._writing():
            example_votes.write_vote(self.store.folder, key, answer)

    def find_example_vote(self, key: str) -> str | None:
        """The judge's answer of this name, from this session or an earlier one."""
        return example_votes.read_vote([self.store.folder, *self._with_example_votes], key)

    @functools.cached_property
    def _with_example_votes(self) -> list[Path]:
        if self._settings.reuse == "none":
            return []
        return example_votes.folders_with_votes(earlier_results(self._results_dirs, self._settings))

    def add_listings(self, by_hash: Mapping[str, Listing]) -> None:
        with self._writing():
            for input_hash, listing in by_hash.items():
                listings.write_listing(self.store.folder, input_hash, listing)

    def find_stored(self, slot: Slot, wanted: Wanted) -> StoredRun | None:
        """A stored run for the slot. When there is one that does not fit, the user is told why.

        A regrade makes no runs, so there it raises `NotMeasuredError` where it would return None.
        """
        reason = None
        while source := self.earlier().take(slot, wanted):
            try:
                return self._adopt(slot, source)
            except (OSError, ValueError, LookupError, TypeError):
                reason = f"the files of {shown_path(source)} are damaged"
        if reason is None:
            reason = self.earlier().why_none(slot, wanted, self.store.folder)
        if self._settings.regrade:
            message = "no stored run to grade"
            if reason:
                message += f": {reason}"
            raise NotMeasuredError(Ending.BROKEN, f"{message}; --eval-reuse all makes the missing runs")
        if reason:
            self.pass_over(slot, reason)
        return None

    def pass_over(self, slot: Slot, reason: str) -> None:
        """Note that the slot gets no stored run, and tell the user. Each reason is given once."""
        if self._settings.reuse == "unchanged" and slot.arm.has_plugin:
            if self.earlier().of_case(slot.case):
                self.say_why_again(slot, reason)
            return
        with self._lock:
            self._folders.pop(slot, None)
            if reason not in self._announced:
                self._announced.add(reason)
                self._announce(f"stored runs are passed over, first for {self._name(slot)}: {reason}")

    def read(self, path: str, offset: int, size: int) -> bytes:
        """A piece of a file, whose path starts at the result's folder."""
        with (self.store.folder / path).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def locate(self, slot: Slot) -> Location | None:
        """Where the slot's evidence is. None until all of it is stored."""
        folder = self._folders.get(slot)
        if folder is None or not (folder / evidence.RECORD_FILE).exists():
            return None
        return Location(
            trace_path=str(folder / evidence.TRACE_FILE),
            evidence_dir=str(folder.relative_to(self.store.folder)),
        )

    def open_run(self, result: RunResult) -> Run | None:
        """The evidence of a run of this session, for a report. None if it has none that can be read."""
        if not result.evidence_dir:
            return None
        try:
            return Run.load(self.store.folder / result.evidence_dir)
        except UserError:
            return None

    def _adopt(self, slot: Slot, source: Path) -> StoredRun:
        return self._in_place(slot, self.store.adopt(slot, self._name(slot), source))

    def _in_place(self, slot: Slot, folder: Path) -> StoredRun:
        stored = StoredRun(
            record=evidence.read_record(folder),
            notes=read_notes(folder),
            trace_path=(folder / evidence.TRACE_FILE).relative_to(self.store.folder).as_posix(),
        )
        self._folders[slot] = folder
        return stored

    def _name(self, slot: Slot) -> str:
        return self._names.get(slot.case) or slot.case.rpartition("::")[2]

    def earlier(self) -> StoredRuns:
        """The runs of earlier sessions."""
        with self._lock:
            if self._stored_runs is None:
                folders = earlier_results(self._results_dirs, self._settings)
                self._stored_runs = StoredRuns(folders, self._settings, self._planned, self._root)
            return self._stored_runs

    def _add_recordings(self, recordings: Sequence[Recording]) -> None:
        from pytest_plugin_eval.mocks.recordings import adoption_text

        folder = self.store.folder / _RECORDINGS_FOLDER
        with self._lock:
            for recording in recordings:
                if all(recording.path != kept.path for kept in self._recordings):
                    (folder / recording.path).parent.mkdir(parents=True, exist_ok=True)
                    write_whole(folder / recording.path, recording.text.encode())
                    self._recordings.append(recording)
            write_whole(folder / "ADOPT.txt", adoption_text(self._recordings).encode())

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Turn a failed write into a failure that stops the suite."""
        try:
            yield
        except OSError as error:
            message = str(unwritable(self.store.folder, error))
            raise NotMeasuredError(Ending.BROKEN, message, stops_suite=True) from None
