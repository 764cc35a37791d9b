"""Widens what `--lf` selects. pytest has no hook for that, so this goes to its plugins by their names."""

from __future__ import annotations

import pytest


def collect_all_despite_last_failed(config: pytest.Config) -> None:
    """Keep `--lf` from passing over files and tests while it collects. It still deselects them afterwards."""
    if config.pluginmanager.has_plugin("lfplugin-collwrapper"):
        config.pluginmanager.unregister(name="lfplugin-collwrapper")


def count_as_last_failed(item: pytest.Item) -> None:
    """Have `--lf` select this item. Only that plugin gets the report, whose keys differ between versions."""
    report = pytest.TestReport(item.nodeid, item.location, {}, "failed", None, "call")
    plugin = item.config.pluginmanager.get_plugin("lfplugin")
    if plugin:
        plugin.pytest_runtest_logreport(report)
