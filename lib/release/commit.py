"""Where a night's base stands in git's history."""

import os

from msgspec import Struct

from tunemerge.git.repository import Repository
from tunemerge.util.errors import InputError, RunError


class BaseCommit(Struct, frozen=True):
    id: str  # the last commit that changed the base, so that a commit elsewhere makes no new release
    is_modified: bool  # whether the base's files differ from that commit's

    def __str__(self) -> str:
        return f"commit {self.id}{', with changes that are not committed' if self.is_modified else ''}"


def commit_of(base: str) -> BaseCommit | None:
    """None where git has no commit for the base, or cannot be asked."""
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
