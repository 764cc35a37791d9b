"""Finds the results that belong to the current folder, the latest first."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.commands.result_files import read_result
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.plugin.finding import enclosing_plugin
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.folder import RESULT_FILE
from pytest_plugin_eval.suite.discovery import Discovery

_STARTED_AT = re.compile(rb'"startedAt":\s*"([^"]*)"')
_HEAD_BYTES = 1000  # a result says when it started in its first few lines


@dataclass(frozen=True, kw_only=True)
class Found:
    """A result, and the folder from which the paths of its evidence start."""

    result: Result
    folder: Path


def named_result(path: Path) -> Found:
    """The result in a folder or JSON file. Of a folder of results, it is the latest."""
    inner = _latest_first(list(path.glob(f"*/{RESULT_FILE}")))
    if inner and not (path / RESULT_FILE).exists():
        path = inner[0]
    folder = path if path.is_dir() else path.parent
    return Found(result=read_result(path), folder=folder.absolute())


def results_around(here: Path) -> Iterator[Found]:
    """Those of the plugin around this folder or, with none, of the suites below it. Each is read when due.

    If the latest cannot be read, that is an error. Older ones that cannot are passed over.
    """
    discovery = Discovery(Settings(), here)
    plugin = enclosing_plugin(here) or discovery.plugin_of_suite_at(here)
    repository = repository_root(here)
    root = plugin.path if plugin else here
    own = {here, here / "results", *here.glob("*/results"), *root.glob("*/results")}
    if plugin:
        own.add(discovery.suite_of(plugin).eval_dir / "results")
    if plugin or repository or (here / ".claude-plugin").is_dir():  # elsewhere it could be a whole disk
        own.update(suite.eval_dir / "results" for suite in discovery.suites_below(root))
    folders = set(own)
    if repository:  # a session of several suites writes there
        folders.add(repository / "evals" / "results")
    files: list[Path] = []
    for folder in folders:
        files += folder.glob(f"*/{RESULT_FILE}")
    is_latest = True
    for file in _latest_first(files):
        is_own = file.parent.parent in own
        try:
            result = read_result(file)
        except UserError:
            if is_latest and is_own:
                raise
            continue
        if is_own or plugin is None or any(each.name == plugin.name for each in result.suite.plugins):
            is_latest = False
            yield Found(result=result, folder=file.parent)


def _latest_first(files: list[Path]) -> list[Path]:
    """By when each was started, since a copy or a download changes a file's own time."""
    return sorted(files, key=lambda file: (_started_at(file), file), reverse=True)


def _started_at(file: Path) -> str:
    """As digits alone. A file that does not say goes by its folder, which is named for that time."""
    moment = file.parent.name
    with contextlib.suppress(OSError), file.open("rb") as stream:
        match = _STARTED_AT.search(stream.read(_HEAD_BYTES))
        if match:
            moment = match[1].decode(errors="replace")
    return re.sub(r"\D", "", moment)
