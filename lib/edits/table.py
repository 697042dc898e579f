"""The merge of a table, size by size."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tunemerge.edits.conflicts import Conflicts, ThreeVersions, spell_kernel
from tunemerge.edits.entries import EditCause, KernelRow, changes, refusals
from tunemerge.edits.lineage import Copy, FileVersion, Sweep
from tunemerge.edits.solutions import Solutions, interleaved
from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Row, is_measured
from tunemerge.merging.contest import decide
from tunemerge.merging.evidence import MergeSettings, Offer
from tunemerge.merging.ledger import WINNING, Entry, Outcome, Reason


class VersionRow(NamedTuple):
    """A row of one version."""

    row: Row
    version: FileVersion
    number: int

    @property
    def copy(self) -> Copy:
        return self.version.copies[self.row.position]

    @property
    def kernel(self) -> Kernel:
        return self.version.kernels[self.row.position]

    @property
    def figure(self) -> float | None:
        return None if math.isnan(self.row.efficiency) else self.row.efficiency

    @property
    def descent(self) -> tuple[Size, int, float | None]:
        """A key that is equal for rows that differ at most by an edit of their kernel in place."""
        return self.row.size, self.copy.lineage, self.figure

    @property
    def meaning(self) -> tuple[Size, int, float | None]:
        return self.row.size, self.version.identities[self.row.position], self.figure


Lines = list[VersionRow]


class _SizeOutcome(NamedTuple):
    lines: Lines  # the size's rows in the merged file
    reason: Reason | None = None  # None where the edit's rows are simply taken
    detail: str = ""


class TableMerge:
    """Decides each size that the edit touches. All other rows of the base stay as they are."""

    def __init__(
        self,
        versions: ThreeVersions[FileVersion],
        solutions: Solutions,
        conflicts: Conflicts,
        settings: MergeSettings,
        held: Mapping[Size, str],
    ) -> None:
        self._versions, self._solutions, self._conflicts, self._settings = versions, solutions, conflicts, settings
        short = versions.base.logic.header.size_length
        length = short if settings.trim else None
        self._keys = versions.map(lambda version: [row.size[:length] for row in version.logic.rows])
        touched = _touched_sizes(versions, self._keys)
        found = ThreeVersions(*map(_lines_by_size, versions, self._keys, [touched] * 3))
        self._lines = {size: ThreeVersions(*(own.get(size, []) for own in found)) for size in sorted(touched)}
        self._verdicts = {
            size: _SizeOutcome(lines.base, Reason.HELD, held[size[:short]])
            if size[:short] in held
            else self._decide(lines)
            for size, lines in self._lines.items()
        }

    def _decide(self, lines: ThreeVersions[Lines]) -> _SizeOutcome:
        meanings = lines.map(lambda own: [line.meaning for line in own])
        if meanings.edited in (meanings.old, meanings.base):
            return _SizeOutcome(lines.base)
        if meanings.base == meanings.old:
            return _SizeOutcome(lines.edited)
        descents = lines.map(lambda own: [line.descent for line in own])
        if descents.base == descents.edited:  # both edited the kernel, which is for `Solutions` to merge
            return _SizeOutcome(lines.base)
        if _have_same_slots(lines):
            verdicts = [
                self._decide(ThreeVersions([base], [edited], [old])) for base, edited, old in zip(*lines, strict=True)
            ]
            telling = next((verdict for verdict in verdicts if verdict.reason), verdicts[0])
            return telling._replace(lines=[line for verdict in verdicts for line in verdict.lines])
        sweeps = self._solutions.sweeps
        if descents.edited == descents.old and _gives_way(sweeps.edited, lines.base, lines.old):
            keeps_kernel = {line.copy.lineage for line in lines.base} == {line.copy.lineage for line in lines.old}
            return _SizeOutcome(lines.base, None if keeps_kernel else Reason.BASE_MOVED_ON)
        if descents.base == descents.old and _gives_way(sweeps.base, lines.edited, lines.old):
            return _SizeOutcome(lines.edited)
        return self._by_policy(lines) or self._conflict(lines)

    def _by_policy(self, lines: ThreeVersions[Lines]) -> _SizeOutcome | None:
        """The outcome that the merge policy gives a size, or None unless figures can settle it."""
        base, edited, old = lines.map(lambda own: {line.meaning for line in own})
        offered = [line for line in lines.edited if line.meaning not in old and line.meaning not in base]
        rivals = [line for line in lines.base if line.meaning not in old and line.meaning not in edited]
        if not (offered and rivals) or (old - edited) & base:
            return None
        is_one_kernel = len({line.kernel.fingerprint for line in offered + rivals}) == 1
        if not is_one_kernel and not _are_fresh(offered + rivals, lines.old):
            return None
        size, is_forced = offered[0].row.size, self._settings.policy == "forced"
        standing = {Offer(size, line.kernel, line.row.efficiency, number=line.number): line for line in lines.base}
        offers = {Offer(size, line.kernel, line.row.efficiency, is_forced=is_forced): line for line in offered}
        kind = self._versions.base.logic.header.kind
        decisions = list(decide(list(standing), list(offers), kind, self._settings))
        if any(decision.outcome == Outcome.UNDECIDED for decision in decisions):
            return None
        evicted = {offer for decision in decisions for offer in decision.evicted}
        kept = [line for offer, line in standing.items() if offer not in evicted]
        kept += [offers[decision.offer] for decision in decisions if decision.outcome in WINNING]
        return _SizeOutcome(kept, decisions[0].reason, decisions[0].detail)

    def _conflict(self, lines: ThreeVersions[Lines]) -> _SizeOutcome:
        size = (lines.base or lines.edited)[0].row.size
        self._conflicts.add(f"size {spell_size(size)}", _spell(lines.base), _spell(lines.edited), size)
        return _SizeOutcome(self._conflicts.side(lines), self._conflicts.reason)

    def rows(self) -> list[tuple[Row, Copy]]:
        """The merged rows. A changed row takes its forerunner's place, and a new one goes where the edit has it."""
        base = self._versions.base
        slots = [[(row, base.copies[row.position])] for row in base.logic.rows]
        new: dict[Size, list[tuple[Row, Copy]]] = {}
        for size, verdict in self._verdicts.items():
            before = self._lines[size].base
            kept = {line.descent: line.row for line in before}  # the base's own row keeps its text
            rows = [(kept.get(line.descent) or self._new_row(line), line.copy) for line in verdict.lines]
            for at, line in enumerate(before):
                slots[line.number] = rows[at : at + 1]
            if before:
                slots[before[-1].number] += rows[len(before) :]
            elif rows:
                new[size] = rows
        if not new:
            return [row for slot in slots for row in slot]
        numbers = dict(zip(self._keys.base, range(len(slots)), strict=True))
        numbers |= {size: len(slots) + at for at, size in enumerate(new)}
        in_edit = dict.fromkeys(numbers[size] for size in self._keys.edited if size in numbers)
        order = interleaved(range(len(slots)), list(in_edit))
        slots += new.values()
        return [row for number in order for row in slots[number]]

    def _new_row(self, line: VersionRow) -> Row:
        """The row of a line. It gets its position once the solutions are settled."""
        return Row(line.row.size, -1, line.row.efficiency if self._settings.keep_efficiency else 0.0)

    def entries(self, source: str) -> Iterator[Entry]:
        for size, verdict in self._verdicts.items():
            lines = self._lines[size]
            base, edited, _ = lines.map(lambda own: [KernelRow(line.row, line.kernel) for line in own])
            after = [KernelRow(line.row, self._solutions.kernel(line.copy)) for line in verdict.lines]
            cause = EditCause(source, verdict.reason, verdict.detail)
            if any(line.copy.lineage in self._solutions.in_conflict for line in verdict.lines):
                cause = EditCause(source, self._conflicts.reason)
            is_in_place = [line.descent for line in verdict.lines] == [line.descent for line in lines.base]
            in_place = EditCause(source, Reason.KERNEL_EDITED) if is_in_place and not cause.reason else cause
            if found := list(changes(size, base, after, in_place)):
                yield from found
            elif lines.edited or lines.old:
                yield from refusals(size, base, edited, cause)


