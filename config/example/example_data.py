"""Made-up but realistic logic, for the example, the tests and the benchmarks. Run it to write the example again."""

import math
import random
import shutil
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from tunemerge.families.convert import Conversion
from tunemerge.families.table import FAMILIES, MemberTypes
from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.size import Size
from tunemerge.logic.defaults import table
from tunemerge.logic.model import Header, Logic, Row, Solution
from tunemerge.logic.text.write import save
from tunemerge.targets.registry import target_for
from tunemerge.util.frozen import freeze, thaw

SCHEDULES = {"gfx90a": "aldebaran", "gfx942": "aquavanjaram942", "gfx950": "gfx950", "fallback": "hip"}
DEVICES = {
    "gfx90a": ("Device 7400",),
    "gfx942": ("Device 0049",),
    "gfx950": ("Device 75a0",),
    "fallback": ("Device 0000",),
}
# Input and output codes, by dialect.
TYPES = {"HHS": {"tensile": (4, 4), "tensilelite": (4, 4)}, "F8SS": {"tensile": (10, 0), "tensilelite": (11, 0)}}
PEAK_GFLOPS = 380_000
QUIET = (0.995, 1.005)  # the factors between which a figure of a quiet machine errs
WAVE_TILES = ((1, 1), (2, 1), (2, 2), (4, 2), (4, 4), (8, 4))


def header(architecture: str = "gfx942", types: str = "HHS", dialect: Dialect = "tensile", **changes: Any) -> Header:
    """For A as it is and B as it is. Capitalised keywords go into the problem type, and the others into the header."""
    data, dest = TYPES[types][dialect]
    problem: dict[str, Any] = {
        "OperationType": "GEMM",
        "DataType": data,
        "DestDataType": dest,
        "ComputeDataType": 0,
        "HighPrecisionAccumulate": True,
        "TransposeA": False,
        "TransposeB": False,
        "UseBeta": True,
        "Batched": True,
        "ComplexConjugateA": False,
        "ComplexConjugateB": False,
        "StridedBatched": True,
        "TotalIndices": 4,
        "IndexAssignmentsA": [0, 3, 2],
        "IndexAssignmentsB": [3, 1, 2],
        "NumIndicesC": 3,
        "IndicesBatch": [2],
        "IndicesFree": [0, 1],
        "IndicesSummation": [3],
    }
    if dialect == "tensilelite":
        problem |= {
            "Activation": False,
            "ActivationType": "none",
            "ActivationComputeDataType": 0,
            "SupportUserArgs": True,
        }
        problem |= {"DataTypeA": data, "DataTypeB": data, "DataTypeE": dest, "UseBias": 0, "BiasDataTypeList": []}
        if architecture == "gfx950":
            problem |= {"MXBlockA": 0, "MXBlockB": 0}  # as tuning writes them in 2026
    problem |= {key: changes.pop(key) for key in list(changes) if key[0].isupper()}
    usual = Header(
        dialect=dialect,
        version="5.0.0" if architecture == "gfx950" else "4.33.0",
        schedule=SCHEDULES.get(architecture, architecture),
        architecture=architecture,
        devices=DEVICES.get(architecture, ("Device 0001",)),
        problem=freeze(dict(sorted(problem.items()))),
        kind=Kind.EUCLIDEAN if dialect == "tensile" else Kind.EQUALITY,
    )
    return replace(usual, **changes)


