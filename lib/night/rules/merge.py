"""The rule `merge`: the partials of each file in a share."""

from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.analysis.judged import judge
from tunemerge.analysis.neighbours import Surroundings, rival_groups
from tunemerge.compiler.build import Compiler
from tunemerge.compiler.unit import translate
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.write import dumps
from tunemerge.merge import Merged, draft_pair
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.holds import Held, Holds
from tunemerge.merging.ledger import Entry
from tunemerge.merging.pairing import Pair
from tunemerge.merging.source import SourceSettings
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Share, Text, digest_of
from tunemerge.targets.registry import target_for
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults


class _Inputs(Struct, frozen=True):
    path: str
    base: str | None
    partials: list[tuple[str, str, Header, SourceSettings]]  # the path and the digest come first
    held: dict[str, Held]
    is_vetted: bool


class _MergeKey(Key, frozen=True):
    files: list[_Inputs]
    settings: MergeSettings
    neighbours: list[tuple[str, str]]  # the path and the digest of each
    target: str
    custom_kernels: str


class _Result(Struct):
    text: Text | None  # None where the file stays as it is
    entries: list[Entry]
    is_touched: bool
    contested: str
    faults: list[str]
    notes: list[str]


def merge_share(night: Night, share: Share, folder: Path) -> Share:
    faults = Faults(share.remarks.bad_input)
    holds_by_source = {each.file.path: each.holds for each in night.partials}
    items = {item.path: item for item in share.items if item.partials}
    for pairs in rival_groups(Pair(item.path, item.base, item.partials) for item in items.values()):
        holds = {pair.path: Holds(night.config.hold, pair, holds_by_source) for pair in pairs}
        for path, result in _merge_rivals(night, share, pairs, holds, faults).items():
            item = items[path]
            faults.messages += result.faults
            share.remarks.notes += result.notes
            item.entries, item.is_touched, item.contested = result.entries, result.is_touched, result.contested
            item.holds_used = holds[path].used(result.entries)
            item.file = result.text.store(folder, path) if result.text else item.base
            say(f"{path}: {len(item.entries)} rows from {len(item.partials)} partials.")
    say(*faults.messages[len(share.remarks.bad_input) :])
    share.remarks.bad_input = faults.messages
    share.neighbours = []  # no later rule needs them
    return share


def _merge_rivals(
    night: Night, share: Share, pairs: list[Pair], holds: dict[str, Holds], faults: Faults
) -> dict[str, _Result]:
    header, compiler = pairs[0].header, share.compiler
    settings = night.config.for_architecture(header.architecture).merge
    target_name = compiler.target_name if compiler else target_for(header).name
    surroundings = Surroundings(target_name, night.custom_kernels).among(share.neighbours, header)
    inputs = [_inputs(night, pair, holds[pair.path].held(), compiler) for pair in pairs]
    neighbours = [(file.path, file.digest) for file in surroundings.files]
    key = _MergeKey(inputs, settings, neighbours, target_name, night.custom_kernels.digest)
    if cached := night.cache.get(key, dict[str, _Result]):
        return cached
    drafts = []
    for pair, own in zip(pairs, inputs, strict=True):
        with faults.collect():
            vet = partial(_vet, compiler) if compiler and own.is_vetted else None
            drafts.append(draft_pair(pair, settings, own.held, vet))
    judge(drafts, surroundings)
    in_base = {pair.path for pair in pairs if pair.base}
    results = {draft.path: _result(draft.finish(), draft.path, draft.path in in_base) for draft in drafts}
    # Messages have the files' locations, which the key has not.
    if len(results) == len(pairs) and not any(draft.skipped or draft.doubt for draft in drafts):
        night.cache.put(key, results)
    return results


def _inputs(night: Night, pair: Pair, held: dict[str, Held], compiler: Compiler | None) -> _Inputs:
    is_vetted = False
    if compiler and not night.config.compile.fit:
        is_vetted = bool(compiler.choose([replace(pair.partials[0].file, path=pair.path)])[0])
    partials = [(each.file.path, each.file.digest, each.file.header, each.settings) for each in pair.partials]
    return _Inputs(pair.path, digest_of(pair.base), partials, held, is_vetted)


def _result(merged: Merged, path: str, is_in_base: bool) -> _Result:
    is_written = merged.is_touched and (is_in_base or merged.logic.solutions)
    contested = merged.contested()
    return _Result(
        text=Text(dumps(merged.logic, path), merged.logic.header) if is_written else None,
        entries=merged.ledger,
        is_touched=merged.is_touched,
        contested=dumps(contested, path).decode() if contested.solutions else "",
        faults=[fault for found in merged.skipped.values() for fault in found],
        notes=merged.notes,
    )


def _vet(compiler: Compiler, logic: Logic) -> None:
    """A partial that cannot be compiled is refused under its own name, before it can spoil a base file."""
    translate(replace(logic, rows=()), compiler.target, compiler.custom_kernels)
