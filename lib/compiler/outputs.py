"""Which files a build writes, which logic goes into each, and under which indices."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler.unit import Summary
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Layout, Target
from tunemerge.util.errors import InputError

_FALLBACK = "fallback"
_ARCHITECTURE_SHIFT = 18
_MAX_NAME_BYTES = 255


class Member(Struct):
    file: LogicFile
    indices: list[int]
    part: str = ""


class Output(Struct):
    """One file of the library."""

    path: str
    role: Literal["whole", "master", "part", "mapping", "benchmark"]
    members: list[Member]

    @property
    def holds_solutions(self) -> bool:
        return self.role not in ("master", "mapping")

    @property
    def weight(self) -> int:
        return sum(member.file.size for member in self.members) if self.holds_solutions else 0


def choose_files(
    tree: Iterable[LogicFile], target: Target, layout: Layout, architectures: Sequence[str] | None
) -> tuple[list[LogicFile], list[str]]:
    """The files that upstream's build would read, and a note on each that stays out of the library."""
    if layout not in target.layouts:
        raise InputError(f"The target {target.name} has no {layout} layout. Use one of {', '.join(target.layouts)}.")
    chosen, notes = [], []
    for file in tree:
        header = file.header
        if architectures and header.architecture not in (*architectures, _FALLBACK):
            continue
        if reason := target.reason_to_leave_out(file.path, header, layout):
            notes.append(f"{file.path}: not in the library: {reason}.")
        elif header.quoted_architecture:
            # ROCm 6.4 reads such a file as an architecture of its own, which takes indices and shapes names.
            is_read = target.numbering == "as-merged" and not architectures
            if is_read:
                chosen.append(replace(file, header=replace(header, cu_count=None, is_apu=None)))
            fate = f"built as plain {header.architecture}" if is_read and layout == "merged" else "not in the library"
            notes.append(
                f"{file.path}: {fate}, as in upstream's build, because its architecture is in quotes. "
                "Remove the quotes, or run `tunemerge check --fix`, and rebuild the kernels."
            )
        elif header.architecture == _FALLBACK and target.numbering == "as-merged":
            raise InputError(f"{file.location}: the target {target.name} has no fallback logic. Remove the file.")
        else:
            chosen.append(file)
    return chosen, notes


def _part_name(file: LogicFile, target: Target) -> str:
    """It spells text from the header, which must not lead out of the library's folder."""
    name = target.part_name(file.header)
    if "/" in name or "\0" in name or len(f"{name}.dat.zlib".encode()) > _MAX_NAME_BYTES:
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
) -> list[Output]:
    ending = ".dat.zlib" if compress else ".dat"
    members = [Member(file, [], _part_name(file, target) if layout == "lazy" else "") for file in chosen]
    if layout in ("merged", "benchmark"):
        _number_as_merged(members, summaries, lambda member: "")
        return [Output(f"TensileLibrary{ending}", "whole" if layout == "merged" else "benchmark", members)]
    roots = _number(members, summaries, target, architectures)
    outputs: dict[str, Output] = {}
    for architecture, own in roots.items():
        folder = f"{architecture}/" if target.folder_per_architecture else ""
        if layout == "per-arch":
            planned = [Output(f"{folder}TensileLibrary_{architecture}{ending}", "whole", own)]
        else:
            parts = defaultdict(list)
            for member in own:
                parts[member.part].append(member)
            planned = [Output(f"{folder}{name}{ending}", "part", part) for name, part in parts.items()]
            planned.append(Output(f"{folder}TensileLibrary_lazy_{architecture}{ending}", "master", own))
            if target.has_mapping_file:
                planned.append(
                    Output(f"{folder}TensileLiteLibrary_lazy_{architecture}_Mapping{ending}", "mapping", own)
                )
        outputs |= {output.path: output for output in planned}
    return [outputs[path] for path in sorted(outputs)]


def _number(
    members: list[Member], summaries: Mapping[str, Summary], target: Target, architectures: Sequence[str] | None
) -> dict[str, list[Member]]:
    """Gives every member its indices, and returns the members of each architecture's library."""
    roots: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        if not member.file.header.quoted_architecture:
            roots[member.file.header.architecture].append(member)
    if target.numbering == "as-merged":
        _number_as_merged(members, summaries, lambda m: m.file.header.quoted_architecture or m.file.header.architecture)
    elif target.numbering == "by-architecture":
        for name, own in roots.items():
            _count_up(
                own, summaries, 0 if name == _FALLBACK else int(name[3:].partition("v")[0], 16) << _ARCHITECTURE_SHIFT
            )
    if fallback := roots.pop(_FALLBACK, []):
        for name in {*roots, *(architectures or target.fallback_architectures)}:
            own_copies = [Member(member.file, [], member.part and f"{member.part}_{name}") for member in fallback]
            roots[name] += own_copies if target.numbering == "by-name" else fallback
    if target.numbering == "by-name":
        ordered = [member for name in sorted(roots) for member in sorted(roots[name], key=lambda member: member.part)]
        _count_up(ordered, summaries, 0)
    return dict(roots)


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
            counter = ends[root] = _count_up([member], summaries, max(counter, ends[root]))
        else:
            member.indices = _without_repeats(summaries[member.file.path].stored_indices)
            ends[root] = max(member.indices, default=-1) + 1


def _without_repeats(stored: list[int | None]) -> list[int]:
    highest = max((index for index in stored if index is not None), default=-1)
    indices: dict[int, None] = {}
    for index in stored:
        if index is None or index in indices:
            index = highest = highest + 1
        indices[index] = None
    return list(indices)
