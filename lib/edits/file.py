"""The three-way merge of one logic file. This is rule 10 of `docs/merge-rules.md`."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tunemerge.edits.conflicts import ABSENT, Conflict, Conflicts, OnConflict, ThreeVersions, is_same, merge_values
from tunemerge.edits.entries import EditCause, whole_file_entries
from tunemerge.edits.lineage import Copy, FileVersion, Sweep, trace
from tunemerge.edits.solutions import Solutions
from tunemerge.edits.table import TableMerge
from tunemerge.gemm.kind import MODEL_KINDS, TABLE_KINDS, TABLELESS_KINDS, Kind
from tunemerge.gemm.size import Size, spell_size
from tunemerge.logic.edit import other_references, renumber
from tunemerge.logic.headers import header_differences, highest_version
from tunemerge.logic.model import Header, Logic, Row
from tunemerge.logic.text import sections
from tunemerge.logic.text.fields import is_unknown
from tunemerge.logic.text.sections import Section, comments, states_no_kind
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.ledger import Entry
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import EMPTY
from tunemerge.util.wording import counted, listed

_NAMES = {"range_rules": "the range rules", "tile_selection": "the tile selection"}
_DEFAULTS = MergeSettings()
# Tuning that was made for one value of these is wrong for another.
_DEFINING = ("dialect", "architecture", "kind", "OperationType", "TransposeA", "TransposeB", "DataType", "DestDataType")
_KERNELS_NAMED = 3


def merge_frame(logics: ThreeVersions[Logic], conflicts: Conflicts) -> Logic:
    """The base with its own solutions and rows, and all else merged."""
    header = _merge_header(logics.map(lambda logic: logic.header), conflicts)
    # Each solution has its defaults filled in and is merged key by key, so either side's default will do.
    defaults = merge_values(logics.map(lambda logic: logic.defaults), lambda _, clash: conflicts.side(clash))
    frame = sections.with_sections(logics.base, _changed_sections(logics, conflicts))
    base, edited, old = logics.map(sections.margins)
    if edited and old and base == old != edited:
        frame = sections.with_margins(frame, edited)
    if header == frame.header and is_same(header.problem, frame.header.problem):
        header = frame.header
    return replace(frame, header=header, defaults=defaults, path=logics.base.path)


def _merge_header(headers: ThreeVersions[Header], conflicts: Conflicts) -> Header:
    fields = headers.map(asdict)
    base, edited, old = headers
    if old.version not in (base.version, edited.version):
        fields.base["version"] = fields.edited["version"] = highest_version([base, edited])
    if old.devices not in (base.devices, edited.devices):
        dropped = set(old.devices) - (set(base.devices) & set(edited.devices))
        devices = tuple(name for name in dict.fromkeys(base.devices + edited.devices) if name not in dropped)
        fields.base["devices"] = fields.edited["devices"] = devices
    return Header(**conflicts.merged("the header's", fields))


def _changed_sections(logics: ThreeVersions[Logic], conflicts: Conflicts) -> dict[Any, Section | None]:
    """The header's sections that the merge changes. One that only the edit changed brings its text and comments."""
    found = logics.map(sections.header_sections)
    is_one_format = len({logic.header.format for logic in logics}) == 1
    if not (all(found) and is_one_format):
        return {}
    stands_alone = all(section.text for own in found for section in own.values())
    changes: dict[Any, Section | None] = {}
    for place in {**found.old, **found.edited}:
        base, edited, old = (own.get(place) for own in found)
        if edited == old:
            continue
        if stands_alone and base == old:
            changes[place] = edited
        elif is_unknown(place):
            values = ThreeVersions(base, edited, old).map(lambda section: section.value if section else ABSENT)
            merged = conflicts.merged(f"the key {place}", values)
            if merged is not values.base:
                changes[place] = None if merged is ABSENT else Section(merged, None)
    return changes


