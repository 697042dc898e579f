"""The merge of one solution's parameters, and of which solutions a file has in which order."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from tunemerge.edits.conflicts import Conflicts, ThreeVersions, is_same, merge_values, spell_kernel, spell_value
from tunemerge.edits.lineage import Copy, FileVersion
from tunemerge.gemm.size import spell_size
from tunemerge.logic.edit import adopt, edit_solution
from tunemerge.logic.kernels import Kernel, parameter_changes
from tunemerge.logic.model import Logic, Solution
from tunemerge.logic.text.layout import has_anchors
from tunemerge.util.frozen import FrozenMap, identical
from tunemerge.util.wording import listed

T = TypeVar("T", bound=Hashable)
_INDEX, _PROBLEM = "SolutionIndex", "ProblemType"
_KEYS_NAMED = 3


def interleaved(first: Sequence[T], second: Sequence[T]) -> list[T]:
    """The items of `first`, with each that only `second` has before the shared one that follows it, or at the end."""
    known = set(first)
    before: dict[T, list[T]] = {}
    waiting: list[T] = []
    for item in second:
        if item not in known:
            waiting.append(item)
        elif waiting:
            before[item], waiting = waiting, []
    return [each for item in first for each in (*before.get(item, ()), item)] + waiting


class Solutions:
    """Makes each solution of the merged file, when it is first asked for. `frame` is that file so far."""

    def __init__(self, versions: ThreeVersions[FileVersion], frame: Logic, conflicts: Conflicts) -> None:
        self._versions, self._frame, self._conflicts = versions, frame, conflicts
        self.in_conflict: set[int] = set()  # the lineages that both sides edited, in ways that clash
        self.sweeps = versions.map(lambda version: version.sweep(versions.old))
        self._made: dict[Copy, Kernel] = {}
        is_one_format = len({version.logic.header.format for version in versions}) == 1
        self._not_compared = (_INDEX,) if is_one_format else (_INDEX, _PROBLEM)
        self._problems: dict[tuple[int, int], Any] = {}

    def kernel(self, copy: Copy) -> Kernel:
        if copy not in self._made:
            base = self._versions.base.kernel(copy)
            solution = self._merge(copy)
            self._made[copy] = base if base and solution is base.solution else Kernel(solution, self._frame.header)
        return self._made[copy]

    def _merge(self, copy: Copy) -> Solution:
        base, edited, old = (version.kernel(copy) for version in self._versions)
        side = self._versions.base if base else self._versions.edited
        solution = (base or side.kernels[side.positions[copy]]).solution
        if not base or side.logic.header.format != self._frame.header.format:
            solution = adopt(solution, side.logic, self._frame)
        if not (base and edited and old):
            return self._with_merged_problem(solution, side.logic)
        if _are_written_alike(edited.solution, old.solution):  # as most are, and that needs no values
            return solution
        stated = ThreeVersions(base, edited, old).map(self._params)
        merged = self._merge_params(copy, ThreeVersions(base, edited, old), stated)
        if merged is stated.base:
            return solution
        changes = {key: value for key, value in merged.items() if not is_same(value, solution.params.get(key, ...))}
        removed = stated.base.keys() - merged.keys()
        if removed.isdisjoint(self._frame.defaults):
            return edit_solution(solution, changes, removed)
        # The file's default would fill the gap, so the writer must state the program's.
        kept = {key: value for key, value in solution.params.items() if key not in removed}
        return Solution(kept | changes, solution.written)

    def _params(self, kernel: Kernel) -> dict[str, Any]:
        params = dict(kernel.solution.params)
        for key in self._not_compared:
            params.pop(key, None)
        return params

    def _merge_params(
        self, copy: Copy, kernels: ThreeVersions[Kernel], stated: ThreeVersions[dict[str, Any]]
    ) -> Mapping[str, Any]:
        base, edited, old = kernels
        is_edit_of_meaning = not edited.is_same(old)
        clashing: list[str] = []

        def settle(keys: tuple[Any, ...], clash: ThreeVersions[Any]) -> Any:
            clashing.append(keys[0])
            return clash.edited if is_edit_of_meaning else clash.base

        merged: Mapping[str, Any] = merge_values(stated, settle)
        # Where one side only spelled the kernel anew, the other's names and derived keys are the true ones.
        if not is_edit_of_meaning or base.is_same(old):
            return merged
        if base.is_same(edited):
            return stated.base if clashing else merged
        # Two edits of one kernel would make a third that nobody has run, unless one of them is a sweep.
        is_swept = any(copy.lineage in sweep.lineages for sweep in self.sweeps)
        is_one_sides = Kernel(Solution(merged), self._frame.header).fingerprint in (
            base.fingerprint,
            edited.fingerprint,
        )
        if not clashing and (is_swept or is_one_sides):
            return merged
        if copy.lineage not in self.in_conflict:  # or another copy of it has been named
            self.in_conflict.add(copy.lineage)
            self._conflicts.add(self._subject(old), _spell_edit(base, old), _spell_edit(edited, old))
        return self._conflicts.side(stated)

    def _subject(self, kernel: Kernel) -> str:
        old = self._versions.old
        own = {position for position, other in enumerate(old.kernels) if other.is_same(kernel)}
        sizes = [spell_size(row.size) for row in old.logic.rows if row.position in own]
        return f"kernel {kernel.id}" + (f" of size {listed(sizes, _KEYS_NAMED)}" if sizes else "")

    def _with_merged_problem(self, solution: Solution, source: Logic) -> Solution:
        """The solution with the merged problem type.

        A solution that only one side has follows what the other side did to the header's problem type.
        """
        frame, own = self._frame, solution.params.get(_PROBLEM)
        if not isinstance(own, FrozenMap) or is_same(source.header.problem, frame.header.problem):
            return solution
        if (id(own), id(source)) not in self._problems:  # the solutions of a file nearly always share one
            values = ThreeVersions(own, frame.header.problem, source.header.problem)
            self._problems[id(own), id(source)] = merge_values(values, lambda _, clash: clash.edited)
        return edit_solution(solution, {_PROBLEM: self._problems[id(own), id(source)]})

    def wanted(self) -> set[Copy]:
        """The solutions that neither side has removed."""
        base, edited, old = (set(version.copies) for version in self._versions)
        return (base & edited) | ((base | edited) - old)

    def stand_ins(self, used: Iterable[Copy]) -> dict[Copy, Copy]:
        """The solution for each one that is pointed at. A kernel gets a second copy only where the edit gave it one.

        Copies that are one by today's defaults may have been two kernels to the generator of their time.
        """
        base = self._versions.base
        kept = {copy for copy in self.wanted() if copy in base.positions or copy.number}
        in_base = {kernel.fingerprint: copy for kernel, copy in zip(base.kernels, base.copies, strict=True)}

        def stand_in(copy: Copy) -> Copy:
            if copy in kept:
                return copy
            first = Copy(copy.lineage, 0)
            twin = None if first in base.positions else in_base.get(self.kernel(first).fingerprint)
            return twin if twin and self.kernel(twin).is_same(self.kernel(first)) else first

        return {copy: stand_in(copy) for copy in used}

    def beside_a_table(self, used: Collection[Copy]) -> list[Copy]:
        """The solutions in use, and those that a side holds with no row.

        As in pruning, the last move into freed places.
        """
        base, edited, _ = self._versions
        kept = {*used, *(self.wanted() & (base.unused() | edited.unused()))}
        copies = base.copies + [copy for copy in edited.copies if copy in kept and copy not in base.positions]
        last = (copy for copy in copies[len(kept) :] if copy in kept)
        return [copy if copy in kept else next(last) for copy in copies[: len(kept)]]

    def plain_list(self) -> list[Copy]:
        """The solutions of a file with no table. The runtime takes the first that fits, so their order counts."""
        wanted = self.wanted()
        wanted |= {copy for copy in self._versions.old.copies if copy not in wanted and self._stays_in_conflict(copy)}
        base, edited, old = self._versions.map(lambda version: version.copies)
        common = set(base) & set(edited) & set(old)
        orders = ThreeVersions(base, edited, old).map(lambda copies: [copy for copy in copies if copy in common])
        follows_edit = orders.edited not in (orders.old, orders.base)
        if follows_edit and orders.base != orders.old:
            self._conflicts.add("the order of the solutions", "changed it", "changed it in another way")
            follows_edit = self._conflicts.takes_edit
        first, second = (edited, base) if follows_edit else (base, edited)
        return [copy for copy in interleaved(first, second) if copy in wanted]

    def _stays_in_conflict(self, copy: Copy) -> bool:
        """Whether a solution that one side has removed stays, since the other has edited it and gets its way."""
        kernels = self._versions.map(lambda version: version.kernel(copy))
        base, edited, old = kernels
        left = base or edited
        if old is None or left is None or (base and edited) or left.is_same(old):
            return False
        spelled = kernels.map(lambda kernel: f"made it {spell_kernel(kernel)}" if kernel else "removed it")
        self._conflicts.add(self._subject(old), spelled.base, spelled.edited)
        return self._conflicts.side(kernels) is not None

    def numbered(self, copies: Sequence[Copy]) -> tuple[Solution, ...]:
        """The solutions with their indices. Those that keep their place keep their index too, whatever it is."""
        places = self._versions.base.positions
        solutions = (self.kernel(copy).solution for copy in copies)
        return tuple(
            solution if places.get(copy) == position else edit_solution(solution, {_INDEX: position})
            for position, (copy, solution) in enumerate(zip(copies, solutions, strict=True))
        )


def _are_written_alike(first: Solution, second: Solution) -> bool:
    """Whether their text alone shows them to be equal."""
    if not (first.text and first.written and second.written) or first.text != second.text:
        return False
    return identical(first.written.defaults, second.written.defaults) and not has_anchors(first.text)


def _spell_edit(kernel: Kernel, old: Kernel) -> str:
    changes = parameter_changes(old, kernel)
    settings = [f"{key} {spell_value(value)}" for key, (_, value) in changes.items()]
    return f"{spell_kernel(kernel)} with {listed(settings, _KEYS_NAMED)}"
