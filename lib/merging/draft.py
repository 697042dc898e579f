"""The merge of partials into one file, while its rows are still being decided."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.kind import TABLELESS_KINDS
from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.edit import adopt
from tunemerge.logic.headers import highest_version
from tunemerge.logic.kernels import Identity, Kernel, first_positions, kernels_of
from tunemerge.logic.model import Logic, Row, Solution
from tunemerge.measurements.calibration import Weigh, as_they_are, weigh
from tunemerge.measurements.noise import Noise
from tunemerge.measurements.units import in_one_unit, notes_on_units
from tunemerge.merging.bans import Bans, Hits, joined
from tunemerge.merging.contest import Decision, best_offers, challenge, decide, disputes, ranked, stored_efficiency
from tunemerge.merging.evidence import MergeSettings, Offer
from tunemerge.merging.holds import HeldRows
from tunemerge.merging.ledger import WINNING, Entry, Outcome, Proof, Reason
from tunemerge.merging.offers import Evidence, gather_offers
from tunemerge.merging.open_rows import contested_logic, numbered
from tunemerge.merging.open_rows import listing_of as listing_of
from tunemerge.merging.pairing import Pair
from tunemerge.merging.partials import KernelsOfMerge, Partial, unusable
from tunemerge.merging.prune import remove_solutions
from tunemerge.merging.reuse import with_fewer_kernels
from tunemerge.merging.runs import Gap
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import EMPTY
from tunemerge.util.wording import counted, listed

_SIZES_NAMED = 3
_NO_BANS = Bans()
_KEPT_BACK = (Reason.HELD, Reason.HELD_IN_BASE, Reason.BANNED)


def notes_on_copies(base: Logic, decisions: Iterable[Decision]) -> Iterator[str]:
    """A note on each partial that is a copy of the base's file, and may be undoing what the base did since."""
    by_source = defaultdict(list)
    for decision in decisions:
        by_source[decision.offer.source].append(decision)
    for source, own in sorted(by_source.items()):
        shared = sum(decision.outcome == Outcome.UNCHANGED for decision in own)
        known = sum(decision.rival is not None for decision in own)
        if not shared or 2 * shared < known:  # a tuning run does not repeat the base's very figures
            continue
        taken = [each for each in own if each.outcome in WINNING and each.proof != Proof.SAME_KERNEL]
        only_adds_to_base = shared == len(base.rows)
        if taken and not only_adds_to_base:
            sizes = listed([spell_size(decision.offer.size) for decision in taken], _SIZES_NAMED)
            yield (
                f"{source}: looks like an edited copy of a whole file, since it repeats {counted(shared, 'row')} of "
                f"the base. It sets the kernel of {sizes}, which may bring back what the base has moved on from. "
                "To take only the edit, give the file that it was copied from as `since` (--since OLD)."
            )


class Merged(Struct, frozen=True, dict=True):
    logic: Logic
    decisions: list[Decision]  # one for each incoming row, in order of size
    skipped: dict[str, list[str]]  # source -> faults
    is_touched: bool  # whether any partial brought something to merge
    notes: list[str]
    gaps: list[tuple[Gap, str]] = []  # the sources whose benchmark data could not be used, and why
    noise: Noise = Noise()

    @cached_property
    def ledger(self) -> list[Entry]:
        return [decision.entry() for decision in self.decisions]

    @property
    def losses_by_reuse(self) -> list[float]:
        return [each.offer.given_up for each in self.decisions if each.offer.given_up is not None]

    def contested(self) -> Logic:
        """The kernels of each row that only a benchmark can settle."""
        open_rows = (each for each, entry in zip(self.decisions, self.ledger, strict=True) if entry.needs_benchmark)
        return contested_logic(self.logic.header, open_rows)


