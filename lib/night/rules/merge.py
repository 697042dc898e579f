"""The rule `merge`: the partials of each file in a share."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tunemerge.compiler.build import Compiler
from tunemerge.compiler.unit import translate
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.write import dumps
from tunemerge.merge import merge_pair
from tunemerge.merging.contest import MergeSettings
from tunemerge.merging.holds import Held, Holds
from tunemerge.merging.pairing import Pair
from tunemerge.merging.source import SourceSettings
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Share, Text, Update, digest_of
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults


class _MergeKey(Key, frozen=True):
    path: str
    base: str | None
    settings: MergeSettings
    partials: list[tuple[str, str, Header, SourceSettings]]  # the path and the digest come first
    held: dict[str, Held]
    vetted_for: tuple[str, str] | None  # the target and the custom kernels


def merge_share(night: Night, share: Share, folder: Path) -> Share:
    faults = Faults(share.remarks.bad_input)
    holds_by_source = {each.file.path: each.holds for each in night.partials}
    for item in share.items:
        if item.partials:
            with faults.collect():
                pair = Pair(item.path, item.base, item.partials)
                holds = Holds(night.config.hold, pair, holds_by_source)
                result = _merge_item(night, pair, holds.held(), share.compiler)
                faults.messages += result.remarks
                item.entries, item.is_touched = result.entries, result.is_touched
                item.holds_used = holds.used(result.entries)
                item.file = result.text.store(folder, item.path) if result.text else item.base
                say(f"{item.path}: {len(item.entries)} rows from {len(item.partials)} partials.")
    say(*faults.messages[len(share.remarks.bad_input) :])
    share.remarks.bad_input = faults.messages
    return share


def _merge_item(night: Night, pair: Pair, held: dict[str, Held], compiler: Compiler | None) -> Update:
    settings = night.config.for_architecture(pair.header.architecture).merge
    # A partial that cannot be compiled is refused here, under its own name, before it can spoil a base file.
    vetter = None
    if compiler and not night.config.compile.fit:
        is_built = compiler.choose([replace(pair.partials[0].file, path=pair.path)])[0]
        vetter = compiler if is_built else None
    key = _MergeKey(
        path=pair.path,
        base=digest_of(pair.base),
        settings=settings,
        partials=[(each.file.path, each.file.digest, each.file.header, each.settings) for each in pair.partials],
        held=held,
        vetted_for=(vetter.target_name, vetter.custom_kernels.digest) if vetter else None,
    )
    if cached := night.cache.get(key, Update):
        return cached
    merged, is_touched = merge_pair(pair, settings, held, partial(_vet, vetter) if vetter else None)
    data = dumps(merged.logic, pair.path) if is_touched and (pair.base or merged.logic.solutions) else None
    faults = [fault for found in merged.skipped.values() for fault in found]
    result = Update(Text(data, merged.logic.header) if data else None, merged.ledger, is_touched, faults)
    if not faults:  # their text has paths, which the key has not
        night.cache.put(key, result)
    return result


def _vet(compiler: Compiler, logic: Logic) -> None:
    translate(replace(logic, rows=()), compiler.target, compiler.custom_kernels)
