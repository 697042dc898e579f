"""Finding the faults of logic files, and mending those with one right answer."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tunemerge.analysis.findings import Code, Finding
from tunemerge.compiler import branches
from tunemerge.compiler.outputs import Member
from tunemerge.gemm.hardware import architectures_in, without_revision
from tunemerge.gemm.kind import MODEL_KINDS
from tunemerge.gemm.problem import problem_differences, problem_key
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.edit import edit_solution
from tunemerge.logic.headers import foreign_solutions
from tunemerge.logic.identity import NAME_KEYS, Identity
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.logic.references import used_positions
from tunemerge.logic.text.read import dangling_references
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.folders import folder_kind
from tunemerge.merging.prune import prune
from tunemerge.targets.base import NotCompilableError, Target
from tunemerge.targets.names import AUTO
from tunemerge.targets.registry import choose_target
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

_SHOWN = 6
_LABELS = frozenset({*NAME_KEYS, "SolutionIndex", "ProblemType"})
_NOT_A_FLAG = ("AssertAlphaValue", "AssertBetaValue")  # false means any value here, and 1 means one


def check_logic(logic: Logic, path: str) -> list[Finding]:
    """The faults of one file, which may have been loaded with `allow_dangling`."""
    dangling, foreign = dangling_references(logic), foreign_solutions(logic)
    findings = []
    for code, faults in ((Code.DANGLING_ROW, dangling), (Code.FOREIGN_SOLUTION, foreign)):
        if faults:
            more = f" ({len(faults) - 1} more like it.)" if len(faults) > 1 else ""
            findings.append(Finding(path, code, faults[0] + more, len(faults)))
    if logic.header.quoted_architecture:
        message = "the architecture is in quotes, so upstream's build leaves the file out. Remove the quotes."
        findings.append(Finding(path, Code.QUOTED_ARCHITECTURE, message, fixable=True))
    can_prune = not dangling and logic.header.kind not in MODEL_KINDS
    unused = sorted(set(range(len(logic.solutions))) - used_positions(logic))
    duplicates, equivalents, near_duplicates = _repeats(logic)
    for code, positions, what, fixable in (
        (Code.UNUSED_SOLUTION, unused, "that nothing refers to", can_prune),
        (Code.DUPLICATE_SOLUTION, duplicates, "that repeat an earlier one", can_prune),
        (Code.EQUIVALENT_SOLUTION, equivalents, "that mean the same as an earlier one", can_prune),
        (
            Code.NEAR_DUPLICATE,
            near_duplicates,
            "that differ from an earlier one only in derived or unknown keys",
            False,
        ),
        (Code.MISPLACED_INDEX, _misplaced(logic), "whose SolutionIndex is not their position", True),
    ):
        if positions:
            message = f"solutions {what}: {listed(positions, _SHOWN)}"
            findings.append(Finding(path, code, message, len(positions), fixable))
    if mixed := _mixed_types(logic):
        message = f"keys that are a bool in one solution and a number in another: {listed(list(mixed), _SHOWN)}"
        findings.append(Finding(path, Code.MIXED_TYPES, message, len(mixed), any(mixed.values())))
    return findings + list(_folder_findings(path, logic.header))


def fix(logic: Logic) -> Logic:
    """The smallest edit that mends each finding marked fixable."""
    if not dangling_references(logic):
        logic = prune(logic)
    right_types = {key: kind for key, kind in _mixed_types(logic).items() if kind}
    solutions = []
    for position, solution in enumerate(logic.solutions):
        params = solution.params
        changes = {key: kind(params[key]) for key, kind in right_types.items() if type(params.get(key)) in (bool, int)}
        solutions.append(edit_solution(solution, changes | {"SolutionIndex": position}))
    return replace(logic, header=replace(logic.header, quoted_architecture=None), solutions=tuple(solutions))


def _repeats(logic: Logic) -> tuple[list[int], list[int], list[int]]:
    """The solutions that repeat an earlier one: to the letter, in meaning, and in their tuning parameters."""
    tunable = solution_defaults(logic.header.dialect).keys() | {"MIWaveTile", "MIWaveGroup", "MIBlock"}
    seen: dict[Identity, list[Solution]] = {}
    tunings: set[Identity] = set()
    exact: list[int] = []
    equivalent: list[int] = []
    near: list[int] = []
    for position, kernel in enumerate(kernels_of(logic)):
        tuning = frozenset([item for item in kernel.identity if item[0] in tunable])
        earlier = seen.setdefault(kernel.identity, [])
        if earlier and _as_written(kernel.solution) in map(_as_written, earlier):
            exact.append(position)
            continue
        if earlier:
            equivalent.append(position)
        elif tuning and tuning in tunings:
            near.append(position)
        earlier.append(kernel.solution)
        tunings.add(tuning)
    return exact, equivalent, near


def _as_written(solution: Solution) -> set[tuple[str, type, Any]]:
    return {(key, type(value), value) for key, value in solution.params.items() if key not in _LABELS}


def _misplaced(logic: Logic) -> list[int]:
    return [at for at, solution in enumerate(logic.solutions) if solution.params.get("SolutionIndex") != at]


def _mixed_types(logic: Logic) -> dict[str, type | None]:
    """Each key of mixed type, with the type that it should have if that is known."""
    typed: set[tuple[str, type]] = set()
    for solution in logic.solutions:
        typed.update(zip(solution.params, map(type, solution.params.values()), strict=True))
    defaults = solution_defaults(logic.header.dialect)
    mixed: dict[str, type | None] = {}
    for key in sorted(key for key, kind in typed if kind is bool and (key, int) in typed and key not in _NOT_A_FLAG):
        is_a_count = any(solution.params.get(key, 0) not in (0, 1) for solution in logic.solutions)
        right_type = int if is_a_count else type(defaults.get(key))
        mixed[key] = right_type if right_type in (bool, int) else None
    return mixed


def _folder_findings(path: str, header: Header) -> Iterator[Finding]:
    for folder in path.split("/")[:-1]:
        claims: list[tuple[Code, str, str]] = []  # what the folder says, and what the header does
        if kind := folder_kind(folder):
            claims.append((Code.FOLDER_KIND, kind, header.kind))
        if folder.startswith("gfx") and (named := architectures_in(folder)):
            claims.append((Code.FOLDER_HARDWARE, without_revision(named[0]), without_revision(header.architecture)))
        if cus := re.search(r"(?:^|_)(\d+)cu$", folder, re.IGNORECASE):
            claims.append((Code.FOLDER_HARDWARE, f"{cus[1]} CUs", f"{header.cu_count or 'any number of'} CUs"))
        for code, said, actual in claims:
            if said != actual:
                message = f"the folder {folder} says {said}, and the header, which counts, says {actual}"
                yield Finding(path, code, message)


def check_tree(tree: Sequence[LogicFile]) -> list[Finding]:
    """The faults that lie between files."""
    findings = []
    siblings = defaultdict(list)
    for file in tree:
        hardware = (file.header.architecture, file.header.cu_count, file.header.is_apu, file.header.chip_ids)
        siblings[posixpath.basename(file.path), hardware].append(file)
    for first, *others in siblings.values():
        for other in others:
            if set(other.header.devices) != set(first.header.devices):
                findings.append(Finding(other.path, Code.SIBLING_DEVICES, f"lists other devices than {first.path}"))
    try:
        target = choose_target(AUTO, {file.path: file.header for file in tree})
    except InputError as error:
        return [*findings, Finding(tree[0].path, Code.MIXED_DIALECTS, str(error))]
    return findings + list(_output_findings(tree, target))


def _output_findings(tree: Sequence[LogicFile], target: Target) -> Iterator[Finding]:
    root = branches.Branch("Hardware")
    owners: dict[str, LogicFile] = {}
    for file in tree:
        header = file.header
        try:
            part = target.part_name(header)
            root.add(
                target.route(header, True), branches.placeholder(Member(replace(file, location=file.path), [], part))
            )
        except InputError as error:
            yield Finding(file.path, Code.COLLISION, str(error))
            continue
        except (NotCompilableError, LookupError, TypeError, ValueError):
            yield Finding(file.path, Code.UNREADABLE, f"its problem type is not one that {target.name} knows")
            continue
        owner = owners.setdefault(part, file)
        if problem_key(owner.header.problem, header.dialect) != problem_key(header.problem, header.dialect):
            keys = ", ".join(problem_differences(header.problem, owner.header.problem, header.dialect))
            message = f"shares the output {part} with {owner.path}, whose problem type differs in {keys}"
            yield Finding(file.path, Code.SHARED_OUTPUT, message)
