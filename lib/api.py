"""The Python API. `docs/python-api.md` shows it in use; anything else in the package may change."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.combine import combine
from tunemerge.edits.conflicts import Conflict
from tunemerge.edits.file import Edited, merge_edit
from tunemerge.logic import tree
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.logic.table import Table
from tunemerge.logic.text.read import load, loads
from tunemerge.logic.text.write import dumps, save
from tunemerge.measurements.machines import Machines
from tunemerge.merge import Context, Merged, merge_all, merge_rivals, notes_on_all
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import Entry
from tunemerge.merging.neighbours import rival_groups
from tunemerge.merging.pairing import Pair, pair
from tunemerge.merging.partials import Partial
from tunemerge.merging.prune import prune, remove_sizes, trim
from tunemerge.merging.screening import ReadPair
from tunemerge.merging.source import Incoming, SourceSettings
from tunemerge.night.sources import find_partials
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.locations import snakefile

__all__ = [
    "Conflict",
    "Edited",
    "Entry",
    "Header",
    "InputError",
    "Logic",
    "MergeSettings",
    "Merged",
    "MergedTree",
    "Partial",
    "Row",
    "Solution",
    "combine",
    "dumps",
    "load",
    "loads",
    "merge",
    "merge_edit",
    "merge_tree",
    "prune",
    "remove_sizes",
    "save",
    "snakefile",
    "trim",
]

_DEFAULTS = MergeSettings()


class MergedTree(NamedTuple):
    files: dict[str, Merged]  # by their path in the tree: those that have a partial
    skipped: list[str]  # the faults of the partials that were left out
    notes: list[str]


def merge(
    base: Logic, *incoming: Logic | Partial, settings: MergeSettings = _DEFAULTS, skip_bad: bool = False
) -> Merged:
    """Merges any number of partials, in any order, into `base`. Solutions that lose their rows stay until `prune`.

    A partial that is bad input raises `InputError`, or with `skip_bad` is left out and listed in the result.
    One that was loaded from a tuning run's folder is judged with that run's benchmark data.
    """
    partials = [each if isinstance(each, Partial) else Partial(each, each.path) for each in incoming]
    (merged,) = merge_rivals([ReadPair.of(Table.of(base), partials)], Context(settings=settings))
    if not skip_bad:
        Faults(merged.faults).raise_any()
    return replace(merged, notes=merged.notes + notes_on_all([merged], settings))


def merge_tree(
    base: str | Path, *sources: str | Path, settings: MergeSettings = _DEFAULTS, skip_bad: bool = False
) -> MergedTree:
    """Merges the partials in some folders, files or globs into the logic under a folder, and writes nothing."""
    fatal, bad_input = Faults(), Faults()
    unknown: tree.UnknownKinds = {}
    unmerged: tree.UnknownKinds = {}
    logic = tree.scan(base, fatal, unknown=unknown)
    found = find_partials(list(map(str, sources)), fatal, lambda folder: files.is_inside(folder, base))
    Faults([*fatal.messages, *found.faults_with_base(str(base))]).raise_any()
    partials = tree.scan_files({each.label: each.location for each in found.files}, bad_input, unknown=unmerged)
    pairs, homeless = pair(logic, [Incoming.of(file, SourceSettings()) for file in partials], of_other_kinds=unknown)
    context = Context(
        settings=settings, neighbours=logic, custom_kernels=CustomKernels.find(None, base), machines=Machines.of(pairs)
    )
    results = merge_all(rival_groups(pairs), context, _merge_here)
    bad_input.messages += [fault for own in (*homeless.values(), *(each.faults for each in results)) for fault in own]
    if not skip_bad:
        bad_input.raise_any()
    bad_input.messages += unmerged.values()
    notes = [
        *found.notes,
        *unknown.values(),
        *(note for each in results for note in each.notes),
        *notes_on_all(results, settings),
    ]
    return MergedTree({each.path: each for each in results}, bad_input.messages, notes)


def _merge_here(groups: Sequence[Sequence[Pair]], context: Context) -> Iterator[Merged]:
    for pairs in groups:
        yield from merge_rivals(pairs, context)
