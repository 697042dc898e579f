"""Times tunemerge and upstream side by side, and prints a Markdown table. `docs/figures.md` gives the method."""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "config" / "example"))

import inputs
from timing import CommandError, Timing, heading, measure, median_of, show

from tunemerge.api import load
from tunemerge.gemm.kind import Kind
from tunemerge.logic import tree
from tunemerge.logic.kernels import kernels_of

TUNEMERGE = Path(sys.executable).with_name("tunemerge")
_API_MERGE = (
    "from tunemerge.api import *; import sys; b, i, o = sys.argv[1:]; save(prune(merge(load(b), load(i)).logic), o)"
)
_MI210 = ("--architecture", "gfx90a", "--cu-count", 104)
_FLOOR = Path(__file__).with_name("floor.py")
# Logic under hipBLASLt 7.1's asm_full, with the installed part that it went into.
_USUAL_PART = (
    "aldebaran/110CU/GridBased/aldebaran_Cijk_Alik_Bljk_HHS_BH_GG.yaml",
    "TensileLibrary_HH_HH_GG_UA_Type_HH_HPA_Contraction_l_Alik_Bljk_Cijk_Dijk_gfx90a.dat",
)
_LARGE_PART = (
    "aldebaran/104CU/Equality/aldebaran_Cijk_Alik_Bljk_BBS_BH_Bias_HAH_SAV.yaml",
    "TensileLibrary_BB_BB_HA_Bias_SAV_Type_BB_HPA_Contraction_l_Alik_Bljk_Cijk_Dijk_CU104_gfx90a.dat",
)


def _only_file(folder: Path) -> Path:
    return next(folder.glob("*.yaml"))


