"""Where a night's base stands in git's history."""

import os
import subprocess
from pathlib import Path

from msgspec import Struct

# A hook sets these for its own repository, which need not be the base's.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class BaseCommit(Struct, frozen=True):
    id: str  # the last commit that changed the base, so that a commit elsewhere makes no new release
    is_modified: bool  # whether the base's files differ from that commit's

    def __str__(self) -> str:
        return f"commit {self.id}{', with changes that are not committed' if self.is_modified else ''}"


def commit_of(base: str) -> BaseCommit | None:
    """None where git has no commit for the base, or cannot be asked."""
    path = Path(base).resolve()
    folder, name = (path, ".") if path.is_dir() else (path.parent, path.name)
    try:
        commit = _git(folder, "rev-list", "-1", "HEAD", "--", name).decode().strip()
        if not commit:
            return None
        changes = _git(folder, "status", "--porcelain", "--untracked-files=normal", "--ignored", "--", name)
    except (OSError, subprocess.CalledProcessError):
        return None
    return BaseCommit(commit, bool(changes))


def _git(folder: Path, *words: str) -> bytes:
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *words]  # without the first, `status` writes
    environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True).stdout
