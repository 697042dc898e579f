"""`tunemerge check`."""

import os
from argparse import Namespace
from contextlib import nullcontext
from functools import partial

from msgspec import Struct

from tunemerge.checks.build import build_findings, by_part
from tunemerge.checks.findings import Code, Finding
from tunemerge.checks.library import check_library
from tunemerge.checks.logic import check_logic, fix, pin_findings, without_stale_pins
from tunemerge.checks.tree import check_tree, repeated_uids
from tunemerge.cli.messages import scan_logic, tell, tell_foreign
from tunemerge.cli.staging import Output, Staging
from tunemerge.library.reader import foreign_files, library_files
from tunemerge.logic import tree
from tunemerge.logic.text.read import loads
from tunemerge.release.applied import MANIFEST, AppliedFolder
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.evidence import checkout_version, weigh_evidence
from tunemerge.targets.registry import target_named
from tunemerge.util.errors import Faults, InputError, UnknownKindError
from tunemerge.util.parallel import run_each
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted

_STOP_A_TRANSLATION = (Code.DANGLING_ROW, Code.FOREIGN_SOLUTION)


class _FileFindings(Struct):
    findings: list[Finding] = []
    fixed: list[Finding] = []
    unreadable: list[str] = []
    uids: list[tuple[str, int, str]] = []  # the path, position and SolutionUID of each solution that has one


def run(args: Namespace) -> int:
    unreadable = Faults()
    libraries = library_files(args.logic)
    foreign = foreign_files(args.logic)
    findings, without_code_objects = check_library(args.logic, libraries, unreadable)
    tell_foreign(foreign.values())
    tell("note", (f"{each}: has no code objects, so its kernels were not looked up." for each in without_code_objects))
    fixed: list[Finding] = []
    file_count = len(libraries)
    if applied := AppliedFolder.load(args.logic):
        findings += [Finding(MANIFEST, Code.STALE_INSTALL, message) for message in applied.staleness(args.logic)]
    if os.path.isfile(args.logic):
        has_logic = not (libraries or foreign)
    else:
        has_logic = not (libraries or applied) or _may_hold_logic(args.logic)
    if has_logic:
        unknown: tree.UnknownKinds = {}
        logic_files, checked = _check_logic_files(args, unreadable, unknown)
        file_count += len(logic_files) + len(unknown)
        for path, message in unknown.items():
            words = f"{UnknownKindError(message).reason} It is not checked, and `compile` leaves it out."
            findings.append(Finding(path, Code.UNKNOWN_KIND, words))
        fixed = [finding for each in checked for finding in each.fixed]
        findings += [finding for each in checked for finding in each.findings]
        findings += check_tree(logic_files, args.target, checkout_version(args.logic))
        findings += repeated_uids(uid for each in checked for uid in each.uids)
        unreadable.messages += [fault for each in checked for fault in each.unreadable]
    else:
        tell("note", Unused.COMPILED.notes({"--fix": args.fix}))
    findings.sort(key=lambda finding: (finding.breaks_build, finding.path))
    for finding in fixed:
        print(f"fixed: {finding.path}: [{finding.code}] {finding.message}")
    for finding in findings:
        print(f"{'error' if finding.breaks_build else 'untidy'}: {finding.path}: [{finding.code}] {finding.message}")
    for fault in unreadable.messages:
        print(f"error: {fault}")
    for code in sorted({finding.code for finding in findings}):
        own = [finding for finding in findings if finding.code == code]
        paths, cases = {finding.path for finding in own}, sum(finding.count for finding in own)
        print(f"  {code}: {counted(len(paths), 'file')}, {counted(cases, 'case')}")
    errors = sum(finding.breaks_build for finding in findings) + len(unreadable.messages)
    untidy = sum(not finding.breaks_build for finding in findings)
    total = f"{counted(file_count, 'file')}: {counted(errors, 'fault')} that would break a build, "
    total += f"{untidy} only untidy"
    if args.fix:
        total += f"; {len(fixed)} fixed"
    elif fixable := sum(finding.fixable for finding in findings):
        total += f"; --fix mends {fixable}"
    print(total)
    return 1 if errors or (args.strict and untidy) else 0


def _may_hold_logic(root: str) -> bool:
    faults = Faults()
    return bool(tree.scan(root, faults) or faults.messages)


def _check_logic_files(
    args: Namespace, unreadable: Faults, unknown: tree.UnknownKinds
) -> tuple[list[tree.LogicFile], list[_FileFindings]]:
    with Output(args.logic, args.logic, may_be_file=True) if args.fix else nullcontext() as output:
        logic_files = scan_logic(args.logic, unreadable, unknown=unknown)
        headers = {file.path: file.header for file in logic_files}
        try:
            target, question, _ = weigh_evidence(args.target, headers, checkout_version(args.logic))
            target_name, is_sure, parts = target.name, not question, by_part(logic_files, target)
        except InputError:  # `check_tree` reports it
            target_name, is_sure, parts = None, False, [[file] for file in logic_files]
        custom_kernels = CustomKernels.find(args.custom_kernels, args.logic)
        work = partial(_check_part, output.draft() if output else None, target_name, is_sure, custom_kernels)
        weight = sum(file.size for file in logic_files)
        checked = [own for _, own in run_each(work, parts, weight, "checking", unreadable)]
        if output:
            output.commit(logic_files)
    return logic_files, checked


def _check_part(
    draft: Staging | None,
    target_name: str | None,
    is_sure: bool,
    custom_kernels: CustomKernels,
    part: list[tree.LogicFile],
) -> _FileFindings:
    """Checks the files of one part. Without a target, as for a tree of both dialects, nothing is built."""
    target = target_named(target_name) if target_name else None
    checked, faults, whole = _FileFindings(), Faults(), []
    for file in part:
        with faults.collect():
            logic = loads(file.read(), file.location, allow_dangling=True)
            pins = list(pin_findings(logic, file.path, target)) if target and is_sure else []
            findings = check_logic(logic, file.path, target) + pins
            if draft and (fixable := [finding for finding in findings if finding.fixable]):
                # The pins go first, since a kernel may then repeat another.
                logic = fix(without_stale_pins(logic, target) if target and pins else logic, target)
                draft.save(file.path, logic)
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
