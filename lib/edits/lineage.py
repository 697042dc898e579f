"""Which solution of one version of a file is which of another, across renumbering and edits in place."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

from tunemerge.edits.conflicts import ThreeVersions
from tunemerge.gemm.size import Size
from tunemerge.logic.edit import used_positions
from tunemerge.logic.kernels import Fingerprint, Kernel, kernels_of
from tunemerge.logic.model import Logic, is_measured

_Served = frozenset[tuple[Size, float]]  # a kernel's sizes, each with its figure


class Copy(NamedTuple):
    """A solution, named alike in all versions."""

    lineage: int  # the same for a kernel and for what an edit in place made of it
    number: int  # a file may hold one kernel several times


class Sweep(NamedTuple):
    """An edit of most kernels of a file, such as for a new version of the generator."""

    keys: list[str]
    lineages: set[int]  # those that have no other change


class FileVersion:
    """One version of a file, with what each of its solutions is."""

    def __init__(self, logic: Logic, kernels: list[Kernel], identities: list[int], lineages: list[int]) -> None:
        self.logic, self.kernels = logic, kernels
        self.identities = identities  # by position: equal for equal kernels, in all versions
        self.lineages = lineages
        seen: Counter[int] = Counter()
        self.copies = []
        for lineage in lineages:
            self.copies.append(Copy(lineage, seen[lineage]))
            seen[lineage] += 1
        self.positions = {copy: position for position, copy in enumerate(self.copies)}

    def kernel(self, copy: Copy) -> Kernel | None:
        """The kernel of that very copy or, failing that, of the first of its lineage."""
        position = self.positions.get(copy, self.positions.get(Copy(copy.lineage, 0)))
        return None if position is None else self.kernels[position]

    def sweep(self, old: "FileVersion") -> "Sweep":
        """What this version has done to most of the old kernels that it has kept."""
        kept = [
            (copy.lineage, self.kernels[at], old.kernel(copy)) for copy, at in self.positions.items() if not copy.number
        ]
        changed = {
            lineage: set() if kernel.is_same(former) else {key for key, _ in kernel.identity ^ former.identity}
            for lineage, kernel, former in kept
            if former
        }
        counts = Counter(key for keys in changed.values() for key in keys)
        keys = {key for key, count in counts.items() if count > max(1, len(changed) / 2)}
        return Sweep(sorted(keys), {lineage for lineage, own in changed.items() if own and own <= keys})

    def edited_lineages(self) -> set[int]:
        return {lineage for lineage, own in zip(self.lineages, self.identities, strict=True) if lineage != own}

    def names(self) -> set[tuple[int, str]]:
        """Each lineage with each name that it has."""
        names = (kernel.solution.name for kernel in self.kernels)
        return {(lineage, name) for lineage, name in zip(self.lineages, names, strict=True) if name}

    def assignments(self) -> set[tuple[Size, int]]:
        """Each size with the lineage of its kernel."""
        return {(row.size, self.lineages[row.position]) for row in self.logic.rows}

    def reaches(self, other: "FileVersion", old: "FileVersion") -> set[tuple[Size, int]]:
        """The other side's new assignments, of kernels that this side has edited and that one has not, or not alike."""
        shared = set(other.identities)
        alike = {lineage for lineage, own in zip(self.lineages, self.identities, strict=True) if own in shared}
        if not (edited := self.edited_lineages() - alike):
            return set()
        return {each for each in other.assignments() - old.assignments() - self.assignments() if each[1] in edited}

    def unused(self) -> set[Copy]:
        used = used_positions(self.logic)
        return {copy for position, copy in enumerate(self.copies) if position not in used}


