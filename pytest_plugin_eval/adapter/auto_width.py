"""How many workers `-n auto` gives a session of cases. They mostly wait, so one core serves many."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
import pytest

from pytest_plugin_eval.adapter.targets import Targets, mentions_evals
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.cores import usable_cores
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.loading import CaseEntry, entries_in

WIDEST = 64
WIDEST_IN_DOUBT = 32  # where workers are slow to start, or the count of runs is a guess
WIDEST_UNDER_A_CEILING = 8  # each worker can pass the cost ceiling by a run
_MOST_A_CORE = 32  # with its first Claude Code, a worker takes a core for most of a second
_BYTES_A_WORKER = 512 << 20  # with its Claude Code
# A container's limit, under cgroups 2 and 1. psutil reports the memory of the whole machine.
_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def auto_width(config: pytest.Config) -> int | None:
    """None leaves the choice to xdist. It asks before the session is configured or anything is collected."""
    targets = Targets(config, config.option)
    if targets.settings.scripted:  # no run waits, so cores are the right measure
        return None
    runs = 0
    with contextlib.suppress(UserError, OSError):  # collection reports it
        for more in _runs_in(_places(config, targets), targets):
            runs += more
            if runs >= 2 * WIDEST:
                break
    if runs == 0:
        return None
    is_narrowed = any(config.getoption(name, None) for name in ("keyword", "markexpr", "lf"))
    is_narrowed |= any("::" in str(argument) for argument in config.args)
    if is_narrowed or sys.platform != "linux":  # only Linux forks its workers
        runs = min(runs, WIDEST_IN_DOUBT)
    has_ceiling = targets.settings.max_cost_usd is not None
    return width_for(runs, usable_cores(), _free_bytes(), has_ceiling=has_ceiling)


def width_for(runs: int, cores: int, free_bytes: int, *, has_ceiling: bool) -> int:
    """One worker for each run, within the limits."""
    widest = min(WIDEST, _MOST_A_CORE * cores)
    if runs > widest:
        # The session will last two runs in any case. With few cores, a worker that makes only one
        # delays the others' start by more than it saves.
        widest = min(widest, max(math.ceil(runs / 2), _MOST_A_CORE // 2 * cores))
    if has_ceiling:
        widest = WIDEST_UNDER_A_CEILING
    return max(1, min(widest, runs, free_bytes // _BYTES_A_WORKER))


def _places(config: pytest.Config, targets: Targets) -> dict[Path, Suite]:
    """The paths that were asked for, each with its suite."""
    discovery = targets.discovery
    paths = [targets.path_of(str(argument)) for argument in config.args]
    if targets.settings.plugin and config.args_source is not pytest.Config.ArgsSource.ARGS:
        own_suite = discovery.default_target()
        if own_suite and not any(map(discovery.suite_at, paths)):
            paths = [own_suite]
    places = {}
    for path in paths:
        suite = discovery.suite_at(path)
        if suite:
            places[path] = suite
        elif targets.settings.all and path.is_dir():
            places.update(discovery.places_below(path))
    return places


def _runs_in(places: dict[Path, Suite], targets: Targets) -> Iterator[int]:
    """The most runs that each case may need. It is lazy, so that a large suite is not loaded twice."""
    for path, suite in places.items():
        case_file = targets.discovery.enclosing_case(path, suite)
        for file in targets.discovery.files_below(case_file or path, suite):
            for entry in entries_in(file, suite):
                yield _runs_of(entry, targets.settings)
        if case_file is None and _has_python_cases(path):
            yield WIDEST_IN_DOUBT  # only importing them would tell how many there are


def _runs_of(entry: CaseEntry, settings: Settings) -> int:
    try:
        runs = settings.runs or entry.load().runs
    except UserError:  # collection reports it
        return 0
    if settings.ablation != "none":
        runs *= 2
    return runs * max(1, len(settings.model)) * max(1, len(settings.effort))


def _has_python_cases(path: Path) -> bool:
    files = [path]
    if path.is_dir():
        files = [*path.rglob("test_*.py"), *path.rglob("*_test.py")]
    return any(file.suffix == ".py" and mentions_evals(file) for file in files)


def _free_bytes() -> int:
    free: int = psutil.virtual_memory().available
    for file in _MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            free = min(free, int(file.read_text()))
    return free
