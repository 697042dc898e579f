"""What a user need not state: the library of a ROCm root or a Python environment, and this machine's GPU."""

import os

import pytest
from installs import logic
from plans import hipblaslt_line, rocblas_line, write_program

import example_data as made
from helpers import cube, put
from tunemerge.installed.locate import libraries_in
from tunemerge.installed.machine import MachineGpu, machine_gpus

WHEEL = "lib/python3.12/site-packages/torch/lib"
AGENT = """*******
Agent {number}
*******
  Name:                    {name}
  Uuid:                    GPU-{number}f
  Chip ID:                 29857(0x74a1)
  Compute Unit:            {units}
  Memory Properties:       {memory}
  ISA Info:
    ISA 1
      Name:                    amdgcn-amd-amdhsa--{name}
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives the machine a `rocminfo` that lists a CPU and these GPUs."""

    def having(*gpus):
        agents = [("AMD EPYC 9654", 96, ""), *((*gpu, "")[:3] for gpu in gpus)]
        texts = (
            AGENT.format(number=number, name=name, units=units, memory=memory)
            for number, (name, units, memory) in enumerate(agents, 1)
        )
        (tmp_path / "agents").write_text("".join(texts))
        write_program(tmp_path / "bin/rocminfo", "cat", tmp_path / "agents")

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return having


@pytest.fixture
def environment(cli, tmp_path):
    """A Python environment whose wheel has both libraries."""
    for dialect, name in (("tensile", "rocblas"), ("tensilelite", "hipblaslt")):
        header = made.header(dialect=dialect, TransposeA=True)
        put(logic(header, (64, {}, 1.0)), tmp_path / name / "logic.yaml")
        cli("compile", tmp_path / name, tmp_path / "venv" / WHEEL / name / "library")
    return tmp_path / "venv"


def coverage(cli, place, *lines, options=(), status=0):
    (log := place.parent / "calls.log").write_text("".join(lines))
    return cli("coverage", place, log, *options, status=status)


@pytest.mark.parametrize(
    "folder",
    [
        "lib/hipblaslt/library",
        "lib/x86_64-linux-gnu/hipblaslt/1.2/library",
        f"{WHEEL}/hipblaslt/library",
        "lib/python3.12/site-packages/_rocm_sdk_libraries_gfx94X_dcgpu/lib/hipblaslt/library",
    ],
)
def test_a_library_is_found_where_each_kind_of_install_keeps_it(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "lib64").symlink_to("lib")
    assert libraries_in(str(tmp_path)) == {"tensilelite": [str(tmp_path / folder)]}
    assert libraries_in(str(tmp_path / folder)) == {}


def test_a_wheels_own_library_comes_before_that_of_its_environment_and_its_python_stands_for_that(tmp_path):
    for folder in ("lib", WHEEL):
        (tmp_path / folder / "rocblas/library").mkdir(parents=True)
    python = write_program(tmp_path / "bin/python3", "true")
    assert libraries_in(str(python)) == {"tensile": [str(tmp_path / WHEEL / "rocblas/library")]}


def test_the_workload_says_which_library_is_meant_and_the_other_is_named(cli, environment):
    assert "exact: 100.0%" in coverage(cli, environment, rocblas_line(cube(64)), options=["--rocm", "6.4"])
    assert "Took rocBLAS's library" in cli.err
    assert "hipBLASLt" not in cli.err
    coverage(cli, environment, rocblas_line(cube(64)), hipblaslt_line(cube(640)))
    assert "Took hipBLASLt's library" in cli.err
    assert f"Some of the input is for rocBLAS: for that, give {environment / WHEEL}/rocblas/library" in cli.err


def test_two_builds_in_one_environment_are_not_chosen_between(cli, environment):
    (environment / WHEEL.replace("3.12", "3.13") / "hipblaslt/library").mkdir(parents=True)
    assert "Give one of those" in coverage(cli, environment, hipblaslt_line(cube(64)), status=1)


def test_gpus_are_listed_as_hip_sees_them(machine, monkeypatch):
    machine(("gfx942", 228, "AGENT_IS_APU"), ("gfx1100", 96))
    apu, card = MachineGpu("gfx942", 228, True, None), MachineGpu("gfx1100", 48, False, None)
    assert machine_gpus() == [apu, card]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1, GPU-2f")
    assert machine_gpus() == [card, apu]


def test_the_gpu_is_the_machines_unless_one_is_given(cli, environment, machine):
    machine(("gfx1036", 2), ("gfx942", 304), ("gfx942", 304))
    coverage(cli, environment, hipblaslt_line(cube(64)))
    assert "Took this machine's GPU, a gfx942 with 304 CUs" in cli.err
    coverage(cli, environment, hipblaslt_line(cube(64)), options=["--architecture", "gfx942", "--cu-count", 80])
    assert "machine" not in cli.err.replace(str(environment), "")


def test_two_kinds_of_gpu_that_the_library_serves_are_not_chosen_between(cli, environment, machine):
    machine(("gfx942", 304), ("gfx942", 80))
    printed = coverage(cli, environment, hipblaslt_line(cube(64)), status=1)
    assert "a gfx942 with 304 CUs and gfx942 with 80 CUs" in printed
    coverage(cli, environment, hipblaslt_line(cube(64)), options=["--cu-count", 80])
    assert "a gfx942 with 80 CUs" in cli.err
