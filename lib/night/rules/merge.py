"""The merge, prune and convert stages. Each takes a share of the tree and returns it with some files replaced."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.analysis.diff import compare
from tunemerge.compiler.build import Compiler
from tunemerge.compiler.unit import translate
from tunemerge.config.schema import Config
from tunemerge.families.convert import RefusedError
from tunemerge.families.derive import Derivation, derivations, same_tuning
from tunemerge.logic.model import Logic, Size
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Entry
from tunemerge.merging.pairing import Incoming, Pair
from tunemerge.merging.pairs import merge_pair
from tunemerge.merging.prune import prune
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Item, Share, Text
from tunemerge.util.errors import Faults


class _Result(Struct):
    text: Text | None = None  # None where the file stays as it is
    entries: list[Entry] = []
    is_touched: bool = False
    remarks: list[str] = []


def merge_share(night: Night, share: Share, folder: Path) -> Share:
    faults = Faults(share.remarks.bad_input)
    holds_by_source = {each.file.path: each.holds for each in night.partials}
    for item in share.items:
        if item.partials:
            with faults.collect():
                pair = Pair(item.path, item.base, item.partials)
                holds = _Holds(night.config, pair, holds_by_source)
                result = _merge_item(night, pair, holds, share.compiler)
                faults.messages += result.remarks
                item.entries, item.is_touched = result.entries, result.is_touched
                item.holds_used = holds.used(result.entries)
                item.file = result.text.store(folder, item.path) if result.text else item.base
                say(f"{item.path}: {len(item.entries)} rows from {len(item.partials)} partials.")
    say(*faults.messages[len(share.remarks.bad_input) :])
    share.remarks.bad_input = faults.messages
    return share


class _Holds:
    """The holds that apply to each partial of one file."""

    def __init__(self, config: Config, pair: Pair, by_source: Mapping[str, Sequence[int]]) -> None:
        self._length = pair.header.size_length
        architecture = pair.header.architecture
        for_file = {number: hold for number, hold in enumerate(config.hold) if hold.fits_file(pair.path, architecture)}
        self._by_partial = {
            each.file.path: {number: for_file[number] for number in by_source[each.file.path] if number in for_file}
            for each in pair.partials
        }

    def __call__(self, partial: Incoming) -> tuple[str | None, Mapping[Size, str]]:
        own = self._by_partial[partial.file.path].values()
        whole = next((hold.reason for hold in own if hold.size is None), None)
        return whole, {hold.size[: self._length]: hold.reason for hold in own if hold.size}

    def used(self, ledger: Sequence[Entry]) -> list[int]:
        if not any(self._by_partial.values()):
            return []
        offered = {(entry.source, entry.size[: self._length]) for entry in ledger}
        return [
            number
            for source, own in self._by_partial.items()
            for number, hold in own.items()
            if hold.size is None or (source, hold.size[: self._length]) in offered
        ]


def _merge_item(night: Night, pair: Pair, holds: _Holds, compiler: Compiler | None) -> _Result:
    settings = night.config.for_architecture(pair.header.architecture).merge
    # A partial that cannot be compiled is refused here, under its own name, before it can spoil a base file.
    is_built = (
        compiler
        and not night.config.compile.fit
        and compiler.choose([replace(pair.partials[0].file, path=pair.path)])[0]
    )
    vetter = compiler if is_built else None
    key = (
        "merge",
        pair.path,
        pair.base and pair.base.digest,
        settings,
        vetter and (vetter.target_name, vetter.custom_kernels.digest),
        [(each.file.path, each.file.digest, each.file.header, each.settings, holds(each)) for each in pair.partials],
    )
    if cached := night.cache.get(key, _Result):
        return cached
    merged, is_touched = merge_pair(pair, settings, holds, partial(_vet, vetter) if vetter else None)
    data = dumps(merged.logic, pair.path) if is_touched and (pair.base or merged.logic.solutions) else None
    faults = [fault for found in merged.skipped.values() for fault in found]
    result = _Result(Text(data, merged.logic.header) if data else None, merged.ledger, is_touched, faults)
    if not faults:  # their text has paths, which the key has not
        night.cache.put(key, result)
    return result


def _vet(compiler: Compiler, logic: Logic) -> None:
    translate(replace(logic, rows=()), compiler.target, compiler.custom_kernels)


def prune_share(night: Night, share: Share, folder: Path) -> Share:
    faults = Faults(share.remarks.bad_input)
    for item in share.items:
        if (file := item.file) and night.config.includes(file.header.architecture):
            scope = night.config.for_architecture(file.header.architecture).prune
            if scope == "all" or (scope == "touched" and item.is_touched):
                with faults.collect():
                    result = night.cache.memo(("prune", file.path, file.digest), _Result, partial(_prune_file, file))
                    item.file = result.text.store(folder, item.path) if result.text else file
                    say(f"{item.path}: {'pruned' if result.text else 'nothing to prune'}.")
    say(*faults.messages[len(share.remarks.bad_input) :])
    share.remarks.bad_input = faults.messages
    return share


def _prune_file(file: LogicFile) -> _Result:
    logic = file.load()
    pruned = prune(logic)
    return _Result(None if pruned is logic else Text(dumps(pruned, file.path), pruned.header))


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
            digests = [file and file.digest for file in (reference.base, derivation.reference, old)]
            key = ("convert", digests, derivation.family, derivation.to, reference.path, derivation.path)
            result = night.cache.memo(key, _Result, partial(_derive, derivation, reference.base, old, load))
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
    for config in (night.config, *map(night.config.for_architecture, night.config.overrides)):
        notes += config.convert.without_effect({each.to for each in found}, refusals)
    notes += refusals
    return found


def _derive(
    derivation: Derivation,
    old_reference: LogicFile | None,
    old_member: LogicFile | None,
    load: Callable[[LogicFile], Logic],
) -> _Result:
    before = old_member.load() if old_member else None
    if before and old_reference:
        try:
            if not same_tuning(derivation.convert(load(old_reference)), before):
                return _Result()
        except RefusedError:
            return _Result()
    try:
        reference = load(derivation.reference)
        derived = derivation.follow(reference, before) if before else derivation.convert(reference)
    except RefusedError as reason:
        return _Result(remarks=[derivation.refusal(reason)])
    source = derivation.reference.path
    entries = [
        replace(entry, outcome="derived", reason=f"converted to {derivation.to}", source=source)
        for entry in compare(before, derived, derivation.path).entries
        if entry.outcome != "removed"
    ]
    return _Result(Text(dumps(derived, derivation.path), derived.header), entries)
