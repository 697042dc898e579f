"""Every layer of the real runtimes' logging tells the same calls."""

from collections import Counter

import pytest
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_7_2, installed, launch

from tunemerge.formats.calls import read_workload

pytestmark = pytest.mark.rocm
SIZES = [(512, 300, 1, 256), (128, 64, 4, 96), (512, 300, 1, 256)]
ROCBLAS_LAYERS = [("ROCBLAS_LAYER", layers) for layers in ("1", "2", "3", "5", "15")]
HIPBLASLT_LAYERS = [("HIPBLASLT_LOG_LEVEL", "4"), *(("HIPBLASLT_LOG_MASK", mask) for mask in ("32", "66", "255"))]


@pytest.mark.parametrize("build", [ROCBLAS, ROCBLAS_7_2, HIPBLASLT, HIPBLASLT_7_2])
def test_any_layers_count_each_call_once(build, tmp_path, monkeypatch):
    is_rocblas = build.startswith("rocblas")
    options = ["--architecture", "gfx90a"] if is_rocblas else ["--architecture", "gfx1100", "--bias"]
    for variable, value in ROCBLAS_LAYERS if is_rocblas else HIPBLASLT_LAYERS:
        log, variables = tmp_path / f"{value}.log", {variable: value}
        variables["ROCBLAS_LOG_PATH" if is_rocblas else "HIPBLASLT_LOG_FILE"] = str(log)
        with monkeypatch.context() as patch:
            for name, setting in variables.items():
                patch.setenv(name, setting)
            launch(build, installed(build), SIZES, *options, "--types", "bb", "--transposes", "TN")
        workload = read_workload(log)
        assert Counter(call.size for call in workload.calls.elements()) == Counter(SIZES), value
        assert {(str(call.types), call.transposes) for call in workload.calls} == {("BBS", "TN")}
        assert is_rocblas or {call.features for call in workload.calls} == {"S bias"}
        assert workload.unread == []
