"""Running git in a user's clone, and telling its logic from its other YAML."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple, Self

from tunemerge.logic.text.read import peek
from tunemerge.util import files
from tunemerge.util.errors import InputError, RunError

# Git sets some of these for its hooks and aliases. They are of that clone, and their paths may start from that folder.
_OF_THE_CALLERS_CLONE = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|PREFIX|NAMESPACE|CONFIG|(INDEX|GRAFT|SHALLOW)_FILE"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|\w+_PATHSPECS)"
)
_LINK_MODE = "120000"


class Stored(NamedTuple):
    """A file in a commit."""

    blob: str
    is_link: bool


class Repository(NamedTuple):
    top: Path  # of the work tree, or the folder of a bare repository
    environment: dict[str, str] | None = None  # None is our own, as is right for a driver that git has started

    @classmethod
    def around(cls, path: str | Path) -> Self:
        """The repository that holds this file or folder, which need not exist any longer."""
        place = Path(os.path.abspath(path))
        folder = next(each for each in (place, *place.parents) if each.is_dir())
        environment = {name: value for name, value in os.environ.items() if not _OF_THE_CALLERS_CLONE.fullmatch(name)}
        found = cls(folder, environment).attempt("rev-parse", "--show-cdup")
        if "GIT_DIR" in os.environ and (found.returncode or "GIT_WORK_TREE" in os.environ):
            # A work tree may have no .git, so that only the variables lead to its repository.
            named = cls(Path()).attempt("rev-parse", "--absolute-git-dir", "--show-toplevel")
            git_folder, _, top = os.fsdecode(named.stdout).removesuffix("\n").partition("\n")
            if top and files.is_inside(folder, top):
                return cls(Path(top), environment | {"GIT_DIR": git_folder, "GIT_WORK_TREE": top})
        if found.returncode:
            said = os.fsdecode(found.stderr).strip()
            raise InputError(f"{path}: git finds no repository here ({said}). Give a path in a clone.")
        return cls((folder.resolve() / os.fsdecode(found.stdout).strip()).resolve(), environment)

    def attempt(self, *words: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Runs a command whose exit status is an answer."""
        command = ["git", "--literal-pathspecs", "-C", str(self.top), *words]
        try:
            return subprocess.run(command, input=given, capture_output=True, check=False, env=self.environment)
        except FileNotFoundError:
            raise RunError("git is not on the PATH. Install it.") from None

    def text(self, *words: str, given: bytes = b"") -> str:
        """What the command prints, without its last line break."""
        done = self.attempt(*words, given=given)
        if done.returncode:
            raise RunError(f"git {words[0]} failed in {self.top}: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def own_file(self, name: str) -> Path:
        """A file in git's own folder, such as info/attributes. All worktrees of a clone share that one."""
        return self.top / self.text("rev-parse", "--git-path", name)

    def files_in(self, commit: str, *paths: str) -> dict[str, Stored]:
        """The files of a commit at or under these paths. Listing them needs none of their contents."""
        found = {}
        for line in self.text("ls-tree", "-r", "-z", "--full-tree", commit, "--", *paths).split("\0")[:-1]:
            facts, _, path = line.partition("\t")
            mode, sort, name = facts.split()
            if sort == "blob" and {"", ".", ".."}.isdisjoint(path.split("/")):  # git checks out no other name either
                found[path] = Stored(name, is_link=mode == _LINK_MODE)
        return found

    def blob(self, name: str) -> bytes:
        done = self.attempt("cat-file", "blob", name)
        if done.returncode:
            raise InputError(f"this clone lacks the object {name}. Fetch it.")
        files.require_within_limit(name, len(done.stdout))
        return done.stdout


def looks_like_logic(data: bytes) -> bool:
    """Whether a text is logic, even if damaged. A text merge must not pass that as clean."""
    if b"MinimumRequiredVersion" not in data or b"OperationType" not in data:
        return False
    try:
        return peek(data, "", allow_retired=True) is not None
    except InputError:
        return b"BenchmarkProblems" not in data  # a tuning config has those two keys as well
