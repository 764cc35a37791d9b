"""Numbers and dates as every report writes them."""

from __future__ import annotations

from datetime import UTC, datetime

from pytest_plugin_eval.results.document import TokenCounts

ABSENT = "—"


def score(value: float | None) -> str:
    """Two decimals. Nothing is rounded up to 1.00, which always means that nothing failed."""
    if value is None:
        return ABSENT
    if 0.99 < value < 1 - 1e-9:
        return "0.99"
    return f"{value:z.2f}"


def delta(value: float | None) -> str:
    """Two decimals, with a sign."""
    if value is None:
        return ABSENT
    return f"{value:+z.2f}"


def interval(ends: tuple[float, float] | None, between: str = " to ") -> str:
    if ends is None:
        return ABSENT
    return between.join(map(_interval_end, ends))


def _interval_end(end: float) -> str:
    """One that is close to zero gets another digit, since its side of zero decides the effect."""
    if 0 < abs(end) < 0.005:
        return f"{end:+.3f}"
    return f"{end:+.2f}"


def percent(share: float | None) -> str:
    """A whole percentage. Nothing is rounded up to 100%."""
    if share is None:
        return ABSENT
    if 0.99 < share < 1:
        return "99%"
    return f"{share:.0%}"


def money(usd: float, unknown: bool | None = False) -> str:
    """An amount in dollars. With `unknown`, some calls had no price and `usd` is only a floor."""
    if unknown and not usd:
        return "unknown"
    amount = f"${usd:,.2f}"
    if 0.00005 <= usd < 0.005:
        amount = f"${usd:.4f}"
    if unknown:
        return f"≥{amount}"
    return amount


def duration(seconds: float) -> str:
    """As in `45s`, `3m 05s` or `1h 20m`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    if minutes:
        return f"{minutes}m {rest:02}s"
    return f"{rest}s"


def day(timestamp: str) -> str:
    return _in_utc(timestamp, "%Y-%m-%d")


def moment(timestamp: str) -> str:
    return _in_utc(timestamp, "%Y-%m-%d %H:%M UTC")


def _in_utc(timestamp: str, form: str) -> str:
    try:
        return datetime.fromisoformat(timestamp).astimezone(UTC).strftime(form)
    except (ValueError, OverflowError):
        return "an unknown date"


def count(number: int, noun: str) -> str:
    """As in `1 run` or `1,200 runs`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def tokens(counts: TokenCounts) -> str:
    parts = [f"{counts.input:,} in", f"{counts.output:,} out"]
    if counts.cache_read:
        parts.append(f"{counts.cache_read:,} cache read")
    if counts.cache_write:
        parts.append(f"{counts.cache_write:,} cache write")
    return ", ".join(parts)
