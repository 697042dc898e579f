"""Wording that messages share."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int | None) -> str:
    """The first `most` items, or all for None, and how many are left out."""
    shown = items[:most]
    more = len(items) - len(shown)
    return ", ".join(map(str, shown)) + f" and {more} more" * (more > 0)
