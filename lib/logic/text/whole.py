"""Refusing a file that parses, but has lost its end or its rows. `docs/limits.md` gives the rules in words."""

import re
from collections.abc import Mapping
from typing import Any

from tunemerge.gemm.kind import TABLE_KINDS
from tunemerge.logic.edit import other_references
from tunemerge.logic.model import Logic
from tunemerge.logic.text import fields as schema
from tunemerge.logic.text.layout import Document
from tunemerge.util.errors import InputError

_OPENS = re.compile(r"^---", re.MULTILINE)
_CLOSES = re.compile(r"^\.\.\.", re.MULTILINE)
_REMEDY = "If it is cut off, copy it again. If it is whole, end it with the line `...`."
_LAST_DERIVED_KEY = "_staggerStrideShift"  # of the keys that every Tensile version derives, it sorts last


def require_table(logic: Logic, fields: schema.Fields) -> None:
    """Refuses a null table. It does not say that there are no rows: some branches keep them in another file."""
    if logic.rows or logic.header.kind not in TABLE_KINDS or schema.stored_table(fields) == ():
        return
    referred_to = {position for position in other_references(logic) if type(position) is int}
    if not referred_to.issuperset(range(len(logic.solutions))):
        raise InputError(
            f"{logic.path}: has solutions, but its {logic.header.kind} table, {schema.table_name(fields)}, is null. "
            "If the rows are kept in a file beside it, such as a .csv.gz or .xz, put them back in the table. "
            "If it has no rows, write [] there."
        )


def require_end(logic: Logic, fields: schema.Fields, document: Document) -> None:
    if not document.sections or _CLOSES.search(document.epilogue):
        return  # flow style closes its own brackets
    if doubt := _doubt(logic, fields, document):
        raise InputError(f"{logic.path}: {doubt}. {_REMEDY}")


def _doubt(logic: Logic, fields: schema.Fields, document: Document) -> str | None:
    last_place = list(fields)[-1]
    if _OPENS.search(document.preamble) and not _nothing_can_follow(logic, fields):
        return f"opens with `---` and does not close with `...`, so more may belong after {schema.name(last_place)}"
    if last_place in document.texts and document.texts[last_place].strip() in ("-", f"{last_place}:"):
        return f"ends before the value of {schema.name(last_place)}"
    if last_place != schema.places(fields).solutions or not logic.solutions:
        return None
    # With sorted keys the solutions end the file, and only their own keys can show a cut.
    if "\n" not in document.epilogue:
        return "ends within a line of the last solution"
    *earlier, last = (_own_keys(solution.params, logic) for solution in logic.solutions[-2:])
    is_cut = _is_start_of(last, earlier[0]) if earlier else _lacks_sorted_end(last)
    if is_cut:
        return f"the last solution ends early, at {last[-1] if last else 'its start'}"
    return None


def _nothing_can_follow(logic: Logic, fields: schema.Fields) -> bool:
    """Whether the file ends as only a whole one can. A lone `---`, which people write too, is then harmless."""
    if not schema.ends_with_last_field(fields, logic.header.dialect):
        return False
    if logic.header.format == "list" and logic.header.dialect == "tensilelite":
        # A DefaultSolution may come after the kind. A file that has one leaves this key to it.
        return all("KernelLanguage" in solution.params for solution in logic.solutions)
    return True


def _own_keys(params: Mapping[str, Any], logic: Logic) -> list[str]:
    return [key for key in params if key not in logic.defaults]


def _is_start_of(keys: list[str], others: list[str]) -> bool:
    return len(keys) < len(others) and keys == others[: len(keys)]


def _lacks_sorted_end(keys: list[str]) -> bool:
    if keys != sorted(keys):
        return False
    return "SolutionIndex" not in keys or ("AssignedDerivedParameters" in keys and _LAST_DERIVED_KEY not in keys)
