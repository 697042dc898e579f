"""Reading the files of one merge, and leaving out the partials that cannot take part in it."""

import functools
from collections.abc import Iterable, Mapping, Sequence, Set
from copy import copy
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler.unit import translate
from tunemerge.gemm.kind import MODEL_KINDS, TABLE_KINDS
from tunemerge.gemm.problem import describe
from tunemerge.logic.headers import foreign_solutions, header_differences
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.logic.table import Table
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Bans, Hits, joined
from tunemerge.merging.holds import HeldRows
from tunemerge.merging.neighbours import Surroundings
from tunemerge.merging.pairing import Pair
from tunemerge.merging.partials import KernelsOfMerge, Partial
from tunemerge.merging.prune import remove_solutions
from tunemerge.targets.registry import targets_of
from tunemerge.util.cache import Cache
from tunemerge.util.errors import InputError

Skipped = dict[str, list[str]]  # by source, the faults of a partial that is left out


class ReadPair(Struct, frozen=True):
    """A `Pair` in memory."""

    path: str
    header: Header
    base: Table | None  # None for a new file
    partials: Sequence[Partial]
    skipped: Skipped = {}
    banned: Hits = Hits()  # the kernels that are marked in the partials

    @classmethod
    def of(cls, base: Table, partials: Sequence[Partial]) -> "ReadPair":
        return cls(base.path, base.header, base, partials)


class Screened(NamedTuple):
    """A base, and the partials that may take part in its merge."""

    kernels: KernelsOfMerge
    partials: list[Partial]
    skipped: Skipped
    banned: Hits

    @property
    def base(self) -> Table:
        return self.kernels.base

    def over(self, merged: Table) -> "Screened":
        """The same partials and their kernels, with the result of their merge as the base."""
        kernels = copy(self.kernels)
        kernels.base = merged
        return self._replace(kernels=kernels)

    def without(self, faults: Mapping[Partial, list[str]]) -> "Screened":
        kept = [partial for partial in self.partials if partial not in faults]
        return self._replace(partials=kept, skipped=_with_faults(self.skipped, faults))


def _with_faults(skipped: Skipped, faults: Mapping[Partial, list[str]]) -> Skipped:
    skipped = dict(skipped)
    for partial, found in faults.items():
        skipped[partial.source] = skipped.get(partial.source, []) + found
    return skipped


def read_pair(pair: Pair | ReadPair, held: Mapping[str, HeldRows], cache: Cache | None = None) -> ReadPair:
    """Raises `InputError` if the base cannot be read, with the faults of the partials too."""
    if isinstance(pair, ReadPair):
        return pair
    base, base_faults, partials, skipped = None, [], [], {}
    try:
        base = Table.of(pair.base.load(cache)) if pair.base else None
    except InputError as error:
        base_faults = list(error.faults)
    seen: dict[str, Solution] = {}
    for incoming in pair.partials:
        file, source = incoming.file, incoming.settings
        try:
            logic = _without_bulk(replace(file.load(cache), header=file.header), seen)
        except InputError as error:
            skipped[file.path] = list(error.faults)
        else:
            whole, sizes = held.get(file.path, HeldRows())
            partials.append(Partial(logic, file.path, source.efficiency_scale, whole, sizes, source.policy))
    if base_faults:
        raise InputError(*base_faults, *(fault for found in skipped.values() for fault in found))
    return ReadPair(pair.path, pair.header, base, partials, skipped)


def _without_bulk(logic: Logic, seen: dict[str, Solution]) -> Logic:
    """All partials of a file are held at once, so they share their equal solutions and let go of their text."""
    if logic.origin is None or not logic.origin.regular or logic.defaults:
        return logic
    solutions = [seen.setdefault(each.text, each) if each.text else each for each in logic.solutions]
    return replace(logic, solutions=tuple(solutions), origin=None)


def with_bans(read: ReadPair, bans: Bans) -> ReadPair:
    """Marks the partials' banned kernels."""
    if not bans:
        return read
    partials, banned = [], Hits()
    for partial in read.partials:
        kernels = kernels_of(partial.logic)
        hits = bans.hits(kernels)
        partials.append(replace(partial, banned=bans.reasons(kernels, hits)))
        banned = joined(banned, hits)
    return replace(read, partials=partials, banned=banned)


def screen(read: ReadPair) -> Screened:
    """Gives a new file an empty base, and leaves out each partial that does not belong to its base."""
    models = [each.logic for each in read.partials] or [Logic(header=read.header)]
    base = read.base or Table.of(empty_like(models, read.path))
    foreign = {each: found for each in read.partials if (found := _why_it_is_foreign(each.logic, base))}
    return Screened(KernelsOfMerge(base), list(read.partials), read.skipped, read.banned).without(foreign)


