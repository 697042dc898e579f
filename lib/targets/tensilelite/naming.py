"""The pieces of TensileLite's names for solutions, kernels and parts. All versions start from these.

Citations are of Tensile/SolutionStructs.py in hipBLASLt's tensilelite folder. The pieces for a problem type follow
`ProblemType.__str__`.
"""

from collections.abc import Iterable

from tunemerge.gemm.problem import Problem
from tunemerge.targets.base import NameColumn, State

# These are passed to the kernel at launch, so they tell solutions apart but not kernels. See `Solution.getNameMin`.
LAUNCH_SETTINGS = frozenset(
    {
        "GlobalSplitU",
        "GlobalSplitUCoalesced",
        "GlobalSplitUWorkGroupMappingRoundRobin",
        "StaggerU",
        "StaggerUMapping",
        "StaggerUStride",
        "WorkGroupMapping",
        "WorkGroupMappingXCC",
        "WorkGroupMappingXCCGroup",
    }
)
TILE_COLUMNS = (
    NameColumn("GlobalSplitU@kernel", always=True, in_name=False),
    NameColumn("Kernel", always=True),
    NameColumn("MIWaveTile@name", always=True),
    NameColumn("ThreadTile@name", always=True),
)
_ACTIVATION_SUFFIXES = {"none": "", "all": "_A", "hipblaslt_all": "_HA"}
_SCALE_AB_SUFFIXES = {"Scalar": "_SAB", "Vector": "_SABV"}
# The input, output and compute types of mixed precision that upstream's list `HPATypes` lacks.
_NOT_LISTED_AS_MIXED = frozenset({"I8I8I", "B8BS", "B8F8BS"})
_SPARSE_B = 2  # the value of Sparse where B is the sparse tensor
_FACTOR_ALONG_N = 2  # the value of UseBias and UseScaleAlphaVec for a vector along N; higher ones allow M too


def in_name_order(columns: Iterable[NameColumn]) -> tuple[NameColumn, ...]:
    return tuple(sorted(columns, key=lambda column: column.key.partition("@")))


def settle_tile_columns(state: State) -> str:
    """Fills in `TILE_COLUMNS`, and returns the piece of a name after the problem. Follows `Solution.getNameMin`."""
    if state["MatrixInstruction"]:
        instruction = "_MI{0}x{1}x{3}".format(*state["MIBlock"])
    elif "MatrixInstM" in state:
        # Upstream goes by these keys, even where they are left over in a kernel without matrix instructions.
        instruction = f"_MI{state['MatrixInstM']}x{state['MatrixInstN']}x{state['MatrixInstB']}"
    else:
        instruction = ""
    # A column whose value is None is not spelt.
    state["GlobalSplitU@kernel"] = None if state["GlobalSplitU"] else 0
    state["MIWaveTile@name"] = state["MIWaveTile"] if instruction else None
    state["ThreadTile@name"] = None if instruction else state["ThreadTile"]
    return f"_MT{state['MacroTile0']}x{state['MacroTile1']}x{state['DepthU']}{instruction}"


def piece(text: str) -> str:
    return f"_{text}" if text else ""


def stored_types(problem: Problem) -> str:
    """The piece for the types of A and B, where they are not the type that is multiplied."""
    if problem["DataTypeA"] == problem["DataTypeB"] == problem["DataType"]:
        return ""
    return f"_{problem.letter('DataTypeA')}{problem.letter('DataTypeB')}"


def mixed_types(problem: Problem, input_letters: str) -> str:
    """The letters of the input, output and compute type, or nothing where a name has only the first."""
    letters = input_letters + problem.letter("dest") + problem.letter("compute")
    is_listed = letters.replace("N", "") not in _NOT_LISTED_AS_MIXED  # N marks the FNUZ types
    return letters if is_listed and input_letters != problem.letter("compute") else ""


def activation_suffix(problem: Problem) -> str:
    return _ACTIVATION_SUFFIXES[problem["ActivationType"]]


def batching_suffix(problem: Problem, *, shows_grouping: bool = True) -> str:
    if shows_grouping and problem["GroupedGemm"]:
        return "_GG"
    return "" if problem["StridedBatched"] else "_GB"


def scale_suffixes(problem: Problem) -> str:
    scale_ab = _SCALE_AB_SUFFIXES.get(problem["UseScaleAB"], "")
    return scale_ab + problem.suffixes(("UseScaleCD", "_SCD"), ("UseScaleAlphaVec", "_SAV"))


def sparse_suffix(problem: Problem) -> str:
    if problem["Sparse"] == 0:
        return ""
    return "_SPB" if problem["Sparse"] == _SPARSE_B else "_SPA"


def output_suffixes(problem: Problem) -> str:
    """The pieces of a kernel's name for its factor dimension, auxiliary output and maximum."""
    name = ""
    dimension = max(problem["UseScaleAlphaVec"], problem["UseBias"])
    if dimension == _FACTOR_ALONG_N:
        name += "_FDN"
    elif dimension > _FACTOR_ALONG_N:
        name += "_FDMN"
    if problem["UseE"]:
        name += "_Grad" if problem["Gradient"] else "_Aux"
        name += problem.letter("DataTypeE")
    return name + problem.suffixes(("OutputAmaxD", "_AmaxD"))


def unusual_types(problem: Problem, key: str, usual: set[int]) -> str:
    """The letters of a list of types, which a name spells only if they are not the usual ones."""
    codes = problem[key]
    if list(codes) == sorted(usual):
        return ""
    return "".join(problem.types[code].letter for code in codes)
