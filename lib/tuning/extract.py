"""The tuning config that reproduces stored solutions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.gemm.problem import TYPE_KEYS, is_same_setting, problem_defaults, resolve
from tunemerge.gemm.size import Size
from tunemerge.logic.model import Header, Logic
from tunemerge.logic.text.yaml_text import render
from tunemerge.targets.registry import target_for
from tunemerge.tuning.parameters import fork_parameters
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import EMPTY, FrozenMap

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
    """Its name, if the solution is one."""
    name: str | None = params.get("CustomKernelName")
    inline = params.get("CustomKernel")
    if not name and inline and not inline.get("generated"):
        name = inline.get("name")
    return name
