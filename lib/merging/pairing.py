"""Which base file each partial belongs to, or where it goes as a new file."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec import Struct

from tunemerge.gemm.problem import describe
from tunemerge.logic.headers import header_differences, header_key
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.folders import folder_for
from tunemerge.merging.source import SETTING_FOR, Incoming
from tunemerge.util.errors import InputError


class Pair(Struct, frozen=True):
    path: str  # in the base tree
    base: LogicFile | None
    partials: list[Incoming]

    @property
    def header(self) -> Header:
        return (self.base or self.partials[0].file).header

    @property
    def size(self) -> int:
        return sum(each.file.size for each in self.partials) + (self.base.size if self.base else 0)


def pair(
    base: Sequence[LogicFile], partials: Sequence[Incoming], other_paths: Collection[str] = ()
) -> tuple[list[Pair], dict[str, list[str]]]:
    """The files to merge, in order of path, and the faults of each partial (by its path) that has no place.

    `other_paths` are the base's files that are not readable logic. A new file must not take their place.
    """
    by_key, by_name = defaultdict(list), defaultdict(list)
    for file in base:
        by_key[header_key(file.header)].append(file)
        by_name[_yaml_name(file.path)].append(file)
    pairs: dict[str, Pair] = {}
    homeless = defaultdict(list)
    faults: dict[str, list[str]] = {}
    for partial in partials:
        file = partial.file
        try:
            if candidates := by_key.get(header_key(file.header)):
                owner = _closest(file, candidates)
                pairs.setdefault(owner.path, Pair(owner.path, owner, [])).partials.append(partial)
            else:
                _require_stated_hardware(partial, by_name[_yaml_name(file.path)])
                _require_same_dialect(file, base)
                homeless[header_key(file.header)].append(partial)
        except InputError as error:
            faults[file.path] = list(error.faults)
    taken = {file.path.lower(): file for file in base}
    new_files = [(_new_path(group, base), group) for group in homeless.values()]
    for path, group in sorted(new_files, key=_by_path):
        if other := taken.get(path.lower()):
            faults |= {partial.file.path: [_path_taken(partial.file, path, other)] for partial in group}
        elif blocked := [other for other in other_paths if posixpath.basename(other) == posixpath.basename(path)]:
            fault = f"may belong to {blocked[0]}, which is not readable logic. Mend that file first."
            faults |= {partial.file.path: [f"{partial.file.location}: {fault}"] for partial in group}
        else:
            taken[path.lower()] = group[0].file
            pairs[path] = Pair(path, None, group)
    return [pairs[path] for path in sorted(pairs)], faults


def _by_path(entry: tuple[str, list[Incoming]]) -> tuple[str, str]:
    return entry[0], min(partial.file.digest for partial in entry[1])


def _closest(partial: LogicFile, candidates: list[LogicFile]) -> LogicFile:
    """Among files with the partial's header, the name decides, and then the folders from the innermost out."""
    name, *folders = reversed(partial.path.split("/"))

    def likeness(file: LogicFile) -> tuple[bool, int, bool]:
        own_name, *own_folders = reversed(file.path.split("/"))
        shared = len(posixpath.commonprefix([folders, own_folders]))
        return _yaml_name(own_name) == _yaml_name(name), shared, own_folders == folders

    best = max(map(likeness, candidates))
    closest = [file for file in candidates if likeness(file) == best]
    if len(closest) > 1:
        raise InputError(
            f"{partial.location}: fits {len(closest)} base files with the same header "
            f"({', '.join(file.path for file in closest[:4])}). Give it the name and the folder of the one it is for."
        )
    return closest[0]


def _require_stated_hardware(partial: Incoming, namesakes: list[LogicFile]) -> None:
    for other in namesakes:
        differences = header_differences(partial.file.header, other.header)
        settings = [SETTING_FOR[field] for field in differences if field in SETTING_FOR]
        unstated = [setting for setting in settings if getattr(partial.settings, setting) is None]
        if unstated and differences.keys() <= SETTING_FOR.keys():
            raise InputError(
                f"{partial.file.location}: differs from {other.path} only in its hardware ({describe(differences)}). "
                f"State {' and '.join(unstated)} for its source (the option --{unstated[0].replace('_', '-')}): "
                "the base's value to merge it there, or its own (`any` for none) to make it a new file."
            )


def _require_same_dialect(partial: LogicFile, base: Sequence[LogicFile]) -> None:
    if base and all(file.header.dialect != partial.header.dialect for file in base):
        raise InputError(
            f"{partial.location}: is {partial.header.dialect} logic, and the base is {base[0].header.dialect} logic. "
            "Merge it into the tree of its own library."
        )


def _path_taken(partial: LogicFile, path: str, other: LogicFile) -> str:
    return (
        f"{partial.location}: belongs to no base file, and its place {path} is taken by a file with another header "
        f"({describe(header_differences(partial.header, other.header))}). If the two are meant to be merged, correct "
        "the header or state `kind` for its source; if not, rename the partial."
    )


def _yaml_name(path: str) -> str:
    """The name of a partial in a tree. Upstream's build reads only files that end in .yaml."""
    return posixpath.splitext(posixpath.basename(path))[0] + ".yaml"


def _new_path(group: list[Incoming], base: Sequence[LogicFile]) -> str:
    name = min(_yaml_name(partial.file.path) for partial in group)
    schedule = min(partial.file.header.schedule for partial in group)
    return posixpath.join(folder_for(group[0].file.header, schedule, base), name)
