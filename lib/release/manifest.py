"""A release's manifest, and checking a release against it."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tunemerge.edits.git.repository import Repository
from tunemerge.util import files
from tunemerge.util.errors import InputError, RunError

MANIFEST = "manifest.json"
PATCH = "changes.patch"
CONTESTED = "reports/contested.json"  # by file, logic with the kernels that `retune` needs
BACKLOG = "reports/backlog.csv"  # the rows that earlier nights have left open
REPORTS = ("report.html", "summary.md", "sizes.csv", "files.csv", "selection.csv", "positions.csv")
REVIEW_FILES = (*(f"reports/{name}" for name in REPORTS), CONTESTED, BACKLOG, PATCH)
FORMAT = 2
STOPPED = "stopped"  # the verdict of a night that left only its reports


class BaseCommit(Struct, frozen=True):
    id: str  # the last commit that changed the base, so that a commit elsewhere makes no new release
    is_modified: bool  # whether the base's files differ from that commit's

    def __str__(self) -> str:
        return f"commit {self.id}{', with changes that are not committed' if self.is_modified else ''}"


def commit_of(base: str) -> BaseCommit | None:
    """The base's commit, or None where git has none or cannot be asked."""
    path = os.path.realpath(base)
    try:
        repository = Repository.around(path)
        commit = repository.text("rev-list", "-1", "HEAD", "--", path)
        if not commit:
            return None
        # Without the first option, `status` writes to the clone.
        status = ("--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--ignored")
        return BaseCommit(commit, is_modified=bool(repository.text(*status, "--", path)))
    except (InputError, RunError):
        return None


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    release: str
    verdict: str | None = None  # ready, check or stopped. An older release has none
    totals: dict[str, int] = {}
    code: str
    versions: dict[str, str]
    settings: dict[str, Any]
    base_commit: BaseCommit | None = None
    inputs: dict[str, dict[str, str]]  # SHA-256 by group and path
    outputs: dict[str, str]
    sizes: dict[str, int]

    def save(self, folder: Path) -> None:
        files.write_atomically(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def load(cls, folder: str | Path) -> "Manifest":
        return files.read_versioned(Path(folder, MANIFEST), cls, FORMAT, "Give a release, such as results/current.")


class _Differences(NamedTuple):
    added: list[str]
    missing: list[str]
    changed: list[str]


def faults_of(folder: str | Path) -> list[str]:
    """How a release differs from its manifest. Every file is hashed."""
    try:
        added, missing, changed = _compare(folder)
    except InputError as error:
        return list(error.faults)
    return [
        *(f"{folder}/{path}: is not in the manifest." for path in added),
        *(f"{folder}/{path}: is missing." for path in missing),
        *(f"{folder}/{path}: differs from the manifest." for path in changed),
    ]


def has_users_work(folder: Path) -> bool:
    """Whether someone has added or edited a file. It goes by mtime, since removing a hard link moves the ctime."""
    try:
        differences = _compare(folder, trusts_mtime=True)
    except InputError:
        return True
    return bool(differences.added or differences.changed)


def has_its_own_name(folder: Path) -> bool:
    """Whether this is a release under the name that its night gave it, and so no copy or link that a user made."""
    try:
        return not folder.is_symlink() and Manifest.load(folder).release == folder.name
    except InputError:
        return False


def _compare(folder: str | Path, *, trusts_mtime: bool = False) -> _Differences:
    """Compares a folder with the manifest.

    With `trusts_mtime`, only the files that are newer than the manifest are hashed.
    """
    manifest = Manifest.load(folder)
    found = files.list_files(folder, skip=lambda name: False)
    sealed = os.stat(found.pop(MANIFEST))
    changed = []
    for path, location in found.items():
        if path in manifest.outputs:
            status = os.stat(location)
            is_trusted = trusts_mtime and status.st_mtime_ns <= sealed.st_mtime_ns
            has_its_size = status.st_size == manifest.sizes.get(path)
            if not (has_its_size and (is_trusted or files.file_digest(location) == manifest.outputs[path])):
                changed.append(path)
    added = [path for path in found if path not in manifest.outputs]
    return _Differences(added, [path for path in manifest.outputs if path not in found], changed)
