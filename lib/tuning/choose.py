"""Finding solutions in a file by position, size or kernel id."""

from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Logic
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

_SHOWN = 12  # how many valid choices an error lists


def positions_for(logic: Logic, choice: str) -> list[int]:
    """`choice` is `all`, or a comma-separated list of positions, kernel ids and sizes (MxNxBATCHxK)."""
    if choice.lower() == "all" and logic.solutions:
        return list(range(len(logic.solutions)))
    positions = []
    for word in choice.lower().split(","):
        positions += _find(logic, word.strip())
    return list(dict.fromkeys(positions))


def _find(logic: Logic, word: str) -> list[int]:
    count = len(logic.solutions)
    if "x" in word:
        sizes = [("x".join(map(str, row.size[: logic.header.size_length])), row.position) for row in logic.rows]
        return _matching(logic, word, sizes, "row of the size")
    if word.removeprefix("-").isdecimal():
        if not 0 <= int(word) < count:
            valid = f"The valid positions are 0 to {count - 1}" if count else "It has none"
            raise InputError(f"{logic.path}: has no solution at position {word}. {valid}.")
        return [int(word)]
    kernels = kernels_of(logic)
    ids = [(word if word in kernel.ids else kernel.id, position) for position, kernel in enumerate(kernels)]
    return _matching(logic, word, ids, "kernel with the id")


def _matching(logic: Logic, word: str, named: list[tuple[str, int]], what: str) -> list[int]:
    if found := [position for name, position in named if name == word]:
        return found
    names = list(dict.fromkeys(name for name, _ in named))
    valid = f"It has {listed(names, _SHOWN) or 'none'}"
    raise InputError(f"{logic.path}: has no {what} {word!r}. {valid}; see `tunemerge show --solutions`.")
