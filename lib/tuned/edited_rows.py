"""The rows in which an edited library differs from the one before, as lines of a record."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.hardware import FALLBACK
from tunemerge.gemm.kind import TABLE_KINDS, TABLELESS_KINDS, Kind
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import Epilogue, WorkloadCall
from tunemerge.installed.indices import Located, Place, tables_at
from tunemerge.installed.install import Install
from tunemerge.installed.tables import UNMEASURED
from tunemerge.library import nodes, reader
from tunemerge.library.nodes import Property
from tunemerge.runtime.requests import NotOffered
from tunemerge.tuned.placing import Placer, refusing_condition
from tunemerge.tuned.record import EARLIER_BUILD, NO_SIDES, Line, LineKind, Sides
from tunemerge.util.errors import InputError
from tunemerge.util.packing import pack

_ANY_WORKSPACE = 1 << 40


class _InstalledRow(NamedTuple):
    table: Kind
    key: Size  # a list's rows have none
    solution: int
    speed: float


class EditedRow(NamedTuple):
    line: Line  # without evidence, but for the figure that the table has
    solution: Located
    is_new: bool  # or it was there before, and only shares its key with a new one


def edited_rows(
    placer: Placer, before: Install, after: Install, sizes: Collection[Size], architectures: Collection[str]
) -> Iterator[EditedRow]:
    """The rows that differ after a merge of these sizes. A shared part counts for one architecture."""
    beginnings = {size[:2] for size in sizes}  # of their keys too, since a table can be long
    for file_name in placer.indices.places_by_file:
        if before.files[file_name] != after.files[file_name]:
            old, new = (reader.read_library(each.files[file_name]) for each in (before, after))
            for place in _places_in(placer, file_name, architectures):
                old_rows, rows = (_rows(place, each, beginnings) for each in (old, new))
                yield from _rows_with_changed_keys(placer, place, old_rows, rows, new)


def _places_in(placer: Placer, file_name: str, architectures: Collection[str]) -> list[Place]:
    places = placer.indices.places_by_file[file_name]
    if places[0].root == file_name:
        return places
    return [next((place for place in places if place.architecture in architectures), places[0])]


def _rows(place: Place, library: reader.Library, beginnings: Set[Size] | None = None) -> list[_InstalledRow]:
    """With `beginnings`, only those of a table whose keys start so."""
    rows = []
    for leaf in nodes.leaves(tables_at(place, library)):
        if nodes.is_table(leaf) and leaf["distance"] in TABLE_KINDS:  # no merge edits a kind that it does not know
            kind = Kind(leaf["distance"])
            own = (row for row in leaf["table"] if beginnings is None or tuple(row["key"][:2]) in beginnings)
            rows += [_InstalledRow(kind, tuple(row["key"]), row["index"], _speed_of(row)) for row in own]
        elif str(leaf["type"]) in TABLELESS_KINDS:
            rows += [_InstalledRow(Kind(leaf["type"]), (), index, UNMEASURED) for index in nodes.indices_in(leaf)]
    return rows


def _speed_of(row: nodes.TableRow) -> float:
    """A row's speed. Every NaN becomes one object, so that rows which have it can be equal."""
    speed = row.get("speed", UNMEASURED)
    return math.nan if math.isnan(speed) else speed


def _rows_with_changed_keys(
    placer: Placer,
    place: Place,
    old_rows: Sequence[_InstalledRow],
    rows: Sequence[_InstalledRow],
    library: reader.Library,
    may_graft: bool = True,
) -> Iterator[EditedRow]:
    """All rows of a problem type with a key that has changed for it, since its lines take the place of them all."""
    if not (offer := place.offer):
        return
    solution = cache(lambda index: Located.at(place, library, index))
    name = cache(lambda index: placer.kernels.name_of(solution(index), may_graft=may_graft))
    problem = cache(lambda index: pack(solution(index).record["problemType"]))
    arrived = Counter(rows) - Counter(old_rows)
    changed = defaultdict(set)
    for row in rows:
        if row in arrived:
            changed[row.table, row.key].add(problem(row.solution))
    leaves = nodes.leaves(tables_at(place, library))
    properties = {leaf["distance"]: leaf["properties"] for leaf in leaves if nodes.is_table(leaf)}
    for row in rows:
        if problem_types := changed.get((row.table, row.key)):
            is_new = row in arrived
            if problem(row.solution) in problem_types and (row.key or is_new):
                line = Line(
                    entry=LineKind.ROW,
                    architecture=place.architecture or FALLBACK,
                    cu_count=place.hardware.get("CUCount"),
                    transposes=offer.transposes,
                    types=offer.types,
                    sides=_sides(row.key, properties[row.table], library.path) if row.key else NO_SIDES,
                    table=row.table,
                    kernel=name(row.solution),
                    efficiency=float(row.speed) if row.speed > 0 else None,
                    build=placer.install.build(place.architecture or FALLBACK) if may_graft else EARLIER_BUILD,
                )
                yield EditedRow(line, solution(row.solution), is_new)


