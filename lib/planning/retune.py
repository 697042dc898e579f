"""Turning rows of a ledger into configs that run the old and the new kernel side by side."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tunemerge.formats.tables import has_column, read_table
from tunemerge.gemm.problem import problem_key
from tunemerge.gemm.size import Size
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.model import DEFAULT_METRIC, Header, Logic
from tunemerge.logic.text.read import loads
from tunemerge.logic.text.write import dumps
from tunemerge.logic.text.yaml_text import parse_file_text
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import WINNING, Outcome
from tunemerge.merging.open_rows import joined_listings, pairs_around, pairs_in
from tunemerge.planning.extract import TIMING, Benchmark, tuning_config
from tunemerge.review.nights import State, contested_of_night
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.frozen import EMPTY

_COLUMNS = ("file", "outcome", "delta_percent", "old_kernel", "new_kernel")
_BACKLOG_COLUMNS = ("file", "state", "record", "old_kernel", "new_kernel")
_SCALARS = {"AssertAlphaValue": "DataInitTypeAlpha", "AssertBetaValue": "DataInitTypeBeta"}
_SCALAR_CODES = {"0": 0, "1": 1}  # `DataInitName` in Tensile/ClientWriter.py


class LedgerRow(NamedTuple):
    size: Size
    file: str
    outcome: str  # empty for a flagged size, which need be no row
    is_slower: bool
    is_unproven: bool
    kernels: tuple[str, ...]  # old, then new


def read_ledger(path: str | Path) -> list[LedgerRow]:
    """Reads a release's sizes.csv, or any choice of its rows."""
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


def read_flagged(path: Path) -> list[LedgerRow]:
    """Reads the flagged sizes of a release's selection.csv. One has no kernels where no run can time the two."""
    if not path.exists():
        return []
    has_kernels = has_column(path, "old_kernel")  # an older release keeps none
    rows = read_table(path, ("file", "flag", *(("old_kernel", "new_kernel") if has_kernels else ())))
    return [
        LedgerRow(size, file.removeprefix("'"), "", False, False, tuple(filter(None, kernels)))
        for size, (file, flag, *kernels) in rows
        if flag
    ]


class Backlog(NamedTuple):
    rows: list[LedgerRow]
    flagged: list[LedgerRow]
    contested: dict[str, str]  # by file, logic with their kernels and with those of the release


def read_backlog(path: Path, history: str, contested: Mapping[str, str]) -> Backlog:
    """Reads a release's backlog.csv, and the kernels of its rows from the records of the nights that opened them."""
    rows, flagged = [], []
    files_by_record: dict[str, dict[str, None]] = defaultdict(dict)
    for size, (file, state, record, *kernels) in read_table(path, _BACKLOG_COLUMNS):
        file, ids = file.removeprefix("'"), tuple(dict.fromkeys(filter(None, kernels)))
        files_by_record[record][file] = None
        if state == State.FLAGGED:
            flagged.append(LedgerRow(size, file, "", False, False, ids))
        else:
            outcome = Outcome.UNDECIDED if state == State.UNDECIDED else ""
            rows.append(LedgerRow(size, file, outcome, False, state == State.UNPROVEN, ids))
    listings = defaultdict(list)
    for record, paths in files_by_record.items():
        for file, logic in contested_of_night(history, record, paths):
            listings[file].append(logic)
    joined = dict(contested)
    for file, own in listings.items():
        own += [loads(contested[file].encode(), file)] if file in contested else []
        joined[file] = dumps(joined_listings(own[-1].header, own), file).decode()
    return Backlog(rows, flagged, joined)


def read_global_parameters(path: str) -> Mapping[str, Any]:
    """Reads the `GlobalParameters` of a tuning config. Nothing else in it counts."""
    config = parse_file_text(files.read_text(path), path)
    parameters = config.get("GlobalParameters") if isinstance(config, Mapping) else None
    if not isinstance(parameters, Mapping):
        raise InputError(
            f"{path}: has no settings under `GlobalParameters:`. Give a tuning config, "
            "or a file with that line and an indented `Name: value` for each setting below it."
        )
    return parameters


def read_contested(path: Path) -> dict[str, str]:
    """Reads the logic with the kernels that lost or were replaced, by file. A release of format 1 has none."""
    if not path.exists():
        return {}
    try:
        return msgspec.json.decode(files.read_text(path), type=dict[str, str])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is damaged ({error}). Copy the release again.") from None


