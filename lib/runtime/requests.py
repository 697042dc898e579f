"""What a compiled library serves, and the call that a program makes to it. It needs a library, and no logic.

The call follows `ConstructTensileProblem` in rocBLAS's tensile_host.cpp, and `updateTensileProblem` in hipBLASLt's.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import (
    REDUCED_FLOAT,
    Dialect,
    Types,
    bytes_of,
    half_names,
    letters_of,
    usual_compute_inputs,
    without_fnuz,
)
from tunemerge.gemm.hardware import FALLBACK_CHIP, is_selected_by_chip
from tunemerge.gemm.workload import Epilogue
from tunemerge.library import nodes
from tunemerge.library.reader import Library, well_formed
from tunemerge.runtime.workspace import rocblas_workspace
from tunemerge.targets.registry import target_of_types, types_by_field
from tunemerge.targets.rocblas_defaults import RocblasDefaults
from tunemerge.util.errors import InputError

_OPERANDS = {"A": {"N": "ilk", "T": "lik", "C": "likC"}, "B": {"N": "ljk", "T": "jlk", "C": "jlkC"}}
OPERATIONS = {
    a + b: f"Contraction_l_A{of_a}_B{of_b}_Cijk_Dijk"
    for a, of_a in _OPERANDS["A"].items()
    for b, of_b in _OPERANDS["B"].items()
}
_TRANSPOSES = {operation: transposes for transposes, operation in OPERATIONS.items()}
_TENSORS = {"A": 0, "B": 1, "D": 3}
# What no request can ask for.
_SWITCHED_OFF = dict.fromkeys(
    "activationNoGuard fusedGemmA2A groupedGemm mxBlockA mxBlockB sparse stochasticRounding swizzleTensorA "
    "swizzleTensorB useGateResidual".split(),
    False,
)


class ServedProblem(NamedTuple):
    dialect: Dialect
    transposes: str  # such as NT
    types: Types
    compute_inputs: tuple[str, str]  # what A and B are turned into before they are multiplied
    conditions: Mapping[str, Any]  # the value of each, by its tag

    @property
    def architecture(self) -> str | None:
        """The architecture that it is for, or None for fallback logic."""
        return self.conditions.get("Processor")

    @property
    def cu_count(self) -> int | None:
        return self.conditions.get("CUCount")

    @property
    def has_usual_compute_inputs(self) -> bool:
        stored = self.conditions["TypesEqual"][:2]
        return self.types.a == REDUCED_FLOAT or self.compute_inputs in usual_compute_inputs(*stored)

    @property
    def type_label(self) -> str:
        if self.has_usual_compute_inputs:
            return str(self.types)
        return f"{self.types} (compute input {letters_of(*dict.fromkeys(self.compute_inputs))})"


def problems_in(root: Library) -> list[ServedProblem]:
    """The GEMMs of a master, or of a library without parts."""
    with well_formed(root.path):
        offers = [offer for route, _ in nodes.walk(root.tree) if (offer := problem_on(route))]
    if not offers:
        raise InputError(f"{root.path}: has no GEMM, or is only a part of a library. Give the library's folder.")
    return offers


def problem_on(route: nodes.Route) -> ServedProblem | None:
    """The GEMM that a route leads to, or None if it leads to another operation."""
    conditions: dict[str, Any] = {each["type"]: each.get("value") for each in nodes.conditions_on(route)}
    transposes = [_TRANSPOSES[turn] for turn in route if isinstance(turn, str) and turn in _TRANSPOSES]
    target = target_of_types(conditions.get("TypesEqual", ()))
    if not (transposes and target):
        return None
    fields = types_by_field(conditions["TypesEqual"])
    return ServedProblem(target.dialect, transposes[0], _types(fields, conditions), _compute_inputs(fields), conditions)


def _types(fields: Mapping[str, str], conditions: Mapping[str, Any]) -> Types:
    """A problem's types. No condition gives the compute type, but one says whether it is wider than the input."""
    types = Types.of_problem(fields, conditions.get("HighPrecisionAccumulate"), conditions.get("F32XdlMathOp"))
    if types.a.startswith("Int"):
        return types._replace(compute=conditions.get("ActivationComputeType", types.compute))
    return types


