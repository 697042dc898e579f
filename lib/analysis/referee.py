"""Rule 4: no tuned size gets worse, as judged by the runtime's own choice before and after the merge."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import product

import numpy as np

from tunemerge.analysis.neighbours import Surroundings, rivalry_of
from tunemerge.analysis.runtime import Pick, Runtime, Table
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import NO_BOUND, Size
from tunemerge.logic.headers import subject_of
from tunemerge.logic.model import Header
from tunemerge.merge import Draft
from tunemerge.merging.contest import Decision
from tunemerge.merging.evidence import MergeSettings, Offer, has_same_kernel, objection
from tunemerge.merging.ledger import WINNING, Outcome, Reason, Served

_LARGE = 1 << 14  # stands for the end of a range that has none
_ROUND = 256  # a multiple of all that kernels ask of a size


@np.errstate(divide="ignore")  # a hand-edited kernel may ask for a multiple of 0
def settle(drafts: Sequence[Draft], surroundings: Surroundings) -> None:
    """Overrules the rows that would make a tuned size worse, and tells each row whether it is served."""
    _Referee(Runtime(drafts, surroundings)).settle()


def unable_to_run(draft: Draft, surroundings: Surroundings) -> set[Offer]:
    """All incoming rows of a draft whose kernels cannot run them."""
    (table,) = Runtime([draft], surroundings).drafted
    return _unable(table, [offer for offers in draft.offers.values() for offer in offers])


def _probes(size: Size, kind: Kind) -> list[Size]:
    """The calls that stand for a row: its size, or for a range its corners and a round size inside."""
    if kind != Kind.RANGE:
        return [size[:4]]
    ends = []
    for low, high in zip(size[::2], size[1::2], strict=True):
        ends.append((max(low, 1), max(low, _LARGE) if high == NO_BOUND else high))
    inside = tuple(max(low, high // _ROUND * _ROUND) for low, high in ends)
    return list(dict.fromkeys([inside, *product(*ends)]))


def _unable(table: Table, offers: Collection[Offer]) -> set[Offer]:
    return table.unable_to_run({offer: _probes(offer.size, table.header.kind) for offer in offers})


class _Subject:
    """One problem on one sort of hardware, with the sizes that are or will be tuned for it."""

    def __init__(self, runtime: Runtime, header: Header) -> None:
        self.header = header
        self.rivalry = rivalry_of(header)
        self.tables = runtime.tables_for(header)
        self.tuned: dict[Size, list[Size]] = {}  # of the base, each with its probes
        for table in self.tables:
            length, kind = table.header.size_length, table.header.kind
            self.tuned |= {row.size[:length]: _probes(row.size, kind) for row in table.base.rows}
        self.probes = dict(self.tuned)
        for table in self.tables:
            length, kind = table.header.size_length, table.header.kind
            for size in table.draft.offers if table.draft else ():
                if size[:length] not in self.probes:
                    self.probes[size[:length]] = _probes(size, kind)
        self._runtime = runtime
        self._calls = list({probe: None for own in self.probes.values() for probe in own})
        self.before = self.ask(is_merged=False)
        self.after = self.before

    def ask(self, *, is_merged: bool) -> dict[Size, Pick]:
        return dict(zip(self._calls, self._runtime.picks(self.header, self._calls, is_merged=is_merged), strict=True))

    def decisions(self, *outcomes: Outcome) -> Iterator[tuple[Table, Decision]]:
        for table in self.tables:
            for decision in table.draft.decisions if table.draft else ():
                if decision.outcome in outcomes:
                    yield table, decision

    def served(self, table: Table, decision: Decision) -> tuple[Served, str]:
        """With the reason, where it is not known."""
        picks = [self.after[probe] for probe in self.probes[decision.offer.size[: table.header.size_length]]]
        own = [pick for pick in picks if table.is_picked(decision.offer, pick)]
        doubts = [pick.doubt for pick in own or picks]
        if not own and not any(doubts):
            return Served.NO, ""
        if own and not all(doubts):
            return Served.YES, ""
        return Served.UNKNOWN, max(doubts)


class _Referee:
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
        for subject in self._subjects:
            for table, decision in subject.decisions(*WINNING, Outcome.UNCHANGED):
                decision.served, doubt = subject.served(table, decision)
                if doubt and table.draft and decision.outcome in WINNING:
                    table.draft.doubt = doubt

    def _ask_again(self) -> None:
        has_winners = self._runtime.update()
        for subject in self._subjects:
            subject.after = subject.ask(is_merged=True) if has_winners else subject.before

    def _disqualify(self, subject: _Subject) -> int:
        """A row that the runtime picks can run, so only the others are looked at. Returns how many cannot."""
        suspects = defaultdict(list)
        for table, decision in subject.decisions(*WINNING, Outcome.UNDECIDED):
            if decision.outcome == Outcome.UNDECIDED or subject.served(table, decision)[0] != Served.YES:
                suspects[table].append(decision.offer)
        count = 0
        for table, offers in suspects.items():
            if table.draft and (sizes := {offer.size for offer in _unable(table, offers)}):
                unable = _unable(table, [offer for size in sizes for offer in table.draft.offers[size]])
                table.draft.disqualify(unable)
                count += len(unable)
        return count


class _Round:
    """One look at every size of a subject whose choice the merge changes."""

    def __init__(self, subject: _Subject) -> None:
        self._subject = subject
        self._overruled: dict[Decision, tuple[Outcome, Reason, str]] = {}
        self._winners: dict[Size, list[tuple[Table, Decision]]] = defaultdict(list)
        for table, decision in subject.decisions(*WINNING):
            decision.captured = ()
            self._winners[decision.offer.size[: table.header.size_length]].append((table, decision))

    def overrule(self) -> int:
        subject = self._subject
        for size, probes in subject.probes.items() if subject.after is not subject.before else ():
            pairs = [(subject.before[probe], subject.after[probe]) for probe in probes]
            moved = [(old, new) for old, new in pairs if old != new and not (old.is_unknown or new.is_unknown)]
            # A range keeps its kernel as long as any call in it does.
            if moved and not any(self._own_row(old, size) for old, new in pairs if old == new):
                for old, new in moved:
                    self._look_at(size, old, new)
        for decision, (outcome, reason, detail) in self._overruled.items():
            decision.overrule(outcome, reason, detail)
        return len(self._overruled)

    def _own_row(self, pick: Pick, size: Size) -> Offer | None:
        """The base's row behind a pick, if it was tuned for this very size on this hardware."""
        return pick.table.base_row(pick, size) if pick.table and pick.table.rivalry == self._subject.rivalry else None

    def _look_at(self, size: Size, old: Pick, new: Pick) -> None:
        incumbent = self._own_row(old, size)
        if (table := new.table) and table.draft:
            for decision in table.winners_at(new.key):
                if decision.offer.size[: table.header.size_length] == size and table.is_picked(decision.offer, new):
                    self._meet_rivals(size, table, table.draft.settings, decision, old, incumbent)
                    return
        if size not in self._subject.tuned or old.table is None or old.has_kernel_of(new):
            return
        successor = self._own_row(new, size)
        if successor and (incumbent is None or successor.speed >= incumbent.speed):
            return
        for table, decision in self._culprits(old, new):
            is_own = decision.offer.size[: table.header.size_length] == size
            if decision.offer.is_forced:
                decision.captured = tuple(dict.fromkeys((*decision.captured, size)))
            elif is_own:
                self._overruled[decision] = (Outcome.REJECTED, Reason.WOULD_EXPOSE, "")
            else:
                self._overruled.setdefault(decision, (Outcome.UNDECIDED, Reason.WOULD_CAPTURE, str(list(size))))

    def _meet_rivals(
        self, size: Size, table: Table, settings: MergeSettings, decision: Decision, old: Pick, incumbent: Offer | None
    ) -> None:
        """The row serves its size. It has met the rows of its own table and kind of kernel, and now meets the rest."""
        offer = decision.offer
        has_met = old.table is table and any(incumbent and each.number == incumbent.number for each in decision.evicted)
        rivals = [(old.table, incumbent)] if incumbent and old.table and not has_met else []
        if decision.outcome == Outcome.ADDED:  # it must not hide what tonight brings to a later table either
            others = self._winners[size]
            rivals += [(own, each.offer) for own, each in others if own is not table and each.offer.speed > offer.speed]
        for home, rival in rivals:
            refusal = None if has_same_kernel(offer, rival) else objection(offer, rival, settings)
            is_refused = refusal is not None and not offer.is_forced
            if is_refused or rival is incumbent:
                decision.rival, decision.rival_file = rival, "" if home is table else home.path
            if refusal and is_refused:
                self._overruled[decision] = (*refusal, "")
                return
            if rival is incumbent and decision.outcome == Outcome.ADDED and home is not table:
                decision.reason, decision.detail = Reason.TAKES_OVER, home.path

    def _culprits(self, old: Pick, new: Pick) -> list[tuple[Table, Decision]]:
        """The new rows that move a size: the one that it gets, or else those that displace the one that it had."""
        for pick in (new, old):
            found = pick.table.winners_at(pick.key) if pick.table else []
            if pick is new:
                found = [each for each in found if new.table and new.table.is_picked(each.offer, new)]
            if found and pick.table:
                return [(pick.table, each) for each in found]
        # A grid's search can change course at a row that it does not pick.
        return [(table, each) for table, each in self._subject.decisions(*WINNING) if table in (old.table, new.table)]
