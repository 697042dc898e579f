"""The merge, prune and convert stages. Each takes a share of the tree and returns it with some files replaced."""

from collections.abc import Callable, Mapping
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.config import Config
from tunemerge.diff import compare
from tunemerge.errors import Faults
from tunemerge.families.convert import RefusedError
from tunemerge.families.derive import Derivation, derivations, same_tuning
from tunemerge.ledger import Entry
from tunemerge.library.build import Compiler
from tunemerge.library.unit import translate
from tunemerge.logic.model import Logic, Size
from tunemerge.logic.write import dumps
from tunemerge.night.plan import Night
from tunemerge.night.state import Item, Share, Text
from tunemerge.pairing import Incoming, Pair
from tunemerge.prune import prune
from tunemerge.tree import LogicFile
from tunemerge.update import merge_pair


class _Result(Struct):
    text: Text | None = None  # None where the file stays as it is
    entries: list[Entry] = []
    is_touched: bool = False
    remarks: list[str] = []


def merge_share(night: Night, share: Share) -> Share:
    faults = Faults(share.remarks.bad_input)
    for item in share.items:
        if item.partials:
            with faults.collect():
                result = _merge_item(night, item, share.compiler)
                faults.messages += result.remarks
                item.entries, item.is_touched = result.entries, result.is_touched
                item.file = result.text.store(night, "merged", item.path) if result.text else item.base
    share.remarks.bad_input = faults.messages
    return share


def _merge_item(night: Night, item: Item, compiler: Compiler | None) -> _Result:
    pair = Pair(item.path, item.base, item.partials)
    settings = night.config.for_architecture(pair.header.architecture).merge
    holds = partial(_holds, night.config, pair)
    # A partial that cannot be compiled is refused here, under its own name, before it can spoil a base file.
    is_built = (
        compiler
        and not night.config.compile.fit
        and compiler.choose([replace(item.partials[0].file, path=item.path)])[0]
    )
    vetter = compiler if is_built else None
    key = (
        *(
            "merge",
            item.base and item.base.digest,
            settings,
            vetter and (vetter.target_name, vetter.custom_kernels.digest),
        ),
        [(each.file.path, each.file.digest, each.file.header, each.settings, holds(each)) for each in item.partials],
    )
    if cached := night.cache.get(key, _Result):
        return cached
    merged, is_touched = merge_pair(pair, settings, holds, partial(_vet, vetter) if vetter else None)
    data = dumps(merged.logic) if is_touched and (item.base or merged.logic.solutions) else None
    faults = [fault for found in merged.skipped.values() for fault in found]
    result = _Result(Text(data, merged.logic.header) if data else None, merged.ledger, is_touched, faults)
    if not faults:  # their text has paths, which the key has not
        night.cache.put(key, result)
    return result


def _vet(compiler: Compiler, logic: Logic) -> None:
    translate(replace(logic, rows=()), compiler.target, compiler.custom_kernels)


def _holds(config: Config, pair: Pair, partial: Incoming) -> tuple[str | None, Mapping[Size, str]]:
    own = [hold for hold in config.hold if hold.covers(partial.file.location, pair.path, pair.header.architecture)]
    whole = next((hold.reason for hold in own if hold.size is None), None)
    return whole, {hold.size[: pair.header.size_length]: hold.reason for hold in own if hold.size}


def prune_share(night: Night, share: Share) -> Share:
    faults = Faults(share.remarks.bad_input)
    for item in share.items:
        if (file := item.file) and night.config.includes(file.header.architecture):
            scope = night.config.for_architecture(file.header.architecture).prune
            if scope == "all" or (scope == "touched" and item.is_touched):
                with faults.collect():
                    result = night.cache.memo(("prune", file.digest), _Result, partial(_prune_file, file))
                    item.file = result.text.store(night, "pruned", item.path) if result.text else file
    share.remarks.bad_input = faults.messages
    return share


def _prune_file(file: LogicFile) -> _Result:
    logic = file.load()
    pruned = prune(logic)
    return _Result(None if pruned is logic else Text(dumps(pruned), pruned.header))


def convert_share(night: Night, share: Share) -> Share:
    faults = Faults(share.remarks.bad_input)
    items = {item.path: item for item in share.items}
    architectures = {item.file.header.architecture for item in share.items if item.file}
    for architecture in sorted(filter(night.config.includes, architectures)):
        settings = night.config.for_architecture(architecture).convert
        tree = [item.file for item in share.items if item.file and item.file.header.architecture == architecture]
        sources = {file.path for file in tree if settings.create or items[file.path].is_touched}
        load = cache(LogicFile.load)
        for derivation in derivations(tree, sources, settings, share.remarks.notes) if sources else ():
            reference, member = items[derivation.reference.path], items.get(derivation.path)
            if member and (member.partials or member.derived_from or not (reference.base and reference.is_changed)):
                continue
            if load.cache_info().currsize > 3:
                load.cache_clear()
            with faults.collect():
                old = member.base if member else None
                digests = [file and file.digest for file in (reference.base, reference.file, old)]
                key = ("convert", digests, derivation.family, derivation.to, reference.path)
                result = night.cache.memo(key, _Result, partial(_derive, derivation, reference.base, old, load))
                share.remarks.notes += result.remarks
                if result.text:
                    file = result.text.store(night, "derived", derivation.path)
                    items[file.path] = Item(file.path, old, file, entries=result.entries, derived_from=reference.path)
    share.remarks.bad_input = faults.messages
    return replace(share, items=[items[path] for path in sorted(items)])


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
        derived = derivation.convert(load(derivation.reference))
    except RefusedError as reason:
        return _Result(remarks=[derivation.refusal(reason)])
    source = derivation.reference.path
    entries = [
        replace(entry, outcome="derived", reason=f"converted to {derivation.to}", source=source)
        for entry in compare(before, derived, derivation.path).entries
        if entry.outcome != "removed"
    ]
    return _Result(Text(dumps(derived), derived.header), entries)
