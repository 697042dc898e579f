"""Telling which installed record is which solution of the logic, by content and by table rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import msgspec

from tunemerge.compiler.unit import key_function
from tunemerge.fit.places import Places, kinds_node, leaf_for, plain_value
from tunemerge.gemm.kind import TABLE_KINDS, TABLELESS_KINDS, Kind
from tunemerge.library import reader
from tunemerge.library.reader import Library
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Target, capitals
from tunemerge.util.errors import InputError

# Parameters that upstream's derivation leaves alone, so that a record or a name must agree with the logic on them.
_IN_SIZE_MAPPING = {"depthU": "DepthU", "matrixInstruction": "MatrixInstruction", "workGroup": "WorkGroup"}
_LAUNCH_SETTINGS = {"globalSplitU": "GlobalSplitU", "workGroupMapping": "WorkGroupMapping", "staggerU": "StaggerU"}
_IN_NAME = {
    key: f"_{capitals(key)}"
    for key in (
        *("PrefetchGlobalRead", "ScheduleIterAlg", "SourceSwap", "StorePriorityOpt", "StoreSyncOpt"),
        *("StoreRemapVectorWidth", "WaveSeparateGlobalReadA", "WaveSeparateGlobalReadB"),
    )
}
_PROBLEM_FIELDS = ("operationIdentifier", "aType", "bType", "dType", "stridedBatched", "stochasticRounding")
_MORE_PROBLEM_FIELDS = ("f32XdlMathOp", "useBias", "useE", "useGradient", "biasSrcWhiteList", "outputAmaxD")

Uses = tuple[tuple[Any, ...], ...]  # a solution's rows: the table, the key and the speed of each


class NotBuiltFromError(InputError):
    def __init__(self, library: str, difference: str) -> None:
        super().__init__(
            f"{library}: was not built from the given logic. The first difference: {difference}. "
            "Give the logic tree of the commit that the installed library was built from."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.faults


class _Record(msgspec.Struct, rename="camel"):
    index: int
    name: str
    problem_type: msgspec.Raw
    size_mapping: dict[str, Any]
    library_logic_index: int | None = None


def match(library: Library, logic_files: Iterable[LogicFile], target: Target) -> dict[str, list[int]]:
    """For each logic file, the installed index of each solution. Raises unless the library holds just this logic."""
    uses = _installed_uses(library)
    records = [library.solution_as(index, _Record) for index in library.packed]
    free: dict[Uses, dict[int, _Record]] = defaultdict(dict)
    for place, record in enumerate(records):
        free[uses.get(record.index, ())][place] = record
    places = Places(library.tree)
    indices = {}
    for file in logic_files:
        logic = file.load()
        kinds = kinds_node(library.tree, file.header, target, places)
        leaf = kinds and leaf_for(kinds, file.header.kind)
        if not leaf and (logic.rows or logic.solutions):
            raise NotBuiltFromError(library.path, f"it has no {file.header.kind} table for {file.path}")
        claimed = _claim(library, file, logic, _logic_uses(logic, id(leaf), target), free, target)
        indices[file.path] = [record.index for record in claimed]
    for record in (record for group in free.values() for record in group.values()):
        raise NotBuiltFromError(library.path, f"its solution {record.index} ({record.name[:60]}) is not in the logic")
    return indices


def _speed(speed: Any) -> str:
    return "" if speed is None else repr(float(speed))


def _installed_uses(library: Library) -> dict[int, Uses]:
    uses = defaultdict(list)
    for _, leaf in reader.walk(library.tree):
        if "distance" in leaf:
            for row in leaf["table"]:
                uses[row["index"]].append((id(leaf), tuple(row["key"]), _speed(row.get("speed"))))
        elif leaf["type"] in TABLELESS_KINDS:
            for index in reader.indices_in(leaf):
                uses[index].append((id(leaf), (), ""))
    return {index: tuple(sorted(rows)) for index, rows in uses.items()}


def _logic_uses(logic: Logic, leaf: int, target: Target) -> list[Uses]:
    kind = logic.header.kind
    uses: list[list[tuple[Any, ...]]] = [[(leaf, (), "")] if kind in TABLELESS_KINDS else [] for _ in logic.solutions]
    if kind in TABLE_KINDS:
        key_of = key_function(logic.header, target)
        for row in logic.rows:
            uses[row.position].append(
                (leaf, key_of(row.size), "" if kind == Kind.GRID_BASED else _speed(row.efficiency))
            )
    return [tuple(sorted(rows)) for rows in uses]


def _claim(
    library: Library,
    file: LogicFile,
    logic: Logic,
    uses: list[Uses],
    free: dict[Uses, dict[int, _Record]],
    target: Target,
) -> list[_Record]:
    """Takes the records of one file's solutions out of `free`."""
    ours = target.problem_fields(target.problem(file.header))
    keys = [key for key in (*_PROBLEM_FIELDS, *_MORE_PROBLEM_FIELDS) if key in ours]

    @cache
    def is_our_problem(packed: bytes) -> bool:
        theirs = msgspec.msgpack.decode(packed)
        return all(plain_value(theirs.get(key, ours[key])) == plain_value(ours[key]) for key in keys)

    candidates = [free[own] for own in uses]  # looked up once, since hashing a solution's rows reads them all

    def difference(position: int, place: int) -> str | None:
        record = candidates[position].get(place)
        if record is None or not is_our_problem(bytes(record.problem_type)):
            return "has no record"
        return _difference(logic.solutions[position].params, record)

    def run_length(position: int, place: int) -> int:
        remaining = range(len(uses) - position)
        return next((step for step in remaining if difference(position + step, place + step)), len(remaining))

    claimed = []
    place = -2
    for position, own in enumerate(uses):
        place += 1
        if difference(position, place):  # a file's records are usually in a row, and otherwise are searched for
            agreeing = [at for at in free[own] if not difference(position, at)]
            if not agreeing:
                why = next((difference(position, at) for at in free[own]), None) or _row_difference(own, free)
                raise NotBuiltFromError(library.path, f"solution {position} of {file.path} {why}")
            place = max(agreeing, key=lambda at: run_length(position, at)) if agreeing[1:] else agreeing[0]
        claimed.append(free[own].pop(place))
    return claimed


