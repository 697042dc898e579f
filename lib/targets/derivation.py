"""The rules for a solution's effective parameters that Tensile and TensileLite have in common."""

import math
from collections.abc import Sequence
from functools import cache

from tunemerge.gemm.hardware import without_revision
from tunemerge.logic.model import Header
from tunemerge.targets.base import NotCompilableError, State

DERIVE = -1  # as a parameter's value, it leaves the choice to the derivation
# A MatrixInstruction in logic is M, N, K and the number of blocks. A tuning config may add five numbers for the tiles.
SHORT_INSTRUCTION, LONG_INSTRUCTION = 4, 9
CONFIG_INSTRUCTION_FAULT = "has a MatrixInstruction as a tuning config writes it, which needs upstream's derivation"


def isa_of(state: State, header: Header) -> tuple[int, int, int]:
    """Follows `parseLibraryLogicData` in Tensile/LibraryIO.py."""
    if state["KernelLanguage"] != "Assembly":
        return (0, 0, 0)
    return isa_numbers(header.architecture)


@cache
def isa_numbers(architecture: str) -> tuple[int, int, int]:
    """(9, 0, 10) for gfx90a. It is cached because every solution asks."""
    digits = without_revision(architecture).removeprefix("gfx")
    return (int(digits[:-2]), int(digits[-2]), int(digits[-1], 16))


def stagger_shift(state: State, element_bytes: float) -> int:
    """Follows `Solution.assignDerivedParameters` in Tensile/SolutionStructs.py."""
    stride = state["StaggerUStride"]
    if not stride:
        return 0
    iterations = stride / (state["DepthU"] * element_bytes)
    return math.ceil(math.log2(iterations))


def require_settled(state: State, keys: Sequence[str]) -> None:
    for key in keys:
        if state[key] < 0:
            raise NotCompilableError(f"has {key}: {state[key]}, which leaves the choice to upstream's derivation")
