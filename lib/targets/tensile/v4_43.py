"""The `tensile-4.43` target: rocBLAS. Citations are of files in ROCm/Tensile."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Raw

from tunemerge.gemm import datatypes
from tunemerge.gemm.call import Predicate
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import Problem
from tunemerge.gemm.size import MAX_NUMBER
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets import base, conditions, steps
from tunemerge.targets.base import (
    ALWAYS,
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
from tunemerge.targets.conditions import Conditions
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensile.derivation import effective
from tunemerge.util.packing import pack

_DEFAULTS = solution_defaults("tensile")
_DIMENSION_ASSERTS = conditions.by_assert_key(
    "StrideAEqual StrideBEqual StrideCEqual StrideDEqual SizeEqual SizeGreaterThan SizeMultiple SizeLessThan".split()
)
_SCALAR_ASSERTS = conditions.by_assert_key(("AlphaValue", "BetaValue"))
_FLAG_PREDICATES = {"AssertCEqualsD": "CEqualsD", "Fp16AltImpl": "Fp16AltImpl", "Fp16AltImplRound": "Fp16AltImplRound"}
_NEVER_NAMED = {"DepthU", "LdcEqualsLdd", "MatrixInstruction", "CustomKernelName", "Fp16AltImpl", "Fp16AltImplRound"}
_ACCUMULATION_CODES = {"SingleBuffer": 1, "MultipleBuffer": 2, "PartialsBuffer": 3}
_APU_SUFFIXES = {None: "", True: "_APU", False: "_XPU"}
# A name spells the input, output and compute type only for these, which are `HPATypes` in Tensile/Common.py.
_MIXED_PRECISION = frozenset(
    "HSS HHS BBS BSS I8II 4xi8II F8SS B8SS F8B8SS B8F8SS F8B8B8S B8F8B8S F8HS B8HS F8B8HS B8F8HS F8F8S B8B8S".split()
)


class _FileFields(NamedTuple):
    """What all the solutions of a file have in common. It is built and packed once, for speed."""

    name: str
    problem_type: Raw
    predicates: list[Raw]


class Tensile(Target):
    name = "tensile-4.43"
    releases = "ROCm 6.4 to 7.2"
    library_versions = (4, 4), True
    record_keys = ("taskPredicate", "problemType.stochasticRounding", "sizeMapping.persistentKernel")
    dialect = "tensile"
    types = datatypes.TENSILE
    type_fields = ("aType", "bType", "cType", "dType")
    solution_defaults = _DEFAULTS
    numbering = "by-architecture"
    name_keys = ("name",)
    name_columns = tuple(
        NameColumn(key, always=key == "Kernel")
        for key in sorted({*_DEFAULTS, "ISA", "DelayRemainingArguments", "Kernel"} - _NEVER_NAMED)
    )
    kind_predicates: Mapping[Kind, str] = {
        Kind.EQUALITY: "EqualityMatching",
        Kind.EUCLIDEAN: "TruePred",
        Kind.GRID_BASED: "TruePred",
        Kind.MANHATTAN: "TruePred",
        Kind.RATIO: "TruePred",
        Kind.JSD: "TruePred",
        Kind.RANDOM: "TruePred",
        Kind.DECISION_TREE: "TruePred",
    }
    kinds_with_batch = (Kind.EQUALITY,)
    known_asserts = frozenset(key for key in _DEFAULTS if key.startswith("Assert"))
    fallback_architectures = tuple(
        f"gfx{digits}"
        for digits in "803 900 906 908 90a 942 1010 1011 1012 1030 1031 1100 1101 1102 1151 1200 1201".split()
    )

    def reason_to_leave_out(self, path: str, header: Header, layout: Layout) -> str | None:
        """Follows `findLogicFiles` in Tensile/TensileCreateLibrary.py."""
        if layout != "lazy" and "/experimental/" in f"/{path}":
            return "experimental logic is built only in the lazy layout"
        return None

    def abbreviate(self, key: str) -> str:
        """Follows `Solution.getParameterNameAbbreviation` in Tensile/SolutionStructs.py."""
        return "" if key == "MACInstruction" else base.capitals(key, also="0123456789")

    def route(self, header: Header, lazy: bool) -> list[Step]:
        """Follows `MasterSolutionLibrary.FromOriginalState` in Tensile/SolutionLibrary.py."""
        problem = self.problem(header)
        apu = [] if header.is_apu is None else [predicate("IsAPU", int(header.is_apu))]
        apu_order = (header.is_apu is None, not header.is_apu)  # APUs come first, and logic for either kind last
        type_order = (
            [problem.code(role) for role in ("A", "B", "dest")],
            problem.flag("HighPrecisionAccumulate"),
            problem.code("F32XdlMathOp"),
            problem.flag("StochasticRounding"),
        )
        return [
            steps.hardware_step(header, apu, apu_order),
            Step("ProblemMap", problem.operation),
            steps.metric_step(header),
            steps.flag_step("Fp16AltImpl" if header.fp16_alt else None),
            steps.flag_step("Fp16AltImplRound" if header.fp16_alt_round else None),
            Step("Problem", base.join("And", _type_predicates(problem)), type_order),
        ]

    def part_name(self, header: Header) -> str:
        """Follows `MasterSolutionLibrary.FromOriginalState` in Tensile/SolutionLibrary.py."""
        problem = self.problem(header)
        name = f"TensileLibrary{problem.type_suffix}"
        if header.fp16_alt_round:
            name += "_Fp16AltRnz"
        if header.fp16_alt:
            name += "_Fp16Alt"
        name += f"{steps.metric_suffix(header)}_{problem.operation}"
        return f"{name}{steps.cu_suffix(header)}{_APU_SUFFIXES[header.is_apu]}_{header.architecture}"

    def problem_predicates(self, problem: Problem) -> list[Predicate]:
        return _operation_predicates(problem) + _type_predicates(problem)

    def problem_name(self, problem: Problem) -> str:
        """Follows `ProblemType.__str__` in Tensile/SolutionStructs.py."""
        all_types = "".join(map(problem.letter, ("input", "dest", "compute")))
        name = f"C{problem.output_letters}_{problem.operands}_"
        name += f"{all_types}_" if all_types in _MIXED_PRECISION else problem.letter("input")
        name += problem.precision_letters
        if problem.flag("Fp16AltImpl"):
            name += "RZ" if problem.flag("Fp16AltImplRound") else "R"
        name += problem.stride_letters
        if not problem.flag("StridedBatched"):
            name += "_GB"
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}"
        return name + problem.suffixes(("StochasticRounding", "_SR"))

    def problem_fields(self, problem: Problem) -> dict[str, Any]:
        """Follows `ProblemType.FromOriginalState` in Tensile/Contractions.py."""
        return {
            "operationIdentifier": problem.operation,
            "aType": problem.type_name("A"),
            "bType": problem.type_name("B"),
            "cType": problem.type_name("dest"),
            "dType": problem.type_name("dest"),
            "useBeta": problem.flag("UseBeta"),
            "highPrecisionAccumulate": problem.flag("HighPrecisionAccumulate"),
            "useInitialStridesAB": problem.flag("UseInitialStridesAB"),
            "useInitialStridesCD": problem.flag("UseInitialStridesCD"),
            "stridedBatched": problem.flag("StridedBatched"),
            "f32XdlMathOp": problem.type_name("F32XdlMathOp"),
            "stochasticRounding": problem.flag("StochasticRounding"),
        }

    def translate(
        self, params: Mapping[str, Any], header: Header, problem: Problem, custom_kernels: CustomKernels
    ) -> Translation:
        """Follows `Solution.FromOriginalState` in Tensile/Contractions.py."""
        shared = self._shared(problem)
        state = effective(params, header, problem)
        state["Kernel"] = True
        fields = {
            "problemType": shared.problem_type,
            "hardwarePredicate": ALWAYS,
            "problemPredicate": {"type": "And", "value": _solution_predicates(state, problem, shared.predicates)},
            "taskPredicate": {"type": "WorkspaceCheck"} if state["_WorkspaceSizePerElemC"] > 0 else ALWAYS,
            "sizeMapping": _size_mapping(state),
        }
        if state["CustomKernelName"]:
            return Translation(fields, (state["CustomKernelName"],), (WHOLE,), state)
        return Translation(fields, (_name_stem(shared.name, state),), (STEM,), state)

    def _shared(self, problem: Problem) -> _FileFields:
        if not isinstance(problem.shared, _FileFields):
            name, fields = self.problem_name(problem), self.problem_fields(problem)
            predicates = self.problem_predicates(problem)
            problem.shared = _FileFields(name, Raw(pack(fields)), [Raw(pack(each)) for each in predicates])
        return problem.shared


def _name_stem(problem_name: str, state: State) -> str:
    """Follows `Solution.getNameMin` in Tensile/SolutionStructs.py."""
    stem = f"{problem_name}_MT{state['MacroTile0']}x{state['MacroTile1']}x{state['DepthU']}"
    if state["MatrixInstruction"]:
        stem += "_MI{}x{}x{}x{}".format(*state["MatrixInstruction"])
    return stem + ("_SE" if state["LdcEqualsLdd"] else "_SN")


def _type_predicates(problem: Problem) -> list[Predicate]:
    """Follows `ProblemType.predicates` in Tensile/Contractions.py."""
    return [
        predicate("TypesEqual", [problem.type_name(role) for role in ("A", "B", "dest", "dest")]),
        predicate("HighPrecisionAccumulate", problem.flag("HighPrecisionAccumulate")),
        predicate("F32XdlMathOp", problem.type_name("F32XdlMathOp")),
        predicate("StochasticRounding", problem.flag("StochasticRounding")),
    ]


def _operation_predicates(problem: Problem) -> list[Predicate]:
    """Follows `ProblemType.predicates` in Tensile/Contractions.py."""
    predicates = [predicate("OperationIdentifierEqual", problem.operation)]
    if not problem.flag("UseBeta"):
        predicates.append(predicate("BetaZero"))
    predicates.append(predicate("StridedBatched", problem.flag("StridedBatched")))
    return predicates


def _solution_predicates(state: State, problem: Problem, of_problem: list[Raw]) -> Conditions:
    """Follows `ProblemPredicate.FromOriginalState` in Tensile/Contractions.py, and the functions that it calls."""
    width_a, width_b = state["GlobalLoadVectorWidthA"], state["GlobalLoadVectorWidthB"]
    predicates: Conditions = []
    predicates += conditions.multiple_predicates(state)
    predicates += conditions.dimension_predicates(state, _DIMENSION_ASSERTS)
    predicates += conditions.intensity_predicates(state)
    for key, tag in _SCALAR_ASSERTS.items():
        if state[key]:
            predicates.append(predicate(tag, str(state[key])))
    for key, tag in _FLAG_PREDICATES.items():
        if state[key]:
            predicates.append({"type": tag})
    predicates += of_problem
    predicates += conditions.leading_size_predicates(state, problem, width_a, width_b)
    predicates += conditions.determinism_predicates(state, state["GlobalSplitU"] > 1)
    if state["PersistentKernel"]:
        predicates.append({"type": "PersistentKernelCheck"})
    predicates.append({"type": "ArithmeticUnitCompatible", "value": "MFMA" if state["MatrixInstruction"] else "VALU"})
    if state["BufferLoad"]:
        predicates.append(conditions.buffer_load_predicate(state, problem, width_a, width_b))
    if state["BufferStore"]:
        largest_n = state["AssertSizeLessThan"].get(1, MAX_NUMBER) - 1
        columns = min(state["MacroTile1"], largest_n)
        predicates.append({"type": "BufferStoreOffsetLimitCheck", "value": columns})
    if state["_GlobalAccumulation"] is not None and not state["StreamK"]:
        predicates.append({"type": "GlobalSplitUCheckMinK", "value": state["MinKForGSU"] * state["GlobalSplitU"]})
    return predicates


def _size_mapping(state: State) -> dict[str, Any]:
    """Follows `SizeMapping.FromOriginalState` in Tensile/Contractions.py."""
    return {
        "workGroup": list(map(int, state["WorkGroup"])),
        "macroTile": (int(state["MacroTile0"]), int(state["MacroTile1"]), 1),
        "threadTile": list(map(int, state["ThreadTile"])),
        "depthU": int(state["DepthU"]),
        "staggerU": int(state["StaggerU"]),
        "globalSplitU": int(state["GlobalSplitU"]),
        "staggerStrideShift": state["_staggerStrideShift"],
        "workGroupMapping": int(state["WorkGroupMapping"]),
        "packSummationDims": int(state["PackSummationDims"]),
        "packBatchDims": int(state["PackBatchDims"]),
        "magicDivAlg": int(state["MagicDivAlg"]),
        "streamK": int(state["StreamK"]),
        "streamKAtomic": int(state["StreamKAtomic"]),
        "persistentKernel": int(state["PersistentKernel"]),
        "persistentKernelAlongBatch": bool(state["PersistentKernelAlongBatch"]),
        "sourceKernel": state["KernelLanguage"] == "Source",
        "globalAccumulation": _ACCUMULATION_CODES.get(state["_GlobalAccumulation"], 0),
        "workspaceSizePerElemC": int(state["_WorkspaceSizePerElemC"]),
        "preloadKernargs": int(state["PreloadKernelArguments"]),
    }


TARGET = Tensile()
