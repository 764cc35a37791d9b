"""Evaluates `-k` as pytest does. It has no public way to ask what the expression makes of an item."""

from __future__ import annotations

from collections.abc import Callable

import pytest
from _pytest.mark import KeywordMatcher, _parse_expression


def has_keyword(item: pytest.Item, word: str) -> bool:
    """Whether this one word of a `-k` expression is true of the item."""
    return KeywordMatcher.from_item(item)(word)


def keywords_select(config: pytest.Config, is_true: Callable[[str], bool]) -> bool:
    """The value of the `-k` expression, given that of each word."""

    def matcher(word: str, /, **_: object) -> bool:
        return is_true(word)

    expression = _parse_expression(config.option.keyword.lstrip(), "Wrong expression passed to '-k'")
    return expression.evaluate(matcher)
