"""The `tensilelite-7.1` target, as what differs from ROCm 6.4.

Citations are of files in hipBLASLt's tensilelite/Tensile folder. The rules were compared with a build of ROCm 7.1.1.
"""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Raw

from tunemerge.gemm import datatypes
from tunemerge.gemm.call import Predicate
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import Problem
from tunemerge.logic.model import Header
from tunemerge.targets import base, conditions
from tunemerge.targets.base import NameColumn, State, predicate
from tunemerge.targets.conditions import Conditions
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite import features, naming, record
from tunemerge.targets.tensilelite.features import Activation, splice
from tunemerge.targets.tensilelite.v6_4 import TensileLite
from tunemerge.util.frozen import EMPTY

AT_RUN_TIME = -1  # as GlobalSplitU or WorkGroupMappingXCC, it leaves the choice to the runtime
# Names spell these and the launch settings, whether they vary or not. See Common/RequiredParameters.py.
_SPELT = """
    1LDSBuffer ActivationFuncCall AssertFree0ElementMultiple AssertFree1ElementMultiple AssertSummationElementMultiple
    ClusterLocalRead ConvertAfterDS DirectToLdsA DirectToLdsB DirectToVgprA DirectToVgprB ExpandPointerSwap
    ForceDisableShadowInit GlobalReadPerMfma GlobalReadVectorWidthA GlobalReadVectorWidthB GlobalSplitUAlgorithm
    GroupLoadStore ISA InnerUnroll LdsBlockSizePerPadA LdsBlockSizePerPadB LdsBlockSizePerPadMetadata LdsPadA LdsPadB
    LdsPadMetadata LocalReadVectorWidth LocalWritePerMfma MIArchVgpr MaxOccupancy NonTemporal NonTemporalA NonTemporalB
    NonTemporalC NonTemporalD NonTemporalMetadata NumElementsPerBatchStore NumLoadsCoalescedA NumLoadsCoalescedB
    OptNoLoadLoop PrefetchGlobalRead PrefetchLocalRead PreloadKernArgs ScheduleIterAlg SourceSwap StorePriorityOpt
    StoreRemapVectorWidth StoreSyncOpt StoreVectorWidth StreamK StreamKXCCMapping TransposeLDS
    UnrollLoopSwapGlobalReadOrder Use64bShadowLimit UseInstOffsetForGRO UseSgprForGRO VectorStore VectorWidthA
    VectorWidthB WaveSeparateGlobalReadA WaveSeparateGlobalReadB WavefrontSize WorkGroup
""".split()
_DERIVED: State = {"CUOccupancy": -1, "MathClocksUnrolledLoop": 0, "DirectToLdsA": False, "DirectToLdsB": False}
_TYPE_PREDICATES = splice(features.TYPE_PREDICATES, after={"UseE": {"DataTypeE": "eType"}})
_LATER_ARCHITECTURES = ("gfx117", "gfx125", "gfx13")
_WORKSPACE_CHECK = predicate("WorkspaceCheck")


def _name_columns() -> tuple[NameColumn, ...]:
    columns = list(naming.TILE_COLUMNS)
    columns += [NameColumn(key, always=True) for key in _SPELT]
    columns += [NameColumn(key, always=True, in_kernel_name=False) for key in naming.LAUNCH_SETTINGS]
    return naming.in_name_order(columns)


def _types_of_gfx12() -> list[datatypes.DataType]:
    """These GPUs have only the OCP types. Logic from ROCm 6.4 gives them the codes that now mean FNUZ."""
    types = list(datatypes.TENSILELITE)
    for old, new in zip(datatypes.FNUZ_CODES, datatypes.OCP_CODES, strict=True):
        types[old] = types[new]
    return types


_TYPES_OF_GFX12 = _types_of_gfx12()


