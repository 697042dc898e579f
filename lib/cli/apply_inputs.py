"""What `tunemerge apply` reads: the records of tuned folders, partials, and results that name a solution by index."""

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tunemerge.cli.partials import read_partials, source_settings
from tunemerge.formats.calls import read_workload
from tunemerge.formats.index_results import Numbering, may_hold_results
from tunemerge.formats.tables import read_table
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.workload import LIBRARY_NAMES
from tunemerge.installed.install import Install
from tunemerge.library import file_names
from tunemerge.logic.tree import is_named_as_logic, scan
from tunemerge.merging.source import Incoming
from tunemerge.night.sources import find_partials
from tunemerge.planning.record import is_no_result, is_of_a_plan, notes_on_unfinished
from tunemerge.release.applied import RECORD, REPORTS, AppliedFolder, lineage
from tunemerge.tuned.edited_rows import lines_of_format_1
from tunemerge.tuned.placing import Placer
from tunemerge.tuned.record import Line, is_record, joined, read_record, whole_record
from tunemerge.tuned.result_files import ResultFile, read_results
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import counted, listed

_NAMED = 3
_FILES_SAMPLED = 50
_LIBRARIES: dict[Numbering, Dialect] = {
    Numbering.HIPBLASLT: "tensilelite",
    Numbering.ROCBLAS: "tensile",
    Numbering.ROCBLAS_OVERRIDE: "tensile",
}


class ApplyInputs(NamedTuple):
    records: dict[str, list[Line]]  # by where they are from
    found: list[Line] | None  # by a plan's searches, if any has ended
    partials: list[Incoming]
    by_index: list[ResultFile]
    skipped: list[str]  # the faults of damaged results


def record_of(folder: str, placer: Placer, notes: list[str]) -> list[Line] | None:
    """A tuned folder's lines, or None for any other folder."""
    applied, path = AppliedFolder.load(folder), os.path.join(folder, RECORD)
    if os.path.exists(path):
        return read_record(path, notes)
    if applied and applied.format > 1:
        raise InputError(f"{path}: is missing. Restore it, or give --fresh to start again without the folder's tuning.")
    return _record_of_format_1(folder, placer) if applied else None


def _record_of_format_1(folder: str, placer: Placer) -> list[Line]:
    edited: dict[str, str] = {}
    live_sizes = set()
    for source, applied in lineage(folder):
        paths = {name: os.path.join(folder, name) for name in applied.written if file_names.is_library_file(name)}
        edited |= {name: path for name, path in paths.items() if os.path.isfile(path)}
        if (ledger := Path(source, REPORTS, "sizes.csv")).is_file():
            live_sizes |= {size for size, (status,) in read_table(ledger, ["library"]) if status == "live"}
    if homeless := sorted(edited.keys() - placer.install.files.keys()):
        raise InputError(
            f"{folder}: has tuning in {listed(homeless, _NAMED)}, and {placer.install.folder} has no such file. "
            "Give the library that the folder was made from, or move that file away to go on without it."
        )
    return lines_of_format_1(placer, edited, live_sizes, "the folder")


def joined_records(records: dict[str, list[Line]], notes: list[str]) -> list[Line]:
    lines: list[Line] = []
    for source, own in records.items():
        lines, dropped = joined(lines, own)
        if dropped:
            sizes = listed([list(line.size) for line in dropped], _NAMED)
            notes.append(
                f"{source} and an earlier record differ in {counted(len(dropped), 'line')} ({sizes}). "
                f"The higher revision is kept, and of equal ones that of {source}."
            )
    return lines


