"""`tunemerge check`."""

from argparse import Namespace
from contextlib import nullcontext
from functools import partial

from tunemerge.analysis.check import check_logic, check_tree, fix
from tunemerge.analysis.findings import Finding
from tunemerge.cli.messages import scan_logic
from tunemerge.cli.staging import Draft, Output
from tunemerge.logic import tree
from tunemerge.logic.text.read import loads
from tunemerge.util.errors import Faults
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted


def run(args: Namespace) -> int:
    unreadable = Faults()
    with Output(args.logic, args.logic, may_be_file=True) if args.fix else nullcontext() as output:
        logic_files = scan_logic(args.logic, unreadable)
        work = partial(_check_one, output.draft() if output else None)
        weight = sum(file.size for file in logic_files)
        results = [own for _, own in run_each(work, logic_files, weight, "checking", unreadable)]
        if output:
            output.commit(logic_files)
    fixed = [finding for own, _ in results for finding in own]
    findings = [finding for _, own in results for finding in own] + check_tree(logic_files)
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
    total = f"{counted(len(logic_files), 'file')}: {counted(errors, 'fault')} that would break a build, "
    total += f"{untidy} only untidy"
    if args.fix:
        total += f"; {len(fixed)} fixed"
    elif fixable := sum(finding.fixable for finding in findings):
        total += f"; --fix mends {fixable}"
    print(total)
    return 1 if errors or (args.strict and untidy) else 0


def _check_one(draft: Draft | None, file: tree.LogicFile) -> tuple[list[Finding], list[Finding]]:
    """What was mended, and what is left."""
    logic = loads(file.read(), file.location, allow_dangling=True)
    findings = check_logic(logic, file.path)
    if draft is None or not any(finding.fixable for finding in findings):
        return [], findings
    logic = fix(logic)
    draft.save(file.path, logic)
    return [finding for finding in findings if finding.fixable], check_logic(logic, file.path)
