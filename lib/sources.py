"""Finding the partial results that a list of folders and globs stands for."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tunemerge.errors import Faults, InputError
from tunemerge.files import is_yaml
from tunemerge.tree import is_folded_copy, list_yaml

_WILDCARD = re.compile(r"[*?[]")


class Found(NamedTuple):
    label: str  # its path below the folder that holds all sources, so that it is the same wherever they lie
    location: str
    source: int  # its number in the list


class Sources(NamedTuple):
    files: list[Found]
    notes: list[str]
    root: str


def find_partials(patterns: Sequence[str], faults: Faults, *, outside: str | None = None) -> Sources:
    """A file that several sources hold belongs to the narrowest. Nothing under `outside` counts."""
    folders: list[tuple[str, int]] = []
    anchors, notes = [], []
    for number, pattern in enumerate(patterns):
        with faults.collect():
            anchor, matches = _expand(pattern)
            anchors.append(anchor)
            folders += [(os.path.abspath(match), number) for match in matches]
            if not matches:
                notes.append(f"The glob of source {number + 1} matches nothing tonight.")
    root = os.path.commonpath(anchors) if anchors else ""
    found: dict[str, Found] = {}
    for folder, number in sorted(folders, key=lambda entry: (-len(entry[0]), entry[0])):
        with faults.collect():
            for location in list_yaml(folder).values():
                if not (outside and location.startswith(outside + os.sep) and not folder.startswith(outside + os.sep)):
                    label = os.path.relpath(location, root).replace(os.sep, "/")
                    found.setdefault(os.path.realpath(location), Found(label, _as_typed(location), number))
    files = sorted(found.values())
    return Sources(files, notes + _silent_tasks([folder for folder, _ in folders], files, root), root)


def _as_typed(location: str) -> str:
    relative = os.path.relpath(location)
    return location if relative.startswith("..") else relative


def _expand(pattern: str) -> tuple[str, list[str]]:
    """The folder in which a source lies, and what it matches."""
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern):
        return os.path.abspath(pattern if os.path.isdir(pattern) else os.path.dirname(pattern)), [pattern]
    anchor = os.path.dirname(_WILDCARD.split(pattern)[0]) or "."
    if not _WILDCARD.search(pattern) or not os.path.isdir(anchor):
        raise InputError(f"{pattern}: no such folder or file of partial results. Check the path.")
    matches = glob.glob(pattern, recursive=True)
    if "Final" not in Path(pattern).parts:
        matches = [each for each in matches if not any(map(is_folded_copy, (Path(each), Path(each).parent)))]
    return os.path.abspath(anchor), [each for each in matches if os.path.isdir(each) or is_yaml(each)]


def _silent_tasks(folders: Iterable[str], files: Sequence[Found], root: str) -> list[str]:
    """A cluster run lists its tasks in Tasks/, and each should return logic under Results/."""
    paths = [Path(root, file.label) for file in files]
    runs = {Path(folder).parent for folder in folders if Path(folder).name == "Results"} | set(map(Path, folders))
    runs |= {parent.parent for path in paths for parent in path.parents if parent.name in ("Results", "Tasks")}
    notes = []
    for run in sorted(runs):
        entries = (run / "Tasks").glob("[!.]*")
        tasks = sorted(
            {entry.name if entry.is_dir() else entry.stem for entry in entries if entry.is_dir() or is_yaml(entry.name)}
        )
        silent = [task for task in tasks if not any((run / "Results" / task).glob("3_LibraryLogic/*.y*ml"))]
        if silent:
            where = os.path.relpath(run / "Tasks", root).removeprefix("../")
            notes.append(f"{len(silent)} of {len(tasks)} tasks in {where} returned no logic: {', '.join(silent)}.")
    return notes
