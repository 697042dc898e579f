"""The verdict on a change: which sizes got faster or slower, which were not compared, and what needs a person."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from tunemerge.gemm.kind import TABLELESS_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Outcome, Reason, Served, Status
from tunemerge.review.records import CHANGING, Review, may_change_its_kernel, size_of


class Word(StrEnum):
    READY = "ready"
    CHECK = "check"
    STOPPED = "stopped"


class Speed(IntEnum):
    """What is known of a size that gets another kernel. Of a size's several rows, the highest counts."""

    FASTER = 0
    NOT_COMPARED = 1
    SLOWER = 2


class Concern(NamedTuple):
    words: str
    link: str  # the place in the page that says more


_SKIPPED = Concern("inputs that were skipped", "skipped")
_FLAGGED = Concern("sizes that are flagged", "flags")
_SERVING_NO_OTHERS = (Kind.EQUALITY, Kind.FREE_SIZE)
_OPENINGS = {
    Word.READY: "Ready.",
    Word.CHECK: "Check before signing off.",
    Word.STOPPED: "Stopped: a gate failed, so nothing is published.",
}


class Verdict(NamedTuple):
    sizes: Counter[Speed]
    concerns: Counter[Concern]
    rows: Counter[Outcome]
    is_stopped: bool
    has_changes: bool
    has_untried_sizes: bool  # which may follow a changed row, and of which the runtime was not asked

    @classmethod
    def joined(cls, parts: Sequence["Verdict"]) -> "Verdict":
        return cls(
            sum((each.sizes for each in parts), Counter()),
            sum((each.concerns for each in parts), Counter()),
            sum((each.rows for each in parts), Counter()),
            any(each.is_stopped for each in parts),
            any(each.has_changes for each in parts),
            any(each.has_untried_sizes for each in parts),
        )

    @property
    def word(self) -> Word:
        return Word.STOPPED if self.is_stopped else Word.CHECK if self.concerns else Word.READY

    @property
    def totals(self) -> dict[str, int]:
        """For a manifest."""
        sizes = {f"sizes_{speed.name.lower()}": self.sizes[speed] for speed in Speed}
        rows = {f"rows_{outcome}": self.rows[outcome] for outcome in Outcome}
        return sizes | {"sizes_flagged": self.concerns[_FLAGGED]} | rows

    @property
    def opening(self) -> str:
        return _OPENINGS[self.word]

    @property
    def counted_concerns(self) -> list[Concern]:
        """They make one sentence."""
        return [
            Concern(f"{words if at else words.capitalize()}: {count:,}", link)
            for at, ((words, link), count) in enumerate(self.concerns.items())
        ]

    @property
    def closing(self) -> str:
        if not self.has_changes:
            return "Nothing else changed." if self.concerns[_SKIPPED] else "No logic changed."
        faster, not_compared, slower = (self.sizes[speed] for speed in Speed)
        counts = f"Sizes with another kernel: {faster:,} faster, {slower:,} slower, {not_compared:,} not compared."
        if self.has_untried_sizes:
            return f"{counts} Sizes with no row of their own may have moved too."
        return counts if slower or not_compared or self.word != Word.READY else f"No size got slower. {counts}"

    def __str__(self) -> str:
        found = "; ".join(concern.words for concern in self.counted_concerns)
        return " ".join(filter(None, (self.opening, found and f"{found}.", self.closing)))


def verdict_on(review: Review) -> Verdict:
    sizes = _speeds(review)
    changed = [change for change in review.changes if change.status != Status.UNCHANGED]
    tried = {path for impact in review.impacts if not impact.unknown for path in impact.paths}
    tried.update(review.tuned_ranges)  # which change no size outside them
    return Verdict(
        sizes=sizes,
        concerns=Counter({Concern(words, link): count for words, count, link in _concerns(review, sizes) if count}),
        rows=Counter(entry.outcome for change in review.changes for entry in change.entries),
        is_stopped=bool(review.failed_gates),
        has_changes=bool(changed),
        has_untried_sizes=any(each.path not in tried and each.kind not in _SERVING_NO_OTHERS for each in changed),
    )


