"""Which base file each partial belongs to, or where it goes as a new file."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import describe, problem_key
from tunemerge.logic.headers import header_differences, header_key
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.folders import Folders, folder_for, folders_of, is_in_retune_run, shared_depth, yaml_name
from tunemerge.merging.runs import RETUNE_SUFFIX
from tunemerge.merging.source import BaseHardware, Incoming
from tunemerge.util.errors import InputError


def as_retuned(partial: Incoming, base: Sequence[LogicFile]) -> Incoming | None:
    """A partial in `a/x_retune/3_LibraryLogic` with the header of the base's `a/x.yaml`, if it can be for that file."""
    if not is_in_retune_run(partial.folders):
        return None
    *above, run, _ = partial.folders
    path = posixpath.join("/", *above, run.removesuffix(RETUNE_SUFFIX))
    same_name = [file for file in base if path.endswith(f"/{posixpath.splitext(file.path)[0]}")]
    home = max(same_name, key=lambda file: len(file.path), default=None)
    own = partial.file.header
    if home is None or not _could_come_from(own, home.header):
        return None
    kind = own.kind if home.header.kind == Kind.RANGE else home.header.kind  # a run gives sizes, and never ranges
    header = replace(home.header, kind=kind, version=own.version, format=own.format, problem=own.problem)
    file = replace(partial.file, header=header)
    if partial.settings.apply(file) != header:  # what its source states comes first
        return None
    return replace(partial, file=file, folders=folders_of(home.path))


def _could_come_from(own: Header, home: Header) -> bool:
    return (
        (own.dialect, own.revision) == (home.dialect, home.revision)
        and own.cu_count in (None, home.cu_count)
        and own.is_apu in (None, home.is_apu)
        and own.real_chips in ((), home.real_chips)
        and problem_key(own.problem, own.dialect) == problem_key(home.problem, home.dialect)
    )


class Paired(Protocol):
    """Partials with the table that they go into, whether that is a file, in memory, or installed."""

    @property
    def path(self) -> str: ...
    @property
    def header(self) -> Header: ...


class Unread(Paired, Protocol):
    @property
    def partials(self) -> Sequence[Incoming]: ...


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
    base: Sequence[LogicFile],
    partials: Sequence[Incoming],
    other_paths: Collection[str] = (),
    of_other_kinds: Collection[str] = (),
) -> tuple[list[Pair], dict[str, list[str]]]:
    """The files to merge, in order of path, and the faults of each partial (by its path) that has no place.

    `other_paths` are the base's files that are not readable logic. A new file must not take their place.
    Files `of_other_kinds` often share their names with other logic, so only their very paths are taken.
    """
    by_key = defaultdict(list)
    for file in base:
        by_key[header_key(file.header)].append(file)
    pairs: dict[str, Pair] = {}
    unplaced = defaultdict(list)
    hardware = BaseHardware(base)
    settled, faults = _settle(base, hardware, partials)
    for partial in settled:
        file = partial.file
        try:
            key = header_key(file.header)
            closest = _closest(partial, by_key[key])
            if len(closest) == 1:
                pairs.setdefault(closest[0].path, Pair(closest[0].path, closest[0], [])).partials.append(partial)
            elif closest:
                _require_a_place_beside(partial, closest, hardware.folders)
                unplaced[key, yaml_name(file.path)].append(partial)
            else:
                _require_same_dialect(file, base)
                unplaced[key, ""].append(partial)
        except InputError as error:
            faults[file.path] = list(error.faults)
    taken = {file.path.lower(): file for file in base}
    new_files = [(_new_path(group, base, hardware.folders), group) for group in unplaced.values()]
    for path, group in sorted(new_files, key=_by_path):
        if other := taken.get(path.lower()):
            faults |= {partial.file.path: [_path_taken(partial.file, path, other)] for partial in group}
        elif path.lower() in map(str.lower, of_other_kinds):
            fault = f"its place {path} is taken by logic of a kind that cannot be read. Leave it out, or rename it."
            faults |= {partial.file.path: [f"{partial.file.name}: {fault}"] for partial in group}
        elif blocked := [other for other in other_paths if posixpath.basename(other) == posixpath.basename(path)]:
            fault = f"may belong to {blocked[0]}, which is not readable logic. Mend that file first."
            faults |= {partial.file.path: [f"{partial.file.name}: {fault}"] for partial in group}
        else:
            taken[path.lower()] = group[0].file
            pairs[path] = Pair(path, None, group)
    return [pairs[path] for path in sorted(pairs)], faults


