"""The rule `describe`: the difference, the findings and the patch of each changed file."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.checks.findings import Finding
from tunemerge.checks.logic import check_logic
from tunemerge.checks.tree import check_tree
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.read import loads
from tunemerge.merging.ledger import FileChange, Outcome, Status
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Item, digest_of
from tunemerge.review.diff import Moves, kernel_moves, outline
from tunemerge.review.patch import file_patch
from tunemerge.util import files
from tunemerge.util.cache import Cache, Key


class Described(Struct):
    changes: list[FileChange] = []  # without their entries, which the build has
    findings: list[Finding] = []
    patches: dict[str, str] = {}  # by path, where each file's patch lies


class _DescribeKey(Key, frozen=True):
    path: str
    old: str | None
    new: str | None
    header: Header | None  # of a new file whose rows were all held back
    moves: Moves
    contested: str


class _FileDescription(Struct):
    change: FileChange
    findings: list[Finding]
    patch: bytes


def describe_share(night: Night, build: Build, number: int, folder: Path) -> Described:
    result = Described()
    if build.remarks.blocking(night):
        return result
    if number == 0 and (anywhere := {item.path for item in build.items if item.is_changed}):
        result.findings += [finding for finding in check_tree(build.tree) if finding.path in anywhere]
    for item in build.shares[number].items:
        if not (item.is_changed or item.entries):
            continue
        key = _key(item)
        described = night.cache.memo(key, _FileDescription, partial(_describe, item, key.moves, night.cache))
        status = Status.DERIVED if item.derived_from and item.file else described.change.status
        result.changes.append(replace(described.change, status=status))
        result.findings += described.findings
        if described.patch:
            result.patches[item.path] = str(folder / f"{item.path}.patch")
            files.write_atomically(result.patches[item.path], described.patch)
    say(*(f"{finding.path}: [{finding.code}] {finding.message}" for finding in result.findings))
    return result


def _key(item: Item) -> _DescribeKey:
    header = None if item.file or item.base else item.header
    moves = kernel_moves(entry for entry in item.entries if entry.outcome != Outcome.REJECTED)
    return _DescribeKey(item.path, digest_of(item.base), digest_of(item.file), header, moves, item.contested)


def _describe(item: Item, moves: Moves, cache: Cache) -> _FileDescription:
    if item.base is None and item.file is None:  # every row of a new file was held back
        change = outline(None, Logic(header=item.header), item.path, [], [])
        return _FileDescription(replace(change, status=Status.UNCHANGED), [], b"")
    texts = {file.digest: file.read() for file in (item.base, item.file) if file}
    old_data, new_data = (texts[file.digest] if file else None for file in (item.base, item.file))
    return _FileDescription(*_read(item, texts, moves, cache), file_patch(item.path, old_data, new_data))


def _read(item: Item, texts: Mapping[str, bytes], moves: Moves, cache: Cache) -> tuple[FileChange, list[Finding]]:
    """Compares and checks a file, apart from its patch, so that the two do not need their memory at once."""
    logics = {digest: loads(data, item.path, cache=cache, digest=digest) for digest, data in texts.items()}
    old, new = (logics[file.digest] if file else None for file in (item.base, item.file))
    contested = kernels_of(loads(item.contested.encode(), item.path)) if item.contested else []
    findings = check_logic(new, item.path) if new and item.is_changed else []
    return outline(old, new, item.path, moves, contested), findings
