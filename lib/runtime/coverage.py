"""Which calls of a workload are tuned in a library, and how much of the time each takes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.formats.calls import Workload
from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import bytes_of
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.library.nodes import ANY_SIZE, empty_tree
from tunemerge.library.reader import Library, well_formed
from tunemerge.library.record import SizeMapping
from tunemerge.runtime.coverage_records import Gain, Rival
from tunemerge.runtime.coverage_records import Match as Match
from tunemerge.runtime.logged_calls import LibraryOnGpu, OtherLibrary, choices_for
from tunemerge.runtime.requests import Ambiguous, NotOffered, ServedProblem, call_from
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
    share: float = 0  # of the workload's time
    seconds: float = 0  # of all its calls; an estimate, unless `is_timed`
    is_timed: bool = False  # in the program, by a profiler
    match: Match
    choice: Choice
    reason: str = ""  # why there is no kernel, or it is not known
    offer: ServedProblem | None = None
    runtime_call: Call | None = None
    tile: Size = ()
    ran: Counter[int]  # the indices that the log says ran, with their counts
    rival: Rival | None = None
    gain: Gain | None = None  # in a tuned folder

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
    """What the library makes of each call of a workload, with the most time first."""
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
    tile_of = tile_finder()
    for line in lines.values():
        if line.match in (Match.PREDICTED, Match.ARBITRARY):
            line.choice = _as_logged(line.choice, line.ran)
            line.tile = tile_of(line.choice)
    _estimate_seconds(lines.values(), installed)
    for line in lines.values():
        if id(line) in measured:
            line.seconds, line.is_timed = line.calls * fmean(measured[id(line)]), True
    return ranked_by_time(list(lines.values()))


def ranked_by_time(lines: Sequence[Covered]) -> list[Covered]:
    """Gives each line its share, and returns them with the most time first."""
    seconds = sum(line.seconds for line in lines)
    for line in lines:
        line.share = line.seconds / seconds if seconds else 0
    return sorted(lines, key=lambda line: (-line.seconds, -line.call.flops, line.call.size, line.problem))


def _estimate_seconds(lines: Iterable[Covered], installed: LibraryOnGpu) -> None:
    mapping_of, by_problem = mapping_finder(), defaultdict(list)
    for line in lines:
        if 0 not in line.call.size[:3]:  # or no kernel runs
            by_problem[line.problem].append(line)
    for own in by_problem.values():
        call = own[0].runtime_call or _call_elsewhere(own[0].call, installed)
        sizes, mappings = [line.call.size for line in own], [mapping_of(line.choice) for line in own]
        for line, seconds in zip(own, estimated_seconds(sizes, mappings, call), strict=True):
            line.seconds = line.calls * seconds


def _call_elsewhere(logged: WorkloadCall, installed: LibraryOnGpu) -> Call:
    """Enough of a call for the time model. One that this library has no problem for takes its time too."""
    call = call_from(installed.defaults, installed.offers[0])
    if types := logged.types:
        return call._replace(element_bytes=(bytes_of(types.a), bytes_of(types.b), bytes_of(types.output or types.a)))
    return call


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
    """The mean fill, from the weight and the fill of each call."""
    filled = [(weight, fill) for weight, fill in weighted if fill]
    whole = sum(weight for weight, _ in filled)
    return sum(weight * fill for weight, fill in filled) / whole if whole else None
