"""List prices, for calls whose cost Claude Code did not report."""

from __future__ import annotations

from pytest_plugin_eval.agent.trace import Tokens

# Above any list price: what a call of unknown price counts against the cost ceiling.
_CAUTIOUS_USD_PER_INPUT_TOKEN = 30e-6
_CAUTIOUS_USD_PER_OUTPUT_TOKEN = 150e-6


def price_usd(model: str, tokens: Tokens) -> float | None:
    """None for a model with no known price."""
    if tokens == Tokens():
        return 0.0
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
    )
    try:
        return float(calc_price(usage, model, provider_id="anthropic").total_price)
    except LookupError:
        return None


def cautious_usd(tokens: Tokens) -> float:
    read = tokens.input + tokens.cache_read + tokens.cache_write
    return read * _CAUTIOUS_USD_PER_INPUT_TOKEN + tokens.output * _CAUTIOUS_USD_PER_OUTPUT_TOKEN
