"""Shapes: the calls of one problem whose sizes differ in one side, which is usually the number of tokens."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from tunemerge.gemm.size import Size

T = TypeVar("T")
SIDES = ("m", "n", "batch", "k")
TOKENS = SIDES.index("n")  # of a linear layer's forward pass, in BLAS's terms
LARGEST_SIDE = (1 << 31) - 1  # where a range without an end stops
_VALUES_OF_ANOTHER_SIDE = 8  # a model's weights also differ in M or K alone, but in only a few values


class Shape(NamedTuple, Generic[T]):
    free_side: int | None  # None for a shape of one size
    members: list[T]  # in the order of their sizes


def with_side(size: Size, side: int, value: int) -> Size:
    return (*size[:side], value, *size[side + 1 :])


def shape_name(size: Size, free_side: int | None) -> str:
    """A shape in words, such as 4096x*x1x4096."""
    return "x".join("*" if side == free_side else str(value) for side, value in enumerate(size))


def shapes_of(
    members: Iterable[T], subject: Callable[[T], tuple[Hashable, Size]], sides: Sequence[int] = ()
) -> list[Shape[T]]:
    """Puts each member, whose `subject` is a problem and a size, into the shape that has the most sizes.

    `sides` are the ones that the user says are free. Then a shape of one size has the first of them as its free side.
    """
    subjects = sorted(((*subject(member), member) for member in members), key=lambda each: each[1])
    possible = sides or sorted(range(len(SIDES)), key=lambda side: side != TOKENS)
    distinct = {(problem, size) for problem, size, _ in subjects}
    counts = Counter((problem, side, with_side(size, side, 0)) for problem, size in distinct for side in possible)

    def value_count(problem: Hashable, size: Size, side: int) -> int:
        count = counts[problem, side, with_side(size, side, 0)]
        return count if sides or side == TOKENS or count >= _VALUES_OF_ANOTHER_SIDE else 0

    groups = defaultdict(list)
    for problem, size, member in subjects:
        side = max(possible, key=lambda side: value_count(problem, size, side))
        groups[problem, side, with_side(size, side, 0)].append((size, member))
    return [
        Shape(side if sides or own[0][0] != own[-1][0] else None, [member for _, member in own])
        for (_, side, _), own in groups.items()
    ]
