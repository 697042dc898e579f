"""Everything that a report tells, as plain records."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.analysis.findings import Finding
from tunemerge.gemm.size import Size
from tunemerge.merging.ledger import Entry, FileChange, Fitted, Outcome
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


class Aftermath(Struct):
    """What follows when a file loses rows or kernels."""

    path: str
    successors: list[tuple[Size, str, str]]  # each size that lost a row, the id of its kernel now, and that in words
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
        """The ledger, with each removed row's successor."""
        by_size = {size: (kernel, words) for size, kernel, words in self.successors}

        def told(entry: Entry) -> Entry:
            kernel, words = by_size[entry.size]
            return replace(entry, new_kernel=kernel, reason=f"{entry.reason}; {words}")

        return [told(entry) if entry.outcome == Outcome.REMOVED else entry for entry in entries]


class BanEffect(Struct, frozen=True):
    """What one ban found."""

    title: str
    kernels: list[str]
    files: list[str]  # that lose a kernel
    offered_for: list[str]  # the files whose partials have one


class Review(Struct, kw_only=True):
    title: str = "Nightly merge"
    is_release: bool = True
    changes: list[FileChange] = []
    skipped: list[str] = []  # the faults of inputs that were left out
    notes: list[str] = []
    findings: list[Finding] = []
    impacts: list[Impact] = []
    rebuild_reasons: list[str] | None = None  # why the library needs new code objects; None where that was not asked
    library_for: str | None = None  # the ROCm releases that can load the library, if there is one
    fitted: list[Fitted] | None = None
    bans: list[BanEffect] = []
    failed_gates: list[str] = []
