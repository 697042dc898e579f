"""The one module that knows the list positions and dict keys of a logic file."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tunemerge.gemm import problem as problem_types
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.hardware import is_architecture
from tunemerge.gemm.kind import KINDS, MODEL_KINDS, TABLE_KINDS, Kind
from tunemerge.logic.model import DEFAULT_METRIC, Header, Logic
from tunemerge.logic.text.yaml_text import YamlError, parse
from tunemerge.util.errors import InputError, UnknownKindError
from tunemerge.util.frozen import EMPTY, FrozenMap, freeze
from tunemerge.util.packing import pack

Fields = Mapping[Any, Any]


class FieldPositions(NamedTuple):
    """Where a format keeps each part of a file."""

    version: Any
    schedule: Any
    architecture: Any
    devices: Any
    problem: Any
    solutions: Any
    index_order: Any
    table: Any
    range_rules: Any
    tile_selection: Any
    metric: Any
    defaults: Any


LIST = FieldPositions(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12)
DICT = FieldPositions(
    version="MinimumRequiredVersion",
    schedule="ScheduleName",
    architecture="ArchitectureName",
    devices="DeviceNames",
    problem="ProblemType",
    solutions="Solutions",
    index_order="IndexOrder",
    table="ExactLogic",
    range_rules="RangeLogic",
    tile_selection="TileSelectionIndices",
    metric="PerfMetric",
    defaults="DefaultSolution",
)
LIBRARY, LIBRARY_TABLE = "Library", "table"  # Tensile's dict format nests its table
_LITE_KIND, _FP16_ALT, _DISTANCE, _FP16_ALT_ROUND = 11, 11, 12, 13
_METRICS = (
    DEFAULT_METRIC,
    "CUEfficiency",
    "Experimental",
    "ExperimentalDTree",
    "ExperimentalGrid",
    "ExperimentalStreamK",
)
_LIKENESS_OF_A_SLIP = 0.8  # one wrong letter in five
_KD_TREE = "UseKdTree"
_OPTIONAL_KEYS = ("CUCount", "IsAPU", "Fp16AltImpl", "Fp16AltImplRound", _KD_TREE)
LITE_PROBLEM_KEYS = frozenset({"Activation", "ActivationType", "UseBias", "DataTypeA", "GroupedGemm"})
MARKS = (*DICT, "LibraryType")  # the keys that tell logic from other documents
_COPY_AGAIN = "The file may be cut off: copy it again, or rerun the task that wrote it."


def places(fields: Fields) -> FieldPositions:
    return LIST if 0 in fields else DICT


def is_other_document(fields: Fields) -> bool:
    """Whether this is a whole document of another sort, such as a tuning config or benchmark data."""
    if 0 in fields:
        return isinstance(fields.get(1), dict) and "ProblemSizes" in fields[1]
    return bool(fields) and not any(key in fields for key in MARKS)


def has_marks(fields: Fields) -> bool:
    """Whether a document shows any sign of being logic. JSON is used for much else, so it must show one."""
    if places(fields) is DICT:
        return any(key in fields for key in MARKS)
    marks = ((LIST.version, DICT.version), (LIST.problem, "OperationType"))
    is_marked = any(isinstance(fields.get(place), dict) and key in fields[place] for place, key in marks)
    return is_marked and not is_other_document(fields)


def ends_with_last_field(fields: Fields, dialect: Dialect) -> bool:
    """Whether the file ends with the kind or, in Tensile's list, with the last of the flags that follow it."""
    last = list(fields)[-1]
    if places(fields) is DICT:
        return bool(last == "LibraryType")
    if dialect == "tensile":
        return last == _FP16_ALT_ROUND and bool(fields[last])
    return last in (_LITE_KIND, _DISTANCE) and fields[last] in KINDS


def table_name(fields: Fields) -> str:
    return f"{LIBRARY}.{LIBRARY_TABLE}" if fields.get("LibraryType") == "Matching" else name(places(fields).table)


def bulky_places(sections: Mapping[Any, str]) -> list[Any]:
    """The long sections, besides solutions and table, that a header does not need."""
    is_model = sections.get("LibraryType", "").endswith(MODEL_KINDS)
    return [places(sections).range_rules, *([LIBRARY] if is_model else [])]


def stored_table(fields: Fields) -> Any:
    if fields.get("LibraryType") == "Matching":
        return fields[LIBRARY].get(LIBRARY_TABLE)
    return fields.get(places(fields).table)


def with_table(fields: Fields, table: Any) -> dict[Any, Any]:
    if fields.get("LibraryType") == "Matching":
        return {**fields, LIBRARY: {**fields[LIBRARY], LIBRARY_TABLE: table}}
    return {**fields, places(fields).table: table}


