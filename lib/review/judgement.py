"""Judging the difference between two trees as a night judges an edit: by the runtime, the checks, gates and bans."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.checks.files import check_files
from tunemerge.checks.findings import Code, Finding
from tunemerge.compiler.build import Compiler
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.bans import Ban, Bans
from tunemerge.merging.ledger import Entry, FileChange, Outcome, Proof, Reason
from tunemerge.merging.neighbours import Surroundings
from tunemerge.review.gates import Gates, failed_gates
from tunemerge.review.impact import assess_change
from tunemerge.review.records import Review, may_change_its_kernel, undone_by_edit
from tunemerge.review.successors import Loss, aftermath
from tunemerge.review.trees import Comparison, Tree
from tunemerge.runtime.requests import Program
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.evidence import checkout_version
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults
from tunemerge.util.parallel import run_each

_CAUSES = {Outcome.ADDED: Reason.NEW_SIZE, Outcome.REPLACED: Reason.EDITED, Outcome.REMOVED: Reason.EDIT_REMOVES}


class Standards(NamedTuple):
    """What a change is judged by."""

    gates: Gates
    bans: Sequence[Ban]
    calls: Mapping[WorkloadCall, int]
    program: Program
    target: str
    custom_kernels: str | None  # a folder, in place of each checkout's own


def judge(comparison: Comparison, standards: Standards, cache: Cache, review: Review) -> None:
    """Fills in the review of a comparison."""
    review.notes += [f"{fault} That was so before this change." for fault in comparison.old_faults]
    review.findings = _new_findings(comparison, standards)
    review.changes = [replace(each, entries=list(map(_as_edited, each.entries))) for each in comparison.changes]
    faults = Faults()
    with faults.collect():
        _ask_the_runtime(comparison, standards, cache, review)
    review.notes += [f"No selection impact: {fault}" for fault in faults.messages]
    review.max_loss = standards.gates.max_loss
    review.failed_gates = [*_broken_bans(comparison, standards.bans), *failed_gates(review, standards.gates)]


def _as_edited(entry: Entry) -> Entry:
    """The verdict asks whether a row is picked only if it has a cause. Another figure alone makes no new row."""
    return entry if entry.proof == Proof.SAME_KERNEL else replace(entry, cause=_CAUSES[entry.outcome])


def _new_findings(comparison: Comparison, standards: Standards) -> list[Finding]:
    """The findings of each sort of which a file has more cases than it had."""

    def findings_in(side: Tree, tree: Sequence[LogicFile], paths: set[str]) -> list[Finding]:
        custom_kernels = CustomKernels.find(standards.custom_kernels, side.root)
        return check_files(tree, standards.target, checkout_version(side.root), custom_kernels, only=paths).findings

    def cases(findings: Sequence[Finding]) -> Counter[tuple[str, Code, bool]]:
        counts: Counter[tuple[str, Code, bool]] = Counter()
        for finding in findings:
            counts[finding.path, finding.code, finding.breaks_build] += finding.count
        return counts

    if not comparison.touched:
        return []
    now = findings_in(comparison.new, comparison.new_files, comparison.touched)
    before = findings_in(comparison.old, comparison.old_files, {each.path for each in now}) if now else []
    grown = cases(now) - cases(before)
    return [each for each in now if (each.path, each.code, each.breaks_build) in grown]


def _ask_the_runtime(comparison: Comparison, standards: Standards, cache: Cache, review: Review) -> None:
    former, present = (
        CustomKernels.find(standards.custom_kernels, side.root) for side in (comparison.old, comparison.new)
    )
    compiler = Compiler.for_tree(
        [*comparison.old_files, *comparison.new_files],
        cache,
        target=standards.target,
        custom_kernels=present.after(former),
        checkout_version=checkout_version(comparison.new.root),
    )
    old, new = (compiler.choose(tree)[0] for tree in (comparison.old_files, comparison.new_files))
    built = {file.path: file for file in (*old, *new) if not file.header.quoted_architecture}
    review.notes += [
        f"{change.path}: is not in the library, so its rows are not judged."
        for change in review.changes
        if change.path not in built
    ]
    changes = [change for change in review.changes if change.path in built]
    before, after = (Surroundings(compiler.target_name, compiler.custom_kernels, tree) for tree in (old, new))
    work = partial(_with_what_is_served, before, after, built, cache)
    weight = sum(built[change.path].size for change in changes)
    faults = Faults()
    changes = [change for _, change in run_each(work, changes, weight, "selecting", faults)]
    faults.raise_any()
    review.changes = changes
    ledgers = {change.path: change.entries for change in review.changes}
    review.impacts, coverage = assess_change(
        compiler,
        old,
        new,
        ledgers,
        ledgers.__getitem__,
        standards.calls,
        may_not_compile=True,
        program=standards.program,
    )
    review.coverage = coverage if standards.calls else None
    review.notes += [
        f"{each.paths[0]}: no size is flagged, since {each.unknown}." for each in review.impacts if each.unknown
    ]


def _with_what_is_served(
    before: Surroundings, after: Surroundings, built: Mapping[str, LogicFile], cache: Cache, change: FileChange
) -> FileChange:
    sizes = sorted({entry.size for entry in filter(may_change_its_kernel, change.entries)})
    if not sizes:
        return change
    result = aftermath(Loss(built[change.path], sizes, [], undone_by_edit(change.entries)), before, after, [], cache)
    return replace(change, entries=result.applied_to(change.entries))


def _broken_bans(comparison: Comparison, bans: Sequence[Ban]) -> Iterator[str]:
    """A failure for each banned kernel that the change brings into a file, or gives a row."""
    old_files, new_files = ({file.path: file for file in own} for own in (comparison.old_files, comparison.new_files))
    for change in comparison.changes:
        own = Bans.for_file(bans, change.path, change.architecture)
        if not (own and change.path in new_files):
            continue
        hits = own.hits(kernels_of(new_files[change.path].load()))
        had = own.hits(kernels_of(old_files[change.path].load())) if hits and change.path in old_files else {}
        given_rows = {entry.new_kernel for entry in filter(may_change_its_kernel, change.entries)}
        for kernel, numbers in sorted(hits.items()):
            if kernel not in had or kernel in given_rows:
                what = "gives rows to" if kernel in had else "brings in"
                yield (
                    f"ban {numbers[0] + 1}: {change.path} {what} the banned kernel {kernel} ({own.reason(numbers)}). "
                    "Take it out with `tunemerge prune --ban`, or narrow the ban."
                )