class TensileLite71(TensileLite):
    name = "tensilelite-7.1"
    releases = "ROCm 7.1"
    library_versions = (1, 1), False
    types = datatypes.TENSILELITE
    type_count = [known.letter for known in types].index("F4") + 1
    numbering: base.Numbering = "by-name"
    layouts = ("lazy", "per-arch", "benchmark")
    name_columns = _name_columns()
    kind_predicates: Mapping[Kind, str] = {
        Kind.EQUALITY: "EqualityMatching",
        Kind.FREE_SIZE: "FreeSizeMatching",
        Kind.PREDICTION: "FreeSizeMatching",
        Kind.RANGE: "RangeMatching",
        Kind.GRID_BASED: "TruePred",
        Kind.EUCLIDEAN: "TruePred",
        Kind.MANHATTAN: "TruePred",
        Kind.RATIO: "TruePred",
        Kind.RANDOM: "TruePred",
        Kind.MLP_CLASSIFICATION: "TruePred",
    }
    activations = (
        *features.offered_by_hipblaslt(features.ACTIVATIONS, "Silu"),
        Activation("Swish", "HS"),
        Activation("Clamp", "HSDI", in_hipblaslt=True),
    )
    has_mapping_file = True
    version = "4"
    record_keys: tuple[str, ...] = (
        "taskPredicate",
        "problemType.computeInputType",
        "sizeMapping.CUOccupancy",
        "sizeMapping.synchronizerSizePerWG",
        "sizeMapping.nonTemporalA",
    )
    record_predicates: tuple[str, ...] = ()

    def knows(self, header: Header) -> bool:
        is_later_hardware = header.architecture.startswith(_LATER_ARCHITECTURES)
        is_later_form = header.format == "dict" or header.kind == Kind.MESH_BASED
        return not is_later_form and not is_later_hardware and self.knows_problem(header)

    def is_for_checkout(self, version: tuple[int, ...]) -> bool:
        return version[:2] == (1, 1)  # 1.0 is ROCm 7.0, whose records differ

    def problem(self, header: Header) -> Problem:
        """Follows `ProblemType.__init__` in SolutionStructs/Problem.py."""
        problem = super().problem(header)
        if header.architecture.startswith("gfx12"):
            problem.types = _TYPES_OF_GFX12
        if "BiasDataTypeList" not in header.problem and "UseBias" in header.problem:
            problem.settings["BiasDataTypeList"] = sorted(_usual_bias_types(problem))
        return problem

    def type_predicates(self, problem: Problem, fields: Mapping[str, Any]) -> list[Predicate]:
        """Follows `ProblemType.predicates` in Contractions.py."""
        return features.field_predicates(fields, self.type_fields, _TYPE_PREDICATES)

    def problem_name(self, problem: Problem, *, of_kernel: bool = False) -> str:
        """Follows `ProblemType.__str__` in SolutionStructs/Problem.py."""
        name = f"C{problem.output_letters}_{problem.operands.replace('C', '_C')}{self.stored_types(problem)}"
        inputs = self.input_letters(problem)
        name += f"_{naming.mixed_types(problem, inputs) or inputs}"
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}"
        name += self.block_scale_suffixes(problem)
        name += problem.suffixes(("SwizzleTensorA", "_STA"), ("SwizzleTensorB", "_STB"))
        name += naming.piece(problem.precision_letters + problem.stride_letters)
        if problem["UseBias"]:
            unusual = naming.unusual_types(problem, "BiasDataTypeList", _usual_bias_types(problem))
            name += "_Bias" + naming.piece(unusual) + problem.suffixes(("Gradient", f"_{problem['BiasSrc']}"))
        name += naming.output_suffixes(problem) + problem.suffixes(("FusedGemmA2A", "_GemmA2A"))
        name += self.sparse_suffix(problem)
        name += naming.batching_suffix(problem, shows_grouping=not (of_kernel and self.shares_kernel(problem)))
        if activation := naming.activation_suffix(problem):
            name += f"{activation}_{problem.letter('ActivationComputeDataType')}"
        name += problem.suffixes(("ActivationNoGuard", "NG")) + naming.scale_suffixes(problem)
        return name + self.gate_suffix(problem) + problem.suffixes(("SupportUserArgs", "_UserArgs"))

    # The next three methods are the pieces of a name that later versions spell differently.

    def stored_types(self, problem: Problem) -> str:
        return naming.stored_types(problem)

    def shares_kernel(self, problem: Problem) -> bool:
        """Whether a grouped GEMM has the kernel of the plain one."""
        return True

    def gate_suffix(self, problem: Problem) -> str:
        return ""

    def effective(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> State:
        """Follows `Solution.assignDerivedParameters` in SolutionStructs/Solution.py."""
        state = _DERIVED | super().effective(params, header, problem, custom_kernels)
        one_iteration = int(state["DepthU"] * problem.input_bytes)
        if state["StaggerUStride"] < one_iteration:
            state["StaggerUStride"], state["_staggerStrideShift"] = one_iteration, 0
        if state["StreamK"]:
            state["InternalSupportParams"] = {**state.get("InternalSupportParams", EMPTY), "SupportUserGSU": False}
        if not state["MatrixInstruction"] and not state.get("UseDotInstruction"):
            # ROCm 6.4 took any width here, and upstream now builds only this one.
            state["LocalReadVectorWidth"] = state["VectorWidthA"]
        return state

    def solution_fields(self, state: State) -> dict[str, Any]:
        """Follows `Solution.FromOriginalState` and `SizeMapping.FromOriginalState` in Contractions.py."""
        fields = super().solution_fields(state)
        fields["sizeMapping"] |= record.fields_since_7_1(state, self.synchronizer_size(state))
        return {"taskPredicate": _WORKSPACE_CHECK, **fields}

    def solution_predicates(self, state: State, problem: Problem, of_problem: list[Raw]) -> Conditions:
        """Follows `ProblemPredicate.FromOriginalState` in Contractions.py, and the functions that it calls."""
        is_split = state["GlobalSplitU"] > 1 or state["GlobalSplitU"] == AT_RUN_TIME
        predicates: Conditions = []
        predicates += conditions.multiple_predicates(state)
        predicates += conditions.intensity_predicates(state)
        predicates += self.dimension_predicates(state)
        predicates += of_problem
        predicates += record.launch_predicates(
            state, problem, self.synchronizer(state), self.arguments_version(state), is_split=is_split
        )
        for key in ("SwizzleTensorA", "SwizzleTensorB"):
            if problem[key]:
                predicates.append(predicate(key, True))
        return predicates

    def dimension_predicates(self, state: State) -> list[Predicate]:
        return []

    def synchronizer(self, state: State) -> list[int] | None:
        if not (earlier := super().synchronizer(state)):
            return None
        tile_area, batches, _ = earlier
        return [tile_area, batches, record.wave_count(state), int(state["GlobalSplitU"])]

    def synchronizer_size(self, state: State) -> int:
        """Later versions multiply three factors. This one has only some of them in each case."""
        if state["MatrixInstruction"]:
            return int(state["_TileArea"])
        if per_batch := state["NumElementsPerBatchStore"]:
            return int(state["_TileArea"] * math.ceil(record.elements_per_thread(state) / per_batch))
        return record.wave_count(state)


def _usual_bias_types(problem: Problem) -> set[int]:
    return {problem.code(role) for role in ("input", "dest", "compute") if problem.bytes(role) > 1}


TARGET = TensileLite71()
