"""Results that name a solution by its index: what each index means in its library, and which result wins a size."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tunemerge.fit.indices import Indices, Located
from tunemerge.formats.index_results import IndexResult, Numbering
from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.workload import LIBRARY_NAMES
from tunemerge.library import nodes
from tunemerge.merging.ledger import Entry, Outcome, Reason, Served
from tunemerge.selection.installed import Installed
from tunemerge.selection.predicates import UnknownPredicateError, holds
from tunemerge.selection.requests import NotOffered, Request
from tunemerge.selection.runnable import OF_THE_SIZE, can_run
from tunemerge.tuning.named_unprinted import with_unprinted
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted, first_few

_FIRST_NEGATIVE = -11  # the number of index 0, where rocBLAS counts downwards
_COUNTS_DOWN_SINCE = (5, 1)  # the earliest version of rocBLAS itself that was seen to
_FAULTS_SHOWN = 10
_NAME_SHOWN = 70  # characters
# These depend on the caller's scalars and strides, of which a result says too little.
_OF_THE_CALLER = frozenset(
    "AlphaValue BetaValue BetaOne BetaZero CDStridesEqual CEqualsD DeterministicMode StrideAEqual StrideBEqual "
    "StrideCEqual StrideDEqual".split()
)
_SAME_LIBRARY = "An index holds only in the library that gave it: give that one, which for `apply` may be --from."


class StatedGpu(NamedTuple):
    """What the user says of the hardware. A file's own word must agree."""

    architectures: Collection[str] = ()
    cu_count: int | None = None


class Named(NamedTuple):
    result: IndexResult
    source: str  # its file's name in the ledger
    solution: Located
    architecture: str
    cu_count: int | None

    @property
    def subject(self) -> tuple[object, ...]:
        """Equal for results that the runtime cannot tell apart."""
        call = self.result.call
        return self.architecture, self.cu_count, call.size, call.transposes, call.types, call.epilogue, call.is_strided

    def entry(self, outcome: Outcome, reason: Reason, detail: str = "") -> Entry:
        result, kernel = self.result, f"index {self.solution.solution_index}"
        size, words = result.call.size, reason.format(detail)
        return Entry(size, outcome, words, self.source, None, result.gflops, "", kernel, None, Served.NO, reason)


