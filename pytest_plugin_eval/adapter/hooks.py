"""Hooks for a suite's `conftest.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pathlib import Path

    from pytest_plugin_eval import Case, JudgeRequest, Result


def pytest_eval_prepare_workspace(workspace: Path, case: Case) -> None:
    """Fill the workspace before each run of either arm, after the case's scaffold script."""


@pytest.hookspec(firstresult=True)
def pytest_eval_judge(request: JudgeRequest) -> str | int | None:
    """Cast one vote: `PASS`, or `FAIL` and a reason on the next line. None leaves it to the model.

    When `request.scale` is set, the vote is a whole number from 1 to that.
    It is called on several threads at once.
    """


def pytest_eval_result(result: Result, config: pytest.Config) -> None:
    """Receive the finished result, once, after it has been written."""
