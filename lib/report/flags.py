"""The flagged sizes, grouped by the row that causes them."""

from collections import defaultdict
from typing import NamedTuple

from tunemerge.gemm.size import Size, spell_size
from tunemerge.merging.ledger import Entry, FileChange, Outcome
from tunemerge.report.cells import hold, is_brought_in, size_cells
from tunemerge.review.records import CHANGING, Move, Review, size_of
from tunemerge.util.wording import listed

_ROWS_NAMED = 3
_HOLD_REASON = "its kernel looks much slower"


class FlagCause(NamedTuple):
    """A changed row or, without entries, the changes of a file together."""

    change: FileChange
    entries: list[Entry]  # several where a table's keys have no batch
    flagged: list[Move]  # in the order of `Review.flagged`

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
        return sum(move.in_workload for move in self.flagged)

    @property
    def worst_flag(self) -> str:
        return max(self.flagged, key=lambda move: move.estimated_slowdown).flag

    @property
    def holds(self) -> list[str]:
        path, kind = self.change.path, self.change.kind
        if self.entries:
            return [hold(path, _HOLD_REASON, each.size, kind) for each in self.entries if is_brought_in(each)]
        return [hold(path, _HOLD_REASON)] if any(is_brought_in(each) for each in self.change.entries) else []


_Place = tuple[str, Size]  # a file, and the key of a row in it


def flag_causes(review: Review) -> list[FlagCause]:
    """The causes of flags, by the time that they are estimated to cost: first the workload, and then all sizes."""
    flagged, changes = review.flagged, {change.path: change for change in review.changes}
    rows = _changed_rows(review, {answer.row for move in flagged for answer in (move.new, move.old)})
    groups = defaultdict(list)
    for move in flagged:
        groups[_origin(_place(move, rows), rows)].append(move)
    causes = [FlagCause(changes[place[0]], rows.get(place, []), own) for place, own in groups.items()]
    return sorted(causes, key=_estimated_losses, reverse=True)


def _estimated_losses(cause: FlagCause) -> tuple[float, float]:
    in_workload = (move for move in cause.flagged if move.in_workload)
    return sum(move.estimated_loss for move in in_workload), sum(move.estimated_loss for move in cause.flagged)


def _changed_rows(review: Review, keys: set[Size]) -> dict[_Place, list[Entry]]:
    rows = defaultdict(list)
    beginnings = {key[:2] for key in keys}  # a quick first test, since a ledger can be long
    for change in review.changes:
        for entry in change.entries:
            if entry.size[:2] in beginnings and entry.outcome in CHANGING:
                size = size_of(entry, change)
                for key in keys.intersection((size, size[:2] + size[3:])):
                    rows[change.path, key].append(entry)
    return dict(rows)


def _place(move: Move, rows: dict[_Place, list[Entry]]) -> _Place:
    """The row that serves the size now, if that changed. Or else the one that served it, or else the whole file."""
    places = ((answer.path, answer.row) for answer in (move.new, move.old))
    return next((place for place in places if place in rows), (move.path, ()))


def _origin(place: _Place, rows: dict[_Place, list[Entry]]) -> _Place:
    """The row that a place goes back to. A derived row follows the row of its reference file."""
    origins = ((entry.source, place[1]) for entry in rows.get(place, ()) if entry.outcome == Outcome.DERIVED)
    return next((origin for origin in origins if origin in rows), place)
