"""What the benchmark run behind a partial measured. `formats.benchmark_data` reads these records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Solution
from tunemerge.util.wording import counted, listed

FAILED = -1.0  # Tensile's mark for wrong results, and for a kernel that refused the size
UNTIMED = 0.0
LOGIC_FOLDER = "3_LibraryLogic"
RETUNE_SUFFIX = "_retune"  # ends the name of a config of `retune`, and of the folder of its run
_SOURCES_NAMED = 2


class Timings(Struct, frozen=True, eq=False):
    """The kernels that one run tried on one size. A speed is in GFLOPS, and is the median of its repeats."""

    size: Size  # with its leading dimensions
    columns: Mapping[str, int]  # by kernel id; sizes that had the same kernels share it
    speeds: Sequence[float]  # in single precision, since a run can have millions
    fastest: str  # empty if no kernel has a speed
    leaders: Mapping[str, float]  # the kernels that led a line of the data, with their last such speed
    like: Callable[[Kernel], Sequence[str]] | None = None  # the ids of the run's kernels that are this one, rebuilt
    remembered_from: str = ""  # the source of an earlier night's run, of which only the failures count

    def id_of(self, kernel: Kernel) -> str:
        """The id under which the run would have timed this kernel."""
        if kernel.id in self.columns or not self.like:
            return kernel.id
        return next((name for name in self.like(kernel) if name in self.columns), kernel.id)

    def speed(self, kernel: str) -> float:
        """Or `FAILED` if it failed in any repeat, or `UNTIMED`."""
        column = self.columns.get(kernel)
        return UNTIMED if column is None else float(f"{self.speeds[column]:.7g}")

    def speed_of(self, kernel: Kernel) -> float:
        return self.speed(self.id_of(kernel))

    def reported(self, kernel: Kernel) -> float:
        """The one of its repeats that Tensile would write into logic."""
        return self.leaders.get(self.id_of(kernel)) or self.speed_of(kernel)

    def is_of(self, size: Size) -> bool:
        """A size without leading dimensions stands for all of them."""
        return self.size[: len(size)] == size

    def measured(self) -> Iterator[tuple[str, float]]:
        return ((kernel, speed) for kernel in self.columns if (speed := self.speed(kernel)) > 0)


class BenchmarkRun(Struct, frozen=True, eq=False):
    """All groups of one problem type in one `2_BenchmarkData` folder."""

    timings: Mapping[Size, tuple[Timings, ...]]  # by the size without its leading dimensions
    unit: float | None  # the partial's figure for one GFLOPS; None where it has no figures
    noise: float | None  # the fraction by which two repeats differ, at the median; None without repeats
    passed_over: Mapping[Size, tuple[Solution, float]] = {}  # where a row missed the fastest kernel: it, and its speed

    def at(self, size: Size, length: int) -> list[Timings]:
        """`length` is the header's `size_length`."""
        return [each for each in self.timings.get(size[:length], ()) if each.is_of(size)]


class Gap(Struct, frozen=True, order=True):
    """Why a partial of a tuning run has no `BenchmarkRun`."""

    fault: str  # completes "Benchmark data ..."
    file: str = ""  # the file of data that has the fault, if a single one has
    line: int = 0


ABSENT_DATA = Gap("is absent")
FOREIGN_DATA = Gap("is of other kernels or sizes")
MADE_UP_DATA = Gap("has made-up timings, all equal,")


def notes_on_gaps(gaps: Iterable[tuple[Gap, str]]) -> list[str]:
    """One note for each fault, however many sources have it."""
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for gap, source in gaps:
        places[gap.fault][source] = f"{gap.file} (line {gap.line})" if gap.line else gap.file or source
    notes = []
    for fault, own in sorted(places.items()):
        is_made_up = fault == MADE_UP_DATA.fault
        effect = "Those rows count as unmeasured" if is_made_up else "Only the logic's figures are compared"
        names = listed(sorted(set(own.values())), _SOURCES_NAMED)
        notes.append(f"Benchmark data {fault} for {counted(len(own), 'partial')}: {names}. {effect}.")
    return notes