def _why_it_is_foreign(logic: Logic, base: Table) -> list[str]:
    if differences := header_differences(logic.header, base.header):
        return [f"{logic.path}: does not belong to {base.path} ({describe(differences)}). Merge it into its own file."]
    if logic.header.kind in MODEL_KINDS:
        return [f"{logic.path}: a {logic.header.kind} cannot be merged. Replace the base's file with it by hand."]
    return [f"{logic.path}: {fault}" for fault in foreign_solutions(logic)[:3]]


def without_unbuildable(read: ReadPair, surroundings: Surroundings, will_be_compiled: bool) -> ReadPair:
    """Refuses each partial under its own name, before a kernel of it can keep a file from compiling.

    Where nobody has said how the result is compiled, it is enough that some release can build the kernel. A base that
    none can build is older than our compiler, and takes partials like itself.
    """
    target = surroundings.target
    if not will_be_compiled and target.reason_to_leave_out(read.path, read.header, "lazy"):
        return read
    in_base = functools.cache(lambda: {kernel.fingerprint for kernel in read.base.kernels} if read.base else set())
    faults = {}
    for partial in read.partials:
        logic = partial.logic
        checked = set(range(len(logic.solutions))) - set(partial.banned)
        if not will_be_compiled:
            checked = {at for at in checked if _can_be_checked(logic.solutions[at], surroundings)}
        in_use = checked.intersection(_positions_in_use(logic))
        in_use = {at for at in in_use if not _is_in_place(logic.solutions[at], at, read.base)}
        new = {at for at in in_use if Kernel(logic.solutions[at], logic.header).fingerprint not in in_base()}
        if (new or will_be_compiled) and _why_it_fails(logic, new, surroundings, will_be_compiled):
            faults[partial] = _why_it_fails(logic, checked, surroundings, will_be_compiled)  # with the file's positions
    if not faults or not (will_be_compiled or _base_builds(read, surroundings)):
        return read
    kept = [partial for partial in read.partials if partial not in faults]
    return replace(read, partials=kept, skipped=_with_faults(read.skipped, faults))


def _is_in_place(solution: Solution, position: int, base: Table | None) -> bool:
    """Whether the base has these very parameters there, as when the partial is an edited copy. That is quick to see."""
    kernels = base.kernels if base and base.logic else ()
    return position < len(kernels) and kernels[position].solution.params == solution.params


def _why_it_fails(logic: Logic, positions: Set[int], surroundings: Surroundings, has_one_target: bool) -> list[str]:
    """The faults of compiling these of its solutions."""
    target, others = surroundings.target, set(range(len(logic.solutions))) - positions
    logic = remove_solutions(replace(logic, rows=()), others)
    faults: list[str] = []
    for each in [target] if has_one_target else dict.fromkeys([target, *targets_of(target.dialect)]):
        try:
            translate(logic, each, surroundings.custom_kernels)
            return []
        except InputError as error:
            faults = faults or list(error.faults)
    return faults


def _base_builds(read: ReadPair, surroundings: Surroundings) -> bool:
    """Whether some release can compile the base. For a new file, a neighbour stands for it."""
    base = read.base or next(iter(surroundings.files), None)
    logic = base.load(surroundings.cache) if isinstance(base, LogicFile) else base.logic if base else None
    if logic is None:
        return True
    positions = {at for at, each in enumerate(logic.solutions) if _has_its_source(each, surroundings)}
    return not _why_it_fails(logic, positions, surroundings, has_one_target=False)


def _positions_in_use(logic: Logic) -> Iterable[int]:
    return (row.position for row in logic.rows) if logic.header.kind in TABLE_KINDS else range(len(logic.solutions))


def _can_be_checked(solution: Solution, surroundings: Surroundings) -> bool:
    """A solution with neither a work group nor a source is a mere label, as in upstream's tests."""
    is_custom = bool(solution.params.get("CustomKernelName"))
    return _has_its_source(solution, surroundings) and (is_custom or "WorkGroup" in solution.params)


def _has_its_source(solution: Solution, surroundings: Surroundings) -> bool:
    return not solution.params.get("CustomKernelName") or surroundings.custom_kernels.folder is not None


def empty_like(partials: Sequence[Logic], path: str | None = None) -> Logic:
    """The base for partials that have none. Their order does not change it."""
    model = min(partials, key=lambda logic: (repr(logic.header), repr(logic.defaults)))
    return Logic(
        header=replace(model.header, quoted_architecture=None), defaults=model.defaults, path=path or model.path
    )