def kernel(of: Header, wave_tile: tuple[int, int] = (2, 2), **changes: Any) -> dict[str, Any]:
    """A solution's parameters. The macro tile is 32 times the wave tile."""
    is_classic, is_8_bit = of.dialect == "tensile", of.problem["DataType"] > 7
    instruction = [16, 16, 32 if is_8_bit else 16, 1]
    tile = [32 * count for count in wave_tile]
    params = dict(table(of.dialect))
    params |= {
        "KernelLanguage": "Assembly",
        "EdgeType": "ShiftPtr",
        "DepthU": 64,
        "ScheduleIterAlg": 3,
        "SourceSwap": True,
        "MatrixInstruction": instruction,
        "EnableMatrixInstruction": True,
        "MFMA_BF16_1K": False,
        "MIBlock": [*instruction, 1, 1],
        "MIWaveGroup": [2, 2],
        "MIWaveTile": wave_tile,
        "WorkGroup": [32, 8, 1],
        "MIInputPerThread": instruction[2] // 4,
        "MacroTile0": tile[0],
        "MacroTile1": tile[1],
        "NumThreads": 256,
        "LdsPadA": 0,
        "LdsPadB": 8,
        "LdsBlockSizePerPadA": 0,
        "LdsBlockSizePerPadB": 128,
        "TransposeLDS": 1,
        "LocalReadVectorWidth": instruction[2] // 4,
        "StoreVectorWidth": 1,
        "ProblemType": of.problem,
    }
    if is_classic:
        params |= {"GlobalReadVectorWidth": 4, "VectorWidth": 1, "ThreadTile": [wave_tile[0], 16 * wave_tile[1]]}
    else:
        params |= {"GlobalReadVectorWidthA": 4, "GlobalReadVectorWidthB": 4, "VectorWidthA": 1, "VectorWidthB": 1}
        params |= {"ThreadTile": [1, 1], "EnableF32XdlMathOp": False}
    if of.architecture == "fallback":
        params = {key: value for key, value in params.items() if not key.startswith(("MIBlock", "MIWave", "MIInput"))}
        params |= {"KernelLanguage": "Source", "MatrixInstruction": [], "EnableMatrixInstruction": False, "DepthU": 8}
        params |= {"WorkGroup": [16, 16, 1], "ThreadTile": [size // 16 for size in tile], "GlobalReadVectorWidth": 1}
        params |= {
            "ScheduleIterAlg": 1,
            "SourceSwap": False,
            "TransposeLDS": 0,
            "LdsPadB": 0,
            "LocalReadVectorWidth": 1,
        }
    params |= {key: kind(params[key]) for key, kind in target_for(of).value_types.items() if key in params}
    params |= changes
    types = "F8SS" if is_8_bit else "HHS"
    launch = f"GSU{params['GlobalSplitU']}_WGM{params['WorkGroupMapping']}"
    return {
        "SolutionNameMin": f"Cijk_Ailk_Bljk_{types}_BH_MT{tile[0]}x{tile[1]}x{params['DepthU']}_SN_{launch}"
    } | params


def logic(
    of: Header, kernels: Sequence[dict[str, Any]], rows: Iterable[tuple[Sequence[int], int, float]] = ()
) -> Logic:
    solutions = (Solution(freeze({"SolutionIndex": at} | params)) for at, params in enumerate(kernels))
    return Logic(
        header=of, solutions=tuple(solutions), rows=tuple(Row(tuple(size), at, speed) for size, at, speed in rows)
    )


def efficiency(size: Size, params: dict[str, Any]) -> float:
    """Percent of peak, by a toy model: tiles that fit, enough of them to fill the GPU, and large ones reuse more."""
    m, n, batch, k = size[:4]
    rows, columns = params["MacroTile0"], params["MacroTile1"]
    tiles = math.ceil(m / rows) * math.ceil(n / columns)
    waves = tiles * batch / 120
    reuse = rows * columns / (rows + columns)
    speed = (
        98
        * m
        * n
        / (tiles * rows * columns)
        * waves
        / math.ceil(waves)
        * reuse
        / (reuse + 14)
        * k
        / (k + 2 * params["DepthU"])
    )
    return float(speed * (1.04 if params["PrefetchGlobalRead"] == 2 else 1))


def tune(
    of: Header,
    candidates: Sequence[dict[str, Any]],
    sizes: Iterable[Size],
    noise: random.Random,
    errors: tuple[float, float] = (0.95, 1.03),
) -> Logic:
    """What a tuning run would write: the winner of each size, measured with some noise."""
    winners: dict[int, int] = {}
    rows = []
    for size in sizes:
        speed, best = max((efficiency(size, each) * noise.uniform(*errors), at) for at, each in enumerate(candidates))
        rows.append((size, winners.setdefault(best, len(winners)), round(speed, 3)))
    return logic(of, [candidates[at] for at in winners], rows)


def many_sizes(count: int, chance: random.Random) -> list[Size]:
    sizes: dict[Size, None] = {}
    while len(sizes) < count:
        m, n, k = (8 * round(2 ** chance.uniform(0, 11)) for _ in range(3))
        sizes[m, n, 1, k] = None
    return list(sizes)


def many_kernels(of: Header, count: int, chance: random.Random) -> list[dict[str, Any]]:
    choices = list(product(WAVE_TILES, (32, 64, 128), (1, 2), (1, 2, 4, 8, 16, 32), (0, 4, 8, 16, 32), (0, 1, 2, 3)))
    return [
        kernel(
            of,
            tile,
            DepthU=depth,
            PrefetchGlobalRead=prefetch,
            WorkGroupMapping=mapping,
            StaggerU=stagger,
            NonTemporalC=hint,
        )
        for tile, depth, prefetch, mapping, stagger, hint in chance.sample(choices, count)
    ]


def write_timings(
    stem: Path,
    kernels: Sequence[dict[str, Any]],
    lines: Sequence[tuple[Size, Sequence[object]]],
    columns: Sequence[str] = ("TotalFlops",),
    sections: str = "",
) -> None:
    """One group of a run's benchmark data. A line is a size, and its cells in `columns` and for each kernel."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    sides = ["SizeI", "SizeJ", "SizeK", "SizeL", "LDD", "LDC", "LDA", "LDB"]
    cells: list[list[object]] = [["GFlops", *sides, *columns, *(f"Cijk_{at}" for at in range(len(kernels)))]]
    cells += [[at, *with_strides(size), *own] for at, (size, own) in enumerate(lines)]
    Path(f"{stem}.csv").write_text("".join(", ".join(map(str, line)) + "\n" for line in cells))
    text = "- MinimumRequiredVersion: 4.33.0\n- ProblemSizes:\n"
    text += "".join(f"  - Exact: {list(size)}\n" for size in dict.fromkeys(with_strides(size) for size, _ in lines))
    solutions = "".join(yaml.safe_dump([thaw(each)], default_flow_style=None) for each in kernels)
    Path(f"{stem}.yaml").write_text(text + sections + solutions)


def with_strides(size: Size) -> Size:
    m, n, batch, k = size[:4]
    return (m, n, batch, k, m, m, m, k)


def write_tuning_run(
    folder: Path, name: str, of: Header, kernels: Sequence[dict[str, Any]], sizes: Sequence[Size], noise: random.Random
) -> None:
    """What Tensile leaves of a run: every kernel's speed on every size, and logic with the winners."""
    figures = {size: [round(efficiency(size, each) * noise.uniform(*QUIET), 3) for each in kernels] for size in sizes}
    lines = [
        (size, [2 * math.prod(size), *(round(figure * PEAK_GFLOPS / 100) for figure in own)])
        for size, own in figures.items()
    ]
    write_timings(folder / "2_BenchmarkData" / f"{Path(name).stem.partition('_')[2]}_00", kernels, lines)
    best = {size: own.index(max(own)) for size, own in figures.items()}
    winners = sorted(set(best.values()))
    rows = [(size, winners.index(at), figures[size][at]) for size, at in best.items()]
    save(logic(of, [kernels[at] for at in winners], rows), folder / "3_LibraryLogic" / name)


def write_example(folder: Path) -> None:
    """Each problem has a table of exact sizes, which four machines tune, and a coarse one for all other sizes."""
    chance = random.Random(7)
    for old in ("logic", "tuning"):
        shutil.rmtree(folder / old, ignore_errors=True)
    coarse = [(m, n, 1, k) for m, n, k in product((128, 3000), (128, 3000), (1000,))]
    grid = [(m, n, 1, k) for m, n, k in product((256, 1024, 2048, 4096, 8192), (256, 1024, 4096, 8192), (512, 4096))]
    model_sizes = [(m, n, 1, k) for m, n, k in product((768, 3072, 5120), (1536, 6144), (3072,))]
    machines = {"gfx90a": ("node01", "node02"), "gfx942": ("node03", "node04")}
    for architecture, types in (("gfx90a", "HHS"), ("gfx942", "HHS"), ("gfx942", "F8SS")):
        of = header(architecture, types, kind=Kind.EQUALITY)
        name = f"{of.schedule}_Cijk_Ailk_Bljk_{types}_BH.yaml"
        shipped = [kernel(of, (1, 1)), kernel(of, (2, 2)), kernel(of, (4, 4), PrefetchGlobalRead=2)]
        exact = tune(of, shipped, grid, chance, QUIET)
        nearest = tune(header(architecture, types), shipped[::2], coarse, chance, QUIET)
        for place, base in ((Path(of.schedule), exact), (Path(of.schedule, Kind.EUCLIDEAN), nearest)):
            save(base, folder / "logic" / place / name)
            if types == "F8SS":
                conversion = Conversion(base.header, MemberTypes("B8", "S", "S"))
                save(conversion.apply(base, FAMILIES[0]), folder / "logic" / place / conversion.path(name))
        for number, machine in enumerate(machines[architecture]):
            larger = (2, 2) if types == "F8SS" else ((4, 2), (8, 4))[number]
            new = [kernel(of, tile, PrefetchGlobalRead=2) for tile in ((1, 1), larger)]
            sizes = grid[:24] if number == 0 else grid[20:]
            sizes += model_sizes if number == 1 and types == "HHS" else []
            run = folder / "tuning" / machine / "Results" / f"{types.lower()}_{number:04}"
            write_tuning_run(run, name, of, [*shipped, *new], sizes, chance)
    fallback = header("fallback")
    source_kernel = tune(fallback, [kernel(fallback, (1, 1))], grid[:1], chance)
    save(source_kernel, folder / "logic" / fallback.schedule / f"{fallback.schedule}_Cijk_Ailk_Bljk_HHS_BH.yaml")
    lines = [",".join(map(str, size)) for size in (*model_sizes, (4096, 4096, 1, 4096), (7000, 1200, 1, 4096))]
    (folder / "workload.csv").write_text("\n".join(["m,n,batch,k", *lines, ""]))


if __name__ == "__main__":
    write_example(Path(__file__).parent)
