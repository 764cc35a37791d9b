"""Finds entries under `cases:` in a `script.yaml` that name no case, and so would never be played."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.reading.documents import read_text
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.loading import entries_in

_DEFINITION = re.compile(r"^[ \t]*(?:async )?def (\w+)", re.MULTILINE)


@dataclass
class _Folder:
    # The names of the tests of each function, by its file and name. Deselected ones are here too.
    tests: dict[tuple[Path, str], list[str]] = field(default_factory=dict)
    problems: list[Problem] | None = None  # None until the script has been checked


_folders_key = pytest.StashKey[dict[Path, _Folder]]()


def _folder(config: pytest.Config, path: Path) -> _Folder:
    return config.stash.setdefault(_folders_key, {}).setdefault(path, _Folder())


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, name: str) -> Generator[None, object, object]:
    made = yield
    if isinstance(made, list):
        tests = _folder(collector.config, collector.path.parent).tests
        tests.setdefault((collector.path, name), []).extend(item.name for item in made)
    return made


def check_entries(config: pytest.Config, case: Case, settings: Settings) -> None:
    """Raises `LoadError` if the script of this case's folder has an entry for no case of that folder."""
    folder = _folder(config, case.folder)
    if folder.problems is None:
        folder.problems = _unknown_entries(case, folder, settings)
    if folder.problems:
        raise LoadError(*folder.problems)


def _unknown_entries(case: Case, folder: _Folder, settings: Settings) -> list[Problem]:
    from pytest_plugin_eval.suite.script_file import case_entries, why_no_combination

    entries = case_entries(case.folder)
    if not entries:
        return []
    names = {case.name, *_cases_in_data_files(case)}
    for tests in folder.tests.values():
        names.update(tests)
    # A case's whole name may be followed by a model and effort, which need not be those of this session.
    whole_names = set(names)
    names.update(function for _, function in folder.tests)
    # A file that this session did not collect is not imported, so any row of its functions is accepted.
    uncollected: set[str] = set()
    for file in case.folder.glob("*.py"):
        with contextlib.suppress(LoadError):
            functions = _DEFINITION.findall(read_text(file))
            uncollected.update(name for name in functions if (file, name) not in folder.tests)
    names.update([name.partition("[")[0] for name in names])
    problems = []
    for entry, document in entries.items():
        stem, _, suffix = entry.rpartition("[")
        if entry not in names and entry.endswith("]") and stem in whole_names:
            reason = why_no_combination(suffix[:-1], settings)
            if reason:
                problems.append(
                    document.problem(f"{entry!r} would never be played: {reason}", "cases", entry)
                )
        elif entry not in names and entry.partition("[")[0] not in uncollected:
            advice = did_you_mean(entry, sorted(names | uncollected)) or "; rename or remove the entry"
            problems.append(
                document.problem(f"no case in this folder is named {entry!r}{advice}", "cases", entry)
            )
    return problems


def _cases_in_data_files(case: Case) -> list[str]:
    """The cases of files such as `routing.yaml`, whether or not this session asked for them."""
    if case.source in ("prose", "case_yaml", "mixed"):
        return []  # the folder is this case's alone
    names = []
    for file in case.folder.iterdir():
        if file.suffix.lower() in (".json", ".yaml", ".yml") and file.is_file():
            names += [entry.name for entry in entries_in(file, case.suite)]
    return names
