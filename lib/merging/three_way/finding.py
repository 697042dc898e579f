"""Finding the files of an edit, where a file that is overlooked would count as removed."""

import filecmp
import os
import posixpath
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.logic import tree
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.three_way.pairing import FileEdit, counterpart, pair_edits
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import listed

_FILES_NAMED = 5
_FOLDERS_KEPT = 2  # of a single file's path: those of its hardware and of its kind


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
    note = f"Not logic, so its changes are not brought over: {listed(passed_over, _FILES_NAMED)}."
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
