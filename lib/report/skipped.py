"""The inputs that were skipped, by cause."""

from typing import NamedTuple

from tunemerge.review.records import Review
from tunemerge.util.wording import alike, counted, said_once


class SkipCause(NamedTuple):
    messages: list[str]  # one for each input
    rows: list[int]  # of those inputs whose rows could be counted
    fault: str  # as the first message has it
    remedy: str

    @property
    def amount(self) -> str:
        """How many inputs it cost, and how many rows."""
        inputs, uncounted = counted(len(self.messages), "input"), len(self.messages) - len(self.rows)
        if not self.rows:
            return f"{inputs}, with an unknown number of rows"
        return f"{inputs}, with {'at least ' if uncounted else ''}{counted(sum(self.rows), 'row')}"

    def __str__(self) -> str:
        said = " ".join(said_once(self.messages))
        return f"{said} That is {self.amount}." if self.rows else said


def skip_causes(review: Review) -> list[SkipCause]:
    """The commonest first."""
    causes = []
    for group in sorted(alike(review.skipped), key=len, reverse=True):
        messages = [file + text for file, text in group]
        file, text = group[0]
        fault, stop, remedy = text.partition(". ")
        rows = [review.skipped_rows[path] for path, _ in group if path in review.skipped_rows]
        causes.append(SkipCause(messages, rows, file + fault + stop.strip(), remedy or "Mend it, and run again."))
    return causes
