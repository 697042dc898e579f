"""Which search gives a call its kernel. The timings of one tool compete, and those of different tools never do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.installed.indices import Located
from tunemerge.installed.kernel_names import is_same_kernel
from tunemerge.merging.evidence import Speeds, shortfall
from tunemerge.merging.ledger import Entry, Outcome, Proof, Reason, Served
from tunemerge.tuned.build import Built, is_picked, row_of
from tunemerge.tuned.index_results import UNFIT, SearchResult
from tunemerge.tuned.partials import BAN_WORDS
from tunemerge.tuned.placing import Answer, Obstacle, Placer
from tunemerge.tuned.record import Line

# A default that was timed in a tuned folder is the tuned kernel itself, so it must lead by more than noise can.
_LEAD_OVER_THE_RECORD = 0.1
_UNDECIDED = (Reason.DEFAULT_UNTIMED, Reason.TOOLS_DISAGREE, Reason.SHARES_A_ROW)


class Decided(NamedTuple):
    """A line that does not go into the library, or that leaves it."""

    line: Line
    solution: Located | None
    entry: Entry


class Winner(NamedTuple):
    search: SearchResult
    line: Line  # with the figure of the kernel that it beat, if that was timed
    solution: Located
    proof: Proof | None = None
    present: Sequence[Answer] = ()  # what its calls had until now


def entry_for(line: Line, solution: Located | None, outcome: Outcome, reason: Reason, detail: str = "") -> Entry:
    kernel, figures = f"index {solution.solution_index}" if solution else "", (line.efficiency_before, line.efficiency)
    return Entry(line.size, outcome, reason, line.source, *figures, "", kernel, None, Served.NO, detail)


def _decided(
    line: Line, solution: Located | None, reason: Reason, detail: str = "", proof: Proof | None = None
) -> Decided:
    outcome = Outcome.UNDECIDED if reason in _UNDECIDED else Outcome.REJECTED
    return Decided(line, solution, replace(entry_for(line, solution, outcome, reason, detail), proof=proof))


def refusal(line: Line, obstacle: Obstacle, solution: Located | None = None) -> Decided:
    """The rejection for one of the obstacles that are `UNFIT`."""
    if obstacle == Obstacle.WORKSPACE:
        return _decided(line, solution, Reason.WORKSPACE)
    if obstacle == Obstacle.BANNED:
        return _decided(line, solution, Reason.BANNED, BAN_WORDS)
    return _decided(line, solution, Reason.CANNOT_RUN)


def contest(searches: Sequence[SearchResult], defaults: Sequence[Line]) -> tuple[list[Winner], list[Decided]]:
    """One winner for each call, unless the default is faster. Each search has its solution, or an unfit one."""
    by_subject, losers = defaultdict(list), []
    for each in searches:
        if isinstance(each.solution, Located):
            by_subject[each.line.subject].append(Winner(each, each.line, each.solution))
        elif each.solution in UNFIT:
            losers.append(refusal(each.line, each.solution))
    fastest_defaults = _fastest(defaults)
    winners = []
    for rivals in by_subject.values():
        standing = []
        for rival in sorted(rivals, key=_rank):
            outcome = _against_the_default(rival, fastest_defaults.get(_call_and_tool(rival.line)))
            if isinstance(outcome, Decided):
                losers.append(outcome)
            else:
                standing.append(outcome)
        winners += standing[:1]
        losers += [_lost(each, standing[0]) for each in standing[1:]]
    return winners, losers


def _call_and_tool(line: Line) -> tuple[object, ...]:
    """A key without the CU count, which a result may owe only to the part of its winner."""
    return line.problem, line.sides, line.call, line.tool


def _fastest(defaults: Sequence[Line]) -> dict[object, Line]:
    return {_call_and_tool(line): line for line in sorted(defaults, key=lambda line: line.efficiency or 0)}


def _rank(winner: Winner) -> tuple[object, ...]:
    line = winner.line
    return line.tool, -(line.efficiency or 0), winner.solution.solution_index, line.source, winner.search.result.line


def _against_the_default(winner: Winner, default: Line | None) -> Winner | Decided:
    line = winner.line
    if default is None or (default.cu_count and line.cu_count and default.cu_count != line.cu_count):
        return winner
    if not (default.efficiency and line.efficiency):
        return _decided(line, winner.solution, Reason.DEFAULT_UNTIMED, default.source)
    line = replace(line, efficiency_before=default.efficiency)
    if default.efficiency >= (line.efficiency or 0):
        return _decided(line, winner.solution, Reason.DEFAULT_WON, default.source, Proof.FIGURES)
    return winner._replace(line=line, proof=Proof.FIGURES)


def _lost(loser: Winner, winner: Winner) -> Decided:
    ours, theirs = loser.line, winner.line
    if (
        is_same_kernel(loser.solution.record, winner.solution.record)
        and loser.search.overrides == winner.search.overrides
    ):
        return _decided(ours, loser.solution, Reason.TIED_WITH_PARTIAL, theirs.source)
    if ours.tool == theirs.tool and ours.efficiency and theirs.efficiency:
        reason = Reason.TIED_WITH_PARTIAL if ours.efficiency == theirs.efficiency else Reason.SLOWER_THAN_PARTIAL
        return _decided(ours, loser.solution, reason, theirs.source)
    return _decided(ours, loser.solution, Reason.TOOLS_DISAGREE, theirs.source)


def against_the_present(
    winners: Sequence[Winner], placer: Placer, present: Built, min_gain: float
) -> tuple[list[Winner], list[Decided]]:
    """Keeps the winners that have a row to go to, and lead their call's present kernel where that was timed."""
    picks = placer.picks(present.library, [(each.line, each.solution) for each in winners])
    rows: dict[object, Winner] = {}
    kept, losers = [], []
    for winner, own in sorted(zip(winners, picks, strict=True), key=lambda pair: repr(pair[0].line.subject)):
        winner = _with_the_present_time(winner._replace(present=own), placer)
        line, solution = winner.line, winner.solution
        if not is_picked(solution, own) and (reason := _too_small_a_lead(winner, min_gain)):
            losers.append(_decided(line, solution, reason, proof=winner.proof))
            continue
        first = rows.setdefault(row_of(line, solution), winner)
        if is_same_kernel(first.solution.record, solution.record):
            kept.append(winner)
        else:
            losers.append(_decided(line, solution, Reason.SHARES_A_ROW, first.line.source))
    return kept, losers


