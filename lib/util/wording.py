"""Wording that messages share."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

_ENDING = r"\.(?:ya?ml|json|csv|txt|log|dat|parquet)"
_ABOUT_A_FILE = re.compile(rf"((?:error: )?(?:(?!: ).)+?{_ENDING})(:? .*)", re.IGNORECASE)
_PARTICULARS = re.compile(rf"(?<!\S)\S+{_ENDING}\b|\b\d[\d.,]*(?:e[+-]?\d+)?", re.IGNORECASE)
_CODE = re.compile(r"`([^`]+)`")
_FILES_NAMED = 3


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_duration(seconds: float) -> str:
    """A rough time, such as 40 s, 25 min or 3.5 h."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 100 * 60 else f"{seconds / 3600:,.1f} h"


def listed(items: Sequence[object], most: int | None) -> str:
    """The first `most` items, or all for None, and how many are left out."""
    shown = items[:most]
    more = len(items) - len(shown)
    text = ", ".join(map(str, shown))
    return f"{text} and {more} more" if more else text


def first_few(lines: Sequence[str], most: int, ending: str) -> list[str]:
    """The first `most` lines, and `ending` with the number of the others in place of {}.

    A single other line takes no more room than the ending, and is shown. So the ending is always in the plural.
    """
    return list(lines) if len(lines) <= most + 1 else [*lines[:most], ending.format(f"{len(lines) - most:,}")]


def as_cell(text: str) -> str:
    """Text for a CSV. A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe."""
    if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        text = f"'{text}"
    return text.replace("\r\n", "\n").replace("\r", "\n")  # Python's writer would leave a lone \r unquoted


def split_code(text: str) -> list[str]:
    """Our sentences mark settings and commands with backticks. Those are the parts at the odd places."""
    return _CODE.split(text)


def file_of(message: str) -> str:
    """The file that a message starts with, or else the whole message."""
    return found[1] if (found := _ABOUT_A_FILE.fullmatch(message)) else message


def alike(messages: Iterable[str]) -> list[list[tuple[str, str]]]:
    """The messages that say the same of several files, each as its file and the rest.

    A message starts with its file, and its first sentence has the fault. Numbers and other files in that may differ.
    """
    groups: dict[object, list[tuple[str, str]]] = defaultdict(list)
    seen: Counter[tuple[str, str]] = Counter()
    for message in dict.fromkeys(messages):
        if found := _ABOUT_A_FILE.fullmatch(message):
            file, fault = found[1], _PARTICULARS.sub("", found[2].partition(". ")[0])
            seen[file, fault] += 1  # the faults of one file are at different places, and stay apart
            groups[fault, seen[file, fault]].append((file, found[2]))
        else:
            groups[message].append(("", message))
    return list(groups.values())


def said_once(messages: Iterable[str]) -> list[str]:
    """The messages, with one line for those that are `alike`.

    Two that differ in their numbers are each told in full, since they may well have two causes.
    """
    lines = []
    for group in alike(messages):
        if len(group) > 2 or (len(group) == 2 and group[0][1] == group[1][1]):
            (file, text), *others = group
            names = listed([name.removeprefix("error: ") for name, _ in others], _FILES_NAMED)
            lines.append(f"{file}{text.removesuffix('.')}. Likewise for {counted(len(others), 'more file')}: {names}.")
        else:
            lines += [file + text for file, text in group]
    return lines
