"""The `tensilelite-2026` target, as what differs from ROCm 7.2.

Citations are of files in hipBLASLt's tensilelite folder, at the commits that `CONTRIBUTING.md` names.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec import Raw

from tunemerge.gemm import datatypes
from tunemerge.gemm.call import Predicate
from tunemerge.gemm.hardware import FALLBACK_CHIP, REAL_CHIPS
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import TYPE_KEYS, Problem, problem_defaults
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets import base, conditions, steps
from tunemerge.targets.base import (
    STEM,
    SUPPORT,
    WHOLE,
    NameColumn,
    NotCompilableError,
    State,
    Step,
    Translation,
    predicate,
)
from tunemerge.targets.conditions import Conditions
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite import features, naming, v2026_record
from tunemerge.targets.tensilelite.features import splice
from tunemerge.targets.tensilelite.v7_1 import AT_RUN_TIME
from tunemerge.targets.tensilelite.v7_2 import TensileLite72
from tunemerge.targets.tensilelite.v2026_derivation import CLUSTERED_ARGUMENTS, effective, is_handwritten
from tunemerge.util.frozen import EMPTY, frozen_table

_DIMENSION_ASSERTS = conditions.by_assert_key(
    "SizeEqual SizeGreaterThan SizeLessThan StrideAEqual StrideBEqual StrideCEqual StrideDEqual".split()
)
_TYPE_PREDICATES = splice(
    features.TYPE_PREDICATES,
    after={
        "UseE": {"UseGateResidual": "useGateResidual", "DataTypeE": "eType"},
        "SwizzleTensorB": {"FusedGemmA2A": "fusedGemmA2A"},
    },
)
_SCALE_FORMATS = {"HostPreSwizzle": 1, "InMemorySwizzle": 2}
# A name always spells the parameters under "always", and those under "unless" unless they have the value given there.
_NAMING = frozen_table(Path(__file__).with_name("v2026.json"), "names")
_SOLUTION_ONLY = naming.LAUNCH_SETTINGS - {"WorkGroupMappingXCC"}
_SMALL_FLOATS = frozenset({"F8", "B8", "F8N", "B8N", "F6", "B6", "F4"})
_STREAM_K_ONLY = ("StreamKFixupTreeReduction",)
_PERSISTENT_ONLY = ("WorkAssignment", "PersistentXCCMapping", "WorkQueueStealing")


def _name_columns() -> tuple[NameColumn, ...]:
    """Follows `_getName` in tensilelite/SolutionStructs/Naming.py."""
    columns = list(naming.TILE_COLUMNS)
    columns += [NameColumn(key, always=True) for key in (*_NAMING["always"], *_NAMING["unless"])]
    columns += [NameColumn(key, always=True, in_kernel_name=False) for key in _SOLUTION_ONLY]
    return naming.in_name_order(columns)


def _number_types(defaults: Mapping[str, Any], but: Collection[str]) -> dict[str, type]:
    return {key: type(value) for key, value in defaults.items() if type(value) in (bool, int) and key not in but}


def _value_types() -> dict[str, type]:
    """The type of each default, but for those that Utilities/fix_yaml_types.py lists with another."""
    types = _number_types(solution_defaults("tensilelite"), but=["LocalWritePerMfma"])  # that is -1 or a fraction
    changed = {"DirectToLds": int, "GlobalReadPerMfma": float, "Use64bShadowLimit": bool}
    return types | changed


class TensileLite2026(TensileLite72):
    name = "tensilelite-2026"
    releases = "ROCm's development branch of 2026"
    type_fields = ("aType", "bType", "cType", "dType", "computeInputTypeA", "computeInputTypeB")
    solution_defaults = solution_defaults("tensilelite")
    name_columns = _name_columns()
    kind_predicates: Mapping[Kind, str] = {
        Kind.EQUALITY: "EqualityMatching",
        Kind.RANGE: "RangeMatching",
        Kind.MESH_BASED: "MeshBasedMatching",
        Kind.PREDICTION: "PredictionMatching",
        Kind.GRID_BASED: "GridBasedMatching",
        Kind.FREE_SIZE: "FreeSizeMatching",
        Kind.EUCLIDEAN: "GridBasedMatching",
        Kind.MLP_CLASSIFICATION: "TruePred",
    }
    known_asserts = conditions.COMMON_ASSERTS.union(_DIMENSION_ASSERTS)
    default_arguments_version = 3
    compressed = True
    folder_per_architecture = True
    has_kd_trees = True
    value_types = _value_types()
    problem_value_types = _number_types(problem_defaults("tensilelite"), but=TYPE_KEYS)
    requires_consistent_tree = True
    record_keys = ("taskPredicate", "problemType.computeInputTypeA", "sizeMapping.synchronizerSizePerWG")
    is_one_of_many_formats = True  # hipBLASLt 1.5.0 is that of ROCm 10.1, 10.2 and 10.3
    caveat = (
        "Kernel names in the 2026 format change with upstream's commits and were not compared with a whole build. "
        "To use the library beside built code objects, fit it to their library with --fit or compile.fit."
    )
    kind_caveats: Mapping[Kind, str] = {
        Kind.MESH_BASED: "the predicate that leads to a MeshBased table, and its place before Prediction, follow "
        "upstream's manual and not its source. Try the library before you ship it"
    }

    def knows(self, header: Header) -> bool:
        return True

    def is_for_checkout(self, version: tuple[int, ...]) -> bool:
        return version >= (1, 3)

    def problem(self, header: Header) -> Problem:
        """Follows `ProblemType.__init__` in tensilelite/SolutionStructs/Problem.py."""
        problem = super().problem(header)
        settings = problem.settings
        input_type = settings["DataType"]
        for side, half in zip("AB", datatypes.halves_of(input_type, self.dialect), strict=True):
            if settings.get("MacDataType" + side, input_type) == input_type:
                settings["MacDataType" + side] = half
        if _multiplies_as_stored(problem):
            settings["MacDataTypeA"], settings["MacDataTypeB"] = problem.code("A"), problem.code("B")
        if problem["OutputAmaxD"] and problem["ActivationType"] != "none":
            settings["ActivationComputeDataType"] = problem.code("compute")
        usual_gates = sorted(_usual_gate_types(problem)) if settings.get("UseGateResidual") else ()
        settings["GateResidualDataTypeList"] = sorted(settings.get("GateResidualDataTypeList", usual_gates))
        if settings.get("ScaleBlockSizesA") or problem.letter("A") == "I4":
            raise NotCompilableError("has int4 group scales, which this target does not cover")
        return problem

    def hardware(self, header: Header) -> Step:
        """Follows `HardwarePredicate.FromHardware` and `HardwarePredicate.__lt__` in tensilelite/Hardware.py."""
        listed = [int(chip, 16) for chip in _listed_chips(header) if _is_hex(chip)]
        chips = [chip for chip in listed if chip in REAL_CHIPS]
        serves_any_chip = not chips
        if serves_any_chip:
            return steps.hardware_step(header, precedence=(serves_any_chip,))
        # A chip's own rows come before those of the chip that it falls back to; then smaller sets, then higher ids.
        ranks = sorted((chip == FALLBACK_CHIP, -chip) for chip in set(chips))
        is_only_fallback = set(chips) == {FALLBACK_CHIP}
        one_of_them = base.join("Or", [predicate("PciChipId", chip) for chip in chips])
        return steps.hardware_step(header, [one_of_them], (serves_any_chip, is_only_fallback, len(ranks), ranks))

    def input_letters(self, problem: Problem) -> str:
        letter_a, letter_b = problem.letter("MacDataTypeA"), problem.letter("MacDataTypeB")
        return letter_a if letter_a == letter_b else letter_a + letter_b

    def block_scale_suffixes(self, problem: Problem) -> str:
        name = ""
        for side in "AB":
            if block := problem["MXBlock" + side]:
                name += f"_MX{side}{problem.letter('DataTypeMXS' + side)}B{block}"
        return name

    def sparse_suffix(self, problem: Problem) -> str:
        return naming.sparse_suffix(problem) + problem.suffixes(("Sparse", f"ML{problem['MetadataLayout']}"))

    def chip_suffix(self, header: Header) -> str:
        return f"_ID{'-'.join(_listed_chips(header))}" if header.chip_ids else ""

    def problem_fields(self, problem: Problem) -> dict[str, Any]:
        """Follows `ProblemType.StateKeys` in tensilelite/Contractions.py."""
        gates = [self.types[code].name for code in problem["GateResidualDataTypeList"]]
        new: dict[str, dict[str, Any]] = {
            "transB": {
                "computeInputTypeA": problem.type_name("MacDataTypeA"),
                "computeInputTypeB": problem.type_name("MacDataTypeB"),
            },
            "useE": {"useGateResidual": problem.flag("UseGateResidual"), "gateResidualDataTypeWhiteList": gates},
            "swizzleTensorB": {
                "metadataLayout": int(problem["MetadataLayout"]),
                "mxBlockA": int(problem["MXBlockA"]),
                "mxBlockB": int(problem["MXBlockB"]),
                "mxTypeA": problem.type_name("DataTypeMXSA"),
                "mxTypeB": problem.type_name("DataTypeMXSB"),
                "mxScaleFormat": 0,  # `translate` fills it in, since each solution has its own
                "fusedGemmA2A": problem.flag("FusedGemmA2A"),
            },
        }
        return splice(super().problem_fields(problem), after=new, drop=("computeInputType",))

    def type_predicates(self, problem: Problem, fields: Mapping[str, Any]) -> list[Predicate]:
        """Follows `ProblemType.predicates` in tensilelite/Contractions.py."""
        predicates = features.field_predicates(fields, self.type_fields, _TYPE_PREDICATES)
        if fields["fusedGemmA2A"] and problem["Batched"]:
            predicates.append(predicate("BatchSizeEqual", 1, index=0))
        for side in "AB":
            predicates.append(predicate("MXBlock" + side, fields["mxBlock" + side]))
            if fields["mxBlock" + side]:
                predicates.append(predicate("DataTypeMXS" + side, fields["mxType" + side]))
        return predicates

    def stored_types(self, problem: Problem) -> str:
        """Follows `ProblemType.__str__` in tensilelite/SolutionStructs/Problem.py."""
        if all(problem.code("MacDataType" + side) == problem.code(side) for side in "AB"):
            return ""
        return f"_{problem.letter('A')}{problem.letter('B')}"

    def shares_kernel(self, problem: Problem) -> bool:
        """Follows `_getName` in tensilelite/SolutionStructs/Naming.py."""
        return not problem["SupportUserArgs"]

    def gate_suffix(self, problem: Problem) -> str:
        if not problem.flag("UseGateResidual"):
            return ""
        gates = naming.unusual_types(problem, "GateResidualDataTypeList", _usual_gate_types(problem))
        return "_GateRes" + naming.piece(gates)

    def stale_pins(self, params: Mapping[str, Any]) -> list[str]:
        """Upstream's logic leaves the arguments' layout to the generator. Only a handwritten kernel has its own."""
        support, current = params.get(SUPPORT), self.default_arguments_version
        is_stale = isinstance(support, Mapping) and support.get("KernArgsVersion", current) != current
        return ["KernArgsVersion"] if is_stale and not is_handwritten(params) else []

    def argument_support(self, state: State) -> dict[str, int | bool]:
        """Follows `InternalArgsSupport.FromOriginalState` in tensilelite/Contractions.py."""
        support = state.get("InternalSupportParams", EMPTY)
        new: dict[str, dict[str, int | bool]] = {
            "version": {"persistentLoopArgsVersion": int(support.get("PersistentLoopArgsVersion", 0))},
            "staggerU": {
                "perTileExtraIters": bool(support.get("SupportStreamKPerTileExtraIters")),
                "arrivalFixup": bool(support.get("SupportStreamKArrivalFixup")),
                "dynamicParallel": bool(support.get("SupportStreamKDynamicParallel")),
            },
        }
        return splice(super().argument_support(state), after=new)

    def translate(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> Translation:
        """Follows `Solution.FromOriginalState` in tensilelite/Contractions.py."""
        shared = self.shared(header, problem)
        state = effective(params, header, problem, custom_kernels)
        inline = state.get("CustomKernel") or EMPTY
        fields = {
            "problemType": shared.fields | {"mxScaleFormat": _SCALE_FORMATS.get(state["MXScaleFormat"], 0)},
            "hardwarePredicate": shared.hardware,
            "problemPredicate": {"type": "And", "value": self.solution_predicates(state, problem, shared.predicates)},
            "taskPredicate": v2026_record.task_predicate(state),
            "sizeMapping": v2026_record.size_mapping(state),
            "customKernel": v2026_record.custom_kernel(inline) if inline else {},
            "internalArgsSupport": self.argument_support(state),
        }
        own_name = inline.get("name") or state["CustomKernelName"]
        if own_name and not inline.get("generated"):
            return Translation(fields, (own_name, own_name), (WHOLE, WHOLE), state)
        middle = _settle_name_columns(state)
        if own_name:
            # A generated kernel keeps the name that it was stored with, but its solution is named as usual.
            return Translation(fields, (shared.name + middle, own_name), (STEM, WHOLE), state)
        stems = (shared.name + middle, shared.kernel_name + middle)
        return Translation(fields, stems, (STEM, STEM), state)

    def solution_predicates(self, state: State, problem: Problem, of_problem: list[Raw]) -> Conditions:
        """Follows `ProblemPredicate.FromOriginalState` in tensilelite/Contractions.py, and what it calls."""
        return [*super().solution_predicates(state, problem, of_problem), *v2026_record.size_predicates(state, problem)]

    def dimension_predicates(self, state: State) -> list[Predicate]:
        return conditions.dimension_predicates(state, _DIMENSION_ASSERTS)

    def synchronizer(self, state: State) -> list[int] | None:
        return v2026_record.synchronizer(state)


def _settle_name_columns(state: State) -> str:
    """Leaves in `state` what the names spell, and returns the piece that comes after the problem.

    Follows `_getName` in tensilelite/SolutionStructs/Naming.py.
    """
    strategy = state["TileProcessingStrategy"]
    if state["WorkGroupMappingXCC"] != AT_RUN_TIME:
        # All fixed mappings have one of two kernels, and the name says only which.
        has_mapped_queue = state["WorkAssignment"] != "StaticGrid" and state["PersistentXCCMapping"]
        state["WorkGroupMappingXCC"] = 2 if has_mapped_queue and state["WorkGroupMappingXCC"] > 1 else 1
    left_out_of_name = [key for key, plain in _NAMING["unless"].items() if state.get(key, plain) == plain]
    left_out_of_name += [key for key in _NAMING["always"] if key not in state]
    if strategy != "StreamK":
        left_out_of_name += _STREAM_K_ONLY
    if strategy == "None":
        left_out_of_name += _PERSISTENT_ONLY
    for key in left_out_of_name:
        state[key] = None

    piece = naming.settle_tile_columns(state)
    if state["UseCustomMainLoopSchedule"] > 0:
        piece += "_CMS"
    piece += "_SN"
    layout = state.get("InternalSupportParams", EMPTY).get("PersistentLoopArgsVersion", 0)
    if strategy == "DataParallel" or layout == CLUSTERED_ARGUMENTS:
        piece += f"_PLAV{layout}"
    return piece


def _multiplies_as_stored(problem: Problem) -> bool:
    """For two different floats of 8 bits or fewer, where DataType names only one of them.

    Follows `_computeInputsFromOperandTypes` in tensilelite/Contractions.py.
    """
    stated = problem.code("input")
    operands = {problem.code("A"), problem.code("B")}
    are_small_floats = all(problem.letter(side) in _SMALL_FLOATS for side in "AB")
    is_left_open = problem.code("MacDataTypeA") == problem.code("MacDataTypeB") == stated
    return len(operands) == 2 and stated in operands and are_small_floats and is_left_open


def _listed_chips(header: Header) -> list[str]:
    """Unlike `header.chip_ids` these keep the file's order and spelling, as predicates and part names do."""
    if not header.chip_ids:
        return []
    return [device.replace("Device ", "").strip() for device in header.devices]


def _is_hex(text: str) -> bool:
    return bool(text) and all(digit in "0123456789abcdef" for digit in text.lower())


def _usual_gate_types(problem: Problem) -> set[int]:
    return {problem.code("input"), problem.code("compute")}


TARGET = TensileLite2026()
