"""Small pieces of English that messages share."""

import math


def counted(count: int, noun: str) -> str:
    """Return "1 chain" or "1,000 chains"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_rhat(value: float | None) -> str:
    """Round upward, so that a value past the limit never prints as the limit."""
    return "undefined" if value is None else f"{math.ceil(value * 1000 - 1e-9) / 1000:.3f}"


def format_ess(value: float | None) -> str:
    """Round downward, so that a value short of the limit never prints as the limit."""
    return "undefined" if value is None else f"{int(value):,}"


def number(value: float | None, digits: int = 3) -> str:
    """Format a figure for reading. What is undefined says so."""
    if value is None or not abs(value) < float("inf"):
        return "undefined"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
