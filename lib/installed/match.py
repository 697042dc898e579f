"""Telling which installed record is which solution of the logic, by content and by table rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tunemerge.compiler.keys import key_function
from tunemerge.compiler.unit import has_empty_table
from tunemerge.gemm.kind import TABLE_KINDS, TABLELESS_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.installed.routes import Routes, leaf_for, problem_test
from tunemerge.library import nodes
from tunemerge.library.reader import Library
from tunemerge.library.record import RecordView
from tunemerge.logic.model import Logic
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Target, capitals
from tunemerge.util.errors import InputError

# Parameters that upstream's derivation leaves alone, so that a record or a name must agree with the logic on them.
_IN_SIZE_MAPPING = {"depthU": "DepthU", "matrixInstruction": "MatrixInstruction", "workGroup": "WorkGroup"}
_LAUNCH_SETTINGS = {"globalSplitU": "GlobalSplitU", "workGroupMapping": "WorkGroupMapping", "staggerU": "StaggerU"}
_IN_NAME = (
    "PrefetchGlobalRead",
    "ScheduleIterAlg",
    "SourceSwap",
    "StorePriorityOpt",
    "StoreSyncOpt",
    "StoreRemapVectorWidth",
    "WaveSeparateGlobalReadA",
    "WaveSeparateGlobalReadB",
)
_NAME_SHOWN = 60  # characters
_NO_RECORD = "has no record"

_Use = tuple[int, Size, str]  # a row: the `id` of its table, its key and its speed. A list's row has only the first.
_Uses = tuple[_Use, ...]  # a solution's rows, sorted
_Unclaimed = dict[_Uses, dict[int, RecordView]]  # records by their rows, and then by their place in the file


class NotBuiltFromError(InputError):
    def __init__(self, library: str, difference: str) -> None:
        super().__init__(
            f"{library}: was not built from the given logic. The first difference: {difference}. "
            "Give the logic tree of the commit that the installed library was built from."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Passes it between processes as a plain `InputError`, since its own arguments are not kept."""
        return InputError, self.faults


def match(library: Library, logic_files: Iterable[LogicFile], target: Target) -> dict[str, list[int]]:
    """The installed index of each solution, for each logic file. Raises unless this logic has all of the library.

    A file that the library was built without is left out, since distributions drop some.
    """
    unclaimed = _records_by_uses(library)
    places = Routes(library.tree)
    indices = {}
    differences = []
    for file in logic_files:
        logic = file.load()
        kinds = places.rows_by_kind(file.header, target)
        leaf = leaf_for(kinds, file.header.kind) if kinds else None
        try:
            if leaf is None and not has_empty_table(logic):
                raise NotBuiltFromError(library.path, f"it has no {file.header.kind} table for {file.path}")
            claimed = _claim(library, file, logic, _logic_uses(logic, id(leaf), target), unclaimed, target)
            indices[file.path] = [record.index for record in claimed]
        except NotBuiltFromError as error:
            differences.append(error)
    if left_over := [record for group in unclaimed.values() for record in group.values()]:
        index, name = left_over[0].index, left_over[0].name[:_NAME_SHOWN]
        differences.append(NotBuiltFromError(library.path, f"its solution {index} ({name}) is not in the logic"))
        raise differences[0]
    return indices


def _speed(speed: float | None) -> str:
    return "" if speed is None else repr(float(speed))


def _listed_in(leaf_id: int) -> _Use:
    return leaf_id, (), ""


def _records_by_uses(library: Library) -> _Unclaimed:
    uses: dict[int, list[_Use]] = defaultdict(list)
    for leaf in nodes.leaves(library.tree):
        if nodes.is_table(leaf):
            for row in leaf["table"]:
                uses[row["index"]].append((id(leaf), tuple(row["key"]), _speed(row.get("speed"))))
        elif nodes.kind_of(leaf) in TABLELESS_KINDS:
            for index in nodes.indices_in(leaf):
                uses[index].append(_listed_in(id(leaf)))
    records: _Unclaimed = defaultdict(dict)
    for place, index in enumerate(library.packed):
        records[tuple(sorted(uses[index]))][place] = library.record(index)
    return records


def _logic_uses(logic: Logic, leaf_id: int, target: Target) -> list[_Uses]:
    kind = logic.header.kind
    if kind in TABLELESS_KINDS:
        return [(_listed_in(leaf_id),) for _ in logic.solutions]
    uses: list[list[_Use]] = [[] for _ in logic.solutions]
    if kind in TABLE_KINDS:
        key_of = key_function(logic.header, target)
        for row in logic.rows:
            speed = None if kind == Kind.GRID_BASED else row.efficiency
            uses[row.position].append((leaf_id, key_of(row.size), _speed(speed)))
    return [tuple(sorted(rows)) for rows in uses]


