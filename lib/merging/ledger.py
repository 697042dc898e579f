"""The records of what became of each row and each file. Reports are built from these."""

from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.model import is_measured
from tunemerge.util.wording import listed


class Outcome(StrEnum):
    """What became of a row. The values are the ledger's words, in the order in which reports list them."""

    ADDED = "added"
    REPLACED = "replaced"
    REJECTED = "rejected"
    UNDECIDED = "undecided"
    UNCHANGED = "unchanged"
    DERIVED = "derived"
    REMOVED = "removed"


class Status(StrEnum):
    """What became of a file."""

    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    DERIVED = "derived"
    REMOVED = "removed"


class Proof(StrEnum):
    """What the comparison of two rows rested on."""

    SAME_KERNEL = "same-kernel"
    SAME_RUN = "same-run"
    FIGURES = "figures"
    NONE = "none"

    @classmethod
    def of(cls, is_same_kernel: bool, old_efficiency: float, new_efficiency: float) -> "Proof":
        if is_same_kernel:
            return cls.SAME_KERNEL
        return cls.FIGURES if are_comparable(old_efficiency, new_efficiency) else cls.NONE


class Served(StrEnum):
    """Whether the runtime picks a row for its own size."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class Reason(StrEnum):
    """Why a row had its outcome. The values are the ledger's words, with {} for a detail."""

    NEW_SIZE = "new size"
    OTHER_CALLS = "serves other calls than the size's other rows"
    TAKES_OVER = "takes its size from a row in {}"
    FASTER = "faster"
    BASE_UNMEASURED = "the base row is unmeasured"
    BASE_FAILED = "the size's kernel failed validation"
    RETIMED = "timed again, and the stored figure is in another unit"
    FORCED = "forced"
    IN_BASE = "the base has this row"
    NOTHING_NEW = "the same kernel, unmeasured"
    UNMEASURED = "unmeasured, against a measured row"
    FAR_APART = "the figures are more than 50 times apart"
    DISPUTED = "unmeasured partials disagree"
    SMALL_GAIN = "faster by no more than min_gain"
    WITHIN_NOISE = "faster by too little to tell from noise"
    TIED_IN_ONE_RUN = "tied with the base, since it leads by under 2% in one run"
    SLOWER_AS_ESTIMATED = "faster as measured, but not as estimated"
    FASTER_AS_ESTIMATED = "faster only as estimated"
    UNMEASURED_AND_SLOWER = "unmeasured, and no faster as estimated"
    SKEWED_SOURCE = "the same kernel, from a source that reads high or low"
    IN_A_CIRCLE = "beats the size's row, but loses to the row from {}, which does not"
    DECIDED_BEFORE = "an earlier merge has decided it against this row"
    OLD = "merged on an earlier night, and the base has moved on"
    SLOWER = "slower"
    TIED = "tied with the base"
    NARROWER = "narrower than the size's kernel, and no faster"
    WOULD_HIDE = "narrower than the size's kernel, which it would hide in {} logic"
    NARROWER_THAN_PARTIAL = "narrower than the row from {}"
    SLOWER_THAN_PARTIAL = "slower than the row from {}"
    ESTIMATED_SLOWER_THAN_PARTIAL = "slower than the row from {}, as estimated"
    TIED_WITH_PARTIAL = "tied with the row from {}"
    OVERRIDDEN = "gives way to the forced row from {}"
    CANNOT_RUN = "its kernel cannot run this size on this hardware"
    WOULD_EXPOSE = "the runtime would not pick it, and would leave the size a worse row or none"
    WOULD_CAPTURE = "would take the tuned size {} from its kernel"
    WOULD_SLOW = "would take the tuned size {} from a kernel that is faster in the same run"
    FAILED = "its kernel failed validation on this size"
    FAILED_BEFORE = "its kernel failed validation on this size in {}, on an earlier night"
    FAILED_AND_SHIPS = "its kernel failed validation on this size, and still ships"
    HELD = "held back: {}"
    HELD_IN_BASE = "held back: {}; but the base has this row, so it still ships. To take its kernel out, use `ban`"
    NO_TABLE = "{} logic has no table"
    EDITED = "the edit changed it"
    KERNEL_EDITED = "its kernel was edited in place"
    BASE_MOVED_ON = "the base has changed this size too"
    EDIT_REMOVES = "the edit removed it"
    CONFLICT_TAKEN = "in conflict with the base, and the edit's side is taken"
    CONFLICT_KEPT = "in conflict with the base, whose side is kept"
    BANNED = "its kernel is banned: {}"
    REPLACES_BANNED = "takes the place of a row that goes, since {}"
    REFERENCE_LOST_IT = "its reference no longer has the row"
    IN_RECORD = "the folder has this row"
    NAMED = "named by {}"
    LACKS_ITS_KERNEL = "must be tuned again: {}"
    TOOLS_DISAGREE = "{} names another solution, and no timings of one tool compare the two"
    DEFAULT_UNTIMED = "the default wins in {}, and no timings compare the two"
    SHARES_A_ROW = "{} names another solution for this size, and the library has one row for both calls"
    DEFAULT_WON = "slower than the library's default in {}"
    WORKSPACE = "its kernel needs more workspace than the call has"
    GIVES_WAY = "gives way to the result from {}, since the library has one row for both"
    COVERED = "rows and other ranges have all sizes of this range"

    def in_general(self) -> str:
        """The words for any row that has this reason. They stand alone, with a count after them."""
        return _IN_GENERAL.get(self) or self.format("another partial")


