"""Finding the files of an edit, and which of the base, of the edited copy and of its ancestor are one file."""

import filecmp
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.logic import tree
from tunemerge.logic.headers import header_key
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.folders import folders_of
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import listed

_Sign = Callable[[LogicFile], Hashable]
_FILES_NAMED = 4
_OVERLOOKED_NAMED = 5
_FOLDERS_KEPT = 2  # of a single file's path: those of its hardware and of its kind


class FileEdit(Struct, frozen=True):
    """One file that the edit changes, adds, removes or renames. None stands for a version that lacks it."""

    path: str  # where the edit puts it in the base's tree. It differs from `base.path` for a rename
    base: LogicFile | None
    edited: LogicFile | None
    old: LogicFile | None
    is_renamed_by_both: bool = False

    @property
    def size(self) -> int:
        return sum(file.size for file in (self.base, self.edited, self.old) if file)


def _path(file: LogicFile) -> Hashable:
    return file.path


def _digest(file: LogicFile) -> Hashable:
    return file.digest


def _name(file: LogicFile) -> Hashable:
    return posixpath.basename(file.path), file.header.architecture, file.header.cu_count, file.header.kind


def _header(file: LogicFile) -> Hashable:
    return header_key(file.header)


def _name_and_header(file: LogicFile) -> Hashable:
    return _name(file), _header(file)


def _name_and_digest(file: LogicFile) -> Hashable:
    return _name(file), file.digest


def _folder_name_and_header(file: LogicFile) -> Hashable:
    return folders_of(file.path)[-1:], _name_and_header(file)


def _last_folders_and_name(file: LogicFile) -> Hashable:
    return folders_of(file.path)[-2:], _name(file)


_SURE_SIGNS = (_path, _name_and_digest, _digest, _folder_name_and_header, _name_and_header)


def _follow(before: Iterable[LogicFile], after: Iterable[LogicFile], signs: Iterable[_Sign]) -> dict[str, LogicFile]:
    """What became of each file, by its path. The first sign that it shares with one file, and no third, decides."""
    left = {file.path: file for file in before}, {file.path: file for file in after}
    found = {}
    for sign in signs:
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, own in enumerate(left):
            for path, file in own.items():
                groups[sign(file)][side].append(path)
        for first, second in groups.values():
            if len(first) == len(second) == 1:
                found[left[0].pop(first[0]).path] = left[1].pop(second[0])
    return found


def counterpart(file: LogicFile, others: Iterable[LogicFile]) -> LogicFile | None:
    """The one file among these that is another version of it."""
    return _follow([file], others, (_last_folders_and_name, *_SURE_SIGNS[1:], _header, _name)).get(file.path)


def later_versions(old: Iterable[LogicFile], new: Iterable[LogicFile]) -> dict[str, LogicFile]:
    """What became of each old file that is not gone, by its path. It may have been renamed."""
    return _follow(old, new, (*_SURE_SIGNS, _header, _name))


def pair_edits(base: Sequence[LogicFile], edited: Sequence[LogicFile], old: Sequence[LogicFile]) -> list[FileEdit]:
    """The files that differ between `old` and `edited`, in order of path. Those two may be part of a tree."""
    successors = later_versions(old, edited)
    prefix = _prefix(_follow(old, base, _SURE_SIGNS))
    in_base = _follow_within(prefix, old, base)
    taken = {file.path for file in in_base.values()}
    others = [file for file in base if file.path not in taken]
    places = _PathMap(prefix, in_base)
    edits = []
    for file in old:
        successor, own = successors.get(file.path), in_base.get(file.path)
        if successor and (successor.path, successor.digest) == (file.path, file.digest):
            continue
        if own is None:
            _require_no_lookalike(file, others)
        path = own.path if own else places.of(file.path)
        is_renamed_by_both = False
        if successor and successor.path != file.path:
            path = places.of(successor.path)
            is_renamed_by_both = own is not None and own.path not in (path, places.of(file.path))
        edits.append(FileEdit(path, own, successor, file, is_renamed_by_both))
    continued = {file.path for file in successors.values()}
    new = [file for file in edited if file.path not in continued]
    twins = _follow_within(prefix, new, others, (_name_and_digest, _folder_name_and_header))
    at_path = {file.path: file for file in others}
    for file in new:
        twin = twins.get(file.path) or at_path.get(places.of(file.path))
        edits.append(FileEdit(twin.path if twin else places.of(file.path), twin, file, None))
    _require_free_paths(edits, base)
    return sorted(edits, key=lambda edit: edit.path)


def _prefix(in_base: dict[str, LogicFile]) -> str:
    """The folder of the base that the edited copy stands for, with its slash."""
    found = (file.path.removesuffix(path) for path, file in in_base.items() if f"/{file.path}".endswith(f"/{path}"))
    return max(counts := Counter(found), key=lambda prefix: (counts[prefix], -len(prefix)), default="")


def _follow_within(
    prefix: str,
    files: Sequence[LogicFile],
    base: Sequence[LogicFile],
    signs: Sequence[_Sign] = (*_SURE_SIGNS[1:], _header, _name),
) -> dict[str, LogicFile]:
    at_path = {file.path: file for file in base}
    found = {file.path: at_path[prefix + file.path] for file in files if prefix + file.path in at_path}
    taken = {file.path for file in found.values()}
    rest = (file for file in files if file.path not in found)
    return found | _follow(rest, (file for file in base if file.path not in taken), signs)


