"""Whether the whole of a tuned library leads to each new row. The merge saw only the row's own part."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from tunemerge.fit.homes import Homes
from tunemerge.fit.install import Install
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.size import GEMM_SIZE_LENGTH, Size
from tunemerge.library import file_names
from tunemerge.logic.model import Header
from tunemerge.merging.ledger import WINNING, Entry, Served
from tunemerge.selection.calls import ordinary_call
from tunemerge.selection.select import Choice, Selector
from tunemerge.selection.workspace import with_usual_workspace
from tunemerge.targets.base import Target
from tunemerge.tuning.apply import Applied
from tunemerge.util.errors import InputError


def with_true_service(
    results: Sequence[Applied], library: Install, homes: Homes, target: Target, workspace: int | None
) -> list[Applied]:
    """A part that the runtime tries earlier may answer for a size. Only a size whose new row is picked is live."""
    by_index = [entry for applied in results if not applied.header for entry in applied.change.entries]
    named = {(entry.size, entry.new_kernel) for entry in by_index if entry.outcome in WINNING}
    checked = []
    for applied in results:
        if not (applied.header and applied.homes):
            checked.append(applied)
            continue
        selector = partial(library.selector, homes.roots_of(applied.header)[0])
        entries = _checked_entries(applied, applied.header, selector, target, named, workspace)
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
    named: set[tuple[Size, str]],
    workspace: int | None,
) -> list[Entry]:
    entries = list(applied.change.entries)
    served = [at for at, entry in enumerate(entries) if entry.outcome in WINNING and entry.served == Served.YES]
    if not served or header.architecture == FALLBACK or header.size_length != GEMM_SIZE_LENGTH:
        return entries
    call, sizes = ordinary_call(header, target), [entries[at].size for at in served]
    usual_call = with_usual_workspace(call._replace(workspace=workspace))
    try:
        selector = open_selector()
        choices = selector.select(call, sizes)
        usual_choices = selector.select(usual_call, sizes)
    except InputError:
        choices = usual_choices = [Choice(unknown="another part that the call reaches cannot be read")] * len(sizes)
    homes = set(map(file_names.base_stem, applied.homes))
    for at, choice, usual_choice in zip(served, choices, usual_choices, strict=True):
        entry = entries[at]
        if (entry.size, f"index {choice.index}") in named:
            entries[at] = replace(entry, served=Served.NO, reason=f"{entry.reason}; a result by index takes the size")
        else:
            entries[at] = _entry(entry, choice, usual_choice, homes)
    return entries


def _entry(entry: Entry, choice: Choice, usual_choice: Choice, homes: set[str]) -> Entry:
    if choice.unknown:
        return replace(entry, served=Served.UNKNOWN, reason=f"{entry.reason}; but {choice.unknown}")
    if choice.library and file_names.base_stem(choice.library.path) not in homes:
        earlier = os.path.basename(choice.library.path)
        return replace(entry, served=Served.NO, reason=f"{entry.reason}; the runtime takes a row of {earlier} first")
    if usual_choice.index != choice.index and not usual_choice.unknown:
        reason = f"{entry.reason}; picked only where the caller gives the library more workspace"
        return replace(entry, served=Served.NO, reason=reason)
    return entry
