"""The `tensilelite-6.4` target: hipBLASLt in ROCm 6.4. Later targets describe how they differ from it.

Citations are of files in hipBLASLt's tensilelite folder.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from tunemerge.gemm import datatypes
from tunemerge.gemm.call import Predicate
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import TYPE_KEYS, Problem, resolve
from tunemerge.logic.defaults import table
from tunemerge.logic.model import Header
from tunemerge.targets import base, conditions, steps
from tunemerge.targets.base import (
    STEM,
    WHOLE,
    Layout,
    NameColumn,
    State,
    Step,
    Target,
    Translation,
    predicate,
)
from tunemerge.targets.conditions import LAST_INDEX, Conditions
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite import features, naming, record
from tunemerge.targets.tensilelite.derivation import effective_6_4
from tunemerge.util.frozen import EMPTY, FrozenMap
from tunemerge.util.packing import pack

_NEVER_NAMED = {"DepthU", "MatrixInstruction", "CustomKernelName", "ThreadTile", "WaveSeparateGlobalReadMetadata"}
_PROBLEM_KEYS_OF_2026 = frozenset({"MacDataTypeA", "MXBlockA", "MXBlockB", "UseGateResidual", "FusedGemmA2A"})
_LATER_KINDS = (Kind.RANGE, Kind.PREDICTION, Kind.MLP_CLASSIFICATION, Kind.MESH_BASED)


def _name_columns() -> tuple[NameColumn, ...]:
    """Follows `Solution.getMinNaming` and `Solution.getNameMin` in Tensile/SolutionStructs.py."""
    columns = list(naming.TILE_COLUMNS)
    for key in {*table("tensilelite"), "ISA"} - _NEVER_NAMED:
        is_launch_setting = key in naming.LAUNCH_SETTINGS
        columns.append(NameColumn(key, always=is_launch_setting, in_kernel_name=not is_launch_setting))
    return naming.in_name_order(columns)


class Shared(NamedTuple):
    """What all the solutions of a file have in common. It is built and packed once, for speed."""

    name: str  # of the problem, as a solution's name starts
    kernel_name: str  # of the problem, as a kernel's name starts
    fields: dict[str, Any]
    packed_fields: Raw
    hardware: Raw
    predicates: list[Raw]


class TensileLite(Target):
    name = "tensilelite-6.4"
    releases = "ROCm 6.4"
    library_versions = (0, 12), False
    dialect = "tensilelite"
    types: Sequence[datatypes.DataType] = datatypes.TENSILELITE_WITH_ONE_FP8
    type_count = len(types)  # later codes are a sign of later logic
    type_fields: Sequence[str] = ("aType", "bType", "cType", "dType", "computeInputType")
    solution_defaults: Mapping[str, Any] = table("tensilelite")
    numbering: base.Numbering = "as-merged"
    name_columns = _name_columns()
    kind_predicates: Mapping[Kind, str] = {
        Kind.EQUALITY: "EqualityMatching",
        Kind.FREE_SIZE: "FreeSizeMatching",
        Kind.GRID_BASED: "TruePred",
        Kind.EUCLIDEAN: "TruePred",
        Kind.MANHATTAN: "TruePred",
        Kind.RATIO: "TruePred",
        Kind.RANDOM: "TruePred",
        Kind.DECISION_TREE: "TruePred",
    }
    kinds_with_batch = (Kind.EQUALITY, Kind.GRID_BASED, Kind.MESH_BASED)
    known_asserts = conditions.COMMON_ASSERTS
    activations: tuple[features.Activation, ...] = features.ACTIVATIONS
    default_arguments_version = 2  # for a solution that states no KernArgsVersion
    record_keys: tuple[str, ...] = (
        "internalArgsSupport",
        "problemType.computeInputType",
        "problemType.swizzleTensorA",
        "sizeMapping.globalSplitUCoalesced",
    )
    record_predicates: tuple[str, ...] = ("WorkspaceCheck",)

    def knows(self, header: Header) -> bool:
        if header.format == "dict" or header.chip_ids or not header.version.startswith("4"):
            return False
        return self.knows_problem(header) and header.kind not in _LATER_KINDS

    def knows_problem(self, header: Header) -> bool:
        problem = resolve(header.problem, header.dialect)
        has_known_types = all(problem[key] < self.type_count for key in TYPE_KEYS if key in header.problem)
        return has_known_types and _PROBLEM_KEYS_OF_2026.isdisjoint(header.problem)

    def is_for_checkout(self, version: tuple[int, ...]) -> bool:
        return version < (0, 13)  # ROCm 6.4 has 0.12; the records of older releases have fewer keys

    def reason_to_leave_out(self, path: str, header: Header, layout: Layout) -> str | None:
        """Follows `TensileCreateLibrary` in Tensile/TensileCreateLibrary.py."""
        if "/experimental/" in f"/{path}".lower():
            return "upstream builds experimental logic only on request"
        if header.kind == Kind.MESH_BASED and header.kind not in self.kind_predicates:
            return f"the runtime of {self.releases} has no {header.kind} tables"
        return None

    def problem(self, header: Header) -> Problem:
        """Follows `ProblemType.__init__` in Tensile/SolutionStructs.py."""
        problem = super().problem(header)
        widens = problem.input_bytes < problem.bytes("dest") and problem["ActivationType"] != "none"
        if widens and problem.bytes("ActivationComputeDataType") != problem.compute_bytes:
            problem.settings["ActivationComputeDataType"] = problem.code("compute")
        return problem

    def tree_problem(self, header: Header) -> Problem:
        """The tree and the part names take an absent SupportUserArgs for false, and the solutions for true."""
        return self.problem(replace(header, problem=FrozenMap({"SupportUserArgs": False, **header.problem})))

    def hardware(self, header: Header) -> Step:
        return steps.hardware_step(header)

    def route(self, header: Header, lazy: bool) -> list[Step]:
        """Follows `MasterSolutionLibrary.FromOriginalState` in Tensile/SolutionLibrary.py."""
        problem = self.tree_problem(header)
        predicates = self.type_predicates(problem, self.problem_fields(problem))
        # Upstream's `PredicateLibrary.merge` sorts placeholders by the length of their names, and others by predicate.
        order = len(self.part_name(header)) if lazy else self._predicate_order(predicates)
        return [
            self.hardware(header),
            Step("ProblemMap", problem.operation),
            steps.metric_step(header),
            Step("Problem", base.join("And", predicates), order),
        ]

    def _predicate_order(self, predicates: Sequence[Predicate]) -> list[tuple[str, object]]:
        """The predicates as a sort key. Upstream compares data types by their codes, and not by their names."""
        codes = {known.name: code for code, known in enumerate(self.types)}

        def by_code(value: object) -> object:
            if isinstance(value, list):
                return [by_code(item) for item in value]
            return codes.get(str(value), value)

        return [(each["type"], by_code(each["value"])) for each in predicates]

    def part_name(self, header: Header) -> str:
        """Follows `MasterSolutionLibrary.FromOriginalState` in Tensile/SolutionLibrary.py."""
        problem = self.tree_problem(header)
        name = f"TensileLibrary_{problem.letter('A')}{problem.letter('B')}_{problem.letter('dest')}"
        name += self.input_letters(problem) + naming.activation_suffix(problem) + self.block_scale_suffixes(problem)
        name += problem.suffixes(("SwizzleTensorA", "_STA"), ("SwizzleTensorB", "_STB"), ("UseBias", "_Bias"))
        name += problem.suffixes(("UseE", "_Grad" if problem["Gradient"] else "_Aux"))
        name += naming.batching_suffix(problem) + naming.scale_suffixes(problem) + self.sparse_suffix(problem)
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}"
        name += problem.suffixes(("SupportUserArgs", "_UA"), ("UseGateResidual", "_GateRes"))
        name += f"{problem.type_suffix}{steps.metric_suffix(header)}_{problem.operation}"
        return f"{name}{steps.cu_suffix(header)}{self.chip_suffix(header)}_{header.architecture}"

    # The next four methods are the pieces of a name that later versions spell differently.

    def input_letters(self, problem: Problem) -> str:
        return problem.letter("input")

    def block_scale_suffixes(self, problem: Problem) -> str:
        return ""

    def sparse_suffix(self, problem: Problem) -> str:
        return naming.sparse_suffix(problem)

    def chip_suffix(self, header: Header) -> str:
        return ""

    def problem_fields(self, problem: Problem) -> dict[str, Any]:
        return features.problem_fields(problem)

    def type_predicates(self, problem: Problem, fields: Mapping[str, Any]) -> list[Predicate]:
        """Follows `ProblemType.predicates` in Tensile/Contractions.py."""
        return features.field_predicates(fields, self.type_fields, features.TYPE_PREDICATES)

    def problem_predicates(self, problem: Problem) -> list[Predicate]:
        fields = self.problem_fields(problem)
        return features.operation_predicates(problem, fields, self.activations) + self.type_predicates(problem, fields)

    def problem_name(self, problem: Problem, *, of_kernel: bool = False) -> str:
        """Follows `ProblemType.__str__` in Tensile/SolutionStructs.py."""
        name = f"C{problem.output_letters}_{problem.operands}{naming.stored_types(problem)}"
        mixed = naming.mixed_types(problem, self.input_letters(problem))
        name += f"_{mixed}_" if mixed else f"_{problem.letter('input')}"
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}_"
        name += problem.suffixes(("SwizzleTensorA", "STA_"), ("SwizzleTensorB", "STB_"))
        name += problem.precision_letters + problem.stride_letters
        if problem["UseBias"]:
            usual = set(map(problem.code, ("input", "dest", "compute"))) - {datatypes.INT8}
            name += f"_Bias{naming.unusual_types(problem, 'BiasDataTypeList', usual)}"
            name += problem.suffixes(("Gradient", f"_BiasSrc{problem['BiasSrc']}"))
        name += naming.output_suffixes(problem) + naming.sparse_suffix(problem)
        name += naming.batching_suffix(problem, shows_grouping=not of_kernel)
        if activation := naming.activation_suffix(problem):
            name += activation + problem.letter("ActivationComputeDataType")
        name += problem.suffixes(("ActivationNoGuard", "NG")) + naming.scale_suffixes(problem)
        return name + problem.suffixes(("SupportUserArgs", "_UserArgs"))

    def shared(self, header: Header, problem: Problem) -> Shared:
        if not isinstance(problem.shared, Shared):
            fields = self.problem_fields(problem)
            problem.shared = Shared(
                name=self.problem_name(problem),
                kernel_name=self.problem_name(problem, of_kernel=True),
                fields=fields,
                packed_fields=Raw(pack(fields)),
                hardware=Raw(pack(self.hardware(header).choice)),
                predicates=[Raw(pack(member)) for member in self.problem_predicates(problem)],
            )
        return problem.shared

    def translate(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> Translation:
        """Follows `Solution.FromOriginalState` in Tensile/Contractions.py."""
        shared = self.shared(header, problem)
        state = self.effective(params, header, problem, custom_kernels)
        fields = {
            "problemType": shared.packed_fields,
            "hardwarePredicate": shared.hardware,
            "problemPredicate": {"type": "And", "value": self.solution_predicates(state, problem, shared.predicates)},
            **self.solution_fields(state),
        }
        if own_name := state["CustomKernelName"]:
            return Translation(fields, (own_name, own_name), (WHOLE, WHOLE), state)
        tiles = naming.settle_tile_columns(state)
        stems = (f"{shared.name}{tiles}_SN", f"{shared.kernel_name}{tiles}_SN")
        return Translation(fields, stems, (STEM, STEM), state)

    def effective(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> State:
        return effective_6_4(params, header, problem, custom_kernels)

    def solution_fields(self, state: State) -> dict[str, Any]:
        """The fields of a record that follow its problem predicate."""
        return {
            "sizeMapping": record.size_mapping(state, state["_GlobalAccumulation"] or state["GlobalSplitUAlgorithm"]),
            "internalArgsSupport": self.argument_support(state),
        }

    def solution_predicates(self, state: State, problem: Problem, of_problem: list[Raw]) -> Conditions:
        """Follows `ProblemPredicate.FromOriginalState` in Tensile/Contractions.py, and the functions that it calls."""
        split = int(state["GlobalSplitU"])
        buffers = 1 if state["GlobalSplitUAlgorithm"] == "SingleBuffer" else split
        workspace = [state["_WorkspaceSizePerElemC"], state["_WorkspaceSizePerElemBias"], buffers]
        predicates: Conditions = []
        predicates += conditions.multiple_predicates(state)
        predicates += conditions.intensity_predicates(state)
        predicates.append(predicate("WorkspaceCheck", workspace, index=0))
        predicates += of_problem
        predicates += record.launch_predicates(
            state, problem, self.synchronizer(state), self.arguments_version(state), is_split=split > 1
        )
        if problem["SwizzleTensorA"]:
            predicates.append(predicate("SwizzleTensorA", True))
            if problem["TransposeB"]:
                predicates.append(predicate("BoundSizeMultiple", state["DepthU"], LAST_INDEX))
        if problem["SwizzleTensorB"]:
            predicates.append(predicate("SwizzleTensorB", True))
            predicates.append(predicate("Free1SizeMultiple", state["MacroTile1"], index=0))
            predicates.append(predicate("BoundSizeMultiple", state["DepthU"], LAST_INDEX))
        return predicates

    def arguments_version(self, state: State) -> int:
        return int(state.get("InternalSupportParams", EMPTY).get("KernArgsVersion", self.default_arguments_version))

    def argument_support(self, state: State) -> dict[str, int | bool]:
        """Follows `InternalArgsSupport.FromOriginalState` in Tensile/Contractions.py."""
        support = state.get("InternalSupportParams", EMPTY)
        return {
            "version": self.arguments_version(state),
            "gsu": bool(support.get("SupportUserGSU", True)),
            "wgm": bool(support.get("SupportCustomWGM", True)),
            "staggerU": bool(support.get("SupportCustomStaggerU", True)),
            "useUniversalArgs": bool(support.get("UseUniversalArgs", True)),
        }

    def synchronizer(self, state: State) -> list[int] | None:
        """What `SynchronizerSizeCheck` needs besides the macro tile, for a kernel that has that predicate."""
        if "SynchronizerSizeCheck" not in state and state["_GlobalAccumulation"] != "MultipleBufferSingleKernel":
            return None
        per_batch = state["NumElementsPerBatchStore"]
        batches = record.elements_per_thread(state) // per_batch if per_batch else 1
        return [state["_TileArea"], batches, state["NumThreads"]]


TARGET = TensileLite()
