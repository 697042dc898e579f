"""For which of an installed library's sorts of hardware a partial is. This is merge rule 1, with no tree to go by."""

from collections.abc import Sequence

from msgspec.structs import replace

from tunemerge.fit.homes import Homes
from tunemerge.gemm.hardware import FALLBACK_CHIP
from tunemerge.logic.model import Header
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.source import SETTING_FOR, Incoming
from tunemerge.merging.stated_hardware import BaseHardware
from tunemerge.targets.base import Target
from tunemerge.util.errors import Faults
from tunemerge.util.frozen import FrozenMap

_USER_ARGUMENTS = "SupportUserArgs"


def with_their_hardware(
    partials: Sequence[Incoming], homes: Homes, target: Target, faults: Faults, notes: list[str]
) -> list[Incoming]:
    """The partials with the hardware of the part that they go to. Those in doubt go to `faults`."""
    partials = [_as_the_build_routes(partial, homes) for partial in partials]
    variants = {header: homes.variants(header) for header in {partial.file.header for partial in partials}}
    settled, widened = [], set()
    for partial in partials:
        own = variants[partial.file.header]
        parts = [LogicFile(target.part_name(variant), "", "", 0, variant) for variant in own]
        with faults.collect():
            placed = BaseHardware(parts).settle(partial)
            header = placed.file.header
            if not homes.installed(header) and (wider := _wider(placed, own)):
                widened.add(header.architecture)
                placed = replace(placed, file=replace(placed.file, header=wider))
            settled.append(placed)
    notes += [
        f"The library has no part for just this {architecture} GPU, so the rows go to the part that it would use. "
        "Other GPUs that use OUTPUT get them too."
        for architecture in sorted(widened)
    ]
    return settled


def _as_the_build_routes(partial: Incoming, homes: Homes) -> Incoming:
    """Tuning always states SupportUserArgs. Older logic omits it, and its equal kernels lie in a part of their own."""
    header = partial.file.header
    if not header.problem.get(_USER_ARGUMENTS) or homes.variants(header):
        return partial
    older = replace(header, problem=FrozenMap({k: v for k, v in header.problem.items() if k != _USER_ARGUMENTS}))
    return replace(partial, file=replace(partial.file, header=older)) if homes.variants(older) else partial


def _wider(partial: Incoming, variants: Sequence[Header]) -> Header | None:
    """The first variant that serves the GPU, if the user described it. A header that names a GPU means only that."""
    header = partial.file.header
    if all(getattr(partial.settings, setting) is None for setting in SETTING_FOR.values()):
        return None
    serving = [
        variant
        for variant in variants
        if variant.cu_count in (None, header.cu_count) and variant.is_apu in (None, bool(header.is_apu))
    ]
    for chips in (header.real_chips, (f"{FALLBACK_CHIP:x}",)):
        for variant in serving:
            if not variant.real_chips or set(chips) <= set(variant.real_chips):
                return variant
    return None
