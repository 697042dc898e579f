"""What `check` finds."""

from enum import StrEnum

from msgspec import Struct


class Code(StrEnum):
    """The sorts of finding, as `docs/commands.md` lists them."""

    UNREADABLE = "unreadable"
    DANGLING_ROW = "dangling-row"
    FOREIGN_SOLUTION = "foreign-solution"
    QUOTED_ARCHITECTURE = "quoted-architecture"
    COLLISION = "collision"
    MIXED_DIALECTS = "mixed-dialects"
    UNUSED_SOLUTION = "unused-solution"
    DUPLICATE_SOLUTION = "duplicate-solution"
    EQUIVALENT_SOLUTION = "equivalent-solution"
    NEAR_DUPLICATE = "near-duplicate"
    MISPLACED_INDEX = "misplaced-index"
    MIXED_TYPES = "mixed-types"
    FOLDER_KIND = "folder-kind"
    FOLDER_HARDWARE = "folder-hardware"
    SIBLING_DEVICES = "sibling-devices"
    SHARED_OUTPUT = "shared-output"


_BREAKS_A_BUILD = frozenset(
    {
        Code.UNREADABLE,
        Code.DANGLING_ROW,
        Code.FOREIGN_SOLUTION,
        Code.QUOTED_ARCHITECTURE,
        Code.COLLISION,
        Code.MIXED_DIALECTS,
    }
)


class Finding(Struct, frozen=True):
    path: str
    code: Code
    message: str
    count: int = 1
    fixable: bool = False

    @property
    def breaks_build(self) -> bool:
        return self.code in _BREAKS_A_BUILD
