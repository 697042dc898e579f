"""Which files a build writes, which logic goes into each, and under which indices."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler.unit import Summary
from tunemerge.gemm.hardware import FALLBACK, without_revision
from tunemerge.library import file_names
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Layout, Target
from tunemerge.util.errors import InputError

Role = Literal["whole", "master", "part", "mapping", "benchmark"]
_ARCHITECTURE_SHIFT = 18
_MAX_NAME_BYTES = 255
_SHARED_MAPPING_STEM = "TensileLiteLibrary_lazy_Mapping"


class Member(Struct):
    """A logic file in a library: the index of each of its solutions, and in the lazy layout its part."""

    file: LogicFile
    indices: list[int]
    part: str = ""


class PlannedFile(Struct):
    """One file of the library."""

    path: str
    role: Role
    members: list[Member]

    @property
    def holds_solutions(self) -> bool:
        return self.role not in ("master", "mapping")

    @property
    def indices(self) -> list[int]:
        """Those of the solutions in the file itself."""
        return [index for member in self.members for index in member.indices] if self.holds_solutions else []

    @property
    def weight(self) -> int:
        return sum(member.file.size for member in self.members) if self.holds_solutions else 0


def choose_files(
    tree: Iterable[LogicFile], target: Target, layout: Layout, architectures: Sequence[str] | None
) -> tuple[list[LogicFile], list[str]]:
    """The files that upstream's build would read, and a note on each that stays out or has a caveat."""
    if layout not in target.layouts:
        raise InputError(f"The target {target.name} has no {layout} layout. Use one of {', '.join(target.layouts)}.")
    chosen, notes = [], []
    for file in _for_architectures(list(tree), architectures):
        header = file.header
        if reason := target.reason_to_leave_out(file.path, header, layout):
            notes.append(f"{file.path}: not in the library: {reason}.")
        elif header.quoted_architecture:
            # A build that numbers as it merges takes the quoted text for an architecture of its own.
            # The file then takes indices and shapes names, even where it is in no output.
            is_read = target.numbering == "as-merged" and not architectures
            if is_read:
                chosen.append(replace(file, header=replace(header, cu_count=None, is_apu=None)))
            fate = f"built as plain {header.architecture}" if is_read and layout == "merged" else "not in the library"
            notes.append(
                f"{file.path}: {fate}, as in upstream's build, because its architecture is in quotes. "
                "Remove the quotes, or run `tunemerge check --fix`, and rebuild the kernels."
            )
        elif header.architecture == FALLBACK and target.numbering == "as-merged":
            raise InputError(f"{file.location}: the target {target.name} has no fallback logic. Remove the file.")
        else:
            chosen.append(file)
            if caveat := target.kind_caveats.get(header.kind):
                notes.append(f"{file.path}: {caveat}.")
    return chosen, notes


def consequence_of_leaving_out(*, is_fitted: bool) -> str:
    """What a library lacks for a logic file that cannot go into it."""
    if is_fitted:
        return "The library has what is installed for it, and none of its changes."
    return "The library lacks its tables and kernels, so other logic serves its calls, or none does."


def _for_architectures(tree: list[LogicFile], names: Sequence[str] | None) -> list[LogicFile]:
    """A name means just that silicon revision. A plain one that no file has means whichever revision there is."""
    if not names:
        return tree
    unmatched = set(names) - {file.header.revision for file in tree}
    return [
        file for file in tree if file.header.revision in (*names, FALLBACK) or file.header.architecture in unmatched
    ]


def part_name(file: LogicFile, target: Target) -> str:
    """It spells text from the header, which must not lead out of the library's folder."""
    name = target.part_name(file.header)
    if "/" in name or "\0" in name or len((name + file_names.COMPRESSED_ENDING).encode()) > _MAX_NAME_BYTES:
        raise InputError(
            f"{file.location}: its header gives the part {name!r}, which no file can be named. "
            "Restore its metric and problem type as tuning wrote them."
        )
    return name


