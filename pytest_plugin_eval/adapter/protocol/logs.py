"""Reaches the handlers of pytest's live log and log file, for which it has no hook."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any


class _Filtered(logging.Formatter):
    def __init__(self, formatter: logging.Formatter, change: Callable[[str], str]) -> None:
        super().__init__()
        self._formatter = formatter
        self._change = change

    def format(self, record: logging.LogRecord) -> str:
        return self._change(self._formatter.format(record))


def filter_logs(logging_plugin: Any, change: Callable[[str], str]) -> None:
    """Pass each line through `change`. The records stay as they are, since `caplog` shares them."""
    for handler in (logging_plugin.log_cli_handler, logging_plugin.log_file_handler):
        handler.setFormatter(_Filtered(handler.formatter, change))
