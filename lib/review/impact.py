"""What a change to a tree does to the sizes that nobody compared, and to a workload's coverage."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from itertools import compress, product

import numpy as np
from msgspec.structs import replace

from tunemerge.compiler.build import Compiler
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import problem_key
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.library.record import SizeMapping
from tunemerge.logic.headers import subject_of
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.guard import probes
from tunemerge.merging.ledger import Entry, Proof
from tunemerge.merging.neighbours import may_answer_for
from tunemerge.merging.open_rows import listing_of
from tunemerge.review.coverage_change import CoverageChange
from tunemerge.review.records import Answer, Impact, Move, may_change_its_kernel
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.coverage_records import GpuCoverage
from tunemerge.runtime.in_memory import place_of, selector_of_tree
from tunemerge.runtime.predicates import Sizes
from tunemerge.runtime.requests import NOTHING_STATED, Program
from tunemerge.runtime.select import Choice, Choices
from tunemerge.runtime.time_model import MUCH_SLOWER, cu_count_of, estimated_time, split_of
from tunemerge.util.cache import Key
from tunemerge.util.errors import InputError

_SIDES = (1, 8, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384)
SWEEP: list[Size] = [
    *((m, n, 1, k) for m, n, k in product(_SIDES, _SIDES, (16, 64, 256, 1024, 4096, 16384))),
    *((m, n, 1, k) for m, n, k in product((100, 1001, 5000), repeat=3)),
    *((m, n, 64, k) for m, n, k in product((32, 128, 512), repeat=3)),
]
_Trees = Sequence[Sequence[LogicFile]]  # before and after


class _Question(Key, frozen=True):
    """What to ask the runtime about the changed files of one problem on one sort of hardware."""

    paths: list[str]
    trees: list[list[tuple[str, str]]]  # the paths and digests of the files that may answer, before and after
    workload: list[Size]
    sampled: list[Size]  # the workload's sizes and the standard ones
    uncompared: list[Size]  # the ledger's other sizes whose kernels may change, with no measurement of the two
    compared: list[Size]  # the sampled sizes that have such a measurement
    program: Program
    target: str
    custom_kernels: str


def assess_change(
    compiler: Compiler,
    old: Sequence[LogicFile],
    new: Sequence[LogicFile],
    changed: Collection[str],
    ledger_of: Callable[[str], Sequence[Entry]],
    calls: Mapping[WorkloadCall, int],
    *,
    share: slice = slice(None),
    may_not_compile: bool = False,
    program: Program = NOTHING_STATED,
) -> tuple[list[Impact], list[GpuCoverage]]:
    """The impact on each problem that has changed files, and the coverage of the calls on each GPU.

    `old` and `new` are the files that each version builds. With `may_not_compile`, as for the logic of an installed
    release, a file that does not compile is no fault, and its impact is unknown.
    """
    by_subject = defaultdict(list)
    for _, file in sorted({file.path: file for file in (*old, *new) if file.path in changed}.items()):
        if file.header.kind not in (Kind.FREE_SIZE, Kind.MESH_BASED) and file.header.size_length >= GEMM_SIZE_LENGTH:
            by_subject[subject_of(file.header)].append(file)
    impacts = []
    for files in list(by_subject.values())[share]:
        near = [[each for each in tree if may_answer_for(each.header, files[0].header)] for tree in (old, new)]
        try:
            question = _question(files, near, ledger_of, calls, program, compiler)
            impacts.append(compiler.cache.memo(question, Impact, partial(_impact, question, files, near, compiler)))
        except InputError:
            if not may_not_compile:
                raise
            impacts.append(Impact([file.path for file in files], unknown=f"its logic is beyond {compiler.target_name}"))
    if not calls:
        return impacts, []
    coverage = CoverageChange(compiler, old, new, calls, program)
    return impacts, coverage.on(coverage.gpus[share])


def _question(
    files: Sequence[LogicFile],
    trees: _Trees,
    ledger_of: Callable[[str], Sequence[Entry]],
    calls: Collection[WorkloadCall],
    program: Program,
    compiler: Compiler,
) -> _Question:
    call = ordinary_call(files[0].header, compiler.target)
    workload = dict.fromkeys(each.size for each in calls if each.is_for(call))
    sampled = workload | dict.fromkeys(SWEEP)
    compared: set[Size] = set()
    uncompared: set[Size] = set()
    has_captured = False
    for file in files:
        length, entries = file.header.size_length, ledger_of(file.path)
        has_captured = has_captured or any(entry.captured for entry in entries)
        for entry in filter(may_change_its_kernel, entries):
            is_measured = entry.proof == Proof.SAME_RUN or entry.gain_percent
            (compared if is_measured else uncompared).add(probes(entry.size[:length])[0])
    if has_captured:  # the ledger only counts the tuned sizes that a forced row takes, so all are tried
        subject = subject_of(files[0].header)
        for logic in (each.load() for each in trees[0] if subject_of(each.header) == subject):
            sampled |= {probes(row.size[: logic.header.size_length])[0]: None for row in logic.rows}
    return _Question(
        paths=[file.path for file in files],
        trees=[[(each.path, each.digest) for each in tree] for tree in trees],
        workload=list(workload),
        sampled=list(sampled),
        uncompared=sorted(uncompared - compared - sampled.keys()),
        compared=sorted(compared.intersection(sampled)),
        program=program,
        target=compiler.target_name,
        custom_kernels=compiler.custom_kernels.digest,
    )


class _Version:
    """What one version of a tree gives each size. A ledger can be long, so each solution is read only once."""

    def __init__(self, tree: Sequence[LogicFile], choices: Choices, sizes: Sizes, cu_count: int) -> None:
        self._tree, self._choices = tree, choices
        _, firsts, self._numbers = np.unique(choices.indices, return_index=True, return_inverse=True)
        distinct = [choices[at] for at in firsts]
        self._mappings = list(map(_mapping_of, distinct))
        self.names = np.array([choice.name for choice in distinct], object)[self._numbers]
        shapes = np.array([(*each.macro_tile[:2], each.depth_u, split_of(each)) for each in self._mappings])
        own = shapes[self._numbers]
        times = estimated_time(sizes, own[:, :2], own[:, 2], own[:, 3], cu_count)
        self.times = np.where(choices.indices < 0, math.inf, times)

    def answer(self, at: int) -> Answer:
        if (choice := self._choices[at]).index is None:
            return Answer()
        return Answer(self.place(at)[0].path, choice.row, self._mappings[self._numbers[at]].macro_tile[:2])

    def place(self, at: int) -> tuple[LogicFile, int]:
        """The file of a size's kernel, and the kernel's position there."""
        number, position = place_of(self._choices.indices.item(at))
        return self._tree[number], position


def _mapping_of(choice: Choice) -> SizeMapping:
    return (
        choice.library.record(choice.index).mapping() if choice.library and choice.index is not None else SizeMapping()
    )


def _impact(question: _Question, files: Sequence[LogicFile], trees: _Trees, compiler: Compiler) -> Impact:
    header, sizes, sampled = files[0].header, question.sampled + question.uncompared, len(question.sampled)
    call, array = question.program.makes(ordinary_call(header, compiler.target)), np.array(sizes, np.int64)
    before, after = (selector_of_tree(compiler, tree).choices(call, array) for tree in trees)
    cu_count = cu_count_of(call)
    old, new = _Version(trees[0], before, array, cu_count), _Version(trees[1], after, array, cu_count)
    is_known = before.are_known() & after.are_known()
    is_moved = is_known & (old.names != new.names)
    is_flagged = is_moved & (new.times >= MUCH_SLOWER * old.times)
    compared, workload = set(question.compared), set(question.workload)
    is_flagged[:sampled] &= [size not in compared for size in question.sampled]
    kernels_in = cache(lambda file: kernels_of(file.load()))
    problem = problem_key(header.problem, header.dialect)
    moves = []
    to_time: dict[str, list[Kernel]] = defaultdict(list)
    for at in np.flatnonzero(is_flagged | (is_moved & (np.arange(len(sizes)) < sampled))).tolist():
        was, now = old.answer(at), new.answer(at)
        path = next((each.path for each in (now, was) if each.path in question.paths), question.paths[0])
        move = Move(path, sizes[at], sizes[at] in workload, was, now)
        if is_flagged[at]:
            move = replace(move, estimates=(old.times.item(at), new.times.item(at)))
            places = [old.place(at), new.place(at)] if now.path else []
            # A run is for one problem, so it cannot time the kernel of another that also accepts the call.
            if places and all(problem_key(file.header.problem, header.dialect) == problem for file, _ in places):
                pair = [kernels_in(file)[position] for file, position in places]
                to_time[path] += pair
                move = replace(move, kernels=(pair[0].id, pair[1].id))
        moves.append(move)
    unknown = np.flatnonzero(~is_known)[:1]
    return Impact(
        paths=question.paths,
        sizes=len(sizes),
        sizes_moved=int(is_moved.sum()),
        workload_sizes=len(workload),
        moves=moves,
        unmoved=list(compress(sizes, (is_known & ~is_moved).tolist())),
        contested={
            file.path: dumps(listing_of(file.header, to_time[file.path]), file.path).decode()
            for file in files
            if file.path in to_time
        },
        unknown="".join(before[at].unknown or after[at].unknown for at in unknown),
    )
