"""Finding the faults that one logic file shows without being built, and mending those with one right answer."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from tunemerge.checks.findings import Code, Finding
from tunemerge.compiler.unit import KINDS_THAT_NEED_ROWS, has_empty_table
from tunemerge.gemm.hardware import (
    FALLBACK,
    architectures_in,
    architectures_of_schedule,
    plain_architecture,
    without_revision,
)
from tunemerge.gemm.kind import MODEL_KINDS
from tunemerge.gemm.size import GEMM_SIZE_LENGTH
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.edit import edit_solution, used_positions
from tunemerge.logic.headers import foreign_solutions
from tunemerge.logic.kernels import NAME_KEYS, Fingerprint, fingerprint, kernels_of
from tunemerge.logic.model import Header, Logic, Row, Solution, is_measured
from tunemerge.logic.text.batches import recall, recall_by_batch
from tunemerge.logic.text.read import dangling_references
from tunemerge.logic.text.repeats import contradictions
from tunemerge.merging.folders import folder_kind
from tunemerge.merging.ledger import MAX_RATIO
from tunemerge.merging.prune import prune
from tunemerge.targets.base import SUPPORT, Target
from tunemerge.targets.derivation import isa_numbers
from tunemerge.targets.registry import target_for
from tunemerge.util.frozen import FrozenMap
from tunemerge.util.wording import listed

_SHOWN = 6
_NOT_A_FLAG = ("AssertAlphaValue", "AssertBetaValue")  # false means any value here, and 1 means one
_NUMBERS = (bool, int, float)
_WORDS = {bool: "true or false", int: "a whole number", float: "a number with a point"}
_LABELS = frozenset({*NAME_KEYS, "SolutionIndex", "ProblemType"})
_LARGE_NUMBER = 2**63 - 1  # the cache holds no larger one
_Values = Mapping[str, Sequence[Any]]
_LARGE_SIDE = 1024  # from here on a size fills the GPU, so its figure is near the peak


def _values_of(logic: Logic) -> _Values:
    """The distinct values that the solutions give each key."""
    found = recall_by_batch(logic.solutions, "values", set[tuple[str, str, bool | int | float | str]], _typed_values)
    values = defaultdict(list)
    for key, _, value in set().union(*found):
        values[key].append(value)
    return values


def _typed_values(solutions: Sequence[Solution]) -> set[tuple[str, str, Any]]:
    """Each key with each of its values, and with the value's type, since true equals 1."""
    typed: set[tuple[str, type, Any]] = set()
    for solution in solutions:
        values = solution.params.values()
        typed.update(zip(solution.params, map(type, values), values, strict=True))
    return {(key, kind.__name__, _in_short(value)) for key, kind, value in typed}


def _in_short(value: Any) -> Any:
    """A value that the cache can hold: the number, or else a word that is empty if the value is."""
    if type(value) is int:
        return max(-_LARGE_NUMBER, min(value, _LARGE_NUMBER))
    return value if type(value) in _NUMBERS else "other" if value else ""


def type_findings(logic: Logic, values: _Values, path: str, target: Target) -> Iterator[Finding]:
    of_problem = {key: [value] for key, value in logic.header.problem.items()}
    wrong = _wrong_types(of_problem, target.problem_value_types) | _wrong_types(values, target.value_types)
    if wrong:
        right_types = {**target.problem_value_types, **target.value_types}
        wanted = [f"{key} ({_WORDS[right_types[key]]})" for key in wrong]
        message = f"upstream's build refuses the type of: {listed(wanted, _SHOWN)}. Write each as the brackets say."
        yield Finding(path, Code.WRONG_TYPE, message, len(wrong), any(wrong.values()))
    if mixed := _mixed_types(values, logic.header, target):
        message = f"keys that are a bool in one solution and a number in another: {listed(list(mixed), _SHOWN)}"
        yield Finding(path, Code.MIXED_TYPES, message, len(mixed), any(mixed.values()))


