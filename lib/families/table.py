"""Which data types can share tuning, and on which architectures."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from tunemerge.gemm.datatypes import Dialect

_TYPE = "F8B8|B8F8|F8|B8|I8|[HBSI]"
_MEMBER = re.compile(f"({_TYPE})({_TYPE})([HSI])")
_IGNORED_IN_A_NAME = re.compile(r"(?<=8)N|_SR$")  # the marks of FNUZ and of stochastic rounding
MemberName = Annotated[str, Meta(pattern=f"^{_MEMBER.pattern}$", description="Input, output and compute type: F8HS")]


class MemberTypes(NamedTuple):
    """A member's letters. F8 and B8 stand for FNUZ or OCP, whichever the file at hand uses."""

    input: str
    dest: str
    compute: str

    def __str__(self) -> str:
        return "".join(self)


def parse_member(name: str) -> MemberTypes | None:
    match = _MEMBER.fullmatch(_IGNORED_IN_A_NAME.sub("", name.upper()))
    return MemberTypes(*match.groups()) if match else None


class Family(Struct, frozen=True, kw_only=True):
    """Members that can be derived from one another. The first is the reference."""

    members: Annotated[tuple[MemberName, ...], Meta(min_length=2)]
    architectures: tuple[str, ...]  # names, or patterns such as gfx94*
    instructions: tuple[tuple[int, int, int, int], ...] | None = None  # the shapes that all members have; None for any
    dialect: Dialect | None = None
    mutual: bool = False  # any member is a reference for the others

    def holds_on(self, architecture: str) -> bool:
        return any(fnmatchcase(architecture, pattern.lower()) for pattern in self.architectures)


_FP8_INPUTS = ("F8", "B8", "F8B8", "B8F8")
# Each shape of a matrix instruction is M, N, K and the number of blocks.
_CDNA3_8_BIT = ((32, 32, 16, 1), (16, 16, 32, 1))
_CDNA4_8_BIT = (*_CDNA3_8_BIT, (32, 32, 64, 1), (16, 16, 128, 1))
_CDNA_16_BIT = ((32, 32, 4, 2), (32, 32, 8, 1), (16, 16, 4, 4), (16, 16, 16, 1), (4, 4, 4, 16))
_WMMA = ((16, 16, 16, 1),)


def _fp8(*outputs: str) -> tuple[str, ...]:
    """The members with each fp8 input, these outputs and single compute."""
    return tuple(f"{fp8}{output}S" for output in outputs for fp8 in _FP8_INPUTS)


def _built_in_families() -> Iterator[Family]:
    for members in ((*_fp8("S"), "I8II"), _fp8("H"), ("F8F8S", "B8B8S", "F8B8B8S", "B8F8B8S")):
        yield Family(members=members, architectures=("gfx94?",), instructions=_CDNA3_8_BIT, dialect="tensile")
    for members in (_fp8("S"), _fp8("H", "B"), _fp8("F8", "B8")):
        for pattern, shapes in (("gfx94?", _CDNA3_8_BIT), ("gfx950", _CDNA4_8_BIT), ("gfx120?", _WMMA)):
            yield Family(members=members, architectures=(pattern,), instructions=shapes, dialect="tensilelite")
    for members in (("HHS", "BBS"), ("HSS", "BSS")):
        yield Family(members=members, architectures=("gfx90a", "gfx94?"), instructions=_CDNA_16_BIT, mutual=True)
        yield Family(members=members, architectures=("gfx11??", "gfx120?"), instructions=_WMMA, mutual=True)


FAMILIES = tuple(_built_in_families())


def families_for(dialect: Dialect, extra: tuple[Family, ...] = ()) -> list[Family]:
    return [family for family in (*extra, *FAMILIES) if family.dialect in (None, dialect)]


def member_names(extra: tuple[Family, ...] = ()) -> list[str]:
    return sorted({member for family in (*extra, *FAMILIES) for member in family.members})
