"""Wording that messages share."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int | None) -> str:
    """The first `most` items, or all for None, and how many are left out."""
    shown = items[:most]
    more = len(items) - len(shown)
    text = ", ".join(map(str, shown))
    return f"{text} and {more} more" if more else text


def first_few(lines: Sequence[str], most: int, ending: str) -> list[str]:
    """The first `most` lines and, if there are more, `ending` with their number in place of {}."""
    shown = list(lines[:most])
    if len(lines) > most:
        shown.append(ending.format(len(lines) - most))
    return shown


def as_cell(text: str) -> str:
    """Text for a CSV. A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe."""
    if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        text = f"'{text}"
    return text.replace("\r\n", "\n").replace("\r", "\n")  # Python's writer would leave a lone \r unquoted
