"""Gives each case a test for each combination of `--eval-model` and `--eval-effort`."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.settings import Combination, Settings

_combination_key = pytest.StashKey[Combination]()
_NONE_CHOSEN = Combination()


def for_each_combination(item: pytest.Function, settings: Settings) -> list[pytest.Function]:
    """The item itself if the session has one combination, and otherwise a copy for each, with its suffix.

    They are copied, not parametrized, so that a test's own parameters and ids stay as its author wrote them.
    """
    if _combination_key in item.stash:  # the session collects again the items that its arguments name
        return [item]
    if len(settings.combinations) == 1:
        set_combination(item, settings.combinations[0])
        return [item]
    copies = []
    for combination in settings.combinations:
        copy = protocol.copy_item(item, item.name + combination.suffix, item.obj)
        copy.keywords.update({mark.name: mark for mark in item.own_markers})
        set_combination(copy, combination)
        copies.append(copy)
    return copies


def set_combination(item: pytest.Item, combination: Combination) -> None:
    item.stash[_combination_key] = combination


def combination_of(item: pytest.Item) -> Combination:
    """The model and effort that the command line chose for this test."""
    return item.stash.get(_combination_key, _NONE_CHOSEN)


def plain_name(item: pytest.Item) -> str:
    """The test's name without the suffix of its combination."""
    return item.name.removesuffix(combination_of(item).suffix)