class _PathMap:
    """Where a path of the edited copy lies in the base, which may have moved whole folders since."""

    def __init__(self, prefix: str, in_base: dict[str, LogicFile]) -> None:
        self._prefix = prefix
        self._moves: dict[str, set[str]] = defaultdict(set)
        for path, file in in_base.items():
            self._moves[posixpath.dirname(path)].add(posixpath.dirname(file.path))

    def of(self, path: str) -> str:
        folder, name = posixpath.split(path)
        new_folders = self._moves.get(folder, set())
        return posixpath.join(*new_folders, name) if len(new_folders) == 1 else self._prefix + path


def _require_no_lookalike(file: LogicFile, others: Sequence[LogicFile]) -> None:
    """Refuses a file that the base seems to lack, if it may be one of several that cannot be told apart."""
    alike = [other.path for other in others if _name_and_header(other) == _name_and_header(file)]
    if alike:
        raise InputError(
            f"{file.name}: fits {listed(alike, _FILES_NAMED)} in the base, and so may another file. "
            "Give the edited copy and its ancestor the folders that they have in the base."
        )


def _require_free_paths(edits: Sequence[FileEdit], base: Sequence[LogicFile]) -> None:
    # A file that the edit removes stays if the base has changed it and gets its way.
    involved = {
        edit.base.path
        for edit in edits
        if edit.base and (edit.edited or (edit.old and edit.old.digest == edit.base.digest))
    }
    taken = {file.path for file in base} - involved
    for edit in edits:
        if edit.edited and edit.path in taken:
            raise InputError(
                f"{edit.edited.name}: belongs at {edit.path}, where the base has another file. Rename one of them."
            )
        if edit.edited:
            taken.add(edit.path)


class _Tree(NamedTuple):
    logic: list[LogicFile]
    others: dict[str, str]  # the paths and locations of all other files

    @classmethod
    def at(cls, root: str) -> "_Tree":
        faults = Faults()
        logic = tree.scan(root, faults, allow_retired=True)
        if os.path.isfile(root):
            faults.raise_any()
        known = {file.path for file in logic}
        return cls(logic, {path: location for path, location in files.list_files(root).items() if path not in known})


def find_edits(base: str, edited: str, old: str) -> tuple[list[FileEdit], list[str]]:
    """The edits between files or folders, and notes. A single edited file never removes or renames one."""
    trees = base_tree, edited_tree, old_tree = _Tree.at(base), _Tree.at(edited), _Tree.at(old)
    if os.path.isfile(edited):
        return _edits_of_one_file(os.path.isfile(base), os.path.isfile(old), *trees), []
    if file := next(filter(os.path.isfile, (base, old)), None):
        raise InputError(f"{file}: is one file, and the edited copy {edited} is a folder. Give folders for all three.")
    if not (edited_tree.logic or old_tree.logic or edited_tree.others or old_tree.others):
        raise InputError(f"Neither {edited} nor {old} holds logic files (*.yaml). Check the paths.")
    passed_over = _other_changes(edited_tree, old_tree)
    edits = pair_edits(base_tree.logic, edited_tree.logic, old_tree.logic)
    _require_readable(edits, base_tree)
    note = f"Not logic, so its changes are not brought over: {listed(passed_over, _OVERLOOKED_NAMED)}."
    return edits, [note] if passed_over else []


def _edits_of_one_file(is_one_base: bool, is_one_old: bool, base: _Tree, edited: _Tree, old: _Tree) -> list[FileEdit]:
    file = edited.logic[0]
    file = replace(file, path="/".join(os.path.abspath(file.location).split("/")[-_FOLDERS_KEPT - 1 :]).lstrip("/"))
    ancestor = old.logic[0] if is_one_old else counterpart(file, old.logic)
    own = base.logic[0] if is_one_base else ancestor and counterpart(replace(ancestor, path=file.path), base.logic)
    if not (ancestor and own):
        where = "the base" if ancestor else "the folder of its ancestor"
        raise InputError(f"{file.location}: fits no single readable file in {where}. Name that file itself.")
    return [FileEdit(own.path, own, file, ancestor)]


def _other_changes(edited: _Tree, old: _Tree) -> list[str]:
    """The other files that differ. One that is logic, or has been, is bad input."""
    logic_paths = {file.path for file in (*edited.logic, *old.logic)}
    faults, changed = Faults(), []
    for path in sorted({*edited.others, *old.others}):
        locations = [own.others[path] for own in (edited, old) if path in own.others]
        if len(locations) == 2 and filecmp.cmp(locations[0], locations[1], shallow=False):
            continue
        changed.append(path)
        for location in filter(files.is_yaml, locations):
            if tree.scan_files({path: location}, faults, allow_retired=True) == [] and path in logic_paths:
                faults.messages.append(f"{location}: is not whole logic, as its other version is. Restore it.")
    faults.raise_any()
    return changed


def _require_readable(edits: list[FileEdit], base: _Tree) -> None:
    names = {posixpath.basename(edit.path) for edit in edits if edit.base is None}
    if blocked := [location for path, location in base.others.items() if posixpath.basename(path) in names]:
        raise InputError(*(f"{each}: is not readable logic, and the edit may be for it. Mend it." for each in blocked))