def solution_defaults(fields: Fields) -> FrozenMap:
    defaults = fields.get(places(fields).defaults)
    return defaults if isinstance(defaults, FrozenMap) else EMPTY


def states_no_kind(fields: Fields, dialect: Dialect) -> bool:
    """Whether a file ends before its kind.

    TensileLite logic of 2023 ends with its metric, and was Euclidean. A file that lost its last line looks alike.
    """
    return dialect == "tensilelite" and list(fields)[-1:] == [LIST.metric]


def header_places(fields: Fields) -> list[Any]:
    """The places that say nothing of solutions: those of the header, and those that we do not know."""
    at = places(fields)
    others = [at.solutions, at.table, at.range_rules, at.tile_selection, LIBRARY]
    if solution_defaults(fields):
        others.append(at.defaults)
    return [place for place in fields if place not in others]


def is_unknown(place: Any) -> bool:
    return isinstance(place, str) and place not in (*MARKS, LIBRARY, *_OPTIONAL_KEYS)


def read_header(fields: Fields, path: str, *, allow_retired: bool = False) -> Header:
    """Reads the header from a file's top-level values.

    `allow_retired` also takes two layouts of 2023, which today's upstream cannot build but git's history holds.
    """
    at = places(fields)
    _require_whole(fields, path)
    problem = fields[at.problem]
    if not isinstance(problem, dict):
        raise InputError(f"{path}: {name(at.problem)} is not a problem type. Give a logic file as tuning wrote it.")
    dialect = _dialect(fields, problem)
    if allow_retired and states_no_kind(fields, dialect):
        fields = {**fields, _LITE_KIND: Kind.EUCLIDEAN}
    elif allow_retired and fields.get(_DISTANCE) == "Fp16AltImplRound":  # before the kind took that place
        fields = {**fields, _DISTANCE: fields.get(_FP16_ALT_ROUND), _FP16_ALT_ROUND: True}
    kind = _kind(fields, dialect, path)  # first, since an unknown kind may bring unknown types and hardware
    problem_types.validate(problem, dialect, f"{path}: the problem type")
    version = fields[at.version]
    version = version.get(DICT.version) if isinstance(version, dict) else version
    if not re.fullmatch(r"\d\S{0,99}", str(version)):
        raise InputError(f"{path}: {name(at.version)} holds no version. Write it as MinimumRequiredVersion: 4.33.0.")
    hardware, quoted = _hardware(fields, path)
    devices = fields.get(at.devices) or ()
    index_order = fields.get(at.index_order)
    if fields.get("LibraryType") == "Matching":
        index_order = fields[LIBRARY].get("indexOrder")
    if not _are_integers(index_order or ()):
        raise InputError(f"{path}: the index order is {index_order!r}. Write a list such as [2, 3, 0, 1].")
    metric = str(fields.get(at.metric) or DEFAULT_METRIC)
    if metric not in _METRICS and any(known.lower().startswith(metric.lower()) for known in _METRICS):
        raise InputError(f"{path}: {metric!r} is no metric; the usual one is {DEFAULT_METRIC}. {_COPY_AGAIN}")
    is_classic = dialect == "tensile"
    header = Header(
        dialect=dialect,
        format="list" if at is LIST else "dict",
        version=str(version),
        schedule=str(fields.get(at.schedule, "")),
        architecture=hardware["Architecture"],
        cu_count=hardware.get("CUCount"),
        is_apu=None if hardware.get("IsAPU") is None else bool(hardware["IsAPU"]),
        quoted_architecture=quoted,
        devices=tuple(map(str, devices)) if isinstance(devices, tuple) else (str(devices),),
        problem=FrozenMap(problem),
        index_order=index_order or None,
        kind=kind,
        metric=metric,
        uses_kd_tree=bool(fields.get(_KD_TREE)),
        fp16_alt=is_classic and bool(fields.get(_FP16_ALT) or fields.get("Fp16AltImpl")),
        fp16_alt_round=is_classic and bool(fields.get(_FP16_ALT_ROUND) or fields.get("Fp16AltImplRound")),
    )
    try:
        pack(header)  # as the cache and the library will
    except OverflowError:
        raise InputError(f"{path}: its header has a number past 64 bits. Restore it as tuning wrote it.") from None
    return header


def name(place: Any) -> str:
    return f"item {place} of the list (counting from 0)" if isinstance(place, int) else str(place)


def _are_integers(values: Any) -> bool:
    return isinstance(values, tuple) and all(type(value) is int for value in values)


