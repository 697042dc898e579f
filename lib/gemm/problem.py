"""A problem type: what it means once its defaults are filled in, and the facts that records and names are made of."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

from tunemerge.gemm.datatypes import (
    BFLOAT16,
    FLOAT,
    HALF,
    INT8,
    INT32,
    MIXED_INPUTS,
    DataType,
    Dialect,
    code_of,
    halves_of,
)
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import FrozenMap, frozen_table

TYPE_KEYS = (
    "DataType",
    "DestDataType",
    "ComputeDataType",
    "F32XdlMathOp",
    "DataTypeA",
    "DataTypeB",
    "DataTypeE",
    "DataTypeAmaxD",
    "ActivationComputeDataType",
    "MacDataTypeA",
    "MacDataTypeB",
    "DataTypeMXSA",
    "DataTypeMXSB",
)
_DERIVED_PREFIXES = ("Index", "Indices", "NumIndic", "TLU", "Tensor0", "Tensor1", "Assigned", "TotalIndices")
_DERIVED_KEYS = frozenset({"TileA", "TileB", "BetaOnlyUseBias", "isMixMode", "DataTypeMetadata", "Activation"})
_CONTRACTION_KEYS = ("IndexAssignmentsA", "IndexAssignmentsB", "NumIndicesC")
_HIGH_PRECISION = {HALF: FLOAT, BFLOAT16: FLOAT, INT8: INT32}  # the type that each accumulates in
_INDEX_LETTERS = "ijklmnopqrstuvwxyz"
_ROLES = {"input": "DataType", "dest": "DestDataType", "compute": "ComputeDataType"}


@cache
def problem_defaults(dialect: Dialect) -> FrozenMap:
    """The defaults of a problem type, without the data types, whose defaults follow from one another."""
    path = Path(__file__).with_name("problem_defaults.json")
    return FrozenMap(frozen_table(path, "problem") | frozen_table(path, f"problem-{dialect}"))


def validate(problem: Mapping[Any, Any], dialect: Dialect, place: str) -> None:
    if "DataType" not in problem:
        raise InputError(f"{place} has no DataType. Restore it from the tuning config.")
    bias_types = problem.get("BiasDataTypeList") or ()
    stated = [(key, problem[key]) for key in TYPE_KEYS if key in problem]
    if isinstance(bias_types, tuple):
        stated += [("BiasDataTypeList", code) for code in bias_types]
    else:
        stated.append(("BiasDataTypeList", None))  # None is no type's code, so the loop below refuses it
    for key, value in stated:
        if code_of(value, dialect) is None:
            raise InputError(f"{place} has {key}: {problem[key]!r}, which is no data type. Write the type's code.")
    if type(problem.get("TotalIndices", 4)) is not int or not all(type(key) is str for key in problem):
        raise InputError(f"{place} has a key or a TotalIndices that is not understood. Restore it as tuning wrote it.")


def resolve(problem: Mapping[str, Any], dialect: Dialect) -> dict[str, Any]:
    """The problem type that upstream gives a solution: with defaults, its corrections, and data types as codes."""
    full = {**problem_defaults(dialect), **problem}
    full |= {key: code_of(full[key], dialect) for key in TYPE_KEYS if key in full}
    data = full.setdefault("DataType", FLOAT)
    dest = full.setdefault("DestDataType", data)
    compute = full.setdefault("ComputeDataType", dest)
    if dialect == "tensilelite":
        full.setdefault("DataTypeAmaxD", compute)
    if full["HighPrecisionAccumulate"] and compute == data:
        full["ComputeDataType"] = _HIGH_PRECISION.get(data, compute)
    if dialect == "tensilelite":
        _resolve_tensilelite(full, problem)
    return full


def _resolve_tensilelite(full: dict[str, Any], stated: Mapping[str, Any]) -> None:
    full.setdefault("DataTypeA", full["DataType"])
    full.setdefault("DataTypeB", full["DataType"])
    full.setdefault("DataTypeE", full["DestDataType"])
    # Older logic has UseScaleAB as a flag, where newer logic names the kind of scale.
    if full["UseScaleAB"] is True:
        full["UseScaleAB"] = "Scalar"
    elif not full["UseScaleAB"]:
        full["UseScaleAB"] = ""
    full["BiasDataTypeList"] = _bias_types(full, stated)
    _resolve_activation(full, stated)


def _bias_types(full: Mapping[str, Any], stated: Mapping[str, Any]) -> tuple[int, ...]:
    if "UseBias" not in stated:
        return ()
    if "BiasDataTypeList" in stated:
        # `validate` has made sure that each has a code.
        codes = [code_of(value, "tensilelite") for value in stated["BiasDataTypeList"] or ()]
        return tuple(sorted(cast(list[int], codes)))
    return tuple(sorted({full["DataType"], full["ComputeDataType"], full["DestDataType"]} - {INT8}))


def _resolve_activation(full: dict[str, Any], stated: Mapping[str, Any]) -> None:
    """Settles the activation, and the settings that mean something only with it or with a gradient."""
    dest, compute = full["DestDataType"], full["ComputeDataType"]
    has_activation = "Activation" in stated and full["ActivationType"] in ("all", "hipblaslt_all")
    if not has_activation:
        full["ActivationType"] = "none"
    full.setdefault("ActivationComputeDataType", compute)
    if has_activation and full["ActivationComputeDataType"] not in (compute, dest):
        full["ActivationComputeDataType"] = compute
    if not has_activation:
        full["UseE"] = False
    elif full["Gradient"]:
        full["UseE"] = True
    if not full["Gradient"]:
        full["BiasSrc"] = "D"
    if not (has_activation and full["Gradient"]):
        full["ActivationNoGuard"] = False


@lru_cache(maxsize=4096)
def problem_key(problem: FrozenMap, dialect: Dialect) -> FrozenMap:
    """The settings that tell this problem type from any other. Equal keys mean one problem type.

    An unknown setting that is off counts as absent, since upstream adds each new feature switched off.
    """
    full = resolve(problem, dialect)
    defaults = problem_defaults(dialect)
    if dialect == "tensilelite":
        _unify_spellings(full)
    key = {}
    for name, value in full.items():
        if name.startswith(_DERIVED_PREFIXES) or name in _DERIVED_KEYS:
            continue
        # The code 0 is a data type like any other, so a type with no default is never taken for "off".
        is_type_without_default = name in TYPE_KEYS and name not in defaults
        if is_type_without_default or not is_same_setting(value, defaults.get(name)):
            key[name] = value
    if full["OperationType"] != "GEMM":
        key |= {name: full.get(name) for name in _CONTRACTION_KEYS}
    return FrozenMap(key)


def is_same_setting(first: object, second: object) -> bool:
    """Whether two values mean the same. False, 0, an empty value and None all mean off."""
    return first == second or (not first and not second)


def _unify_spellings(full: dict[str, Any]) -> None:
    """Gives one form to what TensileLite logic can state in several ways, and drops what has no effect."""
    halves = halves_of(full["DataType"], "tensilelite")
    for side, half in zip("AB", halves, strict=True):
        if full[f"DataType{side}"] == full["DataType"]:
            full[f"DataType{side}"] = half
        if full.get(f"MacDataType{side}") in (half, full["DataType"]):
            del full[f"MacDataType{side}"]
    if not full["UseBias"]:
        del full["BiasDataTypeList"]
    if full["ActivationType"] == "none":
        del full["ActivationComputeDataType"]


def problem_differences(first: FrozenMap, second: FrozenMap, dialect: Dialect) -> dict[str, tuple[Any, Any]]:
    """Each setting that tells the two apart, with its two values."""
    first_key, second_key = problem_key(first, dialect), problem_key(second, dialect)
    first_values = resolve(first, dialect) | first_key
    second_values = resolve(second, dialect) | second_key
    differing = {}
    for name in sorted({*first_key, *second_key}):
        if first_key.get(name) != second_key.get(name):
            differing[name] = (first_values.get(name), second_values.get(name))
    # One setting can bring others into the key, which then differ there and nowhere else.
    in_value = {name: (one, other) for name, (one, other) in differing.items() if one != other}
    return in_value or differing


def describe(differences: Mapping[str, tuple[Any, Any]]) -> str:
    return ", ".join(f"{name} {first} against {second}" for name, (first, second) in differences.items())


class Problem:
    """A resolved problem type. Types are asked for by key, or by role: A, B, input, dest, compute."""

    def __init__(self, stated: Mapping[str, Any], dialect: Dialect, types: Sequence[DataType]) -> None:
        self.types = types
        self.settings = settings = resolve(stated, dialect)
        type_a, type_b = _operand_types(settings, dialect)
        self.codes = {"A": type_a, "B": type_b} | {role: settings[key] for role, key in _ROLES.items()}

        indices_a, indices_b, output_count = _indices(settings)
        last_summed = max(indices_a + indices_b)
        # Upstream's TLUA and TLUB say whether a tensor's free index is its contiguous one.
        self.tlu_a = indices_a.index(0) < indices_a.index(last_summed)
        self.tlu_b = indices_b.index(1) < indices_b.index(last_summed)

        self.output_letters = output = _INDEX_LETTERS[:output_count]
        summed = _INDEX_LETTERS[output_count : last_summed + 1]
        self.operands = f"A{self._letters(indices_a, 'A')}_B{self._letters(indices_b, 'B')}"
        self.operation = f"Contraction_{summed}_{self.operands}_C{output}_D{output}"
        # A target keeps here the record, of a type of its own, that it builds once for all the solutions of a file.
        self.shared: object = None

    def _letters(self, indices: list[int], side: str) -> str:
        mirrored = self.settings[f"MirrorDims{side}"]
        letters = ""
        for index in indices:
            letter = _INDEX_LETTERS[index]
            letters += letter.upper() if index in mirrored else letter
        return letters + self.suffixes((f"ComplexConjugate{side}", "C"))

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    def flag(self, key: str) -> bool:
        return bool(self.settings.get(key))

    def code(self, which: str) -> int:
        return int(self.codes[which] if which in self.codes else self.settings[which])

    def letter(self, which: str) -> str:
        return self.types[self.code(which)].letter

    def type_name(self, which: str) -> str:
        return self.types[self.code(which)].name

    def bytes(self, which: str) -> float:
        return self.types[self.code(which)].bytes

    # Every solution asks for the next three, so they are cached.

    @cached_property
    def input_bytes(self) -> float:
        return self.bytes("input")

    @cached_property
    def compute_bytes(self) -> float:
        return self.bytes("compute")

    @cached_property
    def has_packed_int8(self) -> bool:
        return self.type_name("A") == "Int8x4"

    @property
    def has_reduced_precision(self) -> bool:
        return self.code("F32XdlMathOp") != FLOAT and self.code("input") == FLOAT

    def suffixes(self, *pairs: tuple[str, str]) -> str:
        """The text of each (setting, text) whose setting is on."""
        return "".join(text for key, text in pairs if self.flag(key))

    @property
    def precision_letters(self) -> str:
        letters = self.suffixes(("UseBeta", "B"))
        if self.flag("HighPrecisionAccumulate") and not self.flag("SilentHighPrecisionAccumulate"):
            letters += "H"
        return letters

    @property
    def stride_letters(self) -> str:
        return self.suffixes(("UseInitialStridesAB", "I"), ("UseInitialStridesCD", "Ic"))

    @property
    def type_suffix(self) -> str:
        accumulation = self.suffixes(("HighPrecisionAccumulate", "_HPA"))
        return f"_Type_{self.letter('A')}{self.letter('dest')}{accumulation}"


def _operand_types(settings: Mapping[str, Any], dialect: Dialect) -> tuple[int, int]:
    """The types that A and B are stored in. A mixed fp8 type on either side stands for both."""
    type_a = settings.get("DataTypeA", settings["DataType"])
    type_b = settings.get("DataTypeB", settings["DataType"])
    for code in (type_a, type_b):
        if code in MIXED_INPUTS[dialect]:
            return MIXED_INPUTS[dialect][code]
    return type_a, type_b


def _indices(settings: Mapping[str, Any]) -> tuple[list[int], list[int], int]:
    """The indices of A and of B, and how many the output has. The output's are numbered first, then the summed ones."""
    if settings["OperationType"] != "GEMM":
        output_count = settings["NumIndicesC"]
        return list(settings["IndexAssignmentsA"]), list(settings["IndexAssignmentsB"]), output_count
    row, column = 0, 1
    batch = [2] if settings["Batched"] else []
    summed = output_count = 2 + len(batch)
    indices_a = [summed, row] if settings["TransposeA"] else [row, summed]
    indices_b = [column, summed] if settings["TransposeB"] else [summed, column]
    return indices_a + batch, indices_b + batch, output_count