class References:
    """The range rules and the tile selection. Each is taken whole from the side that changed it."""

    def __init__(self, versions: ThreeVersions[FileVersion], conflicts: Conflicts) -> None:
        self._owners = {}
        for attribute, name in _NAMES.items():
            by_lineage = ThreeVersions(*(_renumbered(version, attribute, version.lineages) for version in versions))
            self._owners[attribute] = _owner(name, versions, by_lineage, conflicts)

    def used(self) -> set[Copy]:
        return {
            owner.copies[position]
            for attribute, owner in self._owners.items()
            for position in other_references(_only(owner, attribute))
        }

    def renumbered(self, positions: Mapping[Copy, int]) -> dict[str, Any]:
        """The references with their new positions, as attributes of `Logic`."""
        return {
            attribute: _renumbered(owner, attribute, [positions.get(copy, -1) for copy in owner.copies])
            for attribute, owner in self._owners.items()
        }


def _only(version: FileVersion, attribute: str) -> Logic:
    header = replace(version.logic.header, kind=Kind.EUCLIDEAN)  # a kind with no model
    return Logic(header=header, **{attribute: getattr(version.logic, attribute)})


def _renumbered(version: FileVersion, attribute: str, numbers: list[int]) -> Any:
    return getattr(renumber(_only(version, attribute), numbers), attribute)


def owner_of_model(versions: ThreeVersions[FileVersion], conflicts: Conflicts) -> FileVersion:
    """The version whose model is taken. Its solutions come too, since the model was trained on them."""
    return _owner("the model", versions, versions.map(lambda each: (each.logic.model, each.lineages)), conflicts)


def _owner(
    name: str, versions: ThreeVersions[FileVersion], values: ThreeVersions[Any], conflicts: Conflicts
) -> FileVersion:
    if values.edited in (values.old, values.base):
        return versions.base
    if values.base == values.old:
        return versions.edited
    conflicts.add(name, "changed it", "changed it in another way")
    return conflicts.side(versions)


class Edited(Struct, frozen=True):
    """A base with an edit brought over."""

    logic: Logic  # the base itself, if the edit changes nothing in it
    ledger: list[Entry]  # in order of size
    conflicts: list[Conflict]  # each is settled for the edit under `edited`, and otherwise for the base
    notes: list[str]
    lost_comments: list[str] = []  # those that the edit adds, and the result lacks


def merge_edit(
    base: Logic,
    edited: Logic,
    since: Logic,
    *,
    settings: MergeSettings = _DEFAULTS,
    on_conflict: OnConflict = "stop",
) -> Edited:
    """Brings over onto `base` what `edited` changes in its ancestor `since`. With those two exchanged, it undoes it.

    Under `stop`, conflicts raise `InputError`.
    """
    if on_conflict not in ("stop", "base", "edited"):
        raise InputError(f"on_conflict is {on_conflict!r}. Write stop, base or edited.")
    result = merge_versions(ThreeVersions(base, edited, since), settings, on_conflict, edited.path)
    if result.conflicts and on_conflict == "stop":
        raise InputError(*map(str, result.conflicts), "To take one side, give on_conflict as base or edited.")
    return result