def with_right_types(logic: Logic, target: Target) -> Logic:
    values = _values_of(logic)
    right_types = _mixed_types(values, logic.header, target) | _wrong_types(values, target.value_types)
    solutions = tuple(edit_solution(each, _changes(each.params, right_types)) for each in logic.solutions)
    defaults = FrozenMap(logic.defaults | _changes(logic.defaults, right_types))
    problem = FrozenMap(logic.header.problem | _changes(logic.header.problem, target.problem_value_types))
    return replace(logic, header=replace(logic.header, problem=problem), solutions=solutions, defaults=defaults)


def _changes(values: Mapping[str, Any], right_types: Mapping[str, type | None]) -> dict[str, Any]:
    return {key: kind(values[key]) for key, kind in right_types.items() if kind and _can_become(values.get(key), kind)}


def _can_become(value: Any, kind: type) -> bool:
    """Whether the value keeps its meaning in that type, as 1 does as a bool and 2 does not."""
    if type(value) not in _NUMBERS:
        return False
    return bool((kind is not int or value % 1 == 0) and kind(value) == value)


def _wrong_types(stated: _Values, right_types: Mapping[str, type]) -> dict[str, type | None]:
    """Each key that has the wrong type anywhere, with the right one if all its values can be given that.

    Follows `validateProblemTypeParameterTypes` in tensilelite/SolutionStructs/Problem.py, and its twin for solutions.
    """
    wrong: dict[str, type | None] = {}
    for key, kind in sorted(right_types.items()):
        if values := [value for value in stated.get(key, ()) if type(value) is not kind and type(value) in _NUMBERS]:
            wrong[key] = kind if all(_can_become(value, kind) for value in values) else None
    return wrong


def _mixed_types(values: _Values, header: Header, target: Target) -> dict[str, type | None]:
    """Each other key of mixed type, with the type that it should have if that is known."""
    defaults = solution_defaults(header.dialect)
    mixed: dict[str, type | None] = {}
    for key in sorted(key for key, own in values.items() if {bool, int} <= set(map(type, own))):
        if key in _NOT_A_FLAG or key in target.value_types:
            continue
        is_a_count = any(value not in (0, 1) for value in values[key])
        right_type = int if is_a_count else type(defaults.get(key))
        mixed[key] = right_type if right_type in (bool, int) else None
    return mixed


def label_findings(path: str, header: Header, target: Target) -> Iterator[Finding]:
    yield from _folder_findings(path, header)
    meant = architectures_of_schedule(header.schedule)
    own = without_revision(plain_architecture(header.architecture))
    if meant and header.architecture != FALLBACK and own not in map(without_revision, meant):
        message = (
            f"the schedule {header.schedule} is that of {' or '.join(meant)}, and the architecture, which counts, "
            f"is {header.architecture}. Correct the one that is wrong."
        )
        yield Finding(path, Code.FOREIGN_SCHEDULE, message)
    if said := _revision_of_folders(path, header):
        message = f"its folders say {said}, and its schedule, which counts, says {header.revision}. Move the file."
        yield Finding(path, Code.FOLDER_HARDWARE, message, is_harmful=target.requires_consistent_tree)


def _folder_findings(path: str, header: Header) -> Iterator[Finding]:
    for folder in path.split("/")[:-1]:
        claims: list[tuple[Code, str, str]] = []  # what the folder says, and what the header does
        if kind := folder_kind(folder):
            claims.append((Code.FOLDER_KIND, kind, header.kind))
        if folder.startswith("gfx") and (in_folder := architectures_in(folder)):
            claims.append((Code.FOLDER_HARDWARE, without_revision(in_folder[0]), without_revision(header.architecture)))
        if cus := re.search(r"(?:^|_)(\d+)cu$", folder, re.IGNORECASE):
            claims.append((Code.FOLDER_HARDWARE, f"{cus[1]} CUs", f"{header.cu_count or 'any number of'} CUs"))
        chip = re.search(r"_id([0-9a-f]{4})$", folder)
        if chip and header.chip_ids and chip[1] not in header.chip_ids:
            claims.append((Code.FOLDER_HARDWARE, f"the chip {chip[1]}", ", ".join(header.chip_ids)))
        for code, said, actual in claims:
            if said != actual:
                message = f"the folder {folder} says {said}, and the header, which counts, says {actual}"
                yield Finding(path, code, message)