_IN_GENERAL = {
    Reason.WOULD_HIDE: "narrower than the size's kernel, which it would hide",
    Reason.WOULD_CAPTURE: "would take another tuned size from its kernel",
    Reason.WOULD_SLOW: "would slow another tuned size",
    Reason.TAKES_OVER: "takes its size from a row of another table",
    Reason.FAILED_BEFORE: "its kernel failed validation on an earlier night",
    Reason.IN_A_CIRCLE: "its comparisons go round in a circle",
    Reason.HELD: "held back",
    Reason.HELD_IN_BASE: "held back, but the base has the row and still ships it",
    Reason.BANNED: "its kernel is banned",
    Reason.REPLACES_BANNED: "takes the place of a banned kernel",
    Reason.LACKS_ITS_KERNEL: "must be tuned again",
    Reason.NO_TABLE: "its logic has no table",
    Reason.NAMED: "named by a search that did not time the size's kernel",
    Reason.TOOLS_DISAGREE: "two tools name different solutions",
    Reason.DEFAULT_UNTIMED: "the default wins elsewhere, with no time",
    Reason.SHARES_A_ROW: "two calls want different solutions in one row",
    Reason.DEFAULT_WON: "slower than the library's default",
    Reason.GIVES_WAY: "shares its row with another result",
}
WINNING = (Outcome.ADDED, Outcome.REPLACED)  # the incoming row is written
COMPARING = (Proof.SAME_RUN, Proof.FIGURES)  # two kernels were measured
MAX_RATIO = 50  # figures that lie further apart are in different units, such as GFLOPS and GFLOPS per MHz


class Remark(StrEnum):
    """What the ledger may say after a reason. The values are its words, with {} for each detail."""

    TIMED_IN_ONE_RUN = "{} against {} GFLOPS in one run"
    BY_THE_HISTORY = "by the history, {} against {}"
    ESTIMATED = "as estimated, {} against {}"
    BASE_FAILED = Reason.BASE_FAILED.value
    MADE_UP = "its run's timings are made up"
    FROM_DATA = "the fastest in the run's benchmark data, though its logic names another kernel"
    UNIT_CONVERTED = "converted from {} to {}"
    UNIT_FILLED_IN = "filled in, as {}"
    CORRECTED = "estimates corrected by {}, from {}"
    REUSES = "reuses this kernel in place of {}, and gives up {}"
    RIVAL_ELSEWHERE = "the size has a row in {}"
    NOT_PICKED = "the runtime does not pick it"
    CAPTURES = "also takes {} from its kernel"
    REMOVES_REPEATS = "also removes {} that would hide it"
    KEEPS_BASE_COPY = "keeps the base's copy of the kernel, where {} has another type (true against 1)"
    SUCCESSOR = "{}"  # what a size gets once its row is gone
    OTHER_EFFICIENCY = "same kernel, other efficiency"
    OTHER_KERNEL = "moved to another kernel"
    CONVERTED = "converted to {}"
    WAITS = "waits for a rebuild: {}"
    TAKEN_BY_A_SEARCH = "a result by index takes the size"
    NOT_FOLLOWED = "but {}"
    EARLIER_PART = "the runtime takes a row of {} first"
    NEEDS_WORKSPACE = "picked only where the caller gives the library more workspace"
    SOME_CALLS_ONLY = "its kernel serves only some scalars or strides"
    OTHER_LIBRARY = "timed with another library"
    WINNER_PASSED_OVER = "the search's own winner is passed over, since {}"

    def made(self, *details: str) -> "MadeRemark":
        return MadeRemark(self, details)


