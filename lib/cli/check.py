"""`tunemerge check`."""

import os
from argparse import Namespace
from contextlib import nullcontext

from tunemerge.checks.files import Checked, check_files
from tunemerge.checks.findings import Code, Finding
from tunemerge.checks.library import check_library
from tunemerge.cli.messages import scan_logic, tell, tell_foreign
from tunemerge.cli.staging import Output
from tunemerge.library.reader import foreign_files, library_files
from tunemerge.logic import tree
from tunemerge.release.applied import MANIFEST, AppliedFolder
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.evidence import checkout_version
from tunemerge.util.errors import Faults, UnknownKindError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted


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
        fixed = checked.fixed
        findings += checked.findings
        unreadable.messages += checked.unreadable
    else:
        tell("note", Unused.COMPILED.notes({"--fix": args.fix}))
    findings.sort(key=lambda finding: (finding.breaks_build, finding.path))
    for finding in fixed:
        print(f"fixed: {finding.path}: [{finding.code}] {finding.message}")
    for finding in findings:
        print(finding)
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
) -> tuple[list[tree.LogicFile], Checked]:
    with Output(args.logic, args.logic, may_be_file=True) if args.fix else nullcontext() as output:
        logic_files = scan_logic(args.logic, unreadable, unknown=unknown)
        custom_kernels = CustomKernels.find(args.custom_kernels, args.logic)
        save = output.draft().save if output else None
        checked = check_files(logic_files, args.target, checkout_version(args.logic), custom_kernels, save_fixed=save)
        if output:
            output.commit(logic_files)
    return logic_files, checked
