"""The rule `merge`: the bans, and then the partials, of each file in a share."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler.unit import has_empty_table
from tunemerge.logic.model import Header
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile
from tunemerge.measurements.machines import Machines, Overlap
from tunemerge.measurements.noise import Factor, Noise
from tunemerge.merge import Context, FileContext, Merged, merge_all, merge_rivals
from tunemerge.merging.bans import Hits, joined, with_replacements
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.holds import Holds
from tunemerge.merging.ledger import Entry
from tunemerge.merging.neighbours import rival_groups
from tunemerge.merging.pairing import Pair
from tunemerge.merging.runs import Gap
from tunemerge.merging.source import SourceSettings
from tunemerge.night.history import Pasts, stage
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.ban import as_it_will_ship, bans_for, take_out_banned
from tunemerge.night.state import Item, Share, Text, digest_of
from tunemerge.util.cache import Key
from tunemerge.util.errors import Faults
from tunemerge.util.packing import pack, unpack
from tunemerge.util.parallel import run_each

_BANNED = ".banned"  # hidden, so that no logic file has this path


class _MergeInputs(Struct, frozen=True):
    path: str
    base: str | None
    partials: list[tuple[str, str, Header, SourceSettings]]  # the path and the digest come first
    context: FileContext
    needs_overlap: bool
    pooled: list[Mapping[str, Factor]]


class _MergeKey(Key, frozen=True):
    files: list[_MergeInputs]
    settings: MergeSettings
    neighbours: list[tuple[str, str]]  # the path and the digest of each
    target: str | None
    custom_kernels: str


class _CachedMerge(Struct):
    path: str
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
    measured: dict[str, bytes]
    holds_on_history: list[int]


def merge_share(night: Night, share: Share, folder: Path, cores: int) -> Share:
    faults = Faults(share.remarks.bad_base)
    for item in share.items:
        take_out_banned(night, item, share.remarks, faults, folder / _BANNED)
    items = {item.path: item for item in share.items if item.partials}
    pairs = [Pair(item.path, item.file, item.partials) for item in items.values()]
    merger = _Merger(night, share, pairs, folder)
    context = Context(
        neighbours=share.neighbours,
        target_name=share.compiler.target_name if share.compiler else None,
        custom_kernels=night.custom_kernels,
        files={pair.path: merger.context_of(pair, items[pair.path]) for pair in pairs},
        machines=share.machines,
        cache=night.cache,
    )
    for result, file in merge_all(rival_groups(pairs), context, partial(merger.in_processes, cores, faults)):
        item = items[result.path]
        share.remarks.bad_input += result.faults
        share.remarks.notes += result.notes
        item.entries = with_replacements(item.entries + result.entries, item.header.size_length)
        item.is_touched, item.banned_on_offer = result.is_touched, joined(item.banned_on_offer, result.banned)
        item.add_contested(result.contested)
        item.gaps, item.noise = result.gaps, result.noise
        item.is_emptied &= result.is_empty
        item.holds_used = item.holds_used + merger.holds[item.path].used(result.entries) + result.holds_on_history
        item.file = file or item.file
        stage(result.measured, folder)
        say(f"{item.path}: {len(result.entries)} rows from {len(item.partials)} partials.", *result.faults)
    say(*faults.messages[len(share.remarks.bad_base) :])
    share.remarks.bad_base = faults.messages
    share.neighbours, share.machines = [], Machines()  # no later rule needs them
    return share


class _Stored(NamedTuple):
    """A result whose text has gone to the share's folder."""

    result: _CachedMerge
    file: LogicFile | None

    @property
    def path(self) -> str:
        return self.result.path

    @property
    def overlap(self) -> Overlap:
        return self.result.overlap


class _Done(Struct):
    results: list[_Stored]
    faults: list[str]  # of the base

    def __reduce__(self) -> tuple[object, ...]:
        return unpack, (pack(self), _Done)  # pickling a long ledger would take longer than merging it