class MadeRemark(Struct, frozen=True, array_like=True, gc=False):
    remark: Remark
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.remark.format(*self.details)


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """One incoming row, one row that an edit or a ban takes away, or one that differs between two trees."""

    size: Size
    outcome: Outcome
    cause: Reason | None  # None for a mere difference
    source: str
    old_efficiency: int | float | None  # of the row that it competed with
    new_efficiency: int | float | None
    old_kernel: str
    new_kernel: str
    proof: Proof | None = None  # None where there was no row to compare with
    served: Served = Served.UNKNOWN
    detail: str = ""  # of the cause
    remarks: tuple[MadeRemark, ...] = ()
    captured: int = 0  # how many other tuned sizes a forced row takes from their kernels
    compared: tuple[float, float] | None = None  # the old and the new measurement that decided, if not the two above
    given_up: float | None = None  # the fraction that `reuse_within` cost its size

    @classmethod
    def removal(
        cls, size: Size, efficiency: int | float, kernel: str, cause: Reason, detail: str = "", source: str = ""
    ) -> "Entry":
        """The entry for a row that goes, with none in its place."""
        return cls(size, Outcome.REMOVED, cause, source, efficiency, None, kernel, "", None, Served.NO, detail)

    def because(self, cause: Reason, source: str, detail: str = "") -> "Entry":
        """A difference between two versions of a file, as the doing of a source."""
        return replace(self, cause=cause, source=source, detail=detail, remarks=())

    def remarking(self, remark: Remark, *details: str, served: Served | None = None) -> "Entry":
        return replace(self, remarks=(*self.remarks, remark.made(*details)), served=served or self.served)

    @property
    def reason(self) -> str:
        """The cause and the remarks in words. Only output needs these."""
        words = self.cause.format(self.detail) if self.cause else ""
        return "; ".join(filter(None, (words, *map(str, self.remarks)))) if self.remarks else words

    @property
    def is_banned_row(self) -> bool:
        """Whether it is a row that the file had, and that went with its banned kernel."""
        return self.outcome == Outcome.REMOVED and self.cause == Reason.BANNED

    @property
    def is_lost(self) -> bool:
        """Whether it is a row that went, unless its going is known to change no choice."""
        return self.outcome == Outcome.REMOVED and self.proof != Proof.SAME_KERNEL

    @property
    def needs_runtime(self) -> bool:
        """Whether it changes a table, and nothing has yet said what its size gets."""
        return self.outcome == Outcome.REMOVED or (self.outcome in WINNING and self.served == Served.UNKNOWN)

    @property
    def is_unproven(self) -> bool:
        """Whether it changes the kernel of a tuned size with nothing to show that the new one is no slower."""
        changes_its_size = self.proof == Proof.NONE and self.served != Served.NO
        return self.outcome in WINNING and (changes_its_size or self.captured > 0)

    @property
    def delta_percent(self) -> float | None:
        """How its kernel compares with the rival's. None unless they are two kernels, with figures in one unit."""
        old, new = self.compared or (self.old_efficiency, self.new_efficiency)
        if self.proof not in COMPARING or not (old and new):
            return None
        return (new / old - 1) * 100

    @property
    def gain_percent(self) -> float | None:
        """The delta of a row that gives its size another kernel. Only these are gains and losses."""
        return self.delta_percent if self.outcome in WINNING and self.served != Served.NO else None

    @property
    def needs_benchmark(self) -> bool:
        """Whether its two kernels should be run side by side."""
        return self.outcome == Outcome.UNDECIDED or self.is_unproven or (self.gain_percent or 0) < 0


def are_comparable(old: float, new: float) -> bool:
    return is_measured(old) and is_measured(new) and old <= new * MAX_RATIO and new <= old * MAX_RATIO


class KernelNote(Struct, frozen=True):
    id: str
    position: int
    name: str
    tile: str


class Swap(Struct, frozen=True):
    """Sizes that moved from one kernel to another, and how the two differ."""

    old_kernel: str
    new_kernel: str
    sizes: int
    parameters: dict[str, tuple[str, str]]
    tiles: tuple[str, str] = ("", "")  # of the old kernel and the new one

    def describe(self, most: int | None = None) -> str:
        return listed([f"{key} {old} -> {new}" for key, (old, new) in self.parameters.items()], most)


class FileChange(Struct, frozen=True, kw_only=True):
    path: str
    architecture: str
    kind: Kind
    status: Status
    entries: list[Entry]
    rows: tuple[int, int]  # before and after
    solutions: tuple[int, int]
    kernels_added: list[KernelNote] = []
    kernels_removed: list[KernelNote] = []
    swaps: list[Swap] = []
    positions: list[tuple[str, int, int | None]] = []  # each old solution's id, its old position and its new one
    header_changes: dict[str, tuple[Any, Any]] = {}


class Fitted(Struct, frozen=True):
    """What of one file's change works with the installed code objects."""

    path: str
    live: list[Size]
    waiting: list[Size]
    kernels_reused: int
    kernels_waiting: list[str]
    part: str = ""  # of the library. Tables of one part that wait for the same kernel need it built once
