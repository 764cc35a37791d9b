"""Lets `-k` name a set's gate, which is made only after pytest has selected the cases."""

from __future__ import annotations

import functools

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.gates.census import Census
from pytest_plugin_eval.adapter.gates.sets import FIELD, SetGate, find_sets, loaded


class GateKeywords:
    """`-k pass_rate` selects the gates with their cases, and `-k "not pass_rate"` the cases alone.

    Only a word that holds all of `pass_rate` counts, so that `-k rate` does not pay for every set.
    """

    def __init__(self, census: Census) -> None:
        self._census = census
        self.refused: set[str] = set()  # the node ids of the gates that the expression leaves out

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if FIELD not in config.option.keyword.lower():
            return
        cases = []
        for item in items:
            known = self._census.known(item)
            if known:
                cases.append((item, known, loaded(known)))
        by_id = {item.nodeid: item for item in items}
        for case_set in find_sets(cases):
            for known in case_set.cases:
                self._apply(by_id[known.id], case_set.gate)

    def _apply(self, case: pytest.Item, gate: SetGate) -> None:
        """Act on the difference that the gate's name would make to the selection of one of its cases."""
        alone = protocol.keywords_select(case.config, functools.partial(protocol.has_keyword, case))
        with_gate = protocol.keywords_select(case.config, functools.partial(_names_either, case, gate))
        if with_gate and not alone:
            case.extra_keyword_matches.add(gate.name)
        if alone and not with_gate:
            self.refused.add(gate.nodeid)


def _names_either(case: pytest.Item, gate: SetGate, word: str) -> bool:
    if FIELD in word.lower() and protocol.has_keyword(gate, word):
        return True
    return protocol.has_keyword(case, word)