def trace(logics: ThreeVersions[Logic], held: Collection[Size] = ()) -> ThreeVersions[FileVersion]:
    """Follows each solution through the three versions.

    The kernel of a `held` size must stay as it is, so what the edit makes of it counts as another kernel.
    """
    numbers: dict[Fingerprint, int] = {}
    old_kernels = kernels_of(logics.old)

    def version(logic: Logic, fixed: Collection[Fingerprint] = ()) -> FileVersion:
        kernels = old_kernels if logic is logics.old else kernels_of(logic)
        identities = [numbers.setdefault(kernel.fingerprint, len(numbers)) for kernel in kernels]
        ancestors = edits_in_place(logics.old, old_kernels, logic, kernels)
        ancestors = {new: old for new, old in ancestors.items() if old not in fixed}
        lineages = [numbers[ancestors.get(kernel.fingerprint, kernel.fingerprint)] for kernel in kernels]
        return FileVersion(logic, kernels, identities, lineages)

    old = version(logics.old)
    base = version(logics.base)
    length = logics.base.header.size_length
    rows = [row for row in logics.base.rows if row.size[:length] in held] if held else []
    edited = version(logics.edited, {base.kernels[row.position].fingerprint for row in rows})
    return ThreeVersions(_without_doubt(base, edited, old), _without_doubt(edited, base, old), old)


def _without_doubt(side: FileVersion, other: FileVersion, old: FileVersion) -> FileVersion:
    """The side, in which a renamed kernel counts as another one if it would else get a new size of the other side.

    Rows that were pointed elsewhere by hand keep their figures too, and nobody has run that size on their new kernel.
    """
    if not (reached := {lineage for _, lineage in side.reaches(other, old)}):
        return side
    renamed = reached - {lineage for lineage, _ in side.names() & old.names()}
    pairs = zip(side.lineages, side.identities, strict=True)
    lineages = [own if lineage in renamed else lineage for lineage, own in pairs]
    return FileVersion(side.logic, side.kernels, side.identities, lineages)


def edits_in_place(
    old: Logic, old_kernels: list[Kernel], new: Logic, new_kernels: list[Kernel]
) -> dict[Fingerprint, Fingerprint]:
    """Each new kernel that is an old one with other parameters, with that old one.

    A place in the list proves nothing, since pruning gives a freed place to any kernel. A retune brings other names
    and figures, so the signs of an edit are a name that stays with one of its rows, or measured rows that all stay.
    """
    before = {kernel.fingerprint: kernel for kernel in old_kernels}
    after = {kernel.fingerprint: kernel for kernel in new_kernels}
    gone, come = before.keys() - after.keys(), after.keys() - before.keys()
    if not (gone and come):
        return {}
    old_rows, new_rows = _served(old, old_kernels, gone), _served(new, new_kernels, come)

    def name(fingerprint: Fingerprint) -> str:
        return (before.get(fingerprint) or after[fingerprint]).solution.name

    def rows(fingerprint: Fingerprint) -> _Served:
        return old_rows[fingerprint] if fingerprint in gone else new_rows[fingerprint]

    def rows_and_looks(fingerprint: Fingerprint) -> Hashable:
        figures = sum(figure > 0 for _, figure in rows(fingerprint))
        if figures > 1:
            return rows(fingerprint)
        # One figure may have been left as it was when its row was given another kernel by hand.
        looks = (figures and (before.get(fingerprint) or after[fingerprint]).tile) or name(fingerprint)
        return looks and (looks, rows(fingerprint))

    ancestors = _matches(gone, come, rows_and_looks)
    by_name = _matches(gone - set(ancestors.values()), come - ancestors.keys(), name)
    return ancestors | {to: of for to, of in by_name.items() if not rows(of) or not rows(of).isdisjoint(rows(to))}


def _served(logic: Logic, kernels: list[Kernel], wanted: Collection[Fingerprint]) -> dict[Fingerprint, _Served]:
    found: dict[Fingerprint, set[tuple[Size, float]]] = {fingerprint: set() for fingerprint in wanted}
    by_position = [found.get(kernel.fingerprint) for kernel in kernels]
    for row in logic.rows:
        if (own := by_position[row.position]) is not None:
            own.add((row.size, row.efficiency if is_measured(row.efficiency) else 0))
    return {fingerprint: frozenset(own) for fingerprint, own in found.items()}


def _matches(
    gone: set[Fingerprint], come: set[Fingerprint], sign: Callable[[Fingerprint], Hashable]
) -> dict[Fingerprint, Fingerprint]:
    """Pairs the kernels that share a sign with each other and with no third."""
    groups: dict[Hashable, list[Fingerprint]] = defaultdict(list)
    for fingerprint in (*gone, *come):
        groups[sign(fingerprint)].append(fingerprint)
    pairs = (group for shared, group in groups.items() if shared and len(group) == 2)
    return {second: first for first, second in pairs if first in gone and second in come}
