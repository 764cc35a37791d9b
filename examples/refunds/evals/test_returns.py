"""One case for each row of returns.csv."""

import csv
from pathlib import Path

import pytest

from pytest_plugin_eval import Run

with Path(__file__).with_name("returns.csv").open(encoding="utf-8-sig", newline="") as file:
    ROWS = [pytest.param(r["price"], r["days"], r["refund"], id=r["id"]) for r in csv.DictReader(file)]


@pytest.mark.parametrize(("price", "days", "refund"), ROWS)
@pytest.mark.eval_case(
    prompt="A customer paid ${price} and returns the item after {days} days. What do we refund?",
    allowed_tools=["Skill"],
    runs=2,
)
def test_refund(run: Run, price: str, days: str, refund: str) -> None:
    assert refund in run.last_message
