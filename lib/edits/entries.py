"""The ledger's entries for what an edit does to a size."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import Logic, Row
from tunemerge.merging.ledger import Entry, Outcome, Proof, Reason, Served

_UNCONTESTED = (
    Reason.NEW_SIZE,
    Reason.EDITED,
    Reason.KERNEL_EDITED,
    Reason.EDIT_REMOVES,
    Reason.IN_BASE,
    Reason.CONFLICT_TAKEN,
    Reason.CONFLICT_KEPT,
)


class KernelRow(NamedTuple):
    """A row with the kernel that it runs."""

    row: Row
    kernel: Kernel

    @property
    def mark(self) -> tuple[object, ...]:
        return self.row.size, self.kernel.fingerprint, repr(float(self.row.efficiency))


class EditCause(NamedTuple):
    source: str
    reason: Reason | None = None  # None where the edit is simply taken
    detail: str = ""


def changes(size: Size, before: Sequence[KernelRow], after: Sequence[KernelRow], cause: EditCause) -> Iterator[Entry]:
    source, reason, detail = cause
    for old, new in _differences(before, after):
        if old and not new:
            yield Entry.removal(size, old.row.efficiency, old.kernel.id, reason or Reason.EDIT_REMOVES, detail, source)
        elif old:
            yield _entry(size, Outcome.REPLACED, old, new).because(reason or Reason.EDITED, source, detail)
        else:
            yield _entry(size, Outcome.ADDED, old, new).because(reason or Reason.NEW_SIZE, source, detail)


def refusals(size: Size, kept: Sequence[KernelRow], offered: Sequence[KernelRow], cause: EditCause) -> Iterator[Entry]:
    """The entries for a size that the edit changes, and the merge does not.

    Without a reason, the base has that change.
    """
    source, reason, detail = cause
    if reason is None:
        yield from (_entry(size, Outcome.UNCHANGED, run, run).because(Reason.IN_BASE, source) for run in kept[:1])
        return
    for old, new in _differences(kept, offered):
        yield _entry(size, Outcome.REJECTED, old, new).because(reason, source, detail)


def whole_file_entries(before: Logic | None, after: Logic | None, cause: EditCause) -> list[Entry]:
    """The entries for a file that is added, replaced or removed as a whole."""
    runs: dict[Size, tuple[list[KernelRow], list[KernelRow]]] = defaultdict(lambda: ([], []))
    for side, logic in enumerate((before, after)):
        if logic:
            kernels = kernels_of(logic)
            for row in logic.rows:
                runs[row.size[: logic.header.size_length]][side].append(KernelRow(row, kernels[row.position]))
    return [entry for size in sorted(runs) for entry in changes(size, *runs[size], cause)]


def contested(ledger: Iterable[Entry]) -> Iterator[str]:
    """A line on each size that both sides changed, and that was settled with no conflict."""
    return (spell_entry(entry) for entry in ledger if entry.cause not in _UNCONTESTED)


def spell_entry(entry: Entry) -> str:
    sides = ((entry.old_kernel, entry.old_efficiency), (entry.new_kernel, entry.new_efficiency))
    old, new = (f"{kernel} at {efficiency}" if kernel else "no row" for kernel, efficiency in sides)
    return f"size {spell_size(entry.size)} {entry.outcome}: {old} -> {new}, {entry.reason}"


def _differences(
    first: Sequence[KernelRow], second: Sequence[KernelRow]
) -> Iterator[tuple[KernelRow | None, KernelRow | None]]:
    return zip_longest(_without(first, second), _without(second, first))


def _without(runs: Sequence[KernelRow], others: Sequence[KernelRow]) -> Iterator[KernelRow]:
    if not (runs and others):
        yield from runs
        return
    left = Counter(run.mark for run in others)
    for run in runs:
        left[run.mark] -= 1
        if left[run.mark] < 0:
            yield run


def _entry(size: Size, outcome: Outcome, old: KernelRow | None, new: KernelRow | None) -> Entry:
    proof = Proof.of(old.kernel.is_same(new.kernel), old.row.efficiency, new.row.efficiency) if old and new else None
    figures = (old.row.efficiency if old else None, new.row.efficiency if new else None)
    ids = (old.kernel.id if old else "", new.kernel.id if new else "")
    served = Served.NO if outcome == Outcome.REJECTED else Served.UNKNOWN
    return Entry(size, outcome, None, "", *figures, *ids, proof, served)
