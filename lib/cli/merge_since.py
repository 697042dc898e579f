"""`tunemerge merge --since`."""

import os
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tunemerge.cli.messages import tell
from tunemerge.cli.partials import options_for_partials
from tunemerge.cli.staging import Output, Staging
from tunemerge.edits.conflicts import OnConflict
from tunemerge.edits.entries import contested, spell_entry
from tunemerge.edits.pairing import FileEdit, find_edits
from tunemerge.edits.tree import EditedFile, merge_file
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import Outcome, Status
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted, first_few

REMOVED_LIST = "removed-files.txt"
_SHOWN = 10  # lines of one sort for one file, short of -v2


class _EditOutcome(NamedTuple):
    path: str
    status: Status
    outcomes: Counter[Outcome]
    rest: str  # what changed besides the rows
    rows: list[str]
    conflicts: list[str]
    notes: list[str]


def run(args: Namespace, settings: MergeSettings) -> None:
    _require_sense(args)
    on_conflict: OnConflict = args.on_conflict or "stop"
    with Output(args.output, args.base, may_be_file=os.path.isfile(args.base)) as output:
        edits, notes = find_edits(args.base, args.incremental[0], args.since)
        faults = Faults()
        work = partial(_merge, settings, on_conflict, output.draft(), args.verbosity)
        done = list(run_each(work, edits, sum(edit.size for edit in edits), "merging", faults))
        conflicts = [conflict for _, result in done for conflict in result.conflicts]
        if conflicts and on_conflict == "stop":
            remedy = "Nothing was written. To take one side of each conflict, give --on-conflict base or edited."
            faults.messages += [*conflicts, remedy]
        faults.raise_any()
        notes += _commit(output, done, args)
    tell(f"settled for {'the edit' if on_conflict == 'edited' else 'the base'}", conflicts)
    for edit, result in done if args.verbosity else ():
        is_renamed = edit.base and edit.base.path != result.path
        label = f"renamed from {edit.base.path}" if edit.base and is_renamed else result.status
        print(f"{result.path} ({label}): {_spell(result.outcomes)}{result.rest}")
        for row in result.rows:
            print(f"  {row}")
    if all(result.status == Status.UNCHANGED for _, result in done):
        notes.append(f"{args.incremental[0]}: what it changes in {args.since} makes no difference to the base.")
    tell("note", [*notes, *(note for _, result in done for note in result.notes)])
    statuses = Counter(result.status for _, result in done)
    whole = f" ({statuses[Status.NEW]} new, {statuses[Status.REMOVED]} removed)"
    total: Counter[Outcome] = sum((result.outcomes for _, result in done), Counter())
    print(f"{counted(len(done), 'file')}{whole}: {_spell(total)}")


def _require_sense(args: Namespace) -> None:
    if len(args.incremental) > 1:
        args.usage_error("--since takes one edited copy: merge BASE EDITED OUTPUT --since OLD")
    given = options_for_partials(args) | {"--cu-count": args.cu_count, "--on-bad-input": args.on_bad_input == "skip"}
    if unused := Unused.IS_AN_EDIT.notes(given):
        args.usage_error(f"{' '.join(unused)} Leave that out with --since.")


def _merge(
    settings: MergeSettings, on_conflict: OnConflict, draft: Staging, verbosity: int, edit: FileEdit
) -> _EditOutcome:
    result = merge_file(edit, settings, on_conflict, "")
    if result.logic:
        draft.save(result.path, result.logic)
    rows, conflicts = list(contested(result.ledger)), list(map(str, result.conflicts))
    if verbosity > 1:
        rows = list(map(spell_entry, result.ledger))
    else:
        rows = first_few(rows, _SHOWN, "{} more sizes that both changed (-v2 lists them)")
        conflicts = first_few(conflicts, _SHOWN, "{} more conflicts in that file (-v2 lists them).")
    outcomes = Counter(entry.outcome for entry in result.ledger)
    return _EditOutcome(
        result.path, result.status, outcomes, _besides_rows(edit, result), rows, conflicts, result.notes
    )


def _besides_rows(edit: FileEdit, result: EditedFile) -> str:
    logic = result.logic
    if not (edit.base and logic and logic.origin):
        return ""
    before, after = len(logic.origin.logic.solutions), len(logic.solutions)
    solutions = f"; {counted(after, 'solution')}, from {before:,}" if after != before else ""
    return solutions + ("; the header changed" if logic.header != edit.base.header else "")


def _commit(output: Output, done: list[tuple[FileEdit, _EditOutcome]], args: Namespace) -> list[str]:
    """Writes the result, and returns notes.

    A file that goes is deleted from OUTPUT. Where OUTPUT never had it, a list there names it.
    """
    written = {result.path for _, result in done if result.status != Status.REMOVED}
    inputs = [edit.base for edit, _ in done if edit.base]
    gone = [file for file in inputs if file.path not in written]
    listing = Path(args.output, REMOVED_LIST)
    if output.is_in_place:
        for file in gone:
            file.require(files.file_digest(file.location))
        output.commit(inputs, overwrite=args.overwrite, remove=[Path(file.location) for file in gone])
        return []
    remove = output.copies_of(gone)
    if foreign := [path for file in gone if (path := Path(args.output, file.path)).is_file() and path not in remove]:
        if not args.overwrite:
            raise InputError(
                f"{foreign[0]}: the edit removes it, but it is not the base's. To delete it, give --overwrite."
            )
        remove += foreign
    # Through a link, OUTPUT's file may be the base's own.
    remove = [path for path in remove if not files.is_inside(path.parent, args.base)]
    is_listed = len(remove) < len(gone) or (listing.is_file() and output.is_ours(listing))
    if is_listed and gone:
        output.draft().write(REMOVED_LIST, os.fsencode("".join(f"{file.path}\n" for file in gone)))
    elif is_listed:
        remove.append(listing)
    output.commit(inputs, overwrite=args.overwrite, remove=remove)
    return [f"{listing}: names the {counted(len(gone), 'file')} to delete from the base."] if is_listed and gone else []


def _spell(outcomes: Counter[Outcome]) -> str:
    others = (Outcome.REPLACED, Outcome.REMOVED, Outcome.REJECTED, Outcome.UNCHANGED)
    counts = [f"{outcomes[outcome]:,} {outcome}" for outcome in others]
    return ", ".join([f"{counted(outcomes[Outcome.ADDED], 'size')} added", *counts])
