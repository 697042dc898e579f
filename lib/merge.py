"""Merging partial results into a logic file. Values go in, and new ones come out with a record of each decision."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.kind import TABLELESS_KINDS
from tunemerge.gemm.size import Size
from tunemerge.logic.edit import adopt, edit_solution
from tunemerge.logic.identity import Identity
from tunemerge.logic.kernels import Kernel, first_positions, kernels_of
from tunemerge.logic.model import Logic, Row, Solution
from tunemerge.merging.contest import Decision, MergeSettings, Offer, Reason, best_offers, decide, stored_efficiency
from tunemerge.merging.holds import Held
from tunemerge.merging.ledger import WINNING, Entry, Outcome
from tunemerge.merging.pairing import Pair
from tunemerge.merging.partials import Partial, unusable
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import EMPTY

_DEFAULT_SETTINGS = MergeSettings()


class Merged(Struct, frozen=True, dict=True):
    logic: Logic
    decisions: list[Decision]  # one for each incoming row, in order of size
    skipped: dict[str, list[str]]  # source -> faults

    @cached_property
    def ledger(self) -> list[Entry]:
        return [decision.entry() for decision in self.decisions]


def merge(
    base: Logic, *incoming: Logic | Partial, settings: MergeSettings = _DEFAULT_SETTINGS, skip_bad: bool = False
) -> Merged:
    """Merges any number of partials, in any order, into `base`. Solutions that lose their rows stay until `prune`.

    A partial that is bad input raises `InputError`, or with `skip_bad` is left out and listed in the result.
    """
    partials = [each if isinstance(each, Partial) else Partial(each, each.path) for each in incoming]
    faults = unusable(base, partials, settings)
    if faults and not skip_bad:
        raise InputError(*(fault for found in faults.values() for fault in found))
    partials = [partial for partial in partials if partial not in faults]
    kernels = kernels_of(base)
    pool = _Pool(kernels)
    offers, decisions = _gather_offers(base, partials, settings)
    length = base.header.size_length if settings.trim else None
    rivals = defaultdict(list)
    for number, row in enumerate(base.rows):
        if (size := row.size[:length]) in offers:
            rivals[size].append(Offer(size, kernels[row.position], row.efficiency, number=number))
    decisions.sort(key=lambda decision: decision.offer.source)  # so that the order of the partials never shows
    for size, own in offers.items():
        decisions += decide(rivals.get(size, []), own, base.header.kind, settings)
    decisions.sort(key=lambda decision: decision.offer.size)
    rows = _apply(base.rows, decisions, pool, settings)
    if base.header.kind in TABLELESS_KINDS:
        for kernel in _all_kernels(base, [partial.logic for partial in partials if not partial.held]):
            pool.position(kernel)
    logic = base
    if pool.added or rows is not base.rows:
        header = replace(base.header, version=_highest_version([base, *(partial.logic for partial in partials)]))
        logic = replace(base, header=header, solutions=(*base.solutions, *pool.added), rows=rows)
    return Merged(logic, decisions, {partial.source: found for partial, found in faults.items()})


def combine(first: Logic, second: Logic, *, trim: bool = True) -> Logic:
    """Two partials as one that merges to the same bytes as both. It is associative and commutative."""
    home, settings = empty_like([first, second]), MergeSettings(trim=trim)
    partials = [Partial(first, ""), Partial(second, "")]
    if faults := unusable(home, partials, settings):
        raise InputError(*(fault for found in faults.values() for fault in found))
    offers, _ = _gather_offers(home, partials, settings)
    best = [offer for size in sorted(offers) for offer in best_offers(offers[size], home.header.kind)[0]]
    if home.header.kind in TABLELESS_KINDS:
        kernels = _all_kernels(home, [first, second])
    else:
        kernels = [offer.kernel for offer in best]
    positions = {kernel: position for position, kernel in enumerate(dict.fromkeys(kernels))}
    return replace(
        home,
        header=replace(home.header, version=_highest_version([first, second])),
        solutions=tuple(_numbered(kernel.solution, position) for kernel, position in positions.items()),
        rows=tuple(Row(offer.size, positions[offer.kernel], offer.efficiency) for offer in best),
    )


def merge_pair(
    pair: Pair, settings: MergeSettings, held: Mapping[str, Held] = EMPTY, vet: Callable[[Logic], object] | None = None
) -> tuple[Merged, bool]:
    """The merge, with each bad partial in its `skipped`; and whether any partial brought something to merge.

    `vet` raises `InputError` for a partial that is bad input for the caller's own reasons.
    """
    partials = []
    skipped = {}
    seen: dict[str, Solution] = {}
    for incoming in pair.partials:
        file = incoming.file
        try:
            logic = _without_bulk(replace(file.load(), header=file.header), seen)
            if vet:
                vet(logic)
        except InputError as error:
            skipped[file.path] = list(error.faults)
            continue
        whole, sizes = held.get(file.path, Held())
        partials.append(Partial(logic, file.path, incoming.settings.efficiency_scale, whole, sizes))
    if pair.base:
        try:
            base = pair.base.load()
        except InputError as error:
            raise InputError(*error.faults, *(fault for found in skipped.values() for fault in found)) from None
    else:
        base = empty_like([partial.logic for partial in partials] or [Logic(header=pair.header)], pair.path)
    merged = merge(base, *partials, settings=settings, skip_bad=True)
    is_touched = merged.logic is not base or any(each.reason != Reason.HELD for each in merged.decisions)
    return Merged(merged.logic, merged.decisions, skipped | merged.skipped), is_touched


def _without_bulk(logic: Logic, seen: dict[str, Solution]) -> Logic:
    """All partials of a file are held at once, so they share their equal solutions and let go of their text."""
    if logic.origin is None or not logic.origin.regular or logic.defaults:
        return logic
    solutions = [seen.setdefault(each.text, each) if each.text else each for each in logic.solutions]
    return replace(logic, solutions=tuple(solutions), origin=None)


def empty_like(partials: Sequence[Logic], path: str | None = None) -> Logic:
    """The base for partials that have none. Their order does not change it."""
    model = min(partials, key=lambda logic: (repr(logic.header), repr(logic.defaults)))
    return Logic(
        header=replace(model.header, quoted_architecture=None), defaults=model.defaults, path=path or model.path
    )


def _gather_offers(
    base: Logic, partials: Iterable[Partial], settings: MergeSettings
) -> tuple[dict[Size, list[Offer]], list[Decision]]:
    """The incoming rows by size, and the decisions on those that take no part."""
    short = base.header.size_length
    has_no_table = base.header.kind in TABLELESS_KINDS
    offers = defaultdict(list)
    rejected = []
    for partial in partials:
        logic = partial.logic
        used = set(map(attrgetter("position"), logic.rows))
        kernels = {position: Kernel(adopt(logic.solutions[position], logic, base), base.header) for position in used}
        for row in logic.rows:
            size = row.size[:short] if settings.trim else row.size
            offer = Offer(size, kernels[row.position], partial.efficiency(row), partial.source)
            held = partial.held or partial.held_sizes.get(size[:short])
            if has_no_table:
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.NO_TABLE, detail=base.header.kind))
            elif held:
                rejected.append(Decision(offer, Outcome.REJECTED, Reason.HELD, detail=held))
            else:
                offers[size].append(offer)
    return offers, rejected


def _all_kernels(base: Logic, partials: Iterable[Logic]) -> list[Kernel]:
    kernels = [Kernel(adopt(solution, logic, base), base.header) for logic in partials for solution in logic.solutions]
    return sorted(
        kernels, key=lambda kernel: (kernel.id, kernel.solution.name, _numbered(kernel.solution, 0).text or "")
    )


def _numbered(solution: Solution, position: int) -> Solution:
    return edit_solution(solution, {"SolutionIndex": position})


class _Pool:
    """The base's kernels, and after them each new one."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self._kernels = kernels
        self.added: list[Solution] = []

    @cached_property
    def _positions(self) -> dict[Identity, int]:
        return first_positions(self._kernels)

    def position(self, kernel: Kernel) -> int:
        if kernel.identity not in self._positions:
            self._positions[kernel.identity] = position = len(self._kernels) + len(self.added)
            self.added.append(_numbered(kernel.solution, position))
        return self._positions[kernel.identity]

    def type_clashes(self, kernel: Kernel) -> list[str]:
        """The keys that are a bool in this kernel and a number in the base's copy of it, or the reverse."""
        position = self.position(kernel)
        if position >= len(self._kernels):
            return []
        kept = self._kernels[position].solution.params
        return [
            key
            for key, value in kernel.solution.params.items()
            if (type(value) is bool) != (type(kept.get(key, value)) is bool)
        ]


