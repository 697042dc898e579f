"""Names of hardware: architectures and chip ids."""

import re
from collections.abc import Iterable

FALLBACK = "fallback"  # in place of an architecture, for logic that serves them all
FALLBACK_CHIP = 0x75A0  # the gfx950 chip whose logic serves the others where they have none
_SELECTED_BY_CHIP_ID = frozenset({"gfx950"})
_ARCHITECTURE = re.compile(r"gfx[0-9a-f]{3,4}(?:v\d+)?")


def is_architecture(name: str) -> bool:
    """Whether a logic file may give this name. It may have features after a colon, as in gfx90a:xnack-."""
    return name in (FALLBACK, "hip") or bool(re.fullmatch(rf"{_ARCHITECTURE.pattern}(:\S+)?", name))


def architectures_in(text: str) -> list[str]:
    """The architectures that a file's name or its text spells."""
    return _ARCHITECTURE.findall(text)


def plain_architecture(name: str) -> str:
    """gfx90a for GFX90A:xnack-, since both variants share their logic."""
    return re.split(r":|[-_](?:xnack|sramecc)", name.strip().lower())[0]


def without_revision(architecture: str) -> str:
    """gfx1250 for gfx1250v0."""
    return architecture.partition("v")[0]


def chip_ids(architecture: str, devices: Iterable[str]) -> tuple[str, ...]:
    """The PCI ids in a list such as `Device 75a0`, on architectures whose runtime selects by them."""
    if architecture not in _SELECTED_BY_CHIP_ID:
        return ()
    return tuple(sorted({device.lower().removeprefix("device").strip() for device in devices}))


def device_name(chip_id: str) -> str:
    return f"Device {chip_id.lower()}"
