"""Listing and hashing a night's inputs, which gives its release a name."""

import os

from tunemerge.config.schema import Config, Source
from tunemerge.formats.index_results import may_hold_results
from tunemerge.library.reader import list_library
from tunemerge.logic.tree import is_named_as_logic, is_surely_logic, list_yaml
from tunemerge.measurements.benchmark_data import data_label, find_data
from tunemerge.measurements.history import run_name
from tunemerge.merging.folders import folders_of, pairing_folders
from tunemerge.night.history import history_input, nights_input, place_for_holds
from tunemerge.night.plan import (
    BENCHMARK_DATA,
    HISTORY,
    NIGHTS,
    Edit,
    Night,
    PartialFile,
    library_group,
    portable_settings,
)
from tunemerge.night.shares import count_shares
from tunemerge.night.sources import Found, find_partials
from tunemerge.release.manifest import commit_of
from tunemerge.release.output import OutputFolder, is_made_by_a_night
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.evidence import checkout_version
from tunemerge.targets.names import AUTO
from tunemerge.util import files, packing
from tunemerge.util.digests import Digests, File
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.files import SCRATCH_PREFIX

_NEVER_COPIED = frozenset({".git", ".hg", ".svn", ".snakemake", ".snakemake_timestamp"})


def find_edits(config: Config, digests: Digests, faults: Faults) -> list[Edit]:
    edits = []
    for number, source in enumerate(config.sources):
        if source.since:
            with faults.collect():
                edits.append(_edit(config, number, source, source.since, digests, faults))
    return edits


def _edit(config: Config, number: int, source: Source, since: str, digests: Digests, faults: Faults) -> Edit:
    roots = _root(source.path), _root(since)
    edited, old = (_files(root, digests, faults) for root in roots)
    holds = {}
    for path in sorted({file.path for file in (*edited, *old)}):
        spelt = roots[0] if os.path.isfile(roots[0]) else os.path.join(roots[0], path)
        if fitting := tuple(at for at, hold in enumerate(config.hold) if hold.fits_source(spelt)):
            holds[path] = fitting
    return Edit(number, edited, old, holds, list(map(os.path.realpath, roots)))


def _root(path: str) -> str:
    """The folder or file that a side of an edit names. A release stands for its logic."""
    path = os.path.normpath(os.path.expanduser(path))
    if not os.path.exists(path):
        raise InputError(f"{path}: no such folder or file. With `since`, give one of each, and no glob.")
    return os.path.join(path, "logic") if is_made_by_a_night(path) else path


def _files(root: str, digests: Digests, faults: Faults) -> list[File]:
    found = list_yaml(root)
    if not found:  # which would read as an edit that removes, or adds, every file
        raise InputError(f"{root}: holds no logic files (*.yaml). Check the path.")
    # The folder may be reached through `current`, which is about to move.
    return digests.describe({path: os.path.realpath(location) for path, location in found.items()}, faults)


