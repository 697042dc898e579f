"""The rule `assess`: what the changed files do to selection, and whether they need new code objects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tunemerge.analysis.review import Impact
from tunemerge.compiler.build import Compiler
from tunemerge.compiler.names import join_names, varying_keys
from tunemerge.formats.size_lists import read_calls
from tunemerge.logic.tree import LogicFile
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted


class Assessed(Struct):
    impacts: list[Impact] = []
    rebuild_reasons: list[str] = []


def assess_share(night: Night, build: Build, number: int) -> Assessed:
    assessed = Assessed()
    changed = {item.path for item in build.shares[number].items if item.is_changed}
    if changed and build.compiler and not build.remarks.blocking(night):
        _assess(night, build, build.compiler, changed, assessed)
    say(*(f"{each.path}: {len(each.moves)} of {each.sizes} sizes get another kernel." for each in assessed.impacts))
    return assessed


def _assess(night: Night, build: Build, compiler: Compiler, changed: set[str], assessed: Assessed) -> None:
    from tunemerge.analysis.impact import Impacts

    workload = []
    for file in night.other_inputs.get("workload", ()):
        workload = read_calls(file.location)
        file.require(files.file_digest(file.location))
    if night.config.compile.fit:
        old, new = (compiler.choose(tree)[0] for tree in (build.base_tree, build.tree))
        for path in sorted(changed):
            try:
                assessed.impacts += Impacts(compiler, old, new, workload).of({path})
            except InputError:  # an installed release may hold what no target can compile
                assessed.impacts.append(Impact(path, 0, 0, [], f"its logic is beyond {compiler.target_name}"))
    else:
        old, new = (build.built_files(compiler, tree) for tree in (build.base_tree, build.tree))
        assessed.rebuild_reasons = list(_rebuild_reasons(build, compiler, old, new, changed))
        assessed.impacts = Impacts(compiler, old, new, workload).of(changed)


def _rebuild_reasons(
    build: Build, compiler: Compiler, old: Sequence[LogicFile], new: Sequence[LogicFile], changed: set[str]
) -> Iterator[str]:
    """Why code objects that were built from the base do not fit the release's library."""
    target = compiler.target
    anywhere = {item.path for item in build.items if item.is_changed}
    replaced = [compiler.summary(file).variation for file in old if file.path in anywhere]
    before, after = (
        set(varying_keys(build.variations("unchanged") + own)) for own in (replaced, build.variations("changed"))
    )
    spelt = {column.key for column in target.name_columns if column.in_kernel_name and not column.always}
    for keys, how in ((after - before, "now"), (before - after, "no longer")):
        if keys & spelt:
            yield f"Every kernel is renamed, because names {how} spell {', '.join(sorted(keys & spelt))}."
    every_key = spelt | after

    def home(file: LogicFile) -> str:
        return target.part_name(file.header) if compiler.layout == "lazy" else file.header.architecture

    def kernel_names(file: LogicFile) -> list[str]:
        return join_names(compiler.unit(file).names, target, every_key)[-1]

    siblings = defaultdict(list)
    for file in old:
        siblings[file.header.architecture, file.header.problem.get("DataType")].append(file)
    for file in new:
        if file.path in changed:
            missing = set(kernel_names(file))
            alike = siblings[file.header.architecture, file.header.problem.get("DataType")]
            for other in sorted(alike, key=lambda other: other.path != file.path):
                if missing and home(other) == home(file):
                    missing -= set(kernel_names(other))
            if missing:
                yield f"{file.path} has {counted(len(missing), 'kernel')} that the base's code objects lack."
