"""Bans in a tuned folder: which kernels `--ban` means, what their sizes get, and whether any call is left bare."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product

from msgspec.structs import replace

from tunemerge.gemm.call import Call
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.size import Size
from tunemerge.installed.indices import Indices, Located
from tunemerge.installed.install import Install
from tunemerge.installed.kernel_names import KernelName, symbol_of
from tunemerge.library import nodes
from tunemerge.merging.ledger import Entry, Reason, Remark
from tunemerge.review.records import Aftermath
from tunemerge.runtime.select import Selector
from tunemerge.tuned import record
from tunemerge.tuned.index_results import SearchedLibrary
from tunemerge.tuned.partials import BAN_WORDS
from tunemerge.tuned.placing import Placer, answers_for, whole_size
from tunemerge.tuned.record import Line
from tunemerge.tuned.searches import Decided
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack

# Sides that meet, and that miss, the multiples and the least sizes that kernels ask for.
_SIDES = (1, 3, 8, 64, 129, 1024, 4096, 8191)
_PROBES = [(m, n, batch, k) for m, n, batch, k in product(_SIDES, _SIDES, (1, 3), _SIDES)]


def ban_lines(text: str, searched: SearchedLibrary, architectures: Collection[str]) -> list[Line]:
    """`text` is an index, or a pattern for the name of a solution or of its kernel."""
    wanted = text.strip().removeprefix("index").strip()
    is_index = wanted.isdecimal() and len(wanted) < 19
    solutions = searched.meanings(int(wanted)) if is_index else _fitting(wanted, searched.placer.indices, architectures)
    lines = {
        Line(
            entry=record.LineKind.BAN,
            architecture=each.place.architecture or FALLBACK,
            transposes=each.place.offer.transposes,
            types=each.place.offer.types,
            kernel=KernelName(symbol_of(each.record)),
        ): None
        for each in solutions
        if each.place.offer and (not architectures or each.place.architecture in (*architectures, None))
    }
    if not lines:
        where = f" for {', '.join(architectures)}" if architectures else ""
        raise InputError(
            f"--ban {text}: {searched.name} has no such solution{where}. Give the index or the name that "
            "`tunemerge select` prints for the call, or a pattern for the name."
        )
    if is_index and len({line.kernel for line in lines}) > 1:
        raise InputError(f"--ban {text}: that index could be for several GPUs. Give the one with --architecture.")
    return list(lines)


def _fitting(pattern: str, indices: Indices, architectures: Collection[str]) -> Iterator[Located]:
    for place in sorted(indices.places, key=lambda place: place.file_name):
        if not architectures or place.architecture in (*architectures, None):
            library = indices.library(place.file_name)
            for index in sorted(indices.at(place)):
                if any(fnmatchcase(name, pattern) for name in {library.names[index], library.kernel_names[index]}):
                    yield Located.at(place, library, index)


def rows_taken_out(placer: Placer, ban: Line, tuned: Install) -> Iterator[Decided]:
    """The installed rows of a ban's kernel, each with what its size gets now."""
    for solution in placer.banned[ban]:
        rows = _rows_of(placer, solution)
        call = placer.calls(ban, solution)[0]
        picks = answers_for(tuned.selector(solution.place.root), call, [size for size, _ in rows]) if rows else []
        for (size, speed), pick in zip(rows, picks, strict=True):
            entry = Entry.removal(size, speed, f"index {solution.solution_index}", Reason.BANNED, BAN_WORDS)
            now = f"it now gets {pick.kernel}" if pick.record else "no table serves it now"
            yield Decided(ban, solution, replace(entry, new_kernel=pick.kernel).remarking(Remark.SUCCESSOR, now))


def _rows_of(placer: Placer, solution: Located) -> list[tuple[Size, float]]:
    leaves = nodes.leaves(placer.indices.tables(solution.place))
    rows = (row for leaf in leaves if nodes.is_table(leaf) for row in leaf["table"])
    own = (row for row in rows if row["index"] == solution.solution_index and len(row["key"]) in (3, 4))
    return [(whole_size(tuple(row["key"])), row.get("speed", 0.0)) for row in own]


def require_every_call_served(placer: Placer, tuned: Install) -> None:
    """Tries each problem that loses a kernel: on that kernel's own sizes, and on a grid of others."""
    problems: dict[object, tuple[Line, Located, list[Size]]] = {}
    for ban, solutions in placer.banned.items():
        for each in solutions:
            _, _, sizes = problems.setdefault((each.place, pack(each.record["problemType"])), (ban, each, [*_PROBES]))
            sizes += (size for size, _ in _rows_of(placer, each))
    for ban, solution, sizes in problems.values():
        usual, root = placer.calls(ban, solution)[0], solution.place.root
        for call in (usual, usual._replace(workspace=0, alpha=2, beta=2, allows_atomics=False)):
            bare = _without_a_kernel(tuned.selector(root), call, sizes)
            stranded = sorted(set(bare) - set(_without_a_kernel(placer.install.selector(root), call, bare)))
            if failure := Aftermath(solution.place.file_name, [], stranded).failure():
                raise InputError(f"{failure} The kernel is {ban.kernel.name}. Nothing was written.")


def _without_a_kernel(selector: Selector, call: Call, sizes: Sequence[Size]) -> list[Size]:
    choices = selector.select(call, sizes, searches_all=True) if sizes else []
    return [size for size, choice in zip(sizes, choices, strict=True) if choice.index is None and not choice.unknown]