def _sides(key: Size, properties: Sequence[Property], location: str) -> Sides:
    by_property = list(zip((each["type"] for each in properties), key, strict=True))
    sides = tuple(tuple(number for own, number in by_property if own == name) for name in nodes.SIZE_PROPERTIES)
    if tuple(number for side in sides for number in side) != key:
        raise InputError(f"{location}: has a table whose keys are not M, N, batch and K. Leave its results out.")
    return sides


def lines_of_format_1(placer: Placer, edited: dict[str, str], live_sizes: Collection[Size], source: str) -> list[Line]:
    """The record of a folder that has none, from the files that it has in the place of the install's.

    Where the install has changed since, they cannot be compared with it. `live_sizes` then tell the tuned rows.
    """
    folder = placer.install.with_files(edited)
    tuned_keys = {key for m, n, batch, k in live_sizes for key in ((m, n, batch, k), (m, n, k))}
    rows: list[EditedRow] = []
    for file_name in sorted(edited.keys() & placer.indices.places_by_file.keys()):
        installed, own = map(reader.read_library, (placer.install.files[file_name], edited[file_name]))
        is_current = all(own.packed.get(index) == record for index, record in installed.packed.items())
        for place in _places_in(placer, file_name, ()):
            with reader.well_formed(own.path):
                new = _rows(place, own)
                old = _rows(place, installed) if is_current else [row for row in new if row.key not in tuned_keys]
                rows += _rows_with_changed_keys(placer, place, old, new, own, may_graft=is_current)
    searches = _as_searches(placer, folder, rows)
    return [replace(searches.get(row.line, row.line), source=source) for row in rows]


def _as_searches(placer: Placer, folder: Install, rows: Sequence[EditedRow]) -> dict[Line, Line]:
    """An unmeasured exact row is a search's, for the plainest call that gets it. The folder may have led that to it."""
    trials = []
    for line, solution, _ in rows:
        if line.table == Kind.EQUALITY and not line.efficiency:
            for call in dict.fromkeys(_calls_for(solution.record["problemType"])):
                search = replace(line, entry=LineKind.SEARCH, call=call, workspace=_ANY_WORKSPACE)
                with suppress(NotOffered):
                    if not refusing_condition(solution.record, placer.calls(search, solution)[0], line.size):
                        trials.append((line, search, solution))
    searches: dict[Line, Line] = {}
    all_picks = placer.picks(folder, [(search, solution) for _, search, solution in trials])
    for (line, search, solution), picks in zip(trials, all_picks, strict=True):
        if picks[0].is_of(solution):
            searches.setdefault(line, replace(search, workspace=None))
    return searches


def _calls_for(problem: dict[str, object]) -> Iterator[WorkloadCall]:
    """Calls, from the plainest to one that asks for all that the problem type offers but a gradient."""
    bias_types = problem.get("biasDataTypeWhiteList") if problem.get("useBias") else None
    steps = {
        "aux": bool(problem.get("useE")),
        "bias": bias_types[0] if isinstance(bias_types, list) and bias_types else None,
        "scale_ab": problem.get("useScaleAB") or "",
        "scale_cd": bool(problem.get("useScaleCD")),
        "activation": "Gelu" if problem.get("activationType", "None") != "None" else None,
        "scale_alpha_vector": bool(problem.get("useScaleAlphaVec")),
    }
    epilogue = Epilogue()
    for name, value in steps.items():
        epilogue = epilogue._replace(**{name: value})  # type: ignore[arg-type]
        yield WorkloadCall((), epilogue=epilogue, is_strided=bool(problem["stridedBatched"]))