class Resolver:
    def __init__(self, indices: Indices, dialect: Dialect, gpu: StatedGpu, name: str = "") -> None:
        """`name` is what messages call the library, where that is not its folder."""
        self._indices, self._dialect, self._gpu = indices, dialect, gpu
        self._name = name or indices.install.folder
        self._installed = cache(lambda request: Installed.open(indices.install.folder, request))
        self.notes: list[str] = []

    def resolve(self, results: Mapping[str, Sequence[IndexResult]]) -> list[Named]:
        """`results` are by source. Raises `InputError` for each index that this library cannot have given."""
        wanted = [(source, *each) for source, own in sorted(results.items()) for each in self._ours(source, own)]
        located = self._indices.locate({index for _, _, index in wanted})
        named, faults = [], []
        for source, result, index in wanted:
            try:
                named.append(self._named(source, result, index, located.get(index, [])))
            except _NotOfThisLibrary as error:
                faults.append(f"{result.place}: {error}")
        if faults:
            raise InputError(*first_few(faults, _FAULTS_SHOWN, "{} more results are not of this library."))
        return named

    def _ours(self, source: str, results: Sequence[IndexResult]) -> Iterator[tuple[IndexResult, int]]:
        """The results that name a solution of this kind of library, each with its index."""
        counts_down = any(map(_shows_negative_numbering, results))
        passed_over: Counter[str] = Counter()
        for result in results:
            meaning = _meaning(result, counts_down, self._gpu)
            architecture = result.origin.architecture
            if isinstance(meaning, str):
                passed_over[meaning] += 1
            elif meaning[0] != self._dialect:
                passed_over[f"whose solution is {LIBRARY_NAMES[meaning[0]]}'s, for that library's own folder"] += 1
            elif result.failed_verification:
                passed_over["whose solution failed verification"] += 1
            elif result.is_cut_short:
                passed_over["whose search did not finish"] += 1
            elif architecture and self._is_left_out(architecture, results):
                passed_over[f"for {architecture}"] += 1
            else:
                yield result, meaning[1]
        self.notes += [f"{source}: passed over {counted(count, 'result')} {why}." for why, count in passed_over.items()]

    def _is_left_out(self, architecture: str, results: Sequence[IndexResult]) -> bool:
        """A table may hold results for several GPUs. One that has none for the chosen GPU is the wrong file."""
        chosen = self._gpu.architectures
        return architecture not in chosen and any(each.origin.architecture in chosen for each in results)

    def _named(self, source: str, result: IndexResult, index: int, meanings: Sequence[Located]) -> Named:
        if not meanings:
            raise _NotOfThisLibrary(f"names solution {index}, which {self._name} lacks. {_SAME_LIBRARY}")
        stated, chosen = result.origin.architecture, self._gpu.architectures
        if stated and chosen and stated not in chosen:
            raise _NotOfThisLibrary(f"was tuned on {stated}, and not on {', '.join(chosen)}. Name that architecture.")
        cu_count = self._gpu.cu_count or result.origin.cu_count
        if result.origin.cu_count not in (None, cu_count):
            raise _NotOfThisLibrary(f"was tuned on {result.origin.cu_count} CUs, and not on {cu_count}. Correct that.")
        architecture, solutions = self._on_architecture(index, meanings, [stated] if stated else chosen)
        complaints = []
        for solution in solutions:
            own_count = solution.place.hardware.get("CUCount")
            named = Named(
                with_unprinted(result, solution.record), source, solution, architecture, cu_count or own_count
            )
            if own_count not in (None, named.cu_count):
                complaints.append(f"is for GPUs with {own_count} CUs")
            elif complaint := self._complaint(named):
                complaints.append(complaint)
            else:
                return named
        raise _NotOfThisLibrary(f"solution {index} of {self._name} {complaints[0]}. {_SAME_LIBRARY}")

    def _on_architecture(
        self, index: int, meanings: Sequence[Located], wanted: Collection[str]
    ) -> tuple[str, list[Located]]:
        by_architecture = defaultdict(list)
        for each in meanings:
            for architecture in [each.place.architecture] if each.place.architecture else wanted:
                by_architecture[architecture].append(each)
        possible = sorted(name for name in by_architecture if name in wanted or not wanted)
        if len(possible) == 1:
            return possible[0], by_architecture[possible[0]]
        if possible or not by_architecture:
            raise _NotOfThisLibrary(f"solution {index} could be for several GPUs. Give the one with --architecture.")
        raise _NotOfThisLibrary(
            f"solution {index} of {self._name} is for {', '.join(sorted(by_architecture))}, and not for "
            f"{', '.join(wanted)}. {_SAME_LIBRARY}"
        )

    def _complaint(self, named: Named) -> str | None:
        """Why the solution cannot be the one that the result means."""
        result, record = named.result, named.solution.record
        names = (record["name"], record.get("kernelName", record["name"]))
        for given in (result.solution_name, result.kernel_name):
            if given and given not in names:
                return f"has another name than the result's, {given[:_NAME_SHOWN]}..."
        try:
            call = call_of(named, self._installed(Request(named.architecture, cu_count=named.cu_count)))
        except NotOffered as error:
            return f"cannot be for this call, since the library {error}".rstrip(".")
        if refusing := refusing_condition(named, call):
            return f"is for another problem type: its {refusing} does not fit the call"
        return None


class _NotOfThisLibrary(Exception):
    pass


def _shows_negative_numbering(result: IndexResult) -> bool:
    version = tuple(map(int, re.findall(r"\d{1,9}", result.origin.rocblas_version)[:2]))
    is_negative = result.numbering == Numbering.ROCBLAS and (result.number or 0) <= _FIRST_NEGATIVE
    return is_negative or version >= _COUNTS_DOWN_SINCE


