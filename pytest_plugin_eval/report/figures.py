"""Numbers and dates as every report writes them."""

from __future__ import annotations

from datetime import UTC, datetime

from pytest_plugin_eval.results.document import TokenCounts

ABSENT = "—"


def score(value: float | None) -> str:
    if value is None:
        return ABSENT
    return "0.99" if 0.99 < value < 1 - 1e-9 else f"{value:z.2f}"  # 1.00 always means that nothing failed


def delta(value: float | None) -> str:
    return ABSENT if value is None else f"{value:+z.2f}"


def interval(ends: tuple[float, float] | None, between: str = " to ") -> str:
    # An end that is just below zero keeps its sign: that sign is why the effect is inconclusive.
    return ABSENT if ends is None else f"{ends[0]:+.2f}{between}{ends[1]:+.2f}"


def percent(share: float | None) -> str:
    if share is None:
        return ABSENT
    return "99%" if 0.99 < share < 1 else f"{share:.0%}"


def money(usd: float, unknown: bool | None = False) -> str:
    """With `unknown`, some calls had no price and `usd` is only a floor."""
    if unknown and not usd:
        return "unknown"
    amount = f"${usd:.4f}" if 0.00005 <= usd < 0.005 else f"${usd:,.2f}"
    return f"≥{amount}" if unknown else amount


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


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
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tokens(counts: TokenCounts) -> str:
    parts = [f"{counts.input:,} in", f"{counts.output:,} out"]
    if counts.cache_read:
        parts.append(f"{counts.cache_read:,} cache read")
    if counts.cache_write:
        parts.append(f"{counts.cache_write:,} cache write")
    return ", ".join(parts)
