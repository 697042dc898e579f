"""`tunemerge log`."""

import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from statistics import median
from typing import TYPE_CHECKING

from tunemerge.cli.messages import tell
from tunemerge.cli.tables import print_table
from tunemerge.config.choice import choose_config
from tunemerge.config.schema import Config
from tunemerge.edits.git.log import RowChange, SizeRow, history
from tunemerge.gemm.size import spell_size
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import is_measured
from tunemerge.logic.text.read import load
from tunemerge.measurements.history import list_history
from tunemerge.merging.ledger import are_comparable
from tunemerge.util.cache import COMMAND_CACHE_BYTES, Cache
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.locations import DEFAULT_CONFIG
from tunemerge.util.wording import first_few

if TYPE_CHECKING:
    from tunemerge.measurements.history_files import Measurement

_MEASUREMENT_COLUMNS = ("size", "kernel", "median", "figure", "value", "unit", "run", "source")
_NOTES_SHOWN = 5
_COLUMNS = ("commit", "date", "size", "kernel", "tile", "figure", "change", "subject")


def run(args: Namespace) -> None:
    if not (args.size or args.kernel):
        args.usage_error("give --size, --kernel or both")
    remembered = _measurements(args)
    try:
        _print_commits(args)
    except InputError as error:
        if not remembered:
            raise
        tell("note", error.faults)
    else:
        print(end="\n" if remembered else "")
    if remembered:
        print_table(_MEASUREMENT_COLUMNS, remembered, right=("median", "figure", "value"))


def _measurements(args: Namespace) -> list[tuple[str, ...]]:
    """The lines of the table, each size's fastest kernel first. There are none without a history."""
    config = _config_here()
    folder = args.history or (config and config.history)
    if not folder:
        return []
    if args.history and not os.path.lexists(folder):
        raise InputError(f"{folder}: no such folder of measurements. Check the path.")
    from tunemerge.measurements.history_files import look_up  # PyArrow is slow to import

    history, faults = list_history(folder), Faults()
    groups: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    with faults.collect():  # git may know a file that is gone
        logic = load(args.file)
        kernel = next((each.id for each in kernels_of(logic) if args.kernel in each.ids), args.kernel)
        for known in look_up(history, logic.header, args.size, kernel, faults):
            groups[known.size, known.kernel].append(known)
    tell("warning", faults.messages)
    tell("note", history.notes if groups else [*history.notes, f"{folder}: has no measurement of this."])
    holds = [each for each in config.hold if each.source] if config and groups else []
    path = os.path.abspath(args.file)

    def is_held(known: "Measurement") -> bool:
        size, length = tuple(map(int, known.size.split("x"))), logic.header.size_length
        fitting = (each for each in holds if each.fits_file(path, logic.header.architecture))
        return any(each.fits_source(known.source) and each.fits_size(size, length) for each in fitting)

    lines = []
    for (size, kernel), own in groups.items():
        counted = {each.value: each.figure * each.correction for each in own if not is_held(each)}
        middle = median([figure for figure in counted.values() if is_measured(figure)] or [0])
        for each in own:
            source = f"{each.source} (held)" if is_held(each) else each.source
            cells = (size, kernel, *map(_spell, (middle, each.figure, each.value)), each.unit, each.run, source)
            lines.append(((tuple(map(int, size.split("x"))), -middle, kernel, each.source), cells))
    return [cells for _, cells in sorted(lines)]


def _config_here() -> Config | None:
    """The config in this folder, if there is a sound one. Its faults are for `tunemerge run` to tell."""
    with Faults().collect():
        return choose_config({}, [], Faults()) if os.path.exists(DEFAULT_CONFIG) else None
    return None


def _spell(number: float) -> str:
    return f"{number:.7g}" if is_measured(number) else "-"


def _print_commits(args: Namespace) -> None:
    cache = Cache.for_commands()
    found = history(args.file, args.size, args.kernel, cache)
    cache.trim(COMMAND_CACHE_BYTES)
    tell("note", first_few(found.notes, _NOTES_SHOWN, "{} more commits were passed over."))
    if not found.changes:
        kernel = f" with the kernel {args.kernel}" if args.kernel else ""
        raise InputError(
            f"{args.file}: no version that can be read has a row for {spell_size(args.size)}{kernel}. Check the order, "
            "which is M, N, batch and K. `tunemerge select` tells the kernel of a size that has no row."
        )
    print_table(_COLUMNS, (line for change in found.changes for line in _lines(change)))


def _lines(change: RowChange) -> Iterator[tuple[str, ...]]:
    revision = change.revision
    gone = [row for row in change.before if row not in change.after]
    come = [row for row in change.after if row not in change.before]
    # What is left of a change in how often one row stands.
    pairs = list(zip_longest(gone, come)) or [(change.before[0], change.after[0])]
    for old, new in pairs:
        shown = new or old
        size = spell_size(change.size) if change.size else "-"
        figure = "-" if new is None or new.efficiency is None else str(new.efficiency)
        words = _words(old, new) if change.size else f"kernel {_words(old, new)}"
        if change.before and change.after and not (old and new):
            words += " beside the size's other rows"
        yield (
            revision.commit[:10],
            revision.date,
            size,
            shown.kernel.id,
            shown.kernel.tile or "-",
            figure,
            words,
            revision.subject,
        )


def _words(old: SizeRow | None, new: SizeRow | None) -> str:
    if old is None or new is None:
        return "added" if new else "removed"
    words = [] if old.kernel.id == new.kernel.id else [f"replaces {old.kernel.id}"]
    before, after = old.efficiency or 0, new.efficiency or 0
    if are_comparable(before, after) and before != after:
        words.append(f"{'fell' if after < before else 'rose'} {abs(after / before - 1):.1%} from {before}")
    elif repr(before) != repr(after):
        words.append(f"was {old.efficiency}")
    return ", ".join(words) or "a repeat added or removed"
