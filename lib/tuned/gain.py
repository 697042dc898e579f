"""What the calls of a workload gain from a tuned folder, by the figures of its record."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tunemerge.gemm.shape import with_side
from tunemerge.gemm.size import Size
from tunemerge.runtime.coverage import Covered, Match, ranked_by_time
from tunemerge.runtime.coverage_records import Basis, Gain
from tunemerge.runtime.requests import Request
from tunemerge.tuned.record import Line, LineKind, switches_of


def with_gains(
    tuned: Sequence[Covered], installed: Sequence[Covered], record: Sequence[Line], gpu: Request, build: str
) -> list[Covered]:
    """A workload's lines in a tuned folder, each with its gain, and ranked by the time that it takes with the install.

    `build` is the install's. Figures from another say nothing of the kernels that this one picks.
    """
    results = _Results(record, gpu, build)
    by_size = {(line.call.size, line.problem): line for line in reversed(installed)}
    by_call = {line.call: line for line in installed}  # operands may give calls of one size different kernels
    for line in tuned:
        before = by_call.get(line.call) or by_size[line.call.size, line.problem]
        line.gain = Gain(before.match, before.choice.index, before.tile, *results.speedup(line, before))
        line.seconds, line.is_timed = before.seconds / before.calls * line.calls, before.is_timed
    return ranked_by_time(tuned)


class _Results:
    """The searches and ranges of a record that are for one GPU and build, by the sizes that they hold."""

    def __init__(self, record: Sequence[Line], gpu: Request, build: str) -> None:
        # Rows and bans move sizes that they do not name, so a search of their problem may have met another kernel.
        self._edited = {line.problem for line in record if not line.is_for_a_call}
        banned = {(line.problem, line.kernel.name) for line in record if line.entry == LineKind.BAN}
        self._by_shape: dict[tuple[str, int | None, Size], list[Line]] = defaultdict(list)
        for line in record:
            is_for_the_gpu = line.architecture == gpu.architecture and line.cu_count in (None, gpu.cu_count)
            is_banned = (line.problem, line.kernel.name) in banned
            if line.is_for_a_call and is_for_the_gpu and line.build == build and not is_banned:
                side = line.free_side if line.entry == LineKind.RANGE else None
                self._by_shape[line.transposes, side, _shape(line.ends[0], side)].append(line)
        self._sides = {side for _, side, _ in self._by_shape}

    def speedup(self, now: Covered, before: Covered) -> tuple[float, Basis]:
        part, index = now.choice.library, now.choice.index
        is_unchanged = index == before.choice.index
        # A range leaves a size alone that the install has a row for.
        lines = [line for line in self._holding(now) if line.entry == LineKind.SEARCH or before.match != Match.EXACT]
        if part is None or index is None or not lines:
            return 1, Basis.UNCHANGED if is_unchanged else Basis.UNTIMED
        call, kernel = switches_of(now.call), part.kernel_names[index]
        lines = [line for line in lines if line.call == call or line.kernel.name == kernel]
        serving = [line for line in lines if line.kernel.name == kernel and _ratio(line)]
        search = next((line for line in serving if line.entry == LineKind.SEARCH and line.call == call), None)
        if is_unchanged:
            return 1, Basis.MEASURED if search else Basis.UNCHANGED
        if not serving:
            return 1, Basis.UNTIMED
        if search and self._met_the_install(search, lines):
            return _ratio(search), Basis.MEASURED
        # A later winner was timed beside an earlier one or beside the install's kernel, and no line says which.
        # A product could count one gain twice, so the largest stands for them all.
        return max(map(_ratio, lines)), Basis.ESTIMATED

    def _met_the_install(self, search: Line, others: Iterable[Line]) -> bool:
        """Whether a size that no longer has the install's kernel surely had it when it was searched."""
        is_first = search.revision == 1 and all(line.source == search.source for line in others)
        has_kept_its_kernel = _ratio(search) == 1  # which the install does not give it
        return is_first and not has_kept_its_kernel and search.problem not in self._edited

    def _holding(self, covered: Covered) -> Iterator[Line]:
        offer, size = covered.offer, covered.call.size
        if offer is None:
            return
        for side in self._sides:
            for line in self._by_shape.get((offer.transposes, side, _shape(size, side)), ()):
                is_inside = side is None or line.sides[side][0] <= size[side] <= line.sides[side][1]
                if is_inside and offer.types.fits(line.types):
                    yield line


def _shape(size: Size, side: int | None) -> Size:
    return size if side is None else with_side(size, side, 0)


def _ratio(line: Line) -> float:
    """0 for a line without both figures."""
    return line.efficiency / line.efficiency_before if line.efficiency and line.efficiency_before else 0
