"""Putting results that name a solution by its index into an installed library, as exact rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from tunemerge.analysis.coverage import Match, match_of
from tunemerge.fit.fitting import Fitting
from tunemerge.fit.named_rows import NamedRow, add_rows, add_shortcuts
from tunemerge.gemm.call import Call
from tunemerge.gemm.kind import Kind
from tunemerge.library import file_names
from tunemerge.merging.ledger import WINNING, Entry, FileChange, Fitted, Outcome, Proof, Reason, Served, Status
from tunemerge.selection.installed import Installed
from tunemerge.selection.requests import NotOffered, Request
from tunemerge.selection.select import Choice
from tunemerge.targets.base import Target
from tunemerge.tuning.apply import Applied
from tunemerge.tuning.carry import Unplaced
from tunemerge.tuning.named import (
    Named,
    call_of,
    can_run_its_size,
    depends_on_the_caller,
    refusing_condition,
    winners_and_losers,
)

_MOST_ROUNDS = 3  # a shortcut can come in front of another result's row, which then needs one too


class NamedApplier:
    def __init__(self, fitting: Fitting, target: Target, is_carried: bool) -> None:
        """`is_carried` says that the results were timed with another library, and so prove nothing of this one."""
        self._fitting, self._target, self._is_carried = fitting, target, is_carried
        self._installed = cache(
            lambda root, request: Installed(fitting.selector(root), request)  # only for its offers, which stay
        )

    def apply(self, named: Sequence[Named], unplaced: Sequence[Unplaced]) -> list[Applied]:
        entries = [(each.named, _waiting(each)) for each in unplaced]
        able = []
        for each in named:
            if self._can_run(each):
                able.append(each)
            else:
                entries.append((each, each.entry(Outcome.REJECTED, Reason.CANNOT_RUN)))
        winners, losers = winners_and_losers(able)
        winners, clashing = _one_for_each_row(winners)
        before = self._choices(winners)
        self._write(winners, before)
        after = self._with_shortcuts(winners)
        entries += losers + clashing
        entries += [(each, self._entry(each, *choices)) for each, *choices in zip(winners, before, after, strict=True)]
        return list(_by_table(entries, {id(each.named) for each in unplaced}))

    def _calls(self, named: Named) -> list[Call]:
        """Where the CU count is not known, there is a call for each that the library tells apart."""
        place = named.solution.place
        counts = [named.cu_count]
        if named.cu_count is None:
            offers = self._installed(place.root, Request(named.architecture)).offers
            counts += sorted(
                {each.cu_count for each in offers if each.cu_count and each.architecture == named.architecture}
            )
        requests = [Request(named.architecture, cu_count=count, **_other_details(place.hardware)) for count in counts]
        return [call_of(named, self._installed(place.root, request)) for request in requests]

    def _can_run(self, named: Named) -> bool:
        try:
            call, *_ = self._calls(named)
        except NotOffered:
            return False
        return not refusing_condition(named, call) and can_run_its_size(named, call)

    def _choices(self, named: Sequence[Named]) -> list[list[Choice]]:
        """What the library now gives each result's calls."""
        groups: dict[tuple[str, str], tuple[Call, list[int]]] = {}
        for at, each in enumerate(named):
            for call in self._calls(each):
                groups.setdefault((each.solution.place.root, repr(call)), (call, []))[1].append(at)
        selector_for = cache(self._fitting.selector)
        choices: list[list[Choice]] = [[] for _ in named]
        for (root, _), (call, places) in groups.items():
            own = selector_for(root).select(call, [named[at].result.call.size for at in places])
            for at, choice in zip(places, own, strict=True):
                choices[at].append(replace(choice, library=None))  # so that the parts can be let go
        return choices

    def _write(self, winners: Sequence[Named], before: Sequence[list[Choice]]) -> None:
        by_home = defaultdict(list)
        for each, choices in zip(winners, before, strict=True):
            if not _has_its_row(each, choices):
                by_home[each.solution.place.home].append(_row(each))
        for home, rows in sorted(by_home.items()):
            with self._fitting.editing(home) as refit:
                add_rows(rows, refit.library, self._target)

    def _with_shortcuts(self, winners: Sequence[Named]) -> list[list[Choice]]:
        """Returns the final choices."""
        choices = self._choices(winners)
        tried: set[int] = set()
        for _ in range(_MOST_ROUNDS):
            passed = [at for at, each in enumerate(winners) if not _is_picked(each, choices[at]) and at not in tried]
            if not passed:
                break
            tried.update(passed)
            by_root = defaultdict(list)
            for at in passed:
                by_root[winners[at].solution.place.root].append(_row(winners[at]))
            for root, rows in sorted(by_root.items()):
                with self._fitting.editing(root) as refit:
                    add_shortcuts(rows, refit.library)
            choices = self._choices(winners)
        return choices

    def _entry(self, named: Named, before: list[Choice], after: list[Choice]) -> Entry:
        old = before[0]
        keeps_its_kernel = _is_picked(named, before)
        if _has_its_row(named, before):
            entry = named.entry(Outcome.UNCHANGED, Reason.IN_BASE)
        elif _is_own_row(named, old):
            entry = named.entry(Outcome.REPLACED, Reason.FORCED)
            entry = replace(entry, reason=f"named by {named.result.tool}", proof=Proof.NONE)
        else:
            entry = named.entry(Outcome.ADDED, Reason.NEW_SIZE)
        if self._is_carried and entry.outcome in WINNING:
            entry = replace(entry, reason=f"{entry.reason}; timed with another library", proof=Proof.NONE)
        if keeps_its_kernel:
            entry = replace(entry, proof=Proof.SAME_KERNEL)
        entry = replace(entry, old_kernel="" if old.index is None else f"index {old.index}", served=Served.YES)
        if _is_picked(named, after):
            return entry
        if depends_on_the_caller(named):
            reason = f"{entry.reason}; its kernel serves only some scalars or strides"
            return replace(entry, reason=reason, served=Served.UNKNOWN)
        return replace(entry, reason=f"{entry.reason}; the runtime does not pick it", served=Served.NO)