class _Merger:
    def __init__(self, night: Night, share: Share, pairs: Sequence[Pair], folder: Path) -> None:
        self._night, self._compiler, self._folder = night, share.compiler, folder
        self._data, self._pasts = night.benchmark_data(), Pasts(night)
        by_source = {each.file.path: each.holds for each in night.partials}
        self.holds = {}
        for pair in pairs:
            # A partial that is no input itself was made from a file of results by index.
            paths = (each.file.path for each in pair.partials)
            own = {path: by_source[path if path in by_source else posixpath.dirname(path)] for path in paths}
            self.holds[pair.path] = Holds(night.config.hold, pair.path, pair.header, own)

    def context_of(self, pair: Pair, item: Item) -> FileContext:
        compiler = None if self._night.config.compile.fit else self._compiler
        return FileContext(
            held=self.holds[pair.path].held(),
            bans=bans_for(self._night, pair.path, pair.header.architecture).knowing(item.banned),
            data={path: self._data[path] for each in pair.partials if (path := each.file.path) in self._data},
            past=self._pasts.of(pair),
            will_be_compiled=bool(compiler and compiler.choose([replace(pair.partials[0].file, path=pair.path)])[0]),
        )

    def in_processes(
        self, cores: int, faults: Faults, groups: Sequence[list[Pair]], context: Context
    ) -> Iterator[_Stored]:
        weight = 4 * sum(each.size for pairs in groups for each in pairs)  # merging is slower than translating
        for _, done in run_each(partial(self._merge_and_store, context), groups, weight, "merging", faults, cores):
            faults.messages += done.faults
            yield from done.results

    def _merge_and_store(self, context: Context, pairs: list[Pair]) -> _Done:
        faults, stored = Faults(), []
        for result in self._results(pairs, context.among(pairs), faults):
            file = result.text.store(self._folder, result.path) if result.text else None
            stored.append(_Stored(replace(result, text=None), file))
        return _Done(stored, faults.messages)

    def _results(self, pairs: list[Pair], context: Context, faults: Faults) -> list[_CachedMerge]:
        night, settings = self._night, self._night.config.for_architecture(pairs[0].header.architecture).merge
        in_the_base = (each for each in context.neighbours if isinstance(each, LogicFile))
        shipping = [as_it_will_ship(night, file, self._folder / _BANNED) for file in in_the_base]
        inputs = [_inputs(pair, context) for pair in pairs]
        neighbours = [(file.path, file.digest) for file in shipping]
        key = _MergeKey(inputs, settings, neighbours, context.target_name, night.custom_kernels.digest)
        if cached := night.cache.get(key, list[_CachedMerge]):
            return cached
        merged = merge_rivals(pairs, replace(context, settings=settings, neighbours=shipping), faults)
        has_base = {pair.path: pair.base is not None for pair in pairs}
        results = [_to_keep(each, has_base[each.path]) for each in merged]
        # Messages have the files' locations, which the key has not.
        may_be_cached = len(merged) == len(pairs) and all(each.is_certain and not each.skipped for each in merged)
        del merged  # packing a long ledger needs its room
        if may_be_cached:
            night.cache.put(key, results)
        return results


def _inputs(pair: Pair, context: Context) -> _MergeInputs:
    return _MergeInputs(
        path=pair.path,
        base=digest_of(pair.base),
        partials=[(each.file.path, each.file.digest, each.file.header, each.settings) for each in pair.partials],
        context=context.files[pair.path],
        needs_overlap=pair.path in context.machines.paths,
        pooled=[each.get(pair.path, {}) for each in context.pooled],
    )


def _to_keep(merged: Merged, has_base: bool) -> _CachedMerge:
    path, logic, contested = merged.path, merged.logic, merged.contested()
    return _CachedMerge(
        path=path,
        text=Text.of(logic, path) if merged.is_touched and (has_base or logic.solutions) else None,
        entries=merged.ledger,
        is_touched=merged.is_touched,
        contested=dumps(contested, path).decode() if contested.solutions else "",
        faults=merged.faults,
        notes=merged.notes,
        banned=merged.banned,
        is_empty=has_empty_table(logic),
        gaps=merged.gaps,
        noise=merged.noise,
        overlap=merged.overlap,
        measured=merged.measured,
        holds_on_history=merged.holds_on_history,
    )
