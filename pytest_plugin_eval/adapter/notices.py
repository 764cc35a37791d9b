"""The warnings and errors that are printed before any run, each message once."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from pytest_plugin_eval.adapter.printing import for_terminal
from pytest_plugin_eval.host.redaction import redact_message
from pytest_plugin_eval.report.layout import fitted, terminal_columns
from pytest_plugin_eval.report.repeats import by_message
from pytest_plugin_eval.report.text import plain


def problem_notices(config: pytest.Config, severity: str, problems: Iterable[object]) -> list[str]:
    """An entry for each message. An error names all its places, since each must be mended."""
    every_place = severity == "error" or config.get_verbosity() > 0
    texts = [redact_message(str(problem)) for problem in problems]  # before an indent can split a secret
    return [f"{severity}: {entry}" for entry in by_message(texts, every_place=every_place)]


def is_terminal(config: pytest.Config) -> bool:
    """Whether pytest writes to a terminal, and not to a log or a pipe."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    return bool(reporter and reporter.isatty)


def notice_lines(config: pytest.Config, notices: Iterable[str]) -> list[str]:
    """The notices as safe lines. A terminal gets them wrapped; a log keeps them whole, to be searched."""
    lines = []
    for notice in notices:
        text = for_terminal(plain(notice))
        if is_terminal(config):
            text = for_terminal("\n".join(fitted(text, terminal_columns())))
        lines += text.split("\n")
    return lines
