"""Copies test items and changes which fixtures they get."""

from __future__ import annotations

from collections.abc import Callable

import pytest


def copy_item(case: pytest.Function, name: str, body: Callable[..., object]) -> pytest.Function:
    """Make a sibling of `case` with the same fixtures, parameters and marks.

    pytest has no public way to copy a parametrized item.
    """
    item = type(case).from_parent(case.parent, name=name, callobj=body, fixtureinfo=case._fixtureinfo)
    if hasattr(case, "callspec"):  # set afterwards, or the row's id would be added to the name twice
        item.callspec = case.callspec
    item.originalname, item.own_markers = case.originalname, list(case.own_markers)
    match_stored_id(item)
    return item


def match_stored_id(item: pytest.Item) -> None:
    """Let `--lf` find an item that has brackets in its name though it is not parametrized.

    From 9.2 on, pytest compares ids part by part, and takes any brackets in a stored id for parameters.
    """
    if hasattr(item, "_id"):
        item._id = item._id.parse(item.nodeid)


def fixture_functions(item: pytest.Function) -> list[object]:
    """The functions of all the fixtures that the item will get.

    Before set-up, only the private fixture information says which fixtures an item will get.
    """
    by_name = item._fixtureinfo.name2fixturedefs
    functions: list[object] = []
    for name in sorted(by_name):
        for definition in by_name[name]:
            functions.append(definition.func)
    return functions


def fixture_module(item: pytest.Function, name: str) -> str:
    """The module that defines the fixture which the item gets for this name. Empty if there is none."""
    definitions = item._fixtureinfo.name2fixturedefs.get(name)
    if not definitions:
        return ""
    return str(definitions[-1].func.__module__)


def fixtures_in_force(item: pytest.Function) -> dict[str, pytest.FixtureDef[object]]:
    """The definition that the item will get for each name. See `fixture_functions` for why."""
    by_name = item._fixtureinfo.name2fixturedefs
    return {name: definitions[-1] for name, definitions in by_name.items() if definitions}


def drop_fixtures(item: pytest.Function) -> None:
    """Make pytest set up no fixture for this item.

    pytest sets up whatever `fixturenames` lists. The list is shared, so it is replaced, not emptied.
    """
    item.fixturenames = []


def reserve_argument(item: pytest.Function, name: str) -> None:
    """Keep pytest from treating an argument of the test as a fixture.

    pytest looks for no fixture of a name that is already in `funcargs`.
    """
    item.funcargs[name] = None
