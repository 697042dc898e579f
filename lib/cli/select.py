"""`tunemerge select`."""

import csv
import os
import sys
from argparse import Namespace
from collections import Counter

from tunemerge.cli.messages import tell
from tunemerge.formats.size_lists import read_calls
from tunemerge.gemm.kind import Kind
from tunemerge.library.reader import well_formed
from tunemerge.logic.text.read import load
from tunemerge.selection.calls import call_for
from tunemerge.selection.select import Choice, Selector
from tunemerge.targets.base import NotCompilableError
from tunemerge.util.errors import InputError
from tunemerge.util.wording import as_cell, counted

_HOW_FOUND: dict[str | None, str] = {
    Kind.EQUALITY: "exact",
    Kind.EUCLIDEAN: "nearest usable",
    Kind.GRID_BASED: "grid",
    Kind.RANGE: "first covering",
}


def run(args: Namespace) -> None:
    header, workload = load(args.problem).header, read_calls(args.sizes)
    selector = Selector.open(args.library, header.architecture)
    with well_formed(args.library):
        target = selector.target(header)
    try:
        call = call_for(header, target, args.cu_count, args.apu)
    except (NotCompilableError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{args.problem}: its problem type is not one of {target.name}. Give the library's own logic."
        ) from None
    call = call._replace(
        bias_has_m_elements=args.bias_length == "m", workspace=args.workspace, allows_atomics=not args.no_atomics
    )
    if args.no_atomics and call.dialect == "tensilelite":
        tell("note", ["hipBLASLt has no mode without atomics, so only TensileLite's own client chooses like this"])
    sizes = [each.size for each in workload if each.is_for(call)]
    if others := len(workload) - len(sizes):
        tell(
            "note", [f"no answer for {counted(others, 'call')} of another type or other transposes than {args.problem}"]
        )
    with well_formed(args.library):
        choices = selector.select(call, sizes)
    table = csv.writer(sys.stdout, lineterminator="\n")
    columns = ["m", "n", "batch", "k", "index", "name"]
    table.writerow([*columns, "how"] if args.explain else columns)
    answers = dict(zip(sizes, choices, strict=True))
    for each in workload:
        choice = answers[each.size] if each.is_for(call) else Choice()
        how = _explain(choice) if each.is_for(call) else "the call has another type or other transposes"
        cells = ["unknown", ""] if choice.unknown else [choice.index, as_cell(choice.name)]
        table.writerow([*each.size, *cells, how] if args.explain else [*each.size, *cells])
    unknown = Counter(choice.unknown for choice in choices if choice.unknown)
    tell("note", (f"the choice for {counted(count, 'size')} is unknown: {reason}" for reason, count in unknown.items()))


def _explain(choice: Choice) -> str:
    steps = [f"no usable row in the {kind} table" for kind in choice.passed]
    if choice.unknown:
        steps.append(f"not known: {choice.unknown}")
    elif choice.library:
        how = _HOW_FOUND.get(choice.table, "only")
        part = os.path.basename(choice.library.path)
        steps.append(f"the {how} row {list(choice.row)} of the {choice.table} table in {part}")
    return "; then ".join(steps) or "no table serves this hardware and problem type"
