"""Rule 4: no tuned size gets worse, as judged by the runtime's own choice before and after the merge."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress, product

import numpy as np
from msgspec.structs import replace

from tunemerge.gemm.size import GEMM_SIZE_LENGTH, NO_BOUND, Size
from tunemerge.logic.headers import subject_of
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header
from tunemerge.logic.table import ANY_BATCH, has_any_batch, with_batch
from tunemerge.merging.contest import Decision
from tunemerge.merging.draft import Draft
from tunemerge.merging.evidence import (
    Offer,
    Speeds,
    beats,
    failure_of,
    has_same_kernel,
    has_surely_failed,
    objection,
    same_run,
)
from tunemerge.merging.guard_library import FileInLibrary, Pick, Runtime
from tunemerge.merging.ledger import WINNING, Outcome, Reason, Served
from tunemerge.merging.neighbours import SENSELESS, Surroundings, beyond_reach, rivalry_of
from tunemerge.runtime.select import Choices
from tunemerge.targets.base import MALFORMED
from tunemerge.util.errors import InputError

_RANGE_LENGTH = 8
_NOTHING = Pick()
_IN_THE_TABLE = (*WINNING, Outcome.UNCHANGED)
_LARGE = 1 << 14  # stands for the end of a range that has none
_ROUND = 256  # a multiple of all that kernels ask of a size


@np.errstate(divide="ignore")  # a hand-edited kernel may ask for a multiple of 0
def guard(drafts: Sequence[Draft], surroundings: Surroundings) -> None:
    """Overrules the rows that would make a tuned size worse, and tells each row whether it is served.

    The drafts are rivals. Where the runtime cannot be asked, a draft is told why.
    """
    for draft in drafts:
        draft.doubt = beyond_reach(draft.path, draft.base.header, surroundings)
    asked = [draft for draft in drafts if not draft.doubt]
    try:
        if asked:
            _Guard(Runtime(asked, surroundings)).settle()
    except (InputError, *MALFORMED) as error:
        for draft in asked:
            draft.doubt = error.faults[0] if isinstance(error, InputError) else SENSELESS


def unable_to_run(draft: Draft, surroundings: Surroundings) -> set[Offer]:
    """All incoming rows of a draft whose kernels cannot run them, as far as that can be told."""
    if draft.has_rows and not beyond_reach(draft.path, draft.base.header, surroundings):
        with suppress(InputError, *MALFORMED):
            (table,) = Runtime([draft], surroundings).drafted
            return _unable(table, [offer for offers in draft.offers.values() for offer in offers])
    return set()


def probes(size: Size) -> list[Size]:
    """The calls that stand for a size without leading dimensions. For a range: its corners, and a round size inside."""
    if len(size) != _RANGE_LENGTH:
        return [_with_usual_batch(size)]
    ends = []
    for low, high in zip(size[::2], size[1::2], strict=True):
        ends.append((max(low, 1), max(low, _LARGE) if high == NO_BOUND else high))
    inside = tuple(max(low, high // _ROUND * _ROUND) for low, high in ends)
    return list(dict.fromkeys([inside, *product(*ends)]))


def _with_usual_batch(size: Size) -> Size:
    return with_batch(size, 1) if has_any_batch(size) else size


def _unable(table: FileInLibrary, offers: Collection[Offer]) -> set[Offer]:
    return table.unable_to_run({offer: probes(table.size_of(offer)) for offer in offers})


class _Subject:
    """One problem on one sort of hardware, with the sizes that are or will be tuned for it."""

    def __init__(self, runtime: Runtime, header: Header) -> None:
        self.header = header
        self.rivalry = rivalry_of(header)
        self.tables = runtime.tables_for(header)
        self._runtime = runtime
        self._places: dict[Size, int] = {}  # of each call that is asked about, in the arrays of choices
        self._calls = np.empty((0, GEMM_SIZE_LENGTH), np.int64)
        # In the base.
        self.tuned = dict.fromkeys(row.size[: table.length] for table in self.tables for row in table.base.rows)
        timed = (size for table in self.tables if table.draft for size in table.draft.evidence.timed_sizes)
        self._before = self._after = self._ask(chain(self.tuned, timed))

    def _ask(self, sizes: Iterable[Size]) -> Choices:
        """Asks about these sizes, and all that were asked about before."""
        self._add_calls(sizes)
        return self._runtime.choices(self.header, self._calls)

    def _add_calls(self, sizes: Iterable[Size]) -> None:
        new_calls = []
        for call in chain.from_iterable(map(probes, sizes)):
            if call not in self._places:
                self._places[call] = len(self._places)
                new_calls.append(call)
        numbers = np.fromiter(chain.from_iterable(new_calls), np.int64)
        self._calls = np.concatenate((self._calls, numbers.reshape(len(new_calls), GEMM_SIZE_LENGTH)))

    def ask_again(self) -> None:
        self._after = self._before  # frees the tables of the last round
        taken = (table.size_of(decision.offer) for table, decision in self.decisions(*_IN_THE_TABLE))
        self._after = self._ask(taken)

    def before(self, call: Size) -> Pick:
        return self._runtime.pick(self._before[self._places[call]])

    def after(self, call: Size) -> Pick:
        return self._runtime.pick(self._after[self._places[call]])

    def unsettled(self) -> list[Size]:
        """The tuned sizes whose pick the merge changes, and all ranges."""
        changed = set(compress(self._places, self._before.differ_from(self._after).tolist()))
        # A row for any batch is asked about at the usual one, unless that size has a row of its own.
        changed |= {with_batch(size, ANY_BATCH) for size in changed if size not in self.tuned}
        return [size for size in self.tuned if size in changed or len(size) == _RANGE_LENGTH]

    def decisions(self, *outcomes: Outcome) -> Iterator[tuple[FileInLibrary, Decision]]:
        for table in self.tables:
            for decision in table.draft.decisions if table.draft else ():
                if decision.outcome in outcomes:
                    yield table, decision

    def winners_sharing(self, table: FileInLibrary, key: Size) -> list[tuple[FileInLibrary, Decision]]:
        """The new rows with this key of other problems, whose files go into the same table of the library."""
        place = (table.part, table.header.kind)
        sharing = [other for other in self._runtime.drafted if (other.part, other.header.kind) == place]
        return [(other, each) for other in sharing for each in other.winners_at(key)]

    def not_plainly_served(self, *outcomes: Outcome) -> list[tuple[FileInLibrary, Decision]]:
        """Most rows are plainly picked, and those are told apart at once. `served` knows about the rest."""
        others = []
        for table in self.tables:
            decisions = [each for each in table.draft.decisions if each.outcome in outcomes] if table.draft else []
            are_picked = [False] * len(decisions)
            if decisions and table.length == GEMM_SIZE_LENGTH:
                offers = [each.offer for each in decisions]
                places = np.fromiter(map(self._places.__getitem__, map(table.size_of, offers)), np.intp)
                are_picked = table.are_surely_picked(offers, self._after, places, self._calls).tolist()
            others += [(table, each) for each, is_picked in zip(decisions, are_picked, strict=True) if not is_picked]
        return others

    def served(self, table: FileInLibrary, decision: Decision) -> tuple[Served, str]:
        """Whether the runtime picks a row, with the reason where that is not known."""
        picks = [self.after(probe) for probe in probes(table.size_of(decision.offer))]
        own = [pick for pick in picks if table.is_picked(decision.offer, pick)]
        doubts = [pick.doubt for pick in own or picks]
        if not own and not any(doubts):
            return Served.NO, ""
        if own and not all(doubts):
            return Served.YES, ""
        return Served.UNKNOWN, max(doubts)


class _Guard:
    def __init__(self, runtime: Runtime) -> None:
        headers = {subject_of(header): header for header in runtime.affected_headers()}
        self._runtime = runtime
        self._subjects = [_Subject(runtime, header) for header in headers.values()]

    def settle(self) -> None:
        """Taking a row out can bring another to the fore, so the runtime is asked until nothing is left to overrule."""
        self._ask_again()
        if sum(map(self._disqualify, self._subjects)):
            self._ask_again()
        while sum(_Round(subject).overrule() for subject in self._subjects):
            self._ask_again()
        doubtful = {
            decision.offer: subject.served(table, decision)
            for subject in self._subjects
            for table, decision in subject.not_plainly_served(*_IN_THE_TABLE)
        }
        for table in self._runtime.drafted:
            table.forget_winners()  # or each would be in memory twice
            if table.draft:
                _tell_whether_served(table.draft, doubtful)
        for subject in self._subjects:
            for table in subject.tables:
                if table.draft:
                    _meet_neighbours(subject, table, table.draft)
                    table.draft.failures = list(_failures(subject, table.draft))

    def _ask_again(self) -> None:
        self._runtime.update()
        for subject in self._subjects:
            subject.ask_again()
            for table, decision in subject.decisions(*WINNING):
                if table.draft and (decision.captured or decision.threatened):
                    table.draft.revise(decision.offer, captured=(), threatened=())

    def _disqualify(self, subject: _Subject) -> int:
        """A row that the runtime picks can run, so only the others are looked at. Returns how many cannot."""
        suspects = defaultdict(list)
        for table, decision in chain(subject.not_plainly_served(*WINNING), subject.decisions(Outcome.UNDECIDED)):
            if decision.outcome == Outcome.UNDECIDED or subject.served(table, decision)[0] != Served.YES:
                suspects[table].append(decision.offer)
        count = 0
        for table, offers in suspects.items():
            if table.draft and (sizes := {offer.size for offer in _unable(table, offers)}):
                unable = _unable(table, [offer for size in sizes for offer in table.draft.offers[size]])
                table.draft.disqualify(unable)
                count += len(unable)
        return count


def _tell_whether_served(draft: Draft, doubtful: Mapping[Offer, tuple[Served, str]]) -> None:
    def told(decision: Decision) -> Decision:
        if decision.outcome not in _IN_THE_TABLE:
            return decision
        served, doubt = doubtful.get(decision.offer, (Served.YES, ""))
        if doubt and decision.outcome in WINNING:
            draft.doubt = doubt
        return replace(decision, served=served)

    draft.revise_all(told)


def _meet_neighbours(subject: _Subject, table: FileInLibrary, draft: Draft) -> None:
    """A new size had a neighbour's kernel until now, which a run may have timed beside the new one."""
    for decision in draft.decisions if draft.evidence.timed_sizes else ():
        offer = decision.offer
        if offer.timings and decision.outcome == Outcome.ADDED and not decision.rival:
            old = subject.before(table.size_of(offer))
            if old.table and same_run(offer, rival := Offer(offer.size, old.table.kernels[old.position], 0)):
                draft.revise(offer, rival=rival, has_own_rival=False)