def _other_details(hardware: dict[str, Any]) -> dict[str, Any]:
    chip = hardware.get("PciChipId") or next((each["value"] for each in hardware.get("Or", ())), None)
    return {"is_apu": bool(hardware.get("IsAPU")), "chip_id": chip and f"{chip:x}"}


def _row(named: Named) -> NamedRow:
    return NamedRow(named.result.call.size, named.solution, named.architecture)


def _is_picked(named: Named, choices: Sequence[Choice]) -> bool:
    return all(choice.index == named.solution.solution_index for choice in choices)


def _is_own_row(named: Named, choice: Choice) -> bool:
    return match_of(named.result.call.size, choice) == Match.EXACT


def _has_its_row(named: Named, choices: Sequence[Choice]) -> bool:
    return _is_picked(named, choices) and all(_is_own_row(named, choice) for choice in choices)


def _one_for_each_row(winners: Sequence[Named]) -> tuple[list[Named], list[tuple[Named, Entry]]]:
    """Calls that differ only in an epilogue that one kernel offers have one row between them."""
    taken: dict[object, Named] = {}
    kept, clashing = [], []
    for each in sorted(winners, key=lambda each: repr(each.subject)):
        solution = each.solution
        first = taken.setdefault(
            (id(solution.place), repr(solution.record["problemType"]), each.result.call.size), each
        )
        if first.solution.solution_index == solution.solution_index:
            kept.append(each)
        else:
            reason = f"{first.source} names another solution for this size, and the library has one row for both calls"
            clashing.append((each, replace(each.entry(Outcome.UNDECIDED, Reason.DISPUTED), reason=reason)))
    return kept, clashing


def _waiting(unplaced: Unplaced) -> Entry:
    entry = unplaced.named.entry(Outcome.ADDED, Reason.NEW_SIZE)
    return replace(entry, reason=f"must be tuned again: {unplaced.why}", new_kernel="")


def _by_table(entries: Sequence[tuple[Named, Entry]], unplaced: set[int]) -> Iterator[Applied]:
    groups = defaultdict(list)
    for named, entry in entries:
        groups[file_names.stem(named.solution.place.home), named.architecture].append((named, entry))
    for (stem, architecture), own in sorted(groups.items()):
        own.sort(key=lambda pair: (pair[1].size, pair[1].source, pair[0].result.line))
        path = stem if stem.endswith(architecture) else f"{stem} on {architecture}"
        held = sorted({entry.size for named, entry in own if id(named) in unplaced})
        live = sorted({entry.size for _, entry in own if entry.outcome in WINNING and entry.served != Served.NO})
        change = FileChange(
            path=path,
            architecture=architecture,
            kind=Kind.EQUALITY,
            status=Status.CHANGED if live else Status.UNCHANGED,
            entries=[entry for _, entry in own],
            rows=(0, len(live)),
            solutions=(0, 0),
        )
        homes = sorted({named.solution.place.home for named, _ in own if id(named) not in unplaced})
        yield Applied(None, homes, change, Fitted(path, live, [size for size in held if size not in live], 0, []), [])
