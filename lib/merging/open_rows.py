"""What a release keeps for the benchmarks that would settle its open rows, since a merged file has only one kernel."""

from collections.abc import Container, Iterable, Sequence

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.kernels import Fingerprint, Kernel, kernels_of
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.logic.text.write import dumps
from tunemerge.merging.contest import Decision
from tunemerge.merging.ledger import Entry


def contested_logic(header: Header, open_rows: Iterable[Decision]) -> Logic:
    """Both kernels of each row. Where a row lost to another partial's, or would take another tuned size, that size
    has a row for each of its two."""
    kernels, pairs = [], []
    for decision in open_rows:
        kernels += [row.kernel for row in (decision.rival, decision.offer) if row]
        lost_to = [(decision.offer.size, decision.victor.kernel)] if decision.victor else []
        for size, kernel in (*lost_to, *decision.threatened):
            pairs += [(size, kernel), (size, decision.offer.kernel)]
    return listing_of(header, kernels, pairs)


def old_kernels_of(entries: Iterable[Entry], before: Logic | None, path: str) -> str:
    """Logic, as text, with the kernels that these rows had in `before`. It is empty if they had none."""
    ids = {entry.old_kernel for entry in entries} - {""}
    if not (before and ids):
        return ""
    return dumps(listing_of(before.header, [each for each in kernels_of(before) if each.id in ids]), path).decode()


def pairs_in(contested: Logic) -> list[tuple[Size, str]]:
    """The size and the kernel's id of each row, where a run can time those."""
    kernels, length = kernels_of(contested), contested.header.size_length
    rows = () if contested.header.kind == Kind.RANGE else contested.rows
    return [(row.size[:length], kernels[row.position].id) for row in rows]


def pairs_around(pairs: Sequence[tuple[Size, str]], offered: Container[str]) -> list[tuple[Size, str]]:
    """The pairs of the sizes on which an offered kernel meets another."""
    sizes = {size for size, kernel in pairs if kernel in offered}
    return [pair for pair in pairs if pair[0] in sizes]


def joined_listings(header: Header, listings: Iterable[Logic]) -> Logic:
    kernels, pairs = [], []
    for logic in listings:
        own = kernels_of(logic)
        kernels += own
        pairs += [(row.size, own[row.position]) for row in logic.rows]
    return listing_of(header, kernels, pairs)


def listing_of(header: Header, kernels: Iterable[Kernel], pairs: Iterable[tuple[Size, Kernel]] = ()) -> Logic:
    """Logic with each of these kernels once, and an unmeasured row for each pair."""
    positions: dict[Fingerprint, int] = {}
    solutions: list[Solution] = []

    def position_of(kernel: Kernel) -> int:
        if kernel.fingerprint not in positions:
            positions[kernel.fingerprint] = len(solutions)
            solutions.append(numbered(kernel.solution, len(solutions)))
        return positions[kernel.fingerprint]

    for kernel in kernels:
        position_of(kernel)
    rows = dict.fromkeys(Row(size, position_of(kernel), 0.0) for size, kernel in pairs)
    return Logic(header=header, solutions=tuple(solutions), rows=tuple(rows))


def numbered(solution: Solution, position: int) -> Solution:
    return edit_solution(solution, {"SolutionIndex": position})
