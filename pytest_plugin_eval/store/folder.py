"""The folder that one invocation writes its evidence and its result to."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import RESULTS_MARKER, hash_file
from pytest_plugin_eval.store import evidence
from pytest_plugin_eval.store.evidence import Record
from pytest_plugin_eval.store.index import IndexEntry, session_line

RESULT_FILE = "aggregate-result.json"
REPORT_FILE = "report.html"
GRADING_NOTES_FILE = "verdicts.json"
REPLAY_NOTES_FILE = "replay.json"


class Store:
    """A result's folder, locked from its making until `close`. It is thread-safe.

    A run is stored by adding its contents, then its folder with the trace, and last its record. Only that
    enters it in the index, so a run that was half written is never reused.
    """

    def __init__(self, folder: Path) -> None:
        """Fails now, before any spending, if the folder cannot be written or is in use."""
        import fcntl  # here, since cases are also collected where there is none, as on Windows

        self.folder = folder
        try:
            (folder / evidence.CONTENTS_FOLDER).mkdir(parents=True, exist_ok=True)
            probe = folder / ".probe"
            write_whole(probe, b"room")  # a full disk still takes empty files
            probe.unlink(missing_ok=True)
            self._index = (folder / RESULTS_MARKER).open("a", buffering=1)
        except OSError as error:
            raise unwritable(folder, error) from None
        try:
            fcntl.flock(self._index, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._index.close()
            raise UserError(
                f"another pytest is writing to {folder}; wait, or choose another --eval-output-dir"
            ) from None
        self.was_empty = self._index.tell() == 0
        self._lock = threading.Lock()
        self._case_folders: dict[str, str] = {}
        self._taken_names: set[str] = set()  # of those folders, without case
        self._free_names: dict[str, Iterator[str]] = {}  # rows with long ids may all want one name

    @classmethod
    def create_in(cls, results: Path, started_at: str) -> Store:
        """A store in a new folder of `results`, which is named for the time."""
        try:
            results.mkdir(parents=True, exist_ok=True)
            ignore = results / ".gitignore"
            if not ignore.exists():
                ignore.write_text("*\n")
            return cls(_new_folder(results / re.sub("[:.]", "-", started_at)))
        except OSError as error:
            raise unwritable(results, error) from None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a line that found no room was reported then
            self._index.close()

    def add_session(self, started_at: str, not_before: Mapping[Slot, str]) -> None:
        """Start this session's part of the index."""
        line = session_line(started_at, not_before)
        try:
            if self._index.tell():  # the last session here may have been killed in the middle of a line
                line = "\n" + line
            self._index.write(line)
        except OSError as error:
            raise unwritable(self.folder, error) from None

    def missing(self, hashes: Iterable[str]) -> list[str]:
        """The hashes whose content is not here, or is no longer as it was stored."""
        return [each for each in hashes if not _is_intact(evidence.content_path(self.folder, each), each)]

    def add_content(self, content_hash: str, data: bytes) -> None:
        write_whole(evidence.content_path(self.folder, content_hash), data)

    def new_run_folder(self, slot: Slot, case_name: str) -> Path:
        """Make an empty folder for a run. Runs that an earlier session left in the same place stay."""
        return _new_folder(self.folder / "runs" / self._case_folder(slot.case, case_name) / slot.label)

    def add_record(self, slot: Slot, run_folder: Path, record: Record) -> None:
        """Complete a run. If it was measured, later sessions can now find it."""
        write_whole(run_folder / evidence.RECORD_FILE, json.dumps(record, indent=1).encode())
        self._enter_in_index(slot, run_folder, record)

    def _enter_in_index(self, slot: Slot, run_folder: Path, record: Record) -> None:
        if Ending(record["ending"]).measured:
            entry = IndexEntry(
                id=record["id"],
                path=run_folder.relative_to(self.folder).as_posix(),
                **slot._asdict(),
                started_at=record["started_at"],
                fingerprint=record["fingerprint"],
                ending=record["ending"],
                answered_by=record.get("answered_by", ""),
                frame=record.get("frame", {}),
                redacted=record.get("redacted", False),
            )
            with self._lock:
                self._index.write(entry.line())

    def adopt(self, slot: Slot, case_name: str, source: Path) -> Path:
        """Bring a stored run in, so that this folder stands alone and older ones can be deleted."""
        record = evidence.read_record(source)
        source_result = evidence.result_folder_of(source)
        _check(source / evidence.TRACE_FILE, record["trace_hash"])
        if record["files_before"]:  # it names the other contents
            _check(evidence.content_path(source_result, record["files_before"]), record["files_before"])
        for content_hash in self.missing(evidence.named_contents(record, evidence.contents_of(source))):
            content = evidence.content_path(source_result, content_hash)
            _check(content, content_hash)
            _copy_whole(content, evidence.content_path(self.folder, content_hash))
        if source_result == self.folder:
            return source
        run_folder = self.new_run_folder(slot, case_name)
        # Nobody reads the folder before it has its record, so only that must appear whole.
        shutil.copyfile(source / evidence.TRACE_FILE, run_folder / evidence.TRACE_FILE)
        for name in (GRADING_NOTES_FILE, REPLAY_NOTES_FILE):
            if (source / name).exists():
                shutil.copyfile(source / name, run_folder / name)
        _copy_whole(source / evidence.RECORD_FILE, run_folder / evidence.RECORD_FILE)
        self._enter_in_index(slot, run_folder, record)
        return run_folder

    def _case_folder(self, case: str, case_name: str) -> str:
        """A folder name that no other case has, even where the file system ignores case."""
        with self._lock:
            if case not in self._case_folders:
                wanted = re.sub(r"[^\w-]+", "-", case_name).strip("-")[:60] or "case"
                names = self._free_names.setdefault(wanted, _numbered(wanted))
                name = next(names)
                while name.casefold() in self._taken_names:
                    name = next(names)
                self._case_folders[case] = name
                self._taken_names.add(name.casefold())
            return self._case_folders[case]


def write_whole(path: Path, data: bytes) -> None:
    """Write a file so that no reader ever sees a part of it."""
    with _replacing(path) as partial:
        partial.write_bytes(data)


def _copy_whole(source: Path, target: Path) -> None:
    """Copy a file. It is never a hard link, since `claude plugin eval` refuses a suite that holds one."""
    with _replacing(target) as partial:
        shutil.copyfile(source, partial)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write in place of `path`. A reader sees the old file or the new one, never a part."""
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}.partial")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def check_writable(path: Path) -> None:
    """Raise `UserError` now if a file that is written after the money is spent could not be."""
    existed = path.exists()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
    except OSError as error:
        raise unwritable(path, error) from None
    if not existed:
        path.unlink()


def unwritable(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot write to {path}: {error.strerror}; make room or choose another place")


def _is_intact(path: Path, content_hash: str) -> bool:
    return path.is_file() and hash_file(path) == content_hash


def _check(path: Path, content_hash: str) -> None:
    if not _is_intact(path, content_hash):
        raise ValueError(f"{path} is not as it was stored")


def _numbered(name: str) -> Iterator[str]:
    """`name`, `name.2`, `name.3` and so on."""
    yield name
    for number in itertools.count(2):
        yield f"{name}.{number}"


def _new_folder(path: Path) -> Path:
    """Make a folder at `path` or, if that is taken, beside it with a number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = _numbered(path.name)
    while True:
        folder = path.with_name(next(names))
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return folder