def _is_negative(cell: str) -> bool:
    """Whether a cell is below zero. A spreadsheet may have saved it with a decimal comma or a percent sign."""
    is_zero = not cell.strip("-\N{MINUS SIGN}0.,%")
    return cell.startswith(("-", "\N{MINUS SIGN}")) and not is_zero


def retune_configs(
    rows: Sequence[LedgerRow],
    merged: Sequence[LogicFile],
    contested: Mapping[str, str],
    others: Sequence[LogicFile],
    preferred: Mapping[str, Any],
    faults: Faults,
) -> Iterator[tuple[str, str, list[str]]]:
    """For each file of the ledger: its path, a config, and the `preferred` global parameters that this overrules.

    Kernels are looked for in the order of the arguments.
    """
    by_path = {file.path: file for file in merged}
    by_file = defaultdict(list)
    for row in rows:
        by_file[row.file].append(row)
    for path, own_rows in by_file.items():
        with faults.collect():
            kept = loads(contested[path].encode(), path) if path in contested else None
            own = list(filter(None, (by_path[path].load() if path in by_path else None, kept)))
            if not own:
                raise InputError(
                    f"The ledger names {path}, which the release's logic lacks. Give the ledger's release. "
                    "A rejected night keeps only the kernels of its undecided, unproven, slower and flagged sizes."
                )
            sizes: dict[str, dict[Size, None]] = defaultdict(dict)
            for size, kernel in _kernels_to_time(own_rows, kept):
                sizes[kernel][size] = None
            found = _find_kernels(set(sizes), path, own, others)
            benchmarks = [Benchmark(*found[kernel], list(sizes[kernel])) for kernel in sizes]
            needed = _needed_settings(benchmarks, preferred)
            overruled = [key for key, value in preferred.items() if needed.get(key, value) != value]
            yield path, timed_config(benchmarks, preferred), overruled


def _kernels_to_time(rows: Sequence[LedgerRow], contested: Logic | None) -> Iterator[tuple[Size, str]]:
    """Each size with each kernel to time on it. What else stands in a row's way is in the rows of `contested`."""
    yield from ((row.size, kernel) for row in rows for kernel in row.kernels)
    if contested:
        yield from pairs_around(pairs_in(contested), {kernel for row in rows for kernel in row.kernels[-1:]})


def timed_config(benchmarks: Sequence[Benchmark], preferred: Mapping[str, Any] = EMPTY) -> str:
    """A config for a run that needs no attention, and whose timings can decide between stored kernels."""
    settings = {**TIMING, **preferred, **_needed_settings(benchmarks, preferred)}
    return tuning_config(list(map(_accepted, benchmarks)), settings=settings)


def _accepted(benchmark: Benchmark) -> Benchmark:
    """The benchmark in a form that Tensile does not refuse.

    Tensile's tuning refuses many older kernels that its build still ships, and one refusal ends a whole run.
    """
    logic, position, sizes = benchmark
    solution = logic.solutions[position]
    if logic.header.dialect != "tensile" or solution_defaults("tensile").keys() <= solution.params.keys():
        return benchmark
    return Benchmark(replace(logic, solutions=(edit_solution(solution, {"NoReject": True}),), rows=()), 0, sizes)


def _needed_settings(benchmarks: Sequence[Benchmark], preferred: Collection[str]) -> dict[str, Any]:
    """The global parameters without which a timed run settles nothing.

    The call must be one that narrow kernels take too. A kernel that fails must not keep logic from being written.
    """
    header = benchmarks[0].logic.header
    settings: dict[str, Any] = {"ExitOnFails": 0}
    if header.dialect == "tensilelite":
        # Or it gives a size to its last group, and asks the terminal what to do where it cannot read the clock.
        settings["UseEffLike"] = False
    if header.metric == "CUEfficiency":
        settings["PerformanceMetric"] = header.metric
    elif "PerformanceMetric" in preferred:  # the figures must be in the file's unit
        settings["PerformanceMetric"] = DEFAULT_METRIC
    for logic, position, _ in benchmarks:
        for key, *values in sorted(Kernel(logic.solutions[position], header).needs.conditions):
            if key == "AssertCEqualsD":
                settings["CEqualD"] = True
            elif key in _SCALARS and values[0] in _SCALAR_CODES:
                settings.setdefault(_SCALARS[key], _SCALAR_CODES[values[0]])
    return settings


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
