"""The rule `convert`: the family members that follow their reference, or that are asked for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from tunemerge.compiler.unit import has_empty_table
from tunemerge.families.convert import RefusedError
from tunemerge.families.derive import Derivation, derivations
from tunemerge.families.members import Following, derive
from tunemerge.families.table import Family, MemberTypes
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Bans, Hits, joined, with_replacements
from tunemerge.merging.ledger import Entry, Outcome, Reason, Remark, Served
from tunemerge.merging.open_rows import old_kernels_of
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.ban import bans_for
from tunemerge.night.state import Build, FileUpdate, Item, Share, Text, digest_of
from tunemerge.review.diff import compare
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults


class _ConvertKey(Key, frozen=True):
    reference_path: str
    old_reference: str | None
    reference: str
    path: str
    old_member: str | None
    family: Family
    to: MemberTypes
    bans: Bans
    banned_in_reference: Hits


def convert_share(night: Night, shares: Sequence[Share], number: int, folder: Path) -> Share:
    """Derives the members of one share.

    Every job works out the derivations of the whole tree, so that none depends on how the tree is shared out.
    """
    share, faults = shares[number], Faults(shares[number].remarks.bad_base)
    items = {item.path: item for item in share.items}
    load = lru_cache(maxsize=3)(LogicFile.load)
    for derivation in _derivations(night, Build(list(shares), [], share.remarks).items, share.remarks.notes):
        reference, member = items.get(derivation.reference.path), items.get(derivation.path)
        if reference is None:
            continue
        # An edit of both may leave the two in step. One of the reference alone is a change to follow.
        old_reference = reference.after_edits if member and member.is_edited else reference.base
        has_moved = old_reference is not None and old_reference.digest != digest_of(reference.file)
        if member and (member.is_touched or member.derived_from or reference.derived_from or not has_moved):
            continue
        with faults.collect():
            old = member.after_edits if member else None
            key = _ConvertKey(
                reference_path=reference.path,
                old_reference=digest_of(old_reference),
                reference=derivation.reference.digest,
                path=derivation.path,
                old_member=digest_of(old),
                family=derivation.family,
                to=derivation.to,
                bans=bans_for(night, derivation.path, derivation.reference.header.architecture),
                banned_in_reference=reference.banned,
            )
            following = Following(old, old_reference) if old and old_reference else None
            result = night.cache.memo(key, FileUpdate, partial(_derive, derivation, following, key, load))
            share.remarks.notes += result.remarks
            if result.text:
                member = items.setdefault(derivation.path, Item(derivation.path, None, None, result.text.header))
                member.file, member.derived_from = result.text.store(folder, member.path), reference.path
                # The derived entries have the banned rows again. Rows that were held back or edited keep theirs.
                member.entries = [entry for entry in member.entries if not entry.is_banned_row] + result.entries
                member.banned, member.is_emptied = result.banned, result.is_empty
                member.banned_on_offer = joined(member.banned_on_offer, result.banned_on_offer)
                member.add_contested(result.contested)
                say(f"{member.path}: derived from {reference.path}.")
    for item in items.values():
        if item.is_emptied:
            item.file = None
            share.remarks.notes += [f"{item.path} is removed, since a ban leaves it empty."] if item.base else []
    say(*faults.messages[len(share.remarks.bad_base) :])
    share.remarks.bad_base = faults.messages
    return replace(share, items=[items[path] for path in sorted(items)])


def _derivations(night: Night, items: Sequence[Item], notes: list[str]) -> list[Derivation]:
    by_architecture = defaultdict(list)
    for item in items:
        if item.file and night.config.includes(item.file.header.architecture):
            by_architecture[item.file.header.architecture].append(item.file)
    tuned = {item.path for item in items if item.is_touched or item.is_edited}
    touched = tuned | {item.path for item in items if item.banned}
    taken = {file.path for file in night.base} | {item.path for item in items if item.file}
    found: list[Derivation] = []
    refusals: list[str] = []
    for architecture, tree in sorted(by_architecture.items()):
        settings = night.config.for_architecture(architecture).convert
        if sources := {file.path for file in tree if settings.create or file.path in touched}:
            found += derivations(tree, sources, settings, refusals, other_paths=taken)
            taken.update(each.path for each in found)
    for config in night.config.variants():
        notes += config.convert.without_effect({each.to for each in found}, refusals)
    notes += refusals
    # Where the members of a family follow one another, new tuning goes before a mere ban.
    return sorted(found, key=lambda each: each.reference.path not in tuned)


def _derive(
    derivation: Derivation, following: Following | None, key: _ConvertKey, load: Callable[[LogicFile], Logic]
) -> FileUpdate:
    try:
        derived = derive(derivation, following, load, key.bans, key.banned_in_reference)
    except RefusedError as reason:
        return FileUpdate(remarks=[derivation.refusal(reason)])
    if derived is None:
        return FileUpdate()
    logic, kept_out = derived.with_own_hardware(), derived.new.hits
    before, removals, taken_out = derived.old or (None, [], {})
    entries = with_replacements(removals + _derived_entries(derivation, before, logic), logic.header.size_length)
    is_emptied = bool(kept_out or taken_out or key.banned_in_reference) and has_empty_table(logic)
    contested = old_kernels_of((each for each in entries if each.outcome == Outcome.DERIVED), before, derivation.path)
    return FileUpdate(Text.of(logic, derivation.path), entries, [], taken_out, kept_out, is_emptied, contested)


def _derived_entries(derivation: Derivation, before: Logic | None, derived: Logic) -> list[Entry]:
    source, remarks = derivation.reference.path, (Remark.CONVERTED.made(str(derivation.to)),)
    sizes = {row.size[: derived.header.size_length] for row in derived.rows}
    entries = []
    for entry in compare(before, derived, derivation.path).entries:
        if entry.outcome != Outcome.REMOVED:
            entries.append(replace(entry, outcome=Outcome.DERIVED, remarks=remarks, source=source, proof=None))
        elif entry.size not in sizes:
            entries.append(replace(entry.because(Reason.REFERENCE_LOST_IT, source), served=Served.NO))
    return entries
