"""The rule `merge`: the bans, and then the partials, of each file in a share."""

import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.analysis.judged import judge
from tunemerge.analysis.neighbours import Surroundings, rival_groups
from tunemerge.compiler.build import Compiler
from tunemerge.compiler.unit import has_empty_table, translate
from tunemerge.formats.benchmark_data import with_data
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import File, LogicFile
from tunemerge.merge import Draft, draft_pair
from tunemerge.merging.bans import Bans, Hits, joined, with_replacements
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.holds import Held, Holds
from tunemerge.merging.ledger import Entry
from tunemerge.merging.pairing import Pair
from tunemerge.merging.partials import Partial
from tunemerge.merging.runs import Gap
from tunemerge.merging.source import SourceSettings
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.ban import bans_for, without_banned
from tunemerge.night.state import Item, Remarks, Share, Text, digest_of
from tunemerge.targets.registry import target_for
from tunemerge.util import files
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import counted

_BANNED = ".banned"  # hidden, so that no logic file has this path
_Data = Mapping[str, Sequence[File]]  # by partial, its benchmark data


class _Inputs(Struct, frozen=True):
    path: str
    base: str | None
    partials: list[tuple[str, str, Header, SourceSettings]]  # the path and the digest come first
    held: dict[str, Held]
    bans: Bans
    is_vetted: bool
    data: dict[str, list[tuple[str, str]]]  # by partial, the path and the digest of each file of benchmark data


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
    banned: Hits
    is_empty: bool
    gaps: list[tuple[Gap, str]]


def merge_share(night: Night, share: Share, folder: Path) -> Share:
    faults = Faults(share.remarks.bad_input)
    holds_by_source = {each.file.path: each.holds for each in night.partials}
    for path in {each.file.path for item in share.items for each in item.partials} - holds_by_source.keys():
        holds_by_source[path] = holds_by_source[posixpath.dirname(path)]  # it was made from a file of results by index
    data = night.benchmark_data()
    for item in share.items:
        _ban(night, item, share.remarks, faults, folder / _BANNED)
    items = {item.path: item for item in share.items if item.partials}
    for pairs in rival_groups(Pair(item.path, item.file, item.partials) for item in items.values()):
        holds = {pair.path: _holds(night, pair, holds_by_source) for pair in pairs}
        inputs = [
            _inputs(night, pair, items[pair.path], holds[pair.path].held(), share.compiler, data) for pair in pairs
        ]
        for path, result in _merge_rivals(night, share, pairs, inputs, data, faults, folder / _BANNED).items():
            item = items[path]
            faults.messages += result.faults
            share.remarks.notes += result.notes
            item.entries = with_replacements(item.entries + result.entries, item.header.size_length)
            item.is_touched, item.banned_on_offer = result.is_touched, joined(item.banned_on_offer, result.banned)
            item.add_contested(result.contested)
            item.gaps = result.gaps
            item.is_emptied &= result.is_empty
            item.holds_used = item.holds_used + holds[path].used(result.entries)
            item.file = result.text.store(folder, path) if result.text else item.file
            say(f"{path}: {len(result.entries)} rows from {len(item.partials)} partials.")
    say(*faults.messages[len(share.remarks.bad_input) :])
    share.remarks.bad_input = faults.messages
    share.neighbours = []  # no later rule needs them
    return share


def _holds(night: Night, pair: Pair, by_source: Mapping[str, Sequence[int]]) -> Holds:
    own = {each.file.path: by_source[each.file.path] for each in pair.partials}
    return Holds(night.config.hold, pair.path, pair.header, own)


def _ban(night: Night, item: Item, remarks: Remarks, faults: Faults, folder: Path) -> None:
    file, architecture = item.file, item.header.architecture
    is_needed = night.config.includes(architecture)
    has_banned = False
    with faults.collect() if is_needed else suppress(InputError):
        has_banned = file is not None and bans_for(night, item.path, architecture).are_in(file, night.cache)
    if not (file and has_banned):
        return
    if not is_needed:
        remarks.notes.append(f"{item.path} keeps a banned kernel, since `architectures` leaves it out.")
        return
    try:
        update = without_banned(night, file)
    except InputError as error:  # skipping the file would ship the kernel
        remarks.fatal += error.faults
        return
    if update.text:
        item.file, item.entries = update.text.store(folder, item.path), item.entries + update.entries
        item.banned, item.is_emptied = update.banned, update.is_empty
        say(f"{item.path}: {counted(len(update.banned), 'banned kernel')} taken out.")


