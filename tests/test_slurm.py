import shutil
import subprocess

import pytest

from helpers import contents, run_night


@pytest.mark.slurm
def test_slurm_gives_the_same_release(example):
    if not shutil.which("sinfo") or subprocess.run(["scontrol", "ping"], capture_output=True).returncode:
        pytest.skip("no Slurm is running; `make test-slurm` starts one")
    assert "submitted with SLURM jobid" in run_night(
        example, "--profile", "slurm", "--latency-wait", "5", output="cluster"
    )
    run_night(example, output="local")
    assert contents(example / "cluster/current") == contents(example / "local/current")
