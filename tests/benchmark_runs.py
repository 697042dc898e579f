"""A pretend Tensile: it writes a run's benchmark data, and the logic that Tensile's analysis would make of it."""

import yaml
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, NAME, cube, put

PROBLEM = "Cijk_Ailk_Bljk_HHS_BH"
WINNER = ["WinnerGFlops", "WinnerTimeUS", "WinnerIdx", "WinnerName"]
LAYOUTS = {
    "2021": ["TotalFlops"],
    "4.43": ["WinnerFreq", "TotalFlops", "WinnerPower", "WinnerTemperature"],
    "4.43 with winner": ["WinnerFreq", *WINNER, "TotalFlops", "WinnerPower", "WinnerTemperature"],
    "lite with winner": ["TotalFlops", "TilesPerCu", "TotalGranularity", *WINNER],
    "lite 6.4": ["TotalFlops", "DeviceMaxFreq"],
    "lite 6.4 with winner": ["TotalFlops", "DeviceMaxFreq", "TilesPerCu", "TotalGranularity", *WINNER],
}


def toy_kernel(label):
    """The same kernel as `helpers.toy` makes of a label."""
    return {"Label": label, "SolutionNameMin": f"name_{label}"}


def with_strides(size):
    return made.with_strides(cube(size) if isinstance(size, int) else size)


def write_group(folder, number, kernels, lines, layout="2021", problem=PROBLEM):
    """A line is a size and a speed for each kernel."""
    stem = f"{problem}_{number:02d}{'_CSVWinner' if 'winner' in layout else ''}"
    others = [{"WinnerName": "Cijk_0", "TotalGranularity": "-nan"}.get(name, 987654) for name in LAYOUTS[layout]]
    cells = [(with_strides(size), [*others, *speeds]) for size, speeds in lines]
    sections = "- BiasTypeArgs: [[0, 7]]\n- ActivationArgs:\n  - [Enum: None]\n" if "lite" in layout else ""
    made.write_timings(folder / stem, kernels, cells, LAYOUTS[layout], sections)


def write_run(folder, *groups, header=CLASSIC, layout="2021", clock=None, name=NAME):
    """Each group is its kernels, or a string of toy labels, and its lines. Returns the path of the logic.

    With a `clock`, figures are for each MHz, and the last line of a size wins, as in TensileLite.
    """
    winners = {}
    for number, (given, lines) in enumerate(groups):
        kernels = [toy_kernel(each) if isinstance(each, str) else each for each in given]
        write_group(folder / "2_BenchmarkData", number, kernels, lines, layout)
        for size, speeds in lines:
            best = max(speed or 0 for speed in speeds)
            if best > winners.get(with_strides(size), (None, 0))[1]:
                winners[with_strides(size)] = kernels[speeds.index(best)], round(best / clock, 2) if clock else best
    kernels = [kernel for at, (kernel, _) in enumerate(winners.values())]
    kernels = [kernel for at, kernel in enumerate(kernels) if kernel not in kernels[:at]]
    rows = [(size, kernels.index(kernel), figure) for size, (kernel, figure) in winners.items()]
    return put(made.logic(header, kernels, rows), folder / "3_LibraryLogic" / name)


def run_config(config, header, speed_of):
    """Runs a config into the folder of its name. As in Tensile, the kernels are built anew and the header is bare.

    The kernels differ only in DepthU, and `speed_of` gets a size and that depth.
    """
    _, *groups = yaml.safe_load(config.read_text())["BenchmarkProblems"][0]
    is_lite = header.dialect == "tensilelite"
    bare = replace(header, kind=header.kind if is_lite else "Euclidean", metric=CLASSIC.metric)
    timed = []
    for group in groups:
        forks = {key: value for entry in group["ForkParameters"] for key, (value,) in entry.items()}
        sizes = [tuple(each["Exact"]) for each in group["BenchmarkFinalParameters"][0]["ProblemSizes"]]
        kernel = made.kernel(header, DepthU=forks["DepthU"], TotalVgprNumber=512)
        timed.append(([kernel], [(size, [speed_of(size, forks["DepthU"])]) for size in sizes]))
    layout = "lite 6.4" if is_lite else "4.43"
    return write_run(config.with_suffix(""), *timed, header=bare, layout=layout)
