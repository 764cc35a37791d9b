import json
from typing import Any

import pytest

from pytest_plugin_eval import Run, grader


def report_of(run: Run) -> Any:
    try:
        return json.loads(run.read_text("report.json"))
    except json.JSONDecodeError as error:  # the run's fault, so a verdict and not a broken grader
        pytest.fail(f"report.json is not JSON: {error}")


@grader(weight=2, required=True)
def follows_the_policy(run: Run) -> None:
    assert report_of(run).get("refunds") == {"A": 40, "B": 15}


@grader
def adds_up(run: Run) -> None:
    report = report_of(run)
    assert report.get("total") == sum(report.get("refunds", {}).values())