def read_inputs(args: Namespace, placer: Placer, architectures: Sequence[str], notes: list[str]) -> ApplyInputs:
    """`architectures` are those that the user chose. Raises if any input is bad, or is for another library."""
    faults, skipped = Faults(), list[str]()
    records = {
        each: own
        for each in args.results
        if AppliedFolder.load(each) and (own := record_of(each, placer, notes)) is not None
    }
    patterns = [each for each in args.results if each not in records]
    left_out = {os.path.realpath(path) for path in (args.library, args.output, args.old_library) if path}

    def is_left_out(folder: str) -> bool:
        if os.path.realpath(folder) not in left_out and os.path.isdir(folder) and AppliedFolder.load(folder):
            notes.append(f"Passed over the tuned folder {folder}. To take its tuning, give it as one of RESULTS.")
            return True
        return os.path.realpath(folder) in left_out

    sources = find_partials(patterns, faults, is_left_out, may_hold_results)
    texts = [found for found in sources.files if not is_named_as_logic(found.location)]
    given = [found for found in texts if is_record(found.location)]
    of_plans, damaged = {}, []
    for found in given:
        if not is_of_a_plan(found.location):
            with faults.collect():
                records[found.location] = read_record(found.location, notes)
        elif (lines := whole_record(found.location)) is not None:
            of_plans[found.location] = lines
        else:
            damaged.append(found.location)
            skipped.append(f"{found.label}: is cut off or damaged. Run its shard's script again.")
    records |= of_plans
    others = {found.label: found.location for found in texts if found not in given}
    by_index = read_results(others, patterns, faults, notes, skipped)
    whole = {file.location for file in by_index if not file.is_damaged}
    damaged += (path for path in others.values() if path not in whole)
    notes += notes_on_unfinished(patterns, list(map(os.path.basename, damaged)))
    labels = {file.label for file in by_index}
    busy = {found.source for found in texts if found.label in labels or found in given}
    logic = sources._replace(files=[found for found in sources.files if is_named_as_logic(found.location)])
    partials = read_partials(patterns, logic, source_settings(args), faults, faults, busy) if patterns else []
    for file in (partial.file for partial in partials if partial.file.header.dialect != placer.dialect):
        faults.messages.append(
            f"{file.location}: is {file.header.dialect} logic, and {args.library} is a {placer.dialect} library. "
            "Give the folder of its own library: rocBLAS for tensile, and hipBLASLt for tensilelite."
        )
    faults.raise_any()
    wanted = [*(architectures or sorted(placer.architectures)), FALLBACK]
    for source, lines in records.items():
        if architectures and (count := sum(line.architecture not in wanted for line in lines)):
            records[source] = [line for line in lines if line.architecture in wanted]
            notes.append(f"{source}: passed over {counted(count, 'line')} that --architecture leaves out.")
    chosen = [each for each in partials if each.file.header.architecture in wanted]
    if foreign := ", ".join(sorted({each.file.header.architecture for each in partials} - set(wanted))):
        if not (chosen or by_index or records):
            raise InputError(
                f"The results are for {foreign}, and this run for {', '.join(wanted[:-1])}. "
                "Give results and a library for the same GPU."
            )
        why = "--architecture leaves out" if architectures else "the library does not serve"
        notes.append(f"Passed over {counted(len(partials) - len(chosen), 'partial')} for {foreign}, which {why}.")
    searched = [line for source in of_plans for line in records.pop(source)]
    return ApplyInputs(records, searched if of_plans else None, chosen, by_index, skipped)


def libraries_of_results(args: Namespace, libraries: Mapping[Dialect, str]) -> Counter[Dialect]:
    """How much of RESULTS is for each library. A tuned OUTPUT settles it. Faults are told when they are read again."""
    if tuned := AppliedFolder.load(args.output):
        return Counter(dialect for dialect, name in LIBRARY_NAMES.items() if name.lower() in Path(tuned.library).parts)
    counts: Counter[Dialect] = Counter()
    placers = {dialect: Placer(Install(folder)) for dialect, folder in libraries.items()}
    for found in find_partials(args.results, Faults(), lambda folder: False, may_hold_results).files[:_FILES_SAMPLED]:
        with suppress(InputError):
            if is_named_as_logic(found.location):
                counts.update(file.header.dialect for file in scan(found.location, Faults()))
            elif is_record(found.location):
                lines = read_record(found.location, [])[:_FILES_SAMPLED]
                counts.update(dialect for dialect, placer in placers.items() for line in lines if placer.find(line))
            elif not is_no_result(found.location):
                results = read_workload(found.location).results
                counts.update(_LIBRARIES[each.numbering] for each in results if each.numbering in _LIBRARIES)
    return counts
