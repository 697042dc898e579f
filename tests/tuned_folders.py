"""A small install, a tuned folder with the lines that a test gives, and `coverage` on them."""

import csv
import io

from installs import Site
from logged_calls import hipblaslt_line

import example_data as made
from helpers import LITE
from tunemerge.gemm.datatypes import parse_types
from tunemerge.installed.install import Install
from tunemerge.tuned import record
from tunemerge.tuned.placing import Placer
from tunemerge.tuned.record import OWN_SEARCH, Line, LineKind

LARGE, SMALL, MIDDLE = 0, 1, 2  # the indices of the tiles 64x64, 32x32 and 64x32
OWN_ROW = 512  # tokens


def tokens(count, m=512):
    return m, count, 1, 512


def log_of(counts, m=512, **details):
    """`counts` are the calls for each number of tokens."""
    return "".join(hipblaslt_line(tokens(n, m), ran=LARGE, **details) * count for n, count in counts.items())


class TunedSite(Site):
    """The install gives the large tile to every size that `tokens` makes."""

    def __init__(self, cli, folder):
        super().__init__(cli, folder)
        self.log = folder / "calls.log"
        header = made.header(dialect="tensilelite", kind=made.Kind.GRID_BASED, UseBias=1, BiasDataTypeList=[0])
        kernels = [made.kernel(header, tile) for tile in ((2, 2), (1, 1), (2, 1))]
        sizes = [tokens(OWN_ROW), (90_000, 512, 1, 512), (99_000, 512, 1, 512)]
        self.install(made.logic(header, kernels, [(size, at, 50.0) for at, size in enumerate(sizes)]))

    def line(self, n, index, speedup, **changes):
        """A search for a number of tokens, or a range for a pair. `speedup` is None for a line without figures."""
        placer = Placer(Install(str(self.library)))
        first, last = n if isinstance(n, tuple) else (n, None)
        fields = {
            "entry": LineKind.SEARCH,
            "architecture": LITE.architecture,
            "transposes": "NN",
            "types": parse_types("HHS"),
            "sides": record.sides_of(tokens(first)),
            "kernel": placer.kernels.name_of(placer.indices.meanings(index)[0]),
            "efficiency": speedup and 1000 * speedup,
            "efficiency_before": speedup and 1000,
            "source": "first",
            "tool": OWN_SEARCH,
            "build": placer.install.build(LITE.architecture),
        }
        line = Line(**fields | changes)
        return record.over_range(line, 1, first, last) if last else line

    def tune(self, *lines):
        self.apply_files(record.dumps(lines).decode())

    def coverage(self, log, *options, library=None):
        self.log.write_text(log)
        return self.cli("coverage", library or self.output, self.log, *options)

    def gains(self, log):
        """The speed-up and its basis, by the number of tokens."""
        self.coverage(log, "--csv")
        rows = csv.DictReader(io.StringIO(self.cli.out))
        return {int(row["n"]): (float(row["speedup"]), row["speedup_is"]) for row in rows}
