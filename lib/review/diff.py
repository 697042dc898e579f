"""Comparing two versions of a logic file by meaning."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.headers import header_differences
from tunemerge.logic.kernels import Kernel, first_positions, kernels_of, parameter_changes
from tunemerge.logic.model import Header, Logic, Row, is_measured
from tunemerge.merging.ledger import Entry, FileChange, KernelNote, Outcome, Proof, Remark, Status, Swap
from tunemerge.util.frozen import thaw

Moves = list[tuple[str, str, int]]  # the ids of an old and a new kernel, and how many rows go from one to the other
_OF_THE_TILE = frozenset(
    "MacroTile0 MacroTile1 DepthU MatrixInstruction MIBlock MIWaveGroup MIWaveTile ThreadTile WorkGroup".split()
)


class _Side(NamedTuple):
    logic: Logic
    kernels: list[Kernel]
    exists: bool

    @classmethod
    def of(cls, logic: Logic | None, header: Header) -> "_Side":
        return cls(logic, kernels_of(logic), True) if logic else cls(Logic(header=header), [], False)

    def marks(self) -> list[tuple[Size, str, Any]]:
        """Each row as what it means: its size without leading dimensions, its kernel and its efficiency."""
        length, ids = self.logic.header.size_length, [kernel.id for kernel in self.kernels]
        return [
            (row.size[:length], ids[row.position], "nan" if math.isnan(row.efficiency) else row.efficiency)
            for row in self.logic.rows
        ]


def compare(old: Logic | None, new: Logic | None, path: str) -> FileChange:
    """What changed in one file. Names, positions, order and layout do not count. None stands for no file."""
    before, after = _sides(old, new)
    entries = list(_row_changes(before, after))
    moves = kernel_moves(entry for entry in entries if entry.outcome == Outcome.REPLACED)
    change = _outline(before, after, path, lambda: bool(entries))
    return replace(change, entries=entries, swaps=_swaps(moves, [*before.kernels, *after.kernels]))


def outline(old: Logic | None, new: Logic | None, path: str, moves: Moves, others: Sequence[Kernel]) -> FileChange:
    """What changed in a file that has a ledger already: no entries, and the swaps of that ledger's `moves`.

    `others` has the kernels of those moves that neither version has.
    """
    before, after = _sides(old, new)
    change = _outline(before, after, path, lambda: Counter(before.marks()) != Counter(after.marks()))
    return replace(change, swaps=_swaps(moves, [*others, *before.kernels, *after.kernels]))


def kernel_moves(entries: Iterable[Entry]) -> Moves:
    pairs = Counter((entry.old_kernel, entry.new_kernel) for entry in entries)
    return [(old, new, count) for (old, new), count in pairs.most_common() if old and new and old != new]


def _sides(old: Logic | None, new: Logic | None) -> tuple[_Side, _Side]:
    either = new or old
    if either is None:
        raise ValueError("there is nothing to compare")
    before, after = _Side.of(old, either.header), _Side.of(new, either.header)
    if before.logic.header == after.logic.header:  # most solutions stay as they are, and an identity is costly
        for at, (was, now) in enumerate(zip(before.kernels, after.kernels, strict=False)):
            if was.solution.params == now.solution.params:
                after.kernels[at] = was
    return before, after


def _outline(before: _Side, after: _Side, path: str, do_rows_differ: Callable[[], bool]) -> FileChange:
    header = after.logic.header
    old_places, new_places = first_positions(before.kernels), first_positions(after.kernels)
    added = [_note(after.kernels[at], at) for key, at in new_places.items() if key not in old_places]
    removed = [_note(before.kernels[at], at) for key, at in old_places.items() if key not in new_places]
    header_changes = header_differences(before.logic.header, after.logic.header)
    for field in ("version", "devices", "quoted_architecture"):
        old_value, new_value = getattr(before.logic.header, field), getattr(header, field)
        if old_value != new_value:
            header_changes[field] = (old_value, new_value)
    if before.exists and after.exists and before.logic.model != after.logic.model:
        header_changes["model"] = ("old", "retrained")
    rows = (len(before.logic.rows), len(after.logic.rows))
    if not (before.exists and after.exists):
        status = Status.NEW if after.exists else Status.REMOVED
    elif added or removed or header_changes or rows[0] != rows[1] or do_rows_differ():
        status = Status.CHANGED
    else:
        status = Status.UNCHANGED
    return FileChange(
        path=path,
        architecture=header.architecture,
        kind=header.kind,
        status=status,
        entries=[],
        rows=rows,
        solutions=(len(before.kernels), len(after.kernels)),
        kernels_added=added[::-1],
        kernels_removed=removed[::-1],
        positions=[
            (kernel.id, at, _new_place(kernel, at, after, new_places)) for at, kernel in enumerate(before.kernels)
        ],
        header_changes=header_changes,
    )


def _new_place(kernel: Kernel, position: int, after: _Side, places: dict[Any, int]) -> int | None:
    stays = position < len(after.kernels) and after.kernels[position].id == kernel.id
    return position if stays else places.get(kernel.fingerprint)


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
                remark = Remark.OTHER_EFFICIENCY if old_id == new_id else Remark.OTHER_KERNEL
                proof = Proof.of(old_id == new_id, old.efficiency, new.efficiency)
                yield Entry(size, Outcome.REPLACED, None, "", *efficiencies, old_id, new_id, proof).remarking(remark)
            else:
                yield Entry(size, Outcome.ADDED if new else Outcome.REMOVED, None, "", *efficiencies, old_id, new_id)


def _swaps(moves: Moves, kernels: Sequence[Kernel]) -> list[Swap]:
    by_id = {kernel.id: kernel for kernel in kernels} if moves else {}
    return [_swap(by_id[old], by_id[new], count) for old, new, count in moves if old in by_id and new in by_id]


def _swap(old: Kernel, new: Kernel, sizes: int) -> Swap:
    dialect = new.header.dialect
    parameters = _spell(parameter_changes(old, new), dialect)
    return Swap(old.id, new.id, sizes, parameters, (old.tile, new.tile))


def installed_swap(move: tuple[str, str, int], old: Mapping[str, Any], new: Mapping[str, Any]) -> Swap:
    """The swap between two records of a library. They keep the launch settings, and a name spells the rest."""
    before, after = (
        {**own["sizeMapping"], "in the name": _words_only_in(own["name"], other["name"])}
        for own, other in ((old, new), (new, old))
    )
    parameters = {
        key: (str(before.get(key, "absent")), str(after.get(key, "absent")))
        for key in before | after
        if before.get(key) != after.get(key)
    }
    old_tile, new_tile = (spell_size((*each["macroTile"][:2], each["depthU"])) for each in (before, after))
    return Swap(*move, parameters, (old_tile, new_tile))


def _words_only_in(name: str, other: str) -> str:
    own, shared = (re.split(r"_(?=\D)", each) for each in (name, other))  # a number goes on the word before it
    return " ".join(word for word in own if word not in shared)


def _spell(changes: dict[str, tuple[Any, Any]], dialect: Dialect) -> dict[str, tuple[str, str]]:
    """What shapes the tile comes first, then the other tuning parameters, and then what follows from them."""
    tunable = solution_defaults(dialect)

    def text(value: Any) -> str:
        return "absent" if value is None else str(thaw(value))

    return {
        key: (text(changes[key][0]), text(changes[key][1]))
        for key in sorted(changes, key=lambda key: (key not in _OF_THE_TILE, key not in tunable))
    }
