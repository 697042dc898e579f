"""What a change to a table does to the sizes that nobody tuned."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import product

from tunemerge.compiler.build import Compiler
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.neighbours import may_answer_for
from tunemerge.review.records import Impact, Move
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.coverage import tile_finder
from tunemerge.runtime.in_memory import Contents, FileInMemory, contents_of, selector_of
from tunemerge.runtime.select import Choice, Selector
from tunemerge.util.cache import Key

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


class Impacts:
    """Compares selection in two versions of a tree, given the files that each builds."""

    def __init__(
        self, compiler: Compiler, old: Sequence[LogicFile], new: Sequence[LogicFile], workload: Sequence[WorkloadCall]
    ) -> None:
        self._compiler, self._trees, self._workload = compiler, (old, new), workload

    def of(self, changed: Collection[str]) -> list[Impact]:
        """For each changed file that can change a choice."""
        by_path = {file.path: file for tree in self._trees for file in tree if file.path in changed}
        tables = [
            file for file in by_path.values() if file.header.kind != Kind.FREE_SIZE and file.header.size_length >= 4
        ]
        compiler = self._compiler
        impacts = []
        for file in sorted(tables, key=lambda file: file.path):
            trees = [[each for each in tree if may_answer_for(each.header, file.header)] for tree in self._trees]
            digests = [[each.digest for each in tree] for tree in trees]
            key = _ImpactKey(file.path, digests, self._workload, compiler.target_name, compiler.custom_kernels.digest)
            impacts.append(compiler.cache.memo(key, Impact, partial(_impact, file, trees, compiler, self._workload)))
        return impacts


def tree_selector(compiler: Compiler, tree: Sequence[LogicFile]) -> Selector:
    """A selector for the library that these files would give."""

    def read(file: LogicFile) -> Contents:
        return contents_of(compiler.unit(file), file.header, compiler.target)

    files = [FileInMemory(file.location, file.header, partial(read, file)) for file in tree]
    return selector_of(files, compiler.target)


def _impact(
    file: LogicFile, trees: Sequence[Sequence[LogicFile]], compiler: Compiler, workload: Sequence[WorkloadCall]
) -> Impact:
    old, new = (tree_selector(compiler, tree) for tree in trees)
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
