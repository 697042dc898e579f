"""One logic file, translated for a target as far as it can be without knowing the rest of the build."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from tunemerge.compiler.keys import key_function
from tunemerge.compiler.names import NameParts, Variation, condense, joined_parts, split_names
from tunemerge.compiler.pieces import map_header, pack_entries
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.problem import Problem
from tunemerge.gemm.size import Size
from tunemerge.logic.headers import foreign_solutions, header_as_tuned
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.logic.text.batches import recall_by_batch
from tunemerge.targets.base import MALFORMED, NotCompilableError, Target, Translation
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack
from tunemerge.util.wording import counted

_RETUNE = "Use the solution as a tuning run of this Tensile version writes it."
SOLUTION_ERRORS = (NotCompilableError, *MALFORMED)
_FAULTS_SHOWN = 3
KINDS_THAT_NEED_ROWS = (Kind.EQUALITY, Kind.RANGE, Kind.PREDICTION)  # the runtimes fail on an empty one of these
COUNT_AFTER_INDEX = 2  # the fields of `_fields_after_index`


class Unit(Struct, array_like=True):
    """A record is its names, some fields, its index and some more fields. Names and index await the whole build."""

    before_index: list[bytes]  # each solution's packed entries
    after_index: list[bytes]
    count_before_index: int
    names: NameParts
    # The table as columns, sorted by key.
    keys: list[Size]
    positions: list[int]
    speeds: list[int | float]
    model: Any
    is_empty: bool  # it gets no table, since an empty one can crash the runtime

    def record(self, position: int) -> bytes:
        """A solution's packed record as far as the runtime's choice reads it, so without its names and index."""
        return map_header(self.count_before_index) + self.before_index[position]


class Summary(Struct, array_like=True):
    """What planning a build needs to know of a unit."""

    stored_indices: list[int | None]
    variation: Variation
    is_empty: bool = False


class _Records(Struct, array_like=True):
    """Some neighbouring solutions, translated. Where any has a fault, it holds only the faults."""

    count: int
    faults: list[tuple[int, str]] = []  # each with its solution's position among these
    before_index: list[bytes] = []
    after_index: list[bytes] = []
    count_before_index: int = 0
    stored_indices: list[int | None] = []
    names: NameParts = field(default_factory=lambda: NameParts([], [], []))
    variation: Variation = {}


def translate(logic: Logic, target: Target, custom_kernels: CustomKernels) -> tuple[Unit, Summary]:
    header = header_as_tuned(logic)
    logic = replace(logic, header=header)
    if header.kind not in target.kind_predicates:
        raise InputError(f"{logic.path}: the target {target.name} has no {header.kind} logic. Choose another target.")
    compute = partial(_records_of, header, problem_of(header, target, logic.path), target, custom_kernels)
    fact = f"records, {translation_key(header, target, custom_kernels)}"
    try:
        batches = list(recall_by_batch(logic.solutions, fact, _Records, compute))
        _require_no_faults(logic, batches)
        keys, rows = _rows_by_key(logic, target)
    except MALFORMED as error:
        raise InputError(f"{logic.path}: holds a value of the wrong form ({error}). {_RETUNE}") from None
    unit = Unit(
        before_index=[each for batch in batches for each in batch.before_index],
        after_index=[each for batch in batches for each in batch.after_index],
        count_before_index=batches[0].count_before_index if batches else 0,
        names=joined_parts([batch.names for batch in batches]),
        keys=keys,
        positions=list(map(attrgetter("position"), rows)),
        speeds=list(map(attrgetter("efficiency"), rows)),
        model=logic.model,
        is_empty=has_empty_table(logic),
    )
    stored_indices = [each for batch in batches for each in batch.stored_indices]
    return unit, Summary(stored_indices, condense(batch.variation for batch in batches), unit.is_empty)


def translation_key(header: Header, target: Target, custom_kernels: CustomKernels) -> str:
    """All that a solution's record, or its fault, depends on besides its own text."""
    return files.digest(
        pack((replace(header, version=""), target.name, custom_kernels.digest, ascii(custom_kernels.folder)))
    )


