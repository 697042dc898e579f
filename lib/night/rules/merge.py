"""The rule `merge`: the bans, and then the partials, of each file in a share."""

import posixpath
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler.build import Compiler
from tunemerge.compiler.unit import has_empty_table, translate
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.write import dumps
from tunemerge.measurements.benchmark_data import with_data
from tunemerge.measurements.calibration import weigh
from tunemerge.measurements.history import Recaller
from tunemerge.measurements.machines import Machines, Overlap
from tunemerge.measurements.noise import Factor, Noise
from tunemerge.merge import judge
from tunemerge.merging.bans import Bans, Hits, joined, with_replacements
from tunemerge.merging.draft import Draft, draft_pair
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.holds import HeldRows, Holds
from tunemerge.merging.ledger import Entry
from tunemerge.merging.neighbours import Surroundings, rival_groups
from tunemerge.merging.pairing import Pair
from tunemerge.merging.partials import Partial
from tunemerge.merging.runs import Gap
from tunemerge.merging.source import SourceSettings
from tunemerge.night.history import Past, Pasts, stage
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.ban import as_it_will_ship, bans_for, take_out_banned
from tunemerge.night.state import Item, Share, Text, digest_of
from tunemerge.targets.registry import target_for
from tunemerge.util import files
from tunemerge.util.cache import Key
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults

_BANNED = ".banned"  # hidden, so that no logic file has this path
_Data = Mapping[str, Sequence[File]]  # by partial, its benchmark data
_Pooled = Mapping[str, dict[str, Factor]]  # by file and partial


class _MergeInputs(Struct, frozen=True):
    path: str
    base: str | None
    partials: list[tuple[str, str, Header, SourceSettings]]  # the path and the digest come first
    held: dict[str, HeldRows]
    bans: Bans
    is_vetted: bool
    data: dict[str, list[tuple[str, str]]]  # by partial, the path and the digest of each file of benchmark data
    needs_overlap: bool
    pooled: dict[str, Factor]
    past: Past | None


class _MergeKey(Key, frozen=True):
    files: list[_MergeInputs]
    settings: MergeSettings
    neighbours: list[tuple[str, str]]  # the path and the digest of each
    target: str
    custom_kernels: str


class _CachedMerge(Struct):
    text: Text | None  # None where the file stays as it is
    entries: list[Entry]
    is_touched: bool
    contested: str
    faults: list[str]
    notes: list[str]
    banned: Hits
    is_empty: bool
    gaps: list[tuple[Gap, str]]
    noise: Noise
    overlap: Overlap
    measured: dict[str, bytes]  # new files for the history
    holds_on_history: list[int]


def merge_share(night: Night, share: Share, folder: Path) -> Share:
    faults = Faults(share.remarks.bad_input)
    for item in share.items:
        take_out_banned(night, item, share.remarks, faults, folder / _BANNED)
    items = {item.path: item for item in share.items if item.partials}
    groups = rival_groups(Pair(item.path, item.file, item.partials) for item in items.values())
    merger = _Merger(night, share, items, folder / _BANNED)
    pooled = merger.pooled_factors(groups)
    for pairs in groups:
        for path, result in merger.merge(pairs, pooled, faults).items():
            item = items[path]
            faults.messages += result.faults
            share.remarks.notes += result.notes
            item.entries = with_replacements(item.entries + result.entries, item.header.size_length)
            item.is_touched, item.banned_on_offer = result.is_touched, joined(item.banned_on_offer, result.banned)
            item.add_contested(result.contested)
            item.gaps, item.noise = result.gaps, result.noise
            item.is_emptied &= result.is_empty
            item.holds_used = item.holds_used + merger.holds[path].used(result.entries) + result.holds_on_history
            item.file = result.text.store(folder, path) if result.text else item.file
            stage(result.measured, folder)
            say(f"{path}: {len(result.entries)} rows from {len(item.partials)} partials.")
    say(*faults.messages[len(share.remarks.bad_input) :])
    share.remarks.bad_input = faults.messages
    share.neighbours, share.machines = [], Machines()  # no later rule needs them
    return share