def _touched_sizes(versions: ThreeVersions[FileVersion], keys: ThreeVersions[list[Size]]) -> set[Size]:
    """The sizes that the edit changed, and those that the base has given a kernel which the edit changed."""
    base, edited, old = versions
    after, before = _meanings(edited, keys.edited), _meanings(old, keys.old)
    touched = {size for size, meaning in after.items() if before.get(size) != meaning} | (before.keys() - after.keys())
    if changed := edited.edited_lineages():
        rows = zip(keys.base, base.logic.rows, strict=True)
        touched |= {size for size, row in rows if base.lineages[row.position] in changed}
    return touched


def _meanings(version: FileVersion, keys: Sequence[Size]) -> dict[Size, list[object]]:
    """What `Line.meaning` tells of each size's rows, at a fraction of the cost."""
    identities = version.identities
    found: dict[Size, list[object]] = {}
    for size, row in zip(keys, version.logic.rows, strict=True):
        figure = None if math.isnan(row.efficiency) else row.efficiency
        found.setdefault(size, []).extend((row.size, identities[row.position], figure))
    return found


def _lines_by_size(version: FileVersion, keys: Sequence[Size], wanted: set[Size]) -> dict[Size, Lines]:
    found = defaultdict(list)
    for number, size in enumerate(keys):
        if size in wanted:
            found[size].append(VersionRow(version.logic.rows[number], version, number))
    return found


def _have_same_slots(lines: ThreeVersions[Lines]) -> bool:
    """Whether the size has several rows, for other calls or leading dimensions, and all versions have the same ones."""
    base, edited, old = lines.map(lambda own: [(line.row.size, line.kernel.needs) for line in own])
    return len(old) > 1 and base == edited == old


def _are_fresh(lines: Lines, old: Lines) -> bool:
    """Whether their figures were measured. One that stayed while the kernel changed was only copied."""
    known = {line.figure for line in old}
    return all(is_measured(line.row.efficiency) and line.figure not in known for line in lines)


def _gives_way(sweep: Sweep, others: Lines, old: Lines) -> bool:
    """Whether a side that only edited a size's kernel in place yields to the other side's rows for it.

    It does if the other side has kept that kernel, or has measured another. A sweep also yields to a removal.
    """
    lineages = {line.copy.lineage for line in old}
    if not others:
        return lineages <= sweep.lineages
    return _are_fresh([line for line in others if line.copy.lineage not in lineages], old)


def _spell(lines: Lines) -> str:
    return " and ".join(f"{spell_kernel(line.kernel)} at {line.row.efficiency}" for line in lines) or "no row"
