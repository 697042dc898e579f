"""The tuning config that reproduces stored solutions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import TYPE_KEYS, is_same_setting, problem_defaults, resolve
from tunemerge.gemm.size import Size
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.yaml_text import render
from tunemerge.targets.derivation import DERIVE, LONG_INSTRUCTION, SHORT_INSTRUCTION
from tunemerge.targets.registry import target_for
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import EMPTY, FrozenMap
from tunemerge.util.wording import listed

_NOT_TUNABLE = frozenset({"CustomKernelName", "MatrixInstruction", "WaveSeparateGlobalReadMetadata"})
_EXECUTION_KEYS = ("TileProcessingStrategy", "WorkAssignment", "PersistentXCCMapping", "WorkQueueStealing")
# TensileLite's derivation reaches values that a config may not state. Those are left to it again.
_OFFERED_IN_LITE = {
    **dict.fromkeys(("LdsBlockSizePerPadA", "LdsBlockSizePerPadB"), (DERIVE, 0, 64, 128, 256, 512, 1024, 2048)),
    **dict.fromkeys(("StoreVectorWidth", "VectorWidthA", "VectorWidthB"), (DERIVE, 1, 2, 3, 4, 6, 8)),
}
_DEFAULT_WAVEFRONT_SIZE = 64
_SHOWN = 12  # how many valid choices an error lists
WARM_UP_CALLS, TIMED_CALLS = 10, 50
# Left to itself, Tensile times one cold call by the host's clock.
TIMING = {"KernelTime": True, "NumWarmups": WARM_UP_CALLS, "EnqueuesPerSync": TIMED_CALLS, "SleepPercent": 0}
_ALWAYS_STATED = (
    "OperationType",
    "DataType",
    "DestDataType",
    "ComputeDataType",
    "HighPrecisionAccumulate",
    "TransposeA",
    "TransposeB",
    "UseBeta",
    "Batched",
)
_INDEX_DEFAULTS = {
    "IndexAssignmentsA": (0, 2),
    "IndexAssignmentsB": (1, 2),
    "NumIndicesC": 2,
    "NumIndicesLD": 4,
    "IndexAssignmentsLD": (3, 4, 5, 6),
}
_LITE_TYPES = ("DataTypeA", "DataTypeB", "DataTypeE", "ActivationComputeDataType", "MacDataTypeA", "MacDataTypeB")
_STAND_IN_SIZE = (1024, 1024, 1, 1024)  # a config needs one, and some solutions have no row


def fork_parameters(params: Mapping[str, Any], logic: Logic, skip_mi: bool) -> dict[str, Any]:
    """The parameters that a config must state to give this solution.

    Raises `KeyError` for a parameter that is missing, and `ValueError` where the stored ones disagree.
    """
    header = logic.header
    chosen = {key: params[key] for key in _EXECUTION_KEYS if key in params}
    chosen |= _changed_from_defaults(params, logic)
    if header.dialect == "tensilelite":
        for key, offered in _OFFERED_IN_LITE.items():
            if key in chosen and chosen[key] not in offered:
                chosen[key] = DERIVE
        # A stride of 0 follows from StaggerU 0, and is not accepted outright.
        if chosen.get("StaggerUStride") == 0:
            del chosen["StaggerUStride"]
    if params.get("MatrixInstruction") and params.get("EnableMatrixInstruction", True) and not skip_mi:
        chosen["MatrixInstruction"] = instruction = _instruction(params, header)
        if len(instruction) == LONG_INSTRUCTION:
            chosen.pop("ThreadTile", None)
            # The instruction gives all of the work group but its local split.
            local_split = params["WorkGroup"][2]
            if local_split == 1:
                chosen.pop("WorkGroup", None)
    elif header.dialect == "tensile" and "MACInstruction" in params:
        chosen["MACInstruction"] = params["MACInstruction"]
    # Old logic says MAC for what configs call MAD. With a matrix instruction it still decides how beta is applied.
    if chosen.get("MACInstruction") == "MAC":
        chosen["MACInstruction"] = "MAD"
    return chosen


def _changed_from_defaults(params: Mapping[str, Any], logic: Logic) -> dict[str, Any]:
    """The parameters that are off a default. The config's reader may have the target's or the file's: both count."""
    known = target_for(logic.header).solution_defaults
    changed = {}
    for key, value in params.items():
        if key in _NOT_TUNABLE:
            continue
        defaults = [table[key] for table in (known, logic.defaults) if key in table]
        if any(value != default for default in defaults):
            changed[key] = _typed_like(known.get(key), key, value)
    return changed


