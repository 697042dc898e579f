"""A small installed library with code objects, and `apply` on it."""

import shutil

import example_data as made
from code_objects import add_code_objects
from helpers import CLASSIC, contents, cube, ledger_of, put
from tunemerge.logic.defaults import table
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.select import Selector

DEEP, SHALLOW, ABSENT = {"DepthU": 128}, {"DepthU": 32}, {"DepthU": 16}


def logic(header, *rows):
    """A row is a side or a size, its kernel's changes, and its efficiency."""
    kernels = [made.kernel(header, **changes) for _, changes, _ in rows]
    sizes = [cube(size) if isinstance(size, int) else size for size, _, _ in rows]
    return made.logic(header, kernels, [(sizes[at], at, row[2]) for at, row in enumerate(rows)])


def varied():
    """A rocBLAS build spells only what varies in it, as nearly all that is tuned does in a real one."""
    usual, defaults = made.kernel(CLASSIC), table("tensile")
    changes = {key: defaults[key] for key in ("EdgeType", "ScheduleIterAlg", "SourceSwap", "TransposeLDS")}
    changes |= {key: 2 * usual[key] for key in usual if "VectorWidth" in key and usual[key] > 0}
    changes |= {"LdsPadA": 4, "LdsPadB": 4, "LdsBlockSizePerPadA": 256, "LdsBlockSizePerPadB": 256}
    changes |= {"VectorAtomicWidth": 2, "MemoryModifierFormat": "GLC", "OptPreLoopVmcnt": True, "VectorWidthB": 1}
    return logic(made.header(TransposeA=True, TransposeB=True), (64, changes | {"PrefetchAcrossPersistent": 1}, 1.0))


class Site:
    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder
        self.library, self.output = folder / "installed", folder / "tuned"

    def install(self, *files, options=()):
        is_classic = files[0].header.dialect == "tensile"
        for number, each in enumerate([*files, varied()] if is_classic else files):
            put(each, self.folder / f"source/{number}.yaml")
        target = "auto" if is_classic else "tensilelite-7.1"
        self.cli("compile", self.folder / "source", self.library, "--target", target, *options)
        add_code_objects(self.library)

    def apply(self, *partials, options=(), status=0, is_fresh=True):
        fresh = ["--fresh"] * is_fresh
        shutil.rmtree(self.folder / "night", ignore_errors=True)
        for number, each in enumerate(partials):
            put(each, self.folder / f"night/{number}.yaml")
        before = contents(self.library)
        printed = self.cli("apply", self.library, self.folder / "night", self.output, *fresh, *options, status=status)
        assert contents(self.library) == before
        return printed

    def apply_files(self, *texts, options=(), status=0, is_fresh=True):
        paths = [self.folder / f"results/{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return self.cli("apply", self.library, *paths, self.output, *["--fresh"] * is_fresh, *options, status=status)

    def update(self, *files):
        """Another build, in the place of the installed one."""
        for folder in (self.library, self.folder / "source"):
            shutil.rmtree(folder)
        self.install(*files)

    def index(self, header, side, library=None):
        (record,) = self.records(header, side, library=library or self.library)
        return record["index"]

    def rows(self, *columns):
        return [tuple(row) for row in ledger_of(self.output)[list(columns)].itertuples(index=False)]

    def records(self, header, *sizes, library=None):
        selector = Selector.open(library or self.output, header.architecture)
        sizes = [cube(size) if isinstance(size, int) else size for size in sizes]
        choices = selector.select(call_for(header, selector.target(header)), sizes)
        return [choice.library.solution(choice.index) for choice in choices]

    def depths(self, header, *sizes, library=None):
        return [record["sizeMapping"]["depthU"] for record in self.records(header, *sizes, library=library)]
