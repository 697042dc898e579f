"""Tables in Markdown, as pull requests have them."""

import re
from collections.abc import Container

_RULE = re.compile(r"\|?(?: *:?-+:? *\|)+(?: *:?-+:?)?")
_DIMENSION = r"(?:batch|[mnkb])"
_BETWEEN = re.compile(r" *[,x\u00d7] *", re.IGNORECASE)
_SEVERAL_NAMES = re.compile(rf"\b{_DIMENSION}(?:{_BETWEEN.pattern}{_DIMENSION}){{2,3}}\b", re.IGNORECASE)


def as_plain_table(lines: list[str]) -> list[str]:
    """The tables' rows between plain bars, with all else blank so that lines keep their numbers.

    A column such as `MxNxK` or `Size (M, N, B, K)` becomes one for each number. Other text comes back as it is.
    """
    headers = [at - 1 for at, line in enumerate(lines) if at and is_rule(line) and _is_header(lines[at - 1])]
    if not headers:
        return lines
    plain = ["\n"] * len(lines)
    for start in headers:
        names, joined = split_header(cells_of(lines[start]))
        plain[start] = "|".join(names) + "\n"
        for at in range(start + 2, len(lines)):
            if "|" not in lines[at] or at in headers:
                break
            plain[at] = "|".join(split_sizes(cells_of(lines[at]), joined)) + "\n"
    return plain


def is_rule(line: str) -> bool:
    return "|" in line and bool(_RULE.fullmatch(line.strip()))


def _is_header(line: str) -> bool:
    """A row of dashes below numbers is a row without values, and no reason to pass over those above it."""
    return "|" in line and not any(cell.isdigit() for cell in cells_of(line))


def cells_of(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip(" *`") for cell in inner.split("|")]


def split_header(names: list[str]) -> tuple[list[str], frozenset[int]]:
    """A name for each number, and the columns that hold several."""
    joined = {at: found[0] for at, name in enumerate(names) if (found := _SEVERAL_NAMES.search(name))}
    return split_sizes([joined.get(at, name) for at, name in enumerate(names)], joined), frozenset(joined)


def split_sizes(cells: list[str], joined: Container[int]) -> list[str]:
    return [
        part
        for at, cell in enumerate(cells)
        for part in (_BETWEEN.split(cell.strip("()[] ")) if at in joined else [cell])
    ]