def _typed_like(default: object, key: str, value: Any) -> Any:
    """A flag in the spelling of its default, since logic mixes 0 and 1 with false and true."""
    if value not in (0, 1) or key.startswith("Assert"):
        return value
    if type(default) is bool:
        return bool(value)
    return int(value) if type(default) is int else value


def _instruction(params: Mapping[str, Any], header: Header) -> list[int]:
    """The matrix instruction as a config gives it, once it is seen to yield the stored tiles."""
    is_classic = header.dialect == "tensile"
    if is_classic and "MIBlock" not in params:
        return list(params["MatrixInstruction"])
    block, tile, waves = params["MIBlock"], params["MIWaveTile"], params["MIWaveGroup"]
    size_m, size_n, blocks_m, blocks_n = block[0], block[1], block[4], block[5]
    rows = size_m * blocks_m * waves[0]
    threads = waves[0] * waves[1] * params.get("WavefrontSize", _DEFAULT_WAVEFRONT_SIZE)
    expected = {
        "MacroTile0": rows * tile[0],
        "MacroTile1": size_n * blocks_n * waves[1] * tile[1],
        "WorkGroup": (rows, threads // rows),
    }
    short_form = list(block[:SHORT_INSTRUCTION])
    numbers = [*short_form, blocks_m, *tile, *waves]
    if is_classic:
        expected["ThreadTile"] = (tile[0], tile[1] * size_n)
        group = params["WorkGroup"][:2]
        if group != expected["WorkGroup"] and _gives_same_waves(group, params):
            # The long form would give another work group, so the short one goes with the group that was tuned.
            expected["WorkGroup"] = group
            numbers = short_form
    for key, value in expected.items():
        stored = params[key][:2] if isinstance(value, tuple) else params[key]
        if stored != value:
            raise ValueError(f"has {key} {stored}, but its matrix instruction gives {value}")
    return numbers


def _gives_same_waves(group: tuple[int, int], params: Mapping[str, Any]) -> bool:
    """Whether the short form of the instruction, with this work group, gives the stored blocks and waves."""
    block = params["MIBlock"]
    size_m, blocks, stored_blocks_m = block[0], block[3], block[4]
    wave_count = group[0] * group[1] // params.get("WavefrontSize", _DEFAULT_WAVEFRONT_SIZE)
    along_m = max(group[0] // size_m, 1)
    blocks_m = min(along_m, blocks)
    waves_m = min(along_m // blocks_m, wave_count)
    if not wave_count or blocks_m != stored_blocks_m:
        return False
    return bool((waves_m, wave_count // waves_m) == params["MIWaveGroup"])


def positions_for(logic: Logic, choice: str) -> list[int]:
    """The solutions that `choice` names: `all`, or positions, kernel ids and sizes (MxNxBATCHxK), with commas."""
    if choice.lower() == "all" and logic.solutions:
        return list(range(len(logic.solutions)))
    positions = []
    for word in choice.lower().split(","):
        positions += _find(logic, word.strip())
    return list(dict.fromkeys(positions))


def _find(logic: Logic, word: str) -> list[int]:
    count = len(logic.solutions)
    if "x" in word:
        sizes = [("x".join(map(str, row.size[: logic.header.size_length])), row.position) for row in logic.rows]
        return _matching(logic, word, sizes, "row of the size")
    if word.removeprefix("-").isdecimal():
        if not 0 <= int(word) < count:
            valid = f"The valid positions are 0 to {count - 1}" if count else "It has none"
            raise InputError(f"{logic.path}: has no solution at position {word}. {valid}.")
        return [int(word)]
    kernels = kernels_of(logic)
    ids = [(word if word in kernel.ids else kernel.id, position) for position, kernel in enumerate(kernels)]
    return _matching(logic, word, ids, "kernel with the id")


def _matching(logic: Logic, word: str, positions_by_name: list[tuple[str, int]], what: str) -> list[int]:
    if found := [position for name, position in positions_by_name if name == word]:
        return found
    names = list(dict.fromkeys(name for name, _ in positions_by_name))
    valid = f"It has {listed(names, _SHOWN) or 'none'}"
    raise InputError(f"{logic.path}: has no {what} {word!r}. {valid}; see `tunemerge show --solutions`.")


class Benchmark(NamedTuple):
    """One solution of a file, and the sizes to run it on."""

    logic: Logic
    position: int
    sizes: Sequence[Size]


def sizes_served(logic: Logic, position: int) -> list[Size]:
    sizes = (row.size for row in logic.rows if row.position == position)
    if logic.header.kind == Kind.RANGE:
        # A range is run at its lower ends.
        sizes = (tuple(max(low, 1) for low in size[::2]) for size in sizes)
    return list(dict.fromkeys(sizes))


def tuning_config(
    benchmarks: Sequence[Benchmark], *, skip_mi: bool = False, settings: Mapping[str, Any] = EMPTY
) -> str:
    """A config with one group for each benchmark. All must be of one problem type and architecture.

    `settings` are further global parameters.
    """
    first = benchmarks[0]
    header = first.logic.header
    own_problem = first.logic.solutions[first.position].params.get("ProblemType")
    if isinstance(own_problem, dict):
        problem = _problem_type(replace(header, problem=FrozenMap(header.problem | own_problem)))
    else:
        problem = _problem_type(header)
    groups = [_group(benchmark, problem, skip_mi) for benchmark in benchmarks]
    config = {
        "GlobalParameters": {"MinimumRequiredVersion": header.version, **settings},
        "BenchmarkProblems": [[problem, *groups]],
        "LibraryLogic": _library_logic(header),
    }
    return render(config) + "\n"


def _library_logic(header: Header) -> dict[str, Any]:
    hardware: dict[str, str | int] = {"Architecture": header.architecture}
    if header.cu_count:
        hardware["CUCount"] = header.cu_count
    if header.is_apu is not None:
        hardware["IsAPU"] = int(header.is_apu)
    library = {
        "ScheduleName": header.schedule,
        "DeviceNames": header.devices,
        "ArchitectureName": hardware if len(hardware) > 1 else header.architecture,
    }
    if header.dialect == "tensilelite":
        kind = Kind.EQUALITY if header.kind == Kind.RANGE else header.kind
        library["LibraryType"] = kind.value
    return library


def _problem_type(header: Header) -> dict[str, Any]:
    full, defaults = resolve(header.problem, header.dialect), problem_defaults(header.dialect)
    problem = {key: full[key] for key in _ALWAYS_STATED}
    problem |= {key: full[key] for key, default in defaults.items() if not is_same_setting(full[key], default)}
    if header.dialect == "tensile":
        problem |= {key: full[key] for key, default in _INDEX_DEFAULTS.items() if full.get(key, default) != default}
    else:
        problem |= {key: full[key] for key in (*_LITE_TYPES, "DataTypeAmaxD") if key in header.problem}
        if full["ActivationType"] != "none":
            problem["Activation"] = True
        if full["BiasDataTypeList"]:
            problem["UseBias"] = full["UseBias"]
    types = target_for(header).types
    try:
        for key in TYPE_KEYS:
            if key in problem and key != "F32XdlMathOp":
                problem[key] = types[problem[key]].letter.lower()
        if "UseBias" in problem:
            problem["BiasDataTypeList"] = [types[code].letter.lower() for code in full["BiasDataTypeList"]]
    except IndexError:
        raise InputError("The problem type has a data type code that is not known. Correct its header.") from None
    for key in problem:
        if type(defaults.get(key)) is bool:
            problem[key] = bool(problem[key])
    return problem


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
    if name := handwritten_kernel(params):
        group["CustomKernels"] = [name]
    else:
        try:
            chosen = fork_parameters(params, logic, skip_mi)
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            fault = f"has no {error.args[0]}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"{logic.path}: solution {position} {fault}. Restore it as tuning wrote it.") from None
        group["ForkParameters"] = [{key: [chosen[key]]} for key in sorted(chosen)]
    return group | {"BenchmarkJoinParameters": None, "BenchmarkFinalParameters": final}


def handwritten_kernel(params: Mapping[str, Any]) -> str | None:
    """The name of a solution's handwritten kernel, if it has one."""
    name: str | None = params.get("CustomKernelName")
    inline = params.get("CustomKernel")
    if not name and inline and not inline.get("generated"):
        name = inline.get("name")
    return name
