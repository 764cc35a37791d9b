"""Names the files that look like evals and are not collected, so that none is passed over in silence."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.case import Suite
from pytest_plugin_eval.suite.collection_shapes import Shape, loose_home, shape_of
from pytest_plugin_eval.suite.discovery import Discovery

_OTHER_FORM = (
    'it is not in a form that can be read, such as {"evals": [{"prompt": "...", "expectations": ["..."]}]}'
)


def left_out_below(path: Path, discovery: Discovery) -> Iterator[Problem]:
    """A warning for each such file at or below this path, which may be in a suite or above several."""
    for found in discovery.walk(path):
        suite = discovery.suite_at(found)
        if suite:
            yield from _in_suite(found, suite, discovery)
        elif layout.is_named_for_evals(found.name):
            if shape_of(found, in_plugin=False) is Shape.CASES and found.name not in layout.ROUTING_FILES:
                yield _warning(found, "it is in no eval directory; move it into evals/ beside its SKILL.md")
            elif loose_home(found) and shape_of(found) is not Shape.OTHER:
                yield _warning(found, _OTHER_FORM)


def _in_suite(path: Path, suite: Suite, discovery: Discovery) -> Iterator[Problem]:
    if discovery.is_hidden(path, suite) or discovery.is_collection_file(path, suite):
        return
    case = discovery.enclosing_case(path, suite)
    if case and path != case.parent:
        is_beside = path.parent == case.parent and layout.is_named_for_evals(path.name)
        if is_beside and shape_of(path) is Shape.CASES:
            yield _warning(path, f"all beside {case.name} is that case's data; move one of them")
    elif path.is_dir():
        for name in discovery.names(path):
            # A checkout that is kept in an eval directory has suites of its own.
            if discovery.suite_at(path / name) == suite:
                yield from _in_suite(path / name, suite, discovery)
            else:
                yield from left_out_below(path / name, discovery)
    elif reason := _reason(path, suite, discovery):
        yield _warning(path, reason)


def _reason(file: Path, suite: Suite, discovery: Discovery) -> str | None:
    folders = file.parent.parts[len(suite.eval_dir.parts) :]
    meant = layout.meant_for(file.name)
    if meant and suite.plugin and not any(name.startswith(("_", ".")) for name in folders):
        return f"if it is a case, rename it to {meant}; if not, start its folder's name with _"
    if data_folder := layout.data_folder(folders):
        if layout.is_named_for_evals(file.name) and shape_of(file) is Shape.CASES:
            return f"files in {data_folder}/ are taken for data; move it out to run it"
        return None
    if shape_of(file, in_plugin=suite.plugin is not None) is Shape.LOOKALIKE:
        return None if discovery.is_read_by_python_cases(file, suite.eval_dir) else _OTHER_FORM
    return None


def _warning(file: Path, reason: str) -> Problem:
    return Problem(path=file, message=f"left out: {reason}", severity="warning")