def _revision_of_folders(path: str, header: Header) -> str | None:
    """The silicon revision that the folders name, if it is not the file's.

    Follows `find_gfx1250v0_overlay_violations` in tensilelite/TensileLogic/ValidCorpusConsistency.py.
    """
    own_folders = [
        name for name in path.split("/")[:-1] if re.fullmatch(rf"{re.escape(header.architecture)}(v\d+)?", name)
    ]
    most_exact = max(own_folders, key=len, default=header.revision)
    return None if most_exact == header.revision else most_exact


def stale_isa(logic: Logic) -> dict[int, tuple[int, int, int]]:
    """The position of each assembly kernel that states another ISA than its file's, with the file's."""
    if not architectures_in(logic.header.architecture):
        return {}
    isa = isa_numbers(plain_architecture(logic.header.architecture))

    def is_stale(solution: Solution) -> bool:
        return solution.params.get("KernelLanguage") == "Assembly" and solution.params.get("ISA", isa) != isa

    return {at: isa for at, each in enumerate(logic.solutions) if recall(each, f"not for {isa}", bool, is_stale)}


def pin_findings(logic: Logic, path: str, target: Target) -> Iterator[Finding]:
    """The target must be sure, since what is stale to one release is what another one writes."""
    if pinned := {at: keys for at, each in enumerate(logic.solutions) if (keys := target.stale_pins(each.params))}:
        keys = sorted({key for own in pinned.values() for key in own})
        message = (
            f"generated kernels that pin an old {' and '.join(keys)}, which {target.name} leaves to its generator: "
            f"{listed(list(pinned), _SHOWN)}"
        )
        yield Finding(path, Code.STALE_PIN, message, len(pinned), fixable=True)


def without_stale_pins(logic: Logic, target: Target) -> Logic:
    def unpinned(solution: Solution) -> Solution:
        if not (stale := target.stale_pins(solution.params)):
            return solution
        kept = {key: value for key, value in solution.params[SUPPORT].items() if key not in stale}
        return edit_solution(solution, {SUPPORT: kept})

    return replace(logic, solutions=tuple(map(unpinned, logic.solutions)))


def check_logic(logic: Logic, path: str, target: Target | None = None) -> list[Finding]:
    """The faults of one file, which may have been loaded with `allow_dangling`. `target` is that of its tree."""
    target = target or target_for(logic.header)
    dangling, foreign = dangling_references(logic), foreign_solutions(logic)
    findings = []
    for code, faults in ((Code.DANGLING_ROW, dangling), (Code.FOREIGN_SOLUTION, foreign)):
        if faults:
            more = f" ({len(faults) - 1} more like it.)" if len(faults) > 1 else ""
            findings.append(Finding(path, code, faults[0] + more, len(faults)))
    if logic.header.quoted_architecture:
        message = "the architecture is in quotes, so upstream's build leaves the file out. Remove the quotes."
        findings.append(Finding(path, Code.QUOTED_ARCHITECTURE, message, fixable=True))
    if has_empty_table(logic):
        is_harmful = logic.header.kind in KINDS_THAT_NEED_ROWS
        effect = "the runtime fails on upstream's build of it" if is_harmful else "it serves no call"
        message = f"its table is empty, so {effect}. Remove the file."
        findings.append(Finding(path, Code.EMPTY_TABLE, message, is_harmful=is_harmful))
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
            "that differ from an earlier one only in keys that are no tuning parameters",
            False,
        ),
        (Code.MISPLACED_INDEX, _misplaced(logic), "whose SolutionIndex is not their position", True),
        (Code.STALE_ISA, list(stale_isa(logic)), "whose ISA is not the header's, which counts", True),
    ):
        if positions:
            message = f"solutions {what}: {listed(positions, _SHOWN)}"
            findings.append(Finding(path, code, message, len(positions), fixable))
    values = _values_of(logic)
    findings += _value_findings(logic, values, path, target)
    return [*findings, *type_findings(logic, values, path, target), *label_findings(path, logic.header, target)]


