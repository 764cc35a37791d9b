"""Keeps the node id of one model's gate, such as `test_label[pass_rate][sonnet]`, from paying for all."""

from __future__ import annotations

from collections.abc import Collection

import pytest

from pytest_plugin_eval.adapter.combinations import combination_of


class OnlyCombinations:
    """Deselects the tests of other models and efforts. A gate's id stands for a whole function or folder."""

    def __init__(self, labels: Collection[str]) -> None:
        self._labels = labels

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        kept, others = [], []
        for item in items:
            label = combination_of(item).label
            if label and label not in self._labels:
                others.append(item)
            else:
                kept.append(item)
        if others:
            config.hook.pytest_deselected(items=others)
            items[:] = kept
