"""`reuse_within`: fewer new kernels, for a loss that one benchmark run shows to be small."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from tunemerge.logic.kernels import Kernel
from tunemerge.merging.contest import Decision
from tunemerge.merging.evidence import MergeSettings, Offer, failure_of, same_run
from tunemerge.merging.ledger import WINNING, Proof, Remark
from tunemerge.merging.runs import Timings
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted

_ROUNDING = 1e-9  # so that 98 against 100 is within 2%

_Options = dict[str, Decision]  # by kernel id, what becomes of a winner's size with that kernel


def with_fewer_kernels(
    winners: Sequence[Decision], in_file: Sequence[Kernel], within: float, challenge: Callable[[Offer], Decision]
) -> dict[Decision, Decision]:
    """The decisions that take the place of some winners. `challenge` puts an offer against the base's rows."""
    at_hand = {kernel.id for kernel in in_file}
    new = [each for each in winners if each.offer.kernel.id not in at_hand]
    kernels = {kernel.id: kernel for kernel in (*(each.offer.kernel for each in new), *reversed(in_file))}
    finder = _Finder(kernels, within)
    options = {}
    for winner in new:
        tried = map(challenge, finder.stand_ins(winner.offer))
        fit = (each for each in tried if each.outcome in WINNING or each.proof == Proof.SAME_KERNEL)
        options[winner] = {each.offer.kernel.id: each for each in fit} | {winner.offer.kernel.id: winner}
    at_hand |= {winner.offer.kernel.id for winner, own in options.items() if len(own) == 1}
    at_hand |= _greedy_cover([own for own in options.values() if at_hand.isdisjoint(own)])
    changes = {}
    for winner, own in options.items():
        if winner.offer.kernel.id not in at_hand:
            changes[winner] = min((own[name] for name in sorted(at_hand & own.keys())), key=_preference)
    return changes


def _preference(decision: Decision) -> tuple[float, bool]:
    return decision.offer.given_up or 0, decision.proof != Proof.SAME_KERNEL


def _greedy_cover(sizes: Sequence[_Options]) -> set[str]:
    """Takes the kernel that serves the most open sizes, then that with the least loss, until none is open."""
    losses: dict[str, dict[int, float]] = defaultdict(dict)
    for number, options in enumerate(sizes):
        for name, decision in options.items():
            losses[name][number] = decision.offer.given_up or 0
    chosen = set()
    while losses:
        most = max(map(len, losses.values()))
        _, best = min((sum(own.values()), name) for name, own in losses.items() if len(own) == most)
        chosen.add(best)
        for number in list(losses[best]):
            for name in sizes[number]:
                del losses[name][number]
                if not losses[name]:
                    del losses[name]
    return chosen


class _Finder:
    def __init__(self, kernels: Mapping[str, Kernel], within: float) -> None:
        self._kernels, self._floor = kernels, 1 - within - _ROUNDING
        self._timed: dict[int, list[tuple[Kernel, int]]] = {}

    def _columns(self, timings: Timings) -> list[tuple[Kernel, int]]:
        """Sizes share their columns, so the kernels are looked up once for all of them."""
        key = id(timings.columns)
        if key not in self._timed:
            found = ((kernel, timings.columns.get(timings.id_of(kernel))) for kernel in self._kernels.values())
            self._timed[key] = [(kernel, column) for kernel, column in found if column is not None]
        return self._timed[key]

    def stand_ins(self, offer: Offer) -> Iterator[Offer]:
        """The offer with each other kernel that serves the same calls, and nearly as fast."""
        near: set[Kernel] = set()
        for timings in () if offer.is_forced else offer.timings:
            least = timings.speed_of(offer.kernel) * self._floor * (1 - 1e-6)  # speeds have single precision
            near.update(kernel for kernel, column in self._columns(timings) if timings.speeds[column] >= least > 0)
        for kernel in near:
            other = replace(offer, kernel=kernel)
            duel = same_run(other, offer)
            if duel and kernel.needs == offer.kernel.needs and not failure_of(other):
                share = duel.new / duel.old
                if share >= self._floor:
                    yield _scaled(other, share, offer)


def _scaled(stand_in: Offer, share: float, winner: Offer) -> Offer:
    remark = Remark.REUSES.made(winner.kernel.id, f"{max(1 - share, 0):.2%}")
    return replace(
        stand_in,
        efficiency=float(f"{winner.efficiency * share:.7g}"),
        estimate=winner.estimate * share,
        remarks=(*winner.remarks, remark),
        given_up=1 - share,
    )


def notes_on_reuse(settings: Iterable[MergeSettings], given_up: Iterable[float]) -> list[str]:
    """The notes on reuse for a whole merge. What each row gave up is read only if its settings ask for reuse."""
    if not any(each.reuse_within and each.policy != "forced" for each in settings):
        return []
    losses = list(given_up)
    if not losses:
        return Unused.NOTHING_TO_REUSE.notes({"reuse_within": True})
    return [f"reuse_within gave {counted(len(losses), 'row')} another kernel, at most {max(0, *losses):.2%} slower."]
