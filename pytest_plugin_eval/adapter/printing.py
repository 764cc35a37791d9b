"""The last step before text reaches a terminal or a reporter. It is a pytest plugin too."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import warnings
from collections.abc import Generator

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.host.redaction import redact_message
from pytest_plugin_eval.host.secrets import secrets_in
from pytest_plugin_eval.report.text import without_log_commands

_PLUGIN = "plugin-eval-printing"
SCORES_PROPERTY = "scores"  # the line of figures that JUnit and pytest-html show beside a test


def for_terminal(text: str) -> str:
    """The text without secrets, and with nothing that a CI service would obey."""
    return without_log_commands(redact_message(text))


def register(config: pytest.Config) -> None:
    """For a session with cases, or from the first use of the `plugin_eval` fixture in any other."""
    if not config.pluginmanager.has_plugin(_PLUGIN):
        config.pluginmanager.register(sys.modules[__name__], _PLUGIN)


def pytest_plugin_registered(plugin: object, manager: pytest.PytestPluginManager) -> None:
    if manager.get_name(plugin) == "logging-plugin":
        protocol.filter_logs(plugin, for_terminal)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Take secrets out of a report. A test sees its run unredacted, and pytest quotes what it saw.

    This runs in the test's own process, since only that knows the secrets which the test brought.
    """
    report = yield
    if report.failed:
        text = report.longreprtext
        safe = for_terminal(text)
        if safe != text:
            report.longrepr = safe
    elif isinstance(report.longrepr, tuple):  # the place of a skip, and its reason
        report.longrepr = (*report.longrepr[:2], for_terminal(report.longrepr[2]))
    elif hasattr(report, "wasxfail"):
        report.wasxfail = for_terminal(report.wasxfail)
        report.longrepr = report.longrepr and for_terminal(report.longreprtext)
    report.sections = [(title, for_terminal(output)) for title, output in report.sections]
    report.user_properties = [(name, _without_secrets(value)) for name, value in report.user_properties]
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """A subtest gets its name after its report is made."""
    context = getattr(report, "context", None)
    if dataclasses.is_dataclass(context) and hasattr(context, "msg") and hasattr(context, "kwargs"):
        named = {name: _without_secrets(value) for name, value in context.kwargs.items()}
        vars(context).update(msg=_without_secrets(context.msg), kwargs=named)


def _without_secrets(value: object) -> object:
    """The value itself, unless its text holds a secret."""
    text = str(value)
    safe = redact_message(text)
    return value if safe == text else safe


@functools.cache
def _secrets_of_the_shell() -> list[str]:
    return list(secrets_in(os.environ))


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests() -> None:
    _secrets_of_the_shell.cache_clear()  # the test's module may have loaded a .env file


def pytest_make_parametrize_id(val: object, argname: str) -> str | None:
    """pytest would put a secret into the test's name, which every reporter shows."""
    if isinstance(val, str) and any(secret in val for secret in _secrets_of_the_shell()):
        return argname
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_warning_recorded(warning_message: warnings.WarningMessage) -> None:
    """A warning may quote a run too, as pytest's does for an `assert` that failed in a thread."""
    text = str(warning_message.message)
    safe = for_terminal(text)
    if safe != text:
        warning_message.message = safe