def _require_whole(fields: Fields, path: str) -> None:
    if not fields:
        raise InputError(f"{path}: holds no logic; it is empty or not a logic file. {_COPY_AGAIN}")
    if is_other_document(fields):
        raise InputError(f"{path}: is not a logic file. Give a file from a tuning run's 3_LibraryLogic folder.")
    if places(fields) is LIST:
        if LIST.range_rules not in fields:
            raise InputError(f"{path}: ends after {len(fields)} items, and a logic file has 9 or more. {_COPY_AGAIN}")
        if len(fields) > _FP16_ALT_ROUND + 1:
            raise InputError(f"{path}: has {len(fields)} items, and a logic file has 14 at most. Keep one to a file.")
        return
    required = [DICT.version, DICT.architecture, DICT.problem, DICT.solutions, "LibraryType"]
    if fields.get("LibraryType") in ("Matching", *MODEL_KINDS):
        required.append(LIBRARY)
    elif fields.get("LibraryType") in TABLE_KINDS:
        required.append(DICT.table)
    if missing := [key for key in required if key not in fields]:
        raise InputError(f"{path}: has no {', '.join(missing)}. {_COPY_AGAIN}")
    library = fields.get(LIBRARY)
    if fields["LibraryType"] == "Matching" and not (isinstance(library, dict) and LIBRARY_TABLE in library):
        raise InputError(f"{path}: Library has no table. {_COPY_AGAIN}")


def _dialect(fields: Fields, problem: Fields) -> Dialect:
    if places(fields) is LIST:
        by_layout = fields.get(_LITE_KIND) not in (None, False, True, "Fp16AltImpl")
    else:
        by_layout = fields["LibraryType"] not in ("Matching", "DecisionTree")
    return "tensilelite" if by_layout or not LITE_PROBLEM_KEYS.isdisjoint(problem) else "tensile"


def _kind(fields: Fields, dialect: Dialect, path: str) -> Kind:
    if places(fields) is DICT:
        kind = fields["LibraryType"]
        kind = fields[LIBRARY].get("distance", "Euclidean") if kind == "Matching" else kind
    elif dialect == "tensile":
        kind = fields.get(_DISTANCE) or "Euclidean"
    else:
        kind = fields.get(_LITE_KIND) or fields.get(_DISTANCE)
        if not kind:
            raise InputError(f"{path}: ends before its kind (item 11, such as Equality or GridBased). {_COPY_AGAIN}")
    if kind not in KINDS and _may_be_a_new_kind(kind):
        raise UnknownKindError(f"{path}: is logic of the kind {kind}, which this version of tunemerge cannot read.")
    if kind not in KINDS or (kind in MODEL_KINDS and LIBRARY not in fields):
        raise InputError(f"{path}: {kind!r} is no kind of logic for this file. Write one of {', '.join(KINDS)}.")
    return Kind(kind)


def _may_be_a_new_kind(word: object) -> bool:
    """False for a word that is no name, and for a known one that is cut off or misspelt."""
    if not (isinstance(word, str) and re.fullmatch(r"[A-Z]\w{0,99}", word)):
        return False
    spelt, known = word.lower(), [each.lower() for each in (*KINDS, "Matching", "Fp16AltImplRound")]
    is_cut_off = any(each.startswith(spelt) for each in known)
    about_as_long = [each for each in known if abs(len(each) - len(spelt)) <= 1]
    return not (is_cut_off or difflib.get_close_matches(spelt, about_as_long, cutoff=_LIKENESS_OF_A_SLIP))


def _hardware(fields: Fields, path: str) -> tuple[Fields, str | None]:
    stored = fields[places(fields).architecture]
    quoted = None
    if isinstance(stored, str) and stored.startswith("{"):
        try:
            quoted, stored = stored, parse(stored)
        except YamlError:
            stored = None
    hardware = {key: fields.get(key) for key in ("CUCount", "IsAPU")}
    hardware.update(stored if isinstance(stored, dict) else {"Architecture": stored})
    cu_count = hardware["CUCount"]
    known = is_architecture(str(hardware.get("Architecture")))
    if not known or not (cu_count is None or (type(cu_count) is int and cu_count > 0)):
        raise InputError(
            f"{path}: the architecture {fields[places(fields).architecture]!r} is not understood. "
            "Write a name such as gfx942, or {Architecture: gfx942, CUCount: 80}."
        )
    return hardware, quoted


def read_other_parts(fields: Fields, header: Header, path: str) -> dict[str, Any]:
    """The attributes of `Logic` besides its header, solutions and rows."""
    at = places(fields)
    rules, tiles = fields.get(at.range_rules), fields.get(at.tile_selection)
    tiles = tiles.get(DICT.tile_selection, tiles) if isinstance(tiles, dict) else tiles
    if not all(type(key) is str for key in solution_defaults(fields)):
        raise InputError(f"{path}: {name(at.defaults)} has a parameter whose name is not text. Remove it.")
    if not isinstance(rules, tuple | None):
        raise InputError(f"{path}: {name(at.range_rules)} is {rules!r}, and should be null. {_COPY_AGAIN}")
    if not _are_integers(tiles or ()):
        raise InputError(f"{path}: {name(at.tile_selection)} is {tiles!r}, and should be null. {_COPY_AGAIN}")
    return {
        "range_rules": rules or None,
        "tile_selection": tiles or (),
        "model": fields[LIBRARY] if header.kind in MODEL_KINDS else None,
        "defaults": solution_defaults(fields),
    }


