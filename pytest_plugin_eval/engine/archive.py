"""The controller's side of storing runs and bringing stored ones back. Workers need no shared disk."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.engine.observations import Observations
from pytest_plugin_eval.errors import UserError, shown_path
from pytest_plugin_eval.host.user_config import read_object
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.results.document import RunResult
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store import evidence, listings
from pytest_plugin_eval.store.evidence import Record
from pytest_plugin_eval.store.folder import VERDICTS_FILE, Store, unwritable, write_whole
from pytest_plugin_eval.store.reuse import StoredRuns, Wanted

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.recordings import Recording

_RECORDINGS_FOLDER = "mock-recordings"


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    """What grading a run has established so far. It is stored beside the run."""

    answers: dict[str, str] = field(default_factory=dict)  # the judge's, by a hash of model, request and vote
    case: str = ""
    passed: dict[str, bool] = field(default_factory=dict)  # by grader of that case


def earlier_results(results_dirs: Iterable[Path], settings: Settings) -> list[Path]:
    folders = [folder for results in results_dirs if results.is_dir() for folder in results.iterdir()]
    return [*folders, settings.output_dir] if settings.output_dir else folders


class Archive:
    """Thread-safe. The folder is made when it is first needed."""

    def __init__(self, settings: Settings, results_dirs: Sequence[Path], started_at: str, root: Path) -> None:
        """A new result goes into the first of `results_dirs`; earlier ones are looked for in all."""
        self._settings = settings
        self._results_dirs = results_dirs
        self._started_at = started_at
        self._root = root
        self._lock = threading.RLock()
        self._store: Store | None = None
        self._stored_runs: StoredRuns | None = None
        self._planned: Collection[Slot] = ()
        self._names: Mapping[str, str] = {}
        self._folders: dict[Slot, Path] = {}
        self._recordings: list[Recording] = []
        self._announced: set[str] = set()
        self.observations = Observations()
        self.announce: Callable[[str], object] = lambda line: None  # tells the user at once

    @property
    def store(self) -> Store:
        with self._lock:
            if self._store is None:
                chosen = self._settings.output_dir
                self._store = (
                    Store(chosen) if chosen else Store.create_in(self._results_dirs[0], self._started_at)
                )
            return self._store

    @property
    def is_open(self) -> bool:
        return self._store is not None

    def open(self, planned: Collection[Slot], names: Mapping[str, str]) -> Path:
        self._planned, self._names = set(planned), names
        earlier = self._earlier()  # now, while the index holds none of this invocation's runs
        slots = () if self._settings.regrade else planned
        self.store.add_session(
            self._started_at, {slot: earlier.not_before(slot, self._started_at) for slot in slots}
        )
        return self.store.folder

    def close(self) -> None:
        if self._store:
            self._store.close()

    def missing(self, hashes: list[str]) -> list[str]:
        return self.store.missing(hashes)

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
            self._earlier().note_answer(slot, record["fingerprint"], record["answered_by"])
            if recordings:
                self._add_recordings(recordings)

    def add_verdicts(self, slot: Slot, verdicts: Verdicts) -> None:
        with self._writing():
            write_whole(self._folders[slot] / VERDICTS_FILE, json.dumps(vars(verdicts), indent=1).encode())

    def add_listings(self, by_hash: Mapping[str, Listing]) -> None:
        with self._writing():
            for input_hash, listing in by_hash.items():
                listings.write_listing(self.store.folder, input_hash, listing)

    def reuse(self, slot: Slot, wanted: Wanted) -> tuple[Record, Verdicts] | None:
        """A stored run for the slot. When there is one that does not fit, the user is told why."""
        reason = None
        while source := self._earlier().take(slot, wanted):
            # One that was damaged or half deleted is passed over.
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                folder = self.store.adopt(slot, self._name(slot), source)
                found = evidence.read_record(folder), Verdicts(**read_object(folder / VERDICTS_FILE))
                self._folders[slot] = folder
                return found
            reason = f"the files of {shown_path(source)} are damaged"
        reason = reason or self._earlier().why_none(slot, wanted, self.store.folder)
        if self._settings.regrade:
            message = f"no stored run to grade: {reason}" if reason else "no stored run to grade"
            raise NotMeasuredError(Ending.BROKEN, f"{message}; --eval-reuse all makes the missing runs")
        if reason:
            self.pass_over(slot, reason)
        return None

    def pass_over(self, slot: Slot, reason: str) -> None:
        """The slot gets no stored run. Each reason is given once."""
        with self._lock:
            self._folders.pop(slot, None)
            if reason not in self._announced:
                self._announced.add(reason)
                self.announce(f"stored runs are passed over, first for {self._name(slot)}: {reason}")

    def read_trace(self, slot: Slot, offset: int, size: int) -> bytes:
        with (self._folders[slot] / evidence.TRACE_FILE).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def read_content(self, content_hash: str) -> bytes:
        return evidence.content_path(self.store.folder, content_hash).read_bytes()

    def locate(self, slot: Slot) -> dict[str, Any]:
        """The fields of a `RunResult` that say where its evidence is."""
        folder = self._folders.get(slot)
        if folder is None or not (folder / evidence.RECORD_FILE).exists():
            return {}
        return {
            "trace_path": str(folder / evidence.TRACE_FILE),
            "evidence_dir": str(folder.relative_to(self.store.folder)),
        }

    def open_run(self, result: RunResult) -> Run | None:
        with contextlib.suppress(UserError):
            return Run.load(self.store.folder / result.evidence_dir) if result.evidence_dir else None
        return None

    def _name(self, slot: Slot) -> str:
        return self._names.get(slot.case) or slot.case.rpartition("::")[2]

    def _earlier(self) -> StoredRuns:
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
        """Nothing more is paid for once it cannot be kept."""
        try:
            yield
        except OSError as error:
            raise NotMeasuredError(Ending.BROKEN, str(unwritable(self.store.folder, error)), True) from None
