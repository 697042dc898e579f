"""The flagged sizes, grouped by the row that causes them."""

from collections import defaultdict
from typing import NamedTuple

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size, spell_size
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Outcome
from tunemerge.report.cells import hold, is_brought_in, size_cells
from tunemerge.review.records import Move, Review
from tunemerge.util.wording import listed

_CHANGING = (*WINNING, Outcome.DERIVED, Outcome.REMOVED)
_ROWS_NAMED = 3
_HOLD_REASON = "draws untuned sizes to a poor kernel"


class FlagCause(NamedTuple):
    """A changed row or, without entries, the changes of a file together."""

    change: FileChange
    entries: list[Entry]  # several where a table's keys have no batch
    flagged: list[tuple[str, Move]]  # each with its file; the workload's come first

    @property
    def subject(self) -> str:
        rows = dict.fromkeys(f"{each.outcome} row {self._spell(each)}" for each in self.entries)
        return listed(list(rows), _ROWS_NAMED) or "several changes together"

    @property
    def search(self) -> str:
        """What finds its first row in the page's ledger."""
        return f"{self._spell(self.entries[0])} {self.change.path}"

    def _spell(self, entry: Entry) -> str:
        return spell_size(tuple(size_cells(entry.size, self.change.kind)))

    @property
    def workload_sizes(self) -> int:
        return sum(move.in_workload for _, move in self.flagged)

    @property
    def holds(self) -> list[str]:
        path, kind = self.change.path, self.change.kind
        if self.entries:
            return [hold(path, _HOLD_REASON, each.size, kind) for each in self.entries if is_brought_in(each)]
        return [hold(path, _HOLD_REASON)] if any(is_brought_in(each) for each in self.change.entries) else []


_Place = tuple[str, Size]  # a file, and the key of a row in it


def flag_causes(review: Review) -> list[FlagCause]:
    """The causes of flags. Those that reach the workload come first, and then those with the most sizes."""
    flagged = [(impact.path, move) for impact in review.impacts for move in impact.moves if move.flag]
    changes = {change.path: change for change in review.changes}
    rows = _changed_rows(review, {key for _, move in flagged for key in (move.new_row, move.old_row)})
    # Files that answer the same calls list the same moves, and only one of them has the row.
    found = {move: place for path, move in flagged if (place := _own_place(path, move, rows))}
    groups = defaultdict(list)
    for path, move in flagged:
        place = _own_place(path, move, rows) or found.get(move, (path, ()))
        groups[_origin(place, rows)].append((path, move))
    causes = [
        FlagCause(changes[place[0]], rows.get(place, []), sorted(own, key=lambda each: not each[1].in_workload))
        for place, own in groups.items()
    ]
    return sorted(causes, key=lambda cause: (-cause.workload_sizes, -len(cause.flagged)))


def _changed_rows(review: Review, keys: set[Size]) -> dict[_Place, list[Entry]]:
    rows = defaultdict(list)
    beginnings = {key[:2] for key in keys}  # a quick first test, since a ledger can be long
    for change in review.changes:
        if change.kind == Kind.EQUALITY:  # an Equality row serves no other size
            continue
        for entry in change.entries:
            if entry.size[:2] in beginnings and entry.outcome in _CHANGING:
                size = entry.size if change.kind == Kind.RANGE else entry.size[:GEMM_SIZE_LENGTH]
                for key in keys.intersection((size, size[:2] + size[3:])):
                    rows[change.path, key].append(entry)
    return dict(rows)


def _own_place(path: str, move: Move, rows: dict[_Place, list[Entry]]) -> _Place | None:
    """The row that serves the size now, if that changed. Or else the one that served it, if that changed."""
    return next(((path, key) for key in (move.new_row, move.old_row) if (path, key) in rows), None)


def _origin(place: _Place, rows: dict[_Place, list[Entry]]) -> _Place:
    """The row that a place goes back to. A derived row follows the row of its reference file."""
    origins = ((entry.source, place[1]) for entry in rows.get(place, ()) if entry.outcome == Outcome.DERIVED)
    return next((origin for origin in origins if origin in rows), place)
