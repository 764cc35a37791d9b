"""Stands in for the engine on a system that cannot make runs, such as Windows."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter.collection import CaseItem
from pytest_plugin_eval.host.operating_system import NEEDS_POSIX


class UnsupportedSystem:
    """Makes each test that needs a run an error that says what is needed. Other tests still run."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        is_case = isinstance(item, CaseItem) or item.get_closest_marker("eval_case")
        if is_case or "plugin_eval" in getattr(item, "fixturenames", ()):
            pytest.fail(NEEDS_POSIX, pytrace=False)
