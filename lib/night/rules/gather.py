"""The rule `gather`: read every header, apply the edits, pair each partial with its file, and share out the work."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.compiler.build import Compiler
from tunemerge.compiler.clashes import require_no_clash
from tunemerge.compiler.installed_target import name_for_fitting
from tunemerge.compiler.outputs import consequence_of_leaving_out
from tunemerge.formats.calls import read_workload
from tunemerge.formats.index_results import may_hold_results
from tunemerge.gemm.hardware import FALLBACK, plain_architecture
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import resolve
from tunemerge.logic.model import Header
from tunemerge.logic.tree import (
    LogicFile,
    UnknownKinds,
    is_named_as_logic,
    may_be_logic,
    named_architectures,
    notes_on_json,
)
from tunemerge.measurements.machines import Machines
from tunemerge.merging.pairing import pair
from tunemerge.merging.source import Incoming
from tunemerge.night.history import Pasts
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.edit import apply_edit
from tunemerge.night.shares import merge_memory_mb
from tunemerge.night.state import Item, Remarks, Share
from tunemerge.util.digests import File
from tunemerge.util.errors import Faults, InputError, UnknownKindError
from tunemerge.util.parallel import share_out
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted


class Gathered(NamedTuple):
    shares: list[Share]
    merge_memory_mb: int


def gather(night: Night) -> Gathered:
    config, bad_input, bad_base, fatal = night.config, Faults(), Faults(), Faults()
    notes = [*night.notes, *notes_on_json(file.path for file in night.base)]
    candidates = [file for file in night.base if may_be_logic(file.path)]
    unknown: UnknownKinds = {}
    unmerged: UnknownKinds = {}
    base = [found for file in candidates if (found := _identify(night, file, bad_base, notes, unknown))]
    unreadable = {file.path for file in candidates} - {file.path for file in base} - unknown.keys()
    items = {file.path: Item(file.path, file, file, file.header) for file in base}
    of_edits = Remarks()
    for edit in night.edits:
        apply_edit(night, edit, items, of_edits)
    base = [item.file for item in items.values() if item.file]
    incoming = _incoming(night, bad_input, notes, unmerged)
    if any(source.library for source in config.sources):
        incoming += _incoming_by_index(night, base, bad_input, notes)
    pairs, unplaced = pair(base, incoming, unreadable, unknown)
    bad_input.messages += [fault for faults in unplaced.values() for fault in faults]
    for each in pairs:
        items.setdefault(each.path, Item(each.path, None, None, each.header)).partials = each.partials
    everything = base + [each.partials[0].file for each in pairs if each.base is None]
    compiler = None
    with fatal.collect():
        if not (everything or bad_input.messages or bad_base.messages):
            raise InputError(f"{config.base}: holds no logic files (*.yaml). Check `base` in the config.")
        settings = config.compile
        compiler = Compiler.for_tree(
            everything,
            night.cache,
            target=name_for_fitting(settings.target, settings.fit),
            layout=settings.layout,
            architectures=config.chosen_architectures,
            compress=settings.compress,
            custom_kernels=night.custom_kernels,
            checkout_version=night.checkout_version,
        )
        require_no_clash(compiler.choose(everything)[0], compiler.target)
    present = sorted({file.header.architecture for file in everything})
    for name in config.overrides:
        if plain_architecture(name) not in present and everything and config.includes(plain_architecture(name)):
            fatal.messages.append(f"overrides.{name}: there is no logic for it. Use some of {', '.join(present)}.")
    with fatal.collect():
        if config.workload:
            read_workload(config.workload)
    notes += _notes_on_unused_settings(night, compiler)
    left_out = [f"{message} It is not merged." for message in unmerged.values()]
    left_out += _not_in_the_library(night, unknown, everything, compiler)
    own_remarks = Remarks(bad_input.messages, fatal.messages, notes, bad_base=bad_base.messages, left_out=left_out)
    remarks = Remarks.joined([own_remarks, of_edits])
    say(f"{counted(len(base), 'base file')}, and {counted(len(incoming), 'partial')} for {len(pairs)} of them.")
    say(*remarks.fatal, *remarks.bad_base, *remarks.bad_input, *remarks.left_out, *remarks.notes)
    machines = Machines.of(pairs)
    groups = _share_by_family(list(items.values()), machines, night.shares.update)
    compiler = None if fatal.messages else compiler
    shares = [Share(own, compiler, remarks, _neighbours(own, base), machines) for own in groups]
    return Gathered(shares, merge_memory_mb(pairs, Pasts(night).of))


def _identify(night: Night, file: File, faults: Faults, notes: list[str], unknown: UnknownKinds) -> LogicFile | None:
    try:
        return night.identify(file)
    except InputError as error:
        architectures = named_architectures(file)
        if architectures and not any(map(night.config.includes, architectures)):
            state = "is of an unknown kind" if isinstance(error, UnknownKindError) else "is damaged"
            notes.append(
                f"{file.path} {state}. It was not needed, since `architectures` leaves out {min(architectures)}."
            )
        elif isinstance(error, UnknownKindError):
            unknown[file.path] = str(error)
        else:
            faults.messages += error.faults
        return None


def _not_in_the_library(
    night: Night, unknown: UnknownKinds, tree: list[LogicFile], compiler: Compiler | None
) -> list[str]:
    """The files whose kind we, or the target, do not know. They are published, but no release may lack them unsaid."""
    messages = [f"{message} It is published as it is." for message in unknown.values()]
    if compiler and Kind.MESH_BASED not in compiler.target.kind_predicates:
        messages += [
            f"{file.path}: is MeshBased logic, which the runtime of {compiler.target.releases} cannot read."
            for file in tree
            if file.header.kind == Kind.MESH_BASED and night.config.includes(file.header.architecture)
        ]
    consequence = consequence_of_leaving_out(is_fitted=bool(night.config.compile.fit))
    return [f"{message} {consequence}" for message in messages]


def _incoming(night: Night, bad_input: Faults, notes: list[str], unknown: UnknownKinds) -> list[Incoming]:
    sources = night.config.sources
    incoming = []
    unwanted: Counter[str] = Counter()
    headers: dict[int, list[Header]] = defaultdict(list)
    busy = {edit.source for edit in night.edits}
    for each in night.partials:
        if not is_named_as_logic(each.file.location):
            if sources[each.source].library:
                busy.add(each.source)
                continue
            if may_hold_results(each.file.location):
                notes.append(f"{each.file.path}: if it holds results that name an index, give its source a `library`.")
        remarks_before = len(bad_input.messages) + len(notes)
        partial = _identify(night, each.file, bad_input, notes, unknown)
        if partial or each.file.path in unknown or len(bad_input.messages) + len(notes) > remarks_before:
            busy.add(each.source)
        if partial and night.config.includes(partial.header.architecture):
            with bad_input.collect():
                incoming.append(Incoming.of(partial, sources[each.source], each.folders))
                headers[each.source].append(incoming[-1].file.header)
        elif partial:
            unwanted[partial.header.architecture] += 1
    for name, count in unwanted.items():
        notes.append(f"Not merged: {counted(count, 'partial')} for {name}, since `architectures` leaves it out.")
    for number, source in enumerate(sources):
        if number not in busy:
            notes.append(f"Source {number + 1} matches nothing to merge; it holds no logic files of its own.")
        notes += [f"Source {number + 1}: {note}" for note in source.without_effect(headers[number])]
    return incoming


def _incoming_by_index(night: Night, base: list[LogicFile], bad_input: Faults, notes: list[str]) -> list[Incoming]:
    from tunemerge.night.rules.by_index import partials_by_index  # it brings NumPy

    own_faults, own_notes = Faults(), list[str]()
    made = partials_by_index(night, base, own_faults, own_notes)
    results = [each.file for each in night.partials if not is_named_as_logic(each.file.location)]

    def by_path(message: str) -> str:
        """The message with each file of results under its path. Their readers know only its location."""
        for file in results:
            message = message.replace(file.location, file.path)
        return message

    notes += map(by_path, own_notes)
    bad_input.messages += map(by_path, own_faults.messages) if night.publishes_faults else own_faults.messages
    return [replace(each, file=replace(each.file, alias=each.file.path)) for each in made]


def _notes_on_unused_settings(night: Night, compiler: Compiler | None) -> Iterator[str]:
    config = night.config
    policies = [source.policy for source in config.sources]
    for settings in config.variants():
        yield from settings.merge.without_effect(policies)
    for number, source in enumerate(config.sources, 1):
        is_unused = source.on_conflict != "stop" and not source.since
        yield from Unused.NEEDS_OTHER.notes({f"Source {number}: on_conflict": is_unused}, "its `since`")
    overrides = {f"overrides.{name}": not config.includes(plain_architecture(name)) for name in config.overrides}
    yield from Unused.LEFT_OUT.notes(overrides)
    if config.compile.fit:
        form = {
            "compile.layout": config.compile.layout != "lazy",
            "compile.compress": config.compile.compress is not None,
        }
        yield from Unused.FITTED.notes(form)
    if compiler and compiler.target.dialect == "tensile":
        yield from Unused.SETTINGS_IN_LOGIC.notes({"compile.custom_kernels": night.custom_kernels.digest})


def _neighbours(items: list[Item], base: list[LogicFile]) -> list[LogicFile]:
    architectures = {item.partials[0].file.header.architecture for item in items if item.partials}
    return [file for file in base if architectures and file.header.architecture in (*architectures, FALLBACK)]


def _family_key(header: Header) -> tuple[object, ...]:
    """A key that is equal for files that could be derived from one another, or whose rows compete."""
    problem = resolve(header.problem, header.dialect)
    return header.architecture, header.cu_count, bool(problem["TransposeA"]), bool(problem["TransposeB"])


def _share_by_family(items: list[Item], machines: Machines, shares: int) -> list[list[Item]]:
    """Shares the files out by family.

    Rule 9 takes the files of a machine together, so their families are joined, for each sort of hardware.
    """
    joined = {_family_key(item.header) for item in items if item.path in machines.paths}
    families = defaultdict(list)
    for item in items:
        key = _family_key(item.header)
        families[key[:2] if key in joined else key].append(item)

    def weight(item: Item) -> int:
        own = item.base.size if item.base else 0
        return own + sum(each.file.size for each in item.partials) if item.partials else own // 100

    groups = list(families.values())
    weights = [sum(map(weight, group)) for group in groups]
    return [
        sorted((item for group in own for item in group), key=lambda item: item.path)
        for own in share_out(groups, weights, shares)
    ]