def _row_difference(own: Uses, free: Mapping[Uses, Mapping[int, _Record]]) -> str:
    unclaimed = [uses for uses, records in free.items() if records]
    own_rows = set(own)
    closest = max(unclaimed, key=lambda uses: len(own_rows.intersection(uses)), default=())
    for rows, others, side in ((own, closest, "logic"), (closest, own, "library")):
        for _, key, speed in sorted(set(rows) - set(others)):
            if key:
                return f"has the row {list(key)}{speed and f' at {speed}'} only in the {side}"
    return "has no record"


def _difference(params: Mapping[str, Any], record: _Record) -> str | None:
    if record.library_logic_index not in (None, params.get("SolutionIndex", -1)):
        return f"has SolutionIndex {params.get('SolutionIndex')}, against {record.library_logic_index} installed"
    if name := params.get("CustomKernelName"):  # its other settings come from its source
        return None if name == record.name else f"is the custom kernel {name}, against {record.name} installed"
    mapping = record.size_mapping
    pairs = [(key, params.get(key), mapping.get(field)) for field, key in _IN_SIZE_MAPPING.items()]
    if params.get("MatrixInstruction"):
        pairs += [(f"MacroTile{axis}", params.get(f"MacroTile{axis}"), mapping["macroTile"][axis]) for axis in (0, 1)]
    else:  # its stored macro tile may be stale
        pairs.append(("ThreadTile", params.get("ThreadTile"), mapping.get("threadTile")))
    if not (params.get("StreamK") or params.get("SpaceFillingAlgo") or "TileProcessingStrategy" in params):
        # A build may switch these off, or drop their sign.
        pairs += [
            (key, abs(params.get(key) or 0) or None, abs(mapping.get(f) or 0) or None)
            for f, key in _LAUNCH_SETTINGS.items()
        ]
    for key, stored, installed in pairs:
        if (
            stored is not None
            and installed is not None
            and stored != (tuple(installed) if type(installed) is list else installed)
        ):
            return f"has {key} {stored}, against {installed} installed"
    name = record.name + "_"
    for key, token in _IN_NAME.items():
        stored, spelt = params.get(key), name.partition(token)[2].partition("_")[0]
        if isinstance(stored, int) and stored >= 0 and spelt.isdecimal() and int(spelt) != stored:
            return f"has {key} {int(stored)}, against {spelt} in the installed name"
    return None
