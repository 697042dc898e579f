"""The merge of all that surrounds a file's solutions: its header, its defaults, unknown keys and margins."""

from typing import Any

from msgspec.structs import asdict, replace

from tunemerge.logic.headers import highest_version
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text import sections
from tunemerge.logic.text.fields import is_unknown
from tunemerge.logic.text.sections import Section
from tunemerge.merging.three_way.conflicts import ABSENT, Conflicts, Versions, is_same, merge_values


def merge_frame(logics: Versions[Logic], conflicts: Conflicts) -> Logic:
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


def _merge_header(headers: Versions[Header], conflicts: Conflicts) -> Header:
    fields = headers.map(asdict)
    base, edited, old = headers
    if old.version not in (base.version, edited.version):
        fields.base["version"] = fields.edited["version"] = highest_version([base, edited])
    if old.devices not in (base.devices, edited.devices):
        dropped = set(old.devices) - (set(base.devices) & set(edited.devices))
        devices = tuple(name for name in dict.fromkeys(base.devices + edited.devices) if name not in dropped)
        fields.base["devices"] = fields.edited["devices"] = devices
    return Header(**conflicts.merged("the header's", fields))


def _changed_sections(logics: Versions[Logic], conflicts: Conflicts) -> dict[Any, Section | None]:
    """Where only the edit changed a section, its text comes along, with its comments."""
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
            values = Versions(base, edited, old).map(lambda section: section.value if section else ABSENT)
            merged = conflicts.merged(f"the key {place}", values)
            if merged is not values.base:
                changes[place] = None if merged is ABSENT else Section(merged, None)
    return changes
