"""`tunemerge check`."""

from argparse import Namespace
from collections import Counter
from functools import partial

from tunemerge import tree
from tunemerge.check import Finding, check_logic, check_tree, fix
from tunemerge.errors import Faults
from tunemerge.logic.read import loads
from tunemerge.logic.write import save
from tunemerge.parallel import run_each
from tunemerge.wording import counted


def run(args: Namespace) -> int:
    unreadable = Faults()
    logic_files = tree.scan_some(args.logic, unreadable)
    weight = sum(file.size for file in logic_files)
    results = [own for _, own in run_each(partial(_check_one, args.fix), logic_files, weight, "checking", unreadable)]
    fixed = [finding for own, _ in results for finding in own]
    findings = [finding for _, own in results for finding in own] + check_tree(logic_files)
    findings.sort(key=lambda finding: (finding.breaks_build, finding.path))
    for finding in fixed:
        print(f"fixed: {finding.path}: [{finding.code}] {finding.message}")
    for finding in findings:
        print(f"{'error' if finding.breaks_build else 'untidy'}: {finding.path}: [{finding.code}] {finding.message}")
    for fault in unreadable.messages:
        print(f"error: {fault}")
    for code, count in sorted(Counter(code for code, _ in {(each.code, each.path) for each in findings}).items()):
        cases = sum(each.count for each in findings if each.code == code)
        print(f"  {code}: {counted(count, 'file')}, {counted(cases, 'case')}")
    errors = sum(finding.breaks_build for finding in findings) + len(unreadable.messages)
    untidy, fixable = sum(not each.breaks_build for each in findings), sum(each.fixable for each in findings)
    ending = f"; {len(fixed)} fixed" if args.fix else f"; --fix mends {fixable}" * bool(fixable)
    print(
        f"{counted(len(logic_files), 'file')}: {counted(errors, 'fault')} that would break a build, "
        f"{untidy} only untidy{ending}"
    )
    return int(bool(errors or (args.strict and untidy)))


def _check_one(is_fixing: bool, file: tree.LogicFile) -> tuple[list[Finding], list[Finding]]:
    """What was mended, and what is left."""
    logic = loads(file.read(), file.location, allow_dangling=True)
    findings = check_logic(logic, file.path)
    if not (is_fixing and any(finding.fixable for finding in findings)):
        return [], findings
    logic = fix(logic)
    save(logic, file.location)
    return [finding for finding in findings if finding.fixable], check_logic(logic, file.path)
