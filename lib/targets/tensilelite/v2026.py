"""The `tensilelite-2026` target, as what differs from ROCm 6.4. `docs/targets.md` names the commits that it follows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunemerge.gemm import datatypes
from tunemerge.gemm.contraction import Problem
from tunemerge.gemm.hardware import FALLBACK_CHIP
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets import base
from tunemerge.targets.base import NameColumn, NotCompilableError, Predicate, State, Step, Translation, predicate
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite import features as pieces
from tunemerge.targets.tensilelite.features import Activation, splice
from tunemerge.targets.tensilelite.v6_4 import (
    LAUNCH_SETTINGS,
    TILE_COLUMNS,
    TensileLite,
    in_name_order,
    settle_tile_columns,
)
from tunemerge.targets.tensilelite.v2026_record import custom_kernel, effective, is_persistent, size_mapping
from tunemerge.util.frozen import EMPTY, frozen_table

_CHIPS = frozenset({FALLBACK_CHIP, 0x75B0, 0x75A2, 0x75B2, 0x75A3, 0x75B3, 0x75A8, 0x75B8})
_DIMENSION_ASSERTS = [
    (f"Assert{tag}", tag)
    for tag in (
        *("SizeEqual", "SizeGreaterThan", "SizeLessThan"),
        *("StrideAEqual", "StrideBEqual", "StrideCEqual", "StrideDEqual"),
    )
]
_SCALE_FORMATS = {"HostPreSwizzle": 1, "InMemorySwizzle": 2}
_NAMING = frozen_table(Path(__file__).with_name("v2026.json"), "names")
_SOLUTION_ONLY = LAUNCH_SETTINGS - {"WorkGroupMappingXCC"}
_STREAM_K_ONLY = ("StreamKFixupTreeReduction",)
_PERSISTENT_ONLY = ("WorkAssignment", "PersistentXCCMapping", "WorkQueueStealing")


class TensileLite2026(TensileLite):
    name = "tensilelite-2026"
    types = datatypes.TENSILELITE
    type_fields = ("aType", "bType", "cType", "dType", "computeInputTypeA", "computeInputTypeB")
    solution_defaults = solution_defaults("tensilelite")
    layouts = ("lazy", "per-arch", "benchmark")
    numbering = "by-name"
    name_columns = in_name_order(
        [
            *TILE_COLUMNS,
            *(NameColumn(key, always=True) for key in (*_NAMING["always"], *_NAMING["unless"])),
            *(NameColumn(key, always=True, in_kernel_name=False) for key in _SOLUTION_ONLY),
        ]
    )
    kind_predicates: Mapping[str, str] = {
        **{kind: f"{kind}Matching" for kind in ("Equality", "Range", "Prediction", "GridBased", "FreeSize")},
        "Euclidean": "GridBasedMatching",
        "MLPClassification": "TruePred",
    }
    known_asserts = base.COMMON_ASSERTS | {key for key, _ in _DIMENSION_ASSERTS}
    activations = (
        *(
            each._replace(in_hipblaslt=each.in_hipblaslt or each.name in ("Sigmoid", "Silu"))
            for each in pieces.ACTIVATIONS
        ),
        Activation("Swish", "HS"),
        Activation("Clamp", "HSDI", in_hipblaslt=True),
    )
    arguments_version = 3
    compressed = folder_per_architecture = has_mapping_file = True
    version = "4"
    caveat = (
        "Kernel names in the 2026 format change with upstream's commits and were not compared with a whole build. "
        "To use the library beside built code objects, fit it to their library with --fit or compile.fit."
    )

    def knows(self, header: Header) -> bool:
        return True

    def problem(self, header: Header) -> Problem:
        problem = super().problem(header)
        settings = problem.settings
        for side, half in zip(
            "AB", problem.mixed_inputs.get(settings["DataType"], [settings["DataType"]] * 2), strict=True
        ):
            if settings.get("MacDataType" + side, settings["DataType"]) == settings["DataType"]:
                settings["MacDataType" + side] = half
        if "BiasDataTypeList" not in header.problem and "UseBias" in header.problem:
            settings["BiasDataTypeList"] = sorted(_usual_bias_types(problem))
        usual_gates = sorted(_usual_gate_types(problem)) if settings.get("UseGateResidual") else ()
        settings["GateResidualDataTypeList"] = sorted(settings.get("GateResidualDataTypeList", usual_gates))
        if settings.get("ScaleBlockSizesA") or problem.letter("A") == "I4":
            raise NotCompilableError("has int4 group scales, which this target does not cover")
        return problem

    def hardware(self, header: Header) -> Step:
        listed = [int(chip, 16) for chip in _listed_chips(header) if _is_hex(chip)]
        chips = [chip for chip in listed if chip in _CHIPS]
        if not chips:
            return base.hardware_step(header, (), (True,))
        # A chip's own rows come before those of the chip that it falls back to; then smaller sets, then higher ids.
        ranked = sorted((chip == FALLBACK_CHIP, -chip) for chip in set(chips))
        any_chip = base.join("Or", [predicate("PciChipId", chip) for chip in chips])
        return base.hardware_step(header, [any_chip], (False, ranked[0][0], len(ranked), ranked))

    def input_letters(self, problem: Problem) -> str:
        a, b = problem.letter("MacDataTypeA"), problem.letter("MacDataTypeB")
        return a if a == b else a + b

    def block_scale_suffixes(self, problem: Problem) -> str:
        blocked = [side for side in "AB" if problem["MXBlock" + side]]
        return "".join(
            f"_MX{side}{problem.letter('DataTypeMXS' + side)}B{problem['MXBlock' + side]}" for side in blocked
        )

    def sparse_suffix(self, problem: Problem) -> str:
        return pieces.sparse_suffix(problem) + problem.suffixes(("Sparse", f"ML{problem['MetadataLayout']}"))

    def chip_suffix(self, header: Header) -> str:
        return f"_ID{'-'.join(_listed_chips(header))}" if header.chip_ids else ""

    def problem_fields(self, problem: Problem) -> dict[str, Any]:
        gates = [self.types[code].name for code in problem["GateResidualDataTypeList"]]
        new: dict[str, dict[str, Any]] = {
            "transB": {f"computeInputType{side}": problem.type_name("MacDataType" + side) for side in "AB"},
            "useE": {"useGateResidual": problem.flag("UseGateResidual"), "gateResidualDataTypeWhiteList": gates},
            "swizzleTensorB": {
                "metadataLayout": int(problem["MetadataLayout"]),
                **{f"mxBlock{side}": int(problem["MXBlock" + side]) for side in "AB"},
                **{f"mxType{side}": problem.type_name("DataTypeMXS" + side) for side in "AB"},
                "mxScaleFormat": 0,
                "fusedGemmA2A": problem.flag("FusedGemmA2A"),
            },
        }
        return splice(super().problem_fields(problem), new, drop=("computeInputType",))

    def type_predicates(self, problem: Problem, fields: Mapping[str, Any]) -> list[Predicate]:
        new = {"UseE": {"UseGateResidual": "useGateResidual", "DataTypeE": "eType"}}
        tags = splice(pieces.TYPE_PREDICATES, new) | {"FusedGemmA2A": "fusedGemmA2A"}
        types = [fields[key] for key in self.type_fields]
        predicates = [predicate("TypesEqual", types), *(predicate(tag, fields[key]) for tag, key in tags.items())]
        if fields["fusedGemmA2A"] and problem["Batched"]:
            predicates.append(predicate("BatchSizeEqual", 1, 0))
        for side in "AB":
            predicates.append(predicate("MXBlock" + side, fields["mxBlock" + side]))
            if fields["mxBlock" + side]:
                predicates.append(predicate("DataTypeMXS" + side, fields["mxType" + side]))
        return predicates

    def problem_name(self, problem: Problem, *, of_kernel: bool = False) -> str:
        name = f"C{problem.output_letters}_{problem.operands.replace('C', '_C')}"
        if any(problem.code("MacDataType" + side) != problem.code(side) for side in "AB"):
            name += f"_{problem.letter('A')}{problem.letter('B')}"
        name += f"_{self.input_letters(problem)}"
        if problem.code("compute") not in (problem.code("MacDataTypeA"), problem.code("MacDataTypeB")):
            name += problem.letter("dest") + problem.letter("compute")
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}"
        name += self.block_scale_suffixes(problem)
        name += problem.suffixes(("SwizzleTensorA", "_STA"), ("SwizzleTensorB", "_STB"))
        name += _piece(problem.precision_letters + problem.stride_letters)
        if problem["UseBias"]:
            name += "_Bias" + _piece(pieces.unusual_types(problem, "BiasDataTypeList", _usual_bias_types(problem)))
            name += problem.suffixes(("Gradient", f"_{problem['BiasSrc']}"))
        name += pieces.output_suffixes(problem) + problem.suffixes(("FusedGemmA2A", "_GemmA2A"))
        name += self.sparse_suffix(problem)
        shares_code = of_kernel and not problem["SupportUserArgs"]
        name += "_GB" * (not problem["StridedBatched"]) if shares_code else pieces.batching_suffix(problem)
        if activation := pieces.activation_suffix(problem):
            name += f"{activation}_{problem.letter('ActivationComputeDataType')}"
        name += problem.suffixes(("ActivationNoGuard", "NG")) + pieces.scale_suffixes(problem)
        if problem.flag("UseGateResidual"):
            gates = pieces.unusual_types(problem, "GateResidualDataTypeList", _usual_gate_types(problem))
            name += "_GateRes" + _piece(gates)
        return name + problem.suffixes(("SupportUserArgs", "_UserArgs"))

    def argument_support(self, state: State) -> dict[str, Any]:
        support = state.get("InternalSupportParams", EMPTY)
        stream_k = ("PerTileExtraIters", "ArrivalFixup", "DynamicParallel")
        new: dict[str, dict[str, Any]] = {
            "version": {"persistentLoopArgsVersion": int(support.get("PersistentLoopArgsVersion", 0))},
            "staggerU": {name[0].lower() + name[1:]: bool(support.get("SupportStreamK" + name)) for name in stream_k},
            "useUniversalArgs": {"useSFC": bool(support.get("UseSFC") or state["SpaceFillingAlgo"])},
        }
        return splice(super().argument_support(state), new)

    def translate(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> Translation:
        shared = self.shared(header, problem)
        state = effective(params, header, problem, custom_kernels)
        tasks = [predicate("WorkspaceCheck")] * (state["_WorkspaceSizePerElemC"] > 0)
        tasks += [predicate("LaunchLimits")] * (not is_persistent(state))
        inline = state.get("CustomKernel")
        fields = {
            "problemType": shared.fields | {"mxScaleFormat": _SCALE_FORMATS.get(state["MXScaleFormat"], 0)},
            "hardwarePredicate": shared.hardware,
            "problemPredicate": {"type": "And", "value": self._solution_predicates(state, problem, shared.predicates)},
            "taskPredicate": base.join("And", tasks),
            "sizeMapping": size_mapping(state),
            "customKernel": custom_kernel(inline) if inline else {},
            "internalArgsSupport": self.argument_support(state),
        }
        own_name = (inline and inline["name"]) or state["CustomKernelName"]
        if own_name and not (inline and inline.get("generated")):
            return Translation(fields, (own_name, own_name), (True, True), state)
        middle = _settle_name_columns(state)
        stems = (shared.names[0] + middle, own_name or shared.names[1] + middle)
        return Translation(fields, stems, (False, bool(own_name)), state)

    def _solution_predicates(self, state: State, problem: Problem, of_problem: list[Any]) -> list[Any]:
        split, (m, n, depth) = state["GlobalSplitU"], (state[key] for key in ("MacroTile0", "MacroTile1", "DepthU"))
        synchronizer = None
        if state.get("SynchronizerSizeCheck"):
            batches = state["NumElementsPerThread"] // (state["NumElementsPerBatchStore"] or 1)
            synchronizer = [state["_TileArea"], batches, -(-state["NumThreads"] // state["WavefrontSize"]), split]
        predicates: list[Any] = [*base.multiple_predicates(state), *base.intensity_predicates(state)]
        predicates += [*base.dimension_predicates(state, _DIMENSION_ASSERTS), *of_problem]
        predicates += self.launch_predicates(state, problem, synchronizer, split > 1 or split == -1)
        predicates += [predicate(key, True) for key in ("SwizzleTensorA", "SwizzleTensorB") if problem[key]]
        if problem.flag("FusedGemmA2A"):
            predicates.append(predicate("FusedA2ATileDivisible", m))
        bounds = [
            (bound["tag"], bound["index"], bound["value"]) for bound in state.get("CustomKernelSizePredicate") or ()
        ]
        if state.get("ReuseAcrossPersistent"):
            k = len(problem.output_letters)
            bounds += [("SizeEqual", 0, m), ("SizeMultiple", 1, n), ("SizeMultiple", k, depth)]
            bounds += [
                ("SizeGreaterThan", k, depth - 1),
                ("SizeLessThan", k, state["_RAPNumResidentKTiles"] * depth + 1),
            ]
        return predicates + [predicate(tag, value, index) for tag, index, value in bounds]


def _settle_name_columns(state: State) -> str:
    """Leaves in `state` what the names spell, and returns the piece that follows the problem."""
    strategy = state["TileProcessingStrategy"]
    if state["WorkGroupMappingXCC"] != -1:
        keeps_rank = state["WorkAssignment"] != "StaticGrid" and state["PersistentXCCMapping"]
        state["WorkGroupMappingXCC"] = 2 if keeps_rank and state["WorkGroupMappingXCC"] > 1 else 1
    unspelt = [key for key, plain in _NAMING["unless"].items() if state.get(key, plain) == plain]
    unspelt += [key for key in _NAMING["always"] if key not in state]
    unspelt += _STREAM_K_ONLY * (strategy != "StreamK") + _PERSISTENT_ONLY * (strategy == "None")
    state.update(dict.fromkeys(unspelt))
    layout = state.get("InternalSupportParams", EMPTY).get("PersistentLoopArgsVersion", 0)
    schedule = "_CMS" * (state["UseCustomMainLoopSchedule"] > 0)
    arguments = f"_PLAV{layout}" if strategy == "DataParallel" or layout == 2 else ""
    return f"{settle_tile_columns(state)}{schedule}_SN{arguments}"


def _piece(text: str) -> str:
    return text and f"_{text}"


def _listed_chips(header: Header) -> list[str]:
    return [device.replace("Device ", "").strip() for device in header.devices] if header.chip_ids else []


def _is_hex(text: str) -> bool:
    return bool(text) and all(digit in "0123456789abcdef" for digit in text.lower())


def _usual_bias_types(problem: Problem) -> set[int]:
    return {problem.code(role) for role in ("input", "dest", "compute") if problem.bytes(role) > 1}


def _usual_gate_types(problem: Problem) -> set[int]:
    return {problem.code("input"), problem.code("compute")}


TARGET = TensileLite2026()
