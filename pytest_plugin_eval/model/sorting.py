"""The order in which JavaScript sorts text, which `claude plugin eval` uses."""

from __future__ import annotations


def by_code_unit(text: str) -> bytes:
    """A sort key that compares UTF-16 code units. It differs from Python's order for emoji and their like."""
    return text.encode("utf-16-be", errors="surrogatepass")