def _failures(subject: _Subject, draft: Draft) -> Iterator[Offer]:
    """The sizes whose pick failed in a run."""
    for size in sorted(draft.evidence.timed_sizes):
        if (pick := subject.after(size)).table:
            offer = Offer(size, pick.table.kernels[pick.position], 0, timings=draft.evidence.timings(size))
            if (failure := failure_of(offer)) and has_surely_failed(offer):
                yield replace(offer, source=draft.evidence.sources[failure])


class _Round:
    """One look at every size of a subject whose choice the merge changes."""

    def __init__(self, subject: _Subject) -> None:
        self._subject = subject
        self._overruled: dict[tuple[Draft, Offer], tuple[Outcome, Reason, str]] = {}

    def overrule(self) -> int:
        subject = self._subject
        for size in subject.unsettled():
            pairs = [(subject.before(probe), subject.after(probe)) for probe in probes(size)]
            moved = [(old, new) for old, new in pairs if old != new and not (old.is_unknown or new.is_unknown)]
            # A range keeps its kernel as long as any call in it does.
            if moved and not any(self._own_row(old, size) for old, new in pairs if old == new):
                for old, new in moved:
                    self._look_at(size, old, new)
        if sum(table.draft is not None for table in subject.tables) > 1:  # a new size may have rows in several tables
            for size in {table.size_of(decision.offer): None for table, decision in subject.decisions(Outcome.ADDED)}:
                if size not in subject.tuned and len(size) != _RANGE_LENGTH:
                    self._look_at(size, _NOTHING, subject.after(size))
        for (draft, offer), (outcome, reason, detail) in self._overruled.items():
            draft.revise(offer, outcome=outcome, reason=reason, detail=detail, evicted=())
        return len(self._overruled)

    def _own_row(self, pick: Pick, size: Size) -> Offer | None:
        """The base's row behind a pick, if it was tuned for this very size on this hardware."""
        return pick.table.base_row(pick, size) if pick.table and pick.table.rivalry == self._subject.rivalry else None

    def _look_at(self, size: Size, old: Pick, new: Pick) -> None:
        incumbent = self._own_row(old, size)
        if (table := new.table) and table.draft:
            for decision in table.winners_of(size):
                if table.is_picked(decision.offer, new):
                    self._meet_rivals(size, table, table.draft, decision, old, incumbent)
                    return
        if old.table is None or old.has_kernel_of(new):
            return
        successor = self._own_row(new, size)
        timed = self._timed(size, old, new)
        is_no_slower = successor and (incumbent is None or successor.own_speed >= incumbent.own_speed)
        if timed.new >= timed.old if timed else is_no_slower:
            return
        for table, decision in self._culprits(old, new) + self._next_in_line(size, old, new, incumbent):
            if table.draft:
                self._blame(table, table.draft, decision.offer, size, old.table.kernels[old.position], new, bool(timed))

    def _blame(
        self, table: FileInLibrary, draft: Draft, offer: Offer, size: Size, lost: Kernel, new: Pick, is_timed: bool
    ) -> None:
        """The offer makes a tuned size lose its kernel to a worse pick."""
        decision, is_own = draft.decision_on(offer), table.size_of(offer) == size
        size = _with_usual_batch(size)
        detail = str(list(size))
        if not (is_own or is_timed):
            draft.revise(offer, threatened=tuple(dict.fromkeys((*decision.threatened, (size, lost)))))
        if offer.is_forced:
            draft.revise(offer, captured=tuple(dict.fromkeys((*decision.captured, size))))
        elif is_own:
            self._overruled[draft, offer] = (Outcome.REJECTED, Reason.WOULD_EXPOSE, "")
        elif is_timed and new.table and new.table.is_picked(offer, new):
            self._overruled[draft, offer] = (Outcome.REJECTED, Reason.WOULD_SLOW, detail)
        else:
            self._overruled.setdefault((draft, offer), (Outcome.UNDECIDED, Reason.WOULD_CAPTURE, detail))

    def _timed(self, size: Size, old: Pick, new: Pick) -> Speeds | None:
        """The speeds of the two picks' kernels on this size, if one of tonight's runs has both."""
        drafts = [table.draft for table in self._subject.tables if table.draft]
        timings = tuple(each for draft in drafts for each in draft.evidence.timings(size))
        if not (timings and old.table and new.table):
            return None
        rival = Offer(size, old.table.kernels[old.position], 0, timings=timings)
        return same_run(Offer(size, new.table.kernels[new.position], 0), rival)

    def _meet_rivals(
        self,
        size: Size,
        table: FileInLibrary,
        draft: Draft,
        decision: Decision,
        old: Pick,
        incumbent: Offer | None,
    ) -> None:
        """The row serves its size. It has met the rows of its own table and kind of kernel, and now meets the rest."""
        offer = decision.offer
        has_met = old.table is table and any(incumbent and each.number == incumbent.number for each in decision.evicted)
        rivals = [(old.table, incumbent)] if incumbent and old.table and not has_met else []
        if decision.outcome == Outcome.ADDED:  # it must not hide what tonight brings to a later table either
            for other in self._subject.tables:
                if other is not table:
                    rivals += [(other, each.offer) for each in other.winners_of(size) if beats(each.offer, offer)]
        for its_table, rival in rivals:
            refusal = None if has_same_kernel(offer, rival) else objection(offer, rival, draft.settings)
            is_refused = refusal is not None and not offer.is_forced
            if is_refused or rival is incumbent:
                draft.revise(offer, rival=rival, rival_file="" if its_table is table else its_table.path)
            if refusal and is_refused:
                self._overruled[draft, offer] = (*refusal, "")
                return
            if rival is incumbent and decision.outcome == Outcome.ADDED and its_table is not table:
                draft.revise(offer, reason=Reason.TAKES_OVER, detail=its_table.path)

    def _culprits(self, old: Pick, new: Pick) -> list[tuple[FileInLibrary, Decision]]:
        """The new rows that move a size: the one that it gets, or else those that displace the one that it had."""
        if table := new.table:
            with_its_kernel = [each for each in table.winners_at(new.key) if table.is_picked(each.offer, new)]
            if with_its_kernel:  # several batches can share a key and a kernel
                return [(table, max(with_its_kernel, key=lambda each: each.offer.own_speed))]
        if old.table and (displacing := old.table.winners_at(old.key)):
            return [(old.table, each) for each in displacing]
        if old.table and (hiding := self._subject.winners_sharing(old.table, old.key)):
            return hiding
        # A grid's search can change course at a row that it does not pick.
        return [(table, each) for table, each in self._subject.decisions(*WINNING) if table in (old.table, new.table)]

    def _next_in_line(
        self, size: Size, old: Pick, new: Pick, incumbent: Offer | None
    ) -> list[tuple[FileInLibrary, Decision]]:
        """Other batches with the size's key that would take it in turn. Asking once for each would be quadratic."""
        table = old.table
        if not (table and incumbent and table is new.table and old.key == new.key) or table.winners_of(size):
            return []
        winners = table.winners_at(old.key)
        shields = [each.offer.own_speed for each in winners if has_same_kernel(each.offer, incumbent)]
        to_beat = max([incumbent.own_speed, *shields])
        return [(table, each) for each in winners if each.offer.own_speed > to_beat and not each.offer.is_forced]
