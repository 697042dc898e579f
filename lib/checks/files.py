"""Running every check of logic over the files of a tree."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from msgspec import Struct

from tunemerge.checks.build import build_findings, by_part
from tunemerge.checks.findings import Code, Finding
from tunemerge.checks.logic import check_logic, fix, pin_findings, without_stale_pins
from tunemerge.checks.tree import check_tree, repeated_uids
from tunemerge.logic.model import Logic
from tunemerge.logic.text.read import loads
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.evidence import weigh_evidence
from tunemerge.targets.registry import target_named
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each

_STOP_A_TRANSLATION = (Code.DANGLING_ROW, Code.FOREIGN_SOLUTION)
_Save = Callable[[str, Logic], object]


class Checked(Struct):
    findings: list[Finding] = []
    fixed: list[Finding] = []
    unreadable: list[str] = []
    uids: list[tuple[str, int, str]] = []  # the path, position and SolutionUID of each solution that has one


def check_files(
    tree: Sequence[LogicFile],
    wanted_target: str,
    checkout_version: str | None,
    custom_kernels: CustomKernels,
    *,
    only: Collection[str] | None = None,
    save_fixed: _Save | None = None,
) -> Checked:
    """The faults of a tree. With `only`, it reads just those files, and the others of their parts."""
    headers = {file.path: file.header for file in tree}
    try:
        target, question, _ = weigh_evidence(wanted_target, headers, checkout_version)
        target_name, is_sure, parts = target.name, not question, by_part(tree, target)
    except InputError:  # `check_tree` reports it
        target_name, is_sure, parts = None, False, [[file] for file in tree]
    parts = [part for part in parts if only is None or any(file.path in only for file in part)]
    work = partial(_check_part, save_fixed, target_name, is_sure, custom_kernels)
    weight = sum(file.size for part in parts for file in part)
    checked, faults = Checked(), Faults()
    for _, own in run_each(work, parts, weight, "checking", faults):
        checked.findings += own.findings
        checked.fixed += own.fixed
        checked.unreadable += own.unreadable
        checked.uids += own.uids
    checked.findings += [*check_tree(tree, wanted_target, checkout_version), *repeated_uids(checked.uids)]
    checked.unreadable += faults.messages
    return checked


def _check_part(
    save_fixed: _Save | None,
    target_name: str | None,
    is_sure: bool,
    custom_kernels: CustomKernels,
    part: list[LogicFile],
) -> Checked:
    """Checks the files of one part. Without a target, as for a tree of both dialects, nothing is built."""
    target = target_named(target_name) if target_name else None
    checked, faults, whole = Checked(), Faults(), []
    for file in part:
        with faults.collect():
            logic = loads(file.read(), file.location, allow_dangling=True)
            pins = list(pin_findings(logic, file.path, target)) if target and is_sure else []
            findings = check_logic(logic, file.path, target) + pins
            if save_fixed and (fixable := [finding for finding in findings if finding.fixable]):
                # The pins go first, since a kernel may then repeat another.
                logic = fix(without_stale_pins(logic, target) if target and pins else logic, target)
                save_fixed(file.path, logic)
                checked.fixed += fixable
                findings = check_logic(logic, file.path, target)
            checked.findings += findings
            for position, solution in enumerate(logic.solutions):
                if uid := solution.params.get("SolutionUID"):
                    checked.uids.append((file.path, position, str(uid)))
            if not any(finding.code in _STOP_A_TRANSLATION for finding in findings):
                whole.append((file, logic))
    if target:
        checked.findings += build_findings(whole, target, custom_kernels)
    checked.unreadable = faults.messages
    return checked