def survey(config: Config, digests: Digests, faults: Faults) -> Night:
    """What is missing goes to `faults`, and the plan is then only good for checking."""
    output = OutputFolder(config.output)
    base_root = os.path.realpath(config.base)
    base: list[File] = []
    with faults.collect():
        base = digests.describe(_list_base(config.base), faults)

    edits = find_edits(config, digests, faults)
    edit_roots = [root for edit in edits for root in edit.roots]

    def is_left_out(folder: str) -> bool:
        return os.path.realpath(folder) in (base_root, *edit_roots) or output.holds_no_partials(folder)

    plain = {number: source.path for number, source in enumerate(config.sources) if not source.since}
    libraries = {number: source.library for number, source in enumerate(config.sources) if source.library}
    sources = find_partials(
        list(plain.values()), faults, is_left_out, may_hold_results if libraries else lambda _: False
    )
    sources = sources._replace(
        files=[each for each in sources.files if _is_wanted(each, config.sources[list(plain)[each.source]])]
    )
    faults.messages += sources.faults_with_base(config.base)
    found = {each.label: each for each in sources.files if os.path.realpath(each.location) not in edit_roots}
    base_folders = {name for file in base for name in folders_of(file.path)}
    partials = []
    data_files: dict[str, File] = {}
    for file in digests.describe(
        {label: _stable_location(each.location, output) for label, each in found.items()}, faults
    ):
        spelt = found[file.path].location
        holds = [number for number, hold in enumerate(config.hold) if hold.fits_source(spelt)]
        source = list(plain)[found[file.path].source]
        data = _describe_data(file, digests, data_files)
        run = run_name(each.digest for each in (file, *(data_files[path] for path in data or ())))
        partials.append(PartialFile(file, source, tuple(holds), pairing_folders(spelt, base_folders), data, run))
    other: dict[str, list[File]] = {BENCHMARK_DATA: list(data_files.values())} if data_files else {}
    notes = list(sources.notes)
    if config.history:
        other[HISTORY], on_history = history_input(config.history, config, base, partials, digests, faults)
        other[NIGHTS] = nights_input(config, base, partials, edits, digests, faults)
        notes += on_history
    custom_kernels = CustomKernels()
    with faults.collect():
        custom_kernels = CustomKernels.find(config.compile.custom_kernels, base_root)
    with faults.collect():
        if config.compile.fit:
            other["installed_library"] = digests.describe(list_library(config.compile.fit), faults)
    for number, library in libraries.items():
        with faults.collect():
            other[library_group(number)] = digests.describe(list_library(library), faults)
    version = None
    with faults.collect():
        if config.compile.target == AUTO:
            version = checkout_version(base_root)
    if config.workload:
        other["workload"] = digests.describe({"workload": config.workload}, faults)
    base_commit = commit_of(config.base)
    # All that a release depends on. Whatever a stage learns from where a file lies must be settled here.
    identity = (
        [[_content(file) for file in group] for group in (base, *other.values())],
        [
            (_content(partial.file), partial.source, partial.holds, partial.folders, partial.data)
            for partial in partials
        ],
        [(list(map(_content, edit.edited)), list(map(_content, edit.since)), edit.holds) for edit in edits],
        base_commit,
        notes,
        place_for_holds(config),
        custom_kernels.digest,
        version,
        portable_settings(config),
        digests.cache.environment,
    )
    return Night(
        digest=files.digest(packing.pack(identity))[:16],
        config=config,
        base=base,
        partials=partials,
        edits=edits,
        base_commit=base_commit,
        source_folders=list(filter(os.path.isdir, dict.fromkeys(sources.anchors))),
        other_inputs=other,
        custom_kernels=custom_kernels,
        notes=notes,
        shares=count_shares(config, base, [partial.file for partial in partials], digests.cache),
        cache=digests.cache,
        checkout_version=version,
    )


def _describe_data(partial: File, digests: Digests, described: dict[str, File]) -> tuple[str, ...] | None:
    """The paths of a partial's benchmark data, whose files go into `described`."""
    locations = find_data(partial.location)
    if locations is None:
        return None
    unreadable = Faults()
    own = digests.describe({data_label(partial.path, each): each for each in locations}, unreadable)
    if unreadable.messages:  # it is then noted as absent, and fails no night
        return ()
    described |= {file.path: file for file in own}
    return tuple(file.path for file in own)


def _is_wanted(found: Found, source: Source) -> bool:
    """Whether a source takes this file. Only one with a `library` is searched for results by index."""
    return bool(source.library) or is_named_as_logic(found.location) or found.location == os.path.normpath(source.path)


def _list_base(base: str) -> dict[str, str]:
    real = os.path.realpath(base)  # `base` may be the current release, whose link is about to move
    root = real if os.path.isdir(real) and real != os.path.abspath(base) else base
    return files.list_files(root, lambda name: name in _NEVER_COPIED or name.startswith(SCRATCH_PREFIX))


def _stable_location(location: str, output: OutputFolder) -> str:
    """A path that still leads to the file once `current` has moved."""
    is_through_current = os.path.abspath(location).startswith(os.path.abspath(output.current) + os.sep)
    return os.path.realpath(location) if is_through_current else location


def _content(file: File) -> tuple[str, str, bool]:
    return file.path, file.digest, is_surely_logic(file.location)