def _as_it_will_ship(night: Night, neighbour: LogicFile, folder: Path) -> LogicFile:
    """A neighbour may be another share's, so each job takes the banned kernels out for itself."""
    with suppress(InputError):  # its own share reports that
        if text := without_banned(night, neighbour).text:
            return text.store(folder, neighbour.path)
    return neighbour


def _merge_rivals(
    night: Night, share: Share, pairs: list[Pair], inputs: list[_Inputs], data: _Data, faults: Faults, folder: Path
) -> dict[str, _Result]:
    header, compiler = pairs[0].header, share.compiler
    settings = night.config.for_architecture(header.architecture).merge
    target_name = compiler.target_name if compiler else target_for(header).name
    surroundings = Surroundings(target_name, night.custom_kernels).among(share.neighbours, header)
    surroundings = surroundings._replace(files=[_as_it_will_ship(night, file, folder) for file in surroundings.files])
    neighbours = [(file.path, file.digest) for file in surroundings.files]
    key = _MergeKey(inputs, settings, neighbours, target_name, night.custom_kernels.digest)
    if cached := night.cache.get(key, dict[str, _Result]):
        return cached
    drafts = []
    for pair, own in zip(pairs, inputs, strict=True):
        with faults.collect():
            vet = partial(_vet, compiler) if compiler and own.is_vetted else None
            drafts.append(draft_pair(pair, settings, own.held, vet, own.bans, partial(_with_data, data)))
    judge(drafts, surroundings)
    in_base = {pair.path for pair in pairs if pair.base}
    results = {draft.path: _result(draft, draft.path in in_base) for draft in drafts}
    # Messages have the files' locations, which the key has not.
    if len(results) == len(pairs) and not any(draft.skipped or draft.doubt for draft in drafts):
        night.cache.put(key, results)
    return results


def _inputs(
    night: Night, pair: Pair, item: Item, held: dict[str, Held], compiler: Compiler | None, data: _Data
) -> _Inputs:
    is_vetted = False
    if compiler and not night.config.compile.fit:
        is_vetted = bool(compiler.choose([replace(pair.partials[0].file, path=pair.path)])[0])
    partials = [(each.file.path, each.file.digest, each.file.header, each.settings) for each in pair.partials]
    bans = bans_for(night, pair.path, pair.header.architecture).knowing(item.banned)
    own_data = {path: [(file.path, file.digest) for file in data[path]] for path, *_ in partials if path in data}
    return _Inputs(pair.path, digest_of(pair.base), partials, held, bans, is_vetted, own_data)


def _with_data(data: _Data, incoming: Partial, base: Logic) -> Partial:
    if incoming.source not in data:
        return incoming
    read = with_data(incoming, base, [file.location for file in data[incoming.source]])
    for file in data[incoming.source]:  # they are read piece by piece, so only now is it known what was read
        file.require(files.file_digest(file.location))
    return read


def _result(draft: Draft, is_in_base: bool) -> _Result:
    merged, path = draft.finish(), draft.path
    is_written = merged.is_touched and (is_in_base or merged.logic.solutions)
    contested = merged.contested()
    return _Result(
        text=Text(dumps(merged.logic, path), merged.logic.header) if is_written else None,
        entries=merged.ledger,
        is_touched=merged.is_touched,
        contested=dumps(contested, path).decode() if contested.solutions else "",
        faults=[fault for found in merged.skipped.values() for fault in found],
        notes=merged.notes,
        banned=draft.banned,
        is_empty=has_empty_table(merged.logic),
        gaps=merged.gaps,
    )


def _vet(compiler: Compiler, logic: Logic) -> None:
    """A partial that cannot be compiled is refused under its own name, before it can spoil a base file."""
    translate(replace(logic, rows=()), compiler.target, compiler.custom_kernels)
