"""`tunemerge show`."""

import os
from argparse import Namespace
from collections import Counter
from statistics import median

from tunemerge.cli.messages import tell_foreign
from tunemerge.cli.tables import print_table
from tunemerge.gemm.problem import TYPE_KEYS, problem_key
from tunemerge.library import file_names, nodes, reader
from tunemerge.logic import tree
from tunemerge.logic.edit import used_positions
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Header, Logic, is_measured
from tunemerge.targets.registry import target_for
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.frozen import thaw
from tunemerge.util.wording import counted


def run(args: Namespace) -> None:
    libraries, foreign = reader.library_files(args.file).values(), reader.foreign_files(args.file).values()
    tell_foreign(foreign)
    faults = Faults()
    for path in libraries:
        with faults.collect(), reader.well_formed(path):
            _show_library(path, args.solutions)
    is_one_library = bool(libraries or foreign) and os.path.isfile(args.file)
    logic_files = [] if is_one_library else tree.scan(args.file, faults)
    for file in logic_files:
        with faults.collect():
            _show_logic(file.load(), args.solutions)
    faults.raise_any()
    if not (libraries or foreign or logic_files):
        raise InputError(f"{args.file}: holds no logic and no .dat files. Check the path.")


def _print(path: str, facts: dict[str, object]) -> None:
    print(path)
    for label, value in facts.items():
        if value:
            print(f"  {label + ':':14}{value}")


def _show_logic(logic: Logic, with_solutions: bool) -> None:
    header = logic.header
    target = target_for(header)
    settings = {
        key: target.types[value].letter if key in TYPE_KEYS and value < len(target.types) else thaw(value)
        for key, value in problem_key(header.problem, header.dialect).items()
    }
    measured = [row.efficiency for row in logic.rows if is_measured(row.efficiency)]
    sizes = {row.size[: header.size_length] for row in logic.rows}
    _print(
        logic.path,
        {
            "dialect": f"{header.dialect}, {header.format} format, version {header.version} (target {target.name})",
            "architecture": _hardware(header),
            "kind": f"{header.kind}, {header.metric}",
            "problem": ", ".join(f"{key} {value}" for key, value in sorted(settings.items())),
            "solutions": f"{len(logic.solutions)} ({len(logic.solutions) - len(used_positions(logic))} unused)",
            "rows": f"{len(logic.rows)} for {counted(len(sizes), 'size')} "
            f"({len(logic.rows) - len(measured)} unmeasured)",
            "efficiency": _spread(measured),
        },
    )
    if with_solutions:
        uses = Counter(row.position for row in logic.rows)
        rows = [
            (position, kernel.id, uses[position], kernel.tile, kernel.former_id, kernel.solution.name)
            for position, kernel in enumerate(kernels_of(logic))
        ]
        columns = ("position", "kernel", "rows", "tile", "former id", "name")
        print_table(columns, rows, right=("position", "rows"), margin="  ")


def _hardware(header: Header) -> str:
    facts = [header.architecture]
    if header.cu_count:
        facts.append(f"{header.cu_count} CUs")
    facts += header.chip_ids
    if header.is_apu is not None:
        facts.append("APU" if header.is_apu else "not an APU")
    if header.quoted_architecture:
        facts.append("in quotes")
    return ", ".join(filter(None, facts))


def _spread(figures: list[float]) -> str:
    return f"{min(figures):g} to {max(figures):g}, median {median(figures):g}" if figures else ""


def _show_library(path: str, with_solutions: bool) -> None:
    if file_names.is_mapping(path):
        _print(path, {f"from {index}": part for index, part in reader.read_mapping(path).items()})
        return
    library = reader.read_library(path)
    leaves = nodes.leaves(library.tree)
    tables = Counter(nodes.kind_of(leaf) for leaf in leaves if not nodes.is_placeholder(leaf))
    solutions = str(len(library.packed))
    if library.packed:
        solutions += f", with indices {min(library.packed)} to {max(library.packed)}"
    _print(
        path,
        {
            "version": library.version,
            "solutions": solutions,
            "kernels": len(set(library.kernel_names.values())),
            "tables": ", ".join(f"{count} {kind}" for kind, count in tables.items()),
            "rows": sum(len(leaf["table"]) for leaf in leaves if nodes.is_table(leaf)),
            "parts": len(nodes.parts_in(library.tree)),
        },
    )
    if with_solutions and library.names:
        print_table(("index", "name"), library.names.items(), right=["index"], margin="  ")