def pair_with(base: LogicFile, partials: Sequence[Incoming]) -> tuple[list[Pair], dict[str, list[str]]]:
    """Pairs the partials with a base that is one file. The merge itself refuses a partial with another header."""
    settled, faults = _settle([base], BaseHardware([base]), partials)
    return [Pair(base.path, base, settled)], faults


def _settle(
    base: Sequence[LogicFile], hardware: BaseHardware, partials: Sequence[Incoming]
) -> tuple[list[Incoming], dict[str, list[str]]]:
    settled, faults = [], {}
    for partial in partials:
        try:
            settled.append(as_retuned(partial, base) or hardware.settle(partial))
        except InputError as error:
            faults[partial.file.path] = list(error.faults)
    return settled, faults


def _by_path(entry: tuple[str, list[Incoming]]) -> tuple[str, str]:
    return entry[0], min(partial.file.digest for partial in entry[1])


def _closest(partial: Incoming, candidates: list[LogicFile]) -> list[LogicFile]:
    """The candidates most like the partial: the name decides, and then the folders from the innermost out."""
    name, folders = yaml_name(partial.file.path), folders_of(partial.file.path)

    def likeness(file: LogicFile) -> tuple[bool, int, bool]:
        own = folders_of(file.path)
        depth = max(shared_depth(folders, own), shared_depth(partial.folders, own))
        return yaml_name(file.path) == name, depth, own == folders

    best = max(map(likeness, candidates), default=None)
    return [file for file in candidates if likeness(file) == best]


def _require_a_place_beside(partial: Incoming, closest: list[LogicFile], folders: Folders) -> None:
    """Refuses a partial that fits several files, unless it is one more of them.

    AMD keeps dozens of FreeSize files with one header in a folder. In a copy of it, a new name is one more.
    """
    file = partial.file
    if yaml_name(closest[0].path) == yaml_name(file.path) or folders.home(partial.folders, file.header) is None:
        raise InputError(
            f"{file.name}: fits {len(closest)} base files with the same header "
            f"({', '.join(other.path for other in closest[:4])}). Give it the name and the folder of the one it is for."
        )


def _require_same_dialect(partial: LogicFile, base: Sequence[LogicFile]) -> None:
    if base and all(file.header.dialect != partial.header.dialect for file in base):
        raise InputError(
            f"{partial.name}: is {partial.header.dialect} logic, and the base is {base[0].header.dialect} logic. "
            "Merge it into the tree of its own library."
        )


def _path_taken(partial: LogicFile, path: str, other: LogicFile) -> str:
    return (
        f"{partial.name}: belongs to no base file, and its place {path} is taken by a file with another header "
        f"({describe(header_differences(partial.header, other.header))}). If the two are meant to be merged, correct "
        "the header or state `kind` for its source; if not, rename the partial."
    )


def _new_path(group: list[Incoming], base: Sequence[LogicFile], folders: Folders) -> str:
    header = group[0].file.header
    name = min(yaml_name(partial.file.path) for partial in group)
    schedule = min(partial.file.header.schedule for partial in group)
    usual_folders = [home for partial in group if (home := folders.home(partial.folders, header))]
    return posixpath.join(min(usual_folders) if usual_folders else folder_for(header, schedule, base), name)
