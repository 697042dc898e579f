"""A stored solution's parameters, as a tuning config must state them to get that solution again."""

from collections.abc import Mapping
from typing import Any

from tunemerge.logic.model import Header, Logic
from tunemerge.targets.derivation import DERIVE, LONG_INSTRUCTION, SHORT_INSTRUCTION
from tunemerge.targets.registry import target_for

_NOT_TUNABLE = frozenset({"CustomKernelName", "MatrixInstruction", "WaveSeparateGlobalReadMetadata"})
_EXECUTION_KEYS = ("TileProcessingStrategy", "WorkAssignment", "PersistentXCCMapping", "WorkQueueStealing")
# TensileLite's derivation reaches values that a config may not state. Those are left to it again.
_OFFERED_IN_LITE = {
    **dict.fromkeys(("LdsBlockSizePerPadA", "LdsBlockSizePerPadB"), (DERIVE, 0, 64, 128, 256, 512, 1024, 2048)),
    **dict.fromkeys(("StoreVectorWidth", "VectorWidthA", "VectorWidthB"), (DERIVE, 1, 2, 3, 4, 6, 8)),
}
_DEFAULT_WAVEFRONT_SIZE = 64


def fork_parameters(params: Mapping[str, Any], logic: Logic, skip_mi: bool) -> dict[str, Any]:
    """Raises `KeyError` for a parameter that is missing, and `ValueError` where the stored ones disagree."""
    header = logic.header
    chosen = {key: params[key] for key in _EXECUTION_KEYS if key in params}
    chosen |= _changed_from_defaults(params, logic)
    if header.dialect == "tensilelite":
        for key, offered in _OFFERED_IN_LITE.items():
            if key in chosen and chosen[key] not in offered:
                chosen[key] = DERIVE
        # A stride of 0 follows from StaggerU 0, and is not accepted outright.
        if chosen.get("StaggerUStride") == 0:
            del chosen["StaggerUStride"]
    if params.get("MatrixInstruction") and params.get("EnableMatrixInstruction", True) and not skip_mi:
        chosen["MatrixInstruction"] = instruction = _instruction(params, header)
        if len(instruction) == LONG_INSTRUCTION:
            chosen.pop("ThreadTile", None)
            # The instruction gives all of the work group but its local split.
            local_split = params["WorkGroup"][2]
            if local_split == 1:
                chosen.pop("WorkGroup", None)
    elif header.dialect == "tensile" and "MACInstruction" in params:
        chosen["MACInstruction"] = params["MACInstruction"]
    # Old logic says MAC for what configs call MAD. With a matrix instruction it still decides how beta is applied.
    if chosen.get("MACInstruction") == "MAC":
        chosen["MACInstruction"] = "MAD"
    return chosen


def _changed_from_defaults(params: Mapping[str, Any], logic: Logic) -> dict[str, Any]:
    """The program that reads the config may have the target's defaults or the file's, so both count."""
    known = target_for(logic.header).solution_defaults
    changed = {}
    for key, value in params.items():
        if key in _NOT_TUNABLE:
            continue
        defaults = [table[key] for table in (known, logic.defaults) if key in table]
        if any(value != default for default in defaults):
            changed[key] = _typed_like(known.get(key), key, value)
    return changed


def _typed_like(default: object, key: str, value: Any) -> Any:
    """Logic mixes 0 and 1 with false and true. A flag gets the spelling of its default."""
    if value not in (0, 1) or key.startswith("Assert"):
        return value
    if type(default) is bool:
        return bool(value)
    return int(value) if type(default) is int else value


def _instruction(params: Mapping[str, Any], header: Header) -> list[int]:
    """The matrix instruction as a config gives it, once it is seen to yield the stored tiles."""
    is_classic = header.dialect == "tensile"
    if is_classic and "MIBlock" not in params:
        return list(params["MatrixInstruction"])
    block, tile, waves = params["MIBlock"], params["MIWaveTile"], params["MIWaveGroup"]
    size_m, size_n, blocks_m, blocks_n = block[0], block[1], block[4], block[5]
    rows = size_m * blocks_m * waves[0]
    threads = waves[0] * waves[1] * params.get("WavefrontSize", _DEFAULT_WAVEFRONT_SIZE)
    expected = {
        "MacroTile0": rows * tile[0],
        "MacroTile1": size_n * blocks_n * waves[1] * tile[1],
        "WorkGroup": (rows, threads // rows),
    }
    short_form = list(block[:SHORT_INSTRUCTION])
    numbers = [*short_form, blocks_m, *tile, *waves]
    if is_classic:
        expected["ThreadTile"] = (tile[0], tile[1] * size_n)
        group = params["WorkGroup"][:2]
        if group != expected["WorkGroup"] and _gives_same_waves(group, params):
            # The long form would give another work group, so the short one goes with the group that was tuned.
            expected["WorkGroup"] = group
            numbers = short_form
    for key, value in expected.items():
        stored = params[key][:2] if isinstance(value, tuple) else params[key]
        if stored != value:
            raise ValueError(f"has {key} {stored}, but its matrix instruction gives {value}")
    return numbers


def _gives_same_waves(group: tuple[int, int], params: Mapping[str, Any]) -> bool:
    """Whether the short form of the instruction, with this work group, gives the stored blocks and waves."""
    block = params["MIBlock"]
    size_m, blocks, stored_blocks_m = block[0], block[3], block[4]
    wave_count = group[0] * group[1] // params.get("WavefrontSize", _DEFAULT_WAVEFRONT_SIZE)
    along_m = max(group[0] // size_m, 1)
    blocks_m = min(along_m, blocks)
    waves_m = min(along_m // blocks_m, wave_count)
    if not wave_count or blocks_m != stored_blocks_m:
        return False
    return bool((waves_m, wave_count // waves_m) == params["MIWaveGroup"])
