"""The versions of rocBLAS and hipBLASLt: those that a tuning result states, and those that an install may have."""

import re
from pathlib import Path
from typing import NamedTuple

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.workload import LIBRARY_NAMES
from tunemerge.targets.base import Target

Minor = tuple[int, ...]  # a major and a minor number
_ROCM_RELEASES: dict[Dialect, dict[Minor, Minor]] = {
    "tensile": {(major, minor): (major + 2, minor) for major, count in ((4, 5), (5, 3)) for minor in range(count)},
    "tensilelite": {
        (0, 6): (6, 0),
        (0, 7): (6, 1),
        (0, 8): (6, 2),
        (0, 10): (6, 3),
        (0, 12): (6, 4),
        (1, 0): (7, 0),
        (1, 1): (7, 1),
        (1, 2): (7, 2),
    },
}


class LibraryVersion(NamedTuple):
    """Of one library. A result may state only a part of it."""

    dialect: Dialect
    numbers: tuple[int, ...] = ()
    revision: str = ""  # in git

    @classmethod
    def parse(cls, dialect: Dialect, text: str, revision: str = "", rocm: str = "") -> "LibraryVersion":
        """From texts such as 0.6.0-592518e7, 100201-5b515cf1bc and 5.2.0.5b515cf1bc, or else from ROCm's version."""
        if found := re.search(r"(\d{1,4})\.(\d{1,4})\.(\d{1,4})\b[-.]?([0-9a-f]*)", text):
            return cls(dialect, tuple(map(int, found.groups()[:3])), found[4] or revision)
        if found := re.match(r"(\d{3,7})\b-?([0-9a-f]*)", text):
            number = int(found[1])
            return cls(dialect, (number // 100_000, number // 100 % 1000, number % 100), found[2] or revision)
        found = re.match(r"(\d{1,2})\.(\d{1,2})\b", rocm) or re.fullmatch(r"(\d{1,2})(\d\d)", rocm)
        release = found and tuple(map(int, found.groups()))
        return cls(dialect, next((own for own, of in _ROCM_RELEASES[dialect].items() if of == release), ()), revision)

    @classmethod
    def from_words(cls, dialect: Dialect, words: str) -> "LibraryVersion":
        """The reverse of `str`."""
        numbers, revision = re.match(r"\w* ?((?:\d{1,4}\.)+\d{1,4})?-?(\w*)", words).groups("")  # type: ignore[union-attr]
        return cls(dialect, tuple(map(int, filter(None, numbers.split(".")))), revision)

    def contradicts(self, other: "LibraryVersion") -> bool:
        """Whether the two differ in something that both state."""
        pairs = (*zip(self.numbers, other.numbers, strict=False), *zip(self.revision, other.revision, strict=False))
        return any(ours != theirs for ours, theirs in pairs)

    def __str__(self) -> str:
        if not self.numbers:
            return f"{LIBRARY_NAMES[self.dialect]} {self.revision}" if self.revision else ""
        own = f"{LIBRARY_NAMES[self.dialect]} {'-'.join(filter(None, (_dotted(self.numbers), self.revision)))}"
        release = _ROCM_RELEASES[self.dialect].get(self.numbers[:2])
        return f"{own} (ROCm {_dotted(release)})" if release else own


class VersionRange(NamedTuple):
    """Those that an install may be of."""

    dialect: Dialect
    oldest: Minor
    is_open_ended: bool

    @classmethod
    def of(cls, folder: str, target: Target) -> "VersionRange":
        """By its target, and by the name of the runtime beside it where that agrees."""
        versions = cls(target.dialect, *target.library_versions)
        beside = {each for each in _runtimes_beside(folder, target.dialect) if versions.include(each)}
        return cls(target.dialect, beside.pop(), is_open_ended=False) if len(beside) == 1 else versions

    def include(self, numbers: tuple[int, ...]) -> bool:
        return not numbers or numbers[:2] == self.oldest or (self.is_open_ended and numbers[:2] > self.oldest)

    def __str__(self) -> str:
        return f"{LibraryVersion(self.dialect, self.oldest)}{' or later' if self.is_open_ended else ''}"


def _runtimes_beside(folder: str, dialect: Dialect) -> list[Minor]:
    """An install has lib/hipblaslt/library beside lib/libhipblaslt.so.1.1.70101."""
    name = LIBRARY_NAMES[dialect].lower()
    owners = [parent.parent for parent in Path(folder).resolve().parents[:3] if parent.name == name]
    names = (path.name for owner in owners for path in owner.glob(f"lib{name}.so.*"))
    found = (re.search(r"\.so\.(\d{1,4})\.(\d{1,4})\b", each) for each in names)
    return [tuple(map(int, each.groups())) for each in found if each]


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