def has_empty_table(logic: Logic) -> bool:
    """Logic with the retired range rules is an exception: rocBLAS ships it with an empty table of a safe kind."""
    kind = logic.header.kind
    if kind in TABLE_KINDS:
        return not logic.rows and not (logic.range_rules and kind == Kind.EUCLIDEAN)
    return not logic.solutions


def empty_table_note(path: str) -> str:
    return f"{path}: has an empty table, which is left out of the library since it could crash the runtime."


def _stored_index(translation: Translation) -> int | None:
    index = translation.state.get("SolutionIndex")
    return index if type(index) is int else None


def _fields_before_index(translation: Translation, stored_index: int | None) -> dict[str, Any]:
    return translation.fields | {
        "debugKernel": bool(translation.state.get("DebugKernel")),
        "libraryLogicIndex": -1 if stored_index is None else stored_index,
    }


def _fields_after_index(translation: Translation) -> dict[str, Any]:
    return {"ideals": translation.state.get("Ideals", {}), "linearModel": translation.state.get("LinearModel", {})}


def _rows_by_key(logic: Logic, target: Target) -> tuple[list[Size], list[Row]]:
    keys = list(map(key_function(logic.header, target), map(attrgetter("size"), logic.rows)))
    order = sorted(range(len(keys)), key=keys.__getitem__) if logic.header.kind in TABLE_KINDS else []
    return [keys[at] for at in order], [logic.rows[at] for at in order]


def problem_of(header: Header, target: Target, path: str) -> Problem:
    try:
        target.route(header, True)
        return target.problem(header)
    except NotCompilableError as error:
        raise InputError(f"{path}: the problem type {error}. Leave the file out of the tree.") from None
    except MALFORMED:
        raise InputError(
            f"{path}: the problem type has a data type or a setting that {target.name} does not know. "
            "Choose the target that the logic was tuned for."
        ) from None


def _records_of(
    header: Header, problem: Problem, target: Target, custom_kernels: CustomKernels, solutions: Sequence[Solution]
) -> _Records:
    unknown = target.unknown_asserts(set().union(*(solution.params for solution in solutions)))
    translations, faults = [], []
    for position, solution in enumerate(solutions):
        try:
            for key in unknown:
                if solution.params.get(key):  # one that is switched off asks for nothing
                    raise NotCompilableError(f"has {key}, a condition that {target.name} cannot check")
            translations.append(target.translate(solution.params, header, problem, custom_kernels))
        except SOLUTION_ERRORS as error:
            faults.append((position, describe_fault(error)))
    if faults:
        return _Records(len(solutions), faults)
    stored_indices = list(map(_stored_index, translations))
    names, variation = split_names(translations, target)
    before_index = list(map(_fields_before_index, translations, stored_indices))
    return _Records(
        count=len(solutions),
        before_index=list(map(pack_entries, before_index)),
        after_index=[pack_entries(_fields_after_index(each)) for each in translations],
        count_before_index=len(before_index[0]),
        stored_indices=stored_indices,
        names=names,
        variation=variation,
    )


def _require_no_faults(logic: Logic, batches: Sequence[_Records]) -> None:
    faults = foreign_solutions(logic)
    by_cause: dict[str, list[str]] = defaultdict(list)  # by their first sentence
    start = 0
    for batch in batches:
        for position, fault in batch.faults:
            by_cause[fault.partition(". ")[0]].append(f"solution {start + position} {fault}")
        start += batch.count
    for first, *others in by_cause.values():
        faults.append(f"{first} That holds for {counted(len(others), 'more solution')}." if others else first)
    if len(faults) > _FAULTS_SHOWN:
        faults[_FAULTS_SHOWN:] = [f"its solutions have {counted(len(faults) - _FAULTS_SHOWN, 'more fault')}."]
    if faults:
        raise InputError(*(f"{logic.path}: {fault}" for fault in faults))


def describe_fault(error: Exception) -> str:
    """What is wrong with a solution, and the remedy."""
    if isinstance(error, NotCompilableError):
        remedy = error.args[1] if len(error.args) > 1 else _RETUNE
        return f"{error.args[0]}. {remedy}"
    if isinstance(error, KeyError):
        return f"has no {error.args[0]}. {_RETUNE}"
    return f"has a value of the wrong form ({error}). {_RETUNE}"
