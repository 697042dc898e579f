import pytest
from plans import HEADERS, PlanSite


@pytest.fixture
def site(cli, tmp_path):
    return PlanSite(cli, tmp_path, "hipBLASLt")


@pytest.fixture
def rocblas(cli, tmp_path):
    return PlanSite(cli, tmp_path, "rocBLAS")


@pytest.fixture(params=HEADERS)
def either(request, cli, tmp_path):
    return PlanSite(cli, tmp_path, request.param)
