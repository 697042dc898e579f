"""Which calls of a workload have a row of their own in a library."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.formats.calls import Workload
from tunemerge.gemm.call import Call
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.library.nodes import ANY_SIZE, empty_tree
from tunemerge.library.reader import Library, well_formed
from tunemerge.library.record import SizeMapping
from tunemerge.runtime.coverage_records import Match as Match
from tunemerge.runtime.logged_calls import LibraryOnGpu, OtherLibrary, choices_for
from tunemerge.runtime.requests import Ambiguous, NotOffered, ServedProblem
from tunemerge.runtime.select import Choice, Untabled
from tunemerge.runtime.time_model import estimated_seconds

_UNTABLED: dict[str, Match] = {
    Untabled.PREDICTED: Match.PREDICTED,
    Untabled.ARBITRARY: Match.ARBITRARY,
    Untabled.GEMV: Match.GEMV,
}


class Covered(Struct, kw_only=True, gc=False):
    """A call and its kernel. Calls with one kernel are one if only operands, such as leading dimensions, differ."""

    call: WorkloadCall  # the most frequent of them
    problem: str  # in words, with what the library settles
    calls: int
    share: float = 0  # of the workload's floating-point operations
    seconds: float = 0  # of all its calls; an estimate, unless `is_timed`
    is_timed: bool = False  # in the program, by a profiler
    match: Match
    choice: Choice
    reason: str = ""  # why there is no kernel, or it is not known
    offer: ServedProblem | None = None
    runtime_call: Call | None = None
    tile: Size = ()
    ran: Counter[int]  # the indices that the log says ran, with their counts

    @property
    def work(self) -> int:
        return self.call.flops * self.calls

    @property
    def transposes(self) -> str:
        return self.call.transposes or (self.offer.transposes if self.offer else "")

    @property
    def types(self) -> str:
        return str((self.offer.types if self.offer else self.call.types) or "")

    @property
    def fill(self) -> float | None:
        return fill_of(self.call.size, self.tile)

    @property
    def agrees(self) -> bool | None:
        """Whether the log's solution is the library's choice. None unless both name one."""
        if not self.ran or not self.match.is_followed:
            return None
        return set(self.ran) == {self.choice.index}


class CallTotal(Struct, frozen=True):
    distinct: int
    calls: int
    share: float


def cover(installed: LibraryOnGpu, workload: Workload) -> list[Covered]:
    """What the library makes of each call of a workload, with the most work first."""
    lines: dict[tuple[object, ...], Covered] = {}
    calls = [logged for logged, _ in workload.calls.most_common()]
    measured: dict[int, list[float]] = defaultdict(list)  # the seconds of one call, by the line's identity
    for logged, own in zip(calls, each_covered(installed, list(map(installed.completed, calls))), strict=True):
        # TunableOp's rows name no library, and may be the calls that a log has too.
        line = lines.setdefault((logged.size, own.problem, own.choice.index, own.match, own.reason), own)
        line.calls += workload.calls[logged]
        for ran, count in workload.ran.get(logged, {}).items():
            line.ran[ran.solution] += count
        if logged in workload.timed:
            measured[id(line)].append(workload.seconds[logged] / workload.timed[logged])
    work = sum(line.work for line in lines.values())
    tile_of = tile_finder()
    for line in lines.values():
        line.share = line.work / work if work else 0
        if line.match in (Match.PREDICTED, Match.ARBITRARY):
            line.choice = _as_logged(line.choice, line.ran)
            line.tile = tile_of(line.choice)
    _estimate_seconds(lines.values())
    for line in lines.values():
        if id(line) in measured:
            line.seconds, line.is_timed = line.calls * fmean(measured[id(line)]), True
    return sorted(lines.values(), key=lambda line: (-line.work, line.call.size, line.problem))


def _estimate_seconds(lines: Iterable[Covered]) -> None:
    """A call that the library has no problem for keeps no time."""
    mapping_of, by_call = mapping_finder(), defaultdict(list)
    for line in lines:
        if line.runtime_call:
            by_call[id(line.runtime_call)].append((line, line.runtime_call))
    for own in by_call.values():
        sizes, mappings = [line.call.size for line, _ in own], [mapping_of(line.choice) for line, _ in own]
        for (line, _), seconds in zip(own, estimated_seconds(sizes, mappings, own[0][1]), strict=True):
            line.seconds = line.calls * seconds


def _as_logged(choice: Choice, ran: Counter[int]) -> Choice:
    """A choice whose index cannot be worked out, with the solution of its part that the log names most often."""
    known = (index for index, _ in ran.most_common() if choice.library and index in choice.library.packed)
    return replace(choice, index=next(known, None))


def each_covered(installed: LibraryOnGpu, calls: Sequence[WorkloadCall]) -> Iterator[Covered]:
    """What the library makes of each of the calls, in their order, and not yet counted."""
    found = [(logged, installed.look_up(logged)) for logged in calls]
    choices = _choices(installed, found)
    tile_of = tile_finder()
    problems = {kind: _problem(kind, installed) for kind in {logged.kind for logged in calls}}
    for logged, resolved in found:
        problem = problems[logged.kind]
        line = Covered(call=logged, problem=problem, calls=0, match=Match.NONE, choice=Choice(), ran=Counter())
        if isinstance(resolved, NotOffered):
            if isinstance(resolved, OtherLibrary | Ambiguous):
                line.match, line.reason = Match.UNKNOWN, f"the library {resolved}"
            else:  # a logged call is what it is, so there is no remedy
                line.reason = f"the library {resolved.args[0]}"
        else:
            line.offer, line.runtime_call = resolved
            choice = choices[logged]
            if 0 in logged.size[:3]:
                line.reason = "the result is empty, so no kernel runs"
            else:
                line.choice, line.match, line.tile = choice, match_of(logged.size, choice), tile_of(choice)
                line.reason = "no kernel of its type accepts the call" if line.match == Match.NONE else choice.unknown
        yield line


def _choices(
    installed: LibraryOnGpu, found: Iterable[tuple[WorkloadCall, tuple[ServedProblem, Call] | NotOffered]]
) -> dict[WorkloadCall, Choice]:
    """The runtime's choice for each call.

    It takes one problem at a time, whose tables can fill 100 MiB. A choice keeps only the solutions of its part.
    """
    by_problem = defaultdict(list)
    for logged, resolved in found:
        if not isinstance(resolved, NotOffered):
            offer, call = resolved
            by_problem[offer.types, offer.transposes].append((logged, call))
    choices, selector = {}, installed.selector
    parts: dict[str, Library] = {}
    for asked in by_problem.values():
        for (logged, _), choice in zip(asked, choices_for(selector, asked, installed.defaults), strict=True):
            if choice.library and choice.library.path not in parts:
                parts[choice.library.path] = choice.library._replace(tree=empty_tree())
            choices[logged] = replace(choice, library=choice.library and parts[choice.library.path])
        selector.forget_parts()
    return choices


def _problem(kind: WorkloadCall, installed: LibraryOnGpu) -> str:
    found = installed.look_up(kind)
    if isinstance(found, NotOffered):
        return kind.problem
    offer, _ = found
    return kind._replace(types=offer.types, transposes=kind.transposes or offer.transposes).problem


def match_of(size: Size, choice: Choice) -> Match:
    if choice.index is None:
        return _UNTABLED.get(choice.unknown, Match.UNKNOWN) if choice.unknown else Match.NONE
    if choice.row == ANY_SIZE and any(size):
        return Match.RANGE
    m, n, _, k = size
    is_own = choice.table != Kind.RANGE and choice.row in (size, (m, n, k))  # many tables have no batch in their keys
    return Match.EXACT if is_own else Match.NEAR


def mapping_finder() -> Callable[[Choice], SizeMapping | None]:
    """A function that gives a choice's launch settings. It serves one library, and reads each record once."""
    mappings: dict[tuple[int, int], SizeMapping] = {}

    def mapping_of(choice: Choice) -> SizeMapping | None:
        if choice.library is None or choice.index is None:
            return None
        key = (id(choice.library), choice.index)
        if key not in mappings:
            with well_formed(choice.library.path):
                mappings[key] = choice.library.record(choice.index).mapping()
        return mappings[key]

    return mapping_of


def tile_finder() -> Callable[[Choice], Size]:
    """A function that gives a choice's macro tile, or ()."""
    mapping_of = mapping_finder()
    return lambda choice: mapping.macro_tile[:2] if (mapping := mapping_of(choice)) else ()


def fill_of(size: Size, tile: Size) -> float | None:
    """The part of the tiles' area that lies inside the result."""
    if len(tile) < 2 or min(*tile, *size[:2]) <= 0:
        return None
    (m, n, _, _), (tile_m, tile_n) = size, tile
    return m * n / (ceil(m / tile_m) * tile_m * ceil(n / tile_n) * tile_n)


def total_of(lines: Iterable[Covered]) -> CallTotal:
    lines = list(lines)
    return CallTotal(len(lines), sum(line.calls for line in lines), sum(line.share for line in lines))


def mean_fill(weighted: Iterable[tuple[float, float | None]]) -> float | None:
    """The mean fill, weighted by work, from the work and the fill of each call."""
    filled = [(work, fill) for work, fill in weighted if fill]
    weight = sum(work for work, _ in filled)
    return sum(work * fill for work, fill in filled) / weight if weight else None