def _claim(
    library: Library, file: LogicFile, logic: Logic, uses: list[_Uses], unclaimed: _Unclaimed, target: Target
) -> list[RecordView]:
    """Takes the records of one file's solutions out of `unclaimed`. A position is in the logic, a place in the file."""
    is_our_problem = problem_test(file.header, target)
    candidates = [unclaimed[own] for own in uses]  # looked up once, since hashing a solution's rows reads them all

    def difference(position: int, place: int) -> str | None:
        record = candidates[position].get(place)
        if record is None or not is_our_problem(bytes(record.problem_type)):
            return _NO_RECORD
        return _difference(logic.solutions[position].params, record)

    def run_length(position: int, place: int) -> int:
        """How many solutions from this one on agree with the records from this one on."""
        remaining = len(uses) - position
        return next((step for step in range(remaining) if difference(position + step, place + step)), remaining)

    def search(position: int) -> int:
        agreeing = [place for place in candidates[position] if not difference(position, place)]
        if len(agreeing) > 1:
            return max(agreeing, key=lambda place: run_length(position, place))
        if agreeing:
            return agreeing[0]
        if candidates[position]:
            why = difference(position, min(candidates[position]))
        else:
            why = _row_difference(uses[position], unclaimed)
        raise NotBuiltFromError(library.path, f"solution {position} of {file.path} {why}")

    claimed: list[tuple[int, RecordView]] = []
    place = None
    try:
        for position in range(len(uses)):
            # A file's records usually follow each other.
            place = place + 1 if place is not None and not difference(position, place + 1) else search(position)
            claimed.append((place, candidates[position].pop(place)))
    except NotBuiltFromError:
        for own, (place, record) in zip(candidates, claimed, strict=False):  # they may be another file's
            own[place] = record
        raise
    return [record for _, record in claimed]


def _row_difference(own: _Uses, unclaimed: _Unclaimed) -> str:
    """A row that tells a solution from the record that shares the most rows with it."""
    own_rows = set(own)
    others = [set(uses) for uses, records in unclaimed.items() if records]
    closest = max(others, key=lambda rows: len(own_rows & rows), default=set())
    for rows, side in ((own_rows - closest, "logic"), (closest - own_rows, "library")):
        for _, key, speed in sorted(rows):
            if key:
                at_speed = f" at {speed}" if speed else ""
                return f"has the row {list(key)}{at_speed} only in the {side}"
    return _NO_RECORD


def _difference(params: Mapping[str, Any], record: RecordView) -> str | None:
    """Why a record cannot be this solution's, if it cannot."""
    if record.library_logic_index not in (None, params.get("SolutionIndex", -1)):
        return f"has SolutionIndex {params.get('SolutionIndex')}, against {record.library_logic_index} installed"
    if name := params.get("CustomKernelName"):  # its other settings come from its source
        return None if name == record.name else f"is the custom kernel {name}, against {record.name} installed"
    for key, stored, installed in _settings_to_compare(params, record.settings()):
        as_in_logic = tuple(installed) if isinstance(installed, list) else installed
        if stored is not None and installed is not None and stored != as_in_logic:
            return f"has {key} {stored}, against {installed} installed"
    for key in _IN_NAME:
        stored, spelt = params.get(key), _spelt_in(record.name, key)
        if isinstance(stored, int) and stored >= 0 and spelt.isdecimal() and int(spelt) != stored:
            return f"has {key} {int(stored)}, against {spelt} in the installed name"
    return None


def _settings_to_compare(params: Mapping[str, Any], mapping: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each parameter, with its value in the logic and in the record's size mapping. None is not compared."""
    for field, key in _IN_SIZE_MAPPING.items():
        yield key, params.get(key), mapping.get(field)
    if params.get("MatrixInstruction"):
        for axis, key in enumerate(("MacroTile0", "MacroTile1")):
            yield key, params.get(key), mapping["macroTile"][axis]
    else:  # the logic's macro tile may be stale
        yield "ThreadTile", params.get("ThreadTile"), mapping.get("threadTile")
    derives_launch = params.get("StreamK") or params.get("SpaceFillingAlgo") or "TileProcessingStrategy" in params
    if not derives_launch:
        for field, key in _LAUNCH_SETTINGS.items():
            yield key, _magnitude(params.get(key)), _magnitude(mapping.get(field))


def _magnitude(setting: int | None) -> int | None:
    """A launch setting in a form to compare. A build may switch it off, or drop its sign."""
    return abs(setting) if setting else None


def _spelt_in(name: str, key: str) -> str:
    """What follows a parameter's abbreviation in a solution's name: 3 for ScheduleIterAlg in `..._SIA3_...`."""
    _, _, rest = name.partition(f"_{capitals(key)}")
    return rest.partition("_")[0]