def merge_versions(
    logics: ThreeVersions[Logic],
    settings: MergeSettings,
    on_conflict: OnConflict,
    source: str,
    held: Mapping[Size, str] = EMPTY,
) -> Edited:
    """Merges three versions of a file, and never raises for a conflict.

    `source` names the edit in the ledger, and `held` sizes keep the base's rows.
    """
    conflicts = Conflicts(logics.base.path, on_conflict)
    versions = trace(logics, held)
    if (side := _side_taken_whole(versions, conflicts)) is not None:
        ledger = whole_file_entries(logics.base, side, EditCause(source, conflicts.reason if conflicts.found else None))
        return Edited(side, ledger, conflicts.found, [])
    frame = merge_frame(logics, conflicts)
    solutions = Solutions(versions, frame, conflicts)
    table = TableMerge(versions, solutions, conflicts, settings, held)
    rows = table.rows()
    logic = _assemble(frame, versions, solutions, rows, conflicts)
    ledger = list(table.entries(source))
    if _is_untouched(logic, logics.base):
        logic = logics.base
    notes = [*_notes_on_removals(versions, rows), *_notes_on_edits_in_place(versions, solutions.sweeps)]
    notes += notes_on_kind(logic)
    new_comments = comments(logics.edited) - comments(logics.old)
    lost = sorted(new_comments - comments(logic)) if new_comments else []
    if lost:
        notes.append(f"{counted(len(lost), 'new comment')} not brought over, such as {lost[0]!r}.")
    return Edited(logic, ledger, conflicts.found, [f"{logics.base.path}: {note}" for note in notes], lost)


def merge_additions(
    base: Logic,
    edited: Logic,
    settings: MergeSettings,
    on_conflict: OnConflict,
    source: str,
    held: Mapping[Size, str] = EMPTY,
) -> Edited:
    """Merges a file that both sides added. With no ancestor, neither side's header is a change of the other's."""
    if differences := header_differences(base.header, edited.header):
        conflicts = Conflicts(base.path, on_conflict)
        _add_whole_file(differences, conflicts)
        side = edited if conflicts.takes_edit else base
        return Edited(side, whole_file_entries(base, side, EditCause(source, conflicts.reason)), conflicts.found, [])
    shared_devices = tuple(name for name in base.header.devices if name in edited.header.devices)
    lower = edited if highest_version([base.header, edited.header]) == base.header.version else base
    header = replace(edited.header, version=lower.header.version, devices=shared_devices)
    empty = Logic(header=header, defaults=edited.defaults)
    return merge_versions(ThreeVersions(base, edited, empty), settings, on_conflict, source, held)


def _side_taken_whole(versions: ThreeVersions[FileVersion], conflicts: Conflicts) -> Logic | None:
    """The side to take if one has made it another file, to which the other's kernels and rows do not belong."""
    base, edited, old = logics = versions.map(lambda version: version.logic)
    if states_no_kind(edited) and not states_no_kind(old) and not states_no_kind(base):
        conflicts.add("the kind", base.header.kind, "none, so it is from 2023 or has lost its last line")
        if not conflicts.takes_edit:
            return base
    differences = _defining_differences(base, edited)
    if not differences:
        return None
    if _shape(base.header) == _shape(edited.header):
        sides = ((versions.base, edited), (versions.edited, base))
        if not any(_adds_tuning(one, versions.old) and _defining_differences(other, old) for one, other in sides):
            return None
    elif have_same_content(base, old):
        return edited
    elif have_same_content(edited, old):
        return base
    _add_whole_file(differences, conflicts)
    kernels_fit_both = differences.keys() == {"kind"} and _shape(base.header) == _shape(edited.header)
    return None if kernels_fit_both and conflicts.takes_edit else conflicts.side(logics)


def _add_whole_file(differences: Mapping[str, tuple[object, object]], conflicts: Conflicts) -> None:
    base, edited = (", ".join(f"{name} {values[side]}" for name, values in differences.items()) for side in (0, 1))
    conflicts.add("the whole file", f"tuning for {base}", f"tuning for {edited}")


def _shape(header: Header) -> tuple[object, ...]:
    return header.dialect, header.size_length, header.kind in TABLE_KINDS, header.kind in MODEL_KINDS


def _defining_differences(first: Logic, second: Logic) -> dict[str, tuple[object, object]]:
    differences = header_differences(first.header, second.header)
    if _shape(first.header) != _shape(second.header):
        return differences
    if states_no_kind(first) or states_no_kind(second):
        differences.pop("kind", None)
    return {name: values for name, values in differences.items() if name in _DEFINING}


