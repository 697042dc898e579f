"""The `tensile-4.43` target: rocBLAS."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Raw

from tunemerge.gemm import datatypes
from tunemerge.gemm.contraction import Problem
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.model import Header
from tunemerge.targets import base
from tunemerge.targets.base import ALWAYS, Layout, NameColumn, Predicate, State, Step, Target, Translation, predicate
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensile.derivation import effective
from tunemerge.util.packing import pack

_DEFAULTS = solution_defaults("tensile")
_DIMENSION_ASSERTS = [
    (f"Assert{tag}", tag)
    for tag in (
        *("StrideAEqual", "StrideBEqual", "StrideCEqual", "StrideDEqual"),
        *("SizeEqual", "SizeGreaterThan", "SizeMultiple", "SizeLessThan"),
    )
]
_FLAG_PREDICATES = (("AssertCEqualsD", "CEqualsD"), ("Fp16AltImpl",) * 2, ("Fp16AltImplRound",) * 2)
_NEVER_NAMED = {"DepthU", "LdcEqualsLdd", "MatrixInstruction", "CustomKernelName", "Fp16AltImpl", "Fp16AltImplRound"}
_ACCUMULATION_CODES = {"SingleBuffer": 1, "MultipleBuffer": 2, "PartialsBuffer": 3}
# Input, output and compute types whose name spells all three.
_MIXED_PRECISION = frozenset(
    [
        "HSS",
        "HHS",
        "BBS",
        "BSS",
        "I8II",
        "4xi8II",
        "F8SS",
        "B8SS",
        "F8B8SS",
        "B8F8SS",
        "F8B8B8S",
        "B8F8B8S",
        "F8HS",
        "B8HS",
        "F8B8HS",
        "B8F8HS",
        "F8F8S",
        "B8B8S",
    ]
)


class _Shared(NamedTuple):
    name: str
    problem_type: Raw
    predicates: list[Raw]


class Tensile(Target):
    name = "tensile-4.43"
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
    kind_predicates: Mapping[str, str] = {"Equality": "EqualityMatching"} | dict.fromkeys(
        ("Euclidean", "GridBased", "Manhattan", "Ratio", "JSD", "Random", "DecisionTree"), "TruePred"
    )
    kinds_with_batch = ("Equality",)
    known_asserts = frozenset(key for key in _DEFAULTS if key.startswith("Assert"))
    fallback_architectures = tuple(
        f"gfx{digits}"
        for digits in "803 900 906 908 90a 942 1010 1011 1012 1030 1031 1100 1101 1102 1151 1200 1201".split()
    )

    def reason_to_leave_out(self, path: str, header: Header, layout: Layout) -> str | None:
        if layout != "lazy" and "/experimental/" in f"/{path}":
            return "experimental logic is built only in the lazy layout"
        return None

    def abbreviate(self, key: str) -> str:
        return "" if key == "MACInstruction" else base.capitals(key, also="0123456789")

    def route(self, header: Header, lazy: bool) -> list[Step]:
        problem = self.problem(header)
        apu = [] if header.is_apu is None else [predicate("IsAPU", int(header.is_apu))]
        order = (
            [problem.code(role) for role in ("A", "B", "dest")],
            *(
                problem.flag("HighPrecisionAccumulate"),
                problem.code("F32XdlMathOp"),
                problem.flag("StochasticRounding"),
            ),
        )
        return [
            base.hardware_step(header, apu, (header.is_apu is None, not header.is_apu)),
            Step("ProblemMap", problem.operation),
            base.metric_step(header),
            base.flag_step("Fp16AltImpl" if header.fp16_alt else None),
            base.flag_step("Fp16AltImplRound" if header.fp16_alt_round else None),
            Step("Problem", base.join("And", _type_predicates(problem)), order),
        ]

    def part_name(self, header: Header) -> str:
        problem = self.problem(header)
        alternatives = "_Fp16AltRnz" * header.fp16_alt_round + "_Fp16Alt" * header.fp16_alt
        cus = f"_CU{header.cu_count}" if header.cu_count else ""
        apu = {None: "", True: "_APU", False: "_XPU"}[header.is_apu]
        selectors = f"{problem.type_suffix}{alternatives}{base.metric_suffix(header)}_{problem.operation}"
        return f"TensileLibrary{selectors}{cus}{apu}_{header.architecture}"

    def problem_name(self, problem: Problem) -> str:
        all_types = "".join(map(problem.letter, ("input", "dest", "compute")))
        name = f"C{problem.output_letters}_{problem.operands}_"
        name += f"{all_types}_" if all_types in _MIXED_PRECISION else problem.letter("input")
        name += problem.precision_letters
        if problem.flag("Fp16AltImpl"):
            name += "RZ" if problem.flag("Fp16AltImplRound") else "R"
        name += problem.stride_letters + "_GB" * (not problem.flag("StridedBatched"))
        if problem.has_reduced_precision:
            name += f"_M{problem.letter('F32XdlMathOp')}"
        return name + "_SR" * problem.flag("StochasticRounding")

    def problem_fields(self, problem: Problem) -> dict[str, Any]:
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
        shared = problem.shared = problem.shared or _share(
            problem, self.problem_name(problem), self.problem_fields(problem)
        )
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
            return Translation(fields, (state["CustomKernelName"],), (True,), state)
        instruction = "MI{}x{}x{}x{}_".format(*state["MatrixInstruction"]) if state["MatrixInstruction"] else ""
        tile = f"MT{state['MacroTile0']}x{state['MacroTile1']}x{state['DepthU']}"
        stem = f"{shared.name}_{tile}_{instruction}{'SE' if state['LdcEqualsLdd'] else 'SN'}"
        return Translation(fields, (stem,), (False,), state)


def _type_predicates(problem: Problem) -> list[Predicate]:
    return [
        predicate("TypesEqual", [problem.type_name(role) for role in ("A", "B", "dest", "dest")]),
        predicate("HighPrecisionAccumulate", problem.flag("HighPrecisionAccumulate")),
        predicate("F32XdlMathOp", problem.type_name("F32XdlMathOp")),
        predicate("StochasticRounding", problem.flag("StochasticRounding")),
    ]


def _share(problem: Problem, name: str, problem_type: dict[str, Any]) -> _Shared:
    predicates = [
        predicate("OperationIdentifierEqual", problem.operation),
        *([] if problem.flag("UseBeta") else [predicate("BetaZero")]),
        predicate("StridedBatched", problem.flag("StridedBatched")),
        *_type_predicates(problem),
    ]
    return _Shared(name, Raw(pack(problem_type)), [Raw(pack(member)) for member in predicates])


def _solution_predicates(state: State, problem: Problem, of_problem: list[Raw]) -> list[Any]:
    width_a, width_b = state["GlobalLoadVectorWidthA"], state["GlobalLoadVectorWidthB"]
    predicates: list[Any] = base.multiple_predicates(state)
    predicates += base.dimension_predicates(state, _DIMENSION_ASSERTS)
    predicates += base.intensity_predicates(state)
    for tag in ("AlphaValue", "BetaValue"):
        if state["Assert" + tag]:
            predicates.append(predicate(tag, str(state["Assert" + tag])))
    predicates += [{"type": tag} for key, tag in _FLAG_PREDICATES if state[key]]
    predicates += of_problem
    predicates += base.leading_size_predicates(state, problem, width_a, width_b)
    predicates += base.determinism_predicates(state, state["GlobalSplitU"] > 1)
    if state["PersistentKernel"]:
        predicates.append({"type": "PersistentKernelCheck"})
    predicates.append({"type": "ArithmeticUnitCompatible", "value": "MFMA" if state["MatrixInstruction"] else "VALU"})
    if state["BufferLoad"]:
        predicates.append(base.buffer_load_predicate(state, problem, width_a, width_b))
    if state["BufferStore"]:
        columns = min(state["MacroTile1"], state["AssertSizeLessThan"].get(1, 1 << 62) - 1)
        predicates.append({"type": "BufferStoreOffsetLimitCheck", "value": columns})
    if state["_GlobalAccumulation"] is not None and not state["StreamK"]:
        predicates.append({"type": "GlobalSplitUCheckMinK", "value": state["MinKForGSU"] * state["GlobalSplitU"]})
    return predicates


def _size_mapping(state: State) -> dict[str, Any]:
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