class _Merger:
    def __init__(self, night: Night, share: Share, items: Mapping[str, Item], banned_folder: Path) -> None:
        self._night, self._share, self._items, self._banned_folder = night, share, items, banned_folder
        self._data, self._pasts = night.benchmark_data(), Pasts(night)
        by_source = {each.file.path: each.holds for each in night.partials}
        for path in {each.file.path for item in items.values() for each in item.partials} - by_source.keys():
            by_source[path] = by_source[posixpath.dirname(path)]  # it was made from a file of results by index
        self.holds = {
            path: _holds(night, Pair(path, item.file, item.partials), by_source) for path, item in items.items()
        }

    def pooled_factors(self, groups: Sequence[list[Pair]]) -> _Pooled:
        """These merges go into the cache, so that only those with a new correction are done twice."""
        machines = self._share.machines
        overlaps = {
            path: result.overlap
            for pairs in groups
            if any(pair.path in machines.paths for pair in pairs)
            for path, result in self.merge(pairs, {}, Faults()).items()
            if path in machines.paths
        }
        return machines.factors(overlaps)

    def merge(self, pairs: list[Pair], pooled: _Pooled, faults: Faults) -> dict[str, _CachedMerge]:
        """The pairs are rivals."""
        night, header, compiler = self._night, pairs[0].header, self._share.compiler
        settings = night.config.for_architecture(header.architecture).merge
        target_name = compiler.target_name if compiler else target_for(header).name
        surroundings = Surroundings(target_name, night.custom_kernels).among(self._share.neighbours, header)
        shipping = [as_it_will_ship(night, file, self._banned_folder) for file in surroundings.files]
        inputs = [self._inputs(pair, pooled.get(pair.path, {})) for pair in pairs]
        neighbours = [(file.path, file.digest) for file in shipping]
        key = _MergeKey(inputs, settings, neighbours, target_name, night.custom_kernels.digest)
        if cached := night.cache.get(key, dict[str, _CachedMerge]):
            return cached
        drafts = []
        for pair, own in zip(pairs, inputs, strict=True):
            with faults.collect():
                vet = partial(_vet, compiler) if compiler and own.is_vetted else None
                recaller = (
                    Recaller(own.past.history, own.past.holds, pair.header.size_length, night.cache)
                    if own.past
                    else None
                )
                weighing = partial(weigh, pooled=own.pooled, recall=recaller.recall if recaller else None)
                draft = draft_pair(pair, settings, own.held, vet, own.bans, partial(_with_data, self._data), weighing)
                drafts.append((draft, own, recaller))
        judge([draft for draft, _, _ in drafts], surroundings._replace(files=shipping))
        results = {draft.path: _result(draft, own, recaller) for draft, own, recaller in drafts}
        # Messages have the files' locations, which the key has not.
        if len(results) == len(pairs) and not any(draft.skipped or draft.doubt for draft, _, _ in drafts):
            night.cache.put(key, results)
        return results

    def _inputs(self, pair: Pair, pooled: dict[str, Factor]) -> _MergeInputs:
        night, compiler, data = self._night, self._share.compiler, self._data
        is_vetted = False
        if compiler and not night.config.compile.fit:
            is_vetted = bool(compiler.choose([replace(pair.partials[0].file, path=pair.path)])[0])
        partials = [(each.file.path, each.file.digest, each.file.header, each.settings) for each in pair.partials]
        return _MergeInputs(
            path=pair.path,
            base=digest_of(pair.base),
            partials=partials,
            held=self.holds[pair.path].held(),
            bans=bans_for(night, pair.path, pair.header.architecture).knowing(self._items[pair.path].banned),
            is_vetted=is_vetted,
            data={path: [(file.path, file.digest) for file in data[path]] for path, *_ in partials if path in data},
            needs_overlap=pair.path in self._share.machines.paths,
            pooled=pooled,
            past=self._pasts.of(pair),
        )


def _holds(night: Night, pair: Pair, by_source: Mapping[str, Sequence[int]]) -> Holds:
    own = {each.file.path: by_source[each.file.path] for each in pair.partials}
    return Holds(night.config.hold, pair.path, pair.header, own)


def _with_data(data: _Data, incoming: Partial, base: Logic) -> Partial:
    if incoming.source not in data:
        return incoming
    read = with_data(incoming, base, [file.location for file in data[incoming.source]])
    for file in data[incoming.source]:  # they are read piece by piece, so only now is it known what was read
        file.require(files.file_digest(file.location))
    return read


def _result(draft: Draft, inputs: _MergeInputs, recaller: Recaller | None) -> _CachedMerge:
    merged, path = draft.finish(), draft.path
    is_written = merged.is_touched and (inputs.base or merged.logic.solutions)
    contested = merged.contested()
    return _CachedMerge(
        text=Text(dumps(merged.logic, path), merged.logic.header) if is_written else None,
        entries=merged.ledger,
        is_touched=merged.is_touched,
        contested=dumps(contested, path).decode() if contested.solutions else "",
        faults=[
            fault
            for found in (*merged.skipped.values(), recaller.faults.messages if recaller else ())
            for fault in found
        ],
        notes=merged.notes,
        banned=draft.banned,
        is_empty=has_empty_table(merged.logic),
        gaps=merged.gaps,
        noise=merged.noise,
        overlap=Overlap.of(draft.weighed, draft.settings) if inputs.needs_overlap else Overlap(),
        measured=inputs.past.new_files(draft.weighed) if inputs.past else {},
        holds_on_history=sorted(recaller.holds_used) if recaller else [],
    )


def _vet(compiler: Compiler, logic: Logic) -> None:
    """A partial that cannot be compiled is refused under its own name, before it can spoil a base file."""
    translate(replace(logic, rows=()), compiler.target, compiler.custom_kernels)
