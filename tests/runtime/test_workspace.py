"""The workspace that a solution needs, to the byte."""

import numpy as np
import pytest
from msgspec.structs import replace

from helpers import CLASSIC, LITE, put, tuned
from tunemerge.library.record import SizeMapping
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.conditions import can_run
from tunemerge.runtime.workspace import fits_as_listed, fits_task
from tunemerge.targets.registry import target_for

ROCBLAS, HIPBLASLT = (call_for(header, target_for(header)) for header in (CLASSIC, LITE))
SIZE = np.array([(24, 32, 2, 999)])  # 1,536 elements, in 8 tiles
SPLIT = SizeMapping(macro_tile=(16, 16, 1), global_split_u=3, workspace_size_per_elem_c=4)
STREAM_K = replace(SPLIT, global_split_u=1, stream_k=3)


def gradient(source):
    return HIPBLASLT._replace(
        problem=HIPBLASLT.problem | {"useGradient": 1, "useBias": 1, "biasSrcWhiteList": [source]}
    )


@pytest.mark.parametrize(
    ("rule", "solution", "call", "least"),
    [
        (fits_as_listed, 8, ROCBLAS, 1536 * 8),
        (fits_as_listed, [4, 2, 3], HIPBLASLT, 1536 * 4 * 3),
        (fits_as_listed, [4, 2, 3], gradient(0), 1536 * 4 * 3 + 24 * 2 * 3),
        (fits_as_listed, [4, 2, 3], gradient(1), 1536 * 4 * 3 + 32 * 2 * 3),
        (fits_as_listed, [4, 2, 3], gradient(3), 1536 * 4 * 3),
        (fits_as_listed, [4, 2, 1], gradient(3), 1536 * 4),
        (fits_task, SPLIT, ROCBLAS, 1536 * 4),
        (fits_task, SPLIT, HIPBLASLT, 8 * 1024 * 3),
        (fits_task, STREAM_K, ROCBLAS._replace(cu_count=4), 4 * 1024),
        (fits_task, STREAM_K, ROCBLAS._replace(cu_count=5), 5 * 1024 + 256),  # 20 bytes of flags, in granules
    ],
)
def test_the_least_workspace(rule, solution, call, least):
    fits = [bool(np.all(rule(solution, call._replace(workspace=given), SIZE))) for given in (least - 1, least, None)]
    assert fits == [False, True, True]


def test_a_kernel_that_does_not_split_needs_none_in_tensilelite():
    assert fits_task(STREAM_K, HIPBLASLT._replace(workspace=0), SIZE).all()


def test_tensilelite_limits_a_split_whatever_the_caller_gives():
    sizes = np.array([(4096, 4096, 1, 1), (4096, 4097, 1, 1)])
    assert fits_task(replace(SPLIT, global_split_u=2), HIPBLASLT, sizes).tolist() == [True, False]


@pytest.mark.parametrize(("mapping", "call"), [(replace(SPLIT, global_split_u=-1), HIPBLASLT), (STREAM_K, ROCBLAS)])
def test_what_cannot_be_told_matters_only_under_a_limit(mapping, call):
    assert fits_task(mapping, call, SIZE) is True
    assert fits_task(mapping, call._replace(workspace=1), SIZE) is None


def test_a_task_predicate_can_rule_a_size_out():
    sizes = np.array([(4096, 4096, 1, 64), (4096, 4097, 1, 64)])
    bare = {"problemPredicate": {"type": "And", "value": []}}
    check = {"taskPredicate": {"type": "WorkspaceCheck"}}
    split = {"sizeMapping": {"globalSplitU": 2, "workspaceSizePerElemC": 4}}
    assert can_run(bare | check | split, HIPBLASLT, sizes).tolist() == [True, False]
    for record in (bare | check, bare | split, bare | check | {"sizeMapping": {"globalSplitU": "two"}}):
        assert can_run(record, HIPBLASLT, sizes).all()


@pytest.mark.parametrize("target", ["tensilelite-6.4", "tensilelite-7.1", "tensilelite-2026"])
def test_check_names_a_row_whose_split_is_too_large(cli, tmp_path, target):
    logic = tuned(4096, 8192, header=LITE, GlobalSplitU=2, GlobalSplitUAlgorithm="MultipleBuffer")
    printed = cli("check", put(logic, tmp_path / "x.yaml"), "--target", target, status=None)
    assert "[unrunnable-row] row 2 " in printed and "(WorkspaceCheck). Tune the size again.\n" in printed
