"""A run on disk: `trace.jsonl` and `run.json` in its folder, file contents by hash in the result's `files/`.

Contents carry no name or extension, so pytest never imports or collects what an agent wrote.
"""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.redaction import Redactor, Restorer
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.files import Files, FileState, Manifest, digest
from pytest_plugin_eval.model.run import MockCall, Run
from pytest_plugin_eval.model.trace import Tokens, parse_events

FORMAT_VERSION = 1
TRACE_FILE = "trace.jsonl"
RECORD_FILE = "run.json"
CONTENTS_FOLDER = "files"
# The fields of a `Run` that are stored as they are.
_PLAIN_FIELDS = (
    "prompt",
    "error",
    "aborted",
    "mocks",
    "turns",
    "cost_usd",
    "duration_seconds",
    "started_at",
    "model",
    "scripted",
    "fingerprint",
)
Record = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Packed:
    """A run as it is stored, with credentials taken out."""

    record: Record
    trace: bytes
    contents: dict[str, Callable[[], bytes]]  # each that the record names, by hash


class Packer:
    """Turns runs into what is stored. A content that several runs have is searched for secrets once."""

    def __init__(self) -> None:
        self._clean: set[str] = set()  # contents known to hold no credential

    def pack(self, run: Run) -> Packed:
        redactor = Redactor()
        contents: dict[str, Callable[[], bytes]] = {}

        def add(data: bytes) -> str:
            contents[digest(data)] = lambda: data
            return digest(data)

        def stored(state: FileState) -> FileState:
            if state.kind == "link":
                return state
            if state.content not in self._clean:
                data = run.files.contents(state.content)
                safe = redactor.data(data)
                if safe != data:
                    return FileState(state.kind, add(safe), len(safe))
                self._clean.add(state.content)
            contents[state.content] = functools.partial(run.files.contents, state.content)
            return state

        before = {path: stored(state) for path, state in run.files.before.items()}
        after = {path: stored(state) for path, state in run.files.after.items()}
        between = []
        for manifest in run.files.between:
            between.append({path: stored(state) for path, state in manifest.items()})
        facts = {
            **{name: getattr(run, name) for name in _PLAIN_FIELDS},
            "arm": str(run.arm),
            "ending": run.ending.value,
            "warnings": list(run.warnings),
            "hooks": None if run.hooks is None else list(run.hooks),
            "empty_folders": list(run.files.empty_folders),
            "files_by_age": list(run.files.by_age),
            "file_modes": dict(run.files.modes),
            "tokens": asdict(run.tokens),
            "mock_calls": [asdict(call) for call in run.mock_calls],
            **_changes(before, after),
        }
        if run.doubts:
            facts["doubts"] = [list(doubt) for doubt in run.doubts]
        if between:
            facts["files_between"] = [_changes(*pair) for pair in itertools.pairwise([before, *between])]
        safe_facts, trace = redactor.value(facts), redactor.text(run.trace)
        listing = redactor.text(json.dumps(before, sort_keys=True))
        stored_trace = trace.encode(errors="replace")
        if stored_trace:
            stored_trace += b"\n"
        record = {
            "format": FORMAT_VERSION,
            "trace_hash": digest(stored_trace),
            **safe_facts,
            "redacted": bool(redactor.taken_out),
            "secrets": sorted(redactor.taken_out),
            # By hash too, so that what a scaffold makes is listed once and not once a run.
            "files_before": add(listing.encode()) if before else None,
        }
        return Packed(record=record, trace=stored_trace, contents=contents)


