"""A tree with a history, on which night follows night. Its kernels are told apart by their DepthU."""

import json
import shutil

import pandas as pd
import yaml
from benchmark_runs import run_config
from by_depth import logic_by_params

import example_data as made
from helpers import CLASSIC, cube, night_here, put

OLD, NEW, THIRD = 64, 32, 128
FILE = "gpu/x.yaml"
FLAGGED = (4000, 8000, 1, 8000)


class Nightly:
    """A row is a side, a depth and a figure."""

    def __init__(self, folder, *base, header=CLASSIC, **settings):
        self.folder, self.header, self.history = folder, header, folder / "history"
        self.release = folder / "results/current"
        self.settings = {"history": "history", "keep_releases": 1, **settings}
        self.set_base(*base)

    def _logic(self, rows):
        return logic_by_params(*((side, {"DepthU": depth}, figure) for side, depth, figure in rows), header=self.header)

    def set_base(self, *rows):
        put(self._logic(rows), self.folder / "base" / FILE)

    def send(self, *rows, source="node"):
        shutil.rmtree(self.folder / "night", ignore_errors=True)
        put(self._logic(rows), self.folder / "night" / source / "x.yaml")

    def night(self, *rows, **settings):
        if rows:
            self.send(*rows)
        return night_here(self.folder, **self.settings | settings)

    def quiet_night(self, **settings):
        return self.night(partials=[], **settings)

    def flagging_night(self):
        """A new row takes large sizes from a large tile to a tiny one."""
        large, tiny = made.kernel(self.header, (8, 4), DepthU=OLD), made.kernel(self.header, (1, 1), DepthU=NEW)
        put(made.logic(self.header, [large], [(cube(1024), 0, 2000.0)]), self.folder / "base" / FILE)
        put(made.logic(self.header, [tiny], [((4096, 8192, 1, 16), 0, 500.0)]), self.folder / "night" / FILE)
        (self.folder / "sizes.csv").write_text(f"m,n,batch,k\n{','.join(map(str, FLAGGED))}\n")
        return self.night(workload="sizes.csv")

    def commit(self):
        shutil.copyfile(self.release / "logic" / FILE, self.folder / "base" / FILE)

    def retune(self, cli, winner, *options):
        """Runs the backlog's config as the next night's only partial. Gives the sizes of each depth."""
        shutil.rmtree(self.folder / "night", ignore_errors=True)
        cli("retune", self.release, self.folder / "night", "--history", self.history, *options)
        config = self.folder / "night/gpu/x_retune.yaml"
        run_config(config, self.header, lambda _, depth: 2100.0 if depth == winner else 2000.0)
        sizes = {}
        for group in yaml.safe_load(config.read_text())["BenchmarkProblems"][0][1:]:
            (depth,) = next(each["DepthU"] for each in group["ForkParameters"] if "DepthU" in each)
            sizes[depth] = {tuple(each["Exact"]) for each in group["BenchmarkFinalParameters"][0]["ProblemSizes"]}
        config.unlink()
        return sizes

    @property
    def backlog(self):
        """Each row's M, state and night."""
        rows = pd.read_csv(self.release / "reports/backlog.csv")[["m", "state", "night"]]
        return list(rows.itertuples(index=False, name=None))

    @property
    def records(self):
        return sorted(self.history.glob("_nights/*"))

    def totals(self, name):
        return [json.loads(path.read_text())["totals"][name] for path in self.records]
