"""What `check` finds."""

from enum import StrEnum

from msgspec import Struct


class Code(StrEnum):
    """The sorts of finding, as `docs/commands.md` lists them."""

    UNREADABLE = "unreadable"
    UNKNOWN_KIND = "unknown-kind"
    DANGLING_ROW = "dangling-row"
    FOREIGN_SOLUTION = "foreign-solution"
    QUOTED_ARCHITECTURE = "quoted-architecture"
    COLLISION = "collision"
    MIXED_DIALECTS = "mixed-dialects"
    NOT_COMPILABLE = "not-compilable"
    FUSED_PROBLEMS = "fused-problems"
    EMPTY_TABLE = "empty-table"
    WRONG_TYPE = "wrong-type"
    MISSING_PART = "missing-part"
    MISSING_MASTER = "missing-master"
    MISSING_CODE_OBJECT = "missing-code-object"
    WRONG_CODE_OBJECT = "wrong-code-object"
    MISSING_KERNEL = "missing-kernel"
    MISSING_MAPPING = "missing-mapping"
    WRONG_MAPPING = "wrong-mapping"
    SHARED_INDEX = "shared-index"
    MIXED_TARGETS = "mixed-targets"
    MISSING_HELPERS = "missing-helpers"
    STALE_INSTALL = "stale-install"
    UNUSED_PART = "unused-part"
    UNRUNNABLE_ROW = "unrunnable-row"
    SHADOWED_ROW = "shadowed-row"
    MIXED_UNITS = "mixed-units"
    MIXED_REVISIONS = "mixed-revisions"
    DUPLICATE_KEY = "duplicate-key"
    DUPLICATE_UID = "duplicate-uid"
    STALE_ISA = "stale-isa"
    STALE_ASSERT = "stale-assert"
    STALE_PIN = "stale-pin"
    FOREIGN_SCHEDULE = "foreign-schedule"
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
        Code.NOT_COMPILABLE,
        Code.FUSED_PROBLEMS,
        Code.WRONG_TYPE,
        Code.MISSING_PART,
        Code.MISSING_MASTER,
        Code.MISSING_CODE_OBJECT,
        Code.WRONG_CODE_OBJECT,
        Code.MISSING_KERNEL,
        Code.MISSING_MAPPING,
        Code.WRONG_MAPPING,
        Code.SHARED_INDEX,
        Code.MIXED_TARGETS,
        Code.STALE_INSTALL,
    }
)


class Finding(Struct, frozen=True):
    path: str
    code: Code
    message: str
    count: int = 1
    fixable: bool = False
    is_harmful: bool = False  # for a code that breaks only some builds

    @property
    def breaks_build(self) -> bool:
        return self.is_harmful or self.code in _BREAKS_A_BUILD

    def __str__(self) -> str:
        return f"{'error' if self.breaks_build else 'untidy'}: {self.path}: [{self.code}] {self.message}"
