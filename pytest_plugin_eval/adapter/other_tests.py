"""Under `--eval-all`, a repository's own tests that do not import keep no suite from running."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter.targets import Targets


class OtherTests:
    """Lets the session go on past errors of collection that touch no suite. They still fail it."""

    def __init__(self, config: pytest.Config, targets: Targets) -> None:
        self._config = config
        self._targets = targets
        self._user_asked_to_go_on = config.option.continue_on_collection_errors
        self._suite_is_affected = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and not self._user_asked_to_go_on:
            if self._touches_a_suite(collector.path):
                self._suite_is_affected = True
            self._config.option.continue_on_collection_errors = not self._suite_is_affected
        return report

    def _touches_a_suite(self, path: Path) -> bool:
        if self._targets.asked_for(path):
            return True
        return any(place.is_relative_to(path) for place in self._targets.places)
