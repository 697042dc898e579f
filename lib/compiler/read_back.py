"""Reading a written library file back, and comparing it with what was planned."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import itemgetter

from tunemerge.compiler.outputs import PlannedFile
from tunemerge.compiler.unit import Unit
from tunemerge.gemm.size import Size
from tunemerge.library import file_names, nodes, reader
from tunemerge.logic.tree import LogicFile
from tunemerge.util.errors import InputError


def verify(
    path: str, output: PlannedFile, planned_paths: Collection[str], unit_of: Callable[[LogicFile], Unit]
) -> None:
    """Every index resolves, every placeholder has its file, and every row of the logic is there."""
    if fault := _first_fault(path, output, planned_paths, unit_of):
        raise InputError(
            f"{output.path}: when read back, {fault}. Check the disk and run again; if it stays, report it."
        )


def _first_fault(
    path: str, output: PlannedFile, planned_paths: Collection[str], unit_of: Callable[[LogicFile], Unit]
) -> str | None:
    if output.role == "mapping":
        parts = list(reader.read_mapping(path).values())
    else:
        library = reader.read_library(path)
        leaves = nodes.leaves(library.tree)
        parts = [leaf["value"] for leaf in leaves if nodes.is_placeholder(leaf)]
        if list(library.packed) != output.indices:
            return "its solutions are not those of the logic"
        if (dangling := reader.first_dangling(library)) is not None:
            return f"a table names solution {dangling}, which the file lacks"
        if output.role in ("whole", "part") and not _has_planned_rows(leaves, output, unit_of):
            return "its rows are not those of the logic"
    folder = os.path.dirname(output.path)
    ending = file_names.ending(file_names.is_compressed(output.path))
    for part in parts:
        if os.path.join(folder, part + ending) not in planned_paths:
            return f"it names the part {part}, which has no file"
    return None


def _has_planned_rows(leaves: Sequence[nodes.Node], output: PlannedFile, unit_of: Callable[[LogicFile], Unit]) -> bool:
    rows = [row for leaf in leaves if nodes.is_table(leaf) for row in leaf["table"]]
    written = _checksum(map(tuple, map(itemgetter("key"), rows)), map(itemgetter("index"), rows))
    planned = 0
    for member in output.members:
        unit = unit_of(member.file)
        planned += _checksum(unit.keys, map(member.indices.__getitem__, unit.positions))
    return written == planned


def _checksum(keys: Iterable[Size], indices: Iterable[int]) -> int:
    """Of rows in any order. It takes a fraction of the time of counting them."""
    return sum(map(hash, zip(keys, indices, strict=True)))
