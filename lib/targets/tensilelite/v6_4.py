"""The `tensilelite-6.4` target: hipBLASLt in ROCm 6.4. Later targets describe how they differ from it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from tunemerge.gemm import datatypes
from tunemerge.gemm.contraction import Problem
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import TYPE_KEYS, resolve
from tunemerge.logic.defaults import table
from tunemerge.logic.model import Header
from tunemerge.targets import base
from tunemerge.targets.base import Layout, NameColumn, Predicate, State, Step, Target, Translation, predicate
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite import features as pieces
from tunemerge.targets.tensilelite.derivation import effective_6_4
from tunemerge.util.frozen import EMPTY, FrozenMap
from tunemerge.util.packing import pack

# Passed to the kernel at launch, so they tell solutions apart but not kernels.
LAUNCH_SETTINGS = frozenset(
    {
        *("GlobalSplitU", "GlobalSplitUCoalesced", "GlobalSplitUWorkGroupMappingRoundRobin"),
        *("StaggerU", "StaggerUMapping", "StaggerUStride"),
        *("WorkGroupMapping", "WorkGroupMappingXCC", "WorkGroupMappingXCCGroup"),
    }
)
ACCUMULATION_CODES = {"SingleBuffer": 1, "MultipleBuffer": 2, "MultipleBufferSingleKernel": 3, "PartialsBuffer": 4}
TILE_COLUMNS = (
    NameColumn("GlobalSplitU@kernel", always=True, in_name=False),
    NameColumn("Kernel", always=True),
    NameColumn("MIWaveTile@name", always=True),
    NameColumn("ThreadTile@name", always=True),
)
_NEVER_NAMED = {"DepthU", "MatrixInstruction", "CustomKernelName", "ThreadTile", "WaveSeparateGlobalReadMetadata"}
_MIN_K_FOR_SPLIT = 32
# Input, output and compute types whose name spells all three.
MIXED_PRECISION = frozenset(
    [
        "HSS",
        "HHS",
        "BBS",
        "BSS",
        "BHS",
        "I8II",
        "4xi8II",
        "I8IS",
        "I8I8S",
        "I8HS",
        "I8BS",
        "F8SS",
        "B8SS",
        "F8B8SS",
        "B8F8SS",
        "F8HS",
        "B8HS",
        "F8B8HS",
        "B8F8HS",
        "HF8S",
        "F8BS",
        "F8B8BS",
        "F8F8S",
        "B8B8S",
        "F8B8B8S",
        "B8F8B8S",
        "F8B8S",
        "B8F8S",
        "F8B8F8S",
        "B8F8F8S",
    ]
)


def in_name_order(columns: Sequence[NameColumn]) -> tuple[NameColumn, ...]:
    return tuple(sorted(columns, key=lambda column: column.key.partition("@")))


class _Shared(NamedTuple):
    names: tuple[str, str]  # of the problem, in a solution's name and in a kernel's
    fields: dict[str, Any]
    packed_fields: Raw
    hardware: Raw
    predicates: list[Raw]


class TensileLite(Target):
    name = "tensilelite-6.4"
    dialect = "tensilelite"
    types: Sequence[datatypes.DataType] = datatypes.TENSILELITE_WITH_ONE_FP8
    type_fields: Sequence[str] = ("aType", "bType", "cType", "dType", "computeInputType")
    solution_defaults: Mapping[str, Any] = table("tensilelite")
    numbering: base.Numbering = "as-merged"
    name_columns = in_name_order(
        [
            *TILE_COLUMNS,
            *(
                NameColumn(key, always=key in LAUNCH_SETTINGS, in_kernel_name=key not in LAUNCH_SETTINGS)
                for key in {*table("tensilelite"), "ISA"} - _NEVER_NAMED
            ),
        ]
    )
    kind_predicates: Mapping[str, str] = {
        "Equality": "EqualityMatching",
        "FreeSize": "FreeSizeMatching",
    } | dict.fromkeys(("GridBased", "Euclidean", "Manhattan", "Ratio", "Random", "DecisionTree"), "TruePred")
    kinds_with_batch = ("Equality", "GridBased")
    activations: tuple[pieces.Activation, ...] = pieces.ACTIVATIONS
    arguments_version = 2

    def knows(self, header: Header) -> bool:
        if header.format == "dict" or header.chip_ids or not header.version.startswith("4"):
            return False
        problem = resolve(header.problem, header.dialect)
        has_known_types = all(problem[key] < len(self.types) for key in TYPE_KEYS if key in header.problem)
        return has_known_types and header.kind not in (Kind.RANGE, Kind.PREDICTION, Kind.MLP_CLASSIFICATION)

    def reason_to_leave_out(self, path: str, header: Header, layout: Layout) -> str | None:
        return "upstream builds experimental logic only on request" if "/experimental/" in f"/{path}".lower() else None

    def problem(self, header: Header) -> Problem:
        problem = super().problem(header)
        widens = problem.bytes("input") < problem.bytes("dest") and problem["ActivationType"] != "none"
        if widens and problem.bytes("ActivationComputeDataType") != problem.bytes("compute"):
            problem.settings["ActivationComputeDataType"] = problem.code("compute")
        return problem

    def tree_problem(self, header: Header) -> Problem:
        """The tree and the part names take an absent SupportUserArgs for false, and the solutions for true."""
        return self.problem(replace(header, problem=FrozenMap({"SupportUserArgs": False, **header.problem})))

    def hardware(self, header: Header) -> Step:
        return base.hardware_step(header)

    def route(self, header: Header, lazy: bool) -> list[Step]:
        problem = self.tree_problem(header)
        predicates = self.type_predicates(problem, self.problem_fields(problem))
        codes = {known.name: code for code, known in enumerate(self.types)}

        def by_code(value: Any) -> Any:
            return list(map(by_code, value)) if isinstance(value, list) else codes.get(str(value), value)

        order = len(self.part_name(header)) if lazy else [(each["type"], by_code(each["value"])) for each in predicates]
        return [
            self.hardware(header),
            Step("ProblemMap", problem.operation),
            base.metric_step(header),
            Step("Problem", base.join("And", predicates), order),
        ]

    def part_name(self, header: Header) -> str:
        problem = self.tree_problem(header)
        name = f"TensileLibrary_{problem.letter('A')}{problem.letter('B')}_{problem.letter('dest')}"
        name += self.input_letters(problem) + pieces.activation_suffix(problem) + self.block_scale_suffixes(problem)
        name += problem.suffixes(("SwizzleTensorA", "_STA"), ("SwizzleTensorB", "_STB"), ("UseBias", "_Bias"))
        name += problem.suffixes(("UseE", "_Grad" if problem["Gradient"] else "_Aux"))
        name += pieces.batching_suffix(problem) + pieces.scale_suffixes(problem) + self.sparse_suffix(problem)
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}"
        name += problem.suffixes(("SupportUserArgs", "_UA"), ("UseGateResidual", "_GateRes"))
        name += f"{problem.type_suffix}{base.metric_suffix(header)}_{problem.operation}"
        return (
            name + f"_CU{header.cu_count}" * bool(header.cu_count) + f"{self.chip_suffix(header)}_{header.architecture}"
        )

    def input_letters(self, problem: Problem) -> str:
        return problem.letter("input")

    def block_scale_suffixes(self, problem: Problem) -> str:
        return ""

    def sparse_suffix(self, problem: Problem) -> str:
        return pieces.sparse_suffix(problem)

    def chip_suffix(self, header: Header) -> str:
        return ""

    def problem_fields(self, problem: Problem) -> dict[str, Any]:
        return pieces.problem_fields(problem)

    def type_predicates(self, problem: Problem, fields: Mapping[str, Any]) -> list[Predicate]:
        types = [fields[key] for key in self.type_fields]
        return [
            predicate("TypesEqual", types),
            *(predicate(t, fields[key]) for t, key in pieces.TYPE_PREDICATES.items()),
        ]

    def problem_name(self, problem: Problem, *, of_kernel: bool = False) -> str:
        name = f"C{problem.output_letters}_{problem.operands}"
        if not problem["DataTypeA"] == problem["DataTypeB"] == problem["DataType"]:
            name += f"_{problem.letter('DataTypeA')}{problem.letter('DataTypeB')}"
        all_types = "".join(map(problem.letter, ("input", "dest", "compute")))
        name += f"_{all_types}_" if all_types in MIXED_PRECISION else f"_{problem.letter('input')}"
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}_"
        name += problem.suffixes(("SwizzleTensorA", "STA_"), ("SwizzleTensorB", "STB_"))
        name += problem.precision_letters + problem.stride_letters
        if problem["UseBias"]:
            usual = set(map(problem.code, ("input", "dest", "compute"))) - {datatypes.INT8}
            name += f"_Bias{pieces.unusual_types(problem, 'BiasDataTypeList', usual)}"
            name += problem.suffixes(("Gradient", f"_BiasSrc{problem['BiasSrc']}"))
        name += pieces.output_suffixes(problem) + pieces.sparse_suffix(problem)
        name += "_GB" * (not problem["StridedBatched"]) if of_kernel else pieces.batching_suffix(problem)
        if activation := pieces.activation_suffix(problem):
            name += activation + problem.letter("ActivationComputeDataType")
        name += problem.suffixes(("ActivationNoGuard", "NG")) + pieces.scale_suffixes(problem)
        return name + problem.suffixes(("SupportUserArgs", "_UserArgs"))

    def shared(self, header: Header, problem: Problem) -> _Shared:
        if problem.shared is None:
            fields = self.problem_fields(problem)
            predicates = pieces.operation_predicates(problem, fields, self.activations)
            predicates += self.type_predicates(problem, fields)
            problem.shared = _Shared(
                (self.problem_name(problem), self.problem_name(problem, of_kernel=True)),
                fields,
                Raw(pack(fields)),
                Raw(pack(self.hardware(header).choice)),
                [Raw(pack(member)) for member in predicates],
            )
        shared: _Shared = problem.shared
        return shared

    def translate(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> Translation:
        shared = self.shared(header, problem)
        state = effective_6_4(params, header, problem, custom_kernels)
        split, how = int(state["GlobalSplitU"]), state["_GlobalAccumulation"]
        buffers = 1 if state["GlobalSplitUAlgorithm"] == "SingleBuffer" else split
        workspace = [state["_WorkspaceSizePerElemC"], state["_WorkspaceSizePerElemBias"], buffers]
        predicates: list[Any] = [*base.multiple_predicates(state), *base.intensity_predicates(state)]
        predicates += [predicate("WorkspaceCheck", workspace, 0), *shared.predicates]
        synchronizer = None
        if "SynchronizerSizeCheck" in state or how == "MultipleBufferSingleKernel":
            batches = elements_per_thread(state) // (state["NumElementsPerBatchStore"] or elements_per_thread(state))
            synchronizer = [state["_TileArea"], batches, state["NumThreads"]]
        predicates += self.launch_predicates(state, problem, synchronizer, split > 1)
        if problem["SwizzleTensorA"]:
            predicates.append(predicate("SwizzleTensorA", True))
            predicates += [predicate("BoundSizeMultiple", state["DepthU"], -1)] * problem.flag("TransposeB")
        if problem["SwizzleTensorB"]:
            predicates += [predicate("SwizzleTensorB", True), predicate("Free1SizeMultiple", state["MacroTile1"], 0)]
            predicates.append(predicate("BoundSizeMultiple", state["DepthU"], -1))
        fields = {
            "problemType": shared.packed_fields,
            "hardwarePredicate": shared.hardware,
            "problemPredicate": {"type": "And", "value": predicates},
            "sizeMapping": size_mapping(state, how or state["GlobalSplitUAlgorithm"]),
            "internalArgsSupport": self.argument_support(state),
        }
        if state["CustomKernelName"]:
            return Translation(fields, (state["CustomKernelName"],) * 2, (True, True), state)
        middle = settle_tile_columns(state)
        return Translation(
            fields, (f"{shared.names[0]}{middle}_SN", f"{shared.names[1]}{middle}_SN"), (False,) * 2, state
        )

    def argument_support(self, state: State) -> dict[str, Any]:
        support = state.get("InternalSupportParams", EMPTY)
        return {
            "version": int(support.get("KernArgsVersion", self.arguments_version)),
            "gsu": bool(support.get("SupportUserGSU", True)),
            "wgm": bool(support.get("SupportCustomWGM", True)),
            "staggerU": bool(support.get("SupportCustomStaggerU", True)),
            "useUniversalArgs": bool(support.get("UseUniversalArgs", True)),
        }

    def launch_predicates(
        self, state: State, problem: Problem, synchronizer: list[int] | None, is_split: bool
    ) -> list[Predicate]:
        tile, split = [state["MacroTile0"], state["MacroTile1"]], int(state["GlobalSplitU"])
        width_a, width_b = int(state["GlobalReadVectorWidthA"]), int(state["GlobalReadVectorWidthB"])
        predicates = []
        if "BatchSizeEqual" in state:
            predicates.append(predicate("BatchSizeEqual", int(state["BatchSizeEqual"]), 0))
        if synchronizer:
            predicates.append(predicate("SynchronizerSizeCheck", tile + synchronizer, 0))
        version = state.get("InternalSupportParams", EMPTY).get("KernArgsVersion", self.arguments_version)
        if version >= 1 and not state["StreamK"]:
            predicates.append({"type": "WorkgroupNumberCheck", "index": 0, "value": [*tile, split]})
        predicates += base.leading_size_predicates(state, problem, width_a, width_b)
        predicates += base.determinism_predicates(state, is_split)
        if state["BufferLoad"]:
            predicates.append(base.buffer_load_predicate(state, problem, width_a, width_b))
            predicates.append({"type": "BufferLoadOffsetLimitCheck_Beta", "value": tile[1]})
        if state["BufferStore"]:
            predicates.append({"type": "BufferStoreOffsetLimitCheck", "value": tile[1]})
        if state["_GlobalAccumulation"] is not None and not state["StreamK"]:
            predicates.append({"type": "GlobalSplitUCheckMinK", "value": (_MIN_K_FOR_SPLIT, split)})
        mapping = (int(state["WorkGroupMappingXCC"]), int(state["WorkGroupMappingXCCGroup"]))
        predicates.append({"type": "WorkgroupMappingXCCCheck", "value": mapping})
        return predicates


def elements_per_thread(state: State) -> int:
    return max(int(state["MacroTile0"] * state["MacroTile1"] // state["NumThreads"]), 1)


def settle_tile_columns(state: State) -> str:
    """Fills in `TILE_COLUMNS`, and returns the piece of a name that follows the problem."""
    if state["MatrixInstruction"]:
        instruction = "_MI{0}x{1}x{3}".format(*state["MIBlock"])
    else:  # upstream goes by these keys, even where they are left over in a kernel without matrix instructions
        instruction = "_MI{MatrixInstM}x{MatrixInstN}x{MatrixInstB}".format_map(state) if "MatrixInstM" in state else ""
    state["GlobalSplitU@kernel"] = None if state["GlobalSplitU"] else 0
    state["MIWaveTile@name"] = state["MIWaveTile"] if instruction else None
    state["ThreadTile@name"] = None if instruction else state["ThreadTile"]
    return f"_MT{state['MacroTile0']}x{state['MacroTile1']}x{state['DepthU']}{instruction}"


def size_mapping(state: State, accumulation: str | None) -> dict[str, Any]:
    return {
        "waveNum": int(state["NumThreads"] // state["WavefrontSize"]),
        "workGroup": list(map(int, state["WorkGroup"])),
        "macroTile": (int(state["MacroTile0"]), int(state["MacroTile1"]), 1),
        "threadTile": list(map(int, state["ThreadTile"])),
        "matrixInstruction": list(map(int, state["MatrixInstruction"])),
        "grvwA": int(state["GlobalReadVectorWidthA"]),
        "grvwB": int(state["GlobalReadVectorWidthB"]),
        "gwvwC": int(state["StoreVectorWidth"]),
        "gwvwD": int(state["StoreVectorWidth"]),
        "depthU": int(state["DepthU"]),
        "staggerU": int(state["StaggerU"]),
        "staggerUMapping": int(state["StaggerUMapping"]),
        "globalSplitUPGR": 16,
        "globalSplitU": int(state["GlobalSplitU"]),
        "staggerStrideShift": int(state["_staggerStrideShift"]),
        "workGroupMapping": int(state["WorkGroupMapping"]),
        "packBatchDims": 0,
        "magicDivAlg": int(state["MagicDivAlg"]),
        "streamK": int(state["StreamK"]),
        "streamKAtomic": int(state["StreamKAtomic"]),
        "sourceKernel": state["KernelLanguage"] == "Source",
        "globalAccumulation": ACCUMULATION_CODES.get(accumulation or "", 0),
        "workspaceSizePerElemC": int(state["_WorkspaceSizePerElemC"]),
        "workspaceSizePerElemBias": int(state["_WorkspaceSizePerElemBias"]),
        "activationFused": bool(state["ActivationFused"]),
        "CustomKernelName": state["CustomKernelName"] or "",
        "workGroupMappingXCC": int(state["WorkGroupMappingXCC"]),
        "workGroupMappingXCCGroup": int(state["WorkGroupMappingXCCGroup"]),
        "globalSplitUCoalesced": bool(state["GlobalSplitUCoalesced"]),
        "globalSplitUWorkGroupMappingRoundRobin": bool(state["GlobalSplitUWorkGroupMappingRoundRobin"]),
    }


TARGET = TensileLite()
