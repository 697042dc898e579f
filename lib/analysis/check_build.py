"""Checking logic by building it in memory, with the code that `compile` runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from tunemerge.analysis.findings import Code, Finding
from tunemerge.analysis.rows import Translated, row_findings
from tunemerge.compiler import branches
from tunemerge.compiler.outputs import Member, choose_files
from tunemerge.compiler.unit import translate
from tunemerge.library.nodes import NodeType
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import MALFORMED, NotCompilableError, Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import InputError


def by_part(tree: Sequence[LogicFile], target: Target) -> list[list[LogicFile]]:
    """The files in groups that go into one part of a library, and so must be checked together."""
    groups: dict[Hashable, list[LogicFile]] = defaultdict(list)
    for file in tree:
        try:
            key: Hashable = (file.header.revision, target.part_name(file.header))
        except (NotCompilableError, *MALFORMED):
            key = file.path
        groups[key].append(file)
    return list(groups.values())


def build_findings(
    part: Sequence[tuple[LogicFile, Logic]], target: Target, custom_kernels: CustomKernels
) -> Iterator[Finding]:
    """For one group of `by_part`, whose rows all have their solutions."""
    translated = []
    root = branches.Branch(NodeType.PROBLEM)
    for file, logic in part:
        file = replace(file, location=file.path, header=logic.header)
        try:
            if not choose_files([file], target, "lazy", None)[0] or logic.header.quoted_architecture:
                continue
            unit, _ = translate(replace(logic, path=file.path), target, custom_kernels)
            tables = branches.leaves(Member(file, list(range(len(logic.solutions)))), unit, target)
        except InputError as error:
            for fault in error.faults:
                yield Finding(file.path, Code.NOT_COMPILABLE, fault.removeprefix(f"{file.path}: "))
            continue
        try:
            for step, leaf in tables:
                root.add([step], leaf)
        except InputError as error:
            yield Finding(file.path, Code.COLLISION, str(error))
            continue
        translated.append(Translated(file, logic, unit))
    yield from row_findings(translated, target)
