"""`tunemerge log`."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import zip_longest

from tunemerge.cli.messages import tell
from tunemerge.cli.remembered import measurements, print_measurements
from tunemerge.cli.tables import print_table
from tunemerge.gemm.size import spell_size
from tunemerge.git.log import Change, Tuned, history
from tunemerge.merging.ledger import are_comparable
from tunemerge.util.cache import COMMAND_CACHE_BYTES, Cache
from tunemerge.util.errors import InputError
from tunemerge.util.wording import first_few

_NOTES_SHOWN = 5
_COLUMNS = ("commit", "date", "size", "kernel", "tile", "figure", "change", "subject")


def run(args: Namespace) -> None:
    if not (args.size or args.kernel):
        args.usage_error("give --size, --kernel or both")
    remembered = measurements(args)
    try:
        _print_commits(args)
    except InputError as error:
        if not remembered:
            raise
        tell("note", error.faults)
    else:
        print(end="\n" if remembered else "")
    if remembered:
        print_measurements(remembered)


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


def _lines(change: Change) -> Iterator[tuple[str, ...]]:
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


def _words(old: Tuned | None, new: Tuned | None) -> str:
    if old is None or new is None:
        return "added" if new else "removed"
    words = [] if old.kernel.id == new.kernel.id else [f"replaces {old.kernel.id}"]
    before, after = old.efficiency or 0, new.efficiency or 0
    if are_comparable(before, after) and before != after:
        words.append(f"{'fell' if after < before else 'rose'} {abs(after / before - 1):.1%} from {before}")
    elif repr(before) != repr(after):
        words.append(f"was {old.efficiency}")
    return ", ".join(words) or "a repeat added or removed"