def _value_findings(logic: Logic, values: _Values, path: str, target: Target) -> Iterator[Finding]:
    if twice := [f"{key} in {place}" for place, key in contradictions(logic)]:
        message = f"keys given twice with different values: {listed(twice, _SHOWN)}. The last counts; remove one."
        yield Finding(path, Code.DUPLICATE_KEY, message, len(twice))
    if stale := _stale_asserts(values, target):
        message = f"conditions that are switched off, and that {target.name} does not know: {listed(stale, _SHOWN)}"
        yield Finding(path, Code.STALE_ASSERT, message, len(stale), fixable=True)
    if gap := _unit_gap(logic):
        figures = " and ".join(f"{row.efficiency:g} for {list(row.size[:GEMM_SIZE_LENGTH])}" for row in gap)
        message = f"large sizes have figures in different units, such as {figures}. Measure them again in one unit."
        yield Finding(path, Code.MIXED_UNITS, message)


def fix(logic: Logic, target: Target | None = None) -> Logic:
    """The smallest edit that mends each finding marked fixable."""
    target = target or target_for(logic.header)
    if not dangling_references(logic):
        logic = prune(logic)
    logic = with_right_types(logic, target)
    right_isa, stale = stale_isa(logic), _stale_asserts(_values_of(logic), target)
    solutions = []
    for position, solution in enumerate(logic.solutions):
        changes: dict[str, Any] = {"ISA": right_isa[position]} if position in right_isa else {}
        solutions.append(edit_solution(solution, changes | {"SolutionIndex": position}, remove=stale))
    defaults = FrozenMap({key: value for key, value in logic.defaults.items() if key not in stale})
    header = replace(logic.header, quoted_architecture=None)
    return replace(logic, header=header, solutions=tuple(solutions), defaults=defaults)


def _repeats(logic: Logic) -> tuple[list[int], list[int], list[int]]:
    """The solutions that repeat an earlier one: to the letter, in meaning, and in their tuning parameters."""
    dialect = logic.header.dialect
    tunable = solution_defaults(dialect).keys() | {"MIWaveTile", "MIWaveGroup", "MIBlock"}

    def tuning_of(solution: Solution) -> Fingerprint:
        return fingerprint(Solution(FrozenMap(item for item in solution.params.items() if item[0] in tunable)), dialect)

    untuned = tuning_of(Solution({}))
    seen: dict[Fingerprint, list[Solution]] = {}
    tunings: set[Fingerprint] = set()
    exact: list[int] = []
    equivalent: list[int] = []
    near: list[int] = []
    for position, kernel in enumerate(kernels_of(logic)):
        tuning = recall(kernel.solution, f"tuning in {dialect}", bytes, tuning_of)
        earlier = seen.setdefault(kernel.fingerprint, [])
        if earlier and _as_written(kernel.solution) in map(_as_written, earlier):
            exact.append(position)
            continue
        if earlier:
            equivalent.append(position)
        elif tuning != untuned and tuning in tunings:
            near.append(position)
        earlier.append(kernel.solution)
        tunings.add(tuning)
    return exact, equivalent, near


def _as_written(solution: Solution) -> set[tuple[str, type, Any]]:
    return {(key, type(value), value) for key, value in solution.params.items() if key not in _LABELS}


def _misplaced(logic: Logic) -> list[int]:
    indices = (
        recall(each, "index", Any, lambda own: _in_short(own.params.get("SolutionIndex"))) for each in logic.solutions
    )
    return [at for at, index in enumerate(indices) if index != at]


def _stale_asserts(values: _Values, target: Target) -> list[str]:
    """The conditions that the target does not know, and that every solution has switched off."""
    return [key for key in target.unknown_asserts(values) if not any(values[key])]


def _unit_gap(logic: Logic) -> tuple[Row, Row] | None:
    """Two large sizes whose figures are too far apart for one unit, with no figure between them."""
    if logic.header.size_length != GEMM_SIZE_LENGTH:
        return None
    large = [row for row in logic.rows if _is_large(row) and is_measured(row.efficiency)]
    for low, high in pairwise(sorted(large, key=attrgetter("efficiency"))):
        if high.efficiency > MAX_RATIO * low.efficiency:
            return low, high
    return None


def _is_large(row: Row) -> bool:
    m, n, _, k = row.size[:GEMM_SIZE_LENGTH]
    return m >= _LARGE_SIDE and n >= _LARGE_SIDE and k >= _LARGE_SIDE
