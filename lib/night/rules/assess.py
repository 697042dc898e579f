"""The rule `assess`: what the changed files do to selection, and whether they need new code objects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tunemerge.compiler.build import Compiler
from tunemerge.compiler.names import join_names, varying_keys
from tunemerge.formats.calls import Workload, read_workload
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.ledger import Outcome
from tunemerge.merging.neighbours import Surroundings
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Item
from tunemerge.review.records import Aftermath, Impact, undone_by_edit
from tunemerge.runtime.coverage_records import GpuCoverage
from tunemerge.targets.base import Target
from tunemerge.util import files
from tunemerge.util.wording import counted


class Assessed(Struct):
    impacts: list[Impact] = []
    aftermaths: list[Aftermath] = []
    # Why code objects that were built from the base do not fit the release's library:
    renames: list[str] = []
    missing_kernels: list[str] = []
    coverage: list[GpuCoverage] = []
    notes: list[str] = []  # on the workload


def assess_share(night: Night, build: Build, number: int) -> Assessed:
    changed = {item.path for item in build.shares[number].items if item.is_changed}
    compiler, is_fitted = build.compiler, bool(night.config.compile.fit)
    changed_anywhere = {item.path: item for item in build.items if item.is_changed}
    if not compiler or not (changed_anywhere or night.config.workload) or build.remarks.blocking(night):
        return Assessed()
    from tunemerge.review.impact import assess_change  # NumPy is slow to import

    workload, notes = _read_workload(night)
    assessed = Assessed(notes=notes)
    old, new = (compiler.choose(tree)[0] for tree in (build.base_tree, build.tree))
    assessed.impacts, assessed.coverage = assess_change(
        compiler,
        old,
        new,
        changed_anywhere,
        lambda path: changed_anywhere[path].entries,
        workload.calls,
        share=slice(number, None, len(build.shares)),
        may_not_compile=is_fitted,
    )
    if changed:
        items = [item for item in build.items if item.path in changed]
        assessed.aftermaths = list(_aftermaths(night, items, compiler, (old, new), list(workload.calls)))
    if changed and not is_fitted:
        changed_files = [file for file in new if file.path in changed]
        assessed.renames = list(_renames(build, compiler, old))
        assessed.missing_kernels = list(_missing_kernels(build, compiler, old, changed_files))
    say(
        *(f"{each.paths[0]}: {each.sizes_moved} of {each.sizes} sizes get another kernel." for each in assessed.impacts)
    )
    return assessed


def _read_workload(night: Night) -> tuple[Workload, list[str]]:
    """The night's workload, and notes on it that name no location."""
    workload, notes = Workload(), []
    for file in night.other_inputs.get("workload", ()):
        workload = read_workload(file.location)
        file.require(files.file_digest(file.location))
        notes = [f"workload{note.removeprefix(file.location)}" for note in workload.notes]
    return workload, notes


def _aftermaths(
    night: Night,
    items: Sequence[Item],
    compiler: Compiler,
    trees: Sequence[Sequence[LogicFile]],
    workload: Sequence[WorkloadCall],
) -> Iterator[Aftermath]:
    from tunemerge.review.successors import Loss, aftermath

    before, after = (Surroundings(compiler.target_name, night.custom_kernels, tree, night.cache) for tree in trees)
    for item in items:
        # The merge has asked the runtime about the rows of partials.
        asked = (entry for entry in item.entries if item.is_edited or entry.outcome == Outcome.REMOVED)
        sizes = sorted({entry.size for entry in asked if entry.needs_runtime})
        if (file := item.edited or item.base) and (sizes or item.banned):
            loss = Loss(file, sizes, sorted(item.banned), undone_by_edit(item.entries))
            yield aftermath(loss, before, after, workload, night.cache)


def _optional_name_keys(target: Target) -> set[str]:
    """The parameters that a kernel's name spells only if they vary."""
    return {column.key for column in target.name_columns if column.in_kernel_name and not column.always}


def _renames(build: Build, compiler: Compiler, old: Sequence[LogicFile]) -> Iterator[str]:
    changed = {item.path for item in build.items if item.is_changed}
    replaced = [compiler.summary(file).variation for file in old if file.path in changed]
    optional = _optional_name_keys(compiler.target)
    before = optional.intersection(varying_keys(build.variations(with_changed=False) + replaced))
    after = optional.intersection(varying_keys(build.variations()))
    for keys, how in ((after - before, "now"), (before - after, "no longer")):
        if keys:
            yield f"Every kernel is renamed, because names {how} spell {', '.join(sorted(keys))}."


def _missing_kernels(
    build: Build, compiler: Compiler, old: Sequence[LogicFile], changed: Sequence[LogicFile]
) -> Iterator[str]:
    target = compiler.target
    every_key = _optional_name_keys(target).union(varying_keys(build.variations()))

    def code_object(file: LogicFile) -> str:
        return target.part_name(file.header) if compiler.layout == "lazy" else file.header.architecture

    def kernel_names(file: LogicFile) -> list[str]:
        return join_names(compiler.unit(file).names, target, every_key)[-1]

    siblings = defaultdict(list)
    for file in old:
        siblings[file.header.architecture, file.header.problem.get("DataType")].append(file)
    for file in changed:
        missing = set(kernel_names(file))
        alike = siblings[file.header.architecture, file.header.problem.get("DataType")]
        for other in sorted(alike, key=lambda other: other.path != file.path):  # its old self has most of them
            if missing and code_object(other) == code_object(file):
                missing -= set(kernel_names(other))
        if missing:
            yield f"{file.path} has {counted(len(missing), 'kernel')} that the base's code objects lack."
