"""Times tunemerge and upstream side by side, and prints a Markdown table. `docs/figures.md` gives the method."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "config" / "example"))

import inputs
from timing import Timing, heading, measure, median_of, show

from tunemerge.api import load
from tunemerge.logic import tree

TUNEMERGE = Path(sys.executable).with_name("tunemerge")
_API_MERGE = (
    "from tunemerge.api import *; import sys; b, i, o = sys.argv[1:]; save(prune(merge(load(b), load(i)).logic), o)"
)


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.out, self.cache = scratch / "out", scratch / "cache"

    def ours(self, *words: object, cold: bool = True, allowed: tuple[int, ...] = (0,)) -> Timing:
        shutil.rmtree(self.out, ignore_errors=True)
        if cold:
            shutil.rmtree(self.cache, ignore_errors=True)
        return measure([TUNEMERGE, *words], allowed=allowed, XDG_CACHE_HOME=self.cache)

    def quick(self, *words: object) -> Timing:
        return median_of(5, lambda: self.ours(*words))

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
            show(f"`merge`, {name}", self.quick("merge", *options), theirs)
            api = [
                sys.executable,
                "-c",
                _API_MERGE,
                *(next(each.glob("*.yaml")) for each in (base, incremental)),
                self.scratch / "api.yaml",
            ]
            show("The same through the Python API", median_of(5, lambda api=api: measure(api)), theirs)  # type: ignore[misc]

    def commands(self) -> None:
        args, logic = self.args, self.args.rocblas_logic
        large = next((args.large_pair / "base").glob("*.yaml"))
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

    @cached_property
    def upstream_rocblas(self) -> Timing:
        return self.theirs(self.args.drivers / "compile-tensile", self.args.tensile, self.args.rocblas_logic, self.out)

    def compile(self) -> None:
        args = self.args
        small = args.rocblas_logic / "aquavanjaram942X"
        theirs = self.theirs(args.drivers / "compile-tensile", args.tensile, small, self.out)
        show("`compile`, 12 rocBLAS files", self.quick("compile", small, self.out), theirs)
        show("`compile`, rocBLAS tree", self.ours("compile", args.rocblas_logic, self.out), self.upstream_rocblas)
        options = (args.hipblaslt_logic, self.out, "--architecture", "gfx942")
        theirs = self.theirs(args.drivers / "compile-tensilelite", args.hipblaslt, *options)
        show("`compile`, hipBLASLt gfx942", self.ours("compile", *options), theirs)

    def workflow(self) -> None:
        base = self.args.rocblas_logic
        nights = [inputs.write_night(base, self.scratch / f"night{seed}", 20, seed) for seed in range(11, 15)]
        theirs = self.upstream_rocblas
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
            show(f"Workflow, the same ({rows:,} in the ledger)", self.night(base, incremental, f"rows{rows}/results"))
        for copies, partials in ((1, 200), (12, 2000)):
            folder = self.scratch / f"copies{copies}"
            base = inputs.multiply_tree(self.args.rocblas_logic, folder / "base", copies)
            night = inputs.write_night(base, folder / "night", partials // 10, copies, machines=10)
            size = sum(path.stat().st_size for path in base.rglob("*.yaml")) / 1e9
            show(
                f"Workflow, a {size:.1f} GB tree and {partials:,} partials",
                self.night(base, night, f"{folder}/results"),
            )
            shutil.rmtree(folder)


GROUPS: dict[str, Callable[[Bench], None]] = {
    group.__name__: group
    for group in (Bench.merge, Bench.commands, Bench.compile, Bench.workflow, Bench.fit, Bench.select, Bench.scale)
}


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
    }.items():
        parser.add_argument(f"--{name}", required=True, type=lambda path: Path(path).absolute(), help=text)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    args = parser.parse_args()
    args.hipblaslt_logic = args.hipblaslt / "library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full"
    heading()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, Path(scratch))
        for name in args.only:
            GROUPS[name](bench)


if __name__ == "__main__":
    main()