def _first_kernel(path: Path) -> str:
    logic = load(path)
    return kernels_of(logic)[logic.rows[0].position].id


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.out, self.cache = scratch / "out", scratch / "cache"

    def ours(
        self, *words: object, cold: bool = True, allowed: tuple[int, ...] = (0,), cwd: Path | None = None
    ) -> Timing:
        shutil.rmtree(self.out, ignore_errors=True)
        if cold:
            shutil.rmtree(self.cache, ignore_errors=True)
        return measure([TUNEMERGE, *words], cwd, allowed, XDG_CACHE_HOME=self.cache)

    def quick(self, *words: object, cwd: Path | None = None) -> Timing:
        return median_of(5, lambda: self.ours(*words, cwd=cwd))

    def theirs(self, *words: object) -> Timing:
        shutil.rmtree(self.out, ignore_errors=True)
        return measure([self.args.upstream_python, *words], self.scratch, PYTHONPATH=self.args.tensile)

    def night(self, base: Path, partials: Path, output: str) -> Timing:
        settings = [f"base={base}", f"partials={partials}", f"output={output}"]
        return measure([TUNEMERGE, "run", "--cores", 2, "--config", *settings], self.scratch)

    def merge(self) -> None:
        pairs = {
            "76 sizes, 0.5 MB": (self.args.small_pair / "base", self.args.small_pair / "incremental"),
            "the 3.9 MB pair": (self.args.large_pair / "base", self.args.large_pair / "incremental"),
            "20,000 eight-number sizes plus 1,000": inputs.write_pair(
                self.scratch / "long", 20_000, 1_000, long_sizes=True
            ),
        }
        for name, (base, incremental) in pairs.items():
            options = (base, incremental, self.out, "--force_merge", "false")
            theirs = self.theirs(self.args.tensile / "Tensile/Utilities/merge.py", *options)
            ours, pair = self.quick("merge", *options), (_only_file(base), _only_file(incremental))
            show(f"`merge`, {name}", ours, theirs)
            pickled = inputs.write_pickled(pair[0], self.scratch / "base.pickle")
            floor = self.theirs(_FLOOR, *pair, pickled, self.scratch / "floor.yaml")
            show("The same, against a floor for the merger of 2026", ours, floor)
            api = [sys.executable, "-c", _API_MERGE, *pair, self.scratch / "api.yaml"]
            show("The same through the Python API", median_of(5, partial(measure, api)), theirs)

    def commands(self) -> None:
        args, logic = self.args, self.args.rocblas_logic
        large = _only_file(args.large_pair / "base")
        extractor = "import sys; from Tensile.TensileLibLogicToYaml import main; main()"
        config = self.out / "config.yaml"
        show(
            "`extract`, 3.9 MB", self.quick("extract", large, 0, config), self.theirs("-c", extractor, large, 0, config)
        )
        references = self.scratch / "references"
        references.mkdir()
        for member in ("F8SS", "F8HS", "F8F8S"):
            for path in (logic / "aquavanjaram942").glob(f"*_{member}_BH.yaml"):
                shutil.copy(path, references)
        theirs = self.theirs(args.tensile / "tuning/automation/LibraryLogicConvertor.py", references, self.out)
        show("`convert`, 12 references to 40 members", self.quick("convert", references, self.out), theirs)
        show("`show`, 3.9 MB", self.quick("show", large))
        show("`diff`, the 3.9 MB pair", self.quick("diff", args.large_pair / "base", args.large_pair / "incremental"))
        show("`prune`, rocBLAS tree", self.ours("prune", logic, self.out))
        show("`check`, rocBLAS tree", self.ours("check", logic))
        show("`check`, hipBLASLt tree", self.ours("check", args.hipblaslt_logic, allowed=(1,)))

    def edits(self) -> None:
        for name, pair in (("0.5 MB", self.args.small_pair), ("3.9 MB", self.args.large_pair)):
            base, folder = _only_file(pair / "base"), self.scratch / f"edits of {name}"
            ours, theirs = inputs.write_edits(base, folder, 2)
            since = ("--since", base, "--on-conflict", "edited")
            show(f"`merge --since`, {name}", self.quick("merge", ours, theirs, self.out, *since))
            committed = inputs.write_commits(base, folder / "clone", 20)
            clone = committed.parent
            show(f"Git's merge driver, {name}", median_of(5, partial(self._drive, base, ours, theirs, clone)))
            show(f"Git's diff driver, {name}", self.quick("git-driver", "text", committed, cwd=clone))
            size = "x".join(map(str, load(base).rows[0].size[:4]))
            show(f"`log`, 20 commits of {name}", self.ours("log", committed, "--size", size, cwd=clone))
            show(f"`prune --ban`, {name}", self.quick("prune", base, self.out, "--ban", _first_kernel(base)))
        root = self.args.rocblas_logic
        kernel = _first_kernel(root / "aldebaran/aldebaran_Cijk_Alik_Bljk_HHS_BH.yaml")
        show("`prune --ban`, rocBLAS tree", self.ours("prune", root, self.out, "--ban", kernel))

    def _drive(self, ancestor: Path, ours: Path, theirs: Path, clone: Path) -> Timing:
        merged = shutil.copyfile(ours, self.scratch / "ours")  # the driver writes over it
        return self.ours("git-driver", "merge", ancestor, merged, theirs, ancestor.name, allowed=(0, 1), cwd=clone)

    def installed(self) -> None:
        library = self.args.rocm / "hipblaslt-7.1.1"
        for build in ("rocblas-5.5.1", "rocblas-6.4.4", library.name):
            show(f"`check`, the installed {build}", self.ours("check", self.args.rocm / build))
        for name, (logic, part), kind, rows in (
            ("a usual grid", _USUAL_PART, Kind.GRID_BASED, 10),
            ("a usual grid", _USUAL_PART, Kind.GRID_BASED, 1000),
            ("a grid of 131,664", _LARGE_PART, Kind.GRID_BASED, 1000),
            ("the Equality table before that grid", _LARGE_PART, Kind.EQUALITY, 1000),
        ):
            folder = self.scratch / f"{rows} for {name}"
            inputs.write_tuning(self.args.installed_logic / logic, library / part, kind, rows, folder)
            gpu = ("--cu-count", load(_only_file(folder)).header.cu_count or "any")
            timing = median_of(3, partial(self.ours, "apply", library, folder, self.out, *gpu))
            show(f"`apply`, {rows:,} rows into {name}", timing, clock="wall")
        for lines, distinct in ((1000, 20), (1_000_000, 10_000)):
            log = inputs.write_log(self.scratch / "calls.log", lines, distinct)
            name = f"{lines:,} calls of {distinct:,} sizes"
            show(f"`coverage`, {name}", self.ours("coverage", library, log, *_MI210, "--csv"))
            show(f"`plan`, {name}", self.ours("plan", library, log, self.out, *_MI210, "--shards", 8))

    @cached_property
    def whole_compiles(self) -> dict[str, Timing]:
        """Upstream's. They take longer than all else together, so they run at the same time, each on one core."""
        args = self.args
        commands = {
            "tensile": (args.tensile, args.rocblas_logic),
            "tensilelite": ("--architecture", "gfx942", args.hipblaslt, args.hipblaslt_logic),
        }

        def compile_with(driver: str) -> Timing:
            return self.theirs(args.drivers / f"compile-{driver}", *commands[driver], self.scratch / driver)

        if args.skip_whole_compiles:
            return {}
        with ThreadPoolExecutor() as pool:
            return dict(zip(commands, pool.map(compile_with, commands), strict=True))

    def compile(self) -> None:
        args = self.args
        small = args.rocblas_logic / "aquavanjaram942X"
        theirs = self.theirs(args.drivers / "compile-tensile", args.tensile, small, self.out)
        show("`compile`, 12 rocBLAS files", self.quick("compile", small, self.out), theirs)
        theirs_whole = self.whole_compiles.get
        show("`compile`, rocBLAS tree", self.ours("compile", args.rocblas_logic, self.out), theirs_whole("tensile"))
        options = (args.hipblaslt_logic, self.out, "--architecture", "gfx942")
        show("`compile`, hipBLASLt gfx942", self.ours("compile", *options), theirs_whole("tensilelite"))

    def workflow(self) -> None:
        base = self.args.rocblas_logic
        nights = [inputs.write_night(base, self.scratch / f"night{seed}", 20, seed) for seed in range(11, 15)]
        theirs = self.whole_compiles.get("tensile")
        show("Workflow, rocBLAS tree, first night", self.night(base, nights[0], "results"), theirs)
        next_nights = sorted((self.night(base, night, "results") for night in nights[1:]), key=lambda each: each.wall)
        show("The next night, 20 files changed", next_nights[1], theirs, "wall")
        show("A night with no change", median_of(5, lambda: self.night(base, nights[-1], "results")), theirs, "wall")
        release = self.scratch / "results" / "current"
        show("`verify`, that release", self.ours("verify", release))
        show(
            "`retune`, its replaced sizes",
            self.ours("retune", release, self.out, "--base", base, "--outcome", "replaced"),
        )

    def fit(self) -> None:
        base, installed = self.args.hipblaslt_logic, self.scratch / "installed"
        night = inputs.write_night(base, self.scratch / "lite-night", 20, 1)
        show("Workflow, hipBLASLt tree, first night", self.night(base, night, "lite"))
        merged, kernels = self.scratch / "lite/current/logic", self.args.hipblaslt / "tensilelite/Tensile/CustomKernels"
        self.ours("compile", base, installed)
        for name, options in (("compile", ()), ("compile --fit", ("--fit", installed, "--fit-logic", base))):
            for cache, cold in (("empty", True), ("warm", False)):
                timing = self.ours("compile", merged, self.out, "--custom-kernels", kernels, *options, cold=cold)
                show(f"`{name}`, that night's tree, {cache} cache", timing)

    def select(self) -> None:
        sizes = inputs.write_sizes(self.scratch / "sizes.csv", 100_000)
        for name, root in (("rocBLAS", self.args.rocblas_logic), ("hipBLASLt", self.args.hipblaslt_logic)):
            rows, largest = max((len(load(path).rows), path) for path in tree.list_yaml(root).values())
            library = self.scratch / f"library-{name}"
            self.ours("compile", root, library, "--architecture", load(largest).header.architecture)
            timing = self.ours("select", library, "--problem", largest, "--sizes", sizes)
            show(f"`select`, 100,000 sizes, {name}'s largest table ({rows:,} rows)", timing, clock="wall")

    def scale(self) -> None:
        for rows in (30_000, 300_000):
            base, incremental = inputs.write_pair(self.scratch / f"rows{rows}", rows, rows, kernels=900)
            show(f"`merge`, {rows:,} rows into {rows:,}", self.ours("merge", base, incremental, self.out))
            timing = self.night(base, incremental, f"rows{rows}/results")
            theirs = self.whole_compiles.get("tensile") if rows == 300_000 else None
            show(f"Workflow, the same ({rows:,} in the ledger)", timing, theirs, "wall")
        self._multiplied(copies=1, partials=200)

    def huge(self) -> None:
        self._multiplied(copies=12, partials=2000)

    def _multiplied(self, copies: int, partials: int) -> None:
        folder = self.scratch / f"copies{copies}"
        base = inputs.multiply_tree(self.args.rocblas_logic, folder / "base", copies)
        night = inputs.write_night(base, folder / "night", partials // 10, copies, machines=10)
        size = sum(path.stat().st_size for path in base.rglob("*.yaml")) / 1e9
        show(f"Workflow, a {size:.1f} GB tree and {partials:,} partials", self.night(base, night, f"{folder}/results"))
        shutil.rmtree(folder)


USUAL_GROUPS = ["merge", "commands", "edits", "installed", "compile", "workflow", "fit", "select", "scale"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, text in {
        "tensile": "a checkout of ROCm/Tensile",
        "hipblaslt": "a checkout of hipBLASLt",
        "rocblas-logic": "rocBLAS's Logic/asm_full",
        "drivers": "a folder with compile-tensile and compile-tensilelite, which have upstream write only .dat files",
        "upstream-python": "a Python with upstream's requirements",
        "small-pair": "a folder with base/ and incremental/",
        "large-pair": "another, with files of some MB",
        "rocm": "a folder with the library folders rocblas-5.5.1, rocblas-6.4.4 and hipblaslt-7.1.1",
        "installed-logic": "the Logic/asm_full of hipBLASLt for ROCm 7.1",
    }.items():
        parser.add_argument(f"--{name}", required=True, type=lambda path: Path(path).absolute(), help=text)
    parser.add_argument("--only", nargs="+", choices=[*USUAL_GROUPS, "huge"], default=USUAL_GROUPS)
    parser.add_argument("--skip-whole-compiles", action="store_true", help="do without upstream's two long runs")
    args = parser.parse_args()
    args.hipblaslt_logic = args.hipblaslt / "library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full"
    heading()
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, Path(scratch))
        for name in args.only:
            try:
                getattr(bench, name)()
            except CommandError as error:  # the other groups are still worth having
                print(error, file=sys.stderr)
                failed.append(name)
    if failed:
        sys.exit(f"Cut short: {', '.join(failed)}")


if __name__ == "__main__":
    main()
