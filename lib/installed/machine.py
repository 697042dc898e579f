"""This machine's GPUs, as `rocminfo` lists them."""

import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

from tunemerge.gemm.hardware import REAL_CHIP_IDS, is_selected_by_chip

_PATIENCE_SECONDS = 20  # it hangs with a GPU that does
_FIELD = re.compile(r"(?m)^  (Name|Uuid|Device Type|Compute Unit|Chip ID|Memory Properties): *(.*?) *$")


class MachineGpu(NamedTuple):
    architecture: str
    cu_count: int  # as HIP counts them, and so as the libraries do
    is_apu: bool
    chip_id: str | None  # where it decides the kernel

    def __str__(self) -> str:
        return f"{self.architecture} with {self.cu_count} CUs{', an APU' * self.is_apu}"


def rocm_program(name: str) -> str | None:
    """The path of a program on PATH, in ROCm's own folder, or beside this Python, where ROCm's wheels put theirs."""
    rocm = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "bin")
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), rocm, os.path.dirname(sys.executable)]))


def visible_devices() -> list[str] | None:
    """The GPUs that HIP is told to show, or None for all. It heeds both variables."""
    listed = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    return [each.strip() for each in listed.split(",")] if listed else None


def machine_gpus() -> list[MachineGpu]:
    """The visible GPUs in HIP's order. There are none where `rocminfo` is missing or fails."""
    if not (program := rocm_program("rocminfo")):
        return []
    try:
        done = subprocess.run([program], capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return []
    agents = [dict(_FIELD.findall(text)) for text in re.split(r"(?m)^Agent \d+", done.stdout)]
    gpus = [
        each for each in agents if each.get("Name", "").startswith("gfx") and each.get("Compute Unit", "").isdigit()
    ]
    if (visible := visible_devices()) is not None:
        by_name = {name: each for at, each in enumerate(gpus) for name in (str(at), each.get("Uuid"))}
        gpus = [by_name[name] for name in visible if name in by_name]
    return list(map(_gpu, gpus))


def _gpu(fields: dict[str, str]) -> MachineGpu:
    architecture, cu_count = fields["Name"], int(fields["Compute Unit"])
    chip = re.search(r"0x(\w+)", fields.get("Chip ID", ""))
    return MachineGpu(
        architecture,
        cu_count // 2 if has_paired_cus(architecture) else cu_count,
        "APU" in fields.get("Memory Properties", ""),
        chip[1] if chip and chip[1] in REAL_CHIP_IDS and is_selected_by_chip(architecture) else None,
    )


def has_paired_cus(architecture: str) -> bool:
    """Whether HIP counts pairs of CUs, as on RDNA. See `enableWgpMode_` in ROCm/clr's rocdevice.cpp."""
    return re.match(r"gfx1[01]|gfx120", architecture) is not None