def _with_the_present_time(winner: Winner, placer: Placer) -> Winner:
    line, search = winner.line, winner.search
    if line.build != placer.install.build(line.architecture) or not search.result.packed_candidates:
        return winner
    times = {
        each.number: each.gflops
        for each in reversed(search.result.candidates())
        if not (each.split_k or each.workgroup_mapping)
    }
    # The last call is for a GPU with parts of its own, whose solutions no other GPU is offered.
    for pick in reversed(winner.present):
        index = pick.record["index"] if pick.record else None
        if index in times and placer.indices.meanings(index):  # the index of an added solution may have moved
            return winner._replace(line=replace(line, efficiency_before=times[index]), proof=Proof.SAME_RUN)
    return winner


def _too_small_a_lead(winner: Winner, min_gain: float) -> Reason | None:
    old, new = winner.line.efficiency_before, winner.line.efficiency
    return shortfall(Speeds(old, new), min_gain, is_one_run=winner.proof == Proof.SAME_RUN) if old and new else None


def beaten_by_the_default(present: Built, defaults: Sequence[Line]) -> Iterator[Decided]:
    """The lines of the record whose call a newer search has found the default to be faster for."""
    fastest = _fastest(defaults)
    for line, solution in present.live.items():
        default = fastest.get(_call_and_tool(line))
        if default and line.efficiency and (default.efficiency or 0) > line.efficiency * (1 + _LEAD_OVER_THE_RECORD):
            kernel = f"index {solution.solution_index}"
            entry = Entry.removal(line.size, line.efficiency, kernel, Reason.DEFAULT_WON, default.source, line.source)
            yield Decided(line, solution, replace(entry, new_efficiency=default.efficiency))
