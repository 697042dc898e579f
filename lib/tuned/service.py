"""Whether the runtime picks each merged row from the finished library, in which other parts may come first."""

import functools
import os
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.installed.install import Install
from tunemerge.installed.parts import PartFinder
from tunemerge.library import file_names
from tunemerge.logic.model import Header
from tunemerge.merging.ledger import WINNING, Entry, Remark, Served
from tunemerge.runtime.calls import ordinary_call
from tunemerge.runtime.requests import Program
from tunemerge.runtime.select import Choice, Selector
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.targets.base import Target
from tunemerge.tuned.partials import Applied
from tunemerge.util.errors import InputError


def with_true_service(
    results: Sequence[Applied], library: Install, parts: PartFinder, program: Program
) -> list[Applied]:
    """A part that the runtime tries earlier may answer for a size. Only a size whose new row is picked is live."""
    by_index = [entry for applied in results if not applied.header for entry in applied.change.entries]
    searched = {(entry.size, entry.new_kernel) for entry in by_index if entry.outcome in WINNING}
    checked = []
    for applied in results:
        if not (applied.header and applied.files):
            checked.append(applied)
            continue
        selector = functools.partial(library.selector, parts.roots_of(applied.header)[0])
        entries = _checked_entries(applied, applied.header, selector, parts.target, searched, program)
        written = [entry for entry in entries if entry.outcome in WINNING]
        picked = {entry.size for entry in written if entry.served != Served.NO}
        fitted = replace(applied.fitted, live=[size for size in applied.fitted.live if size in picked])
        checked.append(replace(applied, change=replace(applied.change, entries=entries), fitted=fitted))
    return checked


def _checked_entries(
    applied: Applied,
    header: Header,
    open_selector: Callable[[], Selector],
    target: Target,
    searched: set[tuple[Size, str]],
    program: Program,
) -> list[Entry]:
    entries = list(applied.change.entries)
    served = [at for at, entry in enumerate(entries) if entry.outcome in WINNING and entry.served == Served.YES]
    if not served or header.architecture == FALLBACK or header.size_length != GEMM_SIZE_LENGTH:
        return entries
    call, sizes = ordinary_call(header, target), [entries[at].size for at in served]
    usual_call, call = with_usual_workspace(program.makes(call)), program._replace(workspace=None).makes(call)
    try:
        selector = open_selector()
        choices = selector.select(call, sizes)
        usual_choices = selector.select(usual_call, sizes)
    except InputError:
        choices = usual_choices = [Choice(unknown="another part that the call reaches cannot be read")] * len(sizes)
    stems = set(map(file_names.base_stem, applied.files))
    for at, choice, usual_choice in zip(served, choices, usual_choices, strict=True):
        entry = entries[at]
        if (entry.size, f"index {choice.index}") in searched:
            entries[at] = entry.remarking(Remark.TAKEN_BY_A_SEARCH, served=Served.NO)
        else:
            entries[at] = _entry(entry, choice, usual_choice, stems)
    return entries


def _entry(entry: Entry, choice: Choice, usual_choice: Choice, stems: set[str]) -> Entry:
    if choice.unknown:
        return entry.remarking(Remark.NOT_FOLLOWED, choice.unknown, served=Served.UNKNOWN)
    if choice.library and file_names.base_stem(choice.library.path) not in stems:
        earlier = os.path.basename(choice.library.path)
        return entry.remarking(Remark.EARLIER_PART, earlier, served=Served.NO)
    if usual_choice.index != choice.index and not usual_choice.unknown:
        return entry.remarking(Remark.NEEDS_WORKSPACE, served=Served.NO)
    return entry
