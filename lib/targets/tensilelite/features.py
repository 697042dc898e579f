"""A TensileLite problem type as fields, predicates and pieces of names. All versions start from these."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tunemerge.gemm.contraction import Problem
from tunemerge.targets.base import Predicate, predicate


class Activation(NamedTuple):
    name: str
    types: str  # the letters of the compute types that have it; empty for all
    in_hipblaslt: bool = False
    is_gradient: bool = False


ACTIVATIONS = (
    Activation("None", "", in_hipblaslt=True),
    Activation("Abs", "HSDBI"),
    Activation("Clippedrelu", "HSDI"),
    Activation("Gelu", "HS", in_hipblaslt=True),
    Activation("Leakyrelu", "HSDI"),
    Activation("Relu", "HSDI", in_hipblaslt=True),
    Activation("Sigmoid", "HS"),
    Activation("Tanh", "HS"),
    Activation("Dgelu", "S", in_hipblaslt=True, is_gradient=True),
    Activation("Geluscaling", "HS"),
    Activation("Silu", "HS"),
)
# Each predicate on a problem's type, with the record field that holds its value.
TYPE_PREDICATES = {
    "HighPrecisionAccumulate": "highPrecisionAccumulate",
    "Activation": "activationType",
    "ActivationComputeType": "activationComputeDataType",
    "ActivationNoGuard": "activationNoGuard",
    "UseGradient": "useGradient",
    "UseBias": "useBias",
    "UseE": "useE",
    "StridedBatched": "stridedBatched",
    "GroupedGemm": "groupedGemm",
    "UseScaleAB": "useScaleAB",
    "UseScaleCD": "useScaleCD",
    "UseScaleAlphaVec": "useScaleAlphaVec",
    "Sparse": "sparse",
    "F32XdlMathOp": "f32XdlMathOp",
    "SupportDeviceUserArguments": "supportDeviceUserArguments",
    "SwizzleTensorA": "swizzleTensorA",
    "SwizzleTensorB": "swizzleTensorB",
}


def splice(
    fields: Mapping[str, Any], after: Mapping[str, Mapping[str, Any]], drop: tuple[str, ...] = ()
) -> dict[str, Any]:
    """`fields` with more entries behind the named ones. The order matters only to equal upstream's bytes."""
    result = {}
    for key, value in fields.items():
        if key not in drop:
            result[key] = value
        if key in after:
            result.update(after[key])
    return result


def problem_fields(problem: Problem) -> dict[str, Any]:
    return {
        "operationIdentifier": problem.operation,
        "transA": problem.flag("TransposeA"),
        "transB": problem.flag("TransposeB"),
        "computeInputType": problem.type_name("input"),
        "aType": problem.type_name("A"),
        "bType": problem.type_name("B"),
        "cType": problem.type_name("dest"),
        "dType": problem.type_name("dest"),
        "eType": problem.type_name("DataTypeE"),
        "computeType": problem.type_name("compute"),
        "useBeta": problem.flag("UseBeta"),
        "useBias": int(problem["UseBias"]),
        "biasSrcWhiteList": ["ABCD".index(problem["BiasSrc"])],
        "useE": problem.flag("UseE"),
        "useScaleAB": problem["UseScaleAB"],
        "useScaleCD": problem.flag("UseScaleCD"),
        "useScaleAlphaVec": int(problem["UseScaleAlphaVec"]),
        "biasDataTypeWhiteList": [problem.types[code].name for code in problem["BiasDataTypeList"]],
        "highPrecisionAccumulate": problem.flag("HighPrecisionAccumulate"),
        "useInitialStridesAB": problem.flag("UseInitialStridesAB"),
        "useInitialStridesCD": problem.flag("UseInitialStridesCD"),
        "stridedBatched": problem.flag("StridedBatched"),
        "groupedGemm": problem.flag("GroupedGemm"),
        "useGradient": problem.flag("Gradient"),
        "activationType": problem["ActivationType"].capitalize(),
        "activationArgLength": 0 if problem["ActivationType"] == "none" else 2,
        "activationComputeDataType": problem.type_name("ActivationComputeDataType"),
        "activationNoGuard": problem.flag("ActivationNoGuard"),
        "sparse": int(problem["Sparse"]),
        "f32XdlMathOp": problem.type_name("F32XdlMathOp"),
        "supportDeviceUserArguments": problem.flag("SupportUserArgs"),
        "outputAmaxD": problem.flag("OutputAmaxD"),
        "swizzleTensorA": problem.flag("SwizzleTensorA"),
        "swizzleTensorB": problem.flag("SwizzleTensorB"),
    }


def operation_predicates(
    problem: Problem, fields: Mapping[str, Any], activations: tuple[Activation, ...]
) -> list[Predicate]:
    """What a solution asks of a call besides its types."""
    predicates = [predicate("OperationIdentifierEqual", problem.operation)]
    if not fields["useBeta"]:
        predicates.append(predicate("BetaZero"))
    for field in ("biasDataTypeWhiteList", "gateResidualDataTypeWhiteList", "biasSrcWhiteList"):
        if field in fields:
            predicates.append(predicate(field[0].upper() + field[1:], fields[field]))
    predicates.append(predicate("AmaxDCheck", fields["outputAmaxD"]))
    if problem["ActivationType"] != "none":
        letter = problem.letter("ActivationComputeDataType")
        offered = [
            activation.name
            for activation in activations
            if activation.is_gradient == fields["useGradient"]
            and (activation.in_hipblaslt or problem["ActivationType"] == "all")
            and (not activation.types or letter in tuple(activation.types))
        ]
        predicates.append(predicate("ActivationEnumWhiteList", offered))
    return predicates


def activation_suffix(problem: Problem) -> str:
    return {"none": "", "all": "_A", "hipblaslt_all": "_HA"}[problem["ActivationType"]]


def batching_suffix(problem: Problem) -> str:
    return "_GG" if problem["GroupedGemm"] else "" if problem["StridedBatched"] else "_GB"


def scale_suffixes(problem: Problem) -> str:
    scale_ab = {"Scalar": "_SAB", "Vector": "_SABV"}.get(problem["UseScaleAB"], "")
    return scale_ab + problem.suffixes(("UseScaleCD", "_SCD"), ("UseScaleAlphaVec", "_SAV"))


def sparse_suffix(problem: Problem) -> str:
    return {0: "", 2: "_SPB"}.get(problem["Sparse"], "_SPA")


def output_suffixes(problem: Problem) -> str:
    """The pieces of a kernel's name for its factor dimension, auxiliary output and maximum."""
    dimension = max(problem["UseScaleAlphaVec"], problem["UseBias"])
    name = "" if dimension < 2 else "_FDN" if dimension == 2 else "_FDMN"
    if problem["UseE"]:
        name += ("_Grad" if problem["Gradient"] else "_Aux") + problem.letter("DataTypeE")
    return name + "_AmaxD" * problem.flag("OutputAmaxD")


def unusual_types(problem: Problem, key: str, usual: set[int]) -> str:
    """The letters of a list of types, which a name spells only if they are not the usual ones."""
    codes = problem[key]
    return "" if list(codes) == sorted(usual) else "".join(problem.types[code].letter for code in codes)
