"""Who has measured which kernel on which size, among the base and the partials of one file."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Row, is_measured
from tunemerge.merging.partials import Kernels, Partial

Key = tuple[Size, str]  # a size as its rows compete, and a kernel's id
_ByPosition = Sequence[Kernel] | Mapping[int, Kernel]


class Reading(NamedTuple):
    value: float  # as its source gave it
    figure: float  # in the file's unit, before any correction; 0 where that unit is not known
    timed_as: str = ""  # the kernel's id in the benchmark data, if the value comes from there and so is in GFLOPS


class Readings:
    """Of each kernel that has a row, in the base or in a partial. A figure that repeats the base's is no reading."""

    def __init__(self, kernels: Kernels, partials: Sequence[Partial], trim: bool, *, only_shared: bool) -> None:
        """To save time and memory, `only_shared` leaves out the sizes and the kernels that nobody else has."""
        base = kernels.base
        self._short = base.header.size_length
        self.length = length = self._short if trim else None
        partials = [partial for partial in partials if not partial.held]
        runs = [partial for partial in partials if partial.run]
        offers = Counter(size for each in partials for size in {row.size[:length] for row in each.logic.rows})
        base_rows = [row for row in base.rows if row.size[:length] in offers]
        rows = {partial: partial.logic.rows for partial in partials}
        if only_shared:
            offers.update(row.size[:length] for row in base_rows)
            rows = {each: tuple(row for row in own if offers[row.size[:length]] > 1) for each, own in rows.items()}
        if only_shared and not runs:  # a run may have timed any kernel
            parties = Counter(_ids(base_rows, kernels.in_base))
            parties.update(name for each, own in rows.items() for name in _ids(own, kernels.of(each)))
            base_rows = list(_with_shared_kernels(base_rows, kernels.in_base, parties))
            rows = {each: _with_shared_kernels(own, kernels.of(each), parties) for each, own in rows.items()}
        self.kernels: dict[Key, Kernel] = {}
        self.stored: dict[Key, list[float]] = {}  # the base's figures
        for row in base_rows:
            size, kernel = row.size[:length], kernels.in_base[row.position]
            self.kernels[size, kernel.id] = kernel
            if is_measured(row.efficiency):
                self.stored.setdefault((size, kernel.id), []).append(row.efficiency)
        self.copied: dict[Partial, dict[Row, Key]] = {partial: {} for partial in partials}
        self.of = {partial: self._of_rows(partial, rows[partial], kernels.of(partial)) for partial in partials}
        self.timed: dict[Partial, dict[Key, Reading]] = {partial: {} for partial in partials}
        if runs:
            by_size = defaultdict(list)
            for (size, _), kernel in self.kernels.items():
                by_size[size].append(kernel)
            for partial in runs:
                self._add_timings(partial, by_size)

    def shared(self, earlier: Collection[Key]) -> set[Key]:
        """What a partial has measured, and another partial or an earlier night too."""
        counts = Counter(key for own in self.of.values() for key in own)
        return {key for key, count in counts.items() if count > 1 or key in earlier}

    def _of_rows(self, partial: Partial, rows: Sequence[Row], kernels: _ByPosition) -> dict[Key, Reading]:
        found: dict[Key, Reading] = {}
        for row in rows:
            size = row.size[: self.length]
            if size[: self._short] in partial.held_sizes:
                continue
            kernel, figure = kernels[row.position], partial.efficiency(row)
            key = size, kernel.id
            self.kernels[key] = kernel
            stored = self.stored.get(key, ())
            if figure in stored or row.efficiency in stored:
                self.copied[partial][row] = key
            elif is_measured(figure) and (key not in found or figure > found[key].figure):
                found[key] = Reading(row.efficiency, figure)
        return found

    def _add_timings(self, partial: Partial, kernels: dict[Size, list[Kernel]]) -> None:
        """The data knows more than the rows: the kernels that lost, and those that failed."""
        own, copied = self.of[partial], set(self.copied[partial].values())
        for size in {row.size[: self.length] for row in partial.logic.rows}:
            if not partial.run or size[: self._short] in partial.held_sizes:
                continue
            timings = partial.run.at(size, self._short)
            for kernel in kernels.get(size, ()) if timings else ():
                key, speeds = (size, kernel.id), [(each.speed_of(kernel), each.id_of(kernel)) for each in timings]
                speed, name = max(speeds)
                if min(speeds)[0] < 0:
                    own.pop(key, None)
                elif speed:
                    self.timed[partial][key] = reading = Reading(speed, partial.figure(speed), name)
                    if reading.figure and key not in copied:
                        own[key] = reading


def _ids(rows: Sequence[Row], kernels: _ByPosition) -> set[str]:
    return {kernels[position].id for position in {row.position for row in rows}}


def _with_shared_kernels(rows: Sequence[Row], kernels: _ByPosition, parties: Counter[str]) -> tuple[Row, ...]:
    return tuple(row for row in rows if parties[kernels[row.position].id] > 1)