class Draft:
    """The merge of any number of partials into one file, while its decisions can still be changed.

    Each size is decided by its own rows here. Rule 4 needs the runtime's choice, and `analysis.referee` applies it.
    """

    def __init__(
        self,
        base: Logic,
        partials: Sequence[Partial],
        settings: MergeSettings,
        path: str = "",
        weigh: Weigh = weigh,
    ) -> None:
        partials = in_one_unit(base, partials)
        faults = unusable(base, partials, settings)
        self.base, self.settings, self.path = base, settings, path or base.path
        self.skipped: dict[str, list[str]] = {}
        for partial, found in faults.items():
            self.skipped.setdefault(partial.source, []).extend(found)
        self.doubt = ""  # why it is not known what the runtime picks
        self.banned: Hits = {}  # the partials' kernels that were left out
        kernels = KernelsOfMerge(base)
        self.kernels = kernels.in_base
        self.weighed = weigh(kernels, [partial for partial in partials if partial not in faults], settings)
        self.partials, self.evidence = self.weighed.partials, Evidence(self.weighed, base.header.size_length)
        self.offers, self._set_aside = gather_offers(kernels, self.partials, settings, self.evidence)
        length = base.header.size_length if settings.trim else None
        self.rivals: dict[Size, list[Offer]] = defaultdict(list)  # the base's rows of the sizes on offer
        for number, row in enumerate(base.rows):
            if (size := row.size[:length]) in self.offers:
                self.rivals[size].append(
                    self.evidence.base_row(size, self.kernels[row.position], row.efficiency, number)
                )
        self._decided = {size: self._decide(size, self.offers[size]) for size in sorted(self.offers)}
        if settings.reuse_within:
            self._reuse_kernels()

    def raise_any(self) -> None:
        if self.skipped:
            raise InputError(*(fault for found in self.skipped.values() for fault in found))

    def _decide(self, size: Size, offers: list[Offer]) -> tuple[Decision, ...]:
        return tuple(decide(self.rivals.get(size, []), offers, self.base.header.kind, self.settings))

    def _reuse_kernels(self) -> None:
        def meet_base(offer: Offer) -> Decision:
            return challenge(self.rivals.get(offer.size, []), offer, self.base.header.kind, self.settings)

        winners = [each for each in self.decisions if each.outcome in WINNING]
        changes = with_fewer_kernels(winners, self.kernels, self.settings.reuse_within, meet_base)
        self._decided = {size: tuple(changes.get(each, each) for each in own) for size, own in self._decided.items()}

    @property
    def decisions(self) -> list[Decision]:
        """Of the rows that took part, in order of size."""
        return [decision for own in self._decided.values() for decision in own]

    def disqualify(self, offers: Collection[Offer]) -> None:
        """Decides their sizes again without these offers, whose kernels cannot run them."""
        for size in {offer.size for offer in offers}:
            in_base = [each for each in self._decided[size] if each.outcome == Outcome.UNCHANGED]
            unchanged = {each.offer: each for each in in_base}
            decisions = self._decide(size, [offer for offer in self.offers[size] if offer not in offers])
            for offer in ranked([offer for offer in self.offers[size] if offer in offers]):
                decisions += (unchanged.get(offer) or Decision(offer, Outcome.REJECTED, Reason.CANNOT_RUN),)
            self._decided[size] = decisions

    def table(self, position_of: Callable[[Kernel], int]) -> list[Row]:
        """The rows with the winners written in: a replacement in its rival's place, and new rows at the end."""
        rows: list[Row | None] = list(self.base.rows)
        for decision in self.decisions:
            if decision.outcome in WINNING:
                offer = decision.offer
                row = Row(offer.size, position_of(offer.kernel), stored_efficiency(offer, self.settings))
                for evicted in decision.evicted:
                    rows[evicted.number] = None
                if decision.evicted:
                    rows[decision.evicted[0].number] = row
                else:
                    rows.append(row)
        return [row for row in rows if row is not None]

    def finish(self) -> Merged:
        """Solutions that lose their rows stay until `prune`."""
        base, pool, decisions = self.base, _Solutions(self.kernels), self.decisions
        winners = [decision for decision in decisions if decision.outcome in WINNING]
        rows = tuple(self.table(pool.position)) if winners else base.rows
        for decision in winners:
            decision.type_clashes = pool.type_clashes(decision.offer.kernel)
        taking_part = [partial for partial in self.partials if not partial.held]
        if base.header.kind in TABLELESS_KINDS:
            for kernel in _all_kernels(base, taking_part):
                pool.position(kernel)
        logic = base
        if winners or pool.added:
            version = highest_version([base.header, *(partial.logic.header for partial in taking_part)])
            header = replace(base.header, version=version)
            logic = replace(base, header=header, solutions=(*base.solutions, *pool.added), rows=rows)
        self._mark_held_rows_that_ship(winners)
        set_aside = sorted(self._set_aside, key=lambda each: each.offer.source)  # so that their order never shows
        is_touched = logic is not base or any(each.reason not in _KEPT_BACK for each in (*decisions, *set_aside))
        in_order = sorted(set_aside + decisions, key=lambda each: each.offer.size)
        note = f"{self.path}: it is not known whether the runtime picks every new row. {self.doubt}"
        notes = [note] if self.doubt and winners else []
        notes += [*notes_on_copies(base, decisions), *notes_on_units(self.path, taking_part)]
        gaps = sorted((partial.gap, partial.source) for partial in taking_part if partial.gap)
        return Merged(logic, in_order, self.skipped, is_touched, notes, gaps, self.weighed.noise)

    def _mark_held_rows_that_ship(self, winners: Iterable[Decision]) -> None:
        """A hold keeps a row from coming in. It does nothing to the same row in the base."""
        length = self.base.header.size_length
        held = defaultdict(list)
        for decision in self._set_aside:
            if decision.reason == Reason.HELD:
                held[decision.offer.size[:length]].append(decision)
        evicted = {row.number for decision in winners for row in decision.evicted}
        for number, row in enumerate(self.base.rows if held else ()):
            kernel = self.kernels[row.position]
            for decision in held.get(row.size[:length], ()):
                if number not in evicted and kernel.is_same(decision.offer.kernel):
                    decision.reason, decision.rival = Reason.HELD_IN_BASE, Offer(row.size, kernel, row.efficiency)


