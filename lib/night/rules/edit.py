"""Rule 10 in a night. `gather` brings the edits over first, so that all else meets the edited tree."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.edits.conflicts import OnConflict, ThreeVersions
from tunemerge.edits.pairing import FileEdit, pair_edits
from tunemerge.edits.tree import EditedFile, merge_logic
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Bans, Hits, joined
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.holds import HeldRows, Holds
from tunemerge.merging.ledger import WINNING, Entry, Outcome, Reason, Served, Status
from tunemerge.merging.open_rows import old_kernels_of
from tunemerge.merging.prune import prune, remove_sizes
from tunemerge.night.job import say
from tunemerge.night.plan import Edit, Night
from tunemerge.night.rules.ban import bans_for
from tunemerge.night.state import Item, Remarks, Text, digest_of
from tunemerge.util.cache import Key
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults, InputError, UnknownKindError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted

_CHANGING = (*WINNING, Outcome.REMOVED)


class _EditInputs(Key, frozen=True):
    paths: tuple[str, str | None]  # where the edit puts the file, and where the base has it
    digests: tuple[str | None, ...]
    is_renamed_by_both: bool
    settings: MergeSettings
    on_conflict: OnConflict
    source: str
    held: HeldRows
    bans: Bans


class _CachedEdit(Struct):
    path: str
    header: Header
    status: Status
    text: Text | None  # None where the file stays as it is, or goes
    entries: list[Entry]
    conflicts: list[str]
    notes: list[str]
    banned: Hits
    contested: str


def apply_edit(night: Night, edit: Edit, items: dict[str, Item], remarks: Remarks) -> None:
    """Applies an edit to `items`.

    An edit with a file that is bad input, or of an unknown kind, is left out whole: its files may belong together.
    """
    faults, unknown = Faults(), list[str]()
    done = []
    file_edits: list[FileEdit] = []
    edited = _identify(night, edit.label, edit.edited, edit.since, faults, unknown)
    old = _identify(night, edit.label, edit.since, edit.edited, faults, unknown)
    remarks.left_out += [f"{message} So nothing of that edit is brought over." for message in unknown]
    if not (faults.messages or unknown):
        with faults.collect():
            file_edits = pair_edits([item.file for item in items.values() if item.file], edited, old)
    wanted = [each for each in file_edits if night.config.includes(_any_version(each).header.architecture)]
    for each in wanted:
        with faults.collect():
            done.append((each, *_merge(night, edit, each)))
    remarks.bad_input += faults.messages
    if faults.messages or unknown:
        return
    name = f"Source {edit.source + 1}"
    remarks.notes += Unused.NOT_EDITED.notes({name: not file_edits})
    if left_out := len(file_edits) - len(wanted):
        remarks.notes.append(f"{name}: {counted(left_out, 'file')} not edited, since `architectures` leaves them out.")
    for each, result, _ in done:  # first, since one file may take the path that another leaves
        if each.base and (result.status == Status.REMOVED or result.path != each.base.path):
            items[each.base.path].take_edit(None)
    for _, result, holds_used in done:
        _record(night, edit, result, holds_used, items)
        remarks.notes += result.notes
        _report_conflicts(result.conflicts, night.config.sources[edit.source].on_conflict, name, remarks)


def _identify(
    night: Night, label: str, own: Sequence[File], other_side: Sequence[File], faults: Faults, unknown: list[str]
) -> list[LogicFile]:
    """The logic among one side's files. A damaged file that the edit leaves alone is no fault."""
    unchanged = {(file.path, file.digest) for file in other_side}
    found = []
    for file in own:
        try:
            found.append(night.identify(file, label))
        except InputError as error:
            if (file.path, file.digest) not in unchanged:
                (unknown if isinstance(error, UnknownKindError) else faults.messages).extend(error.faults)
    return [file for file in found if file]


def _any_version(edit: FileEdit) -> LogicFile:
    return next(file for file in (edit.edited, edit.old) if file)


def _merge(night: Night, edit: Edit, file_edit: FileEdit) -> tuple[_CachedEdit, list[int]]:
    """The merge of one edited file, and the numbers of the holds that kept something back."""
    source, own = night.config.sources[edit.source], _any_version(file_edit)
    label, architecture = f"{edit.label}/{own.path}", own.header.architecture
    settings = night.config.for_architecture(architecture).merge
    holds = Holds(night.config.hold, file_edit.path, own.header, {label: edit.holds.get(own.path, ())})
    job = _EditInputs(
        paths=(file_edit.path, file_edit.base.path if file_edit.base else None),
        digests=tuple(map(digest_of, (file_edit.base, file_edit.edited, file_edit.old))),
        is_renamed_by_both=file_edit.is_renamed_by_both,
        settings=replace(settings, policy=source.policy or settings.policy),
        on_conflict=source.on_conflict,
        source=label,
        held=holds.held()[label],
        bans=bans_for(night, file_edit.path, architecture),
    )
    result = night.cache.memo(job, _CachedEdit, partial(_result, night, file_edit, job))
    return result, holds.used(result.entries)


