"""Turning rows of a ledger into configs that run the old and the new kernel side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tunemerge.formats.tables import has_column, read_table
from tunemerge.gemm.problem import problem_key
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.read import loads
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import WINNING
from tunemerge.tuning.extract import Benchmark, tuning_config
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError

_COLUMNS = ("file", "outcome", "delta_percent", "old_kernel", "new_kernel")


class LedgerRow(NamedTuple):
    size: Size
    file: str
    outcome: str
    is_slower: bool
    is_unproven: bool
    kernels: tuple[str, ...]  # old, then new


def read_ledger(path: str | Path) -> list[LedgerRow]:
    """A release's sizes.csv, or any choice of its rows."""
    rows = []
    has_proof = has_column(path, "proof")  # since format 2
    for size, cells in read_table(path, (*_COLUMNS, "proof") if has_proof else _COLUMNS):
        has_rival = bool(cells.pop()) if has_proof else True  # a banned kernel is none
        # A leading quote keeps a spreadsheet from taking the cell for a formula.
        file, outcome, delta, *kernels = (cell.removeprefix("'") for cell in cells)
        outcome = outcome.lower()
        ids = tuple(dict.fromkeys(kernel.lower() for kernel in kernels if kernel))
        is_written = outcome in WINNING
        is_unproven = is_written and has_rival and len(ids) > 1 and not delta
        rows.append(LedgerRow(size, file, outcome, is_written and _is_negative(delta), is_unproven, ids))
    return rows


def read_contested(path: Path) -> dict[str, str]:
    """By file, logic with the kernels that lost or were replaced. A release of format 1 has none."""
    if not path.exists():
        return {}
    try:
        return msgspec.json.decode(files.read_text(path), type=dict[str, str])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is damaged ({error}). Copy the release again.") from None


def _is_negative(cell: str) -> bool:
    """Reads the text, since a spreadsheet may have saved the number with a decimal comma or a percent sign."""
    is_zero = not cell.strip("-\N{MINUS SIGN}0.,%")
    return cell.startswith(("-", "\N{MINUS SIGN}")) and not is_zero


def retune_configs(
    rows: Sequence[LedgerRow],
    merged: Sequence[LogicFile],
    contested: Mapping[str, str],
    others: Sequence[LogicFile],
    faults: Faults,
) -> Iterator[tuple[str, str]]:
    """For each file of the ledger, its path and a config. Kernels are looked for in that order of places."""
    by_path = {file.path: file for file in merged}
    sizes: dict[str, dict[str, list[Size]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for kernel in row.kernels:
            sizes[row.file][kernel].append(row.size)
    for path, by_kernel in sizes.items():
        with faults.collect():
            own = [by_path[path].load()] if path in by_path else []
            own += [loads(contested[path].encode(), path)] if path in contested else []
            if not own:
                raise InputError(
                    f"The ledger names {path}, which the release's logic lacks. Give the ledger's release."
                )
            found = _find_kernels(set(by_kernel), path, own, others)
            benchmarks = []
            for kernel, own_sizes in by_kernel.items():
                logic, position = found[kernel]
                benchmarks.append(Benchmark(logic, position, list(dict.fromkeys(own_sizes))))
            yield path, tuning_config(benchmarks)


def _find_kernels(
    wanted: set[str], path: str, own: Sequence[Logic], others: Sequence[LogicFile]
) -> dict[str, tuple[Logic, int]]:
    def problem_of(header: Header) -> tuple[object, ...]:
        return header.architecture, problem_key(header.problem, header.dialect)

    found: dict[str, tuple[Logic, int]] = {}
    header = own[0].header
    alike = [file for file in others if problem_of(file.header) == problem_of(header)]
    alike.sort(key=lambda file: file.path != path)  # a file of the same name is the likeliest to have them
    for loaded in chain(own, (file.load() for file in alike)):
        logic = replace(loaded, header=header)
        kernels = enumerate(kernels_of(logic))
        in_this_file = {name: (logic, position) for position, kernel in kernels for name in kernel.ids}
        found = in_this_file | found  # an earlier file's kernel stays
        if wanted <= found.keys():
            return found
    raise InputError(
        f"{path}: the kernel {min(wanted - found.keys())} is not in the release. "
        "Give the base tree, or for rejected rows the partials, with --base."
    )