def _speeds(review: Review) -> Counter[Speed]:
    """Each size counts once for its problem and hardware, though several tables and rows may have it."""
    impacts = {path: impact for impact in review.impacts for path in impact.paths}
    speeds: dict[str, dict[Size, Speed]] = {}  # by the first file of each problem
    for change in review.changes:
        impact = impacts.get(change.path)
        own = speeds.setdefault(impact.paths[0] if impact else change.path, {})
        unmoved = set(impact.unmoved if impact else ())
        for entry in filter(may_change_its_kernel, change.entries):
            size = size_of(entry, change)
            # Equal figures show nothing, since an edit by hand keeps the figure of the kernel before.
            gain = entry.gain_percent
            speed = Speed.NOT_COMPARED if not gain else Speed.FASTER if gain > 0 else Speed.SLOWER
            if gain or size not in unmoved:
                own[size] = max(speed, own.get(size, speed))
    for impact in review.impacts:
        own = speeds.setdefault(impact.paths[0], {})
        for move in impact.moves:
            own.setdefault(move.size, Speed.NOT_COMPARED)
    counts: Counter[Speed] = Counter()
    for path, own in speeds.items():
        for size, speed in own.items():
            counts[speed] += review.tuned_ranges.get(path, {}).get(size, 1)
    return counts


def _concerns(review: Review, speeds: Counter[Speed]) -> list[tuple[str, int, str]]:
    """What needs a person: its words, its count and its link. Any count but 0 makes the verdict `check`."""
    changes = review.changes
    # A night judges its rows by the library after a rebuild.
    unbuilt = {(each.path, size) for each in review.fitted or () for size in each.waiting if not review.is_release}
    causes = Counter(entry.cause for change in changes for entry in change.entries)

    def places(counts: Callable[[Entry], object]) -> list[tuple[str, Size]]:
        return [(change.path, size_of(entry, change)) for change in changes for entry in filter(counts, change.entries)]

    def written(served: Served) -> list[tuple[str, Size]]:
        return places(lambda row: row.served == served and row.outcome in WINNING and row.cause)

    def sizes(counts: Callable[[Entry], object]) -> int:
        return len(set(places(counts)))

    waiting = unbuilt.intersection(places(lambda row: row.outcome in CHANGING)) if unbuilt else set()
    not_picked = sum(each not in unbuilt for each in written(Served.NO))
    return [
        (_SKIPPED.words, len(review.skipped_inputs), _SKIPPED.link),
        ("sizes that got slower", speeds[Speed.SLOWER], "losses"),
        ("sizes whose kernel failed validation and ships", causes[Reason.FAILED_AND_SHIPS], ledger_link("failing")),
        ("undecided rows", len(places(lambda row: row.outcome == Outcome.UNDECIDED)), "undecided"),
        ("unproven rows", len(places(lambda row: row.is_unproven)), "unproven"),
        ("rows whose kernels cannot run them", causes[Reason.CANNOT_RUN], ledger_link("rejected-cannot-run")),
        ("new rows that the runtime does not pick", not_picked, "not-picked"),
        ("sizes that wait for a rebuild", len(waiting), "waiting"),
        ("new rows whose effect is not known", len(written(Served.UNKNOWN)), "not-known"),
        ("sizes that are gone", sizes(lambda row: row.is_lost), "removed"),
        (
            "sizes that a ban moves to another row",
            sizes(lambda row: row.cause == Reason.REPLACES_BANNED),
            ledger_link("moved-by-ban"),
        ),
        ("files that lose a banned kernel", len({path for ban in review.bans for path in ban.files}), "kernels"),
        ("files that are gone", sum(change.status == Status.REMOVED for change in changes), "whole-files"),
        ("files with another header", sum(bool(telling_header_changes(each)) for each in changes), "whole-files"),
        ("files with no table that lose kernels", sum(map(_shortens_a_list, changes)), "kernels"),
        ("conflicts that were settled for one side", len(review.settled_conflicts), "whole-files"),
        ("held rows that still ship", causes[Reason.HELD_IN_BASE], ledger_link("rejected-held-in-base")),
        (_FLAGGED.words, len(review.flagged), _FLAGGED.link),
        ("faults that break a build", sum(finding.breaks_build for finding in review.findings), "findings"),
    ]


def _shortens_a_list(change: FileChange) -> bool:
    return change.kind in TABLELESS_KINDS and change.status != Status.REMOVED and bool(change.kernels_removed)


def telling_header_changes(change: FileChange) -> dict[str, tuple[Any, Any]]:
    """Any merge may raise the minimum version. The devices select only as chip ids, which are listed apart."""
    return {key: values for key, values in change.header_changes.items() if key not in ("version", "devices")}


def ledger_link(group: str) -> str:
    return f"ledger?show={group}"
