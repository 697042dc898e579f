import pytest
from installs import DEEP, SHALLOW, Site, logic
from plans import Tuners, hipblaslt_line, rocblas_line, rows_of

import example_data as made

HEADERS = {
    "hipBLASLt": made.header(
        dialect="tensilelite", kind="GridBased", TransposeA=True, UseBias=1, BiasDataTypeList=[0, 4]
    ),
    "rocBLAS": made.header(TransposeA=True),
}


class PlanSite(Site):
    """A library for fp16 TN calls, whose three tuned cubes have kernels of depth 128, 64 and 32."""

    def __init__(self, cli, folder, library):
        super().__init__(cli, folder)
        self.header, self.line = HEADERS[library], hipblaslt_line if library == "hipBLASLt" else rocblas_line
        self.log, self.tasks_folder, self.tuners = folder / "model.log", folder / "plan", Tuners(folder / "mocks")
        self.install(logic(self.header, (64, DEEP, 50.0), (1024, {}, 50.0), (4096, SHALLOW, 50.0)))
        self.indices = [record["index"] for record in self.records(self.header, 4096, 1024, 64, library=self.library)]
        self.tuners.find(*self.indices)

    def plan(self, *calls, shards=1, options=("--share", 1), status=0):
        """A call is a size or a line."""
        self.log.write_text("".join(each if isinstance(each, str) else self.line(each) for each in calls))
        return self.cli("plan", self.library, self.log, self.tasks_folder, "--shards", shards, *options, status=status)

    def table(self, name="tasks.csv"):
        return rows_of(self.tasks_folder / name)

    def run(self, *arguments, **more):
        return self.tuners.run(self.tasks_folder / "0/run.sh", *arguments, **more)

    def results(self):
        return sorted(path.name.partition("-")[0] for path in self.tasks_folder.glob("*/results/*"))


@pytest.fixture
def site(cli, tmp_path):
    return PlanSite(cli, tmp_path, "hipBLASLt")


@pytest.fixture
def rocblas(cli, tmp_path):
    return PlanSite(cli, tmp_path, "rocBLAS")


@pytest.fixture(params=HEADERS)
def either(request, cli, tmp_path):
    return PlanSite(cli, tmp_path, request.param)
