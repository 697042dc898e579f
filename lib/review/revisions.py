"""Two revisions of a repository as two folders, which hold only the files that judging their difference needs."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from tunemerge.edits.git.repository import Repository, Stored, looks_like_logic
from tunemerge.gemm.datatypes import TENSILE, TENSILELITE, Types, halves_of, parse_types, without_fnuz
from tunemerge.gemm.hardware import architectures_in, architectures_of_schedule, plain_architecture, without_revision
from tunemerge.gemm.problem import resolve
from tunemerge.logic.model import Header
from tunemerge.logic.text.read import peek
from tunemerge.logic.tree import may_be_logic
from tunemerge.review.trees import Tree
from tunemerge.targets.custom_kernels import FOLDERS_IN_A_CHECKOUT
from tunemerge.targets.registry import target_for
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

_RANGE = re.compile(r"((?:.*?[^./])?)(\.\.\.?)((?:[^./].*)?)")  # no revision has a slash beside the dots, as a path has
_TREE_OF_A_BUILD = re.compile(r"(?:^|.*/)Logic/(?:asm|hip)_\w+(?=/)")  # rocBLAS has asm_full, asm_lite and more
# Such as aldebaran_Cijk_Ailk_Bljk_F8H_HHS_BH, whose first type is that of A, and whose last but one is the output's.
_LOGIC_NAME = re.compile(
    r"(?P<schedule>.*)_Cijk_A(?P<a>ilk|lik)C?_B(?P<b>ljk|jlk)C?_"
    r"(?=(?P<input>[FBI]8|[HBSDCZ](?!\d))?)(?:(?:[A-Z0-9]+_)?(?P<types>[A-Z0-9]{3,})_BH)?"
)
_CUSTOM_KERNEL = re.compile(rb"""CustomKernelName["']?: *["']?([\w.-]+)""")
_DIGITS_SHOWN = 12
_TREES_NAMED = 5
_UNSHALLOW = "`git fetch --unshallow` gets the history; in GitHub's checkout action, set `fetch-depth: 0`."


def is_range(text: str) -> bool:
    return bool(_RANGE.fullmatch(text))


class Revisions(NamedTuple):
    repository: Repository
    old: str  # commits
    new: str
    path: str  # from the top of the repository, which is "."

    @classmethod
    def named(cls, text: str, path: str) -> Self:
        """The ends of OLD..NEW. As in `git diff`, OLD...NEW starts where the two parted, and a missing end is HEAD."""
        repository = Repository.around(path)
        first, dots, second = _RANGE.findall(text)[0]
        old, new = (_commit(repository, name or "HEAD") for name in (first, second))
        if dots == "...":
            old = os.fsdecode(repository.attempt("merge-base", old, new).stdout).strip()
            if not old:
                remedy = f"It is shallow: {_UNSHALLOW}" if repository.is_shallow() else "Compare them with two dots."
                raise InputError(f"{text}: this clone has no commit from which both descend. {remedy}")
        return cls(repository, old, new, os.path.relpath(os.path.realpath(path), repository.top))


def _commit(repository: Repository, name: str) -> str:
    done = repository.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    if done.returncode or done.stdout.startswith(b"^"):
        shallow = f" The clone is shallow: {_UNSHALLOW}" if repository.is_shallow() else ""
        raise InputError(f"{name}: is no commit that {repository.top} has. Check the name, or fetch it.{shallow}")
    return done.stdout.decode().strip()


@contextmanager
def checked_out(revisions: Revisions) -> Iterator[tuple[Tree, Tree]]:
    """The old and the new tree, with the files that changed and those that may serve the same calls.

    A change outside `revisions.path` is not looked at, so both trees have it.
    """
    repository = revisions.repository
    before, after = (repository.files_in(commit, revisions.path) for commit in (revisions.old, revisions.new))
    if not (before or after):
        raise InputError(
            f"{revisions.path}: is in neither revision. Check the path; a submodule is a clone of its own."
        )
    changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path) and may_be_logic(path))
    is_file = revisions.path in before or revisions.path in after
    root = _root(changed, posixpath.dirname(revisions.path) or "." if is_file else revisions.path)
    changed = [path for path in changed if Path(path).is_relative_to(root)]
    with TemporaryDirectory(prefix="tunemerge-") as scratch:
        old, new = (
            _Checkout(repository, commit, Path(scratch, side), root)
            for commit, side in ((revisions.old, "old"), (revisions.new, "new"))
        )
        for path in changed:
            added = [side.add(path, own[path]) for side, own in ((old, before), (new, after)) if path in own]
            if not all(added):  # with one version, the file would seem to come or go
                old.remove(path)
                new.remove(path)
        if headers := old.headers | new.headers:
            for path, stored in repository.files_in(revisions.new, root).items():
                is_left = may_be_logic(path) and path not in changed
                if is_left and may_serve(posixpath.relpath(path, root), headers):
                    new.add(path, stored)
                    old.copy(path, new)
            for side in (old, new):
                side.add_surroundings(old.custom_kernels | new.custom_kernels)
        yield old.tree, new.tree


