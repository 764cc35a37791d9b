"""Refuses a fixture of a wider scope that asks for `eval_results`. pytest would, but only after the runs."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter import protocol


def check_scopes(item: pytest.Item, fixture: str) -> None:
    """Raise `pytest.UsageError` if the test gets `fixture` through one that outlives the test."""
    assert isinstance(item, pytest.Function)
    definitions = protocol.fixtures_in_force(item)
    waiting = [fixture]
    seen = {fixture}
    while waiting:
        needed = waiting.pop()
        for name, definition in definitions.items():
            if needed not in definition.argnames or name in seen:
                continue
            if definition.scope != "function":
                raise pytest.UsageError(
                    f"{item.nodeid}: the fixture {name!r} has {definition.scope} scope, but {fixture} is "
                    f"made for each test; take `scope=` off {name!r}"
                )
            seen.add(name)
            waiting.append(name)
