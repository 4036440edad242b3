"""Counts and lists as they appear in messages."""

from collections.abc import Collection
from itertools import islice


def counted(count: float, noun: str) -> str:
    """`3 rows`, `1 row`."""
    number = f"{count:,.0f}" if count == int(count) else f"{count:,.6g}"
    return f"{number} {noun}{'' if count == 1 else 's'}"


def listed(items: Collection[object], most: int = 6) -> str:
    """The first few items, quoted, and how many more there are."""
    shown = ", ".join(repr(item) for item in islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
