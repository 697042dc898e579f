"""What a problem type means once its defaults are filled in."""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from tunemerge.gemm.datatypes import BFLOAT16, FLOAT, HALF, INT8, INT32, Dialect, code_of, halves_of
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import FrozenMap, frozen_table

TYPE_KEYS = (
    *("DataType", "DestDataType", "ComputeDataType", "F32XdlMathOp", "DataTypeA", "DataTypeB", "DataTypeE"),
    *("DataTypeAmaxD", "ActivationComputeDataType", "MacDataTypeA", "MacDataTypeB", "DataTypeMXSA", "DataTypeMXSB"),
)
_DERIVED_PREFIXES = ("Index", "Indices", "NumIndic", "TLU", "Tensor0", "Tensor1", "Assigned", "TotalIndices")
_DERIVED_KEYS = frozenset({"TileA", "TileB", "BetaOnlyUseBias", "isMixMode", "DataTypeMetadata", "Activation"})
_CONTRACTION_KEYS = ("IndexAssignmentsA", "IndexAssignmentsB", "NumIndicesC")


@cache
def problem_defaults(dialect: Dialect) -> FrozenMap:
    """Without the data types, whose defaults follow from one another."""
    path = Path(__file__).with_name("problem_defaults.json")
    return FrozenMap(frozen_table(path, "problem") | frozen_table(path, f"problem-{dialect}"))


def validate(problem: Mapping[Any, Any], dialect: Dialect, place: str) -> None:
    if "DataType" not in problem:
        raise InputError(f"{place} has no DataType. Restore it from the tuning config.")
    bias_types = problem.get("BiasDataTypeList") or ()
    stated = [(key, problem[key]) for key in TYPE_KEYS if key in problem]
    stated += [("BiasDataTypeList", code) for code in (bias_types if isinstance(bias_types, tuple) else [None])]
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
        full["ComputeDataType"] = {HALF: FLOAT, BFLOAT16: FLOAT, INT8: INT32}.get(data, compute)
    if dialect == "tensilelite":
        _resolve_tensilelite(full, problem)
    return full


def _resolve_tensilelite(full: dict[str, Any], stated: Mapping[str, Any]) -> None:
    data, dest, compute = full["DataType"], full["DestDataType"], full["ComputeDataType"]
    full.setdefault("DataTypeA", data)
    full.setdefault("DataTypeB", data)
    full.setdefault("DataTypeE", dest)
    full["UseScaleAB"] = "Scalar" if full["UseScaleAB"] is True else full["UseScaleAB"] or ""  # once a flag
    if "UseBias" not in stated:
        bias_types: Any = ()
    elif "BiasDataTypeList" in stated:
        bias_types = [code_of(code, "tensilelite") for code in stated["BiasDataTypeList"] or ()]
    else:
        bias_types = {data, compute, dest} - {INT8}
    full["BiasDataTypeList"] = tuple(sorted(bias_types))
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
        halves = halves_of(full["DataType"], dialect)
        for side, half in zip("AB", halves, strict=True):
            if full[f"DataType{side}"] == full["DataType"]:
                full[f"DataType{side}"] = half
            if full.get(f"MacDataType{side}") in (half, full["DataType"]):
                del full[f"MacDataType{side}"]
        if not full["UseBias"]:
            del full["BiasDataTypeList"]
        if full["ActivationType"] == "none":
            del full["ActivationComputeDataType"]
    key = {
        name: value
        for name, value in full.items()
        if not name.startswith(_DERIVED_PREFIXES) and name not in _DERIVED_KEYS
        if (value or None) != (defaults.get(name) or None) or (name in TYPE_KEYS and name not in defaults)
    }
    if full["OperationType"] != "GEMM":
        key |= {name: full.get(name) for name in _CONTRACTION_KEYS}
    return FrozenMap(key)


def problem_differences(first: FrozenMap, second: FrozenMap, dialect: Dialect) -> dict[str, tuple[Any, Any]]:
    keys = problem_key(first, dialect), problem_key(second, dialect)
    full = resolve(first, dialect), resolve(second, dialect)
    differing = {
        name: (keys[0].get(name, full[0].get(name)), keys[1].get(name, full[1].get(name)))
        for name in sorted({*keys[0], *keys[1]})
        if keys[0].get(name) != keys[1].get(name)
    }
    # One setting can bring others into the key, which then differ there and nowhere else.
    return {name: pair for name, pair in differing.items() if pair[0] != pair[1]} or differing


def describe(differences: Mapping[str, tuple[Any, Any]]) -> str:
    return ", ".join(f"{name} {first} against {second}" for name, (first, second) in differences.items())
