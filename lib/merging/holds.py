"""Incoming rows that the user holds back."""

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from tunemerge.gemm.hardware import plain_architecture
from tunemerge.gemm.size import Size
from tunemerge.logic.model import Header
from tunemerge.merging.ledger import Entry


class Hold(Struct, frozen=True, kw_only=True):
    """Incoming rows to reject. A row is held when it fits everything that is given."""

    reason: Annotated[str, Meta(min_length=1)]
    size: Annotated[Size, Meta(min_length=4, max_length=8)] | None = None
    source: str | None = None
    file: str | None = None
    architecture: str | None = None

    def fits_source(self, location: str) -> bool:
        """`location` is as the config spells it, so that the working directory does not matter."""
        pattern = self.source and os.path.expanduser(self.source)
        return _fits(os.path.abspath(location) if pattern and os.path.isabs(pattern) else location, pattern)

    def fits_size(self, size: Size, length: int) -> bool:
        return self.size is None or self.size[:length] == size[:length]

    def fits_file(self, path: str, architecture: str) -> bool:
        return is_within(path, architecture, self.file, self.architecture)


def is_within(path: str, architecture: str, paths: str | None, architectures: str | None) -> bool:
    """Whether a file fits the patterns by which a hold or a ban is narrowed."""
    return _fits(path, paths) and _fits(architecture, architectures and plain_architecture(architectures))


def _fits(path: str, pattern: str | None) -> bool:
    """Whether a pattern matches the path, or any run of its folders."""
    return pattern is None or fnmatchcase(f"/{path}/", f"*/{pattern.removeprefix('./').strip('/')}/*")


class HeldRows(NamedTuple):
    """The reasons for which rows of one partial are held back."""

    whole: str | None = None
    sizes: Mapping[Size, str] = {}


class Holds:
    """The holds that apply to each partial of one file."""

    def __init__(
        self, holds: Sequence[Hold], path: str, header: Header, by_source: Mapping[str, Sequence[int]]
    ) -> None:
        """`by_source` has, for each partial, the numbers of the holds whose `source` it fits."""
        self._length = header.size_length
        for_file = {number: hold for number, hold in enumerate(holds) if hold.fits_file(path, header.architecture)}
        self._by_partial = {
            source: {number: for_file[number] for number in numbers if number in for_file}
            for source, numbers in by_source.items()
        }

    def held(self) -> dict[str, HeldRows]:
        """What is held back of each partial, by its path."""
        return {
            path: HeldRows(
                whole=next((hold.reason for hold in own.values() if hold.size is None), None),
                sizes={hold.size[: self._length]: hold.reason for hold in own.values() if hold.size},
            )
            for path, own in self._by_partial.items()
        }

    def used(self, ledger: Sequence[Entry]) -> list[int]:
        """The numbers of the holds that kept something back."""
        if not any(self._by_partial.values()):
            return []
        offered = {(entry.source, entry.size[: self._length]) for entry in ledger}
        return [
            number
            for source, own in self._by_partial.items()
            for number, hold in own.items()
            if hold.size is None or (source, hold.size[: self._length]) in offered
        ]
