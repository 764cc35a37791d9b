"""Moved to `host.debug_log`."""

from pytest_plugin_eval.host.debug_log import DebugLog

__all__ = ["DebugLog"]
