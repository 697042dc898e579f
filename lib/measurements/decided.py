"""Rule 12: what earlier nights decided about a partial's rows, so that an old partial undoes nothing.

A partial is known by its rows, however its file was saved or named since.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.size import Size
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
        self._length = screened.base.header.size_length if settings.trim else None
        self._partials = [each for each in screened.partials if past and not each.held and each.logic.rows]
        self._before = self._kernels_in(screened.base)
        self._names = {each: f"{past.topic}-{_name_of(each, screened)}.json" for each in self._partials if past}
        records: dict[str, list[_Outcome]] = defaultdict(list)
        for file in past.decided if past else ():
            if (name := file.path.rpartition("/")[2]) in self._names.values():
                with faults.collect():
                    label, remedy = f"{file.path} in the history", "Restore it, or move it out of the history."
                    records[name] += files.decode_versioned(file.read(), label, _Record, FORMAT, remedy).outcomes
        self._marked = {each: self._with_marks(each, records[name]) for each, name in self._names.items()}

    def marked(self, screened: Screened) -> Screened:
        """The partials, each with its `decided` and its `old` sizes."""
        return screened._replace(partials=[self._marked.get(each, each) for each in screened.partials])

    def _kernels_in(self, table: Table) -> Mapping[Size, _Kernels]:
        offered = {row.size[: self._length] for partial in self._partials for row in partial.logic.rows}
        found = defaultdict(set)
        for row in table.rows if offered else ():
            if (size := row.size[: self._length]) in offered:
                found[size].add(table.kernels[row.position].id)
        return {size: tuple(sorted(ids)) for size, ids in found.items()}

    def _with_marks(self, partial: Partial, outcomes: Sequence[_Outcome]) -> Partial:
        """A size that has lost its row takes any offer. One that is as it was may never have got that night's row."""
        decided, old = set(), set()
        for outcome in outcomes:
            for size in filter(self._before.__contains__, outcome.sizes):
                if self._before[size] != outcome.before:
                    old.add(size)
                elif outcome.before == outcome.after:
                    decided.add(size)
        return replace(partial, decided=decided, old=old) if outcomes else partial

    def new_files(self, merged: Table) -> dict[str, bytes]:
        """The records of the rows that tonight has decided first, by their names in the history."""
        after, written = self._kernels_in(merged), {}
        for partial, name in self._names.items():
            marked, length = self._marked[partial], merged.header.size_length
            sizes = defaultdict(list)
            for size in sorted({row.size[: self._length] for row in partial.logic.rows}):
                if not (size in marked.decided or size in marked.old or size[:length] in partial.held_sizes):
                    sizes[self._before.get(size, ()), after.get(size, ())].append(size)
            if sizes:
                outcomes = [_Outcome(*kernels, own) for kernels, own in sizes.items()]
                written[name] = msgspec.json.encode(_Record(FORMAT, outcomes)) + b"\n"
        return written


def _name_of(partial: Partial, screened: Screened) -> str:
    kernels = screened.kernels.of(partial)
    rows = (f"{row.size}{kernels[row.position].id}{float(partial.efficiency(row))}" for row in partial.logic.rows)
    return run_name(sorted(rows))
