"""Tables in Markdown, as pull requests have them."""

import re

_RULE = re.compile(r"\|?(?: *:?-+:? *\|)+(?: *:?-+:?)?")
_DIMENSION = r"(?:batch|[mnkb])"
_BETWEEN = r" *[,x\u00d7] *"
_SEVERAL_NAMES = re.compile(rf"\b{_DIMENSION}(?:{_BETWEEN}{_DIMENSION}){{2,3}}\b", re.IGNORECASE)


def as_plain_table(lines: list[str]) -> list[str]:
    """The tables' rows between plain bars, with all else blank so that lines keep their numbers.

    A column such as `MxNxK` or `Size (M, N, B, K)` becomes one for each number. Other text comes back as it is.
    """
    headers = [
        at - 1 for at, line in enumerate(lines) if at and _RULE.fullmatch(line.strip()) and _is_header(lines[at - 1])
    ]
    if not headers:
        return lines
    plain = ["\n"] * len(lines)
    for start in headers:
        names = _cells(lines[start])
        joined = {at: found[0] for at, name in enumerate(names) if (found := _SEVERAL_NAMES.search(name))}
        plain[start] = _row([joined.get(at, name) for at, name in enumerate(names)], joined)
        for at in range(start + 2, len(lines)):
            if "|" not in lines[at] or at in headers:
                break
            plain[at] = _row(_cells(lines[at]), joined)
    return plain


def _is_header(line: str) -> bool:
    """A row of dashes below numbers is a row without values, and no reason to pass over those above it."""
    return "|" in line and not any(cell.isdigit() for cell in _cells(line))


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip(" *`") for cell in inner.split("|")]


def _row(cells: list[str], joined: dict[int, str]) -> str:
    parts = [
        "|".join(re.split(_BETWEEN, cell.strip("()[] "), flags=re.IGNORECASE)) if at in joined else cell
        for at, cell in enumerate(cells)
    ]
    return "|".join(parts) + "\n"
