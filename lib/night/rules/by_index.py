"""Part of the rule `gather`: the results of each source with a `library` become partials of the base's solutions."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from tunemerge.compiler.installed_target import required_target
from tunemerge.config.schema import Source
from tunemerge.installed.indices import Located
from tunemerge.installed.install import Install
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile, is_named_as_logic
from tunemerge.merging.ledger import Outcome
from tunemerge.merging.source import ANY, Incoming, SourceSettings
from tunemerge.night.plan import Night, library_group
from tunemerge.tuned.as_logic import Converted, as_logic
from tunemerge.tuned.index_results import Resolver, SearchedLibrary, SearchResult, StatedGpu
from tunemerge.tuned.placing import Obstacle, Placer
from tunemerge.tuned.record import Line
from tunemerge.tuned.result_files import Provenance, read_results
from tunemerge.tuned.searches import Winner, contest
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted


def partials_by_index(night: Night, base: Sequence[LogicFile], bad_input: Faults, notes: list[str]) -> list[Incoming]:
    incoming = []
    for number, source in enumerate(night.config.sources):
        if source.library:
            with bad_input.collect():
                incoming += _of_source(night, number, source.library, base, bad_input, notes)
    return incoming


def _of_source(
    night: Night, number: int, library: str, base: Sequence[LogicFile], bad_input: Faults, notes: list[str]
) -> list[Incoming]:
    source = night.config.sources[number]
    own = [each.file for each in night.partials if each.source == number and not is_named_as_logic(each.file.location)]
    results = read_results({file.path: file.location for file in own}, [source.path], bad_input, notes, notes)
    if not results:
        notes += Unused.NO_INDEX.notes({f"Source {number + 1}: library": True})
        return []
    install, target, title = Install(library), required_target(library), f"the library of source {number + 1}"
    gpu = StatedGpu(
        night.config.chosen_architectures or (), source.cu_count if isinstance(source.cu_count, int) else None
    )
    for_logic = ("apu", "chip_ids", "kind", "efficiency_scale")
    notes += Unused.NO_LOGIC.notes(
        {f"Source {number + 1}: {name}": getattr(source, name) is not None for name in for_logic}
    )
    placer = Placer(install)
    resolver = Resolver(placer, SearchedLibrary(placer, Provenance(install, title), title), target.dialect, gpu)
    searches = []
    for file in results:  # one at a time, since a bad file may be skipped
        with bad_input.collect():
            searches += _with_solutions(resolver.resolve([file]), title)
    notes += resolver.notes
    contenders = _contenders(searches, resolver.defaults, notes)
    converted = as_logic(contenders, base, install, target, night.custom_kernels, bad_input)
    for each in (*own, *night.other_inputs[library_group(number)]):
        each.require(files.file_digest(each.location))
    is_stated = {each.line.source for each in searches if each.line.cu_count}
    return [_saved(night, source, each, at, each.source in is_stated) for at, each in enumerate(converted)]


def _with_solutions(searches: Sequence[SearchResult], library: str) -> list[SearchResult]:
    """Logic can hold the launch settings that a search overrode, though the library has no such solution."""
    if lacking := [each for each in searches if each.meant is None]:
        raise InputError(
            f"{lacking[0].result.place}: names a kernel that {library} lacks. Give the library that was searched."
        )
    return [
        each._replace(solution=each.meant) if each.meant and each.solution == Obstacle.GONE else each
        for each in searches
    ]


def _contenders(searches: Sequence[SearchResult], defaults: Sequence[Line], notes: list[str]) -> list[Winner]:
    """The rows carry no figures, so what one tool's timings settle is settled here. The merge sees the rest."""
    winners, losers = contest(searches, defaults)
    disputing = {each.line for each in losers if each.entry.outcome == Outcome.UNDECIDED}
    disputed = {each.line.subject for each in winners}
    rivals = [
        Winner(each, each.line, each.solution)
        for each in searches
        if isinstance(each.solution, Located) and each.line in disputing and each.line.subject in disputed
    ]
    out = [each for each in losers if each.line not in disputing or each.line.subject not in disputed]
    beaten = Counter((each.line.source, each.entry.cause.in_general()) for each in out if each.entry.cause)
    notes += [
        f"{source}: passed over {counted(count, 'result')}: {why}." for (source, why), count in sorted(beaten.items())
    ]
    return winners + rivals


def _saved(night: Night, source: Source, converted: Converted, number: int, is_cu_count_known: bool) -> Incoming:
    """It is named as if it lay in its file of results, which is how holds and the ledger know it."""
    header, data = converted.logic.header, dumps(converted.logic)
    name = posixpath.basename(converted.like.path)
    if name == converted.like.path and converted.like.header.kind != header.kind:  # a base without folders
        name = f"{posixpath.splitext(name)[0]}_{header.kind}.yaml"
    path = posixpath.join(converted.source, name)
    location = night.folder / "by_index" / str(number) / path
    files.write_atomically(location, data)
    settings = SourceSettings(
        cu_count=header.cu_count or ("any" if is_cu_count_known else source.cu_count),
        apu="any" if header.is_apu is None else header.is_apu,
        chip_ids=header.real_chips or (ANY,),
        policy=source.policy,
    )
    file = LogicFile(path, str(location), files.digest(data), len(data), header)
    return Incoming(replace(file, header=settings.apply(file)), settings)
