"""The RESULTS of `tunemerge apply`: partials, and results that name a solution by its index."""

import os
from argparse import Namespace
from typing import NamedTuple

from tunemerge.cli.partials import read_partials, source_settings
from tunemerge.formats.index_results import IndexResult
from tunemerge.gemm.hardware import FALLBACK, plain_architecture
from tunemerge.merging.source import Incoming
from tunemerge.night.sources import find_partials
from tunemerge.targets.base import Target
from tunemerge.tuning.plan_record import PlanRecord, notes_on_unfinished
from tunemerge.tuning.result_files import is_named_as_logic, may_hold_results, read_results
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import counted, listed

_SOURCES_NAMED = 3


class Inputs(NamedTuple):
    partials: list[Incoming]
    by_index: dict[str, list[IndexResult]]  # by the name of their file
    digests: dict[str, str]
    architectures: list[str]  # those that the user chose, if any


def read_inputs(args: Namespace, served: list[str], target: Target, notes: list[str]) -> Inputs:
    """`served` are the library's architectures. Raises if any input is bad, or none is for this library."""
    architectures = [plain_architecture(name) for name in args.architecture or ()]
    if unknown := sorted(set(architectures) - set(served)):
        raise InputError(f"{args.library}: has no library for {', '.join(unknown)}. It serves {', '.join(served)}.")
    faults = Faults()
    left_out = {os.path.realpath(path) for path in (args.library, args.output, args.old_library) if path}
    sources = find_partials(args.results, faults, lambda each: os.path.realpath(each) in left_out, may_hold_results)
    others = {found.label: found.location for found in sources.files if not is_named_as_logic(found.location)}
    by_index = read_results(others, args.results, faults, notes)
    notes += notes_on_unfinished(args.results)
    busy = {found.source for found in sources.files if found.label in by_index}
    logic = sources._replace(files=[found for found in sources.files if found.label not in others])
    partials = read_partials(args.results, logic, source_settings(args), faults, faults, busy)
    for file in (partial.file for partial in partials if partial.file.header.dialect != target.dialect):
        faults.messages.append(
            f"{file.location}: is {file.header.dialect} logic, and {args.library} is a {target.dialect} library. "
            "Give the folder of its own library: rocBLAS for tensile, and hipBLASLt for tensilelite."
        )
    faults.raise_any()
    if not partials and not by_index:
        remedy = "Run the plan's scripts first." if any(map(PlanRecord.load, args.results)) else "Check the path."
        raise InputError(f"{listed(args.results, _SOURCES_NAMED)}: holds no results to apply. {remedy}")
    wanted = architectures or served
    chosen = [each for each in partials if each.file.header.architecture in (*wanted, FALLBACK)]
    if foreign := ", ".join(sorted({each.file.header.architecture for each in partials} - {*wanted, FALLBACK})):
        if not chosen and not by_index:
            raise InputError(
                f"The results are for {foreign}, and this run for {', '.join(wanted)}. "
                "Give results and a library for the same GPU."
            )
        why = "--architecture leaves out" if architectures else "the library does not serve"
        notes.append(f"Passed over {counted(len(partials) - len(chosen), 'partial')} for {foreign}, which {why}.")
    digests = {each.file.path: each.file.digest for each in chosen}
    digests |= {label: files.file_digest(others[label]) for label in by_index}
    return Inputs(chosen, by_index, digests, architectures)
