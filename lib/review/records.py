"""Everything that a report tells, as plain records."""

import math
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.checks.findings import Finding
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.measurements.noise import Noise
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Fitted, Outcome, Proof, Reason, Remark, Served
from tunemerge.review.nights import AcrossNights
from tunemerge.runtime.coverage_records import GpuCoverage
from tunemerge.util.wording import counted, file_of, listed

CHANGING = (*WINNING, Outcome.DERIVED, Outcome.REMOVED)  # the outcomes that change a table
_CALLS_NAMED = 5


def size_of(entry: Entry, change: FileChange) -> Size:
    """A row's size without leading dimensions."""
    return entry.size if change.kind == Kind.RANGE else entry.size[:GEMM_SIZE_LENGTH]


def undone_by_edit(entries: Iterable[Entry]) -> list[tuple[Size, str]]:
    """The size and the old kernel of each row that an edit removed, or whose kernel it edited and did not time."""
    return [
        (entry.size, entry.old_kernel)
        for entry in entries
        if entry.cause == Reason.EDIT_REMOVES or (entry.cause == Reason.EDITED and entry.delta_percent == 0)
    ]


def may_change_its_kernel(entry: Entry) -> bool:
    """Whether a row gives its size another kernel, as far as the ledger knows."""
    if entry.outcome not in CHANGING or (entry.served == Served.NO and entry.outcome in WINNING):
        return False
    return entry.proof != Proof.SAME_KERNEL and not (entry.old_kernel and entry.old_kernel == entry.new_kernel)


class Answer(Struct, frozen=True, array_like=True):
    """The row from which a size gets its kernel. It is empty where the runtime finds none."""

    path: str = ""
    row: Size = ()  # its key
    tile: Size = ()


class Move(Struct, frozen=True, array_like=True):
    """A size for which the runtime now picks another kernel."""

    path: str  # of the changed file that it is listed under
    size: Size
    in_workload: bool
    old: Answer
    new: Answer
    # Only a flagged size has these:
    estimates: tuple[float, float] | None = None  # of the old and the new time; infinite with no kernel
    kernels: tuple[str, str] = ("", "")  # their ids, where one run can time both

    @property
    def estimated_slowdown(self) -> float:
        return self.estimates[1] / self.estimates[0] if self.estimates else math.nan

    @property
    def estimated_loss(self) -> float:
        """The time that one call loses, in the unit of the time model."""
        return self.estimates[1] - self.estimates[0] if self.estimates else 0

    @property
    def flag(self) -> str:
        if not self.estimates:
            return ""
        return f"an estimated {self.estimated_slowdown:.1f} times as slow" if self.new.path else "no kernel any more"


class Impact(Struct, frozen=True):
    """What the changed files of one problem, on one sort of hardware, do to the sizes that were tried."""

    paths: list[str]
    sizes: int = 0
    sizes_moved: int = 0
    workload_sizes: int = 0
    moves: list[Move] = []  # without those of the ledger's own sizes, unless they are flagged
    unmoved: list[Size] = []
    contested: dict[str, str] = {}  # by path, logic with the kernels of its flagged sizes
    unknown: str = ""  # why some sizes could not be followed


class Successor(Struct, frozen=True, array_like=True):
    """What the runtime now picks for a size."""

    size: Size
    kernel: str  # empty where there is none, or it is not known
    words: str
    is_certain: bool


class Aftermath(Struct):
    """What follows from an edit or a ban of one file."""

    path: str
    successors: list[Successor]
    stranded: list[Size] = []  # the calls that a banned kernel served, and that none serves now
    is_last_of_its_problem: bool = False  # it had no table, and a ban took all its kernels
    not_missed: list[tuple[Size, str]] = []  # the old rows, by size and kernel, whose going changes no choice

    def failure(self) -> str | None:
        """Why the ban must not go ahead."""
        if self.stranded:
            calls = f"{counted(len(self.stranded), 'call')} ({listed(list(map(list, self.stranded)), _CALLS_NAMED)})"
        elif self.is_last_of_its_problem:
            calls = "every call of its problem"
        else:
            return None
        return f"{self.path}: the ban leaves {calls} with no kernel. Tune another kernel for them, or narrow the ban."

    def applied_to(self, entries: Iterable[Entry]) -> list[Entry]:
        """The ledger, with each removed row's successor, and with whether an edit's rows are served."""
        by_size = {successor.size: successor for successor in self.successors}
        not_missed = set(self.not_missed)

        def told(entry: Entry) -> Entry:
            now = by_size[entry.size]
            if entry.outcome == Outcome.REMOVED:
                proof = Proof.SAME_KERNEL if (entry.size, entry.old_kernel) in not_missed else entry.proof
                return replace(entry, new_kernel=now.kernel, proof=proof).remarking(Remark.SUCCESSOR, now.words)
            if not now.is_certain:
                return entry
            if (entry.size, entry.old_kernel) in not_missed and now.kernel != entry.new_kernel:
                # It was not picked before either. Without a cause, it is no new row to the verdict.
                return replace(entry, cause=None).remarking(Remark.NOT_PICKED, served=Served.NO)
            return replace(entry, served=Served.YES if now.kernel == entry.new_kernel else Served.NO)

        return [told(entry) if entry.needs_runtime and entry.size in by_size else entry for entry in entries]


class BanEffect(Struct, frozen=True):
    """What one ban found."""

    title: str
    kernels: list[str]
    files: list[str]  # that lose a kernel
    offered_for: list[str]  # the files whose partials have one


class Review(Struct, kw_only=True):
    title: str = "Nightly merge"
    is_release: bool = True  # a night's, which has a config for holds and a folder for `retune`
    changes: list[FileChange] = []
    skipped: list[str] = []  # the faults of inputs that were left out
    skipped_rows: dict[str, int] = {}  # how many each of those inputs holds, where that is known
    notes: list[str] = []
    findings: list[Finding] = []
    impacts: list[Impact] = []
    coverage: list[GpuCoverage] | None = None  # of the workload, if there is one
    noise: Noise = Noise()
    rebuild_reasons: list[str] | None = None  # why the library needs new code objects; None where that was not asked
    library_for: str | None = None  # the ROCm releases that can load the library, if there is one
    fitted: list[Fitted] | None = None
    exports: list[str] = []  # the shell's lines that put a tuned folder to use
    tuned_ranges: dict[str, dict[Size, int]] = {}  # by file, for how many sizes each range of a tuned folder counts
    nights: AcrossNights | None = None  # only a night has this
    bans: list[BanEffect] = []
    settled_conflicts: list[str] = []
    base_commit: str = ""
    failed_gates: list[str] = []
    max_loss: float | None = None  # the fraction that its gate allows

    @property
    def skipped_inputs(self) -> set[str]:
        return set(map(file_of, self.skipped))

    @property
    def flagged(self) -> list[Move]:
        """The workload's come first, and then those that are estimated to lose the most time."""
        moves = (move for impact in self.impacts for move in impact.moves if move.estimates)
        return sorted(moves, key=lambda move: (not move.in_workload, -move.estimated_loss))
