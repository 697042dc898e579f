"""Where the items that one side added go among those of the other."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def interleaved(first: Sequence[T], second: Sequence[T]) -> list[T]:
    """`first`, with each item that only `second` has before the shared one that follows it there, or at the end."""
    known = set(first)
    before: dict[T, list[T]] = {}
    waiting: list[T] = []
    for item in second:
        if item not in known:
            waiting.append(item)
        elif waiting:
            before[item], waiting = waiting, []
    return [each for item in first for each in (*before.get(item, ()), item)] + waiting
