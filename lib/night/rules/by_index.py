"""Part of the rule `gather`: the results of each source with a `library` become partials of the base's solutions."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from tunemerge.compiler.installed import installed_target
from tunemerge.config.schema import Source
from tunemerge.fit.indices import Indices
from tunemerge.fit.install import Install
from tunemerge.logic.text.write import dumps
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Outcome
from tunemerge.merging.source import ANY, Incoming, SourceSettings
from tunemerge.night.plan import Night, library_group
from tunemerge.tuning.named import Named, Resolver, StatedGpu, winners_and_losers
from tunemerge.tuning.named_logic import Converted, as_logic
from tunemerge.tuning.result_files import is_named_as_logic, read_results
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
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
    results = read_results({file.path: file.location for file in own}, [source.path], bad_input, notes)
    if not results:
        notes.append(f"Source {number + 1}: library has no effect, since it holds no results that name an index.")
        return []
    install, target = Install(library), installed_target(library)
    if target is None:
        raise InputError(f"{library}: holds no solutions. Give the folder of the library that was searched.")
    gpu = StatedGpu(
        night.config.chosen_architectures or (), source.cu_count if isinstance(source.cu_count, int) else None
    )
    for name in ("apu", "chip_ids", "kind", "efficiency_scale"):
        if getattr(source, name) is not None:
            notes.append(f"Source {number + 1}: {name} has no effect on results that name an index.")
    resolver = Resolver(Indices(install), target.dialect, gpu, f"the library of source {number + 1}")
    named = []
    for label, of_file in results.items():  # one at a time, since a bad file may be skipped
        with bad_input.collect():
            named += resolver.resolve({label: of_file})
    notes += resolver.notes
    converted = as_logic(_contenders(named, notes), base, install, target, night.custom_kernels, bad_input)
    for file in (*own, *night.other_inputs[library_group(number)]):
        file.require(files.file_digest(file.location))
    is_stated = {each.source for each in named if each.cu_count}
    return [_saved(night, source, each, at, each.source in is_stated) for at, each in enumerate(converted)]


def _contenders(named: Sequence[Named], notes: list[str]) -> list[Named]:
    """The rows carry no figures, so what one tool's timings settle is settled here. The merge sees the rest."""
    winners, losers = winners_and_losers(named)
    beaten = Counter(each.source for each, entry in losers if entry.outcome == Outcome.REJECTED)
    notes += [
        f"{source}: passed over {counted(count, 'result')} that another of the same tool repeats or beats."
        for source, count in sorted(beaten.items())
    ]
    return winners + [each for each, entry in losers if entry.outcome == Outcome.UNDECIDED]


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