def _apply(
    base_rows: tuple[Row, ...], decisions: list[Decision], pool: _Pool, settings: MergeSettings
) -> tuple[Row, ...]:
    """Writes the winners into the table: a replacement in its rival's place, and new rows at the end."""
    winners = [at for at, decision in enumerate(decisions) if decision.outcome in WINNING]
    if not winners:
        return base_rows
    rows: list[Row | None] = list(base_rows)
    clashes: dict[Kernel, list[str]] = {}
    for at in winners:
        decision = decisions[at]
        offer = decision.offer
        row = Row(offer.size, pool.position(offer.kernel), stored_efficiency(offer, settings))
        for evicted in decision.evicted:
            rows[evicted.number] = None
        if decision.evicted:
            rows[decision.evicted[0].number] = row
        else:
            rows.append(row)
        if offer.kernel not in clashes:
            clashes[offer.kernel] = pool.type_clashes(offer.kernel)
        if keys := clashes[offer.kernel]:
            decisions[at] = decision._replace(type_clashes=tuple(keys))
    return tuple(filter(None, rows))


def _highest_version(files: Iterable[Logic]) -> str:
    versions = [logic.header.version for logic in files]
    return max(versions, key=lambda version: ([int(number) for number in re.findall(r"\d+", version)], version))