def _adds_tuning(version: FileVersion, old: FileVersion) -> bool:
    return not (set(version.lineages) <= set(old.lineages) and version.assignments() <= old.assignments())


def have_same_content(first: Logic, second: Logic) -> bool:
    """Whether they differ only in layout and comments."""

    def content(logic: Logic) -> tuple[object, ...]:
        solutions = [solution.params for solution in logic.solutions]
        return logic.header, solutions, repr(logic.rows), logic.range_rules, logic.tile_selection, logic.model

    return content(first) == content(second)


def _assemble(
    frame: Logic,
    versions: ThreeVersions[FileVersion],
    solutions: Solutions,
    rows: list[tuple[Row, Copy]],
    conflicts: Conflicts,
) -> Logic:
    references = References(versions, conflicts)
    stand_ins = solutions.stand_ins(sorted({copy for _, copy in rows} | references.used()))
    if frame.header.kind in MODEL_KINDS:
        owner = owner_of_model(versions, conflicts)
        frame, copies = replace(frame, model=owner.logic.model), owner.copies
    elif frame.header.kind in TABLELESS_KINDS:
        copies = solutions.plain_list()
    else:
        copies = solutions.beside_a_table(stand_ins.values())
    places = {copy: position for position, copy in enumerate(dict.fromkeys([*copies, *stand_ins.values()]))}
    positions = {copy: places[stand_in] for copy, stand_in in stand_ins.items()}
    # A row that keeps its position stays the same object, and so keeps its text.
    table = [row if row.position == positions[copy] else replace(row, position=positions[copy]) for row, copy in rows]
    return replace(
        frame, solutions=solutions.numbered(list(places)), rows=tuple(table), **references.renumbered(positions)
    )


def _is_untouched(logic: Logic, base: Logic) -> bool:
    is_same_frame = logic.origin is base.origin and logic.header is base.header and logic.defaults is base.defaults
    parts = ("solutions", "rows", "range_rules", "tile_selection", "model")
    return is_same_frame and all(getattr(logic, name) == getattr(base, name) for name in parts)


def notes_on_kind(logic: Logic | None) -> Iterator[str]:
    if logic and states_no_kind(logic) and logic.header.kind == Kind.EUCLIDEAN:
        yield "states no kind, so it is from 2023 or has lost its last line. Other commands will refuse it."


def _notes_on_removals(versions: ThreeVersions[FileVersion], rows: list[tuple[Row, Copy]]) -> Iterator[str]:
    """Notes on removed kernels that stay. Whoever removed a kernel may have wanted it gone for good."""
    base, edited, old = versions
    used = {copy.lineage for _, copy in rows}
    for side, words in (
        (edited, "the edit removes {}, but rows of the base still use it."),
        (base, "the base has removed {}, which comes back with the edit's rows."),
    ):
        removed = used.intersection(old.lineages).difference(side.lineages)
        if ids := {kernel.id for kernel, lineage in zip(old.kernels, old.lineages, strict=True) if lineage in removed}:
            yield words.format(listed(sorted(ids), _KERNELS_NAMED))


def _notes_on_edits_in_place(versions: ThreeVersions[FileVersion], sweeps: ThreeVersions[Sweep]) -> Iterator[str]:
    base, edited, old = versions
    for name, sweep, side, other in (("edit", sweeps.edited, edited, base), ("base", sweeps.base, base, edited)):
        missed = set(other.lineages).difference(old.lineages, side.lineages)
        if sweep.keys and missed:
            yield (
                f"the {name} changes {listed(sweep.keys, _KERNELS_NAMED)} in most kernels. The other side adds "
                f"{counted(len(missed), 'kernel')}, which may need that change too."
            )
        if sizes := {size for size, lineage in side.reaches(other, old) if lineage not in sweep.lineages}:
            spelled = listed(list(map(spell_size, sorted(sizes))), _KERNELS_NAMED)
            yield f"the {name} changes a kernel in place, which also reaches the other side's rows for {spelled}."