def _root(changed: Iterable[str], folder: str) -> str:
    """The folder that a build reads. It may lie round the user's folder, or within it."""
    roots = sorted({found[0] for path in changed if (found := _TREE_OF_A_BUILD.match(path))})
    if len(roots) > 1:
        raise InputError(f"The change is to logic of several builds: {listed(roots, _TREES_NAMED)}. Give one as PATH.")
    return roots[0] if roots else folder


def may_serve(path: str, headers: Iterable[Header]) -> bool:
    """Whether a file of the tree may get the calls that one of these headers was tuned for.

    To ask its own header would be to read it. So it is ruled out only by what its path says, if that is upstream's.
    """
    folder, name = posixpath.split(path)
    found = _LOGIC_NAME.match(name)
    if not found:
        return True
    spelt = architectures_in(folder)[-1:] or architectures_of_schedule(found["schedule"])
    architectures = set(map(without_revision, spelt))
    transposes = (found["a"] == "lik", found["b"] == "jlk")
    types = (_types_in(found["input"]).a, _types_in(found["types"]).output)

    def fits(header: Header) -> bool:
        architecture, own_transposes, own_types = _subject_of(header)
        return (
            own_transposes == transposes
            and (architecture in architectures or not architectures)
            and all(own == without_fnuz(said) for own, said in zip(own_types, types, strict=True) if own and said)
            and not target_for(header).reason_to_leave_out(path, header, "lazy")
        )

    return any(map(fits, headers))


@cache
def _types_in(letters: str | None) -> Types:
    with suppress(ValueError):
        return parse_types(letters or "")
    return Types("", "")


@cache
def _subject_of(header: Header) -> tuple[str, tuple[bool, bool], list[str | None]]:
    """What a file's name would say of a header: its architecture, its transposes, and the types of A and the output."""
    problem = resolve(header.problem, header.dialect)
    known = TENSILE if header.dialect == "tensile" else TENSILELITE
    codes = (halves_of(problem.get("DataTypeA", problem["DataType"]), header.dialect)[0], problem["DestDataType"])
    return (
        without_revision(plain_architecture(header.architecture)),
        (bool(problem["TransposeA"]), bool(problem["TransposeB"])),
        [without_fnuz(known[code].name) if code < len(known) else None for code in codes],
    )


class _Checkout:
    """Some files of one commit, at their paths in a folder of ours."""

    def __init__(self, repository: Repository, commit: str, folder: Path, root: str) -> None:
        self._repository, self._commit, self._folder, self._root = repository, commit, folder, root
        self._faults: list[str] = []
        self.headers: set[Header] = set()  # of the logic that was added
        self.custom_kernels: set[str] = set()  # the names that it spells
        (folder / root).mkdir(parents=True)

    @property
    def tree(self) -> Tree:
        return Tree(str(self._folder / self._root), self._name_of(self._root), self._faults)

    def _name_of(self, path: str) -> str:
        return f"{self._commit[:_DIGITS_SHOWN]}:{path}"

    def add(self, path: str, stored: Stored) -> bool:
        """Whether the file could be had."""
        try:
            if stored.is_link:
                raise InputError("is a symbolic link, which is not followed in git. Compare two checkouts.")
            data = self._repository.blob(stored.blob)
        except InputError as error:
            self._faults.append(f"{self._name_of(path)}: {error}")
            return False
        if files.is_yaml(path):
            if not ("Cijk_" in posixpath.basename(path) or looks_like_logic(data)):
                return True  # a repository's other YAML may be anything
            self.custom_kernels.update(map(bytes.decode, _CUSTOM_KERNEL.findall(data)))
            with suppress(InputError):  # the comparison reports it
                if header := peek(data, path):
                    self.headers.add(header)
        files.write_atomically(self._folder / path, data)
        return True

    def remove(self, path: str) -> None:
        (self._folder / path).unlink(missing_ok=True)

    def copy(self, path: str, other: "_Checkout") -> None:
        if (other._folder / path).exists():
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            files.link_or_copy(other._folder / path, self._folder / path)

    def add_surroundings(self, custom_kernels: set[str]) -> None:
        """Adds what `checkout_version` and `CustomKernels.find` look for round a tree."""
        root = Path(self._root)
        versions = [(folder / "CMakeLists.txt").as_posix() for folder in (root, *root.parents)]
        folders = [(folder / place).as_posix() for folder in root.parents for place in FOLDERS_IN_A_CHECKOUT]
        for path, stored in self._repository.files_in(self._commit, *versions, *folders).items():
            if path in versions or posixpath.basename(path).removesuffix(".s") in custom_kernels:
                self.add(path, stored)
