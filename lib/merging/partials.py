"""A partial result, with what is known of it besides its logic."""

from collections.abc import Container, Mapping
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.size import Size
from tunemerge.logic.edit import adopt
from tunemerge.logic.kernels import Kernel, first_positions, kernels_of
from tunemerge.logic.model import Logic, Row, is_measured
from tunemerge.logic.table import Table
from tunemerge.merging.evidence import MergeSettings, Policy
from tunemerge.merging.ledger import MadeRemark, Remark
from tunemerge.merging.runs import MADE_UP_DATA, BenchmarkRun, Gap


class Correction(Struct, frozen=True):
    """What rule 9 does to the estimates of one partial."""

    factor: float
    remark: MadeRemark
    margin: float  # the fraction by which an estimate may still be wrong
    copied: frozenset[Row] = frozenset()  # these have the base's figures, and are not corrected


class Partial(Struct, frozen=True, eq=False):
    logic: Logic
    source: str  # its name in the ledger
    efficiency_scale: float | None = None  # giving one, even 1, vouches for the units
    held: str | None = None  # a reason to reject all its rows
    held_sizes: Mapping[Size, str] = {}
    policy: Policy | None = None  # in place of the merge's own
    banned: Mapping[int, str] = {}  # by position, the reason for which a solution is banned
    run: BenchmarkRun | None = None
    gap: Gap | None = None  # why it has no run, though it comes from one
    from_data: frozenset[tuple[Size, int]] = frozenset()  # the size and position of each row that its file lacks
    conversion: MadeRemark | None = None  # what was done to bring its figures into the base's unit
    correction: Correction | None = None
    decided: Container[Size] = ()  # the sizes for which it has met the base's row before, or only repeats it
    old: Container[Size] = ()  # those whose row has changed since an earlier night merged it

    def is_forced(self, settings: MergeSettings) -> bool:
        return (self.policy or settings.policy) == "forced"

    def efficiency(self, row: Row) -> int | float:
        """A row's figure as it was measured, in the file's unit."""
        return 0.0 if self.gap == MADE_UP_DATA else self._scaled(row.efficiency)

    def estimate(self, row: Row) -> float:
        """A row's corrected figure, or 0 if it has none."""
        figure, correction = self.efficiency(row), self._correction_of(row)
        return float(f"{figure * correction.factor:.6g}") if correction and is_measured(figure) else 0

    def figure(self, gflops: float) -> float:
        """The efficiency that a row with this timing of its run would have. 0 if its rows have none."""
        return self._scaled(_in_unit(gflops, self.run))

    def _correction_of(self, row: Row) -> Correction | None:
        return self.correction if self.correction and row not in self.correction.copied else None

    def _scaled(self, figure: int | float) -> int | float:
        scale = self.efficiency_scale or 1
        return figure if scale == 1 else float(f"{figure * scale:.12g}")  # without the noise of binary fractions

    def remarks(self, row: Row) -> tuple[MadeRemark, ...]:
        """What the ledger adds to its reason."""
        if self.gap == MADE_UP_DATA:
            return (Remark.MADE_UP.made(),)
        if not (self.from_data or self.conversion or self.correction):
            return ()
        from_data = Remark.FROM_DATA.made() if (row.size, row.position) in self.from_data else None
        correction = self._correction_of(row)
        return tuple(filter(None, (from_data, self.conversion, correction.remark if correction else None)))

    def with_run(self, run: BenchmarkRun) -> "Partial":
        """The partial with its run, and a row for each kernel that its logic passed over."""
        logic = self.logic
        solutions, rows = list(logic.solutions), []
        positions = first_positions(kernels_of(logic)) if run.passed_over else {}
        for size, (solution, speed) in run.passed_over.items():
            position = positions.setdefault(Kernel(solution, logic.header).fingerprint, len(solutions))
            if position == len(solutions):
                solutions.append(solution)
            rows.append(Row(size, position, _in_unit(speed, run)))
        logic = replace(logic, solutions=tuple(solutions), rows=(*logic.rows, *rows))
        return replace(self, logic=logic, run=run, from_data=frozenset((row.size, row.position) for row in rows))


def _in_unit(gflops: float, run: BenchmarkRun | None) -> float:
    return float(f"{gflops * run.unit:.7g}") if run and run.unit else 0.0


class KernelsOfMerge:
    """The kernels of a base, and of its partials' rows as they would be in it. Each is made once, with its id."""

    def __init__(self, base: Table) -> None:
        self.base, self._base_logic = base, base.logic_or_empty
        self._of: dict[int, tuple[Logic, dict[int, Kernel]]] = {}  # a correction leaves a partial's logic as it is

    def of(self, partial: Partial) -> Mapping[int, Kernel]:
        """A partial's kernels, by position."""
        logic, base = partial.logic, self._base_logic
        if id(logic) not in self._of:
            used = set(map(attrgetter("position"), logic.rows))
            own = {position: Kernel(adopt(logic.solutions[position], logic, base), base.header) for position in used}
            self._of[id(logic)] = logic, own
        return self._of[id(logic)][1]
