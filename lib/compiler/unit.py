"""One logic file, translated for a target as far as it can be without knowing the rest of the build."""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import Struct

from tunemerge.compiler.names import NameParts, Variation, split_names
from tunemerge.gemm.kind import TABLE_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.headers import foreign_solutions
from tunemerge.logic.model import Header, Logic
from tunemerge.targets.base import NotCompilableError, Target, Translation
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack

_RETUNE = "Use the solution as a tuning run of this Tensile version writes it."
_MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError, ArithmeticError)
_FAULTS_SHOWN = 3
_PROPERTIES = {2: "FreeSizeA", 3: "FreeSizeB", 0: "BatchSize", 1: "BoundSize"}
_RANGE_PROPERTIES = dict(enumerate(name for name in _PROPERTIES.values() for _ in range(2)))


class Unit(Struct, array_like=True):
    before_index: list[bytes]  # each solution's packed fields between its names and its index
    after_index: list[bytes]
    field_count: int
    names: NameParts
    # The table as columns, sorted by key.
    keys: list[Size]
    positions: list[int]
    speeds: list[int | float]
    model: Any


class Summary(Struct, array_like=True):
    """What planning a build needs to know of a unit."""

    stored_indices: list[int | None]
    variation: Variation


def translate(logic: Logic, target: Target, custom_kernels: CustomKernels) -> tuple[Unit, Summary]:
    header = logic.header
    if header.kind not in target.kind_predicates:
        raise InputError(f"{logic.path}: the target {target.name} has no {header.kind} logic. Choose another target.")
    translations = _translate_solutions(logic, target, custom_kernels)
    stored = [index if type(index := each.state.get("SolutionIndex")) is int else None for each in translations]
    try:
        names, variation = split_names(translations, target)
        before_index, after_index = [], []
        for each, index in zip(translations, stored, strict=True):
            state, fields = each.state, each.fields
            fields["debugKernel"] = bool(state.get("DebugKernel"))
            fields["libraryLogicIndex"] = -1 if index is None else index
            before_index.append(pack(fields)[1:])  # a map of up to 15 entries has a header of one byte
            after_index.append(
                pack({"ideals": state.get("Ideals", {}), "linearModel": state.get("LinearModel", {})})[1:]
            )
        key_of = key_function(header, target)
        rows = sorted(zip(map(key_of, map(attrgetter("size"), logic.rows)), logic.rows, strict=True), key=itemgetter(0))
    except _MALFORMED as error:
        raise InputError(f"{logic.path}: holds a value of the wrong form ({error}). {_RETUNE}") from None
    if header.kind not in TABLE_KINDS:
        rows = []
    field_count = len(target.name_keys) + len(translations[0].fields) + 3 if translations else 0
    columns = [key for key, _ in rows], [row.position for _, row in rows], [row.efficiency for _, row in rows]
    return Unit(before_index, after_index, field_count, names, *columns, logic.model), Summary(stored, variation)


def _translate_solutions(logic: Logic, target: Target, custom_kernels: CustomKernels) -> list[Translation]:
    faults = foreign_solutions(logic)
    try:
        problem = target.problem(logic.header)
        target.route(logic.header, True)
    except NotCompilableError as error:
        raise InputError(f"{logic.path}: the problem type {error}. Leave the file out of the tree.") from None
    except _MALFORMED:
        raise InputError(
            f"{logic.path}: the problem type has a data type or a setting that {target.name} does not know. "
            "Choose the target that the logic was tuned for."
        ) from None
    all_keys: set[str] = set().union(*(solution.params for solution in logic.solutions))
    unknown = sorted(key for key in all_keys - target.known_asserts if key.startswith("Assert"))
    translations = []
    for position, solution in enumerate(logic.solutions):
        try:
            for key in unknown:
                if key in solution.params:
                    raise NotCompilableError(f"has {key}, a condition that {target.name} cannot check")
            translations.append(target.translate(solution.params, logic.header, problem, custom_kernels))
        except NotCompilableError as error:
            faults.append(f"solution {position} {error.args[0]}. {error.args[1] if error.args[1:] else _RETUNE}")
        except _MALFORMED as error:
            fault = (
                f"has no {error.args[0]}" if isinstance(error, KeyError) else f"has a value of the wrong form ({error})"
            )
            faults.append(f"solution {position} {fault}. {_RETUNE}")
    if faults:
        more = [f"{len(faults) - _FAULTS_SHOWN} more solutions cannot be compiled."] * (len(faults) > _FAULTS_SHOWN)
        raise InputError(*(f"{logic.path}: {fault}" for fault in faults[:_FAULTS_SHOWN] + more))
    return translations


def _key_columns(header: Header, target: Target) -> list[tuple[int, str]]:
    """Which numbers of a size make the key of a row, and what the runtime calls them."""
    if header.kind == Kind.RANGE:
        return list(_RANGE_PROPERTIES.items())
    columns = [(at, _PROPERTIES.get(index)) for at, index in enumerate(header.index_order or (2, 3, 0, 1))]
    with_batch = header.kind in target.kinds_with_batch
    return [(at, name) for at, name in columns if name and (with_batch or name != "BatchSize")]


def key_function(header: Header, target: Target) -> Callable[[Sequence[int]], Size]:
    return itemgetter(*(at for at, _ in _key_columns(header, target)))


def key_properties(header: Header, target: Target) -> list[dict[str, Any]]:
    return [{"type": name, "index": 0} for _, name in _key_columns(header, target)]
