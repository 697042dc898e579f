"""Whether two versions of a logic file mean the same. It uses nothing of tunemerge, so that it can judge it."""

import re
from collections import Counter

import ryaml
import yaml

SOLUTIONS, ROWS = 5, 7
ENTRY = re.compile(rb"""([ -]*\w+: )(["']?[\w.]*["']?)""")


def differences(first, second):
    """The parts in which two texts differ. Every key of a solution counts, but its index."""
    if first == second or are_alike_by_line(first, second):
        return []
    files = parsed(first), parsed(second)

    def parts(describe):
        one, other = (meaning(items, describe) for items in files)
        return [part for part in {**one, **other} if one.get(part) != other.get(part)]

    return parts(to_the_letter) and (parts(unnamed) or ["spelling"])


def are_alike_by_line(first, second):
    """A short cut for texts that differ only in how they write some values, such as in quotes."""
    if first.count(b"\n") != second.count(b"\n"):
        return False
    pairs = {pair for pair in set(zip(first.split(b"\n"), second.split(b"\n"), strict=True)) if pair[0] != pair[1]}
    entries = [(ENTRY.fullmatch(one), ENTRY.fullmatch(other)) for one, other in pairs]
    return all(a and b and a[1] == b[1] and repr(parsed(a[2])) == repr(parsed(b[2])) for a, b in entries)


def to_the_letter(solution):
    return spelled(solution | {"SolutionIndex": None})


def unnamed(solution):
    """The build gives each solution its names anew, and takes true for 1."""
    numbers = {key: int(value) for key, value in solution.items() if type(value) is bool}
    return to_the_letter(solution | numbers | {"SolutionNameMin": None, "KernelNameMin": None})


def stray_rows(text):
    """How many rows point past the last solution."""
    items = parsed(text)
    return sum(at >= len(items[SOLUTIONS]) for _, (at, _) in items[ROWS] or [])


def parsed(text):
    try:
        return ryaml.loads(text.decode())
    except ryaml.InvalidYamlError:  # PyYAML is slower, but allows a key twice, as upstream does
        return yaml.load(text, yaml.CSafeLoader)


def meaning(items, describe):
    if isinstance(items, dict):  # a decision tree, whose solutions must keep their places
        return {f"item {key}": spelled(item) for key, item in items.items() if key != "Solutions"} | {
            "list of solutions": list(map(describe, items["Solutions"]))
        }
    parts = {f"item {at}": spelled(item) for at, item in enumerate(items) if at not in (SOLUTIONS, ROWS) and item}
    solutions = list(map(describe, items[SOLUTIONS]))
    rows = items[ROWS] or []
    if not rows:
        return parts | {"list of solutions": solutions}
    served = [solutions[at] if 0 <= at < len(solutions) else None for _, (at, _) in rows]
    return parts | {
        "rows": Counter(
            (tuple(size), solution, repr(float(figure)))
            for (size, (_, figure)), solution in zip(rows, served, strict=True)
        ),
        "solutions with no row": set(solutions) - set(served),
    }


def spelled(value):
    if not isinstance(value, dict):
        return repr(value)
    return repr(sorted((key, spelled(item) if type(item) is dict else item) for key, item in value.items()))
