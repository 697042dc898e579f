"""Rule 12: what earlier nights decided about a partial's rows, so that an old partial undoes nothing.

A partial is known by its rows, however its file was saved or named since.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.size import Size
from tunemerge.logic.model import is_measured
from tunemerge.logic.table import Table
from tunemerge.measurements.history import Past, run_name
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.partials import Partial
from tunemerge.merging.screening import Screened
from tunemerge.util import files
from tunemerge.util.errors import Faults

FORMAT = 2  # the history's
_Kernels = tuple[str, ...]  # the ids in the rows of one size


class _Outcome(Struct):
    """Sizes that had the same kernels before a night, and the same after it."""

    before: _Kernels
    after: _Kernels
    sizes: list[Size]


class _Record(Struct):
    format: int
    outcomes: list[_Outcome]


class Precedents:
    """The records of one file's partials. Without a history it knows of none, and writes none."""

    def __init__(self, past: Past | None, screened: Screened, settings: MergeSettings, faults: Faults) -> None:
        self._screened, self._files, self._faults = screened, past.decided if past else [], faults
        self._length = screened.base.header.size_length if settings.trim else None
        partials = [each for each in screened.partials if past and not each.held and each.logic.rows]
        self._names = {each: f"{past.topic}-{_name_of(each, screened)}.json" for each in partials if past}
        self._now = self._kernels_in(screened.base)
        self._known = {partial: list(self._steps(name)) for partial, name in self._names.items()}

    def marked(self) -> Screened:
        """The partials, each with its `decided` and its `old` sizes."""
        return self._screened._replace(partials=list(map(self._with_marks, self._screened.partials)))

    def _kernels_in(self, table: Table) -> Mapping[Size, _Kernels]:
        offered = {row.size[: self._length] for partial in self._names for row in partial.logic.rows}
        found = defaultdict(set)
        for row in table.rows if offered else ():
            if (size := row.size[: self._length]) in offered:
                found[size].add(table.kernels[row.position].id)
        return {size: tuple(sorted(ids)) for size, ids in found.items()}

    def _steps(self, name: str = "") -> Iterator[tuple[Size, _Kernels, _Kernels]]:
        """Each size with its kernels before and after a night, in the records of this name or in all."""
        for file in (each for each in self._files if each.path.endswith(name)):
            with self._faults.collect():
                label, remedy = f"{file.path} in the history", "Restore it, or move it out of the history."
                for outcome in files.decode_versioned(file.read(), label, _Record, FORMAT, remedy).outcomes:
                    yield from ((size, outcome.before, outcome.after) for size in outcome.sizes)

    @cached_property
    def _ever_in_the_base(self) -> set[tuple[Size, _Kernels]]:
        return {(size, before) for size, before, _ in self._steps() if size in self._now}

    def _with_marks(self, partial: Partial) -> Partial:
        """A size that has lost its row takes any offer. One that is as it was may never have got that night's row."""
        if partial not in self._known:
            return partial
        kernels, old = self._screened.kernels.of(partial), set()
        unmeasured = ((row.size[: self._length], row) for row in partial.logic.rows if not is_measured(row.efficiency))
        decided = {size for size, row in unmeasured if kernels[row.position].id in self._now.get(size, ())}
        for size, before, after in (step for step in self._known[partial] if step[0] in self._now):
            if self._now[size] != before or (before != after and (size, after) in self._ever_in_the_base):
                old.add(size)
            elif before == after:
                decided.add(size)
        return replace(partial, decided=decided, old=old)

    def new_files(self, merged: Table) -> dict[str, bytes]:
        """The records of the rows that meet other kernels tonight than before, by their names in the history."""
        after, written = self._kernels_in(merged), {}
        for partial, name in self._names.items():
            met = {size for size, before, _ in self._known[partial] if before == self._now.get(size, ())}
            sizes = defaultdict(list)
            for size in sorted({row.size[: self._length] for row in partial.logic.rows} - met):
                if size[: merged.header.size_length] not in partial.held_sizes:
                    sizes[self._now.get(size, ()), after.get(size, ())].append(size)
            if sizes:
                outcomes = [_Outcome(*kernels, own) for kernels, own in sizes.items()]
                written[name] = msgspec.json.encode(_Record(FORMAT, outcomes)) + b"\n"
        return written


def _name_of(partial: Partial, screened: Screened) -> str:
    kernels = screened.kernels.of(partial)
    rows = (f"{row.size}{kernels[row.position].id}{float(partial.efficiency(row))}" for row in partial.logic.rows)
    return run_name(sorted(rows))