def _result(night: Night, edit: FileEdit, job: _EditInputs) -> _CachedEdit:
    files = ThreeVersions(edit.base, edit.edited, edit.old)
    logics = files.map(lambda file: file.load(night.cache, allow_retired=True) if file else None)
    merged = _merge_without(edit, logics, job, job.held)
    hits = job.bans.hits(kernel for logic in (logics.base, merged.logic) if logic for kernel in kernels_of(logic))
    length = _any_version(edit).header.size_length
    if brought := {
        entry.size[:length]: job.bans.reason(hits[entry.new_kernel])
        for entry in merged.ledger
        if entry.outcome in WINNING and entry.new_kernel in hits
    }:
        merged = _merge_without(edit, logics, job, job.held._replace(sizes={**job.held.sizes, **brought}))
    entries = [_with_ban_reason(entry, job.bans, hits) for entry in merged.ledger]
    involved = {kernel for entry in entries for kernel in (entry.old_kernel, entry.new_kernel)}
    logic = None if merged.status == Status.UNCHANGED else merged.logic
    return _CachedEdit(
        path=merged.path,
        header=_any_version(edit).header,
        status=merged.status,
        text=Text.of(logic, merged.path) if logic else None,
        entries=entries,
        conflicts=list(map(str, merged.conflicts)),
        notes=merged.notes,
        banned={kernel: numbers for kernel, numbers in hits.items() if kernel in involved},
        contested=old_kernels_of((each for each in entries if each.needs_benchmark), logics.base, merged.path),
    )


def _with_ban_reason(entry: Entry, bans: Bans, hits: Hits) -> Entry:
    if entry.cause == Reason.HELD and entry.new_kernel in hits:
        return entry.because(Reason.BANNED, entry.source, bans.reason(hits[entry.new_kernel]))
    if entry.outcome == Outcome.REPLACED and entry.old_kernel in hits:  # which is no rival
        why = Reason.BANNED.format(bans.reason(hits[entry.old_kernel]))
        return replace(entry.because(Reason.REPLACES_BANNED, entry.source, why), proof=None)
    return entry


def _merge_without(edit: FileEdit, logics: ThreeVersions[Logic | None], job: _EditInputs, held: HeldRows) -> EditedFile:
    merged = merge_logic(edit, logics, job.settings, job.on_conflict, job.source, held.sizes)
    length = _any_version(edit).header.size_length
    # A file that comes or goes as a whole has passed over the held sizes.
    missed = [
        each.size[:length] for each in merged.ledger if each.outcome in _CHANGING and each.size[:length] in held.sizes
    ]
    if not (held.whole or missed):
        return merged
    if not held.whole and merged.status == Status.NEW and merged.logic:
        rest = prune(remove_sizes(merged.logic, set(missed)))
        if rest.rows:
            return replace(merged, logic=rest, ledger=_held_back(merged.ledger, held.sizes, length, None))
    ledger = _held_back(merged.ledger, held.sizes, length, held.whole or held.sizes[missed[0]])
    return EditedFile(edit.base.path if edit.base else edit.path, Status.UNCHANGED, logics.base, ledger, [], [])


def _held_back(ledger: Sequence[Entry], sizes: Mapping[Size, str], length: int, whole: str | None) -> list[Entry]:
    def held(entry: Entry) -> Entry:
        reason = sizes.get(entry.size[:length], whole)
        if reason is None or entry.outcome not in _CHANGING:
            return entry
        return replace(entry.because(Reason.HELD, entry.source, reason), outcome=Outcome.REJECTED, served=Served.NO)

    return list(map(held, ledger))


def _record(night: Night, edit: Edit, result: _CachedEdit, holds_used: list[int], items: dict[str, Item]) -> None:
    item = items.setdefault(result.path, Item(result.path, None, None, result.header))
    if result.text:
        item.take_edit(result.text.store(night.edited_folder / str(edit.source), result.path))
    item.entries = item.entries + result.entries
    item.holds_used = item.holds_used + holds_used
    item.banned_on_offer = joined(item.banned_on_offer, result.banned)
    item.add_contested(result.contested)
    say(f"{result.path}: {result.status} by the edit of source {edit.source + 1}.")


def _report_conflicts(conflicts: Sequence[str], side: OnConflict, name: str, remarks: Remarks) -> None:
    if side == "stop":
        remedy = f"To take a side, give {name.lower()} `on_conflict: base` or `on_conflict: edited`."
        remarks.open_conflicts += [f"conflict: {conflict} {remedy}" for conflict in conflicts]
    else:
        taken = "The edit's side is taken." if side == "edited" else "The base's side is kept."
        remarks.settled_conflicts += [f"{conflict} {taken}" for conflict in conflicts]
