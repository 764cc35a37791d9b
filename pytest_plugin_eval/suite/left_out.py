"""Names the files that look like evals and are not collected, so that none is passed over in silence."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.rows.dialects import written_rows
from pytest_plugin_eval.suite.rows.homes import loose_home
from pytest_plugin_eval.suite.rows.shapes import (
    Shape,
    is_record_of_a_row,
    mentions_cases,
    read_collection,
    shape_of,
)

_OTHER_FORM = (
    'it is not in a form that can be read, such as {"evals": [{"prompt": "...", "expectations": ["..."]}]}'
)


def left_out_below(path: Path, discovery: Discovery) -> Iterator[Problem]:
    """A warning for each such file at or below this path, which may be in a suite or above several."""
    for found in discovery.walk(path):
        suite = discovery.suite_at(found)
        if suite:
            yield from _in_suite(found, suite, discovery)
        elif not _looks_like_evals(found):
            continue
        elif loose_home(found):
            yield _warning(found, _why_unreadable(found))
        else:
            yield _warning(found, "it is in no eval directory; move it into evals/ beside its SKILL.md")


def _looks_like_evals(file: Path) -> bool:
    """Outside a suite, a name alone is too little: a skill may be about evals."""
    if not layout.may_be_loose(file) or ".github" in file.parts or file.suffix.lower() in (".md", ".txt"):
        return False
    return shape_of(file) is not Shape.OTHER and (file.name == layout.EVALS_FILE or mentions_cases(file))


def _in_suite(path: Path, suite: Suite, discovery: Discovery) -> Iterator[Problem]:
    if discovery.is_hidden(path, suite):
        return
    case = discovery.enclosing_case(path, suite)
    if case and path == case.parent:
        for name in filter(layout.is_named_for_evals, discovery.names(path)):
            yield from _in_suite(path / name, suite, discovery)
    elif case:
        is_beside = path.parent == case.parent and layout.is_named_for_evals(path.name)
        if is_beside and shape_of(path) is Shape.CASES:
            yield _warning(path, f"all beside {case.name} is that case's data; move one of them")
    elif path.is_dir():
        for name in discovery.names(path):
            child = path / name
            # A checkout that is kept in an eval directory has suites of its own.
            if discovery.suite_at(child) == suite:
                yield from _in_suite(child, suite, discovery)
            else:
                yield from left_out_below(child, discovery)
    elif not discovery.is_collection_file(path, suite):
        reason = _reason(path, suite, discovery)
        if reason:
            yield _warning(path, reason)


def _reason(file: Path, suite: Suite, discovery: Discovery) -> str | None:
    folders = file.parent.parts[len(suite.eval_dir.parts) :]
    meant = layout.meant_for(file.name)
    if meant and suite.plugin and not any(name.startswith(("_", ".")) for name in folders):
        return f"if it is a case, rename it to {meant}; if not, start its folder's name with _"
    data_folder = layout.data_folder(folders)
    if data_folder:
        if layout.is_named_for_evals(file.name) and shape_of(file) is Shape.CASES:
            return f"files in {data_folder}/ are taken for data; move it out to run it"
        return None
    shape = shape_of(file)
    if shape is Shape.OTHER or discovery.is_read_by_python_cases(file, suite.eval_dir):
        return None
    if shape is Shape.CASES:
        return "no plugin or skill encloses it; move it into a skill's evals/, or pass --eval-plugin"
    return _why_unreadable(file)


def _why_unreadable(file: Path) -> str:
    if file.suffix.lower() not in layout.COLLECTION_SUFFIXES:
        return _OTHER_FORM
    try:
        data = read_collection(file).data
    except LoadError as error:
        return error.problems[0].message
    if data == []:
        return "it has no prompts; add one, or remove the file"
    # Imported late: it brings in the graders.
    from pytest_plugin_eval.suite.rows.obstacles import obstacle_in

    obstacle = obstacle_in(data)
    if obstacle:
        return obstacle
    if any(map(is_record_of_a_row, written_rows(data))):
        return "it is taken for skill-creator's record of one eval; keep its checks in evals.json"
    return _OTHER_FORM


def _warning(file: Path, reason: str) -> Problem:
    return Problem(path=file, message=f"left out: {reason}", severity="warning")