def plan_outputs(
    chosen: Sequence[LogicFile],
    summaries: Mapping[str, Summary],
    target: Target,
    layout: Layout,
    architectures: Sequence[str] | None,
    compress: bool,
) -> list[PlannedFile]:
    ending = file_names.ending(compress)
    members = [Member(file, [], part_name(file, target) if layout == "lazy" else "") for file in chosen]
    if layout in ("merged", "benchmark"):
        _number_as_merged(members, summaries, root_of=lambda member: "")
        return [PlannedFile(file_names.MERGED_STEM + ending, "whole" if layout == "merged" else "benchmark", members)]
    outputs: dict[str, PlannedFile] = {}  # by path, since architectures may share their fallback parts
    roots = _numbered_roots(members, summaries, target, architectures)
    for architecture, own in roots.items():
        folder = f"{architecture}/" if target.folder_per_architecture else ""
        for stem, role, inside in _files_of(architecture, own, target, layout):
            path = folder + stem + ending
            outputs[path] = PlannedFile(path, role, inside)
    if layout == "lazy" and roots and target.has_mapping_file and not target.folder_per_architecture:
        path = _SHARED_MAPPING_STEM + ending
        outputs[path] = PlannedFile(path, "mapping", [member for own in roots.values() for member in own])
    return [outputs[path] for path in sorted(outputs)]


def _files_of(
    architecture: str, members: list[Member], target: Target, layout: Layout
) -> Iterator[tuple[str, Role, list[Member]]]:
    """The stem, the role and the members of each file of one architecture's library."""
    if layout == "per-arch":
        yield file_names.per_architecture_stem(architecture), "whole", members
        return
    parts = defaultdict(list)
    for member in members:
        parts[member.part].append(member)
    for stem, inside in parts.items():
        yield stem, "part", inside
    yield file_names.master_stem(architecture), "master", members
    if target.has_mapping_file and target.folder_per_architecture:
        yield file_names.mapping_stem(architecture), "mapping", members


def _numbered_roots(
    members: list[Member], summaries: Mapping[str, Summary], target: Target, architectures: Sequence[str] | None
) -> dict[str, list[Member]]:
    """Gives every member its indices, and returns the members of each architecture's library."""
    roots: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        if not member.file.header.quoted_architecture:
            roots[member.file.header.architecture].append(member)
    if target.numbering == "as-merged":
        _number_as_merged(members, summaries, root_of=_architecture_as_written)
    elif target.numbering == "by-architecture":
        for name, own in roots.items():
            _count_up(own, summaries, _first_index(name))
    if fallback := roots.pop(FALLBACK, []):
        revisions = {member.file.header.revision for member in members}  # these have their roots already
        for name in {*roots, *(set(architectures or target.fallback_architectures) - revisions)}:
            if target.numbering == "by-name":
                roots[name] += [_copy_for(name, member) for member in fallback]
            else:
                roots[name] += fallback
    if target.numbering == "by-name":
        ordered = [member for name in sorted(roots) for member in sorted(roots[name], key=lambda member: member.part)]
        _count_up(ordered, summaries, 0)
    return dict(roots)


def _architecture_as_written(member: Member) -> str:
    return member.file.header.quoted_architecture or member.file.header.architecture


def _first_index(architecture: str) -> int:
    if architecture == FALLBACK:
        return 0
    return int(without_revision(architecture)[len("gfx") :], 16) << _ARCHITECTURE_SHIFT


def _copy_for(architecture: str, fallback: Member) -> Member:
    """Fallback logic with a part and indices of the architecture's own."""
    return Member(fallback.file, [], f"{fallback.part}_{architecture}" if fallback.part else "")


def _count_up(members: Iterable[Member], summaries: Mapping[str, Summary], start: int) -> int:
    for member in members:
        member.indices = list(range(start, start + len(summaries[member.file.path].stored_indices)))
        start += len(member.indices)
    return start


def _number_as_merged(
    members: list[Member], summaries: Mapping[str, Summary], root_of: Callable[[Member], str]
) -> None:
    """A root's first file keeps its stored indices. Later ones go on from a counter that all roots share."""
    ends: dict[str, int] = {}
    counter = 0
    for member in members:
        root = root_of(member)
        if root in ends:
            counter = _count_up([member], summaries, max(counter, ends[root]))
            ends[root] = counter
        else:
            member.indices = _without_repeats(summaries[member.file.path].stored_indices)
            ends[root] = max(member.indices, default=-1) + 1


def _without_repeats(stored: list[int | None]) -> list[int]:
    """An index that is missing or taken gives way to a new one, past the highest."""
    highest = max((index for index in stored if index is not None), default=-1)
    indices: dict[int, None] = {}
    for index in stored:
        if index is None or index in indices:
            highest += 1
            index = highest
        indices[index] = None
    return list(indices)
