"""The three-way merge of one file of a tree, which either side may also have added, removed or renamed."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.edits.conflicts import Conflict, Conflicts, OnConflict, ThreeVersions
from tunemerge.edits.entries import EditCause, whole_file_entries
from tunemerge.edits.file import merge_additions, merge_versions, notes_on_kind
from tunemerge.edits.pairing import FileEdit
from tunemerge.gemm.size import Size
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import Entry, Status
from tunemerge.util.cache import Cache
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import EMPTY
from tunemerge.util.wording import counted


class EditedFile(Struct, frozen=True):
    path: str  # in the merged tree. Where the base's file has another path, that one goes
    status: Status  # a file that is only renamed is `changed`
    logic: Logic | None  # None where the merged tree has no such file
    ledger: list[Entry]
    conflicts: list[Conflict]  # each is settled for the edit under `edited`, and otherwise for the base
    notes: list[str]


def merge_file(
    edit: FileEdit, settings: MergeSettings, on_conflict: OnConflict, source: str, held: Mapping[Size, str] = EMPTY
) -> EditedFile:
    """Loads and merges one file. Raises `InputError` for a version that cannot be read, never for a conflict."""
    edited = _load(edit.edited)
    is_as_it_was = edit.base and edit.old and edit.base.digest == edit.old.digest
    try:
        base = _load(edit.base)
    except InputError as error:
        if not is_as_it_was:
            raise
        note = f"The edit is taken whole, since it mends or removes a damaged file. {error.faults[0]}"
        ledger = whole_file_entries(None, edited, EditCause(source))
        return EditedFile(edit.path, Status.CHANGED if edited else Status.REMOVED, edited, ledger, [], [note])
    old = base if is_as_it_was else _load(edit.old)
    return merge_logic(edit, ThreeVersions(base, edited, old), settings, on_conflict, source, held)


def merge_logic(
    edit: FileEdit,
    logics: ThreeVersions[Logic | None],
    settings: MergeSettings,
    on_conflict: OnConflict,
    source: str,
    held: Mapping[Size, str] = EMPTY,
) -> EditedFile:
    """Merges the loaded versions of one file. `edit` gives only the paths."""
    base, edited, old = logics
    conflicts = Conflicts(edit.base.path if edit.base else edit.path, on_conflict)
    path = edit.path
    if edit.base and edit.is_renamed_by_both:
        conflicts.add("the file's name", edit.base.path, edit.path)
        path = edit.path if conflicts.takes_edit else edit.base.path
    if base and edited:
        base = replace(base, path=conflicts.path)
        if old:
            result = merge_versions(ThreeVersions(base, edited, old), settings, on_conflict, source, held)
        else:
            result = merge_additions(base, edited, settings, on_conflict, source, held)
        status = Status.UNCHANGED if result.logic is base and path == conflicts.path else Status.CHANGED
        return EditedFile(path, status, result.logic, result.ledger, conflicts.found + result.conflicts, result.notes)
    logic = _one_side(ThreeVersions(base, edited, old), conflicts)
    if logic is base:
        return EditedFile(path, Status.UNCHANGED, base, [], conflicts.found, [])
    ledger = whole_file_entries(base, logic, EditCause(source, conflicts.reason if conflicts.found else None))
    notes = [f"{path}: {note}" for note in notes_on_kind(logic)]
    return EditedFile(path, Status.NEW if logic else Status.REMOVED, logic, ledger, conflicts.found, notes)


def _load(file: LogicFile | None) -> Logic | None:
    return file.load(Cache.for_inputs([file.location]), allow_retired=True) if file else None


def _one_side(logics: ThreeVersions[Logic | None], conflicts: Conflicts) -> Logic | None:
    """The logic to keep of a file that the base or the edit lacks."""
    base, edited, old = logics
    left = base or edited
    if old is None or left is None:
        return edited
    own_changes = merge_versions(ThreeVersions(old, left, old), MergeSettings(), "edited", "")
    if own_changes.logic is old:
        return None
    change = f"changed it ({counted(len(own_changes.ledger), 'row')})"
    conflicts.add("the whole file", change if base else "no such file", change if edited else "removed it")
    return conflicts.side(logics)