def _compute_inputs(fields: Mapping[str, str]) -> tuple[str, str]:
    if "computeInputType" in fields:
        return half_names(without_fnuz(fields["computeInputType"]))
    a, b = (without_fnuz(fields.get(f"computeInputType{side}", fields[f"{side.lower()}Type"])) for side in "AB")
    return a, b


class Program(NamedTuple):
    """What holds for all the calls of a program, as the user states it. Each field is one of `Request` too."""

    workspace: int | None = None
    allows_atomics: bool | None = None
    rocblas: RocblasDefaults | None = None

    def makes(self, call: Call) -> Call:
        """The call as this program makes it. What is not stated stays as it is."""
        if self.workspace is not None:
            call = call._replace(workspace=self.workspace)
        if self.allows_atomics is not None:
            return call._replace(allows_atomics=self.allows_atomics)
        if self.rocblas and call.dialect == "tensile":
            return call._replace(allows_atomics=self.rocblas.allows_atomics)
        return call


NOTHING_STATED = Program()


class Request(NamedTuple):
    """A call as a program states it. Types and transposes may be left open where the library has only one choice."""

    architecture: str
    types: Types | None = None
    transposes: str | None = None  # such as NT
    compute_inputs: tuple[str, str] | None = None
    epilogue: Epilogue = Epilogue()
    is_strided: bool = True  # or the batch is an array of pointers
    cu_count: int | None = None
    is_apu: bool = False
    chip_id: str | None = None
    workspace: int | None = None  # in bytes; None is rocBLAS's own, and no limit for hipBLASLt
    allows_atomics: bool | None = None  # None leaves it to the call's own word, and then to the release
    rocblas: RocblasDefaults | None = None  # None leaves them to the install
    is_in_place: bool | None = None  # C and D are one matrix; None is not stated
    bias_has_m_elements: bool = False

    @property
    def program(self) -> Program:
        return Program(self.workspace, self.allows_atomics, self.rocblas)


class NotOffered(Exception):
    """A request for which the library has nothing, or several things. It is raised with the fault and the remedy."""

    def __str__(self) -> str:
        return ". ".join(self.args)


class Ambiguous(NotOffered):
    """A request for which the library has more than one thing."""


def problem_for(request: Request, offers: Sequence[ServedProblem]) -> ServedProblem:
    """One of the offers that have the request's GPU, types and transposes."""
    gpu = request.architecture
    on_architecture = [offer for offer in offers if offer.architecture in (gpu, None)]
    on_gpu = [offer for offer in on_architecture if offer.cu_count in (request.cu_count, None)]
    typed = _with_types(on_gpu, request)
    if not typed:
        wanted = f"{request.types or 'GEMM'}{' with that compute input' if request.compute_inputs else ''}"
        if counts := {offer.cu_count for offer in _with_types(on_architecture, request)}:
            fault = NotOffered if request.cu_count else Ambiguous
            raise fault(f"has {wanted} on {gpu} only for {_either(counts)} CUs", "Give the CU count.")
        if not on_architecture:
            raise NotOffered(f"has nothing for {gpu}", f"Give {_either(offer.architecture for offer in offers)}.")
        raise NotOffered(f"has no {wanted} for {gpu}", f"Give {_either(each.type_label for each in on_architecture)}.")
    if len(labels := {offer.type_label for offer in typed}) > 1:
        raise Ambiguous(
            f"has several types for {gpu} that could be meant",
            f"Give {_either(labels)}, whose letters are the input, output and compute types.",
        )
    offer = _with_transposes(typed, request)
    if offer.dialect == "tensile" and request.epilogue != Epilogue():
        raise NotOffered("is a rocBLAS library, whose calls have no bias, activation or scales", "Leave those out.")
    if offer.dialect == "tensilelite" and not request.is_strided:
        raise NotOffered("is a hipBLASLt library, whose batches are strided", "Leave out the array of pointers.")
    return offer


