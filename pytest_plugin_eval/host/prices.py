"""List prices, for calls whose cost Claude Code did not report."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from pytest_plugin_eval.model.event_fields import field_of, figure_of
from pytest_plugin_eval.model.trace import Event, Tokens

# Above any list price: what a call of unknown price counts against the cost ceiling.
_CAUTIOUS_USD_PER_INPUT_TOKEN = 30e-6
_CAUTIOUS_USD_PER_OUTPUT_TOKEN = 150e-6


def one_hour_cache_writes(usage: Mapping[str, Any]) -> int:
    """How many of the cache writes in the API's `usage` are kept for an hour, which costs more."""
    return int(figure_of(usage.get("cache_creation"), "ephemeral_1h_input_tokens"))


def load_prices() -> None:
    """Load the list, which is slow the first time. A caller that is about to wait can do it meanwhile."""
    importlib.import_module("genai_prices.data")


def price_usd(model: str, tokens: Tokens, one_hour_writes: int = 0) -> float | None:
    """None for a model with no known price. `one_hour_writes` are part of `tokens.cache_write`."""
    if tokens == Tokens():
        return 0.0
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=min(one_hour_writes, tokens.cache_write),
        output_tokens=tokens.output,
    )
    try:
        return float(calc_price(usage, model, provider_id="anthropic").total_price)
    except LookupError:
        return None


def usage_by_model(result: Event) -> dict[str, dict[str, Any]]:
    """What each model used, according to Claude Code's `result` event."""
    by_model = field_of(result, "modelUsage", dict)
    return {model: usage for model, usage in by_model.items() if isinstance(usage, dict)}


def unpriced_models(result: Event) -> list[str]:
    """The models whose price Claude Code does not know. It charges them at some other model's."""
    return [model for model, usage in usage_by_model(result).items() if usage.get("costBasis") == "unknown"]


def cautious_usd(tokens: Tokens) -> float:
    """A cost that is sure to be too high, for a model with no known price."""
    read = tokens.input + tokens.cache_read + tokens.cache_write
    return read * _CAUTIOUS_USD_PER_INPUT_TOKEN + tokens.output * _CAUTIOUS_USD_PER_OUTPUT_TOKEN
