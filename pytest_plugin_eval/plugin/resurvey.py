"""Surveys a plugin again only if it has changed, which takes one `stat` for each file to find out."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.host.links import SETTLING_SECONDS
from pytest_plugin_eval.plugin.mentions import Mentions
from pytest_plugin_eval.plugin.survey import Kind, PluginFiles, Survey

# Up to this many files, a glance is a full look.
MOST_FILES_AT_A_GLANCE = 5000

_Stamp = tuple[int, int, int, int]  # time of any change, time of writing, size and inode
_MISSING = (0, 0, 0, 0)


@dataclass(frozen=True, kw_only=True)
class Remembered:
    """A survey, with what it takes to tell whether it still holds."""

    files: PluginFiles
    stamps: dict[str, _Stamp]  # by path
    stamps_at_a_glance: dict[str, _Stamp]
    passed_over: dict[Path, Kind | None]
    mentions: Mentions


class Surveys:
    """Gives what a new `Survey` would, from the last one of that plugin while it still holds."""

    def __init__(self, holds_cases: Callable[[Path], bool]) -> None:
        self._holds_cases = holds_cases
        self._last: dict[Path, Remembered] = {}

    def remembered(self) -> dict[Path, Remembered]:
        return dict(self._last)

    def adopt(self, remembered: Mapping[Path, Remembered]) -> None:
        """Start from another process's surveys. Each is checked before it is used, like one's own."""
        self._last.update(remembered)

    def take(self, root: Path, private: Collection[Path], *, at_a_glance: bool = False) -> PluginFiles:
        """A glance at a large plugin sees files come and go, but misses an edit within one.

        It is only for a caller that takes a full look before it relies on the hash.
        """
        last = self._last.get(root)
        if last and _still_holds(last, Survey(root, private, self._holds_cases), root, private, at_a_glance):
            return last.files
        self._last.pop(root, None)
        settled_ns = time.time_ns() - SETTLING_SECONDS * 10**9
        survey = Survey(root, private, self._holds_cases)
        files = survey.take()
        stamps = {str(path): _stamp(str(path)) for path in (root, *survey.read)}
        if all(stamp[0] < settled_ns for stamp in stamps.values()):  # so nothing changed during the walk
            self._last[root] = Remembered(
                files=files,
                stamps=stamps,
                stamps_at_a_glance=_for_a_glance(stamps),
                passed_over=survey.passed_over,
                mentions=survey.mentions,
            )
        return files


def _for_a_glance(stamps: dict[str, _Stamp]) -> dict[str, _Stamp]:
    if len(stamps) <= MOST_FILES_AT_A_GLANCE:
        return stamps
    return {path: stamp for path, stamp in stamps.items() if os.path.isdir(path)}


def _still_holds(
    last: Remembered, survey: Survey, root: Path, private: Collection[Path], at_a_glance: bool
) -> bool:
    for path in private:
        if path != root and str(path) in last.stamps:
            return False
    survey.mentions = last.mentions  # an edit of the text behind them shows in the stamps
    # Logs and results change all the time, which does not matter while they stay what they were.
    for path, kind in last.passed_over.items():
        if _kind_now(path, survey) is not kind:
            return False
    stamps = last.stamps_at_a_glance if at_a_glance else last.stamps
    # A folder's stamp changes when an entry is added, removed or renamed.
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


def _kind_now(path: Path, survey: Survey) -> Kind | None:
    try:
        return survey.classify(path)
    except OSError:
        return None


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return _MISSING
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