def _meaning(result: IndexResult, counts_down: bool, gpu: StatedGpu) -> tuple[Dialect, int] | str:
    """The library and the index, or why there is none."""
    number = result.number
    if number is None or result.numbering in (Numbering.DEFAULT, Numbering.OTHER):
        return f"whose winner is of {result.backend}" if result.backend else "whose winner is the default"
    if result.numbering == Numbering.HIPBLASLT:
        return ("tensilelite", number) if number >= 0 else "whose winner is the default"
    if number <= _FIRST_NEGATIVE:
        return "tensile", _FIRST_NEGATIVE - number
    if number <= 0:
        return "whose winner is the default or a built-in kernel"
    # Where rocBLAS counts its own solutions downwards, or hands its calls on, a positive number is hipBLASLt's.
    architectures = [result.origin.architecture] if result.origin.architecture else gpu.architectures
    hands_on = bool(architectures) and all(name.startswith("gfx12") for name in architectures)
    is_handed_on = result.numbering == Numbering.ROCBLAS and (counts_down or hands_on)
    return "tensilelite" if is_handed_on else "tensile", number - 1


def call_of(named: Named, installed: Installed) -> Call:
    """Where a result does not say how its batch was passed, its solution does."""
    logged = named.result.call._replace(library=None)
    if logged.is_strided is None:
        logged = logged._replace(is_strided=bool(named.solution.record["problemType"]["stridedBatched"]))
    return installed.resolve(logged)[1]


def refusing_condition(named: Named, call: Call) -> str | None:
    """The tag of a condition on the problem type that the call does not meet."""
    sizes = np.array([named.result.call.size], np.int64)
    for condition in nodes.conditions_in(named.solution.record["problemPredicate"]):
        if condition["type"] not in OF_THE_SIZE | _OF_THE_CALLER:
            with suppress(UnknownPredicateError):
                if not np.all(holds(condition, call, sizes)):
                    return condition["type"]
    return None


def depends_on_the_caller(named: Named) -> bool:
    """Whether its solution asks for more than a first stride of 1, which every call has."""
    conditions = nodes.conditions_in(named.solution.record["problemPredicate"])
    return any(each["type"] in _OF_THE_CALLER - {"DeterministicMode"} and each.get("index") != 0 for each in conditions)


def can_run_its_size(named: Named, call: Call) -> bool:
    return bool(can_run(named.solution.record, call, np.array([named.result.call.size], np.int64))[0])


def winners_and_losers(named: Sequence[Named]) -> tuple[list[Named], list[tuple[Named, Entry]]]:
    """One result for each call. The fastest of one tool wins, and the timings of different tools never compete."""
    by_subject = defaultdict(list)
    for each in named:
        by_subject[each.subject].append(each)
    winners, losers = [], []
    for rivals in by_subject.values():
        winner, *others = sorted(rivals, key=_rank)
        winners.append(winner)
        losers += [(each, _lost(each, winner)) for each in others]
    return winners, losers


def _rank(named: Named) -> tuple[object, ...]:
    result = named.result
    return result.tool, -(result.gflops or 0), named.solution.solution_index, named.source, result.line


def _lost(loser: Named, winner: Named) -> Entry:
    ours, theirs = loser.result, winner.result
    if loser.solution.solution_index == winner.solution.solution_index:
        return loser.entry(Outcome.REJECTED, Reason.TIED_WITH_PARTIAL, winner.source)
    if ours.tool == theirs.tool and ours.gflops and theirs.gflops:
        reason = Reason.TIED_WITH_PARTIAL if ours.gflops == theirs.gflops else Reason.SLOWER_THAN_PARTIAL
        return loser.entry(Outcome.REJECTED, reason, winner.source)
    entry = loser.entry(Outcome.UNDECIDED, Reason.DISPUTED)
    return replace(entry, reason=f"{winner.source} names another solution, and no timings of one tool compare the two")
