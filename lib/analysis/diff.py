"""Comparing two versions of a logic file by meaning."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.size import Size
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.headers import header_differences
from tunemerge.logic.identity import parameter_changes
from tunemerge.logic.kernels import Kernel, first_positions, kernels_of
from tunemerge.logic.model import Logic, Row, is_measured
from tunemerge.merging.ledger import Entry, FileChange, KernelNote, Outcome, Proof, Status, Swap
from tunemerge.util.frozen import thaw


class _Side(NamedTuple):
    logic: Logic
    kernels: list[Kernel]

    @classmethod
    def of(cls, logic: Logic) -> "_Side":
        return cls(logic, kernels_of(logic))

    def marks(self) -> list[tuple[Size, str, Any]]:
        """Each row as what it means: its size without leading dimensions, its kernel and its efficiency."""
        length, ids = self.logic.header.size_length, [kernel.id for kernel in self.kernels]
        return [
            (row.size[:length], ids[row.position], "nan" if math.isnan(row.efficiency) else row.efficiency)
            for row in self.logic.rows
        ]


def compare(old: Logic | None, new: Logic | None, path: str) -> FileChange:
    """What changed in one file. Names, positions, order and layout do not count. None stands for no file."""
    either = new or old
    if either is None:
        raise ValueError("there is nothing to compare")
    header = either.header
    before, after = _Side.of(old or Logic(header=header)), _Side.of(new or Logic(header=header))
    entries = list(_row_changes(before, after))
    old_places, new_places = first_positions(before.kernels), first_positions(after.kernels)
    added = [_note(after.kernels[at], at) for key, at in new_places.items() if key not in old_places]
    removed = [_note(before.kernels[at], at) for key, at in old_places.items() if key not in new_places]
    header_changes = header_differences(before.logic.header, after.logic.header)
    for field in ("version", "devices", "quoted_architecture"):
        old_value, new_value = getattr(before.logic.header, field), getattr(header, field)
        if old_value != new_value:
            header_changes[field] = (old_value, new_value)
    if old and new and old.model != new.model:
        header_changes["model"] = ("old", "retrained")
    if old is None or new is None:
        status = Status.NEW if new else Status.REMOVED
    else:
        status = Status.CHANGED if entries or added or removed or header_changes else Status.UNCHANGED
    return FileChange(
        path=path,
        architecture=header.architecture,
        kind=header.kind,
        status=status,
        entries=entries,
        rows=(len(before.logic.rows), len(after.logic.rows)),
        solutions=(len(before.kernels), len(after.kernels)),
        kernels_added=added[::-1],
        kernels_removed=removed[::-1],
        swaps=_swaps(entries, before, after),
        positions=[
            (kernel.id, at, _new_place(kernel, at, after, new_places)) for at, kernel in enumerate(before.kernels)
        ],
        header_changes=header_changes,
    )


def _new_place(kernel: Kernel, position: int, after: _Side, places: dict[Any, int]) -> int | None:
    stays = position < len(after.kernels) and after.kernels[position].id == kernel.id
    return position if stays else places.get(kernel.identity)


def _note(kernel: Kernel, position: int) -> KernelNote:
    return KernelNote(kernel.id, position, kernel.solution.name, kernel.tile)


def _row_changes(before: _Side, after: _Side) -> Iterator[Entry]:
    marks = before.marks(), after.marks()
    if marks[0] == marks[1]:
        return
    counts = Counter(marks[0]), Counter(marks[1])
    # The rows that only one side has, grouped as they compete: by size, then by the calls that they serve.
    groups: dict[tuple[Size, Any], tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for which, side in enumerate((before, after)):
        surplus = counts[which] - counts[1 - which]
        for mark, row in zip(marks[which], side.logic.rows, strict=True):
            if surplus.get(mark):
                surplus[mark] -= 1
                groups[mark[0], side.kernels[row.position].needs][which].append(row)
    for (size, _), sides in sorted(groups.items(), key=lambda group: group[0][0]):
        ranked = (sorted(rows, key=lambda row: -row.efficiency if is_measured(row.efficiency) else 0) for rows in sides)
        for old, new in zip_longest(*ranked):
            old_id = before.kernels[old.position].id if old else ""
            new_id = after.kernels[new.position].id if new else ""
            efficiencies = (old.efficiency if old else None, new.efficiency if new else None)
            if old and new:
                reason = "same kernel, other efficiency" if old_id == new_id else "moved to another kernel"
                proof = Proof.of(old_id == new_id, old.efficiency, new.efficiency)
                yield Entry(size, Outcome.REPLACED, reason, "", *efficiencies, old_id, new_id, proof)
            else:
                yield Entry(size, Outcome.ADDED if new else Outcome.REMOVED, "", "", *efficiencies, old_id, new_id)


def _swaps(entries: list[Entry], before: _Side, after: _Side) -> list[Swap]:
    replaced = [entry for entry in entries if entry.outcome == Outcome.REPLACED]
    moves = Counter((entry.old_kernel, entry.new_kernel) for entry in replaced if entry.old_kernel != entry.new_kernel)
    identities = {kernel.id: kernel.identity for kernel in (*before.kernels, *after.kernels)}
    dialect = after.logic.header.dialect
    return [
        Swap(old, new, count, _spell(parameter_changes(identities[old], identities[new], dialect), dialect))
        for (old, new), count in moves.most_common()
    ]


def _spell(changes: dict[str, tuple[Any, Any]], dialect: Dialect) -> dict[str, tuple[str, str]]:
    """Tuning parameters first, then what follows from them."""
    tunable = solution_defaults(dialect)

    def text(value: Any) -> str:
        return "absent" if value is None else str(thaw(value))

    return {
        key: (text(changes[key][0]), text(changes[key][1]))
        for key in sorted(changes, key=lambda key: key not in tunable)
    }
