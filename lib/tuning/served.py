"""Whether the whole of a tuned library leads to each new row. The merge saw only the row's own part."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tunemerge.fit.pinning import with_default_workspace
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.size import GEMM_SIZE_LENGTH
from tunemerge.library import file_names
from tunemerge.merging.ledger import WINNING, Entry, Served
from tunemerge.selection.calls import ordinary_call
from tunemerge.selection.select import Choice, Selector
from tunemerge.targets.base import Target
from tunemerge.tuning.apply import Applied
from tunemerge.util.errors import InputError


def with_true_service(results: Sequence[Applied], folder: Path, target: Target) -> list[Applied]:
    """A part that the runtime tries earlier may answer for a size. Only a size whose new row is picked is live."""
    checked = []
    for applied in results:
        entries = _checked_entries(applied, folder, target)
        written = [entry for entry in entries if entry.outcome in WINNING]
        picked = {entry.size for entry in written if entry.served != Served.NO}
        fitted = replace(applied.fitted, live=[size for size in applied.fitted.live if size in picked])
        checked.append(replace(applied, change=replace(applied.change, entries=entries), fitted=fitted))
    return checked


def _checked_entries(applied: Applied, folder: Path, target: Target) -> list[Entry]:
    header, entries = applied.tuning.header, list(applied.change.entries)
    served = [at for at, entry in enumerate(entries) if entry.outcome in WINNING and entry.served == Served.YES]
    if not served or header.architecture == FALLBACK or header.size_length != GEMM_SIZE_LENGTH:
        return entries
    call, sizes = ordinary_call(header, target), [entries[at].size for at in served]
    usual_call = with_default_workspace(call)
    try:
        selector = Selector.open(folder, header.architecture)
        choices = selector.select(call, sizes)
        usual_choices = choices if usual_call == call else selector.select(usual_call, sizes)
    except InputError:
        choices = usual_choices = [Choice(unknown="another part that the call reaches cannot be read")] * len(sizes)
    homes = set(map(file_names.base_stem, applied.homes))
    for at, choice, usual_choice in zip(served, choices, usual_choices, strict=True):
        entries[at] = _entry(entries[at], choice, usual_choice, homes)
    return entries


def _entry(entry: Entry, choice: Choice, usual_choice: Choice, homes: set[str]) -> Entry:
    if choice.unknown:
        return replace(entry, served=Served.UNKNOWN, reason=f"{entry.reason}; but {choice.unknown}")
    if choice.library and file_names.base_stem(choice.library.path) not in homes:
        earlier = os.path.basename(choice.library.path)
        return replace(entry, served=Served.NO, reason=f"{entry.reason}; the runtime takes a row of {earlier} first")
    if usual_choice.index != choice.index and not usual_choice.unknown:
        reason = f"{entry.reason}; picked only where the caller gives rocBLAS more than its default workspace"
        return replace(entry, served=Served.NO, reason=reason)
    return entry