def _either(choices: Iterable[Any]) -> str:
    *others, last = map(str, sorted(set(choices)))
    return f"{', '.join(others)} or {last}" if others else last


def _with_types(offers: Sequence[ServedProblem], request: Request) -> list[ServedProblem]:
    wanted = request.types
    if request.compute_inputs:
        inputs = tuple(map(without_fnuz, request.compute_inputs))
        offers = [offer for offer in offers if offer.compute_inputs == inputs]
    elif wanted:
        offers = [offer for offer in offers if offer.has_usual_compute_inputs]
    if not wanted:
        return list(offers)
    fitting = [offer for offer in offers if offer.types.fits(wanted)]
    fitting = [offer for offer in fitting if offer.types.a == wanted.a] or fitting
    if wanted.output is None:
        fitting = [offer for offer in fitting if offer.types.output == offer.types.a] or fitting
    return fitting


def _with_transposes(offers: Sequence[ServedProblem], request: Request) -> ServedProblem:
    by_transposes = {offer.transposes: offer for offer in offers}
    subject = f"{offers[0].type_label} on {request.architecture}"
    wanted = request.transposes
    if wanted is None:
        if len(by_transposes) > 1:
            raise Ambiguous(f"has several transposes for {subject}", f"Give {_either(by_transposes)}.")
        return offers[0]
    if not offers[0].types.a.startswith("Complex"):  # a real matrix is its own conjugate
        wanted = wanted.replace("C", "T")
    if wanted not in by_transposes:
        raise NotOffered(f"has no {wanted} for {subject}", f"Give {_either(by_transposes)}.")
    return by_transposes[wanted]


def call_from(request: Request, offer: ServedProblem) -> Call:
    """The call that a request makes. `offer` is its `problem_for`, and settles what it leaves open."""
    compared = offer.conditions["TypesEqual"]
    types = types_by_field(compared)
    problem = {
        **_SWITCHED_OFF,
        **types,
        **_epilogue_fields(request.epilogue, offer),
        "operationIdentifier": OPERATIONS[offer.transposes],
        "computeType": offer.types.compute,
        "highPrecisionAccumulate": bool(offer.conditions.get("HighPrecisionAccumulate")),
        "f32XdlMathOp": REDUCED_FLOAT if offer.types.a == REDUCED_FLOAT else "Float",
        "stridedBatched": request.is_strided,
        "useBeta": True,
    }
    call = Call(
        architecture=request.architecture,
        cu_count=request.cu_count,
        is_apu=request.is_apu,
        chip_ids=(request.chip_id or f"{FALLBACK_CHIP:x}",) if is_selected_by_chip(request.architecture) else (),
        metric="DeviceEfficiency",
        fp16_alt=False,
        fp16_alt_round=False,
        problem=problem,
        types=tuple(compared),
        element_bytes=(bytes_of(types["aType"]), bytes_of(types["bType"]), bytes_of(types["dType"])),
        tlu=(offer.transposes[0] == "N", offer.transposes[1] != "N"),
        bias_has_m_elements=request.bias_has_m_elements,
        dialect=offer.dialect,
        workspace=rocblas_workspace(request.architecture) if offer.dialect == "tensile" else None,
        is_in_place=bool(request.is_in_place),
    )
    return request.program.makes(call)


def _epilogue_fields(epilogue: Epilogue, offer: ServedProblem) -> dict[str, Any]:
    return {
        "useBias": int(epilogue.bias is not None),
        "biasDataTypeWhiteList": [epilogue.bias],
        "biasSrcWhiteList": [_TENSORS[epilogue.bias_gradient or "D"]],
        "useGradient": epilogue.has_gradient,
        "activationType": "Hipblaslt_all" if epilogue.activation else "None",
        "activation": epilogue.activation,
        "activationComputeDataType": offer.types.compute,
        "useE": epilogue.has_aux,
        "eType": offer.types.output,
        "useScaleAB": epilogue.scale_ab,
        "useScaleCD": epilogue.scale_cd,
        "useScaleAlphaVec": int(epilogue.scale_alpha_vector),
        "outputAmaxD": epilogue.amax,
    }
