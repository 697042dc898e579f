"""The rule `describe`: the difference, the findings and the patch of each changed file."""

from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.analysis.check import check_logic
from tunemerge.analysis.check_tree import check_tree
from tunemerge.analysis.diff import compare
from tunemerge.analysis.findings import Finding
from tunemerge.analysis.patch import file_patch
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.read import loads
from tunemerge.merging.ledger import FileChange, Status
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Item, digest_of
from tunemerge.util import files
from tunemerge.util.cache import Key


class Described(Struct):
    changes: list[FileChange] = []
    findings: list[Finding] = []
    patches: dict[str, str] = {}  # by path, where each file's patch lies


class _DescribeKey(Key, frozen=True):
    path: str
    old: str | None
    new: str | None
    header: Header | None  # of a new file whose rows were all held back


class _OneFile(Struct):
    change: FileChange
    findings: list[Finding]
    patch: bytes


def describe_share(night: Night, build: Build, number: int, folder: Path) -> Described:
    result = Described()
    if build.remarks.blocking(night):
        return result
    for item in build.shares[number].items:
        if item.is_changed or item.entries:
            header = None if item.file or item.base else item.header
            key = _DescribeKey(item.path, digest_of(item.base), digest_of(item.file), header)
            described = night.cache.memo(key, _OneFile, partial(_describe, item))
            status = Status.DERIVED if item.derived_from and item.file else described.change.status
            result.changes.append(replace(described.change, entries=item.entries, status=status))
            result.findings += described.findings
            if described.patch:
                result.patches[item.path] = str(folder / f"{item.path}.patch")
                files.write_atomically(result.patches[item.path], described.patch)
    if number == 0 and (anywhere := {item.path for item in build.items if item.is_changed}):
        result.findings += [finding for finding in check_tree(build.tree) if finding.path in anywhere]
    say(*(f"{finding.path}: [{finding.code}] {finding.message}" for finding in result.findings))
    return result


def _describe(item: Item) -> _OneFile:
    old_data, new_data = (file.read() if file else None for file in (item.base, item.file))
    old = loads(old_data, item.path) if old_data else None
    if old and new_data is None:
        return _OneFile(compare(old, None, item.path), [], file_patch(item.path, old_data, None))
    if new_data is None:  # every row of a new file was held back
        change = compare(None, Logic(header=item.header), item.path)
        return _OneFile(replace(change, status=Status.UNCHANGED), [], b"")
    new = old if old and new_data == old_data else loads(new_data, item.path)
    findings = check_logic(new, item.path) if item.is_changed else []
    return _OneFile(compare(old, new, item.path), findings, file_patch(item.path, old_data, new_data))
