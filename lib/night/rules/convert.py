"""The rule `convert`: the family members that follow their reference, or that are asked for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from tunemerge.analysis.diff import compare
from tunemerge.families.convert import RefusedError
from tunemerge.families.derive import Derivation, derivations, same_tuning
from tunemerge.families.table import Family, Types
from tunemerge.logic.model import Logic
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Outcome
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Item, Share, Text, Update, digest_of
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults


class _ConvertKey(Key, frozen=True):
    reference_path: str
    old_reference: str | None
    reference: str
    path: str
    old_member: str | None
    family: Family
    to: Types


def convert_share(night: Night, shares: Sequence[Share], number: int, folder: Path) -> Share:
    """Every job works out the derivations of the whole tree, so that none depends on how the tree is shared out."""
    share, faults = shares[number], Faults(shares[number].remarks.bad_input)
    items = {item.path: item for item in share.items}
    load = lru_cache(maxsize=3)(LogicFile.load)
    for derivation in _derivations(night, Build(list(shares), [], share.remarks).items, share.remarks.notes):
        reference, member = items.get(derivation.reference.path), items.get(derivation.path)
        if reference is None:
            continue
        if member and (member.is_touched or member.derived_from or not (reference.base and reference.is_changed)):
            continue
        with faults.collect():
            old = member.base if member else None
            key = _ConvertKey(
                reference_path=reference.path,
                old_reference=digest_of(reference.base),
                reference=derivation.reference.digest,
                path=derivation.path,
                old_member=digest_of(old),
                family=derivation.family,
                to=derivation.to,
            )
            result = night.cache.memo(key, Update, partial(_derive, derivation, reference.base, old, load))
            share.remarks.notes += result.remarks
            if result.text:
                member = items.setdefault(derivation.path, Item(derivation.path, None, None))
                member.file, member.derived_from = result.text.store(folder, member.path), reference.path
                member.entries = member.entries + result.entries  # it may have rows that were held back
                say(f"{member.path}: derived from {reference.path}.")
    say(*faults.messages[len(share.remarks.bad_input) :])
    share.remarks.bad_input = faults.messages
    return replace(share, items=[items[path] for path in sorted(items)])


def _derivations(night: Night, items: Sequence[Item], notes: list[str]) -> list[Derivation]:
    by_architecture = defaultdict(list)
    for item in items:
        if item.file and night.config.includes(item.file.header.architecture):
            by_architecture[item.file.header.architecture].append(item.file)
    touched = {item.path for item in items if item.is_touched}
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
    return found


def _derive(
    derivation: Derivation,
    old_reference: LogicFile | None,
    old_member: LogicFile | None,
    load: Callable[[LogicFile], Logic],
) -> Update:
    before = old_member.load() if old_member else None
    if before and old_reference:
        try:
            if not same_tuning(derivation.convert(load(old_reference)), before):
                return Update()
        except RefusedError:
            return Update()
    try:
        reference = load(derivation.reference)
        derived = derivation.follow(reference, before) if before else derivation.convert(reference)
    except RefusedError as reason:
        return Update(remarks=[derivation.refusal(reason)])
    source = derivation.reference.path
    entries = [
        replace(entry, outcome=Outcome.DERIVED, reason=f"converted to {derivation.to}", source=source, proof=None)
        for entry in compare(before, derived, derivation.path).entries
        if entry.outcome != Outcome.REMOVED
    ]
    return Update(Text(dumps(derived, derivation.path), derived.header), entries)
