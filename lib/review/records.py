"""Everything that a report tells, as plain records."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.checks.findings import Finding
from tunemerge.gemm.size import Size
from tunemerge.measurements.noise import Noise
from tunemerge.merging.ledger import Entry, FileChange, Fitted, Outcome, Remark, Served
from tunemerge.runtime.coverage_records import GpuCoverage
from tunemerge.util.wording import counted, listed

_CALLS_NAMED = 5


class Move(Struct, frozen=True, array_like=True):
    """A size for which the runtime now picks another kernel."""

    size: Size
    in_workload: bool
    flag: str  # what looks wrong about it, if anything
    old_row: Size
    new_row: Size
    old_tile: Size
    new_tile: Size


class Impact(Struct, frozen=True):
    path: str
    sizes: int  # that were tried
    workload_sizes: int
    moves: list[Move]
    unknown: str  # why some sizes could not be followed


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

        def told(entry: Entry) -> Entry:
            now = by_size[entry.size]
            if entry.outcome == Outcome.REMOVED:
                return replace(entry, new_kernel=now.kernel).remarking(Remark.SUCCESSOR, now.words)
            if not now.is_certain:
                return entry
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
    notes: list[str] = []
    findings: list[Finding] = []
    impacts: list[Impact] = []
    coverage: list[GpuCoverage] | None = None  # of the workload, if there is one
    noise: Noise = Noise()
    rebuild_reasons: list[str] | None = None  # why the library needs new code objects; None where that was not asked
    library_for: str | None = None  # the ROCm releases that can load the library, if there is one
    fitted: list[Fitted] | None = None
    bans: list[BanEffect] = []
    settled_conflicts: list[str] = []
    base_commit: str = ""
    failed_gates: list[str] = []
    max_loss: float | None = None  # the fraction that its gate allows