def _quoted_architecture(logic: Logic) -> str | None:
    """The text in quotes, unless the hardware was changed after it was read."""
    new = logic.header
    old = logic.origin.logic.header if logic.origin else new
    is_same_hardware = (old.architecture, old.cu_count, old.is_apu) == (new.architecture, new.cu_count, new.is_apu)
    is_stale = old.quoted_architecture == new.quoted_architecture and not is_same_hardware
    return None if is_stale else new.quoted_architecture


def require_writable(logic: Logic, old: Logic) -> None:
    """Refuses a changed header or DefaultSolution that the file's dialect and format have no place for."""
    if logic.header == old.header and logic.defaults == old.defaults:
        return
    fields = {place: freeze(value) for place, value in to_fields(logic).items()}
    header = read_header(fields, logic.path)
    changed = [key for key in Header.__struct_fields__ if getattr(logic.header, key) != getattr(old.header, key)]
    lost = [key for key in changed if getattr(header, key) != getattr(logic.header, key)]
    if solution_defaults(fields) != logic.defaults:
        lost.append("defaults")
    if lost:
        raise InputError(
            f"{logic.path}: {header.dialect} logic in the {header.format} format cannot hold the new "
            f"{', '.join(lost)}. Leave that as it was."
        )


def to_fields(logic: Logic) -> dict[Any, Any]:
    """The top-level values of a file in its own format, with an empty table and no solutions."""
    return _list_fields(logic) if logic.header.format == "list" else _dict_fields(logic)


def _hardware_details(header: Header) -> dict[str, int]:
    details = {"CUCount": header.cu_count, "IsAPU": header.is_apu}
    return {key: int(value) for key, value in details.items() if value is not None}


def _list_fields(logic: Logic) -> dict[Any, Any]:
    header = logic.header
    details = _hardware_details(header)
    hardware = {"Architecture": header.architecture, **details} if details else header.architecture
    values: list[Any] = [
        {DICT.version: header.version},
        header.schedule,
        _quoted_architecture(logic) or hardware,
        header.devices,
        header.problem,
        (),
        header.index_order,
        () if header.kind in TABLE_KINDS else None,
        logic.range_rules,
        {DICT.tile_selection: logic.tile_selection} if logic.tile_selection else None,
        header.metric,
    ]
    if header.dialect == "tensile":
        values.append("Fp16AltImpl" if header.fp16_alt else None)
        values.append(None if header.kind == Kind.EUCLIDEAN else header.kind.value)
        values.append("Fp16AltImplRound" if header.fp16_alt_round else None)
    else:
        values += [header.kind.value, logic.defaults or None]
    while values[-1] is None:
        values.pop()
    return dict(enumerate(values))


def _dict_fields(logic: Logic) -> dict[Any, Any]:
    header, quoted = logic.header, _quoted_architecture(logic)
    fields: dict[Any, Any] = {DICT.version: header.version, DICT.schedule: header.schedule}
    fields[DICT.architecture] = quoted or header.architecture
    if not quoted:
        fields |= {"CUCount": None, **_hardware_details(header)}
    fields |= {DICT.devices: header.devices, DICT.problem: header.problem}
    if logic.defaults:
        fields[DICT.defaults] = logic.defaults
    fields[DICT.solutions] = ()
    library_type = header.kind.value
    if logic.model is not None:
        fields[LIBRARY] = logic.model
    elif header.dialect == "tensile":
        library_type = "Matching"
        fields[LIBRARY] = empty_library(header)
    else:
        fields[DICT.index_order] = header.index_order
        fields[DICT.table] = () if header.kind in TABLE_KINDS else None
        fields |= {DICT.range_rules: logic.range_rules, DICT.tile_selection: logic.tile_selection or None}
    optional = {DICT.range_rules: logic.range_rules, DICT.tile_selection: logic.tile_selection}
    optional |= {
        "Fp16AltImpl": header.fp16_alt,
        "Fp16AltImplRound": header.fp16_alt_round,
        _KD_TREE: header.uses_kd_tree,
    }
    fields |= {key: value for key, value in optional.items() if value}
    return fields | {DICT.metric: header.metric, "LibraryType": library_type}


def empty_library(header: Header) -> dict[str, Any]:
    """The block in which Tensile's dict format keeps its table."""
    return {"distance": header.kind.value, "indexOrder": header.index_order, LIBRARY_TABLE: ()}
