"""What a change to a tree does to the sizes that nobody tuned, and to a workload's coverage."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import product

from tunemerge.compiler.build import Compiler
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.neighbours import may_answer_for
from tunemerge.review.coverage_change import CoverageChange
from tunemerge.review.records import Impact, Move
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.coverage import tile_finder
from tunemerge.runtime.coverage_records import GpuCoverage
from tunemerge.runtime.in_memory import selector_of_tree
from tunemerge.runtime.select import Choice
from tunemerge.util.cache import Key
from tunemerge.util.errors import InputError

_SIDES = (1, 8, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384)
SWEEP: list[Size] = [
    *((m, n, 1, k) for m, n, k in product(_SIDES, _SIDES, (16, 64, 256, 1024, 4096, 16384))),
    *((m, n, 1, k) for m, n, k in product((100, 1001, 5000), repeat=3)),
    *((m, n, 64, k) for m, n, k in product((32, 128, 512), repeat=3)),
]
_FAR = 8  # times larger or smaller than the size, in M, N or K
_FARTHER = 2  # times as far as the row before
_SMALLER_TILE = 4  # times less area


class _ImpactKey(Key, frozen=True):
    path: str
    trees: list[list[str]]  # the digests of the files that may answer, before and after
    workload: Sequence[WorkloadCall]
    target: str
    custom_kernels: str


def assess_change(
    compiler: Compiler,
    old: Sequence[LogicFile],
    new: Sequence[LogicFile],
    changed: Collection[str],
    calls: Mapping[WorkloadCall, int],
    *,
    share_of_gpus: slice = slice(None),
    may_not_compile: bool = False,
) -> tuple[list[Impact], list[GpuCoverage]]:
    """The impact of each changed file that can change a choice, and the coverage of the calls on each GPU.

    `old` and `new` are the files that each version builds. With `may_not_compile`, as for the logic of an installed
    release, a file that does not compile is no fault, and its impact is unknown.
    """
    impacts = []
    for _, file in sorted({file.path: file for file in (*old, *new) if file.path in changed}.items()):
        if file.header.kind == Kind.FREE_SIZE or file.header.size_length < GEMM_SIZE_LENGTH:
            continue
        try:
            impacts.append(_cached_impact(file, (old, new), compiler, list(calls)))
        except InputError:
            if not may_not_compile:
                raise
            impacts.append(Impact(file.path, 0, 0, [], f"its logic is beyond {compiler.target_name}"))
    if not calls:
        return impacts, []
    coverage = CoverageChange(compiler, old, new, calls)
    return impacts, coverage.on(coverage.gpus[share_of_gpus])


def _cached_impact(
    file: LogicFile, trees: Sequence[Sequence[LogicFile]], compiler: Compiler, workload: Sequence[WorkloadCall]
) -> Impact:
    near = [[each for each in tree if may_answer_for(each.header, file.header)] for tree in trees]
    digests = [[each.digest for each in tree] for tree in near]
    key = _ImpactKey(file.path, digests, workload, compiler.target_name, compiler.custom_kernels.digest)
    return compiler.cache.memo(key, Impact, partial(_impact, file, near, compiler, workload))


def _impact(
    file: LogicFile, trees: Sequence[Sequence[LogicFile]], compiler: Compiler, workload: Sequence[WorkloadCall]
) -> Impact:
    old, new = (selector_of_tree(compiler, tree) for tree in trees)
    call = ordinary_call(file.header, compiler.target)
    own = dict.fromkeys(each.size for each in workload if each.is_for(call))
    sizes = list(own | dict.fromkeys(SWEEP))
    tile_of = tile_finder()
    moves = []
    unknown = ""
    for size, before, after in zip(sizes, old.select(call, sizes), new.select(call, sizes), strict=True):
        unknown = unknown or before.unknown or after.unknown
        if before.name != after.name and not (before.unknown or after.unknown):
            old_tile, new_tile = tile_of(before), tile_of(after)
            flag = _flag(size, before, after, old_tile, new_tile)
            moves.append(Move(size, size in own, flag, before.row, after.row, old_tile, new_tile))
    return Impact(file.path, len(sizes), len(own), moves, unknown)


def _remoteness(size: Size, choice: Choice) -> float:
    """How many times larger or smaller than the size the chosen row is, in the worst of M, N and K."""
    if choice.table == Kind.RANGE:
        return 1
    pairs = zip((size[0], size[1], size[3]), (choice.row[0], choice.row[1], choice.row[-1]), strict=True)
    return max(max(pair) / max(min(pair), 1) for pair in pairs)


def _flag(size: Size, before: Choice, after: Choice, old_tile: Size, new_tile: Size) -> str:
    if after.index is None:
        return "no kernel any more"
    remoteness = _remoteness(size, after)
    if before.index is None or remoteness == 1:  # the size had no kernel, or has a row of its own
        return ""
    # Only the part of a tile that the size fills counts, so a thin size may take a thin tile.
    old_area, new_area = (min(size[0], tile[0]) * min(size[1], tile[1]) for tile in (old_tile, new_tile))
    flags = []
    if remoteness >= max(_FAR, _FARTHER * _remoteness(size, before)):
        flags.append("a row far from it in shape")
    if 0 < new_area * _SMALLER_TILE <= old_area:
        flags.append("a much smaller tile")
    return " and ".join(flags)
