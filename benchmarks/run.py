"""Times tunemerge and upstream side by side, and prints a Markdown table. `README.md` here gives the method."""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

sys.path.insert(0, str(Path(__file__).parents[1] / "config" / "example"))

import inputs
from timing import CommandError, Timing, heading, measure, median_of, show

from tunemerge.api import load
from tunemerge.gemm.kind import Kind
from tunemerge.logic import tree
from tunemerge.logic.kernels import kernels_of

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
    _whole_compiles: ClassVar[dict[str, Timing]] = {}  # one timing for all checkouts

    def __init__(self, args: argparse.Namespace, tunemerge: Path, scratch: Path) -> None:
        self.args, self.tunemerge, self.scratch = args, tunemerge, scratch
        self.out, self.cache = scratch / "out", scratch / "cache"

    def ours(
        self, *words: object, cold: bool = True, allowed: tuple[int, ...] = (0,), cwd: Path | None = None
    ) -> Timing:
        shutil.rmtree(self.out, ignore_errors=True)
        if cold:
            shutil.rmtree(self.cache, ignore_errors=True)
        return measure([self.tunemerge, *words], cwd, allowed, XDG_CACHE_HOME=self.cache)

    def quick(self, *words: object, cwd: Path | None = None) -> Timing:
        return median_of(5, lambda: self.ours(*words, cwd=cwd))

    def theirs(self, *words: object) -> Timing:
        shutil.rmtree(self.out, ignore_errors=True)
        return measure([self.args.upstream_python, *words], self.scratch, PYTHONPATH=self.args.tensile)

    def night(self, base: Path, partials: Path, output: str) -> Timing:
        settings = [f"base={base}", f"partials={partials}", f"output={output}"]
        return measure([self.tunemerge, "run", "--cores", 2, "--config", *settings], self.scratch)

    def merge(self) -> None:
        self._merge("76 sizes, 0.5 MB", self.args.small_pair / "base", self.args.small_pair / "incremental")
        pair = inputs.write_pair(self.scratch / "long", 20_000, 1_000, long_sizes=True)
        self._merge("20,000 eight-number sizes plus 1,000", *pair)

    def merge_pair(self) -> None:
        self._merge("the 3.9 MB pair", self.args.large_pair / "base", self.args.large_pair / "incremental")

    def _merge(self, name: str, base: Path, incremental: Path) -> None:
        options = (base, incremental, self.out, "--force_merge", "false")
        theirs = self.theirs(self.args.tensile / "Tensile/Utilities/merge.py", *options)
        ours, pair = self.quick("merge", *options), (_only_file(base), _only_file(incremental))
        show(f"`merge`, {name}", ours, theirs)
        pickled = inputs.write_pickled(pair[0], self.scratch / "base.pickle")
        floor = self.theirs(_FLOOR, *pair, pickled, self.scratch / "floor.yaml")
        show("The same, against a floor for the merger of 2026", ours, floor)
        api = [self.tunemerge.with_name("python"), "-c", _API_MERGE, *pair, self.scratch / "api.yaml"]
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

    def _drive(self, ancestor: Path, ours: Path, theirs: Path, clone: Path, cold: bool = True) -> Timing:
        merged = shutil.copyfile(ours, self.scratch / "ours")  # the driver writes over it
        words = ("git-driver", "merge", ancestor, merged, theirs, ancestor.name)
        return self.ours(*words, cold=cold, allowed=(0, 1), cwd=clone)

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
            show(f"`tune --dry-run`, {name}", self.ours("tune", library, log, self.out, *_MI210, "--dry-run"))

    def ranges(self) -> None:
        library = self.args.rocm / "hipblaslt-7.1.1"
        for shapes, anchors in ((1, 10), (40, 100)):
            results = inputs.write_anchors(self.scratch / "anchors.csv", library / _LARGE_PART[1], shapes, anchors)
            timing = self.ours("apply", library, results, self.out, *_MI210, "--spread", "n")
            show(f"`apply --spread`, {shapes * anchors:,} ranges", timing, clock="wall")

    @property
    def whole_compiles(self) -> dict[str, Timing]:
        """Upstream's. They take longer than all else together, so they run at the same time, each on one core."""
        args = self.args
        if args.skip_whole_compiles or self._whole_compiles:
            return self._whole_compiles
        commands = {
            "tensile": (args.tensile, args.rocblas_logic),
            "tensilelite": ("--architecture", "gfx942", args.hipblaslt, args.hipblaslt_logic),
        }

        def compile_with(driver: str) -> Timing:
            return self.theirs(args.drivers / f"compile-{driver}", *commands[driver], self.scratch / driver)

        with ThreadPoolExecutor() as pool:
            self._whole_compiles.update(zip(commands, pool.map(compile_with, commands), strict=True))
        return self._whole_compiles

    def compile(self) -> None:
        args = self.args
        small = args.rocblas_logic / "aquavanjaram942X"
        theirs = self.theirs(args.drivers / "compile-tensile", args.tensile, small, self.out)
        show("`compile`, 12 rocBLAS files", self.quick("compile", small, self.out), theirs)
        options = (args.hipblaslt_logic, self.out, "--architecture", "gfx942")
        show("`compile`, hipBLASLt gfx942", self.ours("compile", *options), self.whole_compiles.get("tensilelite"))

    def compile_rocblas(self) -> None:
        ours = self.ours("compile", self.args.rocblas_logic, self.out)
        show("`compile`, rocBLAS tree", ours, self.whole_compiles.get("tensile"))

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

    def _with_kernels(self, count: int) -> Path:
        """A tree of one file. With 10,000 kernels of the large pair's base, it has 75 MB."""
        source, folder = _only_file(self.args.large_pair / "base"), self.scratch / f"kernels{count}"
        if not folder.exists():
            inputs.write_large(source, folder / source.name, count)
        return folder

    def _nights(self, name: str, base: Path, source: Path) -> Timing:
        """Shows a first night, and returns the median of the next three. Each has ten other rows for `source`."""
        output = f"results of {base.name}"
        nights = [inputs.write_night(source, self.scratch / f"{output}, {seed}", 1, seed) for seed in range(4)]
        show(f"Workflow, {name}, first night", self.night(base, nights[0], output))
        timing = sorted(self.night(base, night, output) for night in nights[1:])[1]
        shutil.rmtree(self.scratch / output)
        return timing

    @cached_property
    def _small_night(self) -> Timing:
        base = self._with_kernels(100)
        timing = self._nights("a file of 100 kernels", base, base)
        show("The next night, ten rows into it", timing)
        return timing

    def large_night(self) -> None:
        small, base = self._small_night, self._with_kernels(10_000)
        timing = self._nights("a file of 10,000 kernels", base, base)
        show(f"The next night, ten rows into it: {timing.cpu / small.cpu:.2f} times the small file's", timing)

    def large_merge(self) -> None:
        base = self._with_kernels(10_000)
        nights = [inputs.write_night(base, self.scratch / f"ten rows {seed}", 1, seed) for seed in range(4)]
        show("`merge`, ten rows into 10,000 kernels", self.ours("merge", base, nights[0], self.out))
        warm = sorted(self.ours("merge", base, night, self.out, cold=False) for night in nights[1:])
        show("Another ten, warm", warm[1])

    def large_driver(self) -> None:
        base = _only_file(self._with_kernels(10_000))
        first, second, third = inputs.write_edits(base, self.scratch / "large edits", 3)
        clone = inputs.write_commits(base, self.scratch / "large clone", 0).parent
        show("Git's merge driver, 10,000 kernels", self._drive(base, first, second, clone))
        show("Another branch, warm", self._drive(base, first, third, clone, cold=False))

    def large_tree(self) -> None:
        small, one = self._small_night, self._with_kernels(10_000)
        size = _only_file(one).stat().st_size / 1e9
        copies = max(1, round(self.args.tree_gb / size))
        base = inputs.write_copies(_only_file(one), self.scratch / "large tree", copies)
        tuned = self.scratch / "tuned copy"  # its partials have the base's folder, which states their hardware
        shutil.copytree(base / "copy000", tuned / "copy000")
        timing = self._nights(f"{copies} files of 10,000 kernels, {copies * size:.1f} GB", base, tuned)
        show(f"The next night, ten rows into one: {timing.cpu / small.cpu:.2f} times a small tree's", timing)
        shutil.rmtree(base)


