"""The review stage: what changed in each file, and what that does to selection and to the code objects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tunemerge import files
from tunemerge.check import Finding, check_logic, check_tree
from tunemerge.diff import compare
from tunemerge.errors import Faults, InputError
from tunemerge.ledger import FileChange
from tunemerge.library.build import Compiler
from tunemerge.library.names import join_names, varying_keys
from tunemerge.logic.model import Logic
from tunemerge.logic.read import loads
from tunemerge.night.compile import built_files
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Item
from tunemerge.patch import file_patch
from tunemerge.review import Impact
from tunemerge.sizes import read_calls
from tunemerge.tree import LogicFile


class Reviewed(Struct):
    changes: list[FileChange] = []
    findings: list[Finding] = []
    impacts: list[Impact] = []
    rebuild_reasons: list[str] = []
    patches: dict[str, str] = {}  # by path, where each file's patch lies
    faults: list[str] = []


class _Described(Struct):
    change: FileChange
    findings: list[Finding]
    patch: bytes


def review_share(night: Night, build: Build, number: int) -> Reviewed:
    compiler, reviewed, faults = build.compiler, Reviewed(), Faults()
    if compiler is None or build.remarks.blocking(night):
        return reviewed
    items = [item for item in build.shares[number].items if item.is_changed or item.entries]
    with faults.collect():
        for item in items:
            key = ("describe", item.path, item.base and item.base.digest, item.file and item.file.digest)
            described = night.cache.memo(key, _Described, partial(_describe, item))
            status = "derived" if item.derived_from else described.change.status
            reviewed.changes.append(replace(described.change, entries=item.entries, status=status))
            reviewed.findings += described.findings
            if described.patch:
                patch = night.folder / "files" / "patches" / item.path
                patch.parent.mkdir(parents=True, exist_ok=True)
                patch.write_bytes(described.patch)
                reviewed.patches[item.path] = str(patch)
        changed = {item.path for item in items if item.is_changed}
        if changed:
            _review_library(night, build, compiler, changed, reviewed)
        if number == 0 and (anywhere := {item.path for item in build.items if item.is_changed}):
            reviewed.findings += [finding for finding in check_tree(build.tree) if finding.path in anywhere]
    reviewed.faults = faults.messages
    return reviewed


def _describe(item: Item) -> _Described:
    old_data, new_data = (file.read() if file else None for file in (item.base, item.file))
    old = loads(old_data, item.path) if old_data else None
    if new_data is None:  # every row of a new file was held back
        change = compare(None, Logic(header=item.partials[0].file.header), item.path)
        return _Described(replace(change, status="unchanged"), [], b"")
    new = old if old and new_data == old_data else loads(new_data, item.path)
    findings = check_logic(new, item.path) if item.is_changed else []
    return _Described(compare(old, new, item.path), findings, file_patch(item.path, old_data, new_data))


def _review_library(night: Night, build: Build, compiler: Compiler, changed: set[str], reviewed: Reviewed) -> None:
    from tunemerge.selection.impact import Impacts

    workload = []
    for file in night.other_inputs.get("workload", ()):
        workload = read_calls(file.location)
        file.require(files.file_digest(file.location))
    if night.config.compile.fit:
        old, new = (compiler.choose(tree)[0] for tree in (build.base_tree, build.tree))
        for path in sorted(changed):
            try:
                reviewed.impacts += Impacts(compiler, old, new, workload).of({path})
            except InputError:  # an installed release may hold what no target can compile
                reviewed.impacts.append(Impact(path, 0, 0, [], f"its logic is beyond {compiler.target_name}"))
    else:
        old, new = (built_files(build, compiler, tree) for tree in (build.base_tree, build.tree))
        reviewed.rebuild_reasons = list(_rebuild_reasons(build, compiler, old, new, changed))
        reviewed.impacts = Impacts(compiler, old, new, workload).of(changed)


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
                yield f"{file.path} has {len(missing)} kernels that the base's code objects lack."
