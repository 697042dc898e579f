"""The top-level parts of a file as they are written, for carrying one from a version of the file to another."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from tunemerge.logic.model import Logic, Solution
from tunemerge.logic.text import fields as schema
from tunemerge.logic.text.read import loads
from tunemerge.logic.text.write import dump_anew, dumps, render_section

_COMMENT = re.compile(rb"#(?<![^\s]#)[^\r\n]*")


class Section(NamedTuple):
    value: Any
    text: str | None  # None where it does not stand alone, as with anchors


class Margins(NamedTuple):
    """What stands before the first value and after the last, such as a licence."""

    preamble: str
    epilogue: str


def header_sections(logic: Logic) -> dict[Any, Section]:
    """The header and the unknown keys of the file that was read, by their place. Empty once the header is changed."""
    origin = logic.origin
    if origin is None or origin.logic.header != logic.header:
        return {}
    texts = origin.document.texts if origin.regular else {}
    return {place: Section(origin.fields[place], texts.get(place)) for place in schema.header_places(origin.fields)}


def margins(logic: Logic) -> Margins | None:
    document = logic.origin.document if logic.origin else None
    return Margins(document.preamble, document.epilogue) if document and document.sections else None


def comments(logic: Logic) -> set[str]:
    if logic.origin is None:
        return set()
    if logic.origin.regular:  # most of a file is solutions without a comment, and those need not be written
        others = filter(_may_have_comments, logic.solutions[1:])
        logic = replace(logic, solutions=(*logic.solutions[:1], *others))
    return {found.decode().strip() for found in _COMMENT.findall(dumps(logic))}


def _may_have_comments(solution: Solution) -> bool:
    written = solution.written
    return written is not None and (bool(written.heading) or "#" in (written.text or ""))


def states_no_kind(logic: Logic) -> bool:
    return logic.origin is not None and schema.states_no_kind(logic.origin.fields, logic.header.dialect)


def with_margins(logic: Logic, new: Margins) -> Logic:
    if logic.origin is None:
        return logic
    document = replace(logic.origin.document, preamble=new.preamble, epilogue=new.epilogue, exact=None)
    return replace(logic, origin=replace(logic.origin, document=document))


def with_sections(logic: Logic, changes: Mapping[Any, Section | None]) -> Logic:
    """The logic as if it had been read with these of its `header_sections`. None removes one."""
    origin = logic.origin
    if origin is None or not changes:
        return logic
    fields, texts = dict(origin.fields), dict(origin.document.sections)
    for place, section in changes.items():
        if section is None:
            del fields[place]
            texts.pop(place, None)
        else:
            fields[place] = section.value
            texts[place] = section.text or render_section(place, section.value)
    if schema.places(fields) is schema.LIST:  # an item has its meaning by its position, so none may be left out
        fields = {place: fields.get(place) for place in range(max(fields) + 1)}
        texts = {place: texts.get(place) or render_section(place, value) for place, value in fields.items()}
    header = schema.read_header(fields, logic.path, allow_retired=True)
    origin = replace(origin, fields=fields, logic=replace(origin.logic, header=header))
    if not origin.document.sections:
        return loads(dump_anew(replace(logic, header=header, origin=origin)), allow_retired=True)
    document = replace(origin.document, sections=texts, exact=None)
    return replace(logic, header=header, origin=replace(origin, document=document))