USUAL_GROUPS = (
    "merge merge-pair commands edits installed ranges compile compile-rocblas workflow fit select scale "
    "large-night large-merge large-driver"
).split()


def _absolute(path: str) -> Path:
    return Path(path).absolute()


class _Options(argparse.Namespace):
    """Each input is asked for only by the lines that need it."""

    def __getattr__(self, name: str) -> Any:
        if name == "hipblaslt_logic":
            return self.hipblaslt / "library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full"
        raise CommandError(f"These lines need --{name.replace('_', '-')}.")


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
        parser.add_argument(f"--{name}", default=argparse.SUPPRESS, type=_absolute, help=text)
    parser.add_argument("--only", nargs="+", choices=[*USUAL_GROUPS, "huge", "large-tree"], default=USUAL_GROUPS)
    parser.add_argument("--skip-whole-compiles", action="store_true", help="do without upstream's two long runs")
    parser.add_argument("--tree-gb", type=float, default=5, help="the size of the tree of `large-tree`")
    parser.add_argument("--beside", type=_absolute, help="another checkout's bin/tunemerge, to time after each group")
    args = _Options(**vars(parser.parse_args()))
    commands = [Path(sys.executable).with_name("tunemerge"), *([args.beside] if args.beside else [])]
    heading()
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        benches = [Bench(args, command, Path(tempfile.mkdtemp(dir=scratch))) for command in commands]
        for name, bench in product(args.only, benches):
            if args.beside:
                print(f"| **{bench.tunemerge}** |", flush=True)
            try:
                getattr(bench, name.replace("-", "_"))()
            except CommandError as error:  # the other groups are still worth having
                print(error, file=sys.stderr)
                failed.append(name)
    if failed:
        sys.exit(f"Cut short: {', '.join(failed)}")


if __name__ == "__main__":
    main()
