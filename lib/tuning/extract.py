"""The tuning config that reproduces stored solutions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import TYPE_KEYS, problem_defaults, resolve
from tunemerge.gemm.size import Size
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.yaml_text import render
from tunemerge.targets.registry import target_for
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import FrozenMap

_ALWAYS_STATED = (
    *("OperationType", "DataType", "DestDataType", "ComputeDataType", "HighPrecisionAccumulate"),
    *("TransposeA", "TransposeB", "UseBeta", "Batched"),
)
_INDEX_DEFAULTS = {
    "IndexAssignmentsA": (0, 2),
    "IndexAssignmentsB": (1, 2),
    "NumIndicesC": 2,
    "NumIndicesLD": 4,
    "IndexAssignmentsLD": (3, 4, 5, 6),
}
_LITE_TYPES = ("DataTypeA", "DataTypeB", "DataTypeE", "ActivationComputeDataType", "MacDataTypeA", "MacDataTypeB")
_NOT_TUNABLE = ("CustomKernelName", "MatrixInstruction", "WaveSeparateGlobalReadMetadata")
_EXECUTION_KEYS = ("TileProcessingStrategy", "WorkAssignment", "PersistentXCCMapping", "WorkQueueStealing")
# TensileLite's derivation reaches values that a config may not state. Those are left to it again, with -1.
_OFFERED_IN_LITE = {
    **dict.fromkeys(("LdsBlockSizePerPadA", "LdsBlockSizePerPadB"), (-1, 0, 64, 128, 256, 512, 1024, 2048)),
    **dict.fromkeys(("StoreVectorWidth", "VectorWidthA", "VectorWidthB"), (-1, 1, 2, 3, 4, 6, 8)),
}
_STAND_IN_SIZE = (1024, 1024, 1, 1024)  # a config needs one, and some solutions have no row


class Benchmark(NamedTuple):
    """One solution of a file, and the sizes to run it on."""

    logic: Logic
    position: int
    sizes: Sequence[Size]


def sizes_served(logic: Logic, position: int) -> list[Size]:
    sizes = (row.size for row in logic.rows if row.position == position)
    if logic.header.kind == Kind.RANGE:
        sizes = (tuple(max(low, 1) for low in size[::2]) for size in sizes)
    return list(dict.fromkeys(sizes))


def tuning_config(benchmarks: Sequence[Benchmark], *, skip_mi: bool = False) -> str:
    """A config with one group for each benchmark. All must be of one problem type and architecture."""
    header = benchmarks[0].logic.header
    own = benchmarks[0].logic.solutions[benchmarks[0].position].params.get("ProblemType")
    problem = _problem_type(
        replace(header, problem=FrozenMap(header.problem | own)) if isinstance(own, dict) else header
    )
    hardware: dict[str, Any] = {"Architecture": header.architecture}
    hardware |= {"CUCount": header.cu_count} if header.cu_count else {}
    hardware |= {} if header.is_apu is None else {"IsAPU": int(header.is_apu)}
    library = {
        "ScheduleName": header.schedule,
        "DeviceNames": header.devices,
        "ArchitectureName": hardware if len(hardware) > 1 else header.architecture,
    }
    if header.dialect == "tensilelite":
        library["LibraryType"] = (Kind.EQUALITY if header.kind == Kind.RANGE else header.kind).value
    config = {
        "GlobalParameters": {"MinimumRequiredVersion": header.version},
        "BenchmarkProblems": [[problem, *(_group(benchmark, problem, skip_mi) for benchmark in benchmarks)]],
        "LibraryLogic": library,
    }
    return render(config) + "\n"


def _problem_type(header: Header) -> dict[str, Any]:
    full, defaults = resolve(header.problem, header.dialect), problem_defaults(header.dialect)
    problem = {key: full[key] for key in _ALWAYS_STATED}
    problem |= {key: full[key] for key, default in defaults.items() if (full[key] or None) != (default or None)}
    if header.dialect == "tensile":
        problem |= {key: full[key] for key, default in _INDEX_DEFAULTS.items() if full.get(key, default) != default}
    else:
        problem |= {key: full[key] for key in (*_LITE_TYPES, "DataTypeAmaxD") if key in header.problem}
        problem |= {"Activation": True} if full["ActivationType"] != "none" else {}
        problem |= {"UseBias": full["UseBias"]} if full["BiasDataTypeList"] else {}
    types = target_for(header).types
    try:
        problem |= {
            key: types[problem[key]].letter.lower() for key in TYPE_KEYS if key in problem and key != "F32XdlMathOp"
        }
        if "UseBias" in problem:
            problem["BiasDataTypeList"] = [types[code].letter.lower() for code in full["BiasDataTypeList"]]
    except IndexError:
        raise InputError("The problem type has a data type code that is not known. Correct its header.") from None
    return {key: bool(value) if type(defaults.get(key)) is bool else value for key, value in problem.items()}


def _group(benchmark: Benchmark, problem: Mapping[str, Any], skip_mi: bool) -> dict[str, Any]:
    logic, position, sizes = benchmark
    params = logic.solutions[position].params
    final: list[dict[str, Any]] = [{"ProblemSizes": [{"Exact": size} for size in sizes or [_STAND_IN_SIZE]]}]
    if problem.get("UseBias"):
        final.append({"BiasTypeArgs": problem["BiasDataTypeList"][:1]})
    group: dict[str, Any] = {
        "InitialSolutionParameters": None,
        "BenchmarkCommonParameters": None,
        "ForkParameters": None,
    }
    inline = params.get("CustomKernel")
    if name := params.get("CustomKernelName") or (inline and not inline.get("generated") and inline.get("name")):
        group["CustomKernels"] = [name]
    else:
        try:
            chosen = _fork_parameters(params, logic, skip_mi)
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            fault = f"has no {error.args[0]}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"{logic.path}: solution {position} {fault}. Restore it as tuning wrote it.") from None
        group["ForkParameters"] = [{key: [chosen[key]]} for key in sorted(chosen)]
    return group | {"BenchmarkJoinParameters": None, "BenchmarkFinalParameters": final}


def _fork_parameters(params: Mapping[str, Any], logic: Logic, skip_mi: bool) -> dict[str, Any]:
    header = logic.header
    known = target_for(header).solution_defaults
    chosen = {key: params[key] for key in _EXECUTION_KEYS if key in params}
    for key in (known.keys() | logic.defaults.keys()) & params.keys() - set(_NOT_TUNABLE):
        # The program that reads the config may have the known default or the file's.
        if any(params[key] != defaults[key] for defaults in (known, logic.defaults) if key in defaults):
            default: Any = known.get(key)
            is_flag = params[key] in (0, 1) and type(default) in (bool, int) and not key.startswith("Assert")
            chosen[key] = type(default)(params[key]) if is_flag else params[key]
    if header.dialect == "tensilelite":
        chosen |= {key: -1 for key, offered in _OFFERED_IN_LITE.items() if chosen.get(key, -1) not in offered}
        if chosen.get("StaggerUStride") == 0:  # it follows from StaggerU 0, and is not accepted outright
            del chosen["StaggerUStride"]
    if params.get("MatrixInstruction") and params.get("EnableMatrixInstruction", True) and not skip_mi:
        chosen["MatrixInstruction"] = instruction = _instruction(params, header)
        chosen.pop("MACInstruction", None)
        if len(instruction) == 9:
            chosen.pop("ThreadTile", None)
            if params["WorkGroup"][2] == 1:  # otherwise its last number, the local split, has no other way in
                chosen.pop("WorkGroup", None)
    elif header.dialect == "tensile" and "MACInstruction" in params:
        # Old logic says MAC for what configs call MAD.
        chosen["MACInstruction"] = "MAD" if params["MACInstruction"] == "MAC" else params["MACInstruction"]
    return chosen


def _instruction(params: Mapping[str, Any], header: Header) -> list[int]:
    """The matrix instruction as a config gives it, once it is seen to yield the stored tiles."""
    is_classic = header.dialect == "tensile"
    if is_classic and "MIBlock" not in params:
        return list(params["MatrixInstruction"])
    block, tile, waves = params["MIBlock"], params["MIWaveTile"], params["MIWaveGroup"]
    rows = block[0] * block[4] * waves[0]
    expected = {
        "MacroTile0": rows * tile[0],
        "MacroTile1": block[1] * block[5] * waves[1] * tile[1],
        "WorkGroup": (rows, waves[0] * waves[1] * params.get("WavefrontSize", 64) // rows),
    }
    numbers = [*block[:5], *tile, *waves]
    if is_classic:
        expected["ThreadTile"] = (tile[0], tile[1] * block[1])
        if (group := params["WorkGroup"][:2]) != expected["WorkGroup"] and _gives_same_waves(group, params):
            # Nine numbers would give another work group, so it goes with four, as it was tuned.
            expected["WorkGroup"], numbers = group, list(block[:4])
    for key, value in expected.items():
        stored = params[key][:2] if isinstance(value, tuple) else params[key]
        if stored != value:
            raise ValueError(f"has {key} {stored}, but its matrix instruction gives {value}")
    return numbers


def _gives_same_waves(group: tuple[int, int], params: Mapping[str, Any]) -> bool:
    block, count = params["MIBlock"], group[0] * group[1] // params.get("WavefrontSize", 64)
    along_m = max(group[0] // block[0], 1)
    blocks_m = min(along_m, block[3])
    waves_m = min(along_m // blocks_m, count)
    return bool(count and blocks_m == block[4] and (waves_m, count // waves_m) == params["MIWaveGroup"])
