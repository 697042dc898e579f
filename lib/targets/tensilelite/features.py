"""A TensileLite problem type as fields and predicates. All versions start from these.

Citations are of files in hipBLASLt's tensilelite folder.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tunemerge.gemm.call import Predicate
from tunemerge.gemm.problem import Problem
from tunemerge.targets.base import predicate

_BIAS_SOURCES = "ABCD"  # a record gives the tensor by its position here
_ACTIVATION_ARGUMENTS = 2  # the most that any activation takes


class Activation(NamedTuple):
    name: str
    types: str  # the letters of the compute types that have it; empty for all
    in_hipblaslt: bool = False
    is_gradient: bool = False


# These follow `ActivationType.lookup` in Tensile/Activation.py.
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
_LIST_PREDICATES = {
    "BiasDataTypeWhiteList": "biasDataTypeWhiteList",
    "GateResidualDataTypeWhiteList": "gateResidualDataTypeWhiteList",
    "BiasSrcWhiteList": "biasSrcWhiteList",
}


def offered_by_hipblaslt(activations: tuple[Activation, ...], name: str) -> tuple[Activation, ...]:
    """`activations`, with one more of them in the kernels that hipBLASLt uses."""
    return tuple(each._replace(in_hipblaslt=True) if each.name == name else each for each in activations)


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
    """Follows `ProblemType.FromOriginalState` in Tensile/Contractions.py."""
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
        "biasSrcWhiteList": [_BIAS_SOURCES.index(problem["BiasSrc"])],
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
        "activationArgLength": 0 if problem["ActivationType"] == "none" else _ACTIVATION_ARGUMENTS,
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
    """What a solution asks of a call besides its types. Follows `ProblemType.predicates` in Tensile/Contractions.py."""
    predicates = [predicate("OperationIdentifierEqual", problem.operation)]
    if not fields["useBeta"]:
        predicates.append(predicate("BetaZero"))
    for tag, field in _LIST_PREDICATES.items():
        if field in fields:
            predicates.append(predicate(tag, fields[field]))
    predicates.append(predicate("AmaxDCheck", fields["outputAmaxD"]))
    if problem["ActivationType"] != "none":
        offered = [activation.name for activation in activations if _is_offered(activation, problem)]
        predicates.append(predicate("ActivationEnumWhiteList", offered))
    return predicates


def _is_offered(activation: Activation, problem: Problem) -> bool:
    """Follows `ActivationType.getEnumStrList` in Tensile/Activation.py."""
    if activation.is_gradient != problem.flag("Gradient"):
        return False
    if problem["ActivationType"] != "all" and not activation.in_hipblaslt:
        return False
    return not activation.types or problem.letter("ActivationComputeDataType") in list(activation.types)


def field_predicates(fields: Mapping[str, Any], type_fields: Sequence[str], tags: Mapping[str, str]) -> list[Predicate]:
    """`TypesEqual`, and then each predicate of `tags` with the value of its field."""
    predicates = [predicate("TypesEqual", [fields[field] for field in type_fields])]
    for tag, field in tags.items():
        predicates.append(predicate(tag, fields[field]))
    return predicates
