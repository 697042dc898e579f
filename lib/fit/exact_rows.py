"""Which new rows for a table without batches must become exact rows."""

from collections import defaultdict

from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.logic.model import Header, Logic, Row
from tunemerge.merging.partials import Partial
from tunemerge.targets.base import Target


def keeps_whole_sizes(header: Header, target: Target) -> bool:
    return header.kind == Kind.RANGE or header.kind in target.kinds_with_batch


def split_exact_rows(partial: Partial, installed: Logic) -> tuple[Partial, Partial]:
    """The rows that stay, and as Equality logic those that bring another kernel to an installed row.

    `installed` has each row under the sizes on offer that it could be for. The units of both have been checked.
    """
    logic, length = partial.logic, installed.header.size_length
    on_offer = {row.size[:length] for row in logic.rows}
    solutions_at = defaultdict(set)
    repeats = set()
    for row in installed.rows:
        if row.size in on_offer:
            repeats.add((row.size, installed.solutions[row.position], row.efficiency))
            solutions_at[row.size].add(installed.solutions[row.position])
    staying: list[Row] = []
    exact: list[Row] = []
    for row in logic.rows:
        size, solution = row.size[:length], logic.solutions[row.position]
        is_harmless = solutions_at[size] <= {solution} or (size, solution, partial.efficiency(row)) in repeats
        (staying if is_harmless else exact).append(row)
    checked = replace(partial, efficiency_scale=partial.efficiency_scale or 1)
    as_equality = replace(logic, header=replace(logic.header, kind=Kind.EQUALITY), rows=tuple(exact))
    return replace(checked, logic=replace(logic, rows=tuple(staying))), replace(checked, logic=as_equality)
