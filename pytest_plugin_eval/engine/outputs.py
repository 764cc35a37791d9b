"""Writes a session's result as JSON, as a Markdown summary and as a report."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from pytest_plugin_eval.engine.archive import Archive
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.folder import REPORT_FILE, RESULT_FILE, unwritable, write_whole


class Outputs:
    """The places that a session's result is written to.

    `pytest_eval_result` runs once the files exist, and its failure belongs in them. So `write_files` may be
    called again, and replaces what it wrote. A stream such as /dev/stdout cannot be written again, so
    `write_streams` is called once, last. Both return a message for each path that could not be written.
    """

    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive = archive
        self._settings = settings
        self._appended = b""  # our part of the summary, a file that others append to as well

    @functools.cached_property
    def report(self) -> Path:
        """The path of the HTML report."""
        return self._settings.report or self._archive.store.folder / REPORT_FILE

    def write_files(self, result: Result) -> list[str]:
        return self._write(result, to_streams=False)

    def write_streams(self, result: Result) -> list[str]:
        return self._write(result, to_streams=True)

    def _write(self, result: Result, *, to_streams: bool) -> list[str]:
        writers: list[tuple[Path, Callable[[Result, Path], object]]] = [
            (self._archive.store.folder / RESULT_FILE, _store_json)
        ]
        if isinstance(self._settings.json, Path):
            writers.append((self._settings.json, _write_json))
        if self._settings.summary:
            writers.append((self._settings.summary, self._append_summary))
        writers.append((self.report, self._write_report))
        errors = []
        for path, write in writers:
            try:
                if _is_stream(path) == to_streams:
                    write(result, path)
            except OSError as error:
                errors.append(str(unwritable(path, error)))
        return errors

    def _write_report(self, result: Result, path: Path) -> None:
        from pytest_plugin_eval.report.html import write_report

        write_report(result, path, self._archive.open_run)

    def _append_summary(self, result: Result, path: Path) -> None:
        from pytest_plugin_eval.report.markdown import render_summary

        summary = render_summary(result).encode()
        if self._appended and path.is_file():
            before, ours, after = path.read_bytes().rpartition(self._appended)
            if ours:
                path.write_bytes(before + summary + after)
                return
        with path.open("ab") as file:
            if file.seekable() and file.tell():
                file.write(b"\n")
            file.write(summary)
        self._appended = summary


def _store_json(result: Result, path: Path) -> None:
    write_whole(path, _as_json(result))


def _write_json(result: Result, path: Path) -> None:
    path.write_bytes(_as_json(result))


def _as_json(result: Result) -> bytes:
    return (result.to_json(indent=2) + "\n").encode()


def _is_stream(path: Path) -> bool:
    # /dev/stdout looks like a file when the shell has sent it to one.
    return path.parent in (Path("/dev"), Path("/dev/fd")) or path.is_fifo() or path.is_char_device()
