"""Moves a run's evidence between a worker and the controller's archive, in pieces of bounded size."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

from pytest_plugin_eval.agent.runner import Attempt
from pytest_plugin_eval.engine.archive import StoredRun
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.messages import RedactCopy, StoreContents, StoreRecord, StoreTrace
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.store.evidence import Packer, Record, content_path, unpack_as_it_was
from pytest_plugin_eval.store.folder import REPLAY_NOTES_FILE
from pytest_plugin_eval.store.replay_notes import ReplayNotes, parse_replay_notes

_PIECE_BYTES = 1 << 20  # so that the controller never holds a whole trace


class Transfer:
    """A worker has one. Between runs it remembers which contents hold no secret."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._packer = Packer()

    def store(self, slot: Slot, attempt: Attempt, answered_by: str = "") -> bool:
        """Store a new run. True if a secret had to be taken out of it."""
        packed = self._packer.pack(attempt.run)
        if packed.contents:
            self._store_contents(packed.contents)
        for offset in range(0, max(len(packed.trace), 1), _PIECE_BYTES):  # an empty trace is stored too
            self._controller.send(StoreTrace(slot, offset, packed.trace[offset : offset + _PIECE_BYTES]))
        record = {"id": uuid.uuid4().hex, "answered_by": answered_by, "frame": attempt.frame, **packed.record}
        if packed.record["redacted"]:  # its recordings may hold the secret too
            self._controller.send(StoreRecord(slot, record))
            return True
        self._controller.send(StoreRecord(slot, record, attempt.recordings))
        return False

    def redact_copy(self, slot: Slot, stored: StoredRun, run: Run) -> bool:
        """Take the secrets of a case's `env` out of a run that 0.1.0 stored. True if it had one."""
        if "secrets" in stored.record:
            return False
        packed = self._packer.pack(run)
        if not packed.record["redacted"]:
            return False
        self._store_contents(packed.contents)
        self._controller.send(RedactCopy(slot, stored.record | packed.record, packed.trace))
        return True

    def store_files(self, run: Run) -> Record:
        """Store only the contents of a replay's files. Returns the record that names them."""
        packed = self._packer.pack(run)
        if packed.contents:
            self._store_contents(packed.contents)
        return packed.record

    def load(self, stored: StoredRun) -> Run:
        """A stored run with its secrets put back. The contents of its files are read on demand."""
        return unpack_as_it_was(stored.record, self._read(stored.trace_path), self._read_content)

    def replay_notes(self, stored: StoredRun) -> ReplayNotes | None:
        try:
            content = self._read(Path(stored.trace_path).with_name(REPLAY_NOTES_FILE).as_posix())
        except OSError:
            return None
        return parse_replay_notes(content)

    def _store_contents(self, contents: Mapping[str, Callable[[], bytes]]) -> None:
        batch: dict[str, bytes] = {}
        size = 0
        for content_hash in self._controller.missing_contents(list(contents)):
            batch[content_hash] = contents[content_hash]()
            size += len(batch[content_hash])
            if size >= _PIECE_BYTES:
                self._controller.send(StoreContents(batch))
                batch, size = {}, 0
        if batch:
            self._controller.send(StoreContents(batch))

    def _read_content(self, content_hash: str) -> bytes:
        return self._read(content_path(Path(), content_hash).as_posix())

    def _read(self, path: str) -> bytes:
        data = bytearray()
        while True:
            piece = self._controller.read_stored(path, len(data), _PIECE_BYTES)
            data += piece
            if len(piece) < _PIECE_BYTES:
                return bytes(data)