def unpack(record: Record, trace: bytes, contents: Callable[[str], bytes]) -> Run:
    """The run as it is stored. `contents` reads a content by its hash."""
    before, *between, after = _manifests(record, contents)
    return Run(
        **{name: record[name] for name in _PLAIN_FIELDS},
        trace=trace.decode(errors="replace").rstrip("\n"),
        files=Files(
            before=before,
            between=tuple(between),
            after=after,
            contents=contents,
            empty_folders=tuple(record.get("empty_folders", ())),
            by_age=tuple(record.get("files_by_age", ())),
            modes=record.get("file_modes", {}),
        ),
        arm=Arm(record["arm"]),
        ending=Ending(record["ending"]),
        warnings=tuple(record["warnings"]),
        hooks=None if record.get("hooks") is None else tuple(record["hooks"]),
        doubts=tuple(Doubt(*doubt) for doubt in record.get("doubts", ())),
        tokens=Tokens(**record["tokens"]),
        mock_calls=tuple(MockCall(**call) for call in record["mock_calls"]),
        redacted=record["redacted"],
    )


def unpack_as_it_was(record: Record, trace: bytes, contents: Callable[[str], bytes]) -> Run:
    """The run with its secrets put back, for grading. Raises `SecretUnknownError` if that cannot be done."""
    if not record["redacted"]:
        return unpack(record, trace, contents)
    restorer = Restorer(record["secrets"])

    def restored(content_hash: str) -> bytes:
        return restorer.data(contents(content_hash))

    return unpack(restorer.value(record) | {"redacted": False}, restorer.data(trace), restored)


def named_contents(record: Record, contents: Callable[[str], bytes]) -> set[str]:
    """The hash of every content that the run needs."""
    hashes = set()
    if record["files_before"]:
        hashes.add(record["files_before"])
    for manifest in _manifests(record, contents):
        for state in manifest.values():
            if state.kind != "link":
                hashes.add(state.content)
    return hashes


def _manifests(record: Record, contents: Callable[[str], bytes]) -> list[Manifest]:
    """The workspace's files before the run, between its exchanges, and after it."""
    before = {}
    if record["files_before"]:
        for path, state in json.loads(contents(record["files_before"])).items():
            before[path] = FileState(*state)
    manifests: list[Manifest] = [before]
    for changes in record.get("files_between", ()):
        manifests.append(_with_changes(manifests[-1], changes))
    return [*manifests, _with_changes(before, record)]


def _changes(before: Manifest, after: Manifest) -> Record:
    """A record holds only what changed."""
    return {
        "files": {path: list(state) for path, state in after.items() if before.get(path) != state},
        "deleted_files": sorted(before.keys() - after.keys()),
    }


def _with_changes(before: Manifest, changes: Record) -> Manifest:
    after = dict(before)
    for path in changes["deleted_files"]:
        after.pop(path, None)
    for path, state in changes["files"].items():
        after[path] = FileState(*state)
    return after


def content_path(result_folder: Path, content_hash: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{64}", content_hash):  # a result may have come from elsewhere
        raise ValueError(f"{content_hash!r} is no content hash")
    return result_folder / f"{CONTENTS_FOLDER}/{content_hash}"


def result_folder_of(run_folder: Path) -> Path:
    return run_folder.parents[2]  # runs/<case>/<arm>-<number>


def contents_of(run_folder: Path) -> Callable[[str], bytes]:
    """A function that reads a content of this run by its hash."""
    result_folder = result_folder_of(run_folder)
    return lambda content_hash: content_path(result_folder, content_hash).read_bytes()


def read_record(run_folder: Path) -> Record:
    record: Record = json.loads((run_folder / RECORD_FILE).read_bytes())
    if record["format"] > FORMAT_VERSION:
        raise UserError(f"{run_folder} was stored by a later pytest-plugin-eval; upgrade to open it")
    return record


def load_run(path: Path) -> Run:
    """Open a run's folder, or a trace from anywhere. This is `Run.load`."""
    folder = (path if path.is_dir() else path.parent).resolve()
    try:
        if path.is_dir() or (path.name == TRACE_FILE and (folder / RECORD_FILE).exists()):
            return unpack(read_record(folder), (folder / TRACE_FILE).read_bytes(), contents_of(folder))
        trace = path.read_bytes().decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}; give a run's folder or a trace.jsonl") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{folder / RECORD_FILE} is damaged ({error})") from None
    if not parse_events(trace):
        raise UserError(f"{path} holds no events; a trace has one JSON object a line")
    return Run(trace=trace)