def as_partials(incoming: Iterable[Logic | Partial]) -> list[Partial]:
    return [each if isinstance(each, Partial) else Partial(each, each.path) for each in incoming]


def combined(first: Logic, second: Logic, trim: bool, unable: Callable[[Draft], Collection[Offer]]) -> Logic:
    """Two partials as one, without the rows that could never win. `unable` gives the rows that cannot run."""
    home = empty_like([first, second])
    draft = Draft(home, [Partial(first, ""), Partial(second, "")], MergeSettings(trim=trim), weigh=as_they_are)
    draft.raise_any()
    out = unable(draft)
    kept: list[Offer] = []
    for size in sorted(draft.offers):
        offers = draft.offers[size]
        best, beaten = best_offers([offer for offer in offers if offer not in out], home.header.kind)
        kept += best + [offer for offer, winner in beaten if disputes(offer, winner)]
        kept += ranked([offer for offer in offers if offer in out])
    if home.header.kind in TABLELESS_KINDS:
        kernels = _all_kernels(home, as_partials([first, second]))
    else:
        kernels = [offer.kernel for offer in kept]
    positions = {kernel: position for position, kernel in enumerate(dict.fromkeys(kernels))}
    return replace(
        home,
        header=replace(home.header, version=highest_version([first.header, second.header])),
        solutions=tuple(numbered(kernel.solution, position) for kernel, position in positions.items()),
        rows=tuple(Row(offer.size, positions[offer.kernel], offer.efficiency) for offer in kept),
    )


def draft_pair(
    pair: Pair,
    settings: MergeSettings,
    held: Mapping[str, HeldRows] = EMPTY,
    vet: Callable[[Logic], object] | None = None,
    bans: Bans = _NO_BANS,
    with_data: Callable[[Partial, Logic], Partial] | None = None,
    weigh: Weigh = weigh,
) -> Draft:
    """The merge of files on disk, with each bad partial in its `skipped`.

    `vet` raises `InputError` for a partial that is bad input for the caller's own reasons.
    `bans` keeps the partials' kernels out. The base must be free of them already.
    `with_data` gives a partial its benchmark data, whose reader lies in a higher layer. It gets the base too.
    """
    partials = []
    skipped = {}
    seen: dict[str, Solution] = {}
    hits: Hits = {}
    base, base_faults = None, []
    try:
        base = pair.base.load() if pair.base else None
    except InputError as error:
        base_faults = list(error.faults)
    for incoming in pair.partials:
        file, source = incoming.file, incoming.settings
        whole, sizes = held.get(file.path, HeldRows())
        try:
            logic = _without_bulk(replace(file.load(), header=file.header), seen)
            partial = Partial(logic, file.path, source.efficiency_scale, whole, sizes, source.policy)
            if with_data and not whole:
                partial = with_data(partial, base or logic)
            kernels = kernels_of(partial.logic) if bans else []
            own_hits = bans.hits(kernels)
            banned = bans.reasons(kernels, own_hits)
            if vet:
                vet(remove_solutions(partial.logic, banned) if banned else partial.logic)
        except InputError as error:
            skipped[file.path] = list(error.faults)
            continue
        partials.append(replace(partial, banned=banned))
        hits = joined(hits, own_hits)
    if base_faults:
        raise InputError(*base_faults, *(fault for found in skipped.values() for fault in found))
    base = base or empty_like([partial.logic for partial in partials] or [Logic(header=pair.header)], pair.path)
    draft = Draft(base, partials, settings, pair.path, weigh)
    draft.skipped, draft.banned = skipped | draft.skipped, hits
    return draft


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


def _all_kernels(base: Logic, partials: Iterable[Partial]) -> list[Kernel]:
    kernels = [
        Kernel(adopt(solution, partial.logic, base), base.header)
        for partial in partials
        for position, solution in enumerate(partial.logic.solutions)
        if position not in partial.banned
    ]
    return sorted(kernels, key=lambda kernel: (kernel.id, kernel.spelling))


class _Solutions:
    """The base's kernels, and after them each new one."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self._kernels = kernels
        self._clashes: dict[Kernel, tuple[str, ...]] = {}
        self.added: list[Solution] = []

    @cached_property
    def _positions(self) -> dict[Identity, int]:
        return first_positions(self._kernels)

    def position(self, kernel: Kernel) -> int:
        if kernel.identity not in self._positions:
            self._positions[kernel.identity] = position = len(self._kernels) + len(self.added)
            self.added.append(numbered(kernel.solution, position))
        return self._positions[kernel.identity]

    def type_clashes(self, kernel: Kernel) -> tuple[str, ...]:
        """The keys that are a bool in this kernel and a number in the base's copy of it, or the reverse."""
        if kernel not in self._clashes:
            position, params = self.position(kernel), kernel.solution.params
            kept = self._kernels[position].solution.params if position < len(self._kernels) else EMPTY
            clashes = (
                key for key in params if key in kept and (type(params[key]) is bool) != (type(kept[key]) is bool)
            )
            self._clashes[kernel] = tuple(clashes)
        return self._clashes[kernel]
